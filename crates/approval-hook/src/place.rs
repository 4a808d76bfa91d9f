//! What it means to read, write or delete a path.

use std::fs;

use approval_core::policy::ProtectedPath;

use crate::{
    class,
    classifier::Classifier,
    names::{self, aims_at},
    pattern::{DEEP, UNKNOWN, is_wild, listed, matches_name, shown},
    shell::State,
};

const MAX_PATH_BYTES: usize = 4096;
const MAX_LINKS: usize = 40;
const HARMLESS_DEVICES: &str =
    "/dev/null /dev/zero /dev/random /dev/urandom /dev/stdin /dev/stdout /dev/stderr /dev/tty
    /dev/fd/0 /dev/fd/1 /dev/fd/2 /dev/fd/63";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Access {
    /// Its content, or that of everything below it, is read.
    Read,
    /// A program is handed it, and may write it.
    Mention,
    Write,
    /// It and everything below it is changed or moved.
    Tree,
    Delete,
    /// It and everything below it is deleted.
    Purge,
}

impl Classifier<'_> {
    pub(crate) fn touch(&mut self, access: Access, path: &str, state: &State) {
        if path.is_empty() || path == "-" {
            return;
        }
        if !self.is_folder_certain && !path.starts_with(['/', '~']) {
            self.touch_from_anywhere(access, path);
        }
        for path in self.absolute(path, state) {
            let spelt = lexical(&path);
            if path.contains(UNKNOWN) || spelt.contains(UNKNOWN) || path.len() > MAX_PATH_BYTES {
                self.deny_gate_files(access, &path);
                self.unreadable(format_args!("the path {} is only known when it runs", shown(&path)));
            } else if listed("/dev/tcp/* /dev/udp/*", &spelt) {
                self.note(class::NETWORK, format_args!("it connects to {}", shown(&spelt)));
            } else if !listed(HARMLESS_DEVICES, &spelt)
                || matches!(access, Access::Tree | Access::Delete | Access::Purge)
            {
                self.follow(access, &path, &spelt);
            }
        }
    }

    /// A relative path whose folder the host does not tell. The policy is protected by its name anywhere.
    fn touch_from_anywhere(&mut self, access: Access, path: &str) {
        const FILES: &str = ".approval/log/events.jsonl .approval/vault.enc .codex/hooks.json";
        let (down, is_recursive) = (lexical(path), matches!(access, Access::Tree | Access::Purge));
        let could_be = |file: &&str| {
            let file = format!("{}/{file}", self.root);
            file.match_indices('/').any(|(at, _)| reaches(&down, &file[at..], is_recursive))
        };
        if !matches!(access, Access::Read | Access::Mention)
            && let Some(file) = FILES.split(' ').find(could_be)
        {
            let advice = "the host does not say in which folder it runs, so give an absolute path";
            self.note(class::POLICY_EDIT, format_args!("{} could be `{file}`: {advice}", shown(path)));
        }
    }

    /// Every absolute path that `path` may mean.
    pub(crate) fn absolute(&self, path: &str, state: &State) -> Vec<String> {
        match path.strip_prefix('~').filter(|below| below.is_empty() || below.starts_with('/')) {
            Some(below) => vec![format!("{}{below}", self.home_or_unknown())],
            None if path.starts_with('/') => vec![path.to_owned()],
            None => state.folders.iter().map(|folder| format!("{folder}/{path}")).collect(),
        }
    }

    pub(crate) fn home_or_unknown(&self) -> String {
        self.home.clone().unwrap_or_else(|| UNKNOWN.into())
    }

    /// Judges a path where its links lead, as it is spelt, and as each file that its globs match now.
    fn follow(&mut self, access: Access, path: &str, spelt: &str) {
        // Deleting a link leaves what it leads to.
        let keeps_target =
            |name: &str| matches!(access, Access::Delete | Access::Purge) && !["", ".", ".."].contains(&name);
        let real = match path.rsplit_once('/').filter(|(_, name)| keeps_target(name)) {
            Some((folder, name)) => format!("{}/{name}", physical(folder).trim_end_matches('/')),
            None => physical(path),
        };
        self.judge(access, &real);
        match access {
            Access::Delete | Access::Purge => self.deletes(access, &real),
            Access::Write => self.overwrites(&real),
            Access::Tree => drop(self.so_far.written.insert(real.clone(), None)),
            Access::Read | Access::Mention => {}
        }
        if spelt != real && (access == Access::Read || self.in_checkout(spelt).is_some()) {
            self.judge(access, spelt);
        }
        if is_wild(path) && !path.contains(DEEP) {
            for found in self.files_matching(path) {
                let found = found + if path.ends_with('/') || path.ends_with("/.") { "/" } else { "" };
                self.follow(access, &found, &lexical(&found));
            }
        }
    }

    pub(crate) fn files_matching(&mut self, pattern: &str) -> Vec<String> {
        let mut found = vec![String::new()];
        for segment in segments(pattern) {
            if !is_wild(segment) {
                found.iter_mut().for_each(|path| *path = format!("{path}/{segment}"));
                continue;
            }
            for folder in std::mem::take(&mut found) {
                let entries = fs::read_dir(format!("{folder}/")).into_iter().flatten().flatten();
                let names = entries.take_while(|_| self.step()).map(|entry| entry.file_name());
                let names = names.map(|name| name.to_string_lossy().replace(char::is_control, "\u{1}"));
                found.extend(names.filter(|name| matches_name(segment, name)).map(|name| format!("{folder}/{name}")));
            }
        }
        found
    }

    fn judge(&mut self, access: Access, path: &str) {
        if !self.step() {
            return;
        }
        let inside = self.in_checkout(path);
        let name = shown(inside.filter(|relative| !relative.is_empty()).unwrap_or(path));
        if path.contains(UNKNOWN) {
            return self.unreadable(format_args!("where {name} leads cannot be told"));
        }
        if self.holds_secrets(access, path) {
            self.note(class::SECRET, format_args!("{name} may hold credentials"));
        }
        if access == Access::Read {
            return;
        }
        self.deny_gate_files(access, path);
        let is_recursive = matches!(access, Access::Tree | Access::Purge);
        if is_recursive && !path.contains(DEEP) && is_above(path, &self.root) {
            self.note(class::LOG_MUTATE, format_args!("{name} holds the gate's own files"));
        }
        let scratch =
            || self.in_scratch(path).filter(|it| !it.is_empty() || matches!(access, Access::Mention | Access::Write));
        let own = inside.or_else(scratch);
        match own {
            Some(relative) => self.judge_inside(access, &relative.to_ascii_lowercase(), inside.is_some(), &name),
            None if matches!(access, Access::Delete | Access::Purge) => {
                self.note(class::DELETE_OUTSIDE, format_args!("it deletes {name}, outside the workspace"));
            }
            None => self.note(class::WRITE_OUTSIDE, format_args!("it may write {name}, outside the workspace")),
        }
        if own.is_none() && is_steering(&path.to_ascii_lowercase()) {
            self.note(class::POLICY_EDIT, format_args!("{name} is protected"));
        }
    }

    fn judge_inside(&mut self, access: Access, relative: &str, in_workspace: bool, name: &str) {
        let protectors = if in_workspace { self.protectors(access, relative) } else { Vec::new() };
        for class in &protectors {
            self.note(class, format_args!("{name} is protected"));
        }
        if protectors.is_empty() && (is_steering(relative) || (in_workspace && is_sweep(relative))) {
            self.note(class::POLICY_EDIT, format_args!("{name} is protected, or may match what is"));
        }
        if access != Access::Mention && protectors.is_empty() {
            let verb = if matches!(access, Access::Delete | Access::Purge) { "deletes" } else { "changes" };
            self.note(class::WRITE, format_args!("it {verb} {name}"));
        }
    }

    /// The classes of the protected paths that a change to `relative` reaches.
    fn protectors(&self, access: Access, relative: &str) -> Vec<String> {
        let reaches = |entry: &str| reaches(relative, entry, matches!(access, Access::Tree | Access::Purge));
        let listed = self.policy.protected_paths().iter().filter(|entry| reaches(&entry.path));
        let mut classes: Vec<_> = listed.clone().map(|entry| entry.class.to_string()).collect();
        // Only an entry that is itself built in was checked against `policy.edit` when the policy loaded.
        let is_floored = |entry: &ProtectedPath| is_steering(&entry.path.to_ascii_lowercase()) && !is_wild(relative);
        let is_workflow = !relative.starts_with(DEEP) && reaches(ProtectedPath::BUILT_IN_FOLDER);
        let is_built_in = is_workflow || (!classes.is_empty() && (is_steering(relative) || is_sweep(relative)));
        if is_built_in && !listed.into_iter().any(is_floored) {
            classes.push(class::POLICY_EDIT.into());
        }
        classes
    }

    fn deny_gate_files(&mut self, access: Access, path: &str) {
        if access != Access::Read && segments(&path.to_ascii_lowercase()).any(|name| aims_at(name, ".approval")) {
            self.note(class::LOG_MUTATE, "only the gate writes under `.approval`");
        }
    }

    fn holds_secrets(&self, access: Access, path: &str) -> bool {
        // A workspace may itself lie in a folder with a telling name.
        if let Some(relative) = self.in_checkout(path).filter(|_| self.home.as_ref() != Some(&self.root)) {
            return names::is_secret(&format!("./{relative}"), None);
        }
        let start = path.split(DEEP).next().unwrap_or(path).trim_end_matches('/');
        let home = self.home.as_deref().unwrap_or("/root");
        let is_sweep = access == Access::Read && (is_above(start, home) || names::is_secret(start, None));
        let in_any_home = || Some(["/home", "/Users"].iter().find_map(|homes| below(path, homes))?.split_once('/')?.1);
        let in_home = below(path, home).or_else(|| below(path, "/root")).or_else(in_any_home);
        is_sweep || names::is_secret(path, in_home.filter(|_| self.in_scratch(path).is_none_or(str::is_empty)))
    }
}

/// Whether a lower-case path is, or lies in, one that steers the gate, an agent or CI.
pub fn is_steering(path: &str) -> bool {
    let is_built_in =
        |name: &str| ProtectedPath::BUILT_IN_NAMES.iter().any(|own| aims_at(name, &own.to_ascii_lowercase()));
    path.starts_with(ProtectedPath::BUILT_IN_FOLDER)
        || listed(names::STEERING_PATHS, path)
        || segments(path).any(|name| is_built_in(name) || aims_at(name, names::STEERING_FILES))
}

/// Whether a glob at the top of the workspace may take in a protected file, whatever is on the disk now.
pub fn is_sweep(relative: &str) -> bool {
    match relative.strip_prefix(DEEP) {
        Some(_) => names::SWEPT_FILES.split_ascii_whitespace().any(|name| matches_name(file_name(relative), name)),
        None => matches_name(relative, "approval.md"),
    }
}

/// Whether `path` is, or lies in, `entry`; or, if `recursive`, holds it.
fn reaches(path: &str, entry: &str, recursive: bool) -> bool {
    let mut own = segments(path);
    for name in segments(entry) {
        match own.next() {
            None => return recursive,
            Some(DEEP) => return recursive || entry.ends_with('/') || matches_name(file_name(path), file_name(entry)),
            Some(segment) if matches_name(segment, name) => {}
            Some(_) => return false,
        }
    }
    true
}

/// Whether `path` is `folder` or one of its parents.
fn is_above(path: &str, folder: &str) -> bool {
    let mut names = segments(folder);
    segments(path).all(|segment| names.next().is_some_and(|name| matches_name(segment, name)))
}

/// The part of `path` below `folder`, which is empty if they are the same.
pub fn below<'p>(path: &'p str, folder: &str) -> Option<&'p str> {
    let rest = path.strip_prefix(folder.trim_end_matches('/'))?;
    rest.strip_prefix('/').or(rest.is_empty().then_some(rest))
}

pub fn file_name(path: &str) -> &str {
    segments(path).next_back().unwrap_or(".")
}

fn segments(path: &str) -> impl DoubleEndedIterator<Item = &str> {
    path.split('/').filter(|segment| !["", "."].contains(segment))
}

/// An absolute path without `.` and `..`, taking no notice of links.
pub fn lexical(path: &str) -> String {
    resolve(path, |_| None)
}

/// An absolute path with its links followed, as far as it exists.
pub fn physical(path: &str) -> String {
    // What the links under /proc and /dev lead to depends on who asks.
    let may_be_link = |path: &str| !is_wild(path) && !listed("/proc/* /dev/*", path);
    resolve(path, |path| Some(fs::read_link(may_be_link(path).then_some(path)?).ok()?.to_string_lossy().into_owned()))
}

fn resolve(path: &str, link: impl Fn(&str) -> Option<String>) -> String {
    let mut ahead: Vec<String> = segments(path).rev().map(str::to_owned).collect();
    let (mut resolved, mut links) = (String::new(), 0);
    while let Some(segment) = ahead.pop() {
        if segment.contains(UNKNOWN) || links > MAX_LINKS || (segment == ".." && resolved.ends_with(DEEP)) {
            return UNKNOWN.into();
        }
        let parent = if segment == ".." { resolved.rfind('/').unwrap_or(0) } else { resolved.len() };
        resolved.truncate(parent);
        if segment != ".." {
            resolved.extend(["/", &segment]);
            if let Some(target) = link(&resolved) {
                resolved.truncate(if target.starts_with('/') { 0 } else { parent });
                ahead.extend(segments(&target.replace(char::is_control, "\u{1}")).rev().map(str::to_owned));
                links += 1;
            }
        }
    }
    if resolved.is_empty() { "/".into() } else { resolved }
}
