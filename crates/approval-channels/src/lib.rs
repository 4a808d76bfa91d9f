//! The ways in which a request reaches a human. Each draws the same [`Card`](card::Card).
//!
//! This crate exists only for the `approval` command, and any release may change it.

#![doc(hidden)]
#![allow(missing_docs)]

pub mod card;
mod enclosure;
pub mod legible;
pub mod notices;
pub mod queue_file;
pub mod telegram;
pub mod terminal;
pub mod web;
pub mod words;
