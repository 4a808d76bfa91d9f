//! Trying out, changing and going back on a policy.

use std::{fs, os::unix::fs::PermissionsExt};

use approval_core::{Digest, json};

use crate::{
    support::{POLICY, Scratch, finish, mail},
    terminal::Terminal,
};

const COLLEAGUES: &str = "rules:
  colleagues:
    class: communicate.email.external
    agents: [bot]
    when: { recipients: { all: { domain: example.org } } }
    autonomy: autonomous
    allow_irreversible: true
";
const FAILING: &str = "examples: [{ adapter: run, class: ops.deploy, payload: {}, expect: autonomous }]";
const CONFIRM: &str = "Put this policy in force?";

fn draft(scratch: &Scratch, extensions: &str) -> String {
    let text = format!("```yaml approval-policy\n{POLICY}```\n```yaml approval-extensions\n{extensions}\n```\n");
    scratch.write("draft.md", &text);
    text
}

fn own(scratch: &Scratch) -> String {
    fs::read_to_string(scratch.dir.join("APPROVAL.md")).unwrap()
}

#[test]
fn a_test_of_an_action_gives_its_facts_and_rule_and_records_nothing() {
    let scratch = Scratch::cooperative(POLICY);
    scratch.attest(POLICY, COLLEAGUES);
    scratch.write("m.json", mail().to_string());
    let (before, test) = (scratch.records().len(), ["policy", "test", "--adapter", "email", "--payload", "m.json"]);
    let got = scratch.ok(&[&test[..], &["--agent", "bot", "--cost", "2", "--json"]].concat()).json();
    assert_eq!(
        json!([got["verdict"], got["rule"], got["facts"]["recipients"], got["cost_usd"]]),
        json!(["go-ahead", "colleagues", ["you@example.org"], "2"])
    );
    scratch.ok(&[&test[..], &["--agent", "agent:other"]].concat()).says("A human is asked").says("for other agents");
    scratch.ok(&test).says("not authenticated: colleagues");
    scratch.run(&["policy", "test", "read.a", "--agent", "bot"]).exits(2);
    assert_eq!(scratch.records().len(), before);
    fs::remove_dir_all(scratch.dir.join(".approval")).unwrap();
    scratch.ok(&[&test[..], &["--agent", "bot"]].concat()).says("It goes ahead");
}

#[test]
fn applying_says_what_it_did_and_one_pipe_goes_back() {
    let scratch = Scratch::protected(POLICY);
    scratch.write("APPROVAL.md", format!("\u{feff}{}\r\n\r\n", own(&scratch)));
    scratch.ok(&["policy", "attest"]);
    let (original, rejected) = (own(&scratch), scratch.pending(&mail()));
    scratch.ok(&["reject", &rejected]);
    let waiting = scratch.propose(&mail(), &["--key", "waiting"]).exits(6).json()["action_key"].take();
    let stale = scratch.declare("t", "ops.deploy", &json!({}));
    scratch.run(&["request", "t", "--action", &stale, "--payload", "t.json"]);

    let text = draft(&scratch, COLLEAGUES);
    scratch.ok(&["policy", "replay", "draft.md"]).says("2 that asked").says(&format!("{rejected} (communicate"));
    finish(scratch.agent_command(&["policy", "apply", "draft.md"]), "").refused("passphrase-required");
    scratch.run(&["policy", "apply", "draft.md", "--sha256", &Digest::of("").to_string()]).refused("policy-drift");
    let applied = scratch.ok(&["policy", "apply", "draft.md", "--json"]).json();
    assert_eq!(json!([applied["asked_again"], applied["stale"]]), json!([[waiting], [stale]]));
    assert_eq!((own(&scratch), &applied["replay"]["objections"][0]["action_key"]), (text, &json!(rejected)));

    let earlier = scratch.ok(&["policy", "show", "--at", &applied["previous_seq"].to_string()]).stdout;
    finish(scratch.command(&["policy", "apply", "-"]), &earlier).ok().says("waiting is asked again").says("colleagues");
    assert_eq!([own(&scratch), scratch.ok(&["policy", "show"]).stdout], [original.clone(), original]);
    scratch.write_policy(POLICY, "rules: { never: { class: communicate.*, autonomy: human-only } }");
    scratch.ok(&["policy", "attest"]).says("waiting is withdrawn");
}

#[test]
fn a_bad_draft_changes_nothing_and_unattested_edits_are_kept() {
    let scratch = Scratch::cooperative(POLICY);
    let original = own(&scratch);
    draft(&scratch, FAILING);
    scratch.run(&["policy", "apply", "draft.md"]).refused("policy-invalid").says("line 10");
    scratch.run(&["policy", "apply", "-"]).refused("policy-invalid").says("stdin");
    scratch.run(&["protect", "--policy", "draft.md"]).refused("policy-invalid");
    assert_eq!(own(&scratch), original);
    scratch.pending(&mail());

    scratch.write("APPROVAL.md", "half an edit");
    let applied = finish(scratch.command(&["policy", "apply", "-", "--json"]), &original).ok().json();
    assert_eq!(fs::read_to_string(applied["unattested_copy"].as_str().unwrap()).unwrap(), "half an edit");
    scratch.ok(&["status"]);
}

#[test]
fn editing_offers_another_go_and_loses_no_draft() {
    let mut scratch = Scratch::protected(POLICY);
    // The first go misspells a key, and the second mends it.
    scratch.env.insert("EDITOR".into(), "sed -i -e 's/ttll: 1h/ttl: 2h/;t' -e s/ttl:/ttll:/".into());
    let original = own(&scratch);
    let mut editing = Terminal::open(scratch.command(&["policy", "edit"]));
    editing.sees("did you mean").answers("Edit it again?", "n").sees("draft is kept").exits(1);
    let kept = editing.screen().rsplit_once("policy apply ").unwrap().1.split('`').next().unwrap().to_owned();
    assert!(fs::read_to_string(kept).unwrap().contains("ttll") && own(&scratch) == original);

    let mut editing = Terminal::open(scratch.command(&["policy", "edit"]));
    editing.answers("Edit it again?", "y").sees("loosens").sees("to replay");
    scratch.pending(&mail());
    editing.answers(CONFIRM, "y").sees("is asked again").exits(0);
    assert_eq!(own(&scratch), original.replace("1h", "2h"));
}

#[test]
fn a_program_that_only_a_draft_pins_waits_for_a_humans_yes() {
    let scratch = Scratch::protected(POLICY);
    let ran = scratch.dir.join("ran");
    let answer = json!({"protocol": 1, "ok": {"name": "sms", "classes": ["sms"]}});
    let script = format!("#!/bin/sh\n: > '{}'\nread -r request\necho '{answer}'\n", ran.display());
    let (program, sha256) = (scratch.write("../sms", &script).canonicalize().unwrap(), Digest::of(&script));
    fs::set_permissions(&program, fs::Permissions::from_mode(0o700)).unwrap();
    let extensions = json!({
        "adapters": {"sms": {"program": program, "sha256": sha256}},
        "rules": {"r": {"class": "sms", "autonomy": "autonomous"}},
        "examples": [{"adapter": "sms", "payload": {}, "expect": "manual"}],
    });
    scratch.write("APPROVAL.md", draft(&scratch, &extensions.to_string()));
    scratch.write("p.json", "{}");
    let (test, replay) = ("policy test --adapter sms --payload p.json", "policy replay draft.md");
    let words = |command: &'static str| command.split(' ').collect::<Vec<_>>();

    scratch.run(&words(test)).refused("policy-not-attested");
    scratch.ok(&words(replay)).says("so it is not run");
    scratch.ok(&words("policy diff"));
    for command in ["policy attest", "policy apply draft.md", "protect"] {
        finish(scratch.agent_command(&words(command)), "").refused("passphrase-required");
    }
    for (command, status) in
        [(test, 1), (replay, 0), ("policy attest", 1), ("policy apply draft.md", 1), ("policy edit", 1), ("protect", 1)]
    {
        let mut command = scratch.command(&words(command));
        command.env("EDITOR", "true");
        Terminal::open(command).sees(&format!("SHA-256 {sha256}")).answers("Let it run", "n").exits(status);
    }
    assert!(!ran.exists());

    let mut applying = Terminal::open(scratch.command(&words("policy apply draft.md")));
    applying.answers("Let it run", "y").sees("add `allow_irreversible: true`").answers(CONFIRM, "y").exits(0);
    assert!(ran.exists());
    scratch.ok(&words(test)).says("cannot be undone");
}

#[test]
fn attesting_another_file_says_for_whom_it_holds() {
    let scratch = Scratch::cooperative(POLICY);
    draft(&scratch, "spend_within: 1h");
    let said = scratch.ok(&["--policy", "draft.md", "policy", "attest"]).says("only for commands that pass `--policy");
    assert!(!said.stdout.contains("in force"));
    scratch.ok(&["--policy", "draft.md", "status"]);
    scratch.run(&["status"]).says("draft.md");
    scratch.ok(&["policy", "apply", "draft.md"]).says("is in force");
    scratch.ok(&["status"]);
    scratch.ok(&["--policy", "draft.md", "policy", "attest"]).says("is in force");
}
