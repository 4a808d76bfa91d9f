//! Logging in and out: the only pages for somebody without a session.

use approval_core::Digest;
use axum::{
    extract::{Path, State},
    http::{HeaderMap, StatusCode, header},
    response::{AppendHeaders, IntoResponse, Redirect, Response},
};
use maud::html;

use super::{
    Inbox, Site,
    logins::{LINK_LIFE, SESSION_LIFE},
    page, text,
    visit::{Answer, Visit, cookies},
};

pub const COOKIE: &str = "approval";

pub async fn logged_out() -> Response {
    turned_away(false)
}

pub fn turned_away(sent_a_form: bool) -> Response {
    let words = html! {
        h1 { "You are not logged in" }
        p.notice.problem[sent_a_form] role="alert" data-closed {
            @if sent_a_form { "Nothing was approved or changed, because your login has ended. " }
            @else { "This browser has no login here. " }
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

/// A browser has one login at a time, so that logging out leaves none behind. A session's cookie does not reach this
/// page, and a second cookie, which can only end that session, stands in for it.
pub async fn log_in(State(inbox): State<Inbox>, Path(ticket): Path<String>, headers: HeaderMap) -> Response {
    // Inboxes on different ports of one host share their cookies.
    let name = format!("{COOKIE}-last-{:.8}", Digest::of(&inbox.0.site.origin));
    let (shared, earlier) = (inbox.clone(), cookies(&headers, &name));
    match inbox.0.unlocked.gate.off_thread(move |_| shared.0.logins.log_in(&shared.0.site, &ticket, &earlier)).await {
        Ok(Some(login)) => {
            let (site, home) = (&inbox.0.site, format!("/s/{}/", login.session.secret_path));
            let set = [(COOKIE, home.as_str(), &login.cookie), (&name, "/login/", &login.ender)];
            let set = set.map(|(name, path, value)| set_cookie(site, name, path, value, SESSION_LIFE.as_secs()));
            (AppendHeaders(set), Redirect::to(&home)).into_response()
        }
        Ok(None) => dead_link(),
        Err(refusal) => page::stopped(&refusal),
    }
}

pub fn log_out(visit: &Visit) -> Answer {
    visit.inbox.0.logins.spend(&visit.session.ticket)?;
    Ok(([set_cookie(&visit.inbox.0.site, COOKIE, &visit.url(""), "", 0)], Redirect::to("/")).into_response())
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

/// `Lax`, so that a link from another site arrives logged in. No GET changes anything.
fn set_cookie(site: &Site, name: &str, path: &str, value: &str, seconds: u64) -> (header::HeaderName, String) {
    let secure = if site.is_https { "; Secure" } else { "" };
    (header::SET_COOKIE, format!("{name}={value}; Path={path}; Max-Age={seconds}; HttpOnly; SameSite=Lax{secure}"))
}
