//! The mail payload that the email and AgentMail adapters share.
//!
//! This crate exists only for those adapters and the `approval` command, and any release may change it.
#![doc(hidden)]

mod address;
mod attachment;
mod fields;
mod mail;

pub use address::Address;
pub use attachment::Attachment;
pub use fields::Fields;
pub use mail::{Heading, Mail};

/// The class of a mail that leaves.
pub const CLASS: &str = "communicate.email.external";

/// Whether a mail reader might decode part of `text` (RFC 2047), and show other words than the approver saw.
pub fn has_encoded_word(text: &str) -> bool {
    text.split_once("=?").is_some_and(|(_, rest)| rest.contains('?'))
}
