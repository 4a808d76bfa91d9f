use std::collections::BTreeSet;

use approval_core::{BodyFormat, Facts, Reading};
use serde_json::{Value, json};

use crate::{Address, Attachment, Fields, Heading, fields::bare_id, heading::MAX_SUBJECT_CHARS};

const FIELDS: [&str; 12] = [
    "from",
    "to",
    "cc",
    "bcc",
    "reply_to",
    "subject",
    "body",
    "content_type",
    "html",
    "in_reply_to",
    "references",
    "attachments",
];
const MAX_ATTACHMENTS: usize = 100;
const MAX_REFERENCES: usize = 1000;

/// A valid mail payload.
#[derive(Debug)]
pub struct Mail<'a> {
    /// The sender.
    pub from: Address,
    /// The recipients and the subject.
    pub heading: Heading<'a>,
    /// The id of the message that it answers, without angle brackets.
    pub in_reply_to: Option<&'a str>,
    /// The ids of the thread, oldest first. If none are given, the id that it answers.
    pub references: Vec<&'a str>,
    /// The content as plain text. It has this, the HTML, or both.
    pub text: Option<&'a str>,
    /// The content as HTML.
    pub html: Option<&'a str>,
    /// The files.
    pub attachments: Vec<Attachment<'a>>,
}

impl<'a> Mail<'a> {
    /// Reads a payload. The error names the field and the fix.
    pub fn parse(payload: &'a Value, max_recipients: usize) -> Result<Self, String> {
        let fields = Fields::of(payload, "", &FIELDS)?;
        let from = Address::parse(fields.text("from")?).map_err(|problem| fields.problem("from", problem))?;
        let (heading, in_reply_to) = (Heading::parse(&fields, max_recipients)?, in_reply_to(&fields)?);
        let (text, html) = contents(&fields)?;
        let references = Some(references(&fields)?).filter(|ids| !ids.is_empty());
        let references = references.unwrap_or_else(|| Vec::from_iter(in_reply_to));
        let attachments = attachments(&fields, html.is_some())?;
        Ok(Self { from, heading, in_reply_to, references, text, html, attachments })
    }

    /// The value of the `References` header.
    pub fn references_header(&self) -> String {
        self.references.iter().map(|id| format!("<{id}>")).collect::<Vec<_>>().join(" ")
    }

    /// Everything in it, for the approver.
    pub fn reading(&self) -> Reading {
        let mut reading = self.heading.reading(&self.from.to_string());
        if let Some(id) = self.in_reply_to {
            reading = reading.field("In-Reply-To", format!("<{id}>"));
        }
        if self.references != self.in_reply_to.as_slice() {
            reading = reading.field("References", self.references_header());
        }
        for attachment in &self.attachments {
            let Attachment { filename, content_type, bytes, .. } = attachment;
            reading = reading.field("Attachment", attachment.summary());
            reading = reading.attachment(filename, &content_type.to_string(), bytes.clone());
        }
        // The HTML comes first, since it is what most recipients get to see.
        for (format, content) in [(BodyFormat::Html, self.html), (BodyFormat::Text, self.text)] {
            reading = content.into_iter().fold(reading, |reading, content| reading.body(format, content));
        }
        if let [html, text] = &mut reading.bodies[..] {
            html.label = Some("HTML part, which most mail programs show".into());
            text.label = Some("Text part, which the others show".into());
        }
        reading
    }

    /// What the policy may know of it.
    pub fn facts(&self) -> Facts {
        self.heading.facts(Some(&self.from), self.attachments.len())
    }

    /// The JSON Schema of the payload.
    pub fn schema() -> Value {
        let addresses = |what: &str| {
            let description = format!("{what}: one address or a list. Each is a@example.org or Name <a@example.org>");
            let one = json!({"type": "string"});
            json!({"description": description, "anyOf": [one, {"type": "array", "items": one}]})
        };
        json!({
            "type": "object",
            "properties": {
                "from": {"type": "string", "description": "The sender: a@example.org or Name <a@example.org>"},
                "to": addresses("Recipients, needed unless cc or bcc has one"),
                "cc": addresses("Copies"),
                "bcc": addresses("Blind copies, which the approver sees"),
                "reply_to": addresses("Where replies go"),
                "subject": {"type": "string", "maxLength": MAX_SUBJECT_CHARS},
                "body": {"type": "string", "description": "The text, or HTML if content_type says so"},
                "content_type": {"type": "string", "enum": ["text/plain", "text/html"], "default": "text/plain"},
                "html": {"type": "string", "description": "The same content in HTML, to send beside a plain body"},
                "in_reply_to": {"type": "string", "description": "The Message-ID of the mail that this answers"},
                "references": {
                    "type": "array",
                    "items": {"type": "string"},
                    "description": "That mail's References and then its Message-ID, oldest first",
                },
                "attachments": {"type": "array", "items": Attachment::schema(), "maxItems": MAX_ATTACHMENTS},
            },
            "required": ["from", "subject", "body"],
            "additionalProperties": false,
        })
    }
}

fn in_reply_to<'a>(fields: &Fields<'a>) -> Result<Option<&'a str>, String> {
    let Some(text) = fields.optional_text("in_reply_to")? else { return Ok(None) };
    bare_id(text)
        .map(Some)
        .ok_or_else(|| fields.problem("in_reply_to", "must be one Message-ID, such as <abc@example.org>"))
}

/// A list, or the header's own text.
fn references<'a>(fields: &Fields<'a>) -> Result<Vec<&'a str>, String> {
    let most = MAX_REFERENCES + 1;
    let ids: Option<Vec<_>> = match fields.get("references") {
        None => Some(Vec::new()),
        Some(Value::Array(list)) => list.iter().take(most).map(|id| bare_id(id.as_str()?)).collect(),
        Some(header) => header.as_str().and_then(|header| {
            header.split_whitespace().flat_map(|word| word.split_inclusive('>')).take(most).map(bare_id).collect()
        }),
    };
    let problem = format!("must be a list of at most {MAX_REFERENCES} Message-IDs, such as <abc@example.org>");
    ids.filter(|ids| ids.len() < most).ok_or_else(|| fields.problem("references", &problem))
}

/// The text and the HTML.
fn contents<'a>(fields: &Fields<'a>) -> Result<(Option<&'a str>, Option<&'a str>), String> {
    let (body, html) = (lines(fields, "body")?, fields.get("html").map(|_| lines(fields, "html")).transpose()?);
    match (fields.optional_text("content_type")?, html) {
        (None | Some("text/plain" | "text/html"), Some(_)) if body.is_empty() => Ok((None, html)),
        (None | Some("text/plain"), _) => Ok((Some(body), html)),
        (Some("text/html"), None) => Ok((None, Some(body))),
        (Some("text/html"), _) => Err(fields.problem("html", "goes with a plain `body`; remove `content_type`")),
        _ => Err(fields.problem("content_type", "must be text/plain or text/html")),
    }
}

/// Mail cannot carry a NUL, and relays disagree on whether a lone carriage return ends a line.
fn lines<'a>(fields: &Fields<'a>, name: &str) -> Result<&'a str, String> {
    let text = fields.text(name)?;
    match text.lines().position(|line| line.contains(['\0', '\r'])) {
        Some(index) => {
            let problem = format!("holds a NUL or a lone carriage return on line {}; remove it", index + 1);
            Err(fields.problem(name, &problem))
        }
        None => Ok(text),
    }
}

fn attachments<'a>(fields: &Fields<'a>, has_html: bool) -> Result<Vec<Attachment<'a>>, String> {
    let list = match fields.get("attachments") {
        None => return Ok(Vec::new()),
        Some(Value::Array(list)) if list.len() <= MAX_ATTACHMENTS => list,
        _ => return Err(fields.problem("attachments", &format!("must be a list of at most {MAX_ATTACHMENTS} files"))),
    };
    let mut ids = BTreeSet::new();
    let parse = |(index, value)| {
        let path = format!("attachments[{index}]");
        let file = Attachment::parse(value, &path)?;
        match file.content_id {
            Some(_) if !has_html => Err(format!("`{path}.content_id` needs HTML to show the file in; remove it")),
            Some(id) if !ids.insert(id) => Err(format!("`{path}.content_id` is another file's too; change it")),
            _ => Ok(file),
        }
    };
    list.iter().enumerate().map(parse).collect()
}
