//! The keywords of JSON Schema that a payload's shape uses. Any other is taken to hold, so none raises a false alarm.

use approval_core::Value;

/// Bounds a `$ref` that leads to itself.
const MAX_DEPTH: usize = 24;

/// How `value` contradicts `schema`, if it does.
pub fn contradiction(schema: &Value, value: &Value) -> Option<String> {
    Walk { root: schema, depth: 0 }.check(schema, value, "the payload").err()
}

struct Walk<'a> {
    root: &'a Value,
    depth: usize,
}

impl Walk<'_> {
    fn check(&self, schema: &Value, value: &Value, name: &str) -> Result<(), String> {
        if self.depth > MAX_DEPTH {
            return Ok(());
        }
        let (inner, list) = (Walk { depth: self.depth + 1, ..*self }, |keyword: &str| schema[keyword].as_array());
        if *schema == false {
            return Err(format!("{name} is not allowed"));
        }
        if let Some((keyword, wanted)) = schema.as_object().into_iter().flatten().find(|(k, v)| !holds(k, v, value)) {
            return Err(format!("{name} does not meet `{keyword}`: {wanted}"));
        }
        let referred = schema["$ref"].as_str().and_then(|to| self.root.pointer(to.strip_prefix('#')?));
        list("allOf").into_iter().flatten().chain(referred).try_for_each(|also| inner.check(also, value, name))?;
        for options in ["anyOf", "oneOf"].into_iter().filter_map(list) {
            options.iter().map(|option| inner.check(option, value, name)).reduce(Result::or).unwrap_or(Ok(()))?;
        }
        for (member, item) in value.as_object().into_iter().flatten() {
            let others = schema.get("additionalProperties").filter(|_| schema.get("patternProperties").is_none());
            let rule = schema["properties"].get(member).or(others);
            rule.map_or(Ok(()), |rule| inner.check(rule, item, &format!("`{member}`")))?;
        }
        let mut items = value.as_array().into_iter().flatten().skip(list("prefixItems").map_or(0, Vec::len));
        items.try_for_each(|item| inner.check(&schema["items"], item, name))
    }
}

fn holds(keyword: &str, wanted: &Value, value: &Value) -> bool {
    let same = |other: &Value| other == value || other.as_f64().is_some_and(|number| value.as_f64() == Some(number));
    let measure = match keyword {
        "minimum" | "maximum" => value.as_f64(),
        "minLength" | "maxLength" => value.as_str().map(|text| text.chars().count() as f64),
        "minItems" | "maxItems" => value.as_array().map(|items| items.len() as f64),
        _ => None,
    };
    match (keyword, wanted, measure.zip(wanted.as_f64())) {
        (_, _, Some((found, bound))) => found == bound || (found > bound) == keyword.starts_with("min"),
        ("type", Value::Array(types), _) => types.iter().any(|one| holds(keyword, one, value)),
        ("type", Value::String(name), _) => match value {
            Value::Null => name == "null",
            Value::Bool(_) => name == "boolean",
            Value::Number(n) => name == "number" || name == "integer" && n.as_f64().is_some_and(|n| n.fract() == 0.0),
            Value::String(_) => name == "string",
            Value::Array(_) => name == "array",
            Value::Object(_) => name == "object",
        },
        ("enum", Value::Array(choices), _) => choices.iter().any(same),
        ("const", _, _) => same(wanted),
        ("required", Value::Array(names), _) if value.is_object() => {
            names.iter().filter_map(Value::as_str).all(|name| value.get(name).is_some())
        }
        _ => true,
    }
}
