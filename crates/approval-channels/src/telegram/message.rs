//! A request as Telegram's HTML. Whatever an agent may have chosen stands in `pre` or `code`, where Telegram makes no
//! link, mention or command of it.

use approval_core::{
    Action, BodyFormat, Code, MASK, Reading, Refusal, RequestView, State, exposure::Finding, log::EventKind,
    mask_secrets, visible,
};

use crate::{
    card::{CLAIMS, Card, NO_CONTENT, Status, Tone, trouble},
    enclosure::{self, Preview},
    legible::{self, END_MARK, MARK},
    terminal::Screen,
    words::{clipped, name},
};

/// Of Telegram's 4096 UTF-16 units. The rest is for the facts or the outcome, so a rewrite keeps what was shown.
const MAX_CONTENT_UNITS: usize = 3000;
const MAX_UNITS: usize = 4096;
/// Telegram ignores formatting after about 100 entities.
const MAX_CONTENT_TAGS: usize = 60;
const MAX_FACTS: usize = 20;
const MAX_DOCUMENT_BYTES: usize = 50_000_000;
/// Even this much of a text is too long for a message, so the rest is not drawn to find that out.
const MAX_DRAWN_BYTES: usize = 16 * MAX_UNITS;

const MASKED: &str = "🔒 What looks like a secret is masked here. The inbox shows it.\n";

/// The part of a message that stays when it is rewritten.
pub struct Content {
    html: String,
    /// Otherwise it points to a document.
    pub is_whole: bool,
}

impl Content {
    pub fn of(card: &Card) -> Self {
        let view = &card.view;
        let Some(reading) = &view.reading else {
            return Self { html: heading(card) + NO_CONTENT + "\n", is_whole: true };
        };
        let fields = reading
            .fields
            .iter()
            .map(|field| row(&field.label, &field.value, legible::format_of(field), &view.findings));
        let top = heading(card) + &pre(&fields.collect::<Vec<_>>().join("\n"));
        let bodies = blocks(reading, &view.findings);
        let warnings = section("⚠️ Untrusted content", card.warnings.iter().map(|warning| visible(warning).into()));
        let claims = card.claims.iter().map(|(label, claim)| row(label, claim, BodyFormat::Text, &[]));
        let masked = if top.contains(MASK) || bodies.contains(MASK) { MASKED } else { "" };
        let after = format!("{masked}{warnings}{}", section(CLAIMS, claims));

        let whole = format!("{top}{bodies}{after}");
        if fits(&whole) {
            return Self { html: whole, is_whole: true };
        }
        let pointer =
            format!("📄 Too long for a message. Read all of it in <code>{}</code>, above.\n", file_name(view));
        let warning = if view.findings.is_empty() { "" } else { "<b>⚠️ It holds untrusted content</b>\n" };
        let shorter =
            [format!("{top}{pointer}{after}"), format!("{top}{pointer}{warning}")].into_iter().find(|html| fits(html));
        Self { html: shorter.unwrap_or_else(|| heading(card) + &pointer + warning), is_whole: false }
    }

    /// For a request that Telegram would not take.
    pub fn withheld(view: &RequestView) -> Self {
        let html = format!("<b>Request</b> <code>{}</code>\n", name(&view.action.key));
        Self { html: html + "Telegram would not take its content.\n", is_whole: false }
    }

    /// With the gate's facts, as many as there is room for, and then why it has no Approve button.
    pub fn asking(self, card: &Card, was_shown: bool) -> String {
        let grant = format!("Use <code>approval grant {}</code>.", card.name());
        let needs_terminal = card.obstacle.as_ref().is_some_and(|it| it.code == Code::TokenDeliveryUnavailable);
        let advice = match card.why_not() {
            Some(why) => format!("{} {}", code(&why, 200), if needs_terminal { &grant } else { "" }),
            None if was_shown => String::new(),
            None => format!("It cannot be approved here unread. {grant}"),
        };
        let mut html = self.html + "\n";
        for (label, fact) in card.facts.iter().take(MAX_FACTS) {
            let line = format!("{label}: {}\n", code(fact, 200));
            if units(&html) + units(&line) + units(&advice) <= MAX_UNITS {
                html += &line;
            }
        }
        html + &advice
    }

    pub fn ended(self, outcome: &str) -> String {
        format!("{}\n{outcome}", self.html)
    }
}

/// The whole request as a file's name and text, unless it is too large to draw or for Telegram to take.
pub fn document(card: &Card) -> Option<(String, String)> {
    if !card.view.reading.as_ref().is_none_or(legible::is_drawable) {
        return None;
    }
    Some((file_name(&card.view), mask_secrets(&Screen::default().card(card)).into_owned()))
        .filter(|(_, text)| text.len() <= MAX_DOCUMENT_BYTES)
}

/// What became of a request that no longer waits. `retry` is where its retry stands, if it has one.
pub fn outcome(action: &Action, status: &Status, retry: Option<&Status>, cause: Option<&Refusal>) -> String {
    let by = status.decision.as_ref().map_or(String::new(), |record| {
        match status.tally.as_ref().filter(|_| record.kind() == EventKind::Granted) {
            Some(tally) => format!(" by {}", code(&tally.by.join(" and "), 120)),
            None => format!(" by {} ({})", code(record.actor().id(), 30), code(record.channel().unwrap_or("cli"), 10)),
        }
    });
    let latest = retry.unwrap_or(status);
    let (label, icon) = (
        latest.label,
        match latest.tone {
            Tone::Open | Tone::Good => "✅",
            Tone::Bad => "❗",
            Tone::Doubt => "❓",
            Tone::Over => "❌",
        },
    );
    let line = match (&status.successor, action.state) {
        (Some(retry), State::Failed) => {
            format!(
                "{icon} <b>Tried again: {label}.</b> It failed, and <code>{}</code> took its place.",
                name(&retry.key)
            )
        }
        (Some(edit), _) => {
            format!("✏️ <b>Edited</b>{by}. This text will not run; <code>{}</code> took its place.", name(&edit.key))
        }
        (_, State::Granted | State::Rejected | State::Revoked) => format!("{icon} <b>{label}</b>{by}."),
        _ if action.has_started() => format!("{icon} <b>{label}.</b> Approved{by}."),
        _ => format!("{icon} <b>{label}.</b> It did not run."),
    };
    let rows = trouble(action, cause).into_iter().chain(status.note.clone().map(|note| ("Note", note)));
    rows.fold(line, |text, (label, value)| format!("{text}\n{label}: {}", code(&value, 200)))
}

pub const REPLACED: &str = "↩️ <b>Replaced</b> by a newer request.";
pub const NO_LONGER_OPEN: &str = "<b>This request is no longer open.</b>";

pub fn backlog(count: usize) -> String {
    match count {
        0 => "No more requests are waiting to be shown.".into(),
        _ => format!("<b>More waiting: {count}.</b> Each decision brings the next one here; the inbox has them all."),
    }
}

fn heading(card: &Card) -> String {
    let (action, title) = (&card.view.action, card.title());
    let (from, class) = (code(action.requester.as_str(), 100), code(action.class.as_str(), 100));
    format!("<b>{}</b> from {from}\n{class} · <code>{}</code>\n", escaped(&clipped(title, 60)), card.name())
}

fn file_name(view: &RequestView) -> String {
    format!("request-{}.txt", name(&view.action.key).replace(['/', ':', '%'], "_"))
}

fn blocks(reading: &Reading, findings: &[Finding]) -> String {
    let label = |text: &str| code(text, 200) + "\n";
    let warning = |text: &str| format!("<b>⚠️ {text}</b>\n");
    let bodies = reading.bodies.iter().map(|body| {
        body.label.as_deref().map(label).unwrap_or_default() + &pre(&shown(&body.text, body.format, findings))
    });
    let files = reading.files.iter().map(|file| {
        label(&file.name)
            + &match enclosure::preview(file) {
                Preview::Text { format, text, caveat } => {
                    caveat.map(warning).unwrap_or_default() + &pre(&shown(&text, format, findings))
                }
                Preview::Absent(why) => format!("{why}\n"),
                Preview::Warning(why) => warning(why),
            }
    });
    bodies.chain(files).collect()
}

fn section(title: &str, shown_lines: impl Iterator<Item = String>) -> String {
    let lines: Vec<_> = shown_lines.collect();
    if lines.is_empty() { String::new() } else { format!("<b>{title}</b>\n{}", pre(&lines.join("\n"))) }
}

/// One line, so that a value cannot add a row.
fn row(label: &str, value: &str, format: BodyFormat, findings: &[Finding]) -> String {
    format!("{}: {}", visible(label), shown(value, format, findings).replace('\n', "<U+000A>"))
}

/// Telegram has no markup for direction, so the isolates stay.
fn shown(text: &str, format: BodyFormat, findings: &[Finding]) -> String {
    let text = &text[..text.floor_char_boundary(MAX_DRAWN_BYTES)];
    legible::shown(&mask_secrets(text), format, findings).replace(MARK, "⟦").replace(END_MARK, "⟧")
}

fn pre(shown: &str) -> String {
    if shown.is_empty() { String::new() } else { format!("<pre>{}</pre>\n", escaped(shown)) }
}

fn code(text: &str, limit: usize) -> String {
    format!(
        "<code>{}</code>",
        escaped(&clipped(&mask_secrets(&text[..text.floor_char_boundary(MAX_DRAWN_BYTES)]), limit))
    )
}

fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

fn fits(html: &str) -> bool {
    units(html) <= MAX_CONTENT_UNITS && html.matches("</").count() <= MAX_CONTENT_TAGS
}

/// Markup is counted too, which errs on the safe side.
fn units(html: &str) -> usize {
    html.encode_utf16().take(MAX_UNITS + 1).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prose_has_its_direction_and_a_file_stays_text() {
        let reading = Reading::new("").body(BodyFormat::Text, "می\u{200c}روم\u{2069}");
        assert_eq!(
            blocks(&reading.attachment("<a>", "text/html", "<b>".into()), &[]),
            "<pre>\u{2067}می\u{200c}روم\u{2066}&lt;U+2069&gt;\u{2069}\u{2069}</pre>\n\
             <code>&lt;a&gt;</code>\n<pre>&lt;b&gt;</pre>\n"
        );
    }
}
