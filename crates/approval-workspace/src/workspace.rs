use std::{path::PathBuf, sync::Arc};

use approval_core::{
    Gate, PolicySource, PublicKey, Refusal, Secret,
    log::{FileStore, Store},
    policy::{DEFAULT_PASSPHRASE_ENV, Policy},
};

use crate::{Paths, Registry, pin::PinFile};

/// What the command line knows of the process and the machine.
#[derive(Clone)]
pub struct Host {
    /// The folder outside every workspace that holds head witnesses and pinned keys.
    pub state: PathBuf,
    /// An environment variable's value, unless it is empty.
    pub variable: fn(&str) -> Option<Secret>,
    /// Told the bytes done and the bytes in all while a long log is read.
    pub progress: fn(u64, u64),
}

impl Host {
    /// One that takes nothing from the process, for a scratch workspace.
    pub fn isolated(state: PathBuf) -> Self {
        Self { state, variable: |_| None, progress: |_, _| {} }
    }
}

/// A workspace as anybody can open it, without the passphrase.
#[derive(Clone)]
pub struct Workspace {
    pub paths: Paths,
    pub host: Host,
    pub gate: Gate,
    pub adapters: Arc<Registry>,
    pub(crate) pin: PinFile,
    pinned: Option<PublicKey>,
}

/// Whether a store may answer from a cache that others can write.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Caches {
    Trusted,
    Distrusted,
}

impl Workspace {
    /// Reads nothing of the log yet.
    pub fn open(paths: Paths, host: Host) -> Result<Self, Refusal> {
        paths.require_workspace()?;
        let pin = PinFile::new(&host.state, &paths.root);
        let pinned = pin.read()?.map(|pin| pin.public_key);
        let gate = gate(&paths, &host, store(&paths, &host, Caches::Trusted)?, pinned);
        Ok(Self { adapters: Arc::new(Registry::new(paths.root.clone())), gate, paths, host, pin, pinned })
    }

    /// The same workspace with a read-only gate that shows the finished records of a torn or rolled-back log.
    pub fn tolerant(&self) -> Self {
        Self { gate: gate(&self.paths, &self.host, Arc::new(self.files().tolerant()), self.pinned), ..self.clone() }
    }

    /// The log's own files, for verifying, repairing and indexing them.
    pub fn files(&self) -> FileStore {
        files(&self.paths, &self.host, Caches::Trusted)
    }

    /// The key that was pinned outside the workspace. Asking for it reads nothing.
    pub fn pinned_key(&self) -> Option<PublicKey> {
        self.pinned
    }

    /// The key that decisions must be signed with, if the workspace is protected.
    pub fn public_key(&self) -> Result<Option<PublicKey>, Refusal> {
        if self.pinned.is_some() { Ok(self.pinned) } else { Ok(self.gate.standing()?.public_key) }
    }

    /// The last policy that a human attested. Settings that point at secrets come from no other.
    pub fn verified_policy(&self) -> Result<Option<Arc<Policy>>, Refusal> {
        Ok(self.gate.standing()?.last_attested)
    }

    pub fn passphrase_variable(&self) -> Result<String, Refusal> {
        Ok(self.verified_policy()?.as_deref().map_or(DEFAULT_PASSPHRASE_ENV, Policy::passphrase_env).into())
    }

    /// The passphrase, if this process was given it.
    pub fn passphrase(&self) -> Result<Option<Secret>, Refusal> {
        Ok((self.host.variable)(&self.passphrase_variable()?))
    }

    /// A gate that has verified the whole log itself.
    pub(crate) fn uncached_gate(&self) -> Result<Gate, Refusal> {
        Ok(gate(&self.paths, &self.host, store(&self.paths, &self.host, Caches::Distrusted)?, self.pinned))
    }
}

fn gate(paths: &Paths, host: &Host, store: Arc<dyn Store>, pinned: Option<PublicKey>) -> Gate {
    let gate = Gate::new(store, PolicySource::File(paths.policy.clone()))
        .with_key_folder(paths.data.join("keys"))
        .with_exposures(Arc::new(paths.exposures()))
        .with_sampling_secret(host.variable);
    match pinned {
        Some(key) => gate.with_public_key(key),
        None => gate,
    }
}

fn store(paths: &Paths, host: &Host, caches: Caches) -> Result<Arc<dyn Store>, Refusal> {
    Ok(Arc::new(files(paths, host, caches)))
}

fn files(paths: &Paths, host: &Host, caches: Caches) -> FileStore {
    let store = FileStore::new(&paths.log, paths.data.join("payloads"));
    let store = store.with_witness(&host.state).with_progress(host.progress);
    match paths.index().filter(|_| caches == Caches::Trusted) {
        Some(index) => approval_index::attach(store, index),
        None => store,
    }
}
