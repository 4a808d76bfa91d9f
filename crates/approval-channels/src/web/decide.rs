//! What a card's buttons do.

use approval_core::{Decision, Grant, Refusal, ReviewVerdict, Settlement};
use axum::http::StatusCode;
use maud::{Markup, html};

use super::{
    page::done,
    visit::{Answer, Visit, malformed},
};

pub fn decide(visit: &Visit) -> Answer {
    let (gate, gesture, key, note) = (visit.gate(), visit.gesture()?, visit.key()?, visit.note());
    let settled = |_| done("Settled.");
    let review = |verdict| gate.review(&gesture, &key, verdict, Some(&note)).map(|_| done("Reviewed."));
    let notice = match visit.text("verb") {
        "approve" => granted(gate.grant(&gesture, &visit.approval()?)?),
        "retry" => gate.retry(&gesture, &key).map(|_| done("Approved again."))?,
        "reject" => gate.reject(&gesture, &visit.decision()?).map(|_| done("Rejected."))?,
        "revoke" => done(if gate.revoke(&gesture, &visit.decision()?)?.is_standing_approval() {
            "Revoked."
        } else {
            "Taken back."
        }),
        "resolve-executed" => gate.resolve(&gesture, &key, Settlement::Executed, &note).map(settled)?,
        "resolve-not-executed" => gate.resolve(&gesture, &key, Settlement::NotExecuted, &note).map(settled)?,
        "reconcile-executed" => gate.reconcile(&gesture, &key, Settlement::Executed, &note).map(settled)?,
        "reconcile-not-executed" => gate.reconcile(&gesture, &key, Settlement::NotExecuted, &note).map(settled)?,
        "review-ok" => review(ReviewVerdict::Ok)?,
        "review-denied" => review(ReviewVerdict::Denied)?,
        _ => return Err(malformed("verb")),
    };
    Ok(visit.answer(StatusCode::OK, notice))
}

impl Visit {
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
fn granted(grant: Grant) -> Markup {
    let Some(token) = grant.token else { return done("Approved.") };
    html! {
        p.notice role="status" {
            "Approved. Give its requester this token, which is shown once: " code.token { (token.expose()) }
        }
    }
}
