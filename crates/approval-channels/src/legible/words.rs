//! A line of prose: which way it runs, and which of its parts are addresses or commands.

use std::ops::Range;

use approval_core::is_hidden;
use icu_properties::{CodePointMapData, props::BidiClass};

const OPENING: &str = "([\"'«“\u{2066}\u{2067}\u{2068}\u{202a}\u{202b}";
const CLOSING: &str = ")]\"'»”.,;:!?،؛؟\u{2069}\u{202c}";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Plain,
    /// It may be a domain, or a sentence's end without its space. It keeps its direction, and hides nothing.
    Dotted,
    /// An address, a URL, a path or a command.
    Exact,
}

/// The parts of `line`, which join up to it: words, what is between them, and commands in backticks or after `$ `.
pub fn parts(line: &str) -> Vec<(Range<usize>, Kind)> {
    if line.trim_start().starts_with("$ ") {
        return vec![(0..line.len(), Kind::Exact)];
    }
    let (mut parts, mut at) = (Vec::new(), 0);
    while let Some(first) = line[at..].chars().next() {
        let (rest, after) = (&line[at..], at + first.len_utf8());
        let quoted = rest.strip_prefix('`').and_then(|command| command.find('`'));
        let (end, kind) = match quoted {
            Some(length) => (after + length + 1, Kind::Exact),
            _ if is_space(first) || first == '`' || OPENING.contains(first) => (after, Kind::Plain),
            _ => {
                let word = rest.split(|c| is_space(c) || c == '`').next().unwrap_or(rest);
                match (word.trim_end_matches(|c| CLOSING.contains(c)), kind_of(word)) {
                    (_, Kind::Plain) => (at + word.len(), Kind::Plain),
                    (bare, kind) => (at + bare.len(), kind),
                }
            }
        };
        parts.push((at..end, kind));
        at = end;
    }
    parts
}

/// Most words decide, since a sentence may well start with a foreign name. The first word has more of a say.
pub fn runs_right_to_left<'a>(words: impl Iterator<Item = &'a str>) -> bool {
    let directions: Vec<_> =
        words.filter_map(|word| word.chars().find(|&c| c.is_alphabetic() && !is_hidden(c))).map(turns).collect();
    let count = directions.iter().filter(|&&is_right_to_left| is_right_to_left).count();
    if directions.first() == Some(&true) { 4 * count >= directions.len() } else { 2 * count > directions.len() }
}

/// Whether it can make its neighbours change places.
pub fn turns(c: char) -> bool {
    let turning = [BidiClass::RightToLeft, BidiClass::ArabicLetter, BidiClass::ArabicNumber];
    !c.is_ascii() && !is_hidden(c) && turning.contains(&class(c))
}

/// Such as a vowel sign, which belongs to the letter before it.
pub fn is_combining(c: char) -> bool {
    !is_hidden(c) && class(c) == BidiClass::NonspacingMark
}

fn class(c: char) -> BidiClass {
    CodePointMapData::<BidiClass>::new().get(c)
}

fn is_space(c: char) -> bool {
    c == '\t' || (c.is_whitespace() && !is_hidden(c))
}

fn kind_of(word: &str) -> Kind {
    let seen: Vec<_> = word.chars().filter(|&c| !is_hidden(c)).collect();
    let ends_a_label = |c: char| c.is_alphanumeric() || is_combining(c);
    let is_dotted = seen.windows(3).any(|three| ends_a_label(three[0]) && three[1] == '.' && three[2].is_alphabetic());
    let is_path = word.contains(['/', '\\']);
    let is_latin = seen.iter().any(char::is_ascii_alphabetic);
    if word.contains('@') || word.starts_with('/') || (is_latin && (is_dotted || is_path)) {
        Kind::Exact
    } else if is_dotted || is_path {
        Kind::Dotted
    } else {
        Kind::Plain
    }
}
