//! Encrypted credentials in the approval.md vault format.
//!
//! ```
//! use approval_vault::Vault;
//!
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("vault.enc");
//! let mut vault = Vault::create(&path, "a long passphrase")?;
//! vault.update(|entries| {
//!     entries.set("smtp.user", "ada")?;
//!     entries.set("smtp.password", "hunter2")
//! })?;
//!
//! assert_eq!(Vault::open(&path, "a long passphrase")?.get("smtp.user"), Some("ada"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # Format
//!
//! The file is a JSON object of at most 16 MiB, with exactly these fields:
//!
//! | Field | Content |
//! |---|---|
//! | `version` | `1` |
//! | `kdf` | `alg` (`"scrypt"`), the cost `N`, `r` and `p`, and the 16-byte `salt_b64`. New vaults use 16384, 8 and 1 |
//! | `nonce_b64` | 12 random bytes, new at each write |
//! | `ciphertext_b64`, `tag_b64` | A JSON object of names to strings, under AES-256-GCM |
//!
//! The associated data is the RFC 8785 form of the first three fields. Writers take turns through a kernel lock on
//! `<vault>.lock`, an empty file that means nothing by existing.
//!
//! # What it does not defend
//!
//! - An older copy of the file still opens with the passphrase it had.
//! - The key, the values and the plaintext buffers are zeroed on drop, but scrypt's working memory is not, and nothing
//!   is kept out of swap. The passphrase is the caller's to zero.

#![forbid(unsafe_code)]

mod disk;
mod entries;
mod envelope;
mod error;
mod handover;
mod key;

use std::fmt;
use std::path::{Path, PathBuf};

pub use entries::{Entries, check_name};
pub use error::Error;

use disk::Writer;
use envelope::{Cost, Envelope};
use handover::Holder;
use key::Key;

const MAX_FILE_MIB: usize = 16;

/// An open vault: its key, and its entries as last read or written. `Debug` shows only the path and the names.
pub struct Vault {
    path: PathBuf,
    key: Key,
    entries: Entries,
    holder: Option<Holder>,
}

impl Vault {
    /// Writes an empty vault into an existing folder. Never replaces a file.
    pub fn create(path: impl AsRef<Path>, passphrase: &str) -> Result<Self, Error> {
        let path = path.as_ref();
        let key = Key::with_new_salt(passphrase, Cost::DEFAULT, path)?;
        let entries = Entries::new();
        Writer::lock(path)?.create(&key.seal(&entries, path)?)?;
        Ok(Self { path: path.into(), key, entries, holder: None })
    }

    /// Derives the key, which is slow on purpose, and decrypts the file. Writes nothing.
    pub fn open(path: impl AsRef<Path>, passphrase: &str) -> Result<Self, Error> {
        let path = path.as_ref();
        let envelope = disk::read(path)?;
        let key = Key::derive(passphrase, envelope.header.kdf, path)?;
        let entries = key.unseal(envelope, path)?;
        Ok(Self { path: path.into(), key, entries, holder: None })
    }

    /// The value stored under `name`.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.entries.get(name)
    }

    /// Every name, in order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.entries.iter().map(|(name, _)| name)
    }

    /// Every name and value.
    pub fn entries(&self) -> &Entries {
        &self.entries
    }

    /// Reads the file again with the key already held, to see what others wrote. On an error the entries stay as they
    /// were.
    pub fn reload(&mut self) -> Result<(), Error> {
        self.entries = self.unseal(disk::read(&self.path)?)?;
        Ok(())
    }

    /// Applies `change` to the entries now in the file and writes the result durably, all of it or none.
    ///
    /// Other writers wait meanwhile, so none loses another's change; `change` must not itself write to this vault.
    /// If it fails or changes nothing, nothing is written.
    pub fn update<T>(&mut self, change: impl FnOnce(&mut Entries) -> Result<T, Error>) -> Result<T, Error> {
        let writer = Writer::lock_existing(&self.path)?;
        let stored = self.unseal(writer.read()?)?;
        let mut entries = stored.clone();
        let result = change(&mut entries)?;
        if !entries.iter().eq(stored.iter()) {
            writer.replace(&self.key.seal(&entries, &self.path)?)?;
        }
        self.entries = entries;
        Ok(result)
    }

    /// Encrypts the entries now in the file under a new passphrase and salt, raising a cost that is below the default.
    /// Other handles then get [`Error::Rekeyed`].
    pub fn rekey(&mut self, new_passphrase: &str) -> Result<(), Error> {
        self.change_key(new_passphrase, |_, _, _| Ok(()))
    }

    /// [`rekey`](Self::rekey), after which the handles that [accept new keys](Self::accept_new_keys) go on. Returns how
    /// many those are.
    #[doc(hidden)]
    pub fn rekey_and_hand_over(&mut self, new_passphrase: &str) -> Result<usize, Error> {
        self.change_key(new_passphrase, handover::hand_over)
    }

    /// Asks for the new key whenever another process [hands one over](Self::rekey_and_hand_over), until this is dropped.
    #[doc(hidden)]
    pub fn accept_new_keys(&mut self) -> Result<(), Error> {
        let writer = Writer::lock_existing(&self.path)?;
        self.holder = Some(Holder::register(writer.path(), &self.key)?);
        Ok(())
    }

    /// `announce` is given the file, the old key and the new one, before the file changes.
    fn change_key<T>(
        &mut self,
        new_passphrase: &str,
        announce: impl FnOnce(&Path, &Key, &Key) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let key = Key::with_new_salt(new_passphrase, self.key.kdf.cost.at_least_default(), &self.path)?;
        let writer = Writer::lock_existing(&self.path)?;
        let entries = self.unseal(writer.read()?)?;
        let announced = announce(writer.path(), &self.key, &key)?;
        writer.replace(&key.seal(&entries, &self.path)?)?;
        (self.key, self.entries) = (key, entries);
        Ok(announced)
    }

    /// Takes up a key that was handed over, if the file needs it.
    fn unseal(&mut self, envelope: Envelope) -> Result<Entries, Error> {
        let kdf = envelope.header.kdf;
        let Some(key) = self.holder.as_ref().filter(|_| kdf != self.key.kdf).and_then(|holder| holder.key_for(kdf))
        else {
            return self.key.unseal(envelope, &self.path);
        };
        let entries = key.unseal(envelope, &self.path)?;
        self.key = key;
        Ok(entries)
    }
}

/// Answers from the entries as last read or written, and never fails. [`reload`](Vault::reload) to see what others
/// wrote. It needs the default feature `credential-source`.
///
/// ```
/// use approval_core::CredentialSource;
///
/// # let folder = tempfile::tempdir()?;
/// let mut vault = approval_vault::Vault::create(folder.path().join("vault.enc"), "a long passphrase")?;
/// vault.update(|entries| entries.set("smtp.user", "ada"))?;
/// let credentials: &dyn CredentialSource = &vault; // What `Permit::execute` takes.
/// assert!(credentials.credential("smtp.user")?.is_some());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[cfg(feature = "credential-source")]
impl approval_core::CredentialSource for Vault {
    fn credential(&self, name: &str) -> Result<Option<approval_core::Secret>, approval_core::CredentialError> {
        Ok(self.get(name).map(approval_core::Secret::new))
    }
}

impl fmt::Debug for Vault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Vault").field("path", &self.path).field("names", &self.entries).finish_non_exhaustive()
    }
}
