//! The store's connection and its memory of the log, against which the database is checked at every call.

use std::{
    iter, thread,
    time::{Duration, Instant},
};

use approval_log::{
    Head, Record, StoreError, Timestamp,
    parts::{Home, Role},
};
use backon::{BackoffBuilder, ExponentialBuilder};

use crate::{
    Settings,
    failure::Failure,
    lines::{self, Line, PAGE},
    link::Link,
    log_end::{Access, LogEnd},
    verified::VerifiedChain,
};

const PAUSES: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(5))
    .with_max_delay(Duration::from_millis(250))
    .without_max_times();

pub(crate) struct Session {
    // Dropped before the settings, whose I/O thread it needs.
    pub link: Link,
    pub settings: Settings,
    pub verified: Option<VerifiedChain>,
    /// The latest record that the database is known to have committed.
    pub seen: Option<Record>,
    pub first: Option<Head>,
    pub role: Option<Role>,
    pub home: Option<Home>,
    /// When the database last failed, and why, unless it has answered since.
    outage: Option<(Instant, String)>,
}

/// The log and the database's clock at the start of a call.
#[derive(Clone, Copy)]
pub(crate) struct Moment {
    pub head: Option<Head>,
    pub now: Timestamp,
    pub taken: Instant,
}

impl Session {
    pub fn open(settings: Settings) -> Result<Self, StoreError> {
        let link = Link::open(&settings).map_err(|failure| settings.explain(failure))?;
        Ok(Self { link, settings, verified: None, seen: None, first: None, role: None, home: None, outage: None })
    }

    /// Runs `step` outside any transaction, again and again on new connections while the caller has patience left.
    pub fn retry<T>(
        &mut self,
        arrived: Instant,
        mut step: impl FnMut(&mut Self) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let mut pauses = iter::once(Duration::ZERO).chain(PAUSES.build());
        loop {
            // Callers that queued through an outage share its verdict, and do not each wait for their own.
            if let Some((at, why)) = &self.outage
                && *at > arrived
                && arrived.elapsed() >= self.settings.patience
            {
                return Err(Failure::Lost(why.clone()));
            }
            thread::sleep(pauses.next().unwrap_or_default());
            match self.reconnect().and_then(|()| step(self)) {
                Err(Failure::Lost(why)) => {
                    self.link.close();
                    self.outage = Some((Instant::now(), why));
                }
                answered => {
                    self.outage = None;
                    return answered.inspect_err(|_| self.link.end());
                }
            }
        }
    }

    fn reconnect(&mut self) -> Result<(), Failure> {
        self.link.end();
        if !self.link.is_open() {
            self.link = Link::open(&self.settings)?;
        }
        Ok(())
    }

    pub fn begin_reading(&mut self) -> Result<Moment, Failure> {
        self.begin(if self.verified.is_some() { Access::Records } else { Access::Snapshot })
    }

    /// Begins a call on a log that still holds every record that this store and the witness have seen.
    pub fn begin(&mut self, access: Access) -> Result<Moment, Failure> {
        // Read before the log, or another process's newer note would look like a rollback.
        let noted = self.noted()?;
        let mut log_end = self.read_end(access)?;
        if access == Access::Write && log_end.page.len() == PAGE {
            // Far behind: catch up without keeping other writers waiting.
            self.link.end();
            self.begin(Access::Records)?;
            log_end = self.read_end(access)?;
        }
        let last = log_end.last.as_ref().map(|line| self.record(line)).transpose()?;
        let head = last.as_ref().map(Record::head);
        let known = [self.seen.as_ref().map(Record::head), noted, self.verified.as_ref().and_then(VerifiedChain::head)];
        for known in known.into_iter().flatten() {
            if !self.database_holds(known, head, &log_end.page)? {
                return Err(StoreError::RolledBack { witnessed: known.seq }.into());
            }
        }
        if let Some(verified) = &mut self.verified {
            verified.follow(&mut self.link, &log_end.page, head.map_or(0, |head| head.seq))?;
            // So far these were only on the database's word.
            if let Some(lost) = known.into_iter().chain([self.first, head]).flatten().find(|&it| !verified.holds(it)) {
                return Err(StoreError::RolledBack { witnessed: lost.seq }.into());
            }
        }
        self.claim();
        if access == Access::Write {
            self.refuse_if_copy()?;
        }
        self.seen = last;
        if head != noted {
            // What others wrote is worth noting too, a revocation above all, but no call fails for want of it.
            let _ = self.note(false);
        }
        Ok(Moment { head, now: log_end.now, taken: log_end.taken })
    }

    fn read_end(&mut self, access: Access) -> Result<LogEnd, Failure> {
        let (from, limit) = match (&self.verified, &self.seen) {
            (Some(verified), _) => (verified.len(), PAGE),
            (None, Some(seen)) => (seen.seq(), 1),
            (None, None) => (0, 0),
        };
        LogEnd::read(&mut self.link, access, from, limit)
    }

    fn record(&self, line: &Line) -> Result<Record, Failure> {
        let same = self.seen.as_ref().filter(|seen| seen.seq() == line.seq && seen.line() == line.text);
        same.cloned().map_or_else(|| line.record(), Ok)
    }

    fn database_holds(&mut self, known: Head, head: Option<Head>, at_hand: &[Line]) -> Result<bool, Failure> {
        if head.is_none_or(|head| head.seq <= known.seq) {
            return Ok(head == Some(known));
        }
        let record = match at_hand.iter().find(|line| line.seq == known.seq) {
            Some(line) => Some(self.record(line)?),
            None => lines::records(&mut self.link, &[known.seq])?.pop(),
        };
        Ok(record.is_some_and(|record| record.head() == known))
    }

    /// What the witness says.
    pub fn noted(&mut self) -> Result<Option<Head>, Failure> {
        self.find_role()?;
        Ok(self.witness().map_or(Ok(None), |witness| witness.read())?)
    }

    /// Tells the witness what this store has seen.
    pub fn note(&self, durably: bool) -> Result<(), StoreError> {
        self.witness().zip(self.seen.as_ref()).map_or(Ok(()), |(witness, seen)| witness.advance(seen.head(), durably))
    }

    /// Makes a verifying store verify the whole chain again.
    pub fn forget_verified(&mut self) {
        self.verified = self.verified.take().map(|_| VerifiedChain::default());
    }
}
