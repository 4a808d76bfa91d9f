//! The `payload` of an `http` entry: the keywords of JSON Schema under which "not listed" has one meaning.

use serde_json::{Map, Value, json};

use crate::document::{Field, Result};

const KEYWORDS: &[&str] = &[
    "type",
    "properties",
    "required",
    "additionalProperties",
    "propertyNames",
    "dependentRequired",
    "minProperties",
    "maxProperties",
    "items",
    "minItems",
    "maxItems",
    "uniqueItems",
    "enum",
    "const",
    "anyOf",
    "oneOf",
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "multipleOf",
    "minLength",
    "maxLength",
    "pattern",
    "format",
    "title",
    "description",
    "examples",
];
const TYPES: &[&str] = &["string", "integer", "number", "boolean", "object", "array", "null"];

pub(super) fn without_members() -> Value {
    json!({"type": "object", "properties": {}, "additionalProperties": false})
}

pub(super) fn read(field: Field) -> Result<Value> {
    let schema = read_part(field.clone())?;
    if schema["type"] != "object" || !schema["properties"].is_object() || schema["additionalProperties"] != false {
        return Err(field.fault("list every member under `properties`, and allow no others"));
    }
    Ok(schema)
}

fn read_part(field: Field) -> Result<Value> {
    let table = field.table(KEYWORDS)?;
    let entry = |(keyword, field): (&str, Field)| Ok((keyword.to_owned(), read_keyword(keyword, field)?));
    let mut schema: Map<_, _> = table.entries().map(entry).collect::<Result<_>>()?;
    if schema.contains_key("properties") {
        schema.entry("type").or_insert("object".into());
        schema.entry("additionalProperties").or_insert(false.into());
    }
    let schema = Value::Object(schema);
    if let Some(required) = table.get("required").filter(|_| schema["additionalProperties"] == false) {
        required.list(|name| {
            name.text_where("a member that `properties` lists", |name| schema["properties"].get(name).is_some())
        })?;
    }
    Ok(schema)
}

fn read_keyword(keyword: &str, field: Field) -> Result<Value> {
    Ok(match keyword {
        "type" => match &field.one_or_more(|name| name.one_of(TYPES))?[..] {
            [one] => json!(one),
            several => json!(several),
        },
        "properties" => {
            field.open_table()?.entries().map(|(name, part)| Ok((name, read_part(part)?))).collect::<Result<_>>()?
        }
        "additionalProperties" if !field.is_mapping() => field.boolean()?.into(),
        "additionalProperties" | "propertyNames" | "items" => read_part(field)?,
        "anyOf" | "oneOf" => field.non_empty_list(read_part)?.into(),
        "required" => field.list(Field::text)?.into(),
        "enum" | "examples" => field.non_empty_list(Field::json)?.into(),
        "const" | "dependentRequired" => field.json()?,
        "uniqueItems" => field.boolean()?.into(),
        "pattern" | "format" | "title" | "description" => field.text()?.into(),
        _ => Some(field.clone().json()?).filter(Value::is_number).ok_or_else(|| field.expected("a number"))?,
    })
}

/// Refuses unless every valid payload has a member at `path`, which is neither an object nor a list.
pub(super) fn check_required_value<'a>(
    schema: &Value,
    path: impl IntoIterator<Item = &'a str>,
) -> std::result::Result<(), String> {
    let mut found = (schema, "");
    for name in path {
        let (outer, _) = found;
        let Some(inner) = outer["properties"].get(name) else {
            return Err(format!("`payload` lists no member {name:?}; add it to `properties` and to `required`"));
        };
        if !outer["required"].as_array().is_some_and(|required| required.contains(&name.into())) {
            return Err(format!("a payload may lack the member {name:?}; add it to `required`"));
        }
        found = (inner, name);
    }
    let (member, name) = found;
    if member["type"] == "object" || member["type"] == "array" {
        return Err(format!("the member {name:?} must be a text or a number"));
    }
    Ok(())
}
