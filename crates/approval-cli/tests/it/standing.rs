//! Standing approvals at the command line, for every kind of action.

use std::{fs, os::unix::fs::PermissionsExt, thread};

use approval_core::{Digest, Value, json};
use approval_postgres::testing::Cluster;

use crate::{
    hook::{coding, hook, requests},
    mcp_support::{Proxied, asked, assert_tool_error, call},
    replicas::another_machine,
    serve_rig::Caller,
    support::{POLICY, Scratch, eventually, finish, mail},
    terminal::Terminal,
    web::mail_with,
};

impl Scratch {
    /// Gives a standing approval for an hour, and returns its key.
    #[track_caller]
    pub fn allow(&self, like: &str, flags: &[&str]) -> String {
        let given = self.ok(&[&["allow", "--like", like, "--for", "1h", "--json"], flags].concat());
        given.json()["action_key"].as_str().unwrap().into()
    }

    pub fn in_force(&self) -> Vec<Value> {
        self.ok(&["allow", "--list", "--json"]).json()["standing_approvals"].as_array().unwrap().clone()
    }
}

#[test]
fn mail_goes_unasked_until_the_count_is_used_or_it_is_revoked() {
    let scratch = Scratch::cooperative(POLICY);
    let (mailbox, seen) = (scratch.mailbox(), scratch.pending(&mail()));
    let send = |changes| {
        finish(scratch.command(&["do", "email", "--payload", "-", "--json"]), &mail_with(changes).to_string())
    };
    let twice = scratch.allow(&seen, &["--times", "2"]);
    assert_eq!(scratch.ok(&["show", &seen, "--json"]).json()["state"], "requested");
    send(json!({"bcc": "eve@example.net"})).exits(6);
    let sent = send(json!({"subject": "One"})).ok().json();
    scratch.ok(&["show", sent["id"].as_str().unwrap()]).says(&format!("the standing approval {twice}"));
    scratch.ok(&["allow", "--list"]).says(&twice).says("1 of 2").says("you@example.org").says("time left: 5");
    scratch.ok(&["status"]).says("approvals in force: 1");
    let card = scratch.ok(&["show", &twice]).says("Standing approval from human:alice").says("in force").stdout;
    assert!(!card.contains("granted") && !card.contains("Asked because"), "{card}");
    scratch.run(&["token", &twice]).refused("not-granted");
    scratch.ok(&["render"]);
    assert!(!fs::read_to_string(scratch.dir.join(".approval/QUEUE.md")).unwrap().contains(&twice));
    send(json!({"subject": "Two"})).ok();
    send(json!({"subject": "Three"})).exits(6);
    scratch.ok(&["show", &twice]).says("used up");

    let unlimited = scratch.allow(&seen, &[]);
    send(json!({"subject": "Four"})).ok();
    scratch.ok(&["revoke", &unlimited]).says("Nothing more starts");
    send(json!({"subject": "Five"})).exits(6);
    scratch.ok(&["show", &unlimited]).says("Standing approval").says("revoked");
    assert_eq!((mailbox.messages().len(), scratch.in_force().len()), (3, 0));
}

#[test]
fn only_a_human_allows_and_only_on_terms_that_hold() {
    let scratch = Scratch::protected(POLICY);
    let (key, records) = (scratch.pending(&mail()), scratch.records().len());
    let allow = |flags: &[&str]| scratch.run(&[&["allow", "--like", &key], flags].concat());
    allow(&["--for", "1h", "--as", "agent:bot"]).refused("actor-not-human");
    finish(scratch.agent_command(&["allow", "--like", &key, "--for", "1h"]), "").refused("passphrase-required");
    for flags in ["--times 2", "--for 1h --times 0", "--for 400d", "--for soon", "--for 1h --whole-class", "--list"] {
        allow(&flags.split(' ').collect::<Vec<_>>()).exits(2);
    }
    scratch.run(&["allow"]).exits(2);
    assert_eq!(scratch.records().len(), records);
}

#[test]
fn a_terminal_shows_the_scope_inert_before_it_asks() {
    let scratch = coding();
    hook(&scratch, &format!("npm add \u{202e}\u{1b}[2K '\n{}'", "x".repeat(2000)));
    let allow = || Terminal::open(scratch.command(&["allow", "--like", &requests(&scratch)[0], "--for", "2h"]));
    let mut declined = allow();
    declined
        .sees("For 2h, agent:claude-code may use hook")
        .sees("any number of times")
        .sees("│ input")
        .sees("<U+202E>");
    declined.sees("more bytes").answers("Allow that?", "n").exits(1);
    assert!(scratch.in_force().is_empty() && !declined.screen().contains(['\u{202e}', '\u{1b}']));
    allow().answers("Allow that?", "y").sees("is in force").sees("still waits").exits(0);
    assert_eq!(scratch.in_force().len(), 1);
}

#[test]
fn a_plug_ins_target_and_cost_bound_it_and_its_cost_is_the_gates_fact() {
    let scratch = Scratch::cooperative(POLICY);
    scratch.store([("a.b", "so that there is a vault")]);
    let script = r#"#!/bin/sh
asked=$(cat)
member() { echo "$asked" | sed "s/.*\"$1\":\([^,}]*\).*/\1/"; }
case "$asked" in
*'"manifest"'*) ok='{"name":"refund","classes":["financial.refund"],"methods":["facts"],"fact_names":["to","cost"]}' ;;
*'"facts"'*) ok='{"facts":{"to":'$(member to)'},"target":["to"],"cost_usd":'$(member usd)'}' ;;
*) ok='{}' ;;
esac
echo '{"protocol":1,"ok":'$ok'}'
"#;
    let program = scratch.home.path().join("refund");
    fs::write(&program, script).unwrap();
    fs::set_permissions(&program, fs::Permissions::from_mode(0o700)).unwrap();
    let extensions = json!({
        "adapters": {"refund": {"program": program, "sha256": Digest::of(script)}},
        "rules": {"refunds": {"class": "financial.refund", "autonomy": "manual"}},
    });
    scratch.attest(POLICY, &extensions.to_string());
    let refund = |key: &str, to: &str, usd: u32| {
        let command = scratch.command(&["do", "refund", "--payload", "-", "--key", key, "--cost", "1"]);
        finish(command, &json!({"to": to, "usd": usd}).to_string())
    };
    refund("seen", "ann", 20).exits(6);
    let card = scratch.ok(&["show", "seen"]).says("the rule refunds is manual").stdout;
    let (claims, facts) = card.split_once("The gate").unwrap();
    assert!(claims.contains("$1\n") && facts.contains("$20\n"), "{card}");
    scratch.ok(&["allow", "--like", "seen", "--for", "1h"]).says("up to $20").says(r#"to: "ann""#);
    refund("dearer", "ann", 21).exits(6);
    refund("elsewhere", "bea", 5).exits(6);
    for (key, length) in [("long", 4000), ("too-long", 5000)] {
        refund(key, &("x".repeat(length) + "end"), 1).exits(6);
    }
    scratch.ok(&["allow", "--like", "long", "--for", "1h"]).says("xend");
    scratch.run(&["allow", "--like", "too-long", "--for", "1h"]).exits(2).says("too long to read");
    refund("cheaper", "ann", 5).ok();
    assert!(
        scratch.ok(&["show", "cheaper"]).stdout.lines().any(|line| line.contains("Rule") && line.ends_with("refunds"))
    );
}

#[test]
fn a_tool_behind_the_proxy_is_covered_for_the_same_arguments() {
    let scratch = Proxied::workspace();
    let (mut proxy, deploy) = (Proxied::new(&scratch, "0"), |id, env| call(id, "deploy", json!({"env": env})));
    assert_tool_error(&proxy.client.ask(deploy(1, "staging")), "[pending]");
    scratch.allow(&asked(&scratch, 1), &["--times", "2"]);
    assert_tool_error(&proxy.client.ask(deploy(2, "production")), "[pending]");
    scratch.ok(&["grant", &asked(&scratch, 1)]);
    for id in 3..6 {
        proxy.client.send(deploy(id, "staging"));
        proxy.serves(id, "deployed");
    }
    assert_tool_error(&proxy.client.ask(deploy(6, "staging")), "[pending]");
    proxy.assert_quiet();
}

fn passes(scratch: &Scratch, command: &str) -> bool {
    !hook(scratch, command).stdout.contains("deny")
}

#[test]
fn the_hook_is_covered_for_the_same_call() {
    let scratch = coding();
    assert!(!passes(&scratch, "npm add x"));
    let seen = &requests(&scratch)[0];
    scratch.allow(seen, &["--times", "2"]);
    scratch.ok(&["grant", seen]);
    let calls = ["npm add x", "npm add y", "npm add x", "npm add x", "npm add x"];
    assert_eq!(calls.map(|command| passes(&scratch, command)), [true, false, true, true, false]);
}

#[test]
fn a_whole_class_covers_no_call_that_another_class_asks_about() {
    let scratch = coding();
    assert!(!passes(&scratch, "npm add x"));
    scratch.ok(&["allow", "--like", &requests(&scratch)[0], "--for", "1h", "--whole-class"]).says("EVERY call");
    assert!(passes(&scratch, "npm add y") && passes(&scratch, "cargo add z && cargo test"));
    for other in ["npm publish", "git push origin main", "./unknown", "cat ~/.ssh/id_rsa", "echo > APPROVAL.md"] {
        for command in [other.into(), format!("npm add y && {other}"), format!("{other}; npm add y")] {
            assert!(!passes(&scratch, &command), "{command}");
        }
    }
    assert_eq!(scratch.in_force()[0]["used"], 2);
}

/// Twenty proposals race through two servers for a standing approval of five.
fn race(first: &Scratch, second: impl FnOnce(&Scratch) -> Option<Scratch>) {
    let mailbox = first.mailbox();
    let key = first.ok(&["agent", "add", "bot", "--json"]).json()["key"].as_str().unwrap().to_owned();
    let second = second(first);
    let servers = [first.serve(), second.as_ref().unwrap_or(first).serve()];
    let callers = servers.each_ref().map(|server| Caller { address: server.address.clone(), key: key.clone() });
    first.allow(callers[0].mail(mail())["action_key"].as_str().unwrap(), &["--times", "5"]);
    thread::scope(|scope| {
        for (n, caller) in callers.iter().cycle().take(20).enumerate() {
            scope.spawn(move || caller.mail(mail_with(json!({"subject": n.to_string()}))));
        }
    });
    let pending = || first.ok(&["queue", "--json"]).json()["pending"].as_array().unwrap().len();
    eventually("each to be sent or asked about", || (mailbox.messages().len() + pending() == 21).then_some(()));
    assert_eq!((mailbox.messages().len(), first.in_force().len()), (5, 0));
}

#[test]
fn agents_that_race_through_two_servers_never_exceed_the_count() {
    race(&Scratch::protected(POLICY), |_| None);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn agents_that_race_through_two_replicas_never_exceed_the_count() {
    let (cluster, mut first) = (Cluster::start(), Scratch::protected(POLICY));
    first.env.insert("APPROVAL_STORE".into(), cluster.url());
    first.ok(&["log", "import"]);
    race(&first, |first| Some(another_machine(first)));
}

#[test]
fn status_holds_a_limit_only_against_what_it_stops() {
    let policy = "version: '0.1'\nclasses:\n  ops.*: { autonomy: autonomous, limits: { daily_usd: 250 } }\n  \
                  ops.big: { autonomy: autonomous }";
    let scratch = Scratch::cooperative(policy);
    scratch.attest(policy, "rules: { big: { class: ops.big, autonomy: autonomous, limits: { daily_actions: 7 } } }");
    scratch.ok(&["run", "--class", "ops.big", "--cost", "2522", "--", "true"]);
    let status = scratch.ok(&["status"]).says("ops.*.daily_usd: $0 of $250").says("used $2522, which leaves $0");
    assert!(!status.says("rules.big.daily_actions: 1 of 7").stdout.contains("over the limit"));
}
