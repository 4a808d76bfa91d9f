//! Schemas in the form that every host takes. Gemini refuses a whole list of tools if one `type` in it is a list.

use approval_core::{Value, json};
use serde_json::Map;

/// The keywords that hold a schema or a list of them, and those that hold schemas by name.
const NESTED: &str = "items prefixItems additionalItems unevaluatedItems contains additionalProperties \
    unevaluatedProperties propertyNames allOf anyOf oneOf not if then else contentSchema";
const NAMED: &str = "properties patternProperties dependentSchemas dependencies $defs definitions";
/// What a host expects beside each of these types.
const SHAPES: [(&str, &str); 2] = [
    ("array", "items prefixItems additionalItems"),
    ("object", "properties patternProperties additionalProperties required"),
];

/// What null means in a member that may be left out.
#[derive(Clone, Copy, PartialEq)]
pub enum Null {
    /// The same as leaving it out, so it need not be offered.
    Absent,
    /// Nobody here knows, and it may clear a field.
    Kept,
}

pub fn without_type_lists(schema: &mut Map<String, Value>, null: Null) {
    if null == Null::Absent {
        let required = schema.get("required").and_then(Value::as_array).cloned().unwrap_or_default();
        for (name, member) in schema.get_mut("properties").and_then(Value::as_object_mut).into_iter().flatten() {
            if let Some(member) = member.as_object_mut().filter(|_| !required.contains(&json!(name))) {
                drop_null(member);
            }
        }
    }
    for_each_nested(schema, &mut |nested| without_type_lists(nested, null));
    let Some(kinds) = schema.get("type").and_then(Value::as_array).cloned() else { return };
    if let [only] = &kinds[..] {
        schema.insert("type".into(), only.clone());
        return;
    }
    schema.remove("type");
    let mut branch = |kind: Value| {
        let keywords = SHAPES.iter().filter(|shape| kind == shape.0).flat_map(|shape| shape.1.split(' '));
        let mut branch: Map<_, _> = keywords.filter_map(|keyword| schema.remove_entry(keyword)).collect();
        branch.insert("type".into(), kind);
        Value::Object(branch)
    };
    let branches = kinds.into_iter().map(&mut branch).collect();
    if let Some(earlier) = schema.insert("anyOf".into(), branches)
        && let Value::Array(parts) = schema.entry("allOf").or_insert(json!([]))
    {
        parts.push(json!({"anyOf": earlier}));
    }
}

/// A reference counts from the root, so it changes when its schema is put at `place` in another.
pub fn move_references(schema: &mut Map<String, Value>, place: &str) {
    if schema.get("$id").is_some_and(Value::is_string) {
        return;
    }
    if let Some(Value::String(target)) = schema.get_mut("$ref")
        && (target == "#" || target.starts_with("#/"))
    {
        target.insert_str(1, place);
    }
    for_each_nested(schema, &mut |nested| move_references(nested, place));
}

fn drop_null(schema: &mut Map<String, Value>) {
    let kinds = schema.get_mut("type").and_then(Value::as_array_mut);
    let Some(kinds) = kinds.filter(|kinds| kinds.iter().any(|kind| kind != "null")) else { return };
    kinds.retain(|kind| kind != "null");
    if let Some(Value::Array(choices)) = schema.get_mut("enum") {
        choices.retain(|choice| !choice.is_null());
    }
    schema.retain(|keyword, value| keyword != "default" || !value.is_null());
}

/// Data, such as a default or a member that is named `type`, is no schema.
fn for_each_nested(schema: &mut Map<String, Value>, visit: &mut dyn FnMut(&mut Map<String, Value>)) {
    for (keyword, value) in schema {
        let is_in = |keywords: &str| keywords.split(' ').any(|known| known == keyword);
        match value {
            Value::Object(named) if is_in(NAMED) => {
                named.values_mut().filter_map(Value::as_object_mut).for_each(&mut *visit);
            }
            Value::Object(nested) if is_in(NESTED) => visit(nested),
            Value::Array(list) if is_in(NESTED) => {
                list.iter_mut().filter_map(Value::as_object_mut).for_each(&mut *visit)
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plain(mut schema: Value, null: Null) -> Value {
        without_type_lists(schema.as_object_mut().unwrap(), null);
        schema
    }

    #[test]
    fn an_optional_member_has_its_one_type_unless_null_may_mean_something() {
        let optional = json!({"properties": {"a": {"type": ["string", "null"], "enum": ["x", null], "default": null}}});
        assert_eq!(plain(optional.clone(), Null::Absent)["properties"]["a"], json!({"type": "string", "enum": ["x"]}));
        let either = json!([{"type": "string"}, {"type": "null"}]);
        assert_eq!(plain(optional.clone(), Null::Kept)["properties"]["a"]["anyOf"], either);
        let required = json!({"properties": optional["properties"], "required": ["a"]});
        assert_eq!(plain(required, Null::Absent)["properties"]["a"]["anyOf"], either);
    }

    #[test]
    fn any_other_list_becomes_branches_with_the_same_meaning() {
        let (data, short) = (json!({"type": ["a", "b"]}), json!([{"maxLength": 1}]));
        let list =
            json!({"type": ["array", "string"], "items": {"type": ["integer"]}, "anyOf": short, "default": data});
        let branches = json!([{"type": "array", "items": {"type": "integer"}}, {"type": "string"}]);
        assert_eq!(
            plain(json!({"$defs": {"type": list}}), Null::Absent)["$defs"]["type"],
            json!({"anyOf": branches, "allOf": [{"anyOf": short}], "default": data})
        );
    }
}
