//! The web inbox says what really happened, and who did it.

use approval_adapters::email::Fault;
use approval_core::json;
use rustix::process::Signal;

use crate::{
    browser::logged_in,
    browser_driver::Browser,
    support::{POLICY, Scratch, finish, mail},
    web::mail_with,
};

/// The page hears of no change until its next own click, as in the moment before an event arrives.
fn fall_behind(browser: &mut Browser) {
    browser.eval(
        "const real = fetch; let release; const held = new Promise((done) => release = done);
         window.fetch = async (url, options) => {
             if (options?.method === 'POST') return real(url, options).finally(release);
             await held;
             return real(url, options);
         }",
    );
}

#[test]
#[ignore = "needs Chromium"]
fn whoever_comes_second_sees_who_decided_and_what_went_out() {
    let scratch = Scratch::protected(POLICY);
    let (_mailbox, served) = (scratch.mailbox(), scratch.serve());
    let mut browser = logged_in(&served);
    let (home, bob) = (
        browser.eval("location.href"),
        crate::web_rig::Visitor::stranger(&served.web_url).log_in(&scratch.link(&["bob"])),
    );
    scratch.pending(&mail());
    browser.click(".note", 1);
    browser.write("Do not send this.");
    fall_behind(&mut browser);
    bob.submit(&bob.get("").form(), &[("verb", "approve")]).is(200);
    browser.click("[value=reject]", 1);
    browser.sees(".problem", "That did not count, and nothing was changed. It was already approved by bob (web).");
    browser.sees(".status", "Done");
    browser.sees(".answer", "Approved by bob (web)");
    assert_eq!(browser.eval("[$('.unsent textarea').value, $('.note')]"), json!(["Do not send this.", null]));

    scratch.pending(&mail_with(json!({"subject": "Second"})));
    browser.open(home.as_str().unwrap());
    browser.click("[data-key=e]", 1);
    browser.click("[name=body]", 1);
    browser.write("Alice's words.");
    fall_behind(&mut browser);
    let editor = bob.get(&format!("{}/edit", bob.get("").form().action)).form();
    bob.submit(&editor, &[("to", "other@example.org"), ("body", "Bob's words.")]).is(200);
    browser.click("[value=approve]", 1);
    browser.sees(".instead", "Bob's words.");
    browser.sees(".problem", "already replaced with an edit by bob (web)");
    browser.sees(".successor", "Done");
    assert_eq!(
        browser.eval("[$('.editor'), $('.status.good'), $('.unsent textarea').value.includes('Alice')]"),
        json!([null, null, true])
    );
}

#[test]
#[ignore = "needs Chromium"]
fn an_original_never_looks_sent_once_it_is_edited() {
    let scratch = Scratch::protected(POLICY);
    scratch.pending(&mail());
    let (_mailbox, served) = (scratch.mailbox(), scratch.serve());
    let mut browser = logged_in(&served);
    let editor = browser.eval("$('[data-key=e]').href");
    browser.click("[data-key=e]", 1);
    browser.click("[name=to]", 1);
    browser.eval("$('[name=to]').select()");
    browser.write("right@example.org");
    browser.click("[value=approve]", 1);
    for _ in 0..2 {
        browser.sees(".instead", "right@example.org");
        browser.sees(".successor", "Done");
        browser.sees(".status.over", "Replaced by an edit");
        assert_eq!(browser.eval("[$('.problem'), $('.unsent'), $('.status.good')]"), json!([null, null, null]));
        browser.open(editor.as_str().unwrap());
    }
    browser.click("nav [href$=history]", 1);
    browser.until("document.querySelectorAll('.row .status.good').length === 1");
}

#[test]
#[ignore = "needs Chromium"]
fn a_failure_shows_its_cause_where_it_was_approved_and_is_counted_until_it_is_tried_again() {
    let scratch = Scratch::protected(POLICY);
    scratch.pending(&mail());
    let (mailbox, served) = (scratch.mailbox(), scratch.serve());
    mailbox.set_fault(Some(Fault::RefuseRecipient));
    let mut browser = logged_in(&served);
    browser.click("[value=approve]", 1);
    browser.sees(".cause", "smtp-550");
    browser.sees(".facts", "Reference");
    browser.until("$('[value=retry]') && $('nav [href$=stuck] .count').innerText === '1'");
    browser.reload();
    assert_eq!(browser.eval("document.body.innerText.includes('Nothing is waiting')"), false);
    browser.click(".empty a", 1);
    mailbox.set_fault(None);
    browser.click("[value=retry]", 1);
    browser.sees(".successor", "Done");
    browser.until("$('nav [href$=stuck] .count').innerText === ''");
    assert_eq!(mailbox.messages().len(), 1);
}

#[test]
#[ignore = "needs Chromium"]
fn a_later_page_that_is_done_leads_back_to_what_still_waits() {
    let scratch = Scratch::protected(POLICY);
    let served = scratch.serve();
    let bot = scratch.enrol("bot", &served);
    (0..22).for_each(|number| drop(bot.mail(mail_with(json!({"subject": format!("Mail {number}")})))));
    let mut browser = logged_in(&served);
    browser.sees(".rest", "2 more");
    browser.click(".rest a", 1);
    browser.sees(".rest", "20 earlier");
    for place in [1, 2] {
        browser.click(&format!(".card:nth-child({place}) [value=reject]"), 1);
        browser.until(&format!("$('.card:nth-child({place}) .closed')"));
    }
    browser.reload();
    assert_eq!(browser.eval("[document.querySelectorAll('.card').length, $('.empty')]"), json!([20, null]));
}

#[test]
#[ignore = "needs Chromium"]
fn a_card_follows_the_budget_the_policy_and_a_new_request() {
    let policy = format!("{POLICY}budgets: {{ global: {{ daily_usd: 10 }} }}\n");
    let scratch = Scratch::protected(&policy);
    let propose =
        |key| drop(scratch.propose(&mail_with(json!({"subject": key})), &["--key", key, "--cost", "8"]).exits(6));
    ["one", "two"].into_iter().for_each(propose);
    let (mailbox, served) = (scratch.mailbox(), scratch.serve());
    let mut browser = logged_in(&served);
    browser.click(".card:nth-child(2) .note", 1);
    browser.write("Kept");
    scratch.ok(&["grant", "one"]);
    browser.sees(".card:nth-child(2) .why", "You cannot approve this");
    browser.until("!$('[value=approve]')");

    scratch.attest(&policy.replace("10", "20"), "");
    browser.sees(".card:nth-child(2) .facts", "$16 of $20");
    assert_eq!(browser.eval("[document.activeElement.value, Boolean($('[value=approve]'))]"), json!(["Kept", true]));
    scratch.ok(&["withdraw", "two"]);
    browser.sees(".card:nth-child(2) .status", "Withdrawn");
    propose("two");
    browser.click(".card:nth-child(2) [value=approve]", 1);
    browser.sees(".card:nth-child(2) .status", "Done");
    assert_eq!((browser.eval("document.querySelectorAll('.card').length"), mailbox.messages().len()), (json!(2), 2));
}

#[test]
#[ignore = "needs Chromium"]
fn a_review_shows_the_outcome_and_keeps_its_verdict_beside_a_settlement() {
    let policy = "version: '0.1'\nclasses: { files.write: { autonomy: supervised } }\n\
                  audit: { supervised_sample_rate: 1, sampling_secret_env: DRAW }";
    let mut scratch = Scratch::protected(policy);
    scratch.env.insert("DRAW".into(), "a secret for tests".into());
    finish(scratch.agent_command(&["run", "--class", "files.write", "--", "echo", "tidy"]), "").ok();
    // The command ends the process that would record its outcome.
    let kills = ["run", "--class", "files.write", "--", "sh", "-c", "kill -9 $PPID"];
    scratch.agent_command(&kills).spawn().unwrap().wait().unwrap();
    let served = scratch.serve();
    let mut browser = logged_in(&served);
    browser.click("nav [href$=review]", 1);
    browser.sees(".card .state .doubt", "Done · awaits review");
    browser.until("$('.card .answer time')");
    browser.click("[value=review-denied]", 1);
    browser.sees(".card .status.bad", "Done · should not have run");

    browser.sees(".card:nth-child(2) .state", "No outcome");
    browser.click(".card:nth-child(2) [value=review-ok]", 1);
    browser.sees(".card:nth-child(2) .status", "reviewed as fine");
    browser.click(".note", 1);
    browser.write("The file is there.");
    browser.click("[value=resolve-executed]", 1);
    browser.sees(".card:nth-child(2) .status.good", "Done · reviewed as fine");
    browser.sees(".card:nth-child(2) .decide", "Settled as done by alice (web)");
}

#[test]
#[ignore = "needs Chromium"]
fn a_click_that_hangs_or_has_lost_its_login_says_so() {
    let scratch = Scratch::protected(POLICY);
    for subject in ["One", "Two"] {
        scratch.pending(&mail_with(json!({"subject": subject})));
    }
    let (_mailbox, served) = (scratch.mailbox(), scratch.serve());
    let mut browser = logged_in(&served);
    served.signal(Signal::STOP);
    browser.click("[value=approve]", 1);
    browser.sees(".problem", "may or may not have counted");
    served.signal(Signal::CONT);
    browser.until("$('.status').innerText === 'Done' && !$('.problem')");

    scratch.ok(&["login", "--revoke-all"]);
    browser.click("[value=approve]", 1);
    browser.sees(".card .problem", "Nothing was approved");
    assert_eq!(scratch.events("approval.granted").len(), 1);
}

#[test]
#[ignore = "needs Chromium"]
fn an_edit_that_fails_says_why_and_leads_to_another_try() {
    let scratch = Scratch::protected(POLICY);
    scratch.pending(&mail());
    let (mailbox, served) = (scratch.mailbox(), scratch.serve());
    mailbox.set_fault(Some(Fault::RefuseRecipient));
    let mut browser = logged_in(&served);
    browser.click("[data-key=e]", 1);
    browser.click("[name=body]", 1);
    browser.write("More.");
    browser.click("[value=approve]", 1);
    browser.sees(".successor.bad", "Failed");
    browser.sees(".cause", "smtp-550");
    browser.click(".decide .button", 1);
    browser.until("$('[value=retry]')");
}
