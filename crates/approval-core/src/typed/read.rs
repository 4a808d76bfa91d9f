//! Reads a payload as its type, and names the member that is wrong.

use std::fmt;

use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Map, Value};

use super::schema;
use crate::visible;

/// The most that a message repeats of the agent's own words.
const MAX_QUOTED_CHARS: usize = 200;

/// The value as a `T`, and as the JSON that the `T` writes.
pub fn strictly<T: Serialize + DeserializeOwned>(schema: &Value, given: &Value) -> Result<(T, Value), String> {
    fits(schema, given, Place::Payload).map_err(|misfit| misfit.message)?;
    let typed: T = serde_path_to_error::deserialize(given).map_err(|error| {
        let why = quoted(&error.inner().to_string());
        match error.path().iter().next() {
            Some(_) => format!("`{}` is not valid: {why}", quoted(&error.path().to_string())),
            None => format!("the payload is not valid: {why}"),
        }
    })?;
    let written = serde_json::to_value(&typed).map_err(|error| format!("the payload cannot be shown: {error}"))?;
    // The schema is the type's own account of what it reads. This holds even where that is wrong.
    is_kept(given, &written, Place::Payload).map_err(|misfit| misfit.message)?;
    Ok((typed, written))
}

#[derive(Clone, Copy)]
enum Place<'a> {
    Payload,
    Member(&'a Place<'a>, &'a str),
    Item(&'a Place<'a>, usize),
}

impl Place<'_> {
    fn depth(self) -> usize {
        match self {
            Self::Payload => 0,
            Self::Member(parent, _) | Self::Item(parent, _) => parent.depth() + 1,
        }
    }

    fn path(self) -> String {
        match self {
            Self::Payload => String::new(),
            Self::Member(Self::Payload, name) => quoted(name),
            Self::Member(parent, name) => format!("{}.{}", parent.path(), quoted(name)),
            Self::Item(parent, index) => format!("{}[{index}]", parent.path()),
        }
    }

    fn refuse(self, problem: impl fmt::Display) -> Result<(), Misfit> {
        let message = match self {
            Self::Payload => format!("the payload {problem}"),
            _ => format!("`{}` {problem}", self.path()),
        };
        Err(Misfit { message, depth: self.depth() })
    }
}

struct Misfit {
    message: String,
    depth: usize,
}

fn quoted(text: &str) -> String {
    visible(&text.chars().take(MAX_QUOTED_CHARS).collect::<String>()).into_owned()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn fits(schema: &Value, value: &Value, place: Place) -> Result<(), Misfit> {
    if schema == false {
        return place.refuse("is not allowed");
    }
    fits_type(&schema["type"], value, place)?;
    if let Some(choices) = choices(schema).filter(|choices| !choices.iter().any(|choice| is_same(choice, value))) {
        return refuse_choice(&choices, place);
    }
    match value {
        Value::Number(number) => within(schema, ["minimum", "maximum"], number.as_f64(), "", place)?,
        Value::String(text) => {
            within(schema, ["minLength", "maxLength"], Some(text.chars().count() as f64), " characters long", place)?;
        }
        Value::Array(items) => {
            within(schema, ["minItems", "maxItems"], Some(items.len() as f64), " items long", place)?;
            for (index, item) in items.iter().enumerate() {
                fits(schema["prefixItems"].get(index).unwrap_or(&schema["items"]), item, Place::Item(&place, index))?;
            }
        }
        Value::Object(members) => fits_object(schema, members, place)?,
        Value::Null | Value::Bool(_) => {}
    }
    list(&schema["allOf"]).iter().try_for_each(|part| fits(part, value, place))?;
    ["anyOf", "oneOf"].into_iter().try_for_each(|keyword| fits_a_variant(list(&schema[keyword]), value, place))
}

fn fits_type(kinds: &Value, value: &Value, place: Place) -> Result<(), Misfit> {
    let kinds = if kinds.is_string() { std::slice::from_ref(kinds) } else { list(kinds) };
    let test = |kind: &Value| match kind.as_str() {
        Some("string") => (value.is_string(), "a string"),
        Some("integer") => (value.is_i64() || value.is_u64(), "an integer"),
        Some("number") => (value.is_number(), "a number"),
        Some("boolean") => (value.is_boolean(), "true or false"),
        Some("array") => (value.is_array(), "a list"),
        Some("object") => (value.is_object(), "an object"),
        _ => (value.is_null(), "null"),
    };
    if kinds.is_empty() || kinds.iter().any(|kind| test(kind).0) {
        return Ok(());
    }
    place.refuse(format!("must be {}", kinds.iter().map(|kind| test(kind).1).collect::<Vec<_>>().join(" or ")))
}

fn choices(schema: &Value) -> Option<Vec<&Value>> {
    schema.get("const").map(|only| vec![only]).or_else(|| Some(schema["enum"].as_array()?.iter().collect()))
}

fn refuse_choice(choices: &[&Value], place: Place) -> Result<(), Misfit> {
    place.refuse(format!("must be {}", choices.iter().map(ToString::to_string).collect::<Vec<_>>().join(" or ")))
}

fn within(schema: &Value, [min, max]: [&str; 2], size: Option<f64>, unit: &str, place: Place) -> Result<(), Misfit> {
    let (min, max) = (&schema[min], &schema[max]);
    if min.is_number() && size < min.as_f64() {
        return place.refuse(format!("must be at least {min}{unit}"));
    }
    if max.is_number() && size > max.as_f64() {
        return place.refuse(format!("must be at most {max}{unit}"));
    }
    Ok(())
}

fn fits_object(schema: &Value, members: &Map<String, Value>, place: Place) -> Result<(), Misfit> {
    let declared = schema::members(schema);
    let others = schema.get("additionalProperties").unwrap_or(&schema["unevaluatedProperties"]);
    for (name, member) in members {
        let place = Place::Member(&place, name);
        match schema["properties"].get(name) {
            Some(schema) => fits(schema, member, place)?,
            None if declared.iter().any(|(known, _)| known == name) => {}
            None if others == false => {
                let known: Vec<_> = declared.iter().map(|(known, _)| *known).collect();
                return place.refuse(format!("is unknown; the members are: {}", known.join(", ")));
            }
            None => fits(others, member, place)?,
        }
    }
    let missing = list(&schema["required"]).iter().filter_map(Value::as_str).find(|name| !members.contains_key(*name));
    missing.map_or(Ok(()), |name| Place::Member(&place, name).refuse("is missing"))
}

/// If none fits, it tells what is wrong with the variant that was most likely meant.
fn fits_a_variant(variants: &[Value], value: &Value, place: Place) -> Result<(), Misfit> {
    let mut misfits = Vec::new();
    for variant in variants {
        let Err(misfit) = fits(variant, value, place) else { return Ok(()) };
        let tags = variant["properties"].as_object().into_iter().flatten();
        let is_tagged_so = tags.filter(|(name, tag)| tag.get("const").is_some_and(|tag| *tag == value[name])).count();
        let present = list(&variant["required"]).iter().filter_map(|name| value.get(name.as_str()?)).count();
        misfits.push(((is_tagged_so, present, misfit.depth, variant["type"] != "null"), misfit));
    }
    let Some((_, likeliest)) = misfits.into_iter().max_by_key(|(likelihood, _)| *likelihood) else { return Ok(()) };
    match variants.iter().map(choices).collect::<Option<Vec<_>>>() {
        Some(choices) => refuse_choice(&choices.concat(), place),
        None => Err(likeliest),
    }
}

fn is_kept(given: &Value, written: &Value, place: Place) -> Result<(), Misfit> {
    match (given, written) {
        (Value::Object(given), Value::Object(written)) => given.iter().try_for_each(|(name, member)| {
            let place = Place::Member(&place, name);
            match written.get(name) {
                Some(written) => is_kept(member, written, place),
                None if member.is_null() => Ok(()),
                None => place.refuse("would not be kept; leave it out"),
            }
        }),
        (Value::Array(given), Value::Array(written)) if given.len() == written.len() => {
            let mut pairs = given.iter().zip(written).enumerate();
            pairs.try_for_each(|(index, (given, written))| is_kept(given, written, Place::Item(&place, index)))
        }
        _ if is_same(given, written) => Ok(()),
        _ => place.refuse(format!("would be read as {}; write it so", quoted(&written.to_string()))),
    }
}

/// In JSON, 1 and 1.0 are one number.
fn is_same(one: &Value, other: &Value) -> bool {
    one == other || ((one.is_f64() || other.is_f64()) && one.as_f64() == other.as_f64())
}
