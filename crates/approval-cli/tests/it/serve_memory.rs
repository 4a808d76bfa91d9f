//! The largest input, for a server that may have 512 MiB.

use std::thread;

use approval_core::{Payload, Value, json};

use crate::{
    mcp_support::{assert_tool_error, call, start},
    serve_rig::{LOOSE, answer, refusal},
    support::{POLICY, Scratch, finish, mail},
};

const CAP: &str = "-d 524288";

fn tool_call(rows: Value) -> Value {
    json!({"server": ["s"], "tool": "t", "arguments": {"rows": rows}})
}

#[test]
fn too_many_values_are_refused_before_any_is_built() {
    let scratch = Scratch::protected(POLICY);
    let served = scratch.serve_under(CAP);
    let (bot, log) = (scratch.enrol("bot", &served), scratch.records());
    let rows = format!("[{}0]", r#"{"a":0},"#.repeat(2_000_000));
    let proposed = bot.send("POST", "propose", format!(r#"{{"adapter":"email","payload":{rows}}}"#).as_bytes());
    let called = call(1, "email", json!({"payload": "ROWS"})).to_string().replace(r#""ROWS""#, &rows);
    for refused in [proposed.unwrap(), answer(bot.send_mcp(called)).unwrap()] {
        assert!(refused.1["error"]["message"].as_str().unwrap().contains("over the limit of 250000"), "{refused:?}");
        assert_eq!(refusal(refused), (413, "payload-too-large".into()));
    }
    let objects = json!(vec![json!({}); 50_001]);
    scratch.propose(&objects, &[]).refused("payload-too-large").says("50001 JSON objects");
    let (mut client, _process) = start(scratch.agent_command(&["mcp", "serve"]));
    client.send(call(1, "email", json!({"payload": objects})));
    assert_tool_error(&client.next()["result"], "over the limit of 50000");
    assert_eq!(scratch.records(), log);
}

#[test]
fn a_stored_payload_with_more_values_is_still_shown_and_sent() {
    let scratch = Scratch::protected(LOOSE);
    let folder = scratch.slow_adapter(LOOSE);
    std::fs::write(folder.join("go"), "").unwrap();
    // As a release without the limit filed it.
    let workspace = crate::load::open(&scratch);
    let adapter = workspace.adapters.held(&workspace.gate, "slow").unwrap();
    let payload = Payload::parse(json!(vec![json!({"a": 0}); 50_001]).to_string().as_bytes()).unwrap();
    let proposal = approval_core::Proposal::new(payload).with_ask_human(true).with_hand_over(true);
    let key = workspace.gate.propose(&"agent:bot".parse().unwrap(), &*adapter, &proposal).unwrap().key;
    let served = scratch.serve_under(CAP);
    let id = &scratch.events("approval.requested")[0]["seq"];
    assert_eq!(served.operator().get(&format!("action/{id}")).is(200).body.matches("&quot;a&quot;: 0").count(), 50_001);
    scratch.ok(&["grant", key.as_str()]);
    scratch.await_events("execution.completed", 1);
}

#[test]
#[ignore = "slow"]
fn the_heaviest_proposals_come_at_once_and_open_in_the_inbox() {
    let scratch = Scratch::protected(POLICY);
    let served = scratch.serve_under(CAP);
    let agents = ["a", "b", "c", "d"].map(|name| scratch.enrol(name, &served));
    let rows = tool_call(json!(vec![json!({"a": 0, "b": "x", "c": "y", "d": "z"}); 49_990]));
    let body = json!({"adapter": "mcp", "class": "ops.deploy", "payload": rows});
    thread::scope(|scope| {
        for agent in &agents {
            scope.spawn(|| agent.ok("propose", body.clone()));
        }
    });
    let mut hidden = mail();
    hidden["body"] = "\x7f".repeat(Payload::MAX_BYTES - 1024).into();
    agents[0].mail(hidden);
    let (operator, requests) = (served.operator(), scratch.events("approval.requested"));
    let open = |request: &Value| operator.get(&format!("action/{}", request["seq"])).is(200);
    thread::scope(|scope| {
        for request in &requests[..4] {
            scope.spawn(|| open(request).says(r#"value="approve""#));
        }
    });
    open(&requests[4]).says("limit of 24 MiB").lacks(r#"value="approve""#).says(r#"value="reject""#);
}

#[test]
#[ignore = "slow"]
fn a_backlog_of_the_largest_mails_is_sent_after_a_start() {
    const MAILS: usize = 8;
    let scratch = Scratch::protected(LOOSE);
    let _mailbox = scratch.mailbox();
    let mut large = mail();
    large["attachments"] = json!([{"filename": "a.bin", "text": "x".repeat(Payload::MAX_BYTES - 1024)}]);
    scratch.write("large.json", large.to_string());
    for n in 0..MAILS {
        finish(scratch.agent_command(&["do", "email", "--payload", "large.json", "--key", &format!("m{n}")]), "")
            .exits(6);
    }
    let mut served = scratch.serve_under(CAP);
    for sent in 1..=MAILS {
        crate::support::eventually("a mail", || {
            assert!(served.process.0.try_wait().unwrap().is_none(), "{}", served.logged());
            (scratch.events("execution.completed").len() >= sent).then_some(())
        });
    }
}
