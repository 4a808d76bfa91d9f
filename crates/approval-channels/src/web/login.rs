//! Logging in and out: the only pages for somebody without a session.

use approval_core::{Actor, Digest, Refusal};
use axum::{
    extract::{Path, State},
    http::{HeaderMap, StatusCode, header},
    response::{AppendHeaders, IntoResponse, Redirect, Response},
};
use maud::html;

use super::{
    Inbox, Site,
    logins::{LINK_LIFE, Purpose, SESSION_LIFE},
    page, passkeys, text,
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
            @if sent_a_form { "Nothing was approved or changed, because your login has ended." }
            @else { "This browser has no login here." }
        }
        (passkeys::login_form())
        p { "Without a passkey, you need a link. Whoever has the vault makes one with " code { "approval login" } "." }
    };
    page::plain(StatusCode::UNAUTHORIZED, "Log in", words)
}

pub async fn not_found() -> Response {
    page::plain(StatusCode::NOT_FOUND, "Not found", html! { h1 { "There is no such page" } a href="/" { "Inbox" } })
}

/// Only the button spends the link, so a chat's preview of it does not.
pub async fn confirm(State(inbox): State<Inbox>, Path(ticket): Path<String>) -> Response {
    let show = move |inbox: &Inbox| {
        let Some(ticket) = inbox.0.logins.invited(&inbox.0.site, Purpose::Link, &ticket)? else {
            return Ok(dead_link());
        };
        let form = html! {
            h1 { "Your approval inbox" }
            p { "This link works once. Use it in the browser that you will approve from." }
            form method="post" {
                button.primary autofocus { span { "Log in as " (text::line(ticket.human.id())) } }
            }
        };
        Ok(page::plain(StatusCode::OK, "Log in", form))
    };
    inbox.off_thread(show).await
}

pub async fn log_in(State(inbox): State<Inbox>, Path(ticket): Path<String>, headers: HeaderMap) -> Response {
    let spend = move |inbox: &Inbox| {
        let logins = &inbox.0.logins;
        match logins.invited(&inbox.0.site, Purpose::Link, &ticket)? {
            Some(link) if logins.spend(&link)? => enter(inbox, &headers, &link.human, false, ""),
            _ => Ok(dead_link()),
        }
    };
    inbox.off_thread(spend).await
}

/// Opens a session, and leads to its `page`.
///
/// A browser has one login at a time, so that logging out leaves none behind. A session's cookie does not reach the pages
/// under `/login/`, and a second cookie, which can only end that session, stands in for it.
pub fn enter(inbox: &Inbox, headers: &HeaderMap, human: &Actor, by_passkey: bool, page: &str) -> Answer {
    let site = &inbox.0.site;
    // Inboxes on different ports of one host share their cookies.
    let name = format!("{COOKIE}-last-{:.8}", Digest::of(site.name_in_logins()));
    let login = inbox.0.logins.log_in(site, human, by_passkey, &cookies(headers, &name))?;
    let home = format!("/s/{}/", login.session.secret_path);
    let set = [(COOKIE, home.as_str(), &login.cookie), (&name, "/login/", &login.ender)];
    let set = set.map(|(name, path, value)| set_cookie(site, name, path, value, SESSION_LIFE.as_secs()));
    Ok((AppendHeaders(set), Redirect::to(&format!("{home}{page}"))).into_response())
}

impl Inbox {
    /// For a page that needs no session.
    pub async fn off_thread(self, page: impl FnOnce(&Self) -> Answer + Send + 'static) -> Response {
        let gate = self.0.unlocked.gate.clone();
        gate.off_thread(move |_| page(&self)).await.unwrap_or_else(|refusal: Refusal| page::stopped(&refusal))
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
