//! A workspace whose records live in PostgreSQL.

use std::{
    fs,
    io::{BufRead, BufReader},
};

use approval_postgres::testing::{Cluster, PASSWORD};

use crate::support::{Background, PASSPHRASE_VARIABLE, POLICY, Scratch, finish, mail};

const STORE: &str = "APPROVAL_STORE";

fn imported(mut scratch: Scratch, cluster: &Cluster) -> Scratch {
    scratch.env.insert(STORE.into(), cluster.url());
    scratch.ok(&["log", "import"]);
    scratch
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_workspace_moves_into_a_database_and_its_export_verifies_as_a_file() {
    let (cluster, mut scratch) = (Cluster::start(), Scratch::protected(POLICY));
    let mailbox = scratch.mailbox();
    let key = scratch.pending(&mail());
    let file = fs::read_to_string(scratch.log()).unwrap();
    scratch.run(&["log", "import"]).refused("usage").says(STORE);

    scratch.env.insert(STORE.into(), cluster.url());
    scratch.run(&["status"]).exits(1).says("approval log import");
    finish(scratch.agent_command(&["log", "import"]), "").refused("passphrase-required");
    assert_ne!(scratch.run(&["log", "import", "--as", "agent:bot"]).status, 0);
    assert_eq!(scratch.ok(&["log", "import", "--json"]).json()["records"], file.lines().count());
    scratch.run(&["log", "import"]).refused("usage").says("empty database");
    assert_eq!(scratch.ok(&["log", "export"]).stdout, file);

    fs::remove_dir_all(scratch.dir.join(".approval/payloads")).unwrap();
    let mut follower = Background(scratch.command(&["log", "follow", "--json"]).spawn().unwrap());
    scratch.ok(&["show", &key]).says("Zoë");
    let hash = approval_core::Payload::new(&mail()).unwrap().hash().to_string();
    scratch.ok(&["grant", &key, "--payload-hash", &hash]);
    for _ in 0..2 {
        finish(scratch.command(&["do", "email", "--payload", "-"]), &mail().to_string()).ok();
    }
    assert_eq!(mailbox.messages().len(), 1);
    let mut followed = BufReader::new(follower.0.stdout.take().unwrap()).lines();
    assert!(followed.any(|line| line.unwrap().contains("execution.completed")));
    scratch.ok(&["log", "tail", "-n", "1"]).says("execution.completed");
    scratch.ok(&["status"]).says(&format!("postgres://127.0.0.1:{}/postgres", cluster.port()));
    scratch.ok(&["doctor"]).says("answers");

    scratch.write("export.jsonl", scratch.ok(&["log", "export"]).stdout);
    let head = |flags: &[&str]| scratch.ok(&[&["log", "verify", "--json"], flags].concat()).json()["head"].clone();
    assert_eq!(head(&["--log", "export.jsonl"]), head(&[]));
    scratch.run(&["log", "tail", "--log", "export.jsonl"]).refused("usage");

    assert_eq!(fs::read_to_string(scratch.log()).unwrap(), file);
    scratch.env.remove(STORE);
    scratch.propose(&mail(), &[]).refused("log-rolled-back");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_start_that_the_lookup_tables_hide_is_not_made_again() {
    let cluster = Cluster::start();
    let scratch = imported(Scratch::protected(POLICY), &cluster);
    let mailbox = scratch.mailbox();
    let (key, hash) = (scratch.pending(&mail()), approval_core::Payload::new(&mail()).unwrap().hash().to_string());
    scratch.ok(&["grant", &key, "--payload-hash", &hash]);
    let granted = cluster.sql("SELECT max(seq) FROM approval.records").unwrap();
    let send = || finish(scratch.command(&["do", "email", "--payload", "-"]), &mail().to_string());
    send().ok();
    cluster.sql(&format!("DELETE FROM approval.topics WHERE seq > {granted}")).unwrap();
    send().ok().says("is executed");
    assert_eq!(mailbox.messages().len(), 1);
    scratch.ok(&["reindex"]);
    assert_eq!(scratch.propose(&mail(), &[]).ok().json()["state"], "executed");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_restored_database_stops_the_gate_until_a_human_accepts_it() {
    let cluster = Cluster::start();
    let scratch = imported(Scratch::protected(POLICY), &cluster);
    let backed_up = cluster.sql("SELECT max(seq) FROM approval.records").unwrap();
    scratch.pending(&mail());
    scratch.ok(&["log", "repair"]).says("no repair");
    cluster.tamper(
        &["records", "topics", "open_actions"]
            .map(|table| format!("DELETE FROM approval.{table} WHERE seq > {backed_up}"))
            .join(";"),
    );
    for verb in [&["log", "verify", "--json"][..], &["log", "repair"], &["status", "--json"], &["reindex"]] {
        scratch.run(verb).refused("log-rolled-back");
    }
    finish(scratch.agent_command(&["log", "repair", "--accept-head"]), "").refused("passphrase-required");
    scratch.ok(&["log", "repair", "--accept-head"]).says("Accepted");
    scratch.pending(&mail());
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_databases_password_reaches_no_child_and_no_message() {
    let cluster = Cluster::start();
    let scratch = imported(Scratch::cooperative(POLICY), &cluster);
    let environment = scratch.ok(&["run", "--class", "read.env", "--", "env"]).says("PATH=").text();
    assert!(![STORE, PASSWORD, PASSPHRASE_VARIABLE].iter().any(|secret| environment.contains(secret)));

    cluster.stop();
    let run = ["run", "--class", "read.env", "--", "touch", "ran"];
    for verb in [&run[..], &["status", "--json"], &["doctor"], &["log", "verify"], &["log", "import"]] {
        let output = scratch.run(verb).says("cannot reach the database at 127.0.0.1");
        assert!(output.status != 0 && !output.text().contains(PASSWORD), "{output:#?}");
    }
    assert!(!scratch.dir.join("ran").exists());
}

#[test]
fn a_store_that_is_no_database_is_refused_and_not_taken_for_files() {
    use std::{ffi::OsStr, os::unix::ffi::OsStrExt};

    let scratch = Scratch::cooperative(POLICY);
    for (store, words) in [(&b"sqlite://log"[..], "postgres://"), (b"postgres://\xff", "UTF-8")] {
        let mut command = scratch.command(&["log", "tail"]);
        command.env(STORE, OsStr::from_bytes(store));
        assert_ne!(finish(command, "").says(STORE).says(words).status, 0);
    }
}
