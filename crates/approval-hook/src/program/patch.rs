//! The files that a patch changes.

use crate::{
    classifier::Classifier,
    pattern::shown,
    place::{Access, physical},
    shell::State,
};

impl Classifier<'_> {
    pub(super) fn patch_file(&mut self, path: &str, state: &State) {
        for path in self.absolute(path, state) {
            match self.text_of(&physical(&path)) {
                Some(text) => self.unified_diff(&text, state),
                None => self.unreadable(format_args!("the patch {} cannot be read", shown(&path))),
            }
            self.findings.scripts.insert(path);
        }
    }

    /// The files that a patch in Codex's format changes. A name is the whole rest of its line.
    pub(crate) fn codex_patch(&mut self, text: &str, state: &State) {
        const HEADERS: [(&str, Access); 4] = [
            ("*** Add File:", Access::Write),
            ("*** Update File:", Access::Write),
            ("*** Move to:", Access::Write),
            ("*** Delete File:", Access::Delete),
        ];
        let mut found = false;
        for line in text.lines().map(str::trim) {
            for (access, path) in
                HEADERS.iter().filter_map(|(start, access)| Some((*access, line.strip_prefix(start)?.trim())))
            {
                found = true;
                self.touch(access, if path == "-" { "./-" } else { path }, state);
            }
        }
        if !found || !text.trim_start().starts_with("*** Begin Patch") {
            self.unified_diff(text, state);
        }
    }

    /// The files that a unified diff may change. Programs differ in what they take for a header, so each likely one counts.
    pub(super) fn unified_diff(&mut self, text: &str, state: &State) {
        const HEADERS: [&str; 6] = ["+++ ", "Index: ", "rename from ", "rename to ", "copy to ", "diff --git "];
        let (mut found, mut lines) = (false, text.lines().map(str::trim).peekable());
        while let Some(line) = lines.next() {
            let next = lines.peek().copied().unwrap_or_default();
            if line.starts_with("********") && next.starts_with("*** ") {
                self.unreadable("the patch is a context diff");
            }
            // A file that is deleted is named only here.
            let old = line.strip_prefix("--- ").filter(|path| path.starts_with("a/") || next.starts_with("+++ "));
            let Some(path) = old.or_else(|| HEADERS.iter().find_map(|start| line.strip_prefix(start))) else {
                continue;
            };
            found = true;
            let path = if line.starts_with("diff") { path.rsplit(' ').next() } else { path.split('\t').next() };
            let path = path.unwrap_or_default().trim();
            if path.starts_with('"') {
                self.unreadable(format_args!("the patch quotes the name {}", shown(path)));
            }
            self.touch(Access::Write, path, state);
            // `patch -p1` and `git apply` drop the first folder.
            if let Some((_, below)) = path.split_once('/').filter(|_| !path.starts_with('/')) {
                self.touch(Access::Write, below, state);
            }
        }
        if !found {
            self.unreadable("the patch names no file");
        }
    }
}
