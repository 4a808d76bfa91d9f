//! Recording an execution in this process's gate, so that no start is left without the outcome that is known.

use std::{thread, time::Duration};

use async_trait::async_trait;
use backon::{BlockingRetryable, ExponentialBuilder};
use tokio::sync::oneshot;

use super::{Bookkeeper, Pause, outcome_of};
use crate::{
    ActionKey, Actor, Adviser, Code, Failure, Gate, Outcome, Refusal, Start,
    gate::{End, Spend},
    refusal::refuse,
};

/// How long a caller waits for a store that will not take an outcome. The tries go on without it.
const WAIT_FOR_STORE: Duration = Duration::from_secs(10);
const PAUSES: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(50))
    .with_max_delay(Duration::from_secs(2))
    .without_max_times();

pub struct OwnLog<'a> {
    gate: Gate,
    spend: Spend,
    pause: Option<&'a mut dyn Pause>,
    running: Option<Running>,
}

impl<'a> OwnLog<'a> {
    pub fn new(gate: &Gate, spend: Spend, pause: Option<&'a mut dyn Pause>) -> Self {
        Self { gate: gate.clone(), spend, pause, running: None }
    }

    /// Sets what is recorded if this is dropped now.
    fn expect(&mut self, outcome: Outcome, failure: Option<&Failure>) {
        if let Some(Running(Some((_, end)))) = &mut self.running {
            (end.outcome, end.failure) = (outcome, failure.cloned());
        }
    }
}

#[async_trait]
impl Bookkeeper for OwnLog<'_> {
    fn adviser(&self) -> Adviser {
        self.gate.adviser
    }

    async fn start(&mut self) -> Result<Start, Refusal> {
        let spend = self.spend.clone();
        // The guard is made on the thread that writes the start, so a caller that has gone still drops one.
        let started = self.gate.off_thread(move |gate| {
            let start = gate.spend(&spend)?;
            Ok((start, Running::new(gate, spend.attempt.actor, spend.attempt.key, spend.adapter, Outcome::Unknown {})))
        });
        let (start, running) = started.await?;
        self.running = Some(running);
        Ok(start)
    }

    async fn try_again(&mut self, failure: &mut Failure) -> bool {
        self.expect(outcome_of(Err(failure)), Some(failure));
        let Some(pause) = &mut self.pause else { return false };
        let refusal = failure.clone().into_refusal(Code::AdapterFailed);
        while pause.after(&refusal, failure.retry_after).await {
            let spend = self.spend.clone();
            match self.gate.off_thread(move |gate| gate.objection_to_another_try(&spend)).await {
                Ok(None) => {
                    self.expect(Outcome::Unknown {}, None);
                    return true;
                }
                Ok(Some(why)) => {
                    failure.message += &format!("; it was not tried again, since {why}");
                    break;
                }
                Err(_) => {}
            }
        }
        false
    }

    async fn finish(&mut self, outcome: Outcome, failure: Option<&Failure>) -> Result<u64, Refusal> {
        self.expect(outcome, failure);
        self.running.take().unwrap_or(Running(None)).finish(&self.gate).await
    }
}

impl Gate {
    /// Like [`finish`](Self::finish), and keeps trying while the store will not take the record.
    #[doc(hidden)]
    pub async fn finish_patiently(
        &self,
        actor: Actor,
        key: ActionKey,
        adapter: String,
        outcome: Outcome,
    ) -> Result<u64, Refusal> {
        Running::new(self, actor, key, adapter, outcome).finish(self).await
    }
}

/// A start without an outcome. Dropping it records what is known.
struct Running(Option<(Gate, End)>);

type Recorded = Result<u64, Refusal>;

impl Running {
    fn new(gate: &Gate, actor: Actor, key: ActionKey, adapter: String, outcome: Outcome) -> Self {
        Self(Some((gate.clone(), End { actor, key, adapter, outcome, failure: None })))
    }

    async fn finish(mut self, gate: &Gate) -> Recorded {
        let (tell, told) = oneshot::channel();
        let first = gate.off_thread(move |_| self.record(tell)).await;
        match first {
            Err(refusal) if may_pass(&refusal) => {
                tokio::time::timeout(WAIT_FOR_STORE, told).await.ok().and_then(Result::ok).unwrap_or(Err(refusal))
            }
            first => first,
        }
    }

    /// Tries once. If the store's trouble may pass, a thread goes on trying and tells how that ended.
    fn record(&mut self, tell: oneshot::Sender<Recorded>) -> Recorded {
        let Some((gate, end)) = self.0.take() else { refuse!(NotStarted, "nothing is running") };
        let first = gate.record_end(&end);
        if first.as_ref().is_err_and(may_pass) {
            let again = move || match gate.record_end(&end) {
                // An earlier try was written although it reported an error.
                Err(Refusal { code: Code::AlreadyFinished | Code::ExecutionIndeterminate, .. }) => {
                    Ok(gate.action(&end.key)?.seq)
                }
                recorded => recorded,
            };
            let _ = thread::Builder::new()
                .spawn(|| tell.send(again.retry(PAUSES).sleep(thread::sleep).when(may_pass).call()));
        }
        first
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.record(oneshot::channel().0);
    }
}

fn may_pass(refusal: &Refusal) -> bool {
    refusal.code.is_passing_store_trouble()
}
