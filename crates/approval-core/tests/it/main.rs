//! The gate through its public API.
#![cfg(test)]

mod authenticator;
mod autonomy;
mod caches;
mod clock;
mod closures;
mod drafts;
mod execution;
mod exposures;
mod inspection;
mod lifecycle;
mod limits;
mod model;
mod outcomes;
mod oversight;
mod passkeys;
mod policy;
mod proposing;
mod protected;
mod pruning;
mod quorum;
mod recheck;
mod restarts;
mod roster;
mod rules;
mod standing;
mod subscriptions;
mod team;
mod traces;
mod waiting;
mod world;
