//! What an execution returns. Both forms serialize as the convention's adapter result.

use std::{fmt, time::Duration};

use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use crate::{
    ActionKey, Adapter, Class, Digest, Outcome, Refusal, TaskId,
    log::{EventKind, ProviderRef},
};

/// An effect that happened and is on record.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Executed {
    /// The adapter's name.
    pub adapter: String,
    /// The action.
    pub action_key: ActionKey,
    /// Its task.
    pub task: TaskId,
    /// Its class.
    pub class: Class,
    /// `manual` if a human granted it, and otherwise the policy's level.
    pub autonomy: String,
    /// The hash of what was executed.
    pub payload_hash: Digest,
    /// The number of the start's record.
    pub started_seq: u64,
    /// The number of the outcome's record.
    pub outcome_seq: u64,
    /// The adapter's detail, redacted.
    #[serde(skip_serializing_if = "Value::is_null")]
    pub detail: Value,
    /// The far side's id, as it was logged.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub provider_ref: Option<ProviderRef>,
    /// How many times a secret was taken out of what the adapter returned.
    pub redactions: usize,
    pub(crate) outcome: &'static str,
    pub(crate) exit_code: i32,
}

/// An execution that was refused, failed or has an unknown outcome.
#[derive(Debug, Clone)]
pub struct NotExecuted(Box<Progress>);

#[derive(Debug, Clone)]
struct Progress {
    refusal: Refusal,
    adapter: String,
    action_key: Option<ActionKey>,
    redactions: usize,
    started_seq: Option<u64>,
    outcome: Option<(Outcome, u64)>,
    is_temporary: bool,
    retry_after: Duration,
}

impl NotExecuted {
    /// Why.
    pub fn refusal(&self) -> &Refusal {
        &self.0.refusal
    }

    /// The action, unless its proposal was refused.
    pub fn action_key(&self) -> Option<&ActionKey> {
        self.0.action_key.as_ref()
    }

    /// Whether the adapter's `act` was called. If not, nothing was spent.
    pub fn acted(&self) -> bool {
        self.0.started_seq.is_some()
    }

    /// Whether the adapter said that the cause [should pass](crate::Failure::temporary).
    pub fn is_temporary(&self) -> bool {
        self.0.is_temporary
    }

    /// The least pause before another try, if its precheck asked for one.
    #[doc(hidden)]
    pub fn retry_after(&self) -> Duration {
        self.0.retry_after
    }

    /// The number of the start's record.
    pub fn started_seq(&self) -> Option<u64> {
        self.0.started_seq
    }

    /// The number of the outcome's record.
    pub fn outcome_seq(&self) -> Option<u64> {
        self.0.outcome.as_ref().map(|&(_, seq)| seq)
    }

    /// The status that a failure was recorded with.
    pub fn exit_code(&self) -> Option<i32> {
        match self.0.outcome {
            Some((Outcome::Failed { exit_code }, _)) => Some(exit_code),
            _ => None,
        }
    }

    /// How many times a secret was taken out of what the adapter returned.
    pub fn redactions(&self) -> usize {
        self.0.redactions
    }

    #[doc(hidden)]
    pub fn before_start(refusal: Refusal, adapter: &dyn Adapter, key: &ActionKey) -> Self {
        Self::new(refusal, adapter.name(), Some(key.clone()))
    }

    pub(crate) fn new(refusal: Refusal, adapter: &str, action_key: Option<ActionKey>) -> Self {
        Self(Box::new(Progress {
            refusal,
            adapter: adapter.into(),
            action_key,
            redactions: 0,
            started_seq: None,
            outcome: None,
            is_temporary: false,
            retry_after: Duration::ZERO,
        }))
    }

    pub(crate) fn paused(mut self, retry_after: Duration) -> Self {
        self.0.retry_after = retry_after;
        self
    }

    pub(crate) fn redacted(mut self, redactions: usize) -> Self {
        self.0.redactions = redactions;
        self
    }

    pub(crate) fn temporary(mut self, is_temporary: bool) -> Self {
        self.0.is_temporary = is_temporary;
        self
    }

    pub(crate) fn started(mut self, seq: u64) -> Self {
        self.0.started_seq = Some(seq);
        self
    }

    pub(crate) fn ended(mut self, outcome: Outcome, seq: u64) -> Self {
        self.0.outcome = Some((outcome, seq));
        self
    }
}

impl Serialize for NotExecuted {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Progress { refusal, adapter, action_key, redactions, started_seq, outcome, .. } = &*self.0;
        let mut result = json!(refusal);
        (result["adapter"], result["action_key"]) = (json!(adapter), json!(action_key));
        (result["acted"], result["redactions"]) = (json!(self.acted()), json!(redactions));
        if let Some(seq) = started_seq {
            result["started_seq"] = json!(seq);
        }
        if let Some((_, seq)) = outcome {
            let kind = if self.exit_code().is_some() { EventKind::Failed } else { EventKind::Indeterminate };
            (result["outcome"], result["outcome_seq"]) = (json!(kind.as_str()), json!(seq));
            result["exit_code"] = json!(self.exit_code());
        }
        result.serialize(serializer)
    }
}

impl fmt::Display for NotExecuted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.refusal().fmt(f)
    }
}

impl std::error::Error for NotExecuted {}

impl From<NotExecuted> for Refusal {
    fn from(not: NotExecuted) -> Self {
        not.0.refusal
    }
}
