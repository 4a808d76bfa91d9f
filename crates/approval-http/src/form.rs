//! Nested values as a form.

use serde::Serialize;
use serde_json::Value;

pub fn encode(value: &impl Serialize) -> Result<String, String> {
    let fields = form_fields(&serde_json::to_value(value).map_err(|error| error.to_string())?)?;
    Ok(form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish())
}

/// The names and values that an object has as a form, before they are escaped.
pub fn form_fields(value: &Value) -> Result<Vec<(String, String)>, String> {
    let mut fields = Vec::new();
    let members = value.as_object().ok_or("only an object can be one")?;
    members.iter().try_for_each(|(name, member)| add(&mut fields, name, member))?;
    Ok(fields)
}

/// `text` as one segment of a path, or one name or value of a query.
pub fn escaped(text: &str) -> String {
    percent_encoding::utf8_percent_encode(text, crate::request::IN_VALUE).to_string()
}

fn add(fields: &mut Vec<(String, String)>, name: &str, value: &Value) -> Result<(), String> {
    match value {
        Value::Null => {}
        Value::String(text) => fields.push((name.into(), text.clone())),
        Value::Bool(_) | Value::Number(_) => fields.push((name.into(), value.to_string())),
        Value::Array(items) => {
            items.iter().enumerate().try_for_each(|(index, item)| add(fields, &format!("{name}[{index}]"), item))?;
        }
        Value::Object(members) => {
            for (inner, member) in members {
                // The far side would read another nesting than the approver did.
                if inner.is_empty() || inner.contains(['[', ']']) {
                    return Err("a nested name is empty or has a bracket".into());
                }
                add(fields, &format!("{name}[{inner}]"), member)?;
            }
        }
    }
    Ok(())
}
