//! The command in a cooperative workspace.

use std::{
    fs::{self, File},
    process::Command,
    time::Duration,
};

use serde_json::json;

use crate::{
    Result,
    measure::{Rounds, member, run},
    table::{self, Figure, Target},
    workspace::Workspace,
};

pub const ROUNDS: usize = 41;

const VERBS: [&str; 5] = ["request", "queue", "status", "grant", "run"];

/// Verifying the log, and the first verb, which has to index it too.
pub fn whole_log(large: &Workspace, has_sha_instructions: bool) -> Result {
    let openssl = || run(Command::new("openssl").args(["dgst", "-sha256"]).arg(&large.log));
    let verify = || run(&mut large.approval("log verify --json"));
    let verified = verify()?;
    if serde_json::from_str::<serde_json::Value>(&verified.stdout)?["records"] != 1_000_000 {
        return Err(format!("not every record was verified: {}", verified.stdout).into());
    }
    let [ours, digest] = Rounds::take(7, |_| Ok([verify()?.wall, openssl()?.wall]))?.best();
    let (size, baseline) = (large.log.metadata()?.len() / 1_000_000, "`openssl dgst -sha256`");
    let target = Target::AtMostTimes(if has_sha_instructions { 1.5 } else { 1.0 });
    table::beside(&format!("`log verify`, 1M records ({size} MB), wall"), ours, baseline, digest, target);
    table::alone("`log verify`, 1M records, peak memory", verified.peak_memory, Some(Figure::Mebibytes(64.0)));

    let cold = run(&mut large.approval("queue"))?;
    table::beside("First verb without an index, 1M records, wall", cold.wall, baseline, digest, Target::None);
    table::alone("First verb without an index, 1M records, peak memory", cold.peak_memory, None);
    Ok(())
}

pub fn cooperative(small: &Workspace, large: &Workspace) -> Result {
    let rounds = Rounds::<13>::take(ROUNDS, |number| {
        let short = [run(&mut small.nothing())?.cpu, hook(small)?, hook(large)?];
        Ok([&short[..], &one_action(small, number)?, &one_action(large, number)?].concat()[..].try_into()?)
    })?;
    let [nothing, small_hook, large_hook, verbs @ ..] = rounds.median();
    let (at_small, at_large) = verbs.split_at(VERBS.len());
    for ((verb, &small), &large) in VERBS.into_iter().zip(at_small).zip(at_large) {
        let work = format!("`{verb}`, 1M records, CPU");
        table::beside(&work, large, "At 1k records", small, Target::AtMostTimes(2.0));
        if matches!(verb, "request" | "grant") {
            table::beside(&work, large, "`true`", nothing, Target::AtMostTimes(10.0));
        }
    }
    for (size, cpu) in [("1k", small_hook), ("1M", large_hook)] {
        let work = format!("Autonomous `hook`, {size} records, CPU");
        table::beside(&work, cpu, "`true`", nothing, Target::AtMostTimes(4.0));
    }
    Ok(())
}

/// The CPU of each of [`VERBS`].
fn one_action(workspace: &Workspace, number: usize) -> Result<[Duration; 5]> {
    let approval = |arguments: &str| run(&mut workspace.approval(arguments));
    let request = run(&mut workspace.request(number))?;
    let (queue, status) = (approval("queue")?, approval("status")?);
    let grant = approval(&format!("grant ready-{number}:a --json"))?;
    let ran = approval(&format!("run ready-{number}:a --token {} -- true", member(&grant.stdout, "token")?))?;
    Ok([request.cpu, queue.cpu, status.cpu, grant.cpu, ran.cpu])
}

fn hook(workspace: &Workspace) -> Result<Duration> {
    let event = json!({
        "hook_event_name": "PreToolUse", "session_id": "benchmark", "tool_use_id": "1", "cwd": workspace.dir,
        "tool_name": "Bash", "tool_input": {"command": "git status --short && ls src | head"},
    });
    let path = workspace.dir.join("event.json");
    if !path.exists() {
        fs::write(&path, event.to_string())?;
    }
    let verdict = run(workspace.approval("hook claude-code --timeout 0").stdin(File::open(path)?))?;
    if verdict.stdout.is_empty() { Ok(verdict.cpu) } else { Err(format!("not autonomous: {}", verdict.stdout).into()) }
}
