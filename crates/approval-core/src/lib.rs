//! A gate between an AI agent and the things it cannot take back.
//!
//! An agent [proposes](Gate::propose) exact bytes. The [policy] allows them, or a human [grants](Gate::grant) them.
//! A [`Permit`] then hands them to an [`Adapter`], which holds the credentials, at most once. Every step is a record
//! in a hash-chained [log], and every no is a [`Refusal`] with a stable [`Code`].
//!
//! ```
//! use std::time::Duration;
//!
//! use approval_core::{Adapter, Approved, Failure, Receipt, async_trait};
//! use approval_core::{Code, Decision, Gate, OwnerGesture, Payload, Proposal, json};
//!
//! struct Announce;
//!
//! #[async_trait]
//! impl Adapter for Announce {
//!     fn name(&self) -> &str { "announce" }
//!     fn classes(&self) -> Vec<&str> { vec!["public.post"] }
//!     async fn act(&self, action: &Approved) -> Result<Receipt, Failure> {
//!         println!("{}", action.payload()["text"]);
//!         Ok(Receipt::default())
//!     }
//! }
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let gate = Gate::in_memory("~~~yaml approval-policy\nversion: '0.1'\n~~~");
//! let owner = OwnerGesture::assert_the_owner_is_present("human:alice".parse()?, "cli")?;
//! gate.attest(&owner)?;
//!
//! let (agent, post) = ("agent:writer".parse()?, Payload::new(&json!({"text": "We shipped."}))?);
//! let key = gate.propose(&agent, &Announce, &Proposal::new(post))?.key;
//!
//! let view = gate.view(&key, &[&Announce])?; // Show this to the owner, and ask.
//! gate.grant(&owner, &Decision::on_shown(&view))?;
//!
//! gate.permit(&agent, &key, Duration::from_secs(600)).await?.execute(&Announce, &()).await?;
//! let again = gate.permit(&agent, &key, Duration::ZERO).await;
//! assert_eq!(again.unwrap_err().code, Code::AlreadyExecuted);
//! # Ok(())
//! # }
//! ```
//!
//! The async functions need a Tokio runtime with its timer on. The others block while they use the store.
//!
//! | To | Start at |
//! |---|---|
//! | Write an adapter | [`typed`], or [`Adapter`] itself |
//! | Gate a closure, with no adapter | [`Gate::propose_and_run`] |
//! | Hear of requests and decisions | [`Gate::subscribe`] |
//! | Keep the log in files | [`Gate::new`], [`log::FileStore`] |
//! | Resist an agent that can write the log | [`Gate::with_owner_key`], [`inspect`] |
//! | Notice payloads that derive from untrusted text | [`exposure`] |
//! | Ask an owner without keeping a log | [`owner`] |

mod adapter;
#[doc(hidden)]
pub mod disk;
mod document;
mod execute;
pub mod exposure;
mod gate;
pub mod inspect;
mod json_size;
mod keys;
mod mask;
pub mod owner;
mod payload;
#[doc(hidden)]
pub mod people;
#[cfg(unix)]
pub mod plugin;
pub mod policy;
mod refusal;
mod remedy;
mod report;
mod task;
mod text;
mod trace;
pub mod typed;

pub use adapter::{
    Adapter, Approved, Body, BodyFormat, CredentialError, CredentialSource, CredentialSpec, Credentials, Effect, Facts,
    Failure, Field, Observation, Reading, Receipt, Secret, Window, observe, probe,
};
#[doc(hidden)]
pub use adapter::{AgentSide, CredentialStore, Differ, Enclosure, Handling, Renewal, Unavailable, consult, facts_of};
/// Records, verification and stores.
pub use approval_log as log;
pub use approval_log::{ActionKey, Actor, ActorKind, Class, Digest, Money, TaskId, Timestamp};
pub use async_trait::async_trait;
pub use execute::Permit;
#[doc(hidden)]
pub use execute::{Bookkeeper, Pause, perform};
#[doc(hidden)]
pub use gate::Voided;
pub use gate::{
    Action, Attempt, BudgetVerdict, Decision, Gate, Grant, OwnerGesture, PolicySource, Proposal, RequestOptions,
    RequestView, ReviewVerdict, Routing, Sample, Sampling, Scope, Settlement, Standing, StandingApproval, State,
    Subscription, Terms, Update, WithdrawReason,
};
#[doc(hidden)]
pub use gate::{
    AdapterSource, Assessed, Attested, Content, Objection, Outcome, PastAction, PolicyDraft, Replay, Start, Tools,
    ToolsOnRecord, Waiting, has_same_terms,
};
#[doc(hidden)]
pub use json_size::JsonSize;
pub use keys::{OwnerKey, PublicKey, Token};
#[doc(hidden)]
pub use mask::{MASK, mask_secrets};
pub use payload::Payload;
pub use refusal::{Code, Refusal};
#[doc(hidden)]
pub use remedy::{Adviser, Remedy};
pub use report::{Executed, NotExecuted};
pub use serde_json::{Value, json};
pub use task::{Task, TaskError};
#[doc(hidden)]
pub use text::{is_hidden, is_loopback};
pub use text::{shell_word, visible, visible_lines};
