use super::*;
use crate::policy::ChangeEffect::{self, *};

fn with_entry(entry: &str) -> String {
    extension(&if entry.is_empty() { "notices: {}".into() } else { format!("notices: {{ ops: {{ {entry} }} }}") })
}

#[test]
fn a_destination_with_a_key_that_would_be_ignored_does_not_load() {
    for (entry, says) in [
        ("content: true", "`format` is missing"),
        ("format: slak", "did you mean `slack`"),
        ("format: slack, url: 'https://example.org'", "unknown key"),
        ("format: slack, to: a@example.org", "format: email"),
        ("format: email, to: a@example.org", "`from` is missing"),
        ("format: email, from: a@example.org, to: 'b@example.org, c@example.org'", "one bare address"),
        ("format: ntfy, approvers: []", "at least one"),
    ] {
        let refusal = refusal_of(&file(&with_entry(entry)), "schema-invalid");
        assert!(refusal.contains(says), "{entry}: {refusal}");
    }
}

#[test]
fn a_destination_loosens_by_going_or_by_getting_more_content() {
    let mail = |rest: &str| format!("format: email, from: gate@example.org, {rest}");
    let cases: [(&str, &str, &str, ChangeEffect); 7] = [
        ("", "format: slack", "format", Tightens),
        ("format: slack", "", "format", Loosens),
        ("format: slack", "format: slack, content: true", "content", Loosens),
        ("format: slack, approvers: [ana]", "format: slack", "approvers", Changes),
        ("format: slack, content: true, approvers: [ana]", "format: slack, content: true", "approvers", Loosens),
        (&mail("to: a@example.org"), &mail("to: b@example.org"), "to", Changes),
        (&mail("content: true, to: a@example.org"), &mail("content: true, to: b@example.org"), "to", Loosens),
    ];
    for (old, new, key, effect) in cases {
        let changes = policy(&with_entry(old)).diff(&policy(&with_entry(new)));
        let changes: Vec<_> = changes.into_iter().map(|change| (change.key, change.effect)).collect();
        assert_eq!(changes, [(format!("notices.ops.{key}"), effect)], "{old} -> {new}");
    }
}
