use std::{
    cell::RefCell,
    collections::HashMap,
    fmt,
    pin::Pin,
    sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError},
};

use tokio::sync::watch;

use crate::{
    ActionKey, Clock, Commit, Digest, Head, Ledger, Record, Store, StoreError, SystemClock, Timestamp, Topic, Usage,
    catalog::{Catalog, Filing},
    store::PresenceId,
};

/// A store that lasts as long as the process: for tests, and for embedders that need no history.
///
/// ```
/// use approval_log::{Commit, Draft, MemoryStore, Store, event::PolicyUpdated};
///
/// let store = MemoryStore::new();
/// let draft = Draft::new("human:alice".parse()?, PolicyUpdated::default());
/// store.commit(&mut |ledger| {
///     let mut commit = Commit::default();
///     commit.records.extend(draft.clone().chain(ledger.head(), ledger.now()));
///     commit
/// })?;
/// store.read(&mut |ledger| assert_eq!(ledger.head().map(|head| head.seq), Some(1)))?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct MemoryStore {
    clock: Arc<dyn Clock>,
    contents: Mutex<Contents>,
    records: watch::Sender<u64>,
    presence: OnceLock<String>,
}

#[derive(Default)]
struct Contents {
    records: Vec<Record>,
    payloads: HashMap<Digest, Vec<u8>>,
    catalog: RefCell<Catalog>,
}

impl MemoryStore {
    /// An empty store on the system's clock.
    pub fn new() -> Self {
        Self {
            clock: Arc::new(SystemClock),
            contents: Mutex::default(),
            records: watch::Sender::new(0),
            presence: OnceLock::new(),
        }
    }

    /// Takes the time from `clock`.
    #[must_use]
    pub fn with_clock(self, clock: Arc<dyn Clock>) -> Self {
        Self { clock, ..self }
    }

    /// Only a caller's closure can panic under the lock, and nothing is half changed while one runs.
    fn lock(&self) -> MutexGuard<'_, Contents> {
        self.contents.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Default for MemoryStore {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for MemoryStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MemoryStore").finish_non_exhaustive()
    }
}

impl Store for MemoryStore {
    fn read(&self, look: &mut dyn FnMut(&dyn Ledger)) -> Result<(), StoreError> {
        look(&View { contents: &self.lock(), now: self.clock.now() });
        Ok(())
    }

    fn commit(&self, decide: &mut dyn FnMut(&dyn Ledger) -> Commit) -> Result<(), StoreError> {
        let mut contents = self.lock();
        let view = View { contents: &contents, now: self.clock.now() };
        let commit = decide(&view);
        commit.check(view.head())?;
        contents.payloads.extend(commit.payloads.into_iter().map(|payload| (Digest::of(&payload), payload)));
        for record in commit.records {
            contents.catalog.get_mut().file(&Filing::of(&record))?;
            contents.records.push(record);
        }
        for hash in &commit.pruned {
            contents.payloads.remove(hash);
        }
        self.records.send_replace(contents.records.len() as u64);
        Ok(())
    }

    fn changed(&self, seen: u64) -> Pin<Box<dyn Future<Output = ()> + Send + '_>> {
        Box::pin(async move {
            // This fails only without a sender, which the future borrows.
            let _ = self.records.subscribe().wait_for(|&records| records > seen).await;
        })
    }

    fn presence(&self) -> Result<Option<String>, StoreError> {
        let fresh = PresenceId::random()?;
        Ok(Some(self.presence.get_or_init(|| fresh.to_string()).clone()))
    }

    /// No other store shares this log.
    fn is_present(&self, id: &str) -> Result<bool, StoreError> {
        Ok(self.presence.get().is_some_and(|own| own == id))
    }
}

struct View<'a> {
    contents: &'a Contents,
    now: Timestamp,
}

impl Ledger for View<'_> {
    fn now(&self) -> Timestamp {
        self.now
    }

    fn head(&self) -> Option<Head> {
        self.contents.records.last().map(Record::head)
    }

    fn find(&self, topic: &Topic, before: u64, limit: usize) -> Result<Vec<Record>, StoreError> {
        let seqs = self.contents.catalog.borrow_mut().find(topic, before, limit)?;
        Ok(seqs.into_iter().map(|seq| self.contents.records[seq as usize - 1].clone()).collect())
    }

    fn range(&self, after: u64, limit: usize) -> Result<Vec<Record>, StoreError> {
        let skipped = usize::try_from(after).unwrap_or(usize::MAX);
        Ok(self.contents.records.iter().skip(skipped).take(limit).cloned().collect())
    }

    fn open_actions(&self) -> Result<Vec<ActionKey>, StoreError> {
        Ok(self.contents.catalog.borrow_mut().open_actions()?)
    }

    fn usage(&self, since: Timestamp) -> Result<Vec<Usage>, StoreError> {
        Ok(self.contents.catalog.borrow_mut().usage(since)?)
    }

    fn payload(&self, hash: &Digest) -> Result<Option<Vec<u8>>, StoreError> {
        Ok(self.contents.payloads.get(hash).cloned())
    }
}
