//! `/mcp` on the agents' port.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    time::Duration,
};

use approval_core::{Value, json};
use rustix::process::Signal;

use crate::{
    mcp_serve::drive,
    mcp_support::{asked, assert_tool_error, call, grant, request},
    serve_rig::{Caller, answer, refusal},
    support::{POLICY, Scratch, mail},
};

impl Caller {
    /// Sends a request's head, under the name that a reverse proxy would pass on.
    fn open_mcp(&self, length: usize, more: &str) -> TcpStream {
        let (mut stream, key) = (TcpStream::connect(&self.address).unwrap(), &self.key);
        stream.set_read_timeout(Some(Duration::from_secs(120))).unwrap();
        let head = format!(
            "POST /mcp HTTP/1.1\r\nHost: gate.example.org\r\nAuthorization: Bearer {key}\r\nConnection: close\r\n\
             Accept: application/json, text/event-stream\r\nContent-Type: application/json\r\n\
             Content-Length: {length}\r\n{more}\r\n"
        );
        stream.write_all(head.as_bytes()).unwrap();
        stream
    }

    pub fn send_mcp(&self, message: impl ToString) -> TcpStream {
        let body = message.to_string();
        let mut stream = self.open_mcp(body.len(), "");
        stream.write_all(body.as_bytes()).unwrap();
        stream
    }

    #[track_caller]
    pub fn mcp(&self, message: impl ToString) -> Value {
        result(self.send_mcp(message))
    }

    pub fn tool_names(&self) -> Value {
        let listed = self.mcp(request(1, "tools/list", json!({})));
        listed["tools"].as_array().unwrap().iter().map(|tool| tool["name"].clone()).collect()
    }
}

#[track_caller]
pub fn result(stream: impl Read) -> Value {
    let (status, mut answer) = answer(stream).unwrap();
    assert_eq!(status, 200, "{answer}");
    answer["result"].take()
}

fn send() -> Value {
    call(1, "email", json!({"payload": mail()}))
}

#[test]
fn only_a_program_with_a_key_is_let_in_and_before_its_body_is_read() {
    let scratch = Scratch::protected(POLICY);
    let served = scratch.serve();
    let bot = scratch.enrol("bot", &served);
    let stranger = Caller { key: format!("apk_{}", "0".repeat(64)), ..bot.clone() };
    let head = BufReader::new(stranger.open_mcp(100, "")).lines().map(Result::unwrap);
    let head: Vec<_> = head.take_while(|line| !line.is_empty()).collect();
    assert!(head[0].contains("401") && head.contains(&"www-authenticate: Bearer".into()), "{head:?}");
    for origin in ["http://gate.example.org", "null"] {
        let mut stream = bot.open_mcp(2, &format!("Origin: {origin}\r\n"));
        stream.write_all(b"{}").unwrap();
        assert_eq!(refusal(answer(stream).unwrap()), (403, "usage".into()));
    }
    assert_eq!(refusal(answer(bot.open_mcp(17 << 20, "")).unwrap()), (413, "payload-too-large".into()));
}

#[test]
fn a_body_is_screened_as_a_line_is() {
    let scratch = Scratch::protected(POLICY);
    let (_mailbox, served) = (scratch.mailbox(), scratch.serve());
    let bot = scratch.enrol("bot", &served);
    let twice = send().to_string().replace(r#""to":"#, r#""to":["eve@example.org"],"to":"#);
    assert_tool_error(&bot.mcp(twice), "duplicate key");
    for body in [format!("[{}]", send()), send().to_string().replace("tools/call", "Tools/Call"), String::new()] {
        let (status, answer) = answer(bot.send_mcp(body)).unwrap();
        assert!(status == 400 && answer["error"]["code"].is_i64(), "{answer}");
    }
    assert!(scratch.events("task.registered").is_empty());
    let status = format!("\u{feff}{:#}", call(1, "status", json!({"action_key": ""})));
    assert_eq!(bot.mcp(status)["structuredContent"]["ready"], true);
}

#[test]
fn a_key_that_is_removed_during_an_upload_or_a_wait_gets_no_answer() {
    let scratch = Scratch::protected(POLICY);
    let (_mailbox, served) = (scratch.mailbox(), scratch.serve());
    let bot = scratch.enrol("bot", &served);
    let late = call(2, "email", json!({"payload": mail(), "key": "late"})).to_string();
    let mut uploading = bot.open_mcp(late.len(), "");
    let waiting = bot.send_mcp(send());
    asked(&scratch, 1);
    scratch.ok(&["agent", "remove", "bot"]);
    uploading.write_all(late.as_bytes()).unwrap();
    for stream in [waiting, uploading] {
        assert_eq!(refusal(answer(stream).unwrap()), (401, "agent-key-invalid".into()));
    }
    assert_eq!(scratch.events("approval.requested").len(), 1);
}

#[test]
fn a_wait_ends_when_the_server_closes_and_goes_on_with_the_next() {
    let scratch = Scratch::protected(POLICY);
    let (mailbox, mut served) = (scratch.mailbox(), scratch.serve());
    let (bot, other) = (scratch.enrol("bot", &served), scratch.enrol("other", &served));
    let waiting = bot.send_mcp(send());
    let key = asked(&scratch, 1);
    served.signal(Signal::TERM);
    assert_eq!(result(waiting)["structuredContent"]["state"], "requested");
    assert_eq!(served.exit_status(), Some(0));

    let served = scratch.serve_on(served.port());
    let wait = call(2, "wait", json!({"action_key": key}));
    assert_tool_error(&other.mcp(&wait), "action-not-registered");
    let waiting = bot.send_mcp(&wait);
    grant(&scratch, &key);
    assert_eq!(result(waiting)["structuredContent"]["done"], true);
    assert_eq!(mailbox.messages().len(), 1);
    assert!(!served.logged().contains(mail()["subject"].as_str().unwrap()));
}

#[test]
fn an_adapter_that_an_agent_may_never_use_is_no_tool_of_its() {
    let scratch = Scratch::protected(POLICY);
    scratch.attest(POLICY, "rules: { no-mail: { class: 'communicate.*', agents: intern, autonomy: human-only } }");
    let (_mailbox, served) = (scratch.mailbox(), scratch.serve());
    let (bot, intern) = (scratch.enrol("bot", &served), scratch.enrol("intern", &served));
    assert_eq!(bot.tool_names(), json!(["email", "status", "wait", "withdraw"]));
    assert_eq!(intern.tool_names(), json!(["status", "wait", "withdraw"]));
    assert_tool_error(&intern.mcp(send()), "class-human-only");
    assert_eq!(intern.get("adapters").1["adapters"][0]["name"], "email");
}

#[test]
#[ignore = "needs Python with mcp"]
fn the_official_client_calls_over_http() {
    for revision in ["2026-07-28", "2025-11-25"] {
        let scratch = Scratch::protected(POLICY);
        let (mailbox, served) = (scratch.mailbox(), scratch.serve());
        let keys = ["bot", "other"].map(|name| scratch.enrol(name, &served).key);
        let url = format!("http://{}/mcp", served.address);
        drive(&scratch, json!({"scene": "http", "revision": revision, "url": url, "keys": keys}));
        assert_eq!(mailbox.messages().len(), 1);
    }
}
