//! Functions that an agent calls itself, through the API.

use approval_core::{Value, json};

use crate::{
    serve_rig::{Caller, Served, refusal},
    support::{POLICY, Scratch, eventually},
    terminal::Terminal,
    web_rig::{Form, Page, Visitor},
};

fn start(extensions: &str) -> (Scratch, Served, Caller) {
    let scratch = Scratch::protected(POLICY);
    scratch.attest(POLICY, extensions);
    let served = scratch.serve();
    let bot = scratch.enrol("bot", &served);
    (scratch, served, bot)
}

fn refund(charge: &str, cents: u64) -> Value {
    json!({"function": "refund", "arguments": {"charge": charge, "cents": cents}})
}

fn proposal(payload: &Value) -> Value {
    json!({"adapter": "run", "class": "financial.refund", "payload": payload})
}

fn propose(bot: &Caller, payload: &Value) -> Value {
    bot.ok("propose", proposal(payload))["action"].take()
}

fn begin(bot: &Caller, action: &Value, payload: &Value) -> (u16, String) {
    refusal(bot.post("start", json!({"adapter": "run", "action_key": action["action_key"], "payload": payload})))
}

fn complete(bot: &Caller, action: &Value) -> (u16, String) {
    refusal(bot.post("finish", json!({"adapter": "run", "action_key": action["action_key"], "outcome": "completed"})))
}

/// Edits the one request that waits.
fn edit(alice: &Visitor, payload: &Value) -> Page {
    let form = alice.get(&format!("{}/edit", alice.get("").form().action)).is(200).form();
    alice.submit(&form, &[("json", &payload.to_string())])
}

#[test]
fn a_function_reads_as_one_starts_once_and_is_found_afterwards() {
    let ((scratch, _served, bot), call) = (start(""), refund("ch_1", 500));
    let action = propose(&bot, &call);
    let id = action["id"].as_str().unwrap();
    let card = scratch.ok(&["show", id]).says("Function call").says("refund").says("\"cents\": 500").stdout;
    assert!(!card.contains("Folder") && !card.contains("Script"), "{card}");
    assert_eq!(begin(&bot, &action, &call).1, "token-required");
    scratch.ok(&["grant", id]);
    assert_eq!(begin(&bot, &action, &refund("ch_1", 501)).1, "payload-mismatch");
    assert_eq!(begin(&bot, &action, &call).0, 200);
    assert_eq!(begin(&bot, &action, &call).1, "already-executed");
    assert_eq!(complete(&bot, &action).0, 200);
    assert_eq!(propose(&bot, &call)["state"], "executed");
    let found = scratch.ok(&["history", "ch_1", "--json"]).json();
    assert_eq!(found["actions"][0]["target"], "refund(cents: 500, charge: ch_1)");
}

#[test]
fn a_malformed_function_call_is_refused() {
    let (scratch, _served, bot) = start("");
    for payload in [
        json!({"function": "refund"}),
        json!({"function": "refund", "arguments": []}),
        json!({"function": 1, "arguments": {}}),
        json!({"function": "r\u{435}fund", "arguments": {}}),
        json!({"function": "f".repeat(257), "arguments": {}}),
        json!({"function": "refund", "arguments": {}, "argv": ["rm"], "cwd": "/"}),
    ] {
        assert_eq!(refusal(bot.post("propose", proposal(&payload))), (400, "payload-invalid".into()), "{payload}");
    }
    assert!(scratch.events("task.registered").is_empty());
}

#[test]
fn equal_function_calls_are_one_action_within_a_scope() {
    let (_scratch, _served, bot) = start("");
    let in_scope = |scope: Value| {
        let mut body = proposal(&refund("ch_1", 500));
        body["scope"] = scope;
        bot.post("propose", body)
    };
    let [none, one, again, two] = [Value::Null, "1".into(), "1".into(), "2".into()]
        .map(|scope| in_scope(scope).1["action"]["action_key"].as_str().unwrap().to_owned());
    assert!(one == again && one != two && one != none);
    assert_eq!(refusal(in_scope("s".repeat(4097).into())), (400, "usage".into()));
}

#[test]
fn rules_and_standing_approvals_read_a_functions_arguments() {
    let (scratch, _served, bot) = start(
        "may_vary: { financial.refund: [arguments.cents] }
rules:
  small: { class: financial.refund, when: { function: { is: refund }, payload.arguments.cents: { max: 100 } }, autonomy: autonomous }",
    );
    let state = |payload: &Value| propose(&bot, payload)["state"].take();
    let other = |cents| json!({"function": "charge", "arguments": {"charge": "ch_1", "cents": cents}});
    assert_eq!(state(&refund("ch_1", 100)), "registered");
    assert_eq!(state(&other(100)), "requested");

    let seen = propose(&bot, &refund("ch_1", 101));
    assert_eq!(seen["state"], "requested");
    scratch.allow(seen["id"].as_str().unwrap(), &[]);
    assert_eq!(begin(&bot, &propose(&bot, &refund("ch_1", 900)), &refund("ch_1", 900)).0, 200);
    assert_eq!([state(&refund("ch_2", 900)), state(&other(900))], ["requested", "requested"]);
}

#[test]
fn only_a_functions_arguments_can_be_edited_and_only_the_edit_starts() {
    let ((scratch, served, bot), call, edited) = (start(""), refund("ch_1", 500), refund("ch_1", 50));
    let (alice, stranger, action) = (served.operator(), scratch.enrol("other", &served), propose(&bot, &call));
    for other in [
        json!({"function": "charge", "arguments": call["arguments"]}),
        json!({"function": "refund", "arguments": {"charge": "ch_1"}}),
        json!({"function": "refund", "arguments": {"charge": "ch_1", "cents": 500, "all": true}}),
    ] {
        edit(&alice, &other).is(409).says("only the values in");
    }
    edit(&alice, &json!({"argv": ["true"], "cwd": "/"})).is(409).says("not-editable");
    edit(&alice, &edited).is(200);

    let told = propose(&bot, &call);
    assert_eq!((&told["state"], &told["edited"]["payload"]), (&json!("granted"), &edited));
    assert_eq!(begin(&bot, &action, &call).1, "payload-mismatch");
    assert_eq!(begin(&stranger, &action, &edited).1, "action-not-registered");
    assert_eq!(begin(&stranger, &told["edited"], &edited).1, "action-not-registered");
    assert_eq!(begin(&bot, &action, &edited).0, 200);
    assert_eq!(begin(&bot, &action, &edited).1, "already-executed");
    assert_eq!(complete(&stranger, &action).1, "action-not-registered");
    assert_eq!(complete(&bot, &action).0, 200);
    assert_eq!(propose(&bot, &call)["state"], "executed");
    assert_eq!(scratch.events("execution.started")[0]["action_key"], told["edited"]["action_key"]);
    scratch.ok(&["log", "verify"]);

    propose(&bot, &json!({"argv": ["true"], "cwd": "/"}));
    let card = alice.get("").lacks("/edit");
    let form = Form { action: format!("{}/edit", card.form().action), ..card.form() };
    alice.submit(&form, &[("json", &edited.to_string())]).is(409).says("not-editable");
}

#[test]
fn a_functions_arguments_are_edited_in_the_terminal_too() {
    let (mut scratch, _served, bot) = start("");
    let action = propose(&bot, &refund("ch_1", 500));
    scratch.env.insert("EDITOR".into(), "sed -i s/fund/pay/".into());
    let mut inbox = Terminal::open(scratch.command(&["inbox"]));
    inbox.answers("[q]uit?", "e").sees("only the values in").answers("again?", "n").answers("[q]uit?", "q").exits(0);

    scratch.env.insert("EDITOR".into(), "sed -i s/500/50/".into());
    let mut inbox = Terminal::open(scratch.command(&["inbox"]));
    inbox.answers("[q]uit?", "e").answers("in its place?", "y").sees("Approved as edited").exits(0);
    assert_eq!(begin(&bot, &action, &refund("ch_1", 50)).0, 200);
}

#[test]
fn a_function_call_whose_edit_lapsed_goes_to_a_human_again() {
    let ((scratch, served, bot), call) = (start("spend_within: 1s"), refund("ch_1", 500));
    let first = propose(&bot, &call);
    edit(&served.operator(), &refund("ch_1", 50)).is(200);
    eventually("the edit to lapse", || (bot.wait(&first)["state"] == "expired").then_some(()));
    scratch.attest(&format!("{POLICY}  financial.*: {{ autonomy: autonomous }}\n"), "spend_within: 1s");

    let second = propose(&bot, &call);
    assert_eq!((&second["state"], &second["edited"]), (&json!("requested"), &Value::Null));
    assert_ne!(second["action_key"], first["action_key"]);
    assert_eq!(propose(&bot, &call)["action_key"], second["action_key"]);
}
