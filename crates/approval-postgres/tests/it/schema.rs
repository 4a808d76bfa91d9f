use std::thread;

use approval_log::{
    Store, Timestamp,
    suite::{append, look, model, records, request},
};
use approval_postgres::{PostgresStore, testing::Cluster};

use crate::{connect, write};

#[test]
#[ignore = "needs PostgreSQL"]
fn the_schema_refuses_to_change_a_record() {
    let cluster = Cluster::start();
    let store = connect(&cluster);
    append(&store, &[request("a")]).unwrap();
    for sql in [
        "UPDATE approval.records SET line = line",
        "DELETE FROM approval.records",
        "TRUNCATE approval.records",
        "INSERT INTO approval.records VALUES (1, 0, '') ON CONFLICT (seq) DO UPDATE SET line = ''",
        "SET session_replication_role = replica; DELETE FROM approval.records",
    ] {
        assert!(cluster.sql(sql).is_err_and(|error| error.contains("append-only")), "{sql}");
    }
    assert_eq!(records(&store).unwrap().len(), 1);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn tables_are_created_once_and_newer_ones_are_refused() {
    let cluster = Cluster::start();
    let store = thread::scope(|scope| {
        let stores: Vec<_> = (0..6).map(|_| scope.spawn(|| connect(&cluster))).collect();
        stores.into_iter().map(|store| store.join().unwrap()).collect::<Vec<_>>().remove(0)
    });
    assert_eq!(cluster.sql("UPDATE approval.version SET version = version + 1 RETURNING *").unwrap(), "3");
    for error in [PostgresStore::connect(&cluster.url()).unwrap_err(), append(&store, &[request("a")]).unwrap_err()] {
        assert!(error.to_string().contains("install a newer `approval`"), "{error}");
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_manuals_grants_are_enough_and_cannot_lift_the_refusal() {
    let cluster = Cluster::start();
    connect(&cluster);
    let grants = "CREATE ROLE writer LOGIN PASSWORD 'x';
        GRANT USAGE ON SCHEMA approval TO writer;
        GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA approval TO writer;
        REVOKE UPDATE, DELETE ON approval.records FROM writer;
        REVOKE INSERT, UPDATE, DELETE ON approval.version FROM writer;";
    cluster.sql(grants).unwrap();
    let store = PostgresStore::connect(&format!("postgres://writer:x@127.0.0.1:{}/postgres", cluster.port())).unwrap();
    let log = model::generate(None, 60);
    write(&store, &log).unwrap();
    store.reindex().unwrap();
    store.read(&mut |ledger| model::assert_describes(ledger, &log)).unwrap();
    assert!(cluster.sql("SET ROLE writer; ALTER TABLE approval.records DISABLE TRIGGER append_only").is_err());
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_databases_own_defaults_weaken_nothing() {
    let cluster = Cluster::start();
    connect(&cluster);
    let defaults = "ALTER DATABASE postgres SET synchronous_commit = off;
        ALTER DATABASE postgres SET default_transaction_isolation = 'repeatable read';
        ALTER TABLE approval.records ADD settings text
            DEFAULT current_setting('synchronous_commit') || ', ' || current_setting('transaction_isolation')";
    cluster.sql(defaults).unwrap();
    append(&connect(&cluster), &[request("a")]).unwrap();
    let local = PostgresStore::connect(&format!("{}?options=-c%20synchronous_commit%3Dlocal", cluster.url()));
    append(&local.unwrap(), &[request("b")]).unwrap();
    assert_eq!(cluster.sql("SELECT DISTINCT settings FROM approval.records").unwrap(), "on, read committed");

    cluster.sql("CREATE DATABASE postgres_latin ENCODING 'LATIN1' TEMPLATE template0").unwrap();
    assert!(PostgresStore::connect(&format!("{}_latin", cluster.url())).unwrap_err().to_string().contains("UTF8"));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_commits_time_is_taken_once_it_has_the_lock() {
    let cluster = Cluster::start();
    let (slow, queued) = (connect(&cluster), connect(&cluster));
    let database_time = || {
        let millis = cluster.sql("SELECT floor(date_part('epoch', clock_timestamp()) * 1000)::bigint");
        Timestamp::from_millis(millis.unwrap().parse().unwrap())
    };
    let mut released = None;
    thread::scope(|scope| {
        let held = slow.commit(&mut |_| {
            scope.spawn(|| append(&queued, &[request("a")]).unwrap());
            thread::sleep(std::time::Duration::from_millis(200));
            released = Some(database_time());
            Default::default()
        });
        held.unwrap();
    });
    assert!((released.unwrap()..=database_time()).contains(&records(&slow).unwrap()[0].ts()));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn text_stays_text() {
    let cluster = Cluster::start();
    let store = connect(&cluster);
    let key = "'); DROP TABLE approval.topics; -- \\ {\"é\", NULL} 🙂";
    append(&store, &[request(key).channel("\0")]).unwrap();
    assert_eq!(look(&store, |ledger| ledger.open_actions()).unwrap(), [key.parse().unwrap()]);
    assert_eq!(records(&connect(&cluster).verifying()).unwrap()[0].channel(), Some("\0"));
}
