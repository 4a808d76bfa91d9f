//! The words of a payload: those that are searched, and those that name its target in a list.

use std::cmp::Reverse;

use approval_adapter_mcp::ToolCall;
use approval_core::{Content, Facts, PastAction, Value, shell_word};
use serde::Deserialize;

use super::word::{folded, has, words};
use crate::agent_side::ToolCallPayload;

/// Of a target that is a whole payload or command. One that an adapter marks is never cut.
const MAX_GIST_CHARS: usize = 200;
const PATCH_HEADINGS: [&str; 4] = ["*** Add File:", "*** Update File:", "*** Move to:", "*** Delete File:"];

/// Who or what an action touches, in one line. Recipients that have the searched `words` come first.
pub fn target(content: &Content, words: &[String]) -> String {
    if let Some(scope) = &content.scope {
        return scope.to_string().lines().map(str::trim).collect::<Vec<_>>().join(" ");
    }
    let (fact, payload) = (|name| content.facts.as_ref()?.get(name), content.payload.value());
    if let Some(recipients) = fact("recipients") {
        return matched_first(recipients, words);
    }
    if let Some(marked) = content.facts.as_ref().and_then(Facts::marked_target) {
        return listed(&marked);
    }
    if let (Some(function), Some(arguments)) = (fact("function"), payload.get("arguments")) {
        return clipped(&format!("{}({})", listed(function), listed(arguments)), MAX_GIST_CHARS);
    }
    let gist = match fact("argv").and_then(Value::as_array) {
        Some(argv) => argv.iter().filter_map(Value::as_str).map(shell_word).collect::<Vec<_>>().join(" "),
        None => {
            let exact = payload.get("integers").and_then(|_| exact_arguments(payload));
            let input = fact("tool")
                .and(payload.get("input").or(exact.as_ref()).or(payload.get("arguments")))
                .unwrap_or(payload);
            let text = listed(fact("tool").and(input.get("command").or(input.get("file_path"))).unwrap_or(input));
            fact("tool").filter(|&tool| tool == "apply_patch").and_then(|_| patched_files(&text)).unwrap_or(text)
        }
    };
    clipped(&gist, MAX_GIST_CHARS)
}

/// Of an MCP tool's call, behind the wall or through the proxy.
fn exact_arguments(payload: &Value) -> Option<Value> {
    let call = ToolCall::read(payload).ok().or_else(|| Some(ToolCallPayload::deserialize(payload).ok()?.call));
    call.map(|call| call.exact_arguments())
}

fn patched_files(patch: &str) -> Option<String> {
    let named = patch.lines().filter_map(|line| PATCH_HEADINGS.iter().find_map(|it| line.trim().strip_prefix(it)));
    Some(named.map(str::trim).collect::<Vec<_>>().join(", ")).filter(|files| !files.is_empty())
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

pub fn clipped(text: &str, chars: usize) -> String {
    text.char_indices().nth(chars).map_or_else(|| text.into(), |(end, _)| format!("{}…", &text[..end]))
}

/// The values of the facts and, where the whole payload is the target, of the payload. One a line, folded.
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

pub(super) fn has_all(content: Option<&Content>, words: &[String]) -> bool {
    words.is_empty() || content.map(searched).is_some_and(|text| words.iter().all(|word| has(&text, word)))
}

/// Where the words are that `shown` lacks, such as `reply_to: ann@example.org`.
pub(super) fn found_elsewhere(content: &Content, shown: &str, words: &[String]) -> Option<String> {
    let shown = folded(shown);
    let unseen: Vec<_> = words.iter().filter(|word| !has(&shown, word)).cloned().collect();
    (!unseen.is_empty()).then(|| {
        let facts = content.facts.iter().flat_map(Facts::iter).filter(|(_, value)| matches(value, &unseen) > 0);
        let facts: Vec<_> = facts.map(|(name, value)| format!("{name}: {}", matched_first(value, &unseen))).collect();
        if facts.is_empty() { "its payload".into() } else { clipped(&facts.join("; "), MAX_GIST_CHARS) }
    })
}

/// A row may have room for only the start of a list.
fn matched_first(value: &Value, words: &[String]) -> String {
    let Some(mut items) = value.as_array().cloned() else { return listed(value) };
    items.sort_by_cached_key(|item| Reverse(matches(item, words)));
    listed(&items.into())
}

fn matches(value: &Value, words: &[String]) -> usize {
    let text = folded(&listed(value));
    words.iter().filter(|word| has(&text, word)).count()
}

/// The names of an action, and of the original if it is an edit, each as the words that find it.
pub(super) fn ids(past: &PastAction) -> impl Iterator<Item = Vec<String>> {
    let keys = past.edited_from.iter().chain([&past.action.key]).flat_map(|key| [key.to_string(), key.short_id()]);
    keys.chain(past.action.provider_ref.clone()).chain(past.action.reference()).map(|id| words(&id))
}
