use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::{Refusal, refusal::refuse};

const MAX_NAME_BYTES: usize = 300;

/// Where the agent read something. It prints as `page https://example.com/`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Origin {
    /// The kind of place.
    pub surface: Surface,
    /// Its URL, the sender's address for a mailbox, or any other name that the approver will recognize.
    pub name: String,
}

/// A kind of place where a stranger can write.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Surface {
    /// A web page.
    Page,
    /// Mail.
    Mailbox,
    /// A chat.
    Channel,
    /// A file.
    Document,
}

impl Origin {
    /// The place called `name` on `surface`.
    pub fn new(surface: Surface, name: impl Into<String>) -> Self {
        Self { surface, name: name.into() }
    }

    /// A page chooses its own URL, so a long one is cut: a refusal would let the page go unreported.
    pub(super) fn shortened(&self) -> Self {
        Self::new(self.surface, &self.name[..self.name.floor_char_boundary(MAX_NAME_BYTES)])
    }

    /// Who could have written it, erring towards one author: the last two labels of its host. Paths, subdomains,
    /// ports, IP addresses and file names are free to make up, so all that have no domain share the empty site.
    pub(super) fn site(&self) -> String {
        let host = self.host().unwrap_or_default().to_ascii_lowercase();
        let is_label = |label: &str| label.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
        let mut labels = host.trim_end_matches('.').rsplit('.');
        match (labels.next(), labels.next()) {
            (Some(top), Some(domain))
                if top.starts_with(char::is_alphabetic) && is_label(top) && is_label(domain) && host.len() < 256 =>
            {
                format!("{domain}.{top}")
            }
            _ => String::new(),
        }
    }

    fn host(&self) -> Option<&str> {
        match self.name.strip_prefix("https://").or_else(|| self.name.strip_prefix("http://")) {
            Some(rest) => rest.split(['/', '\\', '?', '#']).next()?.rsplit('@').next()?.split(':').next(),
            None if self.surface == Surface::Mailbox => Some(self.name.rsplit_once('@')?.1.trim_end_matches('>')),
            None => None,
        }
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.surface.as_str(), crate::visible(&self.name))
    }
}

impl Surface {
    /// Every surface.
    pub const ALL: &[Self] = &[Self::Page, Self::Mailbox, Self::Channel, Self::Document];

    /// Its name, such as `page`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Page => "page",
            Self::Mailbox => "mailbox",
            Self::Channel => "channel",
            Self::Document => "document",
        }
    }
}

impl FromStr for Surface {
    type Err = Refusal;

    fn from_str(name: &str) -> Result<Self, Refusal> {
        match Self::ALL.iter().find(|surface| surface.as_str() == name) {
            Some(&surface) => Ok(surface),
            None => refuse!(Usage, "{name:?} is not a surface; use page, mailbox, channel or document"),
        }
    }
}
