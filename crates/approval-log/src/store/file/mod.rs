//! The store in the convention's files: a log of lines and a folder of payloads.

mod batch;
mod cache;
mod changes;
mod disk;
#[cfg(test)]
mod faults;
mod homes;
mod payloads;
mod presence;
mod role;
mod session;
mod shared_witness;
mod stamp;
mod upkeep;
mod view;
mod witness;

use std::{
    fmt,
    path::PathBuf,
    pin::Pin,
    sync::{Arc, Mutex, atomic::AtomicUsize},
};

pub use disk::{create_folder, replace_file};
pub use homes::{Home, Homes, Role};
pub use shared_witness::SharedWitness;
pub use upkeep::Repair;

use self::{cache::LogCache, payloads::Payloads, session::Session, stamp::Stamp, view::View};
use crate::{Clock, Commit, Index, Ledger, Store, StoreError, SystemClock};

/// A log file and a folder of payloads, which any number of threads and processes may share.
///
/// The first call verifies the whole log; later ones read only what they need. `docs/storage.md` has the guarantees.
///
/// ```
/// use approval_log::{FileStore, Status, VerifyOptions};
///
/// # let folder = tempfile::tempdir()?;
/// # let (workspace, state) = (folder.path(), folder.path());
/// let store = FileStore::new(workspace.join("events.jsonl"), workspace.join("payloads")).with_witness(state);
/// assert_eq!(store.verify(VerifyOptions::new())?.status, Status::Clean);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct FileStore {
    settings: Settings,
    state: Mutex<batch::State>,
    /// How many writers are waiting for `state`.
    arriving: AtomicUsize,
    changes: changes::Changes,
    presence: presence::Presence,
}

#[derive(Clone)]
struct Settings {
    log: PathBuf,
    payloads: Payloads,
    witnesses: Option<PathBuf>,
    role: Option<role::KnownRole>,
    clock: Arc<dyn Clock>,
    progress: Arc<dyn Fn(u64, u64) + Send + Sync>,
    tolerant: bool,
}

impl FileStore {
    /// A store that touches nothing until it is used. The log's folder must exist; a missing log in it is empty.
    pub fn new(log: impl Into<PathBuf>, payloads: impl Into<PathBuf>) -> Self {
        Self::from_settings(Settings {
            log: log.into(),
            payloads: Payloads(payloads.into()),
            witnesses: None,
            role: None,
            clock: Arc::new(SystemClock),
            progress: Arc::new(|_, _| {}),
            tolerant: false,
        })
    }

    fn from_settings(settings: Settings) -> Self {
        Self {
            settings,
            state: Mutex::default(),
            arriving: AtomicUsize::new(0),
            changes: Default::default(),
            presence: Default::default(),
        }
    }

    /// Notes the head in `folder` after each append, and refuses a log that is behind the note or forks from it.
    #[must_use]
    pub fn with_witness(mut self, folder: impl Into<PathBuf>) -> Self {
        self.settings.witnesses = Some(folder.into());
        self
    }

    /// Takes the time from `clock`.
    #[must_use]
    pub fn with_clock(mut self, clock: Arc<dyn Clock>) -> Self {
        self.settings.clock = clock;
        self
    }

    /// Calls `progress` with the bytes done and the log's size whenever a call has to read through the log.
    #[must_use]
    pub fn with_progress(mut self, progress: impl Fn(u64, u64) + Send + Sync + 'static) -> Self {
        self.settings.progress = Arc::new(progress);
        self
    }

    #[doc(hidden)]
    #[must_use]
    pub fn with_index(self, index: Box<dyn Index>) -> Self {
        {
            let known = &mut self.settled().known;
            known.mark = None;
            known.catalog.table.attach(index);
        }
        self
    }

    /// A read-only store over the same files that shows the finished records of a torn or rolled-back log.
    ///
    /// It is for diagnosis and for deciding who may [repair](Self::repair). A corrupt log is still refused.
    #[must_use]
    pub fn tolerant(&self) -> Self {
        Self::from_settings(Settings { tolerant: true, witnesses: None, ..self.settings.clone() })
    }

    /// Takes the lock on a log that may be shown, and tells waiters what was found.
    fn begin(&self, known: &mut LogCache) -> Result<Session, StoreError> {
        let session = Session::open(&self.settings, known);
        let admitted = session.and_then(|mut session| self.admit(&mut session, known).map(|()| session));
        match &admitted {
            Ok(session) => self.changes.saw(session.mark.stamp, Some(session.mark.end.records())),
            Err(_) => self.changes.saw(Stamp::at(&self.settings.log).unwrap_or_default(), None),
        }
        admitted
    }

    fn begin_writing(&self, known: &mut LogCache) -> Result<Session, StoreError> {
        let session = self.begin(known)?;
        self.settings.claim(session.mark.first).map(|()| session)
    }

    fn admit(&self, session: &mut Session, known: &mut LogCache) -> Result<(), StoreError> {
        if self.settings.tolerant {
            return Ok(());
        }
        session.check_not_rolled_back(&self.settings, known)?;
        if session.mark.torn {
            return Err(StoreError::TornTail);
        }
        known.seen = session.head();
        Ok(())
    }

    fn check_writable(&self) -> Result<(), StoreError> {
        if self.settings.tolerant { Err(StoreError::unwritable("the log was opened read-only")) } else { Ok(()) }
    }
}

impl fmt::Debug for FileStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FileStore").field("log", &self.settings.log).finish_non_exhaustive()
    }
}

impl Store for FileStore {
    fn read(&self, look: &mut dyn FnMut(&dyn Ledger)) -> Result<(), StoreError> {
        let batch::State { known, paused, .. } = &mut *self.settled();
        let resumed = paused.take().and_then(|paused| paused.resume(&self.settings, known));
        let session = resumed.map_or_else(|| self.begin(known), Ok)?;
        look(&View::new(&self.settings, &session, known));
        // A server reads many times between two commits.
        *paused = known.catalog.table.is_sealed().then(|| session.pause()).flatten();
        Ok(())
    }

    fn commit(&self, decide: &mut dyn FnMut(&dyn Ledger) -> Commit) -> Result<(), StoreError> {
        self.check_writable()?;
        self.commit_in_batch(decide)
    }

    fn changed(&self, seen: u64) -> Pin<Box<dyn Future<Output = ()> + Send + '_>> {
        Box::pin(self.changes.beyond(seen, &self.settings.log))
    }

    fn presence(&self) -> Result<Option<String>, StoreError> {
        self.presence.hold(&self.settings.log)
    }

    fn is_present(&self, id: &str) -> Result<bool, StoreError> {
        presence::is_held(&self.settings.log, id)
    }
}
