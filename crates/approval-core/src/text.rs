//! Showing an agent's text so that it cannot hide or fake anything.

use std::{borrow::Cow, fmt::Write};

/// Spells out control, direction-changing and invisible characters, as in `<U+202E>`. The result is one line.
///
/// ```
/// assert_eq!(approval_core::visible("pay\u{202e}321\n"), "pay<U+202E>321<U+000A>");
/// ```
pub fn visible(text: &str) -> Cow<'_, str> {
    if !text.chars().any(is_hidden) {
        return text.into();
    }
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if is_hidden(c) {
            let _ = write!(shown, "<U+{:04X}>", u32::from(c));
        } else {
            shown.push(c);
        }
    }
    shown.into()
}

/// Like [`visible`] for text of many lines: line ends (LF or CRLF) and tabs are kept.
pub fn visible_lines(text: &str) -> String {
    let line = |line: &str| line.split('\t').map(visible).collect::<Vec<_>>().join("\t");
    text.replace("\r\n", "\n").split('\n').map(line).collect::<Vec<_>>().join("\n")
}

/// Controls, line and paragraph separators, and Unicode's default-ignorable code points.
#[doc(hidden)]
pub fn is_hidden(c: char) -> bool {
    c.is_control()
        || matches!(c,
            '\u{ad}' | '\u{34f}' | '\u{61c}' | '\u{115f}'..='\u{1160}' | '\u{17b4}'..='\u{17b5}'
            | '\u{180b}'..='\u{180f}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{206f}'
            | '\u{3164}' | '\u{fe00}'..='\u{fe0f}' | '\u{feff}' | '\u{ffa0}' | '\u{fff0}'..='\u{fffb}'
            | '\u{1bca0}'..='\u{1bca3}' | '\u{1d173}'..='\u{1d17a}' | '\u{e0000}'..='\u{e0fff}')
}

/// Quotes a word for a command that a message tells its reader to run.
#[doc(hidden)]
pub fn shell_word(word: &str) -> Cow<'_, str> {
    let plain = |c: char| c.is_ascii_alphanumeric() || "_-.,:/@%+=".contains(c);
    if !word.is_empty() && word.chars().all(plain) {
        word.into()
    } else {
        format!("'{}'", word.replace('\'', r"'\''")).into()
    }
}

/// Whether `host` is this machine, the only place that anything is sent without TLS.
pub fn is_loopback(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost")
        || host.trim_matches(['[', ']']).parse::<std::net::IpAddr>().is_ok_and(|address| address.is_loopback())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_that_moves_the_cursor_or_hides_survives() {
        assert_eq!(visible("a\x1b[2K\r\u{9b}\u{200b}\u{e0041}é"), "a<U+001B>[2K<U+000D><U+009B><U+200B><U+E0041>é");
        assert_eq!(visible_lines("a\r\n\tb\rc\n"), "a\n\tb<U+000D>c\n");
    }

    #[test]
    fn a_quoted_word_stays_one_word() {
        assert_eq!(shell_word("task-1:a"), "task-1:a");
        assert_eq!(shell_word("a'; rm $x"), r"'a'\''; rm $x'");
    }
}
