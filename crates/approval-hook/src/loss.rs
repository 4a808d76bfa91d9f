//! How much a call deletes. The files count, whether a list, a glob, a loop or their folder names them.

use std::{fs, path::Path};

use approval_workspace::git;

use crate::{
    class,
    classifier::Classifier,
    names,
    pattern::{DEEP, is_wild, listed, shown},
    place::{Access, file_name},
};

const MOST_FILES: usize = 4;
const MOST_BYTES: u64 = 10 << 20;

impl Classifier<'_> {
    /// Each file that a glob matches now is passed here too.
    pub(crate) fn deletes(&mut self, access: Access, path: &str) {
        let Some(relative) = self.in_checkout(path).filter(|_| !self.is_disposable(path)) else { return };
        if let Some(why) = self.loss(access, path) {
            self.note(class::DATA_DELETE, format_args!("it deletes {}, {why}", shown(relative)));
            self.so_far.loses_files |= Path::new(path).exists();
        }
    }

    /// Writing a database as a file replaces all that is in it.
    pub(crate) fn overwrites(&mut self, path: &str) {
        if is_database(path) && Path::new(path).exists() {
            self.deletes(Access::Delete, path);
        }
        self.so_far.written.insert(path.into(), None);
    }

    fn loss(&mut self, access: Access, path: &str) -> Option<&'static str> {
        const UNTOLD: &str = "which is not build output";
        const EMPTIES: &str = "and so all that its folder holds";
        let folder = path.rsplit_once('/').map_or("", |(folder, _)| folder);
        // What is not there now may be by the time that it is deleted.
        if is_wild(path) {
            let found = if path.contains(DEEP) { Vec::new() } else { self.files_matching(path) };
            let empties = !self.holds(folder, &|other| !found.iter().any(|it| it == other));
            return if found.is_empty() { Some(UNTOLD) } else { empties.then_some(EMPTIES) };
        }
        match fs::symlink_metadata(path) {
            Ok(it) if it.is_dir() => return (access == Access::Purge && self.holds(path, &|_| true)).then_some(UNTOLD),
            Ok(it) if it.len() > MOST_BYTES => return Some("which is large"),
            Err(_) if access == Access::Purge && !self.so_far.written.contains_key(path) => return Some(UNTOLD),
            _ if is_database(path) => return Some("which holds data"),
            _ => self.so_far.deleted.insert(path.into()),
        };
        let deleted = self.so_far.deleted.clone();
        if deleted.len() > MOST_FILES {
            self.so_far.deleted.remove(path);
            return Some("as one of many files");
        }
        let is_one_of_several =
            deleted.iter().filter(|it| Path::new(it).parent() == Some(Path::new(folder))).count() > 1;
        (is_one_of_several && Path::new(path).exists() && !self.holds(folder, &|other| !deleted.contains(other)))
            .then_some(EMPTIES)
    }

    /// Whether a file that is no build output lies below `folder`, in an entry for which `counts` holds.
    fn holds(&mut self, folder: &str, counts: &dyn Fn(&str) -> bool) -> bool {
        fs::read_dir(folder).into_iter().flatten().flatten().any(|entry| {
            let path = entry.path().to_string_lossy().into_owned();
            let is_folder = entry.file_type().is_ok_and(|kind| kind.is_dir());
            counts(&path)
                && !self.is_disposable(&path)
                && (!is_folder || self.nested(|this| this.holds(&path, &|_| true)).unwrap_or(true))
        })
    }

    /// Whether it is named as build output, or lies in a folder that is, and in which git tracks nothing.
    pub(crate) fn is_disposable(&mut self, path: &str) -> bool {
        let Some(relative) = self.in_checkout(path) else { return true };
        let is_source = listed("src/* lib/* app/* cmd/*", relative);
        let mut ends = relative.match_indices('/').map(|(at, _)| at).chain([relative.len()]);
        ends.any(|end| {
            let (part, name) =
                (&path[..path.len() - relative.len() + end], file_name(&relative[..end]).to_ascii_lowercase());
            listed(names::DISPOSABLE, &name)
                && !(is_source && listed("bin build out target", &name))
                && !self.has_tracked_files(part)
        })
    }

    fn has_tracked_files(&mut self, folder: &str) -> bool {
        let ask = || {
            let files = Path::new(folder).is_dir().then(|| git::ask(Path::new(folder), &["ls-files"])).flatten();
            files.is_some_and(|files| files.lines().any(|file| !listed(".git* .keep", file_name(file))))
        };
        *self.so_far.tracked.entry(folder.into()).or_insert_with(ask)
    }
}

fn is_database(path: &str) -> bool {
    listed(names::DATABASES, &path.to_ascii_lowercase())
}
