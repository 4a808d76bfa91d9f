//! The words of a search, and when a text has one.

use std::ops::RangeInclusive;

use approval_core::is_hidden;
use unicode_normalization::UnicodeNormalization;

/// Those of Latin, Greek and Cyrillic. In other scripts a mark is often a vowel.
const ACCENTS: RangeInclusive<char> = '\u{300}'..='\u{36f}';
const AROUND_AN_ADDRESS: [char; 12] = ['<', '>', '(', ')', '"', '\'', ',', ';', ':', '.', '،', '؛'];

/// An address may be pasted with a name and punctuation, which no fact holds.
pub(super) fn words(typed: &str) -> Vec<String> {
    let typed = folded(typed);
    let unnamed = typed.split_inclusive('>').map(|part| {
        let bracketed = part.strip_suffix('>').and_then(|part| part.rsplit_once('<'));
        bracketed.map(|(_, inside)| inside).filter(|inside| inside.contains('@')).unwrap_or(part)
    });
    let words = unnamed.flat_map(str::split_whitespace).map(|word| match word.contains('@') {
        true => word.trim_matches(AROUND_AN_ADDRESS).trim_start_matches("mailto:"),
        false => word.trim_matches([',', ';']),
    });
    words.filter(|word| !word.is_empty()).map(Into::into).collect()
}

/// Without case, accents and invisible characters. Letter by letter, so that a part of a word folds as in the whole.
pub(super) fn folded(text: &str) -> String {
    let letters = text.nfd().filter(|&c| c.is_whitespace() || !(is_hidden(c) || ACCENTS.contains(&c)));
    let one_form = |c| match c {
        'ς' => 'σ',
        'ı' => 'i',
        _ => c,
    };
    letters.flat_map(char::to_lowercase).map(one_form).collect()
}

/// `text` is [`folded`]. An address matches whole, since joann@example.org and ann@example.org.uk are not Ann.
pub(super) fn has(text: &str, word: &str) -> bool {
    let starts_whole = mailboxes(word).next().is_some() && word.starts_with(is_in_mailbox);
    let ends_whole = word.rsplit_once('@').is_some_and(|(_, domain)| {
        domain.contains('.') && domain.ends_with(char::is_alphabetic) && domain.chars().all(is_in_mailbox)
    });
    text.match_indices(word).any(|(start, _)| {
        let rest = &text[start + word.len()..];
        let goes_on = rest.strip_prefix('.').unwrap_or(rest).starts_with(is_in_label);
        !(starts_whole && text[..start].ends_with(is_in_mailbox) || ends_whole && goes_on)
    })
}

/// What stands before the `@` of each address.
pub(super) fn mailboxes(text: &str) -> impl Iterator<Item = &str> {
    let before = text.match_indices('@').filter_map(|(at, _)| text[..at].rsplit(|c| !is_in_mailbox(c)).next());
    before.filter(|mailbox| !mailbox.is_empty())
}

fn is_in_mailbox(c: char) -> bool {
    c.is_alphanumeric() || "._%+-".contains(c)
}

fn is_in_label(c: char) -> bool {
    c.is_alphanumeric() || c == '-'
}
