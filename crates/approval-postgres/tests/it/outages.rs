use std::{net::TcpListener, sync::Arc, thread, time::Duration};

use approval_log::{
    Commit, Record, Store, StoreError, Topic,
    suite::{self, append, chained, look, model, records, request, resolves, start},
};
use approval_postgres::{
    PostgresStore,
    testing::{Cluster, PASSWORD},
};

use crate::{
    connect,
    proxy::{Fault, Proxy},
};

/// Ends the word, so that READ COMMITTED does not match.
const COMMIT: &str = "COMMIT\0";

fn through(proxy: &Proxy, verifying: bool) -> PostgresStore {
    let store = PostgresStore::connect(&proxy.url).unwrap().with_patience(Duration::from_secs(6));
    if verifying { store.verifying() } else { store }
}

/// Starts the action unless it has started. Returns whether this caller may act, and how often it decided.
fn claim(store: &PostgresStore, key: &str) -> Result<(bool, u32), StoreError> {
    let (mut won, mut decisions) = (false, 0);
    store.commit(&mut |ledger| {
        decisions += 1;
        won = ledger.find(&Topic::Action(key.parse().unwrap()), u64::MAX, 1).is_ok_and(|found| found.is_empty());
        if won { chained(ledger, &[start(key)]) } else { Commit::default() }
    })?;
    Ok((won, decisions))
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_commit_whose_connection_drops_is_written_once() {
    let cluster = Cluster::start();
    let proxy = Proxy::before(&cluster);
    let faults = [(Fault::LoseRequest, 2), (Fault::LoseAnswer, 1), (Fault::DeliverLate, 1), (Fault::GoSilent, 2)];
    for verifying in [false, true] {
        let store = through(&proxy, verifying);
        for (fault, decisions) in faults {
            proxy.fail_at(COMMIT, fault, || {});
            assert_eq!(claim(&store, &format!("{fault:?} {verifying}")).unwrap(), (true, decisions), "{fault:?}");
            assert!(proxy.has_failed());
        }
        let log = records(&connect(&cluster)).unwrap();
        assert_eq!(log.len(), if verifying { 8 } else { 4 });
        store.read(&mut |ledger| model::assert_describes(ledger, &log)).unwrap();
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn another_gates_identical_start_is_not_taken_for_ones_own() {
    let (cluster, clock) = (Cluster::start(), suite::clock());
    let proxy = Proxy::before(&cluster);
    let (store, rival) = (through(&proxy, true).with_clock(clock.clone()), connect(&cluster).with_clock(clock));
    proxy.fail_at(COMMIT, Fault::LoseRequest, move || assert_eq!(claim(&rival, "prize").unwrap(), (true, 1)));
    assert_eq!(claim(&store, "prize").unwrap(), (false, 2));
    assert_eq!(records(&store).unwrap().len(), 1);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_lookup_that_loses_its_connection_does_not_fail_the_call() {
    let cluster = Cluster::start();
    let proxy = Proxy::before(&cluster);
    let (store, other) = (through(&proxy, false), connect(&cluster));
    proxy.fail_at("FROM approval.topics\n", Fault::LoseRequest, || {});
    assert_eq!(claim(&store, "a").unwrap(), (true, 2));

    let log = records(&store).unwrap();
    proxy.fail_at("approval.open_actions\n", Fault::LoseRequest, || {});
    assert_eq!(look(&store, |ledger| ledger.open_actions()).unwrap(), ["a".parse().unwrap()]);
    assert!(proxy.has_failed());

    proxy.fail_at("FROM approval.topics\n", Fault::LoseRequest, move || append(&other, &[request("a")]).unwrap());
    let read = store.read(&mut |ledger| {
        assert_eq!(ledger.find(&Topic::Action("a".parse().unwrap()), u64::MAX, 9).unwrap(), log);
        assert!(matches!(ledger.open_actions(), Err(StoreError::Unreachable(_))), "it would be of a later log");
    });
    read.unwrap();
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_commit_that_cannot_be_looked_up_is_reported_as_unknown() {
    let cluster = Arc::new(Cluster::start());
    let (proxy, doomed) = (Proxy::before(&cluster), cluster.clone());
    let store = through(&proxy, true);
    proxy.fail_at(COMMIT, Fault::LoseAnswer, move || doomed.stop());
    assert!(claim(&store, "a").unwrap_err().to_string().contains("may or may not"));
    cluster.resume();
    assert_eq!(claim(&store, "a").unwrap(), (false, 1));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_commit_that_is_found_again_counts_only_once_a_standby_has_it() {
    let cluster = Arc::new(Cluster::start());
    let (proxy, primary) = (Proxy::before(&cluster), cluster.clone());
    let store = through(&proxy, true);
    proxy.fail_at(COMMIT, Fault::LoseAnswer, move || {
        primary.configure("synchronous_standby_names = 'absent'");
        primary.restart();
    });
    assert!(claim(&store, "a").unwrap_err().to_string().contains("may or may not"));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_standby_that_lacks_the_last_commits_is_refused() {
    let (cluster, state) = (Cluster::start(), tempfile::tempdir().unwrap());
    let witnessed = || connect(&cluster).with_witness(state.path()).with_home(state.path().join("events.jsonl"));
    let running = connect(&cluster);
    append(&running, &[request("b")]).unwrap();
    cluster.make_lagging_standby();
    assert!(claim(&witnessed(), "a").unwrap().0);
    records(&running).unwrap();
    cluster.fail_over();
    for _ in 0..2 {
        for store in [&running, &witnessed(), &witnessed().verifying()] {
            assert!(matches!(claim(store, "a"), Err(StoreError::RolledBack { witnessed: 2 })));
        }
        // A machine that saw nothing writes on, and the log is then long enough, and still not the same.
        append(&connect(&cluster), &[request("c")]).unwrap();
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn writers_ride_out_a_restart_and_a_crash() {
    let cluster = Cluster::start();
    let stores = [connect(&cluster), connect(&cluster).verifying()];
    let back = std::sync::OnceLock::new();
    let acknowledged: usize = thread::scope(|scope| {
        let write = |(writer, store)| {
            let keys = (0..).take_while(|_| back.get().is_none()).map(move |round| format!("{writer}:{round}"));
            scope.spawn(move || keys.inspect(|key| assert!(claim(store, key).unwrap().0)).count())
        };
        let writers: Vec<_> = stores.iter().cycle().take(8).enumerate().map(write).collect();
        for stop in [Cluster::stop, Cluster::crash] {
            thread::sleep(Duration::from_millis(300));
            stop(&cluster);
            cluster.resume();
        }
        back.set(()).unwrap();
        writers.into_iter().map(|writer| writer.join().unwrap()).sum()
    });
    let log = records(&connect(&cluster)).unwrap();
    let keys: std::collections::HashSet<_> = log.iter().map(Record::action_key).collect();
    assert!(acknowledged >= 8);
    assert_eq!((log.len(), keys.len()), (acknowledged, acknowledged));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_waiter_hears_of_commits_by_notification_across_a_restart() {
    let cluster = Cluster::start();
    // So patient that it would look unasked only after half an hour.
    let (waiter, writer) = (connect(&cluster).with_patience(Duration::from_secs(3600)), connect(&cluster));
    let (short, long) = (Duration::from_millis(600), Duration::from_secs(30));
    let mut changed = waiter.changed(0);
    assert!(!resolves(&mut changed, short));
    cluster.restart();
    append(&writer, &[request("a")]).unwrap();
    assert!(resolves(&mut changed, long));

    let mut changed = waiter.changed(1);
    cluster.sql("NOTIFY approval, '99'").unwrap();
    assert!(!resolves(&mut changed, short));
    append(&writer, &[request("b")]).unwrap();
    assert!(resolves(&mut changed, long));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_process_is_present_across_a_restart_and_until_it_is_killed() {
    if let Ok(url) = std::env::var(suite::HOLDER) {
        return suite::stay_present(&PostgresStore::connect(&url).unwrap());
    }
    let cluster = Cluster::start();
    let (holder, store) =
        (suite::Holder::start(cluster.url()), connect(&cluster).with_patience(Duration::from_secs(3)));
    let id = holder.id.clone();
    assert!(store.is_present(&id).unwrap());
    cluster.stop();
    assert!(matches!(store.is_present(&id), Err(StoreError::Unreachable(_))), "an outage is not an absence");
    assert!(matches!(store.presence(), Err(StoreError::Unreachable(_))));
    cluster.resume();
    suite::await_presence(&store, &id, true);
    drop(holder);
    suite::await_presence(&store, &id, false);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn an_absent_database_refuses_everybody_without_the_password() {
    let cluster = Cluster::start();
    let store = connect(&cluster).with_patience(Duration::from_secs(1));
    let wrong = PostgresStore::connect(&cluster.url().replace(PASSWORD, &format!("{PASSWORD}2"))).unwrap_err();
    assert!(wrong.to_string().contains("password authentication failed"), "{wrong}");
    cluster.stop();
    let mut errors = vec![PostgresStore::connect(&cluster.url()).unwrap_err(), records(&store).unwrap_err()];
    thread::scope(|scope| {
        let writers: Vec<_> = (0..20).map(|_| scope.spawn(|| claim(&store, "a").unwrap_err())).collect();
        errors.extend(writers.into_iter().map(|writer| writer.join().unwrap()));
    });
    let place = format!("cannot reach the database at 127.0.0.1:{}/postgres", cluster.port());
    assert!(errors.iter().all(|error| matches!(error, StoreError::Unreachable(why) if why.contains(&place))));
    assert!(!format!("{errors:?} {wrong:?} {store:?} {store}").contains(PASSWORD));
    cluster.resume();
    assert_eq!(claim(&store, "a").unwrap(), (true, 1));
}

#[test]
fn a_server_that_never_answers_is_given_up_on() {
    let mute = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("{}?connect_timeout=1", Cluster::url_at(mute.local_addr().unwrap().port()));
    let error = PostgresStore::connect(&url).unwrap_err();
    assert!(error.to_string().contains("no answer within 1s"), "{error}");
}
