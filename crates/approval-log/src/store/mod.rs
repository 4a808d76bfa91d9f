//! What the gate needs from storage. A store finds and persists records; it decides nothing.

mod error;
mod file;
mod memory;
mod presence_id;

use std::{fmt, pin::Pin};

pub use error::StoreError;
pub use file::{FileStore, Home, Homes, Repair, Role, SharedWitness, create_folder, replace_file};
pub use memory::MemoryStore;
use presence_id::PresenceId;

use crate::{ActionKey, Class, Digest, Head, Money, Record, Timestamp, Topic};

/// The largest payload that a store keeps, in canonical bytes.
pub const MAX_PAYLOAD_BYTES: usize = 16 << 20;

/// A verified log and the payloads that it names.
///
/// The calls block. Neither closure may call the store again.
pub trait Store: fmt::Debug + Send + Sync {
    /// Shows `look` the log as it durably stands, once.
    fn read(&self, look: &mut dyn FnMut(&dyn Ledger)) -> Result<(), StoreError>;

    /// Shows `decide` the log while no other writer can move it, and makes what it returns durable: payloads first,
    /// then all of the records or none. Writers queue, so none fails because the head moved.
    ///
    /// A store that loses its connection may call `decide` again, once it knows that nothing was written.
    fn commit(&self, decide: &mut dyn FnMut(&dyn Ledger) -> Commit) -> Result<(), StoreError>;

    /// Resolves once the log may hold more than `seen` records, or may have been damaged. It can resolve early.
    fn changed(&self, seen: u64) -> Pin<Box<dyn Future<Output = ()> + Send + '_>>;

    /// An id for which [`is_present`](Self::is_present) is true, in every process that shares the log, from now until
    /// this store is dropped or its process ends. Every call returns the same id, and no other store ever has it.
    ///
    /// A start names it, so that a running execution can be told from an abandoned one. With `None`, the default,
    /// every execution without an outcome is taken for abandoned.
    fn presence(&self) -> Result<Option<String>, StoreError> {
        Ok(None)
    }

    /// Whether the store whose [`presence`](Self::presence) is `id` still exists. Any other text is absent.
    fn is_present(&self, _id: &str) -> Result<bool, StoreError> {
        Ok(false)
    }
}

/// One consistent view of a verified log.
pub trait Ledger {
    /// The time that expiry and budgets are judged by, fixed for this view.
    fn now(&self) -> Timestamp;

    /// The last record's number and hash.
    fn head(&self) -> Option<Head>;

    /// Up to `limit` records of `topic` whose numbers are below `before`, newest first.
    fn find(&self, topic: &Topic, before: u64, limit: usize) -> Result<Vec<Record>, StoreError>;

    /// Up to `limit` records whose numbers are above `after`, oldest first.
    fn range(&self, after: u64, limit: usize) -> Result<Vec<Record>, StoreError>;

    /// The actions that [are open](Record::leaves_open), in the order in which they were opened.
    fn open_actions(&self) -> Result<Vec<ActionKey>, StoreError>;

    /// The [charges](Record::charge) made after `since`, summed by class.
    fn usage(&self, since: Timestamp) -> Result<Vec<Usage>, StoreError>;

    /// The stored bytes with this hash, checked against it.
    fn payload(&self, hash: &Digest) -> Result<Option<Vec<u8>>, StoreError>;
}

/// What one gate verb writes.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Commit {
    /// Records that continue the chain from the ledger's head.
    pub records: Vec<Record>,
    /// Canonical payloads to keep under their hashes.
    pub payloads: Vec<Vec<u8>>,
    /// Payloads to delete once the records are durable.
    pub pruned: Vec<Digest>,
}

impl Commit {
    /// Refuses records that do not continue the chain from `head`, and payloads over the limit. Every store asks first.
    pub fn check(&self, mut head: Option<Head>) -> Result<(), StoreError> {
        for record in &self.records {
            crate::frame::follows(head, record.seq(), record.prev()).map_err(StoreError::unwritable)?;
            head = Some(record.head());
        }
        if self.payloads.iter().any(|payload| payload.len() > MAX_PAYLOAD_BYTES) {
            return Err(StoreError::unwritable("the payload is larger than the limit of 16 MiB"));
        }
        Ok(())
    }
}

/// What one class has taken from the budgets.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Usage {
    /// The class.
    pub class: Class,
    /// The sum of the costs.
    pub cost: Money,
    /// The number of charges.
    pub actions: u64,
}

impl Usage {
    /// The `actions` charges to `class`, which come to `cost`.
    pub fn new(class: Class, cost: Money, actions: u64) -> Self {
        Self { class, cost, actions }
    }
}
