//! Named rules, on every way through the gate.

use std::sync::Arc;

use State::{Queued, Requested};

use crate::world::*;

const TIERS: &str = "rules:
  small: { class: mail, agents: [bot], when: { cost: { max: 50 } }, autonomy: autonomous, limits: { daily_actions: 2 } }
  large: { class: mail, when: { cost: { over: 1000 } }, autonomy: manual, approvers: [bob] }
  huge: { class: mail, when: { payload.everything: { absent: false } }, autonomy: human-only }
";

fn tiers() -> World {
    let (world, _) = World::protected("");
    world.attest_extended(TIERS);
    world
}

fn cents(id: &str, cents: i64) -> Proposal {
    proposal_of(id, json!({"cents": cents}))
}

#[tokio::test]
async fn the_facts_and_the_agent_decide_and_the_log_names_the_rule() {
    let world = tiers();
    let asks = [("bot", 5000), ("bot", 5001), ("bot", -1), ("other", 1)];
    let states = asks.map(|(agent, amount)| world.offer(agent, &cents(&format!("{agent}{amount}"), amount)).unwrap());
    assert_eq!(states, [Queued, Requested, Requested, Requested]);
    world.run("bot5000").await.unwrap();
    let start = &world.events(EventKind::Started)[0]["payload"];
    assert_eq!(
        [&start["rule"], &start["rules"], &start["est_cost_usd"]],
        [&json!("small"), &json!(["small"]), &json!("50")]
    );
    advised(world.offer("bot", &proposal_of("all", json!({"everything": 1}))), Code::ClassHumanOnly, "the rule huge");
}

#[test]
fn what_cannot_be_decided_never_loosens_and_its_roster_holds() {
    let world = tiers();
    let claimed = proposal_of("claimed", json!({})).with_cost("1".parse::<Money>().unwrap());
    let mut unauthenticated = cents("unauthenticated", 1);
    unauthenticated.authenticated = false;
    assert_eq!([&claimed, &unauthenticated].map(|proposal| world.offer("bot", proposal).unwrap()), [Requested; 2]);
    advised(world.grant("claimed"), Code::ActorNotApprover, "under the rules large, small; ask bob");
    assert!(world.gate.view(&key("unauthenticated"), &[]).unwrap().reason.contains("not authenticated: small"));
    refused(world.offer("bot", &proposal_of("x", json!({"text": "baffling"}))), Code::PayloadInvalid);
}

#[tokio::test]
async fn a_rules_limit_counts_the_starts_that_name_it() {
    let world = tiers();
    world.carry_out("of another class", "free").await.unwrap();
    ["a", "b", "c"].into_iter().for_each(|id| assert_eq!(world.offer("bot", &cents(id, 1)).unwrap(), Queued));
    world.run("a").await.unwrap();
    world.run("b").await.unwrap();
    advised(world.run("c").await, Code::BudgetExceeded, "rules.small.daily_actions is 2");
    assert_eq!(json!(world.gate.budgets().unwrap())[0]["consumed"], "2");
    world.clock.advance(24 * HOUR);
    assert_eq!(world.offer("bot", &cents("d", 1)).unwrap(), Queued);
}

#[tokio::test]
async fn the_start_believes_no_rule_cost_or_authentication_that_was_written_by_hand() {
    let world = tiers();
    let declare = |id: &str, amount| {
        let (mut declared, payload) = (declaration(id, "mail", "0"), cents(id, amount).payload);
        declared.payload_hash = Some(payload.hash());
        world.register(id, vec![declared], None);
        payload
    };
    let payload = declare("queued", 1);
    world.forge("agent:bot", "queued", event::RouteProposed::default().adapter("tool".to_owned()).authenticated(true));
    refused(world.execute(attempt("queued").with_payload(payload)).await, Code::TokenRequired);

    world.offer("bot", &cents("asked", 500_000)).unwrap();
    let hash = world.action("asked").payload_hash;
    world.forge("agent:bot", "asked", event::Requested::default().payload_hash(hash).adapter("tool".to_owned()));
    let view = world.gate.view(&key("asked"), &[&*world.tool]).unwrap();
    assert_eq!((view.action.cost.to_string(), view.approvers), ("5000".into(), Some(vec!["bob".into()])));
    world.grant("asked").unwrap();
    advised(world.run("asked").await, Code::TokenRequired, "may no longer approve it");
    assert_eq!(world.tool.acted(), 0);
}

#[tokio::test]
async fn an_edit_is_read_afresh_and_stays_the_agents() {
    let world = World::new("");
    world.attest_extended(
        "rules: { never: { class: mail, agents: [bot], when: { cost: { over: 10 } }, autonomy: human-only } }",
    );
    world.offer("bot", &cents("a", 100)).unwrap();
    let edit = |amount| world.gate.grant_edited(&alice(), &on("a"), &*world.tool, &cents("a", amount).payload);
    let preview = world.gate.view_edited(&key("a"), &*world.tool, &cents("a", 900).payload).unwrap();
    assert_eq!(preview.action.cost.to_string(), "9");
    refused(edit(2000), Code::ClassHumanOnly);
    let edited = edit(900).unwrap().action;
    assert_eq!(edited.cost.to_string(), "9");
    world.attest_extended("rules: { never: { class: mail, agents: [bot], autonomy: human-only } }");
    refused(world.run(edited.key.as_str()).await, Code::ClassHumanOnly);
}

#[tokio::test]
async fn a_declared_action_is_read_by_the_adapter_that_could_execute_it() {
    let world = World::new("");
    world.attest_extended(TIERS);
    for (id, amount, state) in [("small", 100, State::Registered), ("more", 9000, Requested)] {
        let (mut declared, payload) = (declaration(id, "mail", "0"), cents(id, amount).payload);
        declared.payload_hash = Some(payload.hash());
        world.register(id, vec![declared], None);
        assert_eq!(world.request_with(id, |options| options.payload = Some(payload)).unwrap().action.state, state);
    }
    world.run("small").await.unwrap();
}

#[test]
fn budgets_take_the_higher_cost_and_no_cost_asks() {
    let world = World::new("  mail: { autonomy: autonomous, limits: { per_action_usd: 50 } }\n");
    let usd = |text: &str| text.parse::<Money>().unwrap();
    refused(world.offer("bot", &cents("a", 500_000).with_cost(usd("1"))), Code::BudgetExceeded);
    refused(world.offer("bot", &cents("b", 100).with_cost(usd("51"))), Code::BudgetExceeded);
    assert_eq!(world.offer("bot", &proposal_of("free", json!({})).with_cost(Money::ZERO)).unwrap(), Queued);
    assert_eq!(world.offer("bot", &proposal_of("none", json!({}))).unwrap(), Requested);
    assert_eq!(world.gate.view(&key("none"), &[]).unwrap().reason, "a dollar limit applies, and no cost was stated");
}

#[tokio::test]
async fn a_limit_is_shown_against_the_actions_that_it_stops() {
    let world = World::new(
        "  pay.*: { autonomy: autonomous, limits: { daily_usd: 250 } }\n  pay.refund: { autonomy: autonomous }\n  pay.out: { autonomy: human-only, limits: { daily_usd: 1 } }\n",
    );
    world.propose_with("a", "pay.refund", |proposal| proposal.cost = "2522".parse().unwrap()).unwrap();
    world.run("a").await.unwrap();
    let budgets = json!(world.gate.budgets().unwrap());
    assert_eq!(budgets.as_array().unwrap().len(), 1);
    assert_eq!([&budgets[0]["consumed"], &budgets[0]["used_by_narrower"]], ["0", "2522"]);
}

#[tokio::test]
async fn attesting_asks_again_with_the_same_key_and_deadline_unless_the_policy_forbids() {
    let world = World::new("");
    world.offer("bot", &cents("now small", 1)).unwrap();
    world.offer("bot", &proposal_of("now forbidden", json!({"everything": 1}))).unwrap();
    world.pending("declared");
    let deadline = world.action("now small").expires_at;
    world.clock.advance(MINUTE);
    world.write_policy(&format!("{POLICY}```\n```yaml approval-extensions\n{TIERS}"));
    // Another process attests, and the requester can still open its token.
    let other = world.stranger().with_adapters([world.tool.clone() as Arc<dyn Adapter>]);
    let did = other.attest_and_report(&alice(), other.standing().unwrap().policy.unwrap().sha256()).unwrap();
    assert_eq!(
        [did.asked_again, did.withdrawn, did.stale],
        ["now small", "now forbidden", "declared"].map(|id| vec![key(id)])
    );
    assert_eq!((world.state("now small"), world.action("now small").expires_at), (Requested, deadline));
    assert!(world.gate.view(&key("declared"), &[]).unwrap().is_stale);
    world.grant("now small").unwrap();
    world.run("now small").await.unwrap();
}

#[test]
fn applying_a_draft_refuses_no_proposal() {
    let world = World::unattested(true);
    world.attest("");
    let draft =
        |n| Arc::new(policy::Policy::parse(format!("{n}\n```yaml approval-policy\n{POLICY}```\n").as_bytes()).unwrap());
    let seq = || world.gate.standing().unwrap().attestation_seq;
    let first = seq();
    std::thread::scope(|threads| {
        let applying =
            threads.spawn(|| (0..20).for_each(|n| drop(world.gate.apply(&alice(), &draft(n), seq()).unwrap())));
        (0..)
            .take_while(|_| !applying.is_finished())
            .for_each(|n| drop(world.propose(&n.to_string(), "free").unwrap()));
    });
    refused(world.gate.apply(&alice(), &draft(99), first), Code::PolicyDrift);
    assert_eq!(world.gate.standing().unwrap().policy.unwrap().sha256(), draft(19).sha256());
}
