//! Which person decided: the roster of approvers, their passkeys, and the evidence that a record keeps.
//!
//! Nothing here reads a store, so the gate and an auditor's check of an exported log judge by the same code.

#![allow(missing_docs)]

mod evidence;
mod passkey;
mod roster;

pub use evidence::{Evidence, Identified, Needs, Question};
pub use passkey::{ALGORITHMS, Assertion, Passkey, Registration};
pub use roster::{EnrolledKey, Person, Roster, RosterChange};

pub use crate::gate::Tally;
