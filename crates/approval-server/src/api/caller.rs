//! One request's way to the gate, which gives up its turn and its memory before it waits and stops waiting when the server closes.

use std::{
    pin::pin,
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use approval_core::{
    ActionKey, Actor, Code, Outcome, Payload, Proposal, Refusal, Start, State, Value, WithdrawReason, async_trait,
    exposure::Origin, policy::Policy,
};
use approval_workspace::{Gateway, LocalGateway, Offer, Progress, shares::Part};
use tokio::{
    sync::OwnedSemaphorePermit,
    time::{Instant, timeout},
};

use super::Api;
use crate::wire::LONGEST_HOLD;

/// A call that takes longer is waiting for a plug-in or an MCP server, and lets its agent's next call begin.
const LONGEST_TURN: Duration = Duration::from_millis(250);

pub struct Caller {
    api: Arc<Api>,
    gateway: LocalGateway,
    turn: Mutex<Option<OwnedSemaphorePermit>>,
    turn_began: Instant,
    memory: Mutex<Arc<Part>>,
    longest_hold: Duration,
    has_waited: AtomicBool,
}

impl Caller {
    pub fn new(
        api: Arc<Api>,
        agent: Actor,
        turn: Option<OwnedSemaphorePermit>,
        memory: Arc<Part>,
        queued: Duration,
    ) -> Self {
        let gateway = LocalGateway::served(agent, api.executor.clone(), api.adapters.clone());
        let longest_hold = LONGEST_HOLD - queued.min(LONGEST_HOLD / 2);
        Self {
            api,
            gateway,
            turn: turn.into(),
            turn_began: Instant::now(),
            memory: memory.into(),
            longest_hold,
            has_waited: false.into(),
        }
    }

    /// Does the call's work, and ends its turn if that takes long.
    pub async fn in_turn<T>(&self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        let done = timeout(LONGEST_TURN, &mut work).await.ok();
        self.end_turn();
        match done {
            Some(done) => done,
            None => work.await,
        }
    }

    pub async fn payload(&self, value: Value) -> Result<Payload, Refusal> {
        // Only a small body reserves nothing.
        if self.memory().is_empty() {
            return Payload::new(&value);
        }
        let gate = self.api.executor.unlocked().gate.clone();
        self.keeping_memory(async move { gate.off_thread(move |_| Payload::new(&value)).await }).await
    }

    /// If so, its key must be checked again before it is answered.
    pub fn has_waited(&self) -> bool {
        self.has_waited.load(Ordering::Relaxed)
    }

    fn begin_waiting(&self) {
        self.end_turn();
        *self.memory.lock().unwrap_or_else(PoisonError::into_inner) = Arc::default();
        self.has_waited.store(true, Ordering::Relaxed);
    }

    fn end_turn(&self) {
        if self.turn.lock().unwrap_or_else(PoisonError::into_inner).take().is_some() {
            self.api.executor.pace().note_call(self.turn_began.elapsed());
        }
    }

    fn memory(&self) -> Arc<Part> {
        self.memory.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// A thread goes on after its client has hung up, so the memory stays reserved until `work` has ended.
    async fn keeping_memory<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T, Refusal>> + Send + 'static,
    ) -> Result<T, Refusal> {
        let memory = self.memory();
        if memory.is_empty() {
            return work.await;
        }
        let done = tokio::spawn(async move {
            let _memory = memory;
            work.await
        });
        done.await.unwrap_or_else(|error| Err(Refusal::new(Code::Internal, error.to_string())))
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
        let (gateway, name) = (self.gateway.clone(), adapter.to_owned());
        let filed = self.keeping_memory(async move { gateway.file(&name, proposal).await }).await?;
        if self.api.is_ours(&filed) && matches!(filed.state, State::Queued | State::Granted | State::Started) {
            self.begin_waiting();
        }
        let key = filed.action_key.clone();
        self.unless_closing(&key, self.gateway.await_try(adapter, filed)).await
    }

    async fn wait(&self, key: &ActionKey, timeout: Duration) -> Result<Progress, Refusal> {
        // The first look is part of its turn, so that a flood of calls that need not wait stays within the share.
        let now = self.gateway.wait(key, Duration::ZERO).await?;
        if timeout.is_zero() || !now.state.is_live() {
            return Ok(now);
        }
        drop(now);
        self.begin_waiting();
        self.unless_closing(key, self.gateway.wait(key, timeout.min(self.longest_hold))).await
    }

    async fn withdraw(&self, key: &ActionKey, reason: WithdrawReason, note: &str) -> Result<Progress, Refusal> {
        self.gateway.withdraw(key, reason, note).await
    }

    async fn start(&self, adapter: &str, key: &ActionKey, payload: Payload) -> Result<Start, Refusal> {
        let (gateway, name, key) = (self.gateway.clone(), adapter.to_owned(), key.clone());
        self.keeping_memory(async move { gateway.start(&name, &key, payload).await }).await
    }

    async fn finish(&self, adapter: &str, key: &ActionKey, outcome: Outcome) -> Result<u64, Refusal> {
        self.gateway.finish(adapter, key, outcome).await
    }

    async fn expose(&self, origin: Origin, text: String) -> Result<(), Refusal> {
        let gateway = self.gateway.clone();
        self.keeping_memory(async move { gateway.expose(origin, text).await }).await
    }
}
