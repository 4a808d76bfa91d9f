//! Keeps a [`FileStore`]'s catalog in a SQLite file, so that a new process need not read the whole log.
//!
//! The index is a cache. A missing, stale, damaged or unwritable one costs time and changes no answer. It is no
//! defence against someone who forges it on purpose, so a process that holds credentials in a protected workspace
//! must not attach one.
//!
//! ```
//! use approval_log::{FileStore, Store};
//!
//! # let folder = tempfile::tempdir()?;
//! # let workspace = folder.path();
//! let store = FileStore::new(workspace.join("events.jsonl"), workspace.join("payloads"));
//! let store = approval_index::attach(store, workspace.join("index.sqlite"));
//! store.read(&mut |ledger| assert_eq!(ledger.head(), None))?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![forbid(unsafe_code)]

mod rows;
mod tree;

use std::{fs, io, path::PathBuf};

use approval_log::{Digest, FileStore, Head, Index, Stale, StoreError};
use hmac::KeyInit;

use crate::{
    rows::Rows,
    tree::{Key, Tree},
};

/// Gives `store` the index at `path`, which is opened, checked and if need be rebuilt when the store is used.
#[must_use]
pub fn attach(store: FileStore, path: impl Into<PathBuf>) -> FileStore {
    store.with_index(Box::new(SqliteIndex { path: path.into(), secret: None, tree: None }))
}

/// The same with an index that nobody can write without `secret`, so that a holder of credentials may believe it.
#[doc(hidden)]
#[must_use]
pub fn attach_sealed(store: FileStore, path: impl Into<PathBuf>, secret: Digest) -> FileStore {
    store.with_index(Box::new(SqliteIndex { path: path.into(), secret: Some(secret), tree: None }))
}

fn key(secret: Option<Digest>) -> Key {
    let mut block = [0; 64];
    secret.inspect(|secret| block[..32].copy_from_slice(secret.as_bytes()));
    Key::new(&block.into())
}

/// Verifies the log, writes the index at `path` anew, and returns the head that it describes.
pub fn reindex(store: FileStore, path: impl Into<PathBuf>) -> Result<Option<Head>, StoreError> {
    let path = path.into();
    attach(store, &path).reindex()?.map_err(|source| StoreError::WriteFailed { path, source })
}

struct SqliteIndex {
    path: PathBuf,
    secret: Option<Digest>,
    tree: Option<Tree>,
}

impl Index for SqliteIndex {
    fn open(&mut self) -> Result<(), Stale> {
        self.tree = None;
        self.tree =
            Some(Rows::open(&self.path).and_then(|rows| Tree::open(rows, key(self.secret))).map_err(|_| Stale)?);
        Ok(())
    }

    fn get(&mut self, key: u128) -> Result<Vec<u8>, Stale> {
        self.tree.as_mut().ok_or(Stale)?.get(key).map_err(|_| Stale)
    }

    fn update(&mut self, values: &[(u128, &[u8])]) -> Result<(), Stale> {
        self.tree.as_mut().ok_or(Stale)?.write(values).map_err(|_| Stale)
    }

    fn replace(&mut self, values: &[(u128, &[u8])]) -> io::Result<()> {
        self.discard();
        self.tree.insert(Tree::empty(Rows::create(&self.path)?, key(self.secret))).write(values)
    }

    fn discard(&mut self) {
        self.tree = None;
        // If it stays, it is either stale by its stamp or fails its checksums.
        let _ = fs::remove_file(&self.path);
    }

    fn is_sealed(&self) -> bool {
        self.secret.is_some()
    }
}
