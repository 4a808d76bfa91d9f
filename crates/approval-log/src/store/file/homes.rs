//! Telling a workspace from a copy of it, by noting beside the witnesses where each one's log lives.
//!
//! A log's first home has the witness that is named after record 1. A copy that a human accepts gets another, named
//! after the record of that acceptance, which no other home's log holds.
#![allow(missing_docs)]

use std::{
    ffi::OsString,
    fs::{self, File},
    io::{self, BufRead, BufReader, ErrorKind, Read},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::{
    disk,
    shared_witness::Lock,
    witness::{Note, Witness},
};
use crate::{Digest, Head, MAX_LINE_BYTES, Record, StoreError};

/// Where a workspace keeps its log.
#[derive(Debug, Clone)]
pub struct Home {
    /// An absolute path. With a database the file need not exist, and its folder stands for the workspace.
    pub log: PathBuf,
    /// What tells its database from every other, by whichever address it is reached.
    pub database: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Role {
    /// It has the witness of this name.
    Holder(Digest),
    /// The same, once it has [claimed](Homes::claim) it: it is new, or was moved.
    Claimant(Digest),
    /// The workspace with this log has the witness.
    CopyOf(PathBuf),
}

impl Role {
    pub fn witness(&self) -> Option<Digest> {
        match self {
            Self::Holder(name) | Self::Claimant(name) => Some(*name),
            Self::CopyOf(_) => None,
        }
    }

    pub fn refuse_if_copy(&self) -> Result<(), StoreError> {
        match self {
            Self::CopyOf(original) => Err(StoreError::Copy { original: original.clone() }),
            _ => Ok(()),
        }
    }
}

#[derive(Serialize, Deserialize)]
struct Entry {
    /// The number and hash of the record that names the witness.
    seq: u64,
    witness: Digest,
    /// `None` once another workspace was restored in its place.
    log: Option<OsString>,
    database: Option<String>,
}

/// The homes on this machine of the logs that begin with one record.
pub struct Homes {
    folder: PathBuf,
    first: Digest,
}

impl Homes {
    pub fn new(folder: &Path, first: Digest) -> Self {
        Self { folder: folder.into(), first }
    }

    /// `holds` says whether the log at `home` has a record.
    pub fn role<E: From<StoreError>>(
        &self,
        home: &Home,
        mut holds: impl FnMut(Head) -> Result<bool, E>,
    ) -> Result<Role, E> {
        let entries = self.read()?;
        let newest_first = || entries.iter().rev();
        let by_path = newest_first().find(|entry| entry.log() == Some(home.log.as_path()));
        if let Some(own) = by_path.or_else(|| newest_first().find(|entry| entry.is_at(home))) {
            let is_current = (home.database.is_none() || own.database == home.database) && own.folder_exists();
            return Ok(if is_current { Role::Holder(own.witness) } else { Role::Claimant(own.witness) });
        }
        for entry in newest_first() {
            if entry.seq == 1 || holds(Head { seq: entry.seq, hash: entry.witness })? {
                return Ok(entry.occupied(self.first).map_or(Role::Claimant(entry.witness), Role::CopyOf));
            }
        }
        // Where the log only ever came by a restore, no witness would stop a copy from before that.
        match newest_first().find_map(|entry| entry.occupied(self.first)) {
            Some(restored) if Witness::new(&self.folder, self.first).read()?.is_none() => Ok(Role::CopyOf(restored)),
            _ => Ok(Role::Claimant(self.first)),
        }
    }

    /// The role of a log in a file, as far as that can be told without verifying it.
    pub(super) fn role_of_file(&self, home: &Home) -> Result<Role, StoreError> {
        self.role(home, |head| match head_at(&home.log, head.seq) {
            Err(error) if error.kind() == ErrorKind::InvalidData => Ok(false),
            found => Ok(found.map_err(StoreError::reading(&home.log))? == Some(head)),
        })
    }

    /// Notes that `home` has the witness, unless another came first. Call it once the log has passed that witness.
    pub fn claim(&self, home: &Home, witness: Digest) -> Result<Role, StoreError> {
        let _lock = Lock::for_writing(&self.folder)?;
        let mut entries = self.read()?;
        let (log, database) = (Some(home.log.clone().into()), home.database.clone());
        match entries.iter_mut().find(|entry| entry.witness == witness) {
            Some(entry) => {
                if let Some(original) = entry.occupied(self.first).filter(|_| !entry.is_at(home)) {
                    return Ok(Role::CopyOf(original));
                }
                (entry.log, entry.database) = (log, database.or(entry.database.take()));
            }
            None => entries.insert(0, Entry { seq: 1, witness, log, database }),
        }
        self.write(&entries).map(|()| Role::Holder(witness))
    }

    /// Gives `home` a witness of its own, from the record `accepted` on. The caller checks that a human is asking.
    pub fn add(&self, home: &Home, accepted: Head) -> Result<(), StoreError> {
        let _lock = Lock::for_writing(&self.folder)?;
        let mut entries = self.read()?;
        for replaced in entries.iter_mut().filter(|entry| entry.is_at(home)) {
            (replaced.log, replaced.database) = (None, None);
        }
        let (log, database) = (Some(home.log.clone().into()), home.database.clone());
        entries.push(Entry { seq: accepted.seq, witness: accepted.hash, log, database });
        Witness::new(&self.folder, accepted.hash).replace(Note::new(accepted, None))?;
        self.write(&entries)
    }

    fn read(&self) -> Result<Vec<Entry>, StoreError> {
        let path = self.path();
        let damaged = |_| io::Error::other("it is damaged, so a copy could go unseen; a human can delete it");
        match fs::read(&path) {
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(Vec::new()),
            read => read.and_then(|bytes| serde_json::from_slice(&bytes).map_err(damaged)),
        }
        .map_err(StoreError::reading(&path))
    }

    fn write(&self, entries: &[Entry]) -> Result<(), StoreError> {
        let path = self.path();
        let bytes = serde_json::to_vec(entries).map_err(io::Error::from);
        bytes.and_then(|bytes| disk::install(&path, &bytes)).map_err(StoreError::writing(&path))
    }

    fn path(&self) -> PathBuf {
        self.folder.join(format!("{}.homes", self.first))
    }
}

impl Entry {
    fn log(&self) -> Option<&Path> {
        self.log.as_ref().map(Path::new)
    }

    /// A link or a second mount is no copy, and nor is a replica on the same database.
    fn is_at(&self, home: &Home) -> bool {
        let identity = |log: &Path| {
            let log = log.canonicalize().unwrap_or_else(|_| log.into());
            let folder = disk::folder_of(&log).metadata().ok()?;
            Some((folder.dev(), folder.ino(), log.file_name()?.to_owned()))
        };
        let is_same = |log: &Path| log == home.log || identity(log).is_some_and(|it| Some(it) == identity(&home.log));
        self.log().is_some_and(is_same) || (home.database.is_some() && self.database == home.database)
    }

    fn folder_exists(&self) -> bool {
        self.log().is_some_and(|log| disk::folder_of(log).is_dir())
    }

    /// Its log's path, unless that workspace has certainly gone.
    fn occupied(&self, first: Digest) -> Option<PathBuf> {
        let log = self.log()?;
        let is_there = match self.database {
            Some(_) => self.folder_exists(),
            None => head_at(log, 1).map_or(true, |head| head.is_some_and(|head| head.hash == first)),
        };
        is_there.then(|| log.into())
    }
}

/// The record on one line of a log file.
pub(super) fn head_at(log: &Path, seq: u64) -> io::Result<Option<Head>> {
    match log.metadata() {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => return Ok(None),
        Ok(found) if !found.is_file() => return Ok(None),
        _ => {}
    }
    let (mut lines, mut line) = (BufReader::new(File::open(log)?), Vec::new());
    for _ in 1..seq {
        if lines.skip_until(b'\n')? == 0 {
            return Ok(None);
        }
    }
    if lines.take(MAX_LINE_BYTES as u64 + 5).read_until(b'\n', &mut line)? == 0 {
        return Ok(None);
    }
    let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii_end();
    Record::from_line(line).map(|record| Some(record.head())).map_err(|_| ErrorKind::InvalidData.into())
}
