//! Where an action stands, and how it got there. The script swaps these parts as the log moves.

use approval_core::{
    Action,
    log::{Event, Record},
};
use maud::{Markup, html};

use super::{
    text,
    visit::{Visit, id},
};
use crate::card::{Duty, Status, Tone};

const MAX_NOTE_CHARS: usize = 2000;
/// An agent can make an action's timeline as long as it likes.
const MAX_STEPS: usize = 50;

impl Visit {
    /// One line, linked to the page that says more.
    pub fn status(&self, action: &Action, status: &Status) -> Markup {
        let tone = format!("{:?}", status.tone).to_lowercase();
        html! {
            a class={ "status " (tone) } href=(self.action_url(status.successor.as_ref().unwrap_or(action)))
                data-slot={ "status-" (id(action)) } data-duty=(duty_name(status.duty))
                data-final[status.tone != Tone::Open && status.duty == Duty::Nothing] {
                @if action.replaced_by.is_some() { "Edited · " } @else if action.retried_as.is_some() { "Tried again · " }
                (status.label)
                @if status.is_reviewed { " · reviewed" }
            }
        }
    }
}

/// The script closes a card when this changes, since its buttons are then stale.
pub fn duty_name(duty: Duty) -> String {
    format!("{duty:?}").to_lowercase()
}

pub fn timeline(action: &Action) -> Markup {
    let earlier = action.records.len().saturating_sub(MAX_STEPS);
    html! {
        ol.timeline data-slot={ "timeline-" (id(action)) } {
            @if earlier > 0 { li { (earlier) " earlier records, which " code { "approval show --details" } " lists" } }
            @for record in &action.records[earlier..] {
                @let (what, more) = step(record);
                li {
                    (text::time(record.ts()))
                    div {
                        b { (what) } " by " (text::line(record.actor().as_str()))
                        @if let Some(channel) = record.channel() { " on " (text::line(&text::clipped(channel, 40))) }
                        @if action.inert.contains(&record.seq()) { " " mark { "counts for nothing" } }
                        @if let Some(more) = more { q { (text::marked(&text::clipped(more, MAX_NOTE_CHARS), &[])) } }
                    }
                }
            }
        }
    }
}

/// What a record says happened, and the words that came with it.
fn step(record: &Record) -> (String, Option<&String>) {
    let (what, more) = match record.event() {
        Event::Registered(_) => ("Declared", None),
        Event::RouteProposed(_) => ("Handed in", None),
        Event::Requested(_) => ("Requested", None),
        Event::Granted(it) if it.scope.is_some() => ("Put in force", None),
        Event::Granted(it) => ("Approved", it.note.as_ref()),
        Event::Rejected(it) if it.replaced_by.is_some() => ("Replaced with an edit", it.note.as_ref()),
        Event::Rejected(it) => ("Rejected", it.note.as_ref()),
        Event::Revoked(it) => ("Taken back", it.note.as_ref()),
        Event::Expired(_) => ("Expired", None),
        Event::Withdrawn(it) => ("Withdrawn", it.note.as_ref().or(it.reason.as_ref())),
        Event::Started(it) if it.standing_approval.is_some() => ("Started on a standing approval", None),
        Event::Started(_) => ("Started", None),
        Event::Completed(it) => ("Done", it.note.as_ref()),
        Event::Failed(it) => ("Failed", it.note.as_ref()),
        Event::Indeterminate(_) => ("Outcome left unknown", None),
        Event::Reconciled(it) if it.resolution.as_deref() == Some("executed") => ("Settled as done", it.note.as_ref()),
        Event::Reconciled(it) => ("Settled as not done", it.note.as_ref()),
        Event::BudgetExceeded(_) => ("Found over a budget", None),
        Event::Sampled(_) => ("Drawn for review", None),
        Event::Reviewed(it) if it.verdict.as_deref() == Some("denied") => ("Reviewed as wrong", it.note.as_ref()),
        Event::Reviewed(it) => ("Reviewed", it.note.as_ref()),
        other => return (other.kind().to_string(), None),
    };
    (what.into(), more)
}
