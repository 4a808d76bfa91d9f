//! What a `tracing` subscriber hears.

use std::{fs, sync::Arc};

use tracing::{Dispatch, Level, instrument::WithSubscriber};
use tracing_subscriber::fmt::{self, format::FmtSpan};

use crate::world::*;

const PRIVATE: &str = "confidential";

/// Takes actions to every kind of end, with private text wherever a caller can put any.
async fn use_the_gate() {
    let world = World::new("");
    for order in ["leak", "fail", "unknown", "misshapen", "no"] {
        let id = format!("{order} {PRIVATE}");
        let _ = world.gate.propose(&bot(), &*world.tool, &proposal(&id, "mail").with_summary(PRIVATE));
        let decision = on(&id).with_note(PRIVATE);
        let _ = (order == "no").then(|| world.gate.reject(&alice(), &decision));
        let _ = world.gate.grant(&alice(), &decision);
        if let Ok(permit) = world.gate.permit(&bot(), &key(&id), Duration::ZERO).await {
            let _ = permit.execute(&*world.tool, &[("tool.key", SECRET)]).await;
        }
        let _ = world.gate.reconcile(&alice(), &key(&id), Settlement::Executed, PRIVATE);
    }
    assert_eq!(world.tool.acted(), 3);
}

async fn heard_at(level: Level) -> String {
    let file = tempfile::NamedTempFile::new().unwrap();
    let subscriber = fmt::fmt().with_max_level(level).with_span_events(FmtSpan::FULL);
    // While there is only one subscriber, another test's thread can switch a span off for all by reaching it first.
    let _second = Dispatch::new(tracing_subscriber::registry());
    use_the_gate().with_subscriber(subscriber.with_writer(Arc::new(file.reopen().unwrap())).finish()).await;
    fs::read_to_string(file.path()).unwrap()
}

#[tokio::test]
async fn spans_follow_an_action_and_hold_none_of_its_text() {
    let (heard, id) = (heard_at(Level::TRACE).await, key(&format!("fail {PRIVATE}")).short_id());
    let expected = [
        ["attest", "policy.updated"],
        ["propose{", "approval.requested"],
        [&format!("grant{{id={id}}}"), "approval.granted"],
        [&format!("permit{{id={id}}}"), "close"],
        [&format!("execute{{id={id}"), "execution.started"],
        [&format!("execute{{id={id}"), ":act:"],
        [&format!("execute{{id={id}"), "code=\"adapter-failed\" acted=true"],
        ["reject{", "approval.rejected"],
        ["grant{", "code=\"already-decided\""],
        ["reconcile{", "recorded"],
    ];
    for parts in expected {
        assert!(heard.lines().any(|line| parts.iter().all(|part| line.contains(part))), "{parts:?} in {heard}");
    }
    assert!(!heard.contains(PRIVATE) && !heard.contains(SECRET), "{heard}");
    assert_eq!(heard_at(Level::INFO).await, "");
}
