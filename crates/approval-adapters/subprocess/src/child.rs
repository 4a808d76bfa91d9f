//! Starting the child and seeing it end.

use std::{
    ffi::OsStr,
    fmt::Display,
    io,
    os::unix::process::{CommandExt, ExitStatusExt},
    path::{Path, PathBuf},
    process::{self, Child, ExitStatus},
};

use approval_core::{Failure, visible};
use rustix::{
    fs::Access,
    process::{Pid, Signal, kill_process},
};
use signal_hook::{
    consts::{SIGCHLD, SIGINT, SIGTERM},
    iterator::{SignalsInfo, exfiltrator::WithOrigin},
};

use crate::{Environment, command::Command};

/// What `execvp` searches when there is no `PATH`.
const DEFAULT_PATH: &str = "/usr/bin:/bin";

type Signals = SignalsInfo<WithOrigin>;

pub fn prepare(command: &Command, environment: &Environment) -> Result<process::Command, Failure> {
    let cwd = Path::new(&command.cwd);
    if !cwd.is_dir() {
        return Err(Failure::refused("run-folder-missing", format!("there is no folder {}", visible(&command.cwd))));
    }
    let name = command.argv.first().map_or("", String::as_str);
    let mut child = process::Command::new(find_program(name, cwd, environment)?);
    child.arg0(name).args(command.argv.iter().skip(1)).current_dir(cwd).env_clear().envs(environment);
    Ok(child)
}

fn find_program(name: &str, cwd: &Path, environment: &Environment) -> Result<PathBuf, Failure> {
    let runs = |path: &PathBuf| path.is_file() && rustix::fs::access(path, Access::EXEC_OK).is_ok();
    let (found, problem) = if name.contains('/') {
        (Some(cwd.join(name)).filter(runs), "is not an executable file; check the path and its permissions")
    } else {
        let search = environment.get(OsStr::new("PATH")).map_or(OsStr::new(DEFAULT_PATH), |path| path);
        let found = std::env::split_paths(search).map(|folder| cwd.join(folder).join(name)).find(runs);
        (found, "is not a program in PATH; install it, or give its path")
    };
    found.ok_or_else(|| Failure::refused("run-program-not-found", format!("`{}` {problem}", visible(name))))
}

pub fn run(mut command: process::Command) -> Result<(), Failure> {
    let not_started = |error| Failure::refused("run-not-started", format!("the command did not start: {error}"));
    // Listen first, so that no signal falls between the start and the wait.
    let signals = Signals::new([SIGINT, SIGTERM, SIGCHLD]).map_err(not_started)?;
    let status = wait(command.spawn().map_err(not_started)?, signals).map_err(lost)?;
    match (status.code(), status.signal()) {
        (Some(0), _) => Ok(()),
        (Some(code), _) => {
            Err(Failure::refused("run-exited", format!("the command exited with status {code}")).with_exit_code(code))
        }
        (None, Some(signal)) => {
            let failure = Failure::refused("run-killed", format!("the command was ended by signal {signal}"));
            Err(failure.with_exit_code(128 + signal))
        }
        (None, None) => Err(lost(status)),
    }
}

/// One thread both signals and reaps, so a signal never goes to a process id that has been used again.
fn wait(mut child: Child, mut signals: Signals) -> io::Result<ExitStatus> {
    loop {
        if let Some(status) = child.try_wait()? {
            return Ok(status);
        }
        for origin in signals.wait() {
            let signal = match origin.signal {
                SIGTERM => Signal::TERM,
                // Ctrl-C has no sending process, and the terminal has given it to the child already. Many programs
                // take a second one as an order to stop without cleaning up.
                SIGINT if origin.process.is_some() => Signal::INT,
                _ => continue,
            };
            // A child that changed its user cannot be signalled, and is still waited for.
            let _ = kill_process(Pid::from_child(&child), signal);
        }
    }
}

pub fn lost(cause: impl Display) -> Failure {
    Failure::unknown("run-lost", format!("how the command ended is not known: {cause}"))
}
