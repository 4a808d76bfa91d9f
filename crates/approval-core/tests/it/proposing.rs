//! Proposing again, series, hand-over, edits and grants for an agent's host.

use crate::{limits::task_budget, world::*};

fn edit(world: &World, id: &str, text: &str) -> Result<Grant, Refusal> {
    world.gate.grant_edited(&alice(), &on(id), &*world.tool, &note(text))
}

fn hand_over(world: &World, id: &str) -> Action {
    world.propose_with(id, "free", |proposal| proposal.hand_over = true).unwrap()
}

#[tokio::test]
async fn proposing_twice_is_proposing_once() {
    let world = World::new("");
    let propose = |actor: &Actor| world.gate.propose(actor, &*world.tool, &Proposal::new(note("hi"))).unwrap();
    let id = propose(&bot()).key.to_string();
    let joins = |state| {
        let before = world.records().len();
        assert_eq!((propose(&bot()).state, world.records().len()), (state, before));
    };
    joins(State::Requested);
    world.grant(&id).unwrap();
    joins(State::Granted);
    world.run(&id).await.unwrap();
    joins(State::Executed);
    assert_ne!(propose(&"agent:other".parse().unwrap()).key, key(&id));
}

#[tokio::test]
async fn it_asks_again_after_expiry_or_withdrawal_and_not_after_a_no() {
    let world = World::new("");
    let again = || world.propose("a", "mail").unwrap().state;
    again();
    world.clock.advance(HOUR);
    assert_eq!((again(), world.events(EventKind::Expired).len()), (State::Requested, 1));
    world.gate.withdraw(&bot(), &key("a"), WithdrawReason::Cancelled).unwrap();
    assert_eq!(again(), State::Requested);
    world.gate.reject(&alice(), &on("a")).unwrap();
    assert_eq!(again(), State::Rejected);

    world.propose("b", "mail").unwrap();
    world.clock.advance(HOUR);
    world.propose("b", "mail").unwrap();
    world.grant("b").unwrap();
    world.run("b").await.unwrap();
}

#[test]
fn a_key_keeps_its_actor_bytes_class_and_adapter() {
    let (world, other) = (World::new(""), "agent:other".parse().unwrap());
    world.propose("a", "mail").unwrap();
    refused(world.gate.propose(&other, &*world.tool, &proposal("a", "mail")), Code::NotRequester);
    refused(world.propose_with("a", "mail", |proposal| proposal.payload = note("b")), Code::PayloadMismatch);
    refused(world.propose("a", "free"), Code::KeyClassMismatch);
    refused(world.gate.propose(&bot(), &Tool::named("other"), &proposal("a", "mail")), Code::KeyClassMismatch);
}

#[test]
fn what_could_never_run_reaches_no_human() {
    let world = World::new("");
    let misshapen = world.propose("misshapen", "mail").unwrap_err();
    assert_eq!((misshapen.code, misshapen.adapter_code.as_deref()), (Code::PayloadInvalid, Some("tool-shape")));
    refused(world.propose("a", "foreign"), Code::AdapterClassMismatch);
    refused(world.propose_with("a", "mail", |proposal| proposal.summary = Some("s".repeat(4097))), Code::Usage);
    refused(world.gate.propose(&bot(), &Tool::named("Bad Name"), &proposal("a", "mail")), Code::AdapterUnknown);
    refused(Payload::parse(br#"{"a": 1, "a": 2}"#), Code::PayloadUnhashable);
    refused(Payload::parse(&vec![b' '; Payload::MAX_BYTES + 1]), Code::PayloadTooLarge);
    assert_eq!(world.records().len(), 1);
}

#[tokio::test]
async fn a_series_takes_the_next_key_once_one_is_over() {
    let world = World::new("");
    let next = |class| {
        let repeat = |proposal: &mut Proposal| (proposal.key, proposal.repeatable) = (None, true);
        world.propose_with("same", class, repeat).unwrap().key.to_string()
    };
    let base = next("free");
    for n in 2..20 {
        world.run(&next("free")).await.unwrap();
        assert_eq!(next("free"), format!("{base}.{n}"));
    }
    let asked = next("mail");
    world.gate.reject(&alice(), &on(&asked)).unwrap();
    assert_eq!((next("mail"), world.state(&asked)), (asked.clone(), State::Requested));
    edit(&world, &asked, "better").unwrap();
    assert_eq!(next("mail"), format!("{asked}.2"));
}

#[tokio::test]
async fn what_is_handed_over_waits_for_its_adapter_and_can_lapse() {
    let world = World::new("");
    assert_eq!(hand_over(&world, "a").state, State::Queued);
    assert_eq!((world.gate.open_actions().unwrap().len(), world.gate.pending().unwrap().len()), (1, 0));
    refused(world.gate.start(attempt("a"), &Tool::named("other")), Code::AdapterClassMismatch);
    world.gate.withdraw(&bot(), &key("a"), WithdrawReason::Cancelled).unwrap();
    advised(world.run("a").await, Code::RequestWithdrawn, "propose it again");
    refused(world.request("a"), Code::RequestWithdrawn);
    hand_over(&world, "a");
    world.clock.advance(HOUR);
    advised(world.run("a").await, Code::Expired, "propose it again");
    world.carry_out("a", "free").await.unwrap();
    assert!(world.gate.open_actions().unwrap().is_empty());
}

#[tokio::test]
async fn a_queued_action_can_still_be_sent_to_a_human_and_stays_its_proposers() {
    let world = World::new("");
    hand_over(&world, "a");
    assert_eq!(world.propose_with("a", "free", |proposal| proposal.ask_human = true).unwrap().state, State::Requested);

    hand_over(&world, "b");
    world.attest_whole(&POLICY.replace("free: { autonomy: autonomous", "free: { autonomy: manual"));
    refused(world.execute(Attempt::new(alice().human().clone(), key("b"))).await, Code::TokenRequired);
    assert_eq!(hand_over(&world, "b").state, State::Requested);
}

#[tokio::test]
async fn an_edit_runs_and_its_original_never_can() {
    let world = World::new("budgets: { all: { max_pending: 1 } }");
    world.propose("draft", "listed").unwrap();
    let by_bob = world.gate.grant_edited(&gesture("human:bob", "web"), &on("draft"), &*world.tool, &note("final"));
    refused(by_bob, Code::ActorNotApprover);
    refused(edit(&world, "draft", "misshapen"), Code::PayloadInvalid);
    refused(world.gate.grant_edited(&alice(), &on("draft"), &Tool::named("other"), &note("x")), Code::NotEditable);

    let edited = edit(&world, "draft", "final").unwrap().action;
    assert_eq!(world.propose("draft", "listed").unwrap().replaced_by.as_ref(), Some(&edited.key));
    refused(world.request("draft"), Code::AlreadyDecided);
    advised(world.run("draft").await, Code::NotGranted, edited.key.as_str());
    let permit = world.gate.permit(&bot(), &key("draft"), MINUTE).await.unwrap();
    assert_eq!(permit.execute(&*world.tool, &[("tool.key", SECRET)]).await.unwrap().class.as_str(), "listed");
    assert_eq!(*world.tool.acts.lock().unwrap(), [(edited.key, note("final").hash())]);
}

#[test]
fn an_edit_is_all_or_nothing_and_only_where_the_gate_executes() {
    let mut world = World::new("");
    world.propose("same", "mail").unwrap();
    assert_eq!(edit(&world, "same", "same").unwrap().action.key, key("same"));
    world.pending("plain");
    refused(edit(&world, "plain", "x"), Code::NotEditable);
    world.propose_with("hosted", "mail", |proposal| proposal.harness = true).unwrap();
    refused(edit(&world, "hosted", "x"), Code::NotEditable);

    world.propose("a", "mail").unwrap();
    world.gate = world.gate.with_key_folder(world.dir.path().join("APPROVAL.md/keys"));
    let before = world.records().len();
    refused(edit(&world, "a", "x"), Code::TokenDeliveryUnavailable);
    assert_eq!(world.records().len(), before);
}

#[test]
fn an_edit_counts_against_its_originals_task() {
    let world = World::new("");
    world.register("t", ["a", "b"].map(|id| declaration(id, "mail", "1")).to_vec(), task_budget(Some("1"), None));
    world.propose("a", "mail").unwrap();
    world.propose("b", "mail").unwrap();
    edit(&world, "a", "x").unwrap();
    refused(world.grant("b"), Code::BudgetExceeded);
    refused(edit(&world, "b", "y"), Code::BudgetExceeded);
    assert_eq!(world.state("b"), State::Requested);
}

#[tokio::test]
async fn a_grant_for_a_host_is_spent_there_once_and_dies_with_its_policy() {
    let world = World::new("");
    let ask = |id| world.propose_with(id, "mail", |proposal| proposal.harness = true).unwrap().state;
    let start = |id| {
        let mut attempt = attempt(id);
        attempt.harness = true;
        world.gate.start(attempt, &*world.tool)
    };
    for id in ["a", "b"] {
        ask(id);
        assert!(world.grant(id).unwrap().token.is_none());
    }
    refused(world.run("a").await, Code::HarnessExecuted);
    start("a").unwrap();
    refused(start("a"), Code::AlreadyExecuted);
    refused(world.gate.resolve(&alice(), &key("a"), Settlement::Executed, "seen"), Code::ExecutionDelegated);
    world.granted("ordinary");
    refused(start("ordinary"), Code::NotGranted);

    world.attest("# newer");
    advised(start("b"), Code::PolicyDrift, "ask again");
    assert_eq!(ask("b"), State::Requested);
}

#[test]
fn a_proposals_builders_reach_the_action() {
    let world = World::new("");
    let propose = |proposal: Proposal| world.gate.propose(&bot(), &*world.tool, &proposal).unwrap();
    let asked = propose(proposal("a", "free").with_summary("Why").with_ask_human(true));
    assert_eq!((asked.key, asked.class.as_str(), asked.state), (key("a"), "free", State::Requested));
    assert_eq!(asked.summary.as_deref(), Some("Why"));
    let queued = propose(proposal("b", "free").with_summary(" ").with_hand_over(true));
    assert_eq!((queued.state, queued.summary), (State::Queued, None));
    let flagged = Proposal::new(note("c")).with_repeatable(true);
    assert!(flagged.repeatable && !flagged.authenticated && flagged.with_authenticated(true).authenticated);
}

#[test]
fn a_channels_name_can_be_made_at_run_time() {
    let world = World::new("");
    world.propose("a", "mail").unwrap();
    let owner = gesture("human:alice", &format!("chat-{}", world.records().len()));
    world.gate.reject(&owner, &on("a")).unwrap();
    assert_eq!(world.records()[3].channel(), Some("chat-3"));
}

#[test]
fn a_view_uses_the_gates_adapters_and_says_when_it_has_only_json() {
    let world = World::new("");
    world.propose("a", "mail").unwrap();
    world.propose("unreadable", "mail").unwrap();
    world.pending("misshapen");
    let view = |gate: &Gate, id| {
        let view = gate.view(&key(id), &[]).unwrap();
        let reading = view.reading.unwrap();
        let warns = reading.fields.iter().any(|field| field.value.contains("raw JSON"));
        (reading.title, warns, view.undescribed.map(|why| why.code))
    };
    assert_eq!(view(&world.gate, "a"), ("tool".into(), false, None));
    assert_eq!(view(&world.stranger(), "a"), ("Payload".into(), true, Some(Code::AdapterUnknown)));
    assert_eq!(view(&world.gate, "unreadable"), ("Payload".into(), true, Some(Code::AdapterFailed)));
    assert_eq!(view(&world.gate, "misshapen"), ("Payload".into(), false, Some(Code::PayloadInvalid)));
}
