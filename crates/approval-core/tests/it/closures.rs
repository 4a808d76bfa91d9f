//! Gating a closure.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use crate::world::*;

async fn call(
    world: &World,
    proposal: &Proposal,
    wait: Duration,
    calls: &AtomicUsize,
) -> Result<Executed, NotExecuted> {
    let act = async |action: Approved| {
        calls.fetch_add(1, SeqCst);
        match action.payload()["text"].as_str().unwrap() {
            "fail" => Err(Failure::refused("full", "no room")),
            "busy" => Err(Failure::temporary("busy", "later")),
            "unknown" => Err(Failure::unknown("cut", "the line was cut")),
            "panic" => panic!("a bug"),
            text => Ok(Receipt::default().with_provider_ref(text)),
        }
    };
    world.gate.propose_and_run(&bot(), "tool", proposal, wait, act).await
}

#[tokio::test]
async fn a_closure_runs_once_and_only_after_a_grant() {
    let (world, calls) = (World::new(""), AtomicUsize::new(0));
    let (yes, no) = (proposal("yes", "mail"), proposal("no", "free"));
    for proposal in [&yes, &no] {
        let not = call(&world, proposal, Duration::ZERO, &calls).await.unwrap_err();
        assert_eq!((not.refusal().code, not.acted(), not.action_key()), (Code::Pending, false, proposal.key.as_ref()));
    }
    world.gate.reject(&alice(), &on("no")).unwrap();
    refused(call(&world, &no, HOUR, &calls).await, Code::Rejected);
    assert_eq!(calls.load(SeqCst), 0);

    let (one, other, _) = tokio::join!(call(&world, &yes, MINUTE, &calls), call(&world, &yes, MINUTE, &calls), async {
        world.grant("yes")
    });
    assert!(one.is_ok() != other.is_ok());
    refused(call(&world, &yes, HOUR, &calls).await, Code::AlreadyExecuted);
    assert_eq!((calls.load(SeqCst), world.action("yes").provider_ref.as_deref()), (1, Some("yes")));
}

#[tokio::test]
async fn a_closure_has_an_adapters_three_outcomes() {
    use State::*;
    let world = World::new("");
    for (id, state) in
        [("fine", Executed), ("fail", Failed), ("busy", Failed), ("unknown", Indeterminate), ("panic", Indeterminate)]
    {
        let (world, calls) = (World::new(""), AtomicUsize::new(0));
        assert_eq!(call(&world, &proposal(id, "bold"), HOUR, &calls).await.is_ok(), state == Executed);
        assert!(!call(&world, &proposal(id, "bold"), HOUR, &calls).await.unwrap_err().acted());
        assert_eq!((world.state(id), calls.load(SeqCst)), (state, 1));
    }

    let (gate, (began, has_begun)) = (world.gate.clone(), tokio::sync::oneshot::channel());
    let hang = async move |_| {
        began.send(()).unwrap();
        std::future::pending().await
    };
    let task =
        tokio::spawn(async move { gate.propose_and_run(&bot(), "tool", &proposal("a", "bold"), HOUR, hang).await });
    has_begun.await.unwrap();
    task.abort();
    task.await.unwrap_err();
    assert_eq!(world.state("a"), Indeterminate);
}

#[tokio::test]
async fn a_closure_never_runs_for_an_edit_or_a_proposal_that_it_cannot_honour() {
    let (world, calls) = (World::new(""), AtomicUsize::new(0));
    for misused in [Proposal::new(note("a")), proposal("a", "bold").with_hand_over(true)] {
        let not = call(&world, &misused, HOUR, &calls).await.unwrap_err();
        assert_eq!((not.refusal().code, not.action_key()), (Code::Usage, None));
    }
    refused(call(&world, &proposal("a", "mail"), Duration::ZERO, &calls).await, Code::Pending);
    let edit = world.gate.grant_edited(&alice(), &on("a"), &*world.tool, &note("other")).unwrap().action;
    assert_eq!(world.gate.permit(&bot(), &key("a"), HOUR).await.unwrap().key(), &edit.key);
    refused(call(&world, &proposal("a", "mail"), HOUR, &calls).await, Code::PayloadMismatch);
    assert_eq!(calls.load(SeqCst), 0);
}
