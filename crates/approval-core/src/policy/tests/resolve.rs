use serde_json::json;

use super::*;
use crate::policy::{Autonomy, PolicyError, Provenance, Resolution};

const RULES: &str = "
defaults: { autonomy: supervised }
audit: { supervised_sample_rate: 0.25 }
classes:
  mail.*: { autonomy: manual, approvers: [bob], limits: { daily_actions: 3 } }
  mail.*.*: { autonomy: human-only }
  mail.send: { autonomy: autonomous }
  '*.post': { autonomy: autonomous, allow_irreversible: true }
  blog.*: { autonomy: supervised-live, live_rate: 0.5, retro_rate: 1, allow_irreversible: true }
  wiki.*: { autonomy: autonomous }
  keys.*: { autonomy: human-only }
  policy.edit: { autonomy: autonomous, allow_irreversible: true, limits: { daily_actions: 1 } }";

fn resolve(class: &str, reversible: Option<bool>) -> Resolution {
    policy(RULES).resolve(&class.parse().unwrap(), reversible)
}

#[test]
fn the_most_specific_then_the_strictest_rule_wins_and_the_floor_follows() {
    use {Autonomy::*, Provenance::*};
    for (class, reversible, autonomy, provenance, pattern) in [
        ("mail.send", None, Autonomous, Rule, Some("mail.send")),
        ("mail.send", Some(true), Autonomous, Rule, Some("mail.send")),
        ("mail.send", Some(false), Manual, Floor, Some("mail.send")),
        ("mail.a.b", None, Manual, Rule, Some("mail.*")),
        ("mail.post", Some(false), Manual, Rule, Some("mail.*")),
        ("keys.read", Some(false), HumanOnly, Rule, Some("keys.*")),
        ("blog.post", Some(false), SupervisedLive, Rule, Some("blog.*")),
        ("wiki.post", None, Autonomous, Rule, Some("*.post")),
        ("wiki.post", Some(false), Manual, Floor, Some("*.post")),
        ("mail", None, SupervisedRetro, Default, None),
        ("mail", Some(false), Manual, Floor, None),
        ("policy.edit.ci", Some(false), Autonomous, Inherited, Some("policy.edit")),
    ] {
        let got = resolve(class, reversible);
        let got_pattern = got.pattern.as_ref().map(|pattern| pattern.as_str());
        assert_eq!((got.autonomy, got.provenance, got_pattern), (autonomy, provenance, pattern), "{class}");
    }
}

#[test]
fn the_winner_alone_supplies_the_terms() {
    assert_eq!((resolve("mail.send", None).approvers, resolve("mail.send", None).limits.daily_actions), (None, None));
    let rates = |resolution: Resolution| (resolution.live_rate, resolution.retro_rate);
    assert_eq!(rates(resolve("blog.post", None)), (Some(0.5), Some(1.0)));
    assert_eq!(rates(resolve("other", None)), (None, Some(0.25)));
    assert_eq!(rates(resolve("other", Some(false))), (None, None));
    assert_eq!(rates(resolve("wiki.read", None)), (None, None));
}

#[test]
fn an_inherited_limit_counts_the_class_that_inherits_it() {
    let counts = |resolved: &str, class: &str| resolve(resolved, None).counts(&class.parse().unwrap());
    assert!(counts("policy.edit.ci", "policy.edit.ci") && counts("policy.edit.ci", "policy.edit"));
    assert!(counts("mail.read", "mail.send") && !counts("mail.read", "policy.edit.ci"));
}

#[test]
fn the_explanation_says_why() {
    let expected = "manual
  the rule mail.* says manual
  *.post (autonomous) also matches, but is as specific and less strict
  approvers: [bob]
  limits.daily_actions: 3";
    assert_eq!(resolve("mail.post", None).to_string(), expected);
    let expected = "manual
  the rule mail.send says autonomous
  mail.* (manual) also matches, but has fewer literal segments
  the action is irreversible, which raises autonomous to manual without allow_irreversible";
    assert_eq!(resolve("mail.send", Some(false)).to_string(), expected);
}

#[test]
fn json_reports_supervised_with_a_mode() {
    let got = json!(resolve("blog.draft", None));
    let outcome = json!({
        "autonomy": "supervised", "mode": "live", "approvers": null, "limits": null, "live_rate": 0.5, "retro_rate": 1.0
    });
    assert_eq!([&got["outcome"], &got["provenance"]], [&outcome, &json!("rule")]);
    assert_eq!([&got["matched"]["pattern"], &got["loadFailure"]], [&json!("blog.*"), &json!(null)]);
}

#[test]
fn a_policy_that_does_not_load_makes_everything_manual() {
    let broken = Resolution::fail_closed(&Policy::parse(b"").unwrap_err());
    for (resolution, code) in
        [(broken, "no-block"), (Resolution::fail_closed(&PolicyError::file_missing()), "file-missing")]
    {
        let got = json!(resolution);
        let words = [&got["outcome"]["autonomy"], &got["provenance"], &got["loadFailure"]["code"]];
        assert_eq!(words, ["manual", "fail-closed", code]);
    }
}
