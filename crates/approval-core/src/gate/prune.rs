//! Deleting the payloads of finished actions, as `payload_retention` asks.

use std::{collections::HashSet, time::Duration};

use approval_log::{Draft, Event, Record, StoreError, event, format_duration};

use super::{
    Gate, Sampling, State, Txn,
    census::{Census, Mention, named_by},
    lookup::{PAGE, let_others_in},
};
use crate::{ActionKey, Actor, Digest, Refusal, Timestamp, refusal::refuse};

/// How many payloads are looked at in one hold of the store.
const BATCH: usize = 64;

/// A payload that nothing needs, unless a record has come since.
struct Due {
    hash: Digest,
    keys: Vec<ActionKey>,
    state: State,
    ended: Timestamp,
    is_stored: bool,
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
        let census = Census::take(self)?;
        self.sample_what_is_new()?;
        let unreviewed: HashSet<_> = self.samples()?.iter().filter_map(|sample| sample.action.payload_hash).collect();
        let old: Vec<_> = census.named_until(now - retention).filter(|it| !unreviewed.contains(&it[0].hash)).collect();
        let (mut since, mut pruned, mut gone) =
            (Activity { cursor: census.seq(), ..Activity::default() }, Vec::new(), Vec::new());
        for batch in old.chunks(BATCH) {
            let mut due: Vec<Due> = self
                .read(|txn| batch.iter().filter_map(|mentions| txn.due(mentions, retention).transpose()).collect())?;
            gone.extend(due.extract_if(.., |due| !due.is_stored).map(|due| due.hash));
            let_others_in();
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
                    is_same_policy && !since.touches(due.hash, &due.keys) && !latest.touches(due.hash, &due.keys)
                };
                due.iter().filter(is_quiet).map(|due| txn.prune(due, retention)).collect::<Result<Vec<_>, _>>()
            })?);
        }
        gone.extend(&pruned);
        gone.sort_unstable();
        census.save(self, &gone);
        Ok(pruned)
    }
}

impl Txn<'_> {
    /// `mentions` are all of one payload.
    fn due(&self, mentions: &[Mention], retention: Duration) -> Result<Option<Due>, Refusal> {
        let (hash, mut keys, mut ends) = (mentions[0].hash, HashSet::new(), Vec::new());
        for seq in mentions.iter().map(|mention| mention.seq).collect::<HashSet<_>>() {
            let records = self.ledger.range(seq - 1, 1)?;
            keys.extend(
                records.iter().flat_map(named_by).filter(|named| named.0 == hash).filter_map(|named| named.1.cloned()),
            );
        }
        for key in &keys {
            let Some(action) = self.sound_action(key)? else { continue };
            // A declared action can still start, and a human needs to read an unknown one to settle it.
            let state = if action.is_standing_approval() { action.state } else { action.recorded };
            let is_needed = state.is_live() || matches!(action.recorded, State::Registered | State::Indeterminate);
            let last = action.records.iter().rfind(|record| record.seq() == action.seq);
            match last.map(Record::ts).filter(|&ended| !is_needed && ended + retention <= self.now()) {
                Some(ended) => ends.push((state, ended)),
                None => return Ok(None),
            }
        }
        let Some((state, ended)) = ends.into_iter().max_by_key(|&(_, ended)| ended) else { return Ok(None) };
        let is_stored = match self.ledger.payload(&hash) {
            Err(StoreError::PayloadChanged(_)) => true,
            stored => stored?.is_some(),
        };
        Ok(Some(Due { hash, keys: keys.into_iter().collect(), state, ended, is_stored }))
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
