//! Enrolling a passkey, logging in with one, and signing a decision with one.
//!
//! A form that needs a passkey says so in `data-passkey`. The script asks the browser, and sends its answer as JSON in
//! the field `credential`.

use std::collections::HashMap;

use approval_core::{
    Actor, Code, Digest, OwnerGesture, Refusal, Value, json,
    people::{ALGORITHMS, Assertion, Evidence, Passkey, RosterChange},
};
use axum::{
    body::Bytes,
    extract::{Path, State},
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Response},
};
use maud::{Markup, html};
use serde::{Deserialize, de::DeserializeOwned};

use super::{
    Inbox, login,
    logins::{ENROLMENT_LIFE, Purpose, random},
    page, text,
    visit::{Answer, Visit, malformed},
};
use crate::card::{Card, Choice};

const FIELD: &str = "credential";
/// Whose ticket a login's challenge is, until a passkey says who it is.
const ANYBODY: &str = "human:?";

/// An assertion, with the `nonce` of the challenge that it answers.
#[derive(Deserialize)]
struct Answered<T> {
    nonce: T,
    #[serde(flatten)]
    assertion: Assertion,
}

/// Only the button spends the link, so a chat's preview of it does not.
pub async fn invitation(State(inbox): State<Inbox>, Path(text): Path<String>) -> Response {
    let show = move |inbox: &Inbox| {
        let Some(ticket) = inbox.0.logins.invited(&inbox.0.site, Purpose::Enrolment, &text)? else {
            return Ok(dead_link());
        };
        let (name, site) = (ticket.human.id(), &inbox.0.site);
        let options = json!({
            "challenge": Digest::of(&text), "algorithms": ALGORITHMS, "keys": ids_of(inbox, name)?,
            "create": {"id": Digest::of(format!("{}\n{name}", site.origin)), "name": format!("{name} at {}", site.host)},
        });
        let form = html! {
            h1 { "Make your passkey" }
            p { "It logs you in as " b { (text::line(name)) } ", and signs your approvals. This link works once." }
            form method="post" { (field(&options)) button.primary autofocus { span { "Make a passkey" } } }
            noscript { p { "Making a passkey needs JavaScript." } }
        };
        Ok(page::plain(StatusCode::OK, "Make your passkey", form))
    };
    inbox.off_thread(show).await
}

pub async fn enrol(State(inbox): State<Inbox>, Path(text): Path<String>, headers: HeaderMap, form: Bytes) -> Response {
    let enrol = move |inbox: &Inbox| {
        let (logins, site) = (&inbox.0.logins, &inbox.0.site);
        let Some(link) = logins.invited(site, Purpose::Enrolment, &text)? else { return Ok(dead_link()) };
        let key = Passkey::register(credential(fields(&form).get(FIELD))?, Digest::of(&text), &site.origin)?;
        if !logins.spend(&link)? {
            return Ok(dead_link());
        }
        let gesture = OwnerGesture::assert_the_owner_is_present(link.human.clone(), "web")?;
        inbox.0.unlocked.gate.change_roster(&gesture, &link.human, &RosterChange::Enrolled(key))?;
        login::enter(inbox, &headers, &link.human, true, "")
    };
    inbox.off_thread(move |inbox| explained(enrol(inbox))).await
}

/// The challenge is fetched when the button is pressed, since the page may have been open for days.
pub fn login_form() -> Markup {
    html! {
        form method="post" action="/login/passkey" {
            (field(&json!({"fetch": "/login/passkey"})))
            input type="hidden" name="card";
            button.primary { span { "Log in with a passkey" } }
        }
    }
}

pub async fn challenge(State(inbox): State<Inbox>) -> Response {
    let draw = |inbox: &Inbox| {
        let nonce = inbox.0.logins.ticket(&inbox.0.site, Purpose::Challenge, &human(ANYBODY)?)?;
        Ok(json!({"challenge": Digest::of(&nonce), "nonce": nonce}).to_string().into_response())
    };
    inbox.off_thread(draw).await
}

pub async fn log_in(State(inbox): State<Inbox>, headers: HeaderMap, form: Bytes) -> Response {
    let log_in = move |inbox: &Inbox| {
        let (logins, site, fields) = (&inbox.0.logins, &inbox.0.site, fields(&form));
        let Answered::<String> { nonce, assertion } = credential(fields.get(FIELD))?;
        let refused = |why: &str| Refusal::new(Code::PasskeyInvalid, why);
        let roster = inbox.0.unlocked.gate.roster()?;
        let (name, key) = roster.keys().find(|(_, key)| key.id == assertion.id).ok_or_else(|| {
            refused("that passkey is not enrolled here; choose another, or ask for `approval approver add NAME`")
        })?;
        key.verify(&assertion, Digest::of(&nonce), &site.origin)?;
        match logins.invited(site, Purpose::Challenge, &nonce)? {
            Some(challenge) if logins.spend(&challenge)? => {}
            _ => return Err(refused("that answer was used before, or took too long; try again")),
        }
        let card = fields.get("card").and_then(|id| id.parse::<u64>().ok());
        login::enter(
            inbox,
            &headers,
            &human(&format!("human:{name}"))?,
            true,
            &card.map_or(String::new(), |id| format!("action/{id}")),
        )
    };
    inbox.off_thread(move |inbox| explained(log_in(inbox))).await
}

impl Visit {
    /// What makes Approve sign, on a card that needs it.
    pub fn passkey_field(&self, card: &Card) -> Result<Markup, Refusal> {
        if card.status.tally.is_none() || !card.offers(Choice::Approve) {
            return Ok(html! {});
        }
        let nonce = Digest::of(random()?);
        let challenge = self.gate().challenge(&card.view.action, self.human(), nonce)?;
        Ok(field(&json!({"challenge": challenge, "nonce": nonce, "keys": ids_of(&self.inbox, self.human().id())?})))
    }

    /// The gate verifies it.
    pub fn evidence(&self) -> Result<Option<Evidence>, Refusal> {
        if self.text(FIELD).is_empty() {
            return Ok(self.session.ticket.by_passkey.then_some(Evidence::PasskeyLogin));
        }
        let Answered { nonce, assertion } = credential(self.field(FIELD))?;
        Ok(Some(Evidence::Passkey { origin: self.inbox.0.site.origin.clone(), nonce, assertion }))
    }
}

fn field(options: &Value) -> Markup {
    html! { input type="hidden" name=(FIELD) value="" data-passkey=(options); }
}

fn ids_of(inbox: &Inbox, name: &str) -> Result<Vec<String>, Refusal> {
    Ok(inbox.0.unlocked.gate.roster()?.keys_of(name).map(|key| key.id.clone()).collect())
}

fn fields(form: &[u8]) -> HashMap<String, String> {
    form_urlencoded::parse(form).into_owned().collect()
}

fn credential<T: DeserializeOwned>(json: Option<impl AsRef<str>>) -> Result<T, Refusal> {
    json.and_then(|json| serde_json::from_str(json.as_ref()).ok()).ok_or_else(|| malformed(FIELD))
}

fn human(identity: &str) -> Result<Actor, Refusal> {
    identity.parse().map_err(|error| Refusal::new(Code::Internal, format!("{error}")))
}

/// Any other refusal means that the gate is stopped, and could name a file.
fn explained(answer: Answer) -> Answer {
    match answer {
        Err(refusal) if matches!(refusal.code, Code::PasskeyInvalid | Code::ActorNotApprover | Code::Usage) => {
            let words = html! { h1 { "The passkey did not work" } (page::refusal_notice(&refusal)) (login_form()) };
            Ok(page::plain(StatusCode::UNAUTHORIZED, "Log in", words))
        }
        answer => answer,
    }
}

fn dead_link() -> Response {
    let words = html! {
        h1 { "This link does not work" }
        p {
            "It makes one passkey, within " (ENROLMENT_LIFE.as_secs() / 3600) " hours. If you have not used it, tell whoever "
            "sent it: " code { "approval approver list" } " shows every key that was enrolled."
        }
        (login_form())
    };
    page::plain(StatusCode::UNAUTHORIZED, "Log in", words)
}
