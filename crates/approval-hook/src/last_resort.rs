//! A denial for when the hook cannot finish. A host lets a call through if its hook dies or overruns.

// Only a signal handler can answer for a process that is stuck or being killed, and it costs no thread.
#![allow(unsafe_code)]

use std::{
    sync::{
        OnceLock,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use libc::c_int;

use crate::{Host, Reply};

const SIGNALS: [c_int; 9] = [
    libc::SIGALRM,
    libc::SIGTERM,
    libc::SIGINT,
    libc::SIGHUP,
    libc::SIGQUIT,
    libc::SIGUSR1,
    libc::SIGUSR2,
    libc::SIGXCPU,
    // Also how a stack overflow or a failed allocation ends.
    libc::SIGABRT,
];
const LATE: &str = "approval: the hook ran out of time before it had a verdict; run the call again\n";
const STOPPED: &str = "approval: the hook was stopped before it had a verdict; run the call again\n";

/// The host's line for [`LATE`] and for [`STOPPED`].
static LINES: OnceLock<[String; 2]> = OnceLock::new();
static ANSWERED: AtomicBool = AtomicBool::new(false);

/// While this is armed, a signal or the deadline prints a denial and ends the process.
pub struct LastResort(());

impl LastResort {
    /// The exit status with which every host blocks a call, taking the reason from standard error.
    pub const BLOCK: u8 = 2;

    /// Takes over the process's signals.
    pub fn arm(host: Host, deadline: Duration) -> Self {
        LINES.get_or_init(|| {
            [LATE, STOPPED].map(|reason| host.line(&Reply::Deny(reason.trim_end().into())).unwrap_or_default())
        });
        // SAFETY: the handler only reads statics that are set by now, and calls `write` and `_exit`, as POSIX allows.
        unsafe {
            for signal in SIGNALS {
                libc::signal(signal, deny as extern "C" fn(c_int) as libc::sighandler_t);
            }
            libc::alarm(deadline.as_secs().clamp(1, i32::MAX as u64) as u32);
        }
        Self(())
    }

    /// Says whether the caller may answer. If not, a denial is being printed and the process is about to end.
    pub fn disarm(self) -> bool {
        !ANSWERED.swap(true, Ordering::SeqCst)
    }
}

extern "C" fn deny(signal: c_int) {
    if ANSWERED.swap(true, Ordering::SeqCst) {
        return;
    }
    let (reason, index) = if signal == libc::SIGALRM { (LATE, 0) } else { (STOPPED, 1) };
    let line = LINES.get().map_or("", |lines| &lines[index]);
    // SAFETY: each pointer and length is that of a string that lives as long as the process.
    unsafe {
        libc::write(libc::STDOUT_FILENO, line.as_ptr().cast(), line.len());
        libc::write(libc::STDERR_FILENO, reason.as_ptr().cast(), reason.len());
        libc::_exit(LastResort::BLOCK.into());
    }
}
