//! The tools of a server behind the wall, as an MCP client sees them.

use approval_core::{Value, json};

use crate::{
    mcp_http::result,
    mcp_serve::{connect, drive},
    mcp_stand_in::Via,
    mcp_support::{POLICY, asked, assert_tool_error, call, grant, request},
    mcp_wall::Wall,
};

const ID: u64 = 1234567890123456789;

fn list() -> Value {
    request(1, "tools/list", json!({}))
}

/// The gate's own words on a call of `notes__TOOL`.
fn told(wall: &Wall, tool: &str, text: &str) -> Value {
    wall.bot.mcp(call(1, &format!("notes__{tool}"), json!({"text": text})))["structuredContent"].take()
}

fn repeating(tool: &str, text: &str, key: &Value) -> Value {
    call(1, "Repeat", json!({"tool": format!("notes__{tool}"), "arguments": {"text": text}, "repeat_key": key}))
}

#[track_caller]
fn offered_key(refusal: &Value) -> Value {
    refusal["message"].as_str().unwrap().split_once("its repeat key is ").unwrap().1.into()
}

#[test]
fn each_agent_is_offered_what_it_may_use_over_http_and_over_stdio() {
    let wall = Wall::new(Via::Url);
    let mut entry = wall.notes.entry(&wall.scratch, Via::Url);
    entry["tools"] = json!({"look": "read.notes", "post": "chat.post", "destroy": "ops.destroy"});
    let rules = json!({"quiet": {"class": "chat.*", "agents": "intern", "autonomy": "human-only"}});
    let policy = format!("{POLICY}  mcp.unmapped: {{ autonomy: human-only }}\n");
    wall.scratch.attest(&policy, &json!({"mcp": {"notes": entry}, "rules": rules}).to_string());
    let intern = wall.scratch.enrol("intern", &wall.served);
    assert_eq!(wall.bot.tool_names(), json!(["notes__look", "notes__post", "status", "wait", "withdraw", "Repeat"]));
    assert_eq!(intern.tool_names(), json!(["notes__look", "status", "wait", "withdraw", "Repeat"]));
    for (tool, arguments) in [
        ("notes__post", json!({})),
        ("notes__destroy", json!({})),
        ("Repeat", json!({"tool": "notes__post"})),
        ("notes", json!({"payload": {"tool": "post", "arguments": {}}})),
    ] {
        assert_tool_error(&intern.mcp(call(1, tool, arguments)), "there is no tool");
    }
    assert!(wall.notes.books().calls.is_empty());

    let (listed, mut own) = (intern.mcp(list())["tools"].take(), wall.notes.books().tools[0].clone());
    own["name"] = "notes__look".into();
    own.as_object_mut().unwrap().remove("outputSchema");
    assert_eq!(listed[0], own);
    let (mut client, _process) = connect(intern.command(&wall.scratch, &["mcp", "serve", "--wait", "25s"]));
    assert_eq!(client.ask(list())["tools"], listed);
    let looked = client.ask(call(2, "notes__look", json!({"id": ID})));
    assert_eq!([&looked["structuredContent"]["id"], &wall.notes.books().calls[0]["arguments"]["id"]], [ID; 2]);
}

#[test]
fn a_call_arrives_with_its_metadata_and_acts_once_unless_it_is_repeated_on_purpose() {
    let wall = Wall::new(Via::Command);
    let arguments = json!({"text": "hi", "id": ID});
    let number = |name: &str, arguments: &Value, id: u64| {
        let meta = json!({"example.org/tenant": "north", "claudecode/toolUseId": id});
        let params = json!({"name": name, "arguments": arguments, "_meta": meta});
        wall.bot.mcp(request(id, "tools/call", params))["structuredContent"]["call"].take()
    };
    assert_eq!([1, 2].map(|id| number("notes__post", &arguments, id)), [1, 1]);
    let repeat = |key: &Value| {
        let meta = json!({"example.org/tenant": "north"});
        let arguments = json!({"tool": "notes__post", "arguments": arguments, "repeat_key": key});
        let params = json!({"name": "Repeat", "arguments": arguments, "_meta": meta});
        wall.bot.mcp(request(3, "tools/call", params))["structuredContent"].take()
    };
    let key = offered_key(&repeat(&json!("")));
    let (second, again) = (repeat(&key), repeat(&key));
    assert_eq!(offered_key(&repeat(&json!("my-own"))), second["repeat_key"]);
    let third = repeat(&second["repeat_key"]);
    assert_eq!([second, again, third].map(|mut told| told["detail"]["structuredContent"]["call"].take()), [2, 2, 3]);
    let sent = json!({"name": "post", "arguments": arguments, "_meta": {"example.org/tenant": "north"}});
    assert_eq!(wall.notes.books().calls, vec![sent; 3]);
}

#[test]
fn a_call_with_an_unknown_outcome_is_not_repeated_until_a_human_has_reconciled_it() {
    let wall = Wall::new(Via::Url);
    assert_tool_error(&wall.bot.mcp(repeating("post", "die", &Value::Null)), "none to repeat");
    assert_tool_error(&wall.bot.mcp(repeating("look", "", &Value::Null)), "afresh");
    let (of_another, unknown) = (told(&wall, "post", "fail")["repeat_key"].take(), told(&wall, "post", "die"));
    for key in [Value::Null, json!("my-own"), of_another] {
        assert_tool_error(&wall.bot.mcp(repeating("post", "die", &key)), "execution-indeterminate");
    }
    assert_eq!(wall.notes.books().calls.len(), 2);
    let key = unknown["action_key"].as_str().unwrap();
    wall.scratch.ok(&["execution", "reconcile", key, "--resolution", "not-executed", "--note", "Not there."]);
    wall.bot.mcp(repeating("post", "die", &told(&wall, "post", "die")["repeat_key"]));
    assert_tool_error(&wall.bot.mcp(repeating("post", "die", &Value::Null)), "execution-indeterminate");
    assert_eq!(wall.notes.books().calls.len(), 3);
}

#[test]
fn a_repeat_and_a_humans_retry_send_once_in_either_order() {
    let wall = Wall::new(Via::Url);
    wall.notes.books().refuses_calls = Some(401);
    let [one, two] = ["one", "two"].map(|text| told(&wall, "post", text));
    let repeat =
        |text, failed: &Value| wall.bot.mcp(repeating("post", text, &failed["repeat_key"]))["structuredContent"].take();
    let retry = |failed: &Value| wall.scratch.run(&["retry", failed["action_key"].as_str().unwrap()]);
    let two_again = repeat("two", &two);
    wall.notes.books().refuses_calls = None;
    retry(&one).ok();
    assert_eq!(repeat("one", &one)["done"], true);
    assert_eq!(repeat("two", &two_again)["done"], true);
    [two, two_again].iter().for_each(|failed| _ = retry(failed).refused("not-retryable"));
    assert_eq!(wall.notes.books().calls.len(), 2);
}

#[test]
fn the_same_repeat_waits_for_one_request_and_then_gets_its_result() {
    let wall = Wall::new(Via::Url);
    wall.call("deploy", "hi");
    grant(&wall.scratch, &asked(&wall.scratch, 1));
    wall.scratch.await_events("execution.completed", 1);
    let (mut client, _process) = connect(wall.bot.command(&wall.scratch, &["mcp", "serve", "--wait", "10ms"]));
    let key = offered_key(&client.ask(repeating("deploy", "hi", &Value::Null))["structuredContent"]);
    for key in [&key, &key, &Value::Null] {
        assert_tool_error(&client.ask(repeating("deploy", "hi", key)), "pending");
    }
    grant(&wall.scratch, &asked(&wall.scratch, 2));
    wall.scratch.await_events("execution.completed", 2);
    let done = client.ask(repeating("deploy", "hi", &key));
    assert_eq!(done["structuredContent"]["detail"]["structuredContent"]["call"], 2, "{done}");
    assert_eq!(wall.scratch.events("approval.requested").len(), 2);
}

#[test]
fn a_mistyped_name_is_answered_with_the_nearest_that_are_listed() {
    let wall = Wall::new(Via::Url);
    let calling = |name| wall.bot.mcp(call(1, name, json!({})));
    assert_tool_error(&calling("notes__psot"), "the nearest are notes__post, ");
    assert_tool_error(&calling("deploy"), "the nearest are notes__deploy, ");
    assert_tool_error(&calling("email"), "`approval setup adapter email`");
    assert!(!calling("notes__destro").to_string().contains("destroy"));
}

#[test]
fn an_approver_edits_the_digits_of_an_id_and_the_model_is_told() {
    let wall = Wall::new(Via::Url);
    let waiting = wall.bot.send_mcp(call(1, "notes__deploy", json!({"text": "hi", "id": ID})));
    asked(&wall.scratch, 1);
    let alice = wall.served.operator();
    let card = alice.get("").says(&format!("&quot;id&quot;: {ID}"));
    let form = alice.get(&format!("{}/edit", card.form().action)).form();
    let edit = |id: Value| {
        let integers = json!({"/arguments/id": (ID + 1).to_string()});
        let payload = json!({"tool": "deploy", "arguments": {"id": id}, "integers": integers});
        alice.submit(&form, &[("json", &payload.to_string())])
    };
    edit(json!(7)).is(409).says("its place holds null");
    edit(Value::Null).is(200);
    let told = result(waiting)["structuredContent"].take();
    assert_eq!(told["edited"]["payload"]["arguments"], json!({"id": ID + 1}), "{told}");
    assert_eq!(told["detail"]["structuredContent"]["call"], 1);
    assert_eq!(wall.notes.books().calls[0]["arguments"], json!({"id": ID + 1}));
}

#[test]
fn the_answer_to_a_read_is_kept_for_a_caller_that_hung_up() {
    let wall = Wall::new(Via::Url);
    let peek = call(1, "notes__peek", json!({"text": "salaries"}));
    let waiting = wall.bot.send_mcp(&peek);
    let key = asked(&wall.scratch, 1);
    drop(waiting);
    grant(&wall.scratch, &key);
    wall.scratch.await_events("execution.completed", 1);
    assert_eq!(wall.bot.mcp(&peek)["content"][0]["text"], "salaries");
}

#[test]
#[ignore = "needs Python with mcp"]
fn the_official_client_takes_every_kind_of_answer() {
    for revision in ["2026-07-28", "2025-11-25"] {
        let wall = Wall::new(Via::Url);
        let url = format!("http://{}/mcp", wall.served.address);
        drive(&wall.scratch, json!({"scene": "wall", "revision": revision, "url": url, "keys": [wall.bot.key]}));
        assert_eq!(wall.notes.books().calls[1]["arguments"]["id"], ID);
    }
}
