//! `approval setup channel telegram`.

use std::time::Duration;

use approval_core::{Value, json};

use crate::{
    support::{POLICY, Scratch},
    telegram_rig::Rig,
    telegram_stand_in::{SECRET, StandIn, TOKEN},
    terminal::Terminal,
};

const SETUP: [&str; 3] = ["setup", "channel", "telegram"];

fn code_shown(terminal: &mut Terminal) -> String {
    let screen = terminal.sees("Waiting").screen();
    screen.split_once("https://t.me/gate_bot?start=").unwrap().1.lines().next().unwrap().into()
}

fn written_by(account: u64, text: &str) -> Value {
    json!({"from": {"id": account, "first_name": "Al\u{1b}[2Kice"}, "chat": {"id": account, "type": "private"}, "text": text})
}

#[test]
fn set_up_finds_the_sender_of_its_code_and_its_advice_lets_them_approve() {
    let rig = Rig::with(POLICY, "0", Duration::from_millis(20));
    rig.unlocked.vault.update(|entries| Ok(entries.remove("telegram.token"))).unwrap();
    rig.telegram.update("message", written_by(666, "/start"));
    let mut terminal = Terminal::open(rig.scratch.command(&SETUP));
    terminal.answers_unseen("token:", "1:x/../y").sees("digits, a colon");
    terminal.answers_unseen("token:", "7001:revoked").sees("401 Unauthorized").answers_unseen("token:", TOKEN);
    let code = code_shown(&mut terminal);
    rig.telegram.update("message", written_by(4242, &format!("/start {code}")));
    terminal
        .sees("Al<U+001B>[2Kice\" (account 4242)")
        .answers("Is that you", "y")
        .sees("approval policy attest")
        .exits(0);
    let screen = terminal.screen();
    assert!(!screen.contains(SECRET));
    assert_eq!(rig.telegram.sees("Paired").chat, 4242);

    let entry = screen.split("\n\n").find(|block| block.starts_with("approvers:")).unwrap();
    assert!(entry.contains("[cli, web, telegram]"), "{entry}");
    rig.scratch.attest(&POLICY.replace("approvers: { alice: { channels: [cli, web] } }", entry), "");
    let (_serving, _) = (rig.serve(), rig.ask("after set-up"));
    let asked = rig.telegram.sees("after set-up");
    assert_eq!(asked.chat, 4242);
    assert_eq!(rig.telegram.press(4242, &asked, asked.button("Approve").unwrap()), "Approved.");
}

#[test]
fn set_up_stores_nothing_for_an_anonymous_sender_or_a_bot_in_use() {
    let (scratch, telegram) = (Scratch::cooperative(POLICY), StandIn::start(Duration::from_millis(20)));
    scratch.store([("telegram.api_base", &telegram.url)]);
    scratch.run(&SETUP).refused("usage").says("telegram.chat_id");

    let mut terminal = Terminal::open(scratch.command(&SETUP));
    let mut anonymous =
        written_by(1087, &format!("/start@gate_bot {}", code_shown(terminal.answers_unseen("token:", TOKEN))));
    anonymous["sender_chat"] = json!({"id": -100});
    telegram.update("message", anonymous);
    terminal.sees("send it as yourself").exits(1);

    telegram.chat().has_webhook = true;
    Terminal::open(scratch.command(&SETUP)).answers_unseen("token:", TOKEN).sees("stop `approval serve`").exits(4);
    assert_eq!(scratch.ok(&["vault", "list"]).stdout.trim(), "telegram.api_base");
}

#[test]
fn a_proxy_variable_is_ignored_and_a_failure_to_connect_shows_no_token() {
    let (mut scratch, proxy) = (Scratch::cooperative(POLICY), StandIn::start(Duration::from_millis(20)));
    let hangs_up = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    scratch.store([("telegram.api_base", format!("http://{}", hangs_up.local_addr().unwrap()))]);
    std::thread::spawn(move || hangs_up.incoming().for_each(drop));
    scratch.env.extend(["ALL_PROXY", "http_proxy"].map(|name| (name.into(), proxy.url.clone())));
    let mut terminal = Terminal::open(scratch.command(&SETUP));
    let screen = terminal.answers_unseen("token:", TOKEN).sees("That did not work").sees("token:").screen();
    assert!(screen.contains("no answer") && !screen.contains(SECRET) && !screen.contains("/bot"), "{screen}");
    terminal.types("").exits(1);
}
