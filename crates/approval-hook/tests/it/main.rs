//! The classifier, the routing and the settings. Every command here is only read as text.

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod bounds;
mod corpus;
mod dialects;
mod everyday;
mod git;
mod hosts;
mod hours;
mod policies;
mod support;
