//! The payloads of the events that this implementation reads or writes.
//!
//! Payloads are open, so every field is optional and one that another writer filled with something else reads as
//! absent. Build one from `default()` with its setters. `docs/formats.md` says what each field means.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{ActionKey, Actor, Class, Digest, EventKind, Money, Timestamp};

macro_rules! events {
    ($($(#[$doc:meta])* $name:ident { $($field:ident: $type:ty),* $(,)? })*) => {
        /// What a record says happened.
        #[derive(Debug, Clone, PartialEq, Serialize)]
        #[serde(untagged)]
        #[non_exhaustive]
        pub enum Event {
            $($(#[$doc])* $name($name),)*
            /// An event that verifies, authorizes nothing and is never written here.
            #[serde(skip)]
            Other(EventKind),
        }

        impl Event {
            /// The record's `event` field.
            pub fn kind(&self) -> EventKind {
                match self {
                    $(Self::$name(_) => EventKind::$name,)*
                    Self::Other(kind) => *kind,
                }
            }

            pub(crate) fn read(kind: EventKind, payload: &Map<String, Value>) -> Self {
                match kind {
                    $(EventKind::$name => Self::$name($name {
                        $($field: payload.get(stringify!($field)).and_then(|value| <$type>::deserialize(value).ok()),)*
                    }),)*
                    other => Self::Other(other),
                }
            }
        }

        $(
            $(#[$doc])*
            #[derive(Debug, Clone, Default, PartialEq, Serialize)]
            #[non_exhaustive]
            pub struct $name {
                $(
                    #[doc = concat!("The payload's `", stringify!($field), "`.")]
                    #[serde(skip_serializing_if = "Option::is_none")]
                    pub $field: Option<$type>,
                )*
            }

            impl $name {
                $(
                    #[doc = concat!("Sets `", stringify!($field), "`.")]
                    #[must_use]
                    pub fn $field(mut self, value: impl Into<Option<$type>>) -> Self {
                        self.$field = value.into();
                        self
                    }
                )*
            }

            impl From<$name> for Event {
                fn from(payload: $name) -> Self {
                    Self::$name(payload)
                }
            }
        )*
    };
}

events! {
    /// A task declared its actions.
    Registered { actions: Vec<Declaration>, state: String, budget: TaskBudget, authenticated: bool, ask_human: bool }
    /// An action that needs no human was handed to whoever holds its adapter's credentials.
    RouteProposed {
        adapter: String, expires_at: Timestamp, authenticated: bool, adapter_cost_usd: Money, payload_hash: Digest,
    }
    /// A human was asked.
    Requested {
        class: Class, est_cost_usd: Money, payload_hash: Digest, summary: String, reversible: bool, execution: String,
        policy_sha256: Digest, token_recipient_key: String, token_delivery_self: String, adapter: String,
        raised_by: String, edited_from: ActionKey, retry_of: ActionKey, expires_at: Timestamp, asked_again: bool,
        authenticated: bool, on_behalf_of: Actor, adapter_cost_usd: Money, rule: String, rules: Vec<String>,
        undecided_rules: Vec<String>, quorum: u64, passkey: bool, approvers: Vec<String>,
    }
    /// A human allowed exact bytes or, with `scope`, gave a standing approval.
    Granted {
        class: Class, est_cost_usd: Money, payload_hash: Digest, token_sha256: Digest, execution: String, note: String,
        policy_sha256: Digest, token_sealed: Value, adapter: String, expires_at: Timestamp, scope: Digest,
        max_cost_usd: Money, times: u64, evidence: Value, votes: Vec<u64>,
    }
    /// A human said no, or allowed an edited version in its place.
    Rejected { note: String, replaced_by: ActionKey }
    /// A human took a grant back before it was spent, or stopped further tries after it was.
    Revoked { note: String, after_start: bool }
    /// A request or an unspent grant ran out of time.
    Expired { requested_ts: Timestamp, ttl_ms: u64, on_expiry: String, class: Class, was_allowed: bool }
    /// The requester, or the gate after a policy change, took a request back.
    Withdrawn { action_key: ActionKey, reason: String, note: String, refused_seq: u64 }
    /// The key is spent, and the effect may follow.
    Started {
        class: Class, est_cost_usd: Money, payload_hash: Digest, token_sha256: Digest, execution: String,
        grant_seq: u64, adapter: String, policy_sha256: Digest, executor: String, reference: String,
        adapter_cost_usd: Money, rule: String, rules: Vec<String>, undecided_rules: Vec<String>,
        standing_approval: ActionKey,
    }
    /// The effect happened.
    Completed { exit_code: Value, class: Class, provider_ref: ProviderRef, note: String, attested_by_human: bool }
    /// The adapter certainly had no effect, or the command exited with an error.
    Failed {
        exit_code: Value, class: Class, note: String, attested_by_human: bool, adapter_code: String,
        cause_hash: Digest, temporary: bool,
    }
    /// Nobody knows whether the effect happened.
    Indeterminate { reason: String, exit_code: Value, adapter_code: String, cause_hash: Digest }
    /// A human found out whether an unknown effect happened.
    Reconciled { indeterminate_seq: u64, resolution: String, note: String, attested_by_human: bool }
    /// A budget refused an action.
    BudgetExceeded { class: Class, est_cost_usd: Money, stage: String, verdicts: Value }
    /// A human attested the policy file.
    PolicyUpdated {
        policy_path: String, sha256: Digest, payload_hash: Digest, public_key: String, set_aside: Value,
        approvers: Vec<String>,
    }
    /// A supervised action was drawn for review.
    Sampled {
        subject_seq: u64, subject_hash: Digest, subject_event: String, subject_ts: Timestamp, class: Class,
        reason: String, selection: String, rate: f64, autonomy: String,
    }
    /// A human reviewed a sampled action.
    Reviewed {
        subject_seq: u64, subject_event: String, reviewed: bool, sampled_subject_hash: Digest, note: String,
        verdict: String,
    }
    /// The gate turned a human's decision down.
    DecisionRefused {
        decision: String, code: String, actor: String, policy_sha256_requested: Digest, policy_sha256_attested: Digest,
    }
    /// A stored payload was deleted.
    PayloadPruned {
        payload_hash: Digest, reason: String, retention: String, terminal_state: String, terminal_ts: Timestamp,
    }
    /// A human signed an earlier record's hash.
    Checkpoint { seq: u64, hash: Digest, alg: String, key_sha256: Digest, signature: String }
    /// A remark that changes no state: what holds an action up, that its requester has had the answer, what retries it,
    /// what an MCP server's tools are, a change to the roster of approvers, that a copy became a workspace of its own, or
    /// that untrusted text was read.
    RouteAccepted {
        code: String, adapter_code: String, cause_hash: Digest, answer_seq: u64, retried_as: ActionKey,
        mcp_server: String, tools_hash: Digest, changed_tools: Vec<String>, missing_tools: Vec<String>,
        approver: String, roster_change: String, passkey: Value, accepted_as: String, exposure_hash: Digest,
        exposures_ended_seq: u64,
    }
    /// A human voted for a request that needs a quorum.
    Endorsed { request_hash: Digest, payload_hash: Digest, evidence: Value, note: String }
}

/// One action as its task declared it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Declaration {
    /// The kind of side effect.
    pub class: Class,
    /// The action's key.
    pub idempotency_key: ActionKey,
    /// The agent's own words for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub summary: Option<String>,
    /// The agent's claim about whether it can be undone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reversible: Option<bool>,
    /// The agent's estimate of its cost.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub est_cost_usd: Option<Money>,
    /// The hash of the only payload it may run with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub payload_hash: Option<Digest>,
}

impl Declaration {
    /// A declaration with nothing optional.
    pub fn new(class: Class, idempotency_key: ActionKey) -> Self {
        Self { class, idempotency_key, summary: None, reversible: None, est_cost_usd: None, payload_hash: None }
    }
}

/// The limits that a task sets itself.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TaskBudget {
    /// The most that all its actions may cost together.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_cost_usd: Option<Money>,
    /// The longest that it will wait for a decision, as a duration.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_latency: Option<String>,
}

/// The far side's own id for an effect.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ProviderRef {
    /// The adapter that reported it.
    pub adapter: String,
    /// The provider's id, such as a message id.
    pub id: String,
}

impl ProviderRef {
    /// The `id` that `adapter` reported.
    pub fn new(adapter: impl Into<String>, id: impl Into<String>) -> Self {
        Self { adapter: adapter.into(), id: id.into() }
    }
}
