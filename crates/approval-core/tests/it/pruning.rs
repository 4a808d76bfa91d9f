//! `payload_retention`.

use std::{
    fmt,
    pin::Pin,
    sync::{Arc, Mutex},
};

use log::{Commit, Ledger, StoreError};

use crate::world::*;

const RETENTION: &str = "payload_retention: 1d\n";

fn is_stored(world: &World, text: &str) -> bool {
    world.gate.payload(note(text).hash()).unwrap().is_some()
}

#[tokio::test]
async fn a_finished_actions_payload_goes_once_it_is_old() {
    let world = World::unattested(true);
    world.attest("");
    let ids: Vec<_> = (0..70).map(|n| n.to_string()).collect();
    ids.iter().for_each(|id| world.pending(id));
    world.propose("done", "free").unwrap();
    world.clock.advance(HOUR);
    world.gate.expire_lapsed().unwrap();
    world.clock.advance(24 * HOUR);
    assert!(world.gate.prune().unwrap().is_empty());

    world.run("done").await.unwrap();
    world.write_policy(&format!("{POLICY}{RETENTION}"));
    refused(world.gate.prune(), Code::PolicyNotAttested);
    world.attest(RETENTION);
    assert_eq!(world.gate.prune().unwrap().len(), 70);
    assert!(is_stored(&world, "done") && !ids.iter().any(|id| is_stored(&world, id)));
    world.clock.advance(24 * HOUR);
    assert_eq!(world.gate.prune().unwrap(), [note("done").hash()]);
    let pruned = &world.events(EventKind::PayloadPruned)[70]["payload"];
    assert_eq!((&pruned["retention"], &pruned["terminal_state"]), (&json!("1d"), &json!("executed")));
    assert_eq!(world.propose("done", "free").unwrap().state, State::Executed);
    assert!(world.gate.prune().unwrap().is_empty());

    world.request("0").unwrap();
    assert!(is_stored(&world, "0") && world.gate.prune().unwrap().is_empty());
}

#[tokio::test]
async fn whatever_is_still_needed_is_kept() {
    let world = World::unattested(false).with_secret();
    world.attest_whole(&format!("{}{RETENTION}{AUDIT}", POLICY.replace(", approval_ttl: 1h", "")));
    world.pending("pending");
    world.granted("granted");
    world.propose("declared", "free").unwrap();
    world.carry_out("unknown", "free").await.unwrap_err();
    world.carry_out("sampled", "watched").await.unwrap();
    world.propose("not yet drawn", "watched").unwrap();
    world.stranger().execute(attempt("not yet drawn"), &*world.tool, &[("tool.key", SECRET)]).await.unwrap();
    let policy = world.gate.standing().unwrap().policy.unwrap();
    for (id, text) in [("twin", "pending"), ("policy's twin", policy.text())] {
        world.propose_with(id, "free", |proposal| proposal.payload = note(text)).unwrap();
        world.run(id).await.unwrap();
    }
    world.clock.advance(100 * HOUR);
    advised(world.stranger().prune(), Code::CredentialUnavailable, "DRAW is not set");
    assert_eq!(world.gate.prune().unwrap(), []);
    world.gate.review(&alice(), &key("sampled"), ReviewVerdict::Ok, None).unwrap();
    assert_eq!(world.gate.prune().unwrap(), [note("sampled").hash()]);
}

#[test]
fn a_request_that_races_the_pruning_keeps_its_payload() {
    let world = Arc::new(World::new(RETENTION));
    for id in ["asked again", "reused", "forgotten"] {
        world.pending(id);
        world.gate.reject(&alice(), &on(id)).unwrap();
    }
    world.clock.advance(24 * HOUR);
    let racer = world.clone();
    let race = move || {
        racer.request("asked again").unwrap();
        racer.propose_with("new key", "free", |proposal| proposal.payload = note("reused")).unwrap();
    };
    let store = Overtaken(world.gate.store().clone(), Mutex::new(Some(Box::new(race))));
    let gate = Gate::new(Arc::new(store), PolicySource::File(world.dir.path().join("APPROVAL.md")));
    assert_eq!(gate.prune().unwrap(), [note("forgotten").hash()]);
    assert!(is_stored(&world, "asked again") && is_stored(&world, "reused"));
}

/// Lets another writer in just before its first commit.
struct Overtaken(Arc<dyn Store>, Mutex<Option<Box<dyn FnOnce() + Send>>>);

impl Store for Overtaken {
    fn read(&self, look: &mut dyn FnMut(&dyn Ledger)) -> Result<(), StoreError> {
        self.0.read(look)
    }

    fn commit(&self, decide: &mut dyn FnMut(&dyn Ledger) -> Commit) -> Result<(), StoreError> {
        self.1.lock().unwrap().take().into_iter().for_each(|race| race());
        self.0.commit(decide)
    }

    fn changed(&self, seen: u64) -> Pin<Box<dyn Future<Output = ()> + Send + '_>> {
        self.0.changed(seen)
    }
}

impl fmt::Debug for Overtaken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
