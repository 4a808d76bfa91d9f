use approval_log::Class;
use proptest::{prelude::*, sample::select, test_runner::RngSeed};

use super::*;
use crate::policy::{ChangeEffect, Pattern};

fn diff(old: &str, new: &str) -> Vec<String> {
    policy(old).diff(&policy(new)).iter().map(ToString::to_string).collect()
}

fn class_diff(old: &str, new: &str) -> Vec<String> {
    diff(&format!("classes: {{ {old} }}"), &format!("classes: {{ {new} }}"))
}

#[test]
fn order_spelling_and_redundant_rules_change_nothing() {
    let old = "defaults: { approval_ttl: 60m }
classes: { a.*: { autonomy: supervised, approvers: [x, y], limits: { per_action_usd: 0.50 } } }
channels: { slack: { a: 1.0, b: 'x' } }";
    let new = "channels: { slack: { b: x, a: 1 }, telegram: { token_env: APPROVAL_TG_TOKEN } }
classes:
  b: { autonomy: manual }  # what the default says anyway
  'a.*': { limits: { per_action_usd: .5 }, approvers: [y, x], autonomy: supervised-retro }
defaults: { autonomy: manual, approval_ttl: 1h, on_expiry: reject, token_delivery: manual }
audit: { skew_tolerance: 2000ms, supervised_sample_rate: 0 }";
    assert_eq!(diff(old, new), [""; 0]);
}

#[test]
fn every_key_is_compared_in_both_directions() {
    let plugin = |rest: &str| extension(&format!("adapters: {{ a: {{ program: /a, sha256: {HASH}, {rest} }} }}"));
    let rule = |rest: &str| format!("classes: {{ a: {{ autonomy: {rest} }} }}");
    let alice = |rest: &str| format!("approvers: {{ alice: {{ channels: {rest} }} }}");
    let none = String::new;
    for (strict, loose, key) in [
        (none(), "defaults: { autonomy: supervised }".into(), "defaults.autonomy"),
        ("defaults: { approval_ttl: 1h }".into(), none(), "defaults.approval_ttl"),
        (none(), "defaults: { token_delivery: sealed }".into(), "defaults.token_delivery"),
        (alice("[cli]"), alice("[cli, web]"), "approvers.alice.channels"),
        (alice("[cli]"), alice("[cli], senders: { telegram: 1 }"), "approvers.alice.senders.telegram"),
        ("budgets: { g: { daily_usd: 1 } }".into(), "budgets: { g: { daily_usd: 2 } }".into(), "budgets.g.daily_usd"),
        ("audit: { supervised_sample_rate: 1 }".into(), none(), "audit.supervised_sample_rate"),
        (none(), "audit: { skew_tolerance: 1m }".into(), "audit.skew_tolerance"),
        (none(), format!("audit: {{ checkpoint_keys: [{KEY}] }}"), "audit.checkpoint_keys"),
        ("audit: { checkpoint_every: 1d }".into(), none(), "audit.checkpoint_every"),
        ("protected_paths: [ci/]".into(), none(), "protected_paths.\"ci/\""),
        (extension("spend_within: 5m"), extension("spend_within: 6m"), "spend_within"),
        (plugin(""), plugin("credentials: [k]"), "adapters.a.credentials"),
        (rule("supervised-live, live_rate: 0.5"), rule("supervised-live, live_rate: 0.1"), "classes.\"a\".autonomy"),
        (rule("supervised, retro_rate: 0.5"), rule("supervised"), "classes.\"a\".retro_rate"),
        (rule("autonomous"), rule("autonomous, allow_irreversible: true"), "classes.\"a\".allow_irreversible"),
        (rule("manual, approvers: [x]"), rule("manual"), "classes.\"a\".approvers"),
        (rule("manual, limits: { per_action_usd: 1 }"), none(), "classes.\"a\".limits.per_action_usd"),
        (rule("manual, limits: { daily_actions: 1 }"), none(), "classes.\"a\".limits.daily_actions"),
        (rule("manual, limits: { max_pending: 1 }"), none(), "classes.\"a\".limits.max_pending"),
        (rule("manual, limits: { requests_per_hour: 1 }"), none(), "classes.\"a\".limits.requests_per_hour"),
    ] {
        for (old, new, effect) in [(&strict, &loose, ChangeEffect::Loosens), (&loose, &strict, ChangeEffect::Tightens)]
        {
            let changes = policy(old).diff(&policy(new));
            assert_eq!(changes.iter().map(|change| (&*change.key, change.effect)).collect::<Vec<_>>(), [(key, effect)]);
        }
    }
    let repinned = diff(&plugin(""), &plugin("").replace("01,", "02,").replace("/a", "/b"));
    assert!(repinned.len() == 2 && repinned.iter().all(|line| line.starts_with("loosens  adapters.a.")));
}

#[test]
fn keys_with_no_direction_are_still_reported() {
    for yaml in [
        "vault: { passphrase_env: X }",
        "audit: { sampling_secret_env: X }",
        "channels: { telegram: { token_env: X } }",
        "channels: { telegram: { chat_id_env: X } }",
        "channels: { web: { port: 1 } }",
        "channels: { slack: {} }",
        "payload_retention: 1d",
        "daemon: { full_reproof_every: 5 }",
    ] {
        assert!(matches!(&diff("", yaml)[..], [line] if line.starts_with("changes ")), "{yaml}");
    }
}

#[test]
fn shadowing_is_reported_for_the_classes_it_affects() {
    let open = "read.*: { autonomy: autonomous }";
    assert_eq!(
        class_diff(&format!("{open}, read.keys: {{ autonomy: manual }}"), open),
        [
            r#"loosens  classes."read.keys".autonomy: manual -> autonomous (was by the rule read.keys, now by the rule read.*)"#
        ]
    );
    assert_eq!(
        class_diff(open, &format!("{open}, '*.keys': {{ autonomy: manual }}")),
        [
            r#"tightens classes."read.keys".autonomy: autonomous -> manual (was by the rule read.*, now by the rule *.keys)"#
        ]
    );
}

#[test]
fn a_stricter_looking_rule_that_drops_a_roster_or_splits_a_limit_loosens() {
    let pay = "pay.*: { autonomy: manual, approvers: [cfo], limits: { daily_usd: 10 } }";
    let lines = class_diff(pay, &format!("{pay}, pay.x: {{ autonomy: manual, limits: {{ daily_usd: 10 }} }}"));
    assert_eq!(lines.len(), 2);
    assert!(lines[0].starts_with(r#"loosens  classes."pay.x".approvers: [cfo] -> unset"#));
    assert!(lines[1].starts_with(r#"loosens  classes."pay.x".limits: counted over pay.* -> counted over pay.x"#));
}

#[test]
fn too_many_overlaps_are_said_and_never_passed_as_no_change() {
    let rules = (0..30).map(|n| format!("a{n}.*: {{ autonomy: manual }}, '*.b{n}.*': {{ autonomy: manual }}, "));
    let long = format!("{}z: {{ autonomy: manual }}", "z.".repeat(250));
    let lines = class_diff("", &(rules.collect::<String>() + &long));
    assert!(matches!(&lines[..], [line] if line.starts_with("loosens") && line.ends_with("list is incomplete)")));
}

fn rules() -> impl Strategy<Value = Vec<(String, &'static str)>> {
    let levels = &["manual", "supervised", "autonomous", "autonomous, allow_irreversible: true"];
    prop::collection::vec((select(dotted(&["policy", "edit", "*"], 3)), select(levels)), 0..5)
}

fn with_rules<'a>(rules: impl Iterator<Item = &'a (String, &'static str)>) -> Policy {
    let unique: std::collections::BTreeMap<_, _> = rules.cloned().collect();
    let lines = unique.iter().map(|(pattern, level)| format!("'{pattern}': {{ autonomy: {level} }}, "));
    policy(&format!("classes: {{ {} }}", lines.collect::<String>()))
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_class_that_resolves_differently_is_always_reported(kept in rules(), removed in rules(), added in rules()) {
        let (old, new) = (with_rules(kept.iter().chain(&removed)), with_rules(kept.iter().chain(&added)));
        let changes = old.diff(&new);
        let mut any_differs = false;
        for class in dotted(&["policy", "edit", "x"], 4) {
            let class: Class = class.parse().unwrap();
            for reversible in [None, Some(false)] {
                let [before, after] = [&old, &new].map(|policy| policy.resolve(&class, reversible).autonomy);
                let effect = if after > before { ChangeEffect::Loosens } else { ChangeEffect::Tightens };
                let covers = |key: &str| Pattern::parse(key.split('"').nth(1).unwrap()).unwrap().matches(&class);
                any_differs |= before != after;
                prop_assert!(
                    before == after || changes.iter().any(|change| change.effect == effect && covers(&change.key)),
                    "{class} {changes:?}"
                );
            }
        }
        prop_assert_eq!(any_differs, !changes.is_empty());
    }
}
