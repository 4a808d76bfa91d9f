//! One run of a program. Plain threads tend it, so it works outside a runtime and in one without an I/O driver.

use std::{
    fs::File,
    io::{self, Read, Write},
    process::{Child, ExitStatus, Stdio},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    thread,
};

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid};
use zeroize::Zeroizing;

use super::PinnedProgram;
use crate::Failure;

const MAX_REPLY_BYTES: usize = 8 << 20;

pub(super) type Output = Result<Vec<u8>, Failure>;

#[derive(Debug)]
pub(super) struct Program {
    pub pinned: PinnedProgram,
    /// Only the conformance suite keeps it, and its secrets are made up.
    pub stderr: Option<File>,
}

/// Dropping it kills the program's process group, so a time-out or a cancelled call leaves nothing running.
pub(super) struct Running(Arc<Group>);

impl Running {
    /// Starts the program, and calls `deliver` on another thread when it has ended. An error means that it was not
    /// given the request.
    pub fn start(
        program: &Program,
        request: Zeroizing<Vec<u8>>,
        deliver: impl FnOnce(Output) + Send + 'static,
    ) -> io::Result<Self> {
        let mut child = program.pinned.spawn(|command| {
            // Standard error may quote a secret, and ours may be the agent's terminal.
            let stderr = program.stderr.as_ref().map_or(Ok(Stdio::null()), |file| file.try_clone().map(Stdio::from))?;
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(stderr);
            Ok(())
        })?;
        let pipes = child.stdin.take().zip(child.stdout.take());
        let running = Self(Arc::new(Group { id: Pid::from_child(&child), leader: Mutex::new(Some(child)) }));
        let (mut stdin, stdout) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;

        let group = running.0.clone();
        let reader = thread::Builder::new().spawn(move || read_reply(stdout).inspect_err(|_| group.kill()))?;
        let group = running.0.clone();
        thread::Builder::new().spawn(move || {
            let status = group.wait();
            let reply = reader.join().unwrap_or_else(|_| Err(crashed("its reply could not be read")));
            deliver(reply.and_then(|reply| match status {
                Ok(status) if status.success() => Ok(reply),
                Ok(status) => Err(crashed(status)),
                Err(error) => Err(crashed(error)),
            }));
        })?;
        // A program may answer without reading all of it, so a failed write decides nothing.
        thread::Builder::new().spawn(move || stdin.write_all(&request))?;
        Ok(running)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.0.kill();
    }
}

fn read_reply(stdout: impl Read) -> Output {
    let mut reply = Vec::new();
    stdout.take(MAX_REPLY_BYTES as u64 + 1).read_to_end(&mut reply).map_err(crashed)?;
    if reply.len() > MAX_REPLY_BYTES {
        return Err(Failure::unknown("plugin-bad-reply", "the plug-in's reply is over the limit of 8 MiB"));
    }
    Ok(reply)
}

pub(super) fn crashed(how: impl std::fmt::Display) -> Failure {
    let advice = "to see its standard error, run it by hand with a request on standard input";
    Failure::unknown("plugin-crashed", format!("the plug-in did not end cleanly ({how}); {advice}"))
}

struct Group {
    id: Pid,
    /// Gone once it is reaped, after which its id may be another process's.
    leader: Mutex<Option<Child>>,
}

impl Group {
    fn kill(&self) {
        if let Some(leader) = &mut *self.leader() {
            let _ = kill_process_group(self.id, Signal::KILL);
            let _ = leader.kill();
        }
    }

    /// Waits for the leader, and kills what it left behind, which could hold credentials or the reply's pipe.
    fn wait(&self) -> io::Result<ExitStatus> {
        let exited = || waitid(WaitId::Pid(self.id), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT);
        if rustix::io::retry_on_intr(exited).is_ok() {
            self.kill();
        }
        let leader = self.leader().take();
        leader.ok_or(io::ErrorKind::NotFound)?.wait()
    }

    fn leader(&self) -> MutexGuard<'_, Option<Child>> {
        self.leader.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
