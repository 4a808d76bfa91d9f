//! Register, request, decide, withdraw and spend.

use std::{fs, os::unix::fs::PermissionsExt};

use crate::world::*;

#[tokio::test]
async fn a_grant_runs_its_exact_bytes_once() {
    let world = World::new("");
    let token = world.granted("a");
    let before = world.records().len();
    advised(world.run("a").await, Code::TokenRequired, "with_token");
    refused(world.spend("a", &Token::new("0".repeat(64))).await, Code::TokenMismatch);
    let altered = attempt("a").with_token(token.clone()).with_payload(note("other"));
    refused(world.execute(altered).await, Code::PayloadMismatch);
    assert_eq!((world.tool.acted(), world.records().len()), (0, before));

    assert_eq!(world.spend("a", &token).await.unwrap().autonomy, "manual");
    refused(world.spend("a", &token).await, Code::TokenConsumed);
    refused(world.run("a").await, Code::AlreadyExecuted);
    refused(world.request("a"), Code::AlreadyExecuted);
    refused(world.gate.revoke(&alice(), &on("a")), Code::AlreadyExecuted);
    assert_eq!(*world.tool.acts.lock().unwrap(), [(key("a"), note("a").hash())]);
    assert!(!format!("{:?}{token:?}", world.records()).contains(token.expose()));
}

#[tokio::test]
async fn a_token_opens_no_other_action() {
    let world = World::new("");
    let (token, _) = (world.granted("a"), world.granted("b"));
    refused(world.spend("b", &token).await, Code::TokenMismatch);
    world.pending("c");
    refused(world.spend("c", &token).await, Code::NotGranted);
    advised(world.run("c").await, Code::TokenRequired, "Gate::wait");
    world.propose("d", "free").unwrap();
    advised(world.spend("d", &token).await, Code::NotGranted, "leave the token out");
    world.run("d").await.unwrap();
}

#[test]
fn only_a_human_gestures_and_the_gates_name_is_no_caller() {
    refused(OwnerGesture::assert_the_owner_is_present(bot(), "cli"), Code::ActorNotHuman);
    let (world, system) = (World::new(""), Actor::system("gate"));
    world.pending("a");
    let (gate, task) = (&world.gate, Task::new("t".parse().unwrap(), Vec::new()));
    refused(gate.register(&system, &task), Code::ActorInvalid);
    refused(gate.request(&system, &task.id, &key("a"), &Default::default()), Code::ActorInvalid);
    refused(gate.propose(&system, &*world.tool, &proposal("b", "free")), Code::ActorInvalid);
    refused(gate.withdraw(&system, &key("a"), WithdrawReason::Cancelled), Code::ActorInvalid);
    refused(gate.start(Attempt::new(system, key("a")), &*world.tool), Code::ActorInvalid);
}

#[tokio::test]
async fn a_key_is_declared_once() {
    let world = World::new("");
    world.declare("a", "mail");
    let register = |id: &str, keys: &[&str]| {
        let actions = keys.iter().map(|key| declaration(key, "free", "0")).collect();
        world.gate.register(&bot(), &Task::new(id.parse().unwrap(), actions))
    };
    advised(register("a", &["b"]), Code::TaskAlreadyRegistered, "new id");
    advised(register("t", &["a"]), Code::TaskAlreadyRegistered, "key of its own");
    refused(register("t", &["b", "b"]), Code::TaskAlreadyRegistered);
    register("t", &["b"]).unwrap();

    world.forge("agent:bot", "u", event::Registered::default().actions(vec![declaration("a", "free", "0")]));
    let twice = world.execute(attempt("a").with_payload(note("a"))).await;
    advised(twice, Code::ActionNotRegistered, "declared twice");
}

#[test]
fn a_request_needs_a_declared_action_and_its_bytes() {
    let world = World::new("");
    world.register("t", vec![declaration("a", "mail", "0"), Declaration::new("mail".parse().unwrap(), key("b"))], None);
    world.declare("c", "mail");
    let request = |task: &str, id| world.gate.request(&bot(), &task.parse().unwrap(), &key(id), &Default::default());
    refused(request("nosuch", "a"), Code::NotRegistered);
    refused(request("t", "c"), Code::ActionNotRegistered);
    refused(request("t", "b"), Code::PayloadHashRequired);
    refused(world.request_with("a", |options| options.payload = Some(note("b"))), Code::PayloadMismatch);
    refused(world.gate.task(&"nosuch".parse().unwrap()), Code::NotRegistered);
    refused(world.gate.action(&key("nosuch")), Code::ActionNotRegistered);
    assert!(world.gate.pending().unwrap().is_empty());
    request("t", "a").unwrap();
    advised(request("t", "a"), Code::DuplicateRequest, "Gate::wait");
}

#[tokio::test]
async fn a_payload_that_was_never_stored_is_passed_at_the_spend() {
    let world = World::new("");
    world.declare("a", "mail");
    let unasked = world.execute(attempt("a").with_payload(note("a"))).await;
    advised(unasked, Code::TokenRequired, "Gate::request");
    world.request_with("a", |options| options.payload = None).unwrap();
    let token = world.grant("a").unwrap().token.unwrap();
    advised(world.spend("a", &token).await, Code::PayloadUnavailable, "with_payload");
    world.execute(attempt("a").with_token(token).with_payload(note("a"))).await.unwrap();
}

#[tokio::test]
async fn a_rejection_carries_its_note_and_the_key_can_be_asked_again() {
    let world = World::new("");
    world.declare("b", "mail");
    refused(world.grant("b"), Code::NotRequested);
    refused(world.grant("nosuch"), Code::NotRequested);
    world.pending("a");
    advised(world.gate.revoke(&alice(), &on("a")), Code::NotGranted, "Gate::reject");
    let rejected = world.gate.reject(&alice(), &on("a").with_note("after Friday")).unwrap();
    assert_eq!((rejected.state, rejected.note.as_deref()), (State::Rejected, Some("after Friday")));
    refused(world.grant("a"), Code::AlreadyDecided);
    advised(world.run("a").await, Code::TokenRequired, "Gate::request");
    world.request("a").unwrap();
    let token = world.grant("a").unwrap().token.unwrap();
    refused(world.grant("a"), Code::AlreadyDecided);
    refused(world.gate.reject(&alice(), &on("a")), Code::AlreadyDecided);
    world.spend("a", &token).await.unwrap();
}

#[tokio::test]
async fn a_revoked_token_stays_dead_after_a_new_grant() {
    let world = World::new("");
    let old = world.granted("a");
    assert_eq!(world.gate.revoke(&alice(), &on("a")).unwrap().state, State::Revoked);
    advised(world.spend("a", &old).await, Code::TokenRevoked, "Gate::request");
    world.request("a").unwrap();
    refused(world.spend("a", &old).await, Code::NotGranted);
    let new = world.grant("a").unwrap().token.unwrap();
    refused(world.spend("a", &old).await, Code::TokenMismatch);
    world.spend("a", &new).await.unwrap();
}

#[test]
fn only_its_requester_withdraws_a_request() {
    let (world, other) = (World::new(""), "agent:other".parse().unwrap());
    let withdraw = |actor: &Actor, id| world.gate.withdraw(actor, &key(id), WithdrawReason::Timeout);
    world.pending("a");
    advised(withdraw(&other, "a"), Code::NotRequester, "Gate::reject");
    assert_eq!(withdraw(&bot(), "a").unwrap().state, State::Withdrawn);
    assert_eq!(world.events(EventKind::Withdrawn)[0]["payload"], json!({"action_key": "a", "reason": "timeout"}));
    refused(world.grant("a"), Code::RequestWithdrawn);
    world.granted("b");
    refused(withdraw(&bot(), "b"), Code::AlreadyDecided);
    advised(withdraw(&other, "b"), Code::NotRequester, "Gate::revoke");
    world.declare("c", "mail");
    refused(withdraw(&bot(), "c"), Code::NotRequested);
}

#[test]
fn a_decision_is_bound_to_what_was_shown() {
    let world = World::new("");
    world.pending("a");
    let mut other_bytes = on("a");
    other_bytes.payload_hash = Some(note("b").hash());
    refused(world.gate.grant(&alice(), &other_bytes), Code::PayloadMismatch);

    let look = || Decision::on_shown(&world.gate.view(&key("a"), &[]).unwrap());
    let stale = look();
    world.gate.withdraw(&bot(), &key("a"), WithdrawReason::Superseded).unwrap();
    world.propose("a", "mail").unwrap();
    refused(world.gate.grant(&alice(), &stale), Code::RequestChanged);
    world.gate.grant(&alice(), &look()).unwrap();
}

#[test]
fn a_view_holds_the_reading_the_reason_and_the_limits() {
    let world = World::new("budgets: { all: { daily_usd: 1 } }");
    world.propose_with("a", "listed", |proposal| proposal.cost = "0.25".parse().unwrap()).unwrap();
    world.propose("unreadable", "mail").unwrap();
    world.clock.advance(MINUTE);
    let view = |id| world.gate.view(&key(id), &[&Tool::named("first"), &*world.tool]).unwrap();
    let shown = view("a");
    assert_eq!((shown.time_left_text().as_deref(), shown.is_editable()), (Some("59m"), true));
    assert_eq!((&*shown.reading.unwrap().title, &*shown.reason), ("tool", "the rule for listed is manual"));
    assert_eq!((shown.approvers.unwrap(), shown.budgets[0].remaining), (vec!["alice".into()], "0.75".parse().unwrap()));
    assert!(view("unreadable").reading.unwrap().bodies[0].text.contains("unreadable"));
}

#[test]
fn a_short_id_never_means_two_actions() {
    let (world, id) = (World::new(""), key("a").short_id());
    world.pending("a");
    assert_eq!(world.gate.resolve_key(&id.to_uppercase()).unwrap(), key("a"));
    world.pending(&id);
    advised(world.gate.resolve_key(&id), Code::Usage, &key(&id).short_id());
    assert_eq!(world.gate.resolve_key(&key(&id).short_id()).unwrap(), key(&id));
    assert_eq!(world.gate.resolve_key("a").unwrap(), key("a"));
}

#[tokio::test]
async fn a_sealed_token_reaches_only_the_folder_that_asked() {
    let mut world = World::new("");
    let folder = world.dir.path().join("keys");
    world.gate = world.gate.with_key_folder(&folder);
    for id in ["a/../b", &"long".repeat(100)] {
        world.declare(id, "mail");
        world.request_with(id, |options| options.self_deliver = true).unwrap();
        assert!(world.stranger().grant(&alice(), &on(id)).unwrap().token.is_none());
        let kept = fs::read_dir(&folder).unwrap().next().unwrap().unwrap();
        assert_eq!(kept.metadata().unwrap().permissions().mode() & 0o777, 0o600);
        advised(world.stranger().start(attempt(id), &*world.tool), Code::TokenRequired, "run it from there");
        world.stranger().with_key_folder(&folder).start(attempt(id), &*world.tool).unwrap();
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
    }
    world.propose("revoked", "mail").unwrap();
    world.grant("revoked").unwrap();
    refused(world.stranger().start(attempt("revoked"), &*world.tool), Code::TokenRequired);
    world.gate.revoke(&alice(), &on("revoked")).unwrap();
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
}

#[tokio::test]
async fn a_sealing_policy_still_shows_the_token_and_only_self_delivery_needs_the_folder() {
    let mut world = World::new("");
    world.attest_whole(&POLICY.replace("1h }", "1h, token_delivery: sealed }"));
    world.granted("a");
    world.run("a").await.unwrap();

    world.gate = world.gate.with_key_folder(world.dir.path().join("APPROVAL.md/keys"));
    refused(world.propose("b", "mail"), Code::TokenDeliveryUnavailable);
    let token = world.granted("b");
    refused(world.run("b").await, Code::TokenRequired);
    world.spend("b", &token).await.unwrap();
}

#[tokio::test]
async fn a_damaged_log_stops_the_spend() {
    let world = World::unattested(true);
    world.attest("");
    let path = world.dir.path().join("events.jsonl");
    let (before, token) = (fs::read_to_string(&path).unwrap(), world.granted("a"));
    let log = fs::read_to_string(&path).unwrap();
    for (damaged, code) in [
        (format!("{log}{{\"torn"), Code::LogTornTail),
        (log.replacen("alice", "mallory", 1), Code::LogCorrupt),
        (before, Code::LogRolledBack),
    ] {
        fs::write(&path, damaged).unwrap();
        refused(world.spend("a", &token).await, code);
    }
    fs::write(&path, log).unwrap();
    let huge = on("a").with_note("n".repeat(log::MAX_LINE_BYTES));
    refused(world.gate.revoke(&alice(), &huge), Code::RecordInvalid);
    world.spend("a", &token).await.unwrap();
}

#[test]
fn codes_are_distinct_and_a_newer_one_still_reads() {
    for code in Code::ALL {
        assert_eq!(serde_json::from_value::<Code>(json!(code)).unwrap(), *code);
    }
    assert_eq!(serde_json::from_value::<Code>(json!("from-the-future")).unwrap(), Code::Unrecognized);
}
