//! Rules and an adapter's facts, through each way into the gate.

use std::{fs, os::unix::fs::PermissionsExt};

use approval_core::{Digest, Value, json};

use crate::{
    hook::{decision, hook},
    mcp_serve::{connect, report},
    mcp_support::{self, Proxied, assert_tool_error, call},
    serve_rig::Caller,
    support::{Output, POLICY, Scratch, finish, mail},
};

/// It notes the cents of each refund in `paid`.
const REFUND: &str = r#"#!/bin/sh
request=$(cat)
cents=$(echo "$request" | sed -n 's/.*"cents":\([0-9]*\).*/\1/p')
case $request in
*'"method":"manifest"'*) ok='{"name":"refund","classes":["financial.refund"],"methods":["facts"],"fact_names":["cost"]}' ;;
*'"method":"facts"'*) [ "$cents" ] || exit 1
  ok=$(printf '{"cost_usd":"%d.%02d","cost_member":"cents"}' $((cents / 100)) $((cents % 100))) ;;
*) echo "$cents" >> 'HOME/paid'; ok='{}' ;;
esac
echo "{\"protocol\":1,\"ok\":$ok}"
"#;

fn with_refunds(class: &str, rules: &str) -> Scratch {
    let scratch = Scratch::protected(POLICY);
    let (program, script) = (scratch.home.path().join("refund"), REFUND.replace("HOME", &scratch.env["HOME"]));
    fs::write(&program, &script).unwrap();
    fs::set_permissions(&program, fs::Permissions::from_mode(0o700)).unwrap();
    let pin = json!({"refund": {"program": program, "sha256": Digest::of(script)}});
    scratch.attest(&format!("{POLICY}  financial.refund: {class}"), &format!("adapters: {pin}\n{rules}"));
    scratch
}

fn refund(scratch: &Scratch, agent: &Caller, cents: impl Into<Value>, flags: &[&str]) -> Output {
    let command = agent.command(scratch, &[&["do", "refund", "--payload", "-", "--json"], flags].concat());
    finish(command, &json!({"charge": "ch_1", "cents": cents.into()}).to_string())
}

fn paid(scratch: &Scratch) -> String {
    fs::read_to_string(scratch.home.path().join("paid")).unwrap_or_default()
}

/// The rule that each record of this kind names as the one that decided.
fn deciding(scratch: &Scratch, kind: &str) -> Value {
    scratch.events(kind).iter().map(|record| record["payload"]["rule"].clone()).collect()
}

#[test]
fn a_plugins_cost_and_the_agent_decide_a_refund() {
    let rules = "rules:
  small: { class: financial.refund, agents: [billing], when: { cost: { max: 50 } }, autonomy: autonomous, allow_irreversible: true }
  large: { class: financial.refund, when: { cost: { over: 1000 } }, autonomy: manual, approvers: [cfo] }
  never-support: { class: financial.*, agents: [support], autonomy: human-only }";
    let scratch = with_refunds("{ autonomy: manual }", rules);
    let served = scratch.serve();
    let [billing, support, intern] = ["billing", "support", "intern"].map(|name| scratch.enrol(name, &served));
    refund(&scratch, &billing, 5000, &["--wait", "1m"]).ok();
    refund(&scratch, &billing, 5001, &["--cost", "1"]).exits(6);
    refund(&scratch, &intern, 100, &[]).exits(6);
    refund(&scratch, &support, 100, &[]).refused("class-human-only").says("never-support");
    refund(&scratch, &billing, "many", &[]).refused("payload-invalid");
    refund(&scratch, &billing, 100_001, &[]).exits(6);
    assert_eq!(deciding(&scratch, "approval.requested"), json!([null, null, "large"]));

    let asked = scratch.events("approval.requested");
    let grant = |record: &Value| {
        let [key, hash] = [&record["action_key"], &record["payload"]["payload_hash"]].map(|it| it.as_str().unwrap());
        scratch.run(&["grant", key, "--payload-hash", hash])
    };
    grant(&asked[2]).refused("actor-not-approver");
    grant(&asked[0]).ok();
    scratch.await_events("execution.completed", 2);
    assert_eq!(paid(&scratch), "5000\n5001\n");
    assert_eq!(deciding(&scratch, "execution.started"), json!(["small", null]));
}

#[test]
fn leaving_out_or_lowering_the_cost_gets_no_refund_past_a_limit() {
    let scratch =
        with_refunds("{ autonomy: autonomous, allow_irreversible: true, limits: { per_action_usd: 50 } }", "");
    let served = scratch.serve();
    let billing = scratch.enrol("billing", &served);
    refund(&scratch, &billing, 500_000, &[]).refused("budget-exceeded").says("5000");
    refund(&scratch, &billing, 500_000, &["--cost", "5"]).refused("budget-exceeded");
    refund(&scratch, &billing, 4999, &["--wait", "1m"]).ok();
    assert_eq!(paid(&scratch), "4999\n");
}

#[test]
fn the_assistant_preset_asks_about_every_mail_until_its_rule_is_turned_on_and_it_holds_for_an_mcp_tool() {
    let scratch = Scratch::cooperative(POLICY);
    fs::remove_file(scratch.dir.join("APPROVAL.md")).unwrap();
    scratch.ok(&["init"]);
    scratch.ok(&["policy", "attest"]);
    let mailbox = scratch.mailbox();
    let (mut client, _process) = connect(scratch.command(&["mcp", "serve", "--wait", "50ms"]));
    let mut state = |member: &str, value: &str| {
        let mut payload = mail();
        (payload["from"], payload[member]) = (json!("assistant@example.org"), json!(value));
        report(&mut client, "email", json!({"payload": payload}))["state"].take()
    };
    assert_eq!(state("subject", "Before"), "requested");
    let preset = fs::read_to_string(scratch.dir.join("APPROVAL.md")).unwrap();
    scratch.write("APPROVAL.md", preset.replace("\n# ", "\n"));
    scratch.ok(&["policy", "attest"]);
    for member in ["from", "to", "cc", "bcc", "reply_to"] {
        assert_eq!(state(member, "x@example.net"), "requested", "{member}");
    }
    state("subject", "After");
    scratch.await_events("execution.completed", 1);
    assert_eq!(Vec::from_iter(mailbox.messages().iter().map(|mail| mail.subject.clone())), ["After"]);
}

#[test]
fn rules_hold_through_the_mcp_proxy() {
    let rules = "rules:
  staging:
    class: ops.deploy
    when: { server: { prefix: 'sh -c' }, tool: { is: deploy }, payload.arguments.env: { is: staging } }
    autonomy: autonomous
  private: { class: read.*, when: { tool: { is: fetch } }, autonomy: human-only }";
    let scratch = Proxied::workspace();
    scratch.attest(mcp_support::POLICY, &format!("{}\n{rules}", mcp_support::mapping()));
    let mut proxy = Proxied::new(&scratch, "0");
    for (id, tool) in [(1, "deploy"), (2, "look")] {
        proxy.client.send(call(id, tool, json!({"env": "staging"})));
        proxy.serves(id, "done");
    }
    assert_tool_error(&proxy.client.ask(call(3, "deploy", json!({"env": "production"}))), "[pending]");
    assert_tool_error(&proxy.client.ask(call(4, "fetch", json!({}))), "[class-human-only]");
    proxy.assert_quiet();
    assert_eq!(deciding(&scratch, "execution.started"), json!(["staging", null]));
}

#[test]
fn rules_hold_through_the_hook_and_only_a_simple_command_is_let_through() {
    let rules = "hook: { commands: { ship: ops.deploy } }
rules:
  staging: { class: ops.deploy, when: { program: { is: ship }, argv.1: { is: staging } }, autonomy: autonomous }
  history: { class: read.*, when: { program: { is: cat } }, autonomy: manual }";
    let scratch = Scratch::cooperative(POLICY);
    scratch.attest(POLICY, rules);
    for command in ["ship staging", "ship 'staging' --now", "ls"] {
        assert_eq!(decision(&hook(&scratch, command)), "nothing", "{command}");
    }
    for command in ["ship production", "ship staging; ship production", "ship staging $X", "cat notes", "ls | cat"] {
        assert_eq!(decision(&hook(&scratch, command).says("needs a human")), "deny", "{command}");
    }
}

#[test]
fn rules_hold_through_run() {
    let rules = "rules:
  marks: { class: ops.deploy, when: { program: { is: touch }, argv.1: { prefix: ok- } }, autonomy: autonomous }
  never-rm: { class: '*.*', when: { program: { is: rm } }, autonomy: human-only }";
    let scratch = Scratch::cooperative(POLICY);
    scratch.attest(POLICY, rules);
    let run = |class, program, file| scratch.run(&["run", "--class", class, "--", program, file]);
    run("ops.deploy", "touch", "ok-1").ok();
    run("ops.deploy", "touch", "other").exits(6);
    run("read.files", "rm", "ok-1").refused("class-human-only");
    assert_eq!(["ok-1", "other"].map(|file| scratch.dir.join(file).exists()), [true, false]);
}
