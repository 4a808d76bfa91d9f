use std::{
    fmt, io,
    path::{Path, PathBuf},
};

use crate::{Digest, Flaw, catalog::Stale};

/// Why a store could not be read or written. Nothing was acknowledged.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StoreError {
    /// A file could not be read.
    #[error("cannot read {}: {source}", path.display())]
    Unreadable {
        /// The file.
        path: PathBuf,
        /// What the system said.
        source: io::Error,
    },
    /// A file could not be written or synced.
    #[error("cannot write {}: {source}", path.display())]
    WriteFailed {
        /// The file.
        path: PathBuf,
        /// What the system said.
        source: io::Error,
    },
    /// A store on another machine did not answer. The text holds no secret.
    #[error("{0}")]
    Unreachable(String),
    /// A line is not the next record of the chain.
    #[error("line {line} of the log is corrupt ({flaw}); restore the log from a copy")]
    Corrupt {
        /// The line's number, from 1.
        line: u64,
        /// What is wrong with it.
        flaw: Flaw,
    },
    /// The last line has no newline: a write was cut short.
    #[error("the log ends in an unfinished line")]
    TornTail,
    /// The log lacks a record that it is known to have held.
    #[error("the log no longer holds record {witnessed} as it was written")]
    RolledBack {
        /// The number of the missing or replaced record.
        witnessed: u64,
    },
    /// The note of the log's latest head is illegible, so a rollback could go unseen.
    #[error("the head witness {} is damaged, so a rollback could go unseen", .0.display())]
    WitnessDamaged(PathBuf),
    /// Something that does not take the lock wrote to the log during the call.
    #[error("the log changed while it was in use; stop any other program that writes it, then try again")]
    Disturbed,
    /// A stored payload does not have the hash that it is filed under.
    #[error("the stored payload {0} was changed after it was written")]
    PayloadChanged(Digest),
    /// A record or payload breaks the format or a limit.
    #[error("cannot be recorded: {0}")]
    Unwritable(String),
    #[doc(hidden)]
    #[error("this is a copy of the workspace whose log is {}, so it can only be read", original.display())]
    Copy { original: PathBuf },
}

impl From<Stale> for StoreError {
    fn from(_: Stale) -> Self {
        Self::Disturbed
    }
}

impl StoreError {
    pub(crate) fn reading(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::Unreadable { path: path.into(), source }
    }

    pub(crate) fn writing(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::WriteFailed { path: path.into(), source }
    }

    /// A copy for each writer of a batch that failed.
    pub(crate) fn duplicate(&self) -> Self {
        match self {
            Self::WriteFailed { path, source } => {
                Self::writing(path)(io::Error::new(source.kind(), source.to_string()))
            }
            Self::Disturbed => Self::Disturbed,
            other => Self::unwritable(other),
        }
    }

    pub(crate) fn unwritable(cause: impl fmt::Display) -> Self {
        Self::Unwritable(cause.to_string())
    }
}
