//! Somebody else's text, so that it reads as its language does and hides nothing. Every channel draws this.

mod invisible;
mod spacing;
#[cfg(test)]
pub(crate) mod tests;
mod words;

use std::{fmt::Write, ops::Range};

use approval_core::{
    BodyFormat, Field, Reading,
    exposure::{self, Finding},
    is_hidden,
};
use spacing::Spaced;
use words::Kind;

use crate::enclosure::{self, Preview};

const MAX_GROWTH: usize = 24 << 20;

// These signals stand in a shown text. Where the text itself held one, it has been spelt out.
pub const MARK: char = '\x02';
pub const END_MARK: char = '\x03';
pub const LEFT_TO_RIGHT: char = '\u{2066}';
pub const RIGHT_TO_LEFT: char = '\u{2067}';
pub const OWN_DIRECTION: char = '\u{2068}';
pub const END_ISOLATE: char = '\u{2069}';
pub const ISOLATES: [char; 4] = [LEFT_TO_RIGHT, RIGHT_TO_LEFT, OWN_DIRECTION, END_ISOLATE];

/// `text` with the findings marked, Unicode's isolates around what has a direction of its own, and invisible
/// characters spelt out as in `<U+202E>`. Prose keeps those that it needs; all else keeps only line ends and tabs.
/// A shell does not take CRLF for a line end, so neither does code, nor any text after a backslash.
pub fn shown(text: &str, format: BodyFormat, findings: &[Finding]) -> String {
    let mut marks = exposure::marks(text, findings);
    if format == BodyFormat::Diff && !findings.is_empty() {
        marks.extend(['-', '+'].into_iter().flat_map(|left_out| marks_in_one_side(text, left_out, findings)));
        marks.sort_by_key(|mark| mark.start);
    }
    let mut writer = Writer { text, marks: &marks, is_marked: false, out: String::with_capacity(text.len()) };
    let is_diff = format == BodyFormat::Diff;
    let hides_cr = matches!(format, BodyFormat::Text | BodyFormat::Html) || (is_diff && spacing::keeps_crlf(text));
    let spaced = if is_diff { Spaced::of(text) } else { Spaced::default() };
    let (mut start, mut is_fenced) = (0, false);
    for whole in text.split_inclusive('\n') {
        let line = whole.strip_suffix("\r\n").filter(|line| hides_cr && !line.ends_with('\\'));
        let line = line.or(whole.strip_suffix('\n')).unwrap_or(whole);
        is_fenced ^= line.trim_start().starts_with("```");
        if format == BodyFormat::Text && !is_fenced && !line.is_ascii() {
            writer.prose(start, line);
        } else if is_diff && line.starts_with(['+', '-']) {
            let (end, has_twin) = (start + line.trim_end().len(), spaced.has_twin_of(line));
            writer.exact(start..start + line.len(), |at, c| at >= end || (has_twin && spacing::is_other_space(c)));
        } else {
            writer.exact(start..start + line.len(), |_, _| false);
        }
        start += whole.len();
        if whole.ends_with('\n') {
            writer.put(start - 1, '\n');
        }
    }
    writer.mark(text.len());
    writer.out
}

pub fn format_of(field: &Field) -> BodyFormat {
    if field.prose { BodyFormat::Text } else { BodyFormat::Code }
}

/// `+`, `-` or a space, for a line of a diff.
pub fn sign(line: &str) -> char {
    line.trim_start_matches([MARK, END_MARK]).chars().next().filter(|c| "+-".contains(*c)).unwrap_or(' ')
}

/// Whether a server can afford to draw all of it. Spelt out and escaped, a text can take fourteen times its size.
pub fn is_drawable(reading: &Reading) -> bool {
    let texts = reading.fields.iter().map(|field| &field.value).chain(reading.bodies.iter().map(|body| &body.text));
    let files = reading.files.iter().map(|file| match enclosure::preview(file) {
        Preview::Text { text, .. } => growth(&text),
        _ => 0,
    });
    texts.map(|text| growth(text)).chain(files).sum::<usize>() <= MAX_GROWTH
}

/// About how many bytes escapes and isolates add to `text` in a page.
fn growth(text: &str) -> usize {
    let (mut added, mut was_turned) = (0, false);
    for c in text.chars() {
        let is_turned = !c.is_ascii() && words::turns(c);
        added += match c {
            '&' | '<' | '>' => 4,
            ' '..='~' | '\n' | '\r' => 0,
            _ if is_spelt(c) => 14,
            _ if is_turned && !was_turned => 11,
            _ => 0,
        };
        was_turned = is_turned;
    }
    added
}

/// Whether a card spells out any character of it.
pub fn hides_characters(reading: &Reading) -> bool {
    let fields = reading.fields.iter().map(|field| (format_of(field), &*field.value));
    let bodies = reading.bodies.iter().map(|body| (body.format, &*body.text));
    let mut files = reading.files.iter().filter_map(|file| match enclosure::preview(file) {
        Preview::Text { format, text, .. } => Some((format, text)),
        _ => None,
    });
    let spelt = |text: &str| text.matches("<U+").count();
    let hides = |format, text: &str| spelt(&shown(text, format, &[])) > spelt(text);
    fields.chain(bodies).any(|(format, text)| hides(format, text)) || files.any(|(format, text)| hides(format, &text))
}

/// A finding that spans lines is whole only in the old or the new text, without the signs.
fn marks_in_one_side(diff: &str, left_out: char, findings: &[Finding]) -> Vec<Range<usize>> {
    let (mut side, mut lines, mut end) = (String::new(), Vec::new(), 0);
    for line in diff.split_inclusive('\n') {
        end += line.len();
        if let Some(text) = line.strip_prefix(['+', '-', ' ']).filter(|_| !line.starts_with(left_out)) {
            lines.push((side.len()..side.len() + text.len(), end - text.len() - side.len()));
            side += text;
        }
    }
    let mut marks = Vec::new();
    for mark in exposure::marks(&side, findings) {
        let reached = lines[lines.partition_point(|(line, _)| line.end <= mark.start)..].iter();
        for (line, shift) in reached.take_while(|(line, _)| line.start < mark.end) {
            marks.push(mark.start.max(line.start) + shift..mark.end.min(line.end) + shift);
        }
    }
    marks
}

struct Writer<'a> {
    text: &'a str,
    /// Those that have not ended, by their start.
    marks: &'a [Range<usize>],
    is_marked: bool,
    out: String,
}

impl Writer<'_> {
    fn prose(&mut self, start: usize, line: &str) {
        let (parts, is_mixed) = (words::parts(line), line.chars().any(words::turns));
        let plain = parts.iter().filter(|(_, kind)| *kind != Kind::Exact).map(|(part, _)| &line[part.clone()]);
        let is_right_to_left = is_mixed && words::runs_right_to_left(plain);
        let keeps_pairs = is_right_to_left && invisible::pairs_are_in_place(line, &parts);
        self.isolate(is_right_to_left.then_some(RIGHT_TO_LEFT), |writer| {
            for (part, kind) in parts {
                let (word, start) = (&line[part.clone()], start + part.start);
                if kind == Kind::Exact {
                    writer.isolate(is_mixed.then_some(LEFT_TO_RIGHT), |writer| {
                        writer.exact(start..start + word.len(), |_, _| false)
                    });
                    continue;
                }
                let mut kept_until = 0;
                for (at, c) in word.char_indices() {
                    if kind == Kind::Plain && at >= kept_until && is_hidden(c) {
                        kept_until = at + invisible::in_place(word, at, is_right_to_left);
                    }
                    if let Some(signal) = invisible::signal(c).filter(|_| keeps_pairs) {
                        writer.out.push(signal);
                    } else if at < kept_until || !is_spelt(c) {
                        writer.put(start + at, c);
                    } else {
                        writer.isolate(is_mixed.then_some(LEFT_TO_RIGHT), |writer| writer.spell(start + at, c));
                    }
                }
            }
        });
    }

    /// Each right-to-left word is isolated, or `cp א ב` would show its arguments the other way round.
    fn exact(&mut self, part: Range<usize>, also_spells: impl Fn(usize, char) -> bool) {
        let mut is_isolated = false;
        for (at, c) in self.text[part.clone()].char_indices() {
            if is_isolated != (words::turns(c) || (is_isolated && words::is_combining(c))) {
                self.out.push(if is_isolated { END_ISOLATE } else { OWN_DIRECTION });
                is_isolated = !is_isolated;
            }
            let at = part.start + at;
            if is_spelt(c) || also_spells(at, c) { self.spell(at, c) } else { self.put(at, c) }
        }
        self.out.extend(is_isolated.then_some(END_ISOLATE));
    }

    fn isolate(&mut self, signal: Option<char>, write: impl FnOnce(&mut Self)) {
        self.out.extend(signal);
        write(self);
        self.out.extend(signal.map(|_| END_ISOLATE));
    }

    fn put(&mut self, at: usize, c: char) {
        self.mark(at);
        self.out.push(c);
    }

    fn spell(&mut self, at: usize, c: char) {
        self.mark(at);
        let _ = write!(self.out, "<U+{:04X}>", u32::from(c));
    }

    /// Opens or ends a mark before the character at `at`.
    fn mark(&mut self, at: usize) {
        while self.marks.first().is_some_and(|mark| mark.end <= at) {
            self.marks = &self.marks[1..];
        }
        if self.is_marked != self.marks.first().is_some_and(|mark| mark.start <= at) {
            self.out.push(if self.is_marked { END_MARK } else { MARK });
            self.is_marked = !self.is_marked;
        }
    }
}

fn is_spelt(c: char) -> bool {
    c != '\t' && is_hidden(c)
}
