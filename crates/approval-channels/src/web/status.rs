//! Where an action stands, and how it got there. The script swaps these parts as the log moves.

use std::fmt;

use approval_core::{
    Action, Refusal, Sample, State,
    log::{Event, Record},
};
use maud::{Markup, html};

use super::{
    text,
    visit::{Visit, id},
};

const MAX_NOTE_CHARS: usize = 2000;
/// An agent can make an action's timeline as long as it likes.
const MAX_STEPS: usize = 50;

/// What a human can do about an action now. A card whose duty has changed has stale buttons.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Duty {
    /// The request in the record with this number.
    Decide(u64),
    Revoke,
    Resolve,
    Reconcile,
    Review,
    Nothing,
}

impl Duty {
    pub fn of(action: &Action, samples: &[Sample]) -> Self {
        match action.state {
            State::Requested => Self::Decide(action.request.as_ref().map_or(0, Record::seq)),
            State::Granted => Self::Revoke,
            State::Indeterminate => Self::Reconcile,
            _ if samples.iter().any(|sample| sample.action.key == action.key) => Self::Review,
            // After a review, since a sample is drawn as its action starts and is most likely still running.
            State::Started => Self::Resolve,
            _ => Self::Nothing,
        }
    }
}

impl fmt::Display for Duty {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Decide(request) => write!(f, "decide-{request}"),
            Self::Revoke => f.write_str("revoke"),
            Self::Resolve => f.write_str("resolve"),
            Self::Reconcile => f.write_str("reconcile"),
            Self::Review => f.write_str("review"),
            Self::Nothing => f.write_str("nothing"),
        }
    }
}

impl Visit {
    /// One line, linked to the page that says more. For an action that was edited it tells of the edit.
    pub fn status(&self, action: &Action, duty: Duty) -> Result<Markup, Refusal> {
        let edit = action.replaced_by.as_ref().map(|key| self.gate().action(key)).transpose()?;
        let current = edit.as_ref().unwrap_or(action);
        let (tone, words) = outcome(current.state);
        let counts = |record: &&Record| !current.inert.contains(&record.seq());
        let is_reviewed =
            current.records.iter().filter(counts).any(|record| matches!(record.event(), Event::Reviewed(_)));
        Ok(html! {
            a class={ "status " (tone) } href=(self.action_url(current)) data-slot={ "status-" (id(action)) }
                data-duty=(duty) data-final[tone != "open" && duty == Duty::Nothing] {
                @if edit.is_some() { "Edited · " }
                (words)
                @if is_reviewed && duty != Duty::Review { " · reviewed" }
            }
        })
    }
}

fn outcome(state: State) -> (&'static str, &'static str) {
    match state {
        State::Requested => ("open", "Waiting"),
        State::Queued => ("open", "Allowed"),
        State::Granted => ("open", "Approved"),
        State::Started => ("open", "Started"),
        State::Executed => ("good", "Done"),
        State::Delegated => ("good", "Handed over"),
        State::Failed => ("bad", "Failed"),
        State::Indeterminate => ("doubt", "Outcome unknown"),
        State::Rejected => ("over", "Rejected"),
        State::Revoked => ("over", "Taken back"),
        State::Withdrawn => ("over", "Withdrawn"),
        State::Expired => ("over", "Expired"),
        _ => ("open", "Declared"),
    }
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
        Event::Granted(it) => ("Approved", it.note.as_ref()),
        Event::Rejected(it) if it.replaced_by.is_some() => ("Replaced with an edit", it.note.as_ref()),
        Event::Rejected(it) => ("Rejected", it.note.as_ref()),
        Event::Revoked(it) => ("Taken back", it.note.as_ref()),
        Event::Expired(_) => ("Expired", None),
        Event::Withdrawn(it) => ("Withdrawn", it.note.as_ref().or(it.reason.as_ref())),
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
