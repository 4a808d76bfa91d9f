//! Durable appends from many threads, beside a loop of write and fsync.

use std::{fs::File, io::Write, path::Path, thread, time::Duration};

use approval_log::{Commit, Draft, FileStore, Ledger, Store, Timestamp};

use crate::{
    Result, history,
    measure::{Rounds, wall},
    table::{self, Figure, Target},
};

const ROUNDS: usize = 7;
const WRITERS: usize = 64;
const APPENDS: usize = WRITERS * 25;

pub fn concurrent(folder: &Path) -> Result {
    // A start is the dearest record, because the witness is synced too.
    let [.., start, _] = history::mail(0)?;
    let line = format!("{}\n", start.clone().chain(None, Timestamp::from_millis(0))?.line());
    let mut file = File::create(folder.join("plain.jsonl"))?;
    let mut plain = || (0..APPENDS).try_for_each(|_| Ok(file.write_all(line.as_bytes()).and(file.sync_all())?));
    let store = FileStore::new(folder.join("events.jsonl"), folder).with_witness(folder);
    let append = |_| Ok(store.commit(&mut |ledger| chained(ledger, start.clone()))?);

    let rounds = Rounds::take(ROUNDS, |_| Ok([wall(|| share(APPENDS, WRITERS, append))?, wall(&mut plain)?]))?;
    require_records(&store, ROUNDS * APPENDS)?;
    let [ours, plain] = rounds.median().map(|time| rate(APPENDS, time));
    let work = format!("Durable appends, {WRITERS} writers, none refused");
    table::beside(&work, ours, "A loop of write and fsync", plain, Target::AtLeastTimes(1.0));
    Ok(())
}

/// Does `job` so many times in all, on so many threads, and tells it which thread it is on.
pub fn share(times: usize, threads: usize, job: impl Fn(usize) -> Result + Copy + Send) -> Result {
    thread::scope(|scope| {
        let spawn = |writer| scope.spawn(move || (writer..times).step_by(threads).try_for_each(|_| job(writer)));
        let writers: Vec<_> = (0..threads).map(spawn).collect();
        writers.into_iter().try_for_each(|writer| writer.join().map_err(|_| "a writer panicked")?)
    })
}

pub fn chained(ledger: &dyn Ledger, draft: Draft) -> Commit {
    let mut commit = Commit::default();
    commit.records.extend(draft.chain(ledger.head(), ledger.now()));
    commit
}

pub fn require_records(store: &dyn Store, count: usize) -> Result {
    let mut held = 0;
    store.read(&mut |ledger| held = ledger.head().map_or(0, |head| head.seq))?;
    if held == count as u64 { Ok(()) } else { Err(format!("the log has {held} records of {count}").into()) }
}

pub fn rate(count: usize, time: Duration) -> Figure {
    Figure::PerSecond(count as f64 / time.as_secs_f64())
}
