//! Checking each vote and grant of a protected log against the passkeys and quorums that the log itself records.

#![allow(missing_docs)]

use std::collections::{BTreeMap, BTreeSet, HashMap};

use approval_log::{Event, Record, event};
use serde::Serialize;

use super::Signatures;
use crate::{
    ActionKey, Actor, Class, Code, Digest, Refusal, Timestamp,
    people::{Evidence, Identified, Needs, Passkey, Question, Roster, RosterChange},
};

const MAX_LISTED: usize = 100;

/// It must see every record, each just after [`Signatures`] has.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Approvals {
    /// How often each person approved, by how they were identified.
    pub approvers: BTreeMap<String, BTreeMap<Identified, u64>>,
    /// The grants that a quorum gave.
    pub quorums: u64,
    pub roster_changes: Vec<RosterEntry>,
    /// The first 100.
    pub flaws: Vec<Flaw>,
    #[serde(skip)]
    log: Option<Digest>,
    #[serde(skip)]
    roster: Roster,
    #[serde(skip)]
    waiting: HashMap<ActionKey, Vec<Waiting>>,
}

#[derive(Debug, Clone, Serialize)]
pub struct RosterEntry {
    pub seq: u64,
    pub ts: Timestamp,
    pub by: Actor,
    pub approver: String,
    pub change: &'static str,
    pub key: Option<String>,
}

#[derive(Debug, Clone, Serialize)]
pub struct Flaw {
    pub seq: u64,
    pub why: String,
}

/// Anybody can add a request that disagrees with its declaration, and the gate passes over it. So all are kept.
#[derive(Debug, Clone)]
struct Waiting {
    class: Option<Class>,
    question: Question,
    needs: Needs,
    /// Those that held when they were cast.
    votes: Vec<Record>,
}

impl Approvals {
    pub fn see(&mut self, record: &Record, signatures: &Signatures) {
        let log = *self.log.get_or_insert(record.head().hash);
        let is_signed = signatures.last_was_signed();
        if let Some((approver, change)) = RosterChange::of(record)
            && (is_signed || signatures.protected_since().is_none())
        {
            self.roster.see(record, is_signed);
            let (seq, ts, by, key) =
                (record.seq(), record.ts(), record.actor().clone(), change.key().map(Passkey::short_id));
            self.roster_changes.push(RosterEntry {
                seq,
                ts,
                by,
                approver: approver.into(),
                change: change.name(),
                key,
            });
        }
        let Some(key) = record.action_key() else { return };
        let checked = match record.event() {
            Event::Requested(asked @ event::Requested { payload_hash: Some(payload), .. }) => {
                let question = Question { log, request: record.head().hash, payload: *payload };
                let waiting =
                    Waiting { class: asked.class.clone(), question, needs: Needs::of(asked), votes: Vec::new() };
                self.waiting.entry(key.clone()).or_default().push(waiting);
                Ok(())
            }
            Event::Endorsed(vote) if is_signed => self.vote(key, record, vote.request_hash),
            Event::Granted(granted) if is_signed => self.grant(key, record, granted),
            Event::Rejected(_) | Event::Revoked(_) | Event::Withdrawn(_) | Event::Expired(_) => {
                self.waiting.remove(key);
                Ok(())
            }
            _ => Ok(()),
        };
        if let (Err(why), true) = (checked, self.flaws.len() < MAX_LISTED) {
            self.flaws.push(Flaw { seq: record.seq(), why });
        }
    }

    pub fn refusal(&self) -> Option<Refusal> {
        let Flaw { seq, why } = self.flaws.first()?;
        let message = format!("record {seq} has the owner's signature, but {why}; find out who had the passphrase");
        Some(Refusal::new(Code::EvidenceInvalid, message))
    }

    fn vote(&mut self, key: &ActionKey, record: &Record, request: Option<Digest>) -> Result<(), String> {
        let is_meant = |waiting: &Waiting| Some(waiting.question.request) == request;
        let waiting = self.waiting.get(key).and_then(|all| all.iter().rfind(|it| is_meant(it))).ok_or(NOT_ASKED)?;
        self.identify(record, waiting.question, waiting.needs.and(Needs { quorum: Some(1), passkey: false }))?;
        let meant = self.waiting.get_mut(key).into_iter().flatten().filter(|it| is_meant(it));
        meant.for_each(|waiting| waiting.votes.push(record.clone()));
        Ok(())
    }

    fn grant(&mut self, key: &ActionKey, record: &Record, granted: &event::Granted) -> Result<(), String> {
        let is_meant = |it: &Waiting| {
            Some(it.question.payload) == granted.payload_hash && (it.class.is_none() || it.class == granted.class)
        };
        let waiting = self.waiting.remove(key).and_then(|all| all.into_iter().rfind(is_meant));
        let Waiting { question, needs, votes, .. } = waiting.ok_or(NOT_ASKED)?;
        if needs.quorum.is_none() && granted.votes.is_none() {
            return self.identify(record, question, needs);
        }
        let is_named = |vote: &&Record| granted.votes.as_ref().is_some_and(|named| named.contains(&vote.seq()));
        let counted = votes.iter().filter(is_named).filter(|vote| self.roster.stands_behind(vote));
        let (voters, quorum) = (counted.map(Record::actor).collect::<BTreeSet<_>>(), needs.quorum.unwrap_or(1));
        if (voters.len() as u64) < quorum || !voters.contains(record.actor()) {
            return Err(format!(
                "it needed the votes of {quorum} people, its giver among them, and {} hold",
                voters.len()
            ));
        }
        self.quorums += 1;
        Ok(())
    }

    fn identify(&mut self, record: &Record, question: Question, needs: Needs) -> Result<(), String> {
        let (human, channel, evidence) = (record.actor(), record.channel().unwrap_or("cli"), Evidence::of(record));
        if !self.roster.admits(human.id()) {
            return Err(format!("{human} was not on the roster"));
        }
        let how = match question.identify(human, channel, evidence.as_ref(), &self.roster).map_err(|it| it.message)? {
            // The first release kept no account with a press, and had no rule that needed one.
            Identified::Embedder if channel == "telegram" && !needs.is_any() => Identified::Telegram,
            how => how,
        };
        if !needs.accepts(how) {
            return Err(format!("it rests on {}, which its request did not allow", how.words()));
        }
        *self.approvers.entry(human.id().into()).or_default().entry(how).or_default() += 1;
        Ok(())
    }
}

const NOT_ASKED: &str = "no request for those bytes was waiting";
