//! The gate. Each verb is a function from a [`Txn`] to records or a refusal, which the store runs under its lock.

mod action;
mod adapters;
mod assess;
mod attest;
mod authorize;
mod cache_file;
mod cause;
mod census;
pub(crate) mod checkpoint;
mod clock;
mod decide;
mod draft;
mod exposures;
mod fold;
mod gesture;
mod lapse;
mod limits;
mod liveness;
mod lookup;
mod past;
mod policy_file;
mod propose;
mod prune;
mod recheck;
mod register;
mod repeat;
mod replay;
mod request;
mod review;
mod roster;
mod sample;
mod scope;
mod settle;
mod spend;
mod standing;
mod subscription;
mod successor;
mod tools;
mod trust;
mod txn;
mod view;
mod void;
mod volume;
mod votes;
mod wait;
mod waiting;

use std::{
    fmt,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

pub use action::{Action, State};
pub use adapters::AdapterSource;
use approval_log::{Commit, MemoryStore, Store, StoreError};
pub use attest::{Attested, Standing};
pub use decide::{Decision, Grant};
pub use draft::{Assessed, PolicyDraft};
pub use gesture::OwnerGesture;
pub use lapse::WithdrawReason;
pub use limits::BudgetVerdict;
pub use past::{Content, PastAction};
pub use policy_file::PolicySource;
pub use propose::Proposal;
pub use replay::{Objection, Replay};
pub use request::{RequestOptions, Routing};
pub use review::{ReviewVerdict, Sample};
pub use sample::Sampling;
pub use scope::{Scope, Terms};
pub(crate) use settle::{End, is_loggable};
pub use settle::{Outcome, Settlement};
pub(crate) use spend::Spend;
pub use spend::{Attempt, Start};
pub use standing::StandingApproval;
pub use subscription::{Subscription, Update};
pub use tools::{Tools, ToolsOnRecord, has_same_terms};
use txn::Txn;
pub use view::RequestView;
pub use void::Voided;
pub use votes::Tally;
pub use waiting::Waiting;

use crate::{Adviser, Code, OwnerKey, PublicKey, Refusal, Secret, exposure::Exposures, keys::Keyring, trace};

type SecretLookup = dyn Fn(&str) -> Option<Secret> + Send + Sync;

/// Decides what may happen, and records it. Cloning it is cheap, and clones share everything.
///
/// Its plain methods block while the store reads or syncs. Its async methods need a Tokio runtime with timers.
///
/// The methods' examples share one setting: `gate` has an attested policy, `owner` is a human's
/// [`OwnerGesture`], and `agent` has proposed the payload `post` to the adapter `blog`. That request, `key`, is pending.
///
/// # Errors
///
/// Each method lists the [codes](Code) that are particular to it. Any of them can also fail with the store's, such as
/// `log-corrupt` or `append-failed`. In a protected log, those that take an [`OwnerGesture`] fail with
/// `passphrase-required` unless the gate has [the owner's key](Self::with_owner_key).
#[derive(Clone)]
pub struct Gate {
    store: Arc<dyn Store>,
    policy: Arc<policy_file::PolicyFile>,
    keyring: Arc<Keyring>,
    trust: Arc<trust::Keys>,
    exposures: Vec<Arc<Exposures>>,
    reports: Arc<exposures::Cache>,
    sampling_secret: Arc<SecretLookup>,
    waiters: Arc<wait::Waiters>,
    adapters: Arc<dyn AdapterSource>,
    agents: Arc<[crate::Actor]>,
    cache_folder: Option<Arc<Path>>,
    summary: Arc<Mutex<Option<waiting::Summary>>>,
    sampled: Arc<Mutex<sample::Progress>>,
    pub(crate) adviser: Adviser,
}

impl Gate {
    /// A gate over `store`. It authorizes nothing until a human [attests](Self::attest) the policy.
    pub fn new(store: Arc<dyn Store>, policy: PolicySource) -> Self {
        Self {
            store,
            policy: Arc::new(policy_file::PolicyFile::new(policy)),
            keyring: Arc::new(Keyring::Memory(Default::default())),
            trust: Arc::default(),
            exposures: Vec::new(),
            reports: Arc::default(),
            sampling_secret: Arc::new(|_| None),
            waiters: Arc::default(),
            adapters: Arc::new(Vec::new()),
            agents: Arc::default(),
            cache_folder: None,
            summary: Arc::default(),
            sampled: Arc::default(),
            adviser: crate::remedy::for_embedders,
        }
    }

    /// A gate that keeps everything in memory, under the policy in this Markdown text.
    pub fn in_memory(policy: impl Into<String>) -> Self {
        Self::new(Arc::new(MemoryStore::new()), PolicySource::Text(policy.into()))
    }

    /// Seals self-delivered tokens to keys in `folder`, so that only a gate with that folder can spend their grants.
    ///
    /// Without one, a proposal's grant needs no token: any gate on the log can spend it, once, with the adapter that it
    /// names. In a protected log that is so in either case.
    #[must_use]
    pub fn with_key_folder(self, folder: impl Into<PathBuf>) -> Self {
        Self { keyring: Arc::new(Keyring::Folder(folder.into())), ..self }
    }

    /// Signs decisions, starts and outcomes with `key`, and takes authority only from records that it signed.
    ///
    /// On a log that was attested with another key, it refuses `policy-not-attested` and names both public keys.
    #[must_use]
    pub fn with_owner_key(self, key: OwnerKey) -> Self {
        let trust = Arc::new(trust::Keys::new(key.public(), Some(key)));
        Self { trust, summary: Arc::default(), sampled: Arc::default(), reports: Arc::default(), ..self }
    }

    /// Takes authority only from records that `key` signed. It cannot decide, and it leaves adapters to a gate that can.
    ///
    /// With no key given, a gate trusts the key that the log's own attestations name, if any. That stops mistakes but
    /// not somebody who can write the log, so a gate that holds credentials needs [the key itself](Self::with_owner_key).
    #[must_use]
    pub fn with_public_key(self, key: PublicKey) -> Self {
        Self { trust: Arc::new(trust::Keys::new(key, None)), summary: Arc::default(), reports: Arc::default(), ..self }
    }

    /// Sends a payload that derives from any of this text to a human. Each call adds a source.
    #[must_use]
    pub fn with_exposures(mut self, exposures: Arc<Exposures>) -> Self {
        self.exposures.push(exposures);
        self
    }

    /// Looks up the secret that the policy's `audit.sampling_secret_env` names. Without one, every `supervised-live`
    /// action goes to a human and nothing is sampled for review.
    #[must_use]
    pub fn with_sampling_secret(self, lookup: impl Fn(&str) -> Option<Secret> + Send + Sync + 'static) -> Self {
        Self { sampling_secret: Arc::new(lookup), ..self }
    }

    /// The agents that have a key, so that attesting can point out a rule that names another.
    #[doc(hidden)]
    #[must_use]
    pub fn with_known_agents(self, agents: Vec<crate::Actor>) -> Self {
        Self { agents: agents.into(), ..self }
    }

    /// Words its advice for another surface than this library's.
    #[doc(hidden)]
    #[must_use]
    pub fn with_adviser(self, adviser: Adviser) -> Self {
        Self { adviser, ..self }
    }

    /// The store, for reading records.
    pub fn store(&self) -> &Arc<dyn Store> {
        &self.store
    }

    /// Runs `work` on a thread that may block.
    #[doc(hidden)]
    pub async fn off_thread<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> Result<T, Refusal> + Send + 'static,
    ) -> Result<T, Refusal> {
        let gate = self.clone();
        let done = tokio::task::spawn_blocking(trace::in_callers_span(move || work(&gate))).await;
        done.unwrap_or_else(|error| Err(Refusal::new(Code::Internal, format!("the gate stopped: {error}"))))
    }

    fn read<T>(&self, mut look: impl FnMut(&Txn) -> Result<T, Refusal>) -> Result<T, Refusal> {
        self.rehearse(|txn| look(txn))
    }

    /// Runs a verb, and drops whatever it would record.
    fn rehearse<T>(&self, mut verb: impl FnMut(&mut Txn) -> Result<T, Refusal>) -> Result<T, Refusal> {
        let mut seen = None;
        self.store
            .read(&mut |ledger| seen = Some(Txn::begin(self, ledger).and_then(|mut txn| verb(&mut txn))))
            .map_err(|error| self.store_refusal(error))?;
        seen.unwrap_or_else(store_skipped)
    }

    fn write<T>(&self, mut verb: impl FnMut(&mut Txn) -> Result<T, Refusal>) -> Result<T, Refusal> {
        let (mut decided, mut staged) = (None, trace::Staged::default());
        self.store
            .commit(&mut |ledger| {
                let (result, commit) = match Txn::begin(self, ledger) {
                    Ok(mut txn) => {
                        let result = verb(&mut txn);
                        let commit = txn.finish(result.is_ok());
                        (result, commit)
                    }
                    Err(refusal) => (Err(refusal), Commit::default()),
                };
                (decided, staged) = (Some(result), trace::Staged::new(&commit.records));
                commit
            })
            .map_err(|error| self.store_refusal(error))
            .inspect_err(trace::refused)?;
        staged.recorded();
        decided.unwrap_or_else(store_skipped).inspect_err(trace::refused)
    }

    fn store_refusal(&self, error: StoreError) -> Refusal {
        Refusal::of_store(error, self.adviser)
    }
}

fn store_skipped<T>() -> Result<T, Refusal> {
    Err(Refusal::new(Code::Internal, "the store returned without showing the log"))
}

impl fmt::Debug for Gate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Gate").field("store", &self.store).finish_non_exhaustive()
    }
}
