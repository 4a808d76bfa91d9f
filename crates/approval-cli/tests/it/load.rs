//! Many agents at once, across a crash of the server.

use std::{
    collections::{BTreeSet, HashSet},
    sync::Mutex,
    thread,
    time::Duration,
};

use approval_adapters::email::Fault;
use approval_core::{Decision, OwnerGesture, Secret, json};
use approval_server::agents;
use approval_workspace::{Host, Overrides, Paths, Unlocked, Workspace};
use rustix::process::Signal;

use crate::{
    serve_rig::{Caller, LOOSE},
    support::{PASSPHRASE, Scratch, eventually, mail},
};

const AGENTS: usize = 200;
const EACH: usize = 25;
const ALL: usize = AGENTS * EACH;
/// One proposal in this many asks for a human, who decides only after the crash.
const ASKING: usize = 5;
const EXECUTED_AT_ONCE: usize = 32;

#[test]
#[ignore = "slow"]
fn kill_9_loses_no_acknowledged_request_and_repeats_no_effect() {
    let scratch = Scratch::protected(LOOSE);
    let (mailbox, owner) = (scratch.mailbox(), unlock(&scratch));
    let key = |n| agents::add(&owner, &agents::actor(&format!("a{n}")).unwrap(), false).unwrap().expose().to_owned();
    let keys: Vec<_> = (0..AGENTS).map(key).collect();
    let mut served = scratch.serve();
    let (address, acknowledged) = (Mutex::new(served.address.clone()), Mutex::new(BTreeSet::new()));
    let keys_of = |kind| -> Vec<String> {
        scratch.events(kind).iter().map(|event| event["action_key"].as_str().unwrap().into()).collect()
    };

    let (before_crash, in_the_log) = thread::scope(|scope| {
        for (n, key) in keys.iter().enumerate() {
            let (address, acknowledged) = (&address, &acknowledged);
            scope.spawn(move || {
                for number in n * EACH..(n + 1) * EACH {
                    let name = propose_until_answered(address, key, number);
                    acknowledged.lock().unwrap().insert(name);
                }
            });
        }
        for share in 1..=20 {
            eventually("progress", || (acknowledged.lock().unwrap().len() >= share * ALL / 50).then_some(()));
        }
        // So that the crash falls between an effect and its record.
        mailbox.set_fault(Some(Fault::SilenceAfterDot));
        eventually("a hung send", || mailbox.messages().len().checked_sub(keys_of("execution.completed").len() + 2));
        served.signal(Signal::KILL);
        served.exit_status();
        mailbox.set_fault(None);
        if scratch.run(&["log", "verify"]).status == 3 {
            scratch.ok(&["log", "repair"]);
        }
        let found =
            (acknowledged.lock().unwrap().clone(), [keys_of("approval.requested"), keys_of("route.proposed")].concat());
        served = scratch.serve();
        *address.lock().unwrap() = served.address.clone();
        found
    });
    assert!(before_crash.len() < ALL / 2 + ALL / 4, "the crash came too late to prove much");
    assert!(before_crash.is_subset(&in_the_log.into_iter().collect()));
    assert_eq!(acknowledged.lock().unwrap().len(), ALL);

    let (gesture, pending) = (
        OwnerGesture::assert_the_owner_is_present("human:alice".parse().unwrap(), "cli").unwrap(),
        owner.gate.pending().unwrap(),
    );
    assert_eq!(pending.len(), ALL / ASKING);
    pending.into_iter().for_each(|action| drop(owner.gate.grant(&gesture, &Decision::on(action.key)).unwrap()));
    // By the mailbox, since listing many open actions without pause would keep the server from the log's lock.
    for sent in (1..=20).map(|share| share * (ALL - EXECUTED_AT_ONCE) / 20) {
        eventually("more mails", || (mailbox.messages().len() >= sent).then_some(()));
    }
    eventually("every start", || {
        owner.gate.open_actions().unwrap().iter().all(|action| action.has_started()).then_some(())
    });
    served.signal(Signal::TERM);
    assert_eq!(served.exit_status(), Some(0));

    let (started, completed) = (keys_of("execution.started"), keys_of("execution.completed"));
    let sent: Vec<_> = mailbox.messages().into_iter().map(|message| message.subject).collect();
    let distinct: HashSet<_> = sent.iter().collect();
    assert_eq!((started.len(), started.iter().collect::<HashSet<_>>().len()), (ALL, ALL));
    assert_eq!(distinct.len(), sent.len(), "a mail went twice");
    assert!(completed.iter().all(|key| distinct.contains(key)));
    // What the crash cut is neither repeated nor guessed at.
    let cut = owner.gate.open_actions().unwrap().len();
    assert!((1..=EXECUTED_AT_ONCE).contains(&cut) && completed.len() + cut == ALL, "{cut} {}", completed.len());
    scratch.ok(&["log", "verify"]);
    println!("{} acknowledged before the crash, {} sent, {cut} left for a human", before_crash.len(), sent.len());
}

pub fn open(scratch: &Scratch) -> Workspace {
    let host = Host::isolated(scratch.home.path().join(".local/state/approval"));
    Workspace::open(Paths::find(&scratch.dir, &Overrides::default()), host).unwrap()
}

fn unlock(scratch: &Scratch) -> Unlocked {
    open(scratch).unlock(&Secret::new(PASSPHRASE)).unwrap()
}

/// Returns the action's key, which is also the mail's subject.
fn propose_until_answered(address: &Mutex<String>, key: &str, number: usize) -> String {
    let (name, mut payload) = (format!("mail-{number}"), mail());
    payload["subject"] = json!(name);
    let asks = number.is_multiple_of(ASKING);
    let body = json!({"adapter": "email", "payload": payload, "action_key": name, "ask_human": asks}).to_string();
    let (status, answer) = eventually("an answer", || {
        let caller = Caller { address: address.lock().unwrap().clone(), key: key.into() };
        caller.send("POST", "propose", body.as_bytes()).inspect_err(|_| thread::sleep(Duration::from_millis(200))).ok()
    });
    assert_eq!(status, 200, "{answer}");
    name
}
