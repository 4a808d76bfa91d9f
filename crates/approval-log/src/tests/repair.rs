use std::fs;

use super::Site;
use crate::{
    Repair, Status, StoreError, VerifyOptions,
    suite::{append, records, request},
};

#[test]
fn a_torn_tail_is_set_aside_with_its_bytes() {
    let (site, _) = Site::started();
    let store = site.store();
    for tail in [b"{\"cut".to_vec(), vec![0; 456], vec![0; 2 << 20]] {
        let clean = site.bytes();
        site.add(&tail);
        assert!(matches!(append(&store, &[request("b")]), Err(StoreError::TornTail)));
        let shown = records(&store.tolerant()).unwrap();
        let repair = site.store().repair(false).unwrap();
        assert_eq!(fs::read(repair.set_aside.unwrap()).unwrap(), tail);
        assert_eq!((site.bytes(), repair.head), (clean, shown.last().map(|record| record.head())));
        append(&store, &[request("b")]).unwrap();
    }
}

#[test]
fn a_record_that_lost_only_its_newline_is_kept() {
    let (site, _) = Site::started();
    let whole = site.bytes();
    site.overwrite(whole.trim_ascii_end());
    assert!(matches!(records(&site.store()), Err(StoreError::TornTail)));
    assert!(site.store().repair(false).unwrap().completed_line);
    assert_eq!(site.bytes(), whole);
}

#[test]
fn a_restored_log_is_accepted_only_on_request() {
    let (site, before) = Site::started();
    let store = site.store();
    records(&store).unwrap();
    let cut = site.bytes()[..before.len() + 9].to_vec();
    site.overwrite(&cut);
    assert!(matches!(store.repair(false), Err(StoreError::RolledBack { witnessed: 2 })));
    assert_eq!((site.bytes(), records(&store.tolerant()).unwrap().len()), (cut, 1));
    let repair = store.repair(true).unwrap();
    assert!(repair.accepted_head && repair.torn_bytes == 9);
    assert_eq!(site.store().verify(VerifyOptions::new()).unwrap().status, Status::Clean);
    append(&store, &[request("b")]).unwrap();
}

#[test]
fn a_ruined_witness_stops_the_gate_until_a_human_replaces_it() {
    let (site, before) = Site::started();
    fs::write(site.witness(), "").unwrap();
    assert!(matches!(records(&site.store()), Err(crate::StoreError::WitnessDamaged(_))));
    assert!(site.store().verify(VerifyOptions::new()).is_err() && site.store().repair(false).is_err());
    assert!(site.store().repair(true).unwrap().accepted_head);
    records(&site.store()).unwrap();
    site.overwrite(before);
    assert!(matches!(records(&site.store()), Err(StoreError::RolledBack { .. })));
}

#[test]
fn a_healthy_or_corrupt_log_is_left_alone() {
    let (site, _) = Site::started();
    let repair = site.store().repair(true).unwrap();
    assert_eq!(repair, Repair { head: repair.head, ..Repair::default() });
    site.add("junk\n{\"cut");
    let corrupt = site.bytes();
    assert!(matches!(site.store().repair(true), Err(StoreError::Corrupt { line: 3, .. })));
    assert!(matches!(records(&site.store().tolerant()), Err(StoreError::Corrupt { .. })));
    assert_eq!(site.bytes(), corrupt);
}

#[test]
fn a_tolerant_store_writes_nothing() {
    let store = Site::new().store().tolerant();
    assert!(matches!(append(&store, &[request("a")]), Err(StoreError::Unwritable(_))));
    assert!(matches!(store.repair(true), Err(StoreError::Unwritable(_))));
}
