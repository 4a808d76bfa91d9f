//! What the `approval` command's parts share: a workspace's files, vault and adapters, and the agent's way to the gate.
//!
//! This crate exists only for that command, and any release may change it. Embedders want `approval-core`.

#![doc(hidden)]
#![allow(missing_docs)]

mod advice;
pub mod agent_side;
mod backup;
mod copy;
pub mod coverage;
mod database;
mod executor;
mod flow;
mod function_call;
mod gateway;
pub mod git;
mod health;
pub mod history;
mod local;
mod mcp_servers;
mod paths;
mod pin;
mod registry;
mod restore;
pub mod shares;
mod simple_command;
mod vault;
mod verify;
mod workspace;

pub use advice::{advice, store_refusal};
pub use backup::BackedUp;
pub use database::STORE_VARIABLE;
pub use executor::{EXECUTOR_NAME, Executor, Job, Stage};
pub use flow::{Ran, carry_out, run_here};
pub use gateway::{Edit, Gateway, Offer, OfferedTool, Progress, RefusalShape};
pub use health::{Health, Need};
pub use local::LocalGateway;
pub use paths::{Overrides, Paths, io_refusal, replace_file};
pub use registry::Registry;
pub use restore::Unpacked;
pub use vault::{CHECKPOINT_KEY, PinnedVault, Unlocked};
pub use verify::{LogToVerify, Verified};
pub use workspace::{Host, Workspace};
