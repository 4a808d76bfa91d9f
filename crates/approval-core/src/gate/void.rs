//! Ending whatever a copy of a log still allows, since the original may have acted on it after the copy was made.

use std::collections::HashMap;

use approval_log::{EventKind, Head, event};

use super::{Gate, OwnerGesture, State, Txn};
use crate::{ActionKey, Code, Refusal};

/// Every remark belongs to a task.
const TASK: &str = "workspace";
const PAGE: usize = 256;
const NOTE: &str = "voided when this workspace was restored or copied; the original may have carried it out";

#[doc(hidden)]
#[derive(Debug, Clone)]
pub struct Voided {
    /// The record of the acceptance, which is the last one written.
    pub head: Head,
    pub grants: Vec<ActionKey>,
    pub queued: Vec<ActionKey>,
    /// With their votes.
    pub requests: Vec<ActionKey>,
    pub standing_approvals: Vec<ActionKey>,
}

impl Gate {
    /// `accepted_as` says in the log how this one came about.
    #[doc(hidden)]
    pub fn void_inherited(&self, gesture: &OwnerGesture, accepted_as: &str) -> Result<Voided, Refusal> {
        self.write(|txn| {
            txn.require_signer()?;
            let [mut grants, mut queued, mut requests, mut standing_approvals]: [Vec<_>; 4] = Default::default();
            for key in txn.asked_for_and_unspent()? {
                let Some(action) = txn.sound_action(&key)? else { continue };
                let note = NOTE.to_owned();
                let (list, draft) = match action.state {
                    State::Granted => (
                        if action.is_standing_approval() { &mut standing_approvals } else { &mut grants },
                        gesture.draft(event::Revoked::default().note(note)),
                    ),
                    State::Requested => (&mut requests, gesture.draft(event::Rejected::default().note(note))),
                    State::Queued => {
                        let withdrawn = event::Withdrawn::default().action_key(key.clone()).note(note);
                        (&mut queued, gesture.draft(withdrawn.reason("cancelled".to_owned())))
                    }
                    // So that it stays lapsed on a machine whose clock is behind.
                    _ => {
                        txn.record_lapse(&action)?;
                        continue;
                    }
                };
                list.push(txn.close(&action, draft)?.key);
            }
            let task = TASK.parse().map_err(|error| Refusal::new(Code::Internal, format!("{error}")))?;
            let remark = event::RouteAccepted::default().accepted_as(accepted_as.to_owned());
            let head = txn.append_signed(gesture.draft(remark).task(task))?.head();
            Ok(Voided { head, grants, queued, requests, standing_approvals })
        })
    }
}

impl Txn<'_> {
    /// From the whole log: a record that counts for nothing can take a live grant off the list of open actions.
    fn asked_for_and_unspent(&self) -> Result<Vec<ActionKey>, Refusal> {
        let mut places = HashMap::new();
        for after in (0..self.ledger.head().map_or(0, |head| head.seq)).step_by(PAGE) {
            for record in self.ledger.range(after, PAGE)? {
                match (record.kind(), record.action_key()) {
                    (EventKind::Requested | EventKind::RouteProposed, Some(key)) => {
                        places.insert(key.clone(), record.seq());
                    }
                    (EventKind::Started, Some(key)) => {
                        places.remove(key);
                    }
                    _ => {}
                }
            }
        }
        let mut keys: Vec<_> = places.into_iter().collect();
        keys.sort_by_key(|&(_, seq)| seq);
        Ok(keys.into_iter().map(|(key, _)| key).collect())
    }
}
