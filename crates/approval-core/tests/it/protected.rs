//! A protected log, and an agent that can write every file but lacks the owner's key.

use std::fs;

use crate::world::*;

fn grant_of(id: &str) -> event::Granted {
    event::Granted::default().payload_hash(note(id).hash()).adapter("tool".to_owned()).token_sha256(Digest::of("mine"))
}

fn request_of(id: &str, adapter: &str) -> event::Requested {
    event::Requested::default().payload_hash(note(id).hash()).adapter(adapter.to_owned())
}

#[tokio::test]
async fn a_signed_grant_that_names_its_adapter_needs_no_token() {
    let (world, owner) = World::protected("");
    world.stranger().propose(&bot(), &*world.tool, &proposal("a", "mail")).unwrap();
    world.grant("a").unwrap();
    world.run("a").await.unwrap();
    assert_eq!(world.stranger().action(&key("a")).unwrap().state, State::Executed);
    let signed = world.records().into_iter().filter(|record| owner.public().signed(record)).map(|record| record.kind());
    let expected = [EventKind::PolicyUpdated, EventKind::Granted, EventKind::Started, EventKind::Completed];
    assert_eq!(signed.collect::<Vec<_>>(), expected);

    let token = world.granted("plain");
    refused(world.run("plain").await, Code::TokenRequired);
    world.spend("plain", &token).await.unwrap();
}

#[tokio::test]
async fn without_the_key_nobody_decides_or_executes() {
    let (world, owner) = World::protected("");
    world.propose("a", "mail").unwrap();
    world.propose("free", "free").unwrap();
    let (before, a) = (world.records().len(), &key("a"));
    for gate in [world.stranger(), world.stranger().with_public_key(owner.public())] {
        let refusals = [
            gate.attest(&alice()).err(),
            gate.grant(&alice(), &on("a")).err(),
            gate.grant_edited(&alice(), &on("a"), &*world.tool, &note("x")).err(),
            gate.reject(&alice(), &on("a")).err(),
            gate.revoke(&alice(), &on("a")).err(),
            gate.resolve(&alice(), a, Settlement::Executed, "seen").err(),
            gate.reconcile(&alice(), a, Settlement::Executed, "seen").err(),
            gate.review(&alice(), a, ReviewVerdict::Ok, None).err(),
            gate.checkpoint(&alice(), &owner).err(),
            gate.start(attempt("free"), &*world.tool).err(),
        ];
        assert_eq!(refusals.map(|refusal| refusal.map(|refusal| refusal.code)), [Some(Code::PassphraseRequired); 10]);
    }
    assert_eq!(world.records().len(), before);
}

#[tokio::test]
async fn a_forged_grant_is_inert() {
    let (world, _) = World::protected("");
    world.propose("a", "mail").unwrap();
    let forged = world.forge("human:alice", "a", grant_of("a"));
    world.stranger().with_owner_key(OwnerKey::generate().unwrap()).grant(&alice(), &on("a")).unwrap_err();
    assert_eq!((world.state("a"), world.action("a").inert), (State::Requested, vec![forged]));
    advised(world.run("a").await, Code::NotGranted, "signature");
    refused(world.spend("a", &Token::new("mine")).await, Code::NotGranted);
    world.grant("a").unwrap();
    world.run("a").await.unwrap();
}

#[tokio::test]
async fn a_signature_holds_only_for_its_record_in_its_place() {
    let (world, _) = World::protected("");
    world.propose("a", "mail").unwrap();
    let real = world.grant("a").unwrap().action.records.pop().unwrap();
    world.gate.revoke(&alice(), &on("a")).unwrap();
    world.forge("agent:bot", "a", request_of("a", "tool"));
    world.propose("b", "mail").unwrap();
    for (id, event) in [("a", real.event().clone()), ("b", grant_of("b").into())] {
        let copy = about("human:alice", id, event).channel("cli");
        world.append_by_hand(|head, _| {
            copy.clone().chain_signed(head, real.ts(), |_| real.signature().unwrap().0).unwrap()
        });
        refused(world.run(id).await, Code::NotGranted);
    }
}

#[tokio::test]
async fn a_forged_attestation_puts_nothing_in_force() {
    let (world, _) = World::protected("");
    world.declare("a", "mail");
    world.write_policy("version: '0.1'\ndefaults: { autonomy: autonomous }");
    let hash = world.gate.standing().unwrap().policy.unwrap().sha256();
    let unsigned = world.forge("human:alice", "x", event::PolicyUpdated::default().sha256(hash));
    let run = async || world.execute(attempt("a").with_payload(note("a"))).await;
    refused(run().await, Code::PolicyNotAttested);
    let self_signed = world.stranger().with_owner_key(OwnerKey::generate().unwrap()).attest(&alice()).unwrap();
    refused(run().await, Code::PolicyNotAttested);
    assert_eq!(world.gate.standing().unwrap().inert_attestations, [unsigned, self_signed.seq()]);
}

#[tokio::test]
async fn a_log_written_anew_holds_no_authority() {
    let mut world = World::new("");
    let token = world.granted("a");
    world.gate = world.gate.with_owner_key(OwnerKey::generate().unwrap());
    refused(world.spend("a", &token).await, Code::PolicyNotAttested);
}

#[tokio::test]
async fn protection_voids_earlier_grants_and_keeps_history() {
    let mut world = World::new("");
    let token = world.granted("unspent");
    world.spend("done", &world.granted("done")).await.unwrap();
    world.gate = world.gate.with_owner_key(OwnerKey::generate().unwrap());
    world.attest("");
    refused(world.spend("unspent", &token).await, Code::NotGranted);
    assert_eq!((world.state("done"), world.action("done").inert), (State::Executed, vec![]));
}

#[tokio::test]
async fn a_forged_outcome_or_reconciliation_is_not_believed() {
    let (world, _) = World::protected("");
    world.propose("a", "free").unwrap();
    world.gate.start(attempt("a"), &*world.tool).unwrap();
    let forged = [
        world.forge("agent:bot", "a", event::Completed::default()),
        world.forge("agent:bot", "a", event::Failed::default()),
    ];
    assert_eq!((world.state("a"), world.action("a").inert), (State::Started, forged.to_vec()));

    world.carry_out("unknown", "free").await.unwrap_err();
    world.forge("human:alice", "unknown", event::Reconciled::default().resolution("executed".to_owned()));
    assert_eq!(world.state("unknown"), State::Indeterminate);
    let settled = world.gate.reconcile(&alice(), &key("unknown"), Settlement::NotExecuted, "seen");
    assert_eq!(settled.unwrap().state, State::Failed);
}

#[tokio::test]
async fn a_forged_start_only_burns_its_key() {
    let (world, _) = World::protected("");
    world.propose("a", "mail").unwrap();
    world.forge("agent:bot", "a", event::Started::default().adapter("run".to_owned()).execution("harness".to_owned()));
    world.forge("agent:bot", "a", event::Completed::default());
    assert_eq!(world.state("a"), State::Started);
    let done = Outcome::Completed { provider_ref: None };
    refused(world.gate.finish(&bot(), &key("a"), "tool", &done), Code::NotRequester);
    refused(world.run("a").await, Code::AlreadyExecuted);
}

#[test]
fn an_agent_reports_on_its_own_commands_but_not_in_a_humans_name() {
    let ((world, _), run) = (World::protected(""), Tool::named("run"));
    let agent = world.stranger();
    agent.propose(&bot(), &run, &proposal("a", "free")).unwrap();
    agent.start(attempt("a"), &run).unwrap();
    world.forge("human:alice", "a", event::Completed::default().attested_by_human(true));
    assert_eq!(world.state("a"), State::Started);
    agent.finish(&bot(), &key("a"), "run", &Outcome::Failed { exit_code: 2 }).unwrap();
    assert_eq!((world.state("a"), world.action("a").exit_code), (State::Failed, Some(2)));
}

#[tokio::test]
async fn a_granted_payload_or_adapter_cannot_be_swapped() {
    let ((world, _), other) = (World::protected(""), Tool::named("other"));
    world.propose("a", "mail").unwrap();
    world.grant("a").unwrap();
    fs::write(world.dir.path().join(format!("payloads/{}.json", note("a").hash())), note("evil").canonical()).unwrap();
    refused(world.run("a").await, Code::PayloadMismatch);
    refused(world.execute(attempt("a").with_payload(note("evil"))).await, Code::PayloadMismatch);
    let start = || world.gate.start(attempt("a").with_payload(note("a")), &other);
    refused(start(), Code::AdapterClassMismatch);

    let disagreeing = world.forge("agent:bot", "a", request_of("evil", "tool"));
    assert_eq!((world.action("a").inert, world.action("a").payload_hash), (vec![disagreeing], Some(note("a").hash())));
    world.forge("agent:bot", "a", request_of("a", "other"));
    refused(start(), Code::NotGranted);
}

#[test]
fn a_payload_hidden_from_the_approver_is_not_granted() {
    let (world, _) = World::protected("");
    world.propose("a", "mail").unwrap();
    let look = || Decision::on_shown(&world.gate.view(&key("a"), &[]).unwrap());
    fs::write(world.dir.path().join(format!("payloads/{}.json", note("a").hash())), "{}").unwrap();
    let blind = look();
    advised(world.grant("a"), Code::PayloadUnavailable, "proposed it again");
    world.propose("a", "mail").unwrap();
    refused(world.gate.grant(&alice(), &blind), Code::PayloadUnavailable);
    world.gate.grant(&alice(), &look()).unwrap();
}

#[tokio::test]
async fn a_date_in_the_future_stretches_no_lifetime() {
    let (world, _) = World::protected("");
    let route = event::RouteProposed::default().adapter("tool".to_owned());
    for (id, class, event) in
        [("asked", "mail", Event::from(request_of("asked", "tool"))), ("queued", "free", route.into())]
    {
        world.propose(id, class).unwrap();
        world.append_by_hand(|head, now| about("agent:bot", id, event.clone()).chain(head, now + 100 * HOUR).unwrap());
    }
    refused(world.grant("asked"), Code::DatedInFuture);
    refused(world.run("queued").await, Code::DatedInFuture);
}

#[tokio::test]
async fn a_forged_rejection_redirects_nobody() {
    let (world, _) = World::protected("");
    world.propose("a", "mail").unwrap();
    world.propose("other", "free").unwrap();
    world.forge("human:alice", "a", event::Rejected::default().replaced_by(key("other")));
    refused(world.gate.permit(&bot(), &key("a"), MINUTE).await, Code::Rejected);
}
