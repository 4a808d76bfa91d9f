//! The index changes what a call costs, and never what it answers.
#![cfg(test)]

mod sealed;

use std::{
    fs,
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    thread,
    time::Duration,
};

use approval_log::{
    Clock, Commit, FileStore, Record, Store, StoreError,
    suite::{append, look, model, records, request},
};
use rusqlite::Connection;
use tempfile::TempDir;

fn create(clock: Arc<dyn Clock>) -> impl Fn() -> Arc<dyn Store> {
    let site = Site::new(&[]);
    move || Arc::new(site.indexed().with_clock(clock.clone()))
}

approval_log::store_suite!(create);

struct Site {
    folder: TempDir,
    /// Counts reports of progress: one for each pass over a log as short as these.
    passes: Arc<AtomicU64>,
}

impl Site {
    fn new(log: &[Record]) -> Self {
        let site = Self { folder: TempDir::new().unwrap(), passes: Arc::default() };
        commit(&site.indexed(), log);
        site
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn index(&self) -> PathBuf {
        self.path("index.sqlite")
    }

    fn unwitnessed(&self) -> FileStore {
        FileStore::new(self.path("events.jsonl"), self.path("payloads"))
    }

    fn plain(&self) -> FileStore {
        self.unwitnessed().with_witness(self.path("state"))
    }

    fn indexed(&self) -> FileStore {
        let passes = Arc::clone(&self.passes);
        let store = self.plain().with_progress(move |_, _| _ = passes.fetch_add(1, Ordering::SeqCst));
        approval_index::attach(store, self.index())
    }

    /// Checks every answer of a new process, and gives the number of passes that it made over the log or its tail.
    fn check(&self, log: &[Record]) -> u64 {
        self.passes.store(0, Ordering::SeqCst);
        self.indexed().read(&mut |ledger| model::assert_describes(ledger, log)).unwrap();
        self.passes.load(Ordering::SeqCst)
    }

    fn rewrite_log(&self, change: impl Fn(String) -> String) {
        // Long enough for a coarse file clock to tell.
        thread::sleep(Duration::from_millis(20));
        let path = self.path("events.jsonl");
        fs::write(&path, change(fs::read_to_string(&path).unwrap())).unwrap();
    }
}

fn commit(store: &FileStore, records: &[Record]) {
    let committed = store.commit(&mut |_| {
        let mut commit = Commit::default();
        commit.records = records.to_vec();
        commit
    });
    committed.unwrap();
}

#[test]
fn a_new_process_does_not_read_through_the_log() {
    let log = model::generate(None, 200);
    let site = Site::new(&log[..150]);
    commit(&site.indexed(), &log[150..]);
    assert_eq!(site.passes.load(Ordering::SeqCst) + site.check(&log), 0);
}

#[test]
fn a_missing_or_foreign_index_is_rebuilt_once() {
    let log = model::generate(None, 30);
    let (site, other) = (Site::new(&log), Site::new(&[request("x").chain(None, log[0].ts()).unwrap()]));
    fs::remove_file(site.index()).unwrap();
    assert_eq!([site.check(&log), site.check(&log)], [1, 0]);
    for bytes in [Vec::new(), b"not a database".repeat(999), fs::read(other.index()).unwrap()] {
        fs::write(site.index(), bytes).unwrap();
        assert!(site.check(&log) > 0);
        assert_eq!(site.check(&log), 0);
    }
}

#[test]
fn an_index_that_cannot_be_written_is_done_without() {
    let log = model::generate(None, 30);
    let site = Site::new(&[]);
    fs::create_dir(site.index()).unwrap();
    commit(&site.indexed(), &log);
    assert_eq!(site.check(&log), 1);
    let refusal = approval_index::reindex(site.plain(), site.index());
    assert!(matches!(refusal, Err(StoreError::WriteFailed { path, .. }) if path == site.index()));
    fs::remove_dir(site.index()).unwrap();
    assert_eq!(approval_index::reindex(site.plain(), site.index()).unwrap(), Some(log[29].head()));
    assert_eq!(site.check(&log), 0);
}

#[test]
fn appends_by_a_store_without_the_index_are_caught_up() {
    let log = model::generate(None, 60);
    let site = Site::new(&log[..20]);
    commit(&site.plain(), &log[20..40]);
    assert_eq!([site.check(&log[..40]), site.check(&log[..40])], [1, 0], "the witness vouches, so only the tail");
    commit(&site.unwitnessed(), &log[40..]);
    assert_eq!([site.check(&log), site.check(&log)], [2, 0], "nobody vouches, so the rest is verified too");
}

#[test]
fn an_edit_to_an_old_record_stops_the_gate_whatever_is_appended_after_it() {
    let log = model::generate(None, 12);
    let (site, edit) = (Site::new(&log[..10]), |text: String| text.replacen("\"ts\":\"2", "\"ts\":\"3", 1));
    let is_stopped = || matches!(look(&site.indexed(), |_| Ok(())), Err(StoreError::Corrupt { line: 1, .. }));
    let server = site.plain();
    records(&server).unwrap();
    site.rewrite_log(edit);
    assert!(is_stopped());
    site.rewrite_log(|text| text + log[10].line() + "\n");
    assert!(is_stopped());
    // The server checks only what was added, and so must not vouch for the rest.
    commit(&server, &log[11..]);
    assert!(is_stopped());
}

#[test]
fn only_the_witness_calls_a_log_rolled_back() {
    let log = model::generate(None, 10);
    let site = Site::new(&log);
    site.rewrite_log(|text| text.split_inclusive('\n').take(7).collect());
    assert!(matches!(records(&site.indexed()), Err(StoreError::RolledBack { witnessed: 10 })));
    site.indexed().repair(true).unwrap();
    site.check(&log[..7]);
    site.rewrite_log(|text| text.split_inclusive('\n').take(5).collect());
    assert_eq!(records(&approval_index::attach(site.unwitnessed(), site.index())).unwrap(), log[..5]);
}

#[test]
fn a_torn_or_resaved_log_is_seen_as_without_an_index() {
    let log = model::generate(None, 10);
    let site = Site::new(&log);
    site.rewrite_log(|text| text.replace('\n', "\r\n"));
    site.check(&log);
    site.rewrite_log(|text| text + "{\"cut");
    for _ in 0..2 {
        assert!(matches!(append(&site.indexed(), &[request("a")]), Err(StoreError::TornTail)));
    }
    site.indexed().repair(false).unwrap();
    site.check(&log);
}

/// Lets `damage` at the index, with its bytes from one commit earlier, before a read or a commit in turn.
fn trials(count: usize, damage: impl Fn(&Site, usize, Vec<u8>)) {
    let mut log = model::generate(None, 10);
    let (site, mut noticed) = (Site::new(&log), 0);
    for trial in 0..count {
        approval_index::reindex(site.plain(), site.index()).unwrap();
        let older = fs::read(site.index()).unwrap();
        let more = model::generate(log.last().map(Record::head), 3);
        commit(&site.indexed(), &more[..2]);
        log.extend_from_slice(&more[..2]);
        damage(&site, trial, older);
        if trial % 2 == 1 {
            commit(&site.indexed(), &more[2..]);
            log.push(more[2].clone());
        }
        noticed += site.check(&log);
    }
    assert!(noticed > 0, "no damage reached a row that matters");
}

#[test]
fn missing_and_altered_rows_change_no_answer() {
    let changes = [
        "DELETE FROM nodes",
        "UPDATE nodes SET bytes = x''",
        "UPDATE nodes SET bytes = zeroblob(length(bytes))",
        "UPDATE nodes SET bytes = unhex(replace(hex(bytes), '0100000000000000', '0000000000000000'))",
    ];
    trials(32, |site, trial, _| {
        let level = ["id = 0", "id BETWEEN 1 AND 4160 AND id % 5 = 1", "id > 4160 AND id % 3 = 0", "id > 4160"];
        let change = format!("{} WHERE {}", changes[trial / 2 % 4], level[trial / 8]);
        Connection::open(site.index()).unwrap().execute_batch(&change).unwrap();
    });
}

#[test]
fn flipped_bits_change_no_answer() {
    trials(40, |site, trial, _| {
        let mut bytes = fs::read(site.index()).unwrap();
        let stride = bytes.len() / (1 + trial);
        bytes.iter_mut().skip(trial * 37 + 16).step_by(stride).for_each(|byte| *byte ^= 1 << (trial % 8));
        fs::write(site.index(), bytes).unwrap();
    });
}

/// A kill or a full disk stops an update part way, and a power cut keeps any subset of its pages.
#[test]
fn a_half_written_update_changes_no_answer() {
    trials(48, |site, trial, older| {
        let mut bytes = fs::read(site.index()).unwrap();
        let pages = older.len() / 4096;
        let is_lost = |page| match trial / 16 {
            0 => page >= pages * trial / 16,
            1 => page % (trial - 14) == 1,
            _ => page >= pages * (trial - 32) / 16 && page % 2 == 0,
        };
        for (page, old) in older.chunks(4096).enumerate().filter(|&(page, _)| is_lost(page)) {
            bytes[page * 4096..][..4096].copy_from_slice(old);
        }
        bytes.truncate(if trial % 3 == 0 { older.len() - 100 } else { bytes.len() });
        fs::write(site.index(), bytes).unwrap();
    });
}
