//! A type's JSON Schema, closed to unknown members.

use schemars::{JsonSchema, generate::SchemaSettings};
use serde_json::{Value, json};

const BRANCHES: [&str; 3] = ["allOf", "anyOf", "oneOf"];
/// What `read` enforces, and what only informs.
const KEYWORDS: &str = "type const enum minimum maximum minLength maxLength minItems maxItems items prefixItems \
    properties required additionalProperties unevaluatedProperties allOf anyOf oneOf \
    title description default examples deprecated format readOnly writeOnly";

/// The schema, and what is wrong with it if it promises something that would not be enforced.
pub fn of<T: JsonSchema>() -> (Value, Option<String>) {
    let settings = SchemaSettings::draft2020_12().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    let (mut schema, mut flaw) = (settings.into_generator().into_root_schema_for::<T>().to_value(), None);
    close(&mut schema, false, &mut flaw);
    // Hosts take only a tool whose schema says so, which that of an enum does not.
    if let Some(keywords) = schema.as_object_mut() {
        keywords.entry("type").or_insert("object".into());
    }
    let not_object = (schema["type"] != "object").then(|| "it must be a struct, or an enum of structs".into());
    (schema, flaw.or(not_object))
}

/// `is_part` marks a schema that describes only some of its object's members, as that of a flattened enum does.
fn close(schema: &mut Value, is_part: bool, flaw: &mut Option<String>) {
    let Some(keywords) = schema.as_object_mut() else { return };
    let has = |keyword: &str| keywords.contains_key(keyword);
    let is_shared = has("allOf") || (has("properties") && BRANCHES.into_iter().any(has));
    let is_object = has("properties") || keywords.get("type").is_some_and(|kind| allows(kind, "object"));
    if !is_part && !has("additionalProperties") && !has("unevaluatedProperties") {
        if is_shared {
            keywords.insert("unevaluatedProperties".into(), false.into());
        } else if is_object && !BRANCHES.into_iter().any(has) {
            keywords.insert("additionalProperties".into(), false.into());
        }
    }
    for (keyword, value) in keywords {
        match keyword.as_str() {
            "properties" => {
                value.as_object_mut().into_iter().flatten().for_each(|(_, member)| close(member, false, flaw));
            }
            "items" | "additionalProperties" | "unevaluatedProperties" => close(value, false, flaw),
            "prefixItems" => value.as_array_mut().into_iter().flatten().for_each(|item| close(item, false, flaw)),
            "allOf" | "anyOf" | "oneOf" => {
                value.as_array_mut().into_iter().flatten().for_each(|part| close(part, is_part || is_shared, flaw));
            }
            "$ref" | "$defs" => *flaw = Some("it may not contain itself".into()),
            known if known.starts_with("x-") || KEYWORDS.split(' ').any(|keyword| keyword == known) => {}
            other => *flaw = Some(format!("its schema has `{other}`, which is not enforced; check that in `validate`")),
        }
    }
}

/// Whether the value of a `type` keyword includes `kind`.
fn allows(kinds: &Value, kind: &str) -> bool {
    kinds == kind || kinds.as_array().is_some_and(|kinds| kinds.contains(&json!(kind)))
}

fn branches(schema: &Value) -> impl Iterator<Item = &Value> {
    BRANCHES.into_iter().filter_map(|keyword| schema[keyword].as_array()).flatten()
}

/// Each member that an object may have by name, in any variant, with its schema.
pub fn members(schema: &Value) -> Vec<(&str, &Value)> {
    let own = schema["properties"].as_object().into_iter().flatten().map(|(name, member)| (name.as_str(), member));
    own.chain(branches(schema).flat_map(members)).collect()
}

/// Whether every value but null is a text, a number, a boolean or a list of those.
pub fn is_fact(schema: &Value) -> bool {
    is_plain(schema, true)
}

fn is_plain(schema: &Value, may_be_list: bool) -> bool {
    match &schema["type"] {
        Value::Null => branches(schema).next().is_some() && branches(schema).all(|part| is_plain(part, may_be_list)),
        kinds if allows(kinds, "array") => may_be_list && is_plain(&schema["items"], false),
        kinds => !allows(kinds, "object"),
    }
}
