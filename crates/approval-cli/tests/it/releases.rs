//! What each release stored opens, whole, in this one. The secrets in the fixtures guard nothing.

use std::{
    fs,
    path::{Path, PathBuf},
};

use approval_adapters::email::Mailbox;
use approval_core::{Value, json};
use approval_postgres::testing::Cluster;

use crate::support::{PASSPHRASE_VARIABLE, Scratch, finish};

fn fixtures() -> Vec<PathBuf> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures");
    let releases: Vec<_> =
        folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).filter(|path| path.is_dir()).collect();
    assert!(!releases.is_empty());
    releases
}

pub fn copy(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in from.read_dir().unwrap().map(Result::unwrap) {
        let (from, to) = (entry.path(), to.join(entry.file_name()));
        if from.is_dir() { copy(&from, &to) } else { fs::copy(from, to).map(drop).unwrap() }
    }
}

fn restored(fixture: &Path) -> (Scratch, Value) {
    let mut scratch = Scratch::empty();
    copy(&fixture.join("workspace"), &scratch.dir);
    copy(&fixture.join("state"), &scratch.home.path().join(".local/state"));
    let secrets: Value = serde_json::from_slice(&fs::read(fixture.join("secrets.json")).unwrap()).unwrap();
    scratch.env.insert(PASSPHRASE_VARIABLE.into(), secrets["passphrase"].as_str().unwrap().into());
    (scratch, secrets)
}

fn carries_on(scratch: &Scratch, secrets: &Value, stored_log: &str) {
    assert_eq!(scratch.ok(&["log", "export"]).stdout, stored_log);
    let verified = scratch.ok(&["log", "verify", "--checkpoints", "--json"]).json();
    assert_eq!((&verified["protected_since"], &verified["checkpoints"]["checkpoints"]), (&json!(1), &json!(1)));
    for (key, state) in
        [("pending", "requested"), ("rejected", "rejected"), ("revoked", "revoked"), ("executed", "executed")]
    {
        assert_eq!(scratch.ok(&["show", key, "--json"]).json()["state"], state);
    }
    assert_eq!(scratch.ok(&["queue", "--json"]).json()["pending"][0]["action_key"], "pending");

    let mailbox = Mailbox::start().unwrap();
    scratch.store([("smtp.port", &mailbox.credentials()["smtp.port"])]);
    scratch.ok(&["adapter", "email", "token", "--token", secrets["token"].as_str().unwrap()]);
    scratch.ok(&["adapter", "email", "sealed"]);
    scratch.ok(&["adapter", "email", "granted"]);
    scratch.ok(&["grant", "pending"]);

    let served = scratch.serve();
    let mut wait = scratch.agent_command(&["wait", "pending"]);
    wait.env("APPROVAL_URL", format!("http://{}", served.address));
    wait.env("APPROVAL_AGENT_KEY", secrets["agent_key"].as_str().unwrap());
    finish(wait, "").ok().says("executed");
    let sent: Vec<_> = mailbox.messages().into_iter().map(|sent| (sent.subject, sent.text.trim().to_owned())).collect();
    assert_eq!(
        sent,
        ["token", "sealed", "granted", "pending"].map(|subject| (subject.to_owned(), "Café at 5 €".to_owned()))
    );
}

#[test]
fn every_released_workspace_carries_on() {
    for fixture in fixtures() {
        let (scratch, secrets) = restored(&fixture);
        carries_on(&scratch, &secrets, &fs::read_to_string(scratch.log()).unwrap());
    }
}

#[test]
fn every_released_witness_still_speaks() {
    for fixture in fixtures() {
        let (scratch, _) = restored(&fixture);
        let log = fs::read_to_string(scratch.log()).unwrap();
        fs::write(scratch.log(), log.split_inclusive('\n').take(3).collect::<String>()).unwrap();
        scratch.run(&["queue"]).refused("log-rolled-back").says("no longer holds record");
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn every_released_database_carries_on() {
    for fixture in fixtures() {
        let ((mut scratch, secrets), cluster) = (restored(&fixture), Cluster::start());
        cluster.sql(&fs::read_to_string(fixture.join("database.sql")).unwrap()).unwrap();
        let stored_log = fs::read_to_string(scratch.log()).unwrap();
        fs::remove_file(scratch.log())
            .and_then(|()| fs::remove_dir_all(scratch.dir.join(".approval/payloads")))
            .unwrap();
        scratch.env.insert("APPROVAL_STORE".into(), cluster.url());
        carries_on(&scratch, &secrets, &stored_log);
        assert_eq!(cluster.sql("SELECT version FROM approval.version").unwrap(), "2");
    }
}
