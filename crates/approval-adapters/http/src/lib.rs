//! The approval adapter that calls an HTTP API, as an entry of the policy declares it.
//!
//! This crate exists only for the `approval` command, and any release may change it.

#![doc(hidden)]
#![allow(missing_docs)]
