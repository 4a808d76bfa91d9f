//! Logging in and out: the only pages for somebody without a session.

use axum::{
    extract::{Path, State},
    http::{StatusCode, header},
    response::{IntoResponse, Redirect, Response},
};
use maud::html;

use super::{
    Inbox, Site,
    logins::{LINK_LIFE, SESSION_LIFE},
    page, text,
    visit::{Answer, Visit},
};

pub const COOKIE: &str = "approval";

pub async fn logged_out() -> Response {
    let words = html! {
        h1 { "You are not logged in" }
        p.notice data-closed {
            "Run " code { "approval login" } " where the vault is, and open the link that it prints."
        }
    };
    page::plain(StatusCode::UNAUTHORIZED, "Log in", words)
}

pub async fn not_found() -> Response {
    page::plain(StatusCode::NOT_FOUND, "Not found", html! { h1 { "There is no such page" } a href="/" { "Inbox" } })
}

/// Only the button spends the link, so a chat's preview of it does not.
pub async fn confirm(State(inbox): State<Inbox>, Path(ticket): Path<String>) -> Response {
    let gate = inbox.0.unlocked.gate.clone();
    match gate.off_thread(move |_| inbox.0.logins.invited(&inbox.0.site, &ticket)).await {
        Ok(Some(ticket)) => {
            let form = html! {
                h1 { "Your approval inbox" }
                p { "This link works once. Use it in the browser that you will approve from." }
                form method="post" {
                    button.primary autofocus { span { "Log in as " (text::line(ticket.human.id())) } }
                }
            };
            page::plain(StatusCode::OK, "Log in", form)
        }
        Ok(None) => dead_link(),
        Err(refusal) => page::stopped(&refusal),
    }
}

pub async fn log_in(State(inbox): State<Inbox>, Path(ticket): Path<String>) -> Response {
    let shared = inbox.clone();
    match inbox.0.unlocked.gate.off_thread(move |_| shared.0.logins.log_in(&shared.0.site, &ticket)).await {
        Ok(Some((session, value))) => {
            let home = format!("/s/{}/", session.secret_path);
            (set_cookie(&inbox.0.site, &home, &value, SESSION_LIFE.as_secs()), Redirect::to(&home)).into_response()
        }
        Ok(None) => dead_link(),
        Err(refusal) => page::stopped(&refusal),
    }
}

pub fn log_out(visit: &Visit) -> Answer {
    visit.inbox.0.logins.spend(&visit.session.ticket)?;
    Ok((set_cookie(&visit.inbox.0.site, &visit.url(""), "", 0), Redirect::to("/")).into_response())
}

fn dead_link() -> Response {
    let words = html! {
        h1 { "This link does not work" }
        p {
            "A link works once, within " (LINK_LIFE.as_secs() / 60) " minutes. "
            code { "approval login" } " prints a new one."
        }
        a href="/" { "I am already logged in" }
    };
    page::plain(StatusCode::UNAUTHORIZED, "Log in", words)
}

fn set_cookie(site: &Site, path: &str, value: &str, seconds: u64) -> [(header::HeaderName, String); 1] {
    let secure = if site.is_https { "; Secure" } else { "" };
    [(
        header::SET_COOKIE,
        format!("{COOKIE}={value}; Path={path}; Max-Age={seconds}; HttpOnly; SameSite=Strict{secure}"),
    )]
}
