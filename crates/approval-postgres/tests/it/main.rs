//! Each test starts a database cluster of its own.
#![allow(clippy::unwrap_used)]

mod outages;
mod pooled;
mod proxy;
mod schema;
mod tampering;
mod tls;
mod upkeep;

use std::sync::Arc;

use approval_log::{Clock, Commit, Record, Store, StoreError, store_suite, suite};
use approval_postgres::{PostgresStore, testing::Cluster};

fn connect(cluster: &Cluster) -> PostgresStore {
    PostgresStore::connect(&cluster.url()).unwrap()
}

fn write(store: &PostgresStore, records: &[Record]) -> Result<(), StoreError> {
    store.commit(&mut |_| {
        let mut commit = Commit::default();
        commit.records = records.to_vec();
        commit
    })
}

mod on_tables {
    use super::*;

    fn create(clock: Arc<dyn Clock>) -> impl Fn() -> Arc<dyn Store> {
        let cluster = Cluster::start();
        move || Arc::new(connect(&cluster).with_clock(clock.clone()))
    }

    store_suite!(
        #[ignore = "needs PostgreSQL"]
        create
    );
}

mod verifying_with_a_witness {
    use super::*;

    fn create(clock: Arc<dyn Clock>) -> impl Fn() -> Arc<dyn Store> {
        let (cluster, state) = (Cluster::start(), tempfile::tempdir().unwrap());
        move || Arc::new(connect(&cluster).verifying().with_witness(state.path()).with_clock(clock.clone()))
    }

    store_suite!(
        #[ignore = "needs PostgreSQL"]
        create
    );
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_store_can_be_made_used_and_dropped_inside_a_task() {
    struct WritesWhenDropped(PostgresStore);
    impl Drop for WritesWhenDropped {
        fn drop(&mut self) {
            suite::append(&self.0, &[suite::request("last")]).unwrap();
        }
    }

    let cluster = Cluster::start();
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
        let store = WritesWhenDropped(connect(&cluster));
        // More than a task's budget, without a yield.
        for _ in 0..200 {
            suite::append(&store.0, &[suite::request("a")]).unwrap();
        }
        store.0.changed(199).await;
    });
    assert_eq!(suite::records(&connect(&cluster)).unwrap().len(), 201);
}
