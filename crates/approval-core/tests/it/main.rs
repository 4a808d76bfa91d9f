//! The gate through its public API.
#![cfg(test)]

mod autonomy;
mod clock;
mod drafts;
mod execution;
mod inspection;
mod lifecycle;
mod limits;
mod model;
mod outcomes;
mod oversight;
mod policy;
mod proposing;
mod protected;
mod pruning;
mod recheck;
mod rules;
mod standing;
mod waiting;
mod world;
