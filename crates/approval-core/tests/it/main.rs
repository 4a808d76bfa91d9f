//! The gate through its public API.
#![cfg(test)]

mod autonomy;
mod clock;
mod closures;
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
mod restarts;
mod rules;
mod standing;
mod subscriptions;
mod traces;
mod waiting;
mod world;
