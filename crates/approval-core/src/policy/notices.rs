//! The `notices` key: where a server says that something needs a human.

#![allow(missing_docs)]

use super::{
    Policy,
    settings::{Scale, Settings},
};
use crate::document::{Field, Result};

/// One entry under `notices`. Its URL and secrets are in the vault.
#[doc(hidden)]
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Destination {
    pub name: String,
    pub format: NoticeFormat,
    /// It is told only of what one of them may decide. With `None`, it is told of everything.
    pub approvers: Option<Vec<String>>,
    /// Whether a notice quotes its action.
    pub content: bool,
}

#[doc(hidden)]
#[derive(Debug, Clone, PartialEq)]
pub enum NoticeFormat {
    Webhook,
    Slack,
    Ntfy,
    Email { from: String, to: Vec<String> },
}

impl Policy {
    #[doc(hidden)]
    pub fn destinations(&self) -> &[Destination] {
        &self.extensions.notices
    }
}

impl Destination {
    pub(super) fn read(name: &str, field: Field) -> Result<Self> {
        let table = field.table(&["format", "from", "to", "approvers", "content"])?;
        let format = match table.required("format", "slack")?.one_of(&["webhook", "slack", "ntfy", "email"])? {
            "email" => NoticeFormat::Email {
                from: address(table.required("from", "gate@example.org")?)?,
                to: table.required("to", "[ana@example.org]")?.one_or_more(address)?,
            },
            _ if let Some(stray) = table.get("from").or(table.get("to")) => {
                return Err(
                    stray.fault(format_args!("this is for `format: email`; store the URL as notices.{name}.url"))
                );
            }
            "slack" => NoticeFormat::Slack,
            "ntfy" => NoticeFormat::Ntfy,
            _ => NoticeFormat::Webhook,
        };
        Ok(Self {
            name: name.into(),
            format,
            approvers: table.optional("approvers", |field| field.non_empty_list(Field::id))?,
            content: table.optional("content", Field::boolean)?.unwrap_or(false),
        })
    }

    pub(super) fn describe(&self, settings: &mut Settings) {
        let key = |member: &str| format!("notices.{}.{member}", self.name);
        // Who is told, and of what, matters only where content goes along.
        let mut readers = |member, names: &[String], with_content: fn(&mut Settings, String, &[String])| {
            let mut sorted = names.to_vec();
            sorted.sort();
            let listed = (!names.is_empty()).then(|| format!("[{}]", sorted.join(", ")));
            match self.content {
                true => with_content(settings, key(member), names),
                false => settings.add(key(member), listed, Scale::Neutral),
            }
        };
        readers("approvers", self.approvers.as_deref().unwrap_or_default(), Settings::only_these);
        let format = match &self.format {
            NoticeFormat::Webhook => "webhook",
            NoticeFormat::Slack => "slack",
            NoticeFormat::Ntfy => "ntfy",
            NoticeFormat::Email { from, to } => {
                readers("to", to, Settings::permissions);
                settings.add(key("from"), Some(from), Scale::Neutral);
                "email"
            }
        };
        settings.add(key("format"), Some(format), Scale::Scrutiny(1.0));
        settings.add(key("content"), self.content.then_some(true), Scale::Permission);
    }
}

fn address(field: Field) -> Result<String> {
    let is_part = |part: &str| !part.is_empty() && !part.contains(|c: char| c <= ' ' || "@<>,;:\"".contains(c));
    field.text_where("one bare address, such as ana@example.org", |text| {
        text.split_once('@').is_some_and(|(local, domain)| is_part(local) && is_part(domain))
    })
}
