//! Somebody else's text in a page. `maud` escapes markup; this spells out what would be invisible.

use std::{borrow::Cow, ops::Range};

use approval_core::{
    Timestamp,
    exposure::{self, Finding},
    visible, visible_lines,
};
use maud::{Markup, html};

/// A browser lays out only the pieces of a long text that are in sight.
const PIECE_BYTES: usize = 32 << 10;

/// One line, which cannot turn the direction of what is around it.
pub fn line(text: &str) -> Markup {
    html! { bdi { (visible(text)) } }
}

/// Any number of lines, with the findings marked. Its container must keep white space.
pub fn marked(text: &str, findings: &[Finding]) -> Markup {
    let marks = exposure::marks(text, findings);
    html! {
        @if text.len() <= PIECE_BYTES {
            (span(text, 0..text.len(), &marks))
        } @else {
            @for piece in pieces(text) { .piece { (span(text, piece, &marks)) } }
        }
    }
}

pub fn clipped(text: &str, chars: usize) -> Cow<'_, str> {
    text.char_indices().nth(chars).map_or(text.into(), |(end, _)| format!("{}…", &text[..end]).into())
}

/// In UTC, until the script puts it in the reader's own time.
pub fn time(at: Timestamp) -> Markup {
    let full = at.to_string();
    html! { time datetime=(full) { (full.get(..16).unwrap_or_default().replace('T', " ")) " UTC" } }
}

fn span(text: &str, within: Range<usize>, marks: &[Range<usize>]) -> Markup {
    let shown = |from: usize, to: usize| visible_lines(text.get(from..to).unwrap_or_default());
    let first = marks.partition_point(|mark| mark.end <= within.start);
    let (mut out, mut copied) = (String::new(), within.start);
    for mark in marks[first..].iter().take_while(|mark| mark.start < within.end) {
        let (start, end) = (mark.start.max(within.start), mark.end.min(within.end));
        out += &html! { (shown(copied, start)) mark { (shown(start, end)) } }.0;
        copied = end;
    }
    maud::PreEscaped(out + &html! { (shown(copied, within.end)) }.0)
}

/// They join up to `text` exactly, and end with a line where they can.
fn pieces(text: &str) -> impl Iterator<Item = Range<usize>> {
    let mut start = 0;
    std::iter::from_fn(move || {
        let rest = text.get(start..).filter(|rest| !rest.is_empty())?;
        let most = &rest[..rest.floor_char_boundary(PIECE_BYTES)];
        let length = most.rfind('\n').filter(|_| most.len() < rest.len()).map_or(most.len(), |end| end + 1);
        start += length;
        Some(start - length..start)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_text_loses_nothing_and_keeps_a_mark_that_crosses_pieces() {
        let text = format!("one\n{}\ntwo", "é".repeat(PIECE_BYTES));
        let mark = 4..text.len() - 4;
        let shown: Vec<_> = pieces(&text).map(|piece| span(&text, piece, std::slice::from_ref(&mark)).0).collect();
        assert_eq!(shown.len(), 4);
        assert_eq!(shown.concat().replace("</mark><mark>", ""), format!("one\n<mark>{}</mark>\ntwo", &text[mark]));
    }
}
