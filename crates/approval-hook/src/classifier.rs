//! What one classification knows, finds and may spend.

use std::{
    cell::OnceCell,
    collections::{BTreeMap, BTreeSet},
    fmt::Display,
    path::Path,
    time::{Duration, Instant},
};

use approval_core::policy::{HookRules, Policy};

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
    /// Reads the host's environment.
    pub variable: fn(&str) -> Option<String>,
}

/// What a call does.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Findings {
    /// Each class, with the first few reasons for it, and then `and more` if there are. Never empty.
    pub classes: BTreeMap<String, Vec<String>>,
    /// The script files that it runs.
    pub scripts: BTreeSet<String>,
    /// The commands, or the tool, for which operator's rules would leave nothing of it unknown.
    pub undescribed: BTreeSet<String>,
}

/// Classifies a call without running any of it. It looks at the disk and asks git, and changes nothing.
pub fn classify(call: &Call, surroundings: Surroundings) -> Findings {
    let mut findings = Classifier::new(surroundings, surroundings.policy.hook_rules()).findings_of(call);
    if !findings.undescribed.is_empty() {
        let mut rules = surroundings.policy.hook_rules().clone();
        let added = findings.undescribed.iter().filter_map(|words| Some((words.clone(), class::RUN.parse().ok()?)));
        if findings.undescribed.contains(&call.tool) {
            rules.tools.extend(added)
        } else {
            rules.commands.extend(added)
        }
        let then = Classifier::new(surroundings, &rules).findings_of(call).classes;
        let is_left = |class: &String| !class::works_in_place(class) && !findings.classes.contains_key(class);
        if then.contains_key(class::UNKNOWN) || then.keys().any(is_left) {
            findings.undescribed.clear();
        }
    }
    findings
}

pub(crate) struct Classifier<'a> {
    pub policy: &'a Policy,
    pub rules: &'a HookRules,
    pub root: String,
    pub home: Option<String>,
    pub variable: fn(&str) -> Option<String>,
    pub worktrees: OnceCell<Vec<String>>,
    pub findings: Findings,
    pub so_far: SoFar,
    pub deadline: Instant,
    /// How often something was unreadable, and no command has been named for it.
    pub unexplained: usize,
    /// Otherwise a relative path may start anywhere.
    pub is_folder_certain: bool,
    steps: usize,
    depth: usize,
}

/// What the earlier parts of a call will have done, which the disk does not show yet.
#[derive(Default)]
pub(crate) struct SoFar {
    /// Each file, with its text if that is known.
    pub written: BTreeMap<String, Option<String>>,
    /// Files that are no build output.
    pub deleted: BTreeSet<String>,
    /// Whether it deletes something that is there now, and matters.
    pub loses_files: bool,
    pub has_moved_head: bool,
    /// The branch that it has made and switched to.
    pub new_branch: Option<String>,
    /// Whether a variable chooses production, as `NODE_ENV` does for a build and for a database alike.
    pub is_live: bool,
    /// The project's tasks that were read, each after its folder.
    pub tasks: BTreeSet<String>,
    /// Whether git tracks a file in each of these folders.
    pub tracked: BTreeMap<String, bool>,
}

impl<'a> Classifier<'a> {
    fn new(Surroundings { root, home, policy, variable }: Surroundings<'a>, rules: &'a HookRules) -> Self {
        let real = |path: &Path| place::physical(&path.to_string_lossy());
        Self {
            policy,
            rules,
            root: real(root),
            home: home.map(real),
            variable,
            worktrees: OnceCell::new(),
            findings: Findings::default(),
            so_far: SoFar::default(),
            deadline: Instant::now() + TIME_LIMIT,
            unexplained: 0,
            is_folder_certain: true,
            steps: 0,
            depth: 0,
        }
    }

    fn findings_of(mut self, call: &Call) -> Findings {
        self.tool(call);
        if self.findings.classes.is_empty() {
            self.note(class::READ, "it changes nothing");
        }
        self.findings
    }

    pub fn note(&mut self, class: &str, reason: impl Display) {
        self.unexplained += usize::from(class == class::UNKNOWN);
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
