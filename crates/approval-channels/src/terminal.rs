//! A card as text. Whatever an agent wrote stands behind a gutter, so it cannot pass for the gate's own lines.

use std::fmt::Write;

use approval_core::{BodyFormat, Reading, Scope, exposure::Finding, log::Record, visible, visible_lines};
use console::Style;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::{
    card::{CLAIMS, Card, NO_CONTENT},
    enclosure::{self, Preview},
    legible::{self, END_MARK, MARK},
};

const GUTTER: &str = "│ ";
/// Stands in the gutter before the heading of a block.
const HEADING: &str = "├ ";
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
            self.block(&mut out, "", &format!("{:#}", payload.value()), BodyFormat::Code, &[]);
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
        self.block(&mut out, "", text, BodyFormat::Code, &[]);
        out
    }

    fn reading(self, out: &mut String, reading: &Reading, findings: &[Finding]) {
        let rows = reading.fields.iter().map(|field| (&*field.label, &*field.value, legible::format_of(field)));
        self.rows(out, &rows.collect::<Vec<_>>(), findings);
        for (n, body) in reading.bodies.iter().enumerate() {
            if n > 0 || !reading.fields.is_empty() {
                self.block(out, "", "", BodyFormat::Code, &[]);
            }
            body.label.iter().for_each(|label| self.heading(out, label));
            self.block(out, "", &body.text, body.format, findings);
        }
        for file in &reading.files {
            self.block(out, "", "", BodyFormat::Code, &[]);
            self.heading(out, &file.name);
            match enclosure::preview(file) {
                Preview::Text { format, text, caveat } => {
                    caveat.inspect(|caveat| self.warning(out, caveat));
                    self.block(out, "", &text, format, findings);
                }
                Preview::Absent(why) => self.heading(out, why),
                Preview::Warning(why) => self.warning(out, why),
            }
        }
    }

    fn heading(self, out: &mut String, text: &str) {
        for line in broken(&visible(text), self.room(HEADING)) {
            let _ = writeln!(out, "{}", self.paint(Style::new().bold(), &format!("{HEADING}{line}")));
        }
    }

    fn section(self, out: &mut String, heading: &str, rows: &[(&str, String)]) {
        if !rows.is_empty() {
            let _ = writeln!(out, "\n{}", self.paint(Style::new().bold(), heading));
            let format = |label| if heading == CLAIMS || label == "Note" { BodyFormat::Text } else { BodyFormat::Code };
            let rows: Vec<_> = rows.iter().map(|(label, value)| (*label, &**value, format(*label))).collect();
            self.rows(out, &rows, &[]);
        }
    }

    fn rows(self, out: &mut String, rows: &[(&str, &str, BodyFormat)], findings: &[Finding]) {
        let width = rows.iter().map(|(label, ..)| visible(label).width()).max().unwrap_or(0).min(MAX_LABEL_WIDTH);
        for &(label, value, format) in rows {
            self.block(out, &format!("{:width$}  ", visible(label)), value, format, findings);
        }
    }

    fn warning(self, out: &mut String, text: &str) {
        let _ = writeln!(out, "{}", self.paint(Style::new().yellow().bold(), &format!("! {}", visible(text))));
    }

    /// `text` behind the gutter, with `label` before its first line and the findings set off.
    fn block(self, out: &mut String, label: &str, text: &str, format: BodyFormat, findings: &[Finding]) {
        let (open, close) = if self.color { ("\x1b[7m⟦", "⟧\x1b[27m") } else { ("⟦", "⟧") };
        // A terminal orders text by itself, and many would draw the isolates.
        let shown = legible::shown(text, format, findings).replace(legible::ISOLATES, "");
        let shown = if self.columns.is_some() { shown.replace('\t', "    ") } else { shown };
        let is_diff = format == BodyFormat::Diff;
        let room = self.room(&format!("{GUTTER}{label}")) - usize::from(is_diff);
        let mut lead = self.paint(Style::new().dim(), &format!("{GUTTER}{label}"));
        let later = self.paint(Style::new().dim(), &format!("{GUTTER}{:1$}", "", label.width()));
        for line in shown.strip_suffix('\n').unwrap_or(&shown).split('\n') {
            let sign = is_diff.then(|| legible::sign(line));
            let style = match sign {
                Some('+') => Style::new().green(),
                Some('-') => Style::new().red(),
                _ => Style::new(),
            };
            for (n, piece) in broken(line, room).into_iter().enumerate() {
                // The rest of a broken line repeats its sign, or it could choose another.
                let mut piece = piece.replace(MARK, open).replace(END_MARK, close);
                if let Some(sign) = sign.filter(|_| n > 0) {
                    piece.insert(0, sign);
                }
                let _ = writeln!(out, "{lead}{}", self.paint(style.clone(), &piece));
                lead.clone_from(&later);
            }
        }
    }

    fn room(self, after: &str) -> usize {
        self.columns.map_or(usize::MAX, |columns| columns.saturating_sub(after.width()).max(8))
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
            // The selector makes the emoji before it wide.
            used += if c == '\u{fe0f}' { 1 } else { c.width().unwrap_or(1) };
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
    use crate::legible::tests::finding;

    fn drawn(reading: &Reading) -> String {
        let mut out = String::new();
        Screen { columns: Some(20), color: false }.reading(&mut out, reading, &[]);
        out
    }

    #[test]
    fn prose_keeps_its_joiners_and_wide_emoji_stay_behind_the_gutter() {
        let word = "می\u{200c}روم";
        let shown =
            drawn(&Reading::new("").prose_field("A", word).field("B", word).body(BodyFormat::Text, "❤️".repeat(12)));
        assert!(shown.starts_with(&format!("│ A  {word}\n│ B  می<U+200C>روم\n")), "{shown}");
        assert!(shown.matches("❤️").count() == 12 && shown.lines().all(|line| line.width() <= 20), "{shown}");
    }

    #[test]
    fn a_broken_line_of_a_diff_keeps_its_sign_and_a_file_cannot_forge_a_heading() {
        let reading = Reading::new("").body(BodyFormat::Diff, "+run(); xxxxxxxx -check()\n");
        let shown = drawn(&reading.attachment("a\n.txt", "text/plain", "├ b.txt".into()));
        assert_eq!(shown, "│ +run(); xxxxxxxx \n│ +-check()\n│ \n├ a<U+000A>.txt\n│ ├ b.txt\n");
    }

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
        Screen { columns: None, color: true }.block(
            &mut out,
            "",
            "a\x02b\x1b[0m cd",
            BodyFormat::Text,
            &[finding("cd")],
        );
        assert!(out.ends_with("a<U+0002>b<U+001B>[0m \x1b[7m⟦cd⟧\x1b[27m\n"), "{out:?}");
    }
}
