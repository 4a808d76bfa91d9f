use std::{error::Error, iter};

use approval_log::{StoreError, parts::flaw};

/// Why a step failed, which decides whether it is tried again.
#[derive(Debug)]
pub(crate) enum Failure {
    /// The connection is gone or silent. A new one may work.
    Lost(String),
    /// The database answered, and would give the same answer again.
    Refused(String),
    /// The trouble is with the log or the witness, and the connection is still good.
    Store(StoreError),
}

impl Failure {
    /// `place` names the database without its password.
    pub fn explain(self, place: &str) -> StoreError {
        match self {
            Self::Lost(why) => StoreError::Unreachable(format!(
                "cannot reach the database at {place} ({why}); nothing was done, so try again when it is back"
            )),
            Self::Refused(why) => StoreError::Unreachable(format!("cannot use the database at {place}: {why}")),
            Self::Store(error) => error,
        }
    }

    /// A copy, for each writer that shared the connection.
    pub fn of_connection(&self) -> Option<Self> {
        match self {
            Self::Lost(why) => Some(Self::Lost(why.clone())),
            Self::Refused(why) => Some(Self::Refused(why.clone())),
            Self::Store(_) => None,
        }
    }

    pub fn garbled() -> Self {
        Self::Refused("it gave an answer that does not fit approval's tables".into())
    }
}

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Self {
        Self::Store(error)
    }
}

impl From<tokio_postgres::Error> for Failure {
    fn from(error: tokio_postgres::Error) -> Self {
        // Connection trouble, a shutdown or time-out, a deadlock, a busy lock, no free slot, a demoted primary.
        const PASSING: [&str; 7] = ["08", "57", "40", "55P03", "53300", "25P03", "25006"];
        let Some(answer) = error.as_db_error() else {
            let causes = iter::successors(Some(&error as &dyn Error), |&error| error.source());
            let why = causes.map(ToString::to_string).collect::<Vec<_>>().join(": ");
            let is_tls = error.source().and_then(|cause| cause.downcast_ref::<std::io::Error>()?.get_ref());
            return if is_tls.is_some_and(|cause| cause.is::<rustls::Error>()) {
                Self::Refused(format!("{why}; check the URL's host, `sslmode` and `sslrootcert`"))
            } else {
                Self::Lost(why)
            };
        };
        // The detail is left out: it can quote rows.
        let why = answer.message().replace(char::is_control, " ");
        // PgBouncer gives one code for everything, so only its words tell a wrong URL from an outage.
        const LASTING: [&str; 5] = [
            "authentication failed",
            "no such database",
            "no such user",
            "unsupported startup parameter",
            "SSL required",
        ];
        let is_lasting = LASTING.iter().any(|words| why.contains(words));
        if !is_lasting && PASSING.iter().any(|code| answer.code().code().starts_with(code)) {
            Self::Lost(why)
        } else {
            Self::Refused(why)
        }
    }
}

pub(crate) fn corrupt(seq: u64, reason: &'static str, detail: &str) -> Failure {
    StoreError::Corrupt { line: seq, flaw: flaw(reason, seq, detail) }.into()
}

pub(crate) fn missing(seq: u64) -> Failure {
    corrupt(seq, "seq-gap", "the database no longer holds the record")
}

pub(crate) fn misfiled() -> Failure {
    Failure::Refused("its lookup tables disagree with its records; `approval reindex` rebuilds them".into())
}
