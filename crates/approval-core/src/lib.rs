//! A gate between an AI agent and the things it cannot take back.

mod adapter;
pub mod exposure;
mod document;
mod payload;
pub mod policy;
mod refusal;
mod task;
mod text;

pub use adapter::{
    Adapter, Approved, Body, BodyFormat, CredentialError, CredentialSource, CredentialSpec, Credentials, Effect,
    Failure, Field, Observation, Reading, Receipt, Secret, Window, observe, probe,
};
/// Records, verification and stores.
pub use approval_log as log;
pub use approval_log::{ActionKey, Actor, Class, Digest, Money, TaskId, Timestamp};
pub use async_trait::async_trait;
pub use payload::Payload;
pub use refusal::{Code, Refusal};
pub use serde_json::{Value, json};
pub use task::{Task, TaskError};
pub use text::{shell_word, visible, visible_lines};
