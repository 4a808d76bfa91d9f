//! Durable commits a second, beside a bare loop of single-row commits on the same private cluster.
#![allow(clippy::unwrap_used)]

use std::{
    sync::atomic::{AtomicU64, Ordering},
    thread,
    time::{Duration, Instant},
};

use approval_log::{
    Store, Topic, VerifyOptions,
    suite::{chained, look, model, request},
};
use approval_postgres::{PostgresStore, testing::Cluster};
use tokio_postgres::NoTls;

const ROUNDS: usize = 7;
const ROUND: Duration = Duration::from_millis(500);
const RECORDS: usize = 100_000;

fn main() {
    let (cluster, state) = (Cluster::start(), tempfile::tempdir().unwrap());
    let connect = || PostgresStore::connect(&cluster.url()).unwrap();
    let log = model::generate(None, RECORDS);
    let import = seconds(|| connect().import(log.iter().cloned().map(Ok), []).unwrap());
    let verify = seconds(|| connect().verify(VerifyOptions::new()).unwrap());
    let load = seconds(|| look(&connect().verifying(), |ledger| Ok(ledger.head())).unwrap());
    cluster.sql("CREATE TABLE bare (seq bigserial PRIMARY KEY, line text NOT NULL)").unwrap();
    cluster.sql("CHECKPOINT").unwrap();

    println!("| work | baseline | ours | ratio |\n|---|---|---|---|");
    let holder = || connect().verifying().with_witness(state.path());
    for (work, stores, writers) in [
        ("1 writer", vec![connect()], 1),
        ("1 writer, verifying and witnessed", vec![holder()], 1),
        ("16 writers", vec![connect()], 16),
        ("16 writers, verifying and witnessed", vec![holder()], 16),
        ("3 stores of 16 writers, verifying and witnessed", vec![holder(), holder(), holder()], 48),
    ] {
        stores.iter().for_each(append_one);
        // Each round measures both, so that a change in the machine's load falls on both.
        let mut rounds = [(); ROUNDS].map(|()| (bare_loop(&cluster.url(), log[1].line()), ours(&stores, writers)));
        rounds.sort_by(|left, right| (left.1 / left.0).total_cmp(&(right.1 / right.0)));
        let (baseline, ours) = rounds[ROUNDS / 2];
        println!("| PostgreSQL commits, {work} | {baseline:.0}/s | {ours:.0}/s | {:.2} |", ours / baseline);
    }
    println!("\n{RECORDS} records: import {import:.2} s, verify {verify:.2} s, a verifying store's start {load:.2} s");
}

/// One connection, one prepared INSERT, each its own transaction.
fn bare_loop(url: &str, line: &str) -> f64 {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
        let (client, connection) = tokio_postgres::connect(url, NoTls).await.unwrap();
        tokio::spawn(connection);
        let insert = client.prepare("INSERT INTO bare (line) VALUES ($1)").await.unwrap();
        let (began, mut commits) = (Instant::now(), 0.0);
        while began.elapsed() < ROUND {
            client.execute(&insert, &[&line]).await.unwrap();
            commits += 1.0;
        }
        commits / began.elapsed().as_secs_f64()
    })
}

fn ours(stores: &[PostgresStore], writers: usize) -> f64 {
    let (began, commits) = (Instant::now(), AtomicU64::new(0));
    thread::scope(|scope| {
        for store in stores.iter().cycle().take(writers) {
            scope.spawn(|| {
                while began.elapsed() < ROUND {
                    append_one(store);
                    commits.fetch_add(1, Ordering::Relaxed);
                }
            });
        }
    });
    commits.into_inner() as f64 / began.elapsed().as_secs_f64()
}

/// Looks up a new action and files its request, as a gate would.
fn append_one(store: &PostgresStore) {
    let committed = store.commit(&mut |ledger| {
        let key = format!("action {}", ledger.head().unwrap().seq);
        assert!(ledger.find(&Topic::Action(key.parse().unwrap()), u64::MAX, usize::MAX).unwrap().is_empty());
        chained(ledger, &[request(&key)])
    });
    committed.unwrap();
}

fn seconds<T>(work: impl FnOnce() -> T) -> f64 {
    let began = Instant::now();
    work();
    began.elapsed().as_secs_f64()
}
