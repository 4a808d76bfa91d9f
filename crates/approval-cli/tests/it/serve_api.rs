//! The agents' API: keys, bad input, its description, and the verbs that use it.

use std::{
    fs,
    io::{BufRead, BufReader, Read, Write},
    net::TcpListener,
    path::Path,
    thread,
};

use approval_core::{Digest, Payload, Value, json};

use crate::{
    serve_rig::{Caller, LOOSE, Served, answer, refusal},
    support::{Output, POLICY, Scratch, finish, mail},
};

const PROJECT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

fn start(policy: &str) -> (Scratch, Served, Caller) {
    let scratch = Scratch::protected(policy);
    let served = scratch.serve();
    let bot = scratch.enrol("bot", &served);
    (scratch, served, bot)
}

fn unknown_key() -> (u16, String) {
    (401, "agent-key-invalid".into())
}

#[test]
fn a_key_is_shown_once_and_only_its_hash_is_kept() {
    let (scratch, _served, bot) = start(POLICY);
    assert_eq!(scratch.ok(&["agent", "list", "--json"]).json()["agents"], json!(["agent:bot"]));
    let vault =
        approval_vault::Vault::open(scratch.dir.join(".approval/vault.enc"), crate::support::PASSPHRASE).unwrap();
    assert_eq!(vault.get("approval.agent.bot"), Some(&*Digest::of(&bot.key).to_string()));
    for name in ["human:alice", "two words", "serve", ""] {
        scratch.run(&["agent", "add", name, "--json"]).refused("usage");
    }
    scratch.run(&["agent", "remove", "nobody"]).refused("agent-key-invalid");
    finish(scratch.agent_command(&["agent", "add", "other"]), "").refused("passphrase-required");

    let asked = bot.mail(mail());
    scratch.run(&["agent", "add", "bot"]).says("--replace").exits(2);
    let key = scratch.ok(&["agent", "add", "agent:bot", "--replace", "--json"]).json()["key"].as_str().unwrap().into();
    assert_eq!(refusal(bot.get("adapters")), unknown_key());
    assert_eq!(Caller { key, ..bot }.mail(mail()), asked);
}

#[test]
fn every_route_but_three_wants_a_key_before_it_reads_a_body() {
    let (scratch, _served, bot) = start(POLICY);
    let (log, paths) = (scratch.records(), approval_server::openapi()["paths"].take());
    let stored_hash = Digest::of(&bot.key).to_string();
    for key in [String::new(), format!("apk_{}", "0".repeat(64)), format!("apk_{stored_hash}"), stored_hash] {
        let stranger = Caller { key, ..bot.clone() };
        for (path, methods) in paths.as_object().unwrap() {
            let (route, method) = (&path["/v1/".len()..], methods.as_object().unwrap().keys().next().unwrap());
            let answered =
                answer(stranger.open(&method.to_uppercase(), route, "Content-Length: 100").unwrap()).unwrap();
            let expected =
                if ["health", "ready", "openapi.json"].contains(&route) { (200, "none".into()) } else { unknown_key() };
            assert_eq!(refusal(answered), expected, "{route}");
        }
    }
    assert_eq!(scratch.records(), log);
}

#[test]
fn removing_an_agent_ends_its_calls_and_what_it_asked_for() {
    let (scratch, served, bot) = start(LOOSE);
    let other = scratch.enrol("other", &served);
    let ask = |caller: &Caller, n: u8| {
        let command = json!({"argv": ["echo", n.to_string()], "cwd": "/"});
        caller.ok("propose", json!({"adapter": "run", "class": "ops.deploy", "payload": command}))["action"]["action_key"].take()
    };
    // It stays queued, since no mail server is set up.
    let (queued, pending, granted, kept) =
        (bot.mail(mail())["action_key"].take(), ask(&bot, 1), ask(&bot, 2), ask(&other, 3));
    scratch.ok(&["grant", granted.as_str().unwrap()]);
    let standing =
        scratch.ok(&["allow", "--like", granted.as_str().unwrap(), "--for", "1h", "--json"]).json()["action_key"]
            .take();
    let body = json!({"action_key": pending, "timeout_ms": 25_000}).to_string();
    let mut poll = bot.open("POST", "wait", &format!("Content-Length: {}", body.len())).unwrap();
    poll.write_all(body.as_bytes()).unwrap();
    let body = json!({"adapter": "email", "payload": mail(), "action_key": "late"}).to_string();
    let mut upload =
        bot.open("POST", "propose", &format!("Expect: 100-continue\r\nContent-Length: {}", body.len())).unwrap();
    upload.read_exact(&mut [0; "HTTP/1.1 100 Continue\r\n\r\n".len()]).unwrap();

    assert_eq!(
        scratch.ok(&["agent", "remove", "bot", "--json"]).json()["closed"],
        json!([standing, queued, pending, granted])
    );
    // The open call may still record that it has heard of the rejection.
    let records = || Vec::from_iter(scratch.records().into_iter().filter(|record| record["event"] != "route.accepted"));
    let log = records();
    upload.write_all(body.as_bytes()).unwrap();
    assert_eq!([poll, upload].map(|call| refusal(answer(call).unwrap())), [unknown_key(), unknown_key()]);
    assert_eq!(records(), log);
    assert_eq!(other.ok("wait", json!({"action_key": kept}))["action"]["state"], "requested");
}

#[test]
fn an_older_vault_revives_no_key_even_if_the_server_never_saw_the_newer() {
    let (scratch, _served, bot) = start(POLICY);
    assert_eq!(bot.get("adapters").0, 200);
    let vault = scratch.dir.join(".approval/vault.enc");
    let older = fs::read(&vault).unwrap();
    scratch.ok(&["agent", "remove", "bot"]);
    fs::write(&vault, older).unwrap();
    assert_eq!(refusal(bot.get("adapters")), (503, "vault-refused".into()));
}

#[test]
fn a_key_from_a_vault_of_the_agents_own_making_opens_nothing() {
    let ((scratch, _served, bot), (own, _own_server, made)) = (start(LOOSE), start(LOOSE));
    let (intruder, log) = (Caller { key: made.key, ..bot }, scratch.records());
    let propose = || refusal(intruder.post("propose", json!({"adapter": "email", "payload": mail()})));
    assert_eq!(propose(), unknown_key());
    fs::copy(own.dir.join(".approval/vault.enc"), scratch.dir.join(".approval/vault.enc")).unwrap();
    assert_eq!((propose(), scratch.records()), ((503, "vault-refused".into()), log));
}

#[test]
fn an_agent_sees_and_moves_only_its_own_actions() {
    let (scratch, served, bot) = start(POLICY);
    let (other, command) = (scratch.enrol("other", &served), json!({"argv": ["true"], "cwd": "/"}));
    let key =
        bot.ok("propose", json!({"adapter": "run", "class": "ops.deploy", "payload": command}))["action"]["action_key"]
            .take();
    let calls = [
        ("wait", json!({"action_key": key})),
        ("withdraw", json!({"action_key": key})),
        ("start", json!({"action_key": key, "adapter": "run", "payload": command})),
        ("finish", json!({"action_key": key, "adapter": "run", "outcome": "completed"})),
    ];
    for (route, body) in calls {
        assert_eq!(refusal(other.post(route, body)), (404, "action-not-registered".into()), "{route}");
    }
    // Nor can it claim the start or the outcome of what the server carries out.
    let key = bot.mail(mail())["action_key"].take();
    scratch.ok(&["grant", key.as_str().unwrap()]);
    for adapter in ["email", "run", "hook"] {
        let claimed = bot.post("start", json!({"action_key": key, "adapter": adapter, "payload": mail()}));
        assert_eq!(refusal(claimed), (400, "adapter-class-mismatch".into()), "{adapter}");
    }
    assert_eq!(scratch.events("execution.started").len(), 0);
}

#[test]
fn bad_input_gets_a_code_and_writes_nothing() {
    let (scratch, _served, bot) = start(LOOSE);
    let (log, mail) = (scratch.records(), mail());
    let with = |more: &str| format!(r#"{{"adapter":"email","payload":{mail},{more}}}"#).into_bytes();
    let cases: [(&str, Vec<u8>, u16, &str); 18] = [
        ("propose", b"".into(), 400, "payload-unhashable"),
        ("propose", b"{\"adapter\":".into(), 400, "payload-unhashable"),
        ("propose", b"{\"adapter\":\"\xff\"}".into(), 400, "payload-unhashable"),
        ("propose", b"[".repeat(10_000), 400, "payload-unhashable"),
        ("propose", with(r#""adapter":"run""#), 400, "payload-unhashable"),
        ("propose", with(r#""summary":"\ud800""#), 400, "payload-unhashable"),
        ("propose", with(r#""actor":"human:alice""#), 400, "usage"),
        ("propose", with(r#""est_cost_usd":"-1""#), 400, "usage"),
        ("propose", with(r#""action_key":"a\nb""#), 400, "usage"),
        ("propose", with(r#""class":"read.web""#), 400, "adapter-class-mismatch"),
        ("propose", br#"{"adapter":"email"}"#.into(), 400, "usage"),
        ("propose", br#"{"adapter":"email","payload":{}}"#.into(), 400, "payload-invalid"),
        ("propose", br#"{"adapter":"fax","payload":{}}"#.into(), 400, "adapter-unknown"),
        ("propose?ask_human=true", with(r#""summary":"""#), 400, "usage"),
        ("wait", br#"["key",0]"#.into(), 400, "usage"),
        ("finish", br#"{"adapter":"run","action_key":"k","outcome":"failed","exit_code":0}"#.into(), 400, "usage"),
        ("grant", b"".into(), 404, "usage"),
        ("policy", b"".into(), 405, "usage"),
    ];
    for (route, body, status, code) in cases {
        let answered = bot.send("POST", route, &body).unwrap();
        assert_eq!(refusal(answered), (status, code.into()), "{route} {:.200}", String::from_utf8_lossy(&body));
    }
    let declared = bot.open("POST", "propose", &format!("Content-Length: {}", 17 << 20)).unwrap();
    let mut chunked = bot.open("POST", "wait", "Transfer-Encoding: chunked").unwrap();
    chunked.write_all(format!("10001\r\n{}\r\n0\r\n\r\n", " ".repeat(0x10001)).as_bytes()).unwrap();
    for call in [declared, chunked] {
        assert_eq!(refusal(answer(call).unwrap()), (413, "payload-too-large".into()));
    }
    assert_eq!(scratch.records(), log);
}

#[test]
fn the_payload_arrives_exactly_up_to_16_mib() {
    let (scratch, _served, bot) = start(POLICY);
    let call = |text: String| json!({"server": ["s"], "tool": "t", "arguments": {"x": text}});
    let room = Payload::MAX_BYTES - call(String::new()).to_string().len();
    let propose =
        |payload: &Value| bot.post("propose", json!({"adapter": "mcp", "class": "ops.deploy", "payload": payload}));
    let two_readings = json!({"server": ["s"], "tool": "t", "arguments": {"$serde_json::private::RawValue": "1"}});
    assert_eq!(refusal(propose(&two_readings)).1, "payload-unhashable");
    let largest = call("x".repeat(room));
    assert_eq!(propose(&largest).0, 200);
    assert_eq!(
        scratch.events("approval.requested")[0]["payload"]["payload_hash"],
        json!(Payload::new(&largest).unwrap().hash())
    );
    assert_eq!(refusal(propose(&call("x".repeat(room + 1)))), (413, "payload-too-large".into()));
}

#[test]
#[ignore = "slow"]
fn a_caller_that_goes_quiet_is_cut_off() {
    let (_scratch, _served, bot) = start(POLICY);
    let body = bot.open("POST", "wait", "Content-Length: 2").unwrap();
    let mut head = std::net::TcpStream::connect(&bot.address).unwrap();
    head.set_read_timeout(body.read_timeout().unwrap()).unwrap();
    head.write_all(b"POST /v1/wait HTTP/1.1\r\n").unwrap();
    head.read_to_end(&mut Vec::new()).unwrap();
    assert_eq!(refusal(answer(body).unwrap()), (408, "usage".into()));
}

#[test]
fn the_description_is_served_kept_in_the_manual_and_true() {
    let (scratch, _served, bot) = start(POLICY);
    let (document, file) = (bot.get("openapi.json").1, Path::new(PROJECT).join("docs/openapi.json"));
    if std::env::var_os("UPDATE_OPENAPI").is_some() {
        fs::write(&file, format!("{document:#}\n")).unwrap();
    }
    assert!(fs::read_to_string(file).unwrap() == format!("{document:#}\n"), "run this test with UPDATE_OPENAPI=1");

    // This one schema is written apart from its type.
    let asked = bot.mail(mail());
    scratch.ok(&["grant", asked["id"].as_str().unwrap()]);
    let names = |object: &Value| object.as_object().unwrap().keys().cloned().collect::<Vec<_>>();
    assert_eq!(names(&bot.wait(&asked)["problem"]), names(&document["components"]["schemas"]["Refusal"]["properties"]));

    let email = || bot.get("adapters").1["adapters"][0].take();
    assert_eq!((&email()["configured"], &email()["schema"]["type"]), (&json!(false), &json!("object")));
    let _mailbox = scratch.mailbox();
    assert_eq!(email()["configured"], true);
}

#[test]
fn run_and_wait_work_without_a_workspace() {
    let (scratch, _served, bot) = start(POLICY);
    let run = |args: &[&str]| finish(bot.command(&scratch, args), "");
    assert_eq!(
        run(&["run", "--class", "read.web", "--", "sh", "-c", "echo hi $APPROVAL_AGENT_KEY"]).ok().stdout,
        "hi\n"
    );
    let deploy = ["run", "--class", "ops.deploy", "--key", "..", "--", "sh", "-c", "exit 7"];
    run(&deploy).exits(6);
    run(&["wait", "..", "--timeout", "100ms", "--withdraw-on-timeout"]).exits(6).says("withdrawn");
    run(&deploy).exits(6);
    let waiting = bot.command(&scratch, &["wait", ".."]).spawn().unwrap();
    scratch.ok(&["grant", ".."]);
    Output::of(waiting).ok();
    run(&deploy).exits(7);
    assert_eq!(scratch.events("execution.failed")[0]["payload"]["exit_code"], 7);
    scratch.ok(&["log", "verify"]);
}

#[test]
fn the_client_follows_no_redirect_and_quotes_no_strangers_answer() {
    let ((scratch, served, bot), proxy) = (start(POLICY), TcpListener::bind("127.0.0.1:0").unwrap());
    let misled = Caller { address: proxy.local_addr().unwrap().to_string(), ..bot.clone() };
    thread::spawn(move || {
        let (mut stream, _) = proxy.accept().unwrap();
        let head: String =
            BufReader::new(&stream).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
        let (to, length) = (bot.address, head.len());
        write!(stream, "HTTP/1.1 307 Go\r\nLocation: http://{to}/v1/policy\r\nContent-Length: {length}\r\n\r\n{head}")
            .unwrap();
    });
    let run = finish(misled.command(&scratch, &["run", "--class", "read.web", "--", "true"]), "");
    assert!(!run.refused("server-unreachable").says("307").text().contains(&misled.key));
    assert!(!served.logged().contains("/v1/policy"));
}

#[test]
#[ignore = "needs Python"]
fn the_python_agent_gets_its_mail_sent() {
    let (scratch, _served, bot) = start(POLICY);
    let (mailbox, model) = (scratch.mailbox(), bot.command(&scratch, &[]));
    let mut agent = std::process::Command::new("python3");
    agent.arg(Path::new(PROJECT).join("examples/python-agent/mail.py")).args(["me@example.org", "you@example.org"]);
    agent.envs(model.get_envs().filter_map(|(name, value)| Some((name, value?)))).stdout(std::process::Stdio::piped());
    agent.env("PYTHONPATH", Path::new(PROJECT).join("python"));
    let running = agent.spawn().unwrap();
    scratch.ok(&["grant", scratch.await_events("approval.requested", 1)[0]["action_key"].as_str().unwrap()]);
    Output::of(running).ok().says("executed");
    assert_eq!(mailbox.messages().len(), 1);
}
