//! The hash-chained log of the approval.md convention: records, verification and stores.
//!
//! Use it to read or verify a log, or to write a [`Store`]. It holds no rule about who may approve what: that is
//! `approval-core`, which re-exports this crate as `log`.
//!
//! ```
//! use approval_log::{Clock, Draft, Status, SystemClock, VerifyOptions, event, verify};
//!
//! let draft = Draft::new("human:alice".parse()?, event::Rejected::default().note("too rude".to_owned()));
//! let record = draft.task("launch".parse()?).action_key("launch:post".parse()?).chain(None, SystemClock.now())?;
//! let log = format!("{}\n", record.line());
//! assert_eq!(verify(log.as_bytes(), VerifyOptions::new())?.status, Status::Clean);
//!
//! let edited = log.replace("alice", "carol");
//! assert_eq!(verify(edited.as_bytes(), VerifyOptions::new())?.status, Status::Corrupt);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! | To | Start at |
//! |---|---|
//! | Read what a record says | [`Record`], [`Event`] |
//! | Check a chain | [`verify()`] |
//! | Keep a log | [`FileStore`], [`MemoryStore`] |
//! | Keep it somewhere else | [`Store`], [`Ledger`], [`Topic`] |

mod canonical;
mod catalog;
mod digest;
pub mod event;
mod frame;
mod kind;
mod money;
mod names;
mod outline;
#[doc(hidden)]
pub mod parts;
mod record;
mod store;
#[cfg(any(test, feature = "suite"))]
#[doc(hidden)]
pub mod suite;
#[cfg(test)]
mod tests;
mod time;
mod topic;
mod verify;

#[doc(hidden)]
pub use catalog::{Index, Stale};
pub use digest::Digest;
pub use event::{Declaration, Event, ProviderRef, TaskBudget};
pub use frame::Flaw;
pub use kind::EventKind;
pub use money::Money;
pub use names::{ActionKey, Actor, ActorKind, Class, InvalidValue, TaskId};
pub use record::{Draft, Head, MAX_LINE_BYTES, Record};
pub use store::{Commit, FileStore, Ledger, MAX_PAYLOAD_BYTES, MemoryStore, Repair, Store, StoreError, Usage};
pub use time::{Clock, ManualClock, SystemClock, Timestamp, format_duration, parse_duration};
pub use topic::{Charge, Topic};
pub use verify::{ClockStep, Status, Verdict, VerifyOptions, verify};
