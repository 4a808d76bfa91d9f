//! Setting notices up, and the terminal's bell.

use std::fs;

use approval_conformance::HttpStandIn;
use approval_core::{Value, json};

use crate::{
    notices::SECRET,
    support::{Output, POLICY, Scratch, eventually, finish, mail},
    terminal::Terminal,
    web::mail_with,
};

fn webhook(scratch: &Scratch, flags: &[&str], stdin: Value) -> Output {
    finish(scratch.command(&[&["setup", "channel", "webhook", "--json"], flags].concat()), &stdin.to_string())
}

fn policy(scratch: &Scratch) -> String {
    fs::read_to_string(scratch.dir.join("APPROVAL.md")).unwrap()
}

#[test]
fn a_script_sets_up_a_webhook_that_a_running_server_takes_up() {
    let (scratch, receiver) = (Scratch::protected(POLICY), HttpStandIn::start().unwrap());
    let (_served, url) = (scratch.serve(), format!("{}/in?sig=a%2Fb", receiver.url()));
    let made = webhook(&scratch, &["ops", "--approver", "alice"], json!({"notices.ops.url": url})).ok().json();
    assert!(made["secret"].as_str().unwrap().starts_with("whsec_"), "{made}");
    assert!(policy(&scratch).contains("notices:\n  ops:\n    format: webhook\n    approvers: [alice]\n```"));
    assert!(receiver.requests()[0].to_string().contains("approval.test"));

    scratch.pending(&mail());
    let notice = eventually("a notice", || receiver.requests().into_iter().nth(1));
    assert!(notice.target == "/in?sig=a%2Fb" && notice.to_string().contains("approval.notice"), "{notice}");

    let again = webhook(&scratch, &["ops", "--approver", "alice", "--content"], json!({})).ok().json();
    let change = &again["changes"][0];
    assert_eq!((&change["key"], &change["effect"]), (&json!("notices.ops.content"), &json!("loosens")));
    let own = webhook(&scratch, &[], json!({"notices.webhook.url": url, "notices.webhook.secret": SECRET})).ok().json();
    assert!(again["secret"].is_null() && own["secret"].is_null());
}

#[test]
fn a_destination_that_does_not_work_is_neither_stored_nor_applied() {
    let scratch = Scratch::protected(POLICY);
    let receiver = HttpStandIn::start().unwrap().answer("POST /T0KEN", 404, json!({}));
    let (before, url) = (policy(&scratch), format!("{}/T0KEN", receiver.url()));
    for (stdin, says) in [
        (json!({"notices.ops.url": url}), "ops answered 404"),
        (json!({"notices.ops.url": url.replace("//", "//me:T0KEN@")}), "no login"),
        (json!({"notices.ops.url": url, "notices.ops.secret": "whsec_c2hvcnQ="}), "24 bytes"),
        (json!({}), "notices.ops.url must be given"),
    ] {
        let refused = webhook(&scratch, &["ops"], stdin).says(says);
        assert!(refused.status != 0 && !refused.text().contains("T0KEN"), "{refused:?}");
    }
    webhook(&scratch, &["Not a name"], json!({})).refused("policy-invalid");
    webhook(&scratch, &["--as", "agent:bot"], json!({})).refused("actor-not-human");
    scratch.run(&["setup", "channel", "email", "--to", "a@example.org"]).exits(2).says("setup adapter email");
    assert_eq!((policy(&scratch), receiver.requests().len()), (before, 1));
    assert!(!scratch.ok(&["vault", "list"]).stdout.contains("notices"));
}

#[test]
fn a_person_sets_up_slack_and_mail_by_answering_questions() {
    let (scratch, receiver) = (Scratch::protected(POLICY), HttpStandIn::start().unwrap());
    let mut terminal = Terminal::open(scratch.command(&["setup", "channel", "webhook"]));
    terminal.answers("Format", "slack").answers("whom it belongs to", "").answers("quote an action", "");
    terminal.answers_unseen("incoming webhook:", &receiver.url()).sees("+   slack:").answers("[y/N]", "y").exits(0);
    assert!(receiver.requests()[0].to_string().contains(r#""text":"Test notice"#));

    let mailbox = scratch.mailbox();
    let mut terminal = Terminal::open(scratch.command(&["setup", "channel", "email"]));
    terminal.answers("get notices", "alice@example.org").answers("come from", "gate@example.org");
    terminal.answers("whom it belongs to", "alice").answers("quote an action", "y");
    terminal.sees("notices.email-alice.content").answers("[y/N]", "y").exits(0);
    scratch.ok(&["setup", "channel", "email", "--to", "ops@example.org"]);
    let senders: Vec<_> = mailbox.messages().into_iter().map(|it| format!("{} {}", it.sender, it.subject)).collect();
    assert_eq!(senders, ["gate@example.org [approval] Test notice", "ops@example.org [approval] Test notice"]);
    assert_eq!(policy(&scratch).matches("format: ").count(), 3);
}

#[test]
fn a_watching_inbox_rings_for_a_new_request_even_while_it_asks_about_another() {
    let scratch = Scratch::cooperative(POLICY);
    scratch.pending(&mail());
    let mut terminal = Terminal::open(scratch.command(&["inbox", "--watch"]));
    assert!(!terminal.sees("[q]uit?").screen().contains('\x07'));
    scratch.pending(&mail_with(json!({"subject": "Another"})));
    terminal.sees("\x07").types("q").exits(0);
}
