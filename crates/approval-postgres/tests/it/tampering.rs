//! What a store notices when the tables of its test cluster are edited behind its back.

use std::{fs, time::Duration};

use approval_log::{
    Commit, Digest, Record, Status, Store, StoreError, Timestamp, Topic, VerifyOptions,
    suite::{append, look, model, records, request, resolves, start},
};
use approval_postgres::{PostgresStore, testing::Cluster};

use crate::{connect, write};

fn find(store: &PostgresStore, key: &str) -> Result<Vec<Record>, StoreError> {
    look(store, |ledger| ledger.find(&Topic::Action(key.parse().unwrap()), u64::MAX, 9))
}

#[test]
#[ignore = "needs PostgreSQL"]
fn emptied_lookup_tables_hide_nothing_from_a_verifying_store() {
    let (cluster, log) = (Cluster::start(), model::generate(None, 1200));
    let (plain, running) = (connect(&cluster), connect(&cluster).verifying());
    write(&running, &log[..100]).unwrap();
    write(&plain, &log[100..1199]).unwrap();
    cluster.sql("TRUNCATE approval.topics, approval.open_actions, approval.charges, approval.charge_sums").unwrap();
    assert_eq!(find(&plain, "k1").unwrap(), []);
    write(&running, &log[1199..]).unwrap();
    for store in [running, connect(&cluster).verifying()] {
        store.read(&mut |ledger| model::assert_describes(ledger, &log)).unwrap();
    }
    assert_eq!(plain.reindex().unwrap(), log.last().map(Record::head));
    plain.read(&mut |ledger| model::assert_describes(ledger, &log)).unwrap();
}

#[test]
#[ignore = "needs PostgreSQL"]
fn an_edited_row_is_refused_when_it_is_read() {
    let cluster = Cluster::start();
    let store = connect(&cluster);
    append(&store, &[request("a"), request("b"), request("c"), request("d")]).unwrap();
    let mut commit = Some(Commit::default());
    commit.as_mut().unwrap().payloads.push(b"[1]".into());
    store.commit(&mut |_| commit.take().unwrap()).unwrap();
    cluster.tamper(
        "UPDATE approval.records SET line = replace(line, 'alice', 'mallory') WHERE seq = 2;
         DELETE FROM approval.records WHERE seq = 3;
         UPDATE approval.topics SET seq = 4
             WHERE seq = 1 AND topic NOT IN (SELECT topic FROM approval.topics WHERE seq = 4);
         UPDATE approval.payloads SET bytes = '[2]'",
    );
    assert!(find(&store, "a").unwrap_err().to_string().contains("approval reindex"));
    assert!(matches!(find(&store, "b"), Err(StoreError::Corrupt { line: 2, .. })));
    assert!(matches!(find(&store, "c"), Err(StoreError::Corrupt { line: 3, .. })));
    assert!(matches!(look(&store, |it| it.payload(&Digest::of("[1]"))), Err(StoreError::PayloadChanged(_))));
    assert!(matches!(find(&connect(&cluster).verifying(), "d"), Err(StoreError::Corrupt { line: 2, .. })));
    assert!(matches!(store.reindex(), Err(StoreError::Corrupt { line: 2, .. })));
    let verdict = store.verify(VerifyOptions::new()).unwrap();
    assert_eq!((verdict.status, verdict.line, verdict.reason), (Status::Corrupt, Some(2), Some("hash-mismatch")));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_well_hashed_substitute_is_refused() {
    let cluster = Cluster::start();
    let store = connect(&cluster).verifying();
    append(&store, &[start("a")]).unwrap();
    // Enough to push the start out of the store's memory.
    for _ in 0..20 {
        append(&store, &[request("b").channel("x".repeat(1_000_000))]).unwrap();
    }
    let forged = request("a").chain(None, Timestamp::from_millis(0)).unwrap();
    cluster.tamper(&format!("UPDATE approval.records SET line = '{}' WHERE seq = 1", forged.line()));
    assert!(matches!(find(&store, "a"), Err(StoreError::Corrupt { line: 1, .. })));
    assert!(matches!(find(&connect(&cluster).verifying(), "a"), Err(StoreError::Corrupt { line: 2, .. })));
    assert!(matches!(look(&connect(&cluster), |it| it.range(1, 1)), Err(StoreError::Corrupt { line: 2, .. })));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_cut_or_forked_log_is_refused_until_it_is_accepted() {
    let (cluster, state) = (Cluster::start(), tempfile::tempdir().unwrap());
    let witnessed = || connect(&cluster).with_witness(state.path().join("new"));
    let (plain, verifying) = (connect(&cluster), connect(&cluster).verifying());
    append(&plain, &[request("a"), start("a")]).unwrap();
    // Reading is enough to remember what another machine wrote.
    for store in [&verifying, &witnessed()] {
        records(store).unwrap();
    }
    assert!(resolves(&mut plain.changed(1), Duration::from_secs(30)));
    let mut changed = plain.changed(2);
    assert!(!resolves(&mut changed, Duration::from_millis(50)));
    cluster.tamper("DELETE FROM approval.records WHERE seq = 2; NOTIFY approval");
    assert!(resolves(&mut changed, Duration::from_secs(30)));
    connect(&cluster).reindex().unwrap();

    for _ in 0..3 {
        for store in [&plain, &verifying, &witnessed(), &witnessed().verifying()] {
            assert!(matches!(append(store, &[start("a")]), Err(StoreError::RolledBack { witnessed: 2 })));
            assert_eq!(store.verify(VerifyOptions::new()).unwrap().reason, Some("head-mismatch"));
        }
        append(&connect(&cluster), &[request("b")]).unwrap();
    }
    for store in [&plain, &verifying, &witnessed()] {
        assert_eq!((store.accept_head().unwrap(), store.accept_head().unwrap()), (true, false));
        append(store, &[request("c")]).unwrap();
    }
    assert_eq!(records(&witnessed().verifying()).unwrap().len(), 7);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn only_a_start_fails_for_want_of_a_witness() {
    let (cluster, state) = (Cluster::start(), tempfile::tempdir().unwrap());
    fs::write(state.path().join("file"), "").unwrap();
    let store = connect(&cluster).with_witness(state.path().join("file/witness"));
    append(&store, &[request("a")]).unwrap();
    assert!(matches!(append(&store, &[start("a")]), Err(StoreError::WriteFailed { .. })));
}
