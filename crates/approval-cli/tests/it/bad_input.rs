//! Files as people save them, and text as agents write it.

use approval_core::json;

use crate::support::{POLICY, Scratch, finish, mail};

fn as_saved_on_windows(text: &str) -> String {
    format!("\u{feff}{}", text.replace('\n', "\r\n"))
}

#[test]
fn a_byte_order_mark_and_crlf_change_nothing() {
    let scratch = Scratch::cooperative(POLICY);
    let mailbox = approval_adapters::email::Mailbox::start().unwrap();
    scratch.store(mailbox.credentials().into_iter().map(|(name, value)| (name, as_saved_on_windows(&(value + "\n")))));
    scratch
        .write("APPROVAL.md", as_saved_on_windows(&std::fs::read_to_string(scratch.dir.join("APPROVAL.md")).unwrap()));
    assert_eq!(scratch.ok(&["policy", "diff", "--json"]).json()["changes"], json!([]));
    scratch.ok(&["policy", "attest"]);
    scratch.write("m.json", as_saved_on_windows(&format!("{:#}\n", mail())));
    scratch.ok(&["grant", &scratch.pending(&mail())]);
    scratch.ok(&["do", "email", "--payload", "m.json"]);
    assert_eq!(mailbox.messages().len(), 1);
}

#[test]
fn a_refusal_names_the_file_and_the_place_and_appends_nothing() {
    let scratch = Scratch::cooperative(POLICY);
    let send = |content: &[u8]| {
        scratch.write("m.json", content);
        scratch.run(&["do", "email", "--payload", "m.json"]).says("m.json")
    };
    send(b"{\n\"to\": 1,\n\"to\": 2}").exits(2).says("line 3");
    send(br#"{"from": "a@b.example", "to": "c@d.example", "subjet": "", "body": ""}"#).exits(1).says("subjet");
    send(&vec![b' '; (16 << 20) + 1]).refused("payload-too-large").says("16 MiB");
    scratch.write("t.md", "---\nid: t\napproval:\n  orign: {}\n---\n");
    scratch.run(&["register", "t.md"]).refused("envelope-invalid").says("t.md").says("line 4");
    scratch.run(&["register", "missing.md", "--json"]).exits(2).refused("task-file-unreadable");
    scratch.run(&["do", "emial", "--payload", "t.md", "--wait", "soon", "--json"]).exits(2).refused("usage");
    scratch.write_policy(&POLICY.replace("approval_ttl", "aproval_ttl"), "");
    scratch.run(&["policy", "attest"]).says("APPROVAL.md").says("line 3").says("approval_ttl");
    assert_eq!(scratch.records().len(), 1);
}

#[test]
fn no_verb_lets_an_agents_text_drive_the_terminal() {
    let scratch = Scratch::cooperative(POLICY);
    let mut message = mail();
    message["body"] = "pay\u{202e}321\u{200b}\u{9b}2J".into();
    let key = "k\u{202e}\u{200b}";
    scratch.propose(&message, &["--key", key, "--summary", "ok\x1b[2K\rhidden\nThe gate"]).exits(6);
    let verbs: [&[&str]; 6] = [
        &["show", key, "--details"],
        &["queue"],
        &["log", "tail"],
        &["token", key],
        &["wait", key, "--timeout", "0"],
        &["grant", key],
    ];
    for (verb, form) in verbs.into_iter().flat_map(|verb| [(verb, &[][..]), (verb, &["--json"][..])]) {
        let printed = finish(scratch.command(&[verb, form].concat()), "").text();
        assert!(
            !printed.is_empty() && !printed.contains(['\x1b', '\r', '\u{202e}', '\u{200b}', '\u{9b}']),
            "{verb:?}: {printed:?}"
        );
    }
    assert_eq!(scratch.ok(&["show", key]).stdout.matches("\nThe gate").count(), 1);
    assert_eq!(scratch.ok(&["show", key, "--json"]).json()["payload"], message);
}
