//! One request's way to the gate, which gives up the body's room before it waits and stops waiting when the server closes.

use std::{
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use approval_core::{
    ActionKey, Actor, Outcome, Payload, Proposal, Refusal, Start, State, WithdrawReason, async_trait, exposure::Origin,
    policy::Policy,
};
use approval_workspace::{Gateway, LocalGateway, Offer, Progress};

use super::{Api, body::Room};
use crate::wire::LONGEST_HOLD;

pub struct Caller {
    api: Arc<Api>,
    gateway: LocalGateway,
    room: Mutex<Room>,
    has_waited: AtomicBool,
}

impl Caller {
    pub fn new(api: Arc<Api>, agent: Actor, room: Room) -> Self {
        let gateway = LocalGateway::served(agent, api.executor.clone(), api.adapters.clone(), api.exposures.clone());
        Self { api, gateway, room: room.into(), has_waited: false.into() }
    }

    /// If so, its key must be checked again before it is answered.
    pub fn has_waited(&self) -> bool {
        self.has_waited.load(Ordering::Relaxed)
    }

    fn begin_waiting(&self) {
        self.room.lock().unwrap_or_else(PoisonError::into_inner).take();
        self.has_waited.store(true, Ordering::Relaxed);
    }

    /// When the server closes, the answer is where the action stands.
    async fn unless_closing(
        &self,
        key: &ActionKey,
        waiting: impl Future<Output = Result<Progress, Refusal>>,
    ) -> Result<Progress, Refusal> {
        match self.api.closing.or(waiting).await {
            Some(progress) => progress,
            None => self.gateway.wait(key, Duration::ZERO).await,
        }
    }
}

#[async_trait]
impl Gateway for Caller {
    async fn adapters(&self) -> Result<Vec<Offer>, Refusal> {
        self.gateway.adapters().await
    }

    async fn policy(&self) -> Result<Arc<Policy>, Refusal> {
        self.gateway.policy().await
    }

    async fn propose(&self, adapter: &str, proposal: Proposal) -> Result<Progress, Refusal> {
        let filed = self.gateway.file(adapter, proposal).await?;
        if self.api.is_ours(&filed) && matches!(filed.state, State::Queued | State::Granted | State::Started) {
            self.begin_waiting();
        }
        let key = filed.action_key.clone();
        self.unless_closing(&key, self.gateway.await_try(adapter, filed)).await
    }

    async fn wait(&self, key: &ActionKey, timeout: Duration) -> Result<Progress, Refusal> {
        self.begin_waiting();
        self.unless_closing(key, self.gateway.wait(key, timeout.min(LONGEST_HOLD))).await
    }

    async fn withdraw(&self, key: &ActionKey, reason: WithdrawReason, note: &str) -> Result<Progress, Refusal> {
        self.gateway.withdraw(key, reason, note).await
    }

    async fn start(&self, adapter: &str, key: &ActionKey, payload: Payload) -> Result<Start, Refusal> {
        self.gateway.start(adapter, key, payload).await
    }

    async fn finish(&self, adapter: &str, key: &ActionKey, outcome: Outcome) -> Result<u64, Refusal> {
        self.gateway.finish(adapter, key, outcome).await
    }

    async fn expose(&self, origin: Origin, text: String) -> Result<(), Refusal> {
        self.gateway.expose(origin, text).await
    }
}
