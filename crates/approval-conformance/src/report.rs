use std::fmt;

use approval_core::visible;
use serde::Serialize;

/// What every check found. It displays as one line a check, and is safe for a terminal.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
#[must_use]
pub struct Report {
    /// True if there was a case to try and no check failed. Some may have been skipped.
    pub ok: bool,
    /// The checks, in the order in which they ran.
    pub checks: Vec<Checked>,
    /// What to do, if there was no case to try.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub advice: Option<String>,
}

/// What one check found.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Checked {
    /// The check's name, which is also its test's.
    pub name: &'static str,
    /// How it ended.
    #[serde(flatten)]
    pub verdict: Verdict,
}

/// How a check ended.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(tag = "verdict", content = "reason", rename_all = "lowercase")]
pub enum Verdict {
    /// It ran, and found nothing wrong.
    Passed,
    /// What went wrong, and how to fix it.
    Failed(String),
    /// Why it could not run.
    Skipped(String),
}

impl Report {
    pub(crate) fn new(checks: Vec<Checked>, advice: Option<String>) -> Self {
        let mut report = Self { ok: false, checks, advice };
        report.ok = report.failed().is_empty() && report.advice.is_none();
        report
    }

    /// The names of the checks that failed.
    pub fn failed(&self) -> Vec<&'static str> {
        self.names(|verdict| matches!(verdict, Verdict::Failed(_)))
    }

    /// The names of the checks that could not run.
    pub fn skipped(&self) -> Vec<&'static str> {
        self.names(|verdict| matches!(verdict, Verdict::Skipped(_)))
    }

    fn names(&self, wanted: fn(&Verdict) -> bool) -> Vec<&'static str> {
        self.checks.iter().filter(|check| wanted(&check.verdict)).map(|check| check.name).collect()
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.checks.iter().try_for_each(|check| writeln!(f, "{check}"))?;
        let (failed, skipped) = (self.failed().len(), self.skipped().len());
        write!(f, "\n{} passed, {failed} failed, {skipped} skipped", self.checks.len() - failed - skipped)?;
        self.advice.iter().try_for_each(|advice| write!(f, "\n\n{}", approval_core::visible_lines(advice)))
    }
}

impl fmt::Display for Checked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.verdict {
            Verdict::Passed => write!(f, "ok      {}", self.name),
            Verdict::Failed(reason) => write!(f, "FAILED  {}: {}", self.name, visible(reason)),
            Verdict::Skipped(reason) => write!(f, "SKIPPED {}: {}", self.name, visible(reason)),
        }
    }
}
