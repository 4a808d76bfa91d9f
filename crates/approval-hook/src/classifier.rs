//! What one classification knows, finds and may spend.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::Display,
    path::Path,
    time::{Duration, Instant},
};

use approval_core::policy::Policy;

use crate::{Call, class, place};

const TIME_LIMIT: Duration = Duration::from_secs(2);
const MAX_STEPS: usize = 50_000;
const MAX_DEPTH: usize = 32;
const REASONS_PER_CLASS: usize = 8;

/// Where a call would run. Paths are absolute.
#[derive(Debug, Clone, Copy)]
pub struct Surroundings<'a> {
    /// The top of the workspace.
    pub root: &'a Path,
    /// The user's home folder.
    pub home: Option<&'a Path>,
    /// The policy, for its protected paths and its own rules.
    pub policy: &'a Policy,
}

/// What a call does.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Findings {
    /// Each class, with the first few reasons for it, and then `and more` if there are. Never empty.
    pub classes: BTreeMap<String, Vec<String>>,
    /// The script files that it runs.
    pub scripts: BTreeSet<String>,
}

/// Classifies a call without running any of it. It looks at the disk, for links, globs and patches, and changes nothing.
pub fn classify(call: &Call, surroundings: Surroundings) -> Findings {
    let mut classifier = Classifier::new(surroundings);
    classifier.tool(call);
    if classifier.findings.classes.is_empty() {
        classifier.note(class::READ, "it changes nothing");
    }
    classifier.findings
}

pub(crate) struct Classifier<'a> {
    pub policy: &'a Policy,
    pub root: String,
    pub home: Option<String>,
    pub findings: Findings,
    pub deadline: Instant,
    steps: usize,
    depth: usize,
}

impl<'a> Classifier<'a> {
    fn new(Surroundings { root, home, policy }: Surroundings<'a>) -> Self {
        let real = |path: &Path| place::physical(&path.to_string_lossy());
        let deadline = Instant::now() + TIME_LIMIT;
        Self {
            policy,
            root: real(root),
            home: home.map(real),
            findings: Findings::default(),
            deadline,
            steps: 0,
            depth: 0,
        }
    }

    pub fn note(&mut self, class: &str, reason: impl Display) {
        let reasons = self.findings.classes.entry(class.to_owned()).or_default();
        if reasons.len() <= REASONS_PER_CLASS {
            let reason = reason.to_string();
            if !reasons.contains(&reason) {
                reasons.push(if reasons.len() < REASONS_PER_CLASS { reason } else { "and more".into() });
            }
        }
    }

    pub fn unreadable(&mut self, reason: impl Display) {
        self.note(class::UNKNOWN, reason);
    }

    /// Counts a step of work, and says whether it may be done.
    pub fn step(&mut self) -> bool {
        self.steps += 1;
        let may = self.steps <= MAX_STEPS && Instant::now() < self.deadline;
        if !may {
            self.unreadable("it is too large to follow");
        }
        may
    }

    /// Does `work` one level deeper, unless that is too deep or too late.
    pub fn nested<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> Option<T> {
        if self.depth == MAX_DEPTH {
            self.unreadable("it is nested too deeply to follow");
            return None;
        }
        self.depth += 1;
        let result = self.step().then(|| work(self));
        self.depth -= 1;
        result
    }
}
