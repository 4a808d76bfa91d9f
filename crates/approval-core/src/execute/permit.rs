//! Waiting for leave to execute.

use std::time::{Duration, Instant};

use tracing::Instrument;

use crate::{
    ActionKey, Actor, Adapter, Attempt, CredentialSource, Executed, Gate, NotExecuted, Payload, Refusal, State,
    refusal::refuse, trace::action_span,
};

impl Gate {
    /// Waits up to `timeout` for a proposed action to be allowed. If a human edited or retried it, the permit is for
    /// that. If another caller is executing it, this waits for the outcome.
    ///
    /// # Errors
    ///
    /// `pending` if it is still undecided or running: call again. `rejected`, `expired` or `request-withdrawn` if it was
    /// not allowed. `already-executed` once it has an outcome, and `execution-indeterminate` if it may have happened.
    /// `policy-not-attested` if this gate has the wrong owner key.
    ///
    #[doc = include_str!("../gate/example.md")]
    /// # gate.grant(&owner, &Decision::on(key.clone()))?;
    /// let permit = gate.permit(&agent, &key, Duration::from_secs(600)).await?;
    /// permit.execute(&blog, &()).await?; // This adapter needs no credentials.
    /// assert_eq!(gate.action(&key)?.state, State::Executed);
    /// # Ok(()) }
    /// ```
    pub async fn permit(&self, actor: &Actor, key: &ActionKey, timeout: Duration) -> Result<Permit, Refusal> {
        self.wait_for_permit(actor, key, timeout).instrument(action_span!("permit", key)).await
    }

    async fn wait_for_permit(&self, actor: &Actor, key: &ActionKey, timeout: Duration) -> Result<Permit, Refusal> {
        self.refuse_wrong_key().await?;
        let (began, mut current) = (Instant::now(), key.clone());
        let action = loop {
            let left = timeout.saturating_sub(began.elapsed());
            let action = self
                .wait_while_attended(&current, left, |action| {
                    !matches!(action.state, State::Requested | State::Started)
                })
                .await?;
            let seen = action.clone();
            match self.off_thread(move |gate| gate.latest_successor(seen)).await? {
                latest if latest.key == action.key => break action,
                latest => current = latest.key,
            }
        };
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
            State::Started => {
                self.off_thread(move |gate| if gate.is_abandoned(&action) { Err(action.abandoned()) } else { Ok(()) })
                    .await?;
                refuse!(Pending, "{key} is running and has no outcome yet; wait again")
            }
            state => refuse!(AlreadyExecuted, "{key} is already {state}; {}", action.after_start()),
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
    /// The action that it is for. If a human edited or retried the proposed one, this is the new action's key.
    ///
    #[doc = include_str!("../gate/example.md")]
    /// let edit = Payload::new(&json!({"text": "We have shipped."}))?;
    /// let edited = gate.grant_edited(&owner, &Decision::on(key.clone()), &blog, &edit)?.action;
    /// assert_eq!(gate.permit(&agent, &key, Duration::ZERO).await?.key(), &edited.key);
    /// # Ok(()) }
    /// ```
    pub fn key(&self) -> &ActionKey {
        &self.attempt.key
    }

    /// Makes it good for these bytes alone.
    pub(super) fn only_for(self, payload: Payload) -> Self {
        Self { attempt: self.attempt.with_payload(payload), ..self }
    }

    /// Hands the action to `adapter`, as [`Gate::execute`] does.
    pub async fn execute(
        self,
        adapter: &dyn Adapter,
        credentials: &dyn CredentialSource,
    ) -> Result<Executed, NotExecuted> {
        self.gate.execute(self.attempt, adapter, credentials).await
    }
}
