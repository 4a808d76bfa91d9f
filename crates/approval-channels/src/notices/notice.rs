//! What is worth telling.

use std::time::Duration;

use approval_core::{Action, ActionKey, ActorKind, Code, Digest, Gate, Refusal, State, Timestamp};
use approval_workspace::Need;
use serde::Serialize;

/// A request is about to lapse in the last quarter of its life, or for this long if that is less.
const LONGEST_WARNING: Duration = Duration::from_secs(3600);

/// The most pressing first, so that no flood of requests pushes a failure out of a message.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Event {
    Stopped,
    Unknown,
    Failed,
    Lapsing,
    Requested,
}

#[derive(Clone, PartialEq)]
pub struct Notice {
    /// The same on every replica, and after a restart.
    pub id: Digest,
    pub event: Event,
    pub at: Timestamp,
    pub subject: Subject,
    /// When the clock alone makes it another.
    pub until: Option<Timestamp>,
}

#[derive(Clone, PartialEq)]
pub enum Subject {
    Action(ActionKey),
    Gate(Code),
}

impl Notice {
    pub fn of(gate: &Gate, action: &Action, now: Timestamp) -> Result<Option<Self>, Refusal> {
        let record = match action.state {
            State::Requested => action.request.as_ref(),
            _ => action.records.iter().find(|record| record.seq() == action.seq),
        };
        let Some(record) = record else { return Ok(None) };
        let (event, at) = match action.state {
            State::Requested => match warning_time(action).filter(|&at| at <= now) {
                Some(at) => (Event::Lapsing, at),
                None => (Event::Requested, record.ts()),
            },
            State::Indeterminate => (Event::Unknown, record.ts()),
            State::Started if gate.is_abandoned(action) => (Event::Unknown, record.ts()),
            // An agent knows how its own command ended, and a human what they settled.
            State::Failed if action.runs_on_agent_side() || record.actor().kind() == ActorKind::Human => {
                return Ok(None);
            }
            State::Failed if action.retried_as.is_none() => (Event::Failed, record.ts()),
            State::Expired if Need::of(gate, action)?.is_some() => (Event::Failed, record.ts()),
            _ => return Ok(None),
        };
        let until = match event {
            Event::Requested => warning_time(action),
            Event::Lapsing => action.expires_at,
            _ => None,
        };
        let id = Digest::of(format!("{}\n{}", event as u8, record.head().hash));
        Ok(Some(Self { id, event, at, subject: Subject::Action(action.key.clone()), until }))
    }
}

/// When a request becomes one that is about to lapse.
fn warning_time(action: &Action) -> Option<Timestamp> {
    let (request, lapses) = action.request.as_ref().zip(action.expires_at)?;
    (action.state == State::Requested).then(|| lapses - (lapses.since(request.ts()) / 4).min(LONGEST_WARNING))
}
