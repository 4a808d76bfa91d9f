//! What copying or moving into a folder creates there.

use std::{fs, path::Path};

use approval_core::policy::ProtectedPath;

use super::{scan::Scan, table::Role};
use crate::{
    class,
    classifier::Classifier,
    names,
    pattern::{DEEP, is_wild, listed, matches_name, shown},
    place::{Access, file_name, is_steering, lexical, physical},
    shell::State,
};

impl Classifier<'_> {
    pub(super) fn destination(&mut self, scan: &Scan, folder: &str, state: &State) {
        let places: Vec<_> = self.absolute(folder, state).iter().map(|path| physical(path)).collect();
        // Settings that are made from their template hold no secret yet, and replace none.
        let is_new = |path: &String| {
            listed(".env .env.local", file_name(path)) && self.in_checkout(path).is_some() && !Path::new(path).exists()
        };
        if matches!(&scan.operands[..], [from, _] if listed(".env.example .env.sample .env.template", &from.value))
            && places.iter().all(is_new)
        {
            return self.touch(Access::Write, &format!("{folder}.example"), state);
        }
        self.touch(Access::Write, folder, state);
        let is_top = places.iter().any(|path| self.in_checkout(path) == Some(""));
        for source in scan.operands.iter().filter(|item| item.role != Role::Into) {
            let is_contents = listed(". .. */. */..", source.value.trim_end_matches('/'));
            if is_contents && is_top {
                self.note(class::POLICY_EDIT, format_args!("{} may hold protected files", shown(&source.value)));
                continue;
            }
            let name = if is_contents { "" } else { file_name(&source.value) };
            self.touch(Access::Tree, &format!("{folder}/{name}"), state);
            for pattern in self.absolute(&source.value, state) {
                let found = if pattern.contains(DEEP) { Vec::new() } else { self.files_matching(&pattern) };
                let may_be_protected = names::PROTECTED_ANYWHERE.split(' ').any(|it| matches_name(name, it));
                if found.is_empty()
                    && is_wild(name)
                    && may_be_protected
                    && places.iter().any(|it| self.in_checkout(it).is_some())
                {
                    self.note(class::POLICY_EDIT, format_args!("{} may match a protected file", shown(&source.value)));
                }
                for path in found {
                    let name = if is_contents { "" } else { file_name(&path) };
                    self.arrives(&path, &format!("{folder}/{name}"), state);
                    // What is moved among scratch files or build output can then be deleted unasked.
                    if source.role == Role::File(Access::Tree) && places.iter().any(|it| self.is_disposable(it)) {
                        self.deletes(Access::Purge, &physical(&path));
                    }
                }
            }
        }
    }

    /// Judges each protected file that `source` is or holds, by where it arrives.
    fn arrives(&mut self, source: &str, target: &str, state: &State) {
        let Some(path) = self.absolute(target, state).pop().map(|path| lexical(&path)) else { return };
        let Some(relative) = self.in_checkout(&path).map(str::to_ascii_lowercase) else { return };
        let is_listed = |entry: &ProtectedPath| entry.path.trim_end_matches('/').eq_ignore_ascii_case(&relative);
        if is_steering(&relative) || self.policy.protected_paths().iter().any(is_listed) {
            return self.touch(Access::Write, target, state);
        }
        if listed(names::DISPOSABLE, file_name(source)) {
            return;
        }
        for entry in fs::read_dir(source).into_iter().flatten().flatten() {
            let name = entry.file_name().to_string_lossy().replace(char::is_control, "\u{1}");
            let (source, target) = (format!("{source}/{name}"), format!("{target}/{name}"));
            if self.nested(|this| this.arrives(&source, &target, state)).is_none() {
                return;
            }
        }
    }
}
