use std::io;
use std::path::{Path, PathBuf};

use crate::MAX_FILE_MIB;
use crate::entries::MAX_NAME_LEN;

/// Why a vault could not be read or changed. No message holds a passphrase, a key or a stored value.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// There is no file at the path.
    #[error("{}: there is no vault here; check the path, or create one", path.display())]
    Missing {
        /// The vault file.
        path: PathBuf,
    },
    /// [`Vault::create`](crate::Vault::create) found a file in its way.
    #[error("{}: this file already exists; open it, or move it away to start a new vault", path.display())]
    AlreadyExists {
        /// The vault file.
        path: PathBuf,
    },
    /// Decryption failed. The cipher cannot tell a wrong passphrase from a changed file.
    #[error(
        "{}: the passphrase is wrong or the file was altered; check the passphrase, or restore the file from a backup",
        path.display()
    )]
    WrongPassphraseOrTampered {
        /// The vault file.
        path: PathBuf,
    },
    /// The file's salt or cost is no longer the one that this handle's key was derived with.
    #[error(
        "{}: the vault was given a new passphrase or replaced while it was open; open it again with its current passphrase",
        path.display()
    )]
    Rekeyed {
        /// The vault file.
        path: PathBuf,
    },
    /// The file is not in the vault format.
    #[error("{}: not a valid vault: {problem}. Restore the file from a backup", path.display())]
    Malformed {
        /// The vault file.
        path: PathBuf,
        /// The field or place at fault, and what is wrong with it.
        problem: String,
    },
    /// The file asks for more key derivation than any honest vault needs.
    #[error(
        "{}: the scrypt cost in `kdf` is over the limit (1 GiB of memory as 128 * N * r * p bytes, and 1024 for r * p); \
         restore the file from a backup",
        path.display()
    )]
    TooCostly {
        /// The vault file.
        path: PathBuf,
    },
    /// The file is, or would become, larger than the limit.
    #[error("{}: a vault file is limited to {MAX_FILE_MIB} MiB; keep only credentials in it", path.display())]
    TooLarge {
        /// The vault file.
        path: PathBuf,
    },
    /// The passphrase is the empty string.
    #[error("the vault passphrase is empty; give one")]
    EmptyPassphrase,
    /// A name is not allowed. It is not repeated, because a secret typed in the wrong place is a common cause.
    #[error(
        "a vault name is 1 to {MAX_NAME_LEN} ASCII letters, digits and `._-:`, starting with a letter or digit; \
         use one like smtp.host"
    )]
    InvalidName,
    /// The operating system refused.
    #[error("{}: cannot {action}: {cause}", path.display())]
    Io {
        /// The file at fault.
        path: PathBuf,
        /// What was being done, such as "read the vault".
        action: &'static str,
        /// The operating system's answer.
        cause: io::Error,
    },
}

impl Error {
    pub(crate) fn malformed(path: &Path, problem: impl ToString) -> Self {
        Self::Malformed { path: path.into(), problem: problem.to_string() }
    }

    pub(crate) fn io(path: &Path, action: &'static str, cause: impl Into<io::Error>) -> Self {
        Self::Io { path: path.into(), action, cause: cause.into() }
    }
}
