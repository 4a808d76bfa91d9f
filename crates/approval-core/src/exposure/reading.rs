//! Reads text as a model does: blind to case, line breaks and invisible characters.

use std::{collections::BTreeSet, ops::Range};

use crate::text::is_hidden;

const RUN_CHARS: usize = 40;
const RUN_WORDS: usize = 8;
const BASE: u64 = 0x9e37_79b9_7f4a_7c15;

/// `text` in one case, without invisible characters, and with one space for each stretch of whitespace.
pub(super) fn folded(text: &str) -> String {
    let mut kept = String::with_capacity(text.len());
    fold(text, |c, _| kept.push(c));
    kept
}

/// Calls `each` with every character of [`folded`] and the bytes of `text` that it came from.
fn fold(text: &str, mut each: impl FnMut(char, Range<usize>)) {
    let mut after_space = true;
    for (at, c) in text.char_indices() {
        let span = at..at + c.len_utf8();
        if c.is_ascii_graphic() {
            after_space = false;
            each(c.to_ascii_lowercase(), span);
        } else if c.is_whitespace() {
            if !std::mem::replace(&mut after_space, true) {
                each(' ', span);
            }
        } else if !is_hidden(c) {
            after_space = false;
            // The trip through upper case joins the forms that lower case keeps apart: ß and ss, ς and σ.
            let forms = c.to_lowercase().flat_map(char::to_uppercase).flat_map(char::to_lowercase);
            forms.for_each(|c| each(c, span.clone()));
        }
    }
}

/// The ASCII that `text` spells in Unicode's tag characters, which a model reads and a person does not see.
pub(super) fn smuggled(text: &str) -> String {
    let ascii = |c: char| u8::try_from(u32::from(c).checked_sub(0xe0000)?).ok().filter(u8::is_ascii);
    text.chars().filter_map(ascii).map(char::from).collect()
}

/// Calls `each` with the hash and the place of every stretch of 40 characters and of 8 words, as each one ends.
/// Words are compared by their letters and digits, so quoting or other punctuation changes nothing.
pub(super) fn windows(text: &str, mut each: impl FnMut(u64, Range<usize>)) {
    let (mut chars, mut words) = (Rolling::<RUN_CHARS>::new(), Rolling::<RUN_WORDS>::new());
    let mut word: Option<(u64, Range<usize>)> = None;
    let mut end_word = |word: Option<_>| word.and_then(|(hash, span)| words.push(hash, span));
    fold(text, |c, span| {
        if c == ' ' {
            end_word(word.take()).into_iter().for_each(|(hash, span)| each(hash, span));
        } else if c.is_alphanumeric() {
            let (hash, start) = word.take().map_or((0, span.start), |(hash, span)| (hash, span.start));
            word = Some((mixed(hash ^ u64::from(c)), start..span.end));
        }
        if let Some((hash, span)) = chars.push(mixed(c.into()), span) {
            each(hash, span);
        }
    });
    end_word(word).into_iter().for_each(|(hash, span)| each(hash, span));
}

/// A polynomial hash of the last `N` units. It need not resist collisions: one makes a false finding, or counts as
/// the text itself would have, had its author put that on the page.
struct Rolling<const N: usize> {
    units: [(u64, usize); N],
    pushed: usize,
    hash: u64,
}

impl<const N: usize> Rolling<N> {
    const OLDEST_WEIGHT: u64 = BASE.wrapping_pow(N as u32);

    fn new() -> Self {
        Self { units: [(0, 0); N], pushed: 0, hash: 0 }
    }

    fn push(&mut self, unit: u64, span: Range<usize>) -> Option<(u64, Range<usize>)> {
        let (oldest, _) = std::mem::replace(&mut self.units[self.pushed % N], (unit, span.start));
        self.pushed += 1;
        self.hash =
            self.hash.wrapping_mul(BASE).wrapping_add(unit).wrapping_sub(oldest.wrapping_mul(Self::OLDEST_WEIGHT));
        (self.pushed >= N).then(|| (self.hash, self.units[self.pushed % N].1..span.end))
    }
}

fn mixed(unit: u64) -> u64 {
    let product = unit.wrapping_mul(0xd6e8_feb8_6659_fd93);
    product ^ (product >> 29)
}

/// Every address that a reader could take from `text`, folded. An invisible or non-ASCII character beside one may be
/// part of it or may end it, so each way is kept.
pub(super) fn addresses_read(text: &str) -> BTreeSet<String> {
    let alphabets: [fn(char) -> bool; 4] = [
        |c| c.is_alphanumeric() || is_invisible(c),
        |c| c.is_ascii_alphanumeric() || is_invisible(c),
        |c| c.is_alphanumeric(),
        |c| c.is_ascii_alphanumeric(),
    ];
    alphabets.into_iter().flat_map(|alphabet| addresses_of(text, alphabet)).map(folded).collect()
}

/// The addresses in a recipient field, as they stand.
pub(super) fn addresses(text: &str) -> impl Iterator<Item = &str> {
    addresses_of(text, |c| c.is_alphanumeric() || is_invisible(c))
}

/// One side of the `@` may be empty, as in a handle, a quoted local part or a domain literal.
fn addresses_of(text: &str, alphabet: fn(char) -> bool) -> impl Iterator<Item = &str> {
    let is_edge = |c: char| !c.is_alphanumeric() || is_hidden(c);
    text.match_indices('@').filter_map(move |(at, _)| {
        let (before, after) = (&text[..at], &text[at + 1..]);
        let local = before.rsplit(|c| !alphabet(c) && !"._%+-'".contains(c)).next()?.trim_start_matches(is_edge);
        let domain = after.split(|c| !alphabet(c) && !".-".contains(c)).next()?.trim_end_matches(is_edge);
        Some(&text[at - local.len()..at + 1 + domain.len()]).filter(|&address| address != "@")
    })
}

fn is_invisible(c: char) -> bool {
    is_hidden(c) && !c.is_whitespace()
}
