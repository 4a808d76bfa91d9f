//! Keys and values under a tree of checksums.
//!
//! A checksum in each row would not notice a row that is missing, or an old row beside a new one. Here every node
//! holds its children's checksums, so each answer, "no such key" included, is tied to the one root that was last saved.
//!
//! A checksum is an HMAC of the node and its number. Under a secret key, nobody else can make a root or a node.

use std::{
    collections::{BTreeSet, HashMap},
    io,
};

use hmac::{Hmac, Mac};
use sha2::Sha256;

use crate::rows::Rows;

/// Node `n` has the children `64n + 1` to `64n + 64`. The third level below the root is the buckets of values.
const FANOUT: u32 = 64;
const ROOT: u32 = 0;
const FIRST_BUCKET: u32 = 1 + FANOUT + FANOUT * FANOUT;
const BUCKET_BITS: u32 = 18;

pub(crate) type Key = Hmac<Sha256>;
type Checksum = [u8; 16];
/// Stands for a node with nothing in it, which needs no row.
const EMPTY: Checksum = [0; 16];

pub(crate) struct Tree {
    rows: Rows,
    key: Key,
    /// The nodes above the buckets that have been checked.
    branches: HashMap<u32, Vec<u8>>,
}

impl Tree {
    pub fn empty(rows: Rows, key: Key) -> Self {
        Self { rows, key, branches: HashMap::from([(ROOT, Vec::new())]) }
    }

    /// The root's row starts with its own checksum.
    pub fn open(rows: Rows, key: Key) -> io::Result<Self> {
        let row = rows.get(ROOT)?;
        let (_, root) =
            row.split_first_chunk().filter(|(sum, root)| **sum == checksum(&key, ROOT, root)).ok_or_else(damaged)?;
        Ok(Self { rows, key, branches: HashMap::from([(ROOT, root.to_vec())]) })
    }

    pub fn get(&mut self, key: u128) -> io::Result<Vec<u8>> {
        let bucket = self.read(bucket_of(key))?;
        Ok(entries(&bucket).find(|entry| entry.0 == key).map(|entry| entry.1.to_vec()).unwrap_or_default())
    }

    /// Sets these values, and removes those that are empty.
    pub fn write(&mut self, values: &[(u128, &[u8])]) -> io::Result<()> {
        let mut sorted: Vec<_> = values.iter().map(|entry| (bucket_of(entry.0), entry)).collect();
        sorted.sort_unstable_by_key(|&(bucket, _)| bucket);
        let (mut changed, mut bucket) = (BTreeSet::new(), Vec::new());
        self.rows.run("BEGIN")?;
        for group in sorted.chunk_by(|left, right| left.0 == right.0) {
            let (id, new) = (group[0].0, group.iter().map(|&(_, &entry)| entry));
            let old = self.read(id)?;
            let kept = entries(&old).filter(|entry| new.clone().all(|(key, _)| key != entry.0));
            bucket.clear();
            for (key, value) in kept.chain(new.clone()).filter(|(_, value)| !value.is_empty()) {
                bucket.extend(key.to_le_bytes());
                bucket.extend(u32::try_from(value.len()).map_err(io::Error::other)?.to_le_bytes());
                bucket.extend(value);
            }
            changed.insert(self.put(id, &bucket)?);
        }
        // Children have higher numbers than their parents, so each branch is written once.
        while let Some(id) = changed.pop_last().filter(|&id| id != ROOT) {
            let branch = self.branch(id)?.clone();
            changed.insert(self.put(id, &branch)?);
        }
        let root = self.branch(ROOT)?.clone();
        let row = [&checksum(&self.key, ROOT, &root)[..], &root].concat();
        self.rows.put(ROOT, &row)?;
        self.rows.run("COMMIT")
    }

    fn read(&mut self, id: u32) -> io::Result<Vec<u8>> {
        let expected = *self.slot(id)?;
        if expected == EMPTY {
            return Ok(Vec::new());
        }
        Some(self.rows.get(id)?).filter(|node| checksum(&self.key, id, node) == expected).ok_or_else(damaged)
    }

    /// Returns the parent, which is now changed.
    fn put(&mut self, id: u32, node: &[u8]) -> io::Result<u32> {
        self.rows.put(id, node)?;
        *self.slot(id)? = checksum(&self.key, id, node);
        Ok(parent_of(id))
    }

    /// Where a node's parent keeps its checksum.
    fn slot(&mut self, id: u32) -> io::Result<&mut Checksum> {
        let parent = self.branch(parent_of(id))?;
        parent.resize(FANOUT as usize * size_of::<Checksum>(), 0);
        Ok(&mut parent.as_chunks_mut().0[((id - 1) % FANOUT) as usize])
    }

    fn branch(&mut self, id: u32) -> io::Result<&mut Vec<u8>> {
        let fetched = if self.branches.contains_key(&id) { Vec::new() } else { self.read(id)? };
        Ok(self.branches.entry(id).or_insert(fetched))
    }
}

/// A bucket is a run of a key, a length and a value.
fn entries(mut bucket: &[u8]) -> impl Iterator<Item = (u128, &[u8])> {
    std::iter::from_fn(move || {
        let (key, rest) = bucket.split_first_chunk()?;
        let (len, rest) = rest.split_first_chunk()?;
        let value;
        (value, bucket) = rest.split_at_checked(u32::from_le_bytes(*len) as usize)?;
        Some((u128::from_le_bytes(*key), value))
    })
}

/// Multiplying scatters keys that count up from one another.
fn bucket_of(key: u128) -> u32 {
    const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
    let mixed = ((key >> 64) as u64).reverse_bits().wrapping_add(key as u64).wrapping_mul(GOLDEN_RATIO);
    FIRST_BUCKET + (mixed >> (64 - BUCKET_BITS)) as u32
}

fn parent_of(id: u32) -> u32 {
    (id - 1) / FANOUT
}

fn checksum(key: &Key, id: u32, node: &[u8]) -> Checksum {
    key.clone().chain_update(id.to_le_bytes()).chain_update(node).finalize().into_bytes().as_chunks().0[0]
}

fn damaged() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "a row does not match its checksum")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_that_share_a_bucket_change_apart() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("index.sqlite");
        let keys: Vec<_> = (0..).filter(|&key| bucket_of(key) == bucket_of(0)).take(4).collect();
        let mut tree = Tree::empty(Rows::create(&path).unwrap(), crate::key(None));
        tree.write(&[(keys[0], b"kept"), (keys[1], b"old"), (keys[2], b"removed")]).unwrap();
        tree.write(&[(keys[1], b"new"), (keys[2], b"")]).unwrap();
        let mut tree = Tree::open(Rows::open(&path).unwrap(), crate::key(None)).unwrap();
        let values: Vec<_> = keys.iter().map(|&key| tree.get(key).unwrap()).collect();
        assert_eq!(values, [&b"kept"[..], b"new", b"", b""]);
    }
}
