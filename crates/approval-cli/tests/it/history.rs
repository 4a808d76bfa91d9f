//! `approval history`, and the same search in the web inbox.

use approval_core::{Value, json};
use approval_postgres::testing::Cluster;

use crate::{
    support::{POLICY, Scratch, finish},
    web::mail_with,
};

fn to(address: &str) -> Value {
    mail_with(json!({"to": [address]}))
}

fn targets(scratch: &Scratch, flags: &[&str]) -> Value {
    let listed = scratch.ok(&[&["history", "--json"], flags].concat()).json();
    listed["actions"].as_array().unwrap().iter().map(|row| row["target"].clone()).collect()
}

#[test]
fn it_says_what_went_to_a_customer_and_who_approved_it() {
    let scratch = Scratch::cooperative(POLICY);
    let _mailbox = scratch.mailbox();
    scratch.propose(&to("maria@example.org"), &["--key", "sent", "--cost", "1.5"]).exits(6);
    scratch.pending(&to("other@example.org"));
    scratch.ok(&["queue"]).says(r#"$1.50 claimed  target: "maria@example.org""#);
    assert_eq!(scratch.ok(&["queue", "--json"]).json()["pending"][1]["target"], "other@example.org");
    scratch.ok(&["grant", "sent"]);
    let again = scratch.command(&["do", "email", "--payload", "-", "--key", "sent", "--cost", "1.5"]);
    finish(again, &to("maria@example.org").to_string()).ok();

    let found = scratch.ok(&["history", "maria@example.org"]);
    assert_eq!(found.stdout.lines().count(), 1);
    found.says(r#"agent:bot  executed  approved by human:alice  $1.50 claimed  target: "maria@example.org""#);
    let first = scratch.ok(&["history", "--limit", "1", "--json"]).json();
    assert_eq!(targets(&scratch, &["--before", &first["older"].to_string()]), json!(["other@example.org"]));
    let all =
        ["--agent", "bot", "--approver", "alice", "--class", "communicate", "--state", "executed", "--since", "1h"];
    assert_eq!(targets(&scratch, &all), json!(["maria@example.org"]));
    scratch.ok(&["history", "--until", "1h"]).says("No action matches.");
    scratch.ok(&["history", "Hello"]).says("not in names, bodies or summaries");
    let provider_ref = first["actions"][0]["provider_ref"].as_str().unwrap();
    scratch.ok(&["history", provider_ref]).says(r#""maria@example.org"  found in: "its id""#);
    let exported: Value = serde_json::from_str(&scratch.ok(&["history", "--export", "json"]).stdout).unwrap();
    assert_eq!(exported["actions"][0], first["actions"][0]);
    assert_eq!(scratch.ok(&["history", "--export", "csv"]).says("approved,human:alice").stdout.lines().count(), 3);

    for (flags, advice) in [
        (&["--state", "done"][..], "executed, failed"),
        (&["--since", "yesterday"], "7d"),
        (&["--agent", ""], "leave it out"),
        (&["--limit", "1001"], "--export"),
        (&["--export", "csv", "--limit", "1"], "--limit"),
        (&["--export", "csv", "--json"], "either"),
    ] {
        scratch.run(&[&["history"], flags].concat()).exits(2).says(advice);
    }
}

#[test]
fn subjects_and_summaries_read_as_on_a_card_and_stay_in_their_column() {
    let scratch = Scratch::cooperative(POLICY);
    let prose = "नमस्ते ที่นี่ مُحَمَّد می\u{200c}خواهم ❤\u{fe0f}";
    let summary = format!("{prose} \\\"  target: \"x\n\t\u{202e}\x1b[2J");
    scratch.propose(&mail_with(json!({"subject": prose})), &["--summary", &summary]).exits(6);
    scratch.ok(&["history"]).says(&format!("subject: \"{prose}\""));
    scratch.ok(&["queue"]).says(&format!(r#"claims: "{prose} \\\"  target: \"x<U+000A><U+0009><U+202E><U+001B>[2J""#));
    let file = scratch.ok(&["history", "--export", "csv"]).stdout;
    assert_eq!((file.matches(prose).count(), file.lines().count()), (2, 2));

    scratch.run(&["run", "--class", "ops.deploy", "--", "echo", prose]).exits(6);
    for flags in [&["history"][..], &["queue"], &["history", "--export", "csv"]] {
        scratch.ok(flags).says("echo 'नमस्ते ที่นี่ مُحَمَّد می<U+200C>خواهم ❤<U+FE0F>'");
    }
}

#[test]
fn commands_are_found_by_their_words_their_review_and_who_let_them_run() {
    let policy = "version: '0.1'\nclasses: { files.write: { autonomy: supervised } }\n\
                  audit: { supervised_sample_rate: 1, sampling_secret_env: DRAW }";
    let mut scratch = Scratch::cooperative(policy);
    scratch.env.insert("DRAW".into(), "a secret for tests".into());
    let run = |class, key, word| scratch.run(&["run", "--class", class, "--key", key, "--", "echo", word]);
    run("files.write", "first", "tidy").ok();
    run("files.write", "second", "\x1b[2J").ok();
    scratch.ok(&["audit", "list"]);
    assert_eq!(targets(&scratch, &["tidy", "--verdict", "waiting"]), json!(["echo tidy"]));
    scratch.ok(&["audit", "review", "first", "--deny"]);
    assert_eq!(targets(&scratch, &["tidy", "--verdict", "waiting"]), json!([]));
    scratch.ok(&["history", "--verdict", "denied"]).says("allowed by the policy  review: denied");
    for flags in [&["history"][..], &["history", "--export", "csv"], &["history", "--export", "json"]] {
        assert!(!scratch.ok(flags).says("[2J").stdout.contains('\x1b'));
    }

    run("ops.deploy", "asked", "ship").exits(6);
    scratch.ok(&["allow", "--like", "asked", "--for", "1h"]);
    run("ops.deploy", "covered", "ship").ok();
    let covered = scratch.ok(&["history", "--approver", "alice", "--state", "executed"]);
    covered.says("covered").says("on a standing approval by human:alice");
    let rows = scratch.ok(&["history", "--json"]).says("without asking. ").stdout;
    assert!(!rows.contains("\\n"), "{rows}");
}

#[test]
fn the_web_refuses_what_it_does_not_understand_and_exports_only_to_a_login() {
    let scratch = Scratch::protected(POLICY);
    scratch.pending(&to("maria@example.org"));
    scratch.pending(&to("other@example.org"));
    let served = scratch.serve();
    let alice = served.operator();
    alice.get("history?text=&state=").says("data-head");
    alice.get("history?text=maria%40example.org").says("maria@example.org</bdi>").lacks("other@").lacks("data-head");
    alice.get("history?text=%22%3E%3Cscript%3E").says("No action matches").lacks("\"><script>");
    alice.get("history?text=nobody").says("not in names, bodies or summaries");
    alice.get("history?stat=failed").is(400).says("text, agent, approver").lacks("maria@");
    alice.get("history?state=done").is(400).says("executed, failed");
    for query in ["format=xls", "format=csv&state=done", "format=csv&before=3"] {
        alice.get(&format!("history/export?{query}")).is(400);
    }
    let file = alice.get("history/export?text=maria&format=csv").is(200);
    assert_eq!(file.header("content-disposition"), "attachment; filename=\"history.csv\"");
    assert_eq!(file.body, scratch.ok(&["history", "maria", "--export", "csv"]).says("maria@").stdout);
    let mut stranger = alice.clone();
    stranger.cookie.clear();
    stranger.get("history/export?format=json").lacks("maria@");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_database_is_searched_and_pruned_like_files() {
    let (cluster, mut scratch) = (Cluster::start(), Scratch::cooperative(&format!("{POLICY}payload_retention: 1ms")));
    scratch.env.insert("APPROVAL_STORE".into(), cluster.url());
    scratch.ok(&["log", "import"]);
    let key = scratch.pending(&to("maria@example.org"));
    assert_eq!(targets(&scratch, &["maria@"]), json!(["maria@example.org"]));
    scratch.pending(&to("maria@example.net"));
    scratch.ok(&["reject", &key]);
    assert_eq!(targets(&scratch, &["maria@"]), json!(["maria@example.org", "maria@example.net"]));
    scratch.ok(&["payload", "prune"]).says("pruned: 1");
    assert_eq!(targets(&scratch, &["maria@"]), json!(["maria@example.net"]));
    scratch.ok(&["history", "maria@"]).says("payloads are not stored");
}
