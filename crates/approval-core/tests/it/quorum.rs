//! Rules that need several people, and what an auditor can check of them.

use approval_core::{
    inspect::{Approvals, Signatures},
    people::{Evidence, RosterChange},
    policy::Policy,
};

use crate::{team::*, world::*};

fn audit(team: &Team) -> Approvals {
    let (mut signatures, mut approvals) = (Signatures::new(Some(team.owner_key.public())), Approvals::default());
    for record in team.world.records() {
        signatures.see(&record);
        approvals.see(&record, &signatures);
    }
    approvals
}

#[tokio::test]
async fn two_people_give_one_grant_that_names_their_votes() {
    let team = Team::new();
    team.ask("a", 50, "shop");
    assert_eq!(team.tally("a"), "0 of 2");
    assert_eq!(team.approve("ana", "a"), Ok(State::Requested));
    refused(team.approve("ana", "a"), Code::AlreadyEndorsed);
    refused(team.approve_with("ana", "a", telegram("1")), Code::AlreadyEndorsed);
    refused(team.approve_with("dee", "a", telegram("1")), Code::ActorNotApprover);
    for weaker in [None, Some(Evidence::PasskeyLogin)] {
        refused(team.approve_with("ben", "a", weaker), Code::PasskeyRequired);
    }
    refused(team.world.run("a").await, Code::TokenRequired);
    assert_eq!((team.tally("a"), team.world.gate.pending().unwrap().len()), ("1 of 2 (ana)".into(), 1));

    team.world.forge("agent:bot", "a", event::Requested::default().payload_hash(Digest::of("other bytes")));
    assert_eq!(team.approve_with("dee", "a", telegram("4")), Ok(State::Granted));
    let votes: Vec<_> = team.world.events(EventKind::Endorsed).iter().map(|vote| vote["seq"].clone()).collect();
    let [grant] = &team.world.events(EventKind::Granted)[..] else { panic!("not one grant") };
    assert_eq!((&grant["actor"], &grant["payload"]["votes"]), (&json!("human:dee"), &json!(votes)));
    team.world.run("a").await.unwrap();
    let audit = json!(audit(&team));
    assert_eq!(audit["approvers"], json!({"ana": {"passkey": 1}, "dee": {"telegram": 1}}));
    assert_eq!((&audit["quorums"], &audit["flaws"]), (&json!(1), &json!([])));
}

#[test]
fn racing_votes_give_one_grant() {
    let team = Team::new();
    for id in ["a", "b", "c", "d"] {
        team.ask(id, 50, "shop");
        let signed = NAMES.map(|name| (name, team.evidence(name, id, |_| {})));
        std::thread::scope(|scope| {
            for (name, evidence) in [signed.clone(), signed].concat() {
                let team = &team;
                scope.spawn(move || team.approve_with(name, id, Some(evidence)));
            }
        });
    }
    assert_eq!([EventKind::Endorsed, EventKind::Granted].map(|kind| team.world.events(kind).len()), [8, 4]);
}

#[test]
fn after_a_crash_between_the_last_vote_and_its_grant_a_voter_completes_it() {
    let team = Team::new();
    team.ask("a", 50, "shop");
    team.approve("ana", "a").unwrap();
    let vote = event::Endorsed::default().request_hash(team.world.action("a").request.unwrap().head().hash);
    team.sign_by_hand("ben", "a", vote.evidence(json!(team.evidence("ben", "a", |_| {}))));
    assert_eq!(team.approve("ben", "a"), Ok(State::Granted));
    assert_eq!(team.world.events(EventKind::Endorsed).len(), 2);
}

#[test]
fn a_vote_is_for_one_request_and_needs_the_owners_signature() {
    let team = Team::new();
    team.ask("a", 50, "shop");
    let request_hash = || team.world.action("a").request.unwrap().head().hash;
    let by_telegram = event::Endorsed::default().evidence(json!(telegram("4")));
    let forged = about("human:dee", "a", by_telegram.clone().request_hash(request_hash())).channel("telegram");
    team.world.append_by_hand(|head, now| forged.clone().chain(head, now).unwrap());
    assert_eq!(team.tally("a"), "0 of 2");

    team.approve_with("dee", "a", telegram("4")).unwrap();
    let lapses = team.world.action("a").expires_at;
    team.world.clock.advance(MINUTE);
    team.attest(APPROVERS, &format!("{RULES}# changed"));
    assert_eq!((team.tally("a"), team.world.action("a").expires_at), ("0 of 2".into(), lapses));
    team.approve("ana", "a").unwrap();
    assert_eq!(team.world.gate.reject(&gesture("human:cy", "web"), &on("a")).unwrap().state, State::Rejected);
    refused(team.approve("ben", "a"), Code::AlreadyDecided);
}

#[tokio::test]
async fn a_removal_voids_a_vote_before_and_after_the_grant() {
    let team = Team::new();
    ["open", "granted"].into_iter().for_each(|id| team.ask(id, 50, "shop"));
    ["open", "granted"].into_iter().for_each(|id| _ = team.approve_with("dee", id, telegram("4")).unwrap());
    team.approve("ben", "granted").unwrap();
    team.change("dee", RosterChange::Removed);
    team.change("dee", RosterChange::Added);
    assert_eq!(team.tally("open"), "0 of 2");
    assert_eq!(team.approve("ben", "open"), Ok(State::Requested));
    advised(team.world.run("granted").await, Code::TokenRequired, "needs 2 votes, and has 1");
}

#[tokio::test]
async fn a_grant_from_before_the_rule_or_without_its_votes_asks_again() {
    let team = Team::new();
    team.ask("early", 5, "shop");
    team.world.grant("early").unwrap();
    team.attest(APPROVERS, &RULES.replace("over: 10", "over: 1").replace("[ana,", "[alice, ana,"));
    team.ask("forged", 50, "shop");
    team.approve("ana", "forged").unwrap();
    let vote = team.world.records().len() as u64;
    let grant = team.sign_by_hand("ana", "forged", team.grant_of("forged").votes(vec![vote, vote]));
    for id in ["early", "forged"] {
        advised(team.world.run(id).await, Code::TokenRequired, "needs 2 votes");
    }
    assert_eq!(json!(audit(&team).flaws).as_array().unwrap().iter().map(|it| &it["seq"]).collect::<Vec<_>>(), [grant]);
}

#[tokio::test]
async fn an_edit_waits_for_what_it_or_its_original_needs_and_gets_no_more_time() {
    let team = Team::new();
    for (id, before, after) in [("down", 50, 1), ("up", 1, 50)] {
        team.ask(id, before, "shop");
        let lapses = team.world.action(id).expires_at;
        if before == 50 {
            team.approve("ben", id).unwrap();
        }
        team.world.clock.advance(MINUTE);
        let edited = Payload::new(&json!({"text": "hello", "to": "shop", "cents": after * 100})).unwrap();
        let edit = team.world.gate.grant_edited(&gesture("human:ana", "web"), &on(id), &*team.world.tool, &edited);
        let edit = edit.unwrap().action;
        assert_eq!((edit.state, team.tally(edit.key.as_str())), (State::Requested, "0 of 2".into()));
        if before == 50 {
            assert_eq!(edit.expires_at, lapses);
            team.attest(APPROVERS, &format!("{RULES}# changed"));
            let view = team.world.gate.view(&edit.key, &[]).unwrap();
            assert_eq!((view.approvers.unwrap().len(), team.tally(edit.key.as_str())), (4, "0 of 2".into()));
            refused(team.world.gate.can_grant(alice().human(), "web", &edit.key), Code::ActorNotApprover);
            NAMES[..2].iter().for_each(|name| _ = team.approve(name, edit.key.as_str()).unwrap());
            team.world.run(edit.key.as_str()).await.unwrap();
        } else {
            assert_eq!(team.world.gate.withdraw(&bot(), &key(id), WithdrawReason::Timeout).unwrap().key, edit.key);
        }
    }
}

#[tokio::test]
async fn neither_a_retry_nor_a_standing_approval_gets_around_it() {
    let team = Team::new();
    team.world.offer("bot", &proposal_of("a", json!({"text": "fail", "cents": 5000, "to": "shop"}))).unwrap();
    NAMES[..2].iter().for_each(|name| _ = team.approve(name, "a").unwrap());
    refused(team.world.run("a").await, Code::AdapterFailed);
    let (ana, gate) = (gesture("human:ana", "web"), &team.world.gate);
    let retry = gate.retry(&ana, &key("a")).unwrap().action;
    assert_eq!((retry.state, team.tally(retry.key.as_str())), (State::Requested, "0 of 2".into()));
    let scope = |id| gate.scope_like(&key(id), Terms::new(HOUR, None)).unwrap();
    refused(gate.allow(&ana, &scope("a")), Code::PasskeyRequired);

    team.ask("small", 5, "shop");
    gate.allow(&ana, &scope("small")).unwrap();
    let like = |id| proposal_of(id, json!({"cents": 500, "to": "shop"}));
    assert_eq!(team.world.offer("bot", &like("covered")), Ok(State::Queued));
    team.attest(APPROVERS, &RULES.replace("over: 10", "over: 1"));
    assert_eq!(team.world.offer("bot", &like("no-longer")), Ok(State::Requested));
    refused(team.world.run("covered").await, Code::TokenRequired);
}

#[test]
fn an_audit_finds_what_the_passphrases_holder_signed_without_its_proof() {
    let team = Team::new();
    ["bare", "borrowed", "other"].into_iter().for_each(|id| team.ask(id, 1, "bank"));
    team.ask("votes", 50, "shop");
    team.ask("outsider", 1, "shop");
    let vote = event::Endorsed::default().request_hash(team.world.action("votes").request.unwrap().head().hash);
    let borrowed = team.grant_of("borrowed").evidence(json!(team.evidence("ben", "other", |_| {})));
    let forged = [
        (team.sign_by_hand("ben", "bare", team.grant_of("bare")), "rests on a login link"),
        (team.sign_by_hand("ben", "borrowed", borrowed), "made for something else"),
        (team.sign_by_hand("ana", "votes", vote), "rests on a login link"),
        (team.sign_by_hand("ana", "votes", team.grant_of("votes")), "votes of 2 people"),
        (team.sign_by_hand("eve", "outsider", team.grant_of("outsider")), "not on the roster"),
    ];
    let audit = audit(&team);
    assert_eq!(audit.flaws.len(), forged.len());
    for (flaw, (seq, why)) in audit.flaws.iter().zip(forged) {
        assert!(flaw.seq == seq && flaw.why.contains(why), "{flaw:?}");
    }
    assert_eq!(audit.refusal().unwrap().code, Code::EvidenceInvalid);
}

fn policy(classes: &str, rule: &str) -> Result<Policy, policy::PolicyError> {
    let rules = format!("~~~yaml approval-extensions\nrules: {{ two: {{ class: mail, {rule} }} }}\n~~~");
    Policy::parse(format!("~~~yaml approval-policy\nversion: '0.1'\n{classes}\n~~~\n{rules}").as_bytes())
}

#[test]
fn a_quorum_that_cannot_be_met_fails_the_load_and_too_few_keys_warn() {
    let only_ana = "classes: { mail: { autonomy: manual, approvers: [ana, eve] } }";
    for (classes, rule, code) in [
        ("", "autonomy: manual, approvers: [ana, ana], quorum: 2", "quorum-unsatisfiable"),
        (only_ana, "autonomy: manual, approvers: [ana, ben], quorum: 2", "quorum-unsatisfiable"),
        ("", "autonomy: autonomous, quorum: 2", "quorum-not-manual"),
        ("", "autonomy: supervised, passkey: true", "quorum-not-manual"),
        ("", "autonomy: manual, quorum: 0", "schema-invalid"),
        ("", "autonomy: manual, quorum: two", "schema-invalid"),
    ] {
        assert_eq!(policy(classes, rule).unwrap_err().code(), code, "{rule}");
    }
    let team = Team::new();
    let warnings = |rule| team.world.gate.draft(&policy("", rule).unwrap().into()).unwrap().vet().unwrap().concat();
    assert!(warnings("autonomy: manual, approvers: [ana, eve], quorum: 2").contains("and 1 do"));
    assert!(warnings("autonomy: manual, approvers: [ana, bne]").contains("did you mean `ben`"));
    assert!(!warnings("autonomy: manual, approvers: [ana, ben, cy], quorum: 3").contains("rules.two"));
}

#[test]
fn a_diff_says_which_way_a_quorum_and_an_approver_go() {
    let effects =
        |old: &Policy, new: &Policy| old.diff(new).iter().map(ToString::to_string).collect::<Vec<_>>().join("\n");
    let [one, two, keyed] =
        ["", ", quorum: 2", ", passkey: true"].map(|more| policy("", &format!("autonomy: manual{more}")).unwrap());
    assert_eq!(effects(&one, &two), "tightens rules.two.quorum: unset -> 2");
    assert_eq!(effects(&keyed, &one), "loosens  rules.two.passkey: true -> unset");
    let listed = policy("approvers: { ana: { channels: [cli] } }", "autonomy: manual").unwrap();
    assert!(effects(&listed, &one).starts_with("tightens approvers.ana.channels: [cli] -> unset (ana is removed"));
    assert!(effects(&one, &listed).starts_with("loosens  approvers.ana"));
}
