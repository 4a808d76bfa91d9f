//! Finding out whether a commit took effect when its answer never came.

use std::time::Instant;

use approval_log::StoreError;

use crate::{Settings, failure::Failure, log_end::Access, schema, session::Session};

pub(crate) enum CommitResult {
    Committed,
    /// Certainly no record was written, and none will be.
    Aborted(Failure),
    Unknown,
}

/// Marks a transaction's records. Their hashes would not do: two gates can write the very same start in the same
/// millisecond, and only one of them may act on it.
pub(crate) fn batch_id() -> Result<i64, StoreError> {
    getrandom::u64().map(u64::cast_signed).map_err(|error| StoreError::Unwritable(error.to_string()))
}

impl CommitResult {
    /// `last` is the number of the batch's last record. A batch without one holds only what may be written twice.
    pub fn find_out(session: &mut Session, committed: Result<(), Failure>, batch: i64, last: Option<u64>) -> Self {
        let Err(failure) = committed else { return Self::Committed };
        let Some(last) = last else { return Self::Aborted(failure) };
        // The old transaction holds the lock until it has ended one way or the other, so the answer is final.
        let look = |session: &mut Session| {
            let link = &mut session.link;
            link.begin(Access::Write, schema::LOCK)?;
            let found =
                link.value(&format!("SELECT count(*) FROM approval.records WHERE seq = {last} AND batch = '{batch}'"))?;
            // It may have ended before a standby had it. A later write that is acknowledged proves that one has.
            link.run("INSERT INTO approval.leases VALUES (0, now()); DELETE FROM approval.leases WHERE id = 0")?;
            link.commit().map(|()| found)
        };
        match session.retry(Instant::now(), look).as_deref() {
            Ok("1") => Self::Committed,
            Ok(_) => Self::Aborted(failure),
            Err(_) => Self::Unknown,
        }
    }

    pub fn explained(&self, settings: &Settings) -> Result<(), StoreError> {
        match self {
            Self::Committed => Ok(()),
            Self::Aborted(failure) => Err(settings.explain(failure.of_connection().unwrap_or_else(Failure::garbled))),
            Self::Unknown => Err(StoreError::Unreachable(format!(
                "the database at {} went away during a commit and has not come back, so the commit may or may not be \
                 in the log; nothing was done on the strength of it, and `approval log tail` will show which",
                settings.target.place
            ))),
        }
    }
}
