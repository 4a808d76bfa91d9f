//! The suite's own tests: it passes a sound adapter, catches each broken one, and says what it skipped.
#![cfg(test)]

mod broken;
mod cases;
mod chat;
mod http;
#[cfg(unix)]
mod program;
mod refund;

use approval_conformance::{Report, Verdict};

/// The reason for which `check` failed.
fn failure<'a>(report: &'a Report, check: &str) -> &'a str {
    match report.checks.iter().find(|checked| checked.name == check).map(|checked| &checked.verdict) {
        Some(Verdict::Failed(reason)) => reason,
        _ => panic!("{check} should fail:\n{report}"),
    }
}
