//! The checks that every store passes, for store crates to run with [`store_suite!`](crate::store_suite).
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, missing_docs)]

mod checks;
pub mod model;
mod presence;

use std::{pin::Pin, sync::Arc, time::Duration};

pub use checks::*;
pub use presence::*;

use crate::{Commit, Draft, Event, Ledger, ManualClock, Record, Store, StoreError, Timestamp, event};

/// Makes a test of each check.
///
/// The argument takes an `Arc<dyn Clock>` and makes an empty log. It returns a closure that opens one more
/// `Arc<dyn Store>` on that log at each call, as another process would. Attributes before it go on every test.
#[doc(hidden)]
#[macro_export]
macro_rules! store_suite {
    (@each $attributes:tt $create:expr; $($check:ident)*) => {
        $($crate::store_suite!(@one $attributes $create; $check);)*
    };
    (@one [$(#[$attribute:meta])*] $create:expr; $check:ident) => {
        #[test]
        $(#[$attribute])*
        fn $check() {
            let clock = $crate::suite::clock();
            $crate::suite::$check(&$crate::suite::Subject { open: &($create)(clock.clone()), clock });
        }
    };
    ($(#[$attribute:meta])* $create:path) => {
        $crate::store_suite!(@each [$(#[$attribute])*] $create;
            a_new_log_is_empty
            time_is_the_clocks_and_fixed_for_a_view
            lookups_agree_with_a_scan_of_the_log
            a_commit_that_breaks_the_chain_leaves_nothing
            payloads_are_kept_until_pruned
            an_oversized_payload_is_refused
            concurrent_writers_all_succeed
            of_many_claimants_one_wins
            a_panic_in_a_closure_harms_nobody_else
            waiters_wake_for_commits_and_not_for_reads
            a_store_is_present_until_it_is_dropped
        );
    };
}

/// One log under test.
pub struct Subject<'a> {
    pub open: &'a dyn Fn() -> Arc<dyn Store>,
    pub clock: Arc<ManualClock>,
}

pub fn clock() -> Arc<ManualClock> {
    Arc::new(ManualClock::new(Timestamp::from_millis(1_800_000_000_000)))
}

/// A step of the action `key`, whose task has the same name.
pub fn step(key: &str, event: impl Into<Event>) -> Draft {
    Draft::new("human:alice".parse().unwrap(), event).task(key.parse().unwrap()).action_key(key.parse().unwrap())
}

pub fn request(key: &str) -> Draft {
    step(key, event::Requested::default())
}

pub fn start(key: &str) -> Draft {
    step(key, event::Started::default())
}

/// A commit of these drafts on the ledger's head.
pub fn chained(ledger: &dyn Ledger, drafts: &[Draft]) -> Commit {
    let mut commit = Commit::default();
    for draft in drafts {
        let head = commit.records.last().map(Record::head).or(ledger.head());
        commit.records.push(draft.clone().chain(head, ledger.now()).unwrap());
    }
    commit
}

pub fn append(store: &dyn Store, drafts: &[Draft]) -> Result<(), StoreError> {
    store.commit(&mut |ledger| chained(ledger, drafts))
}

pub fn look<T>(store: &dyn Store, ask: impl Fn(&dyn Ledger) -> Result<T, StoreError>) -> Result<T, StoreError> {
    let mut answer = None;
    store.read(&mut |ledger| assert!(answer.replace(ask(ledger)).is_none(), "the store looked twice"))?;
    answer.expect("the store never looked")
}

pub fn records(store: &dyn Store) -> Result<Vec<Record>, StoreError> {
    look(store, |ledger| ledger.range(0, usize::MAX))
}

/// Whether `future` resolves within `patience`.
pub fn resolves(future: &mut Pin<Box<dyn Future<Output = ()> + Send + '_>>, patience: Duration) -> bool {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async {
        tokio::select! {
            biased;
            () = tokio::time::sleep(patience) => false,
            () = future => true,
        }
    })
}
