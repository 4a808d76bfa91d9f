//! Lifetimes and budgets when the policy or the clock jumps.

use crate::world::*;

#[tokio::test]
async fn what_has_lapsed_stays_lapsed_under_a_longer_lifetime() {
    let world = World::new("");
    world.propose("asked", "mail").unwrap();
    world.propose_with("queued", "free", |proposal| proposal.hand_over = true).unwrap();
    // As an earlier release wrote it, without a deadline of its own.
    world.propose("old", "free").unwrap();
    world.forge("agent:bot", "old", event::RouteProposed::default().adapter("tool".to_owned()));
    world.clock.advance(30 * MINUTE);
    world.propose_with("younger", "free", |proposal| proposal.hand_over = true).unwrap();
    world.clock.advance(31 * MINUTE);
    world.attest_whole(&POLICY.replace("1h", "9h"));
    assert_eq!(["asked", "queued", "old"].map(|id| world.state(id)), [State::Expired; 3]);
    refused(world.run("queued").await, Code::Expired);
    world.clock.advance(30 * MINUTE);
    assert_eq!(world.state("younger"), State::Expired);
}

#[tokio::test]
async fn a_step_back_suspends_a_request_and_does_not_end_it() {
    let (world, _) = World::protected("");
    world.propose("a", "mail").unwrap();
    world.clock.set(world.now() - MINUTE / 2);
    assert_eq!(world.gate.expire_lapsed().unwrap(), []);
    assert!(world.action("a").suspended_until.is_some());
    refused(world.grant("a"), Code::DatedInFuture);
    world.clock.advance(MINUTE / 2);
    world.grant("a").unwrap();
    world.run("a").await.unwrap();
}

#[tokio::test]
async fn use_that_is_dated_in_the_future_counts_until_a_human_accepts_the_clock() {
    const BUDGET: &str = "budgets: { global: { daily_actions: 2 } }\n";
    let (world, _) = World::protected(BUDGET);
    let today = world.now();
    world.clock.advance(365 * 24 * HOUR);
    for id in ["a", "b"] {
        world.carry_out(id, "free").await.unwrap();
    }
    world.clock.set(today + 72 * HOUR);
    assert_eq!(world.gate.future_use().unwrap()[0].actions, 2);
    world.forge("human:alice", "x", event::PolicyUpdated::default().set_aside(json!({"free": ["0", 2]})));
    refused(world.propose("c", "free"), Code::BudgetExceeded);

    world.gate.accept_clock(&alice()).unwrap();
    world.attest(BUDGET);
    assert_eq!(world.gate.future_use().unwrap(), []);
    for id in ["c", "d"] {
        world.carry_out(id, "free").await.unwrap();
    }
    refused(world.propose("e", "free"), Code::BudgetExceeded);
}
