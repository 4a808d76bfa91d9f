//! Keeps exposures within their limits, in memory or in a folder.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    sync::{Mutex, PoisonError},
};

use serde::{Deserialize, Serialize};

use super::{
    Exposures, Origin,
    reading::{addresses_read, folded, smuggled},
};
use crate::{Code, Digest, Refusal, Timestamp, disk::replace_file};

/// The id of the one entry that stands for all the texts that did not fit.
const OVERFLOW: &str = "overflow";

#[derive(Serialize, Deserialize)]
pub(crate) struct Exposure {
    pub origin: Origin,
    pub site: String,
    pub addresses: BTreeSet<String>,
    /// Folded, or `None` if it did not fit.
    pub text: Option<String>,
}

impl Exposure {
    pub fn new(origin: &Origin, text: &str) -> Self {
        let text = (text.len() <= Exposures::MAX_BYTES).then(|| [text, &smuggled(text)].join("\n"));
        let addresses = text.as_deref().map(addresses_read).unwrap_or_default();
        let text = text.map(|text| folded(text.trim_end()));
        Self { origin: origin.shortened(), site: origin.site(), addresses, text }
    }

    /// The note that stands for a text which is not at hand.
    pub fn unchecked(origin: &Origin) -> Self {
        Self { origin: origin.shortened(), site: String::new(), addresses: BTreeSet::new(), text: None }
    }

    pub fn no_room(origin: &Origin) -> Refusal {
        let message = format!(
            "the text from {origin} does not fit in the 8 MiB and {} texts that are kept, so for 24 hours every \
             outward payload goes to a human; report a page's text rather than its markup",
            Exposures::MAX_TEXTS
        );
        Refusal::new(Code::ExposuresFull, message)
    }
}

pub(super) enum Store {
    Memory(Mutex<BTreeMap<Slot, Vec<u8>>>),
    Folder(PathBuf),
}

/// All that the limits need to know of an entry. It is the file's name, so an `add` opens no other file.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Slot {
    at: Timestamp,
    bytes: usize,
    id: String,
}

impl Store {
    pub fn in_memory() -> Self {
        Self::Memory(Mutex::default())
    }

    pub fn add(&self, exposure: Exposure, now: Timestamp) -> Result<(), Refusal> {
        if let Self::Folder(path) = self {
            approval_log::parts::create_folder(path).map_err(|error| self.unusable(&error))?;
        }
        let origin = exposure.origin.clone();
        let fits = self.locked(|shelf| admit(shelf, exposure, now)).map_err(|error| self.unusable(&error))?;
        if fits { Ok(()) } else { Err(Exposure::no_room(&origin)) }
    }

    /// The exposures that have not aged out, oldest first.
    pub fn live(&self, now: Timestamp) -> Result<Vec<Exposure>, Refusal> {
        if matches!(self, Self::Folder(path) if matches!(path.try_exists(), Ok(false))) {
            return Ok(Vec::new());
        }
        let read = self.locked(|shelf| swept(shelf, now)?.iter().map(|slot| shelf.read(slot)).collect());
        read.map_err(|error| self.unusable(&error))
    }

    fn locked<T>(&self, work: impl FnOnce(&mut dyn Shelf) -> io::Result<T>) -> io::Result<T> {
        match self {
            Self::Memory(entries) => work(&mut *entries.lock().unwrap_or_else(PoisonError::into_inner)),
            Self::Folder(path) => {
                let folder = File::open(path)?;
                folder.lock()?;
                work(&mut path.as_path())
            }
        }
    }

    fn unusable(&self, error: &io::Error) -> Refusal {
        Refusal::new(Code::Io, format!("the exposures in {self:?} cannot be used: {error}"))
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Memory(_) => f.write_str("memory"),
            Self::Folder(path) => path.fmt(f),
        }
    }
}

/// Stores the exposure, or the note that it did not fit, and says whether it did.
fn admit(shelf: &mut dyn Shelf, exposure: Exposure, now: Timestamp) -> io::Result<bool> {
    let slots = swept(shelf, now)?;
    let mut entry = serde_json::to_vec(&exposure)?;
    let mut id = Digest::of(&entry).to_string();
    let others = || slots.iter().filter(|slot| slot.id != id && slot.id != OVERFLOW);
    let fits = exposure.text.is_some()
        && others().count() < Exposures::MAX_TEXTS
        && others().map(|slot| slot.bytes).fold(entry.len(), usize::saturating_add) <= Exposures::MAX_BYTES;
    if !fits {
        entry = serde_json::to_vec(&Exposure::unchecked(&exposure.origin))?;
        id = OVERFLOW.into();
    }
    let earlier: Vec<_> = slots.iter().filter(|slot| slot.id == id).collect();
    if earlier.iter().all(|slot| slot.at < now) {
        shelf.write(Slot { at: now, bytes: entry.len(), id }, entry)?;
        earlier.into_iter().try_for_each(|slot| shelf.discard(slot))?;
    }
    Ok(fits)
}

fn swept(shelf: &mut dyn Shelf, now: Timestamp) -> io::Result<Vec<Slot>> {
    let (live, aged): (Vec<_>, _) = shelf.list()?.into_iter().partition(|slot| now.since(slot.at) < Exposures::MAX_AGE);
    aged.iter().try_for_each(|slot| shelf.discard(slot))?;
    Ok(live)
}

trait Shelf {
    /// In order.
    fn list(&self) -> io::Result<Vec<Slot>>;
    fn read(&self, slot: &Slot) -> io::Result<Exposure>;
    fn write(&mut self, slot: Slot, entry: Vec<u8>) -> io::Result<()>;
    fn discard(&mut self, slot: &Slot) -> io::Result<()>;
}

impl Shelf for BTreeMap<Slot, Vec<u8>> {
    fn list(&self) -> io::Result<Vec<Slot>> {
        Ok(self.keys().cloned().collect())
    }

    fn read(&self, slot: &Slot) -> io::Result<Exposure> {
        Ok(serde_json::from_slice(self.get(slot).ok_or(io::ErrorKind::NotFound)?)?)
    }

    fn write(&mut self, slot: Slot, entry: Vec<u8>) -> io::Result<()> {
        self.insert(slot, entry);
        Ok(())
    }

    fn discard(&mut self, slot: &Slot) -> io::Result<()> {
        self.remove(slot);
        Ok(())
    }
}

impl Shelf for &Path {
    fn list(&self) -> io::Result<Vec<Slot>> {
        let mut slots = Vec::new();
        for file in fs::read_dir(self)? {
            slots.extend(file?.file_name().to_str().and_then(Slot::from_file_name));
        }
        slots.sort();
        Ok(slots)
    }

    fn read(&self, slot: &Slot) -> io::Result<Exposure> {
        let name = slot.file_name();
        let damaged = |_| io::Error::other(format!("{name} is damaged; delete it, and report its text again"));
        serde_json::from_slice(&fs::read(self.join(&name))?).map_err(damaged)
    }

    fn write(&mut self, slot: Slot, entry: Vec<u8>) -> io::Result<()> {
        replace_file(&self.join(slot.file_name()), &entry)
    }

    fn discard(&mut self, slot: &Slot) -> io::Result<()> {
        fs::remove_file(self.join(slot.file_name()))
    }
}

impl Slot {
    fn file_name(&self) -> String {
        format!("{}_{}_{}.json", self.at.millis(), self.bytes, self.id)
    }

    fn from_file_name(name: &str) -> Option<Self> {
        let mut parts = name.strip_suffix(".json")?.splitn(3, '_');
        let at = Timestamp::from_millis(parts.next()?.parse().ok()?);
        Some(Self { at, bytes: parts.next()?.parse().ok()?, id: parts.next()?.into() })
    }
}
