//! Checking what a chain's hashes cannot: the owner's signatures, and checkpoints.
//!
//! Both checks take records one at a time and in order, from [`Gate::records`](crate::Gate::records) or from the
//! verifier's [visitor](crate::log::VerifyOptions::visit). They pass over kinds that are not in [`KINDS`].
//!
//! ```
//! use approval_core::{Gate, OwnerGesture, OwnerKey, inspect::Signatures};
//!
//! let key = OwnerKey::generate()?;
//! let gate = Gate::in_memory("~~~yaml approval-policy\nversion: '0.1'\n~~~").with_owner_key(key.clone());
//! gate.attest(&OwnerGesture::assert_the_owner_is_present("human:alice".parse()?, "cli")?)?;
//!
//! let mut signatures = Signatures::new(Some(key.public()));
//! gate.records(0, 1000)?.iter().for_each(|record| signatures.see(record));
//! assert_eq!((signatures.protected_since(), signatures.refusal()), (Some(1), None));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod approvals;
mod checkpoints;
mod signatures;

use approval_log::EventKind;
#[doc(hidden)]
pub use approvals::Approvals;
pub use checkpoints::{CheckpointVerdict, Checkpoints};
pub use signatures::{Signatures, Unsigned};

/// The kinds of record that the checks look at.
pub const KINDS: &[EventKind] = &[
    EventKind::PolicyUpdated,
    EventKind::Granted,
    EventKind::Rejected,
    EventKind::Revoked,
    EventKind::Completed,
    EventKind::Failed,
    EventKind::Reconciled,
    EventKind::Reviewed,
    EventKind::Checkpoint,
    EventKind::Endorsed,
    EventKind::RouteAccepted,
];
