//! What a record says happened to an action, in an approver's words.

use approval_core::{
    Action, ActorKind, Gate, Refusal,
    log::{Event, EventKind, Record},
};

use crate::words::clipped;

const MAX_NAME_UNITS: usize = 60;

#[derive(Clone)]
pub struct Step {
    pub record: Record,
    pub what: String,
    /// The words that came with it, which are its actor's.
    pub note: Option<String>,
    /// Saying no needs no signature, and then the name on it proves nothing.
    pub is_unsigned: bool,
}

impl Step {
    pub fn of(record: &Record) -> Self {
        let (what, note) = match record.event() {
            Event::Registered(_) => ("Declared", None),
            Event::RouteProposed(_) => ("Handed in", None),
            Event::RouteAccepted(it) if it.retried_as.is_some() => ("Tried again", None),
            Event::RouteAccepted(it) if it.cause_hash.is_some() => ("Held up", None),
            Event::Requested(_) => ("Requested", None),
            Event::Granted(it) if it.scope.is_some() => ("Put in force", None),
            Event::Granted(it) => ("Approved", it.note.as_ref()),
            Event::Endorsed(it) => ("Voted for", it.note.as_ref()),
            Event::Rejected(it) if it.replaced_by.is_some() => ("Replaced with an edit", it.note.as_ref()),
            Event::Rejected(it) => ("Rejected", it.note.as_ref()),
            Event::Revoked(it) => ("Taken back", it.note.as_ref()),
            Event::Expired(_) => ("Expired", None),
            Event::Withdrawn(it) => ("Withdrawn", it.note.as_ref().or(it.reason.as_ref())),
            Event::Started(it) if it.standing_approval.is_some() => ("Started on a standing approval", None),
            Event::Started(_) => ("Started", None),
            Event::Completed(it) if it.attested_by_human == Some(true) => ("Settled as done", it.note.as_ref()),
            Event::Completed(it) => ("Done", it.note.as_ref()),
            Event::Failed(it) if it.attested_by_human == Some(true) => ("Settled as not done", it.note.as_ref()),
            Event::Failed(it) => ("Failed", it.note.as_ref()),
            Event::Indeterminate(_) => ("Outcome left unknown", None),
            Event::Reconciled(it) if it.resolution.as_deref() == Some("executed") => {
                ("Settled as done", it.note.as_ref())
            }
            Event::Reconciled(it) => ("Settled as not done", it.note.as_ref()),
            Event::BudgetExceeded(_) => ("Found over a budget", None),
            Event::Sampled(_) => ("Drawn for review", None),
            Event::Reviewed(it) if it.verdict.as_deref() == Some("denied") => ("Reviewed as wrong", it.note.as_ref()),
            Event::Reviewed(it) => ("Reviewed as fine", it.note.as_ref()),
            other => (other.kind().as_str(), None),
        };
        Self { record: record.clone(), what: what.into(), note: note.cloned(), is_unsigned: false }
    }

    /// Who answered for an action since its latest request, and how. If nobody was asked, its start comes first.
    /// `votes` are those that count.
    pub(super) fn answers(gate: &Gate, action: &Action, votes: &[u64]) -> Result<Vec<Self>, Refusal> {
        let asked = action.request.as_ref().filter(|request| matches!(request.event(), Event::Requested(_)));
        let is_answer = |record: &&Record| match record.event() {
            Event::Granted(_) | Event::Rejected(_) | Event::Revoked(_) | Event::Withdrawn(_) => true,
            Event::Reconciled(_) | Event::Reviewed(_) => true,
            Event::Started(_) => asked.is_none(),
            Event::Endorsed(_) => votes.contains(&record.seq()),
            Event::RouteAccepted(it) => it.retried_as.is_some(),
            Event::Completed(it) => it.attested_by_human == Some(true),
            Event::Failed(it) => it.attested_by_human == Some(true),
            _ => false,
        };
        let counts =
            |record: &&Record| record.seq() > asked.map_or(0, Record::seq) && !action.inert.contains(&record.seq());
        let mut answers = Vec::<Self>::new();
        for record in action.records.iter().filter(is_answer).filter(counts) {
            let mut step = Self::of(record);
            let is_believed = gate.believes(record)?;
            let had_effect = record.seq() == action.seq || record.kind() == EventKind::Started;
            let is_new =
                record.kind() == EventKind::Endorsed || answers.iter().all(|earlier| earlier.what != step.what);
            if (is_believed || had_effect) && is_new {
                step.is_unsigned = step.is_by_human() && !is_believed;
                // An agent's note is a claim, and is shown among the claims.
                step.note = step.note.take().filter(|_| step.is_by_human());
                answers.push(step);
            }
        }
        Ok(answers)
    }

    pub fn is_by_human(&self) -> bool {
        self.record.actor().kind() == ActorKind::Human
    }

    /// Such as `Approved by bob (web)`.
    pub fn words(&self) -> String {
        let actor = self.record.actor();
        let name = clipped(if self.is_by_human() { actor.id() } else { actor.as_str() }, MAX_NAME_UNITS);
        let channel = self.record.channel().filter(|_| self.is_by_human());
        let channel = channel.map_or(String::new(), |channel| format!(" ({})", clipped(channel, MAX_NAME_UNITS)));
        match self.is_unsigned {
            true => format!("{} in the name of {name}, without a signature", self.what),
            false => format!("{} by {name}{channel}", self.what),
        }
    }
}
