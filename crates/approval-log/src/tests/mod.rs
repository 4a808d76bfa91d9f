mod file;
mod repair;
mod verify;

use std::{
    fs,
    io::Write,
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    thread,
    time::Duration,
};

use tempfile::TempDir;

use crate::{Clock, FileStore, Record, Store, suite};

/// A log's folder, with its payloads and witness beside it.
pub(crate) struct Site(TempDir);

impl Site {
    pub fn new() -> Self {
        let site = Self(TempDir::new().unwrap());
        fs::create_dir(site.path("log")).unwrap();
        site
    }

    /// A site whose log holds a request and a start, and the log's bytes between the two.
    pub fn started() -> (Self, Vec<u8>) {
        let site = Self::new();
        suite::append(&site.store(), &[suite::request("a")]).unwrap();
        let before = site.bytes();
        suite::append(&site.store(), &[suite::start("a")]).unwrap();
        (site, before)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn log(&self) -> PathBuf {
        self.path("log/events.jsonl")
    }

    pub fn witness(&self) -> PathBuf {
        fs::read_dir(self.path("state/approval")).unwrap().next().unwrap().unwrap().path()
    }

    pub fn unwitnessed(&self) -> FileStore {
        FileStore::new(self.log(), self.path("payloads")).with_clock(suite::clock())
    }

    pub fn store(&self) -> FileStore {
        self.unwitnessed().with_witness(self.path("state/approval"))
    }

    /// A store, and how many times it has read through the log or part of it.
    pub fn counted(&self) -> (FileStore, impl Fn() -> u64) {
        let passes = Arc::new(AtomicU64::new(0));
        let counter = Arc::clone(&passes);
        let store = self.store().with_progress(move |_, _| _ = counter.fetch_add(1, Ordering::SeqCst));
        (store, move || passes.load(Ordering::SeqCst))
    }

    pub fn bytes(&self) -> Vec<u8> {
        fs::read(self.log()).unwrap_or_default()
    }

    /// Rewrites the log in place, late enough for a coarse file clock to tell.
    pub fn overwrite(&self, bytes: impl AsRef<[u8]>) {
        thread::sleep(Duration::from_millis(20));
        fs::write(self.log(), bytes).unwrap();
    }

    pub fn add(&self, bytes: impl AsRef<[u8]>) {
        fs::File::options().append(true).create(true).open(self.log()).unwrap().write_all(bytes.as_ref()).unwrap();
    }
}

pub(crate) fn text(records: &[Record]) -> String {
    records.iter().flat_map(|record| [record.line(), "\n"]).collect()
}

mod memory_store {
    use super::*;

    fn create(clock: Arc<dyn Clock>) -> impl Fn() -> Arc<dyn Store> {
        let store = Arc::new(crate::MemoryStore::new().with_clock(clock));
        move || store.clone()
    }

    crate::store_suite!(create);
}

mod file_store {
    use super::*;

    fn create(clock: Arc<dyn Clock>) -> impl Fn() -> Arc<dyn Store> {
        let site = Site::new();
        move || Arc::new(site.store().with_clock(clock.clone()))
    }

    crate::store_suite!(create);
}
