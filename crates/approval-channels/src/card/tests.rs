use std::sync::Arc;

use approval_adapters::Email;
use approval_core::{
    Attempt, Decision, Outcome, OwnerGesture, Payload, PolicySource, Proposal, WithdrawReason, json, log::MemoryStore,
};

use super::{Choice::*, *};
use crate::terminal::Screen;

const POLICY: &str = "```yaml approval-policy
version: '0.1'
defaults: { autonomy: manual }
approvers: { alice: { channels: [cli, telegram], senders: { telegram: '1' } }, bob: { channels: [cli] } }
classes: { communicate.email.external: { autonomy: manual, approvers: [alice] } }
budgets: { global: { daily_usd: 10 } }
```
";

struct Scene {
    gate: Gate,
    alice: OwnerGesture,
    bot: Actor,
}

impl Scene {
    fn new() -> Self {
        let gate = Gate::new(Arc::new(MemoryStore::new()), PolicySource::Text(POLICY.into()));
        let alice = OwnerGesture::assert_the_owner_is_present("human:alice".parse().unwrap(), "cli").unwrap();
        gate.attest(&alice).unwrap();
        Self { gate, alice, bot: "agent:bot".parse().unwrap() }
    }

    fn propose(&self, subject: &str, cost: &str) -> ActionKey {
        let mail = json!({"from": "a@example.org", "to": ["b@example.org"], "subject": subject, "body": "Hello"});
        let mut proposal = Proposal::new(Payload::new(&mail).unwrap());
        (proposal.cost, proposal.summary) = (cost.parse().unwrap(), Some("harmless".into()));
        self.gate.propose(&self.bot, &Email::default(), &proposal).unwrap().key
    }

    fn grant(&self, key: &ActionKey) {
        self.gate.grant(&self.alice, &Decision::on(key.clone())).unwrap();
    }

    fn card_for(&self, key: &ActionKey, viewer: Viewer) -> Card {
        Card::read(&self.gate, &Registry::new(".".into()).unwrap(), key, viewer).unwrap()
    }

    fn card(&self, key: &ActionKey) -> Card {
        self.card_for(key, Viewer::Web(self.alice.human()))
    }
}

#[test]
fn the_choices_follow_an_action_through_its_life() {
    let scene = Scene::new();
    let key = scene.propose("Hello", "0");
    assert_eq!(scene.card(&key).choices, [Reject, Edit, Approve, AllowMore]);
    assert_eq!(scene.card_for(&key, Viewer::Chat).choices, [Reject, Edit, Approve]);
    assert_eq!(scene.card_for(&key, Viewer::Reader).choices, []);
    scene.grant(&key);
    assert_eq!(scene.card(&key).choices, [Revoke]);
    scene.gate.start(Attempt::new(scene.bot.clone(), key.clone()), &Email::default()).unwrap();
    scene.gate.finish(&scene.bot, &key, "email", &Outcome::Unknown {}).unwrap();
    let card = scene.card(&key);
    assert_eq!((card.choices, card.status.label), (vec![DidNotHappen, Happened], "Outcome unknown"));
}

#[test]
fn somebody_who_is_not_its_approver_can_only_reject() {
    let (scene, bob) = (Scene::new(), "human:bob".parse().unwrap());
    let key = scene.propose("Hello", "0");
    for viewer in [Viewer::Terminal(&bob), Viewer::Web(&bob)] {
        let card = scene.card_for(&key, viewer);
        assert_eq!((card.choices, card.obstacle.unwrap().code), (vec![Reject], Code::ActorNotApprover));
    }
}

#[test]
fn every_channel_is_told_that_the_budget_is_used_up() {
    let scene = Scene::new();
    let (first, second, alice) = (scene.propose("One", "8"), scene.propose("Two", "8"), scene.alice.human());
    scene.grant(&first);
    for viewer in [Viewer::Terminal(alice), Viewer::Web(alice), Viewer::Chat] {
        let card = scene.card_for(&second, viewer);
        assert!(Screen::default().card(&card).contains("You cannot approve this"));
        assert_eq!((card.choices, card.obstacle.unwrap().code), (vec![Reject], Code::BudgetExceeded));
    }
}

#[test]
fn an_agents_words_are_claims_and_a_humans_are_the_note() {
    let scene = Scene::new();
    let (withdrawn, rejected) = (scene.propose("One", "0"), scene.propose("Two", "0"));
    scene.gate.withdraw_with_note(&scene.bot, &withdrawn, WithdrawReason::Cancelled, "alice said so").unwrap();
    scene.gate.reject(&scene.alice, &Decision::on(rejected.clone()).with_note("too curt")).unwrap();
    let (withdrawn, rejected) = (scene.card(&withdrawn), scene.card(&rejected));
    assert_eq!(withdrawn.claims, [("Summary", "harmless".into()), ("Withdrew", "alice said so".into())]);
    assert_eq!((withdrawn.status.note, rejected.status.note.as_deref()), (None, Some("too curt")));
}

#[test]
fn an_action_is_named_by_its_key_unless_that_could_mislead() {
    let scene = Scene::new();
    let key = scene.propose("Hello", "0");
    let text = Screen::default().card(&scene.card(&key));
    assert!(text.contains(key.as_str()) && !text.contains(&key.short_id()), "{text}");
    for odd in ["k · approved by alice", "--help", "a\u{202e}b", "<b>", &"k".repeat(81)] {
        let key: ActionKey = odd.parse().unwrap();
        assert_eq!(crate::words::name(&key), key.short_id());
    }
}

#[test]
fn a_failure_can_be_tried_again_once_and_only_by_its_approver() {
    let (scene, bob) = (Scene::new(), "human:bob".parse().unwrap());
    let key = scene.propose("Hello", "0");
    scene.grant(&key);
    scene.gate.start(Attempt::new(scene.bot.clone(), key.clone()), &Email::default()).unwrap();
    scene.gate.finish(&scene.bot, &key, "email", &Outcome::Failed { exit_code: 1 }).unwrap();
    assert_eq!(scene.card(&key).choices, [Retry]);
    assert_eq!(scene.card_for(&key, Viewer::Web(&bob)).choices, []);
    let retry = scene.gate.retry(&scene.alice, &key).unwrap().action.key;
    let card = scene.card(&key);
    assert!(card.choices.is_empty() && card.facts.contains(&("Tried again as", retry.to_string())));
}

#[test]
fn a_missing_cost_is_not_shown_as_none_spent_and_a_claimed_one_stays_a_claim() {
    let scene = Scene::new();
    let (silent, claimed) = (scene.card(&scene.propose("One", "0")), scene.card(&scene.propose("Two", "3")));
    assert!(silent.facts.contains(&("Cost", "none was stated".into())));
    assert!(!Screen::default().card(&silent).contains("$0"));
    assert!(claimed.claims.contains(&("Cost", "$3".into())) && claimed.facts.iter().all(|(label, _)| *label != "Cost"));
}

#[test]
fn whoever_comes_second_is_told_who_was_first_and_an_edit_lends_the_original_nothing() {
    let scene = Scene::new();
    let key = scene.propose("Hello", "0");
    assert_eq!(scene.card(&key).status.too_late_for(Reject), None);
    let edited = json!({"from": "a@example.org", "to": ["c@example.org"], "subject": "Hello", "body": "Hello"});
    let decision = Decision::on(key.clone());
    scene.gate.grant_edited(&scene.alice, &decision, &Email::default(), &Payload::new(&edited).unwrap()).unwrap();
    let status = scene.card(&key).status;
    assert_eq!((status.label, status.tone), ("Replaced by an edit", Tone::Over));
    assert!(status.too_late_for(Approve).unwrap().contains("already replaced with an edit by alice (cli)"));
}

#[test]
fn an_allowed_action_says_what_it_waits_for_and_is_stuck_until_its_outcome_is_known() {
    let scene = Scene::new();
    let key = scene.propose("Hello", "0");
    let stuck = || stuck(&scene.gate, &scene.gate.open_actions().unwrap()).unwrap().len();
    scene.grant(&key);
    assert!(
        scene.card(&key).facts.iter().any(|(label, what)| *label == "Waits for" && what.contains("approval serve"))
    );
    assert_eq!(stuck(), 0);
    scene.gate.start(Attempt::new(scene.bot.clone(), key.clone()), &Email::default()).unwrap();
    scene.gate.finish(&scene.bot, &key, "email", &Outcome::Unknown {}).unwrap();
    assert_eq!(stuck(), 1);
    scene.gate.reconcile(&scene.alice, &key, approval_core::Settlement::Executed, "it arrived").unwrap();
    assert_eq!(stuck(), 0);
}
