//! Vetting a policy when it is attested, and replaying the log under a draft.

use std::sync::Arc;

use approval_core::policy::Policy;

use crate::world::*;

const SMALL: &str = "rules:
  small: { class: mail, agents: [bot], when: { cost: { max: 50 } }, autonomy: autonomous }
";

fn policy(extensions: &str) -> Arc<Policy> {
    let text = format!("```yaml approval-policy\n{POLICY}```\n```yaml approval-extensions\n{extensions}\n```\n");
    Arc::new(Policy::parse(text.as_bytes()).unwrap())
}

/// Both ways of attesting must agree. The extensions start at line 14.
fn attest(world: &World, extensions: &str) -> Result<Vec<String>, Refusal> {
    let (policy, before) = (policy(extensions), world.records().len());
    let applied = world.gate.apply(&alice(), &policy, world.gate.standing().unwrap().attestation_seq);
    std::fs::write(world.dir.path().join("APPROVAL.md"), policy.text()).unwrap();
    assert_eq!(world.gate.attest(&alice()).err(), applied.clone().err());
    assert_eq!(world.records().len() > before, applied.is_ok());
    applied.map(|attested| attested.warnings)
}

#[test]
fn a_policy_that_fails_an_example_or_cannot_run_it_is_not_attested() {
    let world = World::new("");
    let example = |members: &str| attest(&world, &format!("{SMALL}examples:\n  - {{ {members} }}"));
    for holds in [
        "adapter: tool, agent: bot, payload: { text: a, cents: 5000 }, expect: autonomous",
        "adapter: tool, payload: { text: a, cents: 1 }, expect: manual",
        "adapter: tool, agent: bot, cost: 1, payload: { text: a }, expect: manual",
        "adapter: tool, class: kept, payload: { text: a, list: [true, null] }, expect: human-only",
    ] {
        example(holds).unwrap();
    }
    for (fails, why) in [
        (
            "adapter: tool, agent: bot, payload: { text: a, cents: 5001 }",
            "line 17: the example expects autonomous and gets manual, because no rule covers mail, and the default is \
             manual; rules.small does not match, since cost fails its test",
        ),
        ("adapter: tool, agent: other, payload: { text: a, cents: 1 }", "rules.small is for other agents"),
        ("adapter: tool, payload: { text: misshapen }", "line 17: the example expects autonomous and cannot be run"),
        ("adapter: tool, class: foreign, payload: { text: a }", "does not serve foreign"),
        ("adapter: nothing, payload: {}", "Gate::with_adapters"),
    ] {
        advised(example(&format!("{fails}, expect: autonomous")), Code::PolicyInvalid, why);
    }
}

#[test]
fn an_examples_cost_meets_a_dollar_limit() {
    let world = World::new("");
    let rule = "rules: { r: { class: mail, autonomy: autonomous, limits: { daily_usd: 5 } } }\nexamples:";
    let example = |more| attest(&world, &format!("{rule} [{{ adapter: tool, payload: {{ text: a }}, {more} }}]"));
    example("cost: 1, expect: autonomous").unwrap();
    advised(example("expect: autonomous"), Code::PolicyInvalid, "no cost was stated");
}

#[test]
fn a_fact_that_no_adapter_of_the_class_states_is_refused() {
    let world = World::new("");
    let rule = |class, when| {
        attest(&world, &format!("rules:\n  r:\n    class: {class}\n    autonomy: autonomous\n    when: {{ {when} }}"))
    };
    let message = "line 18: rules.r.when.cots: no adapter of mail states this fact; did you mean `cost`?";
    advised(rule("mail", "cots: { max: 1 }"), Code::PolicyInvalid, message);
    advised(rule("'*'", "recipient: { is: a }"), Code::PolicyInvalid, "use one of account, cost, payload, to");
    assert_eq!(rule("mail", "payload.any.thing: { is: 1 }, to.0: { is: a }").unwrap(), [""; 0]);

    // No adapter that holds credentials serves this class.
    assert!(rule("foreign", "customer: { is: a }").unwrap()[0].contains("cannot be checked"));
    assert_eq!(rule("foreign", "to: { is: a }").unwrap(), [""; 0]);
    advised(rule("foreign", "paylod.a: { is: a }"), Code::PolicyInvalid, "did you mean `payload`?");
    advised(rule("foreign", "customer: { absent: true }"), Code::PolicyInvalid, "always absent");
}

#[test]
fn a_rule_that_can_never_take_effect_is_reported() {
    let mut world = World::new("");
    let mut tool = Tool::named("tool");
    tool.reversible = Some(false);
    world.gate = world.gate.with_adapters([Arc::new(tool) as Arc<dyn Adapter>]);
    let warnings = |rules: &[&str]| {
        let rules = rules.iter().zip('a'..).map(|(rule, name)| format!("  {name}: {{ {rule} }}\n"));
        attest(&world, &format!("rules:\n{}", rules.collect::<String>())).unwrap().join("\n")
    };
    let tier = |test, who| format!("class: mail, autonomy: manual, when: {{ cost: {{ {test} }} }}, approvers: [{who}]");
    let bold = "class: mail, autonomy: autonomous, allow_irreversible: true";
    for (rules, warning) in [
        (&["class: mail, autonomy: autonomous"][..], "line 15: rules.a lets no action of tool go unasked"),
        (&["class: kept, autonomy: manual"], "kept is human-only"),
        (&["class: listed, autonomy: manual, approvers: [bob]"], "in common with classes.\"listed\""),
        (&[&tier("min: 5", "ana"), &tier("max: 5", "ben")], "line 16: rules.b has no approver in common with rules.a"),
        (&[&tier("min: 6, max: 5", "ana")], "exclude each other"),
        (&[&tier("over: 5, max: 5", "ana")], "exclude each other"),
        (&[&tier("is: [1, 2], min: 3", "ana")], "exclude each other"),
        (&[&tier("absent: true, min: 3", "ana")], "exclude each other"),
        (&[bold, "class: '*', autonomy: manual"], "the stricter rules.b"),
    ] {
        assert!(warnings(rules).contains(warning), "{rules:?}: {}", warnings(rules));
    }
    let tiers = [tier("over: 5", "ana"), tier("min: 5, max: 5", "ben")];
    assert_eq!(warnings(&[bold, &tiers[0], &tiers[1]]), "");
    assert_eq!(warnings(&["class: '*', autonomy: manual"]), "");
}

#[test]
fn a_bare_boolean_is_no_name_unless_those_bytes_were_attested() {
    let world = World::new("");
    for named in ["rules: { r: { class: mail, agents: [true], autonomy: manual } }", "may_vary: { mail: false }"] {
        advised(attest(&world, named), Code::PolicyInvalid, "line 14");
    }
    attest(&world, "mcp: { a: { command: [server, --verbose, true] } }").unwrap();
    world.attest("audit: { sampling_secret_env: 'true' }");

    world.write_policy(&format!("{POLICY}audit: {{ sampling_secret_env: true }}"));
    advised(world.gate.attest(&alice()), Code::PolicyInvalid, "line 12: audit.sampling_secret_env");
    let sha256 = world.gate.standing().unwrap().policy.unwrap().sha256();
    let earlier = Draft::new(alice().human().clone(), event::PolicyUpdated::default().sha256(sha256));
    world.append_by_hand(|head, now| earlier.clone().chain(head, now).unwrap());
    assert!(world.gate.standing().unwrap().unattested.is_none());
    world.gate.attest(&alice()).unwrap();
}

#[tokio::test]
async fn a_replay_counts_the_questions_and_names_what_a_human_objected_to() {
    let world = World::unattested(true);
    world.attest("");
    let offer = |id: &str, cents: u32| world.offer("bot", &proposal_of(id, json!({"text": id, "cents": cents})));
    let reject = |id| world.gate.reject(&alice(), &on(id)).unwrap();
    offer("old", 1).unwrap();
    reject("old");
    world.clock.advance(48 * HOUR);
    for (id, cents) in [("granted", 1), ("rejected", 2), ("edited", 3), ("large", 5001), ("pruned", 4)] {
        offer(id, cents).unwrap();
    }
    world.grant("granted").unwrap();
    world.gate.grant_edited(&alice(), &on("edited"), &*world.tool, &note("milder")).unwrap();
    ["rejected", "large", "pruned"].into_iter().for_each(|id| _ = reject(id));
    let pruned = world.action("pruned").payload_hash.unwrap();
    std::fs::remove_file(world.dir.path().join(format!("payloads/{pruned}.json"))).unwrap();
    let mut insisted = proposal_of("insisted", json!({"cents": 1}));
    insisted.ask_human = true;
    world.offer("bot", &insisted).unwrap();
    world.carry_out("went", "free").await.unwrap();
    world.carry_out("forbidden", "bold").await.unwrap();
    world.declare("only declared", "mail");

    let stricter = "  f: { class: free, autonomy: manual }\n  b: { class: bold, autonomy: human-only }";
    let (draft, before) = (world.gate.draft(&policy(&format!("{SMALL}{stricter}"))).unwrap(), world.records().len());
    let mut replay = json!(draft.replay(Some(24 * HOUR), |_, _| {}).unwrap());
    let objections = replay.as_object_mut().unwrap().remove("objections").unwrap();
    let named = |nth: usize| format!("{} {}", objections[nth]["action_key"], objections[nth]["decision"]);
    assert_eq!([named(0), named(1)], [r#""rejected" "rejected""#, r#""edited" "edited""#]);
    let counts = json!({
        "actions": 8, "fewer_questions": 3, "more_questions": 1, "refused": 1,
        "not_judged": 1, "objections_not_judged": 1, "objections_unasked": 2,
    });
    assert_eq!(replay, counts);
    assert_eq!(draft.replay(None, |_, _| {}).unwrap().objections_unasked, 3);

    let same = world.gate.draft(&policy("{}")).unwrap().replay(None, |_, _| {}).unwrap();
    assert_eq!([same.fewer_questions, same.more_questions, same.refused, same.not_judged], [0; 4]);
    assert_eq!(world.records().len(), before);
}

#[test]
fn a_replay_meets_each_action_once_across_pages() {
    let world = World::new("");
    for nth in 0..600 {
        world.offer("bot", &proposal_of(&format!("a{nth}"), json!({"cents": nth % 2 * 9000}))).unwrap();
    }
    let mut told = Vec::new();
    let replay = world.gate.draft(&policy(SMALL)).unwrap().replay(None, |done, all| told.push((done, all))).unwrap();
    assert_eq!((replay.actions, replay.fewer_questions), (600, 300));
    assert_eq!(told, [(0, 1201), (1024, 1201), (1201, 1201)]);
}

#[test]
fn an_attestation_that_was_written_by_hand_is_never_shown() {
    let (world, _) = World::protected("");
    let first = world.gate.attested_text(None).unwrap().1;
    world.attest(AUDIT);
    let Event::PolicyUpdated(copied) = world.records()[0].event().clone() else { panic!() };
    let forged = Draft::new(alice().human().clone(), copied);
    let seq = world.append_by_hand(|head, now| forged.clone().chain(head, now).unwrap());
    assert_eq!(world.gate.attested_text(Some(seq)).unwrap().0, 2);
    assert_eq!(world.gate.attested_text(Some(1)).unwrap().1.text(), first.text());
    refused(world.gate.attested_text(Some(0)), Code::PolicyNotAttested);
    refused(world.gate.attested_text(Some(seq + 1)), Code::Usage);
}
