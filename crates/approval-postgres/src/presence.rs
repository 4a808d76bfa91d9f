//! Showing other gates that a store exists: it holds a session's advisory lock, whose number is its id.

use std::fmt;

use approval_log::StoreError;

use crate::{failure::Failure, link::Link};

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

    /// Looks instead of trying the lock, which would make two that ask at once see each other.
    pub fn is_held(self, link: &mut Link) -> Result<bool, Failure> {
        let (high, low) = (self.0 >> 32, self.0 as u32);
        let holders = link.value(&format!(
            "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND classid = '{high}' AND objid = '{low}'
                 AND objsubid = 1 AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
        ))?;
        Ok(holders != "0")
    }
}

impl fmt::Display for Presence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}
