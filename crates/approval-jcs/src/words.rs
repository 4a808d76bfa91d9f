//! Searching text eight bytes at a time.

/// A word with `byte` in every position.
pub(crate) const fn each(byte: u8) -> u64 {
    u64::from_le_bytes([byte; 8])
}

/// How many bytes come before the first one in which `mark` leaves a bit set.
///
/// `mark` gets little-endian words, so a carry may disturb the bytes after that one. It must mark a zero byte, which
/// pads the last word.
#[inline(always)]
pub(crate) fn count_until(bytes: &[u8], mark: impl Fn(u64) -> u64) -> usize {
    let first_marked = |marks: u64| marks.trailing_zeros() as usize / 8;
    let (words, tail) = bytes.as_chunks::<8>();
    for (index, word) in words.iter().enumerate() {
        let marks = mark(u64::from_le_bytes(*word));
        if marks != 0 {
            return index * 8 + first_marked(marks);
        }
    }
    let last = tail.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte));
    words.len() * 8 + first_marked(mark(last))
}
