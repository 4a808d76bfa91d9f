use std::{
    collections::HashMap,
    fs, io,
    path::{Path, PathBuf},
    sync::{Mutex, PoisonError},
};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::{ActionKey, Digest, Secret, disk::replace_file};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'_').remove(b':').remove(b'-');
const MAX_FILE_NAME: usize = 255;

/// Where a requester keeps the keys that open its sealed tokens.
#[derive(Debug)]
pub(crate) enum Keyring {
    Memory(Mutex<HashMap<ActionKey, Secret>>),
    Folder(PathBuf),
}

impl Keyring {
    pub fn keep(&self, key: &ActionKey, private: Secret) -> io::Result<()> {
        match self {
            Self::Memory(keys) => {
                drop(keys.lock().unwrap_or_else(PoisonError::into_inner).insert(key.clone(), private))
            }
            Self::Folder(folder) => replace_file(&path(folder, key), private.expose().as_bytes())?,
        }
        Ok(())
    }

    pub fn outlives_process(&self) -> bool {
        matches!(self, Self::Folder(_))
    }

    pub fn find(&self, key: &ActionKey) -> Option<Secret> {
        match self {
            Self::Memory(keys) => keys.lock().unwrap_or_else(PoisonError::into_inner).get(key).cloned(),
            Self::Folder(folder) => fs::read_to_string(path(folder, key)).ok().map(Secret::new),
        }
    }

    /// A key that cannot be deleted opens only a token that is already dead.
    pub fn forget(&self, key: &ActionKey) {
        match self {
            Self::Memory(keys) => drop(keys.lock().unwrap_or_else(PoisonError::into_inner).remove(key)),
            Self::Folder(folder) => drop(fs::remove_file(path(folder, key))),
        }
    }
}

fn path(folder: &Path, key: &ActionKey) -> PathBuf {
    let name = format!("{}.key", utf8_percent_encode(key.as_str(), ESCAPED));
    // `=` is always escaped, so a hashed name is no other key's.
    folder.join(if name.len() > MAX_FILE_NAME { format!("={}.key", Digest::of(key.as_str())) } else { name })
}
