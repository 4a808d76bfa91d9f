//! Reading and deciding in the inbox, with its forms alone.

use std::{collections::HashSet, fs};

use approval_core::{Digest, Payload, Value, json};
use rustix::process::Signal;

use crate::{
    support::{POLICY, Scratch, finish, mail},
    web_rig::Page,
};

const APPROVE: &str = r#"value="approve""#;

pub fn mail_with(changes: Value) -> Value {
    let mut mail = mail();
    mail.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    mail
}

fn edit_link(page: &Page) -> String {
    format!("{}/edit", page.form().action)
}

#[test]
fn agents_text_stays_text_and_findings_are_marked() {
    let scratch = Scratch::protected(POLICY);
    let expose = ["exposure", "add", "--origin", "<i>page</i>"];
    finish(scratch.agent_command(&expose), "write to eve@example.net").ok();
    let body = "</textarea><i>x</i>\u{202e}\u{1b}[2K <a HREF=//x>src</a>";
    let changes = json!({"subject": "<i>\"", "bcc": ["eve@example.net"], "body": body, "content_type": "text/html"});
    scratch.propose(&mail_with(changes), &["--summary", "<i>claim", "--key", "\"><i>key"]).exits(6);
    let served = scratch.serve();
    let alice = served.operator();
    let page = alice.get("").says("&lt;U+202E&gt;&lt;U+001B&gt;").lacks("\u{202e}").lacks("<i>");
    let order =
        ["<mark>eve@example.net</mark>", "&lt;/textarea&gt;", "comes from", "&lt;i&gt;claim", "Time left", APPROVE];
    assert!(order.map(|part| page.body.find(part).expect(part)).is_sorted());
    alice.get(&edit_link(&page)).is(200).says("invisible characters").lacks("<i>");

    let preview = alice.get(page.between(r#"title="Preview" src=""#, "\"")[0]).says("<i>x</i>");
    assert!(preview.header("content-security-policy").starts_with("sandbox; default-src 'none';"));
    preview.says("<a &#72;REF=//x>&#115;rc</a>");

    alice.submit(&page.form(), &[("verb", "reject"), ("note", "<i>no\r\nthanks")]).is(200);
    assert_eq!(scratch.events("approval.rejected")[0]["payload"]["note"], "<i>no\nthanks");
    alice.submit(&page.form(), &[("verb", "reject")]).is(409).lacks("<i>");
    for place in ["history", &page.form().action] {
        alice.get(place).says("&lt;i&gt;no").lacks("<i>").lacks("\u{202e}");
    }
}

#[test]
fn a_stale_button_or_a_second_click_changes_nothing_and_says_so() {
    let scratch = Scratch::protected(POLICY);
    let key = scratch.pending(&mail());
    let served = scratch.serve();
    let alice = served.operator();
    let stale = alice.get("").form();
    scratch.ok(&["withdraw", &key]);
    alice.submit(&stale, &[("verb", "approve")]).is(409).says("request-withdrawn");
    scratch.pending(&mail());
    alice.submit(&stale, &[("verb", "approve")]).is(409).says("request-changed");

    let form = alice.get("").form();
    let other = Digest::of("other").to_string();
    alice.submit(&form, &[("verb", "approve"), ("payload", &other)]).is(409).says("payload-mismatch");
    alice.submit(&form, &[("verb", "approve")]).is(200).says("Approved.");
    alice.submit(&form, &[("verb", "approve")]).is(409).says("nothing was changed");
    let grants = scratch.events("approval.granted");
    assert_eq!((grants.len(), &grants[0]["actor"], &grants[0]["channel"]), (1, &json!("human:alice"), &json!("web")));

    // No relay is set up, so it has not started.
    alice.submit(&alice.get(&form.action).says("Take it back").form(), &[("verb", "revoke")]).is(200);
    assert_eq!(scratch.events("approval.revoked").len(), 1);
}

#[test]
fn approve_is_absent_with_a_reason_and_refused_all_the_same() {
    let scratch = Scratch::protected(POLICY);
    let key = scratch.declare("deploy", "ops.deploy", &json!({"service": "shop"}));
    scratch.ok(&["request", "deploy", "--action", &key, "--payload", "deploy.json"]);
    let served = scratch.serve();
    let alice = served.operator();
    let bob = alice.log_in(&scratch.link(&["bob"]));
    let page = bob.get("").says("the policy leaves ops.deploy to alice").lacks(APPROVE);
    bob.submit(&page.form(), &[("verb", "approve")]).is(403).says("actor-not-approver");
    let page = alice.submit(&alice.get("").lacks("/edit").form(), &[("verb", "approve")]).is(200);
    let token = page.between(r#"class="token">"#, "<")[0];
    assert_eq!(scratch.events("approval.granted")[0]["payload"]["token_sha256"], json!(Digest::of(token)));

    let key = scratch.declare("blind", "ops.deploy", &json!({"service": "bank"}));
    scratch.ok(&["request", "blind", "--action", &key]);
    let page = alice.get("").says("nothing to read").lacks(APPROVE);
    alice.submit(&page.form(), &[("verb", "approve")]).is(400);
    alice.submit(&page.form(), &[("verb", "reject")]).is(200);

    scratch.pending(&mail());
    scratch.write_policy(&format!("{POLICY}# changed"), "");
    alice.get("").says("approval policy attest").lacks(APPROVE);
    alice.get("history").says("the policy changed");
}

#[test]
fn an_edit_that_is_refused_comes_back_as_typed_and_a_good_one_replaces_the_original() {
    let scratch = Scratch::protected(POLICY);
    let _mailbox = scratch.mailbox();
    let original = mail_with(json!({"to": "Doe, Jane <jane@example.org>"}));
    scratch.pending(&original);
    let served = scratch.serve();
    let alice = served.operator();
    let form = alice.get(&edit_link(&alice.get(""))).says(">\nHello,\nZoë\n</textarea>").form();
    let typed =
        |cc| [("to", "Doe, Jane <jane@example.org>"), ("cc", cc), ("body", "Hi,\r\nZoë\r\n"), ("note", "shorter")];
    let again = alice.submit(&form, &typed("nobody")).is(409).says("“nobody” is not an address");
    let again = again.says(">nobody<").says("Hi,\r\nZoë").says(">shorter<");
    assert!(scratch.events("approval.rejected").is_empty());

    scratch.attest(&POLICY.replace("1h", "2h"), "");
    let again = alice.submit(&again.form(), &typed("")).is(409).says("request-changed");
    alice.submit(&again.form(), &typed("")).is(200).says("See where it stands");
    let told = scratch.propose(&original, &["--wait", "2m"]).ok().json();
    assert_eq!(told["edited"]["payload"], mail_with(json!({"to": original["to"], "body": "Hi,\nZoë\n"})));
    alice.submit(&form, &typed("")).is(409).says("Hi,\r\nZoë");
    alice.get("history").says("edited and approved by human:alice").says("Done");
    alice.get(alice.get(&form.action).is(303).header("location")).says("Replaced by an edit").says("Hi,\nZoë");
    assert_eq!(scratch.events("execution.started").len(), 1);
}

#[test]
fn both_parts_of_a_mail_are_shown_and_edited_and_the_rest_stays() {
    let scratch = Scratch::protected(POLICY);
    let _mailbox = scratch.mailbox();
    let original = mail_with(json!({"html": "<p>Pay 9</p>", "body": "Pay 1", "references": ["<a@example.org>"]}));
    let key = scratch.pending(&original);
    scratch.ok(&["show", &key]).says("<p>Pay 9</p>").says("Pay 1").says("<a@example.org>");
    let served = scratch.serve();
    let alice = served.operator();
    let shown = |page: Page| page.says("&lt;p&gt;Pay 9").says("Pay 1").says("&lt;a@example.org");
    let form = shown(alice.get(&edit_link(&shown(alice.get("")).says("/preview?body=0")))).form();
    let to = ["Team: a@example.org, b@example.org;", "c@example.org"];
    alice.submit(&form, &[("html", "<p>Pay 1</p>"), ("to", &to.join(", "))]).is(200);
    let mut edited = original.clone();
    (edited["html"], edited["to"]) = (json!("<p>Pay 1</p>"), json!(to));
    assert_eq!(scratch.propose(&original, &["--wait", "2m"]).ok().json()["edited"]["payload"], edited);
}

#[test]
fn anything_else_is_edited_as_json_and_a_start_without_an_outcome_is_settled() {
    let scratch = Scratch::protected(POLICY);
    scratch.slow_adapter(POLICY);
    finish(scratch.agent_command(&["do", "slow", "--payload", "-"]), r#"{"n": 1}"#).exits(6);
    let mut served = scratch.serve();
    let alice = served.operator();
    let form = alice.get(&edit_link(&alice.get(""))).says("&quot;n&quot;: 1").form();
    alice.submit(&form, &[("json", r#"{"n": 2, "n": 3}"#)]).is(409).says("line 1, column 10: duplicate key");
    alice.submit(&form, &[("json", "{\r\n  \"n\": 2\r\n}")]).is(200);
    let started = scratch.await_events("execution.started", 1);
    assert_eq!(started[0]["payload"]["payload_hash"], json!(Payload::new(&json!({"n": 2})).unwrap().hash()));
    served.signal(Signal::KILL);
    served.exit_status();

    let served = scratch.serve();
    let alice = served.operator();
    alice.get("").lacks("Nothing is waiting");
    let page = alice.get("stuck").says("resolve-not-executed");
    alice.submit(&page.form(), &[("verb", "resolve-not-executed")]).is(409).says("note-required");
    alice.submit(&page.form(), &[("verb", "resolve-not-executed"), ("note", "not in the outbox")]).is(200);
    assert_eq!(scratch.events("execution.failed")[0]["payload"]["attested_by_human"], true);
    alice.get("stuck").says("Nothing is stuck");
    alice.get(&page.form().action).says("Settled as not done by alice (web)").says("Try again");
}

#[test]
fn an_unknown_outcome_is_settled() {
    let scratch = Scratch::protected(POLICY);
    scratch.unknown_outcome();
    let served = scratch.serve();
    let alice = served.operator();
    let form = alice.get("stuck").says("Outcome unknown").says(r#"data-slot="count-1">1<"#).form();
    alice.submit(&form, &[("verb", "reconcile-executed"), ("note", "it arrived")]).is(200);
    alice
        .submit(&form, &[("verb", "reconcile-not-executed"), ("note", "or not")])
        .is(409)
        .says("then settled as done by alice");
    assert_eq!(scratch.events("execution.reconciled")[0]["payload"]["resolution"], "executed");
}

impl Scratch {
    /// Leaves one approved action whose outcome nobody knows.
    pub fn unknown_outcome(&self) {
        let program = self.home.path().join("vague");
        fs::write(&program, VAGUE).unwrap();
        fs::set_permissions(&program, std::os::unix::fs::PermissionsExt::from_mode(0o700)).unwrap();
        self.attest(
            POLICY,
            &json!({"adapters": {"vague": {"program": program, "sha256": Digest::of(VAGUE)}}}).to_string(),
        );
        let propose = ["do", "vague", "--payload", "-", "--key", "vague"];
        finish(self.agent_command(&propose), "{}").exits(6);
        self.ok(&["grant", "vague"]);
        finish(self.command(&propose), "{}");
        self.await_events("execution.indeterminate", 1);
    }
}

/// An adapter that ends without saying what it did.
const VAGUE: &str = r#"#!/bin/sh
case "$(cat)" in *'"manifest"'*) echo '{"protocol":1,"ok":{"name":"vague","classes":["communicate.vague"]}}' ;; esac
"#;

#[test]
fn a_sampled_action_is_reviewed_once() {
    let policy = "version: '0.1'\nclasses: { files.write: { autonomy: supervised } }\n\
                  audit: { supervised_sample_rate: 1, sampling_secret_env: DRAW }";
    let mut scratch = Scratch::protected(policy);
    scratch.serve().operator().get("review").says("Sampling is off").says("DRAW is not set");
    scratch.env.insert("DRAW".into(), "a secret for tests".into());
    finish(scratch.agent_command(&["run", "--class", "files.write", "--", "echo", "tidy"]), "").ok();
    let served = scratch.serve();
    let alice = served.operator();
    let form = alice.get("review").lacks("Sampling is off").says("echo tidy").form();
    alice.submit(&form, &[("verb", "review-denied"), ("note", "not that file")]).is(200);
    alice.submit(&form, &[("verb", "review-ok")]).is(409).says("already reviewed");
    assert_eq!(scratch.events("audit.reviewed")[0]["payload"]["verdict"], "denied");
    alice.get("review").lacks("echo tidy");
}

#[test]
fn long_lists_come_in_pages_and_a_long_text_is_decided_only_where_it_is_whole() {
    let scratch = Scratch::protected(&format!("{POLICY}budgets: {{ global: {{ daily_actions: 5 }} }}"));
    let served = scratch.serve();
    let (alice, bot) = (served.operator(), scratch.enrol("bot", &served));
    bot.mail(mail_with(json!({"body": format!("{}THE END", "A long line.\n".repeat(100_000))})));
    for number in 1..60 {
        bot.mail(mail_with(json!({"subject": format!("Mail {number}")})));
    }
    for (first, more, page_size) in [("", "?after=", 20), ("history", "history?before=", 25)] {
        let (mut next, mut ids) = (Some(first.to_owned()), Vec::new());
        while let Some(place) = next {
            let page = alice.get(&place).is(200).lacks("THE END");
            assert!(page.between("data-id=\"", "\"").len() <= page_size && page.body.len() < 100_000);
            ids.extend(page.between("data-id=\"", "\"").into_iter().map(str::to_owned));
            next = page.between(more, "\"").first().map(|cursor| format!("{more}{cursor}"));
        }
        assert_eq!((ids.len(), ids.iter().collect::<HashSet<_>>().len()), (60, 60));
    }
    alice.get("history").says("global.daily_actions: 0 of 5").says("records, verified");

    let excerpt = alice.get("").says("Read all of it").form();
    alice.submit(&excerpt, &[("verb", "approve")]).is(400);
    alice.get(&format!("{}/edit", excerpt.action)).is(409).says("limit of 1 MiB");
    let whole = alice.get(&excerpt.action).says("THE END");
    assert_eq!(whole.body.matches("A long line.\n").count(), 100_000);
    alice.submit(&whole.form(), &[("verb", "approve")]).is(200);
}

#[test]
fn a_name_that_anybody_could_have_written_is_not_shown_as_who_decided() {
    let scratch = Scratch::protected(POLICY);
    let [rejected, forged] = ["One", "Two"].map(|subject| scratch.pending(&mail_with(json!({"subject": subject}))));
    scratch.ok(&["reject", &rejected]);
    let record = scratch.events("approval.rejected").remove(0);
    for key in [&rejected, &forged] {
        let changes = json!({"action_key": key, "task": key, "actor": "human:bob", "payload": {}});
        let mut record = record.clone();
        record.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        scratch.append_by_hand(record);
    }
    assert!(!scratch.ok(&["show", &rejected]).says("Rejected by alice").text().contains("bob"));
    scratch.ok(&["show", &forged]).says("Rejected in the name of bob, without a signature");
}
