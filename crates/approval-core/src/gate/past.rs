//! Actions as a history lists them: each once, with the people who really decided and reviewed it.

#![allow(missing_docs)]

use std::collections::HashSet;

use approval_log::{Event, EventKind, Record, StoreError};

use super::{Action, Gate, ReviewVerdict, Scope, Txn};
use crate::{ActionKey, Actor, Facts, Payload, Refusal, policy::Policy};

#[doc(hidden)]
#[derive(Debug, Clone)]
pub struct PastAction {
    pub action: Action,
    /// The number of its last record, which orders a history.
    pub position: u64,
    /// Whose action it is, even if a human edited it.
    pub agent: Actor,
    /// The action that it replaced.
    pub edited_from: Option<ActionKey>,
    /// A human's grant, rejection or revocation, or the grant of the standing approval on which it started.
    pub decision: Option<Record>,
    /// Those whose votes that grant names, in their order.
    pub voters: Vec<Actor>,
    /// Whether the policy let it go ahead with nobody's decision.
    pub went_unasked: bool,
    pub awaits_review: bool,
    pub review: Option<(ReviewVerdict, Actor)>,
}

/// A stored payload and what it means.
#[doc(hidden)]
#[derive(Debug, Clone)]
pub struct Content {
    pub payload: Payload,
    /// `None` if no adapter at hand can read it.
    pub facts: Option<Facts>,
    /// What it covers, if it is a standing approval.
    pub scope: Option<Scope>,
}

impl PastAction {
    /// Everybody who had a part in its decision.
    pub fn deciders(&self) -> impl Iterator<Item = &Actor> {
        let decider = self.decision.as_ref().map(Record::actor);
        self.voters.iter().filter(move |&voter| Some(voter) != decider).chain(decider)
    }
}

impl Gate {
    /// The actions whose last record up to `head` is one of the `count` after `after`, oldest first. Each is as it
    /// stands now, and keeps its position however far the log has grown past `head`.
    #[doc(hidden)]
    pub fn past_actions(&self, after: u64, count: usize, head: u64) -> Result<Vec<PastAction>, Refusal> {
        self.read(|txn| {
            let (records, mut met, mut found) = (txn.ledger.range(after, count)?, HashSet::new(), Vec::new());
            for record in records.iter().rev().filter(|record| record.seq() <= head) {
                let Some(key) = record.action_key().filter(|&key| met.insert(key)) else { continue };
                let Some(action) = txn.sound_action(key)? else { continue };
                let last = action.records.iter().rfind(|it| it.seq() <= head && it.action_key() == Some(key));
                if last.map(Record::seq) == Some(record.seq()) {
                    found.push(txn.past(action, record.seq())?);
                }
            }
            found.reverse();
            Ok(found)
        })
    }

    /// `None` if the payload was never stored, was pruned or was tampered with. It may run a plug-in that `attested` pins.
    #[doc(hidden)]
    pub fn content(&self, attested: Option<&Policy>, action: &Action) -> Result<Option<Content>, Refusal> {
        let Some(hash) = action.payload_hash else { return Ok(None) };
        let mut stored = Ok(None);
        self.store.read(&mut |ledger| stored = ledger.payload(&hash)).map_err(|error| self.store_refusal(error))?;
        let bytes = match stored {
            Err(StoreError::PayloadChanged(_)) => None,
            stored => stored?,
        };
        Ok(bytes.and_then(|bytes| Payload::parse(&bytes).ok()).map(|payload| {
            let scope = Scope::of(action, &payload);
            let facts = attested.filter(|_| scope.is_none()).and_then(|policy| self.facts(policy, action, &payload));
            Content { payload, facts, scope }
        }))
    }
}

impl Txn<'_> {
    fn past(&self, action: Action, position: u64) -> Result<PastAction, Refusal> {
        let decision = match &action.standing_approval {
            Some(key) => self.sound_action(key)?.and_then(|standing| standing.grant),
            None => self.decision(&action).cloned(),
        };
        let review = action.records.iter().find_map(|record| match record.event() {
            Event::Reviewed(it) if self.trust.believes_human(record) => Some((it.verdict.as_deref(), record.actor())),
            _ => None,
        });
        let is_sampled = action.has_started() && action.records.iter().any(|it| it.kind() == EventKind::Sampled);
        Ok(PastAction {
            position,
            agent: action.agent.clone(),
            edited_from: action.edited_from().cloned(),
            voters: action.named_votes().into_iter().flatten().map(|vote| vote.actor().clone()).collect(),
            decision,
            went_unasked: action.asked().is_none()
                && action.standing_approval.is_none()
                && (action.request.is_some() || action.has_started()),
            awaits_review: is_sampled && review.is_none(),
            review: match review {
                Some((Some("ok"), by)) => Some((ReviewVerdict::Ok, by.clone())),
                Some((Some("denied"), by)) => Some((ReviewVerdict::Denied, by.clone())),
                _ => None,
            },
            action,
        })
    }

    /// Anybody can stop an action in a human's name, so a name is given only where the record proves it.
    fn decision<'a>(&self, action: &'a Action) -> Option<&'a Record> {
        let asked = action.request.as_ref()?.seq();
        let until = action.start.as_ref().map_or(action.seq, Record::seq);
        let last = action.records.iter().rfind(|record| {
            matches!(record.kind(), EventKind::Granted | EventKind::Rejected | EventKind::Revoked)
                && (asked..=until).contains(&record.seq())
                && !action.inert.contains(&record.seq())
        });
        last.filter(|record| self.trust.believes_human(record))
    }
}
