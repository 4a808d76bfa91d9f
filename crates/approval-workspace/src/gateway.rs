//! Everything that an agent can do, whether the gate is in this process or behind a server. Nothing here decides.

use std::{sync::Arc, time::Duration};

use approval_core::{
    Action, ActionKey, Actor, Adapter, Class, Code, CredentialSource, Gate, Outcome, Payload, Proposal, Refusal, Start,
    State, Timestamp, Value, WithdrawReason, async_trait, exposure::Origin, people::Tally, policy::Policy, shell_word,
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

    /// [`propose`](Self::propose), for a caller who would wait this long for a server that stops during the call.
    async fn propose_patiently(&self, adapter: &str, proposal: Proposal, _: Duration) -> Result<Progress, Refusal> {
        self.propose(adapter, proposal).await
    }

    /// Waits up to `timeout` until the action needs nobody but the caller: for an adapter on the agent's side until
    /// it is decided, and for any other until it has an outcome or cannot get one.
    async fn wait(&self, key: &ActionKey, timeout: Duration) -> Result<Progress, Refusal>;

    /// Gives whatever this process has started an outcome, before it ends.
    async fn close(&self) {}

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
    /// Present for an MCP server. Its payload is `{"tool": NAME, "arguments": {...}}`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tools: Option<Vec<OfferedTool>>,
    /// True if the policy keeps all that it does for humans, as far as this agent goes.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub human_only: bool,
}

/// A tool of an MCP server that the policy names.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct OfferedTool {
    #[schemars(with = "String")]
    pub class: Class,
    /// The tool as its server lists it: `name`, `description`, `inputSchema` and so on.
    pub definition: Value,
}

impl Offer {
    /// Leaves out the tools that `agent` may never use. It is `None` where the rules cannot trust its name.
    pub(crate) fn narrow(&mut self, policy: &Policy, agent: Option<&Actor>) {
        let is_kept = |class: &Class| policy.keeps_for_humans(class, agent);
        self.tools.iter_mut().for_each(|tools| tools.retain(|tool| !is_kept(&tool.class)));
        self.human_only = !self.classes.is_empty()
            && self.classes.iter().all(|class| class.parse().is_ok_and(|class| is_kept(&class)));
    }

    pub fn new(adapter: &dyn Adapter, credentials: Option<&dyn CredentialSource>) -> Self {
        let has_all = |source: &dyn CredentialSource| {
            adapter
                .credentials()
                .iter()
                .all(|spec| spec.optional || matches!(source.credential(&spec.name), Ok(Some(_))))
        };
        let classes = adapter.classes().into_iter().map(str::to_owned).collect();
        Self {
            name: adapter.name().into(),
            classes,
            schema: adapter.schema(),
            configured: credentials.map(has_all),
            tools: None,
            human_only: false,
        }
    }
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
    /// executed, failed and indeterminate. If a human edited or retried the action, the state and the outcome are
    /// those of the edit or the retry.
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
    /// The action with which a human approved the same bytes again, after this one failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub retried_as: Option<ActionKey>,
    /// What to look for at the far side if it failed or its outcome is not known, such as a mail's Message-ID.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reference: Option<String>,
    /// What the adapter returned. Only the process that ran it knows this.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub detail: Value,
    /// Why it failed, why its outcome is not known, or what holds it up although it is allowed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<RefusalShape>")]
    pub problem: Option<Refusal>,
    /// True if the problem only holds it up, and it will be tried again. Keep waiting, and do not propose it anew.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub retrying: bool,
    /// Present if a rule asks a quorum or a passkey of it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approvals: Option<Tally>,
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
    /// What the log says. An agent that is given this has heard any answer in it, which is recorded where a repeat depends on it.
    pub(crate) fn of(gate: &Gate, proposed: Action) -> Result<Self, Refusal> {
        let current = gate.latest_successor(proposed.clone())?;
        let mut edited = None;
        if let Some(hash) = current.payload_hash.filter(|&hash| proposed.payload_hash != Some(hash)) {
            let payload = gate.payload(hash)?.map_or(Value::Null, |payload| payload.value().clone());
            edited =
                Some(Edit { action_key: proposed.replaced_by.clone().unwrap_or_else(|| current.key.clone()), payload });
        }
        if proposed.has_undelivered_answer(&current) {
            // If this fails, it is told once more.
            let _ = gate.deliver_answer(&proposed.key, &current);
        }
        let (problem, retrying) = problem(gate, &current)?;
        let is_retry = current.key != *edited.as_ref().map_or(&proposed.key, |edit| &edit.action_key);
        Ok(Self {
            id: proposed.key.short_id(),
            action_key: proposed.key,
            requester: proposed.requester,
            reference: current.reference().filter(|_| problem.is_some()),
            approvals: gate.tally(&current)?,
            class: current.class,
            adapter: current.adapter,
            state: current.state,
            seq: current.seq,
            note: current.note,
            expires_at: current.expires_at.filter(|_| current.state.is_live()),
            provider_ref: current.provider_ref,
            exit_code: current.exit_code,
            edited,
            retried_as: is_retry.then_some(current.key),
            detail: Value::Null,
            problem,
            retrying,
        })
    }

    /// The action whose state this is.
    pub fn current_key(&self) -> &ActionKey {
        self.retried_as.as_ref().or(self.edited.as_ref().map(|edit| &edit.action_key)).unwrap_or(&self.action_key)
    }

    /// `Ok` if the effect happened. Otherwise why not, and what the agent should do; `Pending` means try again.
    pub fn verdict(&self) -> Result<(), Refusal> {
        let key = self.current_key();
        let note = self.note.as_ref().map_or(String::new(), |note| format!(" (note: {note})"));
        let again = "repeat the same call to keep waiting";
        let (code, message) = match (self.state, &self.problem) {
            (State::Executed | State::Delegated, _) => return Ok(()),
            (_, Some(problem)) if self.retrying => (Code::Pending, format!("{key} is held up: {problem}; {again}")),
            (State::Failed, Some(revoked)) if revoked.code == Code::Rejected => return Err(revoked.clone()),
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
            (State::Requested, _) => (Code::Pending, format!("{key} waits for {}; {again}", self.awaited())),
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

    /// Whom a request waits for.
    fn awaited(&self) -> String {
        self.approvals.as_ref().map_or("a human in `approval inbox`".into(), |tally| format!("its approvals, {tally}"))
    }

    /// A key for doing the same thing again.
    pub fn next_key(&self) -> String {
        Action::key_to_repeat(self.current_key(), self.seq)
    }
}

/// Also whether it only holds the action up.
fn problem(gate: &Gate, action: &Action) -> Result<(Option<Refusal>, bool), Refusal> {
    let (key, cause) = (&action.key, gate.cause(action)?);
    let followed_by = |more: &str| {
        cause.clone().map(|mut cause| {
            cause.message += &format!("; {more}");
            cause
        })
    };
    Ok(match action.state {
        State::Started if gate.is_abandoned(action) => (Some(action.abandoned()), false),
        State::Failed if action.is_stopped() => {
            (cause.map(|cause| Refusal::new(Code::Rejected, format!("{key} failed: {cause}"))), false)
        }
        State::Started if action.is_stopped() => (followed_by("a try that is under way may still succeed"), true),
        State::Failed => (cause, false),
        State::Indeterminate => (followed_by(&Refusal::unknown_outcome(key, crate::advice).message), false),
        _ if action.suspended_until.is_some() => (action.refuse_if_suspended().err(), true),
        state if state.is_live() => (followed_by("it is still allowed, so do not propose it anew"), cause.is_some()),
        _ => (None, false),
    })
}
