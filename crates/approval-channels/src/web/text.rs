//! Somebody else's text in a page. `maud` escapes markup; this spells out what would be invisible.

use std::{borrow::Cow, fmt::Write};

use approval_core::{BodyFormat, Timestamp, exposure::Finding, visible};
use maud::{Escaper, Markup, PreEscaped, html};

use crate::legible::{self, END_ISOLATE, END_MARK, LEFT_TO_RIGHT, MARK, OWN_DIRECTION, RIGHT_TO_LEFT};

/// A browser lays out only the pieces of a long text that are in sight.
const PIECE_BYTES: usize = 32 << 10;

/// One line, which cannot turn the direction of what is around it.
pub fn line(text: &str) -> Markup {
    html! { bdi { (visible(text)) } }
}

/// Any number of lines of code, with the findings marked. Its container must keep white space.
pub fn marked(text: &str, findings: &[Finding]) -> Markup {
    set(text, BodyFormat::Code, findings)
}

/// Like [`marked`], for a human language.
pub fn prose(text: &str, findings: &[Finding]) -> Markup {
    set(text, BodyFormat::Text, findings)
}

pub fn set(text: &str, format: BodyFormat, findings: &[Finding]) -> Markup {
    let (shown, mut tags) = (legible::shown(text, format, findings), Tags::default());
    let mut draw = |piece| if format == BodyFormat::Diff { tags.diff(piece) } else { tags.draw(piece) };
    html! {
        @if shown.len() <= PIECE_BYTES {
            (draw(&shown))
        } @else {
            @for piece in pieces(&shown) { .piece { (draw(piece)) } }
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

/// What is open in a [shown](legible::shown) text. Each part of it is drawn as elements that nest and are closed.
#[derive(Default)]
struct Tags {
    isolates: Vec<&'static str>,
    is_marked: bool,
    /// The first character of a diff's line, until that line ends.
    sign: Option<char>,
}

impl Tags {
    fn draw(&mut self, part: &str) -> Markup {
        let mut out = self.isolates.concat();
        let signals = [MARK, END_MARK, LEFT_TO_RIGHT, RIGHT_TO_LEFT, OWN_DIRECTION, END_ISOLATE];
        for run in part.split_inclusive(signals) {
            let text = run.trim_end_matches(signals);
            let (open, close) = if self.is_marked && !text.is_empty() { ("<mark>", "</mark>") } else { ("", "") };
            out += open;
            let _ = Escaper::new(&mut out).write_str(text);
            out += close;
            match run.chars().next_back() {
                Some(signal @ (MARK | END_MARK)) => self.is_marked = signal == MARK,
                Some(LEFT_TO_RIGHT) => out += self.open(r#"<bdi dir="ltr">"#),
                Some(RIGHT_TO_LEFT) => out += self.open(r#"<bdi dir="rtl">"#),
                Some(OWN_DIRECTION) => out += self.open("<bdi>"),
                Some(END_ISOLATE) => out.extend(self.isolates.pop().map(|_| "</bdi>")),
                _ => {}
            }
        }
        PreEscaped(out + &"</bdi>".repeat(self.isolates.len()))
    }

    fn open(&mut self, tag: &'static str) -> &'static str {
        self.isolates.push(tag);
        tag
    }

    /// Neighbouring lines of one sign share an element, whose colour a wrapped line cannot leave.
    fn diff(&mut self, part: &str) -> Markup {
        let mut stretches: Vec<(char, String)> = Vec::new();
        for line in part.split_inclusive('\n') {
            let sign = self.sign.unwrap_or_else(|| legible::sign(line));
            self.sign = Some(sign).filter(|_| !line.ends_with('\n'));
            match stretches.last_mut() {
                Some((last, lines)) if *last == sign => *lines += line,
                _ => stretches.push((sign, line.into())),
            }
        }
        html! {
            @for (sign, lines) in stretches {
                @let lines = self.draw(&lines);
                @match sign { '+' => ins { (lines) }, '-' => del { (lines) }, _ => span { (lines) } }
            }
        }
    }
}

/// They join up to `text` exactly, and end with a line where they can.
fn pieces(mut rest: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let most = &rest[..rest.floor_char_boundary(PIECE_BYTES)];
        let length = most.rfind('\n').filter(|_| most.len() < rest.len()).map_or(most.len(), |end| end + 1);
        let piece;
        (piece, rest) = rest.split_at(length);
        Some(piece).filter(|piece| !piece.is_empty())
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::legible::tests::finding;

    #[test]
    fn a_long_text_loses_nothing_and_keeps_a_mark_and_a_direction_that_cross_pieces() {
        let long = "ש".repeat(PIECE_BYTES);
        let drawn = prose(&format!("one\n{long}\ntwo"), &[finding(&long)]).0;
        assert_eq!(drawn.matches("piece").count(), 4);
        let joined =
            drawn.replace(r#"</div><div class="piece">"#, "").replace(r#"</mark></bdi><bdi dir="rtl"><mark>"#, "");
        assert!(joined == format!("<div class=\"piece\">one\n<bdi dir=\"rtl\"><mark>{long}</mark></bdi>\ntwo</div>"));
    }

    #[test]
    fn a_diff_keeps_its_markup_as_text_and_a_long_line_keeps_its_sign() {
        let drawn = set(" a\n-<b>\n+c\n+d\n", BodyFormat::Diff, &[]).0;
        assert_eq!(drawn, "<span> a\n</span><del>-&lt;b&gt;\n</del><ins>+c\n+d\n</ins>");
        let drawn = set(&format!("+{}", "-".repeat(PIECE_BYTES)), BodyFormat::Diff, &[]).0;
        assert_eq!((drawn.matches("<ins>").count(), drawn.contains("<del>")), (2, false));
    }
}
