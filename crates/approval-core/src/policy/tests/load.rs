use std::time::Duration;

use approval_log::Digest;

use super::*;
use crate::policy::MAX_BYTES;

fn every_key() -> String {
    let extensions = extension(&format!(
        "spend_within: 15m\nadapters:\n  sms: {{ program: /opt/sms, sha256: {HASH}, credentials: [sms.key] }}"
    ));
    file(&format!(
        "defaults: {{ autonomy: human-only, channel: cli, approval_ttl: 1h, on_expiry: reject, token_delivery: sealed,
  unmapped_tool: record, unclassified_command: abstain }}
approvers:
  alice: {{ channels: [cli, telegram, slack], senders: {{ telegram: '42', edgeos: a1 }} }}
classes:
  read.*: &free {{ autonomy: autonomous }}
  files.write.*: *free
budgets:
  global: {{ daily_usd: 0.3, daily_actions: 9, max_pending: 2 }}
audit:
  supervised_sample_rate: 0.1
  sampling_secret_env: DRAW
  skew_tolerance: 5s
  checkpoint_keys: [{KEY}]
  checkpoint_every: 1d
vault: {{ passphrase_env: PASS }}
channels:
  telegram: {{ token_env: BOT, chat_id_env: CHAT, delivery: burst }}
  web: {{ port: 4680, prompt: {{ hide: [cost] }} }}
  cli: {{}}
  slack: {{ room: ops }}
payload_retention: 4w
protected_paths: [./ci//, {{ path: SPEC.md, class: policy.edit.spec }}]
daemon: {{ read_proof: incremental }}
{extensions}"
    ))
}

#[test]
fn every_key_loads() {
    let policy = Policy::parse(every_key().as_bytes()).unwrap();
    let durations =
        [policy.approval_ttl(), policy.spend_within(), policy.checkpoint_every(), policy.payload_retention()];
    assert_eq!(durations.map(|duration| duration.unwrap().as_secs()), [3600, 900, 86_400, 2_419_200]);
    assert_eq!(
        [policy.passphrase_env(), policy.telegram_token_env(), policy.telegram_chat_id_env()],
        ["PASS", "BOT", "CHAT"]
    );
    assert_eq!(
        (policy.sampling_secret_env(), policy.web_port(), policy.seals_tokens()),
        (Some("DRAW"), Some(4680), true)
    );
    assert_eq!((policy.skew_tolerance().as_secs(), policy.checkpoint_keys()), (5, &[KEY.to_owned()][..]));
    assert_eq!(policy.approvers()[0].telegram_id, Some(42));
    let budgets: Vec<_> = policy.budgets().collect();
    let expected = r#"[["global",{"daily_usd":"0.3","daily_actions":9,"max_pending":2}]]"#;
    assert_eq!(serde_json::to_string(&budgets).unwrap(), expected);
    let paths: Vec<_> = policy.protected_paths().iter().map(|entry| (&*entry.path, entry.class.as_str())).collect();
    assert_eq!(paths, [("ci/", "policy.edit"), ("SPEC.md", "policy.edit.spec")]);
    let plugin = &policy.plugins()[0];
    assert_eq!((&*plugin.name, plugin.program.to_str(), &*plugin.credentials[0]), ("sms", Some("/opt/sms"), "sms.key"));
    assert_eq!(plugin.sha256.to_string(), HASH);
}

#[test]
fn keys_without_effect_are_listed() {
    assert_eq!(
        Policy::parse(every_key().as_bytes()).unwrap().unsupported(),
        [
            "daemon.read_proof",
            "defaults.channel",
            "defaults.unmapped_tool",
            "defaults.unclassified_command",
            "approvers.alice.channels.slack",
            "approvers.alice.senders.edgeos",
            "channels.slack",
            "channels.telegram.delivery",
            "channels.web.prompt",
        ]
    );
}

#[test]
fn absent_keys_have_the_conventions_defaults() {
    let policy = policy("");
    assert_eq!((policy.approval_ttl(), policy.seals_tokens()), (None, false));
    assert_eq!(
        (policy.skew_tolerance(), policy.passphrase_env()),
        (Duration::from_secs(2), "APPROVAL_VAULT_PASSPHRASE")
    );
    assert_eq!([policy.telegram_token_env(), policy.telegram_chat_id_env()], ["APPROVAL_TG_TOKEN", "APPROVAL_TG_CHAT"]);
    assert!(policy.unsupported().is_empty());
}

#[test]
fn a_listed_approver_decides_only_on_their_channels() {
    let policy = policy("approvers: { alice: { channels: [cli] } }");
    assert!(policy.allows_channel("alice", "cli") && policy.allows_channel("bob", "web"));
    assert!(!policy.allows_channel("alice", "web"));
}

#[test]
fn bom_and_line_ends_change_the_hash_and_nothing_else() {
    let clean = Policy::parse(every_key().as_bytes()).unwrap();
    for line_end in ["\r\n", "\r"] {
        let save = |text: String| format!("\u{feff}{}", text.replace("# Policy\n\n", "").replace('\n', line_end));
        let saved = save(every_key());
        let policy = Policy::parse(saved.as_bytes()).unwrap();
        assert_eq!((policy.text(), policy.sha256()), (&*saved, Digest::of(&saved)));
        assert_eq!(clean.diff(&policy), []);
        assert_eq!(Policy::parse(save(file("x: 1")).as_bytes()).unwrap_err().line(), Some(3));
    }
}

#[test]
fn unreadable_files_are_refused_with_the_cause() {
    let mut padded = file("");
    padded.push_str(&" ".repeat(MAX_BYTES - padded.len()));
    assert!(Policy::parse(padded.as_bytes()).is_ok());
    assert!(refusal_of(&(padded + " "), "too-large").contains("limit of 1 MiB"));
    let error = Policy::parse(b"# Policy\ncaf\xe9").unwrap_err();
    assert_eq!(error.to_string(), "line 2: the text is not UTF-8; save the file as UTF-8");
    assert!(refusal_of(&file("audit: {}\naudit: {}"), "yaml-error").starts_with("line 6: the key \"audit\" appears"));
}

/// Each row is a line of YAML, `=>`, and how its refusal starts after the line number.
fn assert_refusals(rows: &str, place: impl Fn(&str) -> String, line: usize) {
    for (yaml, expected) in rows.trim().lines().map(|row| row.trim().split_once(" => ").unwrap()) {
        let message = refusal_of(&file(&place(yaml)), "schema-invalid");
        assert!(message.starts_with(&format!("line {line}: {expected}")), "{message}");
    }
}

#[test]
fn faults_name_the_line_the_key_and_the_fix() {
    let rows = r#"
        defaults: { aproval_ttl: 1h } => defaults.aproval_ttl: unknown key; did you mean `approval_ttl`?
        vault: { colour: red } => vault.colour: unknown key; use one of passphrase_env
        "\e[2J": 1 => "\u{1b}[2J": unknown key
        spend_within: 5m => spend_within: move this key to a `yaml approval-extensions` block
        defaults: => defaults: expected a mapping (`key: value` lines, or `{}`), found nothing
        defaults: { approval_ttl: 60 } => defaults.approval_ttl: "60" is not a duration
        defaults: { autonomy: manaul } => defaults.autonomy: "manaul" is not allowed; did you mean `manual`?
        defaults: { autonomy: supervised-live } => defaults.autonomy: supervised-live cannot be the default
        defaults: { on_expiry: grant } => defaults.on_expiry: "grant" is not allowed; use one of reject
        defaults: { allow_irreversible: true } => defaults.allow_irreversible: unknown key
        classes: { read*: { autonomy: manual } } => classes."read*": not a pattern
        classes: { a.b: manual } => classes."a.b": expected a rule such as { autonomy: manual }, found "manual"
        approvers: { Alice: { channels: [cli] } } => approvers."Alice": this name must be an id of a-z
        approvers: { a: {} } => approvers.a: `channels` is missing; add it, as in `channels: [cli]`
        budgets: { g: { per_action_usd: 1 } } => budgets.g.per_action_usd: unknown key
        budgets: { g: { daily_usd: 0.0000001 } } => budgets.g.daily_usd: expected a number of US dollars from 0.000001
        budgets: { g: { max_pending: "3" } } => budgets.g.max_pending: expected a whole number above 0, found the quoted
        audit: { supervised_sample_rate: nan } => audit.supervised_sample_rate: expected a number from 0 to 1
        audit: { checkpoint_keys: [abcd] } => audit.checkpoint_keys[0]: expected an Ed25519 public key
        channels: { web: { port: 70000 } } => channels.web.port: expected a port from 1 to 65535
        channels: { slack: yes } => channels.slack: expected a mapping
        daemon: { read_proof: none } => daemon.read_proof: "none" is not allowed
        protected_paths: [a/../b] => protected_paths[0]: expected a relative file
        protected_paths: [/etc/] => protected_paths[0]: expected a relative file
        protected_paths: [a, src/*.rs] => protected_paths[1]: expected a relative file
        protected_paths: [{ path: a, class: read.a }] => protected_paths[0].class: expected policy.edit.NAME
        protected_paths: [a, { path: a, class: policy.edit.x }] => protected_paths[1]: this path is already listed
    "#;
    assert_refusals(rows, str::to_owned, 5);
    let unquoted = file("").replace('"', "");
    assert_eq!(refusal_of(&unquoted, "schema-invalid"), "line 4: version: write `version: \"0.1\"`, with the quotes");
    assert!(refusal_of("```yaml approval-policy\n```", "schema-invalid").starts_with("line 1: `version` is missing"));
}

#[test]
fn a_rules_keys_must_suit_its_level() {
    let rows = r#"
        approvers: [a] => classes.a: `autonomy` is missing
        autonomy: supervised-live => classes.a: `live_rate` is missing; add it, as in `live_rate: 0.1`
        autonomy: supervised-live, live_rate: 0 => classes.a.live_rate: expected a number above 0, at most 1
        autonomy: supervised, live_rate: 1 => classes.a.live_rate: has no effect on supervised-retro; remove it
        autonomy: autonomous, retro_rate: 1 => classes.a.retro_rate: has no effect on autonomous
        autonomy: manual, allow_irreversible: true => classes.a.allow_irreversible: has no effect on manual
        autonomy: autonomous, allow_irreversible: yes => classes.a.allow_irreversible: expected true or false
        autonomy: manual, approvers: [] => classes.a.approvers: expected at least one entry
        autonomy: manual, approvers: => classes.a.approvers: expected a list
        autonomy: manual, approvers: [human:a] => classes.a.approvers[0]: expected an id
    "#;
    assert_refusals(rows, |rule| format!("classes: {{ a: {{ {rule} }} }}"), 5);
}

#[test]
fn a_restriction_that_is_not_enforced_fails_the_load() {
    let rows = "
        read_scope: { roots: [.] } => read_scope: this restriction, from a later release
        daemons: [a] => daemons: this restriction
        tools: [] => tools: this restriction
        delegation: {} => delegation: this restriction
        exec: { code: {} } => exec: this restriction
        defaults: { unmapped_tool: ask } => defaults.unmapped_tool: this restriction
        defaults: { unclassified_command: deny } => defaults.unclassified_command: this restriction
        classes: { a: { autonomy: manual, agent_may_request: false } } => classes.a.agent_may_request: this restriction
    ";
    assert_refusals(rows, str::to_owned, 5);
}

#[test]
fn a_telegram_account_is_a_number_and_one_persons() {
    let rows = "
        '7' => approvers.b.senders.telegram: this account is already a's
        hmac-sha256:00 => approvers.b.senders.telegram: hashed sender ids are not supported
        '@bob' => approvers.b.senders.telegram: expected a numeric Telegram account id
    ";
    let approver =
        |id: &str, account: &str| format!("  {id}: {{ channels: [cli], senders: {{ telegram: {account} }} }}");
    assert_refusals(rows, |account| format!("approvers:\n{}\n{}", approver("a", "7"), approver("b", account)), 7);
}

#[test]
fn the_extension_block_is_closed_and_keeps_the_gates_keys_from_plugins() {
    let rows = format!(
        "spend_witin: 5m => spend_witin: unknown key; did you mean `spend_within`?
        adapters: {{ a: {{ program: bin/a, sha256: {HASH} }} }} => adapters.a.program: expected an absolute path
        adapters: {{ a: {{ program: /a }} }} => adapters.a: `sha256` is missing
        adapters: {{ a: {{ program: /a, sha256: {HASH}, credentials: [approval.key] }} }} => adapters.a.credentials[0]: names"
    );
    assert_refusals(&rows, extension, 7);
}

#[test]
fn a_pasted_secret_is_not_repeated() {
    let message = refusal_of(&file("channels: { telegram: { token_env: '123:hunter2' } }"), "schema-invalid");
    assert!(message.contains("name of an environment variable") && !message.contains("hunter2"), "{message}");
}

#[test]
fn a_built_in_path_cannot_be_routed_below_policy_edit() {
    let routed = |path: &str, level: &str| {
        let rule = format!("classes: {{ policy.edit.x: {{ autonomy: {level} }} }}");
        file(&format!("{rule}\nprotected_paths: [{{ path: {path}, class: policy.edit.x }}]"))
    };
    for path in ["APPROVAL.md", "./approval.md", ".approval/log/", "sub/CLAUDE.md", ".github/", ".github/workflows/a"] {
        let message = refusal_of(&routed(path, "supervised"), "protected-route-floor");
        assert!(message.starts_with("line 6: protected_paths[0]: "), "{message}");
        assert!(Policy::parse(routed(path, "manual").as_bytes()).is_ok());
    }
    assert!(Policy::parse(routed(".github/README.md", "autonomous").as_bytes()).is_ok());
}
