//! Sampling and review.

use crate::world::*;

fn unreviewed(world: &World) -> Vec<String> {
    world.gate.samples().unwrap().iter().map(|sample| sample.action.key.to_string()).collect()
}

/// Starts it in a process that lacks the sampling secret.
fn start_elsewhere(world: &World, id: &str, class: &str) {
    let (gate, run) = (world.stranger(), Tool::named("run"));
    gate.propose(&bot(), &run, &proposal(id, class)).unwrap();
    if world.state(id) == State::Requested {
        world.grant(id).unwrap();
    }
    gate.start(attempt(id), &run).unwrap();
}

#[tokio::test]
async fn a_supervised_start_is_sampled_with_it_and_reviewed_once() {
    let world = World::new(AUDIT).with_secret();
    let done = world.carry_out("a", "watched").await.unwrap();
    world.carry_out("b", "free").await.unwrap();
    let sampled = &world.events(EventKind::Sampled)[0];
    assert_eq!((&sampled["seq"], &sampled["payload"]["subject_hash"]), (&json!(done.started_seq + 1), &done.detail));
    assert_eq!(unreviewed(&world), ["a"]);

    let review = |by: &OwnerGesture, id| world.gate.review(by, &key(id), ReviewVerdict::Denied, Some("too rude"));
    refused(review(&alice(), "b"), Code::NotSampled);
    refused(review(&gesture("human:bob", "cli"), "a"), Code::ActorNotApprover);
    let reviewed = &json!(review(&alice(), "a").unwrap())["payload"];
    assert_eq!((&reviewed["verdict"], &reviewed["subject_seq"]), (&json!("denied"), &sampled["seq"]));
    refused(review(&alice(), "a"), Code::AlreadyReviewed);
    world.gate.sample(0).unwrap();
    assert_eq!((unreviewed(&world).len(), world.state("a")), (0, State::Executed));
}

#[test]
fn catching_up_draws_what_the_start_would_have_and_only_once() {
    let more = format!("  some: {{ autonomy: supervised, retro_rate: 0.25 }}\n{AUDIT}");
    let world = World::new(&more).with_secret();
    for id in (0..600).map(|n| n.to_string()) {
        start_elsewhere(&world, &id, "some");
    }
    assert_eq!(world.stranger().sample(0).unwrap(), 0);
    let head = world.records().len() as u64;
    assert_eq!(world.gate.sample(0).unwrap(), head);
    let drawn = unreviewed(&world).len();
    assert!((110..190).contains(&drawn), "{drawn}");
    assert_eq!(world.gate.sample(0).unwrap(), head + drawn as u64);

    for id in (600..640).map(|n| n.to_string()) {
        world.propose(&id, "some").unwrap();
        world.gate.start(attempt(&id), &*world.tool).unwrap();
    }
    let before = world.records().len();
    world.gate.sample(head).unwrap();
    assert!(unreviewed(&world).len() > drawn && world.records().len() == before);
}

#[test]
fn a_start_is_drawn_under_the_policy_of_its_time_unless_a_human_granted_it() {
    let world = World::new(AUDIT).with_secret();
    start_elsewhere(&world, "was watched", "watched");
    start_elsewhere(&world, "was free", "free");
    start_elsewhere(&world, "granted", "live");
    world.propose_with("granted here", "watched", |proposal| proposal.ask_human = true).unwrap();
    world.grant("granted here").unwrap();
    world.gate.start(attempt("granted here"), &*world.tool).unwrap();
    world.attest_whole(&format!(
        "version: '0.1'\nclasses: {{ free: {{ autonomy: supervised, retro_rate: 1 }} }}\n{AUDIT}"
    ));
    start_elsewhere(&world, "is watched", "free");
    world.gate.sample(0).unwrap();
    assert_eq!(unreviewed(&world), ["was watched", "is watched"]);
}

#[test]
fn another_runtimes_sample_and_review_count() {
    let world = World::new(AUDIT).with_secret();
    start_elsewhere(&world, "a", "watched");
    let start = world.records().pop().unwrap().head();
    let append = |actor: Actor, event: Event| {
        world.append_by_hand(|head, now| Draft::new(actor.clone(), event.clone()).chain(head, now).unwrap())
    };
    let seq = append(
        Actor::system("audit"),
        event::Sampled::default().subject_seq(start.seq).subject_hash(start.hash).into(),
    );
    world.gate.sample(0).unwrap();
    assert_eq!((world.events(EventKind::Sampled).len(), unreviewed(&world).len()), (1, 1));
    append(alice().human().clone(), event::Reviewed::default().subject_seq(seq).into());
    assert!(unreviewed(&world).is_empty());
}

#[test]
fn an_agent_cannot_write_a_sample_away() {
    let (world, owner) = World::protected(AUDIT);
    let world = world.with_secret();
    start_elsewhere(&world, "innocent", "free");
    start_elsewhere(&world, "a", "watched");
    let start = world.records().pop().unwrap().head();
    let sampled = event::Sampled::default().subject_seq(start.seq);
    world.forge("system:audit", "a", sampled.clone().subject_hash(Digest::of("")));
    world.forge("human:alice", "x", event::Reviewed::default().sampled_subject_hash(start.hash));
    world.forge("agent:bot", "again", event::Registered::default().actions(vec![declaration("a", "free", "0")]));
    world.gate.sample(0).unwrap();
    world.forge("system:audit", "innocent", sampled.subject_hash(start.hash));
    assert_eq!(unreviewed(&world), ["a"]);
    refused(world.gate.review(&alice(), &key("innocent"), ReviewVerdict::Ok, None), Code::NotSampled);
    assert!(owner.public().signed(&world.gate.review(&alice(), &key("a"), ReviewVerdict::Ok, None).unwrap()));
    assert!(unreviewed(&world).is_empty());
}

#[test]
fn the_gate_says_why_sampling_is_off() {
    let world = World::unattested(false);
    assert_eq!(world.gate.sampling().unwrap(), Sampling::NoPolicy);
    let supervised = "defaults: { autonomy: supervised }\naudit:\n  supervised_sample_rate";
    for (yaml, expected) in [
        (String::new(), Sampling::NothingSupervised),
        ("classes: { a.*.b: { autonomy: supervised } }".into(), Sampling::NoRate),
        (format!("{supervised}: 0"), Sampling::NoRate),
        (format!("{supervised}: 0.1"), Sampling::NoSecretName),
        (format!("{supervised}: 0.1\n  sampling_secret_env: DRAW"), Sampling::SecretUnset("DRAW".into())),
    ] {
        world.attest_whole(&format!("version: '0.1'\n{yaml}"));
        assert_eq!(world.gate.sampling().unwrap(), expected);
    }
    assert_eq!(world.with_secret().gate.sampling().unwrap(), Sampling::On);
}
