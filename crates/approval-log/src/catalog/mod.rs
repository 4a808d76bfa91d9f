//! Where a log's records are, by number and by topic, with its open actions and budget sums.
//!
//! A catalog is a function of the records filed in it. It holds no record, so a store reads each from the log.

mod open;
mod table;
mod usage;

pub use table::{Index, Stale};
use table::{Key, List, key};
pub(crate) use table::{Table, field, pack};

use crate::{ActionKey, Digest, Record, Timestamp, Topic, Usage};

/// A fingerprint of the code that files records, so that no build trusts an index made by other rules.
pub(crate) const RULES: [u8; 8] = fingerprint(concat!(
    env!("CARGO_PKG_VERSION"),
    include_str!("../event.rs"),
    include_str!("../kind.rs"),
    include_str!("../topic.rs"),
    include_str!("mod.rs"),
    include_str!("open.rs"),
    include_str!("table.rs"),
    include_str!("usage.rs"),
));

// Fixed keys are far enough apart for what counts up from them, and no hash will come near them.
pub(crate) const MARK: Key = 0;
const OPEN_RING: Key = 1;
const PLACES: List<48> = List(1 << 64);
const SUMS: Key = 2 << 64;

// The values about an action sit just below the key of its list of records.
const OPEN_LINK: Key = 1;
const LATEST_GRANT: Key = 2;

/// Where a record's line is in a file, without its line ending.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Place {
    pub offset: u64,
    pub len: u64,
    pub hash: Digest,
}

/// What the catalog keeps of a record. Working it out is most of the cost, and needs no catalog.
///
/// It is made on one thread and dropped on another, which is slow for the allocator, so little of it is on the heap.
pub(crate) struct Filing {
    seq: u64,
    topics: [Option<Key>; 3],
    more_topics: Vec<Key>,
    action: Option<Key>,
    opens: Option<ActionKey>,
    closes: bool,
    charge: Option<usage::Entry>,
}

impl Filing {
    pub fn of(record: &Record) -> Self {
        let mut keys = record.topics().into_iter().map(|topic| topic_key(&topic));
        let topics = std::array::from_fn(|_| keys.next());
        Self {
            seq: record.seq(),
            topics,
            more_topics: Vec::from_iter(keys.by_ref()),
            // A record's own action is its first topic.
            action: record.action_key().and(topics[0]),
            opens: record.action_key().filter(|_| record.leaves_open() == Some(true)).cloned(),
            closes: record.leaves_open() == Some(false),
            charge: record.charge().map(|charge| usage::Entry::new(charge, record.ts())),
        }
    }
}

/// FNV-1a, which can run at compile time.
const fn fingerprint(text: &str) -> [u8; 8] {
    let (mut rest, mut hash) = (text.as_bytes(), 0xcbf2_9ce4_8422_2325_u64);
    while let [byte, after @ ..] = rest {
        (rest, hash) = (after, (hash ^ *byte as u64).wrapping_mul(0x100_0000_01b3));
    }
    hash.to_le_bytes()
}

fn topic_key(topic: &Topic) -> Key {
    key(&topic.to_string())
}

#[derive(Default)]
pub(crate) struct Catalog {
    pub table: Table,
}

impl Catalog {
    /// Files the next record.
    pub fn file(&mut self, filing: &Filing) -> Result<(), Stale> {
        for &topic in filing.topics.iter().flatten().chain(&filing.more_topics) {
            List(topic).push(&mut self.table, filing.seq.to_le_bytes())?;
        }
        let Some(action) = filing.action else { return Ok(()) };
        if let Some(name) = &filing.opens {
            open::insert(&mut self.table, action.wrapping_sub(OPEN_LINK), name)?;
        } else if filing.closes {
            open::remove(&mut self.table, action.wrapping_sub(OPEN_LINK))?;
        }
        match &filing.charge {
            Some(charge) => usage::charge(&mut self.table, action.wrapping_sub(LATEST_GRANT), charge),
            None => Ok(()),
        }
    }

    /// Notes where the next record is.
    pub fn locate(&mut self, place: Place) -> Result<(), Stale> {
        let fields: [&[u8]; 3] = [&place.offset.to_le_bytes(), &place.len.to_le_bytes(), place.hash.as_bytes()];
        PLACES.push(&mut self.table, pack(&fields))
    }

    pub fn place(&mut self, seq: u64) -> Result<Place, Stale> {
        let bytes = &mut &PLACES.get(&mut self.table, seq.checked_sub(1).ok_or(Stale)?)?[..];
        let (offset, len) = (u64::from_le_bytes(field(bytes)?), u64::from_le_bytes(field(bytes)?));
        Ok(Place { offset, len, hash: field(bytes)?.into() })
    }

    /// The numbers of up to `limit` records of `topic` below `before`, newest first.
    pub fn find(&mut self, topic: &Topic, before: u64, limit: usize) -> Result<Vec<u64>, Stale> {
        let list = List(topic_key(topic));
        let (mut below, mut end) = (0, list.len(&mut self.table)?);
        let mut seq_at = |at| list.get(&mut self.table, at).map(u64::from_le_bytes);
        // Most callers want the newest, and need no search through old chunks.
        if end > 0 && seq_at(end - 1)? < before {
            below = end;
        }
        while below < end {
            let middle = below.midpoint(end);
            if seq_at(middle)? < before {
                below = middle + 1;
            } else {
                end = middle;
            }
        }
        (0..below).rev().take(limit).map(seq_at).collect()
    }

    pub fn open_actions(&mut self) -> Result<Vec<ActionKey>, Stale> {
        open::list(&mut self.table)
    }

    pub fn usage(&mut self, since: Timestamp) -> Result<Vec<Usage>, Stale> {
        usage::after(&mut self.table, since)
    }
}
