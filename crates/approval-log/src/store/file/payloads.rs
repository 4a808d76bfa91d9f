use std::{
    fs::File,
    io::{ErrorKind, Read},
    path::PathBuf,
};

use super::disk;
use crate::{Digest, MAX_PAYLOAD_BYTES, StoreError};

/// A folder of payloads, each in an owner-only file named by its hash.
#[derive(Debug, Clone)]
pub(super) struct Payloads(pub PathBuf);

impl Payloads {
    pub fn get(&self, hash: &Digest) -> Result<Option<Vec<u8>>, StoreError> {
        let (path, mut bytes) = (self.path(hash), Vec::new());
        match File::open(&path).and_then(|file| file.take(MAX_PAYLOAD_BYTES as u64 + 1).read_to_end(&mut bytes)) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            read => read.map_err(StoreError::reading(&path))?,
        };
        if Digest::of(&bytes) == *hash { Ok(Some(bytes)) } else { Err(StoreError::PayloadChanged(*hash)) }
    }

    /// Writes even over a file that exists: it may be damaged, readable by others or never synced.
    pub fn put(&self, bytes: &[u8]) -> Result<(), StoreError> {
        let path = self.path(&Digest::of(bytes));
        disk::install(&path, bytes).map_err(StoreError::writing(&path))
    }

    pub fn delete(&self, hash: &Digest) -> Result<(), StoreError> {
        let path = self.path(hash);
        disk::remove(&path).map_err(StoreError::writing(&path))
    }

    fn path(&self, hash: &Digest) -> PathBuf {
        self.0.join(format!("{hash}.json"))
    }
}
