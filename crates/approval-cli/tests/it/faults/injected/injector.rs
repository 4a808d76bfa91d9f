//! Running a command under `inject.c`, and reading its trace.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::LazyLock,
};

/// The exit status of a command that the injector killed.
pub const KILLED: i32 = 137;

static INJECTOR: LazyLock<PathBuf> = LazyLock::new(|| {
    let program = Path::new(env!("CARGO_TARGET_TMPDIR")).join("inject");
    let draft = program.with_extension(std::process::id().to_string());
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/it/faults/injected/inject.c");
    assert!(Command::new("cc").args(["-O1", source, "-o"]).arg(&draft).status().unwrap().success());
    fs::rename(draft, &program).unwrap();
    program
});

/// What happens to the call with this [number](Trace::numbered).
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Fault {
    None,
    /// The process dies before it.
    Kill(i64),
    /// It fails with EIO.
    Fail(i64),
    /// It and every later call that needs room fail with ENOSPC.
    Full(i64),
    /// It writes only so many bytes.
    Short(i64, usize),
    /// It writes only so many bytes, and the process dies.
    Tear(i64, usize),
}

impl Fault {
    pub fn wrap(self, command: &Command, trace: &Path) -> Command {
        let (name, nth, bytes) = match self {
            Self::None => ("none", 0, 0),
            Self::Kill(nth) => ("kill", nth, 0),
            Self::Fail(nth) => ("eio", nth, 0),
            Self::Full(nth) => ("full", nth, 0),
            Self::Short(nth, bytes) => ("short", nth, bytes),
            Self::Tear(nth, bytes) => ("tear", nth, bytes),
        };
        let mut injector = Command::new(&*INJECTOR);
        injector.arg(trace).args([name, &nth.to_string(), &bytes.to_string()]);
        under(injector, command)
    }
}

/// `command` as the last arguments of `outer`.
pub fn under(mut outer: Command, command: &Command) -> Command {
    outer.arg(command.get_program()).args(command.get_args()).current_dir(command.get_current_dir().unwrap());
    outer.env_clear().envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    outer.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    outer
}

#[derive(Debug)]
pub struct Call {
    /// create, write, sync, truncate, rename, remove, print, send or spawn.
    pub kind: String,
    pub result: i64,
    pub size: usize,
    pub path: PathBuf,
    pub old_path: PathBuf,
}

impl Call {
    /// The precheck sends SMTP commands before the start. Only the message is longer than these.
    pub fn is_effect(&self) -> bool {
        self.kind == "spawn" || self.kind == "send" && self.size > 64
    }

    pub fn appends_records(&self) -> bool {
        self.kind == "write" && self.path.ends_with("events.jsonl")
    }
}

pub struct Trace(pub Vec<Call>);

impl Trace {
    pub fn read(file: &Path) -> Self {
        let call = |line: &str| {
            let [kind, result, size, path, old] = line.split('\t').collect::<Vec<_>>()[..] else { panic!("{line}") };
            let (result, size) = (result.parse().unwrap(), size.parse().unwrap());
            Call { kind: kind.into(), result, size, path: path.into(), old_path: old.into() }
        };
        Self(fs::read_to_string(file).unwrap().lines().map(call).collect())
    }

    pub fn text(&self) -> String {
        self.0.iter().map(|call| format!("{} {} = {}\n", call.kind, call.path.display(), call.result)).collect()
    }

    /// The calls that a fault can hit. Those on the index count down from -1, and the others up from 1.
    pub fn numbered(&self) -> impl Iterator<Item = (i64, &Call)> {
        let (index, others): (Vec<_>, Vec<_>) =
            self.0.iter().filter(|call| call.kind != "spawn").partition(|call| is_index(&call.path));
        (1..).zip(others).chain((1..).map(|nth| -nth).zip(index))
    }

    /// Replays the calls on a disk that keeps only what was synced, as after a power cut.
    ///
    /// Returns the files whose bytes or names it could still lose at the end.
    pub fn check_order(&self) -> BTreeSet<&Path> {
        let (mut bytes, mut names) = (BTreeSet::<&Path>::new(), BTreeSet::<&Path>::new());
        let (mut recorded, mut witnessed, mut start_is_witnessed) = (false, false, false);
        let is_witness = |path: &Path| path.extension().is_some_and(|extension| extension == "head");
        for call in self.0.iter().filter(|call| call.result >= 0 && !is_cache(&call.path)) {
            let (path, old) = (&*call.path, &*call.old_path);
            let unsynced = || bytes.union(&names).copied();
            if call.appends_records() {
                let named_by_records = |file: &&Path| file.iter().any(|part| part == "payloads" || part == "keys");
                assert_eq!(unsynced().find(named_by_records), None, "not synced before its record");
                (recorded, witnessed) = (true, false);
            } else if call.is_effect() {
                assert!(recorded && witnessed, "an effect came before its start and witness");
                // Only a start syncs the witness. The record of a failed try then moves it on, and need not.
                let at_risk = unsynced().find(|file| !(start_is_witnessed && is_witness(file)));
                assert_eq!(at_risk, None, "not synced before the effect");
            }
            start_is_witnessed |= witnessed && call.kind == "sync" && is_witness(path);
            witnessed |= call.kind == "write" && path.to_str().unwrap().contains(".head");
            match &*call.kind {
                "write" | "truncate" => _ = bytes.insert(path),
                "create" => _ = names.insert(path),
                "remove" => _ = (bytes.remove(path), names.remove(path)),
                "rename" => {
                    assert!(!bytes.contains(old), "{old:?} was put in place before it was synced");
                    _ = (names.remove(old), names.insert(path));
                }
                "sync" => _ = (bytes.remove(path), names.retain(|name| name.parent() != Some(path))),
                _ => {}
            }
        }
        &bytes | &names
    }
}

/// Losing one of these loses nothing.
fn is_cache(path: &Path) -> bool {
    is_index(path) || path.ends_with("vault.enc.lock")
}

fn is_index(path: &Path) -> bool {
    path.to_str().unwrap().contains("/index.sqlite")
}
