//! Reports what an untrusted tool returned, before the model can act on it.

use std::collections::BTreeSet;

use approval_core::{Code, Refusal, Value, exposure::Origin};
use approval_workspace::Gateway;

use crate::lines::Line;

/// Returns the line if it may go on: it has no untrusted `origin`, or the gate now knows of it.
pub async fn report(gateway: &dyn Gateway, origin: Option<Origin>, line: Line) -> Result<Vec<u8>, Refusal> {
    let Some(origin) = origin else { return Ok(line.bytes) };
    let withheld = |code, why: String| {
        Refusal::new(code, format!("the tool ran, but its result is withheld since it cannot be reported: {why}"))
    };
    let message = serde_json::from_slice(&line.bytes).map_err(|error| withheld(Code::Io, error.to_string()))?;
    match gateway.expose(origin, text_of(message)).await {
        // With no room for the text, the gate sends every outward payload to a human.
        Err(refusal) if refusal.code != Code::ExposuresFull => Err(withheld(refusal.code, refusal.message)),
        _ => Ok(line.bytes),
    }
}

/// Each string and key once, without the media that would use up the room for text.
fn text_of(mut message: Value) -> String {
    message.as_object_mut().map(|members| members.remove("id"));
    for block in message.pointer_mut("/result/content").and_then(Value::as_array_mut).into_iter().flatten() {
        let media = if matches!(block["type"].as_str(), Some("image" | "audio")) { "/data" } else { "/resource/blob" };
        block.pointer_mut(media).map(Value::take);
    }
    let (mut texts, mut unread) = (BTreeSet::new(), vec![message]);
    while let Some(value) = unread.pop() {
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
