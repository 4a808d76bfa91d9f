//! Every member of a payload, as the approver reads it.

use serde_json::{Map, Value};

use super::schema;
use crate::{BodyFormat, Reading, adapter::format_of};

const MAX_LINE_BYTES: usize = 200;

/// `written` is `given` with the defaults filled in, which have an effect too.
pub fn of(schema: &Value, given: &Value, written: Value) -> Reading {
    let mut reading = Reading::new(schema["title"].as_str().unwrap_or("Payload"));
    let Value::Object(members) = written else { return reading.data(&written) };
    let (declared, mut rest) = (schema::members(schema), Map::new());
    for (name, value) in members {
        // A name that the agent chose could pass for one of the card's own labels.
        let is_label = declared.iter().any(|(known, _)| *known == name);
        match value {
            Value::Null if given.get(&name).is_none() => {}
            Value::Bool(_) | Value::Number(_) if is_label => reading = reading.field(name, value.to_string()),
            Value::String(text) if is_label && !text.is_empty() && text.trim_matches(' ') == text => {
                match format_of(&name) {
                    format if text.contains('\n') || text.len() > MAX_LINE_BYTES => {
                        reading.push_labelled(name, format, text);
                    }
                    BodyFormat::Text => reading = reading.prose_field(name, text),
                    _ => reading = reading.field(name, text),
                }
            }
            value => _ = rest.insert(name, value),
        }
    }
    if rest.is_empty() { reading } else { reading.data(&rest.into()) }
}
