//! The gateway to a gate in this process. A server puts one in front of each of its agents.

use std::{
    sync::{Arc, OnceLock},
    time::{Duration, Instant},
};

use approval_core::{
    Action, ActionKey, Actor, Adapter, Attempt, Code, CredentialSource, Executed, Gate, NotExecuted, Outcome, Payload,
    Proposal, Refusal, Secret, Start, State, Value, WithdrawReason, async_trait,
    exposure::{Exposures, Origin},
    log::{Clock, SystemClock},
    policy::Policy,
};

use crate::{Edit, Gateway, Offer, Progress, Registry, Unlocked, Workspace};

const HARNESS_ADAPTER: &str = "hook";

/// An action's last record and state.
type Place = (u64, State);

#[derive(Clone)]
pub struct LocalGateway {
    actor: Actor,
    gate: Gate,
    adapters: Arc<Registry>,
    exposures: Arc<Exposures>,
    /// Present if this process may carry out what it proposes.
    vault: Option<Arc<LazyVault>>,
}

/// The key derivation is slow, so it waits until there is something to execute.
struct LazyVault {
    workspace: Workspace,
    passphrase: Secret,
    unlocked: OnceLock<Unlocked>,
}

impl LocalGateway {
    /// A gateway that only files and waits. `gate` must scan `exposures`.
    pub fn new(actor: Actor, gate: Gate, adapters: Arc<Registry>, exposures: Arc<Exposures>) -> Self {
        Self { actor, gate, adapters, exposures, vault: None }
    }

    /// The gateway of an agent in `workspace`. With the passphrase it also executes.
    pub fn local(actor: Actor, workspace: &Workspace, passphrase: Option<Secret>) -> Self {
        let lazy =
            |passphrase| Arc::new(LazyVault { workspace: workspace.clone(), passphrase, unlocked: OnceLock::new() });
        let gateway =
            Self::new(actor, workspace.gate.clone(), workspace.adapters.clone(), Arc::new(workspace.paths.exposures()));
        Self { vault: passphrase.map(lazy), ..gateway }
    }

    async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> Result<T, Refusal> + Send + 'static,
    ) -> Result<T, Refusal> {
        let gateway = self.clone();
        self.gate.off_thread(move |_| work(&gateway)).await
    }

    /// Another agent's action is answered like one that does not exist.
    fn own(&self, key: &ActionKey) -> Result<Action, Refusal> {
        let unknown =
            || Refusal::new(Code::ActionNotRegistered, format!("{} has proposed no action {key}", self.actor));
        // The key itself comes first, so that another agent cannot shadow it with a short id.
        let by_short_id = |unknown: Refusal| match self.gate.resolve_key(key.as_str()) {
            Ok(meant) if meant != *key => self.gate.action(&meant),
            _ => Err(unknown),
        };
        match self.gate.action(key).or_else(by_short_id) {
            Ok(action) if action.requester == self.actor => Ok(action),
            Err(refusal) if refusal.code != Code::ActionNotRegistered => Err(refusal),
            _ => Err(unknown()),
        }
    }

    fn progress(&self, proposed: Action) -> Result<Progress, Refusal> {
        let Some(key) = &proposed.replaced_by else { return Ok(Progress::new(&proposed, proposed.clone(), None)) };
        let edit = self.gate.action(key)?;
        let payload = edit.payload_hash.map(|hash| self.gate.payload(hash)).transpose()?.flatten();
        let payload = payload.map_or(Value::Null, |payload| payload.value().clone());
        Ok(Progress::new(&proposed, edit, Some(Edit { action_key: key.clone(), payload })))
    }

    async fn report(&self, key: &ActionKey) -> Result<Progress, Refusal> {
        let key = key.clone();
        self.blocking(move |gateway| gateway.progress(gateway.own(&key)?)).await
    }

    fn agent_side(&self, name: &str) -> Result<Arc<dyn Adapter>, Refusal> {
        let held = || {
            Refusal::new(
                Code::AdapterClassMismatch,
                format!("{name:?} does not run on the agent's side; propose it and wait"),
            )
        };
        self.adapters.agent_side(name).ok_or_else(held)
    }

    /// Executes `key` with `adapter`, if this gateway has the vault. `proposed` is what the agent asked about.
    ///
    /// `None` if it did not start and has moved since `seen`, as when another process got there first.
    async fn execute(
        &self,
        proposed: &ActionKey,
        key: &ActionKey,
        adapter: &str,
        seen: Place,
    ) -> Result<Option<Progress>, Refusal> {
        let Some(vault) = self.vault.clone() else { return self.report(proposed).await.map(Some) };
        let unlocked = self.blocking(move |_| vault.unlock()).await?;
        let attempt = Attempt::new(self.actor.clone(), key.clone());
        let ran = unlocked.execute(&self.adapters, adapter, attempt).await?;
        Ok(match (self.report(proposed).await, ran) {
            (Ok(now), Ok(executed)) => Some(Progress { detail: executed.detail, ..now }),
            (Ok(now), Err(not)) if !not.acted() && (now.seq, now.state) != seen => None,
            (Ok(now), Err(not)) => Some(Progress { problem: Some(not.into()), ..now }),
            (Err(_), Err(not)) => return Err(not.into()),
            (Err(refusal), Ok(_)) => return Err(refusal),
        })
    }
}

impl LazyVault {
    fn unlock(&self) -> Result<Unlocked, Refusal> {
        if let Some(unlocked) = self.unlocked.get() {
            return Ok(unlocked.clone());
        }
        let unlocked = self.workspace.unlock(&self.passphrase).map_err(Unlocked::unavailable)?;
        Ok(self.unlocked.get_or_init(|| unlocked).clone())
    }
}

impl Unlocked {
    /// Executes an allowed action with the adapter of that name. It never runs what belongs on the agent's side.
    pub async fn execute(
        &self,
        adapters: &Arc<Registry>,
        name: &str,
        attempt: Attempt,
    ) -> Result<Result<Executed, NotExecuted>, Refusal> {
        let (adapters, name) = (adapters.clone(), name.to_owned());
        let adapter = self.gate.off_thread(move |gate| adapters.held(gate, &name)).await?;
        Ok(self.gate.execute(attempt, &*adapter, &*self.vault).await)
    }

    /// The adapter that `action` waits for, if it waits for whoever holds the credentials.
    pub fn awaited_adapter(action: &Action) -> Option<&str> {
        let ready = matches!(action.state, State::Queued | State::Granted) && !action.runs_on_agent_side();
        action.adapter.as_deref().filter(|_| ready)
    }

    /// A vault that does not open, as the caller of an adapter is told of it.
    pub fn unavailable(mut refusal: Refusal) -> Refusal {
        let adapter_code = match refusal.code {
            Code::VaultRefused | Code::PassphraseWrong => "credential-refused",
            Code::PassphraseRequired => "credential-unavailable",
            _ => return refusal,
        };
        (refusal.code, refusal.adapter_code) = (Code::CredentialUnavailable, Some(adapter_code.into()));
        refusal
    }
}

impl Offer {
    pub fn new(adapter: &dyn Adapter, credentials: Option<&dyn CredentialSource>) -> Self {
        let has_all = |source: &dyn CredentialSource| {
            adapter
                .credentials()
                .iter()
                .all(|spec| spec.optional || matches!(source.credential(&spec.name), Ok(Some(_))))
        };
        let classes = adapter.classes().into_iter().map(str::to_owned).collect();
        Self { name: adapter.name().into(), classes, schema: adapter.schema(), configured: credentials.map(has_all) }
    }
}

#[async_trait]
impl Gateway for LocalGateway {
    async fn adapters(&self) -> Result<Vec<Offer>, Refusal> {
        self.blocking(|gateway| {
            let unlocked = gateway.vault.as_ref().map(|vault| vault.unlock()).transpose()?;
            let credentials = unlocked.as_ref().map(|unlocked| &*unlocked.vault as &dyn CredentialSource);
            gateway.adapters.offers(&gateway.gate, credentials)
        })
        .await
    }

    async fn policy(&self) -> Result<Arc<Policy>, Refusal> {
        let standing = self.gate.off_thread(Gate::standing).await?;
        standing.unattested.map_or(standing.policy, Err)
    }

    async fn propose(&self, adapter: &str, mut proposal: Proposal) -> Result<Progress, Refusal> {
        let held = self.adapters.agent_side(adapter).is_none();
        proposal.hand_over = held && self.vault.is_none();
        proposal.harness = adapter == HARNESS_ADAPTER;
        let name = adapter.to_owned();
        let file = move |gateway: &Self| {
            let adapter = gateway.adapters.any(&gateway.gate, &name)?;
            gateway.progress(gateway.gate.propose(&gateway.actor, &*adapter, &proposal)?)
        };
        let filed = self.blocking(file).await?;
        if !held || filed.state != State::Registered {
            return Ok(filed);
        }
        let key = &filed.action_key;
        match self.execute(key, key, adapter, (filed.seq, filed.state)).await? {
            Some(ended) => Ok(ended),
            None => self.report(key).await,
        }
    }

    async fn wait(&self, key: &ActionKey, timeout: Duration) -> Result<Progress, Refusal> {
        let began = Instant::now();
        let asked = self.report(key).await?;
        let mut current = asked.edited.map_or(asked.action_key, |edit| edit.action_key);
        loop {
            let callers_turn = |action: &Action| match action.state {
                State::Granted => action.runs_on_agent_side() || action.adapter.is_none() || self.vault.is_some(),
                State::Queued => self.vault.is_some(),
                state => !state.is_live(),
            };
            let action = self.gate.wait_until(&current, timeout.saturating_sub(began.elapsed()), callers_turn).await?;
            if let Some(edit) = action.replaced_by {
                current = edit;
                continue;
            }
            let Some(adapter) = Unlocked::awaited_adapter(&action) else { return self.report(key).await };
            if let Some(ended) = self.execute(key, &current, adapter, (action.seq, action.state)).await? {
                return Ok(ended);
            }
        }
    }

    async fn withdraw(&self, key: &ActionKey, reason: WithdrawReason, note: &str) -> Result<Progress, Refusal> {
        let (key, note) = (key.clone(), note.to_owned());
        self.blocking(move |gateway| {
            gateway.progress(gateway.gate.withdraw_with_note(&gateway.actor, &gateway.own(&key)?.key, reason, &note)?)
        })
        .await
    }

    async fn start(&self, adapter: &str, key: &ActionKey, payload: Payload) -> Result<Start, Refusal> {
        let (adapter, key) = (self.agent_side(adapter)?, key.clone());
        self.blocking(move |gateway| {
            let mut attempt = Attempt::new(gateway.actor.clone(), gateway.own(&key)?.key).with_payload(payload);
            attempt.harness = adapter.name() == HARNESS_ADAPTER;
            gateway.gate.start(attempt, &*adapter)
        })
        .await
    }

    async fn finish(&self, adapter: &str, key: &ActionKey, outcome: Outcome) -> Result<u64, Refusal> {
        let (adapter, key) = (self.agent_side(adapter)?, key.clone());
        self.blocking(move |gateway| {
            gateway.gate.finish(&gateway.actor, &gateway.own(&key)?.key, adapter.name(), &outcome)
        })
        .await
    }

    async fn expose(&self, origin: Origin, text: String) -> Result<(), Refusal> {
        self.blocking(move |gateway| gateway.exposures.add(&origin, &text, SystemClock.now())).await
    }
}
