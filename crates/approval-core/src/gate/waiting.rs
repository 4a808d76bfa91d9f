//! The pending requests, without working out each one's state at every look.
//!
//! A request that simply waits changes only by a record, an attestation or the clock. So the gate keeps a line for each,
//! and looks again only at the actions that newer records name. It decides nothing from those lines but `max_pending`.

#![allow(missing_docs)]

use std::{
    collections::{BTreeSet, HashSet},
    sync::PoisonError,
};

use approval_log::{EventKind, Head, Record, Topic};
use serde::{Deserialize, Serialize};

use super::{Action, Gate, State, Txn};
use crate::{ActionKey, Actor, Class, Digest, Refusal, Timestamp};

/// Fewer requests than this are quickly worked out, and so are fewer records.
const WORTH_A_FILE: usize = 256;
const WORTH_SAVING: u64 = 32;

#[doc(hidden)]
#[derive(Debug, Clone)]
pub struct Waiting {
    /// The number and time of each pending request's record, oldest first.
    pub requests: Vec<(u64, Timestamp)>,
    /// Every open action but the requests about which there is nothing else to say.
    pub others: Vec<Action>,
}

/// What limits on asking read of a request.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Kind {
    pub class: Class,
    pub agent: Actor,
    pub rules: Vec<String>,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Summary {
    #[serde(skip)]
    head: Option<Head>,
    #[serde(skip)]
    saved: u64,
    /// Of the attestation, the policy and the key under which it was worked out.
    footing: Option<Digest>,
    kinds: Vec<Kind>,
    lines: Vec<Line>,
    others: BTreeSet<ActionKey>,
}

/// A request's number, its time and its lapse in milliseconds, and its place in `kinds`.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Line(u64, i64, Option<i64>, usize);

impl Gate {
    #[doc(hidden)]
    pub fn waiting(&self) -> Result<Waiting, Refusal> {
        self.read(|txn| txn.waiting())
    }

    /// Up to `limit` of the oldest pending requests, and how many there are in all.
    #[doc(hidden)]
    pub fn oldest_pending(&self, limit: usize) -> Result<(Vec<Action>, usize), Refusal> {
        self.read(|txn| {
            let (requests, mut actions) = (txn.waiting()?.requests, Vec::new());
            for (seq, _) in requests.iter().take(limit) {
                let record = txn.ledger.range(seq.saturating_sub(1), 1)?.pop();
                actions.extend(record.as_ref().and_then(Record::action_key).map(|key| txn.action(key)).transpose()?);
            }
            Ok((actions, requests.len()))
        })
    }
}

impl Txn<'_> {
    pub fn waiting(&self) -> Result<Waiting, Refusal> {
        let (mut requests, others) = self.with_summary(|summary| {
            let live = summary.lines.iter().filter(|line| line.is_live(self.now()));
            live.map(|line| (line.0, Timestamp::from_millis(line.1))).collect::<Vec<_>>()
        })?;
        let pending = others.iter().filter(|action| action.state == State::Requested);
        requests.extend(pending.filter_map(|action| action.request.as_ref()).map(|it| (it.seq(), it.ts())));
        requests.sort();
        Ok(Waiting { requests, others })
    }

    /// How many requests of the kinds that `counts` are pending, besides any for `action`.
    pub fn count_pending(&self, action: &Action, counts: impl Fn(&Kind) -> bool) -> Result<u64, Refusal> {
        let own = action.request.as_ref().map(Record::seq);
        let (plain, others) = self.with_summary(|summary| {
            let is_counted: Vec<_> = summary.kinds.iter().map(&counts).collect();
            let live = summary.lines.iter().filter(|line| line.is_live(self.now()) && Some(line.0) != own);
            live.filter(|line| is_counted.get(line.3) == Some(&true)).count()
        })?;
        Ok((plain + others.iter().filter(|it| it.state == State::Requested && counts(&Kind::of(it))).count()) as u64)
    }

    /// Also returns the open actions that have no line, in the order of their declarations.
    fn with_summary<T>(&self, look: impl FnOnce(&Summary) -> T) -> Result<(T, Vec<Action>), Refusal> {
        let mut kept = self.gate.summary.lock().unwrap_or_else(PoisonError::into_inner);
        // Without what this verb has staged, which may never be written.
        let current = Txn::begin(self.gate, self.ledger)?.brought_up_to_date(kept.take())?;
        let summary = kept.insert(current);
        let others = summary.others.iter().filter_map(|key| self.sound_action(key).transpose());
        let mut others = others.collect::<Result<Vec<_>, _>>()?;
        others.sort_by_key(|action| action.records.first().map(Record::seq));
        Ok((look(summary), others))
    }

    fn brought_up_to_date(&self, kept: Option<Summary>) -> Result<Summary, Refusal> {
        let (attestation, policy) = (self.attestation.as_ref().map(Record::seq), self.last_attested.as_ref());
        let footing = Digest::of(format!("{:?}", (attestation, policy.map(|it| it.sha256()), self.trust.public)));
        let (file, last) = (|| self.gate.cache_file("waiting"), self.head().map_or(0, |head| head.seq));
        let stored = || {
            let (head, json) = file()?.read()?;
            Some(Summary { head: Some(head), saved: head.seq, ..serde_json::from_slice(&json).ok()? })
        };
        let mut summary = kept.or_else(stored).unwrap_or_default();
        let size = WORTH_A_FILE + summary.lines.len() + summary.others.len();
        let is_usable = summary.footing == Some(footing)
            && summary.kinds.len() <= size
            && summary.lines.iter().all(|line| line.1 <= self.now().millis());
        let keys = match summary.head.filter(|head| is_usable && last.saturating_sub(head.seq) <= size as u64) {
            Some(head) if self.holds(head)? => named_in(&self.ledger.range(head.seq, size)?),
            _ => {
                summary = Summary { footing: Some(footing), ..Summary::default() };
                self.ledger.open_actions()?
            }
        };
        keys.iter().try_for_each(|key| self.look_again(&mut summary, key))?;
        summary.head = self.head();
        if summary.lines.len() >= WORTH_A_FILE
            && last >= summary.saved + WORTH_SAVING
            && let Some((file, head)) = file().zip(summary.head)
        {
            file.write(head, |bytes| _ = serde_json::to_writer(bytes, &summary));
            summary.saved = last;
        }
        Ok(summary)
    }

    fn look_again(&self, summary: &mut Summary, key: &ActionKey) -> Result<(), Refusal> {
        let records = self.all(&Topic::Action(key.clone()))?;
        summary.others.remove(key);
        for record in &records {
            if let Ok(place) = summary.lines.binary_search_by_key(&record.seq(), |line| line.0) {
                summary.lines.remove(place);
            }
        }
        let is_open =
            records.iter().filter(|it| it.action_key() == Some(key)).filter_map(Record::leaves_open).next_back();
        let Some(action) = (is_open == Some(true)).then(|| self.sound_action(key)).transpose()?.flatten() else {
            return Ok(());
        };
        // Budgets still charge a grant that was taken back.
        let is_plain = action.recorded == State::Requested
            && action.inert.is_empty()
            && records.iter().all(|record| record.kind() != EventKind::Granted);
        match action.request.as_ref().filter(|request| is_plain && request.ts() <= self.now()) {
            Some(request) => {
                let kind = Kind::of(&action);
                let known = summary.kinds.iter().rposition(|other| *other == kind);
                summary.kinds.extend(known.is_none().then_some(kind));
                let (seq, lapses) = (request.seq(), action.expires_at.map(Timestamp::millis));
                let line = Line(seq, request.ts().millis(), lapses, known.unwrap_or(summary.kinds.len() - 1));
                summary.lines.insert(summary.lines.partition_point(|other| other.0 < seq), line);
            }
            None => _ = summary.others.insert(key.clone()),
        }
        Ok(())
    }
}

impl Kind {
    fn of(action: &Action) -> Self {
        Self { class: action.class.clone(), agent: action.agent.clone(), rules: action.matches.rules.clone() }
    }
}

impl Line {
    fn is_live(self, now: Timestamp) -> bool {
        self.2.is_none_or(|lapses| lapses > now.millis())
    }
}

/// Each once.
fn named_in(records: &[Record]) -> Vec<ActionKey> {
    let named = records.iter().flat_map(|record| super::lookup::declared_keys(record).chain(record.action_key()));
    let mut seen = HashSet::new();
    named.filter(|&key| seen.insert(key)).cloned().collect()
}
