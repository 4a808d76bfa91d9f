//! The `approval` binary, driven as its users drive it.

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod guided;
mod mailpit;
mod support;
mod terminal;
