//! The order of an execution, and its three outcomes.

use std::sync::Arc;

use crate::world::*;

#[tokio::test]
async fn a_success_names_its_records_and_the_providers_id() {
    let world = World::new("");
    let done = world.carry_out("a", "free").await.unwrap();
    let (start, end) = (&world.events(EventKind::Started)[0], &world.events(EventKind::Completed)[0]);
    assert_eq!((json!(done.started_seq), json!(done.outcome_seq)), (start["seq"].clone(), end["seq"].clone()));
    assert_eq!(done.detail, start["hash"]);
    assert_eq!(end["payload"]["provider_ref"], json!({"adapter": "tool", "id": "id-1"}));
    assert_eq!(world.action("a").provider_ref.as_deref(), Some("id-1"));
    assert_eq!(world.carry_out("spaced", "free").await.unwrap().provider_ref, None);
}

#[tokio::test]
async fn whatever_is_knowable_is_refused_before_the_spend() {
    let world = World::new("");
    let token = world.granted("a");
    let bad_shape = world.granted("misshapen");
    world.declare("foreign", "foreign");
    let before = world.records().len();
    let with = async |source: &dyn CredentialSource| {
        world.gate.execute(attempt("a").with_token(token.clone()), &*world.tool, source).await.unwrap_err()
    };
    for (not, code, adapter_code) in [
        (with(&()).await, Code::CredentialUnavailable, "credential-unavailable"),
        (with(&[("tool.key", "stale-key")]).await, Code::AdapterPrecheckRefused, "tool-login"),
        (with(&[("tool.key", "explosive")]).await, Code::AdapterPrecheckRefused, "adapter-panicked"),
        (world.spend("misshapen", &bad_shape).await.unwrap_err(), Code::AdapterPrecheckRefused, "tool-shape"),
    ] {
        assert_eq!((not.refusal().code, not.refusal().adapter_code.as_deref()), (code, Some(adapter_code)));
        assert!(!not.acted() && !not.to_string().contains("stale-key"));
    }
    refused(world.execute(attempt("foreign").with_payload(note("foreign"))).await, Code::AdapterClassMismatch);
    assert_eq!(world.records().len(), before);
    world.spend("a", &token).await.unwrap();
}

#[tokio::test]
async fn no_credential_is_read_without_authority() {
    struct Untouchable;
    impl CredentialSource for Untouchable {
        fn credential(&self, name: &str) -> Result<Option<Secret>, CredentialError> {
            panic!("{name} was read")
        }
    }
    let world = World::new("");
    world.pending("a");
    refused(world.gate.execute(attempt("a"), &*world.tool, &Untouchable).await, Code::TokenRequired);
}

#[tokio::test]
async fn credentials_answer_only_inside_their_window_and_manifest() {
    let world = World::new("");
    world.carry_out("a", "free").await.unwrap();
    world.carry_out("panic", "free").await.unwrap_err();
    world.propose("pry", "free").unwrap();
    let pried = world.gate.execute(attempt("pry"), &*world.tool, &[("tool.key", SECRET), ("other.key", "x")]).await;
    assert_eq!(pried.unwrap_err().refusal().adapter_code.as_deref(), Some("credential-undeclared"));
    let kept = world.tool.kept.lock().unwrap();
    assert_eq!(kept.len(), 6);
    assert!(kept.iter().all(|handle| handle.get("tool.key").unwrap_err() == CredentialError::WindowClosed));
}

#[tokio::test]
async fn a_secret_reaches_neither_the_caller_nor_the_log() {
    let world = World::new("");
    let leaked = world.carry_out("leak", "free").await.unwrap();
    assert_eq!((&leaked.provider_ref, leaked.redactions), (&None, 3));
    let failed = world.carry_out("fail", "free").await.unwrap_err();
    assert_eq!((failed.acted(), failed.exit_code(), failed.redactions()), (true, Some(7), 2));
    assert_eq!((json!(failed)["outcome"].as_str(), world.state("fail")), (Some("execution.failed"), State::Failed));
    let panicked = world.carry_out("panic", "free").await.unwrap_err();
    assert!(!json!([leaked, failed, panicked, world.records()]).to_string().contains(SECRET));
    refused(world.run("fail").await, Code::AlreadyExecuted);
}

#[tokio::test]
async fn a_cut_line_a_panic_and_a_time_out_are_unknown_until_a_human_says() {
    let mut world = World::new("");
    world.tool = Arc::new(Tool { timeout: Some(Duration::from_millis(20)), ..Tool::named("tool") });
    for (id, found, state) in [
        ("unknown", Settlement::Executed, State::Executed),
        ("panic", Settlement::NotExecuted, State::Failed),
        ("hang", Settlement::NotExecuted, State::Failed),
    ] {
        advised(world.carry_out(id, "free").await, Code::ExecutionIndeterminate, "Gate::reconcile");
        refused(world.run(id).await, Code::ExecutionIndeterminate);
        refused(world.gate.resolve(&alice(), &key(id), found, "seen"), Code::ExecutionIndeterminate);
        refused(world.gate.reconcile(&alice(), &key(id), found, " "), Code::NoteRequired);
        assert_eq!(world.gate.open_actions().unwrap().len(), 1);
        assert_eq!(world.gate.reconcile(&alice(), &key(id), found, "seen").unwrap().state, state);
        refused(world.gate.reconcile(&alice(), &key(id), found, "seen"), Code::AlreadyReconciled);
        refused(world.run(id).await, Code::AlreadyExecuted);
    }
    assert_eq!(world.tool.acted(), 3);
}

#[tokio::test]
async fn the_start_precedes_the_effect_and_a_dropped_future_is_unknown() {
    let world = World::new("");
    let mut running = Box::pin(world.carry_out("hang", "free"));
    tokio::select! {
        ended = &mut running => panic!("{ended:?}"),
        () = world.tool.acting.notified() => assert_eq!(world.state("hang"), State::Started),
    }
    drop(running);
    assert_eq!(world.state("hang"), State::Indeterminate);
    assert!(world.tool.kept.lock().unwrap().iter().all(|handle| handle.get("tool.key").is_err()));
}

#[test]
fn a_start_left_by_a_crash_is_closed_by_its_executor_or_a_human() {
    let (world, done) = (World::new(""), Outcome::Completed { provider_ref: None });
    let resolve = || world.gate.resolve(&alice(), &key("a"), Settlement::NotExecuted, "never left");
    let reconcile = || world.gate.reconcile(&alice(), &key("a"), Settlement::Executed, "seen");
    world.propose("a", "free").unwrap();
    refused(resolve(), Code::NotStarted);
    refused(reconcile(), Code::NotIndeterminate);
    let mut elsewhere = attempt("a");
    elsewhere.runs_elsewhere = true;
    world.gate.start(elsewhere, &*world.tool).unwrap();
    refused(world.gate.finish(&"agent:other".parse().unwrap(), &key("a"), "tool", &done), Code::NotRequester);
    refused(world.gate.finish(&bot(), &key("a"), "run", &done), Code::NotRequester);
    advised(reconcile(), Code::NotIndeterminate, "Gate::resolve");
    assert_eq!(resolve().unwrap().state, State::Failed);
    refused(resolve(), Code::AlreadyFinished);
}

#[tokio::test]
async fn of_racing_spends_one_acts() {
    let world = Arc::new(World::unattested(true));
    world.attest("");
    let token = world.granted("a");
    let mut racers = tokio::task::JoinSet::new();
    for _ in 0..32 {
        let (world, token) = (world.clone(), token.clone());
        racers.spawn(async move { world.spend("a", &token).await.err().map(|not| not.refusal().code) });
    }
    let losers: Vec<_> = racers.join_all().await.into_iter().flatten().collect();
    assert_eq!((losers, world.tool.acted()), (vec![Code::TokenConsumed; 31], 1));
}

#[tokio::test]
async fn a_revocation_during_the_precheck_still_stops_it() {
    struct Revoking<'a>(&'a World);
    impl CredentialSource for Revoking<'_> {
        fn credential(&self, _name: &str) -> Result<Option<Secret>, CredentialError> {
            self.0.gate.revoke(&alice(), &on("a")).unwrap();
            Ok(Some(Secret::new(SECRET)))
        }
    }
    let world = World::new("");
    let attempt = attempt("a").with_token(world.granted("a"));
    refused(world.gate.execute(attempt, &*world.tool, &Revoking(&world)).await, Code::TokenRevoked);
    assert_eq!(world.tool.acted(), 0);
}
