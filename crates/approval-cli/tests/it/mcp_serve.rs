//! `approval mcp serve`, and both MCP verbs under the official Python client.

use std::process::Command;

use approval_core::{Value, json};

use crate::{
    mcp_support::{Peer, asked, assert_tool_error, call, grant, request, served, start},
    support::{Background, POLICY, Scratch, eventually, finish, mail},
};

pub fn connect(command: Command) -> (Peer, Background) {
    let (mut client, process) = start(command);
    let hello =
        json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}});
    assert_eq!(client.ask(request(0, "initialize", hello))["protocolVersion"], "2025-11-25");
    client.send(json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
    (client, process)
}

pub fn report(client: &mut Peer, tool: &str, arguments: Value) -> Value {
    client.ask(call(1, tool, arguments))["structuredContent"].clone()
}

/// Plays one scene of the official client's driver.
#[track_caller]
pub fn drive(scratch: &Scratch, mut job: Value) {
    (job["approval"], job["mail"]) = (env!("CARGO_BIN_EXE_approval").into(), mail());
    let mut driver = Command::new("python3");
    driver.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/it/mcp_driver.py"));
    driver.current_dir(&scratch.dir).env_clear().envs(&scratch.env);
    let piped = std::process::Stdio::piped;
    driver.stdin(piped()).stdout(piped()).stderr(piped());
    finish(driver, &job.to_string()).ok();
}

fn sends_once_after_a_grant(scratch: &Scratch, client: &mut Peer) {
    let tools = client.ask(request(1, "tools/list", json!({})))["tools"].clone();
    let names: Vec<_> = tools.as_array().unwrap().iter().map(|tool| &tool["name"]).collect();
    assert_eq!(names, ["email", "status", "wait", "withdraw"]);
    assert!(tools[0]["inputSchema"]["properties"]["payload"]["properties"]["subject"].is_object());

    let send = json!({"payload": mail(), "summary": "the deposit", "cost": "0.25"});
    let pending = report(client, "email", send.clone());
    assert_eq!((&pending["done"], &pending["requester"]), (&json!(false), &json!("agent:bot")));
    assert!(pending["next"].as_str().unwrap().contains("call wait"), "{pending}");
    let padded = json!({"payload": mail(), "summary": "", "key": "", "class": "", "cost": "", "ask_human": ""});
    assert_eq!(report(client, "email", padded)["action_key"], pending["action_key"]);
    assert_eq!(report(client, "email", send.clone())["action_key"], pending["action_key"]);
    let which = json!({"action_key": pending["action_key"]});
    assert_eq!(report(client, "status", which.clone())["state"], "requested");
    grant(scratch, &asked(scratch, 1));
    eventually("the send", || (report(client, "wait", which.clone())["done"] == true).then_some(()));
    let again = report(client, "email", send);
    assert_eq!(again["state"], "executed");

    let repeat = json!({"payload": mail(), "key": again["repeat_key"]});
    let which = json!({"action_key": report(client, "email", repeat.clone())["action_key"]});
    assert_eq!(report(client, "withdraw", which)["state"], "withdrawn");
    assert_eq!(report(client, "email", repeat.clone())["state"], "requested");
    scratch.ok(&["reject", &asked(scratch, 3), "--note", "once is enough"]);
    assert_tool_error(&client.ask(call(1, "email", repeat)), "once is enough");
}

#[test]
fn serves_a_workspace() {
    let scratch = Scratch::cooperative(POLICY);
    let mailbox = scratch.mailbox();
    let (mut client, _process) = connect(scratch.command(&["mcp", "serve", "--wait", "50ms"]));
    sends_once_after_a_grant(&scratch, &mut client);
    assert_eq!(mailbox.messages().len(), 1);
}

#[test]
fn serves_a_server() {
    let scratch = Scratch::protected(POLICY);
    let mailbox = scratch.mailbox();
    let (_server, variables) = served(&scratch);
    let mut command = scratch.agent_command(&["mcp", "serve", "--wait", "50ms"]);
    command.envs(variables).current_dir(scratch.home.path());
    let (mut client, _process) = connect(command);
    sends_once_after_a_grant(&scratch, &mut client);
    assert_eq!(mailbox.messages().len(), 1);
}

#[test]
fn a_call_without_a_handshake_waits_for_its_grant() {
    let scratch = Scratch::cooperative(POLICY);
    let _mailbox = scratch.mailbox();
    let (mut client, mut process) = start(scratch.command(&["mcp", "serve", "--wait", "10m"]));
    let modern = |mut request: Value| {
        request["params"]["_meta"] = json!({
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientCapabilities": {},
        });
        request
    };
    let versions = client.ask(modern(request(1, "server/discover", json!({}))))["supportedVersions"].clone();
    assert!(["2026-07-28", "2025-11-25"].iter().all(|version| versions.as_array().unwrap().contains(&json!(version))));
    client.send(modern(call(2, "email", json!({"payload": mail()}))));
    let key = asked(&scratch, 1);
    assert_eq!(client.ask(modern(call(3, "status", json!({}))))["structuredContent"]["ready"], true);
    grant(&scratch, &key);
    let result = client.next()["result"].clone();
    assert_eq!((&result["resultType"], &result["structuredContent"]["done"]), (&json!("complete"), &json!(true)));
    client.hang_up();
    assert!(process.0.wait().unwrap().success());
}

#[test]
fn a_malformed_call_is_a_tool_error_and_asks_nobody() {
    let scratch = Scratch::cooperative(POLICY);
    let (mut client, _process) = connect(scratch.agent_command(&["mcp", "serve", "--wait", "0"]));
    let command = json!({"argv": ["true"], "cwd": "/"});
    for (tool, arguments, words) in [
        ("email", json!({}), "missing field `payload`"),
        ("email", json!({"payload": {"to": 7}}), "payload-invalid"),
        ("email", json!({"payload": mail(), "as": "human:alice"}), "unknown field `as`"),
        ("email", json!({"payload": mail(), "as": ""}), "unknown field `as`"),
        ("email", json!({"payload": mail(), "class": "read.mail"}), "adapter-class-mismatch"),
        ("email", json!([]), "must be an object"),
        ("run", json!({"payload": command, "class": "ops.deploy"}), "there is no tool"),
        ("grant", json!({}), "there is no tool"),
        ("wait", json!({"action_key": "nothing"}), "action-not-registered"),
    ] {
        assert_tool_error(&client.ask(call(1, tool, arguments)), words);
    }
    let twice = call(2, "email", json!({"payload": mail()})).to_string();
    client.send(twice.replace(r#""to":"#, r#""to":["eve@example.org"],"to":"#));
    assert_tool_error(&client.next()["result"], "duplicate key");
    assert!(scratch.events("task.registered").is_empty());
}

#[test]
#[ignore = "needs Python with mcp"]
fn the_official_client_drives_the_server_and_the_proxy() {
    for (revision, through_server) in [("2026-07-28", false), ("2025-11-25", false), ("2026-07-28", true)] {
        let scratch = Scratch::protected(POLICY);
        let tools = "{ git_status: read.git, git_create_branch: vcs.branch }";
        scratch.attest(POLICY, &format!("mcp: {{ git: {{ command: [mcp-server-git, -r, repo], tools: {tools} }} }}"));
        let mailbox = scratch.mailbox();
        let server = through_server.then(|| served(&scratch));
        let agent: serde_json::Map<_, _> = match &server {
            Some((_, variables)) => variables.iter().map(|(name, value)| ((*name).into(), json!(value))).collect(),
            None => scratch.env.iter().map(|(name, value)| (name.clone(), json!(value))).collect(),
        };
        drive(&scratch, json!({"scene": "stdio", "revision": revision, "agent": agent}));
        assert_eq!(mailbox.messages().len(), 1);
        let counts =
            ["approval.granted", "approval.rejected", "execution.completed"].map(|kind| scratch.events(kind).len());
        assert_eq!(counts, [2, 2, 4]);
    }
}
