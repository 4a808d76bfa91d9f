//! What git or a coding agent's host could do to a workspace that an earlier release made.

use std::fs;

use approval_core::shell_word;
use approval_hook::Host;
use approval_workspace::{Workspace, git};

use super::{Checks, Mark};
use crate::verbs::hook::BLOCK;

/// The second rule holds even after a branch that tracks the first has been left.
const UNTRACK: &str = "echo '*' > .approval/.gitignore && printf '\\n.approval/\\n' >> \"$(git rev-parse --git-path info/exclude)\" && \
                       git rm -rf --cached --ignore-unmatch .approval";

pub fn check(workspace: &Workspace, checks: &mut Checks) {
    let root = &workspace.paths.root;
    let hooks: Vec<_> = Host::ALL.into_iter().filter_map(|host| Some((host.name(), host.installed(root)?))).collect();
    for (host, _) in hooks.iter().filter(|(_, command)| !command.ends_with(BLOCK)) {
        checks.add(
            "hook",
            Mark::Warn,
            format!("a killed hook may not block {host}; run `approval hook install {host}` again"),
        );
    }
    if !git::is_in_checkout(root) || !workspace.paths.has_own_log() {
        return;
    }
    let before = checks.0.len();
    check_tracking(workspace, checks);
    let is_outlasting = workspace.verified_policy().ok().flatten().is_none_or(|policy| policy.outlasts_checkout());
    if !hooks.is_empty() && !is_outlasting {
        let advice = "add `outlast_checkout: true` to its `yaml approval-extensions` block, and attest it";
        checks.add("git", Mark::Warn, format!("a branch without the policy stops the gate; {advice}"));
    }
    if checks.0.len() == before {
        checks.add("git", Mark::Pass, "it ignores the gate's files, and no branch tracks them");
    }
}

fn check_tracking(workspace: &Workspace, checks: &mut Checks) {
    let (root, ignore) = (&workspace.paths.root, workspace.paths.data.join(".gitignore"));
    let lists = |args: &[&str]| git::ask(root, &[args, &["--", ".approval"]].concat()).is_some_and(|it| !it.is_empty());
    let ignores_all =
        fs::read_to_string(ignore).is_ok_and(|text| text.lines().rfind(|it| !it.trim().is_empty()) == Some("*"));
    let at = shell_word(&root.to_string_lossy()).into_owned();
    let mend = format!("in {at}, run `{UNTRACK}`");
    if lists(&["ls-files"]) {
        let harm =
            "git tracks files in .approval, so `git stash` or `git switch` can roll the log back or expose the vault";
        return checks.add("git", Mark::Fail, format!("{harm}; {mend}, and commit"));
    }
    if !ignores_all {
        checks.add("git", Mark::Warn, format!("`git add` would track files in .approval, such as the log; {mend}"));
    }
    let branches = git::ask(root, &["for-each-ref", "--format=%(refname)", "refs/heads"]).unwrap_or_default();
    let tracking = branches.lines().filter(|branch| lists(&["ls-tree", branch]));
    let tracking: Vec<_> = tracking.map(|branch| branch.trim_start_matches("refs/heads/")).collect();
    if !tracking.is_empty() {
        let harm = format!("switching to one of these branches would overwrite the log: {}", tracking.join(", "));
        let mend = "run `approval backup FILE`, and on each, in a clone, `git rm -r .approval` and commit";
        checks.add("git", Mark::Warn, format!("{harm}; {mend}"));
    }
}
