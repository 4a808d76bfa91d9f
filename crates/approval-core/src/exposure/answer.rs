//! The text that a model reads in a tool's or an API's answer.

use std::collections::BTreeSet;

use serde_json::Value;

/// Each string and key once, without an MCP result's media, which would use up the room for text.
#[doc(hidden)]
pub fn text_of(answer: &Value) -> String {
    let (mut texts, mut unread) = (BTreeSet::new(), vec![answer.clone()]);
    while let Some(mut value) = unread.pop() {
        let media = match value["type"].as_str() {
            Some("image" | "audio") if value["mimeType"].is_string() => "/data",
            Some("resource") => "/resource/blob",
            _ => "-",
        };
        value.pointer_mut(media).filter(|data| data.as_str().is_some_and(is_base64)).map(Value::take);
        match value {
            Value::String(text) => {
                // Tools often return JSON as text, and a model reads through its escapes.
                unread.extend(Some(&text).filter(|text| text.contains('\\')).and_then(|text| text.parse().ok()));
                texts.insert(text);
            }
            Value::Array(items) => unread.extend(items),
            Value::Object(members) => unread.extend(members.into_iter().flat_map(|(key, value)| [key.into(), value])),
            _ => {}
        }
    }
    Vec::from_iter(texts).join("\n")
}

fn is_base64(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/=\r\n".contains(&byte))
}
