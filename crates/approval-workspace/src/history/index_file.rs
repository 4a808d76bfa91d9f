//! The index's file: a header and then the sketches, each in a slot of 128 bytes that ends with a checksum.

use std::{fs::File, io, os::unix::fs::FileExt};

use super::sketch::{Sketch, WORDS};

const SLOT_BYTES: usize = 8 * (WORDS + 1);
const SLOTS_PER_READ: usize = 512;

/// How far the file goes. It is written last, so what a crash leaves behind it is written over.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Header {
    /// The last record that was read.
    pub head: u64,
    /// Stands for that record and for everything else that the sketches depend on.
    pub basis: u64,
    pub sketches: u64,
}

pub(super) struct IndexFile<'a>(pub &'a File);

impl IndexFile<'_> {
    pub fn header(&self) -> io::Result<Header> {
        let mut slot = [0; SLOT_BYTES];
        self.0.read_exact_at(&mut slot, 0)?;
        let [head, basis, sketches, ..] = decode(&slot, 0)?;
        Ok(Header { head, basis, sketches })
    }

    pub fn set_header(&self, Header { head, basis, sketches }: Header) -> io::Result<()> {
        let mut words = [0; WORDS];
        words[..3].copy_from_slice(&[head, basis, sketches]);
        self.0.write_all_at(&encode(words, 0), 0)
    }

    /// Writes `sketches` from the place `first` on, counting from zero.
    pub fn write(&self, first: u64, sketches: &[Sketch]) -> io::Result<()> {
        let slots = sketches.iter().zip(first + 1..).flat_map(|(sketch, slot)| encode(sketch.to_words(), slot));
        self.0.write_all_at(&slots.collect::<Vec<_>>(), (first + 1) * SLOT_BYTES as u64)
    }

    /// Shows `visit` the first `count` sketches with their places. A damaged one is an error.
    pub fn scan(&self, count: u64, mut visit: impl FnMut(u64, Sketch) -> io::Result<()>) -> io::Result<()> {
        let mut buffer = vec![[0; SLOT_BYTES]; SLOTS_PER_READ];
        for first in (0..count).step_by(SLOTS_PER_READ) {
            let slots = &mut buffer[..(count - first).min(SLOTS_PER_READ as u64) as usize];
            self.0.read_exact_at(slots.as_flattened_mut(), (first + 1) * SLOT_BYTES as u64)?;
            for (slot, place) in slots.iter().zip(first..) {
                visit(place, Sketch::from_words(decode(slot, place + 1)?))?;
            }
        }
        Ok(())
    }
}

fn encode(words: [u64; WORDS], number: u64) -> [u8; SLOT_BYTES] {
    let mut slot = [0; SLOT_BYTES];
    for (bytes, word) in slot.as_chunks_mut().0.iter_mut().zip(words.into_iter().chain([checksum(&words, number)])) {
        *bytes = word.to_le_bytes();
    }
    slot
}

fn decode(slot: &[u8; SLOT_BYTES], number: u64) -> io::Result<[u64; WORDS]> {
    let word = |place: usize| u64::from_le_bytes(slot.as_chunks().0[place]);
    let words = std::array::from_fn(word);
    if checksum(&words, number) == word(WORDS) { Ok(words) } else { Err(io::ErrorKind::InvalidData.into()) }
}

/// The file is never synced, so this has to notice a slot that is blank or out of place, and be as quick as reading it.
fn checksum(words: &[u64; WORDS], number: u64) -> u64 {
    words.iter().fold(!number, |sum, &word| sum.wrapping_add(word))
}
