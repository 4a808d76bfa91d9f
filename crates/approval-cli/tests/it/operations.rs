//! Watching a server, and what it gets over by itself.

use std::{
    fs,
    io::{self, Write},
    net::{TcpListener, TcpStream},
    process::{Command, Stdio},
    time::Duration,
};

use approval_conformance::HttpStandIn;
use approval_core::{ActionKey, Payload, Proposal, Secret, Value, json};
use approval_postgres::testing::Cluster;
use approval_workspace::Gateway;
use rustix::process::Signal;

use crate::{
    replicas::another_machine,
    serve_rig::{Caller, LOOSE, Served, refusal},
    support::{Output, POLICY, Scratch, eventually, finish, mail},
    web::mail_with,
};

fn probe(served: &Served, route: &str) -> (u16, String) {
    refusal(Caller { address: served.address.clone(), key: String::new() }.get(route))
}

fn fine() -> (u16, String) {
    (200, "none".into())
}

fn scrape(served: &Served) -> String {
    let address = served.metrics_url.as_ref().unwrap().strip_prefix("http://").unwrap().strip_suffix("/metrics");
    let mut stream = TcpStream::connect(address.unwrap()).unwrap();
    stream.write_all(b"GET /metrics HTTP/1.1\r\nHost: gate\r\nConnection: close\r\n\r\n").unwrap();
    io::read_to_string(stream).unwrap().split_once("\r\n\r\n").unwrap().1.into()
}

#[track_caller]
fn figure(text: &str, series: &str) -> f64 {
    let value = text.lines().find_map(|line| line.strip_prefix(&format!("approval_{series} ")));
    value.unwrap_or_else(|| panic!("no {series} in {text}")).parse().unwrap()
}

fn measured(scratch: &Scratch) -> Served {
    scratch.serve_with(scratch.command(&["serve", "--agent-port", "0", "--metrics-port", "0"]))
}

#[test]
fn it_is_healthy_and_not_ready_under_a_changed_policy_and_logs_that_in_json() {
    let scratch = Scratch::protected(POLICY);
    let served = scratch.serve_with(scratch.command(&["serve", "--agent-port", "0", "--log-format", "json"]));
    assert_eq!((probe(&served, "ready"), &served.metrics_url), (fine(), &None));
    scratch.write_policy(LOOSE, "");
    assert_eq!((probe(&served, "ready"), probe(&served, "health")), ((503, "policy-not-attested".into()), fine()));
    served.await_log("the gate has stopped", 1);
    scratch.ok(&["policy", "attest"]);
    assert_eq!(probe(&served, "ready"), fine());
    served.await_log("the gate is ready again", 1);
    let lines: Vec<Value> = served.logged().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let warnings: Vec<_> = lines.iter().filter(|line| line["level"] == "warn").collect();
    assert!(warnings.len() == 1 && warnings[0]["code"] == "policy-not-attested", "{warnings:?}");
    assert!(lines.iter().all(|line| line["time"].is_string() && line["message"].is_string()));
}

#[test]
#[cfg(target_os = "linux")]
fn a_log_that_cannot_grow_shows_in_readiness_and_in_status() {
    use rustix::process::{Pid, Resource, Rlimit, prlimit};
    let scratch = Scratch::protected(POLICY);
    let served = scratch.serve();
    let bot = scratch.enrol("bot", &served);
    let limit = |current| {
        prlimit(Some(Pid::from_child(&served.process.0)), Resource::Fsize, Rlimit { current, maximum: None }).unwrap()
    };
    limit(Some(scratch.log().metadata().unwrap().len()));
    let full = (503, "append-failed".to_owned());
    assert_eq!(refusal(bot.post("propose", json!({"adapter": "email", "payload": mail()}))), full);
    assert_eq!((probe(&served, "ready"), probe(&served, "health")), (full, fine()));
    limit(None);
    assert_eq!(probe(&served, "ready"), fine());

    let mut status = Command::new("sh");
    status.args(["-c", "ulimit -f 64 && exec \"$0\" status", env!("CARGO_BIN_EXE_approval")]);
    status.current_dir(&scratch.dir).env_clear().envs(&scratch.env).stdin(Stdio::piped()).stdout(Stdio::piped());
    finish(status, "").exits(1).says("cannot grow");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn replicas_share_reported_text_and_say_when_their_database_is_down() {
    let (cluster, mut scratch) = (Cluster::start(), Scratch::protected(LOOSE));
    let key = scratch.ok(&["agent", "add", "bot", "--json"]).json()["key"].as_str().unwrap().to_owned();
    scratch.env.insert("APPROVAL_STORE".into(), cluster.url());
    scratch.ok(&["log", "import"]);
    let machine = another_machine(&scratch);
    let (mut first, second) = (scratch.serve(), measured(&machine));
    let at = |served: &Served| Caller { address: served.address.clone(), key: key.clone() };
    at(&first).ok("expose", json!({"surface": "page", "origin": "a page", "text": "Write to you@example.org"}));
    assert_eq!(at(&second).mail(mail())["state"], "requested");

    cluster.stop();
    let down = (503, "store-unreachable".to_owned());
    assert_eq!([probe(&second, "health"), probe(&second, "ready")], [down.clone(), down]);
    assert_eq!(figure(&scrape(&second), "ready"), 0.0);
    // The store itself gives up much later, and says so.
    assert!(!second.logged().contains("nothing runs for now"), "{}", second.logged());
    second.await_log("the gate has stopped", 1);
    assert_eq!(probe(&first, "ready").0, 503);
    first.signal(Signal::TERM);
    assert_eq!(first.exit_status(), Some(0));
    assert!(!second.logged().contains("nothing runs for now"), "stopping waited for the store to give up");
    cluster.resume();
    eventually("readiness", || (probe(&second, "ready") == fine()).then_some(()));
}

/// The metrics of a server that has seen one of everything.
fn busy_metrics() -> String {
    let policy = format!("{POLICY}budgets: {{ global: {{ daily_actions: 9 }} }}");
    let (scratch, receiver) =
        (Scratch::protected(POLICY), HttpStandIn::start().unwrap().answer("POST /", 503, json!({})));
    scratch.attest(&policy, "notices: { team: { format: slack } }");
    scratch.store([("notices.team.url", format!("{}/", receiver.url()))]);
    let (_mailbox, served) = (scratch.mailbox(), measured(&scratch));
    let bot = scratch.enrol("bot", &served);
    let [sent, rejected, forged] = ["SECRET-1", "SECRET-2", "SECRET-3"].map(|key| {
        let payload = mail_with(json!({"subject": key}));
        bot.ok("propose", json!({"adapter": "email", "payload": payload, "action_key": key}))["action"].take()
    });
    scratch.ok(&["grant", sent["id"].as_str().unwrap()]);
    assert_eq!(bot.wait(&sent)["state"], "executed");
    scratch.ok(&["reject", rejected["id"].as_str().unwrap()]);
    let key = &forged["action_key"];
    scratch.append_by_hand(
        json!({"event": "approval.granted", "actor": "human:alice", "task": key, "action_key": key, "payload": {}}),
    );
    assert_eq!((bot.get("SECRET-4").0, bot.get("../metrics").0), (404, 404));
    served.await_log("notices not sent", 1);
    scrape(&served);
    scrape(&served)
}

#[test]
fn metrics_count_what_happened_and_quote_no_agent() {
    let text = busy_metrics();
    for (series, value) in [
        ("ready", 1.0),
        ("pending_requests", 1.0),
        ("decisions_total{decision=\"granted\"}", 1.0),
        ("decisions_total{decision=\"rejected\"}", 1.0),
        ("decisions_total{decision=\"expired\"}", 0.0),
        ("time_to_decide_seconds_count", 2.0),
        ("outcomes_total{outcome=\"completed\"}", 1.0),
        ("budget_limit{scope=\"global\",limit=\"global.daily_actions\"}", 9.0),
        ("api_call_duration_seconds_count{route=\"/v1/propose\",status=\"200\"}", 3.0),
        ("api_call_duration_seconds_count{route=\"other\",status=\"404\"}", 2.0),
        ("notice_destination_failing{destination=\"team\"}", 1.0),
    ] {
        assert_eq!(figure(&text, series), value, "{series}");
    }
    assert!(figure(&text, "budget_used{scope=\"global\",limit=\"global.daily_actions\"}") >= 1.0);
    assert!(figure(&text, "oldest_pending_age_seconds") > 0.0 && !text.contains("SECRET"), "{text}");
}

#[test]
#[ignore = "needs promtool"]
fn promtool_accepts_the_metrics_and_the_manuals_alerts() {
    let promtool = |args: &[&str], input: &str| {
        let mut command = Command::new("promtool");
        command.args(args).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        finish(command, input).ok()
    };
    assert_eq!(promtool(&["check", "metrics"], &busy_metrics()).text(), "");
    let (page, scratch) = (include_str!("../../../../docs/operations.md"), Scratch::empty());
    let rules = page.split_once("```yaml\n# alerts.yml\n").unwrap().1.split_once("```").unwrap().0;
    promtool(&["check", "rules", scratch.write("alerts.yml", rules).to_str().unwrap()], "").says("rules found");
}

fn set_aside(scratch: &Scratch) -> Vec<String> {
    let files = scratch.log().parent().unwrap().read_dir().unwrap().map(|file| file.unwrap().path());
    let mut kept: Vec<_> = files.filter(|file| *file != scratch.log()).flat_map(fs::read_to_string).collect();
    kept.sort();
    kept
}

#[test]
fn serve_alone_sets_a_torn_line_aside_at_its_start_and_while_it_runs() {
    let scratch = Scratch::protected(POLICY);
    scratch.tear("{\"first");
    scratch.run(&["status"]).exits(3);
    scratch.propose(&mail(), &[]).refused("log-torn-tail");
    finish(scratch.agent_command(&["serve"]), "").refused("passphrase-required");
    assert!(set_aside(&scratch).is_empty());
    let served = scratch.serve();
    let bot = scratch.enrol("bot", &served);
    scratch.tear("{\"second");
    served.await_log("unfinished last line is now in", 2);
    assert_eq!(bot.mail(mail())["state"], "requested");
    assert_eq!(set_aside(&scratch), ["{\"first", "{\"second"]);

    drop(served);
    let whole = fs::read_to_string(scratch.log()).unwrap();
    fs::write(scratch.log(), whole.trim_end()).unwrap();
    drop(scratch.serve());
    assert_eq!(fs::read_to_string(scratch.log()).unwrap(), whole);
}

#[test]
fn a_torn_line_is_left_to_a_human_unless_the_witness_names_the_last_whole_record() {
    let (scratch, taken) = (Scratch::protected(POLICY), TcpListener::bind("127.0.0.1:0").unwrap());
    let older_witness = fs::read(scratch.witness()).unwrap();
    scratch.pending(&mail());
    let whole = fs::read_to_string(scratch.log()).unwrap();
    let (cut, port) = (&whole[..whole.len() - 9], taken.local_addr().unwrap().port().to_string());
    fs::write(scratch.log(), cut).unwrap();
    // The port is taken, so a server that got past the log would end too.
    let is_refused = |code| {
        scratch.run(&["serve", "--agent-port", &port]).refused(code);
        assert!(fs::read_to_string(scratch.log()).unwrap() == cut && set_aside(&scratch).is_empty());
    };
    is_refused("log-rolled-back");
    fs::write(scratch.witness(), older_witness).unwrap();
    is_refused("log-torn-tail");
    fs::remove_file(scratch.witness()).unwrap();
    is_refused("log-torn-tail");
}

#[test]
fn do_outlasts_a_server_that_dies_in_its_first_call() {
    let (scratch, dying) = (Scratch::protected(LOOSE), TcpListener::bind("127.0.0.1:0").unwrap());
    let (mailbox, address) = (scratch.mailbox(), dying.local_addr().unwrap());
    let key = scratch.ok(&["agent", "add", "bot", "--json"]).json()["key"].as_str().unwrap().into();
    let (bot, payload) = (Caller { address: address.to_string(), key }, scratch.write("m.json", mail().to_string()));
    let send = |wait| bot.command(&scratch, &["do", "email", "--payload", payload.to_str().unwrap(), "--wait", wait]);
    let cut = |wait| {
        let sending = send(wait).spawn().unwrap();
        dying.accept().unwrap().0.peek(&mut [0]).unwrap();
        sending
    };
    Output::of(cut("0")).refused("server-unreachable");
    let waiting = cut("2m");
    drop(dying);
    // A server that was never reached is not waited for.
    finish(send("1h"), "").refused("server-unreachable");
    // As if the first call had been recorded.
    scratch.propose(&mail(), &[]).exits(6);
    let _served = scratch.serve_on(&address.port().to_string());
    Output::of(waiting).ok();
    assert_eq!((mailbox.messages().len(), scratch.events("task.registered").len()), (1, 1));
}

#[tokio::test]
async fn a_call_that_could_repeat_its_effect_is_not_made_again() {
    let proxy = HttpStandIn::start().unwrap().answer("POST /v1/propose", 502, json!("the server has gone"));
    let client = approval_server::Client::new(&proxy.url(), &Secret::new("apk_key"), false).unwrap();
    let (keyless, key) =
        (Proposal::new(Payload::new(&mail()).unwrap()).with_repeatable(true), "k".parse::<ActionKey>());
    client.propose_patiently("email", keyless.clone(), Duration::from_secs(3)).await.unwrap_err();
    assert_eq!(proxy.requests().len(), 1);
    client.propose_patiently("email", keyless.with_key(key.unwrap()), Duration::from_secs(3)).await.unwrap_err();
    assert!(proxy.requests().len() > 2);
}

#[test]
fn a_new_passphrase_needs_no_restart_unless_the_server_is_locked_out() {
    let mut scratch = Scratch::protected(LOOSE);
    let (served, vault) = (scratch.serve(), scratch.dir.join(".approval/vault.enc"));
    let (bot, old) = (scratch.enrol("bot", &served), fs::read(&vault).unwrap());
    assert_eq!(finish(scratch.command(&["vault", "rekey", "--json"]), "a second one").ok().json()["servers"], 1);
    scratch.env.insert(crate::support::PASSPHRASE_VARIABLE.into(), "a second one".into());
    let _mailbox = scratch.mailbox();
    assert_eq!(bot.mail(mail())["state"], "executed");

    let (new, refused) = (fs::read(&vault).unwrap(), (503, "vault-refused".to_owned()));
    fs::write(&vault, old).unwrap();
    assert_eq!(probe(&served, "ready"), refused);
    fs::write(&vault, new).unwrap();
    assert_eq!(probe(&served, "ready"), fine());
    finish(scratch.command(&["vault", "rekey", "--lock-out"]), "a third one").ok();
    assert_eq!(probe(&served, "ready"), refused);
}

#[tokio::test]
#[cfg(target_os = "linux")]
async fn a_waiter_watches_the_log_file_itself_and_then_the_one_that_replaces_it() {
    use std::os::unix::fs::MetadataExt;

    use approval_log::{FileStore, Store};
    let scratch = Scratch::cooperative(POLICY);
    let store = FileStore::new(scratch.log(), scratch.dir.join("payloads"));
    let is_watched = || {
        let inode = format!(" ino:{:x} ", scratch.log().metadata().unwrap().ino());
        let mut descriptors = fs::read_dir("/proc/self/fdinfo").unwrap().flatten();
        descriptors.any(|it| fs::read_to_string(it.path()).is_ok_and(|watches| watches.contains(&inode)))
    };
    store.changed(0).await;
    assert!(is_watched());
    fs::rename(scratch.write("copy", fs::read(scratch.log()).unwrap()), scratch.log()).unwrap();
    eventually("the new file's watch", || is_watched().then_some(()));
}
