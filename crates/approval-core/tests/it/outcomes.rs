//! What is known about an execution is recorded, kept and told truly.

use std::{
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
};

use log::{Commit, Ledger, StoreError};

use crate::world::*;

/// A start whose process is not this one, or is gone.
fn start_elsewhere(world: &World, id: &str, tool: &Tool) {
    world.gate.propose(&bot(), tool, &proposal(id, "free")).unwrap();
    let mut attempt = attempt(id);
    attempt.runs_elsewhere = true;
    world.gate.start(attempt, tool).unwrap();
}

fn resolve(world: &World, id: &str) -> Result<Action, Refusal> {
    world.gate.resolve(&alice(), &key(id), Settlement::NotExecuted, "not in Sent")
}

#[tokio::test]
async fn a_running_execution_cannot_be_settled_and_is_waited_for() {
    let (world, _) = World::protected("");
    world.propose("a", "free").unwrap();
    world.gate.start(attempt("a"), &*world.tool).unwrap();
    refused(resolve(&world, "a"), Code::ExecutionRunning);
    refused(world.gate.permit(&bot(), &key("a"), Duration::ZERO).await, Code::Pending);
    advised(world.run("a").await, Code::AlreadyExecuted, "do not repeat it");
    let finish = async {
        tokio::task::yield_now().await;
        world.gate.finish(&bot(), &key("a"), "tool", &Outcome::Completed { provider_ref: None }).unwrap();
    };
    let (bot, key) = (bot(), key("a"));
    advised(tokio::join!(world.gate.permit(&bot, &key, HOUR), finish).0, Code::AlreadyExecuted, "is already executed");
}

#[tokio::test]
async fn after_a_crash_nobody_is_told_to_repeat_or_to_wait() {
    let world = World::new("");
    start_elsewhere(&world, "a", &world.tool);
    advised(world.gate.permit(&bot(), &key("a"), HOUR).await, Code::ExecutionIndeterminate, "do not repeat it");
    assert_eq!(world.action("a").reference().unwrap().len(), 64);
}

#[test]
fn only_the_executors_own_outcome_overrules_a_human() {
    let (world, _) = World::protected("");
    let (run, done) = (Tool::named("run"), Outcome::Completed { provider_ref: None });
    start_elsewhere(&world, "held", &world.tool);
    start_elsewhere(&world, "agent's", &run);
    for id in ["held", "agent's"] {
        resolve(&world, id).unwrap();
        world.forge("agent:bot", id, event::Completed::default());
        assert_eq!(world.state(id), State::Failed);
    }
    refused(world.gate.finish(&bot(), &key("agent's"), "run", &done), Code::AlreadyFinished);
    world.gate.finish(&bot(), &key("held"), "tool", &done).unwrap();
    assert_eq!((world.state("held"), world.action("held").note), (State::Executed, None));
    refused(world.gate.finish(&bot(), &key("held"), "tool", &Outcome::Unknown {}), Code::AlreadyFinished);
}

#[tokio::test]
async fn a_failures_code_is_logged_and_its_message_is_redacted_and_pruned() {
    let world = World::new("payload_retention: 1d\n");
    world.carry_out("fail", "free").await.unwrap_err();
    let cause = || world.stranger().view(&key("fail"), &[]).unwrap().cause.unwrap();
    assert!(cause().message.ends_with("was refused") && !format!("{:?}", cause()).contains(SECRET));
    assert!(world.records().iter().all(|record| !record.line().contains("was refused")));
    assert_eq!(world.gate.recent_failures().unwrap()[0].key, key("fail"));
    world.clock.advance(24 * HOUR);
    assert_eq!(world.gate.prune().unwrap().len(), 2);
    assert!(cause().message.contains("no longer stored") && cause().adapter_code.unwrap().starts_with("no-"));
    refused(world.gate.retry(&alice(), &key("fail")), Code::PayloadUnavailable);
}

#[tokio::test]
async fn temporary_failures_are_tried_once_by_a_permit_and_do_not_escalate() {
    let world = World::new("");
    for id in ["busy 1", "busy 2", "busy 3"] {
        assert!(world.carry_out(id, "free").await.unwrap_err().is_temporary());
    }
    assert_eq!((world.tool.acted(), world.propose("next", "free").unwrap().state), (3, State::Registered));
}

#[tokio::test]
async fn a_retry_grants_the_same_bytes_once_and_the_agent_follows_it() {
    let (world, _) = World::protected("");
    world.propose("fail", "listed").unwrap();
    world.grant("fail").unwrap();
    refused(world.gate.retry(&alice(), &key("fail")), Code::NotRetryable);
    world.run("fail").await.unwrap_err();
    world.forge("human:alice", "fail", event::RouteAccepted::default().retried_as(key("other")));
    refused(world.gate.retry(&gesture("human:bob", "cli"), &key("fail")), Code::ActorNotApprover);
    refused(world.stranger().retry(&alice(), &key("fail")), Code::PassphraseRequired);

    let retry = world.gate.retry(&alice(), &key("fail")).unwrap().action;
    assert_eq!((retry.state, retry.requester, retry.payload_hash), (State::Granted, bot(), Some(note("fail").hash())));
    advised(world.gate.retry(&alice(), &key("fail")), Code::NotRetryable, retry.key.as_str());
    let permit = world.gate.permit(&bot(), &key("fail"), Duration::ZERO).await.unwrap();
    permit.execute(&*world.tool, &[("tool.key", SECRET)]).await.unwrap_err();
    assert_eq!(world.tool.acts.lock().unwrap()[1].0, retry.key);

    world.carry_out("unknown", "free").await.unwrap_err();
    refused(world.gate.retry(&alice(), &key("unknown")), Code::ExecutionIndeterminate);
}

#[tokio::test]
async fn a_retry_and_the_agents_own_repeat_never_both_happen() {
    let world = World::new("");
    let again =
        |id: &str, text: &str| world.propose_with(id, "mail", |proposal| proposal.payload = note(text)).unwrap();
    for id in ["fail 1", "fail 2"] {
        world.propose(id, "mail").unwrap();
        world.grant(id).unwrap();
        world.run(id).await.unwrap_err();
    }
    again("its own key", "fail 1");
    advised(world.gate.retry(&alice(), &key("fail 1")), Code::NotRetryable, "again as its own key");
    assert_eq!(world.gate.recent_failures().unwrap().len(), 1);

    let advised_key = Action::key_to_repeat(&key("fail 2"), world.action("fail 2").seq);
    let retry = world.gate.retry(&alice(), &key("fail 2")).unwrap().action;
    assert_eq!(again(&advised_key, "fail 2").seq, retry.seq);
    advised(world.gate.revoke(&alice(), &on("fail 2")), Code::AlreadyExecuted, retry.key.as_str());
}

#[test]
fn a_repeated_call_hears_a_rejection_once_before_it_asks_anew() {
    let (world, run) = (World::new(""), Tool::named("run"));
    let mut proposal = proposal("a", "mail");
    (proposal.key, proposal.repeatable) = (None, true);
    let propose = || world.gate.propose(&bot(), &run, &proposal).unwrap();
    let key = propose().key;
    world.gate.reject(&alice(), &Decision::on(key.clone()).with_note("not today")).unwrap();
    assert_eq!(propose().note.as_deref(), Some("not today"));
    world.gate.deliver_answer(&key, &world.gate.action(&key).unwrap()).unwrap();
    assert_eq!(propose().state, State::Requested);
}

#[tokio::test]
async fn an_outcome_is_recorded_once_the_disk_has_room_again() {
    let world = World::new("");
    world.propose("a", "free").unwrap();
    let store = Arc::new(FullAfterStart(world.gate.store().clone(), AtomicUsize::new(0)));
    let gate = Gate::new(store.clone(), PolicySource::File(world.dir.path().join("APPROVAL.md")));
    gate.execute(attempt("a"), &*world.tool, &[("tool.key", SECRET)]).await.unwrap();
    assert_eq!((world.state("a"), world.tool.acted(), store.1.load(SeqCst)), (State::Executed, 1, 6));
}

/// Refuses the three commits after the preview and the start.
#[derive(Debug)]
struct FullAfterStart(Arc<dyn Store>, AtomicUsize);

impl Store for FullAfterStart {
    fn read(&self, look: &mut dyn FnMut(&dyn Ledger)) -> Result<(), StoreError> {
        self.0.read(look)
    }

    fn commit(&self, decide: &mut dyn FnMut(&dyn Ledger) -> Commit) -> Result<(), StoreError> {
        match self.1.fetch_add(1, SeqCst) {
            2..5 => Err(StoreError::Unreachable("no room".into())),
            _ => self.0.commit(decide),
        }
    }

    fn changed(&self, seen: u64) -> Pin<Box<dyn Future<Output = ()> + Send + '_>> {
        self.0.changed(seen)
    }
}

#[test]
fn what_was_allowed_and_expired_unsent_is_among_the_recent_failures() {
    let world = World::new("");
    for id in ["granted", "undecided"] {
        world.propose(id, "mail").unwrap();
    }
    world.grant("granted").unwrap();
    world.clock.advance(std::time::Duration::from_secs(2 * 3600));
    assert_eq!(world.gate.expire_lapsed().unwrap().len(), 2);
    let listed = || world.gate.recent_failures().unwrap().into_iter().map(|action| action.key).collect::<Vec<_>>();
    assert_eq!(listed(), [key("granted")]);
    world.propose("granted", "mail").unwrap();
    assert_eq!(listed(), []);
}
