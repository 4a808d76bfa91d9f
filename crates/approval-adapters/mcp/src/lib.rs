//! The approval adapter that calls the tools of an MCP server that the policy names.
//!
//! This crate exists only for the `approval` command, and any release may change it.

#![doc(hidden)]
#![allow(missing_docs)]

mod adapter;
mod call;
mod catalog;
mod connection;
mod http;
pub mod lines;
mod pipes;
mod process;
mod refresh;
mod reply;
mod session;

use std::{
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

pub use adapter::McpAdapter;
pub use call::{ToolCall, to_wire};
pub use process::ServerProcess;
pub use reply::TURNED_AWAY;

const CALL_TIME: Duration = Duration::from_secs(300);

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
