//! The two kinds of payload, and the request that each becomes.

use approval_core::{Facts, Failure, Reading, Value, json};
use approval_mail::{Address, Attachment, Entry, Heading, Mail, has_encoded_word};
use base64::{Engine, prelude::BASE64_STANDARD};

use crate::draft::Draft;

pub const MAX_RECIPIENTS: usize = 50;
const MAX_REQUEST_BYTES: usize = 6_000_000;
const DIRECT_MARKERS: [&str; 3] = ["from", "body", "content_type"];
const DRAFT_MARKERS: [&str; 3] = ["inbox_id", "draft_id", "text"];

pub enum Outgoing<'a> {
    Direct(Mail<'a>),
    Draft(Draft<'a>),
}

impl<'a> Outgoing<'a> {
    pub fn parse(payload: &'a Value) -> Result<Self, Failure> {
        let marker = |markers: [&'static str; 3]| markers.into_iter().find(|name| payload.get(name).is_some());
        let outgoing = match (marker(DIRECT_MARKERS), marker(DRAFT_MARKERS)) {
            (Some(_), None) => Self::Direct(Mail::parse(payload, MAX_RECIPIENTS).map_err(invalid)?),
            (None, Some(_)) => Self::Draft(Draft::parse(payload).map_err(invalid)?),
            (Some(direct), Some(draft)) => {
                let message = format!("`{direct}` belongs to a direct mail and `{draft}` to a draft; remove one kind");
                return Err(Failure::refused("agentmail-payload-ambiguous", message));
            }
            (None, None) => {
                return Err(invalid(
                    "the payload must be a mail {from, to, subject, body}, or a draft as \
                     `approval payload agentmail-draft` prints it",
                ));
            }
        };
        // The service writes the header, and may let the recipient's reader decode it.
        if has_encoded_word(outgoing.heading().subject) {
            return Err(invalid("`subject` looks MIME-encoded (=?...?); write it as it should be read"));
        }
        Ok(outgoing)
    }

    pub fn heading(&self) -> &Heading<'a> {
        match self {
            Self::Direct(mail) => &mail.heading,
            Self::Draft(draft) => &draft.heading,
        }
    }

    pub fn reading(&self) -> Reading {
        match self {
            Self::Direct(mail) => mail.reading(),
            Self::Draft(draft) => draft.reading(),
        }
    }

    /// An inbox id that is an address is checked to be the sender. Any other says nothing of who sends.
    pub fn facts(&self) -> Facts {
        match self {
            Self::Direct(mail) => mail.facts(),
            Self::Draft(draft) => draft.heading.facts(Address::parse(draft.inbox_id).ok().as_ref(), 0),
        }
    }

    /// The body for `messages/send`, which has no `from`, `body` or `content_type`.
    pub fn request_body(&self) -> Result<String, Failure> {
        let mut body = json!({"subject": self.heading().subject});
        for (name, _, list) in self.heading().lists().into_iter().filter(|(.., list)| !list.0.is_empty()) {
            if list.0.iter().any(|entry| matches!(entry, Entry::Group(..))) {
                return Err(invalid(format!(
                    "`{name}` holds a group, which AgentMail does not take; list its addresses"
                )));
            }
            body[name] = list.addresses().map(Address::to_string).collect();
        }
        match self {
            Self::Draft(draft) => body["text"] = draft.text.into(),
            Self::Direct(mail) => {
                for (name, content) in [("text", mail.text), ("html", mail.html)] {
                    content.inspect(|&content| body[name] = content.into());
                }
                if let Some(id) = mail.in_reply_to {
                    body["headers"]["In-Reply-To"] = format!("<{id}>").into();
                }
                if !mail.references.is_empty() {
                    body["headers"]["References"] = mail.references_header().into();
                }
                if !mail.attachments.is_empty() {
                    body["attachments"] = mail.attachments.iter().map(inline).collect();
                }
            }
        }
        let too_large = || invalid("the mail is over AgentMail's limit of 6 MB; send less, or link to the large part");
        Some(body.to_string()).filter(|body| body.len() <= MAX_REQUEST_BYTES).ok_or_else(too_large)
    }

    pub fn schema() -> Value {
        json!({"type": "object", "oneOf": [Mail::schema(), Draft::schema()]})
    }
}

fn inline(Attachment { filename, content_type, content_id, bytes, .. }: &Attachment) -> Value {
    let content = BASE64_STANDARD.encode(bytes);
    let mut file = json!({"filename": filename, "content_type": content_type.to_string(), "content": content});
    if let Some(id) = content_id {
        (file["content_id"], file["content_disposition"]) = (json!(id), json!("inline"));
    }
    file
}

fn invalid(problem: impl Into<String>) -> Failure {
    Failure::refused("agentmail-payload-invalid", problem)
}
