//! The order in which an action is executed. It exists here and nowhere else.

mod closure;
mod own_log;
mod permit;
mod untrusted;

use std::time::Duration;

use async_trait::async_trait;
use own_log::OwnLog;
pub use permit::Permit;
use tracing::{Instrument, debug, debug_span};

use crate::{
    ActionKey, Adapter, Adviser, Attempt, Code, CredentialSource, Executed, Failure, Gate, NotExecuted, Outcome,
    Payload, Receipt, Refusal, Start,
    adapter::Held,
    gate::Spend,
    log::{EventKind, ProviderRef},
};

impl Gate {
    /// Executes an action at most once, if a grant or the policy allows exactly its bytes.
    ///
    /// The class, the authority, the payload, the credentials and the adapter's precheck come first, and a refusal by
    /// any of them spends nothing. Then the start is made durable, the adapter acts, and the outcome is recorded. If
    /// the future is dropped after the start, the outcome is recorded as unknown. The adapter is tried once.
    ///
    /// # Errors
    ///
    /// [`NotExecuted::acted`] says whether the action was spent. If it was, the code is `adapter-failed` or
    /// `execution-indeterminate`, or the store's if it would not take the outcome for ten seconds. A thread then goes on
    /// trying to record it.
    ///
    #[doc = include_str!("../gate/example.md")]
    /// # gate.grant(&owner, &Decision::on(key.clone()))?;
    /// let attempt = Attempt::new(agent, key);
    /// gate.execute(attempt.clone(), &blog, &()).await?; // This adapter needs no credentials.
    /// assert!(gate.execute(attempt, &blog, &()).await.is_err());
    /// # Ok(()) }
    /// ```
    pub async fn execute(
        &self,
        attempt: Attempt,
        adapter: &dyn Adapter,
        credentials: &dyn CredentialSource,
    ) -> Result<Executed, NotExecuted> {
        self.execute_with_tries(attempt, adapter, credentials, None).await
    }

    /// With `pause`, a temporary failure after the start is tried again for as long as that allows.
    #[doc(hidden)]
    pub async fn execute_with_tries(
        &self,
        attempt: Attempt,
        adapter: &dyn Adapter,
        credentials: &dyn CredentialSource,
        pause: Option<&mut dyn Pause>,
    ) -> Result<Executed, NotExecuted> {
        let key = attempt.key.clone();
        let execution = async {
            let admitted = self.admit(attempt, adapter).await;
            let spend = admitted.map_err(|refusal| NotExecuted::before_start(refusal, adapter, &key))?;
            let payload = spend.payload.clone();
            let untrusted = spend.facts.as_ref().ok().and_then(|facts| facts.handling().untrusted.clone());
            let mut result = perform(&mut OwnLog::new(self, spend, pause), &key, &payload, adapter, credentials).await;
            if let Some(origin) = untrusted {
                self.note_untrusted(origin, &mut result).await;
            }
            result
        };
        let span = debug_span!("execute", id = %key.short_id(), adapter = adapter.name());
        execution.instrument(span.clone()).await.inspect_err(|not| {
            debug!(parent: &span, code = not.refusal().code.as_str(), acted = not.acted(), "not executed");
        })
    }

    async fn admit(&self, attempt: Attempt, adapter: &dyn Adapter) -> Result<Spend, Refusal> {
        let (bound, attempt) = self.off_thread(|gate| Ok((gate.class_and_payload(&attempt)?, attempt))).await?;
        let spend = Spend::new(attempt, bound, adapter)?;
        self.off_thread(|gate| gate.preview(&spend).map(|()| spend)).await
    }
}

/// The wait between two tries.
#[doc(hidden)]
#[async_trait]
pub trait Pause: Send {
    /// False if there is to be no further try.
    async fn after(&mut self, failure: &Refusal, at_least: Duration) -> bool;
}

/// Where an execution's start and outcome are recorded: this process's gate, or a server's.
#[doc(hidden)]
#[async_trait]
pub trait Bookkeeper: Send {
    fn adviser(&self) -> Adviser;
    async fn start(&mut self) -> Result<Start, Refusal>;
    async fn finish(&mut self, outcome: Outcome, failure: Option<&Failure>) -> Result<u64, Refusal>;

    /// Waits after a temporary failure, and says whether to try again. If not, it may add why to the failure.
    async fn try_again(&mut self, _failure: &mut Failure) -> bool {
        false
    }
}

#[doc(hidden)]
pub async fn perform(
    books: &mut dyn Bookkeeper,
    key: &ActionKey,
    payload: &Payload,
    adapter: &dyn Adapter,
    credentials: &dyn CredentialSource,
) -> Result<Executed, NotExecuted> {
    let unspent = |refusal, redactions| NotExecuted::before_start(refusal, adapter, key).redacted(redactions);
    let mut held = Held::resolve(adapter, credentials).map_err(|refusal| unspent(refusal, 0))?;
    held.precheck(payload).instrument(debug_span!("precheck")).await.map_err(|failure| {
        unspent(failure.clone().into_refusal(Code::AdapterPrecheckRefused), held.redactions())
            .temporary(failure.temporary)
            .paused(failure.retry_after)
    })?;
    let start = books.start().await.map_err(|refusal| unspent(refusal, 0))?;
    let mut acted = held.act(key.clone(), payload.clone(), start.hash).instrument(debug_span!("act")).await;
    let is_temporary = |failure: &Failure| failure.temporary && !failure.unknown;
    while let Err(failure) = &mut acted
        && is_temporary(failure)
        && books.try_again(failure).await
    {
        // From the top, since the credentials may have been mended and the far side may have changed.
        acted = async {
            held = Held::resolve(adapter, credentials)
                .map_err(|refusal| Failure::refused(refusal.code.as_str(), refusal.message))?;
            held.precheck(payload).instrument(debug_span!("precheck")).await?;
            held.act(key.clone(), payload.clone(), start.hash).instrument(debug_span!("act")).await
        }
        .await;
    }
    let (outcome, temporary) = (outcome_of(acted.as_ref()), acted.as_ref().is_err_and(is_temporary));
    let recorded = books.finish(outcome.clone(), acted.as_ref().err()).await;
    let spent = |refusal| unspent(refusal, held.redactions()).started(start.seq);
    let outcome_seq = recorded.map_err(|refusal| spent(unrecorded(refusal, key, &outcome)))?;
    let receipt = acted.map_err(|failure| {
        spent(reported(failure, key, books.adviser())).ended(outcome, outcome_seq).temporary(temporary)
    })?;
    Ok(Executed {
        provider_ref: receipt.provider_ref.map(|id| ProviderRef::new(adapter.name(), id)),
        detail: receipt.detail,
        adapter: adapter.name().into(),
        action_key: key.clone(),
        task: start.task,
        class: start.class,
        autonomy: start.autonomy,
        payload_hash: payload.hash(),
        started_seq: start.seq,
        outcome: EventKind::Completed.as_str(),
        outcome_seq,
        exit_code: 0,
        redactions: held.redactions(),
    })
}

fn outcome_of(acted: Result<&Receipt, &Failure>) -> Outcome {
    match acted {
        Ok(receipt) => Outcome::Completed { provider_ref: receipt.provider_ref.clone() },
        Err(failure) if failure.unknown => Outcome::Unknown {},
        Err(failure) => Outcome::Failed { exit_code: failure.exit_code.filter(|&code| code != 0).unwrap_or(1) },
    }
}

fn reported(failure: Failure, key: &ActionKey, adviser: Adviser) -> Refusal {
    let refusal = match failure.unknown {
        true => Refusal::new(
            Code::ExecutionIndeterminate,
            format!("{}; {}", failure.message, Refusal::unknown_outcome(key, adviser)),
        ),
        false => Refusal::new(Code::AdapterFailed, failure.message),
    };
    refusal.with_adapter_code(failure.code)
}

fn unrecorded(refusal: Refusal, key: &ActionKey, outcome: &Outcome) -> Refusal {
    let ended = match outcome {
        Outcome::Completed { .. } => "completed",
        Outcome::Failed { .. } => "failed",
        Outcome::Unknown {} => "may have happened",
    };
    let message = format!("{key} {ended}, but that could not be recorded ({refusal}); do not repeat it");
    Refusal::new(refusal.code, message)
}
