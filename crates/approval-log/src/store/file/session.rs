//! One hold of the kernel's lock: the log as it was found, and the records staged on top of it.

use std::{
    fs::File,
    io::ErrorKind,
    os::unix::fs::FileExt,
    time::{Duration, Instant},
};

use super::{
    Settings,
    cache::{LogCache, Mark, Opened},
    disk,
    stamp::Stamp,
    witness::Note,
};
use crate::{
    Commit, Digest, EventKind, Head, Record, StoreError,
    catalog::{Catalog, Filing, Place, Stale},
    verify::Position,
};

/// The lock, and the log as it stood when the lock was taken.
pub(super) struct Locked {
    /// The lock is on the log's folder, which outlives a log that is missing or replaced.
    pub folder: File,
    pub file: Option<File>,
    pub stamp: Stamp,
}

impl Locked {
    pub fn take(settings: &Settings) -> Result<Self, StoreError> {
        let path = disk::folder_of(&settings.log);
        let folder = File::open(path).map_err(StoreError::reading(path))?;
        while let Err(error) = folder.lock() {
            if error.kind() != ErrorKind::Interrupted {
                return Err(StoreError::reading(path)(error));
            }
        }
        let (stamp, file) = match File::open(&settings.log).and_then(|file| Ok((file.metadata()?.into(), Some(file)))) {
            Err(error) if error.kind() == ErrorKind::NotFound => Default::default(),
            opened => opened.map_err(StoreError::reading(&settings.log))?,
        };
        Ok(Self { folder, file, stamp })
    }

    pub fn opened<'a>(&'a self, settings: &'a Settings) -> Opened<'a> {
        Opened { settings, file: self.file.as_ref(), stamp: self.stamp }
    }
}

impl Drop for Locked {
    /// Closing is not enough: a child that another thread is spawning shares the handle until it execs.
    fn drop(&mut self) {
        let _ = self.folder.unlock();
    }
}

pub(super) struct Session {
    pub lock: Locked,
    /// The durable log.
    pub mark: Mark,
    note: Option<Note>,
    staged: Vec<Record>,
    staged_bytes: u64,
    opened: Instant,
}

/// A session that only read, with its files open and its lock released.
pub(super) struct Paused(Session);

impl Paused {
    /// How long a read relies on an earlier look at the witness. A commit always looks.
    const LIFE: Duration = Duration::from_millis(50);

    /// The session with its lock again, if the log is as it was.
    pub fn resume(self, settings: &Settings, known: &LogCache) -> Option<Session> {
        let Self(session) = self;
        let is_fresh = session.opened.elapsed() < Self::LIFE && known.mark == Some(session.mark);
        (is_fresh && session.lock.folder.lock().is_ok() && Stamp::at(&settings.log).ok()? == session.mark.stamp)
            .then_some(session)
    }
}

impl Session {
    /// Takes the lock and verifies the chain, but does not ask whether the log is finished or complete.
    pub fn open(settings: &Settings, known: &mut LogCache) -> Result<Self, StoreError> {
        let lock = Locked::take(settings)?;
        let mark = known.refresh(&lock.opened(settings))?;
        Ok(Self::new(lock, mark))
    }

    /// The same, taking nothing from the catalog or the index.
    pub fn open_afresh(settings: &Settings, known: &mut LogCache) -> Result<Self, StoreError> {
        let lock = Locked::take(settings)?;
        lock.file.as_ref().map_or(Ok(()), disk::settle).map_err(StoreError::writing(&settings.log))?;
        let mark = known.rebuild(&lock.opened(settings))?;
        known.mark = Some(mark);
        Ok(Self::new(lock, mark))
    }

    fn new(lock: Locked, mark: Mark) -> Self {
        Self { lock, mark, note: None, staged: Vec::new(), staged_bytes: 0, opened: Instant::now() }
    }

    pub fn pause(self) -> Option<Paused> {
        self.lock.folder.unlock().ok().map(|()| Paused(self))
    }

    /// Refuses a log that lacks a record which the witness or this store has seen.
    pub fn check_not_rolled_back(&mut self, settings: &Settings, known: &mut LogCache) -> Result<(), StoreError> {
        settings.role(self.mark.first)?;
        self.note = settings.witness(self.mark.first).map_or(Ok(None), |witness| witness.read())?;
        for seen in [self.note.map(|note| note.head), known.seen].into_iter().flatten() {
            let is_last = [self.mark.end.head, self.mark.whole_tail].contains(&Some(seen));
            let is_held = is_last
                || (1..self.mark.end.records()).contains(&seen.seq)
                    && self.ask(settings, known, |_, catalog| catalog.place(seen.seq))?.hash == seen.hash;
            if !is_held {
                return Err(StoreError::RolledBack { witnessed: seen.seq });
            }
        }
        // Only the very file that was last written claims by being read, which a copy never is.
        if self.note.is_some_and(|note| note.vouches_for(self.mark.stamp)) {
            let _ = settings.claim(self.mark.first);
        }
        Ok(())
    }

    pub fn head(&self) -> Option<Head> {
        self.staged.last().map(Record::head).or(self.mark.end.head)
    }

    pub fn staged_bytes(&self) -> u64 {
        self.staged_bytes
    }

    /// Asks the catalog. If it cannot answer, or the log contradicts it, it is rebuilt from the log and asked again.
    pub fn ask<T>(
        &self,
        settings: &Settings,
        known: &mut LogCache,
        question: impl Fn(&Self, &mut Catalog) -> Result<T, Stale>,
    ) -> Result<T, StoreError> {
        if known.mark.is_some()
            && let Ok(answer) = question(self, &mut known.catalog)
        {
            return Ok(answer);
        }
        if known.catalog.table.is_sealed()
            && self.start_again(settings, known, LogCache::reload).is_ok()
            && let Ok(answer) = question(self, &mut known.catalog)
        {
            return Ok(answer);
        }
        self.start_again(settings, known, LogCache::rebuild)?;
        Ok(question(self, &mut known.catalog)?)
    }

    fn start_again(
        &self,
        settings: &Settings,
        known: &mut LogCache,
        from: fn(&mut LogCache, &Opened<'_>) -> Result<Mark, StoreError>,
    ) -> Result<(), StoreError> {
        let mark = from(known, &self.lock.opened(settings))?;
        if mark.end != self.mark.end {
            return Err(StoreError::Disturbed);
        }
        known.keep(mark);
        Ok(file(known, self.mark.end.offset, &self.staged)?)
    }

    /// Reads a record from the log again, and checks that it is the one that was filed.
    pub fn record(&self, catalog: &mut Catalog, seq: u64) -> Result<Record, Stale> {
        if let Some(after) = seq.checked_sub(self.mark.end.records() + 1) {
            return self.staged.get(after as usize).cloned().ok_or(Stale);
        }
        let place = catalog.place(seq)?;
        let mut line = vec![0; place.len.min(crate::MAX_LINE_BYTES as u64) as usize];
        self.lock.file.as_ref().ok_or(Stale)?.read_exact_at(&mut line, place.offset).map_err(|_| Stale)?;
        Record::from_line(&line).ok().filter(|record| record.head() == Head { seq, hash: place.hash }).ok_or(Stale)
    }

    /// Stores a commit's payloads, and shows its records to the writers that follow in this session.
    pub fn stage(&mut self, settings: &Settings, known: &mut LogCache, commit: &Commit) -> Result<(), StoreError> {
        commit.check(self.head())?;
        self.ask(settings, known, |_, _| Ok(()))?;
        commit.payloads.iter().try_for_each(|payload| settings.payloads.put(payload))?;
        // A catalog that fails here is rebuilt, with everything staged, when it is next needed.
        let _ = file(known, self.mark.end.offset + self.staged_bytes, &commit.records);
        self.staged_bytes += commit.records.iter().map(|record| record.line().len() as u64 + 1).sum::<u64>();
        self.staged.extend_from_slice(&commit.records);
        Ok(())
    }

    /// Makes the staged records durable, or leaves the log as it was.
    pub fn finish(&self, settings: &Settings, known: &mut LogCache) -> Result<Mark, StoreError> {
        let Some(last) = self.staged.last() else { return Ok(self.mark) };
        let is_filed = known.mark.take().is_some();
        let failed = || StoreError::writing(&settings.log);
        if Stamp::at(&settings.log).map_err(failed())? != self.mark.stamp {
            return Err(StoreError::Disturbed);
        }
        let log = disk::open_log(&settings.log).map_err(failed())?;
        // Whoever last appended to this very file synced its folder first.
        let is_name_durable = known.last_append == Some(self.mark.stamp)
            || self.note.is_some_and(|note| note.vouches_for(self.mark.stamp));
        let appended = self.append(settings, &log, last.head(), is_name_durable);
        let mark = appended.inspect_err(|_| self.roll_back(settings, &log))?;
        (known.seen, known.last_append) = (mark.end.head, Some(mark.stamp));
        if is_filed {
            known.keep(mark);
        }
        Ok(mark)
    }

    fn append(&self, settings: &Settings, log: &File, head: Head, is_name_durable: bool) -> Result<Mark, StoreError> {
        let failed = || StoreError::writing(&settings.log);
        let lines: String = self.staged.iter().flat_map(|record| [record.line(), "\n"]).collect();
        if !is_name_durable {
            disk::sync_folder(&self.lock.folder).map_err(failed())?;
        }
        disk::append(log, lines.as_bytes()).map_err(failed())?;
        let stamp = Stamp::from(log.metadata().map_err(failed())?);
        let end = Position { offset: self.mark.end.offset + self.staged_bytes, head: Some(head) };
        if Stamp::at(&settings.log).map_err(failed())? != stamp || stamp.size != end.offset {
            return Err(StoreError::Disturbed);
        }
        let first = self.first();
        if self.mark.first.is_none() {
            settings.claim(first)?;
        }
        if let Some(witness) = settings.witness(first) {
            let starts = self.staged.iter().any(|record| record.kind() == EventKind::Started);
            let noted = witness.advance(Note::new(head, (!self.mark.assumed).then_some(stamp)), self.note, starts);
            // Only an effect has to wait for the witness: a revocation must not fail for want of one.
            noted.or_else(|error| if starts { Err(error) } else { Ok(()) })?;
        }
        Ok(Mark { stamp, end, first, ..self.mark })
    }

    /// What cannot be undone is left as a crash would leave it: unacknowledged, and at worst a torn tail.
    fn roll_back(&self, settings: &Settings, log: &File) {
        // Cutting records that the witness could not be made to forget would pass for tampering.
        let note = settings.witness(self.first()).and_then(|witness| witness.read().ok()?);
        if note.map(|note| note.head) != self.head() {
            let _ = disk::truncate(log, self.mark.stamp.size);
        }
    }

    fn first(&self) -> Option<Digest> {
        self.mark.first.or(self.staged.first().map(|record| record.head().hash))
    }
}

/// Files records whose lines will start at `offset`.
fn file(known: &mut LogCache, mut offset: u64, records: &[Record]) -> Result<(), Stale> {
    let filed = records.iter().try_for_each(|record| {
        let len = record.line().len() as u64;
        known.catalog.locate(Place { offset, len, hash: record.head().hash })?;
        offset += len + 1;
        known.catalog.file(&Filing::of(record))
    });
    filed.inspect_err(|_| known.mark = None)
}
