//! A request as Telegram's HTML. Whatever an agent may have chosen stands in `pre` or `code`, where Telegram makes no
//! link, mention or command of it.

use approval_core::{
    Action, Code, Refusal, RequestView, State,
    exposure::{self, Finding},
    visible, visible_lines,
};

use crate::{
    card::{CLAIMS, Card, NO_CONTENT, Status, Tone, trouble},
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
            .map(|field| format!("{}: {}", visible(&field.label), visible(&marked(&field.value, &view.findings))));
        let top = heading(card) + &pre(&fields.collect::<Vec<_>>().join("\n"));
        let bodies: String = reading.bodies.iter().map(|body| pre(&marked(&body.text, &view.findings))).collect();
        let warnings = section("⚠️ Untrusted content", &card.warnings);
        let claims = card.claims.iter().map(|(label, claim)| format!("{label}: {claim}"));
        let after = warnings + &section(CLAIMS, &claims.collect::<Vec<_>>());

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

/// The whole request as a file's name and text, unless Telegram takes no file that large.
pub fn document(card: &Card) -> Option<(String, String)> {
    Some((file_name(&card.view), Screen::default().card(card))).filter(|(_, text)| text.len() <= MAX_DOCUMENT_BYTES)
}

/// What became of a request that no longer waits. `retry` is where its retry stands, if it has one.
pub fn outcome(action: &Action, status: &Status, retry: Option<&Status>, cause: Option<&Refusal>) -> String {
    let by = status.decision.as_ref().map_or(String::new(), |record| {
        format!(" by {} ({})", code(record.actor().id(), 30), code(record.channel().unwrap_or("cli"), 10))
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
                "{icon} <b>Tried again: {label}.</b> It failed, and was approved again as <code>{}</code>.",
                name(&retry.key)
            )
        }
        (Some(edit), _) => {
            format!(
                "✏️ <b>Edited</b>{by}. This text will not run; <code>{}</code> was approved in its place.",
                name(&edit.key)
            )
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

fn section(title: &str, lines: &[String]) -> String {
    let lines: Vec<_> = lines.iter().map(|line| visible(line)).collect();
    if lines.is_empty() { String::new() } else { format!("<b>{title}</b>\n{}", pre(&lines.join("\n"))) }
}

fn marked(text: &str, findings: &[Finding]) -> String {
    let (mut shown, mut copied) = (String::new(), 0);
    for mark in exposure::marks(text, findings) {
        shown
            .extend([text.get(copied..mark.start), Some("⟦"), text.get(mark.clone()), Some("⟧")].into_iter().flatten());
        copied = mark.end;
    }
    shown + text.get(copied..).unwrap_or_default()
}

fn pre(text: &str) -> String {
    if text.is_empty() { String::new() } else { format!("<pre>{}</pre>\n", escaped(&visible_lines(text))) }
}

fn code(text: &str, limit: usize) -> String {
    format!("<code>{}</code>", escaped(&clipped(text, limit)))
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
