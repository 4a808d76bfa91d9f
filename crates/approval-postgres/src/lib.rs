//! A PostgreSQL store for the approval.md log, which gates on several machines can share.
//!
//! It keeps the same lines in the same chain as the file store. The database serializes appends, wakes waiters and
//! tells the time. `docs/postgres.md` has the set-up and says what a store takes on the database's word.
//!
//! ```no_run
//! use approval_log::Store;
//! use approval_postgres::PostgresStore;
//!
//! let url = "postgres://gate:password@db.example/approval?sslmode=verify-full&sslrootcert=system";
//! let store = PostgresStore::connect(url)?.verifying().with_witness("/var/lib/approval");
//! store.read(&mut |ledger| println!("{:?} at {}", ledger.head(), ledger.now()))?;
//! # Ok::<(), approval_log::StoreError>(())
//! ```

mod batch;
mod commit_result;
mod failure;
mod io_thread;
mod lines;
mod link;
mod listener;
mod log_end;
mod presence;
mod role;
mod rows;
mod schema;
mod session;
mod tables;
#[cfg(feature = "testing")]
#[doc(hidden)]
pub mod testing;
mod tls;
mod upkeep;
mod url;
mod verified;
mod view;

use std::{
    fmt,
    path::PathBuf,
    pin::Pin,
    sync::{Arc, Mutex, atomic::AtomicUsize},
    time::{Duration, Instant},
};

use approval_log::{Clock, Commit, Ledger, Store, StoreError};

use crate::{failure::Failure, io_thread::IoThread, presence::Presence, session::Session, url::Target, view::View};

const PATIENCE: Duration = Duration::from_secs(30);

/// A log and its payloads in the schema `approval` of a PostgreSQL database.
///
/// Its calls block, and may be made from any thread, inside a Tokio runtime or outside. It uses one connection, and a
/// second one once something waits for a change or asks for its presence. Its `Display` text names the database,
/// without the password.
pub struct PostgresStore {
    state: Mutex<batch::State>,
    /// How many writers are waiting for `state`.
    arriving: AtomicUsize,
    // Dropped before the settings, whose I/O thread it needs.
    listener: listener::Listener,
    settings: Settings,
}

#[derive(Clone)]
struct Settings {
    target: Target,
    io_thread: Arc<IoThread>,
    presence: Presence,
    patience: Duration,
    witnesses: Option<PathBuf>,
    home: Option<PathBuf>,
    clock: Option<Arc<dyn Clock>>,
}

impl Settings {
    fn explain(&self, failure: Failure) -> StoreError {
        failure.explain(&self.target.place)
    }
}

impl PostgresStore {
    /// Connects to the database at a `postgres://` URL, and creates or migrates its tables. It tries once.
    ///
    /// A parameter that cannot be honoured is refused. Nothing is taken from `PG*` variables or from `~/.pgpass`.
    pub fn connect(url: &str) -> Result<Self, StoreError> {
        let target = Target::parse(url)
            .map_err(|why| StoreError::Unreachable(format!("the database's URL cannot be used: {why}")))?;
        let io_thread = IoThread::start().map_err(|error| Failure::Lost(error.to_string()).explain(&target.place))?;
        let (io_thread, presence) = (io_thread.into(), Presence::random()?);
        let settings =
            Settings { target, io_thread, presence, patience: PATIENCE, witnesses: None, home: None, clock: None };
        let state = batch::State { session: Session::open(settings.clone())?, batch: None };
        Ok(Self { state: state.into(), arriving: AtomicUsize::new(0), listener: Default::default(), settings })
    }

    /// Takes nothing from the database's lookup tables, where somebody who can write them could hide a start or a
    /// revocation. Use it wherever credentials are held.
    ///
    /// The next call verifies the whole chain into a catalog in memory, and later calls follow its end.
    #[must_use]
    pub fn verifying(self) -> Self {
        self.flushed().session.verified.get_or_insert_default();
        self
    }

    /// Notes the head in `folder` whenever it has moved, and refuses a log that is behind the note or forks from it.
    #[must_use]
    pub fn with_witness(self, folder: impl Into<PathBuf>) -> Self {
        self.with(|settings| settings.witnesses = Some(folder.into()))
    }

    /// Notes beside the witness which database holds the log of the workspace whose log file would be `log`, and takes
    /// the same log in another workspace's database for a copy.
    #[doc(hidden)]
    #[must_use]
    pub fn with_home(self, log: impl Into<PathBuf>) -> Self {
        self.with(|settings| settings.home = Some(log.into()))
    }

    /// Sets how long a call goes on reconnecting before it gives up: from 1 second to 1 day, and 30 seconds at first.
    ///
    /// A statement may take half of it, and a closure that holds the lock may stay silent for a third.
    #[must_use]
    pub fn with_patience(self, patience: Duration) -> Self {
        // The time-outs are set when a connection is made.
        self.flushed().session.link.close();
        self.with(|settings| settings.patience = patience.clamp(Duration::from_secs(1), Duration::from_secs(86_400)))
    }

    /// For tests only: gates that share a log must share its clock.
    #[doc(hidden)]
    #[must_use]
    pub fn with_clock(self, clock: Arc<dyn Clock>) -> Self {
        self.with(|settings| settings.clock = Some(clock))
    }

    fn with(mut self, change: impl FnOnce(&mut Settings)) -> Self {
        change(&mut self.settings);
        self.flushed().session.settings = self.settings.clone();
        self
    }
}

impl Store for PostgresStore {
    fn read(&self, look: &mut dyn FnMut(&dyn Ledger)) -> Result<(), StoreError> {
        let arrived = Instant::now();
        let session = &mut self.flushed().session;
        let moment = session.retry(arrived, Session::begin_reading).map_err(|why| self.settings.explain(why))?;
        look(&View::new(session, moment, Some(arrived)));
        session.link.end();
        Ok(())
    }

    fn commit(&self, decide: &mut dyn FnMut(&dyn Ledger) -> Commit) -> Result<(), StoreError> {
        self.commit_in_batch(decide).inspect(|()| self.listener.committed())
    }

    fn changed(&self, seen: u64) -> Pin<Box<dyn Future<Output = ()> + Send + '_>> {
        Box::pin(self.listener.beyond(seen, &self.settings))
    }

    fn presence(&self) -> Result<Option<String>, StoreError> {
        self.listener.wait_until_present(&self.settings).map_err(|why| self.settings.explain(why))?;
        Ok(Some(self.settings.presence.to_string()))
    }

    fn is_present(&self, id: &str) -> Result<bool, StoreError> {
        let (arrived, Some(id)) = (Instant::now(), Presence::parse(id)) else { return Ok(false) };
        // Its own lock is gone while it reconnects.
        if id == self.settings.presence {
            return Ok(true);
        }
        let held = self.flushed().session.retry(arrived, |session| id.is_held(&mut session.link));
        held.map_err(|why| self.settings.explain(why))
    }
}

impl fmt::Display for PostgresStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "postgres://{}", self.settings.target.place)
    }
}

impl fmt::Debug for PostgresStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PostgresStore").field("database", &self.settings.target.place).finish_non_exhaustive()
    }
}
