//! Fails and cuts each write and sync in turn, and checks what is left.

use std::{
    cell::{Cell, RefCell},
    fs, io,
    sync::atomic::Ordering,
    thread,
};

use crate::{
    Commit, Digest, FileStore, Status, Store, StoreError, VerifyOptions,
    suite::{append, chained, look, records, request, start},
    tests::Site,
};

#[derive(Debug, Clone, Copy, PartialEq)]
enum Fault {
    /// One step fails.
    Error,
    /// One step fails; a write takes this many quarters of its bytes first.
    Cut(usize),
    /// A write is cut, and no later one finds room.
    FullDisk,
    /// A write is cut, and nothing later happens at all, rollback included.
    Crash(usize),
}

const FAULTS: [Fault; 7] =
    [Fault::Error, Fault::Cut(1), Fault::Cut(3), Fault::FullDisk, Fault::Crash(0), Fault::Crash(1), Fault::Crash(3)];

thread_local! {
    static PLAN: Cell<Option<(Fault, usize)>> = const { Cell::new(None) };
    static STEPS: RefCell<Vec<&'static str>> = const { RefCell::new(Vec::new()) };
}

/// Counts a step, and gives the planned fault once it has begun, with whether it begins here.
fn due(name: &'static str) -> Option<(Fault, bool)> {
    let before = STEPS.with_borrow_mut(|steps| {
        steps.push(name);
        steps.len() - 1
    });
    PLAN.get().filter(|&(_, at)| before >= at).map(|(fault, at)| (fault, before == at))
}

pub(super) fn step(name: &'static str) -> io::Result<()> {
    match due(name) {
        Some((_, true) | (Fault::Crash(_), _)) => Err(io::Error::other("injected")),
        _ => Ok(()),
    }
}

pub(super) fn room_for(len: usize) -> io::Result<usize> {
    match due("write") {
        Some((Fault::Cut(quarters) | Fault::Crash(quarters), true)) => Ok(len * quarters / 4),
        Some((Fault::FullDisk, true)) => Ok(len / 3),
        Some((Fault::FullDisk, false)) => Err(io::ErrorKind::StorageFull.into()),
        Some((Fault::Error, true) | (Fault::Crash(_), false)) => Err(io::Error::other("injected")),
        _ => Ok(len),
    }
}

/// Runs `work` under a plan, and gives the steps that it took too.
fn under<T>(plan: Option<(Fault, usize)>, work: impl FnOnce() -> T) -> (T, Vec<&'static str>) {
    STEPS.take();
    PLAN.set(plan);
    let outcome = work();
    PLAN.set(None);
    (outcome, STEPS.take())
}

/// Calls `trial` with every fault at every step, until it says that the plan was never reached.
fn each_plan(trial: impl Fn(Fault, usize) -> bool) {
    for fault in FAULTS {
        assert!((0..).take_while(|&at| trial(fault, at)).count() >= 3, "{fault:?} was hardly tried");
    }
}

fn spend(store: &FileStore) -> Result<(), StoreError> {
    store.commit(&mut |ledger| Commit { payloads: vec![b"{}".into()], ..chained(ledger, &[request("b"), start("b")]) })
}

#[test]
fn everything_is_synced_in_order_before_a_start_is_acknowledged() {
    let site = Site::new();
    let store = site.store();
    let (file, folder) = ("write sync rename sync-folder", "mkdir sync-folder");
    let (payload, log) = (format!("{folder} {file}"), "open sync-folder write sync");
    let first = under(None, || spend(&store).unwrap()).1;
    assert_eq!(first.join(" "), format!("{payload} {log} {folder} {folder} {file}"));
    assert_eq!(under(None, || append(&store, &[start("c")]).unwrap()).1.join(" "), "open write sync write sync");
    assert_eq!(under(None, || append(&store, &[request("d")]).unwrap()).1.join(" "), "open write sync write");
    // Another process syncs the log before it trusts a record, in case the writer died before doing so.
    assert_eq!(under(None, || records(&site.store()).unwrap()).1, ["sync"]);
}

#[test]
fn a_failed_commit_is_rolled_back_and_a_crashed_one_can_be_repaired() {
    for earlier in [0, 1] {
        each_plan(|fault, at| {
            let site = Site::new();
            let store = site.store();
            append(&store, &vec![start("a"); earlier]).unwrap();
            let before = site.bytes();
            let (outcome, steps) = under(Some((fault, at)), || spend(&store));
            let context = format!("{fault:?} at step {at} of {steps:?}");
            assert_eq!(outcome.is_err(), at < steps.len(), "{context}");
            if let Fault::Crash(_) = fault {
                assert!(site.bytes().starts_with(&before), "{context}");
                site.store().repair(false).expect(&context);
            } else if fault == Fault::FullDisk && site.bytes() != before {
                assert!(at + 2 >= steps.len(), "only a witness that cannot be put back keeps the records: {context}");
            } else if outcome.is_err() {
                assert_eq!(site.bytes(), before, "{context}");
            }
            let kept = records(&store).expect(&context).len();
            assert_eq!(site.store().verify(VerifyOptions::new()).unwrap().records, kept as u64, "{context}");
            let payload = look(&store, |ledger| ledger.payload(&Digest::of("{}"))).expect(&context);
            assert!(kept == earlier || payload.is_some(), "{context}");
            spend(&store).expect(&context);
            outcome.is_err()
        });
    }
}

#[test]
fn no_fault_makes_the_witness_forget_an_acknowledged_start() {
    each_plan(|fault, at| {
        let (site, before) = Site::started();
        let (_, steps) = under(Some((fault, at)), || append(&site.store(), &[request("b")]));
        fs::write(site.log(), before).unwrap();
        assert!(matches!(records(&site.store()), Err(StoreError::RolledBack { .. })), "{fault:?} at step {at}");
        at < steps.len()
    });
}

#[test]
fn an_interrupted_repair_loses_no_bytes_and_can_be_run_again() {
    each_plan(|fault, at| {
        let (site, before) = Site::started();
        fs::write(site.log(), [&before[..], b"{\"cut"].concat()).unwrap();
        let (outcome, steps) = under(Some((fault, at)), || site.store().repair(true));
        assert_eq!(outcome.is_err(), at < steps.len());
        site.store().repair(true).unwrap();
        assert_eq!(site.store().verify(VerifyOptions::new()).unwrap().status, Status::Clean);
        let files = fs::read_dir(site.path("log")).unwrap().map(|entry| fs::read(entry.unwrap().path()).unwrap());
        let mut files: Vec<_> = files.collect();
        files.sort();
        assert_eq!(files, [before, b"{\"cut".to_vec()]);
        outcome.is_err()
    });
}

/// Runs `second` as a writer that joins the batch of one who appends a start, and gives the first's outcome too.
fn in_one_batch<T: Send>(store: &FileStore, second: impl Fn() -> T + Sync) -> (Result<(), StoreError>, T) {
    thread::scope(|scope| {
        let mut joiner = None;
        let first = store.commit(&mut |ledger| {
            joiner = Some(scope.spawn(&second));
            while store.arriving.load(Ordering::SeqCst) == 0 {
                thread::yield_now();
            }
            chained(ledger, &[start("b")])
        });
        (first, joiner.unwrap().join().unwrap())
    })
}

#[test]
fn writers_in_a_batch_share_one_sync() {
    let (site, _) = Site::started();
    let store = site.store();
    let (first, (second, steps)) = in_one_batch(&store, || under(None, || append(&store, &[request("c")])));
    first.and(second).unwrap();
    assert_eq!((steps.join(" "), records(&store).unwrap().len()), ("open write sync write sync".into(), 4));
}

#[test]
fn whoever_saw_a_staged_record_fails_with_it() {
    let (site, _) = Site::started();
    let store = site.store();
    let only_look = |ledger: &dyn crate::Ledger| {
        assert_eq!(ledger.range(0, 9).unwrap().len(), 3);
        Commit::default()
    };
    let failing = || under(Some((Fault::Error, 2)), || store.commit(&mut |ledger| only_look(ledger))).0;
    let (first, second) = in_one_batch(&store, failing);
    assert!(matches!((first, second), (Err(StoreError::WriteFailed { .. }), Err(StoreError::WriteFailed { .. }))));
    assert_eq!(look(&store, |ledger| Ok((ledger.open_actions()?.len(), ledger.range(0, 9)?.len()))).unwrap(), (1, 2));
}
