//! The refund adapter's conformance tests, and tests that keep the other examples and the tutorial true.
#![cfg(test)]

mod conformance;
mod programs;
mod tutorial;
mod two_crates;
