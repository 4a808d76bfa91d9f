use std::collections::BTreeSet;

use approval_core::{BodyFormat, Facts, Reading};
use serde_json::{Value, json};

use crate::{Address, Attachment, Fields};

const FIELDS: [&str; 10] =
    ["from", "to", "cc", "bcc", "reply_to", "subject", "body", "content_type", "in_reply_to", "attachments"];
const MAX_SUBJECT_CHARS: usize = 998;
const MAX_ATTACHMENTS: usize = 100;

/// A valid mail payload.
#[derive(Debug)]
pub struct Mail<'a> {
    /// The sender.
    pub from: Address,
    /// The recipients and the subject.
    pub heading: Heading<'a>,
    /// The id of the message that it answers, without angle brackets.
    pub in_reply_to: Option<&'a str>,
    /// The content.
    pub body: &'a str,
    /// Whether the body is HTML.
    pub is_html: bool,
    /// The files.
    pub attachments: Vec<Attachment<'a>>,
}

impl<'a> Mail<'a> {
    /// Reads a payload. The error names the field and the fix.
    pub fn parse(payload: &'a Value, max_recipients: usize) -> Result<Self, String> {
        let fields = Fields::of(payload, "", &FIELDS)?;
        Ok(Self {
            from: Address::parse(fields.text("from")?).map_err(|problem| fields.problem("from", problem))?,
            heading: Heading::parse(&fields, max_recipients)?,
            in_reply_to: in_reply_to(&fields)?,
            body: body(&fields)?,
            is_html: match fields.optional_text("content_type")? {
                None | Some("text/plain") => false,
                Some("text/html") => true,
                Some(_) => return Err(fields.problem("content_type", "must be text/plain or text/html")),
            },
            attachments: attachments(&fields)?,
        })
    }

    /// Everything in it, for the approver.
    pub fn reading(&self) -> Reading {
        let mut reading = self.heading.reading(&self.from.to_string());
        if let Some(id) = self.in_reply_to {
            reading = reading.field("In-Reply-To", format!("<{id}>"));
        }
        for attachment in &self.attachments {
            let Attachment { filename, content_type, bytes, .. } = attachment;
            reading =
                reading.field("Attachment", attachment.summary()).attachment(filename, content_type, bytes.clone());
        }
        reading.body(if self.is_html { BodyFormat::Html } else { BodyFormat::Text }, self.body)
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
                "to": addresses("Recipients"),
                "cc": addresses("Copies"),
                "bcc": addresses("Blind copies, which the approver sees"),
                "reply_to": addresses("Where replies go"),
                "subject": {"type": "string", "maxLength": MAX_SUBJECT_CHARS},
                "body": {"type": "string"},
                "content_type": {"type": "string", "enum": ["text/plain", "text/html"], "default": "text/plain"},
                "in_reply_to": {"type": "string", "description": "The Message-ID of the mail that this answers"},
                "attachments": {"type": "array", "items": Attachment::schema(), "maxItems": MAX_ATTACHMENTS},
            },
            "required": ["from", "to", "subject", "body"],
            "additionalProperties": false,
        })
    }
}

fn in_reply_to<'a>(fields: &Fields<'a>) -> Result<Option<&'a str>, String> {
    let Some(text) = fields.optional_text("in_reply_to")? else { return Ok(None) };
    let id = text.strip_prefix('<').and_then(|rest| rest.strip_suffix('>')).unwrap_or(text);
    if (1..=900).contains(&id.len()) && id.chars().all(|c| c.is_ascii_graphic() && !"<>".contains(c)) {
        Ok(Some(id))
    } else {
        Err(fields.problem("in_reply_to", "must be one Message-ID, such as <abc@example.org>"))
    }
}

/// Mail cannot carry a NUL, and relays disagree on whether a lone carriage return ends a line.
fn body<'a>(fields: &Fields<'a>) -> Result<&'a str, String> {
    let body = fields.text("body")?;
    match body.lines().position(|line| line.contains(['\0', '\r'])) {
        Some(index) => {
            let problem = format!("holds a NUL or a lone carriage return on line {}; remove it", index + 1);
            Err(fields.problem("body", &problem))
        }
        None => Ok(body),
    }
}

fn attachments<'a>(fields: &Fields<'a>) -> Result<Vec<Attachment<'a>>, String> {
    match fields.get("attachments") {
        None => Ok(Vec::new()),
        Some(Value::Array(list)) if list.len() <= MAX_ATTACHMENTS => {
            let parse = |(index, value)| Attachment::parse(value, &format!("attachments[{index}]"));
            list.iter().enumerate().map(parse).collect()
        }
        Some(_) => Err(fields.problem("attachments", &format!("must be a list of at most {MAX_ATTACHMENTS} files"))),
    }
}

/// Who a mail or a draft goes to, and its subject.
#[derive(Debug)]
pub struct Heading<'a> {
    /// At least one recipient.
    pub to: Vec<Address>,
    /// Copies.
    pub cc: Vec<Address>,
    /// Blind copies.
    pub bcc: Vec<Address>,
    /// Where replies go.
    pub reply_to: Vec<Address>,
    /// One line, which may be empty.
    pub subject: &'a str,
}

impl<'a> Heading<'a> {
    /// The names of the [facts](Self::facts).
    pub const FACT_NAMES: [&'static str; 6] =
        ["from", "recipients", "reply_to", "subject", "attachments", "has_attachments"];

    /// Reads the five fields.
    pub fn parse(fields: &Fields<'a>, max_recipients: usize) -> Result<Self, String> {
        let heading = Self {
            to: fields.addresses("to", max_recipients)?,
            cc: fields.addresses("cc", max_recipients)?,
            bcc: fields.addresses("bcc", max_recipients)?,
            reply_to: fields.addresses("reply_to", max_recipients)?,
            subject: fields.line("subject", MAX_SUBJECT_CHARS)?,
        };
        if heading.to.is_empty() {
            return Err(fields.problem("to", "needs at least one address"));
        }
        if heading.recipients().count() > max_recipients {
            return Err(format!(
                "`to`, `cc` and `bcc` are over the limit of {max_recipients} addresses together; send several mails"
            ));
        }
        Ok(heading)
    }

    /// Everyone who gets the mail.
    pub fn recipients(&self) -> impl Iterator<Item = &Address> {
        self.to.iter().chain(&self.cc).chain(&self.bcc)
    }

    /// The facts of a mail with this heading. Neither a name, a capital nor the order makes another target of it.
    pub fn facts(&self, from: Option<&Address>, attachments: usize) -> Facts {
        let bare = |address: &Address| address.email.to_ascii_lowercase();
        let sorted = |addresses: BTreeSet<String>| Value::from_iter(addresses);
        let mut facts = Facts::default()
            .with_target("recipients", sorted(self.recipients().map(bare).collect()))
            .with_target("has_attachments", attachments > 0)
            .with("attachments", attachments)
            .with("subject", self.subject);
        if let Some(from) = from {
            facts = facts.with_target("from", bare(from));
        }
        if !self.reply_to.is_empty() {
            facts = facts.with_target("reply_to", sorted(self.reply_to.iter().map(bare).collect()));
        }
        facts
    }

    /// The top of the approver's view.
    pub fn reading(&self, from: &str) -> Reading {
        let mut reading = Reading::new("Email").prose_field("From", from);
        for (label, list) in [("To", &self.to), ("Cc", &self.cc), ("Bcc", &self.bcc), ("Reply-To", &self.reply_to)] {
            if !list.is_empty() {
                reading =
                    reading.prose_field(label, list.iter().map(Address::to_string).collect::<Vec<_>>().join(", "));
            }
        }
        reading.prose_field("Subject", self.subject)
    }
}
