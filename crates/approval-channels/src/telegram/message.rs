//! A request as Telegram's HTML. Whatever an agent may have chosen stands in `pre` or `code`, where Telegram makes no
//! link, mention or command of it.

use approval_core::{
    Action, Digest, RequestView, State,
    exposure::{self, Finding},
    log::{Event, EventKind},
    visible, visible_lines,
};

use crate::{
    terminal::Screen,
    words::{self, clipped},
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
    pub fn of(view: &RequestView) -> Self {
        let Some(reading) = &view.reading else {
            return Self { html: heading(view) + words::NO_CONTENT + "\n", is_whole: true };
        };
        let fields = reading
            .fields
            .iter()
            .map(|field| format!("{}: {}", visible(&field.label), visible(&marked(&field.value, &view.findings))));
        let top = heading(view) + &pre(&fields.collect::<Vec<_>>().join("\n"));
        let bodies: String = reading.bodies.iter().map(|body| pre(&marked(&body.text, &view.findings))).collect();
        let warnings = section("⚠️ Untrusted content", words::warnings(&view.findings));
        let claims = words::claims(view).into_iter().map(|(label, claim)| format!("{label}: {claim}"));
        let after = warnings + &section("The agent claims (not checked)", claims.collect());

        let whole = format!("{top}{bodies}{after}");
        if fits(&whole) {
            return Self { html: whole, is_whole: true };
        }
        let pointer =
            format!("📄 Too long for a message. Read all of it in <code>{}</code>, above.\n", file_name(view));
        let warning = if view.findings.is_empty() { "" } else { "<b>⚠️ It holds untrusted content</b>\n" };
        let shorter =
            [format!("{top}{pointer}{after}"), format!("{top}{pointer}{warning}")].into_iter().find(|html| fits(html));
        Self { html: shorter.unwrap_or_else(|| heading(view) + &pointer + warning), is_whole: false }
    }

    /// For a request that Telegram would not take.
    pub fn withheld(view: &RequestView) -> Self {
        let html = format!("<b>Request</b> <code>{}</code>\n", view.action.key.short_id());
        Self { html: html + "Telegram would not take its content.\n", is_whole: false }
    }

    /// With the gate's facts, as many as there is room for, and then `advice`.
    pub fn asking(self, view: &RequestView, advice: &str) -> String {
        let mut html = self.html + "\n";
        for (label, fact) in words::facts(view).into_iter().take(MAX_FACTS) {
            let line = format!("{label}: {}\n", code(&fact, 200));
            if units(&html) + units(&line) + units(advice) <= MAX_UNITS {
                html += &line;
            }
        }
        html + advice
    }

    pub fn ended(self, outcome: &str) -> String {
        format!("{}\n{outcome}", self.html)
    }
}

/// The whole request as a file's name and text, unless Telegram takes no file that large.
pub fn document(view: &RequestView) -> Option<(String, String)> {
    Some((file_name(view), Screen::default().request(view))).filter(|(_, text)| text.len() <= MAX_DOCUMENT_BYTES)
}

/// Whether a grant would mint a token that only the approver sees. A chat is no place for one.
pub fn needs_token_by_hand(action: &Action) -> bool {
    let asked = action.request.as_ref().map(|request| request.event());
    let is_unsealed = matches!(asked, Some(Event::Requested(asked)) if asked.execution.is_none() && asked.token_recipient_key.is_none());
    is_unsealed && !action.is_self_delivered()
}

/// What became of the request whose record has the hash `request`, unless it still waits.
pub fn outcome(action: &Action, request: Digest) -> Option<String> {
    let Some(asked) = action.request.as_ref().filter(|latest| latest.head().hash == request) else {
        return Some("↩️ <b>Replaced</b> by a newer request.".into());
    };
    let decisions = [EventKind::Granted, EventKind::Rejected, EventKind::Revoked];
    let decision = action.records.iter().rfind(|record| {
        record.seq() > asked.seq() && decisions.contains(&record.kind()) && !action.inert.contains(&record.seq())
    });
    let by = decision.map_or(String::new(), |record| {
        format!(" by {} ({})", code(record.actor().id(), 30), code(record.channel().unwrap_or("cli"), 10))
    });
    let line = match (action.state, &action.replaced_by) {
        (State::Requested, _) => return None,
        (_, Some(edit)) => {
            format!(
                "✏️ <b>Edited</b>{by}. This text will not run; <code>{}</code> was approved in its place.",
                edit.short_id()
            )
        }
        (State::Granted | State::Started | State::Delegated, _) => format!("✅ <b>Approved</b>{by}."),
        (State::Executed, _) => format!("✅ <b>Done.</b> Approved{by}."),
        (State::Failed, _) => format!("❗ <b>Failed.</b> Approved{by}."),
        (State::Indeterminate, _) => {
            format!("❓ <b>Outcome unknown</b>; see <code>approval status</code>. Approved{by}.")
        }
        (State::Rejected, _) => format!("❌ <b>Rejected</b>{by}."),
        (State::Revoked, _) => format!("❌ <b>Revoked</b>{by}."),
        (State::Expired, _) => "⌛ <b>Expired.</b> It did not run.".into(),
        (State::Withdrawn, _) => "↩️ <b>Withdrawn.</b>".into(),
        _ => NO_LONGER_OPEN.into(),
    };
    Some(line + &action.note.as_ref().map_or(String::new(), |note| format!("\nNote: {}", code(note, 130))))
}

pub const NO_LONGER_OPEN: &str = "<b>This request is no longer open.</b>";

pub fn backlog(count: usize) -> String {
    match count {
        0 => "No more requests are waiting to be shown.".into(),
        _ => format!("<b>More waiting: {count}.</b> Each decision brings the next one here; the inbox has them all."),
    }
}

fn heading(view: &RequestView) -> String {
    let (action, title) = (&view.action, view.reading.as_ref().map_or("Action", |reading| &reading.title));
    let (from, class) = (code(action.requester.as_str(), 100), code(action.class.as_str(), 100));
    format!("<b>{}</b> from {from}\n{class} · <code>{}</code>\n", escaped(&clipped(title, 60)), action.key.short_id())
}

fn file_name(view: &RequestView) -> String {
    format!("request-{}.txt", view.action.key.short_id())
}

fn section(title: &str, lines: Vec<String>) -> String {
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
