//! What the actions in the log would have got under another policy.

#![allow(missing_docs)]

use std::time::Duration;

use approval_log::{Event, Record};
use serde::Serialize;

use super::{
    Action, PolicyDraft, Txn,
    lookup::{PAGE, declared_keys},
};
use crate::{
    ActionKey, Actor, ActorKind, Class, Payload, Refusal, Timestamp,
    policy::{Assessment, Case, Concern, Declared, McpServer, Verdict},
};

const MAX_LISTED: usize = 10_000;

/// Counts of past actions.
#[doc(hidden)]
#[derive(Debug, Clone, Default, Serialize)]
pub struct Replay {
    pub actions: u64,
    /// A human was asked, and it would go ahead.
    pub fewer_questions: u64,
    /// It went ahead, and a human would be asked.
    pub more_questions: u64,
    pub refused: u64,
    /// A rule needs its payload or its adapter, and that is not at hand.
    pub not_judged: u64,
    /// Those of `not_judged` that a human objected to.
    pub objections_not_judged: u64,
    /// A human objected to it, and it would go ahead.
    pub objections_unasked: u64,
    /// The first 10,000 of those.
    pub objections: Vec<Objection>,
}

/// An action that a human did not let through as it was.
#[doc(hidden)]
#[derive(Debug, Clone, Serialize)]
pub struct Objection {
    pub action_key: ActionKey,
    pub class: Class,
    pub agent: Actor,
    /// `rejected`, `edited` or `revoked`.
    pub decision: &'static str,
    pub by: Actor,
    pub at: Timestamp,
    /// Why it would go ahead.
    pub because: String,
}

impl PolicyDraft {
    /// Assesses each action that was declared in the last `since`, or ever. It holds one page of the log and one
    /// payload at a time, and tells `progress` the records done and the records in all.
    pub fn replay(&self, since: Option<Duration>, mut progress: impl FnMut(u64, u64)) -> Result<Replay, Refusal> {
        let (now, last) = self.gate.read(|txn| Ok((txn.now(), txn.head().map_or(0, |head| head.seq))))?;
        let (from, mut replay) = (since.map(|since| now - since), Replay::default());
        for after in (0..last).step_by(PAGE) {
            progress(after, last);
            for action in self.gate.read(|txn| txn.put_to_the_policy(after, from))? {
                let assessment = self.reassess(action.clone());
                replay.count(&action, assessment);
            }
        }
        progress(last, last);
        Ok(replay)
    }

    /// `None` if it cannot be judged.
    fn reassess(&self, mut action: Action) -> Option<Assessment> {
        let is_unmapped = self.map_tool(&mut action);
        let stored = self.policy.has_rules_for(&action.class).then(|| self.stored_payload(&action)).flatten();
        let facts = stored.as_ref().and_then(|payload| self.gate.facts(&self.policy, &action, payload));
        // The same agent may be authenticated next time, and the replay must not hide what would then go unasked.
        action.is_authenticated = true;
        let action = action.examined(&self.policy, stored.as_ref(), facts.as_ref());
        if !action.matches.undecided.is_empty() && facts.is_none() && (stored.is_none() || action.adapter.is_some()) {
            return None;
        }
        let raised_by = action.records.iter().find_map(|record| match record.event() {
            Event::Requested(asked) => Some(asked.raised_by.as_deref()),
            _ => None,
        });
        let mut case = Case::new(&action.class, action.reversible, &action.matches).with_recorded(raised_by.flatten());
        // Only what the old policy did not cause still holds.
        let recorded = std::mem::take(&mut case.concerns);
        let is_drawn = !recorded.is_empty() && self.policy.assess(&case).rule.live_rate.is_some();
        case.concerns.extend(recorded.into_iter().filter(|concern| match concern {
            Concern::UntrustedContent | Concern::Failures | Concern::Requester | Concern::ToolChanged => true,
            Concern::LiveDraw | Concern::NoSamplingSecret => is_drawn,
            _ => false,
        }));
        case.standing_approval = action.standing_approval.clone();
        // A proposal that started at once has no request, and is known by being its own task.
        let is_proposal =
            action.is_proposal() || (action.request.is_none() && action.task == action.key.clone().into());
        let case =
            case.with(Concern::NoCost, is_proposal && action.lacks_cost()).with(Concern::ToolUnmapped, is_unmapped);
        Some(self.policy.assess(&case.with(Concern::Requester, action.wants_human)))
    }

    /// Gives the call of a server's tool the class that this policy has for the tool, and says whether it has none.
    fn map_tool(&self, action: &mut Action) -> bool {
        let Some(Declared::Mcp(server)) = action.adapter.as_deref().and_then(|name| self.policy.declaration(name))
        else {
            return false;
        };
        let stored = self.stored_payload(action);
        let Some(tool) = stored.as_ref().and_then(|payload| payload.value()["tool"].as_str()) else {
            return action.class.as_str() == McpServer::UNMAPPED_CLASS;
        };
        action.class = server.class_of(tool).unwrap_or_else(|| action.class.clone());
        !server.tools.contains_key(tool)
    }

    /// Straight from the store, since a verb's view of the policy would cost more than the payload.
    fn stored_payload(&self, action: &Action) -> Option<Payload> {
        let (hash, mut bytes) = (action.payload_hash?, None);
        self.gate.store.read(&mut |ledger| bytes = ledger.payload(&hash).ok().flatten()).ok()?;
        Payload::parse(&bytes?).ok()
    }
}

impl Txn<'_> {
    /// The actions that one page declares, less what was only declared and what a human made.
    fn put_to_the_policy(&self, after: u64, from: Option<Timestamp>) -> Result<Vec<Action>, Refusal> {
        let mut actions = Vec::new();
        for record in self.ledger.range(after, PAGE)?.iter().filter(|record| Some(record.ts()) >= from) {
            for key in declared_keys(record) {
                actions.extend(self.sound_action(key)?.filter(|action| {
                    let is_successor =
                        action.asked().is_some_and(|asked| asked.edited_from.is_some() || asked.retry_of.is_some());
                    let declared = action.records.iter().find(|it| matches!(it.event(), Event::Registered(_)));
                    declared.map(Record::seq) == Some(record.seq())
                        && (action.request.is_some() || action.has_started())
                        && !(is_successor || action.is_standing_approval())
                }));
            }
        }
        Ok(actions)
    }
}

impl Replay {
    fn count(&mut self, action: &Action, assessment: Option<Assessment>) {
        let objection = action.records.iter().rev().find_map(|record| match record.event() {
            _ if record.actor().kind() != ActorKind::Human => None,
            Event::Rejected(_) if action.replaced_by.is_some() => Some(("edited", record)),
            Event::Rejected(_) => Some(("rejected", record)),
            Event::Revoked(_) => Some(("revoked", record)),
            _ => None,
        });
        self.actions += 1;
        let Some(assessment) = assessment else {
            self.not_judged += 1;
            self.objections_not_judged += u64::from(objection.is_some());
            return;
        };
        match (action.asked().is_some(), assessment.verdict) {
            (_, Verdict::Refuse) => self.refused += 1,
            (true, Verdict::GoAhead) => self.fewer_questions += 1,
            (false, Verdict::Ask) => self.more_questions += 1,
            _ => {}
        }
        if let Some((decision, record)) = objection.filter(|_| assessment.verdict == Verdict::GoAhead) {
            self.objections_unasked += 1;
            self.objections.extend((self.objections.len() < MAX_LISTED).then(|| Objection {
                action_key: action.key.clone(),
                class: action.class.clone(),
                agent: action.agent.clone(),
                decision,
                by: record.actor().clone(),
                at: record.ts(),
                because: assessment.to_string(),
            }));
        }
    }
}
