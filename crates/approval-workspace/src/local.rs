//! The gateway to a gate in this process. A server puts one in front of each of its agents.

use std::{
    sync::{Arc, OnceLock},
    time::{Duration, Instant},
};

use approval_core::{
    Action, ActionKey, Actor, Adapter, AgentSide, Attempt, Code, CredentialSource, Gate, Outcome, Payload, Proposal,
    Refusal, Secret, Start, State, WithdrawReason, async_trait,
    exposure::{Exposures, Origin},
    log::{Clock, SystemClock},
    policy::Policy,
};
use tokio::time::timeout;

use crate::{Executor, Gateway, Job, Offer, Progress, Registry, Stage, Unlocked, Workspace};

/// How long a proposal waits for the outcome of an action that somebody else is carrying out.
const JOIN_TIME: Duration = Duration::from_secs(25);
/// An outcome is in the log a moment before its job has kept the detail.
const DETAIL_TIME: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct LocalGateway {
    actor: Actor,
    gate: Gate,
    adapters: Arc<Registry>,
    exposures: Arc<Exposures>,
    carried_out: CarriedOut,
}

/// Where allowed actions are carried out.
#[derive(Clone)]
enum CarriedOut {
    Elsewhere,
    /// In the agent's own process, which was given the passphrase.
    Here(Arc<LazyExecutor>),
    ByServer(Executor),
}

/// The key derivation is slow, so it waits until there is something to execute.
struct LazyExecutor {
    workspace: Workspace,
    passphrase: Secret,
    unlocked: OnceLock<Executor>,
}

/// How far [`LocalGateway::follow`] follows an action.
#[derive(Clone, Copy, PartialEq)]
enum Until {
    /// Through one try, if there is one to make or to join.
    Tried,
    /// Until it needs nobody but the caller: through a human's decision and through outages.
    CallersTurn,
}

impl LocalGateway {
    /// The gateway of one of a server's agents. The executor's gate must scan `exposures`.
    pub fn served(actor: Actor, executor: Executor, adapters: Arc<Registry>, exposures: Arc<Exposures>) -> Self {
        Self {
            actor,
            gate: executor.unlocked().gate.clone(),
            adapters,
            exposures,
            carried_out: CarriedOut::ByServer(executor),
        }
    }

    /// The gateway of an agent in `workspace`. With the passphrase it also executes.
    pub fn local(actor: Actor, workspace: &Workspace, passphrase: Option<Secret>) -> Self {
        let lazy = |passphrase| LazyExecutor { workspace: workspace.clone(), passphrase, unlocked: OnceLock::new() };
        let carried_out =
            passphrase.map_or(CarriedOut::Elsewhere, |passphrase| CarriedOut::Here(lazy(passphrase).into()));
        let exposures = Arc::new(workspace.paths.exposures());
        Self { actor, gate: workspace.gate.clone(), adapters: workspace.adapters.clone(), exposures, carried_out }
    }

    /// The first half of [`Gateway::propose`], which does not wait.
    pub async fn file(&self, adapter: &str, mut proposal: Proposal) -> Result<Progress, Refusal> {
        proposal.hand_over = self.adapters.agent_side(adapter).is_none() && !self.executes_here();
        proposal.harness = adapter == AgentSide::HOOK;
        proposal.authenticated = matches!(self.carried_out, CarriedOut::ByServer(_));
        let name = adapter.to_owned();
        self.blocking(move |gateway| {
            let adapter = gateway.adapters.any(&gateway.gate, &name)?;
            Progress::of(&gateway.gate, gateway.gate.propose(&gateway.actor, &*adapter, &proposal)?)
        })
        .await
    }

    /// The second half: if what was filed is allowed or running, it waits for that try.
    pub async fn await_try(&self, adapter: &str, filed: Progress) -> Result<Progress, Refusal> {
        let has_try = match filed.state {
            _ if self.adapters.agent_side(adapter).is_some() => false,
            State::Registered | State::Queued | State::Granted => !matches!(self.carried_out, CarriedOut::Elsewhere),
            state => state == State::Started,
        };
        match has_try {
            true => self.follow(&filed.action_key, Some(adapter), JOIN_TIME, Until::Tried).await,
            false => self.with_job(filed, None).await,
        }
    }

    /// `proposed_for` is the adapter of an action that the policy has just allowed, which no record names yet.
    async fn follow(
        &self,
        key: &ActionKey,
        proposed_for: Option<&str>,
        time: Duration,
        until: Until,
    ) -> Result<Progress, Refusal> {
        let began = Instant::now();
        let left = || time.saturating_sub(began.elapsed());
        loop {
            let owned = key.clone();
            let action = self.blocking(move |gateway| gateway.gate.latest_successor(gateway.own(&owned)?)).await?;
            if let Some(job) = self.job_for(&action, proposed_for).await? {
                if until == Until::Tried && !action.has_started() {
                    job.try_now();
                }
                let needs_caller = |stage: &Stage| match stage {
                    Stage::Trying => false,
                    Stage::HeldUp { is_outage, .. } => !is_outage || until == Until::Tried,
                    _ => true,
                };
                let stage = match timeout(left(), job.until(needs_caller)).await {
                    Ok(stage) => stage,
                    // This process may end when the call returns, so it sees its own try through.
                    Err(_) if self.executes_here() => job.at_rest().await,
                    Err(_) => job.stage(),
                };
                match stage {
                    Stage::Left => continue,
                    stage => return self.report(key, Some(stage)).await,
                }
            }
            let can_execute = !matches!(self.carried_out, CarriedOut::Elsewhere)
                && !self.executor().is_some_and(Executor::is_stopped);
            let is_ours = |action: &Action| can_execute && Unlocked::awaited_adapter(action).is_some();
            let is_done = |action: &Action| match action.state {
                _ if is_ours(action) => true,
                State::Started => until == Until::Tried && action.is_between_tries(),
                State::Granted if Unlocked::awaited_adapter(action).is_none() => true,
                state => until == Until::Tried || !state.is_live(),
            };
            let action = self.gate.wait_while_attended(&action.key, left(), is_done).await?;
            if !is_ours(&action) && action.successor().is_none() {
                return self.report(key, None).await;
            }
        }
    }

    async fn job_for(&self, action: &Action, proposed_for: Option<&str>) -> Result<Option<Job>, Refusal> {
        let adapter = Unlocked::awaited_adapter(action).or(proposed_for.filter(|_| action.state == State::Registered));
        Ok(match (&self.carried_out, adapter) {
            (CarriedOut::Here(lazy), Some(adapter)) => {
                let lazy = lazy.clone();
                self.blocking(move |_| lazy.unlock()).await?.take_up_as(self.actor.clone(), action, adapter)
            }
            (CarriedOut::ByServer(executor), Some(_)) => executor.take_up(action),
            _ => self
                .executor()
                .filter(|_| action.state == State::Started)
                .and_then(|executor| executor.job(&action.key)),
        })
    }

    fn executes_here(&self) -> bool {
        matches!(self.carried_out, CarriedOut::Here(_))
    }

    fn executor(&self) -> Option<&Executor> {
        match &self.carried_out {
            CarriedOut::Elsewhere => None,
            CarriedOut::Here(lazy) => lazy.unlocked.get(),
            CarriedOut::ByServer(executor) => Some(executor),
        }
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

    async fn report(&self, key: &ActionKey, stage: Option<Stage>) -> Result<Progress, Refusal> {
        let key = key.clone();
        match (self.blocking(move |gateway| Progress::of(&gateway.gate, gateway.own(&key)?)).await, stage) {
            (Err(_), Some(Stage::Ended(Err(refusal)))) => Err(refusal),
            (progress, stage) => self.with_job(progress?, stage).await,
        }
    }

    /// Adds what only this process knows.
    async fn with_job(&self, mut progress: Progress, stage: Option<Stage>) -> Result<Progress, Refusal> {
        if let Some(executor) = self.executor().filter(|_| progress.state == State::Executed) {
            if let Some(job) = executor.job(progress.current_key()) {
                let _ = timeout(DETAIL_TIME, job.at_rest()).await;
            }
            progress.detail = executor.detail(progress.current_key());
        }
        match stage {
            Some(Stage::HeldUp { mut obstacle, is_outage: false })
                if matches!(progress.state, State::Queued | State::Granted) =>
            {
                // An agent that took this for the end might propose the same thing in other words.
                obstacle.message += if self.executes_here() {
                    "; it is still allowed"
                } else {
                    "; it is still allowed, and the server keeps trying"
                };
                (progress.problem, progress.retrying) = (Some(obstacle), false);
            }
            Some(Stage::Ended(Err(refusal))) if matches!(progress.state, State::Registered | State::Started) => {
                (progress.problem, progress.retrying) = (Some(refusal), false);
            }
            _ => {}
        }
        Ok(progress)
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
}

impl LazyExecutor {
    fn unlock(&self) -> Result<Executor, Refusal> {
        if let Some(executor) = self.unlocked.get() {
            return Ok(executor.clone());
        }
        let unlocked = self.workspace.unlock(&self.passphrase).map_err(Unlocked::unavailable)?;
        Ok(self.unlocked.get_or_init(|| Executor::new(unlocked, self.workspace.adapters.clone())).clone())
    }
}

#[async_trait]
impl Gateway for LocalGateway {
    async fn adapters(&self) -> Result<Vec<Offer>, Refusal> {
        self.blocking(|gateway| {
            if let CarriedOut::Here(lazy) = &gateway.carried_out {
                lazy.unlock()?;
            }
            let credentials = gateway.executor().map(|executor| &*executor.unlocked().vault as &dyn CredentialSource);
            gateway.adapters.offers(&gateway.gate, credentials)
        })
        .await
    }

    async fn policy(&self) -> Result<Arc<Policy>, Refusal> {
        let standing = self.gate.off_thread(Gate::standing).await?;
        standing.unattested.map_or(standing.policy, Err)
    }

    async fn propose(&self, adapter: &str, proposal: Proposal) -> Result<Progress, Refusal> {
        self.await_try(adapter, self.file(adapter, proposal).await?).await
    }

    async fn wait(&self, key: &ActionKey, timeout: Duration) -> Result<Progress, Refusal> {
        self.follow(key, None, timeout, Until::CallersTurn).await
    }

    async fn close(&self) {
        if let Some(executor) = self.executor().filter(|_| self.executes_here()) {
            executor.stop().await;
        }
    }

    async fn withdraw(&self, key: &ActionKey, reason: WithdrawReason, note: &str) -> Result<Progress, Refusal> {
        let (key, note) = (key.clone(), note.to_owned());
        self.blocking(move |gateway| {
            Progress::of(
                &gateway.gate,
                gateway.gate.withdraw_with_note(&gateway.actor, &gateway.own(&key)?.key, reason, &note)?,
            )
        })
        .await
    }

    async fn start(&self, adapter: &str, key: &ActionKey, payload: Payload) -> Result<Start, Refusal> {
        let (adapter, key) = (self.agent_side(adapter)?, key.clone());
        self.blocking(move |gateway| {
            let mut attempt = Attempt::new(gateway.actor.clone(), gateway.own(&key)?.key).with_payload(payload);
            attempt.harness = adapter.name() == AgentSide::HOOK;
            attempt.runs_elsewhere = matches!(gateway.carried_out, CarriedOut::ByServer(_));
            gateway.gate.start(attempt, &*adapter)
        })
        .await
    }

    async fn finish(&self, adapter: &str, key: &ActionKey, outcome: Outcome) -> Result<u64, Refusal> {
        let (adapter, key) = (self.agent_side(adapter)?, key.clone());
        let key = self.blocking(move |gateway| gateway.own(&key)).await?.key;
        match self.carried_out {
            // Its client keeps trying, so that no agent can make the server do so without end.
            CarriedOut::ByServer(_) => {
                self.blocking(move |gateway| gateway.gate.finish(&gateway.actor, &key, adapter.name(), &outcome)).await
            }
            _ => self.gate.finish_patiently(self.actor.clone(), key, adapter.name().into(), outcome).await,
        }
    }

    async fn expose(&self, origin: Origin, text: String) -> Result<(), Refusal> {
        self.blocking(move |gateway| gateway.exposures.add(&origin, &text, SystemClock.now())).await
    }
}
