//! Recording how an execution ended, by its executor or later by a human.

use approval_log::{Draft, Event, EventKind, ProviderRef, event};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Action, Gate, OwnerGesture, State};
use crate::{ActionKey, Actor, Adviser, Code, Failure, Refusal, Remedy, refusal::refuse, trace::action_span};

/// How an execution ended, as its executor saw it.
#[doc(hidden)]
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "outcome", rename_all = "lowercase", deny_unknown_fields)]
pub enum Outcome {
    Completed { provider_ref: Option<String> },
    Failed { exit_code: i32 },
    Unknown {},
}

/// An outcome, with who reports it and the adapter's failure, if there was one.
#[derive(Clone)]
pub(crate) struct End {
    pub actor: Actor,
    pub key: ActionKey,
    pub adapter: String,
    pub outcome: Outcome,
    pub failure: Option<Failure>,
}

/// What a human found out about an execution.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Settlement {
    /// The effect happened.
    Executed,
    /// It did not. The key stays spent all the same.
    NotExecuted,
}

impl Gate {
    /// Records the outcome of what `actor` [started](Self::start) with `adapter`, and returns the record's number.
    #[doc(hidden)]
    pub fn finish(&self, actor: &Actor, key: &ActionKey, adapter: &str, outcome: &Outcome) -> Result<u64, Refusal> {
        let (actor, key, adapter, outcome) = (actor.clone(), key.clone(), adapter.into(), outcome.clone());
        self.record_end(&End { actor, key, adapter, outcome, failure: None })
    }

    pub(crate) fn record_end(&self, end: &End) -> Result<u64, Refusal> {
        let End { actor, key, adapter, outcome, failure } = end;
        self.write(|txn| {
            let action = txn.action(key)?;
            if !action.can_be_overruled(&txn.trust) {
                action.expect_started()?;
            }
            // Signing the end of a start that somebody else wrote would vouch for it.
            let ours = |start| txn.trust.signer().is_none() || txn.trust.is_signed(start);
            let start = action.start.as_ref().filter(|start| start.actor() == actor && ours(start));
            if start.is_none() || action.adapter.as_ref() != Some(adapter) {
                refuse!(NotRequester, "only whoever started {key} can say how it ended");
            }
            let (class, failure) = (action.class.clone(), failure.as_ref().filter(|_| !action.runs_on_agent_side()));
            let code =
                failure.map(|failure| if is_loggable(&failure.code) { &failure.code } else { "unnamed" }.to_owned());
            let cause = failure.map(|failure| txn.keep_message(&failure.message)).transpose()?;
            let event: Event = match outcome.clone() {
                Outcome::Completed { provider_ref } => {
                    let reference = provider_ref.filter(|id| is_loggable(id)).map(|id| ProviderRef::new(adapter, id));
                    event::Completed::default().class(class).exit_code(Value::from(0)).provider_ref(reference).into()
                }
                Outcome::Failed { exit_code } => event::Failed::default()
                    .class(class)
                    .exit_code(Value::from(exit_code))
                    .adapter_code(code)
                    .cause_hash(cause)
                    .temporary(failure.is_some_and(|failure| failure.temporary).then_some(true))
                    .into(),
                Outcome::Unknown {} => event::Indeterminate::default()
                    .reason("act-threw".to_owned())
                    .exit_code(Value::Null)
                    .adapter_code(code)
                    .cause_hash(cause)
                    .into(),
            };
            Ok(txn.append_signed(action.about(Draft::new(actor.clone(), event)))?.seq())
        })
    }

    /// Records what a human found out about an action that a crash left without an outcome. If the process that started
    /// it reports an outcome after all, that one counts.
    ///
    /// # Errors
    ///
    /// `execution-running` while it [is running](Self::is_running), `not-started` or `already-finished` if it has no
    /// open start, and `note-required` for a blank note.
    ///
    #[doc = include_str!("example.md")]
    /// # gate.grant(&owner, &Decision::on(key.clone()))?;
    /// # let mut attempt = Attempt::new(agent, key.clone());
    /// # attempt.runs_elsewhere = true;
    /// # gate.start(attempt, &blog)?;
    /// let action = gate.action(&key)?;
    /// assert!(action.state == State::Started && !gate.is_running(&action));
    /// let action = gate.resolve(&owner, &key, Settlement::Executed, "The post is on the site.")?;
    /// assert_eq!(action.state, State::Executed);
    /// # Ok(()) }
    /// ```
    pub fn resolve(
        &self,
        gesture: &OwnerGesture,
        key: &ActionKey,
        found: Settlement,
        note: &str,
    ) -> Result<Action, Refusal> {
        let _span = action_span!("resolve", key).entered();
        let seen = self.read(|txn| txn.require_decider(gesture).and_then(|()| txn.action(key)))?;
        seen.expect_started()?;
        if self.is_running(&seen) {
            refuse!(
                ExecutionRunning,
                "{key} is still running, and its executor will record how it ends; wait for that"
            );
        }
        self.settle(gesture, key, note, |action| {
            action.expect_started()?;
            let (class, note) = (action.class.clone(), note.to_owned());
            Ok(match found {
                Settlement::Executed => event::Completed::default()
                    .class(class)
                    .note(note)
                    .attested_by_human(true)
                    .exit_code(Value::Null)
                    .into(),
                Settlement::NotExecuted => event::Failed::default()
                    .class(class)
                    .note(note)
                    .attested_by_human(true)
                    .exit_code(Value::Null)
                    .into(),
            })
        })
    }

    /// Records what a human found out about an action whose adapter could not tell whether the effect happened.
    /// [`Action::reference`] says what to look for.
    ///
    /// # Errors
    ///
    /// `not-indeterminate` or `already-reconciled` unless its outcome is recorded as unknown, and `note-required` for a
    /// blank note.
    ///
    #[doc = include_str!("example.md")]
    /// # gate.grant(&owner, &Decision::on(key.clone()))?;
    /// # let blog = Blog(Err(Failure::unknown("timeout", "the site did not answer")));
    /// # gate.execute(Attempt::new(agent, key.clone()), &blog, &()).await.unwrap_err();
    /// assert_eq!(gate.action(&key)?.state, State::Indeterminate);
    /// let action = gate.reconcile(&owner, &key, Settlement::NotExecuted, "The post is not on the site.")?;
    /// assert_eq!(action.state, State::Failed);
    /// # Ok(()) }
    /// ```
    pub fn reconcile(
        &self,
        gesture: &OwnerGesture,
        key: &ActionKey,
        found: Settlement,
        note: &str,
    ) -> Result<Action, Refusal> {
        let _span = action_span!("reconcile", key).entered();
        self.settle(gesture, key, note, |action| {
            let reconciled =
                |record: &approval_log::Record| record.seq() == action.seq && record.kind() == EventKind::Reconciled;
            match action.state {
                State::Indeterminate => {}
                state if action.records.iter().any(reconciled) => {
                    refuse!(AlreadyReconciled, "{key} was already settled as {state}")
                }
                State::Started => {
                    let advice = action.advice(Remedy::Resolve(key));
                    refuse!(NotIndeterminate, "{key} has no outcome yet; if it is no longer running, {advice}")
                }
                state => refuse!(NotIndeterminate, "{key} is {state}, so there is nothing to settle"),
            }
            let resolution = if found == Settlement::Executed { "executed" } else { "not-executed" };
            let settled = event::Reconciled::default().indeterminate_seq(action.seq).resolution(resolution.to_owned());
            Ok(settled.note(note.to_owned()).attested_by_human(true).into())
        })
    }

    fn settle(
        &self,
        gesture: &OwnerGesture,
        key: &ActionKey,
        note: &str,
        event: impl Fn(&Action) -> Result<Event, Refusal>,
    ) -> Result<Action, Refusal> {
        if note.trim().is_empty() {
            refuse!(NoteRequired, "say in a note how you know what happened");
        }
        self.write(|txn| {
            txn.require_decider(gesture)?;
            let action = txn.action(key)?;
            txn.append_signed(action.about(gesture.draft(event(&action)?)))?;
            txn.action(key)
        })
    }
}

impl Action {
    fn expect_started(&self) -> Result<(), Refusal> {
        let (key, state) = (&self.key, self.state);
        match state {
            State::Started => Ok(()),
            State::Indeterminate => Err(self.unknown_outcome()),
            State::Delegated => refuse!(ExecutionDelegated, "an agent's host ran {key}, and no outcome is expected"),
            State::Executed | State::Failed => refuse!(AlreadyFinished, "{key} is already {state}"),
            _ => refuse!(NotStarted, "{key} is {state} and has not started"),
        }
    }

    /// What anybody who asks about it is told once its executor has gone.
    #[doc(hidden)]
    pub fn abandoned(&self) -> Refusal {
        let (key, advice) = (&self.key, self.advice(Remedy::Resolve(&self.key)));
        let message = format!(
            "{key} started and its process ended, so it may or may not have happened; do not repeat it; {advice}"
        );
        Refusal::new(Code::ExecutionIndeterminate, message)
    }

    pub(crate) fn unknown_outcome(&self) -> Refusal {
        Refusal::unknown_outcome(&self.key, self.adviser)
    }
}

impl Refusal {
    /// What anybody who asks about an action with an unknown outcome is told.
    #[doc(hidden)]
    pub fn unknown_outcome(key: &ActionKey, adviser: Adviser) -> Self {
        let message =
            format!("{key} may or may not have happened, so do not repeat it; {}", adviser(Remedy::Reconcile(key)));
        Self::new(Code::ExecutionIndeterminate, message)
    }
}

/// The convention's bounds on a provider's id.
pub(crate) fn is_loggable(id: &str) -> bool {
    (1..=256).contains(&id.len()) && id.bytes().all(|byte| byte.is_ascii_graphic())
}
