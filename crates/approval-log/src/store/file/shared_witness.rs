//! The head witness of a log that has no file, and so no lock that would keep two processes from noting at once.
#![allow(missing_docs)]

use std::{
    fs::File,
    io::{self, ErrorKind},
    path::{Path, PathBuf},
};

use super::{
    disk,
    witness::{Note, Witness},
};
use crate::{Digest, Head, StoreError};

pub struct SharedWitness {
    folder: PathBuf,
    witness: Witness,
}

impl SharedWitness {
    pub fn new(folder: &Path, name: Digest) -> Self {
        Self { folder: folder.into(), witness: Witness::new(folder, name) }
    }

    pub fn read(&self) -> Result<Option<Head>, StoreError> {
        let _lock = match Lock::take(&self.folder) {
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => return Ok(None),
            taken => taken.map_err(StoreError::reading(&self.folder))?,
        };
        Ok(self.witness.read()?.map(|note| note.head))
    }

    /// Notes `head`, unless another process has noted a later one.
    pub fn advance(&self, head: Head, durably: bool) -> Result<(), StoreError> {
        let _lock = Lock::for_writing(&self.folder)?;
        let previous = self.witness.read()?;
        let later = previous.filter(|note| note.head.seq >= head.seq);
        self.witness.advance(later.unwrap_or(Note::new(head, None)), previous, durably)
    }

    pub fn replace(&self, head: Head) -> Result<(), StoreError> {
        let _lock = Lock::for_writing(&self.folder)?;
        self.witness.replace(Note::new(head, None))
    }
}

pub(super) struct Lock(File);

impl Lock {
    pub fn for_writing(folder: &Path) -> Result<Self, StoreError> {
        disk::create_folder(folder).and_then(|()| Self::take(folder)).map_err(StoreError::writing(folder))
    }

    fn take(folder: &Path) -> io::Result<Self> {
        let folder = File::open(folder)?;
        folder.lock()?;
        Ok(Self(folder))
    }
}

impl Drop for Lock {
    /// Closing is not enough: a child that another thread is spawning shares the handle until it execs.
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}
