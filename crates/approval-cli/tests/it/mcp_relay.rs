//! The proxy as a relay: what passes untouched, what is turned away, and how it ends.

use approval_core::{Value, json};
use rustix::process::{Pid, Signal, kill_process};

use crate::{
    mcp_support::{Proxied, answer, asked, assert_tool_error, call, grant, request},
    support::eventually,
};

fn cancel(id: u64) -> Value {
    json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": id}})
}

#[test]
fn everything_else_passes_untouched_in_both_directions() {
    let scratch = Proxied::workspace();
    let mut proxy = Proxied::new(&scratch, "0");
    let lines = [
        r#"{ "method":"x/new", "params":{"z":1.0,"a":12345678901234567890123}, "id":"é", "jsonrpc":"2.0" }"#,
        r#"{"jsonrpc":"2.0","method":"notifications/progress","params":{"progress":1}}"#,
        r#"{"result":{"b":"\u00e9","a":null},"id":"é","jsonrpc":"2.0"}"#,
    ];
    for line in lines {
        proxy.client.send(format!("\u{feff}{line}\r\n"));
        assert_eq!(proxy.server.line(), line);
        proxy.server.send(format!("Server starting...\n{line}"));
        assert_eq!(proxy.client.line(), line);
    }
    assert!(scratch.events("task.registered").is_empty());
}

#[test]
fn a_malformed_call_is_a_tool_error_and_asks_nobody() {
    let scratch = Proxied::workspace();
    let mut proxy = Proxied::new(&scratch, "0");
    let text = |bytes: usize| format!(r#"{{"name":"look","arguments":{{"a":"{}"}}}}"#, "x".repeat(bytes));
    for (params, words) in [
        (r#"{"name":"look","name":"destroy"}"#, "duplicate key"),
        (r#"{"name":"look","arguments":{"a":1,"\u0061":2}}"#, "duplicate key"),
        (r#"{"name":"look"},"params":{"name":"destroy"}"#, "duplicate key"),
        (r#"{"name":"look"},"Params":{"name":"destroy"}"#, "no members but"),
        (r#"{"name":"look","Name":"destroy"}"#, "no parameter"),
        (r#"{"name":"look","arguments":{"a":18446744073709551617}}"#, "rounded"),
        (r#"{"name":"look","arguments":{"a":"\ud800"}}"#, "surrogate"),
        (r#"{"name":"look","arguments":{"a":{"z":1,"\u0024serde_json::private::RawValue":"1"}}}"#, "rename the key"),
        (r#"{"name":"look","arguments":[]}"#, "must be an object"),
        (r#"{"name":["look"]}"#, "name must be"),
        (r#"{"name":"look\u0000x"}"#, "name must be"),
        (r#"{"name":"look",}"#, "malformed"),
        (&text(16 << 20), "16 MiB"),
        (&text(64 << 20), "64 MiB"),
    ] {
        proxy.client.send(format!(r#"{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{params}}}"#));
        assert_tool_error(&proxy.client.next()["result"], words);
    }
    proxy.assert_quiet();
    assert!(scratch.events("task.registered").is_empty());
}

#[test]
fn no_other_spelling_of_a_call_reaches_the_server() {
    let scratch = Proxied::workspace();
    let mut proxy = Proxied::new(&scratch, "0");
    let destroy = call(1, "destroy", json!({})).to_string();
    let method = |spelling: &str| destroy.replace(r#""method":"tools/call""#, spelling);
    for line in [
        format!("[{destroy}]"),
        format!("{}{destroy}", request(2, "ping", json!({}))),
        destroy.replace(r#""id":1,"#, ""),
        destroy.replace(r#""id":1"#, r#""id":null"#),
        method(r#""method":"tools/call","method":"ping""#),
        method(r#""method":"ping","Method":"tools/call""#),
        method(r#""METHOD":"tools/call","result":{}"#),
        method(r#""method":"Tools/Call""#),
        method(r#""method":"tools/call\u0000x""#),
        method(r#""method":["tools/call"]"#),
    ] {
        proxy.client.send(&line);
        assert!(proxy.client.next()["error"]["message"].is_string(), "{line}");
        proxy.assert_quiet();
    }
    proxy.client.send(method(r#""\u006dethod":"tools\/c\u0061ll""#));
    assert_tool_error(&proxy.client.next()["result"], "[class-human-only]");
}

#[test]
fn a_carriage_return_cannot_split_a_line() {
    let scratch = Proxied::workspace();
    let mut proxy = Proxied::new(&scratch, "0");
    let line = format!("{{\"jsonrpc\":\"2.0\",\"method\":\"x\",\"params\":\r{}\r}}", call(1, "destroy", json!({})));
    proxy.client.send(&line);
    assert_eq!(proxy.server.line(), line.replace('\r', " "));
}

#[test]
fn an_id_in_use_is_refused() {
    let scratch = Proxied::workspace();
    let mut proxy = Proxied::new(&scratch, "0");
    proxy.client.send(call(1, "fetch", json!({})));
    proxy.server.next();
    for again in [call(1, "look", json!({})), json!({"jsonrpc": "2.0", "id": "1", "method": "ping"})] {
        proxy.client.send(again);
        assert!(proxy.client.next()["error"]["message"].as_str().unwrap().contains("use a new one"));
    }
    proxy.server.send(answer(1, "page"));
    assert_eq!(proxy.client.next(), answer(1, "page"));
    proxy.server.send(answer(1, "a second answer, which nobody reported"));
    proxy.server.send(cancel(5));
    assert_eq!(proxy.client.next(), cancel(5));
}

#[test]
fn a_call_cancelled_while_it_waits_is_never_sent() {
    let scratch = Proxied::workspace();
    let mut proxy = Proxied::new(&scratch, "10m");
    proxy.client.send(call(1, "deploy", json!({})));
    let key = asked(&scratch, 1);
    proxy.client.send(cancel(1));
    proxy.assert_quiet();
    grant(&scratch, &key);
    proxy.client.send(call(2, "deploy", json!({})));
    proxy.serves(2, "deployed");
    assert_eq!(scratch.events("execution.started").len(), 1);
}

#[test]
fn a_call_cancelled_after_it_was_sent_is_unknown_and_its_late_result_is_dropped() {
    let scratch = Proxied::workspace();
    let mut proxy = Proxied::new(&scratch, "0");
    proxy.client.send(call(1, "fetch", json!({})));
    proxy.server.next();
    proxy.client.send(cancel(1));
    assert_eq!(proxy.server.next(), cancel(1));
    eventually("the outcome", || scratch.events("execution.indeterminate").pop());
    // The record can be read before it is synced. A whole call later, the first one is over.
    proxy.client.send(call(2, "look", json!({})));
    proxy.serves(2, "notes");
    proxy.client.send(request(1, "ping", json!({})));
    assert!(proxy.client.next()["error"].is_object());
    proxy.server.send(answer(1, "late"));
    proxy.assert_quiet();
}

#[test]
fn a_server_that_dies_mid_call_leaves_the_outcome_unknown() {
    let scratch = Proxied::workspace();
    let mut proxy = Proxied::new(&scratch, "10m");
    proxy.client.send(call(1, "deploy", json!({})));
    asked(&scratch, 1);
    for line in [call(2, "post", json!({})), request(3, "ping", json!({}))] {
        proxy.client.send(line);
        proxy.server.next();
    }
    proxy.server.hang_up();
    let mut answers = [(); 3].map(|()| proxy.client.next());
    answers.sort_by_key(|answer| answer["id"].as_u64());
    assert_tool_error(&answers[0]["result"], "not sent");
    assert_tool_error(&answers[1]["result"], "[execution-indeterminate]");
    assert_eq!(answers[2]["error"]["code"], -32603);
    assert_eq!(proxy.exit_status(), Some(4));
    assert_eq!(["execution.started", "execution.indeterminate"].map(|kind| scratch.events(kind).len()), [1, 1]);
}

#[test]
fn an_unreadable_answer_or_a_signal_leaves_the_outcome_unknown() {
    let scratch = Proxied::workspace();
    let mut proxy = Proxied::new(&scratch, "0");
    proxy.client.send(call(1, "post", json!({})));
    proxy.server.next();
    proxy.server.send(r#"{"jsonrpc":"2.0","id":1,"result":{"a":NaN}}"#);
    assert_tool_error(&proxy.client.next()["result"], "[execution-indeterminate]");
    proxy.client.send(call(2, "post", json!({})));
    proxy.server.next();
    kill_process(Pid::from_child(&proxy.process.0), Signal::TERM).unwrap();
    assert_eq!((proxy.exit_status(), scratch.events("execution.indeterminate").len()), (Some(0), 2));
}

#[test]
fn a_server_that_does_not_start_is_named() {
    Proxied::workspace().run(&["mcp", "proxy", "--", "./missing"]).refused("io").says("\"./missing\" did not start");
}
