use super::*;
use crate::policy::ChangeEffect;

fn with_entry(name: &str, entry: &str) -> String {
    let sms = format!("adapters: {{ sms: {{ program: /opt/sms, sha256: {HASH} }} }}");
    extension(&format!("{sms}\nmcp: {{ {name}: {{ {} }} }}", entry.replace("HASH", HASH)))
}

#[test]
fn only_an_entry_with_a_url_or_an_env_is_an_adapter() {
    for (entry, is_adapter) in [
        ("command: [db-mcp]", false),
        ("command: [/opt/db-mcp], sha256: HASH, env: {}", true),
        ("url: 'https://example.org/mcp'", true),
    ] {
        assert_eq!(policy(&with_entry("db", entry)).declaration("db").is_some(), is_adapter, "{entry}");
    }
    assert_eq!(policy(&with_entry("email", "command: [mail-mcp]")).mcp_servers().len(), 1);
}

#[test]
fn a_key_that_would_be_ignored_or_would_expose_a_secret_does_not_load() {
    for (name, entry, says) in [
        ("db", "url: 'http://example.org/mcp'", "https://"),
        ("db", "url: 'https://example.org', env: {}", "remove it"),
        ("db", "command: [/opt/db], auth: { bearer: a }", "through `env`"),
        ("db", "command: [/opt/db], sha256: HASH", "env: {}"),
        ("db", "command: [/opt/db], env: {}", "sha256"),
        ("db", "command: [db], sha256: HASH, env: {}", "absolute path"),
        ("db", "command: [/opt/db], sha256: HASH, env: { KEY: approval.owner.key }", "gate's own"),
        ("db", "command: [/opt/db], sha256: HASH, env: { 'A=B': a }", "variable's name"),
        ("sms", "url: 'https://example.org'", "another adapter"),
        ("run", "url: 'https://example.org'", "another adapter"),
    ] {
        let refusal = refusal_of(&file(&with_entry(name, entry)), "schema-invalid");
        assert!(refusal.contains(says), "{entry}: {refusal}");
    }
}

#[test]
fn giving_a_server_another_secret_loosens() {
    let [old, new] = ["db.reader", "db.owner"].map(|secret| {
        policy(&with_entry("db", &format!("command: [/opt/db], sha256: HASH, env: {{ URL: {secret} }}")))
    });
    let changes: Vec<_> = old.diff(&new).into_iter().map(|change| (change.key, change.effect)).collect();
    assert_eq!(changes, [("mcp.db.env.URL".to_owned(), ChangeEffect::Loosens)]);
}
