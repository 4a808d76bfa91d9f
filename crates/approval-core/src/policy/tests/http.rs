use std::collections::BTreeMap;

use super::{extension, file, policy, refusal_of};
use crate::policy::ChangeEffect::{self, Changes, Loosens, Tightens};

const PAYLOAD: &str = "{ properties: { id: { type: string }, n: { type: integer }, note: {} }, required: [id, n] }";

/// An entry on line 8, whose keys follow in the order of the alphabet.
fn entry(changes: &[(&str, &str)]) -> String {
    let usual = [("class", "shop.write"), ("payload", PAYLOAD), ("request", "POST https://example.org/a/{id}")];
    let keys: BTreeMap<_, _> = usual.iter().chain(changes).copied().collect();
    extension(
        &keys.iter().fold("http:\n  shop:".into(), |text: String, (key, value)| format!("{text}\n    {key}: {value}")),
    )
}

#[test]
fn what_cannot_be_enforced_does_not_load() {
    for (key, value, says) in [
        ("request", "POST https://{id}.example.org/a", "line 11: http.shop.request: the agent may not choose the host"),
        ("request", "POST https://example.org{id}", "may not choose the host"),
        ("request", "POST https://example.org:{n}/a", "may not choose the host"),
        ("request", "POST http://example.org/a", "must start with https://"),
        ("request", "POST https://me:pw@example.org/a", "have no login"),
        ("request", "TRACE https://example.org/a", "write one of GET"),
        ("request", "POST https://example.org/a/%2E./b", "segment of dots"),
        ("request", "POST https://example.org/a#b", "cannot hold '#'"),
        ("request", "POST https://example.org/a%2{id}", "two hex digits"),
        ("request", "POST https://example.org/{id", "no other brace"),
        ("request", "POST https://example.org/{other}", "lists no member \"other\""),
        ("request", "POST https://example.org/{note}", "add it to `required`"),
        ("request", "POST https://example.org/?{id}=1", "a parameter's name"),
        ("request", "POST https://example.org/?Note=1", "\"note\" could replace"),
        ("query", "{ 'note[a]': b }", "\"note\" could replace"),
        ("query", "{ q: '{note}' }", "line 11: http.shop.query.q: a payload may lack"),
        ("fixed", "{ note: a }", "lets the agent choose"),
        ("headers", "{ X-Id: '{id}' }", "no placeholder"),
        ("headers", "{ Host: example.net }", "the connection sets"),
        ("headers", "{ Authorization: Bearer abc }", "agents read the policy"),
        ("headers", "{ X-A: a, x-a: b }", "already"),
        ("headers", "{ X-A: \"a\\nb\" }", "one line"),
        ("cost", "{ member: note, per_usd: 1 }", "line 10: http.shop.cost.member: a payload may lack"),
        ("cost", "{ member: n }", "`per_usd` is missing"),
        ("payload", "{ properties: { id: { maximun: 1 } }, required: [id] }", "did you mean `maximum`"),
        ("payload", "{ properties: { id: { $ref: '#' } }, required: [id] }", "unknown key"),
        ("payload", "{ properties: { id: { maximum: '1' } }, required: [id] }", "expected a number"),
        ("payload", "{ properties: { id: {} }, required: [id, di] }", "a member that `properties` lists"),
        ("payload", "{ properties: { id: {} }, additionalProperties: true }", "allow no others"),
        ("payload", "{ properties: { id: { type: array } }, required: [id] }", "a text or a number"),
        ("failed_when", "{}", "no test"),
        ("timeout", "1h", "at most 10m"),
        ("ca", "approval.ca_pem", "gate's own"),
        ("redirects", "true", "unknown key"),
    ] {
        let message = refusal_of(&file(&entry(&[(key, value)])), "schema-invalid");
        assert!(message.contains(says), "{key}: {value}: {message}");
    }
    for (yaml, says) in [
        (entry(&[("class", "read.shop"), ("request", "DELETE https://example.org")]), "a DELETE is no read"),
        (entry(&[("body", "json"), ("request", "GET https://example.org")]), "a GET has no body"),
        (entry(&[("ca", "shop.ca_pem"), ("request", "GET http://localhost")]), "has no certificate"),
        (entry(&[]).replace("shop:", "email:"), "another adapter has this name"),
    ] {
        assert!(refusal_of(&file(&yaml), "schema-invalid").contains(says), "{yaml}");
    }
}

#[test]
fn every_key_shows_in_a_diff_and_makes_it_another_entry() {
    let before = policy(&entry(&[]));
    let changes: [(&str, &str, ChangeEffect); 17] = [
        ("class", "shop.other", Loosens),
        ("request", "POST https://example.org/a/{id}?b", Loosens),
        ("query", "{ a: b }", Loosens),
        ("headers", "{ a: b }", Loosens),
        ("auth", "{ bearer: a }", Loosens),
        ("body", "form", Loosens),
        ("payload", &PAYLOAD.replace("note: {}", "note: {}, more: {}"), Loosens),
        ("fixed", "{ a: b }", Loosens),
        ("cost", "{ member: n, per_usd: 1 }", Loosens),
        ("idempotency_header", "Key", Loosens),
        ("reference", "id", Changes),
        ("failed_when", "{ ok: { is: false } }", Loosens),
        ("unknown_when", "{ ok: { is: false } }", Loosens),
        ("untrusted", "true", Tightens),
        ("reversible", "true", Loosens),
        ("timeout", "5s", Changes),
        ("ca", "a_pem", Loosens),
    ];
    for (key, value, effect) in changes {
        let after = policy(&entry(&[(key, value)]));
        let diff = before.diff(&after);
        let [change] = &diff[..] else { panic!("{key}: {diff:?}") };
        assert!(change.key.starts_with(&format!("http.shop.{key}")) && change.effect == effect, "{change}");
        assert_ne!(before.http_entries(), after.http_entries());
    }
    assert_eq!(before.http_entries(), policy(&format!("\n\n{}", entry(&[]))).http_entries());
}
