//! Who decides once people are added and removed.

use approval_core::people::RosterChange;

use crate::{team::*, world::*};

#[test]
fn any_name_decides_until_somebody_is_added_except_one_that_was_removed() {
    let world = World::new("");
    let change = |name, change| drop(world.gate.change_roster(&alice(), &person(name), &change).unwrap());
    let grant = |name: &str, id| {
        world.propose(id, "mail").unwrap();
        world.gate.grant(&gesture(person(name).as_str(), "cli"), &on(id))
    };
    change("eve", RosterChange::Removed);
    grant("anybody", "a").unwrap();
    advised(grant("eve", "b"), Code::ActorNotApprover, "was removed");
    change("ana", RosterChange::Added);
    advised(grant("anybody", "c"), Code::ActorNotApprover, "is not on the roster");
    grant("ana", "c").unwrap();
    refused(world.gate.reject(&alice(), &on("b")), Code::ActorNotApprover);
    refused(world.gate.revoke(&alice(), &on("c")), Code::ActorNotApprover);
    refused(world.gate.resolve(&alice(), &key("c"), Settlement::Executed, "seen"), Code::ActorNotApprover);
    world.gate.reject(&alice(), &on("b").as_upkeep()).unwrap();
}

#[tokio::test]
async fn a_removal_ends_keys_unspent_grants_and_standing_approvals_for_good() {
    let team = Team::new();
    let (ana, gate) = (gesture("human:ana", "web"), &team.world.gate);
    team.ask("a", 1, "shop");
    let standing = gate.allow(&ana, &gate.scope_like(&key("a"), Terms::new(HOUR, None)).unwrap()).unwrap();
    gate.grant(&ana, &on("a")).unwrap();
    assert_eq!(gate.change_roster(&alice(), &person("ana"), &RosterChange::Removed), Ok(vec![standing.key]));
    team.change("ana", RosterChange::Added);
    assert!(gate.standing_approvals().unwrap().is_empty() && gate.roster().unwrap().keys_of("ana").next().is_none());
    advised(team.world.run("a").await, Code::TokenRequired, "human:ana may no longer approve it");
}

#[test]
fn deleting_a_person_from_the_policy_removes_them_even_if_its_old_text_is_gone() {
    let team = Team::new();
    std::fs::remove_dir_all(team.world.dir.path().join("payloads")).unwrap();
    let without_ben = APPROVERS.replace("  ben: { channels: [web] }\n", "");
    team.attest(&without_ben, RULES);
    let roster = team.world.gate.roster().unwrap();
    assert!(roster.has_removed("ben") && roster.keys_of("ben").next().is_none() && roster.admits("cy"));

    let world = World::new(APPROVERS);
    world.attest(&without_ben);
    assert!(!world.gate.roster().unwrap().admits("ben"));
    world.attest(APPROVERS);
    assert!(world.gate.roster().unwrap().admits("ben"));
}

#[test]
fn whoever_drops_the_whole_list_is_not_removed_with_the_others() {
    let world = World::new("approvers: { alice: { channels: [cli] }, ben: { channels: [cli] } }");
    world.attest("");
    let roster = world.gate.roster().unwrap();
    assert!(roster.admits("alice") && !roster.admits("ben"));
}
