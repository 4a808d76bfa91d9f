//! Showing other gates that a store exists: it holds a session's advisory lock, whose number is its id. Behind a
//! pooler it has no session, and keeps renewing a lease instead.

use std::{fmt, time::Duration};

use approval_log::StoreError;

use crate::{failure::Failure, link::Link};

const LEASE: Duration = Duration::from_secs(20);
pub(crate) const RENEWAL: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Presence(u64);

impl Presence {
    pub fn random() -> Result<Self, StoreError> {
        getrandom::u64().map(Self).map_err(|error| StoreError::Unwritable(error.to_string()))
    }

    /// Reads exactly what `Display` writes.
    pub fn parse(text: &str) -> Option<Self> {
        u64::from_str_radix(text, 16).ok().map(Self).filter(|id| id.to_string() == text)
    }

    /// The lock is shared, so that a new connection need not wait for the end of a broken one. The keepalives free it
    /// a minute after its machine vanishes.
    pub fn lock(self) -> String {
        format!(
            "SET tcp_keepalives_idle = 30; SET tcp_keepalives_interval = 10; SET tcp_keepalives_count = 3;
             SELECT pg_catalog.pg_advisory_lock_shared('{}'::bigint)",
            self.0.cast_signed()
        )
    }

    /// It also clears away the leases of stores that were killed long ago.
    pub fn renew_lease(self) -> String {
        on_leases(&format!(
            "INSERT INTO approval.leases VALUES ('{}', clock_timestamp() + interval '{} seconds')
                 ON CONFLICT (id) DO UPDATE SET until = excluded.until;
             DELETE FROM approval.leases WHERE id IN
                 (SELECT id FROM approval.leases WHERE until < now() - interval '1 hour' FOR UPDATE SKIP LOCKED)",
            self.0.cast_signed(),
            LEASE.as_secs()
        ))
    }

    pub fn end_lease(self) -> String {
        on_leases(&format!("DELETE FROM approval.leases WHERE id = '{}'", self.0.cast_signed()))
    }

    /// Looks instead of trying the lock, which would make two that ask at once see each other.
    pub fn is_held(self, link: &mut Link) -> Result<bool, Failure> {
        let (id, high, low) = (self.0.cast_signed(), self.0 >> 32, self.0 as u32);
        let holders = link.value(&format!(
            "SELECT count(*) + (SELECT count(*) FROM approval.leases WHERE id = '{id}' AND until > clock_timestamp())
             FROM pg_locks WHERE locktype = 'advisory' AND classid = '{high}' AND objid = '{low}'
                 AND objsubid = 1 AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
        ))?;
        Ok(holders != "0")
    }
}

/// A lease that a crash loses is renewed in a moment, so it waits for no disk or standby.
fn on_leases(sql: &str) -> String {
    format!(
        "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL search_path = pg_catalog, pg_temp;
         SET LOCAL synchronous_commit = off; {sql}; END"
    )
}

impl fmt::Display for Presence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}
