//! The contract between the gate and the code that has an effect.

mod credentials;
mod data;
mod enclosure;
mod facts;
mod guarded;
mod observation;
mod reading;
mod redact;
mod renewal;

use std::time::Duration;

use approval_log::{ActionKey, Class, Digest};
use async_trait::async_trait;
pub use credentials::{CredentialError, CredentialSource, CredentialSpec, Credentials, Secret};
pub use data::Differ;
pub(crate) use data::format_of;
pub use enclosure::{Enclosure, Unavailable};
pub use facts::{Facts, Handling};
pub(crate) use facts::{RESERVED_FACTS, is_fact};
pub(crate) use guarded::{Held, caught};
pub use guarded::{consult, facts_of, observe, probe};
pub use observation::{Effect, Observation, Window};
pub use reading::{Body, BodyFormat, Field, Reading};
pub use renewal::{CredentialStore, Renewal};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
#[cfg(unix)]
pub(crate) use {credentials::OpenWindow, guarded::panicked};

use crate::{Code, Payload, Refusal};

pub(crate) const DEFAULT_TIMEOUT: Duration = Duration::from_secs(300);

/// Performs one kind of effect, with credentials that the agent never sees.
///
/// Write [`name`](Self::name), [`classes`](Self::classes) and [`act`](Self::act). The gate checks the grant, records
/// the start, calls `act`, redacts what it returns and records the outcome. `act` is called once for a key, unless it
/// reports a [temporary](Failure::temporary) failure. The [`typed`](crate::typed) module derives most of the other
/// methods from a struct.
///
/// ```
/// use approval_core::{Adapter, Approved, Failure, Receipt, async_trait};
///
/// struct Announce;
///
/// #[async_trait]
/// impl Adapter for Announce {
///     fn name(&self) -> &str {
///         "announce"
///     }
///
///     fn classes(&self) -> Vec<&str> {
///         vec!["public.post"]
///     }
///
///     async fn act(&self, action: &Approved) -> Result<Receipt, Failure> {
///         println!("{}", action.payload());
///         Ok(Receipt::default())
///     }
/// }
/// ```
#[async_trait]
pub trait Adapter: Send + Sync {
    /// The name that requests, grants and `approval do` use: 1 to 64 characters of `a-z`, `0-9`, `_` and `-`.
    /// `run`, `mcp` and `hook` are reserved.
    fn name(&self) -> &str;

    /// The classes that it serves. A proposal that names none takes the first.
    fn classes(&self) -> Vec<&str>;

    /// Has the effect. Return [`Failure::refused`] only when there was certainly none.
    async fn act(&self, action: &Approved) -> Result<Receipt, Failure>;

    /// Whether it serves `class`. Override this only when [`classes`](Self::classes) cannot list them all.
    fn serves(&self, class: &Class) -> bool {
        self.classes().contains(&class.as_str())
    }

    /// The credentials that it reads. It is given no others.
    fn credentials(&self) -> Vec<CredentialSpec> {
        Vec::new()
    }

    /// Whether its effects can be undone, or `None` if it cannot say. `Some(false)` overrules the agent's claim, and
    /// sends the action to a human unless the policy sets `allow_irreversible`. That is the default.
    fn reversible(&self) -> Option<bool> {
        Some(false)
    }

    /// Refuses a payload of the wrong shape. It runs before a human is asked, and again before the spend.
    fn validate(&self, _payload: &Value) -> Result<(), Failure> {
        Ok(())
    }

    /// What a valid payload means. It must depend on the payload alone, since the gate asks again before the start.
    /// An error refuses the payload, so that no rule or budget is judged without them.
    fn facts(&self, _payload: &Value) -> Result<Facts, Failure> {
        Ok(Facts::default())
    }

    /// The name of every fact that it can state, and `cost` if it states one. A policy whose rule tests another name
    /// is not attested.
    fn fact_names(&self) -> Vec<&str> {
        Vec::new()
    }

    /// The JSON Schema of its payloads, which agents are shown.
    fn schema(&self) -> Value {
        json!({"type": "object"})
    }

    /// How a valid payload reads to the approver. Leave nothing out that has an effect. `None` shows the JSON.
    fn describe(&self, _payload: &Value) -> Option<Reading> {
        None
    }

    /// What a person would search for at the far side to learn whether this action happened, such as a mail's
    /// Message-ID. It is logged with the start, within a [`Receipt::provider_ref`]'s bounds, so it outlasts a crash.
    /// With `None` they are given the [idempotency key](Approved::idempotency_key).
    fn reference(&self, _key: &ActionKey, _payload: &Payload) -> Option<String> {
        None
    }

    /// Checks whatever can be known before the spend, without an effect. A refusal leaves the grant usable.
    async fn precheck(&self, _payload: &Value, _credentials: &Credentials) -> Result<(), Failure> {
        Ok(())
    }

    /// Tries the credentials without an effect, and says what it found. `None` means that it has no such check.
    async fn probe(&self, _credentials: &Credentials) -> Result<Option<String>, Failure> {
        Ok(None)
    }

    /// Lists the effects that the far side knows of, and changes nothing. `None` means that it cannot ask.
    async fn observe(&self, _window: Window, _credentials: &Credentials) -> Result<Option<Observation>, Failure> {
        Ok(None)
    }

    /// How long any one call may take. An `act` that takes longer has an unknown outcome. The default is five
    /// minutes, and `None` sets no limit.
    fn timeout(&self) -> Option<Duration> {
        Some(DEFAULT_TIMEOUT)
    }

    #[doc(hidden)]
    fn agent_side(&self) -> Option<AgentSide> {
        None
    }
}

/// Marks an adapter whose actions the agent runs itself, so that their outcomes are the agent's word. Logs know such
/// actions by these names, which no other adapter may therefore have.
#[doc(hidden)]
#[derive(Debug, Clone, Copy)]
pub struct AgentSide;

impl AgentSide {
    pub const HOOK: &str = "hook";
    pub const MCP: &str = "mcp";
    pub const NAMES: [&str; 3] = ["run", Self::MCP, Self::HOOK];
}

/// An action whose start is on record. Only the gate makes one.
#[derive(Debug)]
pub struct Approved {
    pub(crate) key: ActionKey,
    pub(crate) payload: Payload,
    pub(crate) start: Digest,
    pub(crate) credentials: Credentials,
}

impl Approved {
    /// The action's key.
    pub fn key(&self) -> &ActionKey {
        &self.key
    }

    /// Exactly what was allowed.
    pub fn payload(&self) -> &Value {
        self.payload.value()
    }

    /// The hash that the log binds.
    pub fn payload_hash(&self) -> Digest {
        self.payload.hash()
    }

    /// 64 hex digits that no other execution shares, for a provider's idempotency header: the start record's hash.
    pub fn idempotency_key(&self) -> String {
        self.start.to_string()
    }

    /// The declared credentials. They answer until `act` returns.
    pub fn credentials(&self) -> &Credentials {
        &self.credentials
    }
}

/// What an adapter says about an effect that happened.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Receipt {
    /// The far side's id for the effect. It is logged if it is 1 to 256 printable ASCII characters and no secret.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub provider_ref: Option<String>,
    /// Anything else for the caller. It is never logged.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub detail: Value,
}

impl Receipt {
    /// Sets the far side's id.
    #[must_use]
    pub fn with_provider_ref(self, id: impl Into<String>) -> Self {
        Self { provider_ref: Some(id.into()), ..self }
    }

    /// Sets the detail.
    #[must_use]
    pub fn with_detail(self, detail: Value) -> Self {
        Self { detail, ..self }
    }
}

/// Why an adapter did not succeed. The code and message are redacted and go to the caller. The log keeps the code, so
/// put no personal data in it. The message is kept as a payload, which can be pruned.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{code}: {message}")]
#[non_exhaustive]
pub struct Failure {
    /// The adapter's own stable code, such as `smtp-550`.
    pub code: String,
    /// What went wrong, and what to do.
    pub message: String,
    /// True if the effect may have happened.
    pub unknown: bool,
    /// True if there was certainly no effect, and the same call may succeed later. `unknown` overrules it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub temporary: bool,
    /// The status of a command that ran and failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
    /// The least pause before another try, if the far side asked for one.
    #[doc(hidden)]
    #[serde(skip)]
    pub retry_after: Duration,
}

impl Failure {
    /// There was certainly no effect.
    pub fn refused(code: impl Into<String>, message: impl Into<String>) -> Self {
        Self {
            code: code.into(),
            message: message.into(),
            unknown: false,
            temporary: false,
            exit_code: None,
            retry_after: Duration::ZERO,
        }
    }

    /// There was certainly no effect, and the cause should pass: the far side is down, busy or asks for a later try.
    ///
    /// The `approval` command's executor then calls again, with the same [idempotency key](Approved::idempotency_key).
    /// Such failures do not count towards the three in a row that send the next action to a human.
    pub fn temporary(code: impl Into<String>, message: impl Into<String>) -> Self {
        Self { temporary: true, ..Self::refused(code, message) }
    }

    /// The request may have left, so the effect may have happened. A human will have to find out.
    pub fn unknown(code: impl Into<String>, message: impl Into<String>) -> Self {
        Self { unknown: true, ..Self::refused(code, message) }
    }

    /// Sets the status of a command that ran and failed.
    #[must_use]
    pub fn with_exit_code(self, exit_code: i32) -> Self {
        Self { exit_code: Some(exit_code), ..self }
    }

    #[doc(hidden)]
    #[must_use]
    pub fn with_retry_after(mut self, pause: Option<Duration>) -> Self {
        if let Some(pause) = pause.filter(|pause| self.temporary && pause.as_secs() > 0) {
            self.message += &format!(", and asks for a pause of {} s", pause.as_secs());
            self.retry_after = pause;
        }
        self
    }

    pub(crate) fn into_refusal(self, code: Code) -> Refusal {
        Refusal::new(code, self.message).with_adapter_code(self.code)
    }
}

impl From<CredentialError> for Failure {
    fn from(error: CredentialError) -> Self {
        Self::refused(error.code(), error.to_string())
    }
}
