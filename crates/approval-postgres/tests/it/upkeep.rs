use std::{io::Read, iter};

use approval_log::{
    Digest, Record, Status, Store, StoreError, VerifyOptions,
    suite::{look, model, records},
};
use approval_postgres::testing::Cluster;

use crate::{connect, write};

#[test]
#[ignore = "needs PostgreSQL"]
fn an_imported_log_is_exported_byte_for_byte() {
    let (cluster, mut log) = (Cluster::start(), model::generate(None, 4000));
    // Another runtime's spelling of the same record.
    log[7] = Record::from_line(log[7].line().replacen('{', "{ ", 1).as_bytes()).unwrap();
    let store = connect(&cluster);
    let head = store.import(log.iter().cloned().map(Ok), [Ok(b"[1]".to_vec())]).unwrap();

    let mut exported = String::new();
    store.export().unwrap().read_to_string(&mut exported).unwrap();
    assert!(exported == log.iter().flat_map(|record| [record.line(), "\n"]).collect::<String>());
    let verdict = store.verify(VerifyOptions::new()).unwrap();
    assert_eq!((verdict.status, verdict.head, head), (Status::Clean, Some(log[3999].head()), verdict.head));
    store.read(&mut |ledger| model::assert_describes(ledger, &log)).unwrap();
    assert_eq!(look(&store, |ledger| ledger.payload(&Digest::of("[1]"))).unwrap().unwrap(), b"[1]");

    let again = store.import(log.into_iter().map(Ok), []).unwrap_err();
    assert!(again.to_string().contains("already holds 4000 records"), "{again}");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn an_import_that_fails_late_leaves_nothing() {
    let (cluster, log) = (Cluster::start(), model::generate(None, 4000));
    let store = connect(&cluster);
    for last in [Ok(log[0].clone()), Err(StoreError::TornTail)] {
        store.import(log.iter().cloned().map(Ok).chain(iter::once(last)), [Ok(b"[1]".to_vec())]).unwrap_err();
        assert_eq!(records(&store).unwrap(), []);
        assert_eq!(cluster.sql("SELECT count(*) FROM approval.payloads").unwrap(), "0");
    }
    write(&store, &log[..1]).unwrap();
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_lookup_tables_are_the_same_when_records_come_one_by_one() {
    let (cluster, log) = (Cluster::start(), model::generate(None, 400));
    let store = connect(&cluster);
    log.chunks(1).for_each(|record| write(&store, record).unwrap());
    store.read(&mut |ledger| model::assert_describes(ledger, &log)).unwrap();
}
