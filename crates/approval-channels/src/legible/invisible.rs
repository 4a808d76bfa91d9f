//! Which invisible characters a script or an emoji needs. Anywhere else they could only hide something.

use std::ops::Range;

use icu_properties::{
    CodePointMapData, CodePointSetData,
    props::{CanonicalCombiningClass, Emoji, EmojiModifier, ExtendedPictographic, JoiningType},
};

use super::{END_ISOLATE, LEFT_TO_RIGHT, OWN_DIRECTION, RIGHT_TO_LEFT, words::Kind};

const END_EMBEDDING: char = '\u{202c}';
const MAX_PAIR_DEPTH: usize = 4;
const NON_JOINER: char = '\u{200c}';
const JOINER: char = '\u{200d}';
const AS_TEXT: char = '\u{fe0e}';
const AS_EMOJI: char = '\u{fe0f}';
const KEYCAP: char = '\u{20e3}';
const RIGHT_TO_LEFT_MARKS: [char; 2] = ['\u{200f}', '\u{61c}'];
const BLACK_FLAG: char = '\u{1f3f4}';
/// England, Scotland and Wales. Any other tags after a flag are not drawn, and can carry a message.
const FLAG_TAGS: [&str; 3] = [
    "\u{e0067}\u{e0062}\u{e0065}\u{e006e}\u{e0067}\u{e007f}",
    "\u{e0067}\u{e0062}\u{e0073}\u{e0063}\u{e0074}\u{e007f}",
    "\u{e0067}\u{e0062}\u{e0077}\u{e006c}\u{e0073}\u{e007f}",
];

/// How many bytes are in place in a word of prose, from the invisible character at `at` on.
pub fn in_place(word: &str, at: usize, is_right_to_left: bool) -> usize {
    let (mut earlier, mut later) = (word[..at].chars().rev(), word[at..].chars());
    let Some(c) = later.next() else { return 0 };
    let (before, after) = (earlier.next().unwrap_or(' '), later.next().unwrap_or(' '));
    let is_needed = match c {
        AS_TEXT | AS_EMOJI => {
            CodePointSetData::new::<Emoji>().contains(before) && (!before.is_ascii() || after == KEYCAP)
        }
        JOINER if is_picture(after) => {
            let is_styled = before == AS_EMOJI || CodePointSetData::new::<EmojiModifier>().contains(before);
            is_picture(if is_styled { earlier.next().unwrap_or(' ') } else { before })
        }
        JOINER | NON_JOINER if is_virama(before) => earlier.next().is_some_and(|c| !c.is_ascii()),
        JOINER | NON_JOINER if is_virama(after) => before.is_alphabetic() && !before.is_ascii(),
        JOINER => joins(before) && (joins(after) || after == '.'),
        // Persian also puts it between a number or a Latin word and its ending.
        NON_JOINER => before.is_alphanumeric() && joins(after),
        // Amounts and dates are formatted with one. Within a word it could reorder digits.
        _ if RIGHT_TO_LEFT_MARKS.contains(&c) => is_right_to_left && (before == ' ' || after == ' '),
        _ if before == BLACK_FLAG => {
            return FLAG_TAGS.into_iter().find(|tags| word[at..].starts_with(tags)).map_or(0, str::len);
        }
        _ => false,
    };
    if is_needed { c.len_utf8() } else { 0 }
}

/// What stands in a shown text for either end of an isolate or an embedding. An override has no such signal.
pub fn signal(c: char) -> Option<char> {
    match c {
        LEFT_TO_RIGHT | '\u{202a}' => Some(LEFT_TO_RIGHT),
        RIGHT_TO_LEFT | '\u{202b}' => Some(RIGHT_TO_LEFT),
        OWN_DIRECTION => Some(OWN_DIRECTION),
        END_ISOLATE | END_EMBEDDING => Some(END_ISOLATE),
        _ => None,
    }
}

/// Whether every isolate and embedding of a line holds something and ends in it, and none cuts a number or an address.
pub fn pairs_are_in_place(line: &str, parts: &[(Range<usize>, Kind)]) -> bool {
    let is_cut = |c: char| c.is_numeric() || c.is_ascii_alphabetic();
    let (mut ends, mut is_empty) = (Vec::new(), false);
    for (part, kind) in parts {
        for (at, c) in line[part.clone()].char_indices() {
            let (before, after) = (&line[..part.start + at], &line[part.start + at + c.len_utf8()..]);
            let fits = match signal(c) {
                None => {
                    is_empty &= !c.is_alphanumeric();
                    continue;
                }
                Some(END_ISOLATE) => ends.pop() == Some(c) && !is_empty && !after.starts_with(is_cut),
                Some(signal) => {
                    ends.push(if signal == c { END_ISOLATE } else { END_EMBEDDING });
                    is_empty = true;
                    let touches = |c| is_cut(c) || c == END_ISOLATE || c == END_EMBEDDING;
                    ends.len() <= MAX_PAIR_DEPTH && !before.ends_with(touches)
                }
            };
            if !fits || *kind != Kind::Plain {
                return false;
            }
        }
    }
    ends.is_empty()
}

fn is_picture(c: char) -> bool {
    CodePointSetData::new::<ExtendedPictographic>().contains(c)
}

/// The sign with which Indic scripts bind consonants.
fn is_virama(c: char) -> bool {
    CodePointMapData::<CanonicalCombiningClass>::new().get(c) == CanonicalCombiningClass::Virama
}

/// Whether it is a letter of a script, such as Arabic, whose letters join.
fn joins(c: char) -> bool {
    let kind = CodePointMapData::<JoiningType>::new().get(c);
    [JoiningType::DualJoining, JoiningType::RightJoining, JoiningType::LeftJoining].contains(&kind)
}
