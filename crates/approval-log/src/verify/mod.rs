//! Checking a whole log, from any reader, without holding it in memory.

mod blocks;
mod walk;

use std::{
    fmt,
    io::{self, Read},
    time::Duration,
};

use serde::Serialize;
pub(crate) use walk::{Ending, Position, walk};

use crate::{EventKind, Flaw, Head, Record, Timestamp, canonical::Link};

const DEFAULT_TOLERANCE: Duration = Duration::from_secs(2);
const MAX_CLOCK_STEPS: usize = 100;

/// Checks every line of a log and the chain through them. Only a failure to read is an error.
///
/// ```
/// use approval_log::{Draft, Status, Timestamp, VerifyOptions, event::PolicyUpdated, verify};
///
/// let record = Draft::new("human:alice".parse()?, PolicyUpdated::default()).chain(None, Timestamp::from_millis(0))?;
/// let log = format!("{}\n", record.line());
/// assert_eq!(verify(log.as_bytes(), VerifyOptions::new())?.status, Status::Clean);
///
/// let edited = log.replace("alice", "mallory");
/// assert_eq!(verify(edited.as_bytes(), VerifyOptions::new())?.reason, Some("hash-mismatch"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn verify(mut log: impl Read, options: VerifyOptions<'_>) -> io::Result<Verdict> {
    check(&mut log, options)
}

fn check(log: &mut dyn Read, options: VerifyOptions<'_>) -> io::Result<Verdict> {
    let VerifyOptions { known, tolerance, mut progress, kinds, mut visit } = options;
    let mut clock = ClockWatch { tolerance, last: None, steps: Vec::new(), count: 0 };
    let (mut at, mut replaced) = (Position::default(), None);
    let ending = walk(
        log,
        &mut at,
        |line| kinds.contains(&line.link().kind).then(|| line.record()).transpose(),
        |link, _, record| {
            clock.see(link);
            replaced = replaced.or(known.iter().find(|known| known.seq == link.head.seq && **known != link.head));
            record.inspect(&mut visit);
        },
        &mut progress,
    )?;
    let whole = if let Ending::Torn { whole } = ending { whole } else { None };
    let lost = replaced.or(known.iter().find(|known| known.seq > at.records() && Some(**known) != whole));
    let (status, flaw, line) = match (ending, lost) {
        (Ending::Corrupt(flaw), _) => (Status::Corrupt, Some(flaw), Some(at.records() + 1)),
        (_, Some(known)) => (Status::Corrupt, Some(head_mismatch(*known, at)), None),
        (Ending::Torn { .. }, None) => (Status::TornTail, None, Some(at.records() + 1)),
        (Ending::Clean, None) => (Status::Clean, None, None),
    };
    Ok(Verdict {
        status,
        records: at.records(),
        head: at.head,
        reason: flaw.as_ref().map(|flaw| flaw.reason),
        first_bad_seq: flaw.as_ref().and_then(|flaw| flaw.seq),
        line,
        detail: flaw.map(|flaw| flaw.detail),
        clock_steps: clock.steps,
        clock_step_count: clock.count,
    })
}

fn head_mismatch(known: Head, at: Position) -> Flaw {
    let detail = format!("the log no longer holds record {} with the hash {}", known.seq, known.hash);
    Flaw { reason: "head-mismatch", seq: Some(known.seq.min(at.records() + 1)), detail }
}

/// What a verification checks beyond the chain, and whom it tells as it goes.
#[must_use]
pub struct VerifyOptions<'a> {
    known: Vec<Head>,
    tolerance: Duration,
    progress: Box<dyn FnMut(u64) + 'a>,
    kinds: Vec<EventKind>,
    visit: Box<dyn FnMut(&Record) + 'a>,
}

impl<'a> VerifyOptions<'a> {
    /// The chain alone, with a tolerance of two seconds.
    pub fn new() -> Self {
        let (progress, visit) = (Box::new(|_| {}), Box::new(|_: &Record| {}));
        Self { known: Vec::new(), tolerance: DEFAULT_TOLERANCE, progress, kinds: Vec::new(), visit }
    }

    /// Adds a record that the log must hold, or be `head-mismatch`.
    pub fn known_head(mut self, head: Head) -> Self {
        self.known.push(head);
        self
    }

    /// Sets how far a timestamp may step back without being reported.
    pub fn tolerance(self, tolerance: Duration) -> Self {
        Self { tolerance, ..self }
    }

    /// Calls `progress` now and then with the number of bytes verified.
    pub fn progress(self, progress: impl FnMut(u64) + 'a) -> Self {
        Self { progress: Box::new(progress), ..self }
    }

    /// Shows `visit` each record of these kinds, in order, once the chain holds up to it.
    pub fn visit(self, kinds: &[EventKind], visit: impl FnMut(&Record) + 'a) -> Self {
        Self { kinds: kinds.to_vec(), visit: Box::new(visit), ..self }
    }
}

impl Default for VerifyOptions<'_> {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for VerifyOptions<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut options = f.debug_struct("VerifyOptions");
        options.field("known", &self.known).field("tolerance", &self.tolerance).finish_non_exhaustive()
    }
}

/// What a verification found.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Verdict {
    /// Whether the log can be trusted.
    pub status: Status,
    /// How many records verified.
    pub records: u64,
    /// The last of them.
    pub head: Option<Head>,
    /// The convention's name for the corruption, such as `hash-mismatch`.
    pub reason: Option<&'static str>,
    /// The number of the corrupt or missing record, if it can be told.
    pub first_bad_seq: Option<u64>,
    /// The number of the corrupt or unfinished line, from 1.
    pub line: Option<u64>,
    /// What exactly is corrupt.
    pub detail: Option<String>,
    /// The first 100 places where the gate's clock went back. They change no status.
    pub clock_steps: Vec<ClockStep>,
    /// How many such places there are in all.
    pub clock_step_count: u64,
}

/// The state of a log.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    /// Every line is the next record.
    Clean,
    /// The same, but for a last line without a newline.
    TornTail,
    /// A line is wrong, or a known record is missing.
    Corrupt,
}

/// A record that the gate stamped earlier than the one it stamped before.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ClockStep {
    /// The record's number.
    pub seq: u64,
    /// Its time.
    pub ts: Timestamp,
    /// The time of the one before.
    pub previous: Timestamp,
}

struct ClockWatch {
    tolerance: Duration,
    last: Option<Timestamp>,
    steps: Vec<ClockStep>,
    count: u64,
}

impl ClockWatch {
    fn see(&mut self, link: &Link) {
        if link.kind.is_stamped_by_gate()
            && let Some(previous) = self.last.replace(link.ts)
            && previous > link.ts
            && previous.since(link.ts) > self.tolerance
        {
            self.count += 1;
            if self.steps.len() < MAX_CLOCK_STEPS {
                self.steps.push(ClockStep { seq: link.head.seq, ts: link.ts, previous });
            }
        }
    }
}
