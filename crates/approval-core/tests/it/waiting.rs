//! Waiting and permits. A waiter that is never woken would still see the decision at its time-out, so the time-outs
//! here are far beyond the test's own.

use tokio::{
    task::JoinSet,
    time::{sleep, timeout},
};

use crate::world::*;

const SETTLE: Duration = Duration::from_millis(100);

#[tokio::test]
async fn many_waiters_are_each_woken_by_their_own_decision() {
    for on_files in [false, true] {
        let world = World::unattested(on_files);
        world.attest("");
        let ids: Vec<_> = (0..40).map(|n| n.to_string()).collect();
        let mut waiters = JoinSet::new();
        for id in &ids {
            world.pending(id);
            for (gate, key) in [(); 3].map(|()| (world.gate.clone(), key(id))) {
                waiters.spawn(async move { gate.wait(&key, Duration::MAX).await.unwrap() });
            }
        }
        sleep(SETTLE).await;
        for id in &ids {
            world.stranger().reject(&alice(), &on(id)).unwrap();
            for _ in 0..3 {
                let woken = timeout(MINUTE, waiters.join_next()).await.unwrap().unwrap().unwrap();
                assert_eq!((woken.key, woken.state), (key(id), State::Rejected));
            }
        }
    }
}

#[tokio::test]
async fn a_decision_that_races_the_start_of_a_wait_is_not_missed() {
    let world = World::new("");
    let mut racers = JoinSet::new();
    for id in (0..300).map(|n| n.to_string()) {
        world.pending(&id);
        let (waiter, decider, decision) = (world.gate.clone(), world.gate.clone(), on(&id));
        racers.spawn(async move { waiter.wait(&key(&id), HOUR).await.unwrap().state });
        tokio::task::yield_now().await;
        racers.spawn_blocking(move || decider.grant(&alice(), &decision).unwrap().action.state);
    }
    assert_eq!(timeout(MINUTE, racers.join_all()).await.unwrap(), [State::Granted; 600]);
}

#[tokio::test]
async fn a_waiter_wakes_when_its_request_lapses_or_a_policy_cuts_it_short() {
    let world = World::new("");
    let wait = async |id| timeout(MINUTE, world.gate.wait(&key(id), HOUR)).await.unwrap().unwrap().state;
    world.pending("a");
    world.clock.advance(HOUR - SETTLE);
    let lapse = async {
        sleep(SETTLE).await;
        world.clock.advance(SETTLE);
    };
    assert_eq!(tokio::join!(wait("a"), lapse).0, State::Expired);

    world.pending("b");
    world.clock.advance(MINUTE);
    let shorten = async {
        sleep(SETTLE).await;
        world.attest_whole(&POLICY.replace("1h", "1m"));
    };
    assert_eq!(tokio::join!(wait("b"), shorten).0, State::Expired);
}

#[tokio::test]
async fn a_permit_says_why_not_and_is_checked_again_when_used() {
    let world = World::new("");
    let permit = async |id| world.gate.permit(&bot(), &key(id), Duration::from_millis(5)).await;
    refused(permit("nosuch").await, Code::ActionNotRegistered);
    for id in ["no", "yes", "withdrawn", "late"] {
        world.propose(id, "mail").unwrap();
    }
    refused(permit("no").await, Code::Pending);
    world.gate.reject(&alice(), &on("no").with_note("after Friday")).unwrap();
    advised(permit("no").await, Code::Rejected, "after Friday");
    world.gate.withdraw(&bot(), &key("withdrawn"), WithdrawReason::Cancelled).unwrap();
    refused(permit("withdrawn").await, Code::RequestWithdrawn);

    world.grant("yes").unwrap();
    let held = permit("yes").await.unwrap();
    world.gate.revoke(&alice(), &on("yes")).unwrap();
    refused(held.execute(&*world.tool, &[("tool.key", SECRET)]).await, Code::TokenRevoked);
    world.carry_out("done", "free").await.unwrap();
    refused(permit("done").await, Code::AlreadyExecuted);
    world.clock.advance(HOUR);
    refused(permit("late").await, Code::Expired);
}
