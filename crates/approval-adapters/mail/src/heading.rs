use std::collections::BTreeSet;

use approval_core::{Facts, Reading};
use serde_json::Value;

use crate::{Address, AddressList, Fields};

pub(crate) const MAX_SUBJECT_CHARS: usize = 998;

/// Who a mail or a draft goes to, and its subject.
#[derive(Debug)]
pub struct Heading<'a> {
    /// Recipients. This, `cc` or `bcc` has at least one.
    pub to: AddressList,
    /// Copies.
    pub cc: AddressList,
    /// Blind copies.
    pub bcc: AddressList,
    /// Where replies go.
    pub reply_to: AddressList,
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
        if heading.recipients().next().is_none() {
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
        [&self.to, &self.cc, &self.bcc].into_iter().flat_map(AddressList::addresses)
    }

    /// Each list, with its member's name and its header's.
    pub fn lists(&self) -> [(&'static str, &'static str, &AddressList); 4] {
        [
            ("to", "To", &self.to),
            ("cc", "Cc", &self.cc),
            ("bcc", "Bcc", &self.bcc),
            ("reply_to", "Reply-To", &self.reply_to),
        ]
    }

    /// The facts of a mail with this heading. Neither a name, a capital nor the order makes another target of it.
    pub fn facts(&self, from: Option<&Address>, attachments: usize) -> Facts {
        let bare = |address: &Address| address.email.to_lowercase();
        let sorted = |addresses: BTreeSet<String>| Value::from_iter(addresses);
        let mut facts = Facts::default()
            .with_target("recipients", sorted(self.recipients().map(bare).collect()))
            .with_target("has_attachments", attachments > 0)
            .with("attachments", attachments)
            .with("subject", self.subject);
        if let Some(from) = from {
            facts = facts.with_target("from", bare(from));
        }
        if self.reply_to.addresses().next().is_some() {
            facts = facts.with_target("reply_to", sorted(self.reply_to.addresses().map(bare).collect()));
        }
        facts
    }

    /// The top of the approver's view.
    pub fn reading(&self, from: &str) -> Reading {
        let mut reading = Reading::new("Email").prose_field("From", from);
        for (_, label, list) in self.lists().into_iter().filter(|(.., list)| !list.0.is_empty()) {
            reading = reading.prose_field(label, list.to_string());
        }
        reading.prose_field("Subject", self.subject)
    }
}
