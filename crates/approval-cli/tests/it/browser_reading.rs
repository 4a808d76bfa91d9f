//! What an approver can read on a card, as a browser lays it out.

use std::fs;

use approval_core::{Digest, Value, json};

use crate::{
    browser_driver::Browser,
    serve_rig::Served,
    support::{POLICY, Scratch, eventually, finish},
    web::mail_with,
    web_rig::Visitor,
};

/// 8 by 2000 pixels.
const PNG: &str =
    "iVBORw0KGgoAAAANSUhEUgAAAAgAAAfQAQAAAADXviPqAAAAG0lEQVR42u3BMQEAAADCoPVPbQwfoAAAAIC3AQ+gAAFUpTheAAAAAElFTkSuQmCC";
const PAGE: &str = "<script>localStorage.ran = 1</script>";

fn inbox(served: &Served) -> Browser {
    let mut browser = Browser::start();
    browser.open(&served.web_url);
    browser.click("button", 1);
    browser.until("$('.card') && document.readyState === 'complete'");
    browser
}

fn text(browser: &mut Browser, selector: &str) -> String {
    browser.eval(&format!("$({}).innerText", json!(selector))).as_str().expect(selector).into()
}

/// How far from the left of the screen each of `words` is drawn within the element.
fn lefts(browser: &mut Browser, selector: &str, words: &[&str]) -> Vec<f64> {
    let script = format!(
        "{}.map((word) => {{
            const texts = document.createTreeWalker($({}), NodeFilter.SHOW_TEXT), range = new Range();
            while (texts.nextNode() && !texts.currentNode.data.includes(word));
            const at = texts.currentNode.data.indexOf(word);
            range.setStart(texts.currentNode, at);
            range.setEnd(texts.currentNode, at + word.length);
            return range.getBoundingClientRect().left;
        }})",
        json!(words),
        json!(selector)
    );
    serde_json::from_value(browser.eval(&script)).unwrap()
}

fn with_files() -> Value {
    mail_with(json!({"attachments": [
        {"filename": "terms.txt", "text": "Pay by Friday.\nNo later."},
        {"filename": "scan.png", "content_type": "image/png", "content_base64": PNG},
        {"filename": "é \"a\"; b.html", "content_type": "text/html", "text": PAGE},
    ]}))
}

#[test]
#[ignore = "needs Chromium"]
fn prose_runs_in_its_own_direction_and_addresses_and_commands_do_not() {
    let scratch = Scratch::protected(POLICY);
    let kept = "می\u{200c}خواهم ❤\u{fe0f} 👨\u{200d}👩\u{200d}👧";
    let numbers =
        "טלפון \u{2066}+972 31 4567\u{2069} \u{202a}88 99\u{202c}\nראה https://example.org/שלום/עולם/601 תודה";
    let body = format!(
        "PayPal أرسل لك 250 اليوم\nThanks, Dana\n{numbers}\nעיין x.org/אב/גד\n{kept}\nx.org/نامه\u{200c}ها \u{202e}"
    );
    scratch.pending(&mail_with(json!({"subject": "שלם 100 אל Dana היום", "body": body})));
    finish(scratch.agent_command(&["run", "--class", "files.write", "--", "cp", "אב", "גד"]), "").exits(6);
    let served = scratch.serve();
    let mut browser = inbox(&served);
    for (selector, left_to_right) in [
        (".subject", &["היום", "Dana", "אל", "100", "שלם"][..]),
        (".body", &["اليوم", "250", "أرسل", "PayPal"]),
        (".body", &["Thanks", "Dana"]),
        (".body", &["x.org", "אב", "גד", "עיין"]),
        (".body", &["88", "99", "+", "972", "31", "4567", "טלפון"]),
        (".body", &["תודה", "https", "שלום", "עולם", "601", "ראה"]),
        (".body.code", &["cp", "אב", "גד"]),
    ] {
        let found = lefts(&mut browser, selector, left_to_right);
        assert!(found.is_sorted_by(|a, b| a < b), "{left_to_right:?} are at {found:?}");
    }
    assert!(lefts(&mut browser, ".body", &["PayPal"])[0] > 290.0);
    let shown = text(&mut browser, ".body");
    assert!(shown.contains(kept) && shown.ends_with("x.org/نامه<U+200C>ها <U+202E>"), "{shown}");
}

#[test]
#[ignore = "needs Chromium"]
fn attachments_are_read_seen_and_saved_and_none_opens_as_a_page() {
    let scratch = Scratch::protected(POLICY);
    scratch.pending(&with_files());
    let served = scratch.serve();
    let mut browser = inbox(&served);
    assert_eq!(text(&mut browser, ".file .body"), "Pay by Friday.\nNo later.");
    assert_eq!(text(&mut browser, ".file:last-child .body"), PAGE);
    browser.until("$('.picture img').naturalWidth === 8");
    assert_eq!(browser.eval("[$('.picture img').width, $('.picture').clientHeight < 400]"), json!([8, true]));

    let saved = scratch.home.path().join("saved");
    browser.call("Page.setDownloadBehavior", json!({"behavior": "allow", "downloadPath": saved}));
    browser.click(".file:last-child a", 1);
    assert_eq!(eventually("the download", || fs::read_to_string(saved.join("é _a_; b.html")).ok()), PAGE);
    assert_eq!(browser.eval("[localStorage.ran, Boolean($('.card'))]"), json!([null, true]));
}

#[test]
fn a_file_is_served_only_after_a_login_and_only_for_the_payload_on_the_page() {
    let scratch = Scratch::protected(POLICY);
    let key = scratch.pending(&with_files());
    let served = scratch.serve();
    let alice = served.operator();
    let page = alice.get("");
    let hash = page.between("/file?payload=", "&")[0];
    let link = |hash: &str, place: u8| format!("{}/file?payload={hash}&file={place}", page.form().action);
    let file = alice.get(&link(hash, 2)).is(200).says(PAGE);
    assert_eq!(file.header("content-type"), "application/octet-stream");
    assert_eq!(file.header("content-disposition"), "attachment; filename*=UTF-8''%C3%A9%20%22a%22%3B%20b.html");
    assert!(file.header("content-security-policy").starts_with("sandbox;"));

    Visitor::stranger(&served.web_url).get(&link(hash, 0)).lacks("Pay by Friday");
    alice.get(&link(&Digest::of("other").to_string(), 0)).lacks("Pay by Friday").says("for other content");
    alice.get(&link(hash, 3)).says("no longer there");
    scratch.ok(&["show", &key]).says("├ terms.txt\n│ Pay by Friday.\n│ No later.\n");
}

#[test]
fn a_carriage_return_is_seen_in_a_script_and_in_a_command() {
    let (scratch, script) = (Scratch::protected(POLICY), "echo would run: \\\r\ntouch made-it\r\n");
    scratch.write("f.sh", script);
    for arguments in [&["f.sh"][..], &["-c", script]] {
        finish(scratch.agent_command(&[&["run", "--class", "files.write", "--", "sh"], arguments].concat()), "")
            .exits(6);
    }
    let served = scratch.serve();
    let page = served.operator().get("");
    assert_eq!(page.between("would run: ", "made-it&lt;U+000D&gt;\n"), ["\\&lt;U+000D&gt;\ntouch "; 2]);
}

#[test]
#[ignore = "needs Chromium"]
fn a_bound_script_is_shown_until_it_changes() {
    let scratch = Scratch::protected(POLICY);
    scratch.write("tidy.sh", "echo one\necho two");
    finish(scratch.agent_command(&["run", "--class", "files.write", "--", "sh", "tidy.sh"]), "").exits(6);
    let served = scratch.serve();
    let mut browser = inbox(&served);
    assert_eq!(text(&mut browser, ".file .body"), "echo one\necho two");

    scratch.write("tidy.sh", "echo one\necho six");
    let here = browser.eval("location.href");
    browser.open(here.as_str().unwrap());
    let shown = text(&mut browser, ".file");
    assert!(shown.contains("no longer matches") && !shown.contains("echo") && !shown.contains("Download"), "{shown}");
}

#[test]
#[ignore = "needs Chromium"]
fn an_edit_from_the_hook_is_a_diff_and_a_new_file_is_lines() {
    let scratch = Scratch::protected(POLICY);
    let path = scratch.dir.join(".github/workflows/ci.yml");
    for (tool, input) in [
        (
            "Edit",
            json!({"file_path": path, "old_string": "on: push\nrun: test", "new_string": "on: push\nrun: deploy"}),
        ),
        ("Write", json!({"file_path": path, "content": "on: push\n\"file_path\": \"notes\""})),
    ] {
        let event =
            json!({"hook_event_name": "PreToolUse", "tool_name": tool, "tool_input": input, "cwd": scratch.dir});
        finish(scratch.agent_command(&["hook", "claude-code", "--timeout", "0"]), &event.to_string())
            .says("needs a human");
    }
    let served = scratch.serve();
    let mut browser = inbox(&served);
    let lines = [".diff span", ".diff del", ".diff ins"].map(|part| text(&mut browser, part));
    assert_eq!(lines, [" on: push\n", "-run: test\n", "+run: deploy\n"]);
    assert_eq!(text(&mut browser, ".card:last-child .part"), "Text 1: content");
    assert_eq!(text(&mut browser, ".card:last-child .part + .body"), "on: push\n\"file_path\": \"notes\"");
    assert!(!text(&mut browser, ".cards").contains("\\n"));
}

#[test]
#[ignore = "needs Chromium"]
fn the_preview_is_open_and_comes_before_the_source() {
    let scratch = Scratch::protected(POLICY);
    scratch.pending(&mail_with(json!({"body": "<h1>Hello</h1><p>Pay <b>now</b>", "content_type": "text/html"})));
    let served = scratch.serve();
    let mut browser = inbox(&served);
    let boxes = "const [preview, source] = ['iframe', '.body'].map((it) => $(it).getBoundingClientRect());";
    assert_eq!(
        browser.eval(&format!("{boxes} [preview.height > 100, preview.bottom <= source.top]")),
        json!([true, true])
    );
    assert_eq!(text(&mut browser, ".body"), "<h1>Hello</h1><p>Pay <b>now</b>");
}

#[test]
#[ignore = "needs Chromium"]
fn after_an_edit_the_agent_reads_the_changes_first_and_no_base64() {
    let scratch = Scratch::protected(POLICY);
    let _mailbox = scratch.mailbox();
    scratch.write("mail.json", with_files().to_string());
    let act = |wait| finish(scratch.agent_command(&["do", "email", "--payload", "mail.json", "--wait", wait]), "");
    act("0").exits(6);
    let served = scratch.serve();
    let mut browser = inbox(&served);
    browser.click("[href$='/edit']", 1);
    browser.click("textarea.body", 1);
    browser.eval("$('textarea.body').select()");
    browser.write("Hi,\nZoë\n");
    browser.click("[value=approve]", 1);
    let told = act("2m").ok().says("What changed:\n\"body\":\n-Hello,\n+Hi,\n Zoë\n").says("scan.png");
    assert!(!told.text().contains(&PNG[..20]), "{told:?}");
}
