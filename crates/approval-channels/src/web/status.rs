//! Where an action stands, and how it got there. The script swaps these parts as the log moves.

use approval_core::{Action, State};
use maud::{Markup, html};

use super::{
    text,
    visit::{Visit, id},
};
use crate::card::{Duty, Status, Step, Tone};

const MAX_NOTE_CHARS: usize = 2000;
/// An agent can make an action's timeline as long as it likes.
const MAX_STEPS: usize = 50;

impl Visit {
    /// One line, linked to the page that says more.
    pub fn status(&self, action: &Action, status: &Status) -> Markup {
        let tone = tone_name(status.tone);
        let is_over = |successor: &Action| matches!(successor.state, State::Executed | State::Delegated);
        let is_final =
            status.tone != Tone::Open && status.duty == Duty::Nothing && status.successor.iter().all(is_over);
        html! {
            a class={ "status " (tone) } href=(self.action_url(action)) data-slot={ "status-" (id(action)) }
                data-duty=(duty_name(status.duty)) data-final[is_final] { (status.words()) }
        }
    }

    /// Who answered for an action, when, and in what words.
    pub fn answers(&self, status: &Status) -> Markup {
        html! {
            @for step in &status.answers {
                p.answer data-mine[step.record.actor() == self.human()] {
                    (text::line(&step.words())) ", " (text::time(step.record.ts())) (quoted_note(step))
                }
            }
        }
    }
}

pub fn tone_name(tone: Tone) -> String {
    format!("{tone:?}").to_lowercase()
}

/// The script leaves an editor when this changes, since its request is then over.
pub fn duty_name(duty: Duty) -> String {
    format!("{duty:?}").to_lowercase()
}

pub fn timeline(action: &Action) -> Markup {
    let earlier = action.records.len().saturating_sub(MAX_STEPS);
    html! {
        ol.timeline data-slot={ "timeline-" (id(action)) } {
            @if earlier > 0 { li { (earlier) " earlier records, which " code { "approval show --details" } " lists" } }
            @for record in &action.records[earlier..] {
                @let step = Step::of(record);
                li {
                    (text::time(record.ts()))
                    div {
                        b { (step.what) } " by " (text::line(record.actor().as_str()))
                        @if let Some(channel) = record.channel() { " on " (text::line(&text::clipped(channel, 40))) }
                        @if action.inert.contains(&record.seq()) { " " mark { "counts for nothing" } }
                        (quoted_note(&step))
                    }
                }
            }
        }
    }
}

fn quoted_note(step: &Step) -> Markup {
    let note = step.note.as_deref().filter(|note| !note.is_empty());
    html! { @if let Some(note) = note { q { (text::prose(&text::clipped(note, MAX_NOTE_CHARS), &[])) } } }
}
