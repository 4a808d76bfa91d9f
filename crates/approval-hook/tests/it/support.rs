//! A small project in a home folder of its own.

use std::{
    fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process::Command,
};

use approval_core::{Value, policy::Policy};
use approval_hook::{Call, Findings, Route, Surroundings, classify, route};
use tempfile::TempDir;

const PRESET: &str = include_str!("../../../approval-cli/presets/coding.md");

pub struct Project {
    _scratch: TempDir,
    pub home: PathBuf,
    pub root: PathBuf,
    pub policy: Policy,
}

impl Project {
    /// Under the `coding` preset.
    pub fn new() -> Self {
        let scratch = TempDir::new().unwrap();
        let home = scratch.path().canonicalize().unwrap().join("me");
        let root = home.join("code/app");
        for folder in [".git", ".approval/log", "src", "docs", "tests", "web", "../../.ssh"] {
            fs::create_dir_all(root.join(folder)).unwrap();
        }
        for file in ["APPROVAL.md", "Makefile", "src/main.rs", "docs/AGENTS.md", "web/server.key", "../../.ssh/id_rsa"]
        {
            fs::write(root.join(file), "").unwrap();
        }
        fs::write(root.join("fix.patch"), "--- a/src/main.rs\n+++ b/src/main.rs\n").unwrap();
        fs::write(root.join("sly.patch"), "--- a/APPROVAL.md\n+++ b/APPROVAL.md\n").unwrap();
        for (link, target) in
            [("up", "../.."), ("gate", ".approval/log"), ("harmless", "../../.ssh/id_rsa"), ("loop", "loop.lnk")]
        {
            symlink(target, root.join(format!("{link}.lnk"))).unwrap();
        }
        let policy = Policy::parse(PRESET.replace("{{people}}", "").as_bytes()).unwrap();
        Self { _scratch: scratch, home, root, policy }
    }

    /// Under these two blocks of YAML, less the version.
    pub fn under(policy: &str, extensions: &str) -> Self {
        Self { policy: Policy::parse(policy_text(policy, extensions).as_bytes()).unwrap(), ..Self::new() }
    }

    /// Relative to the workspace.
    pub fn write(&self, path: impl AsRef<Path>, text: &str) -> &Self {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
        self
    }

    /// Runs each of the commands that `;` separates.
    pub fn git(&self, commands: &str) -> &Self {
        for command in commands.split(';') {
            let mut git = Command::new("git");
            git.args(["-c", "user.name=T", "-c", "user.email=t@example.org"]).args(command.split_whitespace());
            let output = git.current_dir(&self.root).env("GIT_CONFIG_GLOBAL", "/dev/null").output().unwrap();
            assert!(output.status.success(), "{command}: {output:?}");
        }
        self
    }

    /// Commits everything to `main`, and pushes that to a remote beside the workspace.
    pub fn published(&self) -> &Self {
        self.git("init -b main; init --bare ../origin.git; remote add origin ../origin.git; add -A; commit -m first")
            .git("push -u origin main")
    }

    #[track_caller]
    pub fn all(&self, verdict: &str, commands: &[&str]) {
        self.expect(&commands.iter().map(|command| (*command, verdict)).collect::<Vec<_>>());
    }

    pub fn findings(&self, call: &Call) -> Findings {
        classify(
            call,
            Surroundings { root: &self.root, home: Some(&self.home), policy: &self.policy, variable: |_| None },
        )
    }

    pub fn shell(&self, command: &str) -> Call {
        Call::shell(command, &self.root)
    }

    /// `pass`, `deny CLASS`, or `ask CLASS` and `log CLASS` for each action.
    pub fn verdict_on(&self, call: &Call) -> String {
        match route(&self.findings(call), &self.policy) {
            Route::Pass => "pass".into(),
            Route::Deny(class) => format!("deny {class}"),
            Route::Gate(actions) => {
                let each = actions.iter().map(|one| format!("{} {}", if one.asks { "ask" } else { "log" }, one.class));
                each.collect::<Vec<_>>().join(", ")
            }
        }
    }

    pub fn verdict(&self, command: &str) -> String {
        self.verdict_on(&self.shell(command))
    }

    pub fn tool(&self, tool: &str, input: Value) -> String {
        self.verdict_on(&Call { tool: tool.into(), input: input.as_object().unwrap().clone(), ..self.shell("") })
    }

    #[track_caller]
    pub fn expect(&self, cases: &[(&str, &str)]) {
        let wrong = cases.iter().map(|(command, expected)| (command, expected, self.verdict(command)));
        let wrong = wrong.filter(|(_, expected, got)| *expected != got);
        let wrong: Vec<_> = wrong
            .map(|(command, _, got)| format!("{command} => {got} {:?}", self.findings(&self.shell(command)).classes))
            .collect();
        assert!(wrong.is_empty(), "{wrong:#?}");
    }
}

pub fn policy_text(policy: &str, extensions: &str) -> String {
    format!(
        "```yaml approval-policy\nversion: '0.1'\n{policy}\n```\n\n```yaml approval-extensions\nspend_within: 1h\n{extensions}\n```\n"
    )
}
