//! `approval serve`, which holds the vault and carries out what is allowed, and the client that agents reach it with.
//!
//! This crate exists only for the `approval` command, and any release may change it. The HTTP API is the stable part.

#![doc(hidden)]
#![allow(missing_docs)]

pub mod agents;
mod api;
mod chores;
mod client;
mod follower;
mod listen;
mod metrics;
mod openapi;
mod probes;
mod repair;
mod server;
mod wire;

pub use client::Client;
pub use listen::Port;
pub use metrics::Metrics;
pub use openapi::openapi;
pub use server::{Channel, Flag, Server};
