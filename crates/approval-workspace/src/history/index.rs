//! Where the matches of a filter may be. The index follows the log, and if it fails the search reads the log instead.

use std::{
    collections::HashSet,
    fs::{self, File},
    io,
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    sync::{Mutex, PoisonError},
};

use approval_core::{
    Digest, Gate, Refusal, Standing,
    log::{Event, EventKind, Ledger, Record, StoreError, Topic, parts::create_folder},
};

use super::{
    Filter,
    index_file::{Header, IndexFile},
    sketch::{Sketch, Wanted, fingerprint, hash},
    spans,
};
use crate::io_refusal;

/// Raise it when a sketch of the same action would come out differently.
const LAYOUT: u32 = 2;
/// How many pruned payloads one pass over the file removes.
const PRUNED_PER_PASS: usize = 16 << 10;

pub(super) struct Index {
    folder: PathBuf,
    place: Place,
}

enum Place {
    /// Processes take turns by locking it.
    Kept(PathBuf),
    Unnamed(Mutex<Option<File>>),
}

pub(super) struct Candidates {
    /// The last record that they account for.
    pub head: u64,
    /// Oldest first.
    pub positions: Vec<u64>,
    pub lacks_payloads: bool,
}

enum Fault {
    Log(Refusal),
    File(io::Error),
}

impl Index {
    pub fn kept(state: &Path, log: &Path) -> Self {
        let name = format!("{}.search", Digest::of(log.as_os_str().as_encoded_bytes()));
        Self { folder: state.into(), place: Place::Kept(state.join(name)) }
    }

    pub fn unnamed(state: &Path) -> Self {
        Self { folder: state.into(), place: Place::Unnamed(Mutex::default()) }
    }

    /// `None` if there can be no index.
    pub fn candidates(&self, gate: &Gate, filter: &Filter) -> Result<Option<Candidates>, Refusal> {
        let search = |file: &IndexFile| Ok(candidates(file, catch_up(file, gate)?, filter)?);
        let found = self.with_file(|file| match search(file) {
            Err(Fault::File(_)) => file.0.set_len(0).map_err(Fault::File).and_then(|()| search(file)),
            found => found,
        });
        match found {
            Ok(found) => Ok(Some(found)),
            Err(Fault::Log(refusal)) => Err(refusal),
            Err(Fault::File(error)) => {
                tracing::warn!("searching without an index, as {} takes none: {error}", self.folder.display());
                Ok(None)
            }
        }
    }

    /// It builds no index, and discards one that it cannot bring up to date.
    pub fn update(&self, gate: &Gate) -> Result<(), Refusal> {
        let exists = match &self.place {
            Place::Kept(path) => path.exists(),
            Place::Unnamed(file) => file.lock().unwrap_or_else(PoisonError::into_inner).is_some(),
        };
        if exists && self.with_file(|file| catch_up(file, gate)).is_err() { self.discard() } else { Ok(()) }
    }

    pub fn discard(&self) -> Result<(), Refusal> {
        match &self.place {
            Place::Kept(path) if path.exists() => fs::remove_file(path).map_err(io_refusal("delete", path))?,
            Place::Kept(_) => {}
            Place::Unnamed(file) => *file.lock().unwrap_or_else(PoisonError::into_inner) = None,
        }
        Ok(())
    }

    fn with_file<T>(&self, work: impl FnOnce(&IndexFile) -> Result<T, Fault>) -> Result<T, Fault> {
        create_folder(&self.folder)?;
        match &self.place {
            Place::Kept(path) => {
                let file =
                    File::options().read(true).write(true).create(true).truncate(false).mode(0o600).open(path)?;
                file.lock()?;
                work(&IndexFile(&file))
            }
            Place::Unnamed(file) => {
                let mut held = file.lock().unwrap_or_else(PoisonError::into_inner);
                let file = held.take().map_or_else(|| tempfile::tempfile_in(&self.folder), Ok)?;
                work(&IndexFile(held.insert(file)))
            }
        }
    }
}

fn candidates(file: &IndexFile, header: Header, filter: &Filter) -> io::Result<Candidates> {
    let wanted = Wanted::by(filter);
    let mut found = Candidates { head: header.head, positions: Vec::new(), lacks_payloads: false };
    file.scan(header.sketches, |_, sketch| {
        if wanted.may_admit(&sketch) {
            found.lacks_payloads |= sketch.payload == 0 && !filter.words.is_empty();
            if wanted.may_be_in(&sketch) {
                found.positions.push(sketch.position);
            }
        }
        Ok(())
    })?;
    Ok(found)
}

/// Adds a sketch of each action that has a new record. An older sketch of it stays, and leads to no row.
fn catch_up(file: &IndexFile, gate: &Gate) -> Result<Header, Fault> {
    let standing = gate.standing()?;
    let head = standing.head.map_or(0, |head| head.seq);
    let known = match file.header() {
        Ok(known) if known.head <= head && known.basis == basis(gate, &standing, known.head)? => known,
        _ => file.0.set_len(0).map(|()| Header::default())?,
    };
    if known.head == head {
        return Ok(known);
    }
    let mut header = Header { head, basis: basis(gate, &standing, head)?, ..known };
    for (after, count) in spans(known.head, head) {
        let mut sketches = Vec::new();
        for past in gate.past_actions(after, count, head)? {
            sketches.push(Sketch::of(&past, gate.content(standing.last_attested.as_deref(), &past.action)?.as_ref()));
        }
        file.write(header.sketches, &sketches)?;
        header.sketches += sketches.len() as u64;
    }
    forget_pruned(file, gate, known.head, header)?;
    file.set_header(header)?;
    Ok(header)
}

/// Protection changes which records count, and a plug-in's program what its facts are.
fn basis(gate: &Gate, standing: &Standing, head: u64) -> Result<u64, Refusal> {
    let record = gate.records(head.saturating_sub(1), 1)?.pop().map(|record| record.head().hash);
    let pins = standing.last_attested.iter().flat_map(|policy| policy.plugins()).map(|pin| (&pin.name, pin.sha256));
    let (key, has_policy) = (standing.public_key.map(|key| key.to_string()), standing.last_attested.is_some());
    Ok(hash((LAYOUT, env!("CARGO_PKG_VERSION"), record, key, has_policy, pins.collect::<Vec<_>>())))
}

/// Blanks the sketches of the payloads that were pruned after the record `after`.
fn forget_pruned(file: &IndexFile, gate: &Gate, after: u64, header: Header) -> Result<(), Fault> {
    let (mut before, mut gone) = (header.head + 1, HashSet::new());
    while before > after {
        let mut next = Ok(0);
        gate.store().read(&mut |ledger| next = note_pruned(ledger, after, before, &mut gone)).map_err(Refusal::from)?;
        before = next.map_err(Refusal::from)?;
        if gone.len() >= PRUNED_PER_PASS || (before <= after && !gone.is_empty()) {
            file.scan(header.sketches, |place, sketch| match gone.contains(&sketch.payload) {
                true => file.write(place, &[sketch.without_payload()]),
                false => Ok(()),
            })?;
            gone.clear();
        }
    }
    Ok(())
}

/// Reads some of the prunings between two records, and returns the number below which there may be more.
fn note_pruned(ledger: &dyn Ledger, after: u64, before: u64, gone: &mut HashSet<u64>) -> Result<u64, StoreError> {
    let records = ledger.find(&Topic::Kind(EventKind::PayloadPruned), before, 64)?;
    for record in records.iter().filter(|record| record.seq() > after) {
        // Anybody can write such a record, so the payload must really be gone.
        if let Event::PayloadPruned(pruned) = record.event() {
            gone.extend(pruned.payload_hash.filter(|hash| matches!(ledger.payload(hash), Ok(None))).map(fingerprint));
        }
    }
    Ok(records.last().map_or(0, Record::seq))
}

impl From<Refusal> for Fault {
    fn from(refusal: Refusal) -> Self {
        Self::Log(refusal)
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        Self::File(error)
    }
}
