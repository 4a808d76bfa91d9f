//! Where a workspace's files are.

use std::{
    io,
    path::{Path, PathBuf},
};

use approval_core::{Code, Refusal, exposure::Exposures};

const DATA: &str = ".approval";
const LOG: &str = "log/events.jsonl";
const POLICY_NAMES: [&str; 2] = ["APPROVAL.md", "APPROVALS.md"];

/// Places that were named instead of found. Relative ones start at the current folder.
#[derive(Debug, Clone, Default)]
pub struct Overrides {
    pub dir: Option<PathBuf>,
    pub log: Option<PathBuf>,
    pub policy: Option<PathBuf>,
    pub vault: Option<PathBuf>,
}

#[derive(Debug, Clone)]
pub struct Paths {
    /// The folder that holds `.approval`.
    pub root: PathBuf,
    /// The folder of payloads, keys and views. It follows the log.
    pub data: PathBuf,
    pub log: PathBuf,
    pub policy: PathBuf,
    pub vault: PathBuf,
}

impl Paths {
    /// Looks upward from `cwd` for `.approval`, then in the main checkout of a git worktree, and failing that for a
    /// policy. Nothing need exist yet.
    pub fn find(cwd: &Path, overrides: &Overrides) -> Self {
        let holding = |found: fn(&Path) -> bool| cwd.ancestors().find(|folder| found(folder)).map(Path::to_owned);
        let has_data = |folder: &Path| folder.join(DATA).is_dir();
        let root = overrides
            .dir
            .clone()
            .or_else(|| holding(has_data))
            .or_else(|| cwd.ancestors().find_map(crate::git::main_checkout).filter(|top| has_data(top)))
            .or_else(|| holding(|folder| policy_in(folder).is_file()))
            .unwrap_or_default();
        let root = cwd.join(root);
        let root = root.canonicalize().unwrap_or(root);
        let named = |path: &Option<PathBuf>| path.as_ref().map(|path| cwd.join(path));
        let log = named(&overrides.log).unwrap_or_else(|| root.join(DATA).join(LOG));
        let mut beside =
            log.ancestors().skip(1).skip_while(|folder| folder.ends_with("log") && log.parent() == Some(folder));
        let data = beside.next().unwrap_or(&root).to_owned();
        let policy = named(&overrides.policy).unwrap_or_else(|| policy_in(&root));
        let vault = named(&overrides.vault).unwrap_or_else(|| data.join("vault.enc"));
        Self { root, data, log, policy, vault }
    }

    /// Whether the log is this workspace's own, and not some other file that was named.
    pub fn has_own_log(&self) -> bool {
        let own = self.root.join(DATA).join(LOG);
        self.log == own || self.log.canonicalize().is_ok_and(|log| own.canonicalize().is_ok_and(|own| own == log))
    }

    /// A log under another name gets no index, so that it never replaces its neighbour's.
    pub fn index(&self) -> Option<PathBuf> {
        self.log.ends_with(LOG).then(|| self.data.join("index.sqlite"))
    }

    pub fn exposures(&self) -> Exposures {
        Exposures::in_dir(self.exposures_folder())
    }

    pub fn exposures_folder(&self) -> PathBuf {
        self.data.join("exposures")
    }

    pub fn require_workspace(&self) -> Result<(), Refusal> {
        if self.log.parent().is_some_and(Path::is_dir) {
            return Ok(());
        }
        let log = self.log.display();
        let message =
            format!("there is no workspace here (no folder for {log}); run `approval init`, or name one with --dir");
        Err(Refusal::new(Code::NoWorkspace, message))
    }
}

fn policy_in(folder: &Path) -> PathBuf {
    let [usual, plural] = POLICY_NAMES.map(|name| folder.join(name));
    if !usual.exists() && plural.exists() { plural } else { usual }
}

/// Writes an owner-only file whole or not at all, and never through a link that stands in its place.
pub fn replace_file(path: &Path, bytes: &[u8]) -> Result<(), Refusal> {
    approval_core::disk::replace_file(path, bytes).map_err(io_refusal("write", path))
}

pub fn io_refusal(verb: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Refusal {
    move |error| Refusal::new(Code::Io, format!("cannot {verb} {}: {error}", path.display()))
}
