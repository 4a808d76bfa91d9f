//! Which white space of a diff is part of the change.

use std::collections::HashSet;

/// Whether the old and the new text both end their lines in CRLF, so that no line end is a change.
pub fn keeps_crlf(diff: &str) -> bool {
    let [old, new] = ['-', '+'].map(|sign| {
        let lines = diff.split_terminator('\n').filter(|line| line.starts_with([sign, ' ']));
        lines.map(|line| line.ends_with('\r')).collect::<Vec<_>>()
    });
    // An excerpt may stop before its last line ends.
    let is_crlf = |ends: &[bool]| ends.iter().rev().skip(1).all(|&has_cr| has_cr);
    old.contains(&true) && is_crlf(&old) && is_crlf(&new) && (new.is_empty() || new.last() == old.last())
}

/// The changed lines that have no white space but spaces, by their sign and their other characters.
#[derive(Default)]
pub struct Spaced(HashSet<(bool, String)>);

impl Spaced {
    pub fn of(diff: &str) -> Self {
        let lines = diff.lines().filter(|line| !line.contains(is_other_space));
        Self(lines.filter_map(|line| Some((line.starts_with('+'), squeezed(line)?))).collect())
    }

    /// Whether `line` has tabs or the like, and the other side has the same line without them.
    pub fn has_twin_of(&self, line: &str) -> bool {
        line.contains(is_other_space) && squeezed(line).is_some_and(|it| self.0.contains(&(line.starts_with('-'), it)))
    }
}

pub fn is_other_space(c: char) -> bool {
    c != ' ' && c.is_whitespace()
}

fn squeezed(line: &str) -> Option<String> {
    Some(line.strip_prefix(['+', '-'])?.split_whitespace().collect())
}
