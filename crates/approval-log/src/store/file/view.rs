use std::{cell::RefCell, collections::HashMap};

use super::{Settings, cache::LogCache, session::Session};
use crate::{
    ActionKey, Digest, Head, Ledger, Record, StoreError, Timestamp, Topic, Usage,
    catalog::{Catalog, Stale},
};

/// A session's log as a [`Ledger`].
pub(super) struct View<'a> {
    settings: &'a Settings,
    session: &'a Session,
    known: RefCell<&'a mut LogCache>,
    now: Timestamp,
    /// Those of `known`, for as long as the view lasts.
    records: RefCell<ReadRecords>,
}

/// Durable records that were read and checked, until anybody else touches the log. Every verb reads the attestations
/// again, and each action of a task finds the same registration.
#[derive(Default)]
pub(super) struct ReadRecords {
    by_seq: HashMap<u64, Record>,
    bytes: usize,
}

impl ReadRecords {
    const MAX_BYTES: usize = 2 << 20;

    fn keep(&mut self, record: &Record) {
        if self.bytes > Self::MAX_BYTES {
            *self = Self::default();
        }
        self.bytes += record.line().len();
        self.by_seq.insert(record.seq(), record.clone());
    }
}

impl Drop for View<'_> {
    fn drop(&mut self) {
        self.known.get_mut().records = self.records.take();
    }
}

impl<'a> View<'a> {
    pub fn new(settings: &'a Settings, session: &'a Session, known: &'a mut LogCache) -> Self {
        Self {
            settings,
            session,
            records: RefCell::new(std::mem::take(&mut known.records)),
            known: RefCell::new(known),
            now: settings.clock.now(),
        }
    }

    fn ask<T>(&self, question: impl Fn(&Session, &mut Catalog) -> Result<T, Stale>) -> Result<T, StoreError> {
        self.session.ask(self.settings, &mut self.known.borrow_mut(), question)
    }
}

impl Ledger for View<'_> {
    fn now(&self) -> Timestamp {
        self.now
    }

    fn head(&self) -> Option<Head> {
        self.session.head()
    }

    fn find(&self, topic: &Topic, before: u64, limit: usize) -> Result<Vec<Record>, StoreError> {
        self.ask(|log, catalog| {
            let mut records = self.records.borrow_mut();
            let seqs = catalog.find(topic, before, limit)?;
            let read = |seq| {
                if let Some(record) = records.by_seq.get(&seq) {
                    return Ok(record.clone());
                }
                let record = log.record(catalog, seq)?;
                if seq <= log.mark.end.records() {
                    records.keep(&record);
                }
                Ok(record)
            };
            seqs.into_iter().map(read).collect()
        })
    }

    fn range(&self, after: u64, limit: usize) -> Result<Vec<Record>, StoreError> {
        let last = self.head().map_or(0, |head| head.seq);
        self.ask(|log, catalog| (after..last).take(limit).map(|before| log.record(catalog, before + 1)).collect())
    }

    fn open_actions(&self) -> Result<Vec<ActionKey>, StoreError> {
        self.ask(|_, catalog| catalog.open_actions())
    }

    fn usage(&self, since: Timestamp) -> Result<Vec<Usage>, StoreError> {
        self.ask(|_, catalog| catalog.usage(since))
    }

    fn payload(&self, hash: &Digest) -> Result<Option<Vec<u8>>, StoreError> {
        self.settings.payloads.get(hash)
    }
}
