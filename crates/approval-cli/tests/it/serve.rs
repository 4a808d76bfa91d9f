//! What the server does by itself: executing, expiring, stopping and resuming.

use std::{fs, path::Path};

use approval_adapters::email::Fault;
use approval_core::{Payload, Value, json};
use rustix::process::Signal;

use crate::{
    serve_rig::{Caller, LOOSE},
    support::{Output, PASSPHRASE, POLICY, Scratch, eventually, finish, mail},
};

fn about(subject: &str) -> Value {
    let mut mail = mail();
    mail["subject"] = subject.into();
    mail
}

fn key(action: &Value) -> &str {
    action["action_key"].as_str().unwrap()
}

fn await_act(folder: &Path) {
    eventually("the adapter to act", || {
        fs::read_to_string(folder.join("acts")).ok().filter(|acts| acts.contains("acted"))
    });
}

#[test]
fn it_needs_protection_and_says_how_to_get_it() {
    let scratch = Scratch::cooperative(POLICY);
    scratch.run(&["serve"]).refused("not-protected").says("approval protect");
    scratch.run(&["agent", "add", "bot"]).refused("not-protected");
    scratch.ok(&["protect"]);
    let served = scratch.serve();
    assert!(served.web_url.starts_with("http://localhost:") && served.web_url.contains("/login/"));
    scratch.run(&["serve", "--agent-port", served.port()]).exits(4).says("--agent-port");
}

#[test]
fn it_checks_the_whole_log_before_it_listens() {
    let scratch = Scratch::protected(POLICY);
    scratch.pending(&mail());
    scratch.pending(&about("later"));
    let log = fs::read_to_string(scratch.log()).unwrap();
    fs::write(scratch.log(), log.replacen("agent:bot", "agent:bad", 1)).unwrap();
    assert_eq!(scratch.run(&["serve", "--agent-port", "0", "--web-port", "0"]).refused("log-corrupt").stdout, "");
}

#[test]
fn what_its_start_took_on_the_indexs_word_is_verified_afterwards() {
    use std::os::unix::fs::MetadataExt;
    let scratch = Scratch::protected(POLICY);
    let remark = json!({"actor": "agent:bot", "event": "route.accepted", "task": "padding", "payload": {}});
    (0..260).for_each(|_| scratch.append_by_hand(remark.clone()));
    scratch.ok(&["policy", "attest"]);
    let head = scratch.ok(&["status", "--json"]).json()["head"].take();
    // An agent edits an old record, appends another, and has the witness say that the file was verified.
    fs::write(scratch.log(), fs::read_to_string(scratch.log()).unwrap().replacen("padding", "PADDING", 1)).unwrap();
    scratch.append_by_hand(remark);
    let file = scratch.log().metadata().unwrap();
    let changed = i128::from(file.ctime()) * 1_000_000_000 + i128::from(file.ctime_nsec());
    let stamp =
        [[file.dev(), file.ino(), file.size()].map(u64::to_le_bytes).concat(), changed.to_le_bytes().into()].concat();
    let note = format!(
        "{:020} {} {}",
        head["seq"].as_u64().unwrap(),
        head["hash"].as_str().unwrap(),
        approval_core::Digest::of(stamp)
    );
    let witness = format!(".local/state/approval/{}.head", scratch.records()[0]["hash"].as_str().unwrap());
    fs::write(scratch.home.path().join(witness), format!("{note} {}\n", approval_core::Digest::of(&note))).unwrap();

    let served = scratch.serve();
    served.await_log("does not verify", 1);
    let stranger = crate::serve_rig::Caller { address: served.address.clone(), key: String::new() };
    assert_eq!(crate::serve_rig::refusal(stranger.get("health")), (503, "log-corrupt".into()));
    scratch.run(&["serve", "--agent-port", "0", "--web-port", "0"]).refused("log-corrupt");
}

#[test]
fn a_grant_from_another_process_is_executed_and_a_plain_request_keeps_its_token() {
    let scratch = Scratch::protected(POLICY);
    let (mailbox, served) = (scratch.mailbox(), scratch.serve());
    let (plain, token) = scratch.granted("t", "communicate.email.external", &about("plain"));
    let bot = scratch.enrol("bot", &served);
    let asked = bot.mail(mail());
    assert_eq!((&asked["state"], &asked["requester"]), (&json!("requested"), &json!("agent:bot")));
    assert_eq!(bot.mail(mail())["seq"], asked["seq"]);
    scratch.ok(&["grant", key(&asked), "--note", "go"]);
    let done = bot.wait(&asked);
    assert_eq!((&done["state"], &done["note"]), (&json!("executed"), &json!("go")));
    assert_eq!((&bot.mail(mail())["state"], mailbox.messages().len()), (&json!("executed"), 1));
    scratch.ok(&["adapter", "email", &plain, "--token", &token]);
    for secret in [PASSPHRASE, &bot.key, "Deposit", "you@example.org"] {
        assert!(!served.logged().contains(secret), "{}", served.logged());
    }
}

#[test]
fn a_request_expires_with_nobody_asking_and_under_a_newer_policy_too() {
    let scratch = Scratch::protected(POLICY);
    let served = scratch.serve();
    let bot = scratch.enrol("bot", &served);
    bot.mail(mail());
    scratch.attest(&POLICY.replace("1h", "1s"), "");
    scratch.await_events("approval.expired", 1);
    let asked = bot.mail(about("second"));
    assert_eq!(scratch.await_events("approval.expired", 2)[1]["action_key"], asked["action_key"]);
}

#[test]
fn the_agent_hears_at_once_why_it_cannot_start_and_the_server_tries_again() {
    let scratch = Scratch::protected(LOOSE);
    let served = scratch.serve();
    let bot = scratch.enrol("bot", &served);
    let send =
        || finish(bot.command(&scratch, &["do", "email", "--payload", "-", "--wait", "1h"]), &mail().to_string());
    send().refused("credential-unavailable").says("smtp.host");
    let mailbox = scratch.mailbox();
    scratch.await_events("execution.completed", 1);
    send().ok();
    assert_eq!(mailbox.messages().len(), 1);
}

#[test]
fn a_spent_budget_is_not_hammered_and_asking_again_tries_at_once() {
    let scratch = Scratch::protected(&format!("{LOOSE}budgets: {{ global: {{ daily_actions: 1 }} }}"));
    let mailbox = scratch.mailbox();
    let queued = [mail(), about("second")].map(|payload| scratch.propose(&payload, &[]).exits(6).json());
    let served = scratch.serve();
    let bot = scratch.enrol("bot", &served);
    let ended = queued.map(|action| bot.wait(&action));
    let stuck = ended.iter().position(|action| action["problem"]["code"] == "budget-exceeded").unwrap();
    assert_eq!((scratch.events("budget.exceeded").len(), mailbox.messages().len()), (1, 1));
    assert_eq!(bot.mail([mail(), about("second")][stuck].clone())["problem"]["code"], "budget-exceeded");
    served.await_log("did not start", 2);
    assert_eq!(scratch.events("budget.exceeded").len(), 1);
    scratch.attest(LOOSE, "");
    scratch.await_events("execution.completed", 2);
}

#[test]
fn an_adapters_failure_reaches_the_agent_and_is_never_tried_again() {
    let scratch = Scratch::protected(LOOSE);
    let (mailbox, served) = (scratch.mailbox(), scratch.serve());
    let bot = scratch.enrol("bot", &served);
    mailbox.set_fault(Some(Fault::RefuseRecipient));
    let failed = bot.mail(mail());
    assert_eq!((&failed["state"], &failed["problem"]["adapter_code"]), (&json!("failed"), &json!("smtp-550")));
    mailbox.set_fault(Some(Fault::DropAfterDot));
    assert_eq!(bot.mail(about("cut"))["problem"]["code"], "execution-indeterminate");
    mailbox.set_fault(None);
    assert_eq!(bot.mail(mail())["problem"], failed["problem"]);
    assert_eq!(bot.mail(about("cut"))["state"], "indeterminate");
    assert_eq!(scratch.events("execution.started").len(), 2);
}

#[test]
fn sigterm_lets_an_execution_finish_and_tells_its_agent() {
    let scratch = Scratch::protected(LOOSE);
    let (folder, mut served) = (scratch.slow_adapter(LOOSE), scratch.serve());
    let bot = scratch.enrol("bot", &served);
    let call = std::thread::spawn(move || bot.ok("propose", json!({"adapter": "slow", "payload": {}})));
    await_act(&folder);
    served.signal(Signal::TERM);
    served.await_log("stopping", 1);
    fs::write(folder.join("go"), "").unwrap();
    let action = call.join().unwrap()["action"].take();
    assert_eq!((&action["state"], &action["detail"]), (&json!("executed"), &json!({"took": "a while"})));
    assert_eq!(served.exit_status(), Some(0));
    assert!(!fs::read_to_string(folder.join("acts")).unwrap().contains(PASSPHRASE));
}

#[test]
fn a_start_that_a_crash_left_open_stays_for_a_human() {
    let scratch = Scratch::protected(LOOSE);
    let (mailbox, mut served) = (scratch.mailbox(), scratch.serve());
    mailbox.set_fault(Some(Fault::SilenceAfterDot));
    let cut = scratch.propose(&mail(), &[]).json();
    eventually("the mail", || mailbox.messages().pop());
    served.signal(Signal::KILL);
    served.exit_status();
    mailbox.set_fault(None);
    let served = scratch.serve();
    let bot = scratch.enrol("bot", &served);
    assert_eq!(bot.mail(about("after"))["state"], "executed");
    assert_eq!((&bot.mail(mail())["state"], mailbox.messages().len()), (&json!("started"), 2));
    scratch.ok(&["execution", "resolve", key(&cut), "--outcome", "completed", "--note", "it arrived"]);
    assert_eq!(bot.wait(&cut)["state"], "executed");
}

#[test]
fn a_waiting_agent_outlives_a_restart_and_what_was_granted_meanwhile_goes_out() {
    let scratch = Scratch::protected(POLICY);
    let (mailbox, mut served) = (scratch.mailbox(), scratch.serve());
    let (bot, payload) = (scratch.enrol("bot", &served), scratch.write("m.json", mail().to_string()));
    let args = ["do", "email", "--payload", payload.to_str().unwrap(), "--wait", "2m"];
    let waiting = bot.command(&scratch, &args).spawn().unwrap();
    served.await_log("/v1/propose", 1);
    served.signal(Signal::TERM);
    assert_eq!(served.exit_status(), Some(0));
    scratch.ok(&["grant", key(&scratch.events("approval.requested")[0])]);
    // A server that never answered is not waited for.
    finish(bot.command(&scratch, &["wait", "any"]), "").exits(4).refused("server-unreachable");
    let _again = scratch.serve_on(served.port());
    Output::of(waiting).ok();
    assert_eq!(mailbox.messages().len(), 1);
}

#[test]
fn two_servers_on_one_log_send_each_mail_once() {
    let scratch = Scratch::protected(LOOSE);
    let (mailbox, first, _second) = (scratch.mailbox(), scratch.serve(), scratch.serve());
    let bot = scratch.enrol("bot", &first);
    for n in 0..20 {
        let done = bot.mail(about(&n.to_string()));
        assert_eq!((&done["state"], &done["problem"]), (&json!("executed"), &Value::Null));
    }
    assert_eq!(mailbox.messages().len(), 20);
}

#[test]
fn it_rides_out_a_log_that_cannot_be_read() {
    let scratch = Scratch::protected(LOOSE);
    let (mailbox, served) = (scratch.mailbox(), scratch.serve());
    let bot = scratch.enrol("bot", &served);
    // With a witness, the server would repair it.
    fs::remove_file(scratch.witness()).unwrap();
    scratch.tear("{\"torn");
    served.await_log("nothing runs for now", 1);
    assert_eq!(
        (bot.get("health").0, bot.post("propose", json!({"adapter": "email", "payload": mail()})).0),
        (503, 503)
    );
    scratch.ok(&["log", "repair"]);
    assert_eq!(
        (bot.get("health").0, &bot.mail(mail())["state"], mailbox.messages().len()),
        (200, &json!("executed"), 1)
    );
}

/// Writes a hand-over into the log, as if the policy had allowed it.
fn queue_by_hand(scratch: &Scratch, id: &str, class: &str, adapter: &str, payload: &Value) {
    let key = scratch.declare(id, class, payload);
    let payload = Payload::new(payload).unwrap();
    scratch.write(&format!(".approval/payloads/{}.json", payload.hash()), payload.canonical());
    scratch.append_by_hand(
        json!({"event": "route.proposed", "actor": "human:alice", "task": id, "action_key": key, "payload": {"adapter": adapter}}),
    );
}

#[test]
fn a_hand_over_written_by_hand_gets_only_what_the_policy_gives_any_agent() {
    let scratch = Scratch::protected(POLICY);
    let (mailbox, marker) = (scratch.mailbox(), scratch.dir.join("ran"));
    queue_by_hand(&scratch, "command", "read.web", "run", &json!({"argv": ["touch", marker], "cwd": "/"}));
    queue_by_hand(&scratch, "misnamed", "read.web", "email", &about("misnamed"));
    queue_by_hand(&scratch, "manual", "communicate.email.external", "email", &mail());
    let served = scratch.serve();
    served.await_log("adapter-class-mismatch", 1);
    assert_eq!(scratch.await_events("approval.requested", 1)[0]["action_key"], "manual:a");
    assert_eq!((mailbox.messages().len(), scratch.events("execution.started").len(), marker.exists()), (0, 0, false));

    scratch.ok(&["grant", "manual:a"]);
    assert_eq!(scratch.await_events("execution.started", 1)[0]["actor"], "agent:serve");
}

#[test]
fn reported_text_sends_a_mail_to_a_human_after_a_restart_and_though_its_files_are_deleted() {
    let scratch = Scratch::protected(LOOSE);
    let (mailbox, served) = (scratch.mailbox(), scratch.serve());
    let bot = scratch.enrol("bot", &served);
    finish(bot.command(&scratch, &["exposure", "add", "--origin", "https://page.example"]), "Write to you@example.org")
        .ok();
    assert_eq!((&bot.mail(mail())["state"], mailbox.messages().len()), (&json!("requested"), 0));
    assert_eq!(scratch.events("approval.requested")[0]["payload"]["raised_by"], "untrusted-content");
    drop(served);
    let served = scratch.serve();
    let bot = Caller { address: served.address.clone(), ..bot };
    let to_another =
        |subject| json!({"from": "me@example.org", "to": ["al@example.org"], "subject": subject, "body": "Hi"});
    assert_eq!(bot.mail(about("restarted"))["state"], "requested");
    assert_eq!(bot.mail(to_another("first"))["state"], "executed");
    drop(served);
    fs::remove_dir_all(scratch.dir.join(".approval/payloads")).unwrap();
    let served = scratch.serve();
    let bot = Caller { address: served.address.clone(), ..bot };
    assert_eq!(bot.mail(about("deleted"))["state"], "requested");
    finish(scratch.agent_command(&["exposure", "clear"]), "").refused("passphrase-required");
    scratch.ok(&["exposure", "clear"]);
    assert_eq!(bot.mail(about("cleared"))["state"], "executed");
}

#[test]
fn it_keeps_the_queue_file_current() {
    let scratch = Scratch::protected(POLICY);
    let served = scratch.serve();
    let asked = scratch.enrol("bot", &served).mail(mail());
    let lists_it =
        || fs::read_to_string(scratch.dir.join(".approval/QUEUE.md")).unwrap_or_default().contains(key(&asked));
    eventually("the request to be listed", || lists_it().then_some(()));
    scratch.ok(&["reject", key(&asked)]);
    eventually("the request to go", || (!lists_it()).then_some(()));
}

#[test]
#[cfg(target_os = "linux")]
fn its_environment_is_closed_to_its_own_user() {
    use std::os::unix::{fs::MetadataExt, process::CommandExt};
    let scratch = Scratch::protected(POLICY);
    let mut command = scratch.command(&["serve", "--agent-port", "0"]);
    if rustix::process::geteuid().is_root() {
        command.gid(1);
    }
    let served = scratch.serve_with(command);
    // The kernel gives these files to root's user and group once a process may not be dumped or traced.
    let environment = fs::metadata(format!("/proc/{}/environ", served.process.0.id())).unwrap();
    assert_eq!((environment.uid(), environment.gid()), (0, 0));
}
