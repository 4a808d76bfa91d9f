//! Deleting the payloads of finished actions, as `payload_retention` asks.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use approval_log::{Draft, Event, Record, StoreError, event, format_duration};

use super::{Gate, Sampling, State, Txn, cause::codes_of, lookup::PAGE};
use crate::{ActionKey, Actor, Digest, Refusal, Timestamp, refusal::refuse};

/// How many payloads are looked at in one hold of the store.
const BATCH: usize = 64;

/// Who names which payload, as far as the log has been read.
#[derive(Default)]
struct Census {
    cursor: u64,
    users: HashMap<Digest, Users>,
    /// Attested texts are never pruned: a diff needs the last, and a late draw the earlier ones.
    policies: HashSet<Digest>,
}

struct Users {
    keys: Vec<ActionKey>,
    last_named: Timestamp,
}

/// A payload that nothing needs, unless a record has come since.
struct Due {
    hash: Digest,
    state: State,
    ended: Timestamp,
}

impl Gate {
    /// Deletes each payload whose actions all ended more than `payload_retention` ago, and returns the hashes.
    ///
    /// It keeps what an unreviewed sample or an attestation names. It reads the whole log a page at a time, so other
    /// verbs go on meanwhile. Without `payload_retention` it does nothing.
    ///
    /// # Errors
    ///
    /// `policy-not-attested`, or `credential-unavailable` if the policy draws actions for review and this gate lacks
    /// the sampling secret.
    ///
    #[doc = include_str!("example.md")]
    /// // Under `payload_retention: 30d`, what ended just now is kept.
    /// gate.reject(&owner, &Decision::on(key))?;
    /// assert!(gate.prune()?.is_empty());
    /// assert!(gate.payload(post.hash())?.is_some());
    /// # Ok(()) }
    /// ```
    pub fn prune(&self) -> Result<Vec<Digest>, Refusal> {
        let _span = tracing::debug_span!("prune").entered();
        let (policy, now) = self.read(|txn| Ok((txn.attested()?, txn.now())))?;
        let Some(retention) = policy.payload_retention() else { return Ok(Vec::new()) };
        if let Sampling::SecretUnset(name) = self.sampling()? {
            refuse!(
                CredentialUnavailable,
                "{name} is not set, so a payload that is yet to be drawn for review could be lost; set it"
            );
        }
        let mut census = Census::default();
        while census.count(&self.records(census.cursor, PAGE)?) {}
        self.sample(0)?;
        let unreviewed: HashSet<_> = self.samples()?.iter().filter_map(|sample| sample.action.payload_hash).collect();
        let old = census.users.iter().filter(|(hash, users)| {
            users.last_named + retention <= now && !unreviewed.contains(hash) && !census.policies.contains(hash)
        });
        let (old, mut pruned): (Vec<_>, _) = (old.collect(), Vec::new());
        let mut since = Activity { cursor: census.cursor, ..Activity::default() };
        for batch in old.chunks(BATCH) {
            let due: Vec<Due> = self.read(|txn| {
                batch.iter().filter_map(|(hash, users)| txn.due(**hash, &users.keys, retention).transpose()).collect()
            })?;
            if due.is_empty() {
                continue;
            }
            while since.note(&self.records(since.cursor, PAGE)?) {}
            pruned.extend(self.write(|txn| {
                // The store may run this again, on a log without records that were only staged the first time.
                let mut latest = Activity::default();
                latest.note(&txn.ledger.range(since.cursor, usize::MAX)?);
                let is_same_policy = txn.attested()?.sha256() == policy.sha256();
                let is_quiet = |due: &&Due| {
                    let keys = &census.users[&due.hash].keys;
                    is_same_policy && !since.touches(due.hash, keys) && !latest.touches(due.hash, keys)
                };
                due.iter().filter(is_quiet).map(|due| txn.prune(due, retention)).collect::<Result<Vec<_>, _>>()
            })?);
        }
        Ok(pruned)
    }
}

impl Txn<'_> {
    fn due(&self, hash: Digest, keys: &[ActionKey], retention: Duration) -> Result<Option<Due>, Refusal> {
        match self.ledger.payload(&hash) {
            Ok(None) => return Ok(None),
            Ok(Some(_)) | Err(StoreError::PayloadChanged(_)) => {}
            Err(error) => return Err(error.into()),
        }
        let mut ends = Vec::new();
        for key in keys {
            let Some(action) = self.sound_action(key)? else { continue };
            // A declared action can still start, and a human needs to read an unknown one to settle it.
            let state = if action.is_standing_approval() { action.state } else { action.recorded };
            let is_needed = state.is_live() || matches!(action.recorded, State::Registered | State::Indeterminate);
            let last = action.records.iter().rfind(|record| record.seq() == action.seq);
            match last.map(Record::ts).filter(|&ended| !is_needed && ended + retention <= self.now()) {
                Some(ended) => ends.push(Due { hash, state, ended }),
                None => return Ok(None),
            }
        }
        Ok(ends.into_iter().max_by_key(|due| due.ended))
    }

    fn prune(&mut self, due: &Due, retention: Duration) -> Result<Digest, Refusal> {
        let pruned = event::PayloadPruned::default()
            .payload_hash(due.hash)
            .reason("payload_retention".to_owned())
            .retention(format_duration(retention))
            .terminal_state(due.state.to_string())
            .terminal_ts(due.ended);
        self.append(Draft::new(Actor::system("gate"), pruned))?;
        self.delete_payload(due.hash);
        Ok(due.hash)
    }
}

impl Census {
    /// Returns whether there may be more to read.
    fn count(&mut self, page: &[Record]) -> bool {
        for record in page {
            self.cursor = record.seq();
            for (hash, key) in named_by(record) {
                let Some(key) = key else {
                    self.policies.insert(hash);
                    continue;
                };
                let users = self.users.entry(hash).or_insert(Users { keys: Vec::new(), last_named: record.ts() });
                users.last_named = record.ts();
                if users.keys.last() != Some(key) {
                    users.keys.push(key.clone());
                }
            }
        }
        page.len() == PAGE
    }
}

/// What the records after the census are about. Any of it may need a payload again, so it waits for the next run.
#[derive(Default)]
struct Activity {
    cursor: u64,
    hashes: HashSet<Digest>,
    keys: HashSet<ActionKey>,
}

impl Activity {
    /// Returns whether there may be more to read.
    fn note(&mut self, page: &[Record]) -> bool {
        for record in page {
            self.cursor = record.seq();
            self.keys.extend(record.action_key().cloned());
            self.hashes.extend(named_by(record).into_iter().map(|(hash, _)| hash));
            if let Event::PayloadPruned(pruned) = record.event() {
                self.hashes.extend(pruned.payload_hash);
            }
        }
        page.len() == PAGE
    }

    fn touches(&self, hash: Digest, keys: &[ActionKey]) -> bool {
        self.hashes.contains(&hash) || keys.iter().any(|key| self.keys.contains(key))
    }
}

/// The payloads that a record names, each with its action. A policy's text and a server's tools have none.
fn named_by(record: &Record) -> Vec<(Digest, Option<&ActionKey>)> {
    let hash = match record.event() {
        Event::Registered(registered) => {
            let declared = registered.actions.iter().flatten();
            return declared.filter_map(|one| Some((one.payload_hash?, Some(&one.idempotency_key)))).collect();
        }
        Event::PolicyUpdated(attested) => return attested.payload_hash.map(|hash| (hash, None)).into_iter().collect(),
        Event::RouteAccepted(remark) if remark.tools_hash.is_some() => remark.tools_hash,
        Event::Requested(asked) => asked.payload_hash,
        Event::Started(started) => started.payload_hash,
        _ => codes_of(record).map(|(.., message)| message),
    };
    hash.map(|hash| (hash, record.action_key())).into_iter().collect()
}
