use std::fmt::Write;

use crate::Digest;

/// The named fields that are about to leave the machine.
#[derive(Debug, Clone, Default)]
pub struct Content(Vec<(String, String)>);

impl Content {
    /// No fields.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a field, unless its value is `None`. A name that is given twice keeps both values, in order.
    #[must_use]
    pub fn field<'a>(mut self, name: &str, value: impl Into<Option<&'a str>>) -> Self {
        self.0.extend(value.into().map(|value| (name.into(), value.into())));
        self
    }

    /// A hash of the names and values that ignores only their order and the reflowing of whitespace. No fields have
    /// none. The gate has no such leniency: it binds exact bytes.
    ///
    /// It is the SHA-256 of the fields sorted by name, each as `<name length>:<name><value length>:<value>`. Lengths,
    /// order and whitespace are JavaScript's, so that a program in that language can compute the same.
    pub fn fingerprint(&self) -> Option<Digest> {
        let mut fields: Vec<_> = self.0.iter().collect();
        fields.sort_by(|(a, _), (b, _)| a.encode_utf16().cmp(b.encode_utf16()));
        let mut written = String::new();
        for (name, value) in fields {
            let words: Vec<_> = value.split(is_javascript_space).filter(|word| !word.is_empty()).collect();
            for text in [name, &words.join(" ")] {
                let _ = write!(written, "{}:{text}", text.encode_utf16().count());
            }
        }
        (!written.is_empty()).then(|| Digest::of(written))
    }
}

fn is_javascript_space(c: char) -> bool {
    c == '\u{feff}' || (c.is_whitespace() && c != '\u{85}')
}
