//! Takes an effect or a description apart into named values, so that a check can tell where a value went.

use approval_core::{Reading, Value};

#[derive(Debug, Clone, PartialEq)]
pub struct Field {
    pub place: Place,
    /// The whole name, such as `metadata[order]` or `/message/to/0`.
    pub name: String,
    pub value: String,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Place {
    Header,
    Query,
    /// A member of a form or of JSON, or a labelled line.
    Member,
    /// Text with no known structure.
    Text,
}

impl Field {
    fn new(place: Place, name: &str, value: &str) -> Self {
        Self { place, name: name.into(), value: value.into() }
    }

    pub fn is_called(&self, name: &str) -> bool {
        short_name(&self.name).eq_ignore_ascii_case(short_name(name))
    }
}

/// The last part of a name that is no index.
pub fn short_name(name: &str) -> &str {
    name.rsplit(['/', '[', ']']).find(|part| !part.bytes().all(|byte| byte.is_ascii_digit())).unwrap_or_default()
}

/// Every string, number and boolean in `value`, with its JSON pointer.
pub fn leaves(value: &Value) -> Vec<(String, &Value)> {
    let children: Vec<(String, &Value)> = match value {
        Value::Null => Vec::new(),
        Value::Array(items) => items.iter().enumerate().map(|(index, item)| (index.to_string(), item)).collect(),
        Value::Object(members) => members.iter().map(|(name, item)| (escaped(name), item)).collect(),
        _ => return vec![(String::new(), value)],
    };
    let below = |(name, child)| leaves(child).into_iter().map(move |(rest, leaf)| (format!("/{name}{rest}"), leaf));
    children.into_iter().flat_map(below).collect()
}

fn escaped(name: &str) -> String {
    name.replace('~', "~0").replace('/', "~1")
}

pub fn text_of(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}

pub fn of_reading(reading: &Reading) -> Vec<Field> {
    let lines = reading.fields.iter().map(|field| Field::new(Place::Member, &field.label, &field.value));
    let blocks = reading.bodies.iter().map(|body| Field::new(Place::Text, "", &body.text));
    [Field::new(Place::Text, "", &reading.title)].into_iter().chain(lines).chain(blocks).collect()
}

/// Reads an [`HttpRequest`](crate::HttpRequest) as it displays, or a bare body.
pub fn of_effect(effect: &str) -> Vec<Field> {
    let (head, body) = effect.split_once("\n\n").unwrap_or((effect, ""));
    let is_request = |(method, target): &(&str, &str)| {
        method.bytes().all(|byte| byte.is_ascii_uppercase()) && target.starts_with('/')
    };
    let Some((_, target)) = head.lines().next().and_then(|line| line.split_once(' ')).filter(is_request) else {
        return of_body(effect, false);
    };
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    let mut fields = vec![Field::new(Place::Text, "", &percent_encoding::percent_decode_str(path).decode_utf8_lossy())];
    fields.extend(of_form(Place::Query, query));
    let headers = head.lines().skip(1).filter_map(|line| line.split_once(": "));
    fields.extend(headers.map(|(name, value)| Field::new(Place::Header, name, value)));
    fields.extend(of_body(body, head.contains("x-www-form-urlencoded") && body.contains('=')));
    fields
}

fn of_body(body: &str, is_form: bool) -> Vec<Field> {
    match serde_json::from_str::<Value>(body) {
        Ok(json) => leaves(&json).iter().map(|(name, leaf)| Field::new(Place::Member, name, &text_of(leaf))).collect(),
        Err(_) if is_form => of_form(Place::Member, body),
        Err(_) => vec![Field::new(Place::Text, "", body)],
    }
}

fn of_form(place: Place, form: &str) -> Vec<Field> {
    form_urlencoded::parse(form.as_bytes()).map(|(name, value)| Field::new(place, &name, &value)).collect()
}
