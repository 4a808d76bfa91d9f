//! Following an action for its agent, through the log and through this process's executor.

use std::time::{Duration, Instant};

use approval_core::{Action, ActionKey, Refusal, State};
use tokio::time::timeout;

use super::{CarriedOut, LocalGateway};
use crate::{Executor, Job, Progress, Stage, Unlocked};

/// How long a proposal waits for the outcome of an action that somebody else is carrying out.
const JOIN_TIME: Duration = Duration::from_secs(25);
/// An outcome is in the log a moment before its job has kept the detail.
const DETAIL_TIME: Duration = Duration::from_secs(1);

/// How far [`LocalGateway::follow`] follows an action.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Until {
    /// Through one try, if there is one to make or to join.
    Tried,
    /// Until it needs nobody but the caller: through a human's decision and through outages.
    CallersTurn,
}

impl LocalGateway {
    /// The second half of [`Gateway::propose`](crate::Gateway::propose): if what was filed is allowed or running, it waits for that try.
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
    pub(super) async fn follow(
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
            let action =
                self.blocking(move |gateway| gateway.reading_gate().latest_successor(gateway.own(&owned)?)).await?;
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
            let action = self.reading_gate().wait_while_attended(&action.key, left(), is_done).await?;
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

    async fn report(&self, key: &ActionKey, stage: Option<Stage>) -> Result<Progress, Refusal> {
        let key = key.clone();
        match (self.blocking(move |gateway| Progress::of(gateway.reading_gate(), gateway.own(&key)?)).await, stage) {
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
}
