//! A grant, checked against the policy that is in force at its start.

use crate::world::*;

fn granted(world: &World, id: &str, class: &str, cost: &str) {
    world.propose_with(id, class, |proposal| proposal.cost = cost.parse().unwrap()).unwrap();
    world.grant(id).unwrap();
}

#[tokio::test]
async fn a_lowered_budget_lets_through_what_fits_and_asks_again_about_the_rest() {
    let (world, _) = World::protected("budgets: { global: { daily_usd: 100 } }\n");
    ["a", "b", "c", "d"].into_iter().for_each(|id| granted(&world, id, "mail", "4"));
    world.attest("budgets: { global: { daily_usd: 10 } }\n");
    world.run("a").await.unwrap();
    world.run("b").await.unwrap();
    for id in ["c", "d"] {
        advised(world.run(id).await, Code::BudgetExceeded, "asked again");
        assert_eq!((world.state(id), world.raised_by(id)), (State::Requested, json!("grant-outdated")));
    }
    assert_eq!((world.tool.acted(), world.gate.budgets().unwrap()[0].consumed.to_string()), (2, "8".into()));
    world.attest("budgets: { global: { daily_usd: 12 } }\n");

    world.grant("c").unwrap();
    world.run("c").await.unwrap();
}

#[tokio::test]
async fn a_grant_that_fills_its_budget_still_starts() {
    let world = World::new("budgets: { global: { daily_usd: 4, daily_actions: 1 } }\n");
    granted(&world, "a", "mail", "4");
    world.run("a").await.unwrap();
}

#[tokio::test]
async fn a_grant_of_somebody_who_left_the_roster_asks_again() {
    let world = World::new("");
    granted(&world, "a", "listed", "0");
    granted(&world, "unaffected", "mail", "0");
    world.attest_whole(&POLICY.replace("[alice]", "[bob]"));
    advised(world.run("a").await, Code::TokenRequired, "human:alice may no longer approve it");
    assert_eq!((world.action("a").requester, world.tool.acted()), (bot(), 0));
    world.gate.grant(&gesture("human:bob", "cli"), &on("a")).unwrap();
    world.run("a").await.unwrap();
    world.run("unaffected").await.unwrap();
}

#[tokio::test]
async fn a_grant_is_for_the_program_that_was_pinned_then() {
    let world = World::unattested(false);
    let pin = |more: &str, text: &str| {
        let pin = format!("adapters: {{ tool: {{ program: /bin/tool, sha256: {} }} }}", Digest::of(text));
        world.attest(&format!("{more}```\n```yaml approval-extensions\n{pin}"));
    };
    pin("", "one");
    granted(&world, "a", "mail", "0");
    granted(&world, "b", "mail", "0");
    pin("payload_retention: 1d\n", "one");
    world.run("a").await.unwrap();
    pin("", "two");
    advised(world.run("b").await, Code::TokenRequired, "the program behind tool has changed");
}

#[test]
fn any_channel_but_the_terminal_and_the_web_must_be_listed() {
    let world = World::new("approvers: { alice: { channels: [cli] } }\n");
    world.propose("a", "mail").unwrap();
    refused(world.gate.grant(&gesture("human:alice", "slack"), &on("a")), Code::ActorNotApprover);
    world.gate.grant(&gesture("human:alice", "web"), &on("a")).unwrap();
}

#[test]
fn an_embedders_adapter_cannot_take_a_reserved_name() {
    let world = World::new("");
    for name in ["run", "mcp", "hook"] {
        let tool = Tool { agent_side: None, ..Tool::named(name) };
        advised(world.gate.propose(&bot(), &tool, &proposal("a", "free")), Code::AdapterUnknown, "reserved");
    }
}
