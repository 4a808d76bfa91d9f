//! The keys, values and lists that a catalog is made of, in memory or on top of an index.

use std::collections::{HashMap, HashSet, hash_map::Entry};

use crate::Digest;

/// How many items of a list share one value.
const CHUNK: u64 = 64;
/// How many values a reader keeps of an index, so that going through a whole log does not load all of it.
const MAX_CACHED: usize = 1 << 12;

/// Names a value: half of a SHA-256 hash, plus a small number for the values that belong with it.
pub(crate) type Key = u128;

pub(crate) fn key(name: &str) -> Key {
    Key::from_le_bytes(Digest::of(name).as_bytes().as_chunks().0[0])
}

/// A cache cannot vouch for its answer, so the log must be read again.
#[doc(hidden)]
#[derive(Debug, Clone, Copy)]
pub struct Stale;

/// Keeps a file store's catalog between processes. Only `approval-index` implements it; it is not a stable API.
///
/// An index answers exactly what was last saved, absence included, or fails. Every call is made under the log's lock.
#[doc(hidden)]
pub trait Index: Send {
    /// Starts again from what is on disk.
    fn open(&mut self) -> Result<(), Stale>;

    /// The value of `key`, empty if it has none.
    fn get(&mut self, key: u128) -> Result<Vec<u8>, Stale>;

    /// Changes these values. An empty one is removed.
    fn update(&mut self, values: &[(u128, &[u8])]) -> Result<(), Stale>;

    /// Starts a new index with these values, and leaves it open.
    fn replace(&mut self, values: &[(u128, &[u8])]) -> std::io::Result<()>;

    /// Deletes the index.
    fn discard(&mut self);

    /// Whether nobody without a secret key can have written it. Such an index is saved only now and then.
    fn is_sealed(&self) -> bool {
        false
    }
}

#[derive(Default)]
pub(crate) struct Table {
    values: HashMap<Key, Vec<u8>>,
    index: Option<Box<dyn Index>>,
    /// Present while `values` is only a cache of the index: the keys changed since the last save.
    unsaved: Option<HashSet<Key>>,
}

impl Table {
    pub fn attach(&mut self, index: Box<dyn Index>) {
        self.index = Some(index);
    }

    pub fn has_index(&self) -> bool {
        self.index.is_some()
    }

    pub fn is_sealed(&self) -> bool {
        self.index.as_ref().is_some_and(|index| index.is_sealed())
    }

    pub fn is_all_in_memory(&self) -> bool {
        self.unsaved.is_none()
    }

    pub fn discard_index(&mut self) {
        self.index.iter_mut().for_each(|index| index.discard());
    }

    pub fn clear(&mut self) {
        self.values = HashMap::new();
        self.unsaved = None;
    }

    /// Replaces the contents with the index's.
    pub fn load(&mut self) -> Result<(), Stale> {
        self.values = HashMap::new();
        self.unsaved = Some(HashSet::new());
        self.index.as_mut().ok_or(Stale)?.open()
    }

    /// Brings the index up to date. `Stale` means that the contents are lost.
    pub fn save(&mut self) -> Result<(), Stale> {
        let Some(index) = &mut self.index else { return Ok(()) };
        let Some(unsaved) = &self.unsaved else {
            // Everything is in memory, so an index that cannot be written is merely given up.
            if self.save_all().is_err() {
                self.index = None;
            }
            return Ok(());
        };
        let changed = self.values.iter().filter(|(key, _)| unsaved.contains(key));
        let changed: Vec<_> = changed.map(|(key, value)| (*key, value.as_slice())).collect();
        index.update(&changed).inspect_err(|_| index.discard())?;
        (self.values, self.unsaved) = (HashMap::new(), Some(HashSet::new()));
        Ok(())
    }

    /// Writes a new index from contents that are all in memory.
    pub fn save_all(&mut self) -> std::io::Result<()> {
        let Some(index) = &mut self.index else { return Ok(()) };
        let values: Vec<_> = self.values.iter().map(|(key, value)| (*key, value.as_slice())).collect();
        index.replace(&values).inspect_err(|_| index.discard())?;
        (self.values, self.unsaved) = (HashMap::new(), Some(HashSet::new()));
        Ok(())
    }

    pub fn get(&mut self, key: Key) -> Result<&[u8], Stale> {
        if self.unsaved.is_none() {
            return Ok(self.values.get(&key).map_or(&[], Vec::as_slice));
        }
        if let Some(unsaved) =
            self.unsaved.as_ref().filter(|unsaved| self.values.len() >= MAX_CACHED + 2 * unsaved.len())
        {
            self.values.retain(|key, _| unsaved.contains(key));
        }
        Ok(self.fetch(key)?)
    }

    pub fn edit(&mut self, key: Key) -> Result<&mut Vec<u8>, Stale> {
        if let Some(unsaved) = &mut self.unsaved {
            unsaved.insert(key);
        }
        self.fetch(key)
    }

    pub fn set(&mut self, key: Key, value: Vec<u8>) {
        if let Some(unsaved) = &mut self.unsaved {
            unsaved.insert(key);
        }
        self.values.insert(key, value);
    }

    pub fn remove(&mut self, key: Key) -> Result<Vec<u8>, Stale> {
        if self.unsaved.is_none() {
            return Ok(self.values.remove(&key).unwrap_or_default());
        }
        if self.get(key)?.is_empty() { Ok(Vec::new()) } else { self.edit(key).map(std::mem::take) }
    }

    fn fetch(&mut self, key: Key) -> Result<&mut Vec<u8>, Stale> {
        Ok(match (self.values.entry(key), &mut self.index) {
            (Entry::Vacant(slot), Some(index)) if self.unsaved.is_some() => slot.insert(index.get(key)?),
            (entry, _) => entry.or_default(),
        })
    }
}

/// A growing list of `N`-byte items. Its key holds its length and newest items; the keys above hold the older chunks.
#[derive(Clone, Copy)]
pub(crate) struct List<const N: usize>(pub Key);

impl<const N: usize> List<N> {
    pub fn len(self, table: &mut Table) -> Result<u64, Stale> {
        Ok(table.get(self.0)?.first_chunk().map_or(0, |len| u64::from_le_bytes(*len)))
    }

    pub fn get(self, table: &mut Table, at: u64) -> Result<[u8; N], Stale> {
        let items = if at / CHUNK == self.len(table)? / CHUNK {
            table.get(self.0)?.get(8..).ok_or(Stale)?
        } else {
            table.get(self.chunk(at))?
        };
        items.as_chunks().0.get((at % CHUNK) as usize).copied().ok_or(Stale)
    }

    pub fn push(self, table: &mut Table, item: [u8; N]) -> Result<(), Stale> {
        let newest = table.edit(self.0)?;
        if newest.is_empty() {
            newest.reserve_exact(8 + N);
            newest.extend([0; 8]);
        }
        let len = newest.first_chunk_mut().ok_or(Stale)?;
        let at = u64::from_le_bytes(*len);
        *len = (at + 1).to_le_bytes();
        newest.extend(item);
        if (at + 1) % CHUNK == 0 {
            let full = newest.split_off(8);
            table.set(self.chunk(at), full);
        }
        Ok(())
    }

    fn chunk(self, at: u64) -> Key {
        self.0.wrapping_add(Key::from(at / CHUNK) + 1)
    }
}

/// Takes the next field off a value.
pub(crate) fn field<const N: usize>(bytes: &mut &[u8]) -> Result<[u8; N], Stale> {
    let (first, rest) = bytes.split_first_chunk().ok_or(Stale)?;
    *bytes = rest;
    Ok(*first)
}

/// Joins fields whose lengths add up to `N`.
pub(crate) fn pack<const N: usize>(fields: &[&[u8]]) -> [u8; N] {
    let (mut packed, mut at) = ([0; N], 0);
    for field in fields {
        packed[at..at + field.len()].copy_from_slice(field);
        at += field.len();
    }
    packed
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each value is its own key.
    struct Echo;

    impl Index for Echo {
        fn open(&mut self) -> Result<(), Stale> {
            Ok(())
        }

        fn get(&mut self, key: u128) -> Result<Vec<u8>, Stale> {
            Ok(key.to_le_bytes().into())
        }

        fn update(&mut self, _: &[(u128, &[u8])]) -> Result<(), Stale> {
            Err(Stale)
        }

        fn replace(&mut self, _: &[(u128, &[u8])]) -> std::io::Result<()> {
            Err(std::io::ErrorKind::Unsupported.into())
        }

        fn discard(&mut self) {}
    }

    #[test]
    fn reading_keeps_a_bounded_part_of_the_index_and_every_unsaved_change() {
        let mut table = Table::default();
        table.attach(Box::new(Echo));
        table.load().unwrap();
        let read_many = |table: &mut Table| {
            (1..3 * MAX_CACHED as u128).for_each(|key| assert_eq!(table.get(key).unwrap(), key.to_le_bytes()))
        };
        read_many(&mut table);
        assert!(table.values.len() <= MAX_CACHED);
        table.set(0, b"changed".into());
        read_many(&mut table);
        assert_eq!(table.get(0).unwrap(), b"changed");
    }
}
