//! The hash-chained log of the approval.md convention: records, verification and stores.

mod digest;
mod money;
mod names;
mod time;

pub use digest::Digest;
pub use money::Money;
pub use names::{ActionKey, Actor, ActorKind, Class, InvalidValue, TaskId};
pub use time::{Clock, ManualClock, SystemClock, Timestamp, format_duration, parse_duration};
