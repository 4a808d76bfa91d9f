//! The form at the foot of a card. It has a button for each choice, and says why one is absent.

use approval_core::{Refusal, RequestView};
use maud::{Markup, html};

use super::{
    edit,
    status::duty_name,
    text,
    visit::{Visit, id},
};
use crate::card::{Card, Choice, Duty};

pub const TO_THE_AGENT: &str = "Note to the agent (optional)";

impl Visit {
    /// `is_whole` says that the card shows all of the content, and `followed` what took the action's place.
    pub fn controls(
        &self,
        card: &Card,
        is_whole: bool,
        has_buttons: bool,
        followed: Markup,
    ) -> Result<Markup, Refusal> {
        let (view, duty) = (&card.view, card.status.duty);
        let (url, status) = (self.action_url(&view.action), self.status(&view.action, &card.status));
        let (slot, answers) = (format!("foot-{}", id(&view.action)), html! { (self.answers(&card.status)) (followed) });
        if !has_buttons {
            return Ok(html! { .decide.closed data-slot=(slot) { (answers) .outcome { (status) } } });
        }
        let prompt = card.status.duties().find_map(|duty| match duty {
            Duty::Decide(_) | Duty::Stale | Duty::Revoke => Some(TO_THE_AGENT),
            Duty::Resolve | Duty::Reconcile => Some("How do you know?"),
            Duty::Review => Some("Note on your review (optional)"),
            Duty::Retry | Duty::Standing | Duty::Nothing => None,
        });
        let settle = |found: &str, label| button(&format!("{}-{found}", duty_name(duty)), label, false);
        let control = |choice| match choice {
            Choice::Reject => button("reject", "Reject", false),
            Choice::Edit => html! { @if edit::fits(view) { a.button href={ (url) "/edit" } data-key="e" { "Edit" } } },
            Choice::Approve if card.status.tally.is_some() => button("approve", "Approve with passkey", true),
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
        let is_shown = |choice: &&Choice| card.offers(**choice) && (is_whole || !choice.needs_reading());
        Ok(html! {
            form.decide method="post" action=(url) data-slot=(slot) {
                (self.form_token())
                (shown_hashes(view, is_whole))
                @if is_whole { (self.passkey_field(card)?) }
                @if !matches!(card.status.label, "Waiting" | "In force") { .state { (status) (answers) } }
                @if let Some(words) = card.why_not() { p.why { (text::line(&words)) } }
                @for (place, duty) in card.status.duties().enumerate() {
                    @if let Some(words) = duty.explanation() { p.why { (words) } }
                    @if let Some(prompt) = prompt.filter(|_| place == 0) {
                        (note(prompt, "", matches!(duty, Duty::Resolve | Duty::Reconcile)))
                    }
                    .buttons {
                        @for &choice in duty.choices().iter().filter(is_shown) { (control(choice)) }
                        @if !is_whole && place == 0 && super::card::fits_a_page(view) { a.button.primary href=(url) data-key="a" { "Read all of it" } }
                    }
                }
                @if is_whole && card.offers(Choice::AllowMore) {
                    a.more href={ (url) "/allow#allow" } { "Approve, and allow more like this…" }
                }
            }
        })
    }
}

/// An approval needs the payload's hash, so a form has it only beside the whole payload.
pub fn shown_hashes(view: &RequestView, is_whole: bool) -> Markup {
    html! {
        @if let Some(request) = &view.action.request { input type="hidden" name="request" value=(request.head().hash); }
        @if let Some(payload) = view.payload.as_ref().filter(|_| is_whole && super::card::fits_a_page(view)) {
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
    html! {
        // A review needs no note, even beside a settlement that does.
        button.primary[is_primary] name="verb" value=(verb) formnovalidate[verb.starts_with("review")]
            data-key=[is_primary.then_some("a")] { (label) }
    }
}
