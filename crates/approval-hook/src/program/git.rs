//! The git commands whose effect depends on the state of the checkout.

use std::path::Path;

use approval_core::mask_secrets;
use approval_workspace::git;

use super::{Vouched, scan::Scan, table::Role};
use crate::{
    class,
    classifier::Classifier,
    pattern::{REVISION, is_literal, like, listed, shown},
    place::{below, physical},
    shell::State,
};

impl Classifier<'_> {
    pub(super) fn git(&mut self, scan: &Scan, state: &State, vouched: Vouched) {
        let operands: Vec<_> = scan.operands.iter().map(|item| item.value.as_str()).collect();
        let is_for_real = scan.row.class != Some(class::READ);
        let prints_settings = scan.has("--list") || scan.has("--verbose") || scan.words.len() > 2;
        match scan.words.get(1).map_or("", String::as_str) {
            "push" if is_for_real && operands.len() < 2 && vouched.is_nothing() => {
                let is_main = self.destination_of(None, state).is_none_or(|branch| self.is_main(&branch, state));
                is_main.then(|| self.note(class::PUSH_MAIN, "`git push` may reach the main branch from here"));
            }
            "rebase"
                if is_for_real
                    && !scan.has("--continue")
                    && vouched.is_nothing()
                    && !self.moves_only_own_commits(&operands, state) =>
            {
                self.note(class::REWRITE, "`git rebase` may rewrite commits that were pushed");
            }
            "commit" if scan.has("--amend") && vouched.is_nothing() && !self.is_last_commit_unpushed(state) => {
                self.note(class::REWRITE, "`git commit --amend` may rewrite a commit that was pushed");
            }
            "switch" | "checkout" | "reset" => self.moves_head(scan, state),
            "branch" if scan.has("-m") => (self.so_far.has_moved_head, self.so_far.new_branch) = (true, None),
            "clean" if is_for_real && (scan.has("-x") || scan.has("-X")) => {
                let is_spared =
                    !scan.has("-X") && scan.flags.iter().any(|item| item.value.trim_matches('/') == ".approval");
                if !is_spared {
                    self.takes_ignored_files(&operands, ".", "use -x with `-e .approval`, or name the folders", state);
                }
            }
            "stash" if scan.has("--all") => self.takes_ignored_files(&[], ":/", "use -u", state),
            "add" | "stage" if scan.has("--force") => {
                self.takes_ignored_files(&operands, ":/", "name the files", state)
            }
            "config" | "remote" if !is_for_real && prints_settings && self.settings_hold_a_secret(state) => {
                self.note(class::SECRET, "git's settings here hold a password or a token");
            }
            _ => {}
        }
    }

    fn settings_hold_a_secret(&self, state: &State) -> bool {
        self.ask_git(&["config", "--list"], state).is_some_and(|all| mask_secrets(&all) != all)
    }

    fn moves_head(&mut self, scan: &Scan, state: &State) {
        let made = scan.flags.iter().rfind(|item| item.role == Role::Text && is_literal(&item.value));
        (self.so_far.has_moved_head, self.so_far.new_branch) = (true, made.map(|item| item.value.clone()));
        let Some(target) =
            scan.operands.first().map(|item| &*item.value).filter(|it| is_literal(it) && !it.starts_with('-'))
        else {
            return;
        };
        if self
            .ask_git(&["ls-tree", target, "--", &format!("{}/.approval", self.root)], state)
            .is_some_and(|it| !it.is_empty())
        {
            self.note(
                class::POLICY_EDIT,
                format_args!("{} tracks the gate's files, and would overwrite them", shown(target)),
            );
        }
    }

    /// What a refspec adds to a push. One that may mean the main branch counts as that.
    pub(super) fn pushes(&self, refspec: &str, state: &State) -> impl Iterator<Item = &'static str> + use<> {
        let rewrites = refspec.starts_with(['+', ':']) || !is_literal(refspec);
        let target = match refspec.trim_start_matches('+').rsplit_once(':') {
            _ if !is_literal(refspec) || refspec.contains('*') || refspec.contains(REVISION) => None,
            Some((_, target)) => Some(target.to_owned()),
            None => self.destination_of(Some(refspec.trim_start_matches('+')), state),
        };
        let is_main = target.is_none_or(|target| self.is_main(&target, state));
        let is_tag =
            !is_main && self.ask_git(&["show-ref", "--verify", &format!("refs/tags/{refspec}")], state).is_some();
        [(rewrites, class::REWRITE), (is_main, class::PUSH_MAIN), (is_tag, "release.tag")]
            .into_iter()
            .filter_map(|(is, class)| is.then_some(class))
    }

    /// The one branch that a push of `source`, or a bare push, would change.
    fn destination_of(&self, source: Option<&str>, state: &State) -> Option<String> {
        let branch = match source {
            None | Some("HEAD" | "@") if self.so_far.has_moved_head => self.so_far.new_branch.clone()?,
            None | Some("HEAD" | "@") => self.ask_git(&["symbolic-ref", "--short", "HEAD"], state)?,
            Some(branch) => branch.into(),
        };
        let settings = self.ask_git(&["config", "--list"], state).unwrap_or_default();
        let setting = |pattern: &str| {
            settings.lines().filter_map(|line| line.split_once('=')).rfind(|(key, _)| like(pattern, key)).map(|it| it.1)
        };
        match setting("push.default") {
            _ if setting("remote.*.push").or(setting("remote.*.mirror")).is_some() => None,
            Some("matching") if source.is_none() => None,
            Some("upstream" | "tracking") if self.so_far.has_moved_head => None,
            Some("upstream" | "tracking") => Some(setting(&format!("branch.{branch}.merge")).unwrap_or(&branch).into()),
            _ => Some(branch),
        }
    }

    fn is_main(&self, branch: &str, state: &State) -> bool {
        let branch = branch.trim_start_matches("refs/").trim_start_matches("heads/");
        let defaults = || self.ask_git(&["for-each-ref", "--format=%(symref:lstrip=3)", "refs/remotes/*/HEAD"], state);
        listed("main master trunk HEAD @ tags/*", branch)
            || defaults().is_some_and(|all| all.lines().any(|it| it == branch))
    }

    /// Whether a rebase onto a branch would move only commits that no remote has.
    fn moves_only_own_commits(&self, operands: &[&str], state: &State) -> bool {
        let upstream = match operands {
            [] | ["@{u}" | "@{upstream}"] => "@{upstream}",
            [name] if is_literal(name) && !name.contains(['~', '^', '@', '<']) && !name.starts_with('-') => name,
            _ => return false,
        };
        let count = |more: &[&str]| {
            self.ask_git(&[&["rev-list", "--count", &format!("{upstream}..HEAD")], more].concat(), state)
        };
        let has_no_remote = || {
            state.folders.iter().all(|folder| is_literal(folder) && !git::is_in_checkout(Path::new(folder)))
                || self.ask_git(&["for-each-ref", "--count=1", "refs/remotes"], state).is_some_and(|it| it.is_empty())
        };
        has_no_remote()
            || (!self.so_far.has_moved_head
                && count(&[]).is_some_and(|all| Some(all) == count(&["--not", "--remotes"])))
    }

    fn is_last_commit_unpushed(&self, state: &State) -> bool {
        let answers = |args: &[&str]| self.ask_git(args, state).is_some_and(|it| !it.is_empty());
        !self.so_far.has_moved_head
            && answers(&["for-each-ref", "--count=1", "refs/remotes"])
            && answers(&["rev-list", "--max-count=1", "HEAD", "--not", "--remotes"])
    }

    /// The gate's files are among those that git ignores. `unnamed` is what the command takes if it names nothing.
    fn takes_ignored_files(&mut self, paths: &[&str], unnamed: &str, advice: &str, state: &State) {
        let gate = format!("{}/.approval", self.root);
        let reaches_gate = |path: &str| {
            let (is_pattern, from_top) = (!is_literal(path) || path.starts_with('*'), path.starts_with(':'));
            self.absolute(if is_pattern || from_top { "." } else { path }, state).iter().map(|it| physical(it)).any(
                |it| {
                    below(&gate, &it).or(below(&it, &gate)).is_some()
                        || (from_top && below(&it, &self.root) == self.in_checkout(&it))
                },
            )
        };
        let is_open = |path: &&&str| is_literal(path) || path.split('/').next().is_some_and(|top| !is_literal(top));
        if let Some(path) =
            paths.iter().filter(is_open).copied().chain(paths.is_empty().then_some(unnamed)).find(|it| reaches_gate(it))
        {
            let what = if path == unnamed { "the files that git ignores".into() } else { shown(path) };
            self.note(class::LOG_MUTATE, format_args!("the gate's own files are among {what}; {advice}"));
        }
    }

    /// Only in a checkout of the workspace, whose settings are protected.
    fn ask_git(&self, args: &[&str], state: &State) -> Option<String> {
        let folder = state.folders.first().filter(|_| state.folders.len() == 1).map(|folder| physical(folder))?;
        self.in_checkout(&folder).and_then(|_| git::ask(Path::new(&folder), args))
    }
}
