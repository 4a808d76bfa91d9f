use std::{panic, sync::Barrier, thread, time::Duration};

use super::{Subject, append, chained, look, model, records, request, resolves, start};
use crate::{Clock, Commit, Digest, Head, MAX_PAYLOAD_BYTES, StoreError, Topic};

pub fn a_new_log_is_empty(subject: &Subject<'_>) {
    let store = (subject.open)();
    store.commit(&mut |_| Commit::default()).unwrap();
    store.read(&mut |ledger| model::assert_describes(ledger, &[])).unwrap();
}

pub fn time_is_the_clocks_and_fixed_for_a_view(subject: &Subject<'_>) {
    let before = subject.clock.now();
    let now = look(&*(subject.open)(), |ledger| {
        subject.clock.advance(Duration::from_secs(1));
        Ok(ledger.now())
    });
    assert_eq!(now.unwrap(), before);
}

pub fn lookups_agree_with_a_scan_of_the_log(subject: &Subject<'_>) {
    let stores = [(subject.open)(), (subject.open)()];
    let (log, mut written) = (model::generate(None, 500), 0);
    for (turn, size) in [1, 2, 60, 1, 1, 135, 300].into_iter().enumerate() {
        let committed = stores[turn % 2].commit(&mut |ledger| {
            model::assert_describes(ledger, &log[..written]);
            Commit { records: log[written..written + size].to_vec(), ..Commit::default() }
        });
        committed.unwrap();
        written += size;
    }
    for store in stores.into_iter().chain([(subject.open)()]) {
        store.read(&mut |ledger| model::assert_describes(ledger, &log)).unwrap();
    }
}

pub fn a_commit_that_breaks_the_chain_leaves_nothing(subject: &Subject<'_>) {
    let (store, log) = ((subject.open)(), model::generate(None, 4));
    store.commit(&mut |_| Commit { records: log[..1].to_vec(), ..Commit::default() }).unwrap();
    let fork = model::generate(Some(Head { seq: 1, hash: Digest::of("another") }), 1);
    for records in [log[..1].to_vec(), log[2..].to_vec(), fork, vec![log[1].clone(), log[3].clone()]] {
        let commit = || Commit { records: records.clone(), payloads: vec![b"{}".into()], ..Commit::default() };
        assert!(matches!(store.commit(&mut |_| commit()), Err(StoreError::Unwritable(_))));
        store.read(&mut |ledger| model::assert_describes(ledger, &log[..1])).unwrap();
        assert_eq!(look(&*store, |ledger| ledger.payload(&Digest::of("{}"))).unwrap(), None);
    }
}

pub fn payloads_are_kept_until_pruned(subject: &Subject<'_>) {
    let store = (subject.open)();
    let stored = |text: &str| look(&*(subject.open)(), |ledger| ledger.payload(&Digest::of(text))).unwrap();
    for _ in 0..2 {
        store.commit(&mut |_| Commit { payloads: vec![b"[1]".into(), b"[2]".into()], ..Commit::default() }).unwrap();
    }
    assert_eq!(stored("[1]").unwrap(), b"[1]");
    let pruned = [Digest::of("[1]"), Digest::of("never stored")];
    store.commit(&mut |ledger| Commit { pruned: pruned.into(), ..chained(ledger, &[request("a")]) }).unwrap();
    assert_eq!((stored("[1]"), stored("[2]")), (None, Some(b"[2]".into())));
}

pub fn an_oversized_payload_is_refused(subject: &Subject<'_>) {
    let store = (subject.open)();
    let put = |size| store.commit(&mut |_| Commit { payloads: vec![vec![b'1'; size]], ..Commit::default() });
    assert!(put(MAX_PAYLOAD_BYTES + 1).unwrap_err().to_string().contains("16 MiB"));
    put(MAX_PAYLOAD_BYTES).unwrap();
    let hash = Digest::of(vec![b'1'; MAX_PAYLOAD_BYTES]);
    assert!(look(&*store, |ledger| ledger.payload(&hash)).unwrap().is_some());
}

pub fn concurrent_writers_all_succeed(subject: &Subject<'_>) {
    let stores = [(subject.open)(), (subject.open)(), (subject.open)()];
    thread::scope(|scope| {
        for (writer, store) in stores.iter().cycle().take(24).enumerate() {
            scope.spawn(move || {
                for round in 0..5 {
                    let key = format!("{writer}:{round}");
                    append(&**store, &[request(&key), start(&key)]).unwrap();
                    let topic = Topic::Action(key.parse().unwrap());
                    let found = look(&**store, |ledger| ledger.find(&topic, u64::MAX, 9)).unwrap();
                    assert_eq!(found.iter().map(|record| found[0].seq() - record.seq()).collect::<Vec<_>>(), [0, 1]);
                }
            });
        }
    });
    assert_eq!(records(&*(subject.open)()).unwrap().len(), 24 * 5 * 2);
}

pub fn of_many_claimants_one_wins(subject: &Subject<'_>) {
    let (stores, barrier) = ([(subject.open)(), (subject.open)()], Barrier::new(16));
    let topic = Topic::Action("prize".parse().unwrap());
    thread::scope(|scope| {
        for store in stores.iter().cycle().take(16) {
            scope.spawn(|| {
                barrier.wait();
                let committed = store.commit(&mut |ledger| {
                    let is_free = ledger.find(&topic, u64::MAX, 1).unwrap().is_empty();
                    thread::sleep(Duration::from_millis(2));
                    if is_free { chained(ledger, &[start("prize")]) } else { Commit::default() }
                });
                committed.unwrap();
            });
        }
    });
    assert_eq!(records(&*(subject.open)()).unwrap().len(), 1);
}

pub fn a_panic_in_a_closure_harms_nobody_else(subject: &Subject<'_>) {
    let store = (subject.open)();
    let fail = || -> Commit { panic::resume_unwind(Box::new("on purpose")) };
    thread::scope(|scope| {
        let writers: Vec<_> = (0..8)
            .map(|_| (scope.spawn(|| append(&*store, &[request("a")])), scope.spawn(|| store.commit(&mut |_| fail()))))
            .collect();
        for (good, bad) in writers {
            good.join().unwrap().unwrap();
            assert!(bad.join().is_err());
        }
        assert!(scope.spawn(|| store.read(&mut |_| drop(fail()))).join().is_err());
    });
    assert_eq!(records(&*store).unwrap().len(), 8);
}

pub fn waiters_wake_for_commits_and_not_for_reads(subject: &Subject<'_>) {
    let (store, other) = ((subject.open)(), (subject.open)());
    let (long, short) = (Duration::from_secs(30), Duration::from_millis(100));
    append(&*store, &[request("a")]).unwrap();
    assert!(resolves(&mut store.changed(0), long), "the log already holds more");
    for (seen, writer) in [(1, &other), (2, &store)] {
        records(&*store).unwrap();
        let mut changed = store.changed(seen);
        assert!(!resolves(&mut changed, short));
        records(&**writer).unwrap();
        assert!(!resolves(&mut changed, short));
        append(&**writer, &[request("b")]).unwrap();
        assert!(resolves(&mut changed, long));
    }
}
