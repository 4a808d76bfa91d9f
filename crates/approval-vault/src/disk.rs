//! Every read, lock and durable write of the vault file.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read as _, Write as _};
use std::path::{Path, PathBuf};

use tempfile::{NamedTempFile, PersistError};

use crate::envelope::Envelope;
use crate::{Error, MAX_FILE_MIB};

const MAX_FILE_BYTES: usize = MAX_FILE_MIB << 20;

/// Needs no lock: the file is only ever replaced whole.
pub(crate) fn read(path: &Path) -> Result<Envelope, Error> {
    let mut text = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut text))
        .map_err(|cause| unreadable(path, cause))?;
    check_size(&text, path)?;
    Envelope::parse(&text, path)
}

/// The sole right to write one vault file. The kernel takes it back on drop, or when the process dies.
pub(crate) struct Writer {
    path: PathBuf,
    _lock: File,
}

impl Writer {
    /// Follows symbolic links first, so that all names for one vault share a lock, and a link stays a link.
    pub(crate) fn lock_existing(path: &Path) -> Result<Self, Error> {
        Self::lock(&fs::canonicalize(path).map_err(|cause| unreadable(path, cause))?)
    }

    /// Locks a file beside the vault, because each write replaces the vault itself.
    pub(crate) fn lock(path: &Path) -> Result<Self, Error> {
        let lock_path = path.with_added_extension("lock");
        let mut options = File::options();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        let lock = options.write(true).create(true).truncate(false).open(&lock_path);
        match lock.and_then(|lock| lock.lock().map(|()| lock)) {
            Ok(lock) => Ok(Self { path: path.into(), _lock: lock }),
            Err(cause) => Err(Error::io(&lock_path, "lock the vault", cause)),
        }
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn read(&self) -> Result<Envelope, Error> {
        read(&self.path)
    }

    pub(crate) fn create(&self, envelope: &Envelope) -> Result<(), Error> {
        self.write(envelope, |staged| staged.persist_noclobber(&self.path))
    }

    pub(crate) fn replace(&self, envelope: &Envelope) -> Result<(), Error> {
        self.write(envelope, |staged| staged.persist(&self.path))
    }

    fn write(
        &self,
        envelope: &Envelope,
        rename: impl FnOnce(NamedTempFile) -> Result<File, PersistError>,
    ) -> Result<(), Error> {
        let path = &self.path;
        let text = envelope.to_text();
        check_size(text.as_bytes(), path)?;
        let staged = self.stage(text.as_bytes())?;
        rename(staged).map_err(|failure| match failure.error.kind() {
            ErrorKind::AlreadyExists => Error::AlreadyExists { path: path.clone() },
            _ => Error::io(path, "write the vault", failure),
        })?;
        #[cfg(unix)]
        File::open(self.folder()).and_then(|folder| folder.sync_all()).map_err(|cause| {
            Error::io(path, "sync the vault's folder, so the change is made but a crash may undo it", cause)
        })?;
        Ok(())
    }

    /// Writes an owner-only file. Its name is fixed, so the next write clears away what a crash left.
    fn stage(&self, text: &[u8]) -> Result<NamedTempFile, Error> {
        let path = self.path.with_added_extension("tmp");
        let stage = || {
            fs::remove_file(&path)
                .or_else(|cause| if cause.kind() == ErrorKind::NotFound { Ok(()) } else { Err(cause) })?;
            let name = path.file_name().unwrap_or_default();
            let mut staged = tempfile::Builder::new().prefix(name).rand_bytes(0).tempfile_in(self.folder())?;
            staged.write_all(text)?;
            staged.as_file().sync_all()?;
            io::Result::Ok(staged)
        };
        stage().map_err(|cause| Error::io(&path, "write the vault", cause))
    }

    fn folder(&self) -> &Path {
        self.path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
    }
}

fn check_size(text: &[u8], path: &Path) -> Result<(), Error> {
    if text.len() > MAX_FILE_BYTES { Err(Error::TooLarge { path: path.into() }) } else { Ok(()) }
}

fn unreadable(path: &Path, cause: io::Error) -> Error {
    match cause.kind() {
        ErrorKind::NotFound => Error::Missing { path: path.into() },
        _ => Error::io(path, "read the vault", cause),
    }
}
