//! The words of a payload: those that are searched, and those that name its target in a list.

use approval_core::{Content, Facts, Value, shell_word};

/// Of a target that is a whole payload or command. One that an adapter marks is never cut.
const MAX_GIST_CHARS: usize = 200;

/// Who or what an action touches, in one line.
pub fn target(content: &Content) -> String {
    if let Some(scope) = &content.scope {
        return scope.to_string();
    }
    let (fact, payload) = (|name| content.facts.as_ref()?.get(name), content.payload.value());
    if let Some(recipients) = fact("recipients") {
        return listed(recipients);
    }
    if let Some(marked) = content.facts.as_ref().and_then(Facts::marked_target) {
        return listed(&marked);
    }
    let gist = match fact("argv").and_then(Value::as_array) {
        Some(argv) => argv.iter().filter_map(Value::as_str).map(shell_word).collect::<Vec<_>>().join(" "),
        None => {
            let input = fact("tool").and(payload.get("input").or(payload.get("arguments"))).unwrap_or(payload);
            listed(fact("tool").and(input.get("command").or(input.get("file_path"))).unwrap_or(input))
        }
    };
    clipped(&gist, MAX_GIST_CHARS)
}

fn listed(value: &Value) -> String {
    let parts: Vec<_> = match value {
        Value::String(text) => return text.clone(),
        Value::Array(items) => items.iter().map(listed).collect(),
        Value::Object(members) => members.iter().map(|(name, value)| format!("{name}: {}", listed(value))).collect(),
        other => return other.to_string(),
    };
    parts.join(", ")
}

pub(super) fn clipped(text: &str, chars: usize) -> String {
    text.char_indices().nth(chars).map_or_else(|| text.into(), |(end, _)| format!("{}…", &text[..end]))
}

/// The values of the facts and, where the whole payload is the target, of the payload. One a line, in lower case.
pub(super) fn searched(content: &Content) -> String {
    let mut values: Vec<_> = content.facts.iter().flat_map(Facts::iter).map(|(_, value)| value).collect();
    if content.facts.as_ref().and_then(Facts::marked_target).is_none() {
        values.push(content.payload.value());
    }
    let mut lines = String::new();
    while let Some(value) = values.pop() {
        match value {
            Value::String(text) => lines += &(folded(text) + "\n"),
            Value::Number(number) => lines += &format!("{number}\n"),
            Value::Array(items) => values.extend(items),
            Value::Object(members) => values.extend(members.values()),
            Value::Bool(_) | Value::Null => {}
        }
    }
    lines
}

/// Letter by letter, so that a part of a word folds as it does in the whole.
pub(super) fn folded(text: &str) -> String {
    text.chars().flat_map(char::to_lowercase).map(|c| if c == 'ς' { 'σ' } else { c }).collect()
}

pub(super) fn has_all(content: Option<&Content>, words: &[String]) -> bool {
    words.is_empty() || content.map(searched).is_some_and(|text| words.iter().all(|word| has(&text, word)))
}

/// An address matches only from its start, since ann@example.org and joann@example.org are two people.
fn has(text: &str, word: &str) -> bool {
    if mailboxes(word).next().is_none() || !word.starts_with(is_in_mailbox) {
        return text.contains(word);
    }
    text.match_indices(word).any(|(start, _)| !text[..start].ends_with(is_in_mailbox))
}

/// What stands before the `@` of each address.
pub(super) fn mailboxes(text: &str) -> impl Iterator<Item = &str> {
    let before = text.match_indices('@').filter_map(|(at, _)| text[..at].rsplit(|c| !is_in_mailbox(c)).next());
    before.filter(|mailbox| !mailbox.is_empty())
}

fn is_in_mailbox(c: char) -> bool {
    c.is_alphanumeric() || "._%+-".contains(c)
}
