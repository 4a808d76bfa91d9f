//! The approval adapter that calls the tools of an MCP server that the policy names.
//!
//! This crate exists only for the `approval` command, and any release may change it.

#![doc(hidden)]
#![allow(missing_docs)]

mod call;

pub use call::{ToolCall, to_wire};
