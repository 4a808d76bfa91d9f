//! Requests and decisions as a stream.

use futures_util::StreamExt;
use tokio::time::timeout;

use crate::world::{EventKind::*, *};

/// Everything up to the request `end`, which this makes.
async fn heard(world: &World, after: u64) -> Vec<Update> {
    world.propose("end", "mail").unwrap();
    let updates = world.gate.subscribe(after).map(Result::unwrap);
    let before_end = updates.take_while(|update| std::future::ready(update.action.key != key("end")));
    timeout(MINUTE, before_end.collect()).await.unwrap()
}

fn told(updates: &[Update]) -> Vec<(&str, EventKind, Option<&str>)> {
    updates.iter().map(|it| (it.action.key.as_str(), it.kind, it.decided_by.as_ref().map(Actor::id))).collect()
}

#[tokio::test]
async fn requests_and_their_ends_come_in_order_from_any_record() {
    let world = World::new("");
    world.carry_out("unasked", "free").await.unwrap();
    world.propose_with("queued", "free", |proposal| proposal.hand_over = true).unwrap();
    for id in ["a", "b", "c", "d"] {
        world.propose(id, "mail").unwrap();
    }
    world.gate.reject(&alice(), &on("b")).unwrap();
    world.grant("a").unwrap();
    world.gate.revoke(&alice(), &on("a")).unwrap();
    world.gate.withdraw(&bot(), &key("c"), WithdrawReason::Cancelled).unwrap();
    world.clock.advance(HOUR);
    world.gate.expire_lapsed().unwrap();

    let (all, alice) = (heard(&world, 0).await, Some("alice"));
    let asked = ["a", "b", "c", "d"].map(|id| (id, Requested, None));
    let ended = [
        ("b", Rejected, alice),
        ("a", Granted, alice),
        ("a", Revoked, alice),
        ("c", Withdrawn, None),
        ("d", Expired, None),
    ];
    assert_eq!(told(&all), [&asked[..], &ended[..]].concat());
    assert_eq!(all[0].action.state, State::Revoked);
    for (place, update) in all.iter().enumerate() {
        assert_eq!(told(&heard(&world, update.seq).await), told(&all[place + 1..]));
    }
}

#[tokio::test]
async fn a_forged_grant_is_no_decision_and_a_forged_no_has_no_name() {
    let (world, _) = World::protected("");
    world.propose("a", "mail").unwrap();
    world.forge("human:alice", "a", event::Granted::default().payload_hash(note("a").hash()));
    world.forge("human:alice", "undeclared", event::Requested::default());
    world.grant("a").unwrap();
    world.forge("human:alice", "a", event::Revoked::default());
    world.forge("human:alice", "a", event::Rejected::default());
    assert_eq!(
        told(&heard(&world, 0).await),
        [("a", Requested, None), ("a", Granted, Some("alice")), ("a", Revoked, None)]
    );
}

#[tokio::test]
async fn a_subscriber_is_woken_and_loses_nothing_by_giving_up_a_wait() {
    for on_files in [false, true] {
        let world = World::unattested(on_files);
        world.attest("");
        let mut updates = world.gate.subscribe(0);
        timeout(Duration::from_millis(50), updates.recv()).await.unwrap_err();
        let waiting = tokio::spawn(async move { updates.recv().await });
        world.stranger().propose(&bot(), &*world.tool, &proposal("a", "mail")).unwrap();
        assert_eq!(told(&[timeout(MINUTE, waiting).await.unwrap().unwrap().unwrap()]), [("a", Requested, None)]);
    }
}

#[tokio::test]
async fn a_long_log_is_told_once_and_a_short_one_is_refused() {
    let world = World::new("");
    world.propose("a", "mail").unwrap();
    let mut ahead = world.gate.subscribe(1000);
    refused(timeout(MINUTE, ahead.recv()).await.unwrap(), Code::LogRolledBack);
    let filler = about("agent:bot", "filler", event::RouteAccepted::default());
    let mut fill = |ledger: &dyn log::Ledger| {
        let mut commit = log::Commit::default();
        for _ in 0..2100 {
            let head = commit.records.last().map(Record::head).or(ledger.head());
            commit.records.push(filler.clone().chain(head, ledger.now()).unwrap());
        }
        commit
    };
    world.gate.store().commit(&mut fill).unwrap();
    world.grant("a").unwrap();
    assert_eq!(told(&heard(&world, 0).await), [("a", Requested, None), ("a", Granted, Some("alice"))]);
    assert_eq!(ahead.recv().await.unwrap().kind, Granted);
}

#[tokio::test]
async fn a_standing_approval_asks_nobody_and_stopping_further_tries_is_a_decision() {
    let (world, human) = (World::new(""), Some("alice"));
    world.propose("a", "mail").unwrap();
    let scope = world.gate.scope_like(&key("a"), Terms::new(HOUR, None)).unwrap();
    let standing = world.gate.allow(&alice(), &scope).unwrap().key;
    world.grant("a").unwrap();
    world.gate.start(attempt("a"), &*world.tool).unwrap();
    world.gate.record_obstacle(&bot(), &key("a"), &Refusal::new(Code::AdapterFailed, "busy")).unwrap();
    world.gate.revoke(&alice(), &on("a")).unwrap();
    let expected =
        [("a", Requested, None), (standing.as_str(), Granted, human), ("a", Granted, human), ("a", Revoked, human)];
    assert_eq!(told(&heard(&world, 0).await), expected);
}
