//! Prints the table of docs/performance.md: `cargo speed [PART...]`. It needs Linux and `openssl`.

mod appends;
mod canonical;
mod history;
mod mails;
mod measure;
mod postgres;
mod queue;
mod replay;
mod rules;
mod search;
mod served;
mod shares;
mod table;
mod verbs;
mod waking;
mod wall;
mod workspace;

use std::{error::Error, fs, num::NonZero, path::Path, thread};

use workspace::Workspace;

type Result<T = ()> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

const PARTS: &[&str] =
    &["commands", "queue", "mails", "wall", "rules", "history", "json", "appends", "shares", "postgres"];

fn main() -> Result {
    let (bench_flag, named): (Vec<_>, Vec<_>) = std::env::args().skip(1).partition(|word| word == "--bench");
    // `cargo test --all-targets` runs this too, unoptimized.
    if bench_flag.is_empty() {
        return Ok(());
    }
    if let Some(unknown) = named.iter().find(|name| !PARTS.contains(&name.as_str())) {
        return Err(format!("{unknown} is not a part; name any of {}", PARTS.join(", ")).into());
    }
    let wanted = |part: &str| named.is_empty() || named.iter().any(|name| name == part);
    // Not the system's temporary folder, which may be in memory and make a sync free.
    let scratch = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    let folder = scratch.path().canonicalize()?;

    let has_sha_instructions = describe_machine()?;
    table::head();
    // First, because a child's peak memory is never reported as less than its parent's.
    wanted("commands").then(|| commands(&folder, has_sha_instructions)).transpose()?;
    wanted("queue").then(|| queue::pending(&folder)).transpose()?;
    wanted("mails").then(|| mails::cpu(&folder)).transpose()?;
    wanted("wall").then(|| wall::calls(&folder)).transpose()?;
    wanted("rules").then(|| rules::proposals(&folder)).transpose()?;
    wanted("history").then(|| search::one_address(&folder)).transpose()?;
    wanted("json").then(canonical::throughput).transpose()?;
    wanted("appends").then(|| appends::concurrent(&folder)).transpose()?;
    wanted("shares").then(|| shares::measure(&folder)).transpose()?;
    wanted("postgres").then(|| postgres::commits(&folder)).transpose()?;
    Ok(())
}

fn commands(folder: &Path, has_sha_instructions: bool) -> Result {
    let small = Workspace::generate(&folder.join("small"), 1000)?;
    let large = Workspace::generate(&folder.join("large"), 1_000_000)?;
    verbs::whole_log(&large, has_sha_instructions)?;
    replay::whole_log(&large)?;
    verbs::cooperative(&small, &large)?;
    waking::in_workspace(&large)?;
    served::calls(&small, &large)
}

/// Prints a line about the machine, and returns whether it has SHA instructions.
fn describe_machine() -> Result<bool> {
    let (cpu, load) = (fs::read_to_string("/proc/cpuinfo")?, fs::read_to_string("/proc/loadavg")?);
    let model = cpu.lines().find_map(|line| line.strip_prefix("model name")?.split_once(": "));
    let has_sha = cpu.split_whitespace().any(|flag| matches!(flag, "sha_ni" | "sha2"));
    println!(
        "{}, {} cores, {} SHA instructions. Load average at the start: {}.\n",
        model.map_or(std::env::consts::ARCH, |(_, name)| name),
        thread::available_parallelism().map_or(1, NonZero::get),
        if has_sha { "with" } else { "without" },
        load.split(' ').next().unwrap_or_default(),
    );
    Ok(has_sha)
}
