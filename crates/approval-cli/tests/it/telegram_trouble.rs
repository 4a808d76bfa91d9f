//! Restarts, bursts, rival servers and a service that fails.

use std::{fs, time::Duration};

use approval_channels::telegram;
use approval_core::{Decision, Secret, json};

use crate::{
    support::eventually,
    telegram_rig::{ALICE, POLICY, Rig, alice_on_the_web},
    telegram_stand_in::{SECRET, TOKEN, error},
};

/// The state as it is once it names every one of `count` requests.
fn saved_state(rig: &Rig, count: usize) -> String {
    let read = || fs::read_to_string(rig.scratch.dir.join(".approval/telegram.state")).ok();
    eventually("the state", || read().filter(|state| state.matches("\"request\"").count() == count))
}

#[test]
fn a_stalled_answer_to_one_press_does_not_hold_up_the_next() {
    let rig = Rig::new();
    rig.telegram.chat().stalls_answers = true;
    let _serving = rig.serve();
    for (number, body) in [(1, "first mail"), (2, "second mail")] {
        rig.ask(body);
        let message = rig.telegram.sees(body);
        let (on, data) = (json!({"message_id": message.id, "chat": {"id": message.chat}}), message.button("Reject"));
        rig.telegram.update("callback_query", json!({"id": body, "from": {"id": ALICE}, "message": on, "data": data}));
        eventually("the rejection", || (rig.telegram.saying("Rejected by").len() == number).then_some(()));
    }
    assert!(!rig.log().contains("went unanswered"), "the second press waited for the first answer to time out");
}

#[test]
fn a_restart_repeats_nothing_and_catches_up() {
    let rig = Rig::new();
    let (serving, _, decided) = (rig.serve(), rig.ask("still open"), rig.ask("decided meanwhile"));
    saved_state(&rig, 2);
    drop(serving);
    rig.unlocked.gate.reject(&alice_on_the_web(), &Decision::on(decided)).unwrap();
    rig.ask("asked meanwhile");
    let _serving = rig.serve();
    rig.telegram.sees("asked meanwhile");
    assert!(rig.telegram.sees("decided meanwhile").text.contains("Rejected by alice (web)"));
    assert_eq!(rig.telegram.chat().messages.len(), 3);
    let open = rig.telegram.sees("still open");
    assert_eq!(rig.telegram.press(ALICE, &open, open.button("Approve").unwrap()), "Approved.");
}

#[test]
fn a_changed_state_file_cannot_hide_a_request_and_the_older_copy_still_works() {
    let rig = Rig::new();
    let (serving, _) = (rig.serve(), rig.ask("first"));
    let (old, state) = (rig.telegram.sees("first"), saved_state(&rig, 1));
    drop(serving);
    let hidden = rig.propose(&crate::support::mail(), None);
    let (tag, board) = state.split_once('\n').unwrap();
    let mut board: approval_core::Value = board.parse().unwrap();
    let post = json!({"message": 99, "key": hidden.key, "request": hidden.request.unwrap().head().hash, "lacks_content": false});
    board["posts"].as_array_mut().unwrap().push(post);
    rig.scratch.write(".approval/telegram.state", format!("{tag}\n{board}"));

    let _serving = rig.serve();
    rig.telegram.sees("Zoë");
    assert!(rig.log().contains("telegram.state was changed"));
    assert_eq!(rig.telegram.press(ALICE, &old, old.button("Reject").unwrap()), "Rejected.");
    eventually("both copies to be rewritten", || (rig.telegram.saying("Rejected by").len() == 2).then_some(()));
}

#[test]
fn a_burst_shows_ten_counts_the_rest_and_keeps_to_a_groups_pace() {
    let rig = Rig::with(POLICY, "-100200", Duration::from_millis(20));
    let keys: Vec<_> = (0..200).map(|n| rig.ask(&format!("mail {n}."))).collect();
    let _serving = rig.serve();
    rig.telegram.sees("More waiting: 190.");
    assert_eq!(rig.telegram.chat().messages.len(), 11);
    let first = rig.telegram.sees("mail 0.");
    assert_eq!(rig.telegram.press(ALICE, &first, first.button("Reject").unwrap()), "Rejected.");
    rig.telegram.sees("mail 10.");
    rig.telegram.sees("More waiting: 189.");
    assert_eq!(rig.telegram.chat().messages.len(), 12);

    for key in keys[1..].iter().rev() {
        rig.unlocked.gate.reject(&alice_on_the_web(), &Decision::on(key.clone())).unwrap();
    }
    rig.telegram.sees("No more requests");
    eventually("every rewrite", || (rig.telegram.saying("Rejected by").len() == 11).then_some(()));
    assert_eq!(rig.telegram.chat().messages.len(), 12);
}

#[test]
fn a_429_is_waited_out_and_other_failures_lose_nothing_and_show_no_token() {
    let rig = Rig::new();
    let quoting = format!("cannot reach /bot{TOKEN}/ or /bot7001%3A{SECRET}/");
    rig.telegram.chat().faults = vec![
        ("getUpdates", error(502, &quoting)),
        ("getUpdates", (200, json!("<html>"))),
        (
            "sendMessage",
            (429, json!({"ok": false, "description": "Too Many Requests", "parameters": {"retry_after": 40}})),
        ),
        ("sendMessage", error(307, "Elsewhere")),
        ("editMessageText", error(500, &quoting)),
        ("answerCallbackQuery", error(400, "Bad Request: query is too old")),
    ];
    let (_serving, _) = (rig.serve(), rig.ask("at last"));
    let asked = rig.telegram.sees("at last");
    let sends = rig.telegram.calls("sendMessage");
    assert!(sends.len() == 3 && sends[1] - sends[0] >= rig.second * 40, "{sends:?}");
    let on = json!({"message_id": asked.id, "chat": {"id": asked.chat}});
    rig.telegram.update(
        "callback_query",
        json!({"id": "late", "from": {"id": ALICE}, "message": on, "data": asked.button("Approve")}),
    );
    rig.telegram.sees("Approved by alice");
    assert!(rig.log().contains("502 cannot reach /bot7001:[token]/"), "{}", rig.log());
}

#[test]
fn a_second_server_stands_by_and_takes_over_when_the_first_stops() {
    let rig = Rig::with(POLICY, "1001", Duration::from_millis(250));
    let (first, _) = (rig.serve(), rig.ask("before"));
    let before = rig.telegram.sees("before");
    let _second = rig.serve();
    eventually("one to stand by", || rig.log().contains("standing by").then_some(()));
    rig.ask("during");
    saved_state(&rig, 2);
    assert!(rig.log().matches("is on").count() == 1 && rig.telegram.chat().conflicts >= 2, "{}", rig.log());
    drop(first);
    rig.ask("afterwards");
    rig.telegram.sees("afterwards");
    assert_eq!(rig.telegram.chat().messages.len(), 3);
    assert_eq!(rig.telegram.press(ALICE, &before, before.button("Approve").unwrap()), "Approved.");
}

#[test]
fn no_buttons_are_posted_while_a_webhook_would_take_the_presses() {
    let rig = Rig::new();
    rig.telegram.chat().has_webhook = true;
    let (_serving, _) = (rig.serve(), rig.ask("waits"));
    let polls = eventually("a second try", || Some(rig.telegram.calls("getUpdates")).filter(|polls| polls.len() >= 2));
    assert!(polls[1] - polls[0] >= rig.second * 30 && rig.telegram.chat().messages.is_empty());
    assert_eq!(rig.log().matches("webhook is active").count(), 1);
    rig.telegram.chat().has_webhook = false;
    rig.telegram.sees("waits");
    rig.telegram.chat().has_webhook = true;
    eventually("it to give way", || (rig.log().matches("standing by").count() == 2).then_some(()));
}

#[test]
fn the_variables_are_those_that_the_attested_policy_names() {
    let naming = |token: &str| format!("{POLICY}channels: {{ telegram: {{ token_env: {token} }} }}");
    let mut rig = Rig::with(&naming("BOT"), "1001", Duration::from_millis(20));
    let remove = |name| rig.unlocked.vault.update(|entries| Ok(entries.remove(name))).unwrap();
    remove(telegram::TOKEN);
    let serving = rig.serve();
    eventually("the complaint", || rig.log().contains("run `approval setup channel telegram`").then_some(()));
    remove(telegram::CHAT_ID);
    drop(serving);

    rig.ask("by variable");
    rig.scratch.write_policy(&naming("ANOTHER_SECRET"), "");
    rig.workspace.host.variable = |name| match name {
        "BOT" => Some(Secret::new(format!("{TOKEN}\r\n"))),
        "APPROVAL_TG_CHAT" => Some(Secret::new("77")),
        _ => panic!("{name} was read"),
    };
    let _serving = rig.serve();
    assert_eq!(rig.telegram.sees("by variable").chat, 77);
}

#[test]
fn a_first_and_a_new_token_need_no_restart() {
    let rig = Rig::new();
    let set = |token: &str| rig.unlocked.vault.update(|entries| entries.set(telegram::TOKEN, token)).unwrap();
    let says = |words: &str| eventually(words, || rig.log().contains(words).then_some(()));
    rig.unlocked.vault.update(|entries| Ok(entries.remove(telegram::TOKEN))).unwrap();
    let (_serving, _) = (rig.serve(), rig.ask("waits for the token"));
    says("Telegram is off");
    set("7001:revoked");
    says("the token is wrong or revoked");
    set(TOKEN);
    let message = rig.telegram.sees("waits for the token");
    assert_eq!(rig.telegram.press(ALICE, &message, message.button("Approve").unwrap()), "Approved.");
}
