//! The order in which an action is executed. It exists here and nowhere else.

use std::time::Duration;

use async_trait::async_trait;

use crate::{
    ActionKey, Actor, Adapter, Adviser, Attempt, Code, CredentialSource, Executed, Failure, Gate, NotExecuted, Outcome,
    Payload, Refusal, Start, State,
    adapter::Held,
    gate::Spend,
    log::{EventKind, ProviderRef},
    refusal::refuse,
};

impl Gate {
    /// Executes an action at most once, if a grant or the policy allows exactly its bytes.
    ///
    /// The class, the authority, the payload, the credentials and the adapter's precheck come first, and a refusal by
    /// any of them spends nothing. Then the start is made durable, the adapter acts, and the outcome is recorded. If
    /// the future is dropped after the start, the outcome is recorded as unknown.
    pub async fn execute(
        &self,
        attempt: Attempt,
        adapter: &dyn Adapter,
        credentials: &dyn CredentialSource,
    ) -> Result<Executed, NotExecuted> {
        let key = attempt.key.clone();
        let spend =
            self.admit(attempt, adapter).await.map_err(|refusal| NotExecuted::before_start(refusal, adapter, &key))?;
        let payload = spend.payload.clone();
        perform(&mut OwnLog { gate: self.clone(), spend, running: None }, &key, &payload, adapter, credentials).await
    }

    async fn admit(&self, attempt: Attempt, adapter: &dyn Adapter) -> Result<Spend, Refusal> {
        let (bound, attempt) = self.off_thread(|gate| Ok((gate.class_and_payload(&attempt)?, attempt))).await?;
        let spend = Spend::new(attempt, bound, adapter)?;
        self.off_thread(|gate| gate.preview(&spend).map(|()| spend)).await
    }

    /// Waits up to `timeout` for a proposed action to be allowed. If a human edited it, the permit is for the edit.
    pub async fn permit(&self, actor: &Actor, key: &ActionKey, timeout: Duration) -> Result<Permit, Refusal> {
        let mut action = self.wait(key, timeout).await?;
        if let Some(edited) = &action.replaced_by {
            action = self.wait(edited, Duration::ZERO).await?;
        }
        let note = action.note.as_ref().map_or(String::new(), |note| format!(": {note}"));
        match action.state {
            State::Registered | State::Queued | State::Granted => {
                Ok(Permit { gate: self.clone(), attempt: Attempt::new(actor.clone(), action.key) })
            }
            State::Requested => refuse!(Pending, "{key} still waits for a human; wait again"),
            State::Rejected | State::Revoked => refuse!(Rejected, "{key} was {}{note}", action.state),
            State::Withdrawn => refuse!(RequestWithdrawn, "{key} was withdrawn; propose it again to ask anew"),
            State::Expired => refuse!(Expired, "{key} ran out of time; propose it again to ask anew"),
            State::Indeterminate => Err(action.unknown_outcome()),
            state => refuse!(AlreadyExecuted, "{key} is already {state}; use a new key to repeat it"),
        }
    }
}

/// Leave to execute one action once. It cannot be cloned or made by hand, and everything is checked again when it is
/// used, so a grant that is revoked in between does not run.
///
/// ```compile_fail,E0599
/// fn twice(permit: approval_core::Permit) -> [approval_core::Permit; 2] {
///     [permit.clone(), permit]
/// }
/// ```
#[derive(Debug)]
#[must_use]
pub struct Permit {
    gate: Gate,
    attempt: Attempt,
}

impl Permit {
    /// Hands the action to `adapter`, as [`Gate::execute`] does.
    pub async fn execute(
        self,
        adapter: &dyn Adapter,
        credentials: &dyn CredentialSource,
    ) -> Result<Executed, NotExecuted> {
        self.gate.execute(self.attempt, adapter, credentials).await
    }
}

/// Where an execution's start and outcome are recorded: this process's gate, or a server's.
#[doc(hidden)]
#[async_trait]
pub trait Bookkeeper: Send {
    fn adviser(&self) -> Adviser;
    async fn start(&mut self) -> Result<Start, Refusal>;
    async fn finish(&mut self, outcome: Outcome) -> Result<u64, Refusal>;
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
    held.precheck(payload).await.map_err(|refusal| unspent(refusal, held.redactions()))?;
    let start = books.start().await.map_err(|refusal| unspent(refusal, 0))?;
    let acted = held.act(key.clone(), payload.clone(), start.hash).await;
    let outcome = match &acted {
        Ok(receipt) => Outcome::Completed { provider_ref: receipt.provider_ref.clone() },
        Err(failure) if failure.unknown => Outcome::Unknown {},
        Err(failure) => Outcome::Failed { exit_code: failure.exit_code.filter(|&code| code != 0).unwrap_or(1) },
    };
    let recorded = books.finish(outcome.clone()).await;
    let spent = |refusal| unspent(refusal, held.redactions()).started(start.seq);
    let outcome_seq = recorded.map_err(|refusal| spent(unrecorded(refusal, key, &outcome)))?;
    let receipt =
        acted.map_err(|failure| spent(reported(failure, key, books.adviser())).ended(outcome, outcome_seq))?;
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

struct OwnLog {
    gate: Gate,
    spend: Spend,
    running: Option<Running>,
}

#[async_trait]
impl Bookkeeper for OwnLog {
    fn adviser(&self) -> Adviser {
        self.gate.adviser
    }

    async fn start(&mut self) -> Result<Start, Refusal> {
        let spend = self.spend.clone();
        // The guard is made on the thread that writes the start, so a caller that has gone still drops one.
        let started = self.gate.off_thread(|gate| Ok((gate.spend(&spend)?, Running(Some((gate.clone(), spend))))));
        let (start, running) = started.await?;
        self.running = Some(running);
        Ok(start)
    }

    async fn finish(&mut self, outcome: Outcome) -> Result<u64, Refusal> {
        let mut running = self.running.take().unwrap_or(Running(None));
        self.gate.off_thread(move |_| running.finish(&outcome)).await
    }
}

/// A start without an outcome. Dropping it records the outcome as unknown.
struct Running(Option<(Gate, Spend)>);

impl Running {
    fn finish(&mut self, outcome: &Outcome) -> Result<u64, Refusal> {
        let Some((gate, spend)) = self.0.take() else { refuse!(NotStarted, "nothing is running") };
        gate.finish(&spend.attempt.actor, &spend.attempt.key, &spend.adapter, outcome)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        // If this fails too, the start stays open and `status` names it.
        let _ = self.finish(&Outcome::Unknown {});
    }
}
