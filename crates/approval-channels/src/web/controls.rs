//! The form at the foot of a card. It has a button for each choice, and says why one is absent.

use approval_core::RequestView;
use maud::{Markup, html};

use super::{edit, status::duty_name, text, visit::Visit};
use crate::card::{Card, Choice, Duty};

impl Visit {
    /// `is_whole` says that the card shows all of the content.
    pub fn controls(&self, card: &Card, is_whole: bool) -> Markup {
        let (view, duty) = (&card.view, card.status.duty);
        let (url, status) = (self.action_url(&view.action), self.status(&view.action, &card.status));
        let prompt = match duty {
            Duty::Decide(_) | Duty::Stale | Duty::Revoke => Some("Note to the agent (optional)"),
            Duty::Resolve | Duty::Reconcile => Some("How do you know?"),
            Duty::Review => Some("Note (optional)"),
            Duty::Retry | Duty::Standing => None,
            Duty::Nothing => return html! { .decide.closed { .buttons { (status) } } },
        };
        let settle = |found: &str, label| button(&format!("{}-{found}", duty_name(duty)), label, false);
        let control = |choice| match choice {
            Choice::Reject => button("reject", "Reject", false),
            Choice::Edit => html! { @if edit::fits(view) { a.button href={ (url) "/edit" } data-key="e" { "Edit" } } },
            Choice::Approve => button("approve", "Approve", true),
            // It leads to another page, so it stands apart from the buttons that decide.
            Choice::AllowMore => html! {},
            Choice::Revoke if duty == Duty::Standing => button("revoke", "Revoke", false),
            Choice::Revoke => button("revoke", "Take it back", false),
            Choice::DidNotHappen => settle("not-executed", "It did not happen"),
            Choice::Happened => settle("executed", "It happened"),
            Choice::ShouldNotHaveRun => button("review-denied", "Should not have run", false),
            Choice::Retry => button("retry", "Try again", true),
            Choice::Fine => button("review-ok", "Fine", true),
        };
        html! {
            form.decide method="post" action=(url) {
                (self.form_token())
                (shown_hashes(view, is_whole))
                @if let Some(words) = card.why_not().as_deref().or(duty.explanation()) { p.why { (text::line(words)) } }
                @if let Some(prompt) = prompt { (note(prompt, "", matches!(duty, Duty::Resolve | Duty::Reconcile))) }
                .buttons {
                    @for &choice in &card.choices { @if is_whole || !choice.needs_reading() { (control(choice)) } }
                    @if !is_whole { a.button.primary href=(url) data-key="a" { "Read all of it" } }
                    (status)
                }
                @if is_whole && card.offers(Choice::AllowMore) {
                    a.more href={ (url) "/allow#allow" } { "Approve, and allow more like this…" }
                }
            }
        }
    }
}

/// An approval needs the payload's hash, so a form has it only beside the whole payload.
pub fn shown_hashes(view: &RequestView, is_whole: bool) -> Markup {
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
