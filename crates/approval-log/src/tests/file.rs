use std::{fs, os::unix::fs::PermissionsExt, sync::Barrier, thread, time::Duration};

use super::{Site, text};
use crate::{
    Commit, Digest, FileStore, Status, Store, StoreError, VerifyOptions,
    suite::{append, chained, look, model, records, request, resolves, start},
};

fn edited(log: &[u8]) -> String {
    str::from_utf8(log).unwrap().replacen("alice", "alica", 1)
}

#[test]
fn a_missing_log_is_empty_and_a_missing_folder_is_an_error() {
    let site = Site::new();
    assert_eq!(records(&site.store()).unwrap(), []);
    assert_eq!(fs::read_dir(site.path("log")).unwrap().count(), 0);
    let lost = FileStore::new(site.path("nowhere/events.jsonl"), site.path("payloads"));
    assert!(matches!(records(&lost), Err(StoreError::Unreadable { path, .. }) if path == site.path("nowhere")));
}

#[test]
fn payloads_are_private_and_checked() {
    let (site, hash) = (Site::new(), Digest::of("[]"));
    let put = || site.store().commit(&mut |_| Commit { payloads: vec![b"[]".into()], ..Commit::default() }).unwrap();
    let get = || look(&site.store(), |ledger| ledger.payload(&hash));
    put();
    let path = site.path(&format!("payloads/{hash}.json"));
    assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o077, 0);
    fs::write(&path, "{}").unwrap();
    assert!(matches!(get(), Err(StoreError::PayloadChanged(_))));
    put();
    assert_eq!(get().unwrap().unwrap(), b"[]");
}

#[test]
fn a_log_saved_by_an_editor_can_be_read_and_continued() {
    for count in [0, 40] {
        let (site, mut log) = (Site::new(), model::generate(None, count));
        site.add(format!("\u{feff}{}", text(&log).replace('\n', "\r\n")));
        let (store, more) = (site.store(), model::generate(log.last().map(|record| record.head()), 5));
        store.commit(&mut |_| Commit { records: more.clone(), ..Commit::default() }).unwrap();
        log.extend(more);
        for store in [store, site.store()] {
            store.read(&mut |ledger| model::assert_describes(ledger, &log)).unwrap();
        }
    }
}

#[test]
fn an_unchanged_log_is_not_read_again_and_a_grown_one_only_at_its_end() {
    let (site, log) = (Site::new(), model::generate(None, 3000));
    site.add(text(&log[..2999]));
    let (store, passes) = site.counted();
    look(&store, |_| Ok(())).unwrap();
    let whole = passes();
    assert!(whole > 2);
    site.add(text(&log[2999..]));
    append(&store, &[request("a")]).unwrap();
    assert_eq!(look(&store, |ledger| ledger.range(2998, 9)).unwrap().len(), 3);
    assert_eq!(passes(), whole + 1);
}

#[test]
fn an_edit_stops_a_store_that_has_verified_the_log() {
    let (site, _) = Site::started();
    let (store, original) = (site.store(), site.bytes());
    records(&store).unwrap();
    site.overwrite(edited(&original));
    assert!(matches!(append(&store, &[request("b")]), Err(StoreError::Corrupt { line: 1, .. })));
    site.overwrite(original);
    append(&store, &[request("b")]).unwrap();
}

#[test]
fn a_record_swapped_behind_an_append_is_never_shown() {
    let (site, first) = Site::started();
    let store = site.store();
    let log = records(&store).unwrap();
    let swapped = request("z").chain(None, log[0].ts()).unwrap();
    assert_eq!(swapped.line().len() + 1, first.len());
    site.overwrite(text(&[swapped, log[1].clone()]) + &text(&model::generate(Some(log[1].head()), 1)));
    assert!(matches!(records(&store), Err(StoreError::Corrupt { line: 2, .. })));
}

#[test]
fn a_store_remembers_what_it_saw_without_a_witness() {
    let (site, before) = Site::started();
    let store = site.unwitnessed();
    records(&store).unwrap();
    site.overwrite(before);
    assert!(matches!(records(&store), Err(StoreError::RolledBack { witnessed: 2 })));
    append(&site.unwitnessed(), &[request("b"), request("c")]).unwrap();
    assert!(matches!(records(&store), Err(StoreError::RolledBack { witnessed: 2 })));
    assert_eq!(store.verify(VerifyOptions::new()).unwrap().reason, Some("head-mismatch"));
    fs::remove_file(site.log()).unwrap();
    assert!(matches!(records(&store), Err(StoreError::RolledBack { witnessed: 2 })));
}

#[test]
fn the_witness_refuses_a_cut_or_forked_log() {
    let (site, before) = Site::started();
    site.overwrite(before);
    for _ in 0..3 {
        assert!(matches!(append(&site.store(), &[start("a")]), Err(StoreError::RolledBack { witnessed: 2 })));
        assert_eq!(site.store().verify(VerifyOptions::new()).unwrap().reason, Some("head-mismatch"));
        append(&site.unwitnessed(), &[request("fork")]).unwrap();
    }
}

#[test]
fn damage_to_any_byte_of_the_witness_leaves_the_check_in_force() {
    let (site, before) = Site::started();
    site.overwrite(before);
    let note = fs::read(site.witness()).unwrap();
    for at in 0..note.len() {
        let mut damaged = note.clone();
        damaged[at] ^= 1;
        fs::write(site.witness(), damaged).unwrap();
        assert!(matches!(records(&site.store()), Err(StoreError::RolledBack { witnessed: 2 })), "byte {at}");
    }
}

#[test]
fn only_a_start_needs_the_witness_to_be_writable() {
    let site = Site::new();
    fs::write(site.path("state"), "a file where a folder belongs").unwrap();
    append(&site.store(), &[request("a")]).unwrap();
    let before = site.bytes();
    assert!(matches!(append(&site.store(), &[start("a")]), Err(StoreError::WriteFailed { .. })));
    assert_eq!(site.bytes(), before);
}

#[test]
fn a_write_that_ignores_the_lock_fails_the_commit_and_is_kept() {
    let (site, _) = Site::started();
    let outcome = site.store().commit(&mut |ledger| {
        site.add(text(&model::generate(ledger.head(), 1)));
        chained(ledger, &[request("b")])
    });
    assert!(matches!(outcome, Err(StoreError::Disturbed)));
    assert_eq!(records(&site.store()).unwrap().len(), 3);
}

#[test]
fn verification_waits_for_a_write_in_progress() {
    let (site, _) = Site::started();
    let (whole, barrier) = (site.bytes(), Barrier::new(2));
    let write_slowly = |_: &dyn crate::Ledger| {
        site.add("{\"half");
        barrier.wait();
        thread::sleep(Duration::from_millis(100));
        site.overwrite(&whole);
        Commit::default()
    };
    thread::scope(|scope| {
        scope.spawn(|| site.store().commit(&mut |ledger| write_slowly(ledger)));
        barrier.wait();
        assert_eq!(site.store().verify(VerifyOptions::new()).unwrap().status, Status::Clean);
    });
}

#[test]
fn damage_wakes_a_waiter_once() {
    let (site, _) = Site::started();
    let store = site.store();
    records(&store).unwrap();
    let mut changed = store.changed(2);
    assert!(!resolves(&mut changed, Duration::from_millis(50)));
    site.overwrite(edited(&site.bytes()));
    assert!(records(&store).is_err());
    assert!(resolves(&mut changed, Duration::from_secs(30)));
    let (mut wakes, quiet) = (0, Duration::from_millis(100));
    while resolves(&mut store.changed(2), quiet) {
        wakes += 1;
        assert!(wakes < 10 && records(&store).is_err(), "a caller that keeps waiting spins");
    }
}
