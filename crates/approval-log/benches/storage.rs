//! Verification against `openssl dgst`, and concurrent durable appends against a loop of write and fsync.
//!
//! `cargo bench -p approval-log [-- RECORDS]` prints rows of `| work | baseline | ours | ratio |`.

use std::{
    error::Error,
    fs::File,
    io::{BufWriter, Write},
    path::Path,
    process::Command,
    thread,
    time::{Duration, Instant},
};

use approval_log::{
    Class, Commit, Declaration, Digest, Draft, FileStore, Money, Store, Timestamp, VerifyOptions, event::*, verify,
};

type Result<T = ()> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

const ROUNDS: usize = 7;
const WRITERS: usize = 64;
const APPENDS_EACH: usize = 50;

fn main() -> Result {
    let records = std::env::args().find_map(|argument| argument.parse().ok()).unwrap_or(1_000_000);
    // Not the system's temporary folder, which may be in memory and make a sync free.
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    verification(folder.path(), records)?;
    appends(folder.path())
}

fn verification(folder: &Path, records: u64) -> Result {
    let log = folder.join("long.jsonl");
    write_log(&log, records)?;
    let openssl = || {
        let output = Command::new("openssl").args(["dgst", "-sha256"]).arg(&log).output();
        expect(output.is_ok_and(|output| output.status.success()), "the baseline needs `openssl` on the PATH")
    };
    let ours = || expect(verify(File::open(&log)?, VerifyOptions::new())?.records == records, "records were lost");
    let (baseline, time) = best_of(openssl, ours)?;
    row(&format!("verify {records} records, against `openssl dgst -sha256`"), baseline, time);
    let open = || Ok(FileStore::new(&log, folder).read(&mut |_| {})?);
    let (baseline, time) = best_of(openssl, open)?;
    row("verify and catalog them, against the same", baseline, time);
    Ok(())
}

fn appends(folder: &Path) -> Result {
    let [.., draft, _] = action(0)?;
    let line = format!("{}\n", draft.clone().chain(None, Timestamp::from_millis(0))?.line());
    let mut file = File::create(folder.join("plain.jsonl"))?;
    let plain =
        || (0..WRITERS * APPENDS_EACH).try_for_each(|_| Ok(file.write_all(line.as_bytes()).and(file.sync_all())?));

    let store = FileStore::new(folder.join("events.jsonl"), folder).with_witness(folder);
    let append = || {
        store.commit(&mut |ledger| {
            let mut commit = Commit::default();
            commit.records.extend(draft.clone().chain(ledger.head(), ledger.now()));
            commit
        })
    };
    let concurrent = || {
        thread::scope(|scope| {
            let spawn = |_| scope.spawn(|| (0..APPENDS_EACH).try_for_each(|_| append()));
            let writers: Vec<_> = (0..WRITERS).map(spawn).collect();
            writers.into_iter().try_for_each(|writer| Ok(writer.join().map_err(|_| "a writer panicked")??))
        })
    };
    let (baseline, time) = best_of(plain, concurrent)?;
    let count = WRITERS * APPENDS_EACH;
    expect(store.verify(VerifyOptions::new())?.records == (ROUNDS * count) as u64, "records were lost")?;
    row(&format!("{count} witnessed starts from {WRITERS} threads, against write and fsync"), baseline, time);
    Ok(())
}

fn write_log(path: &Path, records: u64) -> Result {
    let (mut out, mut head) = (BufWriter::new(File::create(path)?), None);
    for first in (0..records).step_by(5) {
        for (draft, number) in action(first)?.into_iter().zip(first..records) {
            let record = draft.chain(head, Timestamp::from_millis(1_800_000_000_000 + 2000 * number as i64))?;
            writeln!(out, "{}", record.line())?;
            head = Some(record.head());
        }
    }
    Ok(out.into_inner()?.sync_all()?)
}

/// The five records of an approved action.
fn action(number: u64) -> Result<[Draft; 5]> {
    let (task, class): (_, Class) = (format!("task-{number}"), "communicate.email.external".parse()?);
    let (key, hash, cost) = (format!("{task}:send").parse()?, Digest::of(&task), Money::from_micros(20_000));
    let summary = format!("Send reminder {number} about the \"€1,200\" deposit");
    let mut declared = Declaration::new(class.clone(), key);
    (declared.summary, declared.payload_hash) = (Some(summary.clone()), Some(hash));
    let step = |actor: &str, event: Event| -> Result<Draft> {
        Ok(Draft::new(actor.parse()?, event).task(task.parse()?).action_key(declared.idempotency_key.clone()))
    };
    let requested = Requested::default().class(class.clone()).est_cost_usd(cost).payload_hash(hash).summary(summary);
    let granted = Granted::default().class(class.clone()).est_cost_usd(cost).payload_hash(hash).token_sha256(hash);
    let started = Started::default().class(class.clone()).est_cost_usd(cost).payload_hash(hash).token_sha256(hash);
    Ok([
        Draft::new("agent:bot".parse()?, Registered::default().actions(vec![declared.clone()])).task(task.parse()?),
        step("agent:bot", requested.into())?,
        step("human:alice", granted.into())?,
        step("agent:bot", started.into())?,
        step("agent:bot", Completed::default().class(class).into())?,
    ])
}

/// The shortest wall time of each, taken in turns so that both meet the same noise.
fn best_of(mut baseline: impl FnMut() -> Result, mut ours: impl FnMut() -> Result) -> Result<(Duration, Duration)> {
    let time = |work: &mut dyn FnMut() -> Result| {
        let start = Instant::now();
        work().map(|()| start.elapsed())
    };
    (0..ROUNDS).try_fold((Duration::MAX, Duration::MAX), |best, _| {
        Ok((best.0.min(time(&mut baseline)?), best.1.min(time(&mut ours)?)))
    })
}

fn row(work: &str, baseline: Duration, ours: Duration) {
    let ratio = ours.div_duration_f64(baseline);
    println!("| {work} | {} ms | {} ms | {ratio:.2}x |", baseline.as_millis(), ours.as_millis());
}

fn expect(holds: bool, otherwise: &str) -> Result {
    if holds { Ok(()) } else { Err(otherwise.into()) }
}
