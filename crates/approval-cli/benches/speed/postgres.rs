//! Durable commits to PostgreSQL, beside a bare loop of single-row commits on the same private cluster.

use std::path::Path;

use approval_log::{Commit, Ledger, Store, Timestamp, Topic};
use approval_postgres::{PostgresStore, testing::Cluster};
use tokio_postgres::NoTls;

use crate::{
    Result,
    appends::{chained, rate, require_records, share},
    history,
    measure::{Rounds, wall},
    table::{self, Target},
};

const ROUNDS: usize = 7;
const COMMITS: usize = 480;

pub fn commits(folder: &Path) -> Result {
    if !Cluster::is_installed() {
        table::skipped("PostgreSQL commits", "`initdb` is not installed");
        return Ok(());
    }
    let cluster = Cluster::start();
    cluster.sql("CREATE TABLE bare (seq bigserial PRIMARY KEY, line text NOT NULL)")?;
    let [_, request, ..] = history::mail(0)?;
    let record = request.chain(None, Timestamp::from_millis(0))?;

    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let (client, connection) = runtime.block_on(tokio_postgres::connect(&cluster.url(), NoTls))?;
    runtime.spawn(connection);
    let insert = runtime.block_on(client.prepare("INSERT INTO bare (line) VALUES ($1)"))?;
    let bare_loop = async || {
        for _ in 0..COMMITS {
            client.execute(&insert, &[&record.line()]).await?;
        }
        Ok(())
    };

    let plain = || PostgresStore::connect(&cluster.url());
    let replica = || plain().map(|store| store.verifying().with_witness(folder));
    let mut written = 0;
    for (work, stores, writers) in [
        ("1 writer", vec![plain()?], 1),
        ("1 writer in a server's store", vec![replica()?], 1),
        ("16 writers in a server's store", vec![replica()?], 16),
        ("16 writers in each of 3 servers' stores", vec![replica()?, replica()?, replica()?], 48),
    ] {
        let append = |writer: usize| {
            Ok(stores[writer % stores.len()].commit(&mut |ledger| file_request(ledger).unwrap_or_default())?)
        };
        let ours = || share(COMMITS, writers, append);
        let rounds = Rounds::take(ROUNDS, |_| Ok([wall(ours)?, wall(|| runtime.block_on(bare_loop()))?]))?;
        written += ROUNDS * COMMITS;
        require_records(&stores[0], written)?;
        let [ours, bare] = rounds.median().map(|time| rate(COMMITS, time));
        let work = format!("PostgreSQL commits, {work}");
        table::beside(&work, ours, "A loop of single-row commits", bare, Target::AtLeastTimes(0.5));
    }
    Ok(())
}

/// Looks up a new action and files its request, as a gate would. A failure shows in the count of records.
fn file_request(ledger: &dyn Ledger) -> Result<Commit> {
    let number = ledger.head().map_or(0, |head| head.seq);
    ledger.find(&Topic::Action(format!("task-{number}:a").parse()?), u64::MAX, usize::MAX)?;
    let [_, request, ..] = history::mail(number)?;
    Ok(chained(ledger, request))
}
