//! The store behind PgBouncer in transaction mode.

use std::{sync::Arc, thread, time::Duration};

use approval_log::{
    Clock, Store, store_suite,
    suite::{self, append, model, records, request, resolves},
};
use approval_postgres::{PostgresStore, testing::Cluster};

use crate::connect;

fn create(clock: Arc<dyn Clock>) -> impl Fn() -> Arc<dyn Store> {
    let cluster = Cluster::start();
    let servers = (cluster.pooler(2), cluster);
    move || {
        let (pooler, _cluster) = &servers;
        Arc::new(PostgresStore::connect(&pooler.url()).unwrap().with_clock(clock.clone()))
    }
}

store_suite!(
    #[ignore = "needs PostgreSQL and PgBouncer"]
    create
);

#[test]
#[ignore = "needs PostgreSQL and PgBouncer"]
fn stores_share_one_server_connection_and_leave_nothing_on_it() {
    let (cluster, state) = (Cluster::start(), tempfile::tempdir().unwrap());
    let pooler = cluster.pooler(1);
    let open =
        || PostgresStore::connect(&format!("{}?pgbouncer=true&supa=x&keepalives_count=3", pooler.url())).unwrap();
    let (plain, verifying, log) = (open(), open().verifying().with_witness(state.path()), model::generate(None, 600));
    plain.import(log.iter().cloned().map(Ok), []).unwrap();
    plain.reindex().unwrap();
    for store in [&plain, &verifying] {
        store.read(&mut |ledger| model::assert_describes(ledger, &log)).unwrap();
        assert!(connect(&cluster).is_present(&store.presence().unwrap().unwrap()).unwrap());
    }
    let mut changed = plain.changed(600);
    append(&verifying, &[request("a")]).unwrap();
    assert!(resolves(&mut changed, Duration::from_secs(30)));

    let left =
        "SELECT name FROM pg_settings WHERE source = 'session' AND name NOT IN ('application_name', 'client_encoding')
        UNION ALL SELECT name FROM pg_prepared_statements UNION ALL SELECT pg_listening_channels()
        UNION ALL SELECT 'lock' FROM pg_locks WHERE locktype = 'advisory' UNION ALL SELECT 'nothing else'";
    let found = cluster.command("psql").args(["-XAtq", "-c", left]).arg(pooler.url()).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&found.stdout).trim(), "nothing else");
    drop(changed);
    drop((plain, verifying));
    assert_eq!(cluster.sql("SELECT count(*) FROM approval.leases").unwrap(), "0");
}

#[test]
#[ignore = "needs PostgreSQL and PgBouncer"]
fn a_lease_is_renewed_until_its_process_is_killed() {
    if let Ok(url) = std::env::var(suite::HOLDER) {
        return suite::stay_present(&PostgresStore::connect(&url).unwrap());
    }
    let cluster = Cluster::start();
    let pooler = cluster.pooler(2);
    let (holder, store) = (suite::Holder::start(pooler.url()), connect(&cluster));
    let id = holder.id.clone();
    assert_eq!(cluster.sql("UPDATE approval.leases SET until = now() RETURNING 1").unwrap(), "1");
    suite::await_presence(&store, &id, true);
    drop(holder);
    cluster.sql("UPDATE approval.leases SET until = until - interval '19 seconds'").unwrap();
    suite::await_presence(&store, &id, false);
}

#[test]
#[ignore = "needs PostgreSQL and PgBouncer"]
fn a_released_database_is_migrated_once_and_its_writers_keep_their_rights() {
    let (cluster, log) = (Cluster::start(), model::generate(None, 1));
    let released = format!(
        "CREATE SCHEMA approval; {}; UPDATE approval.version SET version = 1;
         INSERT INTO approval.records VALUES (1, 0, '{}');
         CREATE ROLE \"a writer\" LOGIN PASSWORD 'x'; GRANT USAGE ON SCHEMA approval TO \"a writer\";
         GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA approval TO \"a writer\"",
        include_str!("../../src/schema/1.sql"),
        log[0].line()
    );
    cluster.sql(&released).unwrap();
    let as_writer =
        || PostgresStore::connect(&format!("postgres://a%20writer:x@127.0.0.1:{}/postgres", cluster.port()));
    assert!(as_writer().unwrap_err().to_string().contains("once as the role that owns them"));

    let pooler = cluster.pooler(2);
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| assert_eq!(records(&PostgresStore::connect(&pooler.url()).unwrap()).unwrap(), log));
        }
    });
    assert_eq!(cluster.sql("SELECT version FROM approval.version").unwrap(), "2");
    cluster.sql("SET ROLE \"a writer\"; INSERT INTO approval.leases VALUES (1, now())").unwrap();
    append(&as_writer().unwrap(), &[request("a")]).unwrap();
}

#[test]
#[ignore = "needs PostgreSQL and PgBouncer"]
fn a_wrong_password_is_not_called_an_outage() {
    let cluster = Cluster::start();
    let pooler = cluster.pooler(1);
    let refused = PostgresStore::connect(&pooler.url().replacen("gate:", "gate:wrong", 1)).err().unwrap().to_string();
    assert!(refused.contains("cannot use the database") && !refused.contains("try again"), "{refused}");
}
