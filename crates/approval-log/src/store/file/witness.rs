//! The head witness: a note of the log's latest record, kept outside the workspace.
//!
//! The file holds one line twice, each with a checksum, and is overwritten in place. A write that is cut, or damage
//! in one place, leaves a line that is at least as new as the last acknowledged note.

use std::{
    fs::File,
    io::{self, ErrorKind, Read},
    path::{Path, PathBuf},
};

use super::{disk, stamp::Stamp};
use crate::{Digest, Head, StoreError};

/// The number in 20 digits, then the hash, the stamp and the checksum, each after a space, and a newline.
const LINE_BYTES: usize = 20 + 3 * 65 + 1;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Note {
    pub head: Head,
    stamp: Digest,
}

impl Note {
    /// `verified` is the log's stamp, if its writer knows that the whole file verifies.
    pub fn new(head: Head, verified: Option<Stamp>) -> Self {
        Self { head, stamp: verified.map_or(Digest::from([0; 32]), |stamp| Digest::of(stamp.to_bytes())) }
    }

    /// Whether the last writer left the log exactly so, verified.
    pub fn vouches_for(self, stamp: Stamp) -> bool {
        self == Self::new(self.head, Some(stamp))
    }

    fn line(self) -> String {
        let text = format!("{:020} {} {}", self.head.seq, self.head.hash, self.stamp);
        format!("{text} {}\n", Digest::of(&text))
    }

    fn parse(line: &[u8]) -> Option<Self> {
        let (text, checksum) = str::from_utf8(line).ok()?.strip_suffix('\n')?.rsplit_once(' ')?;
        let mut words = text.split(' ');
        let head = Head { seq: words.next()?.parse().ok()?, hash: words.next()?.parse().ok()? };
        let stamp = words.next()?.parse().ok()?;
        (checksum.parse() == Ok(Digest::of(text))).then_some(Self { head, stamp })
    }
}

pub(super) struct Witness(PathBuf);

impl Witness {
    /// `name` is the hash of the log's first record, or of the one that made a copy a workspace of its own.
    pub fn new(folder: &Path, name: Digest) -> Self {
        Self(folder.join(format!("{name}.head")))
    }

    pub fn read(&self) -> Result<Option<Note>, StoreError> {
        let mut bytes = Vec::with_capacity(2 * LINE_BYTES);
        match File::open(&self.0).and_then(|file| file.take(2 * LINE_BYTES as u64).read_to_end(&mut bytes)) {
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => return Ok(None),
            read => read.map_err(StoreError::reading(&self.0))?,
        };
        let newest = bytes.chunks(LINE_BYTES).filter_map(Note::parse).max_by_key(|note| note.head.seq);
        newest.map(Some).ok_or_else(|| StoreError::WitnessDamaged(self.0.clone()))
    }

    /// Notes a new head in place of `previous`, which is put back if that fails.
    pub fn advance(&self, note: Note, previous: Option<Note>, durably: bool) -> Result<(), StoreError> {
        let Some(previous) = previous else {
            return self.replace(note).inspect_err(|_| drop(disk::remove(&self.0)));
        };
        let noted = self.overwrite(note, durably).inspect_err(|_| drop(self.overwrite(previous, durably)));
        noted.map_err(StoreError::writing(&self.0))
    }

    /// Writes the file anew, durably.
    pub fn replace(&self, note: Note) -> Result<(), StoreError> {
        disk::install(&self.0, note.line().repeat(2).as_bytes()).map_err(StoreError::writing(&self.0))
    }

    fn overwrite(&self, note: Note, durably: bool) -> io::Result<()> {
        disk::overwrite(&self.0, note.line().repeat(2).as_bytes(), durably)
    }
}
