//! The mail payload that the email and AgentMail adapters share.
//!
//! This crate exists only for those adapters and the `approval` command, and any release may change it.
#![doc(hidden)]

mod address;
mod address_list;
mod attachment;
mod fields;
mod heading;
mod mail;
mod media_type;

pub use address::Address;
pub use address_list::{AddressList, Entry, split_addresses};
pub use attachment::Attachment;
pub use fields::Fields;
pub use heading::Heading;
pub use mail::Mail;
pub use media_type::MediaType;

/// The class of a mail that leaves.
pub const CLASS: &str = "communicate.email.external";

/// Whether a mail reader might decode part of `text` (RFC 2047), and show other words than the approver saw.
pub fn has_encoded_word(text: &str) -> bool {
    text.split_once("=?").is_some_and(|(_, rest)| rest.contains('?'))
}

/// `text` with CRLF at the end of each line.
pub fn with_crlf(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\n', "\r\n")
}
