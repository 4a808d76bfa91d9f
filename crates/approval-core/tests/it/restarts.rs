//! A program that starts again on its log.

use crate::world::*;

#[tokio::test]
async fn with_no_key_folder_a_proposals_grant_outlives_the_process() {
    let mut world = World::unattested(true);
    world.attest("");
    for id in ["granted", "pending", "asked again", "edited"] {
        world.propose(id, "mail").unwrap();
    }
    world.gate = world.stranger().with_key_folder(world.dir.path().join("another process's keys"));
    world.attest("# Changed.");
    world.gate = world.stranger();
    world.grant("granted").unwrap();
    world.grant("asked again").unwrap();
    world.gate.grant_edited(&alice(), &on("edited"), &*world.tool, &note("other")).unwrap();

    world.gate = world.stranger();
    refused(world.run("pending").await, Code::TokenRequired);
    world.grant("pending").unwrap();
    refused(world.gate.start(attempt("granted"), &Tool::named("other")), Code::AdapterClassMismatch);
    for id in ["granted", "pending", "asked again", "edited"] {
        let permit = world.gate.permit(&bot(), &key(id), Duration::ZERO).await.unwrap();
        permit.execute(&*world.tool, &[("tool.key", SECRET)]).await.unwrap();
    }
    refused(world.run("granted").await, Code::AlreadyExecuted);
    assert_eq!(world.tool.acted(), 4);
}

#[tokio::test]
async fn a_request_whose_key_was_lost_can_be_made_again_by_its_requester() {
    let mut world = World::new("");
    let request = |world: &World| world.request_with("a", |options| options.self_deliver = true);
    world.declare("a", "mail");
    request(&world).unwrap();
    world.grant("a").unwrap();
    refused(request(&world), Code::DuplicateRequest);

    world.gate = world.stranger();
    refused(world.run("a").await, Code::TokenRequired);
    refused(world.request("a"), Code::DuplicateRequest);
    let mut options = RequestOptions::default();
    options.self_deliver = true;
    let by_another = world.gate.request(&"agent:other".parse().unwrap(), &key("a").into(), &key("a"), &options);
    refused(by_another, Code::DuplicateRequest);
    assert_eq!(request(&world).unwrap().action.state, State::Requested);
    world.grant("a").unwrap();
    world.run("a").await.unwrap();
}

#[tokio::test]
async fn a_wrong_owner_key_is_reported_as_that() {
    let (mut world, right) = World::protected("");
    world.propose("a", "mail").unwrap();
    world.grant("a").unwrap();
    let wrong = OwnerKey::generate().unwrap();
    for gate in [world.stranger().with_owner_key(wrong.clone()), world.stranger().with_public_key(wrong.public())] {
        world.gate = gate;
        let messages = [
            refused(world.propose("b", "mail"), Code::PolicyNotAttested),
            refused(world.run("a").await, Code::PolicyNotAttested),
            refused(world.gate.permit(&bot(), &key("a"), Duration::ZERO).await, Code::PolicyNotAttested),
            refused(world.gate.subscribe(0).recv().await, Code::PolicyNotAttested),
            world.gate.standing().unwrap().unattested.unwrap().message,
            world.gate.view(&key("a"), &[]).unwrap().reason,
        ];
        let parts = ["owner key is wrong".into(), right.public().to_string(), wrong.public().to_string()];
        assert!(messages.iter().all(|message| parts.iter().all(|part| message.contains(part))), "{messages:?}");
    }
    world.gate = world.stranger().with_owner_key(wrong.clone());
    let records = world.records().len();
    advised(world.gate.reject(&alice(), &on("a")), Code::PolicyNotAttested, "owner key is wrong");
    let settled = world.gate.resolve(&alice(), &key("a"), approval_core::Settlement::Executed, "seen");
    advised(settled, Code::PolicyNotAttested, "owner key is wrong");
    assert_eq!(world.records().len(), records);

    let mut fresh = World::unattested(false);
    fresh.gate = fresh.gate.with_owner_key(wrong);
    advised(fresh.propose("a", "mail"), Code::PolicyNotAttested, "no human has attested");
}
