//! What a process or a piece of work costs.
#![allow(unsafe_code, reason = "neither std nor rustix reports another process's CPU time or peak memory")]

use std::{
    io::{self, BufRead, BufReader, Read},
    mem,
    os::unix::process::ExitStatusExt,
    process::{Child, Command, ExitStatus, Stdio},
    thread,
    time::{Duration, Instant},
};

use serde_json::Value;

use crate::{Result, table::Figure};

/// A child, which is killed if it is dropped unfinished.
pub struct Running {
    child: Child,
    name: String,
    began: Instant,
    is_reaped: bool,
}

pub struct Finished {
    pub wall: Duration,
    /// User and system time, its own children's included.
    pub cpu: Duration,
    pub peak_memory: Figure,
    pub stdout: String,
}

/// Runs a command that must succeed.
pub fn run(command: &mut Command) -> Result<Finished> {
    Running::start(command)?.finish(0)
}

impl Running {
    pub fn start(command: &mut Command) -> Result<Self> {
        let name = format!("{:?} {:?}", command.get_program(), command.get_args().collect::<Vec<_>>());
        let began = Instant::now();
        let child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        Ok(Self { child: child.map_err(|error| format!("cannot run {name}: {error}"))?, name, began, is_reaped: false })
    }

    pub fn first_line(&mut self) -> Result<String> {
        let line = self.child.stdout.as_mut().and_then(|stdout| BufReader::new(stdout).lines().next());
        match line {
            Some(line) => {
                // A server whose messages nobody reads would stop once the pipe is full.
                self.child
                    .stderr
                    .take()
                    .map(|mut messages| thread::spawn(move || io::copy(&mut messages, &mut io::sink())));
                Ok(line?)
            }
            None => Err(format!("{} ended: {}", self.name, text(self.child.stderr.take())?).into()),
        }
    }

    /// Waits for a second in which it does next to nothing.
    pub fn until_idle(&self) -> Result {
        let mut used = Duration::ZERO;
        while self.cpu_so_far()? > used + Duration::from_millis(10) {
            used = self.cpu_so_far()?;
            thread::sleep(Duration::from_secs(1));
        }
        Ok(())
    }

    #[cfg(target_os = "linux")]
    pub fn cpu_so_far(&self) -> Result<Duration> {
        let mut clock = 0;
        // SAFETY: the call writes one value through a pointer to a local of that type.
        if unsafe { libc::clock_getcpuclockid(self.pid(), &mut clock) } != 0 {
            return Err(format!("cannot read the CPU time of {}", self.name).into());
        }
        read_clock(clock)
    }

    #[cfg(not(target_os = "linux"))]
    pub fn cpu_so_far(&self) -> Result<Duration> {
        Err("only Linux tells the CPU time of a running process".into())
    }

    /// Unlike the figure at its end, this is never its parent's.
    pub fn peak_memory_so_far(&self) -> Result<Figure> {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.pid()))?;
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB"));
        Ok(Figure::Mebibytes(peak.ok_or_else(|| format!("{} has ended", self.name))?.parse::<f64>()? / 1024.0))
    }

    pub fn terminate(self) -> Result<Finished> {
        rustix::process::kill_process(rustix::process::Pid::from_child(&self.child), rustix::process::Signal::TERM)?;
        self.finish(0)
    }

    /// Waits for the end. Another exit status is an error, so that a refusal is never timed as the work.
    pub fn finish(mut self, expected: i32) -> Result<Finished> {
        let (stdout, stderr) = (text(self.child.stdout.take())?, text(self.child.stderr.take())?);
        // SAFETY: `rusage` is plain integers, for which zero is valid.
        let (mut status, mut usage) = (0, unsafe { mem::zeroed::<libc::rusage>() });
        // SAFETY: both pointers are to locals of the types that the call writes.
        if unsafe { libc::wait4(self.pid(), &mut status, 0, &mut usage) } < 0 {
            return Err(io::Error::last_os_error().into());
        }
        self.is_reaped = true;
        let (wall, status) = (self.began.elapsed(), ExitStatus::from_raw(status));
        if status.code() != Some(expected) {
            return Err(format!("{} ended with {status}: {stdout}{stderr}", self.name).into());
        }
        let time = |time: libc::timeval| Duration::from_micros(time.tv_sec as u64 * 1_000_000 + time.tv_usec as u64);
        let peak_memory = Figure::Mebibytes(usage.ru_maxrss as f64 / 1024.0);
        Ok(Finished { wall, cpu: time(usage.ru_utime) + time(usage.ru_stime), peak_memory, stdout })
    }

    fn pid(&self) -> libc::pid_t {
        self.child.id().cast_signed()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if !self.is_reaped {
            let _ = self.child.kill().and_then(|()| self.child.wait());
        }
    }
}

pub fn cpu_of_this_thread() -> Result<Duration> {
    read_clock(libc::CLOCK_THREAD_CPUTIME_ID)
}

fn read_clock(clock: libc::clockid_t) -> Result<Duration> {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the call writes one value through a pointer to a local of that type.
    if unsafe { libc::clock_gettime(clock, &mut time) } != 0 {
        return Err(io::Error::last_os_error().into());
    }
    Ok(Duration::new(time.tv_sec.try_into()?, time.tv_nsec.try_into()?))
}

fn text(pipe: Option<impl Read>) -> io::Result<String> {
    pipe.map_or(Ok(String::new()), io::read_to_string)
}

/// A string in the JSON object that a command printed.
pub fn member(printed: &str, name: &str) -> Result<String> {
    let object: Value = serde_json::from_str(printed)?;
    Ok(object[name].as_str().ok_or_else(|| format!("no {name} in {printed}"))?.into())
}

pub fn wall(work: impl FnOnce() -> Result) -> Result<Duration> {
    let began = Instant::now();
    work().map(|()| began.elapsed())
}

/// The samples of N things that take turns, so that a change in the machine's load falls on all of them.
pub struct Rounds<const N: usize>(Vec<[Duration; N]>);

impl<const N: usize> Rounds<N> {
    pub fn take(count: usize, round: impl FnMut(usize) -> Result<[Duration; N]>) -> Result<Self> {
        Ok(Self((0..count).map(round).collect::<Result<_>>()?))
    }

    pub fn best(self) -> [Duration; N] {
        self.ranked(0)
    }

    pub fn median(self) -> [Duration; N] {
        self.ranked(self.0.len() / 2)
    }

    fn ranked(&self, rank: usize) -> [Duration; N] {
        std::array::from_fn(|column| {
            let mut samples: Vec<_> = self.0.iter().map(|round| round[column]).collect();
            *samples.select_nth_unstable(rank).1
        })
    }
}
