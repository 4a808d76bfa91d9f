//! What an operator does to a file store: verify it, repair it, index it.

use std::{
    io::{self, Read},
    os::unix::fs::FileExt,
    path::PathBuf,
};

use serde::Serialize;

use super::{
    FileStore, disk,
    session::{Locked, Session},
    stamp::Stamp,
    witness::Note,
};
use crate::{
    Digest, Head, MAX_LINE_BYTES, StoreError, Verdict, VerifyOptions,
    verify::{Position, verify, walk},
};

/// What [`FileStore::repair`] did. On a healthy log it does nothing.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Repair {
    /// The file beside the log that now holds the unfinished line.
    pub set_aside: Option<PathBuf>,
    /// How many bytes it holds.
    pub torn_bytes: u64,
    /// The last line was a whole record, and got the newline that it lacked.
    pub completed_line: bool,
    /// The log was behind its witness, or the witness was damaged, and the log was accepted as it stands.
    pub accepted_head: bool,
    /// The log's last record afterwards.
    pub head: Option<Head>,
}

impl FileStore {
    /// Verifies every line, trusting no cache, and that the log holds the records that the witness and this store saw.
    ///
    /// It sees the log as it stood between two commits. The callbacks must not call the store.
    pub fn verify(&self, mut options: VerifyOptions<'_>) -> Result<Verdict, StoreError> {
        let (seen, lock) = {
            let state = self.settled();
            (state.known.seen, Locked::take(&self.settings)?)
        };
        let (log, failed) = (lock.opened(&self.settings), || StoreError::reading(&self.settings.log));
        let mut first = None;
        let mut start = log.read(0, log.stamp.size.min(MAX_LINE_BYTES as u64 + 5)).map_err(failed())?;
        let note_first = |link: &crate::canonical::Link, _, ()| first = first.or(Some(link.head.hash));
        walk(&mut start, &mut Position::default(), |_| Ok(()), note_first, |_| {}).map_err(failed())?;
        drop(start);
        let note = self.settings.witness(first).map_or(Ok(None), |witness| witness.read())?;
        for head in [note.map(|note| note.head), seen].into_iter().flatten() {
            options = options.known_head(head);
        }
        // Writers only add to a finished log, so they need not wait. A repair would change an unfinished one.
        let mut last = [0];
        if log.file.is_some_and(|file| file.read_exact_at(&mut last, log.stamp.size.saturating_sub(1)).is_ok())
            && last == *b"\n"
        {
            lock.folder.unlock().map_err(failed())?;
        }
        let verdict = log.read(0, log.stamp.size).and_then(|lines| verify(lines, options)).map_err(failed())?;
        drop(lock);
        let known = &mut self.settled().known;
        // So that this store, and the next one, read the log itself and refuse it.
        if verdict.status == crate::Status::Corrupt && known.catalog.table.is_sealed() {
            known.mark = None;
            known.catalog.table.discard_index();
        }
        Ok(verdict)
    }

    /// Moves an unfinished last line to a file beside the log, or finishes it if it is a whole record.
    ///
    /// With `accept_head`, it also takes the log as it stands where the witness disagrees or is damaged. Without, such
    /// a log is refused and left alone, as a corrupt one always is. The caller checks that a human is asking.
    pub fn repair(&self, accept_head: bool) -> Result<Repair, StoreError> {
        self.check_writable()?;
        let known = &mut self.settled().known;
        // Nothing is accepted or vouched for on a cache's word.
        let mut session = Session::open_afresh(&self.settings, known)?;
        let accepted_head = match session.check_not_rolled_back(&self.settings, known) {
            Err(StoreError::RolledBack { .. } | StoreError::WitnessDamaged(_)) if accept_head => true,
            checked => checked.map(|()| false)?,
        };
        let mark = session.mark;
        let mut repair = Repair { accepted_head, head: mark.whole_tail.or(mark.end.head), ..Repair::default() };
        if mark.torn {
            self.mend_tail(&session, &mut repair)?;
        }
        if accepted_head {
            let witness = self.settings.witness(mark.first.or(repair.head.map(|head| head.hash)));
            if let Some((witness, head)) = witness.zip(repair.head) {
                witness.replace(Note::new(head, None))?;
            }
            known.seen = repair.head;
        }
        Ok(repair)
    }

    /// Mends an unfinished last line with nobody asking, if the witness names the last whole record: that line was then
    /// never acknowledged. Any other torn log is refused and left alone.
    #[doc(hidden)]
    pub fn repair_if_witnessed(&self) -> Result<Repair, StoreError> {
        self.check_writable()?;
        let known = &mut self.settled().known;
        let mut session = Session::open_afresh(&self.settings, known)?;
        session.check_not_rolled_back(&self.settings, known)?;
        let mark = session.mark;
        let mut repair = Repair { head: mark.whole_tail.or(mark.end.head), ..Repair::default() };
        if mark.torn {
            let note = self.settings.witness(mark.first).map_or(Ok(None), |witness| witness.read())?;
            if !note.is_some_and(|note| [mark.end.head, mark.whole_tail].contains(&Some(note.head))) {
                return Err(StoreError::TornTail);
            }
            self.mend_tail(&session, &mut repair)?;
        }
        Ok(repair)
    }

    fn mend_tail(&self, session: &Session, repair: &mut Repair) -> Result<(), StoreError> {
        let (path, mark) = (&self.settings.log, session.mark);
        if Stamp::at(path).map_err(StoreError::reading(path))? != mark.stamp {
            return Err(StoreError::Disturbed);
        }
        let log = disk::open_log(path).map_err(StoreError::writing(path))?;
        if mark.whole_tail.is_some() {
            repair.completed_line = true;
            return disk::append(&log, b"\n").map_err(StoreError::writing(path));
        }
        let mut tail = Vec::new();
        let reader = session.lock.opened(&self.settings).read(mark.end.offset, mark.stamp.size);
        reader.and_then(|mut reader| reader.read_to_end(&mut tail)).map_err(StoreError::reading(path))?;
        let aside = path.with_added_extension(format!("torn-{}-{:.12}", mark.end.records() + 1, Digest::of(&tail)));
        disk::install(&aside, &tail).map_err(StoreError::writing(&aside))?;
        (repair.set_aside, repair.torn_bytes) = (Some(aside), tail.len() as u64);
        disk::truncate(&log, mark.end.offset).map_err(StoreError::writing(path))
    }

    /// Verifies the log and writes its index anew. The inner error is the index's own.
    #[doc(hidden)]
    pub fn reindex(&self) -> Result<io::Result<Option<Head>>, StoreError> {
        let known = &mut self.settled().known;
        let mut session = Session::open_afresh(&self.settings, known)?;
        self.admit(&mut session, known)?;
        known.write_mark(session.mark);
        Ok(known.catalog.table.save_all().map(|()| session.head()))
    }
}
