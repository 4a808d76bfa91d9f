use approval_adapters::Email;
use approval_core::{Attempt, Code, Outcome, OwnerKey, Refusal};
use approval_workspace::Need;

use crate::scratch::{Scratch, alice, bot};

fn commands(scratch: &Scratch) -> Vec<String> {
    scratch.workspace.health().unwrap().needs.into_iter().map(|need| need.command).collect()
}

#[test]
fn each_step_to_a_policy_in_force_is_named() {
    let scratch = Scratch::empty();
    assert_eq!(commands(&scratch), ["approval init"]);
    scratch.write_policy("defaults: { autonomy: reckless }");
    assert_eq!(commands(&scratch), ["correct it, then: approval policy attest"]);
    scratch.write_policy("defaults: { autonomy: manual }");
    assert_eq!(commands(&scratch), ["approval policy attest"]);
    assert!(!scratch.workspace.health().unwrap().is_healthy());
    scratch.workspace.gate.attest(&alice()).unwrap();
    assert!(commands(&scratch).is_empty());
}

#[test]
fn a_request_that_waits_is_work_and_nothing_wrong() {
    let scratch = Scratch::attested();
    scratch.propose("k");
    let health = scratch.workspace.health().unwrap();
    assert_eq!((health.is_healthy(), health.pending), (true, 1));
    assert_eq!(commands(&scratch), ["approval inbox"]);
}

#[test]
fn an_unknown_outcome_is_wrong_and_its_command_quotes_the_key() {
    let scratch = Scratch::attested();
    let (key, gate) = (scratch.granted("a;b"), &scratch.workspace.gate);
    gate.start(Attempt::new(bot(), key.clone()), &Email::default()).unwrap();
    gate.finish(&bot(), &key, "email", &Outcome::Unknown {}).unwrap();
    let health = scratch.workspace.health().unwrap();
    assert!(!health.is_healthy());
    assert!(health.needs[0].command.starts_with("approval execution reconcile 'a;b' "), "{:?}", health.needs);
    assert_eq!(health.needs[0].action.as_ref().unwrap().key, key);
}

#[test]
fn a_torn_log_stops_the_gate_and_has_a_repair() {
    let scratch = Scratch::attested();
    scratch.tear_the_log();
    assert_eq!(Need::stopped(&scratch.reopened().health().err().unwrap()).command, "approval log repair");
}

#[test]
fn an_action_that_an_outage_holds_up_is_named_with_its_cause() {
    let scratch = Scratch::attested();
    let outage = Refusal::new(Code::AdapterPrecheckRefused, "the relay is down");
    scratch.workspace.gate.record_obstacle(&bot(), &scratch.granted("k"), &outage).unwrap();
    let health = scratch.workspace.health().unwrap();
    assert!(
        health.needs[0].message.starts_with("k is allowed, and held up (adapter-precheck-refused: the relay is down)")
    );
    assert_eq!(commands(&scratch), ["approval doctor --probe"]);
    assert!(!health.is_healthy());
}

#[test]
fn a_failure_needs_a_human_until_it_is_retried() {
    let scratch = Scratch::attested();
    let (key, gate) = (scratch.granted("k"), &scratch.workspace.gate);
    gate.start(Attempt::new(bot(), key.clone()), &Email::default()).unwrap();
    gate.finish(&bot(), &key, "email", &Outcome::Failed { exit_code: 1 }).unwrap();
    let need = || Need::of(gate, &gate.action(&key).unwrap()).unwrap().map(|need| (need.command, need.wrong));
    assert_eq!(need(), Some(("approval retry k".into(), false)));
    gate.retry(&alice(), &key).unwrap();
    assert_eq!(need(), None);
}

#[test]
fn what_a_fast_clock_left_behind_is_named_with_the_way_out() {
    let (mut scratch, owner) = (Scratch::empty(), OwnerKey::generate().unwrap());
    scratch.workspace.gate = scratch.workspace.gate.with_owner_key(owner.clone());
    scratch.write_policy("defaults: { autonomy: manual }\nbudgets: { global: { daily_actions: 5 } }");
    scratch.workspace.gate.attest(&alice()).unwrap();
    scratch.with_a_fast_clock(&owner, |scratch| scratch.granted("k"));
    let needs = scratch.workspace.health().unwrap().needs;
    assert!(needs[0].command.ends_with("approval log repair --accept-clock"), "{needs:?}");
    assert!(needs[1].wrong && needs[1].message.contains("suspended"), "{needs:?}");
    scratch.workspace.gate.accept_clock(&alice()).unwrap();
    assert!(!commands(&scratch).concat().contains("--accept-clock"));
}

#[test]
fn a_protected_workspace_that_has_lost_its_vault_or_its_log_is_told_so() {
    let scratch = Scratch::attested();
    let unlocked = scratch.workspace.protect(&approval_core::Secret::new("a long passphrase"), None, None).unwrap();
    unlocked.gate.attest(&alice()).unwrap();
    let advice = || scratch.reopened().health().unwrap().needs.remove(0).message;
    std::fs::remove_file(&scratch.workspace.paths.vault).unwrap();
    assert!(advice().contains("is missing"));
    std::fs::remove_file(&scratch.workspace.paths.log).unwrap();
    assert!(advice().contains("set APPROVAL_STORE"));
}
