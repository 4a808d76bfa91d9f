//! Backups, restores and copies of a workspace.

use std::{
    fs,
    io::Read,
    os::unix::fs::{PermissionsExt, symlink},
    path::Path,
    sync::atomic::{AtomicBool, Ordering},
    thread,
};

use approval_core::{Value, json};
use approval_postgres::testing::Cluster;
use tar::{EntryType, Header};

use crate::{
    releases::copy,
    support::{Output, POLICY, Scratch, finish, mail},
    web_rig::Visitor,
};

const STORE: &str = "APPROVAL_STORE";

/// Another folder on the same machine.
fn beside(original: &Scratch, name: &str) -> Scratch {
    let dir = original.dir.with_file_name(name);
    fs::create_dir_all(&dir).unwrap();
    Scratch { dir, env: original.env.clone(), ..Scratch::empty() }
}

fn copied(original: &Scratch, name: &str) -> Scratch {
    let other = beside(original, name);
    copy(&original.dir, &other.dir);
    other
}

fn ask(scratch: &Scratch, key: &str) -> Output {
    scratch.propose(&mail(), &["--key", key])
}

fn grant(scratch: &Scratch, key: &str) {
    ask(scratch, key).exits(6);
    scratch.ok(&["grant", key]);
}

fn send(scratch: &Scratch, key: &str) -> Output {
    scratch.run(&["adapter", "email", key])
}

fn backed_up(scratch: &Scratch) -> String {
    let file = scratch.dir.with_file_name("backup.tar").display().to_string();
    finish(scratch.agent_command(&["backup", &file]), "").ok();
    file
}

fn state(scratch: &Scratch, key: &str) -> Value {
    scratch.ok(&["show", key, "--json"]).json()["state"].clone()
}

#[test]
fn a_copy_only_reads_until_it_is_accepted_and_the_original_goes_on() {
    let original = Scratch::protected(POLICY);
    let mailbox = original.mailbox();
    grant(&original, "granted");
    let drill = copied(&original, "drill");
    send(&drill, "granted").refused("workspace-copy").says("--accept-copy");
    drill.run(&["policy", "attest"]).refused("workspace-copy");
    drill.run(&["serve", "--agent-port", "0", "--web-port", "0"]).refused("workspace-copy");
    drill.run(&["status"]).exits(1).says("--accept-copy");
    send(&original, "granted").ok();

    drill.ok(&["log", "repair", "--accept-head"]);
    drill.ok(&["log", "verify"]);
    assert_eq!(state(&drill, "granted"), "granted");
    finish(drill.agent_command(&["log", "repair", "--accept-copy"]), "").refused("passphrase-required");
    send(&drill, "granted").refused("workspace-copy");
    drill.ok(&["log", "repair", "--accept-copy"]).says("Unspent grants: granted");
    send(&drill, "granted").refused("token-revoked");
    assert_eq!(mailbox.messages().len(), 1);

    for scratch in [&drill, &original] {
        grant(scratch, "later");
        let before = fs::read(scratch.log()).unwrap();
        send(scratch, "later").ok();
        fs::write(scratch.log(), before).unwrap();
        send(scratch, "later").refused("log-rolled-back");
    }
}

#[test]
fn a_workspace_that_is_moved_or_linked_goes_on_and_an_old_copy_does_not_replace_it() {
    let original = Scratch::cooperative(POLICY);
    let (old, accepted) = (copied(&original, "old"), copied(&original, "accepted"));
    ask(&old, "a").refused("workspace-copy");
    accepted.ok(&["log", "repair", "--accept-copy"]);
    let of_accepted = copied(&accepted, "of-accepted");
    let mut last = Vec::new();
    for (from, name) in [(&original, "moved"), (&accepted, "also-moved")] {
        let moved = copied(from, name);
        fs::remove_dir_all(&from.dir).unwrap();
        ask(&moved, "a").exits(6);
        last.push(moved);
    }
    ask(&of_accepted, "b").refused("workspace-copy").says("also-moved");

    let linked = beside(&original, "linked");
    for name in [".approval", "APPROVAL.md"] {
        symlink(last[0].dir.join(name), linked.dir.join(name)).unwrap();
    }
    ask(&linked, "b").exits(6);
    fs::remove_dir_all(&last[0].dir).unwrap();
    ask(&old, "a").refused("log-rolled-back");
}

#[test]
fn a_restore_voids_what_the_original_may_have_spent() {
    let original = Scratch::protected(POLICY);
    let mailbox = original.mailbox();
    original.ok(&["agent", "add", "mailer"]);
    original.ok(&["approver", "add", "alice", "--url", "http://localhost:1"]);
    grant(&original, "granted");
    grant(&original, "hidden");
    // It counts for nothing, and takes the grant off the list of open actions.
    original.append_by_hand(
        json!({"event": "execution.completed", "actor": "agent:bot", "task": "hidden", "action_key": "hidden", "payload": {}}),
    );
    ask(&original, "pending").exits(6);
    let standing = original.ok(&["allow", "--like", "pending", "--for", "1h", "--json"]).json()["action_key"].clone();
    let queued = original.declare("queued", "read.mail", &mail());
    original.append_by_hand(
        json!({"event": "route.proposed", "actor": "agent:bot", "task": "queued", "action_key": queued, "payload": {"adapter": "email"}}),
    );
    let file = backed_up(&original);
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);
    original.run(&["backup", &file]).refused("usage");
    send(&original, "granted").ok();

    let restored = beside(&original, "restored");
    finish(restored.agent_command(&["restore", &file]), "").refused("passphrase-required");
    assert_eq!(restored.dir.read_dir().unwrap().count(), 0);
    let report = restored.ok(&["restore", &file, "--json"]).json();
    let voided = json!({"grants": ["granted", "hidden"], "queued": [queued], "requests": ["pending"], "standing_approvals": [standing]});
    assert_eq!(report["voided"], voided);
    assert_eq!((&report["agents"], &report["approvers"][0]["name"]), (&json!(["agent:mailer"]), &json!("alice")));
    for key in ["granted", "hidden"] {
        send(&restored, key).refused("token-revoked");
    }
    restored.run(&["grant", "pending"]).refused("already-decided");
    assert_eq!(state(&restored, &queued), "withdrawn");
    restored.run(&["restore", &file]).refused("usage");
    for scratch in [&restored, &original] {
        grant(scratch, "later");
        send(scratch, "later").ok();
    }
    assert_eq!(mailbox.messages().len(), 3);
}

#[test]
fn a_restore_of_a_served_workspace_ends_its_logins() {
    let original = Scratch::protected(POLICY);
    let served = original.serve();
    let visitor = Visitor::stranger(&served.web_url).log_in(&served.web_url);
    let (file, restored) = (backed_up(&original), beside(&original, "restored"));
    visitor.get("").is(200);
    drop(served);
    restored.ok(&["restore", &file]);
    let _served = restored.serve_with_inbox_on(
        visitor.host.rsplit(':').next().unwrap(),
        restored.command(&["serve", "--agent-port", "0"]),
    );
    visitor.get("").is(401);
}

#[test]
fn a_backup_made_amid_writes_is_restored_in_place_of_a_lost_workspace() {
    let scratch = Scratch::protected(POLICY);
    let done = AtomicBool::new(false);
    ask(&scratch, "first").exits(6);
    let file = thread::scope(|scope| {
        scope.spawn(|| {
            for n in (0..40).take_while(|_| !done.load(Ordering::SeqCst)) {
                let mut mail = mail();
                mail["subject"] = json!(n.to_string());
                scratch.propose(&mail, &[]);
            }
        });
        crate::support::eventually("a second request", || scratch.events("approval.requested").get(1).cloned());
        let file = backed_up(&scratch);
        done.store(true, Ordering::SeqCst);
        file
    });
    // The witness and the pin are now ahead of the backup.
    let mailbox = scratch.mailbox();
    ask(&scratch, "lost").exits(6);
    fs::remove_dir_all(scratch.dir.join(".approval")).unwrap();
    scratch.ok(&["restore", &file]).says("first");
    scratch.ok(&["log", "verify"]);
    for request in scratch.events("approval.requested") {
        let hash = request["payload"]["payload_hash"].as_str().unwrap();
        assert!(scratch.dir.join(format!(".approval/payloads/{hash}.json")).is_file());
    }
    scratch.store(mailbox.credentials());
    grant(&scratch, "later");
    send(&scratch, "later").ok();
}

type Entry = (String, EntryType, Vec<u8>);

fn repack(entries: &[Entry], file: &Path) {
    let mut tar = tar::Builder::new(fs::File::create(file).unwrap());
    for (name, kind, bytes) in entries {
        let mut header = Header::new_ustar();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_entry_type(*kind);
        header.set_size(bytes.len() as u64);
        header.set_cksum();
        tar.append(&header, &bytes[..]).unwrap();
    }
}

#[test]
fn a_damaged_or_hostile_archive_is_refused_and_leaves_nothing() {
    let original = Scratch::cooperative(POLICY);
    ask(&original, "a").exits(6);
    let (file, target) = (backed_up(&original), beside(&original, "target"));
    let mut archive = tar::Archive::new(fs::File::open(&file).unwrap());
    let entries = archive.entries().unwrap().map(Result::unwrap).map(|mut entry| {
        let mut bytes = Vec::new();
        entry.read_to_end(&mut bytes).unwrap();
        (entry.path().unwrap().display().to_string(), EntryType::Regular, bytes)
    });
    let entries: Vec<Entry> = entries.collect();
    assert!(!entries.iter().any(|(name, ..)| name.contains("index") || name.contains("keys")));

    let outside = original.dir.with_file_name("outside");
    let with = |name: &str, kind| [vec![(name.to_owned(), kind, Vec::new())], entries.clone()].concat();
    let mut bad = vec![
        (with("../../../outside", EntryType::Regular), "no backup has"),
        (with(outside.to_str().unwrap(), EntryType::Regular), "no backup has"),
        (with(".approval/payloads/../../../../../outside.json", EntryType::Regular), "no backup has"),
        (with(".approval/index.sqlite", EntryType::Regular), "no backup has"),
        (with(".approval/vault.enc", EntryType::Symlink), "no backup has"),
        (with("APPROVAL.md", EntryType::Regular), "no backup has"),
    ];
    for at in 0..entries.len() {
        let (mut changed, mut fewer) = (entries.clone(), entries.clone());
        changed[at].2[0] ^= 1;
        fewer.remove(at);
        bad.extend([(changed, ""), (fewer, "")]);
    }
    let mut shorter = entries.clone();
    let log = &mut shorter.iter_mut().find(|(name, ..)| name.ends_with(".jsonl")).unwrap().2;
    log.truncate(log.iter().position(|&byte| byte == b'\n').unwrap() + 1);
    bad.push((shorter, "its log is not"));
    for (entries, words) in bad {
        repack(&entries, Path::new(&file));
        target.run(&["restore", &file]).refused("backup-invalid").says(words);
        assert!(target.dir.read_dir().unwrap().count() == 0 && !outside.exists());
    }
    repack(&entries, Path::new(&file));
    target.ok(&["restore", &file]);
}

#[test]
#[ignore = "needs PostgreSQL and PgBouncer"]
fn a_database_is_backed_up_restored_and_told_from_its_replicas_and_copies() {
    let (cluster, mut original) = (Cluster::start(), Scratch::protected(POLICY));
    let (pooler, mailbox) = (cluster.pooler(2), original.mailbox());
    original.env.insert(STORE.into(), cluster.url());
    original.ok(&["log", "import"]);
    let mut replica = copied(&original, "replica");
    replica.env.insert(STORE.into(), pooler.url());
    grant(&replica, "granted");
    let file = backed_up(&replica);

    cluster
        .sql("CREATE DATABASE postgres_restored")
        .and_then(|_| cluster.sql("CREATE DATABASE postgres_dumped"))
        .unwrap();
    let dump = cluster.command("pg_dump").args(["-f", "dump.sql"]).arg(cluster.url()).status().unwrap();
    let (mut dumped, url) = (copied(&original, "dumped"), format!("{}_dumped", cluster.url()));
    let load = cluster.command("psql").args(["-Xq", "-f", "dump.sql", &url]).output().unwrap();
    assert!(dump.success() && load.status.success());
    dumped.env.insert(STORE.into(), url);
    send(&dumped, "granted").refused("workspace-copy");
    send(&replica, "granted").ok();
    dumped.ok(&["log", "repair", "--accept-copy"]);

    let (mut restored, mut as_files) = (beside(&original, "restored"), beside(&original, "files"));
    restored.run(&["restore", &file]).refused("usage").says("empty database");
    restored.env.insert(STORE.into(), format!("{}_restored", pooler.url()));
    as_files.env.remove(STORE);
    for scratch in [&restored, &as_files] {
        scratch.ok(&["restore", &file]);
    }
    assert!(!restored.log().exists());
    for scratch in [&restored, &as_files, &dumped] {
        scratch.ok(&["show", "granted"]).says("Zoë");
        send(scratch, "granted").refused("token-revoked");
        ask(scratch, "later").exits(6);
    }
    ask(&original, "later").exits(6);
    assert_eq!(mailbox.messages().len(), 1);
}
