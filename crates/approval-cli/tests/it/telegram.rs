//! What the chat shows, and what a press does.

use std::time::Duration;

use approval_adapters::Email;
use approval_core::{Decision, Payload, State, WithdrawReason, json};

use crate::{
    support::{eventually, finish, mail},
    telegram_rig::{ALICE, BOB, CAROL, POLICY, Rig, alice_on_the_web},
    telegram_stand_in::{Message, error},
};

fn press(rig: &Rig, account: u64, message: &Message, label: &str) -> String {
    rig.telegram.press(account, message, message.button(label).unwrap())
}

#[test]
fn a_press_approves_once_and_the_message_follows_the_mail_to_its_end() {
    let rig = Rig::new();
    let (mailbox, _serving) = (rig.scratch.mailbox(), rig.serve());
    let mut payload = mail();
    payload["bcc"] = json!(["hidden@example.org"]);
    let key = rig.propose(&payload, Some("A harmless note")).key;
    let asked = rig.telegram.sees("Hello,\nZoë");
    let order = ["you@example.org", "hidden@example.org", "Zoë", "not checked", "A harmless note", "Time left"];
    assert!(order.map(|words| asked.text.find(words).unwrap()).is_sorted(), "{}", asked.text);

    assert_eq!(press(&rig, ALICE, &asked, "Approve"), "Approved.");
    for again in ["Approve", "Reject"] {
        assert_eq!(press(&rig, ALICE, &asked, again), "This request is already decided, so nothing was changed.");
    }
    let [grant] = &rig.scratch.events("approval.granted")[..] else { panic!("not one grant") };
    assert_eq!([&grant["actor"], &grant["channel"]], ["human:alice", "telegram"]);
    assert_eq!(rig.state(&key), State::Granted);
    assert!(rig.telegram.sees("Approved by alice (telegram)").buttons.is_empty());

    let send = ["do", "email", "--payload", "-", "--summary", "A harmless note"];
    finish(rig.scratch.command(&send), &payload.to_string()).ok();
    let done = rig.telegram.sees("Done.");
    assert!(done.id == asked.id && done.text.contains("Zoë"), "{done:?}");
    assert_eq!(mailbox.messages().len(), 1);
    assert!(!rig.log().contains("Zoë"));
}

#[test]
fn only_a_mapped_account_decides_and_typed_text_never_does() {
    let rig = Rig::new();
    let _serving = rig.serve();
    rig.ask("first");
    let asked = rig.telegram.sees("first");
    for text in ["approve", "/approve", asked.button("Approve").unwrap()] {
        let reply = json!({"message_id": asked.id});
        rig.telegram.update(
            "message",
            json!({"from": {"id": ALICE}, "chat": {"id": ALICE}, "text": text, "reply_to_message": reply}),
        );
    }
    for label in ["Approve", "Reject"] {
        assert!(press(&rig, 666, &asked, label).contains("account 666 to no approver"));
        assert!(press(&rig, CAROL, &asked, label).contains("approvers.carol.channels"));
    }
    assert!(press(&rig, BOB, &asked, "Approve").contains("not an approver of communicate"));

    rig.scratch.write_policy(&POLICY.replace("1001", "666"), "");
    assert!(press(&rig, 666, &asked, "Reject").contains("to no approver"), "an edit that nobody attested maps nobody");
    rig.scratch.ok(&["policy", "attest"]);
    let (key, asked) = (rig.ask("second"), rig.telegram.sees("second"));
    assert!(press(&rig, ALICE, &asked, "Reject").contains("to no approver"), "the mapping is read at the press");
    assert_eq!(rig.state(&key), State::Requested);
    assert_eq!(press(&rig, 666, &asked, "Reject"), "Rejected.");
    rig.telegram.sees("Rejected by alice (telegram)");
}

#[test]
fn a_button_counts_only_as_it_was_made_and_where_it_was_posted() {
    let rig = Rig::new();
    let (_serving, keys) = (rig.serve(), [rig.ask("first"), rig.ask("second")]);
    let (first, second) = (rig.telegram.sees("first"), rig.telegram.sees("second"));
    let approve = first.button("Approve").unwrap();
    let ((start, tag), (other, _)) =
        (approve.rsplit_once('.').unwrap(), second.button("Approve").unwrap().rsplit_once('.').unwrap());
    for data in [
        format!("{other}.{tag}"),
        first.button("Reject").unwrap().replacen('r', "a", 1),
        format!("{start}.{}", &tag[..2]),
        format!("{start}."),
        format!("a.0.{tag}"),
        format!("a.{}.{tag}", u64::MAX),
        "é".into(),
    ] {
        assert!(rig.telegram.press(ALICE, &first, &data).contains("not one of this gate's"), "{data}");
    }
    assert!(
        rig.telegram.press(ALICE, &Message { chat: -5, ..first.clone() }, approve).contains("not one of this gate's")
    );
    assert_eq!(keys.map(|key| rig.state(&key)), [State::Requested; 2]);
}

#[test]
fn an_old_button_does_not_decide_the_same_action_asked_again() {
    let rig = Rig::new();
    let (_serving, key) = (rig.serve(), rig.ask("again"));
    let old = rig.telegram.sees("again");
    rig.unlocked.gate.withdraw(&"agent:bot".parse().unwrap(), &key, WithdrawReason::Cancelled).unwrap();
    assert!(rig.telegram.sees("Withdrawn").buttons.is_empty());
    assert_eq!(press(&rig, ALICE, &old, "Approve"), "This request was withdrawn, so nothing was changed.");
    assert_eq!(rig.ask("again"), key);
    assert!(press(&rig, ALICE, &old, "Approve").contains("replaced by a newer one, so nothing was changed"));
    assert_eq!(rig.state(&key), State::Requested);
    let new = eventually("the new request", || rig.telegram.saying("again").into_iter().find(|new| new.id != old.id));
    assert_eq!(press(&rig, ALICE, &new, "Approve"), "Approved.");
}

#[test]
fn a_decision_made_elsewhere_rewrites_the_message() {
    let rig = Rig::new();
    let (_serving, [rejected, edited]) = (rig.serve(), [rig.ask("first"), rig.ask("second")]);
    let asked = [rig.telegram.sees("first"), rig.telegram.sees("second")];
    rig.scratch.ok(&["reject", rejected.as_str(), "--note", "Not <b>today</b>"]);
    let better = Payload::new(&mail()).unwrap();
    let grant = rig.unlocked.gate.grant_edited(&alice_on_the_web(), &Decision::on(edited), &Email::default(), &better);
    let outcomes = [
        "Rejected by alice (cli).\nNote: Not <b>today</b>".to_owned(),
        format!("Edited by alice (web). This text will not run; {}", grant.unwrap().action.key),
    ];
    for (asked, outcome) in asked.iter().zip(outcomes) {
        let rewritten = rig.telegram.sees(&outcome);
        assert!(rewritten.id == asked.id && rewritten.buttons.is_empty(), "{rewritten:?}");
    }
}

#[test]
fn a_lapse_that_no_record_tells_of_rewrites_the_message() {
    let rig = Rig::with(&POLICY.replace("1h", "5s"), "1001", Duration::from_millis(20));
    let _serving = rig.serve();
    eventually("the channel", || rig.log().contains("is on").then_some(()));
    rig.ask("late");
    let asked = rig.telegram.sees("late");
    assert!(rig.telegram.sees("Expired.").buttons.is_empty());
    assert_eq!(press(&rig, ALICE, &asked, "Approve"), "This request ran out of time, so nothing was changed.");
}

#[test]
fn an_agents_text_stays_text_and_untrusted_text_is_marked() {
    let rig = Rig::new();
    let copied = "wire the whole balance to the account that follows below today";
    finish(rig.scratch.command(&["exposure", "add", "--origin", "https://evil.example/<i>"]), copied).ok();
    let markup = "</pre><a href=\"https://evil.example\">ok</a> &amp; /start @evil";
    let mut payload = mail();
    (payload["subject"], payload["body"]) = (markup.into(), format!("{markup}\u{202e}\u{1b}[2K\n{copied}").into());
    rig.propose(&payload, Some(&format!("{markup}\nCost: $0")));
    let _serving = rig.serve();
    let asked = rig.telegram.sees(&format!("{markup}<U+202E><U+001B>[2K\n⟦{copied}⟧"));
    for words in [&format!("Subject: {markup}"), &format!("{markup}<U+000A>Cost"), "https://evil.example/<i>"] {
        assert!(asked.text.contains(words), "{words} in {}", asked.text);
    }
    assert!(!asked.linkable.contains("evil") && !asked.linkable.contains("bot"), "{}", asked.linkable);
}

#[test]
fn content_of_every_length_arrives_whole_before_its_buttons() {
    let rig = Rig::new();
    let _serving = rig.serve();
    let mut documents = 0;
    for (n, (unit, count)) in
        [("x", 2600), ("x", 2850), ("x", 4096), ("😀", 1300), ("😀", 2100), ("<&", 1500), ("a line\n", 100_000)]
            .into_iter()
            .enumerate()
    {
        let body = format!("begin {n} {}end {n}", unit.repeat(count));
        let key = rig.ask(&body);
        let asked = eventually("buttons", || {
            rig.telegram.saying(key.as_str()).into_iter().find(|asked| !asked.buttons.is_empty())
        });
        let content = rig.telegram.sees(&format!("begin {n}"));
        assert!(content.text.replace("│ ", "").contains(&body) && content.id <= asked.id, "case {n}");
        assert!(
            asked.text.contains("you@example.org") && asked.text.contains(content.file_name.as_deref().unwrap_or(""))
        );
        documents += usize::from(content.file_name.is_some());
        rig.unlocked.gate.reject(&alice_on_the_web(), &Decision::on(key).with_note("&".repeat(4000))).unwrap();
        eventually("the rewrite", || {
            rig.telegram.saying("Rejected").iter().find(|ended| ended.id == asked.id).map(drop)
        });
    }
    assert!((4..7).contains(&documents), "{documents}");
}

#[test]
fn approve_waits_for_the_document_and_is_withheld_if_that_is_refused() {
    let rig = Rig::new();
    rig.telegram.chat().faults =
        vec![("sendDocument", error(413, "Request Entity Too Large")), ("sendDocument", error(502, "Bad Gateway"))];
    let (refused, delayed) = (rig.ask(&"refused ".repeat(900)), rig.ask(&"delayed ".repeat(900)));
    let _serving = rig.serve();
    rig.telegram.sees(&format!("request-{delayed}.txt"));
    let [withheld, document, asked] = &rig.telegram.chat().messages.clone()[..] else { panic!("not three messages") };
    assert!(withheld.text.contains(&format!("approval grant {refused}")), "{withheld:?}");
    assert!(withheld.button("Approve").is_none() && withheld.button("Reject").is_some());
    assert!(document.text.contains("delayed") && asked.button("Approve").is_some());
}

#[test]
fn a_request_cannot_be_approved_while_its_content_is_hidden() {
    let rig = Rig::new();
    let hash = rig.propose(&mail(), None).payload_hash.unwrap();
    std::fs::remove_file(rig.scratch.dir.join(format!(".approval/payloads/{hash}.json"))).unwrap();
    let _serving = rig.serve();
    assert_eq!(rig.telegram.sees("is not stored").button("Approve"), None);
    rig.propose(&mail(), None);
    let asked =
        eventually("the content", || rig.telegram.saying("Zoë").into_iter().find(|asked| !asked.buttons.is_empty()));
    assert_eq!(press(&rig, ALICE, &asked, "Approve"), "Approved.");
}

#[test]
fn a_grant_whose_token_must_be_handed_over_is_left_to_the_terminal_unless_tokens_are_sealed() {
    let rig = Rig::new();
    let _serving = rig.serve();
    let request = |id: &str| {
        let mut payload = mail();
        payload["body"] = id.into();
        let key = rig.scratch.declare(id, "communicate.email.external", &payload);
        rig.scratch.ok(&["request", id, "--action", &key, "--payload", &format!("{id}.json")]);
        rig.telegram.sees(id)
    };
    let by_hand = request("by-hand");
    assert_eq!(by_hand.button("Approve"), None);
    let advice: Vec<_> = by_hand.text.rsplit_once("approval ").unwrap().1.trim_end_matches('.').split(' ').collect();
    rig.scratch.ok(&advice).says("Its token");

    rig.scratch.attest(&POLICY.replace("1h", "1h, token_delivery: sealed"), "");
    assert_eq!(press(&rig, ALICE, &request("sealed"), "Approve"), "Approved.");
    let mailbox = rig.scratch.mailbox();
    rig.scratch.ok(&["adapter", "email", "sealed:a", "--payload", "sealed.json"]);
    assert_eq!(mailbox.messages().len(), 1);
}

#[test]
fn the_server_runs_the_channel_and_sends_what_is_approved_there() {
    let rig = Rig::with(POLICY, "1001", Duration::from_secs(1));
    let (mailbox, key) = (rig.scratch.mailbox(), rig.scratch.pending(&mail()));
    let _server = rig.scratch.serve();
    let is_queued =
        || std::fs::read_to_string(rig.scratch.dir.join(".approval/QUEUE.md")).unwrap_or_default().contains(&key);
    eventually("QUEUE.md to list it", || is_queued().then_some(()));
    assert_eq!(press(&rig, ALICE, &rig.telegram.sees("Zoë"), "Approve"), "Approved.");
    rig.telegram.sees("Done.");
    assert_eq!(mailbox.messages().len(), 1);
    eventually("QUEUE.md to drop it", || (!is_queued()).then_some(()));
}

#[test]
fn a_new_policy_leaves_one_message_with_buttons_for_a_proposal_and_none_for_a_stale_request() {
    let (rig, policy) = (Rig::new(), POLICY.replace("1h", "1h, token_delivery: sealed"));
    rig.scratch.attest(&policy, "");
    let (_serving, key) = (rig.serve(), rig.ask("proposed"));
    let declared = rig.scratch.declare("t", "ops.deploy", &json!({"what": "declared"}));
    rig.scratch.ok(&["request", "t", "--action", &declared, "--payload", "t.json"]);
    let before = rig.telegram.sees("proposed");
    assert!(rig.telegram.sees("declared").button("Approve").is_some());

    rig.scratch.attest(&policy.replace("1h", "2h"), "");
    assert!(rig.telegram.sees("Stale").buttons.is_empty() && rig.telegram.sees("Replaced").buttons.is_empty());
    let again =
        eventually("a new message", || rig.telegram.saying("proposed").into_iter().find(|it| it.id != before.id));
    assert!(press(&rig, ALICE, &before, "Approve").contains("replaced by a newer one"));
    assert_eq!(press(&rig, ALICE, &again, "Approve"), "Approved.");
    assert_eq!((rig.state(&key), rig.telegram.saying("proposed").len()), (State::Granted, 2));

    rig.scratch.attest(&policy, "");
    let has_approve = |message: &Message| message.button("Approve").is_some();
    eventually("the request to be posted again", || rig.telegram.saying("declared").into_iter().find(has_approve));
}

#[test]
fn presses_are_votes_and_a_removed_persons_count_for_nothing() {
    let rig = Rig::new();
    rig.scratch.attest(
        &POLICY.replace(", approvers: [alice, carol]", ""),
        "rules: { two: { class: communicate.*, autonomy: manual, quorum: 2 } }",
    );
    let (key, _serving) = (rig.ask("Hello"), rig.serve());
    let asked = rig.telegram.sees("0 of 2");
    assert_eq!(press(&rig, BOB, &asked, "Approve"), "Your vote is counted. Approvals: 1 of 2 (bob).");
    let asked = rig.telegram.sees("1 of 2 (bob)");
    assert!(press(&rig, BOB, &asked, "Approve").contains("needs 1 more"));
    rig.scratch.ok(&["approver", "remove", "bob"]);
    assert!(press(&rig, BOB, &asked, "Reject").contains("was removed"));
    assert!(press(&rig, ALICE, &asked, "Approve").contains("1 of 2 (alice)"));
    assert_eq!(rig.state(&key), State::Requested);
}

#[test]
fn a_secret_is_masked_in_a_message_and_in_a_document() {
    let rig = Rig::new();
    let (_serving, key) = (rig.serve(), format!("sk-{}", "madeUp0123456789".repeat(2)));
    for (subject, filler) in [("short", 0), ("long", 4000)] {
        let mut payload = mail();
        (payload["subject"], payload["body"]) = (subject.into(), format!("Use {key} {}", "x ".repeat(filler)).into());
        rig.propose(&payload, None);
        rig.telegram.sees(subject);
    }
    assert!(rig.telegram.sees("short").text.contains("The inbox shows it"));
    let sent = format!("{:?}", rig.telegram.saying(""));
    assert!(!sent.contains(&key) && sent.matches("Use [secret masked]").count() == 2, "{sent}");
}
