//! Reading the small files that say what a command will do.

use std::{fs::File, io::Read, path::Path};

use serde_json::Value;

use crate::classifier::Classifier;

const MAX_BYTES: u64 = 16 << 20;

impl Classifier<'_> {
    /// A file's text once the earlier parts of the call have run, if that can be told.
    pub(crate) fn text_of(&self, path: &str) -> Option<String> {
        self.so_far.written.get(path).cloned().unwrap_or_else(|| text(Path::new(path)))
    }
}

pub fn text(path: &Path) -> Option<String> {
    let mut text = String::new();
    let file = File::open(Some(path).filter(|path| path.is_file())?).ok()?;
    let bytes = file.take(MAX_BYTES).read_to_string(&mut text).ok()?;
    ((bytes as u64) < MAX_BYTES).then_some(text)
}

/// JSON or TOML, as the file's name says.
pub fn settings(name: &str, text: &str) -> Option<Value> {
    let text = text.trim_start_matches('\u{feff}');
    if name.ends_with(".toml") { toml::from_str(text).ok() } else { serde_json::from_str(&without_comments(text)).ok() }
}

/// JSON with spaces in place of its comments, so that everything else stays where it is.
pub fn without_comments(json: &str) -> String {
    let mut blanked = json.to_owned();
    json_strip_comments::strip(&mut blanked).map_or_else(|_| json.to_owned(), |()| blanked)
}
