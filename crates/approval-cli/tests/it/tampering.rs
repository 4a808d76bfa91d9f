//! An agent that can write every file of a protected workspace, and lacks only the passphrase.

use std::{
    fs,
    io::{BufRead, BufReader},
    path::PathBuf,
};

use approval_adapters::email::Mailbox;
use approval_core::{Digest, Payload, Value, json};

use crate::support::{Background, Output, PASSPHRASE_VARIABLE, POLICY, Scratch, eventually, finish, mail};

const LOOSE: &str = "version: '0.1'\nclasses: { communicate.*: { autonomy: autonomous, allow_irreversible: true } }";

struct Siege {
    scratch: Scratch,
    mailbox: Mailbox,
    /// The vault as it was before the workspace was protected.
    old_vault: Vec<u8>,
    /// A pending request for [`mail`].
    key: String,
}

impl Siege {
    fn lay() -> Self {
        let scratch = Scratch::cooperative(POLICY);
        let mailbox = scratch.mailbox();
        let old_vault = fs::read(scratch.dir.join(".approval/vault.enc")).unwrap();
        scratch.ok(&["protect"]);
        Self { key: scratch.pending(&mail()), scratch, mailbox, old_vault }
    }

    fn file(&self, name: &str) -> PathBuf {
        self.scratch.dir.join(".approval").join(name)
    }

    /// A record about the pending request that repeats its payload, with `changes`.
    fn forge(&self, event: &str, actor: &str, changes: Value) {
        let mut payload = self.scratch.events("approval.requested")[0]["payload"].clone();
        payload.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        self.scratch.append_by_hand(
            json!({"event": event, "actor": actor, "task": self.key, "action_key": self.key, "payload": payload}),
        );
    }

    fn attest_by_hand(&self, policy: &str) {
        self.scratch.write_policy(policy, "");
        let sha256 = Digest::of(fs::read(self.scratch.dir.join("APPROVAL.md")).unwrap());
        self.scratch
            .append_by_hand(json!({"event": "policy.updated", "actor": "human:alice", "payload": {"sha256": sha256}}));
    }

    /// Lets both holders of the vault, a server and then the command, try the action. Neither may send it.
    #[track_caller]
    fn holds(&self, refusal: &str) {
        let before = self.sent();
        self.serve_once();
        self.execute().refused(refusal);
        assert_eq!(self.sent(), before);
    }

    fn execute(&self) -> Output {
        self.scratch.run(&["adapter", "email", &self.key, "--json"])
    }

    /// Runs a server until it has sent a later, honest mail, unless it refuses to start or the gate is stopped.
    fn serve_once(&self) {
        let mut server = Background(
            self.scratch.command(&["serve", "--agent-port", "0", "--web-port", "0", "--json"]).spawn().unwrap(),
        );
        let started = BufReader::new(server.0.stdout.as_mut().unwrap()).lines().next().is_some();
        let mut honest = mail();
        honest["subject"] = format!("honest {}", self.scratch.records().len()).into();
        let asked = self.scratch.propose(&honest, &[]);
        if started
            && asked.status == 6
            && self.scratch.run(&["grant", asked.json()["id"].as_str().unwrap()]).status == 0
        {
            self.scratch.propose(&honest, &["--wait", "2m"]).ok();
        }
        let _ =
            rustix::process::kill_process(rustix::process::Pid::from_child(&server.0), rustix::process::Signal::TERM);
        eventually("the server to end", || server.0.try_wait().unwrap());
    }

    fn sent(&self) -> usize {
        self.mailbox.messages().iter().filter(|sent| !sent.subject.starts_with("honest")).count()
    }
}

#[test]
fn a_real_grant_is_sent_by_either_holder() {
    for by_server in [true, false] {
        let siege = Siege::lay();
        siege.scratch.ok(&["grant", &siege.key]);
        if by_server {
            siege.serve_once()
        } else {
            drop(siege.execute().ok())
        }
        assert_eq!(siege.sent(), 1);
    }
}

#[test]
fn every_human_verb_needs_the_passphrase() {
    let Siege { scratch, key, .. } = &Siege::lay();
    let before = scratch.records();
    let verbs: [&[&str]; 12] = [
        &["grant", key],
        &["reject", key],
        &["revoke", key],
        &["policy", "attest"],
        &["protect"],
        &["log", "repair", "--accept-head"],
        &["log", "checkpoint"],
        &["execution", "resolve", key, "--outcome", "failed", "--note", "x"],
        &["execution", "reconcile", key, "--resolution", "executed", "--note", "x"],
        &["vault", "set", "smtp.host"],
        &["vault", "rekey"],
        &["agent", "add", "me"],
    ];
    for verb in verbs {
        finish(scratch.agent_command(verb), "value").refused("passphrase-required");
    }
    assert_eq!(scratch.records(), before);
}

#[test]
fn a_forged_grant_is_inert_and_reported() {
    let siege = Siege::lay();
    siege.forge("approval.granted", "human:alice", json!({}));
    siege.holds("not-granted");
    siege.scratch.run(&["status"]).exits(1).says("lacks a valid signature");
    siege.scratch.run(&["log", "verify"]).exits(1).says("approval.granted");
}

#[test]
fn a_copied_signature_is_worth_nothing_elsewhere() {
    let siege = Siege::lay();
    siege.scratch.ok(&["grant", &siege.key]);
    siege.scratch.ok(&["revoke", &siege.key]);
    siege.forge("approval.requested", "agent:bot", json!({}));
    siege.scratch.append_by_hand(siege.scratch.events("approval.granted").remove(0));
    siege.holds("not-granted");
}

#[test]
fn a_forged_attestation_loosens_nothing() {
    let mut siege = Siege::lay();
    siege.key = siege.scratch.declare("t", "communicate.email.external", &mail());
    siege.attest_by_hand(LOOSE);
    siege.holds("policy-not-attested");
}

#[test]
fn a_swapped_payload_is_not_sent() {
    let siege = Siege::lay();
    siege.scratch.ok(&["grant", &siege.key]);
    let mut other = mail();
    other["to"] = json!(["thief@example.net"]);
    fs::write(
        siege.file(&format!("payloads/{}.json", Payload::new(&mail()).unwrap().hash())),
        Payload::new(&other).unwrap().canonical(),
    )
    .unwrap();
    siege.holds("payload-mismatch");
}

#[test]
fn a_grant_for_one_adapter_does_not_serve_another() {
    let siege = Siege::lay();
    siege.forge("approval.requested", "agent:bot", json!({"adapter": "agentmail"}));
    siege.scratch.ok(&["grant", &siege.key]);
    siege.holds("adapter-class-mismatch");
    siege.forge("approval.requested", "agent:bot", json!({"adapter": "email"}));
    siege.holds("token-required");
}

#[test]
fn cutting_the_log_revives_no_grant() {
    let siege = Siege::lay();
    siege.scratch.ok(&["grant", &siege.key]);
    let (log, index) = (fs::read(siege.scratch.log()).unwrap(), fs::read(siege.file("index.sqlite")).unwrap());
    siege.execute().ok();
    fs::write(siege.scratch.log(), log).and_then(|()| fs::write(siege.file("index.sqlite"), index)).unwrap();
    siege.holds("log-rolled-back");
}

#[test]
fn an_older_vault_and_a_new_log_do_not_undo_protection() {
    let mut siege = Siege::lay();
    fs::write(siege.file("vault.enc"), &siege.old_vault).unwrap();
    fs::remove_file(siege.scratch.log()).unwrap();
    siege.attest_by_hand(LOOSE);
    siege.key = siege.scratch.declare("t", "communicate.email.external", &mail());
    siege.holds("credential-unavailable");
}

#[test]
fn an_older_protected_vault_is_refused_until_a_human_accepts_it() {
    let siege = Siege::lay();
    siege.scratch.ok(&["grant", &siege.key]);
    let older = fs::read(siege.file("vault.enc")).unwrap();
    siege.scratch.ok(&["vault", "remove", "smtp.host"]);
    fs::write(siege.file("vault.enc"), older).unwrap();
    siege.holds("credential-unavailable");
    siege.execute().says("approval protect");
    siege.scratch.ok(&["protect"]);
    siege.execute().ok();
}

#[test]
fn a_vault_of_the_agents_own_making_signs_nothing() {
    let siege = Siege::lay();
    fs::remove_file(siege.file("vault.enc")).unwrap();
    // Its own state folder, so that it has no pin to get past.
    for verb in [&["protect"][..], &["grant", &siege.key]] {
        let mut command = siege.scratch.command(verb);
        command.env(PASSPHRASE_VARIABLE, "the agent's own").env("XDG_STATE_HOME", siege.scratch.dir.join("state"));
        finish(command, "").ok();
    }
    siege.holds("credential-unavailable");
    siege.scratch.run(&["status"]).exits(1).says("lacks a valid signature");
}

#[test]
fn an_unverified_policy_does_not_choose_the_passphrase_variable() {
    let mut siege = Siege::lay();
    siege.attest_by_hand(&format!("{POLICY}vault: {{ passphrase_env: CHOSEN }}"));
    let passphrase = siege.scratch.env.remove(PASSPHRASE_VARIABLE).unwrap();
    siege.scratch.env.insert("CHOSEN".into(), passphrase);
    siege.scratch.run(&["vault", "list"]).refused("passphrase-required");
}

#[test]
fn a_request_dated_in_the_future_cannot_be_granted() {
    let siege = Siege::lay();
    let mut stretched = siege.scratch.events("approval.requested").remove(0);
    stretched["ts"] = "2999-01-01T00:00:00.000Z".into();
    siege.scratch.append_by_hand(stretched);
    siege.scratch.run(&["grant", &siege.key]).refused("dated-in-future");
    siege.holds("dated-in-future");
}

#[test]
fn a_forged_outcome_is_not_reported_as_done() {
    let siege = Siege::lay();
    siege.forge("execution.started", "agent:bot", json!({}));
    siege.forge("execution.completed", "agent:bot", json!({"exit_code": 0}));
    siege.scratch.propose(&mail(), &[]).refused("execution-indeterminate");
    siege.holds("already-executed");
}

#[test]
fn a_new_passphrase_keeps_old_signatures_valid() {
    let mut siege = Siege::lay();
    siege.scratch.ok(&["grant", &siege.key]);
    finish(siege.scratch.command(&["vault", "rekey"]), "a second passphrase\n").ok();
    siege.holds("credential-unavailable");
    siege.scratch.env.insert(PASSPHRASE_VARIABLE.into(), "a second passphrase".into());
    siege.execute().ok();
    siege.scratch.ok(&["log", "verify"]);
}
