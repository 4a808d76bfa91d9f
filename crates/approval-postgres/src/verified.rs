//! What a verifying store knows for itself: every record's hash, and a catalog built from the chain.

use std::collections::HashMap;

use approval_log::{Digest, Head, Record, parts::Catalog};

use crate::{
    failure::{Failure, corrupt, missing},
    lines::{self, Line, PAGE},
    link::Link,
};

const CACHE_BYTES: usize = 16 << 20;

#[derive(Default)]
pub(crate) struct VerifiedChain {
    pub catalog: Catalog,
    hashes: Vec<Digest>,
    cache: HashMap<u64, Record>,
    cached_bytes: usize,
}

impl VerifiedChain {
    pub fn len(&self) -> u64 {
        self.hashes.len() as u64
    }

    pub fn head(&self) -> Option<Head> {
        self.hashes.last().map(|&hash| Head { seq: self.len(), hash })
    }

    pub fn holds(&self, head: Head) -> bool {
        head.seq.checked_sub(1).and_then(|at| self.hashes.get(at as usize)) == Some(&head.hash)
    }

    /// Follows the chain up to the record `last`, beginning with the lines that are already at hand.
    pub fn follow(&mut self, link: &mut Link, at_hand: &[Line], last: u64) -> Result<(), Failure> {
        self.take(at_hand)?;
        while self.len() < last {
            if self.take(&lines::page(link, self.len(), last, PAGE)?)? == 0 {
                return Err(missing(self.len() + 1));
            }
        }
        Ok(())
    }

    fn take(&mut self, lines: &[Line]) -> Result<u64, Failure> {
        let had = self.len();
        lines.iter().filter(|line| line.seq > had).try_for_each(|line| self.push(&line.record()?))?;
        Ok(self.len() - had)
    }

    pub fn push(&mut self, record: &Record) -> Result<(), Failure> {
        lines::follows(self.head(), record)?;
        self.catalog.file(record)?;
        self.hashes.push(record.head().hash);
        self.keep(record);
        Ok(())
    }

    /// The records with these numbers, each the very one that the chain held.
    pub fn records(&mut self, link: &mut Link, seqs: &[u64]) -> Result<Vec<Record>, Failure> {
        let cached: Vec<_> = seqs.iter().map(|seq| self.cache.get(seq).cloned()).collect();
        let absent: Vec<_> = seqs.iter().copied().filter(|seq| !self.cache.contains_key(seq)).collect();
        let fetched = lines::records(link, &absent)?;
        for record in &fetched {
            if !self.holds(record.head()) {
                return Err(corrupt(record.seq(), "hash-mismatch", "the record was replaced after it was verified"));
            }
            self.keep(record);
        }
        let mut fetched = fetched.into_iter();
        Ok(cached.into_iter().filter_map(|record| record.or_else(|| fetched.next())).collect())
    }

    fn keep(&mut self, record: &Record) {
        if self.cached_bytes > CACHE_BYTES {
            self.cache.clear();
            self.cached_bytes = 0;
        }
        self.cached_bytes += record.line().len();
        self.cache.insert(record.seq(), record.clone());
    }
}
