//! What humans are shown and offered when an action runs, fails or is left behind.

use approval_adapters::email::Fault;
use approval_core::json;
use rustix::process::Signal;

use crate::{
    support::{POLICY, Scratch, eventually, finish, mail},
    telegram_rig::{ALICE, BOB, Rig},
    terminal::Terminal,
    web_rig::{Page, Visitor},
};

fn first_in_history(visitor: &Visitor) -> Page {
    visitor.get(visitor.get("history").between(r#"class="open" href=""#, "\"")[0])
}

/// Has the granted mail refused by its relay.
fn fail_to_send(scratch: &Scratch) {
    finish(scratch.command(&["do", "email", "--payload", "-"]), &mail().to_string()).exits(1).says("smtp-550");
}

#[test]
fn an_execution_is_offered_for_settling_only_once_its_process_has_gone() {
    let scratch = Scratch::protected(POLICY);
    scratch.slow_adapter(POLICY);
    finish(scratch.agent_command(&["do", "slow", "--payload", "-", "--key", "k"]), "{}").exits(6);
    scratch.ok(&["grant", "k"]);
    let mut served = scratch.serve();
    let alice = served.operator();
    scratch.await_events("execution.started", 1);
    assert!(!scratch.ok(&["status"]).says("Running    k").text().contains("resolve"));
    assert!(!scratch.ok(&["show", "k"]).says("· running").text().contains("resolve"));
    assert_eq!(scratch.ok(&["show", "k", "--json"]).json()["running"], true);
    alice.get("history").says("Running").lacks("Settle it");
    alice.get("stuck").says("Nothing is stuck");
    first_in_history(&alice).says("Running").lacks("It did not happen");

    served.signal(Signal::KILL);
    served.exit_status();
    scratch.run(&["status"]).exits(1).says("its process has ended").says("approval execution resolve k ");
    scratch.ok(&["show", "k"]).says("Reference").says("approval execution resolve k ");
}

#[test]
fn a_failure_keeps_its_cause_and_a_human_retries_it_once() {
    let scratch = Scratch::protected(POLICY);
    let (mailbox, key) = (scratch.mailbox(), scratch.pending(&mail()));
    scratch.run(&["retry", &key]).refused("not-retryable");
    mailbox.set_fault(Some(Fault::RefuseRecipient));
    scratch.ok(&["grant", &key]);
    fail_to_send(&scratch);
    let shown = scratch.ok(&["show", &key, "--json"]).json();
    assert_eq!(shown["cause"]["adapter_code"], "smtp-550");
    scratch.ok(&["show", &key]).says("smtp-550: ").says(shown["reference"].as_str().unwrap());
    scratch.ok(&["status"]).says("smtp-550").says(&format!("approval retry {key}"));

    mailbox.set_fault(None);
    scratch.run(&["retry", &key, "--as", "agent:bot"]).refused("actor-not-human");
    let retry = scratch.ok(&["retry", &key, "--json"]).json();
    assert_eq!([&retry["retry_of"], &retry["state"]], [&json!(key), &json!("granted")]);
    scratch.run(&["retry", &key]).refused("not-retryable");
    assert_eq!(scratch.ok(&["show", &key, "--json"]).json()["retried_as"], retry["action_key"]);
    let _served = scratch.serve();
    scratch.await_events("execution.completed", 1);
    assert_eq!(mailbox.messages().len(), 1);
    scratch.ok(&["status"]).says("Nothing needs you");
}

#[test]
fn the_web_inbox_shows_why_a_mail_failed_and_tries_it_again() {
    let scratch = Scratch::protected(POLICY);
    let (mailbox, served) = (scratch.mailbox(), scratch.serve());
    mailbox.set_fault(Some(Fault::RefuseRecipient));
    scratch.ok(&["grant", &scratch.pending(&mail())]);
    scratch.await_events("execution.failed", 1);
    mailbox.set_fault(None);
    let alice = served.operator();
    let form = alice.get("stuck").says("smtp-550").says("Reference").says("Try again").form();
    alice.submit(&form, &[("verb", "retry")]).is(200);
    alice.submit(&form, &[("verb", "retry")]).is(409).says("not-retryable");
    scratch.await_events("execution.completed", 1);
    alice.get("stuck").says("Nothing is stuck");
    alice.get(&form.action).says("Failed, and tried again").says("Tried again by alice (web)");
    assert_eq!(mailbox.messages().len(), 1);
}

#[test]
fn the_chat_shows_why_a_mail_failed_and_tries_it_again() {
    let rig = Rig::new();
    let (mailbox, _serving) = (rig.scratch.mailbox(), rig.serve());
    mailbox.set_fault(Some(Fault::RefuseRecipient));
    let key = rig.propose(&mail(), None).key;
    rig.telegram.sees("Zoë");
    rig.scratch.ok(&["grant", key.as_str()]);
    fail_to_send(&rig.scratch);
    let failed = rig.telegram.sees("Cause: smtp-550");
    let press = |account| rig.telegram.press(account, &failed, failed.button("Try again").unwrap());
    assert!(press(BOB).starts_with("Not done"));
    assert_eq!(press(ALICE), "Approved again.");
    assert!(press(ALICE).contains("already retried"));
    assert!(rig.telegram.sees("Tried again: Approved").buttons.is_empty());
    assert_eq!(rig.scratch.events("approval.granted").len(), 2);
}

#[test]
fn status_names_a_mail_that_waits_for_its_relay() {
    let scratch = Scratch::protected(POLICY);
    scratch.mailbox();
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    scratch.store([("smtp.port", closed.to_string())]);
    let (served, key) = (scratch.serve(), scratch.pending(&mail()));
    scratch.ok(&["grant", &key]);
    let status = eventually("the outage", || Some(scratch.run(&["status"])).filter(|status| status.status == 1));
    status.says(&format!("{key} is allowed, and held up (smtp-"));
    let alice = served.operator();
    alice.submit(&alice.get("stuck").says("Held up").form(), &[("verb", "revoke")]).is(200);
    assert!(!scratch.ok(&["status"]).text().contains("held up"));
}

#[test]
fn a_human_frees_a_budget_that_was_used_in_the_future() {
    let scratch = Scratch::cooperative(&format!("{POLICY}budgets: {{ global: {{ daily_actions: 1 }} }}\n"));
    let accept = ["log", "repair", "--accept-clock"];
    scratch.ok(&accept).says("Nothing that counts");
    scratch.ok(&["grant", &scratch.pending(&mail())]);
    let mut ahead = scratch.events("approval.granted").remove(0);
    (ahead["ts"], ahead["action_key"]) = (json!("2999-01-01T00:00:00.000Z"), json!("other"));
    scratch.append_by_hand(ahead);
    let used = || scratch.run(&["status", "--json"]).json()["budgets"][0]["consumed"].clone();
    let before = used();
    scratch.run(&["status"]).exits(1).says("approval log repair --accept-clock");
    scratch.run(&[&accept[..], &["--as", "agent:bot"]].concat()).refused("actor-not-human");
    scratch.ok(&accept).says("now leave out");
    assert_ne!(used(), before);
    scratch.ok(&["status"]);
}

#[test]
fn a_signal_between_tries_leaves_a_certain_failure() {
    let scratch = Scratch::protected(POLICY);
    let mailbox = scratch.mailbox();
    mailbox.set_fault(Some(Fault::Answer(".", 451)));
    scratch.ok(&["grant", &scratch.pending(&mail())]);
    scratch.write("m.json", mail().to_string());
    let mut sending = scratch.command(&["do", "email", "--payload", "m.json", "--wait", "10m"]).spawn().unwrap();
    scratch.await_events("route.accepted", 1);
    rustix::process::kill_process(rustix::process::Pid::from_child(&sending), Signal::TERM).unwrap();
    assert!(!sending.wait().unwrap().success());
    assert_eq!(scratch.events("execution.failed")[0]["payload"]["adapter_code"], "smtp-451");
}

#[test]
fn the_terminal_inbox_stays_until_a_busy_relay_takes_the_mail() {
    let scratch = Scratch::protected(POLICY);
    let mailbox = scratch.mailbox();
    mailbox.set_fault(Some(Fault::Answer(".", 451)));
    scratch.pending(&mail());
    let mut inbox = Terminal::open(scratch.command(&["inbox"]));
    inbox.answers("[q]uit?", "a").sees("Still trying");
    mailbox.set_fault(None);
    inbox.sees("Carried out").exits(0);
    assert_eq!((mailbox.messages().len(), scratch.events("execution.started").len()), (1, 1));
}

#[test]
fn the_terminal_inbox_tells_every_failure_even_if_a_server_carries_it_out() {
    let scratch = Scratch::protected(POLICY);
    let (mailbox, _served) = (scratch.mailbox(), scratch.serve());
    mailbox.set_fault(Some(Fault::RefuseRecipient));
    let keys = ["one", "two", "three", "four"];
    for key in keys {
        scratch.propose(&crate::web::mail_with(json!({"subject": key})), &["--key", key]).exits(6);
    }
    let mut inbox = Terminal::open(scratch.command(&["inbox"]));
    for key in keys {
        inbox.answers("[q]uit?", "a").sees(&format!("Not done: {key}")).sees("550");
    }
    inbox.exits(0);
}
