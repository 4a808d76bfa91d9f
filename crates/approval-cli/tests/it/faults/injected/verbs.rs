//! Scenes for the gate's, the vault's and the log's verbs.

use std::fs;

use approval_core::json;
use approval_vault::Vault;

use super::{
    Scene, faults,
    injector::{Fault, KILLED, Trace},
    stage::Stage,
};
use crate::{
    support::{PASSPHRASE, PASSPHRASE_VARIABLE, POLICY, Scratch, finish, mail},
    terminal::Terminal,
};

const RUN: &str = "run --class ops.deploy --key k -- mktemp ran.XXXXXX";
pub const DO: &str = "do email --key k --payload m.json";
const NEW_PASSPHRASE: &str = "another passphrase for tests";

sweeps!(first on empty: init first_attestation first_protection first_secret);
sweeps! {
    attest apply protect register request propose grant reject revoke withdraw expire grant_after_drift propose_after_drift
    run_granted run_allowed do_email adapter_email resolve reconcile retry accept_clock
    attest_with_a_proposal ask_again_at_the_start hear_a_rejection vault_set vault_remove vault_rekey
    standing_approval repair_torn repair_unfinished repair_rolled_back checkpoint reindex exposure
}

fn init(_: &Scratch) -> Scene {
    let scene = Scene::new("init", |stage| stage.scratch.dir.join("APPROVAL.md").exists());
    Scene { then: |stage, _| assert!(stage.scratch.dir.join(".approval/.gitignore").exists()), ..scene }
}

fn first_attestation(scratch: &Scratch) -> Scene {
    scratch.ok(&["init"]);
    Scene::recording("policy attest", "policy.updated")
}

fn first_protection(scratch: &Scratch) -> Scene {
    scratch.ok(&["init"]);
    protect(scratch)
}

fn first_secret(scratch: &Scratch) -> Scene {
    scratch.ok(&["init"]);
    vault_set(scratch)
}

fn attest(scratch: &Scratch) -> Scene {
    scratch.write_policy(&POLICY.replace("1h", "2h"), "");
    let before = scratch.records().len();
    Scene::new("policy attest", move |stage| stage.scratch.records().len() > before)
}

fn apply(scratch: &Scratch) -> Scene {
    ask(scratch, DO);
    let read = |scratch: &Scratch| fs::read_to_string(scratch.dir.join("APPROVAL.md")).unwrap();
    let (old, new) = (read(scratch), read(scratch).replace("1h", "2h"));
    scratch.write("draft.md", &new);
    let scene = Scene::new("policy apply draft.md", move |stage| {
        assert!([&old, &new].contains(&&read(&stage.scratch)), "the policy is torn");
        stage.scratch.ok(&["policy", "show"]).stdout == new && read(&stage.scratch) == new
    });
    // A cut between the attestation and asking again leaves that to the agent's next call.
    let finish_the_request = |stage: &mut Stage, _: &_| {
        ask(&stage.scratch, DO);
        succeed(&stage.scratch, &["grant k", DO]);
    };
    Scene { then: finish_the_request, ..scene }
}

fn protect(scratch: &Scratch) -> Scene {
    let before = scratch.records().len();
    let scene = Scene::new("protect", move |stage| {
        stage.scratch.records()[before..].iter().any(|record| record["payload"]["signature"].is_string())
    });
    Scene { then: |stage, _| _ = stage.scratch.ok(&["policy", "attest"]), ..scene }
}

fn register(scratch: &Scratch) -> Scene {
    scratch.declare("t", "ops.deploy", &json!({}));
    let task = fs::read_to_string(scratch.dir.join("task.md")).unwrap();
    scratch.write("task.md", task.replace("id: t", "id: u").replace("t:a", "u:a"));
    Scene::new("register task.md", |stage| stage.scratch.events("task.registered").len() == 2)
}

fn request(scratch: &Scratch) -> Scene {
    scratch.declare("t", "communicate.email.external", &mail());
    let scene = Scene::recording("request t --action t:a --payload t.json --self-deliver", "approval.requested");
    Scene { then: |stage, _| succeed(&stage.scratch, &["grant t:a", "adapter email t:a"]), ..scene }
}

pub fn propose(scratch: &Scratch) -> Scene {
    scratch.write("m.json", mail().to_string());
    let scene = Scene::recording(DO, "approval.requested");
    Scene { status: 6, then: |stage, _| succeed(&stage.scratch, &["grant k", DO]), ..scene }
}

fn grant(scratch: &Scratch) -> Scene {
    scratch.declare("t", "ops.deploy", &json!({}));
    succeed(scratch, &["request t --action t:a"]);
    // The way on for a human who never saw the token.
    let then = |stage: &mut Stage, _: &_| succeed(&stage.scratch, &["revoke t:a", "request t --action t:a"]);
    Scene { then, ..Scene::recording("grant t:a", "approval.granted") }
}

fn reject(scratch: &Scratch) -> Scene {
    ask(scratch, DO);
    Scene::recording("reject k", "approval.rejected")
}

fn revoke(scratch: &Scratch) -> Scene {
    allow(scratch, DO);
    let then = |stage: &mut Stage, _: &_| _ = stage.scratch.run(&["adapter", "email", "k"]).refused("token-revoked");
    Scene { is_about_index: true, then, ..Scene::recording("revoke k", "approval.revoked") }
}

fn standing_approval(scratch: &Scratch) -> Scene {
    ask(scratch, RUN);
    let then = |stage: &mut Stage, _: &_| {
        // What was cut short asks nobody for anything, and covers nothing.
        assert_eq!(stage.scratch.ok(&["queue", "--json"]).json()["pending"].as_array().unwrap().len(), 1);
        assert_eq!(stage.scratch.in_force().len(), 1);
        succeed(&stage.scratch, &["run --class ops.deploy --key again -- mktemp ran.XXXXXX"]);
    };
    Scene { then, ..Scene::recording("allow --like k --for 1h --times 1", "approval.granted") }
}

fn withdraw(scratch: &Scratch) -> Scene {
    ask(scratch, DO);
    Scene::recording("withdraw k", "approval.withdrawn")
}

fn expire(scratch: &Scratch) -> Scene {
    ask(scratch, DO);
    scratch.attest(&POLICY.replace("1h", "1ms"), "");
    Scene::recording("expire k", "approval.expired")
}

fn grant_after_drift(scratch: &Scratch) -> Scene {
    drift(scratch);
    Scene { status: 1, ..Scene::recording("grant k", "approval.withdrawn") }
}

fn propose_after_drift(scratch: &Scratch) -> Scene {
    drift(scratch);
    let scene = Scene::new(DO, |stage| stage.scratch.events("approval.requested").len() == 2);
    Scene { status: 6, then: |stage, _| succeed(&stage.scratch, &["grant k", DO]), ..scene }
}

fn run_granted(scratch: &Scratch) -> Scene {
    allow(scratch, RUN);
    Scene::new(RUN, is_settled)
}

fn run_allowed(_: &Scratch) -> Scene {
    Scene::new(&RUN.replace("ops.deploy", "read.file"), is_settled)
}

pub fn do_email(scratch: &Scratch) -> Scene {
    allow(scratch, DO);
    Scene::new(DO, is_settled)
}

fn adapter_email(scratch: &Scratch) -> Scene {
    let (key, token) = scratch.granted("t", "communicate.email.external", &mail());
    Scene::new(&format!("adapter email {key} --token {token}"), is_settled)
}

fn resolve(scratch: &Scratch) -> Scene {
    start_without_outcome(scratch);
    Scene::recording("execution resolve k --outcome failed --note looked", "execution.failed")
}

fn reconcile(scratch: &Scratch) -> Scene {
    start_without_outcome(scratch);
    scratch.append_by_hand(
        json!({"event": "execution.indeterminate", "actor": "agent:bot", "task": "k", "action_key": "k"}),
    );
    Scene::recording("execution reconcile k --resolution not-executed --note looked", "execution.reconciled")
}

fn retry(scratch: &Scratch) -> Scene {
    allow(scratch, DO);
    scratch.append_by_hand(json!({"event": "execution.started", "actor": "agent:bot", "task": "k", "action_key": "k"}));
    succeed(scratch, &["execution resolve k --outcome failed --note looked"]);
    // Cut short, it may leave its request waiting for an ordinary grant.
    let then = |stage: &mut Stage, _: &_| {
        grant_all(&stage.scratch);
        let retry = stage.scratch.events("approval.requested").remove(1);
        succeed(
            &stage.scratch,
            &[&format!("do email --payload m.json --key {}", retry["action_key"].as_str().unwrap())],
        );
        assert_eq!(stage.effects(), 1);
    };
    Scene { then, ..Scene::new("retry k", |stage| stage.scratch.events("approval.requested").len() == 2) }
}

fn accept_clock(scratch: &Scratch) -> Scene {
    let start = json!({"class": "ops.deploy", "execution": "harness"});
    scratch.append_by_hand(json!({"event": "execution.started", "actor": "agent:bot", "task": "k", "action_key": "k", "ts": "2999-01-01T00:00:00.000Z", "payload": start}));
    let is_accepted =
        |stage: &Stage| stage.scratch.records().iter().any(|record| record["payload"]["set_aside"].is_object());
    Scene::new("log repair --accept-clock", is_accepted)
}

fn attest_with_a_proposal(scratch: &Scratch) -> Scene {
    ask(scratch, DO);
    Scene { then: ask_grant_and_send, ..attest(scratch) }
}

fn ask_again_at_the_start(scratch: &Scratch) -> Scene {
    allow(scratch, DO);
    scratch.attest(POLICY, "rules: { r: { class: communicate.*, autonomy: manual, approvers: [bob] } }");
    let scene = Scene::new(DO, |stage| stage.scratch.events("approval.requested").len() == 2);
    Scene { status: 6, then: |stage, _| assert_eq!(stage.effects(), 0), ..scene }
}

fn hear_a_rejection(scratch: &Scratch) -> Scene {
    let run = RUN.replace(" --key k", "");
    ask(scratch, &run);
    succeed(scratch, &[&format!("reject {}", scratch.events("approval.requested")[0]["action_key"].as_str().unwrap())]);
    Scene { status: 1, is_acknowledged: false, ..Scene::recording(&run, "route.accepted") }
}

fn ask_grant_and_send(stage: &mut Stage, _: &crate::support::Output) {
    ask(&stage.scratch, DO);
    succeed(&stage.scratch, &["grant k", DO]);
}

fn grant_all(scratch: &Scratch) {
    for pending in scratch.ok(&["queue", "--json"]).json()["pending"].as_array().unwrap() {
        scratch.ok(&["grant", pending["id"].as_str().unwrap()]);
    }
}

pub fn vault_set(_: &Scratch) -> Scene {
    let is_set = |stage: &Stage| vault(stage, PASSPHRASE).is_some_and(|vault| vault.get("a.b") == Some("value"));
    Scene {
        stdin: "value".into(),
        then: |stage, _| succeed(&stage.scratch, &["vault list"]),
        ..Scene::new("vault set a.b", is_set)
    }
}

fn vault_remove(scratch: &Scratch) -> Scene {
    scratch.store([("a.b", "value")]);
    let scene = Scene::new("vault remove a.b", |stage| vault(stage, PASSPHRASE).unwrap().get("a.b").is_none());
    Scene { then: |stage, _| _ = stage.scratch.ok(&["vault", "list"]).says("smtp.host"), ..scene }
}

fn vault_rekey(_: &Scratch) -> Scene {
    let is_changed = |stage: &Stage| vault(stage, NEW_PASSPHRASE).is_some();
    let then = |stage: &mut Stage, said: &crate::support::Output| {
        // Somebody who is told only of a failure may throw the new passphrase away.
        let was_changed =
            Trace::read(stage.trace.path()).0.iter().any(|call| call.kind == "rename" && call.result == 0);
        let admissions = ["passphrase is changed", "the change is made", "cannot print the result"];
        assert!(!was_changed || said.status == KILLED || admissions.iter().any(|words| said.text().contains(words)));
        stage.scratch.env.insert(PASSPHRASE_VARIABLE.into(), NEW_PASSPHRASE.into());
        stage.scratch.ok(&["vault", "list"]).says("smtp.host");
    };
    Scene { stdin: NEW_PASSPHRASE.into(), then, ..Scene::new("vault rekey", is_changed) }
}

pub fn repair_torn(scratch: &Scratch) -> Scene {
    let log = fs::read(scratch.log()).unwrap();
    fs::write(scratch.log(), [&log[..], b"{\"half"].concat()).unwrap();
    let then = |stage: &mut Stage, _: &_| {
        let mut beside = stage.scratch.log().parent().unwrap().read_dir().unwrap();
        assert!(beside.any(|file| fs::read(file.unwrap().path()).unwrap() == b"{\"half"));
    };
    Scene { then, ..Scene::new("log repair", move |stage| stage.log() == log) }
}

fn repair_unfinished(scratch: &Scratch) -> Scene {
    ask(scratch, DO);
    let log = fs::read(scratch.log()).unwrap();
    fs::write(scratch.log(), log.trim_ascii_end()).unwrap();
    Scene::new("log repair", move |stage| stage.log() == log)
}

fn repair_rolled_back(scratch: &Scratch) -> Scene {
    let older = fs::read(scratch.log()).unwrap();
    ask(scratch, DO);
    fs::write(scratch.log(), older).unwrap();
    Scene::new("log repair --accept-head", |stage| stage.scratch.run(&["status"]).status == 0)
}

fn checkpoint(scratch: &Scratch) -> Scene {
    let key = approval_core::OwnerKey::generate().unwrap();
    scratch.store([("approval.checkpoint.key", key.to_secret().expose())]);
    scratch.attest(&format!("{POLICY}audit: {{ checkpoint_keys: [\"{}\"] }}", key.public()), "");
    Scene::recording("log checkpoint", "log.checkpoint")
}

pub fn reindex(scratch: &Scratch) -> Scene {
    ask(scratch, DO);
    let scene = Scene::new("reindex", |stage| stage.scratch.dir.join(".approval/index.sqlite").exists());
    Scene { is_about_index: true, then: |stage, _| succeed(&stage.scratch, &["grant k", DO]), ..scene }
}

pub fn exposure(scratch: &Scratch) -> Scene {
    ask(scratch, DO);
    let is_noted = |stage: &Stage| stage.scratch.ok(&["show", "k"]).stdout.contains("comes from page a-stranger");
    Scene { stdin: "Write to you@example.org".into(), ..Scene::new("exposure add --origin a-stranger", is_noted) }
}

/// Four records in one commit, and only a person at a terminal can ask for them.
#[test]
#[ignore = "needs ptrace"]
fn an_edit_that_is_cut_short_is_a_rejection_or_can_be_granted() {
    for mut stage in [Stage::cooperative(), Stage::protected()] {
        stage.scratch.env.insert("EDITOR".into(), "sed -i s/Hello/Goodbye/".into());
        ask(&stage.scratch, DO);
        stage.save();
        let edit = |stage: &mut Stage, fault: Fault, status| {
            stage.restore();
            let mut inbox = Terminal::open(fault.wrap(&stage.scratch.command(&["inbox"]), stage.trace.path()));
            inbox.sees("Hello").answers("[q]uit?", "e").sees("Goodbye").answers("in its place?", "y").exits(status);
            Trace::read(stage.trace.path())
        };
        let trace = edit(&mut stage, Fault::None, 0);
        let commit = trace.numbered().find(|(_, call)| call.appends_records()).unwrap().0;
        let mut tears = faults(&trace, &stage.record_ends(), false);
        tears.retain(|&(nth, fault)| nth == commit && matches!(fault, Fault::Tear(..)));
        assert_eq!(tears.len(), 8);
        for (_, tear) in tears {
            edit(&mut stage, tear, KILLED);
            stage.check_wreckage();
            stage.heal(false);
            let scratch = &stage.scratch;
            let edit_was_filed = scratch.events("approval.requested").len() == 2;
            grant_all(scratch);
            let agent = finish(scratch.command(&DO.split(' ').collect::<Vec<_>>()), "");
            _ = if edit_was_filed { agent.ok().says("Goodbye") } else { agent.refused("rejected") };
            if !edit_was_filed {
                succeed(scratch, &["request k --action k --self-deliver", "grant k", "adapter email k"]);
            }
            stage.check_health();
        }
    }
}

pub fn succeed(scratch: &Scratch, commands: &[&str]) {
    commands.iter().for_each(|command| _ = scratch.ok(&command.split(' ').collect::<Vec<_>>()));
}

pub fn ask(scratch: &Scratch, command: &str) {
    scratch.write("m.json", mail().to_string());
    scratch.run(&command.split(' ').collect::<Vec<_>>()).exits(6);
}

pub fn allow(scratch: &Scratch, command: &str) {
    ask(scratch, command);
    succeed(scratch, &["grant k"]);
}

/// Attesting would ask again by itself, so this is the log that a crash in the middle of it leaves.
fn drift(scratch: &Scratch) {
    ask(scratch, DO);
    scratch.attest(&POLICY.replace("1h", "2h"), "");
    let (log, records) = (fs::read_to_string(scratch.log()).unwrap(), scratch.records().len());
    fs::write(scratch.log(), log.split_inclusive('\n').take(records - 2).collect::<String>()).unwrap();
    succeed(scratch, &["log repair --accept-head"]);
}

fn start_without_outcome(scratch: &Scratch) {
    allow(scratch, RUN);
    scratch.append_by_hand(json!({"event": "execution.started", "actor": "agent:bot", "task": "k", "action_key": "k"}));
}

fn is_settled(stage: &Stage) -> bool {
    ["execution.completed", "execution.failed", "execution.reconciled"].iter().any(|event| stage.has(event))
}

fn vault(stage: &Stage, passphrase: &str) -> Option<Vault> {
    Vault::open(stage.scratch.dir.join(".approval/vault.enc"), passphrase).ok()
}
