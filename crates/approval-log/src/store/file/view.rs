use std::{cell::RefCell, collections::HashMap};

use super::{Settings, cache::LogCache, session::Session};
use crate::{
    ActionKey, Digest, EventKind, Head, Ledger, Record, StoreError, Timestamp, Topic, Usage,
    catalog::{Catalog, Stale},
};

/// A session's log as a [`Ledger`].
pub(super) struct View<'a> {
    settings: &'a Settings,
    session: &'a Session,
    known: RefCell<&'a mut LogCache>,
    now: Timestamp,
    /// Each action of a task finds the same registration, which grows with the task.
    registrations: RefCell<HashMap<u64, Record>>,
}

impl<'a> View<'a> {
    pub fn new(settings: &'a Settings, session: &'a Session, known: &'a mut LogCache) -> Self {
        Self {
            settings,
            session,
            known: RefCell::new(known),
            now: settings.clock.now(),
            registrations: RefCell::default(),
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
            let mut registrations = self.registrations.borrow_mut();
            let seqs = catalog.find(topic, before, limit)?;
            let read = |seq| {
                let record = registrations.get(&seq).cloned().map_or_else(|| log.record(catalog, seq), Ok)?;
                if record.kind() == EventKind::Registered {
                    registrations.insert(seq, record.clone());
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
