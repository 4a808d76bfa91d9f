//! Budgets, volume and time.

use crate::world::*;

fn priced(world: &World, id: &str, class: &str, cost: &str) -> Result<Action, Refusal> {
    world.propose_with(id, class, |proposal| proposal.cost = cost.parse().unwrap())
}

pub fn task_budget(cost: Option<&str>, latency: Option<&str>) -> Option<TaskBudget> {
    let mut budget = TaskBudget::default();
    (budget.max_cost_usd, budget.max_latency) = (cost.map(|cost| cost.parse().unwrap()), latency.map(Into::into));
    Some(budget)
}

#[tokio::test]
async fn budgets_add_up_exactly_count_an_action_once_and_age_out() {
    let world = World::new("budgets: { all: { daily_usd: 0.3 } }");
    priced(&world, "a", "mail", "0.1").unwrap();
    world.grant("a").unwrap();
    world.run("a").await.unwrap();
    priced(&world, "b", "free", "0.2").unwrap();
    world.run("b").await.unwrap();
    assert_eq!(world.gate.budgets().unwrap()[0].remaining, Money::ZERO);

    world.clock.advance(24 * HOUR - Duration::from_millis(1));
    advised(priced(&world, "c", "free", "0.000001"), Code::BudgetExceeded, "all.daily_usd is 0.3");
    let exceeded = &world.events(EventKind::BudgetExceeded)[0]["payload"];
    assert_eq!((&exceeded["stage"], &exceeded["verdicts"][0]["remaining"]), (&json!("request"), &json!("-0.000001")));
    world.clock.advance(Duration::from_millis(1));
    priced(&world, "c", "free", "0.000001").unwrap();
}

#[test]
fn a_repeated_proposal_over_a_budget_is_recorded_once_a_day() {
    let world = World::new("budgets: { all: { daily_usd: 1 } }");
    let recorded_after = |proposals: &[(&str, &str)]| {
        for (id, cost) in proposals {
            refused(priced(&world, id, "free", cost), Code::BudgetExceeded);
        }
        world.events(EventKind::BudgetExceeded).len()
    };
    assert_eq!(recorded_after(&[("a", "2"), ("a", "2"), ("b", "2"), ("a", "2"), ("b", "2")]), 2);
    assert_eq!(recorded_after(&[("a", "3")]), 3);
    world.clock.advance(24 * HOUR);
    assert_eq!(recorded_after(&[("a", "2"), ("a", "2")]), 4);
}

#[tokio::test]
async fn a_budget_is_checked_again_at_the_grant_and_at_a_tokenless_start() {
    let world = World::new("budgets: { all: { daily_actions: 1 } }");
    for (id, class) in [("a", "mail"), ("b", "mail"), ("c", "free")] {
        world.propose(id, class).unwrap();
    }
    world.grant("a").unwrap();
    refused(world.grant("b"), Code::BudgetExceeded);
    refused(world.run("c").await, Code::BudgetExceeded);
    let stages = world.events(EventKind::BudgetExceeded).into_iter().map(|event| event["payload"]["stage"].clone());
    assert_eq!(stages.collect::<Vec<_>>(), ["grant", "execution"]);
    assert_eq!(world.state("b"), State::Requested);
    world.run("a").await.unwrap();
}

#[tokio::test]
async fn a_rules_limits_cover_what_its_pattern_matches() {
    let world = World::new("  pay.*: { autonomy: autonomous, limits: { per_action_usd: 5, daily_usd: 8 } }");
    advised(priced(&world, "a", "pay.card", "5.01"), Code::BudgetExceeded, "per_action_usd");
    for (id, class, cost) in [("a", "pay.card", "5"), ("elsewhere", "free", "100")] {
        priced(&world, id, class, cost).unwrap();
        world.run(id).await.unwrap();
    }
    advised(priced(&world, "b", "pay.wire", "3.01"), Code::BudgetExceeded, "daily_usd");
    priced(&world, "b", "pay.wire", "3").unwrap();
}

#[tokio::test]
async fn a_tasks_budget_lasts_its_whole_life() {
    let world = World::new("");
    let actions = [("a", "0.6"), ("b", "0.5"), ("c", "0.4")].map(|(id, cost)| declaration(id, "free", cost));
    world.register("t", actions.to_vec(), task_budget(Some("1"), None));
    world.carry_out("a", "free").await.unwrap();
    world.clock.advance(48 * HOUR);
    advised(world.propose("b", "free"), Code::BudgetExceeded, "max_cost_usd");
    world.carry_out("c", "free").await.unwrap();
}

#[test]
fn a_cost_out_of_range_is_refused() {
    let world = World::new("");
    for micros in [-1, i128::MAX] {
        refused(world.propose_with("a", "free", |proposal| proposal.cost = Money::from_micros(micros)), Code::Usage);
    }
    assert_eq!(world.records().len(), 1);
}

#[test]
fn max_pending_counts_only_live_requests() {
    let world =
        World::new("  one: { autonomy: manual, limits: { max_pending: 1 } }\nbudgets: { all: { max_pending: 2 } }");
    world.propose("a", "one").unwrap();
    advised(world.propose("b", "one"), Code::QueueFull, "max_pending is 1");
    world.propose("c", "mail").unwrap();
    let before = world.records().len();
    advised(world.propose("d", "mail"), Code::QueueFull, "max_pending is 2");
    assert_eq!(world.records().len(), before);
    world.grant("a").unwrap();
    world.propose("b", "one").unwrap();
    world.clock.advance(HOUR);
    world.propose("d", "mail").unwrap();
}

#[test]
fn requests_per_hour_is_per_actor_and_rule() {
    let world = World::new("  slow: { autonomy: manual, limits: { requests_per_hour: 2 } }");
    world.propose("a", "slow").unwrap();
    world.gate.withdraw(&bot(), &key("a"), WithdrawReason::Cancelled).unwrap();
    world.clock.advance(MINUTE);
    (0..150).for_each(|n| drop(world.propose(&format!("other {n}"), "mail").unwrap()));
    world.propose("b", "slow").unwrap();
    refused(world.propose("c", "slow"), Code::RateLimited);
    world.gate.propose(&"agent:other".parse().unwrap(), &*world.tool, &proposal("theirs", "slow")).unwrap();
    world.clock.advance(59 * MINUTE);
    world.propose("c", "slow").unwrap();
    refused(world.propose("d", "slow"), Code::RateLimited);
}

#[tokio::test]
async fn a_request_and_its_grant_lapse_by_the_clock_alone() {
    let world = World::new("");
    world.pending("pending");
    world.pending("granted");
    world.clock.advance(HOUR - Duration::from_millis(1));
    let token = world.grant("granted").unwrap().token.unwrap();
    refused(world.gate.expire(&key("pending")), Code::NotExpired);
    world.clock.advance(Duration::from_millis(1));

    assert!(world.gate.pending().unwrap().is_empty() && world.action("pending").has_lapsed_unrecorded());
    advised(world.spend("granted", &token).await, Code::TokenExpired, "Gate::request");
    refused(world.grant("pending"), Code::Expired);
    assert_eq!(world.events(EventKind::Expired)[0]["payload"]["ttl_ms"], 3_600_000);
    assert_eq!(world.gate.expire_lapsed().unwrap(), [key("granted")]);
    refused(world.gate.expire(&key("granted")), Code::AlreadyDecided);
    assert!(world.gate.open_actions().unwrap().is_empty());
    world.request("granted").unwrap();
    world.spend("granted", &world.grant("granted").unwrap().token.unwrap()).await.unwrap();
}

#[tokio::test]
async fn a_longer_lifetime_revives_no_grant() {
    let world = World::new("```\n```yaml approval-extensions\nspend_within: 15m");
    let (prompt, late) = (world.granted("prompt"), world.granted("late"));
    world.clock.advance(14 * MINUTE);
    world.spend("prompt", &prompt).await.unwrap();
    world.clock.advance(MINUTE);
    refused(world.spend("late", &late).await, Code::TokenExpired);
    world.attest_whole(&POLICY.replace("1h", "52w"));
    refused(world.spend("late", &late).await, Code::TokenExpired);
}

#[test]
fn without_a_ttl_only_max_latency_ends_a_request() {
    let world = World::new("");
    world.attest_whole(&POLICY.replace(", approval_ttl: 1h", ""));
    world.pending("patient");
    world.register("t", vec![declaration("hasty", "mail", "0")], task_budget(None, Some("10m")));
    refused(world.gate.expire(&key("hasty")), Code::NotRequested);
    world.request("hasty").unwrap();
    world.clock.advance(10 * MINUTE);
    assert_eq!(world.gate.expire(&key("hasty")).unwrap().state, State::Expired);
    world.clock.advance(10_000 * HOUR);
    advised(world.gate.expire(&key("patient")), Code::NotExpired, "never lapses");
}

#[test]
fn the_actions_of_a_task_share_one_copy_of_its_registration() {
    let world = World::unattested(true);
    world.register("t", (0..50).map(|n| declaration(&n.to_string(), "mail", "0")).collect(), None);
    let actions = world.gate.task(&"t".parse().unwrap()).unwrap();
    assert_eq!(actions.len(), 50);
    assert!(actions.iter().all(|action| std::ptr::eq(action.records[0].line(), actions[0].records[0].line())));
}
