use approval_adapters::Email;
use approval_core::{Attempt, Outcome};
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
