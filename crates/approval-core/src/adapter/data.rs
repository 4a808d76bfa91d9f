//! JSON as a person reads it. A string of many lines, or a replacement of one text by another, is set apart in a block
//! of its own, so that nothing in it can pass for the JSON around it.

use std::{
    fmt::Write,
    time::{Duration, Instant},
};

use serde_json::{Map, Value};
use similar::{Algorithm, ChangeTag};

use super::{BodyFormat, Reading};

/// What tools that edit files call the text that they look for, and the text that takes its place.
const EDIT_MEMBERS: [(&str, &str); 5] = [
    ("old_string", "new_string"),
    ("old_str", "new_str"),
    ("old_text", "new_text"),
    ("oldText", "newText"),
    ("oldString", "newString"),
];
/// Any other string may be a command or a path, and is shown exactly.
const PROSE_MEMBERS: [&str; 9] =
    ["body", "caption", "comment", "description", "message", "note", "subject", "text", "title"];
const PATCH_MEMBERS: [&str; 2] = ["diff", "patch"];
/// Further strings stay in the JSON.
const MAX_BLOCKS: usize = 100;
const MAX_NAME_BYTES: usize = 40;
/// After this a diff is still right, but no longer the shortest.
const DIFF_TIME: Duration = Duration::from_millis(200);

impl Reading {
    /// Adds `value` as indented JSON, followed by the blocks that are set apart from it.
    #[doc(hidden)]
    #[must_use]
    pub fn data(self, value: &Value) -> Self {
        let mut writer = Writer { json: String::new(), apart: Self::new(""), differ: Differ::default() };
        writer.value(value, "", 0);
        let mut reading = self.body(BodyFormat::Code, writer.json);
        reading.bodies.append(&mut writer.apart.bodies);
        reading
    }
}

/// Compares texts line by line, with one allowance of time for all of them.
#[doc(hidden)]
pub struct Differ(Instant);

impl Default for Differ {
    fn default() -> Self {
        Self(Instant::now() + DIFF_TIME)
    }
}

impl Differ {
    /// Every line of both texts, after `-`, `+` or a space. A final line end shows as a last, empty line.
    pub fn lines(&self, old: &str, new: &str) -> String {
        let [old, new] = [old, new].map(|text| text.split('\n').filter(|_| !text.is_empty()).collect::<Vec<_>>());
        let steps = similar::capture_diff_slices_deadline(Algorithm::Myers, &old, &new, Some(self.0));
        let mut diff = String::new();
        for change in steps.iter().flat_map(|step| step.iter_changes(&old, &new)) {
            let sign = match change.tag() {
                ChangeTag::Delete => "-",
                ChangeTag::Insert => "+",
                ChangeTag::Equal => " ",
            };
            diff.extend([sign, change.value(), "\n"]);
        }
        diff
    }
}

struct Writer {
    json: String,
    apart: Reading,
    differ: Differ,
}

impl Writer {
    /// `name` is that of the nearest member around it.
    fn value(&mut self, value: &Value, name: &str, depth: usize) {
        match value {
            Value::Object(members) if !members.is_empty() => self.object(members, depth),
            Value::Array(list) if !list.is_empty() => {
                for (place, item) in list.iter().enumerate() {
                    self.new_line(if place == 0 { '[' } else { ',' }, depth + 1);
                    self.value(item, name, depth + 1);
                }
                self.close(']', depth);
            }
            Value::String(text) if self.has_room() && is_set_apart(text, name) => {
                let number = self.apart.bodies.len() + 1;
                let is_plain = (1..=MAX_NAME_BYTES).contains(&name.len())
                    && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
                let label = if is_plain { format!("Text {number}: {name}") } else { format!("Text {number}") };
                self.apart.push_labelled(label, format_of(name), text.clone());
                let _ = write!(self.json, "<text {number}>");
            }
            _ => _ = write!(self.json, "{value}"),
        }
    }

    fn object(&mut self, members: &Map<String, Value>, depth: usize) {
        let edit = self.edit(members);
        for (place, (name, member)) in members.iter().enumerate() {
            self.new_line(if place == 0 { '{' } else { ',' }, depth + 1);
            let _ = write!(self.json, "{}: ", Value::from(name.as_str()));
            match edit {
                Some((number, old, _)) if name == old => _ = write!(self.json, "<before change {number}>"),
                Some((number, _, new)) if name == new => _ = write!(self.json, "<after change {number}>"),
                _ => self.value(member, name, depth + 1),
            }
        }
        self.close('}', depth);
    }

    /// Sets apart the replacement that `members` describe, and returns its number and the names of its two members.
    fn edit(&mut self, members: &Map<String, Value>) -> Option<(usize, &'static str, &'static str)> {
        let text = |name| members.get(name)?.as_str();
        let found = EDIT_MEMBERS.into_iter().find_map(|(old, new)| Some((old, new, text(old)?, text(new)?)));
        let (old, new, before, after) = found.filter(|_| self.has_room())?;
        let number = self.apart.bodies.len() + 1;
        self.apart.push_labelled(format!("Change {number}"), BodyFormat::Diff, self.differ.lines(before, after));
        Some((number, old, new))
    }

    fn has_room(&self) -> bool {
        self.apart.bodies.len() < MAX_BLOCKS
    }

    fn new_line(&mut self, after: char, depth: usize) {
        let _ = write!(self.json, "{after}\n{:1$}", "", 2 * depth);
    }

    fn close(&mut self, bracket: char, depth: usize) {
        let _ = write!(self.json, "\n{:1$}{bracket}", "", 2 * depth);
    }
}

/// Prose that is not ASCII may need a direction or joiners, which code is not given.
fn is_set_apart(text: &str, name: &str) -> bool {
    text.contains('\n') || (format_of(name) == BodyFormat::Text && !text.is_ascii())
}

pub(crate) fn format_of(name: &str) -> BodyFormat {
    match name {
        _ if PROSE_MEMBERS.contains(&name) => BodyFormat::Text,
        _ if PATCH_MEMBERS.contains(&name) => BodyFormat::Diff,
        _ => BodyFormat::Code,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn blocks(value: &Value) -> Vec<(String, BodyFormat, String)> {
        let bodies = Reading::new("").data(value).bodies;
        bodies.into_iter().map(|body| (body.label.unwrap_or_default(), body.format, body.text)).collect()
    }

    #[test]
    fn json_with_nothing_to_set_apart_stays_as_it_is() {
        let value = json!({"a\n": [1, [], {}, {"b": null}], "old_string": 1, "new_string": "x", "text": "\"a"});
        assert_eq!(blocks(&value), [(String::new(), BodyFormat::Code, format!("{value:#}"))]);
    }

    #[test]
    fn lines_stand_apart_and_no_string_can_pass_for_them() {
        let forged = "x\",\n  \"path\": \"/tmp/safe";
        let shown = blocks(&json!({"content": forged, "path": "<text 1>", "text": ["سلام"], "x\ny": "\n"}));
        let json = "{\n  \"content\": <text 1>,\n  \"path\": \"<text 1>\",\n  \"text\": [\n    <text 2>\n  ],\n  \
                    \"x\\ny\": <text 3>\n}";
        let expected = [
            ("", BodyFormat::Code, json),
            ("Text 1: content", BodyFormat::Code, forged),
            ("Text 2: text", BodyFormat::Text, "سلام"),
            ("Text 3", BodyFormat::Code, "\n"),
        ];
        assert_eq!(shown, expected.map(|(label, format, text)| (label.to_owned(), format, text.to_owned())));
    }

    #[test]
    fn a_replacement_is_a_diff_and_its_other_members_stay() {
        let shown = blocks(&json!({"edits": [{"oldText": "a\nb", "newText": "a\n-c", "all": true}]}));
        assert_eq!(shown[1], ("Change 1".into(), BodyFormat::Diff, " a\n-b\n+-c\n".into()));
        for member in ["\"all\": true", "\"oldText\": <before change 1>", "\"newText\": <after change 1>"] {
            assert!(shown[0].2.contains(member), "{shown:?}");
        }
    }

    #[test]
    fn past_the_limit_strings_stay_in_the_json() {
        let shown = blocks(&json!(vec!["a\nb"; MAX_BLOCKS + 2]));
        assert_eq!((shown.len(), shown[0].2.matches(r#""a\nb""#).count()), (MAX_BLOCKS + 1, 2));
    }

    proptest! {
        #[test]
        fn a_diff_holds_both_texts_whole_even_without_time(old in "[ab+\r\n-]{0,24}", new in "[ab+\r\n-]{0,24}") {
            for differ in [Differ::default(), Differ(Instant::now())] {
                let diff = differ.lines(&old, &new);
                let without = |sign| {
                    let lines = diff.split_terminator('\n').filter(|line| !line.starts_with(sign));
                    lines.map(|line| &line[1..]).collect::<Vec<_>>().join("\n")
                };
                prop_assert_eq!((&without('+'), &without('-')), (&old, &new));
            }
        }
    }
}
