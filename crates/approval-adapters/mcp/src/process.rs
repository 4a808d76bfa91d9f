//! A server's process and its children, and ending them in the order that the protocol gives.

use std::{
    io,
    process::{Child, ChildStdin, ChildStdout, ExitStatus},
    sync::{Mutex, PoisonError},
    thread,
    time::{Duration, Instant},
};

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, test_kill_process_group, waitid};
use tokio::sync::watch;

/// How long a server has to exit once its input is closed, and again once it is told to.
const TO_EXIT: Duration = Duration::from_millis(1500);
const LOOK_EVERY: Duration = Duration::from_millis(5);

/// Dropping it ends the server too, and blocks as [`end`](Self::end) does.
pub struct ServerProcess {
    group: Pid,
    /// It is reaped only while the group is ended, since its id could then pass to another process.
    leader: Mutex<Option<Child>>,
    has_exited: watch::Receiver<bool>,
}

impl ServerProcess {
    /// `child` must lead a process group, and have pipes for its input and output.
    pub fn new(mut child: Child) -> io::Result<(Self, ChildStdin, ChildStdout)> {
        let (pipes, group) = (child.stdin.take().zip(child.stdout.take()), Pid::from_child(&child));
        let (exited, has_exited) = watch::channel(false);
        let process = Self { group, leader: Mutex::new(Some(child)), has_exited };
        thread::Builder::new().spawn(move || {
            let _ =
                rustix::io::retry_on_intr(|| waitid(WaitId::Pid(group), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT));
            exited.send_replace(true);
        })?;
        let (input, output) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;
        Ok((process, input, output))
    }

    pub fn has_exited(&self) -> bool {
        *self.has_exited.borrow()
    }

    pub async fn exited(&self) {
        let _ = self.has_exited.clone().wait_for(|&has_exited| has_exited).await;
    }

    /// Call it once the input is closed. It blocks, and returns the status if the server left by itself.
    pub fn end(&self) -> Option<ExitStatus> {
        let mut leader = self.leader.lock().unwrap_or_else(PoisonError::into_inner);
        let mut child = leader.take()?;
        let has_left = soon(|| self.has_exited());
        let _ = kill_process_group(self.group, Signal::TERM);
        if !soon(|| {
            child.try_wait().is_ok_and(|status| status.is_some()) && test_kill_process_group(self.group).is_err()
        }) {
            let _ = kill_process_group(self.group, Signal::KILL);
            let _ = child.kill();
        }
        child.wait().ok().filter(|_| has_left)
    }
}

impl Drop for ServerProcess {
    fn drop(&mut self) {
        self.end();
    }
}

fn soon(mut holds: impl FnMut() -> bool) -> bool {
    let began = Instant::now();
    while !holds() {
        if began.elapsed() > TO_EXIT {
            return false;
        }
        thread::sleep(LOOK_EVERY);
    }
    true
}
