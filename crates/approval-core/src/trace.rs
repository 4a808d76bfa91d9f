//! What the gate tells a `tracing` subscriber: short ids, record numbers and kinds, and codes.
//!
//! A key, a summary, a note or a refusal's message can quote an agent or a human, so none of them is ever a field.
//! Everything is at the debug level, and no field is worked out unless a subscriber wants it.

use approval_log::Record;
use tracing::{Dispatch, Level, Span, debug, dispatcher, field::display};

use crate::Refusal;

/// The span of a verb that is about one action.
macro_rules! action_span {
    ($verb:literal, $key:expr) => {
        tracing::debug_span!($verb, id = %$key.short_id())
    };
}
pub(crate) use action_span;

/// Makes `work` run in the caller's span, and for the caller's subscriber, on whichever thread runs it.
pub(crate) fn in_callers_span<T, F: FnOnce() -> T>(work: F) -> impl FnOnce() -> T {
    let span = Span::current();
    move || match span.with_subscriber(|(_, subscriber)| Dispatch::clone(subscriber)) {
        Some(subscriber) => dispatcher::with_default(&subscriber, || span.in_scope(work)),
        None => work(),
    }
}

/// The records of a commit, to be reported once the store has taken them.
#[derive(Default)]
pub(crate) struct Staged(Vec<Record>);

impl Staged {
    pub fn new(records: &[Record]) -> Self {
        Self(if tracing::enabled!(Level::DEBUG) { records.to_vec() } else { Vec::new() })
    }

    pub fn recorded(self) {
        for record in self.0 {
            let id = record.action_key().map(|key| display(key.short_id()));
            debug!(seq = record.seq(), kind = record.kind().as_str(), id, "recorded");
        }
    }
}

pub(crate) fn refused(refusal: &Refusal) {
    debug!(code = refusal.code.as_str(), "refused");
}
