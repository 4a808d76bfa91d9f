//! Everything that an agent can do, whether the gate is in this process or behind a server. Nothing here decides.

use std::{sync::Arc, time::Duration};

use approval_core::{
    Action, ActionKey, Actor, Class, Code, Outcome, Payload, Proposal, Refusal, Start, State, Timestamp, Value,
    WithdrawReason, async_trait, exposure::Origin, policy::Policy, shell_word,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// One agent's way to the gate. It sees only that agent's own actions.
#[async_trait]
pub trait Gateway: Send + Sync {
    /// The adapters that run where the credentials are.
    async fn adapters(&self) -> Result<Vec<Offer>, Refusal>;

    /// The policy, if it is attested as it stands.
    async fn policy(&self) -> Result<Arc<Policy>, Refusal>;

    /// Declares and routes an action, or joins it. The gateway sets `hand_over` and `harness` itself, and one
    /// with the credentials executes at once what the policy allows.
    async fn propose(&self, adapter: &str, proposal: Proposal) -> Result<Progress, Refusal>;

    /// Waits up to `timeout` until the action needs nobody but the caller: for an adapter on the agent's side until
    /// it is decided, and for any other until it has an outcome or cannot get one.
    async fn wait(&self, key: &ActionKey, timeout: Duration) -> Result<Progress, Refusal>;

    async fn withdraw(&self, key: &ActionKey, reason: WithdrawReason, note: &str) -> Result<Progress, Refusal>;

    /// Spends an action of an adapter on the agent's side. For `hook` that is the end of it.
    async fn start(&self, adapter: &str, key: &ActionKey, payload: Payload) -> Result<Start, Refusal>;

    /// Records how it ended, and returns the record's number.
    async fn finish(&self, adapter: &str, key: &ActionKey, outcome: Outcome) -> Result<u64, Refusal>;

    /// Reports text that the agent read and a stranger may have written.
    async fn expose(&self, origin: Origin, text: String) -> Result<(), Refusal>;
}

/// An adapter as an agent is told of it.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Offer {
    pub name: String,
    pub classes: Vec<String>,
    /// The JSON Schema of its payloads.
    pub schema: Value,
    /// Whether its credentials are stored, if the gateway can tell.
    pub configured: Option<bool>,
}

/// Where an action stands, as its agent is told.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Progress {
    #[schemars(with = "String")]
    pub action_key: ActionKey,
    /// What a human can type in place of the key.
    pub id: String,
    #[schemars(with = "String")]
    pub requester: Actor,
    #[schemars(with = "String")]
    pub class: Class,
    pub adapter: Option<String>,
    /// One of registered, queued, requested, granted, rejected, revoked, withdrawn, expired, started, delegated,
    /// executed, failed and indeterminate. If a human edited the action, the state and the outcome are the edit's.
    #[schemars(with = "String")]
    pub state: State,
    /// The number of the last record that moved it.
    pub seq: u64,
    /// The approver's words.
    pub note: Option<String>,
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    pub expires_at: Option<Timestamp>,
    pub provider_ref: Option<String>,
    pub exit_code: Option<i32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub edited: Option<Edit>,
    /// What the adapter returned. Only the process that ran it knows this.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub detail: Value,
    /// Why it failed, or why it cannot start although it is allowed. Only the process that tried it knows this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<RefusalShape>")]
    pub problem: Option<Refusal>,
}

/// A no, with a stable code for programs and advice for people.
#[derive(JsonSchema)]
#[schemars(rename = "Refusal")]
pub struct RefusalShape {
    pub code: String,
    pub message: String,
    /// The adapter's own code, where it refused.
    pub adapter_code: Option<String>,
}

/// What a human approved in place of the proposal.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Edit {
    #[schemars(with = "String")]
    pub action_key: ActionKey,
    /// Null once it has been pruned.
    pub payload: Value,
}

impl Progress {
    /// `current` is `proposed` itself, or the edit that replaced it.
    pub(crate) fn new(proposed: &Action, current: Action, edited: Option<Edit>) -> Self {
        Self {
            action_key: proposed.key.clone(),
            id: proposed.key.short_id(),
            requester: proposed.requester.clone(),
            class: current.class,
            adapter: current.adapter,
            state: current.state,
            seq: current.seq,
            note: current.note,
            expires_at: current.expires_at.filter(|_| current.state.is_live()),
            provider_ref: current.provider_ref,
            exit_code: current.exit_code,
            edited,
            detail: Value::Null,
            problem: None,
        }
    }

    /// `Ok` if the effect happened. Otherwise why not, and what the agent should do; `Pending` means try again.
    pub fn verdict(&self) -> Result<(), Refusal> {
        let key = self.edited.as_ref().map_or(&self.action_key, |edit| &edit.action_key);
        let note = self.note.as_ref().map_or(String::new(), |note| format!(" (note: {note})"));
        let again = "repeat the same call to keep waiting";
        let (code, message) = match (self.state, &self.problem) {
            (State::Executed | State::Delegated, _) => return Ok(()),
            (State::Failed, problem) => {
                let mut failure =
                    problem.clone().unwrap_or_else(|| Refusal::new(Code::AdapterFailed, format!("{key} failed{note}")));
                failure.message += &format!("; to try again, use a new key: --key {}", shell_word(&self.next_key()));
                return Err(failure);
            }
            (_, Some(problem)) => return Err(problem.clone()),
            (State::Indeterminate, _) => return Err(Refusal::unknown_outcome(key, crate::advice)),
            (State::Rejected | State::Revoked, _) => (Code::Rejected, format!("a human {} {key}{note}", self.state)),
            (State::Withdrawn, _) => {
                (Code::RequestWithdrawn, format!("{key} was withdrawn{note}; repeat the same call to ask again"))
            }
            (State::Expired, _) => (Code::Expired, format!("{key} ran out of time; repeat the same call to ask again")),
            (State::Requested, _) => (
                Code::Pending,
                format!("{key} waits for a human, who finds it as {} in `approval inbox`; {again}", self.id),
            ),
            (State::Started, _) => (Code::Pending, format!("{key} has started and has no outcome yet; {again}")),
            _ => (
                Code::Pending,
                format!(
                    "{key} is allowed, and waits for `approval serve` or `approval inbox` to carry it out; {again}"
                ),
            ),
        };
        Err(Refusal::new(code, message))
    }

    pub fn has_outcome(&self) -> bool {
        matches!(self.state, State::Executed | State::Failed | State::Indeterminate)
    }

    /// A key for doing the same thing again. No earlier attempt has it, since it names this one's last record.
    pub fn next_key(&self) -> String {
        format!("{}-again-{}", self.id, self.seq)
    }
}
