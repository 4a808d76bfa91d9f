//! The ledger that a caller's closure sees.

use std::{
    cell::{Cell, RefCell},
    time::Instant,
};

use approval_log::{ActionKey, Digest, Head, Ledger, Record, StoreError, Timestamp, Topic, Usage};

use crate::{
    failure::Failure,
    lines::{self, PAGE},
    session::{Moment, Session},
    tables,
};

pub(crate) struct View<'a> {
    session: RefCell<&'a mut Session>,
    head: Option<Head>,
    now: Timestamp,
    /// When a reader arrived. A reader goes on over a new connection; a writer has lost the lock, and starts again.
    reader: Option<Instant>,
    /// Whether the log had grown by the time a reader went on.
    overtaken: Cell<bool>,
    /// What closed a writer's connection.
    pub broken: Cell<Option<Failure>>,
}

impl<'a> View<'a> {
    pub fn new(session: &'a mut Session, moment: Moment, reader: Option<Instant>) -> Self {
        // Writers that share a transaction each get the database's time as it has run on since.
        let now = session.settings.clock.as_ref().map_or(moment.now + moment.taken.elapsed(), |clock| clock.now());
        let (overtaken, broken) = Default::default();
        Self { session: RefCell::new(session), head: moment.head, now, reader, overtaken, broken }
    }

    fn ask<T>(&self, question: impl Fn(&mut Session) -> Result<T, Failure>) -> Result<T, StoreError> {
        let session = &mut **self.session.borrow_mut();
        let answer = match (question(session), self.reader) {
            (Err(Failure::Lost(_)), Some(arrived)) => session.retry(arrived, |session| {
                self.overtaken.set(session.begin_reading()?.head != self.head);
                question(session)
            }),
            (answer, _) => answer,
        };
        answer.map_err(|failure| {
            if !session.link.is_open() {
                self.broken.set(self.broken.take().or(failure.of_connection()));
            }
            session.settings.explain(failure)
        })
    }

    /// Asks something that can only be answered for the log's latest state.
    fn ask_of_head<T>(&self, question: impl Fn(&mut Session) -> Result<T, Failure>) -> Result<T, StoreError> {
        self.ask(|session| match self.overtaken.get() {
            true => Err(Failure::Refused("the connection dropped and the log moved on; try again".into())),
            false => question(session),
        })
    }

    fn len(&self) -> u64 {
        self.head.map_or(0, |head| head.seq)
    }
}

impl Ledger for View<'_> {
    fn now(&self) -> Timestamp {
        self.now
    }

    fn head(&self) -> Option<Head> {
        self.head
    }

    fn find(&self, topic: &Topic, before: u64, limit: usize) -> Result<Vec<Record>, StoreError> {
        let before = before.min(self.len() + 1);
        self.ask(|Session { link, verified, .. }| match verified {
            Some(verified) => verified.catalog.find(topic, before, limit).map(|seqs| verified.records(link, &seqs))?,
            None => tables::find(link, topic, before, limit),
        })
    }

    fn range(&self, after: u64, limit: usize) -> Result<Vec<Record>, StoreError> {
        let last = after.saturating_add(limit as u64).min(self.len());
        if last <= after {
            return Ok(Vec::new());
        }
        self.ask(|Session { link, verified, .. }| {
            // The record at `after` is read too, so that a caller who reads in pages has had every link checked.
            let (mut records, mut head) = (Vec::new(), None);
            for from in (after.max(1)..=last).step_by(PAGE) {
                let seqs: Vec<_> = (from..=last).take(PAGE).collect();
                let page = match verified {
                    Some(verified) => verified.records(link, &seqs)?,
                    None => lines::records(link, &seqs)?,
                };
                for record in page {
                    let before = head.replace(record.head());
                    if record.seq() > after {
                        lines::follows(before, &record)?;
                        records.push(record);
                    }
                }
            }
            Ok(records)
        })
    }

    fn open_actions(&self) -> Result<Vec<ActionKey>, StoreError> {
        self.ask_of_head(|session| match &mut session.verified {
            Some(verified) => Ok(verified.catalog.open_actions()?),
            None => tables::open_actions(&mut session.link),
        })
    }

    fn usage(&self, since: Timestamp) -> Result<Vec<Usage>, StoreError> {
        self.ask_of_head(|session| match &mut session.verified {
            Some(verified) => Ok(verified.catalog.usage(since)?),
            None => tables::usage(&mut session.link, since),
        })
    }

    fn payload(&self, hash: &Digest) -> Result<Option<Vec<u8>>, StoreError> {
        self.ask(|session| tables::payload(&mut session.link, hash))
    }
}
