//! Which places count as the agent's own: the workspace's checkouts, and scratch folders.

use std::path::Path;

use approval_workspace::git;

use crate::{
    classifier::Classifier,
    pattern::{ANY, DEEP, ONE, is_literal, listed},
    place::{below, is_steering, physical},
    shell::{State, TEMP_FOLDER},
};

/// Where hosts keep checkouts of their own, among their settings.
const HOST_WORKTREES: [&str; 2] = [".claude/worktrees/", ".gemini/worktrees/"];
/// Below the home folder, where hosts have their agents keep plans and notes.
const BOOKKEEPING: &str = ".claude/plans .claude/todos .claude/projects/*/memory .codex/memories .gemini/tmp/*
    .copilot/session-state/*";
const TEMP_FOLDERS: [&str; 2] = ["/tmp", "/var/tmp"];
/// What other programs depend on in a temporary folder.
const IN_USE: &str = ".X* .ICE* .font* .s.* ssh-* tmux-* gpg-* krb5cc* systemd-* snap* *.sock *.lock";

impl Classifier<'_> {
    /// The part of `path` below the top of the workspace, or of one of its worktrees.
    pub(crate) fn in_checkout<'p>(&self, path: &'p str) -> Option<&'p str> {
        let Some(relative) = below(path, &self.root) else {
            let listed =
                || git::worktrees(Path::new(&self.root)).iter().map(|it| it.to_string_lossy().into()).collect();
            return self.worktrees.get_or_init(listed).iter().find_map(|top| below(path, top));
        };
        let Some(in_folder) = HOST_WORKTREES.iter().find_map(|folder| relative.strip_prefix(folder)) else {
            return Some(relative);
        };
        let (name, in_worktree) = in_folder.split_once('/').unwrap_or((in_folder, ""));
        Some(if is_literal(name) && !is_steering(&name.to_ascii_lowercase()) { in_worktree } else { relative })
    }

    /// The part of `path` below a scratch folder, which is empty for that folder itself.
    pub(crate) fn in_scratch<'p>(&self, path: &'p str) -> Option<&'p str> {
        let named = self.rules.scratch.iter().flat_map(|folder| self.absolute(folder, &State::default()));
        let mut folders = named.map(|folder| physical(&folder)).chain([TEMP_FOLDER.to_owned()]);
        folders
            .find_map(|folder| below(path, &folder))
            .or_else(|| self.in_bookkeeping(path))
            .or_else(|| self.in_temp(path))
    }

    fn in_bookkeeping<'p>(&self, path: &'p str) -> Option<&'p str> {
        let in_home = below(path, self.home.as_ref()?)?;
        BOOKKEEPING.split_ascii_whitespace().find_map(|folder| {
            folder.split('/').try_fold(in_home, |rest, expected| {
                let (name, rest) = rest.split_once('/').unwrap_or((rest, ""));
                (name == expected || (expected == "*" && is_literal(name) && !["", "bin"].contains(&name)))
                    .then_some(rest)
            })
        })
    }

    fn in_temp<'p>(&self, path: &'p str) -> Option<&'p str> {
        let own = (self.variable)("TMPDIR").filter(|folder| folder.trim_end_matches('/').starts_with('/'));
        let mut folders = own.iter().map(String::as_str).chain(TEMP_FOLDERS).map(physical);
        let (folder, relative) = folders.find_map(|folder| Some((folder.clone(), below(path, &folder)?)))?;
        let entry = relative.split('/').next().unwrap_or_default();
        // A workspace, a home or the witness may itself lie there, and what is beside them is then no scratch.
        let state = (self.variable)("XDG_STATE_HOME").map(|state| physical(&state));
        let mut lasting = [Some(&self.root), self.home.as_ref(), state.as_ref()].into_iter().flatten();
        let is_lasting =
            lasting.any(|it| *it == folder || (!entry.is_empty() && below(it, &format!("{folder}/{entry}")).is_some()));
        let is_open = entry.starts_with([ANY, ONE]) || entry == DEEP;
        (!is_lasting && !is_open && !listed(IN_USE, entry)).then_some(relative)
    }
}
