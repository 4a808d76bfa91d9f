//! Three servers on one database, each with a home and a workspace of its own.

use std::{
    collections::HashSet,
    fs,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering},
    },
    thread,
    time::{Duration, Instant},
};

use approval_core::{Decision, Gate, OwnerGesture, PolicySource, Secret, Value, json};
use approval_postgres::{PostgresStore, testing::Cluster};
use approval_workspace::{Host, Overrides, Paths, Workspace};
use rustix::process::Signal;

use crate::{
    serve_rig::{Caller, LOOSE},
    support::{PASSPHRASE, Scratch, eventually, mail},
};

const ACTIONS: usize = 5000;
const CALLERS: usize = 48;
/// One proposal in this many asks for a human.
const ASKING: usize = 10;
/// The most that one server executes at once, and so can leave without an outcome when it is killed.
const EXECUTED_AT_ONCE: usize = 16;

/// Once the first replica is dead, its port may be another test's.
static IS_FIRST_DEAD: AtomicBool = AtomicBool::new(false);

#[test]
#[ignore = "needs PostgreSQL"]
fn three_replicas_outlast_a_kill_and_a_database_restart() {
    let (cluster, mut first) = (Cluster::start(), Scratch::protected(LOOSE));
    let mailbox = first.mailbox();
    let key = first.ok(&["agent", "add", "bot", "--json"]).json()["key"].as_str().unwrap().to_owned();
    first.env.insert("APPROVAL_STORE".into(), cluster.url());
    first.ok(&["log", "import"]);
    let machines = [another_machine(&first), another_machine(&first), first];
    let replicas = machines.each_ref().map(Scratch::serve);
    let callers = replicas.each_ref().map(|replica| Caller { address: replica.address.clone(), key: key.clone() });
    let (owner, next, began) = (owners_gate(&machines[2], &cluster), AtomicUsize::new(0), Instant::now());

    let acknowledged: Vec<_> = thread::scope(|scope| {
        let work = || -> Vec<_> {
            let numbers = std::iter::repeat_with(|| next.fetch_add(1, Ordering::SeqCst));
            numbers.take_while(|&number| number < ACTIONS).flat_map(|number| act(number, &callers, &owner)).collect()
        };
        let workers: Vec<_> = (0..CALLERS).map(|_| scope.spawn(work)).collect();
        let reach = |tenths: usize| {
            for step in 1..=tenths * 5 {
                eventually("progress", || (next.load(Ordering::SeqCst) >= step * ACTIONS / 50).then_some(()));
            }
        };
        reach(3);
        replicas[0].signal(Signal::KILL);
        IS_FIRST_DEAD.store(true, Ordering::SeqCst);
        reach(6);
        cluster.crash();
        assert!(next.load(Ordering::SeqCst) < ACTIONS, "the restart came too late to prove anything");
        cluster.resume();
        workers.into_iter().flat_map(|worker| worker.join().unwrap()).collect()
    });
    let count = |kind| {
        let sql = format!("SELECT count(*) FROM approval.records WHERE line::jsonb ->> 'event' = '{kind}'");
        cluster.sql(&sql).unwrap().parse::<usize>().unwrap()
    };
    eventually("every start", || (count("execution.started") >= ACTIONS).then_some(()));
    let took = began.elapsed();
    for mut replica in replicas.into_iter().skip(1) {
        replica.signal(Signal::TERM);
        assert_eq!(replica.exit_status(), Some(0));
        assert!(replica.logged().contains("executed"), "this replica did none of the work");
    }

    let export = machines[1].ok(&["log", "export"]).stdout;
    let log: Vec<Value> = export.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let keys = |kind: &str| once_each(log.iter().filter(|it| it["event"] == kind).map(|it| text(&it["action_key"])));
    let (started, completed) = (keys("execution.started"), keys("execution.completed"));
    let sent = once_each(mailbox.messages().into_iter().map(|message| message.subject));
    assert!(started.len() == ACTIONS && sent.is_subset(&started) && completed.is_subset(&sent));
    assert!(ACTIONS - completed.len() <= EXECUTED_AT_ONCE, "only {} have an outcome", completed.len());
    assert_eq!(keys("approval.granted").len(), ACTIONS / ASKING);
    for (key, seq) in &acknowledged {
        assert_eq!(log[*seq as usize - 1]["action_key"], *key, "record {seq} was acknowledged");
    }
    for machine in &machines {
        machine.ok(&["log", "verify"]).says("clean");
    }
    let (records, sent, open) = (log.len(), sent.len(), ACTIONS - completed.len());
    println!("{ACTIONS} actions in {took:.0?}: {records} records, {sent} mails, {open} starts left for a human");
}

/// Proposes one mail, and grants it if it asks. Returns the keys and numbers of the records that were acknowledged.
fn act(number: usize, callers: &[Caller], owner: &Gate) -> Vec<(String, u64)> {
    let (key, mut payload, asks) = (format!("mail-{number}"), mail(), number.is_multiple_of(ASKING));
    payload["subject"] = json!(key);
    let body = json!({"adapter": "email", "payload": payload, "action_key": key, "ask_human": asks}).to_string();
    let callers = &callers[usize::from(IS_FIRST_DEAD.load(Ordering::SeqCst))..];
    let mut turns = callers.iter().cycle().skip(number % callers.len());
    // Only a dead replica sends the caller on to the next. The others must ride out the restart.
    let (status, answer) = eventually("an answer", || turns.next()?.send("POST", "propose", body.as_bytes()).ok());
    assert_eq!(status, 200, "{answer}");
    let mut acknowledged = vec![(key.clone(), answer["action"]["seq"].as_u64().unwrap())];
    if asks {
        let alice = OwnerGesture::assert_the_owner_is_present("human:alice".parse().unwrap(), "cli").unwrap();
        let grant = owner.grant(&alice, &Decision::on(key.parse().unwrap())).unwrap();
        acknowledged.push((key, grant.action.seq));
    }
    acknowledged
}

/// It has the policy, the vault and the database's URL, and no record, payload or witness.
pub fn another_machine(first: &Scratch) -> Scratch {
    let mut machine = Scratch::empty();
    machine.env.extend(first.env.clone().into_iter().filter(|(name, _)| name != "HOME"));
    machine.ok(&["init"]);
    for file in ["APPROVAL.md", ".approval/vault.enc"] {
        fs::copy(first.dir.join(file), machine.dir.join(file)).unwrap();
    }
    machine
}

/// The gate that `approval grant` would use, opened once for all the grants.
fn owners_gate(machine: &Scratch, cluster: &Cluster) -> Gate {
    let paths = Paths::find(&machine.dir, &Overrides::default());
    let workspace = Workspace::open(paths, Host::isolated(machine.home.path().join("owner"))).unwrap();
    let key = workspace.unlock(&Secret::new(PASSPHRASE)).unwrap().owner_key.unwrap();
    let store = PostgresStore::connect(&cluster.url()).unwrap().verifying().with_patience(Duration::from_secs(120));
    Gate::new(Arc::new(store), PolicySource::File(workspace.paths.policy)).with_owner_key(key)
}

fn once_each(keys: impl Iterator<Item = String>) -> HashSet<String> {
    let mut seen = HashSet::new();
    keys.for_each(|key| assert!(seen.insert(key.clone()), "{key} happened twice"));
    seen
}

fn text(value: &Value) -> String {
    value.as_str().unwrap().into()
}
