//! What a gate has worked out from the log up to some record, kept in a file so that the next process need not.
//!
//! A file is its HMAC, that record's number and hash, and the content. A gate that signs uses a secret from the owner's
//! key, so a forged file is no file to it, and an older one only leaves it more records to read.

use std::{fs, path::PathBuf};

use approval_log::Head;
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

use super::{Gate, Txn};
use crate::{Digest, Refusal};

const MAX_BYTES: u64 = 1 << 28;
const TAG_BYTES: usize = 32;

pub(super) struct CacheFile {
    path: PathBuf,
    mac: Hmac<Sha256>,
}

impl Gate {
    /// Keeps caches in `folder`.
    #[doc(hidden)]
    #[must_use]
    pub fn with_cache_folder(self, folder: Option<PathBuf>) -> Self {
        Self { cache_folder: folder.map(Into::into), ..self }
    }

    /// Anybody can forge that of a gate which does not sign, as they can its index.
    pub(super) fn cache_file(&self, name: &str) -> Option<CacheFile> {
        let secret = self.trust.signer().map(|key| key.derive("cache"));
        let name = format!("{name}{}.cache", if secret.is_some() { ".sealed" } else { "" });
        let mac = Hmac::new_from_slice(secret.unwrap_or([0; 32].into()).as_bytes()).ok()?;
        let mac = mac.chain_update(format!("{} {name}\n", env!("CARGO_PKG_VERSION")));
        Some(CacheFile { path: self.cache_folder.as_ref()?.join(name), mac })
    }

    /// For what must not be believed unless it is sealed.
    pub(super) fn sealed_cache_file(&self, name: &str) -> Option<CacheFile> {
        self.trust.signer().and_then(|_| self.cache_file(name))
    }
}

impl CacheFile {
    /// The caller checks that the log [holds](Txn::holds) the record.
    pub fn read(&self) -> Option<(Head, Vec<u8>)> {
        self.path.symlink_metadata().ok().filter(|found| found.is_file() && found.len() <= MAX_BYTES)?;
        let mut bytes = fs::read(&self.path).ok()?;
        let (tag, rest) = bytes.split_at_checked(TAG_BYTES)?;
        self.mac.clone().chain_update(rest).verify_slice(tag).ok()?;
        let (seq, rest) = rest.split_first_chunk()?;
        let (hash, content) = rest.split_first_chunk()?;
        let (head, start) =
            (Head { seq: u64::from_le_bytes(*seq), hash: Digest::from(*hash) }, bytes.len() - content.len());
        bytes.drain(..start);
        Some((head, bytes))
    }

    /// A cache that cannot be written only costs time.
    pub fn write(&self, head: Head, content: impl FnOnce(&mut Vec<u8>)) {
        let mut bytes = [&[0; TAG_BYTES][..], &head.seq.to_le_bytes(), head.hash.as_bytes()].concat();
        content(&mut bytes);
        let (tag, rest) = bytes.split_at_mut(TAG_BYTES);
        tag.copy_from_slice(&self.mac.clone().chain_update(rest).finalize().into_bytes());
        let _ = crate::disk::replace_file(&self.path, &bytes);
    }
}

impl Txn<'_> {
    pub fn holds(&self, head: Head) -> Result<bool, Refusal> {
        Ok(self.ledger.head() == Some(head)
            || self.ledger.range(head.seq.saturating_sub(1), 1)?.first().is_some_and(|found| found.head() == head))
    }
}
