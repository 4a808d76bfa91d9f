//! What a card's buttons do.

use approval_core::{Action, Decision, Gate, Grant, Refusal, ReviewVerdict, Settlement, State};
use axum::{http::StatusCode, response::Response};
use maud::{Markup, html};

use super::{
    frame::Frame,
    page::{self, done},
    visit::{Answer, Visit, malformed},
};
use crate::{card::Choice, words::after_yes};

/// What a note or an edit that came too late may have been typed in.
const TYPED: [(&str, &str); 8] = [
    ("to", "To"),
    ("cc", "Cc"),
    ("bcc", "Bcc"),
    ("reply_to", "Reply-To"),
    ("subject", "Subject"),
    ("body", "Body"),
    ("json", "Payload"),
    ("note", "Note"),
];

pub fn decide(visit: &Visit) -> Answer {
    let (gate, gesture, key, note) = (visit.gate(), visit.gesture()?, visit.key()?, visit.note());
    let resolve = |found| gate.resolve(&gesture, &key, found, &note).map(|_| done("Settled."));
    let reconcile = |found| gate.reconcile(&gesture, &key, found, &note).map(|_| done("Settled."));
    let review = |verdict| gate.review(&gesture, &key, verdict, Some(&note)).map(|_| done("Reviewed."));
    let revoked = |action: Action| done(if action.is_standing_approval() { "Revoked." } else { "Taken back." });
    let (choice, result) = match visit.text("verb") {
        "approve" => {
            (Choice::Approve, gate.grant(&gesture, &visit.approval()?).map(|grant| granted(gate, grant, "Approved.")))
        }
        "retry" => (Choice::Retry, gate.retry(&gesture, &key).map(|grant| granted(gate, grant, "Approved again."))),
        "reject" => (Choice::Reject, gate.reject(&gesture, &visit.decision()?).map(|_| done("Rejected."))),
        "revoke" => (Choice::Revoke, gate.revoke(&gesture, &visit.decision()?).map(revoked)),
        "resolve-executed" => (Choice::Happened, resolve(Settlement::Executed)),
        "resolve-not-executed" => (Choice::DidNotHappen, resolve(Settlement::NotExecuted)),
        "reconcile-executed" => (Choice::Happened, reconcile(Settlement::Executed)),
        "reconcile-not-executed" => (Choice::DidNotHappen, reconcile(Settlement::NotExecuted)),
        "review-ok" => (Choice::Fine, review(ReviewVerdict::Ok)),
        "review-denied" => (Choice::ShouldNotHaveRun, review(ReviewVerdict::Denied)),
        _ => return Err(malformed("verb")),
    };
    match result {
        Ok(notice) => Ok(visit.answer(StatusCode::OK, notice)),
        Err(refusal) => visit.too_late(choice, &refusal)?.ok_or(refusal),
    }
}

impl Visit {
    /// If a refused `choice` came too late: who was first, the action as it now is, and what was typed in vain.
    pub fn too_late(&self, choice: Choice, refusal: &Refusal) -> Result<Option<Response>, Refusal> {
        let (frame, key) = (Frame::new(self, false)?, self.key()?);
        let Some(words) = frame.status(&self.gate().action(&key)?)?.too_late_for(choice) else { return Ok(None) };
        let typed: Vec<_> = TYPED.into_iter().filter(|(name, _)| !self.text(name).is_empty()).collect();
        let main = html! {
            .alone { (page::problem(&format!("{words} [{}]", refusal.code))) }
            (frame.card(&frame.read(&key)?)?)
            @if !typed.is_empty() {
                section.unsent {
                    h3 { "What you typed was not sent" }
                    @for (name, label) in typed { label { (label) textarea readonly { "\n" (self.text(name)) } } }
                }
            }
            (self.way_back())
        };
        Ok(Some(self.framed(page::status_of(refusal), "Too late", self.counts().ok(), main)))
    }
    /// A decision on the request and the bytes that were on the page.
    pub fn approval(&self) -> Result<Decision, Refusal> {
        let mut decision = self.decision()?;
        decision.payload_hash = Some(self.required("payload")?);
        Ok(decision)
    }

    fn decision(&self) -> Result<Decision, Refusal> {
        let mut decision = Decision::on(self.key()?).with_note(self.note());
        decision.request_hash = Some(self.required("request")?);
        Ok(decision)
    }

    fn note(&self) -> String {
        self.text("note").trim().replace("\r\n", "\n")
    }
}

/// A requester that gave no key to seal its token to has to be handed it.
pub fn granted(gate: &Gate, grant: Grant, words: &str) -> Markup {
    if grant.action.state == State::Requested {
        // The script drops a passing notice when the card moves on, since the count in it is then out of date.
        return html! { p.notice.done.passing role="status" { (after_yes(gate, &grant.action, words)) } };
    }
    let Some(token) = grant.token else { return done(words) };
    html! {
        p.notice role="status" {
            "Approved. Give its requester this token, which is shown once: " code.token { (token.expose()) }
        }
    }
}
