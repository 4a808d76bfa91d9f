use std::{path::PathBuf, sync::Arc};

use approval_core::{
    Code, Gate, OwnerKey, PolicySource, PublicKey, Refusal, Secret,
    log::{FileStore, Store, StoreError, Verdict, VerifyOptions},
    policy::{DEFAULT_PASSPHRASE_ENV, Policy},
};
use approval_postgres::PostgresStore;

use crate::{Paths, Registry, STORE_VARIABLE, database, pin::PinFile};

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
    /// Where the records and payloads are, unless they are in files.
    pub database: Option<Arc<PostgresStore>>,
    pub(crate) pin: PinFile,
    pinned: Option<PublicKey>,
}

impl Workspace {
    /// Connects to the database, if the environment names one, but reads nothing of the log yet.
    pub fn open(paths: Paths, host: Host) -> Result<Self, Refusal> {
        let files = Self::open_files(paths, host)?;
        if !files.paths.has_own_log() && (files.host.variable)(STORE_VARIABLE).is_some() {
            let message = format!("both --log and {STORE_VARIABLE} name a log; leave one of them out");
            return Err(Refusal::new(Code::Usage, message));
        }
        let Some(database) = database::connect(&files.host)? else { return Ok(files) };
        let database = Arc::new(database.with_witness(&files.host.state).with_home(&files.paths.log));
        Ok(Self { gate: files.gate_on(database.clone()), database: Some(database), ..files })
    }

    /// The workspace as its files have it, whatever database the environment names.
    pub fn open_files(paths: Paths, host: Host) -> Result<Self, Refusal> {
        paths.require_workspace()?;
        let pin = PinFile::new(&host.state, &paths.root);
        let pinned = pin.read()?.map(|pin| pin.public_key);
        let adapters = Arc::new(Registry::new(paths.root.clone())?);
        let gate = gate(&paths, &host, Arc::new(indexed(&paths, &host)), pinned).with_adapter_source(adapters.clone());
        Ok(Self { adapters, gate, paths, host, database: None, pin, pinned })
    }

    /// The same workspace with a gate, only for reading, that shows the finished records of a torn or rolled-back log.
    pub fn tolerant(&self) -> Result<Self, Refusal> {
        let gate = match self.reconnect()? {
            Some(unwitnessed) => self.gate_on(Arc::new(unwitnessed)),
            None => self.gate_on(Arc::new(self.files().tolerant())),
        };
        Ok(Self { gate, ..self.clone() })
    }

    /// Verifies every record, wherever they are kept.
    pub fn verify(&self, options: VerifyOptions<'_>) -> Result<Verdict, StoreError> {
        match &self.database {
            Some(database) => database.verify(options),
            None => self.files().verify(options),
        }
    }

    /// The log's own files, for verifying, repairing and indexing them.
    pub fn files(&self) -> FileStore {
        indexed(&self.paths, &self.host)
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

    /// A gate that signs with `key`, and believes no cache that was made without it. With it comes its store, if that
    /// takes the older records on the word of a sealed index.
    pub(crate) fn signing_gate(&self, key: &OwnerKey) -> Result<(Gate, Option<Arc<FileStore>>), Refusal> {
        let (gate, sealed) = match (self.reconnect()?, self.paths.index()) {
            (Some(database), _) => (self.gate_on(Arc::new(database.verifying().with_witness(&self.host.state))), None),
            (None, None) => (self.gate_on(Arc::new(files(&self.paths, &self.host))), None),
            (None, Some(index)) => {
                let (files, path) = (files(&self.paths, &self.host), index.with_added_extension("sealed"));
                let sealed = Arc::new(approval_index::attach_sealed(files, path, key.derive("index")));
                (self.gate_on(sealed.clone()), Some(sealed))
            }
        };
        Ok((gate.with_owner_key(key.clone()), sealed))
    }

    fn reconnect(&self) -> Result<Option<PostgresStore>, Refusal> {
        let database = self.database.as_ref().map_or(Ok(None), |_| database::connect(&self.host))?;
        Ok(database.map(|database| database.with_home(&self.paths.log)))
    }

    fn gate_on(&self, store: Arc<dyn Store>) -> Gate {
        gate(&self.paths, &self.host, store, self.pinned).with_adapter_source(self.adapters.clone())
    }
}

fn gate(paths: &Paths, host: &Host, store: Arc<dyn Store>, pinned: Option<PublicKey>) -> Gate {
    let gate = Gate::new(store, PolicySource::File(paths.policy.clone()))
        .with_key_folder(paths.data.join("keys"))
        .with_exposures(Arc::new(paths.exposures()))
        .with_cache_folder(paths.index().map(|_| paths.data.clone()))
        .with_adviser(crate::advice)
        .with_sampling_secret(host.variable);
    match pinned {
        Some(key) => gate.with_public_key(key),
        None => gate,
    }
}

fn files(paths: &Paths, host: &Host) -> FileStore {
    FileStore::new(&paths.log, paths.data.join("payloads"))
        .with_witness(&host.state)
        .with_home()
        .with_progress(host.progress)
}

fn indexed(paths: &Paths, host: &Host) -> FileStore {
    let store = files(paths, host);
    match paths.index() {
        Some(index) => approval_index::attach(store, index),
        None => store,
    }
}
