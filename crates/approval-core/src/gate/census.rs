//! Which records name the payloads that may still be stored. A gate that signs keeps this between runs of pruning.

use std::cmp::Reverse;

use approval_log::{Event, Head, Record};

use super::{
    Gate,
    cause::codes_of,
    lookup::{PAGE, let_others_in},
};
use crate::{ActionKey, Digest, Refusal, Timestamp};

const FILE: &str = "payloads";
/// In place of an action, for a payload that is never pruned.
const NO_ACTION: u64 = 0;

#[derive(Default)]
pub(super) struct Census {
    pub head: Option<Head>,
    /// By payload.
    pub mentions: Vec<Mention>,
}

/// The last record in which one action names one payload.
#[derive(Clone, Copy)]
pub(super) struct Mention {
    pub hash: Digest,
    /// A part of the hash of the action's key.
    action: u64,
    pub seq: u64,
    ts: Timestamp,
}

impl Census {
    /// Up to the head of the log.
    pub fn take(gate: &Gate) -> Result<Self, Refusal> {
        let mut census = match gate.sealed_cache_file(FILE).and_then(|file| file.read()) {
            Some((head, rows)) if gate.read(|txn| txn.holds(head))? => {
                Self { head: Some(head), mentions: rows.as_chunks().0.iter().map(Mention::read).collect() }
            }
            _ => Self::default(),
        };
        let mut sorted = census.mentions.len();
        loop {
            let page = gate.records(census.seq(), PAGE)?;
            for record in &page {
                census.head = Some(record.head());
                census.mentions.extend(named_by(record).into_iter().map(|(hash, key)| Mention::new(hash, key, record)));
            }
            // An action names its payload about three times.
            if page.len() < PAGE || census.mentions.len() > sorted + sorted / 4 + 8 * PAGE {
                census.mentions.sort_unstable_by_key(|it| (it.hash, it.action, Reverse(it.seq)));
                census.mentions.dedup_by_key(|it| (it.hash, it.action));
                sorted = census.mentions.len();
            }
            if page.len() < PAGE {
                return Ok(census);
            }
            let_others_in();
        }
    }

    pub fn seq(&self) -> u64 {
        self.head.map_or(0, |head| head.seq)
    }

    /// The mentions of each payload that only actions name, and none of them after `time`.
    pub fn named_until(&self, time: Timestamp) -> impl Iterator<Item = &[Mention]> {
        let by_payload = self.mentions.chunk_by(|one, other| one.hash == other.hash);
        by_payload.filter(move |mentions| mentions.iter().all(|it| it.action != NO_ACTION && it.ts <= time))
    }

    /// Without the payloads in `gone`, which is sorted. Whatever needs one of them again names it again.
    pub fn save(&self, gate: &Gate, gone: &[Digest]) {
        let Some((file, head)) = gate.sealed_cache_file(FILE).zip(self.head) else { return };
        let kept = self.mentions.iter().filter(|mention| gone.binary_search(&mention.hash).is_err());
        file.write(head, |bytes| kept.for_each(|mention| mention.write(bytes)));
    }
}

impl Mention {
    fn new(hash: Digest, key: Option<&ActionKey>, record: &Record) -> Self {
        let action = key.map(|key| u64::from_le_bytes(Digest::of(key.as_str()).as_bytes().as_chunks().0[0]) | 1);
        Self { hash, action: action.unwrap_or(NO_ACTION), seq: record.seq(), ts: record.ts() }
    }

    fn write(&self, bytes: &mut Vec<u8>) {
        bytes.extend(self.hash.as_bytes());
        bytes
            .extend([self.action.to_le_bytes(), self.seq.to_le_bytes(), self.ts.millis().to_le_bytes()].as_flattened());
    }

    fn read(row: &[u8; 56]) -> Self {
        let (hash, words): ([u8; 32], &[[u8; 8]]) = (row.as_chunks().0[0], &row.as_chunks().0[4..]);
        let ts = Timestamp::from_millis(i64::from_le_bytes(words[2]));
        Self { hash: hash.into(), action: u64::from_le_bytes(words[0]), seq: u64::from_le_bytes(words[1]), ts }
    }
}

/// The payloads that a record names, each with its action. A policy's text and a server's tools have none,
/// and are never pruned: a diff needs the last text, and a late draw the earlier ones.
pub(super) fn named_by(record: &Record) -> Vec<(Digest, Option<&ActionKey>)> {
    let hash = match record.event() {
        Event::Registered(registered) => {
            let declared = registered.actions.iter().flatten();
            return declared.filter_map(|one| Some((one.payload_hash?, Some(&one.idempotency_key)))).collect();
        }
        Event::PolicyUpdated(attested) => return attested.payload_hash.map(|hash| (hash, None)).into_iter().collect(),
        Event::RouteAccepted(remark) if remark.tools_hash.is_some() => remark.tools_hash,
        Event::RouteProposed(route) => route.payload_hash,
        Event::Requested(asked) => asked.payload_hash,
        Event::Started(started) => started.payload_hash,
        _ => codes_of(record).map(|(.., message)| message),
    };
    hash.map(|hash| (hash, record.action_key())).into_iter().collect()
}
