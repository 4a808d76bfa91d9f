//! Keys in the web inbox: what is meant as a decision is one, and nothing else is.

use approval_core::{Digest, json};

use crate::{
    browser::log_in,
    browser_driver::Browser,
    support::{POLICY, Scratch},
    web::mail_with,
};

/// Rich in the letters that are keys.
const WORDS: [&str; 12] = ["a", "not", "just", "idea", "ja", "draft", "ka", "r", "are", "ok", "ä", "k"];
const READY: &str =
    "[...document.querySelectorAll('.buttons')].every((it) => !it.getAnimations({subtree: true}).length)";

/// The same for the same `seed`, so that a failure can be repeated.
fn sentence(seed: &str) -> String {
    let draws = Digest::of(seed).to_string();
    let word = |pair: &[u8]| {
        [WORDS[usize::from(pair[0]) % WORDS.len()], [" ", " ", " ", "\n"][usize::from(pair[1]) % 4]].concat()
    };
    draws.as_bytes().chunks(2).take(4).map(word).collect()
}

/// On the first `count` of a list, a long mail, an editor and the last step of allowing more.
fn nothing_is_decided_by_prose(mut browser: Browser, count: usize) {
    let scratch = Scratch::protected(POLICY);
    let closed = scratch.pending(&mail_with(json!({"subject": "Closed"})));
    scratch.pending(&mail_with(json!({"subject": "Open"})));
    scratch.pending(&mail_with(json!({"body": "A long line.\n".repeat(3000)})));
    let served = scratch.serve();
    log_in(&mut browser, &served.web_url);
    scratch.ok(&["reject", &closed]);
    browser.until("$('.closed')");
    let records = scratch.records().len();
    let pages = [
        "location.href",
        "$('.card:last-child .id').href",
        "$('[data-key=e]').href",
        "$('.more').href.replace('#', '?for=1h&times=#')",
    ];
    for page in pages.map(|page| browser.eval(page)).into_iter().take(count) {
        if page != browser.eval("location.href") {
            browser.open(page.as_str().unwrap());
        }
        // Links are not followed, so that every sentence meets this page. A form that is sent is counted.
        browser.eval(
            "window.sent = 0; addEventListener('submit', () => sent++, true);
             addEventListener('click', (event) => event.target.closest('a') && event.preventDefault(), true);
             window.places = [document.body, ...document.querySelectorAll('.card, button, textarea, .buttons a')]",
        );
        browser.until(READY);
        for place in 0..browser.eval("places.length").as_u64().unwrap() {
            for prose in [" a\n".into(), "just a draft\n".into(), sentence(&format!("{place}"))] {
                browser.eval(&format!("document.activeElement.blur(); places[{place}].focus()"));
                browser.type_out(&prose);
                assert_eq!(browser.eval("sent"), 0, "{prose:?} in place {place} of {page}");
            }
        }
    }
    assert_eq!(scratch.records().len(), records);
}

#[test]
#[ignore = "needs Chromium"]
fn no_sentence_decides_anything_wherever_the_focus_is() {
    nothing_is_decided_by_prose(Browser::start(), 4);
}

#[test]
#[ignore = "needs Firefox"]
fn no_sentence_decides_anything_in_firefox() {
    nothing_is_decided_by_prose(Browser::firefox(), 1);
}

#[test]
#[ignore = "needs Chromium"]
fn keys_decide_a_card_that_is_in_view_and_no_other() {
    let scratch = Scratch::protected(POLICY);
    let keys = [1, 2, 3, 4, 5].map(|number| scratch.pending(&mail_with(json!({"subject": format!("Mail {number}")}))));
    let (served, mut browser) = (scratch.serve(), Browser::start());
    log_in(&mut browser, &served.web_url);
    browser.until(READY);
    browser.type_out("ja");
    browser.eval("scrollTo(0, 9999)");
    browser.press("Ctrl+Enter");
    browser.sees(".problem", "out of view");
    browser.type_out("a");
    browser.press("Ctrl+Enter");
    assert_eq!(browser.eval("scrollY > 1000"), true);
    assert!(scratch.events("approval.granted").is_empty());

    browser.eval("scrollTo(0, 0)");
    browser.type_out("jjnot a good idea");
    assert_eq!(browser.eval("$('.card:nth-child(2) .note').value"), "not a good idea");
    browser.until(READY);
    ["Tab", "Enter"].into_iter().for_each(|key| browser.press(key));
    let rejected = scratch.await_events("approval.rejected", 1).remove(0);
    assert_eq!([&rejected["action_key"], &rejected["payload"]["note"]], [&json!(keys[1]), &json!("not a good idea")]);

    browser.sees(".card:nth-child(2) .answer", "Rejected by alice");
    browser.type_out("ja");
    browser.until(READY);
    browser.press("Ctrl+Enter");
    assert_eq!(scratch.await_events("approval.granted", 1)[0]["action_key"], keys[2]);
}
