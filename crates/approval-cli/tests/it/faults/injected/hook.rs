//! The hook exits 0 whatever its verdict, so here the verdict is what acknowledges. No command in an event is run.

use super::{Scene, faults, injector::Fault, stage::Stage, verbs::succeed};
use crate::{
    hook::event,
    support::{Output, finish},
};

pub const POLICY: &str = "\
version: '0.1'
defaults: { autonomy: manual, approval_ttl: 1h }
classes: { exec.local: { autonomy: supervised } }
";
pub const SUPERVISED: &str = "cargo test";
const MANUAL: &str = "npm publish";

#[test]
#[ignore = "needs ptrace"]
fn a_call_goes_ahead_only_after_a_durable_start_and_a_grant_covers_one() {
    for mut stage in [Stage::cooperative(), Stage::protected()] {
        stage.scratch.attest(POLICY, "");
        stage.save();
        sweep(&mut stage, SUPERVISED, 2);
        sweep(&mut stage, MANUAL, 0);
        let request = stage.scratch.events("approval.requested").remove(0);
        succeed(&stage.scratch, &[&format!("grant {}", request["action_key"].as_str().unwrap())]);
        stage.save();
        sweep(&mut stage, MANUAL, 1);
    }
}

/// Repeats the call after each fault. At most `passes` of the two may go ahead.
fn sweep(stage: &mut Stage, command: &str, passes: usize) {
    let is_allowed = passes > 0;
    let unused = |_: &Stage| false;
    let scene = Scene { stdin: event(&stage.scratch, command), ..Scene::new("hook claude-code --timeout 0", unused) };
    stage.restore();
    let (clean, trace) = scene.play(stage, Fault::None);
    assert_eq!(goes_ahead(&clean), is_allowed, "{clean:#?}");
    assert!(trace.0.iter().any(|call| call.appends_records()));
    for (_, fault) in faults(&trace, &stage.record_ends(), false) {
        stage.restore();
        let (first, trace) = scene.play(stage, fault);
        let is_durable = stage.has("execution.started") && !trace.check_order().contains(&*stage.scratch.log());
        assert!(is_durable || !goes_ahead(&first), "after {fault:?}: {first:#?}");
        stage.check_wreckage();
        stage.heal(false);
        let was_started = stage.has("execution.started");
        let second = finish(scene.command(stage), &scene.stdin);
        assert!(was_started || goes_ahead(&second) == is_allowed, "after {fault:?}: {second:#?}");
        assert!([first, second].iter().filter(|output| goes_ahead(output)).count() <= passes, "after {fault:?}");
        stage.check_health();
    }
}

/// As the installed entry has it, any other status blocks the call.
fn goes_ahead(output: &Output) -> bool {
    output.status == 0 && !output.stdout.contains(r#""deny""#)
}
