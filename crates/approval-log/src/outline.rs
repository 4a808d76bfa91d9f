//! Looking at a few members of an object, in memory that does not grow with the rest.

use serde::de::IgnoredAny;
use serde_json::{Deserializer, Map, Value};

/// The wanted members of an object.
#[derive(Default)]
pub(crate) struct Outline<'a> {
    /// Their values, with an empty array in place of any array or object.
    pub values: Map<String, Value>,
    /// The first key that was not wanted.
    pub other_key: Option<String>,
    texts: Vec<(String, &'a str)>,
}

impl<'a> Outline<'a> {
    /// `object` is canonical JSON.
    pub fn of(object: &'a str, wanted: &[&str]) -> Self {
        let (mut outline, mut rest) = (Self::default(), object);
        while let Some((key, text)) = next_value(&mut rest).zip(next_value(&mut rest)) {
            let key: String = serde_json::from_str(key).unwrap_or_default();
            if wanted.contains(&key.as_str()) {
                let scalar = (!text.starts_with(['[', '{'])).then(|| approval_jcs::parse(text.as_bytes()).ok());
                outline.values.insert(key.clone(), scalar.flatten().unwrap_or(Value::Array(Vec::new())));
                outline.texts.push((key, text));
            } else {
                outline.other_key.get_or_insert(key);
            }
        }
        outline
    }

    pub fn text(&self, wanted: &str) -> Option<&'a str> {
        self.texts.iter().find(|(key, _)| key == wanted).map(|&(_, text)| text)
    }
}

/// Takes one brace, colon or comma, and the key or value after it.
fn next_value<'a>(rest: &mut &'a str) -> Option<&'a str> {
    let text = rest.strip_prefix(['{', ':', ','])?;
    let mut values = Deserializer::from_str(text).into_iter::<IgnoredAny>();
    values.next()?.ok()?;
    let (value, after) = text.split_at_checked(values.byte_offset())?;
    *rest = after;
    Some(value)
}
