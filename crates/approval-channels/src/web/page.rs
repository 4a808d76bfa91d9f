//! What is around every page.

use approval_core::{Action, Code, Refusal, Waiting};
use axum::{
    extract::Path,
    http::{StatusCode, header},
    response::{Html, IntoResponse, Redirect, Response},
};
use maud::{DOCTYPE, Markup, html};

use super::{
    login, text,
    visit::{Answer, Visit, id},
};
use crate::card::{Card, stuck};

const TABS: [(&str, &str); 5] =
    [("", "Inbox"), ("stuck", "Stuck"), ("review", "Review"), ("history", "History"), ("standing", "Standing")];
const SCRIPTS: &[(&str, &str)] = &[
    ("inbox.js", include_str!("assets/inbox.js")),
    ("dom.js", include_str!("assets/dom.js")),
    ("drafts.js", include_str!("assets/drafts.js")),
    ("keys.js", include_str!("assets/keys.js")),
    ("notify.js", include_str!("assets/notify.js")),
    ("passkeys.js", include_str!("assets/passkeys.js")),
];
const STYLES: &str =
    concat!(include_str!("assets/inbox.css"), include_str!("assets/content.css"), include_str!("assets/history.css"));

impl Visit {
    /// A page that the script keeps fresh. `title` is also the tab that it belongs to, if any.
    pub fn page(&self, title: &str, main: Markup) -> Answer {
        Ok(self.framed(StatusCode::OK, title, Some(self.counts()?), main))
    }

    /// What came of a form. The script shows the notice beside that form instead.
    pub fn answer(&self, status: StatusCode, notice: Markup) -> Response {
        let own_page = self.key().and(self.required::<u64>("id")).map(|id| self.url(&format!("action/{id}")));
        let main = html! {
            .login {
                (notice)
                a.button href=(self.url("")) autofocus { "Back to the inbox" }
                @if let Ok(url) = own_page { a href=(url) { "See where it stands" } }
            }
        };
        self.framed(status, "Answer", self.counts().ok(), main)
    }

    pub fn refused(&self, refusal: &Refusal) -> Response {
        self.answer(status_of(refusal), refusal_notice(refusal))
    }

    /// For a step that the action has moved beyond.
    pub fn to_own_page(&self, action: &Action) -> Response {
        Redirect::to(&self.action_url(action)).into_response()
    }

    pub fn way_back(&self) -> Markup {
        html! { p.rest { a.button href=(self.url("")) { "Back to the inbox" } } }
    }

    /// Leads to the card's own page. The script goes back to the list instead, if that is where the card was.
    pub fn cancel(&self, card: &Card) -> Markup {
        html! { a.button href=(self.action_url(&card.view.action)) data-cancel=(id(&card.view.action)) { "Cancel" } }
    }

    /// How much waits behind each of the first tabs. Nothing waits behind the others.
    pub fn counts(&self) -> Result<[usize; 3], Refusal> {
        self.counts_among(&self.gate().waiting()?)
    }

    pub fn counts_among(&self, waiting: &Waiting) -> Result<[usize; 3], Refusal> {
        Ok([waiting.requests.len(), stuck(self.gate(), &waiting.others)?.len(), self.gate().samples()?.len()])
    }

    pub fn form_token(&self) -> Markup {
        html! { input type="hidden" name="token" value=(self.session.form_token); }
    }

    pub fn framed(&self, status: StatusCode, title: &str, counts: Option<[usize; 3]>, main: Markup) -> Response {
        let body = html! {
            header.top data-home=(self.url("")) {
                nav {
                    @for (place, (page, name)) in TABS.into_iter().enumerate() {
                        a href=(self.url(page)) aria-current=[(name == title).then_some("page")] {
                            (name) @if let Some(&count) = counts.unwrap_or_default().get(place) { (badge(place, count)) }
                        }
                    }
                }
                form method="post" action=(self.url("logout")) {
                    (self.form_token())
                    span.who { (text::line(self.human().id())) }
                    button.quiet { "Log out" }
                }
            }
            p.keys hidden {
                span { kbd { "j" } " " kbd { "k" } " move" }
                span { kbd { "a" } " then " kbd { "Ctrl+Enter" } " approve" }
                span { kbd { "e" } " edit" }
                span { kbd { "r" } " note" }
                span { kbd { "Esc" } " leave a field" }
            }
            main { (main) }
            a.toast role="status" hidden {}
        };
        document(status, title, body)
    }
}

pub fn badge(place: usize, count: usize) -> Markup {
    html! { span.count data-slot={ "count-" (place) } { @if count > 0 { (count) } } }
}

pub fn done(words: &str) -> Markup {
    html! { p.notice.done role="status" { (words) } }
}

pub fn problem(words: &str) -> Markup {
    html! { p.notice.problem role="alert" { (text::line(words)) } }
}

pub fn refusal_notice(refusal: &Refusal) -> Markup {
    problem(&format!("Not done: {} [{}]", refusal.message, refusal.code))
}

pub fn status_of(refusal: &Refusal) -> StatusCode {
    match refusal.code {
        Code::Usage => StatusCode::BAD_REQUEST,
        Code::ActionNotRegistered => StatusCode::NOT_FOUND,
        Code::ActorNotApprover | Code::PasskeyRequired | Code::PasskeyInvalid => StatusCode::FORBIDDEN,
        Code::PayloadTooLarge => StatusCode::PAYLOAD_TOO_LARGE,
        _ => StatusCode::CONFLICT,
    }
}

/// The vault or the log cannot be read, so nobody's login can be checked. A stranger may see this: it names no file.
pub fn stopped(refusal: &Refusal) -> Response {
    let words = html! {
        h1 { "The gate is stopped" }
        p.notice.problem {
            (refusal.code.meaning()) " " code { "approval status" } " says what to do. [" (refusal.code) "]"
        }
    };
    plain(StatusCode::SERVICE_UNAVAILABLE, "Stopped", words)
}

pub fn plain(status: StatusCode, title: &str, main: Markup) -> Response {
    document(status, title, html! { main { .login { (main) } } })
}

fn document(status: StatusCode, title: &str, body: Markup) -> Response {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta name="color-scheme" content="light dark";
                title { (title) " · approval" }
                link rel="icon" href="/assets/icon.svg";
                link rel="stylesheet" href="/assets/inbox.css";
                script src="/assets/inbox.js" type="module" {}
                script src="/assets/passkeys.js" type="module" {}
            }
            body { (body) }
        }
    };
    (status, Html(page.0)).into_response()
}

pub async fn asset(Path(name): Path<String>) -> Response {
    let (kind, text) = match name.as_str() {
        "inbox.css" => ("text/css; charset=utf-8", STYLES),

        "icon.svg" => ("image/svg+xml", include_str!("assets/icon.svg")),
        name => match SCRIPTS.iter().copied().find(|(script, _)| *script == name) {
            Some((_, text)) => ("text/javascript; charset=utf-8", text),
            None => return login::not_found().await,
        },
    };
    ([(header::CONTENT_TYPE, kind)], text).into_response()
}
