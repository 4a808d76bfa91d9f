use serde_json::{Value, json};

use crate::{
    Facts,
    policy::{Case, Policy, PolicyError, Subject},
};

fn load(classes: &str, rules: &str) -> Result<Policy, PolicyError> {
    let policy = format!("```yaml approval-policy\nversion: '0.1'\nclasses: {{ {classes} }}\n```\n");
    Policy::parse(format!("{policy}```yaml approval-extensions\nrules:\n{rules}\n```\n").as_bytes())
}

/// `None` where it is undecided.
fn holds(test: &str, fact: Value) -> Option<bool> {
    let policy = load("", &format!("  r: {{ class: a, when: {{ f: {test} }}, autonomy: manual }}")).unwrap();
    let facts = if fact.is_null() { Facts::default() } else { Facts::default().with("f", fact) };
    let matches = policy.matches(&"a".parse().unwrap(), &Subject { facts: Some(&facts), ..Subject::default() });
    matches.undecided.is_empty().then_some(!matches.rules.is_empty())
}

#[test]
fn each_test_holds_fails_or_is_undecided() {
    let (yes, no, domain) = (Some(true), Some(false), "{ domain: Example.org }");
    for (test, fact, expected) in [
        ("{ is: [a, b] }", json!("b"), yes),
        ("{ is: a }", json!("A"), no),
        ("{ is: ceo@example.org }", json!("CEO@Example.ORG"), yes),
        ("{ is: 7 }", json!(7.0), yes),
        ("{ is: 7 }", json!("7"), None),
        ("{ is: '7' }", json!("7"), yes),
        ("{ is: true }", json!(false), no),
        ("{ is: a }", json!(["a"]), None),
        ("{ not: [a, b] }", json!("c"), yes),
        ("{ not: a }", json!(null), None),
        ("{ not: a }", json!(1), None),
        ("{ prefix: /srv/ }", json!("/srv/app"), yes),
        ("{ prefix: /srv/ }", json!("/SRV/app"), no),
        ("{ prefix: CEO@ }", json!("ceo@example.org"), yes),
        (domain, json!("a.b+c@EXAMPLE.org"), yes),
        (domain, json!("a@notexample.org"), no),
        (domain, json!("a@example.org.evil.example"), no),
        (domain, json!("a@mail.example.org"), no),
        (domain, json!("a@example.org."), None),
        (domain, json!("a%evil.example@example.org"), None),
        (domain, json!("https://evil.example/@example.org"), None),
        ("{ domain: '*.example.org' }", json!("a@mail.example.org"), yes),
        ("{ domain: '*.example.org' }", json!("a@example.org"), no),
        ("{ min: 1, max: 50 }", json!(50), yes),
        ("{ over: 50 }", json!(50), no),
        ("{ max: 50 }", json!("1"), None),
        ("{ absent: true }", json!(null), yes),
        ("{ absent: true }", json!(""), no),
        ("{ all: { is: a } }", json!([]), None),
        ("{ all: { is: a } }", json!(["a", 1]), None),
        ("{ all: { is: a } }", json!(["b", 1]), no),
        ("{ all: { is: a } }", json!("a"), None),
        ("{ any: { is: a } }", json!([]), no),
        ("{ any: { not: { domain: example.org } } }", json!(["a@example.org", "b@else.example"]), yes),
    ] {
        assert_eq!(holds(test, fact.clone()), expected, "{test} of {fact}");
    }
}

#[test]
fn the_strictest_matching_rule_gives_the_level_in_any_order() {
    let level = |class: &str, rules: &[(&str, &str)]| {
        let when = |truth| match truth {
            "yes" => "absent: true",
            "no" => "absent: false",
            _ => "is: x",
        };
        let answers = [["a", "b"], ["b", "a"]].map(|names| {
            let rule = |(name, &(truth, level))| {
                format!("  {name}: {{ class: c, when: {{ f: {{ {} }} }}, autonomy: {level} }}\n", when(truth))
            };
            let policy =
                load(&format!("c: {{ autonomy: {class} }}"), &names.iter().zip(rules).map(rule).collect::<String>())
                    .unwrap();
            let class = "c".parse().unwrap();
            let matches = policy.matches(&class, &Subject { facts: Some(&Facts::default()), ..Subject::default() });
            policy.assess(&Case::new(&class, None, &matches)).rule.autonomy.as_str()
        });
        assert_eq!(answers[0], answers[1]);
        answers[0]
    };
    assert_eq!(level("manual", &[("yes", "autonomous"), ("no", "human-only")]), "autonomous");
    assert_eq!(level("manual", &[("yes", "autonomous"), ("yes", "supervised")]), "supervised");
    assert_eq!(level("manual", &[("maybe", "autonomous")]), "manual");
    assert_eq!(level("autonomous", &[("maybe", "manual")]), "manual");
    assert_eq!(level("manual", &[("yes", "autonomous"), ("maybe", "human-only")]), "human-only");
    assert_eq!(level("human-only", &[("yes", "autonomous")]), "human-only");
}

#[test]
fn a_fault_in_a_rule_names_its_line_and_the_nearest_word() {
    for (rule, expected) in [
        ("when: { f: { mx: 1 } }", "line 7: rules.r.when.f.mx: unknown key; did you mean `max`?"),
        ("when: { f: 1 }", "expected a test"),
        ("when: { f: {} }", "it has no test"),
        ("when: { f: { max: '50' } }", "expected a number"),
        ("when: { f: { domain: '@example.org' } }", "expected a domain"),
        ("agents: ['*']", "expected an agent's name"),
        ("qourum: 2", "quorum"),
    ] {
        let error = load("", &format!("  r: {{ class: a, autonomy: manual, {rule} }}")).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn only_a_class_or_a_rule_without_tests_keeps_everything_for_humans() {
    let rules = "  barred: { class: b, agents: intern, autonomy: human-only }
  large: { class: c, when: { cost: { over: 5 } }, autonomy: human-only }";
    let policy = load("a: { autonomy: human-only }", rules).unwrap();
    let kept = |agent: Option<&str>| {
        let agent = agent.map(|agent| agent.parse().unwrap());
        ["a", "b", "c"].map(|class| policy.keeps_for_humans(&class.parse().unwrap(), agent.as_ref()))
    };
    assert_eq!(kept(Some("agent:clerk")), [true, false, false]);
    assert_eq!(kept(Some("agent:intern")), [true, true, false]);
    assert_eq!(kept(None), [true, true, false]);
}
