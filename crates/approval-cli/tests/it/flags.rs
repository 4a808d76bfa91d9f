//! The convention's lesser flags, and places that are named wrongly.

use std::{fs, io, net::TcpListener, time::Duration};

use approval_core::json;

use crate::support::{Output, POLICY, Scratch, finish, mail};

#[test]
fn a_withdrawals_note_is_logged_in_a_workspace_and_through_a_server() {
    let scratch = Scratch::protected(POLICY);
    let served = scratch.serve();
    let bot = scratch.enrol("bot", &served);
    let remote = |args: &[&str]| finish(bot.command(&scratch, args), "");

    let key = scratch.pending(&mail());
    scratch.run(&["withdraw", &key, "--note", &"x".repeat(4097)]).exits(2).says("4096");
    scratch.ok(&["withdraw", &key, "--action", &key, "--note", "wrong figure"]);
    scratch.pending(&mail());
    remote(&["withdraw", "another-task", "--action", &key]).exits(2).says(&format!("`approval withdraw {key}`"));
    remote(&["withdraw", &key, "--note", "paid meanwhile"]).ok();
    let shown = scratch.ok(&["show", &key]).stdout;
    assert!(shown.split_once("The gate").unwrap().0.contains("paid meanwhile"), "{shown}");
    let id = scratch.propose(&mail(), &[]).json()["id"].as_str().unwrap().to_owned();
    remote(&["wait", &id, "--timeout", "1ms"]).exits(6);
    remote(&["withdraw", &id]).ok();

    let notes = scratch.events("approval.withdrawn").into_iter().map(|record| record["payload"].get("note").cloned());
    assert_eq!(notes.collect::<Vec<_>>(), [Some(json!("wrong figure")), Some(json!("paid meanwhile")), None]);
}

#[test]
fn an_adapters_timeout_bounds_the_wait_for_a_silent_relay() {
    let (scratch, silent) = (Scratch::cooperative(POLICY), TcpListener::bind("127.0.0.1:0").unwrap());
    let port = silent.local_addr().unwrap().port().to_string();
    scratch.store([("smtp.host", "127.0.0.1"), ("smtp.port", &port), ("smtp.security", "none")]);
    let (key, token) = scratch.granted("t", "communicate.email.external", &mail());
    let send = |name, limit| scratch.command(&["adapter", name, &key, "--token", &token, "--timeout", limit]);

    finish(send("email", "0"), "").exits(2);
    finish(send("journal", "50"), "").exits(2).says("manifest");
    assert!(scratch.events("execution.started").is_empty());
    // Without the flag it would wait a minute, and this end would hang up first.
    let sending = send("email", "50").spawn().unwrap();
    let connection = silent.accept().unwrap().0;
    connection.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
    let _ = io::read_to_string(connection);
    Output::of(sending).exits(1).says("smtp-timeout");
}

#[test]
fn a_named_log_that_is_missing_is_no_empty_log() {
    let scratch = Scratch::cooperative(POLICY);
    for verb in [&["queue"][..], &["status"], &["log", "tail"], &["log", "export"], &["audit", "list"]] {
        scratch.run(&[verb, &["--log", "typo.jsonl"]].concat()).exits(2).refused("no-workspace").says("typo.jsonl");
    }
    scratch.ok(&["policy", "attest", "--log", "typo.jsonl"]);
    scratch.ok(&["queue", "--log", "typo.jsonl"]);
}

#[test]
fn what_is_missing_is_named_with_advice_that_works() {
    let scratch = Scratch::cooperative(POLICY);
    let store = || finish(scratch.command(&["vault", "set", "a.b", "--vault", "secrets/vault.enc"]), "value");
    store().exits(4).says("no folder for the vault");
    fs::create_dir(scratch.dir.join("secrets")).unwrap();
    store().ok();

    scratch.run(&["log", "checkpoint"]).exits(1).says("`approval protect`");
    scratch.ok(&["protect"]);
    scratch.ok(&["log", "checkpoint"]);
}

#[test]
fn a_servers_agent_is_not_told_to_start_a_workspace() {
    let mut scratch = Scratch::empty();
    scratch.env.insert("APPROVAL_URL".into(), "http://127.0.0.1:1".into());
    let refused = scratch.run(&["status"]).refused("no-workspace").says("approval wait KEY");
    assert!(!refused.text().contains("approval init"));
}
