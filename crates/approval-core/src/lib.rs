//! A gate between an AI agent and the things it cannot take back.

mod adapter;
pub mod exposure;
mod document;
pub mod owner;
mod execute;
mod gate;
pub mod inspect;
mod keys;
mod payload;
#[cfg(unix)]
pub mod plugin;
pub mod policy;
mod refusal;
mod report;
mod task;
mod text;

pub use adapter::{
    Adapter, Approved, Body, BodyFormat, CredentialError, CredentialSource, CredentialSpec, Credentials, Effect,
    Failure, Field, Observation, Reading, Receipt, Secret, Window, observe, probe,
};
/// Records, verification and stores.
pub use approval_log as log;
pub use approval_log::{ActionKey, Actor, ActorKind, Class, Digest, Money, TaskId, Timestamp};
pub use async_trait::async_trait;
pub use execute::Permit;
#[doc(hidden)]
pub use execute::{Bookkeeper, perform};
pub use gate::{
    Action, Attempt, BudgetVerdict, Decision, Gate, Grant, OwnerGesture, PolicySource, Proposal, RequestOptions,
    RequestView, Resolution, Routing, Sample, Sampling, Standing, State, Verdict, WithdrawReason,
};
#[doc(hidden)]
pub use gate::{Outcome, Start};
pub use keys::{OwnerKey, PublicKey, Token};
pub use payload::Payload;
pub use refusal::{Code, Refusal};
pub use report::{Executed, NotExecuted};
pub use serde_json::{Value, json};
pub use task::{Task, TaskError};
pub use text::{shell_word, visible, visible_lines};
