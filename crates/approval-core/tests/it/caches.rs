//! What a gate remembers of the log changes what a call costs, and never what it answers.

use std::fs;

use crate::world::*;

fn cached(world: &World, key: Option<&OwnerKey>) -> Gate {
    let gate = world.stranger().with_cache_folder(Some(world.dir.path().into()));
    let gate = gate.with_sampling_secret(|_| Some(Secret::new("sampling secret")));
    key.map_or(gate.clone(), |key| gate.with_owner_key(key.clone()))
}

#[track_caller]
fn assert_knows_the_pending(gate: &Gate) {
    let mut pending: Vec<_> = gate.pending().unwrap().iter().map(|action| action.seq).collect();
    pending.sort_unstable();
    assert_eq!(gate.waiting().unwrap().requests.iter().map(|request| request.0).collect::<Vec<_>>(), pending);
}

#[test]
fn the_waiting_requests_follow_records_the_policy_and_the_clock() {
    let world = World::new("");
    (0..300).for_each(|number| drop(world.propose(&format!("a{number}"), "mail").unwrap()));
    let (running, file) = (cached(&world, None), world.dir.path().join("waiting.cache"));
    let changes: [&dyn Fn(); 9] = [
        &|| {},
        &|| drop(world.grant("a0").unwrap()),
        &|| drop(world.gate.reject(&alice(), &on("a1")).unwrap()),
        &|| _ = world.forge("agent:bot", "a2", event::Requested::default().payload_hash(Digest::of("other"))),
        &|| {
            _ = world.forge(
                "agent:bot",
                "a3",
                event::Registered::default().actions(vec![declaration("a3", "free", "0")]),
            )
        },
        &|| world.clock.advance(HOUR / 2),
        &|| drop(world.propose("late", "mail").unwrap()),
        &|| {
            fs::write(
                &file,
                fs::read(&file)
                    .unwrap()
                    .into_iter()
                    .map(|byte| if byte == b'5' { b'6' } else { byte })
                    .collect::<Vec<_>>(),
            )
            .unwrap()
        },
        &|| world.attest_whole(&POLICY.replace("1h", "45m")),
    ];
    for change in changes {
        change();
        [&running, &cached(&world, None)].into_iter().for_each(assert_knows_the_pending);
    }
    world.clock.advance(HOUR / 3);
    assert_eq!(running.waiting().unwrap().requests.len(), 1);
}

#[test]
fn one_agent_cannot_fill_the_queue_for_all() {
    let world = World::new("");
    world.attest_extended("max_pending_per_agent: 2");
    let ask = |agent, id| world.offer(agent, &proposal(id, "mail"));
    assert_eq!(
        [ask("loud", "a"), ask("loud", "b"), ask("loud", "b"), ask("quiet", "c")],
        [const { Ok(State::Requested) }; 4]
    );
    advised(ask("loud", "d"), Code::QueueFull, "max_pending_per_agent is 2");
    world.gate.reject(&alice(), &on("a")).unwrap();
    assert_eq!(ask("loud", "d"), Ok(State::Requested));
}

#[test]
fn pruning_goes_on_from_its_file_and_still_knows_who_needs_a_payload() {
    let (world, owner_key) = World::protected("payload_retention: 2h\n");
    let (prune, file) =
        (|| cached(&world, Some(&owner_key)).prune().unwrap(), world.dir.path().join("payloads.sealed.cache"));
    let queue = |id| world.propose_with(id, "free", |it| (it.payload, it.hand_over) = (note("shared"), true)).unwrap();
    queue("first");
    world.declare("declared", "mail");
    world.clock.advance(HOUR);
    world.gate.expire_lapsed().unwrap();
    assert_eq!(prune(), []);
    let before = fs::read(&file).unwrap();
    world.clock.advance(3 * HOUR);
    assert_eq!(prune(), [note("shared").hash()]);
    assert!(fs::read(&file).unwrap().len() < before.len(), "what is gone is forgotten");

    queue("first");
    world.clock.advance(3 * HOUR);
    assert_eq!(prune(), [], "it is queued again");
    world.gate.expire_lapsed().unwrap();
    world.clock.advance(3 * HOUR);
    fs::write(&file, before).unwrap();
    assert_eq!(prune(), [note("shared").hash()]);
}

#[tokio::test]
async fn a_forged_note_of_how_far_the_draw_has_come_spares_no_start() {
    let (world, owner_key) = World::protected(AUDIT);
    world.carry_out("a", "watched").await.unwrap();
    let (head, file) = (world.gate.standing().unwrap().head.unwrap(), world.dir.path().join("sampled.sealed.cache"));
    fs::write(&file, [&[0; 32][..], &head.seq.to_le_bytes(), head.hash.as_bytes()].concat()).unwrap();
    cached(&world, Some(&owner_key)).sample_what_is_new().unwrap();
    assert_eq!(world.gate.samples().unwrap().len(), 1);
}
