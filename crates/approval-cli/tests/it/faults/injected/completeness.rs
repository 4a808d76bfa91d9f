//! The sweep is only as good as the injector's sight, so strace counts the same commands independently.

use std::{collections::BTreeMap, fs, process::Command};

use super::{
    injector::{Fault, under},
    stage::Stage,
    verbs,
};
use crate::support::finish;

/// Calls that name a file of the workspace and leave its bytes and its name as they are.
const HARMLESS: &str = "access chdir close dup execve fchmod fcntl flock fstat getcwd getdents64 lseek lstat newfstatat \
                        pread64 read readlink stat statx inotify_add_watch";

#[test]
#[ignore = "needs strace"]
fn the_injector_sees_every_change_that_strace_sees() {
    for scene in
        [verbs::do_email, verbs::vault_set, verbs::reindex, verbs::propose, verbs::exposure, verbs::repair_torn]
    {
        let mut stage = Stage::protected();
        let scene = scene(&stage.scratch);
        let home = stage.scratch.env["HOME"].clone();
        stage.save();
        stage.restore();
        let (_, trace) = scene.play(&stage, Fault::None);
        let ours = trace.0.iter().filter(|call| call.path.starts_with(&home) && call.result >= 0);
        let ours = tally(ours.map(|call| &*call.kind));

        stage.restore();
        let mut strace = Command::new("strace");
        strace.args(["--follow-forks", "--successful-only", "--decode-fds=path", "--string-limit=0"]);
        // As the injector does, so that paths can be read without root.
        strace.args(["--inject=prctl:retval=0", "--output"]).arg(stage.trace.path());
        finish(under(strace, &scene.command(&stage)), &scene.stdin).exits(scene.status);
        let text = fs::read_to_string(stage.trace.path()).unwrap();
        let theirs = tally(text.lines().filter(|line| line.contains(&home)).filter_map(kind));
        assert!(ours.contains_key("write") && ours == theirs, "{:?}: {ours:?} and {theirs:?}", scene.words);
    }
}

/// The injector's name for a line of strace. Any call that is not known to be harmless keeps its own, and fails.
fn kind(line: &str) -> Option<&str> {
    Some(match line.split_once('(')?.0.rsplit(' ').next()? {
        "write" | "pwrite64" => "write",
        "fsync" | "fdatasync" => "sync",
        "ftruncate" => "truncate",
        "rename" | "renameat" | "renameat2" => "rename",
        "unlink" | "unlinkat" => "remove",
        "mkdir" => "create",
        "open" | "openat" if line.contains("O_EXCL") => "create",
        "open" | "openat" if !line.contains("O_TRUNC") => return None,
        name if HARMLESS.split(' ').any(|harmless| harmless == name) => return None,
        name => name,
    })
}

fn tally<'a>(kinds: impl Iterator<Item = &'a str>) -> BTreeMap<&'a str, usize> {
    let mut counts = BTreeMap::new();
    kinds.for_each(|kind| *counts.entry(kind).or_default() += 1);
    counts
}
