//! Each check of the verifier, and what a rule with `passkey: true` takes.

use approval_core::people::{ALGORITHMS, Evidence, Passkey, RosterChange};

use crate::{
    authenticator::{Authenticator, Ceremony},
    team::*,
    world::*,
};

#[test]
fn every_algorithm_verifies_its_own_key_and_no_other() {
    let challenge = Digest::of("question");
    for algorithm in ALGORITHMS {
        let [own, other] = [algorithm; 2].map(Authenticator::new);
        let made = serde_json::from_value(own.create(challenge, ORIGIN)).unwrap();
        let key = Passkey::register(made, challenge, ORIGIN).unwrap();
        let verify = |device: &Authenticator| {
            key.verify(&serde_json::from_value(device.answer(challenge, ORIGIN, |_| {})).unwrap(), challenge, ORIGIN)
        };
        verify(&own).unwrap();
        advised(verify(&other), Code::PasskeyInvalid, "signature");
    }
}

macro_rules! wrong_answers {
    ($($test:ident: $change:expr, $why:literal;)*) => {$(
        #[test]
        fn $test() {
            let (team, change): (_, fn(&mut Ceremony)) = (Team::new(), $change);
            team.ask("a", 1, "bank");
            advised(team.approve_with("ana", "a", Some(team.evidence("ana", "a", change))), Code::PasskeyInvalid, $why);
            assert_eq!(team.approve("ana", "a"), Ok(State::Granted));
        }
    )*};
}

wrong_answers! {
    a_registration_is_no_approval: |it| it.client["type"] = "webauthn.create".into(), "another kind";
    an_answer_to_another_challenge_is_refused: |it| it.client["challenge"] = "AAAA".into(), "something else";
    an_answer_from_another_port_is_refused: |it| it.client["origin"] = "https://inbox.test:8443".into(), "another address";
    an_answer_from_inside_another_site_is_refused: |it| it.client["crossOrigin"] = true.into(), "inside another site";
    an_answer_for_another_host_is_refused: |it| it.host = "other.test".into(), "another host";
    an_answer_with_nobody_present_is_refused: |it| it.flags = 0b100, "nobody was present";
    an_answer_without_user_verification_is_refused: |it| it.flags = 0b001, "did not check";
    an_answer_too_long_for_the_log_is_refused: |it| it.client["more"] = "x".repeat(2000).into(), "2,048";
}

#[test]
fn a_registration_must_be_for_this_link_and_hold_a_key() {
    let (device, link) = (Authenticator::new(-7), Digest::of("link"));
    let register = |made: Value| Passkey::register(serde_json::from_value(made).unwrap(), link, ORIGIN);
    advised(register(device.create(Digest::of("other"), ORIGIN)), Code::PasskeyInvalid, "something else");
    for (member, value) in [("algorithm", json!(-8)), ("algorithm", json!(-35)), ("public_key", json!("AAAA"))] {
        let mut made = device.create(link, ORIGIN);
        made[member] = value;
        advised(register(made), Code::PasskeyInvalid, "its key is not");
    }
}

#[tokio::test]
async fn only_that_persons_passkey_for_that_request_approves() {
    let team = Team::new();
    team.ask("a", 1, "bank");
    team.ask("b", 1, "bank");
    refused(team.world.grant("a"), Code::PasskeyRequired);
    for weaker in [None, Some(Evidence::PasskeyLogin), telegram("1")] {
        refused(team.approve_with("ana", "a", weaker), Code::PasskeyRequired);
    }
    let for_b = team.evidence("ana", "b", |_| {});
    advised(team.approve_with("ana", "a", Some(for_b.clone())), Code::PasskeyInvalid, "something else");
    advised(team.approve_with("ben", "b", Some(for_b.clone())), Code::PasskeyInvalid, "not enrolled for human:ben");
    assert_eq!(team.approve_with("ana", "b", Some(for_b.clone())), Ok(State::Granted));
    assert_eq!(team.world.events(EventKind::Granted)[0]["payload"]["evidence"], json!(for_b));
    team.world.run("b").await.unwrap();
}

#[tokio::test]
async fn the_start_verifies_the_passkey_again() {
    let team = Team::new();
    ["bare", "borrowed", "lost"].into_iter().for_each(|id| team.ask(id, 1, "bank"));
    team.sign_by_hand("ben", "bare", team.grant_of("bare"));
    team.sign_by_hand(
        "ben",
        "borrowed",
        team.grant_of("borrowed").evidence(json!(team.evidence("ben", "lost", |_| {}))),
    );
    team.approve("ana", "lost").unwrap();
    team.change("ana", RosterChange::KeyRemoved(team.passkey("ana")));
    for id in ["bare", "borrowed", "lost"] {
        advised(team.world.run(id).await, Code::TokenRequired, "needs a passkey");
        assert_eq!(team.world.state(id), State::Requested);
    }
}

#[test]
fn one_key_is_one_persons_and_only_a_signed_enrolment_counts() {
    let team = Team::new();
    let enrol =
        |name| team.world.gate.change_roster(&alice(), &person(name), &RosterChange::Enrolled(team.passkey("ana")));
    advised(enrol("dee"), Code::PasskeyInvalid, "already enrolled, for ana");
    refused(enrol("eve"), Code::ActorNotApprover);
    let remark = event::RouteAccepted::default().approver("dee".to_owned()).roster_change("enrolled".to_owned());
    team.world.forge("human:dee", "approvers", remark.passkey(json!(team.passkey("ana"))));
    team.world.forge(
        "human:eve",
        "approvers",
        event::RouteAccepted::default().approver("eve".to_owned()).roster_change("added".to_owned()),
    );
    let roster = team.world.gate.roster().unwrap();
    assert_eq!((roster.keys_of("dee").count(), roster.admits("eve")), (0, false));
}
