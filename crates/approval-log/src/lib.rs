//! The hash-chained log of the approval.md convention: records, verification and stores.

mod canonical;
mod catalog;
mod digest;
pub mod event;
mod frame;
mod kind;
mod money;
mod names;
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
