//! Attestation and drift.

use crate::world::*;

#[tokio::test]
async fn nothing_is_allowed_until_these_bytes_are_attested() {
    let world = World::unattested(false);
    advised(world.propose("free", "free"), Code::PolicyNotAttested, "Gate::attest");
    world.attest("");
    world.propose("free", "free").unwrap();
    let token = world.granted("granted");
    world.pending("pending");
    world.declare("declared", "mail");

    for edited in [POLICY.replace("1h", "52w"), "version: [".into()] {
        world.write_policy(&edited);
        refused(world.run("free").await, Code::PolicyNotAttested);
        refused(world.spend("granted", &token).await, Code::PolicyNotAttested);
        refused(world.grant("pending"), Code::PolicyNotAttested);
        refused(world.request("declared"), Code::PolicyNotAttested);
        let standing = world.gate.standing().unwrap();
        assert!(standing.unattested.is_some());
        assert_eq!(standing.last_attested.unwrap().approval_ttl(), Some(HOUR));
    }
    world.gate.reject(&alice(), &on("pending")).unwrap();
    world.write_policy(POLICY);
    world.spend("granted", &token).await.unwrap();
}

#[test]
fn only_a_humans_latest_attestation_counts() {
    let world = World::new("");
    world.attest("# newer");
    world.write_policy(POLICY);
    refused(world.propose("a", "free"), Code::PolicyNotAttested);
    let hash = world.gate.standing().unwrap().policy.unwrap().sha256();
    world.forge("agent:bot", "x", event::PolicyUpdated::default().sha256(hash));
    refused(world.propose("a", "free"), Code::PolicyNotAttested);
}

#[test]
fn only_a_policy_that_loads_and_was_shown_is_attested() {
    let world = World::unattested(false);
    let shown = world.gate.standing().unwrap().policy.unwrap().sha256();
    world.write_policy(&POLICY.replace("1h", "2h"));
    refused(world.gate.attest_shown(&alice(), shown), Code::PolicyDrift);
    world.write_policy(&POLICY.replace("approval_ttl", "aproval_ttl"));
    advised(world.gate.attest(&alice()), Code::PolicyInvalid, "aproval_ttl");
    std::fs::remove_file(world.dir.path().join("APPROVAL.md")).unwrap();
    advised(world.gate.attest(&alice()), Code::PolicyInvalid, "write one");
    assert!(world.records().is_empty());
}

#[tokio::test]
async fn a_request_under_an_older_policy_is_withdrawn_and_can_be_asked_again() {
    let world = World::new("");
    let token = world.granted("granted");
    world.pending("a");
    world.attest("# newer");
    advised(world.grant("a"), Code::PolicyDrift, "ask again");
    let (refusal, withdrawal) = (&world.events(EventKind::DecisionRefused)[0], &world.events(EventKind::Withdrawn)[0]);
    assert_eq!((&withdrawal["actor"], &withdrawal["payload"]["refused_seq"]), (&json!("system:gate"), &refusal["seq"]));
    world.request("a").unwrap();
    world.grant("a").unwrap();
    world.spend("granted", &token).await.unwrap();
}

#[tokio::test]
async fn proposing_again_renews_a_drifted_request() {
    let world = World::new("");
    world.propose("a", "mail").unwrap();
    world.attest("# newer");
    assert_eq!(world.propose("a", "mail").unwrap().state, State::Requested);
    world.grant("a").unwrap();
    world.run("a").await.unwrap();
}

#[tokio::test]
async fn a_class_made_human_only_voids_its_grants() {
    let world = World::new("");
    let token = world.granted("a");
    world.pending("b");
    world.attest("  mail: { autonomy: human-only }");
    refused(world.spend("a", &token).await, Code::ClassHumanOnly);
    refused(world.grant("b"), Code::ClassHumanOnly);
    world.gate.withdraw(&bot(), &key("b"), WithdrawReason::Cancelled).unwrap();
}
