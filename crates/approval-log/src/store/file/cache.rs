//! What a store knows of its log between calls, and how that is brought up to date.

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom},
};

use super::{Settings, disk, stamp::Stamp};
use crate::{
    Digest, Head, StoreError,
    catalog::{Catalog, Filing, MARK, RULES, Stale, field},
    verify::{Ending, Position, walk},
};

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
        if !self.mark.as_ref().is_some_and(is_current) && self.catalog.table.has_index() {
            self.mark = self.load().ok();
        }
        if let Some(mark) = self.mark.filter(is_current) {
            return Ok(mark);
        }
        log.file.map_or(Ok(()), disk::settle).map_err(StoreError::writing(&log.settings.log))?;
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

    /// Files only the records after `mark`. If anything is amiss, a rebuild finds out what.
    fn catch_up(&mut self, log: &Opened<'_>, mut mark: Mark) -> Option<Mark> {
        let grown = mark.stamp.is_same_file(log.stamp) && log.stamp.size > mark.stamp.size && !mark.torn;
        let note = log.settings.witness(mark.first).and_then(|witness| witness.read().ok()?);
        if grown && note.is_some_and(|note| note.vouches_for(log.stamp)) {
            mark.assumed = false;
        } else if grown && !self.catalog.table.has_index() {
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
        self.mark = None;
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

    /// Records that the catalog describes `mark`, in the index too.
    pub fn keep(&mut self, mark: Mark) {
        self.mark = Some(mark);
        if self.write_mark(mark) && self.catalog.table.save().is_err() {
            self.mark = None;
        }
    }

    /// Puts the mark in the catalog, unless it is one that an index should not keep.
    pub fn write_mark(&mut self, mark: Mark) -> bool {
        let Some((head, first)) = mark.end.head.zip(mark.first).filter(|_| !mark.torn) else { return false };
        let (offset, seq) = (mark.end.offset.to_le_bytes(), head.seq.to_le_bytes());
        let fields: [&[u8]; 6] =
            [&RULES, &mark.stamp.to_bytes(), &offset, &seq, head.hash.as_bytes(), first.as_bytes()];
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
        let head = Some(Head { seq: u64::from_le_bytes(field(bytes)?), hash: field(bytes)?.into() });
        Ok(Mark { stamp, end: Position { offset, head }, first: Some(field(bytes)?.into()), ..Mark::default() })
    }
}

impl<'a> Opened<'a> {
    /// The bytes from one offset up to another.
    pub fn read(&self, from: u64, to: u64) -> io::Result<Box<dyn Read + 'a>> {
        let Some(mut file) = self.file else { return Ok(Box::new(io::empty())) };
        file.seek(SeekFrom::Start(from))?;
        Ok(Box::new(file.take(to.saturating_sub(from))))
    }

    fn report(&self, done: u64) {
        (self.settings.progress)(done, self.stamp.size);
    }
}
