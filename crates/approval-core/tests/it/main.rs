//! The gate through its public API.
#![cfg(test)]

mod autonomy;
mod execution;
mod inspection;
mod lifecycle;
mod limits;
mod model;
mod oversight;
mod policy;
mod proposing;
mod protected;
mod pruning;
mod waiting;
mod world;
