//! A workspace in a scratch folder, through this crate's API.
#![cfg(test)]

mod executor;
mod health;
mod history;
mod registry;
mod scratch;
mod vault;
mod verify;
