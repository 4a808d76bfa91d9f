use std::fmt;

use approval_core::visible;
use serde::{Deserialize, Serialize};

const NOT_RUN: &str = "the run ended at ";
pub(crate) const NOT_CHECKED: &str = "not checked: ";
pub(crate) const NO_EFFECT_CHECKED: &str = "NO EFFECT WAS CHECKED: an adapter that does nothing would do as well.";

/// What every check found. It displays as one line a check, and is safe for a terminal.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
#[must_use]
pub struct Report {
    /// Says so if no effect was checked, whatever `ok` says.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub caution: Option<String>,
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
    /// What a check that passed found doubtful. In a strict run it fails instead.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warning: Option<String>,
    /// The case's reason for [waiving](crate::Case::waive) a check, which then counts as skipped.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waived: Option<String>,
    /// It could not run, and [`Report::skipped`] leaves it out.
    #[serde(skip)]
    pub(crate) unlisted: bool,
}

/// How a check ended.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "verdict", content = "reason", rename_all = "lowercase")]
pub enum Verdict {
    /// It ran, and found nothing certainly wrong.
    Passed,
    /// What went wrong, and how to fix it.
    Failed(String),
    /// Why it could not run.
    Skipped(String),
}

impl Report {
    pub(crate) fn new(checks: Vec<Checked>, advice: Option<String>) -> Self {
        let mut report = Self { caution: None, ok: false, checks, advice };
        let saw_effects = report.checks.iter().any(|check| match &check.verdict {
            _ if check.name != "one_effect" => false,
            Verdict::Passed => true,
            Verdict::Failed(reason) => !reason.starts_with(NOT_CHECKED),
            Verdict::Skipped(_) => false,
        });
        report.caution = (!saw_effects).then(|| NO_EFFECT_CHECKED.into());
        report.ok = report.failed().is_empty() && report.advice.is_none();
        report
    }

    /// The names of the checks that failed.
    pub fn failed(&self) -> Vec<&'static str> {
        self.names(|verdict| matches!(verdict, Verdict::Failed(_)))
    }

    /// Like [`unchecked`](Self::unchecked), but outside the strict form only among the checks from `manifest` to
    /// `facts`, so that an assertion on it outlasts new checks.
    pub fn skipped(&self) -> Vec<&'static str> {
        let is_listed = |check: &&Checked| matches!(check.verdict, Verdict::Skipped(_)) && !check.unlisted;
        self.checks.iter().filter(is_listed).map(|check| check.name).collect()
    }

    /// The names of all the checks that could not run, or were waived.
    pub fn unchecked(&self) -> Vec<&'static str> {
        self.names(|verdict| matches!(verdict, Verdict::Skipped(_)))
    }

    /// The names of the checks that passed with a warning.
    pub fn warned(&self) -> Vec<&'static str> {
        self.checks.iter().filter(|check| check.warning.is_some()).map(|check| check.name).collect()
    }

    fn names(&self, wanted: fn(&Verdict) -> bool) -> Vec<&'static str> {
        self.checks.iter().filter(|check| wanted(&check.verdict)).map(|check| check.name).collect()
    }
}

impl Checked {
    pub(crate) fn new(name: &'static str, verdict: Verdict) -> Self {
        Self { name, verdict, warning: None, waived: None, unlisted: false }
    }

    pub(crate) fn not_run(name: &'static str, stopped_by: &str) -> Self {
        Self::new(name, Verdict::Skipped(format!("{NOT_RUN}`{stopped_by}`")))
    }

    fn was_run(&self) -> bool {
        !matches!(&self.verdict, Verdict::Skipped(reason) if reason.starts_with(NOT_RUN))
    }

    /// A mark and a text that is safe for a terminal, unless it simply passed.
    pub(crate) fn remark(&self) -> Option<(&'static str, String)> {
        let (mark, text) = match (&self.verdict, &self.waived) {
            (_, Some(reason)) => ("WAIVED ", reason),
            (Verdict::Passed, _) => ("WARNING", self.warning.as_ref()?),
            (Verdict::Failed(reason), _) => ("FAILED ", reason),
            (Verdict::Skipped(reason), _) => ("SKIPPED", reason),
        };
        Some((mark, visible(text).to_string()))
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.caution.iter().try_for_each(|caution| writeln!(f, "{caution}\n"))?;
        self.checks.iter().filter(|check| check.was_run()).try_for_each(|check| writeln!(f, "{check}"))?;
        let (failed, skipped, warned) = (self.failed().len(), self.unchecked().len(), self.warned().len());
        let caution = if self.caution.is_some() { "No effect was checked: " } else { "" };
        write!(f, "\n{caution}{} passed, {failed} failed, {skipped} skipped", self.checks.len() - failed - skipped)?;
        if warned > 0 {
            write!(f, "; {warned} passed with a warning")?;
        }
        self.advice.iter().try_for_each(|advice| write!(f, "\n\n{}", approval_core::visible_lines(advice)))
    }
}

impl fmt::Display for Checked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.remark() {
            None => write!(f, "ok      {}", self.name),
            Some((mark, text)) => write!(f, "{mark} {}: {text}", self.name),
        }
    }
}
