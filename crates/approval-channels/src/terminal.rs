//! A card as text. Whatever an agent wrote stands behind a gutter, so it cannot pass for the gate's own lines.

use std::{fmt::Write, ops::Range};

use approval_core::{Reading, Scope, exposure, log::Record, visible, visible_lines};
use console::Style;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::card::{CLAIMS, Card, NO_CONTENT};

const GUTTER: &str = "│ ";
const MAX_LABEL_WIDTH: usize = 14;

/// What the text is drawn on.
#[derive(Debug, Clone, Copy, Default)]
pub struct Screen {
    /// Lines are broken here, since a line that the terminal broke would lack its gutter.
    pub columns: Option<usize>,
    pub color: bool,
}

impl Screen {
    /// The content first and whole, then the agent's claims, then what the gate worked out.
    pub fn card(self, card: &Card) -> String {
        let (view, action, mut out) = (&card.view, &card.view.action, String::new());
        let heading = format!("{} from {}", visible(card.title()), visible(action.requester.as_str()));
        let state = match &card.status {
            status if status.is_running => "running".into(),
            status if status.standing.is_some() || view.is_stale || action.replaced_by.is_some() => {
                status.label.to_lowercase()
            }
            _ => action.state.to_string(),
        };
        let about = format!("{} · {} · {state}", card.name(), action.class);
        let _ =
            writeln!(out, "{}  {}", self.paint(Style::new().bold(), &heading), self.paint(Style::new().dim(), &about));
        match &view.reading {
            Some(reading) => self.reading(&mut out, reading, &view.findings),
            None => self.warning(&mut out, NO_CONTENT),
        }
        card.warnings.iter().for_each(|warning| self.warning(&mut out, warning));
        self.section(&mut out, CLAIMS, &card.claims);
        let note = card.status.note.clone().map(|note| ("Note", note));
        let answers =
            card.status.answers.iter().map(|step| ("Earlier", format!("{}, {}", step.words(), step.record.ts())));
        self.section(&mut out, "The gate", &card.facts.iter().cloned().chain(answers).chain(note).collect::<Vec<_>>());
        card.why_not().inspect(|why| self.warning(&mut out, why));
        out
    }

    /// The names, hashes and history behind a request, and its payload exactly.
    pub fn details(self, card: &Card) -> String {
        let (action, mut rows, mut out) = (&card.view.action, card.details(), String::new());
        let counts = |record: &Record| if action.inert.contains(&record.seq()) { "  (counts for nothing)" } else { "" };
        rows.extend(action.records.iter().map(|record| {
            (
                "Record",
                format!("{} {} {} by {}{}", record.seq(), record.ts(), record.kind(), record.actor(), counts(record)),
            )
        }));
        self.section(&mut out, "Details", &rows);
        if let Some(payload) = &card.view.payload {
            out.push('\n');
            self.block(&mut out, "", &format!("{:#}", payload.value()), &[]);
        }
        out
    }

    /// What a standing approval covers.
    pub fn scope(self, scope: &Scope) -> String {
        let (sentences, target) = scope.words();
        format!("{}\n{}", visible_lines(&sentences), target.map(|target| self.quoted(&target)).unwrap_or_default())
    }

    /// Any text that somebody else may have written.
    pub fn quoted(self, text: &str) -> String {
        let mut out = String::new();
        self.block(&mut out, "", text, &[]);
        out
    }

    fn reading(self, out: &mut String, reading: &Reading, findings: &[exposure::Finding]) {
        let rows: Vec<_> = reading.fields.iter().map(|field| (field.label.as_str(), field.value.clone())).collect();
        self.rows(out, &rows, findings);
        for (n, body) in reading.bodies.iter().enumerate() {
            if n > 0 || !rows.is_empty() {
                self.block(out, "", "", &[]);
            }
            self.block(out, "", &body.text, &exposure::marks(&body.text, findings));
        }
    }

    fn section(self, out: &mut String, heading: &str, rows: &[(&str, String)]) {
        if !rows.is_empty() {
            let _ = writeln!(out, "\n{}", self.paint(Style::new().bold(), heading));
            self.rows(out, rows, &[]);
        }
    }

    fn rows(self, out: &mut String, rows: &[(&str, String)], findings: &[exposure::Finding]) {
        let width = rows.iter().map(|(label, _)| visible(label).width()).max().unwrap_or(0).min(MAX_LABEL_WIDTH);
        for (label, value) in rows {
            self.block(out, &format!("{:width$}  ", visible(label)), value, &exposure::marks(value, findings));
        }
    }

    fn warning(self, out: &mut String, text: &str) {
        let _ = writeln!(out, "{}", self.paint(Style::new().yellow().bold(), &format!("! {}", visible(text))));
    }

    /// `text` behind the gutter, with `label` before its first line and `marks` set off.
    fn block(self, out: &mut String, label: &str, text: &str, marks: &[Range<usize>]) {
        let (open, close) = if self.color { ("\x1b[7m⟦", "⟧\x1b[27m") } else { ("⟦", "⟧") };
        let (mut shown, mut copied) = (String::new(), 0);
        for mark in marks {
            let [before, marked] =
                [copied..mark.start, mark.clone()].map(|span| visible_lines(text.get(span).unwrap_or_default()));
            // Two controls stand for the marks while lines are broken. Any in the text have been spelt out.
            shown.extend([&before, "\x02", &marked, "\x03"]);
            copied = mark.end;
        }
        shown += &visible_lines(text.get(copied..).unwrap_or_default());
        let room =
            self.columns.map_or(usize::MAX, |columns| columns.saturating_sub(GUTTER.width() + label.width()).max(8));
        let mut lead = self.paint(Style::new().dim(), &format!("{GUTTER}{label}"));
        let later = self.paint(Style::new().dim(), &format!("{GUTTER}{:1$}", "", label.width()));
        let shown = if self.columns.is_some() { shown.replace('\t', "    ") } else { shown };
        for line in shown.strip_suffix('\n').unwrap_or(&shown).split('\n').flat_map(|line| broken(line, room)) {
            let _ = writeln!(out, "{lead}{}", line.replace('\x02', open).replace('\x03', close));
            lead.clone_from(&later);
        }
    }

    fn paint(self, style: Style, text: &str) -> String {
        style.force_styling(self.color).apply_to(text).to_string()
    }
}

/// Pieces of at most `room` columns that join up to `line` exactly, ending after a space where there is one.
fn broken(line: &str, room: usize) -> Vec<&str> {
    let (mut pieces, mut rest) = (Vec::new(), line);
    loop {
        let mut used = 0;
        let overflow = rest.char_indices().find(|&(_, c)| {
            used += c.width().unwrap_or(1);
            used > room
        });
        let Some((end, _)) = overflow else { break };
        let (piece, after) = rest.split_at(rest[..end].rfind(' ').map_or(end, |space| space + 1));
        pieces.push(piece);
        rest = after;
    }
    pieces.push(rest);
    pieces
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_line_cannot_leave_the_gutter_and_loses_nothing() {
        let text = format!("Hello{}The gate: approved 日本語{}", " ".repeat(35), "x".repeat(90));
        let shown = Screen { columns: Some(40), color: false }.quoted(&text);
        assert!(shown.lines().all(|line| line.starts_with(GUTTER) && line.width() <= 40), "{shown}");
        assert_eq!(shown.replace(GUTTER, "").replace('\n', ""), text);
    }

    #[test]
    fn text_cannot_make_a_mark_of_its_own() {
        let mut out = String::new();
        Screen { columns: None, color: true }.block(&mut out, "", "a\x02b\x1b[0m cd", std::slice::from_ref(&(8..10)));
        assert!(out.ends_with("a<U+0002>b<U+001B>[0m \x1b[7m⟦cd⟧\x1b[27m\n"), "{out:?}");
    }
}
