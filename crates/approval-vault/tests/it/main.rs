//! The vault through its public API.
#![cfg(test)]

#[cfg(feature = "credential-source")]
mod credentials;
mod format;
mod handover;
mod writing;

use std::path::PathBuf;

use approval_vault::Vault;
use serde_json::Value;
use tempfile::TempDir;

const PASSPHRASE: &str = "clé de l’armoire";

/// A vault that holds `smtp.password`, in a folder of its own.
struct Fixture {
    folder: TempDir,
    path: PathBuf,
    vault: Vault,
}

impl Fixture {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("vault.enc");
        let mut vault = Vault::create(&path, PASSPHRASE).unwrap();
        vault.update(|entries| entries.set("smtp.password", "hunter2")).unwrap();
        Self { folder, path, vault }
    }

    fn open(&self) -> Vault {
        Vault::open(&self.path, PASSPHRASE).unwrap()
    }

    fn json(&self) -> Value {
        serde_json::from_slice(&std::fs::read(&self.path).unwrap()).unwrap()
    }
}
