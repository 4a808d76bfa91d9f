//! The API's calls and answers. The server, the client and the OpenAPI document are all made from these types.

use std::time::Duration;

use approval_core::{
    ActionKey, Class, Digest, Money, Payload, Refusal, TaskId, Value,
    exposure::{Exposures, Surface},
};
use approval_workspace::{Offer, Progress, RefusalShape};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

pub const HEALTH: &str = "/v1/health";
pub const MCP: &str = "/mcp";
pub const OPENAPI: &str = "/v1/openapi.json";
pub const READY: &str = "/v1/ready";

/// The longest that a call is held open. Proxies often give up at 30 seconds.
pub const LONGEST_HOLD: Duration = Duration::from_secs(25);
/// Room for everything in a body but its payload or text.
pub const SMALL_BODY: usize = 64 << 10;
pub const LARGE_BODY: usize = Payload::MAX_BYTES + SMALL_BODY;
/// A stranger chose the text, and JSON may spell each of its bytes with six.
pub const EXPOSE_BODY: usize = 6 * Exposures::MAX_BYTES + SMALL_BODY;

/// What an agent can ask with its key. The type is the request's body, and its documentation describes the route.
pub trait Call: Serialize + DeserializeOwned + JsonSchema + Send + 'static {
    const PATH: &str;
    /// The most bytes that its body may have. With `None` it is a GET.
    const BODY: Option<usize> = Some(SMALL_BODY);
    type Answer: Serialize + DeserializeOwned + JsonSchema + Send + 'static;

    fn payload(&mut self) -> Option<&mut Value> {
        None
    }
}

/// Lists the adapters that the server carries out, with the schemas of their payloads.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ListAdapters {}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Adapters {
    pub adapters: Vec<Offer>,
}

impl Call for ListAdapters {
    const PATH: &str = "/v1/adapters";
    const BODY: Option<usize> = None;
    type Answer = Adapters;
}

/// Returns the policy, if it is attested as it stands.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ReadPolicy {}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct PolicyText {
    /// The whole Markdown file.
    pub text: String,
}

impl Call for ReadPolicy {
    const PATH: &str = "/v1/policy";
    const BODY: Option<usize> = None;
    type Answer = PolicyText;
}

/// Proposes an action, or joins the one that an equal call proposed. If it is allowed and the server carries it out, the answer waits up to 25 seconds for the outcome.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Propose {
    /// One that /v1/adapters lists, or `run`, `mcp` or `hook` for what the agent's side carries out.
    pub adapter: String,
    /// The exact content, up to 16 MiB. For `run` it is a command, `{"argv": [...], "cwd": PATH}`, or a function call, `{"function": NAME, "arguments": {...}}`.
    pub payload: Value,
    /// The default derives from the agent, the adapter, the class, the payload and the scope.
    #[schemars(with = "Option<String>")]
    pub action_key: Option<ActionKey>,
    /// Names the piece of work, such as a ticket or a conversation, in up to 4 KiB. Without a key, equal calls are one action only within one scope. It is not recorded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scope: Option<String>,
    /// The default is the adapter's first.
    #[schemars(with = "Option<String>")]
    pub class: Option<Class>,
    /// The agent's own words, up to 4 KiB. The approver sees them marked as a claim.
    pub summary: Option<String>,
    /// The agent's estimate in dollars, such as "0.02".
    #[schemars(with = "Option<String>")]
    pub est_cost_usd: Option<Money>,
    /// Ask a human even where the policy would not.
    #[serde(default)]
    pub ask_human: bool,
    /// Without a key, make a new action once an equal one has started or been refused. Repeating such a call can repeat the effect.
    #[serde(default)]
    pub repeatable: bool,
    /// It repeats an equal call that had no key. It is refused until the last such action has a known outcome, and unless `action_key` is the key that the refusal names.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_repeat: bool,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Report {
    pub action: Progress,
    /// True while the agent has nothing to do but call /v1/wait.
    pub waiting: bool,
}

impl Call for Propose {
    const PATH: &str = "/v1/propose";
    const BODY: Option<usize> = Some(LARGE_BODY);
    type Answer = Report;

    fn payload(&mut self) -> Option<&mut Value> {
        Some(&mut self.payload)
    }
}

/// Says where one of the agent's actions stands, as soon as the waiting is over or the time has passed.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Wait {
    #[schemars(with = "String")]
    pub action_key: ActionKey,
    /// The server answers after 25 seconds at the latest. The default is to answer at once.
    #[serde(default)]
    pub timeout_ms: u64,
}

impl Call for Wait {
    const PATH: &str = "/v1/wait";
    type Answer = Report;
}

/// Takes back one of the agent's actions while it is requested or queued.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Withdraw {
    #[schemars(with = "String")]
    pub action_key: ActionKey,
    #[serde(default)]
    pub reason: Reason,
    /// Words for the log, at most 4 KiB.
    #[serde(default)]
    pub note: String,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(inline)]
pub enum Reason {
    #[default]
    Cancelled,
    Timeout,
    Superseded,
}

impl Call for Withdraw {
    const PATH: &str = "/v1/withdraw";
    type Answer = Report;
}

/// Spends an allowed action that the agent's side carries out. It succeeds once, and only then may the agent act.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Start {
    /// `run`, `mcp` or `hook`.
    pub adapter: String,
    #[schemars(with = "String")]
    pub action_key: ActionKey,
    /// What is about to run. It must equal the proposal's payload or, if a human edited that, `edited.payload`. The key stays the proposal's.
    pub payload: Value,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Started {
    #[schemars(with = "String")]
    pub task: TaskId,
    #[schemars(with = "String")]
    pub class: Class,
    /// `manual` if a human granted it, and otherwise the policy's level.
    pub autonomy: String,
    /// The number of the start's record.
    pub seq: u64,
    /// The hash of that record.
    #[schemars(with = "String")]
    pub hash: Digest,
}

impl Call for Start {
    const PATH: &str = "/v1/start";
    const BODY: Option<usize> = Propose::BODY;
    type Answer = Started;

    fn payload(&mut self) -> Option<&mut Value> {
        Some(&mut self.payload)
    }
}

/// Records how an action that the agent started has ended. `hook` actions have no end to record.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Finish {
    pub adapter: String,
    #[schemars(with = "String")]
    pub action_key: ActionKey,
    pub outcome: Ending,
    /// Only for `failed`, and never 0. The default is 1.
    pub exit_code: Option<i32>,
    /// Only for `completed`: the far side's id for the effect. It is logged if it is 1 to 256 printable ASCII characters.
    pub provider_ref: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(inline)]
pub enum Ending {
    Completed,
    Failed,
    Unknown,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Finished {
    /// The number of the outcome's record.
    pub seq: u64,
}

impl Call for Finish {
    const PATH: &str = "/v1/finish";
    type Answer = Finished;
}

/// Reports text that the agent read and a stranger may have written. For 24 hours, any agent's outward payload that derives from it goes to a human.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Expose {
    #[schemars(schema_with = "surfaces")]
    pub surface: Surface,
    /// Where it was read, such as a URL or a sender's address.
    pub origin: String,
    pub text: String,
}

fn surfaces(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "string", "enum": Surface::ALL})
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Done {
    pub ok: bool,
}

impl Call for Expose {
    const PATH: &str = "/v1/expose";
    const BODY: Option<usize> = Some(EXPOSE_BODY);
    type Answer = Done;
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Refused {
    pub ok: bool,
    #[schemars(with = "RefusalShape")]
    pub error: Refusal,
}
