use approval_log::{Actor, Class};
use proptest::{option, prelude::*, sample::select, test_runner::RngSeed};
use serde_json::{Value, json};

use super::*;
use crate::policy::{Autonomy, Case, ChangeEffect, Subject};

const SMALL: &str = "small: { class: pay, agents: [a, b], when: { cost: { max: 50 } }, autonomy: autonomous }";
const MEDIUM: &str = "medium: { class: pay, when: { cost: { over: 50, max: 200 } }, autonomy: supervised }";

fn with(classes: &str, rules: &str) -> Policy {
    policy(&format!("classes: {{ {classes} }}\n{}", extension(&format!("rules: {{ {rules} }}"))))
}

fn lines(classes: &str, old: &str, new: &str) -> Vec<String> {
    with(classes, old).diff(&with(classes, new)).iter().map(ToString::to_string).collect()
}

#[test]
fn ordinary_edits_go_the_way_that_they_look() {
    let small = |from: &str, to: &str| SMALL.replace(from, to);
    let never = |rest: &str| format!("{SMALL}, never: {{ class: '*', autonomy: human-only, {rest} }}");
    let mail = |domains: &str| small("cost: { max: 50 }", &format!("to: {{ all: {{ domain: {domains} }} }}"));
    for (strict, loose) in [
        (String::new(), SMALL.into()),
        (never(""), SMALL.into()),
        (never("agents: [a, b]"), never("agents: [a]")),
        (never("when: { cost: { over: 5 } }"), never("when: { cost: { over: 9 } }")),
        (small("50", "20"), SMALL.into()),
        (small("a, b", "a"), SMALL.into()),
        (small("when: {", "when: { to: { is: x },"), SMALL.into()),
        (small("autonomous", "supervised"), SMALL.into()),
        (SMALL.into(), small("pay", "'*'")),
        (SMALL.into(), small("autonomous", "autonomous, allow_irreversible: true")),
        (mail("a.org"), mail("[a.org, '*.a.org']")),
        (SMALL.into(), format!("{SMALL}, {MEDIUM}")),
        (format!("{SMALL}, {}", MEDIUM.replace("200", "99")), format!("{SMALL}, {MEDIUM}")),
        // The class is manual too, so this matters only for taking actions from a looser rule.
        (format!("{SMALL}, ask: {{ class: pay, agents: [a], autonomy: manual }}"), SMALL.into()),
        (
            format!("{SMALL}, {}", small("small", "tiny").replace("50", "5").replace("autonomous", "supervised")),
            SMALL.into(),
        ),
    ] {
        for (old, new, word) in [(&strict, &loose, "loosens "), (&loose, &strict, "tightens ")] {
            let lines = lines("", old, new);
            assert!(matches!(&lines[..], [line] if line.starts_with(word)), "{old} -> {new}: {lines:?}");
        }
    }
}

#[test]
fn the_classes_under_a_rule_decide_which_way_it_goes() {
    let watched = "r: { class: pay.*, autonomy: supervised }";
    let word = |classes| lines(classes, "", watched).concat()[..8].to_owned();
    assert_eq!(word("pay.*: { autonomy: autonomous }"), "tightens");
    assert_eq!(word("pay.*: { autonomy: autonomous }, pay.out: { autonomy: manual }"), "loosens ");
    assert_eq!(word("pay.*: { autonomy: human-only }"), "changes ");
    let live = "r: { class: pay, autonomy: supervised-live, live_rate: 0.1 }";
    assert!(lines("pay: { autonomy: supervised, retro_rate: 1 }", "", live)[0].starts_with("loosens"));
}

#[test]
fn a_rule_reads_as_a_sentence_and_its_roster_and_limits_have_lines_of_their_own() {
    let bounded = SMALL.replace("autonomous", "autonomous, approvers: [x], limits: { daily_actions: 9 }");
    assert_eq!(
        lines("", "", &bounded),
        [
            "loosens  rules.small: unset -> autonomous for pay by a or b when cost: { max: 50 } \
             (some actions of pay no longer get the class's manual)",
            "tightens rules.small.approvers: unset -> [x]",
            "tightens rules.small.limits.daily_actions: unset -> 9",
        ]
    );
    assert_eq!(
        lines("", &bounded, &bounded.replace('9', "10")),
        ["loosens  rules.small.limits.daily_actions: 9 -> 10"]
    );
    assert_eq!(
        lines("", &bounded, &bounded.replace("50", "20"))[0],
        "loosens  rules.small.approvers: [x] -> [x] (some actions are no longer held to it)"
    );
    assert_eq!(lines("", &bounded, &bounded.replace("a, b", "b, 'agent:a'")), [""; 0]);
}

const PATTERNS: &[&str] = &["a.a", "a.a", "a.b", "a.*", "a.*", "*.a", "*.*", "a.a.*", "policy.*", "policy.edit"];
const LEVELS: &[&str] = &[
    "human-only",
    "manual",
    "supervised-live, live_rate: 0.5",
    "supervised-live, live_rate: 0.1, allow_irreversible: true",
    "supervised, retro_rate: 0.5",
    "supervised, allow_irreversible: true",
    "autonomous",
    "autonomous, allow_irreversible: true",
];
const ROSTERS: &[&str] = &["", "", "approvers: [x],", "approvers: [x, y],"];
const LIMITS: &[&str] = &["", "", "limits: { daily_actions: 1 },", "limits: { daily_actions: 2 },"];
const AGENTS: &[&str] = &["", "", "agents: [p],", "agents: [q],", "agents: [p, q],"];
const TESTS: &[&str] = &[
    "",
    "",
    "",
    "max: 1",
    "max: 2",
    "min: 1",
    "min: 2",
    "over: 1",
    "over: 1, max: 2",
    "not: { max: 1 }",
    "not: { max: 2 }",
    "is: u@a.org",
    "is: U@a.org",
    "is: [u@a.org, b.org]",
    "is: [u@a.org, 1]",
    "is: b.org",
    "not: b.org",
    "prefix: u",
    "prefix: u@a",
    "domain: a.org",
    "domain: '*.org'",
    "absent: true",
    "absent: false",
    "all: { max: 1 }",
    "all: { max: 2 }",
    "any: { max: 1 }",
    "any: { max: 2 }",
];
const PARTS: [&[&str]; 6] = [PATTERNS, LEVELS, ROSTERS, LIMITS, AGENTS, TESTS];

type Parts = [&'static str; 6];

fn parts() -> impl Strategy<Value = Parts> {
    PARTS.map(select)
}

/// Mostly one part differs, since a second loosening would hide that the first was missed.
fn edited() -> impl Strategy<Value = [Option<Parts>; 2]> {
    let one_part = (parts(), parts(), select(&[0, 1, 2, 3, 4, 5, 5, 5][..])).prop_map(|(old, other, index)| {
        let mut new = old;
        new[index] = other[index];
        [Some(old), Some(new)]
    });
    prop_oneof![2 => one_part, 1 => [option::of(parts()), option::of(parts())]]
}

fn built(classes: impl Iterator<Item = Parts>, rules: impl Iterator<Item = Option<Parts>>) -> Policy {
    let terms = |[_, level, roster, limits, ..]: Parts| format!("{roster} {limits} autonomy: {level}");
    let classes: std::collections::BTreeMap<_, _> = classes.map(|parts| (parts[0], terms(parts))).collect();
    let rules = rules.enumerate().filter_map(|(number, parts)| {
        let parts @ [pattern, .., agents, test] = parts?;
        let when = if test.is_empty() { String::new() } else { format!("when: {{ payload.v: {{ {test} }} }},") };
        Some(format!("r{number}: {{ class: '{pattern}', {agents} {when} {} }}, ", terms(parts)))
    });
    let classes: String = classes.iter().map(|(pattern, terms)| format!("'{pattern}': {{ {terms} }}, ")).collect();
    with(&classes, &rules.collect::<String>())
}

/// Which of the level, the roster and the limits are looser for some subject, each with one such subject.
fn loosened(old: &Policy, new: &Policy) -> std::collections::BTreeMap<&'static str, String> {
    let values =
        json!([0, 1, 1.5, 2, 3, "u@a.org", "U@a.org", "u@b.org", "b.org", "x y", true, [], [1], [2], [1, 3], [3, "x"]]);
    let payloads: Vec<Value> = values.as_array().unwrap().iter().map(|v| json!({"v": v})).chain([json!({})]).collect();
    let agents = ["agent:p", "agent:q", "agent:z"].map(|name| name.parse::<Actor>().unwrap());
    let mut found = std::collections::BTreeMap::new();
    for class in ["a.a", "a.b", "a.z", "z.a", "z.z", "a.a.z", "a.z.z", "policy.a", "policy.edit", "policy.edit.z"] {
        let class: Class = class.parse().unwrap();
        let mut seen = Vec::new();
        for agent in agents.iter().map(Some).chain([None]) {
            for payload in payloads.iter().map(Some).chain([None]) {
                let matches = [old, new].map(|policy| policy.matches(&class, &Subject { agent, facts: None, payload }));
                if seen.contains(&matches) {
                    continue;
                }
                for reversible in [None, Some(false)] {
                    let [(was, old_limits), (is, new_limits)] =
                        [(old, &matches[0]), (new, &matches[1])].map(|(policy, matches)| {
                            let level = policy.assess(&Case::new(&class, reversible, matches)).rule;
                            let limits = policy.rule_limits(Some(matches)).into_iter().chain([("", &level.limits)]);
                            let limits =
                                limits.filter_map(|(name, limits)| Some((name.to_owned(), limits.daily_actions?)));
                            (level.clone(), limits.collect::<std::collections::BTreeMap<_, _>>())
                        });
                    let may_grant = |roster: &Option<Vec<String>>, id: &str| {
                        roster.as_ref().is_none_or(|ids| ids.contains(&id.into()))
                    };
                    let can_run = is.autonomy != Autonomy::HumanOnly;
                    for (what, is_looser) in [
                        ("level", (is.strictness(), is.retro_rate) < (was.strictness(), was.retro_rate)),
                        (
                            "approvers",
                            can_run
                                && ["x", "y", "z"]
                                    .iter()
                                    .any(|id| may_grant(&is.approvers, id) && !may_grant(&was.approvers, id)),
                        ),
                        (
                            "limits",
                            can_run
                                && old_limits.iter().any(|(name, was)| new_limits.get(name).is_none_or(|is| is > was)),
                        ),
                    ] {
                        found
                            .extend(is_looser.then(|| (what, format!("{class} {agent:?} {payload:?} {reversible:?}"))));
                    }
                }
                seen.push(matches);
            }
        }
    }
    found
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn whatever_the_assessment_treats_more_loosely_is_reported_as_a_loosening(
        classes in prop::collection::vec(parts(), 0..4),
        edited_class in option::weighted(0.15, edited()),
        kept in prop::collection::vec(parts(), 0..3),
        edits in prop_oneof![3 => prop::collection::vec(edited(), 1), 1 => prop::collection::vec(edited(), 0..4)],
    ) {
        let [a, b] = [0, 1].map(|side| {
            let rules = kept.iter().copied().map(Some).chain(edits.iter().map(|edit| edit[side]));
            built(classes.iter().copied().chain(edited_class.and_then(|edit| edit[side])), rules)
        });
        for (old, new) in [(&a, &b), (&b, &a)] {
            let changes = old.diff(new);
            let about = |key: &str| ["approvers", "limits"].into_iter().find(|word| key.contains(word)).unwrap_or("level");
            for (what, subject) in loosened(old, new) {
                prop_assert!(
                    changes.iter().any(|change| change.effect == ChangeEffect::Loosens && about(&change.key) == what),
                    "the {what} of {subject}:\n{}\n{}\n{changes:#?}", old.text(), new.text()
                );
            }
        }
    }
}
