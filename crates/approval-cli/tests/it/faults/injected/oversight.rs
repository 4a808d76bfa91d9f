//! Scenes for agents' keys and for oversight afterwards.

use approval_core::{
    Payload, Timestamp,
    log::{Clock, SystemClock},
};

use super::{
    Scene, hook,
    stage::Stage,
    verbs::{DO, allow, ask, succeed},
};
use crate::{
    hook::event,
    support::{POLICY, Scratch, eventually, finish, mail},
};

sweeps!(served on protected: agent_add agent_remove);
sweeps!(draw review prune render);

fn agent_add(_: &Scratch) -> Scene {
    // The way on for a human who never saw the key.
    let then = |stage: &mut Stage, _: &_| succeed(&stage.scratch, &["agent add bot --replace"]);
    Scene { then, ..Scene::new("agent add bot", has_key) }
}

fn agent_remove(scratch: &Scratch) -> Scene {
    succeed(scratch, &["agent add bot"]);
    allow(scratch, DO);
    let then = |stage: &mut Stage, _: &_| _ = stage.scratch.run(&["adapter", "email", "k"]).refused("token-revoked");
    Scene { then, ..Scene::new("agent remove bot", |stage| !has_key(stage) && stage.has("approval.revoked")) }
}

fn draw(scratch: &Scratch) -> Scene {
    start_supervised(scratch);
    let then = |stage: &mut Stage, _: &_| assert_eq!(stage.scratch.events("audit.sampled").len(), 1);
    Scene { then, ..Scene::recording("audit list", "audit.sampled") }
}

fn review(scratch: &Scratch) -> Scene {
    start_supervised(scratch);
    let listed = scratch.ok(&["audit", "list", "--json"]).json();
    let command = format!("audit review {} --ok", listed["samples"][0]["id"].as_str().unwrap());
    let then = |stage: &mut Stage, _: &_| assert_eq!(stage.scratch.events("audit.reviewed").len(), 1);
    Scene { then, ..Scene::recording(&command, "audit.reviewed") }
}

fn prune(scratch: &Scratch) -> Scene {
    scratch.attest(&format!("{POLICY}payload_retention: 1ms"), "");
    ask(scratch, DO);
    succeed(scratch, &["reject k"]);
    let rejected = scratch.records().pop().unwrap()["ts"].as_str().unwrap().parse::<Timestamp>().unwrap();
    eventually("the retention to pass", || (SystemClock.now() > rejected).then_some(()));
    let file = scratch.dir.join(format!(".approval/payloads/{}.json", Payload::new(&mail()).unwrap().hash()));
    let then = |stage: &mut Stage, _: &_| assert!(stage.has("payload.pruned"), "a payload went without its record");
    Scene { then, ..Scene::new("payload prune", move |_| !file.exists()) }
}

fn render(scratch: &Scratch) -> Scene {
    ask(scratch, DO);
    succeed(scratch, &["render"]);
    let file = scratch.dir.join(".approval/QUEUE.md");
    let whole = std::fs::read(&file).unwrap();
    std::fs::remove_file(&file).unwrap();
    Scene::new("render", move |_| std::fs::read(&file).is_ok_and(|written| written == whole))
}

fn has_key(stage: &Stage) -> bool {
    stage.scratch.ok(&["agent", "list"]).stdout.contains("agent:bot")
}

/// By a hook that lacks the sampling secret, so that nothing is drawn yet. Any variable that is set serves as the secret.
fn start_supervised(scratch: &Scratch) {
    scratch.attest(
        &format!("{}audit: {{ supervised_sample_rate: 1, sampling_secret_env: APPROVAL_HUMAN }}", hook::POLICY),
        "",
    );
    let mut command = scratch.command(&["hook", "claude-code"]);
    command.env_remove("APPROVAL_HUMAN");
    finish(command, &event(scratch, hook::SUPERVISED)).ok();
}
