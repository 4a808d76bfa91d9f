//! Changes a payload one member at a time, within what the adapter's `validate` accepts.

use approval_core::{Adapter, Value, json};

use crate::{
    checks::{Finding, skip},
    fields::{leaves, short_name, text_of},
    watch::Watcher,
};

/// Each costs several runs of the adapter.
const MAX_MEMBERS: usize = 64;
const MAX_CHOICES: usize = 4;
/// The name that an unescaped form or query gains.
pub const INJECTED: &str = "injected";
/// How a long text ends.
pub const LAST_WORD: &str = "lastword";
/// From the most awkward to the mildest. None is a command to a shell.
const AWKWARD: [&str; 4] = [" \"Zoë's\" \\ 1+1%41&injected=1#?", "+%41&injected=1", " \"Zoë\"", "+1"];

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Kind {
    /// Another value of the same shape.
    Other,
    Awkward,
    Long,
    Negative,
    /// A text of two lines.
    Lines,
}

#[derive(Debug, Clone)]
pub struct Variation {
    pub kind: Kind,
    pub pointer: String,
    pub was: Value,
    pub now: Value,
}

impl Variation {
    pub fn member(&self) -> String {
        member(&self.pointer)
    }

    pub fn is_called(&self, name: &str) -> bool {
        short_name(&self.pointer).eq_ignore_ascii_case(name)
    }

    /// The payload under every valid change of this kind to this member.
    pub fn alternatives(&self, adapter: &dyn Adapter, payload: &Value) -> Vec<Value> {
        let others = candidates(self.kind, &self.was, &adapter.schema()).into_iter();
        let payloads = others.map(|now| Self { now, ..self.clone() }.applied_to(payload));
        payloads.filter(|payload| adapter.validate(payload).is_ok()).collect()
    }

    pub fn applied_to(&self, payload: &Value) -> Value {
        let mut payload = payload.clone();
        payload.pointer_mut(&self.pointer).into_iter().for_each(|member| *member = self.now.clone());
        payload
    }
}

impl std::fmt::Display for Variation {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "with {} changed from {:.80} to {:.80}", self.member(), self.was.to_string(), self.now.to_string())
    }
}

pub fn member(pointer: &str) -> String {
    pointer.strip_prefix('/').map_or("the payload".into(), |path| format!("`{}`", path.replace('/', ".")))
}

/// The sample's values with their pointers, unless there are too many to try one by one.
pub fn members(payload: &Value) -> Finding<Vec<(String, &Value)>> {
    let members = leaves(payload);
    if members.len() > MAX_MEMBERS {
        skip!("the sample has over {MAX_MEMBERS} values, too many to vary; use a smaller one");
    }
    Ok(members)
}

/// For each member of `payload`, the first valid variation of each of these kinds, or several of the schema's choices.
pub fn variations(
    watcher: &Watcher,
    adapter: &dyn Adapter,
    payload: &Value,
    kinds: &[Kind],
) -> Finding<Vec<Variation>> {
    let (members, schema) = (members(payload)?, adapter.schema());
    let first_valid = |pointer: &String, was: &Value, kind| {
        watcher.allow_a_call();
        let tries = candidates(kind, was, &schema).into_iter().filter(|now| now != was);
        let is_a_choice = kind == Kind::Other && !choices(&schema, was).is_empty();
        tries
            .map(|now| Variation { kind, pointer: pointer.clone(), was: was.clone(), now })
            .filter(|variation| adapter.validate(&variation.applied_to(payload)).is_ok())
            .take(if is_a_choice { MAX_CHOICES } else { 1 })
            .collect::<Vec<_>>()
    };
    let of_member = |(pointer, was): &(String, &Value)| -> Vec<_> {
        kinds.iter().flat_map(|&kind| first_valid(pointer, was, kind)).collect()
    };
    Ok(members.iter().flat_map(of_member).collect())
}

fn candidates(kind: Kind, was: &Value, schema: &Value) -> Vec<Value> {
    let numbers = |changes: &[(i64, i64)]| {
        let changed = |&(times, plus): &(i64, i64)| match was.as_i64() {
            Some(whole) => Some(json!(whole.checked_mul(times)?.checked_add(plus).filter(|n| n.abs() < 1 << 53)?)),
            None => Some(json!(((was.as_f64()? * times as f64 + plus as f64) * 1e6).round() / 1e6)),
        };
        changes.iter().filter_map(changed).collect()
    };
    match (kind, was) {
        (Kind::Other, Value::Bool(was)) => vec![json!(!was)],
        (Kind::Other, Value::Number(_)) => numbers(&[(1, 37), (1, 1), (1, -1), (2, 0)]),
        (Kind::Negative, Value::Number(_)) => numbers(&[(-1, 0)]),
        (Kind::Other, Value::String(text)) => choices(schema, was).into_iter().chain(respelt(text)).collect(),
        (Kind::Awkward, Value::String(text)) => {
            // An address can only be awkward before its `@`.
            let (start, rest) = text.split_at(text.find('@').unwrap_or(text.len()));
            AWKWARD.iter().map(|awkward| json!(format!("{start}{awkward}{rest}"))).collect()
        }
        (Kind::Lines, Value::String(text)) if text.contains(' ') => vec![json!(format!("{text}\n{LAST_WORD}"))],
        (Kind::Long, Value::String(text)) => {
            [250, 40].map(|words| json!(format!("{text}{} {LAST_WORD}", " and".repeat(words)))).into()
        }
        _ => Vec::new(),
    }
}

/// The values of any `enum` in the schema that has `value`.
fn choices(schema: &Value, value: &Value) -> Vec<Value> {
    match schema {
        Value::Object(members) => match members.get("enum").and_then(Value::as_array) {
            Some(listed) if listed.contains(value) => listed.clone(),
            _ => members.values().flat_map(|inner| choices(inner, value)).collect(),
        },
        Value::Array(items) => items.iter().flat_map(|inner| choices(inner, value)).collect(),
        _ => Vec::new(),
    }
}

/// `text` with its last or its first letter or digit replaced by a neighbour, so that ids and addresses stay valid.
fn respelt(text: &str) -> Vec<Value> {
    let places = [text.rfind(|c: char| c.is_ascii_alphanumeric()), text.find(|c: char| c.is_ascii_alphanumeric())];
    let replaced = |at: usize| {
        let old = text.as_bytes()[at];
        let new = if b"0aA".contains(&old) { old + 1 } else { old - 1 };
        format!("{}{}{}", &text[..at], char::from(new), &text[at + 1..])
    };
    places.into_iter().flatten().map(replaced).chain([format!("{text}x")]).map(Value::from).collect()
}

/// Whether acting on another value could reach beyond the stand-in.
pub fn names_a_place(value: &Value) -> bool {
    let text = text_of(value);
    let is_one_word = !text.trim().contains(' ');
    is_one_word && (text.contains("://") || text.starts_with(['/', '.', '~']))
        || text.contains("127.0.0.1")
        || text.contains("localhost")
}
