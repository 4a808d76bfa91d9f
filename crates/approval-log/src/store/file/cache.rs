//! What a store knows of its log between calls, and how that is brought up to date.

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom},
};

use super::{Settings, disk, stamp::Stamp, view::ReadRecords};
use crate::{
    Digest, Head, StoreError,
    catalog::{Catalog, Filing, MARK, RULES, Stale, field},
    verify::{Ending, Position, walk},
};

/// How many records a sealed index may lack. Each process files those for itself, so a commit does not pay for a save.
const MAX_LAG: u64 = 256;

/// The state of the file that a catalog describes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Mark {
    pub stamp: Stamp,
    pub end: Position,
    pub first: Option<Digest>,
    /// An unfinished line follows `end`.
    pub torn: bool,
    /// That line, if it is the next record and lacks only its newline.
    pub whole_tail: Option<Head>,
    /// Something wrote to the file since it was verified, and only what it added was checked.
    pub assumed: bool,
}

#[derive(Default)]
pub(super) struct LogCache {
    pub catalog: Catalog,
    /// Absent when the catalog describes nothing.
    pub mark: Option<Mark>,
    /// The newest record that this store has shown or written. Unlike the rest, it is not a cache.
    pub seen: Option<Head>,
    /// How this store last left the file.
    pub last_append: Option<Stamp>,
    pub records: ReadRecords,
    /// How many records the index described when it was last read or written.
    indexed: u64,
}

/// The log as one call opened it.
pub(super) struct Opened<'a> {
    pub settings: &'a Settings,
    pub file: Option<&'a File>,
    pub stamp: Stamp,
}

impl LogCache {
    /// Makes the catalog describe the log, as cheaply as can be trusted.
    pub fn refresh(&mut self, log: &Opened<'_>) -> Result<Mark, StoreError> {
        let is_current = |mark: &Mark| mark.stamp == log.stamp;
        if !self.mark.as_ref().is_some_and(is_current) {
            self.records = ReadRecords::default();
        }
        if self.catalog.table.is_sealed() {
            let own = self.mark.take().and_then(|mark| self.brought_up_to(log, mark)).filter(|&mark| !self.lags(mark));
            self.mark = own;
            return own.map_or_else(|| self.reload(log), Ok);
        }
        if !self.mark.as_ref().is_some_and(is_current) && self.catalog.table.has_index() {
            self.mark = self.load().ok();
        }
        if let Some(mark) = self.mark.filter(is_current) {
            return Ok(mark);
        }
        log.settle()?;
        let caught_up = self.mark.take().and_then(|mark| self.catch_up(log, mark));
        let mark = caught_up.map_or_else(|| self.rebuild(log), Ok)?;
        self.keep(mark);
        // The index failed while it was being updated, and took the catalog with it.
        if self.mark.is_none() {
            let mark = self.rebuild(log)?;
            self.keep(mark);
        }
        Ok(mark)
    }

    /// Starts again from a sealed index, which another process may have saved since, and saves it if that is due.
    pub fn reload(&mut self, log: &Opened<'_>) -> Result<Mark, StoreError> {
        self.mark = None;
        let loaded = self.load().ok();
        if let Some((loaded, mark)) = loaded.zip(loaded.and_then(|mark| self.brought_up_to(log, mark))) {
            let was_read_through = loaded.stamp != log.stamp && !log.has_grown_from(loaded);
            self.mark = Some(mark);
            if self.lags(mark) || was_read_through {
                self.save(mark);
            }
        }
        if let Some(mark) = self.mark {
            return Ok(mark);
        }
        log.settle()?;
        let mark = self.rebuild(log)?;
        self.keep(mark);
        Ok(mark)
    }

    fn brought_up_to(&mut self, log: &Opened<'_>, mark: Mark) -> Option<Mark> {
        if mark.stamp == log.stamp { Some(mark) } else { log.settle().ok().and_then(|()| self.catch_up(log, mark)) }
    }

    fn lags(&self, mark: Mark) -> bool {
        !mark.torn && mark.end.records() >= self.indexed + MAX_LAG
    }

    /// Files only the records after `mark`. If anything is amiss, a rebuild finds out what.
    fn catch_up(&mut self, log: &Opened<'_>, mut mark: Mark) -> Option<Mark> {
        let grown = log.has_grown_from(mark);
        let note = log.settings.witness(mark.first).and_then(|witness| witness.read().ok()?);
        if grown && note.is_some_and(|note| note.vouches_for(log.stamp)) {
            mark.assumed = false;
        } else if grown && (self.catalog.table.is_sealed() || !self.catalog.table.has_index()) {
            mark.assumed = true;
        } else {
            let (mut prefix, mut at) = (log.read(0, mark.end.offset).ok()?, Position::default());
            let ending = walk(&mut prefix, &mut at, |_| Ok(()), |_, _, ()| {}, |done| log.report(done)).ok()?;
            mark.assumed = false;
            (ending == Ending::Clean && at == mark.end).then_some(())?;
            return self.file_from(log, mark).ok();
        }
        self.file_from(log, mark).ok().filter(|mark| !mark.torn)
    }

    /// Verifies and files the whole log, in memory.
    pub fn rebuild(&mut self, log: &Opened<'_>) -> Result<Mark, StoreError> {
        (self.mark, self.records, self.indexed) = (None, ReadRecords::default(), 0);
        self.catalog.table.clear();
        self.file_from(log, Mark::default())
    }

    fn file_from(&mut self, log: &Opened<'_>, mark: Mark) -> Result<Mark, StoreError> {
        let Mark { mut end, mut first, assumed, .. } = mark;
        let mut filed = Ok(());
        let walked = log.read(end.offset, log.stamp.size).and_then(|mut tail| {
            walk(
                &mut tail,
                &mut end,
                |line| Ok(Filing::of(&line.record()?)),
                |link, place, filing| {
                    first.get_or_insert(link.head.hash);
                    filed = filed.and_then(|()| self.catalog.locate(place)).and_then(|()| self.catalog.file(&filing));
                },
                |done| log.report(done),
            )
        });
        let (torn, whole_tail) = match walked.map_err(StoreError::reading(&log.settings.log))? {
            Ending::Clean => (false, None),
            Ending::Torn { whole } => (true, whole),
            Ending::Corrupt(flaw) => return Err(StoreError::Corrupt { line: end.records() + 1, flaw }),
        };
        filed?;
        Ok(Mark { stamp: log.stamp, end, first, torn, whole_tail, assumed })
    }

    /// Records that the catalog describes `mark`, and saves it. A sealed index is changed only by [`Self::reload`].
    pub fn keep(&mut self, mark: Mark) {
        self.mark = Some(mark);
        if !self.catalog.table.is_sealed() || self.catalog.table.is_all_in_memory() && self.lags(mark) {
            self.save(mark);
        }
    }

    fn save(&mut self, mark: Mark) {
        if self.write_mark(mark) {
            self.indexed = mark.end.records();
            self.mark = self.catalog.table.save().ok().map(|()| mark);
        }
    }

    /// Puts the mark in the catalog, unless it is one that an index should not keep.
    pub fn write_mark(&mut self, mark: Mark) -> bool {
        let Some((head, first)) = mark.end.head.zip(mark.first).filter(|_| !mark.torn) else { return false };
        let (offset, seq) = (mark.end.offset.to_le_bytes(), head.seq.to_le_bytes());
        let fields: [&[u8]; 7] = [
            &RULES,
            &mark.stamp.to_bytes(),
            &offset,
            &seq,
            head.hash.as_bytes(),
            first.as_bytes(),
            &[mark.assumed.into()],
        ];
        self.catalog.table.set(MARK, fields.concat());
        true
    }

    fn load(&mut self) -> Result<Mark, Stale> {
        self.catalog.table.load()?;
        let bytes = &mut self.catalog.table.get(MARK)?;
        if field(bytes)? != RULES {
            return Err(Stale);
        }
        let (stamp, offset) = (Stamp::read(bytes)?, u64::from_le_bytes(field(bytes)?));
        let head = Head { seq: u64::from_le_bytes(field(bytes)?), hash: field(bytes)?.into() };
        let (first, assumed) = (Some(field(bytes)?.into()), field(bytes)? != [0]);
        self.indexed = head.seq;
        Ok(Mark { stamp, end: Position { offset, head: Some(head) }, first, assumed, ..Mark::default() })
    }
}

impl<'a> Opened<'a> {
    /// The bytes from one offset up to another.
    pub fn read(&self, from: u64, to: u64) -> io::Result<Box<dyn Read + 'a>> {
        let Some(mut file) = self.file else { return Ok(Box::new(io::empty())) };
        file.seek(SeekFrom::Start(from))?;
        Ok(Box::new(file.take(to.saturating_sub(from))))
    }

    fn has_grown_from(&self, mark: Mark) -> bool {
        mark.stamp.is_same_file(self.stamp) && self.stamp.size > mark.stamp.size && !mark.torn
    }

    fn settle(&self) -> Result<(), StoreError> {
        self.file.map_or(Ok(()), disk::settle).map_err(StoreError::writing(&self.settings.log))
    }

    fn report(&self, done: u64) {
        (self.settings.progress)(done, self.stamp.size);
    }
}
