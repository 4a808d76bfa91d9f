//! What a message says. An agent's text gets into one only through `inert`.

use std::collections::BTreeMap;

use approval_core::{
    Action, Class, Digest, RequestView, Timestamp, Value, json,
    log::{Clock, SystemClock},
};

use super::notice::{Event, Notice, Subject};
use crate::{card::trouble, web::action_id, words::clipped};

/// How many notices a message spells out, for a person and for a program. It counts the rest.
const MAX_IN_TEXT: usize = 10;
const MAX_IN_JSON: usize = 50;
/// ntfy turns more than 4,096 bytes into an attachment. The limits below keep any one notice within this.
const MAX_TEXT_BYTES: usize = 4000;
const MAX_FIELDS: usize = 5;
const MAX_NAME: usize = 60;
const MAX_LINE: usize = 120;

/// A notice, with what its destination may know.
pub struct Item {
    pub notice: Notice,
    action: Option<About>,
}

struct About {
    card: u64,
    class: Class,
    requester: String,
    lapses: Option<Timestamp>,
    content: Vec<String>,
}

pub struct Message {
    /// The same for the same notices.
    pub id: String,
    /// The gate's own words, in ASCII.
    pub title: String,
    pub text: String,
    /// The card, if it is about one action, or else the inbox.
    pub link: Option<String>,
    /// Whether anything has gone wrong.
    pub is_urgent: bool,
    pub json: Value,
}

impl Item {
    pub fn bare(notice: Notice) -> Self {
        Self { notice, action: None }
    }

    /// It has content only if it is given a `view`.
    pub fn about(notice: Notice, action: &Action, view: Option<&RequestView>) -> Self {
        let about = About {
            card: action_id(action),
            class: action.class.clone(),
            requester: inert(action.requester.id(), MAX_NAME),
            lapses: action.expires_at.filter(|_| action.state.is_live()),
            content: view.map(content).unwrap_or_default(),
        };
        Self { notice, action: Some(about) }
    }

    fn link(&self, inbox: Option<&str>) -> Option<String> {
        Some(format!("{}/action/{}", inbox?, self.action.as_ref()?.card))
    }

    fn text(&self, inbox: Option<&str>) -> String {
        let mut lines = vec![heading(self.notice.event, 1)];
        if let Subject::Gate(code) = self.notice.subject {
            lines.push(format!("{} Run `approval status` on the server. [{code}]", code.meaning()));
        }
        lines.extend(self.link(inbox));
        if let Some(About { class, requester, lapses, content, .. }) = &self.action {
            let left = lapses.map(|at| format!("{} left: ", RequestView::roughly(at.since(SystemClock.now()))));
            lines.push(format!("{}{} from {requester}", left.unwrap_or_default(), inert(class.as_str(), MAX_NAME)));
            lines.extend(content.iter().map(|line| format!("| {line}")));
        }
        lines.join("\n")
    }

    fn json(&self, inbox: Option<&str>) -> Value {
        let (Notice { id, event, at, subject, .. }, about) = (&self.notice, self.action.as_ref());
        json!({
            "id": format!("{id:.32}"), "event": event, "at": at, "url": self.link(inbox),
            "code": if let Subject::Gate(code) = subject { Some(code.as_str()) } else { None },
            "class": about.map(|it| &it.class), "requester": about.map(|it| &it.requester),
            "lapses_at": about.and_then(|it| it.lapses), "content": about.map_or(&[][..], |it| &it.content),
        })
    }
}

impl Message {
    pub fn of(items: &[Item], inbox: Option<&str>) -> Option<Self> {
        let (latest, mut counts) = (items.iter().map(|item| item.notice.at).max()?, BTreeMap::new());
        items.iter().for_each(|item| *counts.entry(item.notice.event).or_default() += 1);
        let title = counts.iter().map(|(&event, &count)| heading(event, count)).collect::<Vec<_>>().join("; ");
        let mut bytes = 0;
        let fits = |text: &String| {
            bytes += text.len() + 2;
            bytes + inbox.map_or(0, str::len) <= MAX_TEXT_BYTES
        };
        let mut parts: Vec<_> = items.iter().take(MAX_IN_TEXT).map(|item| item.text(inbox)).take_while(fits).collect();
        if parts.len() < items.len() {
            parts.push(format!("And {} more: {}", items.len() - parts.len(), inbox.unwrap_or("approval inbox")));
        }
        let link = if let [only] = items { only.link(inbox) } else { None }.or(inbox.map(String::from));
        let listed: Vec<_> = items.iter().take(MAX_IN_JSON).map(|item| item.json(inbox)).collect();
        let data = json!({"title": title, "url": link, "counts": counts, "notices": listed});
        Some(Self {
            id: message_id(&items.iter().map(|item| item.notice.id.to_string()).collect::<String>()),
            is_urgent: items.iter().any(|item| item.notice.event < Event::Lapsing),
            json: json!({"type": "approval.notice", "timestamp": latest, "data": data}),
            text: parts.join("\n\n"),
            title,
            link,
        })
    }

    pub fn test(destination: &str) -> Self {
        let (now, title) = (SystemClock.now(), "Test notice");
        Self {
            id: message_id(&format!("{destination}\n{now}")),
            title: title.into(),
            text: format!("{title}\nNotices for {destination} will arrive here while `approval serve` runs."),
            link: None,
            is_urgent: false,
            json: json!({"type": "approval.test", "timestamp": now, "data": {"title": title}}),
        }
    }
}

fn message_id(of: &str) -> String {
    format!("msg_{:.32}", Digest::of(of))
}

fn heading(event: Event, count: usize) -> String {
    let (one, many) = match event {
        Event::Stopped => return "The gate is stopped".into(),
        Event::Unknown => ("An action's outcome is unknown", "actions have an unknown outcome"),
        Event::Failed => ("An action did not go through", "actions did not go through"),
        Event::Lapsing => ("A request is about to lapse", "requests are about to lapse"),
        Event::Requested => ("A request waits for a decision", "requests wait for a decision"),
    };
    if count == 1 { one.into() } else { format!("{count} {many}") }
}

/// The beginning of what its card shows.
fn content(view: &RequestView) -> Vec<String> {
    let fields = view.reading.iter().flat_map(|reading| reading.fields.iter().take(MAX_FIELDS));
    let mut rows: Vec<_> = fields.map(|field| (field.label.as_str(), field.value.as_str())).collect();
    rows.extend(view.reading.iter().filter_map(|reading| Some(("Text", reading.bodies.last()?.text.as_str()))));
    rows.extend(view.action.summary.as_deref().map(|summary| ("The agent claims", summary)));
    let cause = trouble(&view.action, view.cause.as_ref());
    rows.extend(cause.first().map(|(label, text)| (*label, text.as_str())));
    let line = |(label, text): (&str, &str)| {
        let text = approval_core::mask_secrets(&text[..text.floor_char_boundary(4 * MAX_LINE)]);
        let words: Vec<_> = text.split_whitespace().collect();
        inert(&format!("{label}: {}", words.join(" ")), MAX_LINE)
    };
    rows.into_iter().map(line).collect()
}

/// Anybody's text as one line in which no reader finds a link, a mention or markup that could hide one. Mail programs
/// and phones make links of plain text and have no escape, so the characters that it takes become their look-alikes.
fn inert(text: &str, limit: usize) -> String {
    let line = clipped(text, limit).replace("//", "/\u{2215}");
    let (mut chars, mut safe) = (line.chars().peekable(), String::new());
    while let Some(c) = chars.next() {
        let joins = chars.peek().is_some_and(|&next| next != ' ');
        match c {
            '.' | '\u{3002}' | '\u{ff0e}' | '\u{ff61}' if joins => safe.push('\u{2024}'),
            ':' if joins => safe.push('\u{2236}'),
            '@' | '\u{ff20}' => safe.push_str("(at)"),
            '#' => safe.push('\u{266f}'),
            '\\' => safe.push('\u{2216}'),
            '<' => safe.push('‹'),
            '>' => safe.push('›'),
            '[' => safe.push('('),
            ']' => safe.push(')'),
            '`' => safe.push('\''),
            c => safe.push(c),
        }
    }
    clipped(&safe, limit)
}
