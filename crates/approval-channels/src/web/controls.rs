//! The form at the foot of a card. It offers only what the gate would accept, and says why a button is absent.

use approval_core::{Refusal, RequestView};
use maud::{Markup, html};

use super::{edit, status::Duty, text, visit::Visit};

impl Visit {
    /// `is_whole` says that the card shows all of the content.
    pub fn controls(&self, view: &RequestView, duty: Duty, is_whole: bool) -> Result<Markup, Refusal> {
        let (url, status) = (self.action_url(&view.action), self.status(&view.action, duty)?);
        let obstacle = self.obstacle(view, duty)?;
        let may_agree = obstacle.is_none() && is_whole;
        let read_on = html! { @if !is_whole { a.button.primary href=(url) data-key="a" { "Read all of it" } } };
        let (prompt, buttons) = match duty {
            Duty::Decide(_) => {
                let buttons = html! {
                    (button("reject", "Reject", false))
                    @if may_agree && edit::is_offered(view) { a.button href={ (url) "/edit" } data-key="e" { "Edit" } }
                    @if may_agree { (button("approve", "Approve", true)) }
                    (read_on)
                };
                ("Note to the agent (optional)", buttons)
            }
            Duty::Revoke => ("Note to the agent (optional)", button("revoke", "Take it back", false)),
            Duty::Resolve | Duty::Reconcile => {
                let settle = |found: &str, label| button(&format!("{duty}-{found}"), label, false);
                (
                    "How do you know?",
                    html! { (settle("not-executed", "It did not happen")) (settle("executed", "It happened")) },
                )
            }
            Duty::Review => {
                let verdicts = html! {
                    (button("review-denied", "Should not have run", false))
                    (button("review-ok", "Fine", true))
                };
                ("Note (optional)", html! { @if may_agree { (verdicts) } (read_on) })
            }
            Duty::Nothing => return Ok(html! { .decide.closed { .buttons { (status) } } }),
        };
        Ok(html! {
            form.decide method="post" action=(url) {
                (self.form_token())
                (shown_hashes(view, is_whole))
                @if let Some(words) = obstacle.as_deref().or(question(duty)) { p.why { (text::line(words)) } }
                (note(prompt, "", matches!(duty, Duty::Resolve | Duty::Reconcile)))
                .buttons { (buttons) (status) }
            }
        })
    }

    /// Why this human cannot approve or review it.
    pub fn obstacle(&self, view: &RequestView, duty: Duty) -> Result<Option<String>, Refusal> {
        let verb = match duty {
            Duty::Decide(_) => "approve",
            Duty::Review => "review",
            _ => return Ok(None),
        };
        let others = view.approvers.as_ref().filter(|listed| !listed.iter().any(|id| id == self.human().id()));
        let reason = if let Some(others) = others {
            Some(format!("the policy leaves {} to {}", view.action.class, others.join(" or ")))
        } else if duty != Duty::Review && view.payload.is_none() {
            Some("there is nothing to read".into())
        } else if let Some(over) = view.budgets.iter().find(|budget| !budget.pass) {
            Some(format!("it is over the budget {}", over.limit))
        } else {
            self.gate().standing()?.unattested.map(|refusal| refusal.message)
        };
        Ok(reason.map(|reason| format!("You cannot {verb} this: {reason}.")))
    }
}

fn question(duty: Duty) -> Option<&'static str> {
    match duty {
        Duty::Revoke => Some("It is approved, and has not started yet."),
        Duty::Resolve => Some("It started and has no outcome. If it is no longer running, find out what happened."),
        Duty::Reconcile => Some("Nobody knows whether this happened. Find out, and say so here."),
        Duty::Review => Some("This ran without asking, and was drawn for review."),
        _ => None,
    }
}

/// An approval needs the payload's hash, so a form has it only beside the whole payload.
fn shown_hashes(view: &RequestView, is_whole: bool) -> Markup {
    html! {
        @if let Some(request) = &view.action.request { input type="hidden" name="request" value=(request.head().hash); }
        @if let Some(payload) = view.payload.as_ref().filter(|_| is_whole) {
            input type="hidden" name="payload" value=(payload.hash());
        }
    }
}

/// Not an `input`, where Enter would press the first button.
pub fn note(prompt: &str, typed: &str, is_required: bool) -> Markup {
    html! {
        textarea.note name="note" rows="1" placeholder=(prompt) aria-label=(prompt) required[is_required]
            data-key="r" { (typed) }
    }
}

pub fn button(verb: &str, label: &str, is_primary: bool) -> Markup {
    html! { button.primary[is_primary] name="verb" value=(verb) data-key=[is_primary.then_some("a")] { (label) } }
}
