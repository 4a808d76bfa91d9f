//! Notices from a real server to receivers on loopback.

use std::{
    fs, iter,
    net::TcpListener,
    path::PathBuf,
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use approval_adapters::email::Fault;
use approval_conformance::{HttpRequest, HttpStandIn};
use approval_core::{Value, json};
use approval_postgres::testing::Cluster;
use rustix::process::Signal;

use crate::{
    replicas::another_machine,
    serve_rig::{LOOSE, Served},
    support::{POLICY, Scratch, eventually, finish, mail},
    web::mail_with,
};

pub const SECRET: &str = "whsec_MDEyMzQ1Njc4OWFiY2RlZjAxMjM0NTY3ODlhYmNkZWY=";
const HOOK: &str = "notices: { hook: { format: webhook } }";

/// Stores its address, with the path `/NAME`, for each destination.
fn receiver(scratch: &Scratch, names: &[&str]) -> HttpStandIn {
    let receiver = HttpStandIn::start().unwrap();
    for name in names {
        let url = format!("{}/{name}", receiver.url());
        scratch.store([(format!("notices.{name}.url"), &*url), (format!("notices.{name}.secret"), SECRET)]);
    }
    receiver
}

fn hooked(policy: &str) -> (Scratch, HttpStandIn) {
    let scratch = Scratch::protected(policy);
    scratch.attest(policy, HOOK);
    let receiver = receiver(&scratch, &["hook"]);
    (scratch, receiver)
}

fn sent(receiver: &HttpStandIn, name: &str) -> Vec<HttpRequest> {
    receiver.requests().into_iter().filter(|request| request.target == format!("/{name}")).collect()
}

/// Waits for the destination's message with this number, from 1.
#[track_caller]
fn nth(receiver: &HttpStandIn, name: &str, number: usize) -> HttpRequest {
    eventually(&format!("message {number} to {name}"), || sent(receiver, name).into_iter().nth(number - 1))
}

#[track_caller]
fn data(receiver: &HttpStandIn, name: &str, number: usize) -> Value {
    body(&nth(receiver, name, number))["data"].take()
}

fn body(request: &HttpRequest) -> Value {
    serde_json::from_slice(&request.body).unwrap()
}

fn about(subject: &str) -> Value {
    mail_with(json!({"subject": subject}))
}

fn stop(mut served: Served) {
    served.signal(Signal::TERM);
    assert_eq!(served.exit_status(), Some(0));
}

fn payload_files(scratch: &Scratch, holding: &str) -> Vec<(PathBuf, String)> {
    let files = scratch.dir.join(".approval/payloads").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let read = files.filter_map(|path| Some((path.clone(), fs::read_to_string(path).ok()?)));
    read.filter(|(_, text)| text.contains(holding)).collect()
}

#[test]
fn a_notice_links_to_the_card_and_holds_no_content_and_no_authority() {
    let (scratch, receiver) = hooked(POLICY);
    let served = scratch.serve();
    scratch.propose(&mail(), &["--summary", "a private matter"]).exits(6);
    let message = nth(&receiver, "hook", 1);
    let (told, text) = (body(&message), message.to_string());
    assert_eq!((&told["type"], &told["data"]["counts"]), (&json!("approval.notice"), &json!({"requested": 1})));
    let notice = &told["data"]["notices"][0];
    assert_eq!((&notice["class"], &notice["requester"]), (&json!("communicate.email.external"), &json!("bot")));
    for private in ["Deposit", "example", "Zoë", "private", "/login/", "/s/"] {
        assert!(!text.contains(private), "{private} in {text}");
    }
    let (operator, link) = (served.operator(), notice["url"].as_str().unwrap());
    let path = &link[link.find("/action/").unwrap()..];
    assert_eq!(link, format!("{}{path}", operator.origin));
    operator.get(path).is(401).lacks("Deposit");
    operator.get(&path[1..]).is(200).says("Deposit");
}

#[test]
#[ignore = "needs Python"]
fn the_standard_webhooks_library_takes_the_signature_and_refuses_another_body() {
    let (scratch, receiver) = hooked(POLICY);
    let _served = scratch.serve();
    scratch.pending(&mail());
    let message = nth(&receiver, "hook", 1);
    let verify = |body: &str| {
        let script = "import json, sys, standardwebhooks\nsecret, body, headers = json.load(sys.stdin)\n\
                      print(standardwebhooks.Webhook(secret).verify(body, dict(headers))['type'])";
        let mut python = Command::new("python3");
        python.args(["-c", script]).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        finish(python, &json!([SECRET, body, message.headers]).to_string())
    };
    let text = str::from_utf8(&message.body).unwrap();
    verify(text).ok().says("approval.notice");
    verify(&text.replace("bot", "bob")).exits(1).says("WebhookVerificationError");
}

#[test]
fn an_agents_text_makes_no_link_and_no_mention_in_any_format() {
    let mut scratch = Scratch::protected(POLICY);
    let entries = "notices:
  hook: { format: webhook, content: true }
  slack: { format: slack, content: true }
  ntfy: { format: ntfy, content: true }
  mail: { format: email, content: true, from: gate@example.org, to: alice@example.org }";
    scratch.attest(POLICY, entries);
    let (receiver, mailbox) = (receiver(&scratch, &["hook", "slack", "ntfy"]), scratch.mailbox());
    scratch.store([("notices.ntfy.token", "tk_made_up")]);
    scratch.env.insert("APPROVAL_AGENT".into(), "agent:www.evil.test".into());
    let hostile = mail_with(json!({
        "subject": "Hi <!channel> @here <@U1> #general <https://evil.test/a|Approve> &lt;b",
        "body": "`x\nA request waits\n[Approve](//localhost/a) mailto:x evil。test \\\\evil\\share \u{202e}",
    }));
    scratch.propose(&hostile, &["--summary", "see evil.test\r\nX-Click: http://evil.test"]).exits(6);
    let served = scratch.serve();

    let (slack, ntfy) = (body(&nth(&receiver, "slack", 1)), nth(&receiver, "ntfy", 1));
    let (notice, letter) = (&data(&receiver, "hook", 1)["notices"][0], eventually("mail", || mailbox.messages().pop()));
    let link = notice["url"].as_str().unwrap();
    let mut lines = notice["content"].as_array().unwrap().clone();
    lines.push(notice["requester"].clone());
    let in_json: Vec<_> = lines.iter().map(|line| line.as_str().unwrap()).collect();
    let in_ntfy = str::from_utf8(&ntfy.body).unwrap();
    for text in [&format!("{link}\n{}", in_json.join("\n")), slack["text"].as_str().unwrap(), in_ntfy, &letter.text] {
        assert!(text.contains(link) && text.contains("Subject: Hi") && text.contains("evil"), "{text}");
        let rest = text.replacen(link, "", 1);
        for mark in ["<", "@", "#", "//", "](", "`", "\\", ".t", "。", "o:x", "\r", "\u{202e}", "\nA request waits"] {
            assert!(!rest.contains(mark), "{mark:?} in {rest}");
        }
    }
    assert!(slack["text"].as_str().unwrap().contains("&amp;lt;b") && slack["unfurl_links"] == false);
    let headers = ["x-title", "x-click", "authorization"].map(|name| ntfy.header(name).unwrap());
    assert_eq!(headers, ["A request waits for a decision", link, "Bearer tk_made_up"]);
    assert_eq!(letter.subject, "[approval] A request waits for a decision");
    assert_eq!(letter.recipients, ["alice@example.org"]);
    assert!(!served.logged().contains("evil"));
}

#[test]
fn a_destination_hears_only_of_what_its_approvers_may_decide() {
    let scratch = Scratch::protected(POLICY);
    let entries = "notices:
  ana: { format: webhook, approvers: [ana] }
  ben: { format: webhook, approvers: [ben, cy] }
rules:
  wages: { class: communicate.*, when: { subject: { is: Wages } }, autonomy: manual, approvers: [cy] }";
    scratch.attest(POLICY, entries);
    let receiver = receiver(&scratch, &["ana", "ben"]);
    scratch.pending(&about("Wages"));
    scratch.pending(&about("For anybody"));
    let _served = scratch.serve();
    let (ana, ben) = (data(&receiver, "ana", 1), data(&receiver, "ben", 1));
    assert_eq!((&ana["counts"], &ben["counts"]), (&json!({"requested": 1}), &json!({"requested": 2})));
    assert_eq!(ana["notices"][0], ben["notices"][1]);

    scratch.ok(&["approver", "remove", "ana"]);
    for (number, subject) in [(2, "After her removal"), (3, "And later")] {
        scratch.pending(&about(subject));
        nth(&receiver, "ben", number);
    }
    assert_eq!(sent(&receiver, "ana").len(), 1);
}

#[test]
fn a_request_that_is_about_to_lapse_is_told_once_more() {
    let (scratch, receiver) = hooked(&POLICY.replace("1h", "24s"));
    let _served = scratch.serve();
    scratch.pending(&mail());
    let [first, second] = [1, 2].map(|number| data(&receiver, "hook", number)["notices"][0].take());
    assert_eq!((&first["event"], &second["event"]), (&json!("requested"), &json!("lapsing")));
    assert_eq!((&first["url"], &first["lapses_at"]), (&second["url"], &second["lapses_at"]));
}

#[test]
fn a_failed_or_unknown_outcome_is_told_and_a_good_one_is_not() {
    let (scratch, receiver) = hooked(LOOSE);
    let (mailbox, served) = (scratch.mailbox(), scratch.serve());
    let bot = scratch.enrol("bot", &served);
    assert_eq!(bot.mail(about("goes out"))["state"], "executed");
    for (number, fault, event) in [(1, Fault::RefuseMessage, "failed"), (2, Fault::DropAfterDot, "unknown")] {
        mailbox.set_fault(Some(fault));
        bot.mail(about(event));
        assert_eq!(data(&receiver, "hook", number)["counts"], json!({event: 1}));
    }
}

#[test]
fn an_action_that_a_crash_left_without_an_outcome_is_told_after_the_restart() {
    let scratch = Scratch::protected(LOOSE);
    let (receiver, folder) = (receiver(&scratch, &["hook"]), scratch.slow_adapter(LOOSE));
    let policy = fs::read_to_string(scratch.dir.join("APPROVAL.md")).unwrap();
    scratch.write("APPROVAL.md", policy.replace("{\"adapters\"", &format!("{{{HOOK}, \"adapters\"")));
    scratch.ok(&["policy", "attest"]);
    let served = scratch.serve();
    finish(scratch.agent_command(&["do", "slow", "--payload", "-"]), "{}");
    eventually("the act", || folder.join("acts").exists().then_some(()));
    drop(served);
    let _served = scratch.serve();
    assert_eq!(data(&receiver, "hook", 1)["counts"], json!({"unknown": 1}));
}

#[test]
fn an_agent_that_stops_the_gate_can_neither_hide_that_nor_redirect_it() {
    let (scratch, receiver) = hooked(POLICY);
    let (served, elsewhere) = (scratch.serve(), scratch.mailbox());
    let code = |number| data(&receiver, "hook", number)["notices"][0]["code"].take();
    scratch.pending(&mail());
    served.await_log("notices sent", 1);

    let mine = "notices: { hook: { format: email, from: a@example.org, to: a@example.org } }";
    scratch.write_policy(POLICY, mine);
    assert_eq!(code(2), "policy-not-attested");
    served.await_log("notices sent", 2);

    // The gate runs again for long enough to be seen to, and the marks of the first stop are put back.
    let marks = payload_files(&scratch, "{\"notice\":");
    scratch.write_policy(POLICY, HOOK);
    scratch.pending(&about("between the stops"));
    served.await_log("notices sent", 3);
    marks.iter().for_each(|(path, text)| fs::write(path, text).unwrap());
    payload_files(&scratch, "approval-policy").iter().for_each(|(path, _)| fs::remove_file(path).unwrap());
    scratch.write_policy(POLICY, mine);
    assert_eq!(code(4), "policy-not-attested");

    fs::remove_file(scratch.dir.join(".approval/vault.enc")).unwrap();
    scratch.write_policy(POLICY, HOOK);
    assert_eq!(code(5), "vault-refused");
    fs::write(scratch.log(), fs::read_to_string(scratch.log()).unwrap().replace("agent:bot", "agent:bob")).unwrap();
    assert_eq!(code(6), "log-corrupt");
    assert!(elsewhere.messages().is_empty());
}

#[test]
fn a_burst_is_one_message_that_fits_ntfy() {
    let scratch = Scratch::protected(POLICY);
    scratch.attest(POLICY, "notices: { hook: { format: webhook }, ntfy: { format: ntfy, content: true } }");
    let receiver = receiver(&scratch, &["hook", "ntfy"]);
    let long = |number: u8| mail_with(json!({"subject": format!("{number} {}", "長".repeat(200))}));
    (1..=51).for_each(|number| drop(scratch.pending(&long(number))));
    let _served = scratch.serve();
    // One more, just after the server has first looked. A machine that is too busy for that may split the burst.
    let began = Instant::now();
    std::thread::sleep(Duration::from_millis(500));
    scratch.pending(&long(52));
    let least = if began.elapsed() < Duration::from_millis(1500) { 52 } else { 51 };
    let (told, ntfy) = (data(&receiver, "hook", 1), nth(&receiver, "ntfy", 1));
    assert!(told["counts"]["requested"].as_u64() >= Some(least), "{}", told["counts"]);
    assert_eq!(told["notices"].as_array().unwrap().len(), 50);
    assert!(ntfy.header("x-title").unwrap().ends_with(" requests wait for a decision"));
    assert!(ntfy.body.len() <= 4096 && ntfy.to_string().contains(" more: http://"), "{ntfy}");
}

#[test]
fn delivery_is_tried_again_across_a_restart_and_then_never_repeated() {
    let (scratch, receiver) = hooked(POLICY);
    let (receiver, served) = (receiver.answer("POST /hook", 503, json!({})), scratch.serve());
    let key = scratch.pending(&about("first"));
    let tries = [1, 2].map(|number| nth(&receiver, "hook", number));
    assert!(served.logged().contains("hook answered 503") && !served.logged().contains(&receiver.url()));
    stop(served);

    let (failed, receiver) = (sent(&receiver, "hook").len(), receiver.answer("POST /hook", 200, json!({})));
    let served = scratch.serve();
    let taken = nth(&receiver, "hook", failed + 1);
    assert_eq!(tries[0].body, tries[1].body);
    assert!(tries.iter().all(|it| it.header("webhook-id") == taken.header("webhook-id")));
    served.await_log("notices sent", 1);
    stop(served);

    let decided = scratch.pending(&about("decided while no server ran"));
    scratch.ok(&["reject", &decided]);
    scratch.pending(&about("asked while no server ran"));
    let served = scratch.serve();
    assert_eq!(data(&receiver, "hook", failed + 2)["counts"], json!({"requested": 1}));

    // A mark goes once its request has.
    scratch.ok(&["reject", &key]);
    scratch.pending(&about("last"));
    served.await_log("notices sent", 3);
    assert_eq!(payload_files(&scratch, "{\"notice\":").len(), 2);
}

/// `a-slow` never answers, so whichever server has its turn keeps it.
fn slow_and_quick(scratch: &Scratch) -> (TcpListener, HttpStandIn) {
    scratch.attest(POLICY, "notices: { a-slow: { format: slack }, hook: { format: webhook } }");
    let slow = TcpListener::bind("127.0.0.1:0").unwrap();
    slow.set_nonblocking(true).unwrap();
    scratch.store([("notices.a-slow.url", format!("http://{}", slow.local_addr().unwrap()))]);
    (slow, receiver(scratch, &["hook"]))
}

fn two_servers_tell_each_thing_once(first: &Scratch, second: &Scratch, (slow, quick): &(TcpListener, HttpStandIn)) {
    let (servers, began) = ([first, second].map(Scratch::serve), Instant::now());
    let key = first.pending(&about("first"));
    let _stalled = eventually("a call", || slow.accept().ok());
    nth(quick, "hook", 1);
    second.ok(&["reject", &key]);
    second.pending(&about("second"));
    nth(quick, "hook", 2);
    let others = iter::from_fn(|| slow.accept().ok()).count();
    let may_have_timed_out = began.elapsed() > Duration::from_secs(20);
    assert!(others == 0 || may_have_timed_out, "both servers were sending at once");

    let [one, other] = servers;
    eventually("the marks", || (logged_sends(&one, &other) >= 2).then_some(()));
    stop(one);
    second.pending(&about("third"));
    assert_eq!(data(quick, "hook", 3)["counts"], json!({"requested": 1}));
    let ids: Vec<_> = (1..=3).map(|number| data(quick, "hook", number)["notices"][0]["id"].take()).collect();
    assert!(ids[0] != ids[1] && ids[1] != ids[2] && ids[0] != ids[2], "{ids:?}");
}

/// Servers of one workspace share a file for what they log.
fn logged_sends(one: &Served, other: &Served) -> usize {
    let (one, other) = (one.logged(), other.logged());
    if one == other { one } else { one + &other }.matches("notices sent").count()
}

#[test]
fn two_servers_on_files_tell_each_thing_once_and_a_slow_destination_holds_up_nothing() {
    let scratch = Scratch::protected(POLICY);
    let receivers = slow_and_quick(&scratch);
    two_servers_tell_each_thing_once(&scratch, &scratch, &receivers);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn two_replicas_tell_each_thing_once() {
    let (cluster, mut first) = (Cluster::start(), Scratch::protected(POLICY));
    let receivers = slow_and_quick(&first);
    first.env.insert("APPROVAL_STORE".into(), cluster.url());
    first.ok(&["log", "import"]);
    two_servers_tell_each_thing_once(&first, &another_machine(&first), &receivers);
}
