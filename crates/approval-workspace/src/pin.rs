//! What is remembered about a protected workspace outside it, so that rewriting its files cannot undo protection.

use std::{
    io::ErrorKind,
    path::{Path, PathBuf},
};

use approval_core::{Code, Digest, PublicKey, Refusal};
use serde::{Deserialize, Serialize};

use crate::{io_refusal, replace_file};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Pin {
    pub public_key: PublicKey,
    /// How many times the vault had been written when it was last seen.
    pub vault_generation: u64,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    public_key: String,
    vault_generation: u64,
}

/// It is named after the workspace's folder, the one thing that a rewritten log does not change.
#[derive(Debug, Clone)]
pub struct PinFile(PathBuf);

impl PinFile {
    pub fn new(state: &Path, root: &Path) -> Self {
        Self(state.join(format!("{}.pin", Digest::of(root.as_os_str().as_encoded_bytes()))))
    }

    pub fn read(&self) -> Result<Option<Pin>, Refusal> {
        let bytes = match std::fs::read(&self.0) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            read => read.map_err(io_refusal("read", &self.0))?,
        };
        let stored = serde_json::from_slice::<Stored>(&bytes).ok();
        let pin = stored.and_then(|Stored { public_key, vault_generation }| {
            Some(Pin { public_key: public_key.parse().ok()?, vault_generation })
        });
        let damaged = || {
            format!("the pinned key in {} is damaged; delete that file and run `approval protect`", self.0.display())
        };
        pin.map(Some).ok_or_else(|| Refusal::new(Code::VaultRefused, damaged()))
    }

    pub fn write(&self, pin: Pin) -> Result<(), Refusal> {
        let stored = Stored { public_key: pin.public_key.to_string(), vault_generation: pin.vault_generation };
        replace_file(&self.0, serde_json::json!(stored).to_string().as_bytes())
    }
}
