//! The parts that our other crates share with the stores in this one. Not a stable API.
#![allow(missing_docs)]

pub use crate::store::{Home, Homes, Role, SharedWitness, create_folder, replace_file};
use crate::{ActionKey, Flaw, Head, Record, StoreError, Timestamp, Topic, Usage, catalog};

/// Checks that `record` is the one after `head`.
pub fn follows(head: Option<Head>, record: &Record) -> Result<(), Flaw> {
    crate::frame::follows(head, record.seq(), record.prev())
}

pub fn flaw(reason: &'static str, seq: u64, detail: &str) -> Flaw {
    Flaw { reason, seq: Some(seq), detail: detail.into() }
}

/// A catalog in memory.
#[derive(Default)]
pub struct Catalog(catalog::Catalog);

impl Catalog {
    pub fn file(&mut self, record: &Record) -> Result<(), StoreError> {
        Ok(self.0.file(&catalog::Filing::of(record))?)
    }

    pub fn find(&mut self, topic: &Topic, before: u64, limit: usize) -> Result<Vec<u64>, StoreError> {
        Ok(self.0.find(topic, before, limit)?)
    }

    pub fn open_actions(&mut self) -> Result<Vec<ActionKey>, StoreError> {
        Ok(self.0.open_actions()?)
    }

    pub fn usage(&mut self, since: Timestamp) -> Result<Vec<Usage>, StoreError> {
        Ok(self.0.usage(since)?)
    }
}
