//! The coding-agent hook of the `approval` command: what a tool call does, and what the policy wants done about it.
//!
//! This crate exists only for the command line, and its API may change in any release.
#![doc(hidden)]

mod class;
mod classifier;
mod dialect;
mod gated;
mod host;
mod install;
#[cfg(unix)]
mod last_resort;
mod loss;
mod names;
mod own_server;
mod pattern;
mod place;
mod program;
mod route;
mod saved;
mod shell;
mod tool;
mod zone;

pub use classifier::{Findings, Surroundings, classify};
pub use gated::{ask, denial};
pub use host::{Call, Host, Reply};
pub use install::GRACE;
#[cfg(unix)]
pub use last_resort::LastResort;
pub use route::{Proposed, Route, route};
