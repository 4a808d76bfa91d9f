//! Nested values as a form.

use serde::Serialize;
use serde_json::Value;

type Form = form_urlencoded::Serializer<'static, String>;

pub fn encode(value: &impl Serialize) -> Result<String, String> {
    let Value::Object(members) = serde_json::to_value(value).map_err(|error| error.to_string())? else {
        return Err("only an object can be one".into());
    };
    let mut form = Form::new(String::new());
    members.iter().try_for_each(|(name, member)| add(&mut form, name, member))?;
    Ok(form.finish())
}

fn add(form: &mut Form, name: &str, value: &Value) -> Result<(), String> {
    match value {
        Value::Null => {}
        Value::String(text) => _ = form.append_pair(name, text),
        Value::Bool(_) | Value::Number(_) => _ = form.append_pair(name, &value.to_string()),
        Value::Array(items) => {
            items.iter().enumerate().try_for_each(|(index, item)| add(form, &format!("{name}[{index}]"), item))?;
        }
        Value::Object(members) => {
            for (inner, member) in members {
                // The far side would read another nesting than the approver did.
                if inner.is_empty() || inner.contains(['[', ']']) {
                    return Err("a nested name is empty or has a bracket".into());
                }
                add(form, &format!("{name}[{inner}]"), member)?;
            }
        }
    }
    Ok(())
}
