//! The tries at one action: before its start for as long as it is allowed, and after it while a failure is temporary.

use std::time::Duration;

use approval_core::{
    Action, Actor, Attempt, Code, Digest, Executed, Gate, NotExecuted, Pause, Payload, Refusal, State, async_trait,
};
use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use tokio::{
    sync::watch,
    time::{Instant, sleep, sleep_until},
};

use super::{Executor, Job, Shared, Stage};
use crate::shares::Part;

const MINUTE: Duration = Duration::from_secs(60);
/// However long a pause the far side asks for before the start, it is tried again after this.
const LONGEST_ASKED_PAUSE: Duration = MINUTE.saturating_mul(15);
const PAUSES: ExponentialBuilder =
    ExponentialBuilder::new().with_max_delay(MINUTE.saturating_mul(5)).without_max_times();
/// A budget recovers slowly.
const BUDGET_PAUSE: Duration = MINUTE.saturating_mul(20);
const TRYING_AFTER_START: Duration = MINUTE.saturating_mul(15);
/// How long a started action is still tried once the executor is told to stop.
const GRACE: Duration = Duration::from_secs(5);

pub struct Tries {
    executor: Executor,
    job: Job,
    attempt: Attempt,
    adapter: String,
    allowed_as: State,
    stop: watch::Receiver<Option<Instant>>,
    /// Whose shares it uses.
    agent: Actor,
    payload_hash: Option<Digest>,
    slot: Option<Part>,
    pauses: ExponentialBackoff,
    /// Set by the first failure after the start.
    gives_up_at: Option<Instant>,
    /// Those of its MCP server that had changed at its start.
    changed_tools: Vec<String>,
    last: Stage,
}

/// A payload, and the memory that is reserved for carrying it out.
#[derive(Default)]
struct Loaded {
    /// If it cannot be read, the gate says why.
    payload: Option<Payload>,
    memory: Option<Part>,
}

impl Tries {
    pub fn new(
        executor: Executor,
        job: Job,
        attempt: Attempt,
        action: &Action,
        adapter: &str,
        stop: watch::Receiver<Option<Instant>>,
    ) -> Self {
        let (adapter, allowed_as, pauses) = (adapter.into(), action.state, PAUSES.build());
        let last = Stage::Ended(Err(Refusal::new(Code::Internal, "the executor stopped unexpectedly")));
        Self {
            executor,
            job,
            attempt,
            adapter,
            allowed_as,
            stop,
            agent: action.agent().clone(),
            payload_hash: action.payload_hash,
            slot: None,
            pauses,
            gives_up_at: None,
            changed_tools: Vec::new(),
            last,
        }
    }

    /// Messages can quote the payload, so only codes are logged.
    pub async fn run(mut self) {
        let id = self.attempt.key.short_id();
        self.last = loop {
            let Some(loaded) = self.take_slot_and_load().await else { break Stage::Left };
            let (obstacle, is_outage, at_least) = match self.try_once(loaded).await {
                Ok(Ok(executed)) => {
                    tracing::info!(%id, adapter = %executed.adapter, "executed");
                    break Stage::Ended(Ok(executed.into()));
                }
                Ok(Err(not)) if not.acted() && not.outcome_seq().is_none() => {
                    // This message is the gate's own, and may be all that is left of the outcome.
                    tracing::error!(%id, "{}; this process keeps trying to record it", approval_core::visible(&not.refusal().message));
                    break Stage::Ended(Err(not.into()));
                }
                Ok(Err(not)) if not.acted() => {
                    let Refusal { code, adapter_code, .. } = not.refusal();
                    tracing::warn!(%id, %code, adapter_code, "started and did not complete");
                    break Stage::Ended(Err(not.into()));
                }
                Ok(Err(not)) => (not.refusal().clone(), not.is_temporary(), not.retry_after()),
                Err(refusal) => (refusal, false, Duration::ZERO),
            };
            if self.has_moved_within(Duration::ZERO).await {
                break Stage::Left;
            }
            tracing::warn!(%id, code = %obstacle.code, adapter_code = obstacle.adapter_code, "did not start");
            // It was never handed over, so it has no deadline and nobody could withdraw it.
            if self.allowed_as == State::Registered {
                break Stage::Ended(Err(obstacle));
            }
            let pause =
                if obstacle.code == Code::BudgetExceeded { BUDGET_PAUSE } else { self.pauses.next().unwrap_or(MINUTE) };
            if !self.hold(obstacle, is_outage, pause.max(at_least.min(LONGEST_ASKED_PAUSE))).await {
                break Stage::Left;
            }
        };
    }

    fn gate(&self) -> &Gate {
        &self.executor.0.unlocked.gate
    }

    async fn try_once(&mut self, loaded: Loaded) -> Result<Result<Executed, NotExecuted>, Refusal> {
        let Loaded { payload, memory: _memory } = loaded;
        let (shared, name) = (self.executor.0.clone(), self.adapter.clone());
        let (unlocked, adapters) = (&shared.unlocked, shared.adapters.clone());
        let adapter = unlocked.gate.off_thread(move |gate| adapters.held(gate, &name)).await?;
        self.changed_tools = self.changed_tools().await;
        Ok(unlocked
            .gate
            .execute_with_tries(self.attempt.clone().with_payload(payload), &*adapter, &*unlocked.vault, Some(self))
            .await)
    }

    /// Lists an MCP server's tools. If that fails, so does the adapter's precheck.
    async fn changed_tools(&self) -> Vec<String> {
        let Shared { adapters, unlocked, .. } = &*self.executor.0;
        let Some(server) = adapters.mcp_servers.named(&self.adapter) else { return Vec::new() };
        let _ = server.refresh(&unlocked.gate, &*unlocked.vault).await;
        server.changed_tools()
    }

    /// `None` once the executor has stopped.
    async fn take_slot_and_load(&mut self) -> Option<Loaded> {
        let mut memory = None;
        while self.take_slot().await {
            let needed = match self.load(memory.take()).await {
                Ok(loaded) => return Some(loaded),
                Err(needed) => needed,
            };
            // Whoever has the memory may be between two tries, and need this slot to finish.
            self.slot = None;
            memory = Some(self.unless_stopped(self.executor.0.memory.take(&self.agent, needed)).await?);
        }
        None
    }

    /// The error is how much memory to wait for. The payload is not held meanwhile.
    async fn load(&self, reserved: Option<Part>) -> Result<Loaded, usize> {
        let (shared, agent, hash) = (self.executor.0.clone(), self.agent.clone(), self.payload_hash);
        let load = move |gate: &Gate| {
            let Some(payload) = hash.and_then(|hash| gate.payload(hash).ok()?) else {
                return Ok(Ok(Loaded { payload: None, memory: reserved }));
            };
            let needed = payload.size().memory_to_reserve();
            let Some(memory) = reserved.or_else(|| shared.memory.try_take(&agent, needed)) else {
                return Ok(Err(needed));
            };
            // Built here, where it keeps no other task waiting.
            payload.value();
            Ok(Ok(Loaded { payload: Some(payload), memory: Some(memory) }))
        };
        self.gate().off_thread(load).await.unwrap_or_else(|_| Ok(Loaded::default()))
    }

    async fn take_slot(&mut self) -> bool {
        let Shared { slots, pace, .. } = &*self.executor.0;
        let slot = self.unless_stopped(slots.take(pace, &self.agent, &self.adapter)).await;
        self.slot = slot;
        self.slot.is_some()
    }

    async fn unless_stopped<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            biased;
            () = self.stopped() => None,
            done = work => Some(done),
        }
    }

    /// Waits without a slot, and says whether to try again.
    async fn hold(&mut self, obstacle: Refusal, is_outage: bool, pause: Duration) -> bool {
        self.slot = None;
        let (Attempt { actor, key, .. }, recorded) = (self.attempt.clone(), obstacle.clone());
        // The obstacle may be the log itself.
        let _ = self.gate().off_thread(move |gate| gate.record_obstacle(&actor, &key, &recorded)).await;
        self.job.stage.send_replace(Stage::HeldUp { obstacle, is_outage });
        let goes_on = tokio::select! {
            _ = self.job.until(|stage| matches!(stage, Stage::Trying)) => true,
            has_moved = self.has_moved_within(pause) => !has_moved,
            () = self.stopped() => false,
        };
        self.job.try_now();
        goes_on
    }

    async fn has_moved_within(&self, time: Duration) -> bool {
        let has_moved = |action: &Action| match self.gives_up_at {
            Some(_) => action.state != State::Started || action.is_stopped(),
            None => (action.seq, action.state) != (self.job.seq, self.allowed_as),
        };
        match self.gate().wait_until(&self.attempt.key, time, has_moved).await {
            Ok(action) => has_moved(&action),
            Err(refusal) if refusal.code == Code::ActionNotRegistered => true,
            Err(_) => {
                sleep(time).await;
                false
            }
        }
    }

    async fn stopped(&self) {
        let at = self.stop.clone().wait_for(Option::is_some).await.ok().and_then(|at| *at);
        if let Some(at) = at.filter(|_| self.gives_up_at.is_some()) {
            sleep_until(at + GRACE).await;
        }
    }
}

#[async_trait]
impl Pause for Tries {
    async fn after(&mut self, failure: &Refusal, at_least: Duration) -> bool {
        if self.gives_up_at.is_none() {
            self.pauses = PAUSES.build();
        }
        let gives_up_at = *self.gives_up_at.get_or_insert_with(|| Instant::now() + TRYING_AFTER_START);
        let left = gives_up_at.saturating_duration_since(Instant::now());
        let Some(pause) = self.pauses.next().map(|pause| pause.max(at_least)).filter(|&pause| pause < left) else {
            return false;
        };
        tracing::warn!(id = %self.attempt.key.short_id(), adapter_code = failure.adapter_code, "failed for now, and will be tried again");
        self.hold(failure.clone(), true, pause).await
            && self.changed_tools().await == self.changed_tools
            && self.take_slot().await
    }
}

/// In a drop, so that those who wait are told even if the task panics or its runtime ends.
impl Drop for Tries {
    fn drop(&mut self) {
        self.executor.end(&self.attempt.key, &self.job, std::mem::replace(&mut self.last, Stage::Left));
    }
}
