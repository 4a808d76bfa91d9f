use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Enclosure;

/// A payload as a person reads it. Every channel shows all of it, as text.
///
/// ```
/// use approval_core::{BodyFormat, Reading};
///
/// let reading = Reading::new("Post").field("Channel", "#general").body(BodyFormat::Text, "We shipped.");
/// assert_eq!(reading.fields[0].value, "#general");
/// ```
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Reading {
    /// What kind of thing it is, such as `Email`.
    pub title: String,
    /// Short facts, such as recipients.
    #[serde(default)]
    pub fields: Vec<Field>,
    /// The content.
    #[serde(default)]
    pub bodies: Vec<Body>,
    /// The payload mirrors something that is kept elsewhere, such as a draft, so no channel offers to edit it.
    #[serde(default)]
    pub frozen: bool,
    /// The files that the payload carries or binds.
    #[doc(hidden)]
    #[serde(skip)]
    pub files: Vec<Enclosure>,
}

/// One labelled line of a [`Reading`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Field {
    /// Such as `To`.
    pub label: String,
    /// The value.
    pub value: String,
    /// The value is in a human language, and is set like [`BodyFormat::Text`]. Otherwise it is set like code.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub prose: bool,
}

/// A block of a [`Reading`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Body {
    /// How to set it.
    pub format: BodyFormat,
    /// The whole text.
    pub text: String,
    /// A heading that tells it from the other blocks.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
}

/// How a [`Body`] is set.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum BodyFormat {
    /// Prose, in its own direction and with the invisible characters that its script or its emoji need.
    Text,
    /// A command or data, in fixed width and from left to right, with every invisible character spelt out.
    Code,
    /// HTML, shown as source.
    Html,
    /// Code in which a line that starts with `-` is removed, and one that starts with `+` is added.
    Diff,
}

impl Reading {
    /// A reading with only its title.
    pub fn new(title: impl Into<String>) -> Self {
        Self { title: title.into(), fields: Vec::new(), bodies: Vec::new(), frozen: false, files: Vec::new() }
    }

    /// Adds a labelled line.
    #[must_use]
    pub fn field(mut self, label: impl Into<String>, value: impl Into<String>) -> Self {
        self.fields.push(Field { label: label.into(), value: value.into(), prose: false });
        self
    }

    /// Adds a labelled line of [`prose`](Field::prose), such as a subject.
    #[must_use]
    pub fn prose_field(mut self, label: impl Into<String>, value: impl Into<String>) -> Self {
        self.fields.push(Field { label: label.into(), value: value.into(), prose: true });
        self
    }

    /// Adds a block.
    #[must_use]
    pub fn body(mut self, format: BodyFormat, text: impl Into<String>) -> Self {
        self.bodies.push(Body { format, text: text.into(), label: None });
        self
    }

    pub(crate) fn push_labelled(&mut self, label: String, format: BodyFormat, text: String) {
        self.bodies.push(Body { format, text, label: Some(label) });
    }

    /// Marks it as [`frozen`](field@Self::frozen).
    #[must_use]
    pub fn freeze(self) -> Self {
        Self { frozen: true, ..self }
    }

    /// A payload shown as indented JSON.
    pub fn of_json(payload: &Value) -> Self {
        Self::new("Payload").body(BodyFormat::Code, format!("{payload:#}"))
    }
}
