//! The gateway to a gate in this process. A server puts one in front of each of its agents.

mod follow;

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use approval_core::{
    Action, ActionKey, Actor, Adapter, AgentSide, Attempt, Code, CredentialSource, Gate, Outcome, Payload, Proposal,
    Refusal, Secret, Start, State, WithdrawReason, async_trait, exposure::Origin, policy::Policy,
};

use self::follow::Until;
use crate::{Executor, Gateway, Offer, Progress, Registry, Unlocked, Workspace, mcp_servers::McpServers};

#[derive(Clone)]
pub struct LocalGateway {
    actor: Actor,
    gate: Gate,
    adapters: Arc<Registry>,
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

impl LocalGateway {
    /// The gateway of one of a server's agents.
    pub fn served(actor: Actor, executor: Executor, adapters: Arc<Registry>) -> Self {
        Self { actor, gate: executor.unlocked().gate.clone(), adapters, carried_out: CarriedOut::ByServer(executor) }
    }

    /// The gateway of an agent in `workspace`. With the passphrase it also executes.
    pub fn local(actor: Actor, workspace: &Workspace, passphrase: Option<Secret>) -> Self {
        let lazy = |passphrase| LazyExecutor { workspace: workspace.clone(), passphrase, unlocked: OnceLock::new() };
        let carried_out =
            passphrase.map_or(CarriedOut::Elsewhere, |passphrase| CarriedOut::Here(lazy(passphrase).into()));
        Self { actor, gate: workspace.gate.clone(), adapters: workspace.adapters.clone(), carried_out }
    }

    /// The first half of [`Gateway::propose`], which does not wait.
    pub async fn file(&self, adapter: &str, mut proposal: Proposal) -> Result<Progress, Refusal> {
        proposal.hand_over = self.adapters.agent_side(adapter).is_none() && !self.executes_here();
        proposal.harness = adapter == AgentSide::HOOK;
        proposal.authenticated = matches!(self.carried_out, CarriedOut::ByServer(_));
        let name = adapter.to_owned();
        let payload = proposal.payload.clone();
        let find =
            move |gateway: &Self| payload.size().check().and_then(|_| gateway.adapters.any(&gateway.gate, &name));
        let adapter = self.blocking(find).await?;
        if let Some(server) = self.adapters.mcp_servers.named(adapter.name())
            && let Some(executor) = self.unlocked_executor().await?
        {
            McpServers::before_proposal(server, executor.unlocked()).await?;
        }
        self.blocking(move |gateway| Progress::of(&gateway.gate, gateway.propose_past_edits(&*adapter, proposal)?))
            .await
    }

    /// An edit can lapse before its agent comes back to run it, and its original can never run. The same call is then
    /// a new action, which a human must see, since one has objected to it.
    fn propose_past_edits(&self, adapter: &dyn Adapter, mut proposal: Proposal) -> Result<Action, Refusal> {
        let mut replaced_at = 0;
        loop {
            let action = self.gate.propose(&self.actor, adapter, &proposal)?;
            // Each is replaced after the one before, so records that were written by hand cannot make a ring.
            let is_edited = action.runs_on_agent_side() && action.replaced_by.is_some() && action.seq > replaced_at;
            if !is_edited
                || !matches!(self.gate.latest_successor(action.clone())?.state, State::Expired | State::Withdrawn)
            {
                return Ok(action);
            }
            let key = Action::key_to_repeat(&action.key, action.seq).parse::<ActionKey>();
            proposal.key = Some(key.map_err(|error| Refusal::new(Code::Usage, error.to_string()))?);
            (proposal.ask_human, replaced_at) = (true, action.seq);
        }
    }

    /// It opens the vault, if this process was given the passphrase.
    async fn unlocked_executor(&self) -> Result<Option<Executor>, Refusal> {
        match self.carried_out.clone() {
            CarriedOut::Here(lazy) => self.blocking(move |_| lazy.unlock().map(Some)).await,
            _ => Ok(self.executor().cloned()),
        }
    }

    /// The executor's gate trusts no cache, so once there is one, only its view agrees with what the executor does.
    fn reading_gate(&self) -> &Gate {
        self.executor().map_or(&self.gate, |executor| &executor.unlocked().gate)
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
            Ok(meant) if meant != *key => self.reading_gate().action(&meant),
            _ => Err(unknown),
        };
        match self.reading_gate().action(key).or_else(by_short_id) {
            Ok(action) if action.requester == self.actor => Ok(action),
            Err(refusal) if refusal.code != Code::ActionNotRegistered => Err(refusal),
            _ => Err(unknown()),
        }
    }

    /// That of the agent's own action, or of the edit that a human made of it.
    fn key_to_run(&self, key: &ActionKey) -> Result<ActionKey, Refusal> {
        Ok(self.reading_gate().latest_successor(self.own(key)?)?.key)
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
        if let Some(executor) = self.unlocked_executor().await?.filter(|executor| !executor.is_stopped()) {
            self.adapters.keep_servers_up(executor.unlocked()).await?;
        }
        self.blocking(|gateway| {
            let credentials = gateway.executor().map(|executor| &*executor.unlocked().vault as &dyn CredentialSource);
            let mut offers = gateway.adapters.offers(&gateway.gate, credentials)?;
            let standing = gateway.gate.standing()?;
            let is_known = matches!(gateway.carried_out, CarriedOut::ByServer(_)) || standing.public_key.is_none();
            if let Some(policy) = &standing.last_attested {
                offers.iter_mut().for_each(|offer| offer.narrow(policy, is_known.then_some(&gateway.actor)));
            }
            Ok(offers)
        })
        .await
    }

    async fn policy(&self) -> Result<Arc<Policy>, Refusal> {
        let standing = self.gate.off_thread(Gate::standing).await?;
        standing.in_force()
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
            let own = gateway.own(&key)?.key;
            gateway.gate.withdraw_with_note(&gateway.actor, &own, reason, &note)?;
            Progress::of(&gateway.gate, gateway.gate.action(&own)?)
        })
        .await
    }

    async fn start(&self, adapter: &str, key: &ActionKey, payload: Payload) -> Result<Start, Refusal> {
        let (adapter, key) = (self.agent_side(adapter)?, key.clone());
        self.blocking(move |gateway| {
            let mut attempt = Attempt::new(gateway.actor.clone(), gateway.key_to_run(&key)?).with_payload(payload);
            attempt.harness = adapter.name() == AgentSide::HOOK;
            attempt.runs_elsewhere = matches!(gateway.carried_out, CarriedOut::ByServer(_));
            gateway.gate.start(attempt, &*adapter)
        })
        .await
    }

    async fn finish(&self, adapter: &str, key: &ActionKey, outcome: Outcome) -> Result<u64, Refusal> {
        let (adapter, key) = (self.agent_side(adapter)?, key.clone());
        let key = self.blocking(move |gateway| gateway.key_to_run(&key)).await?;
        match self.carried_out {
            // Its client keeps trying, so that no agent can make the server do so without end.
            CarriedOut::ByServer(_) => {
                self.blocking(move |gateway| gateway.gate.finish(&gateway.actor, &key, adapter.name(), &outcome)).await
            }
            _ => self.gate.finish_patiently(self.actor.clone(), key, adapter.name().into(), outcome).await,
        }
    }

    async fn expose(&self, origin: Origin, text: String) -> Result<(), Refusal> {
        self.blocking(move |gateway| gateway.gate.expose(&origin, &text)).await
    }
}
