//! How much memory a JSON text takes to work on, known before any of it is built.

use crate::{Refusal, refusal::refuse};

const MAX_VALUES: usize = 250_000;
const MAX_OBJECTS: usize = 50_000;
/// What a `Value` takes besides its text. An object's smallest node has room for eleven members.
const BYTES_A_VALUE: u64 = 100;
const BYTES_AN_OBJECT: u64 = 640;
/// How many copies of its text and of its tree a proposal, a card or an execution holds at once.
const TEXT_COPIES: u64 = 5;
const TREE_COPIES: u64 = 3;
/// Work of up to this size is bounded by its count alone, so that it never waits behind large work.
const UNRESERVED_BYTES: usize = 256 << 10;

#[derive(Debug, Clone, Copy)]
#[doc(hidden)]
pub struct JsonSize {
    bytes: usize,
    values: usize,
    objects: usize,
}

impl JsonSize {
    pub fn of(text: &[u8]) -> Self {
        let (values, objects) = approval_jcs::count(text);
        Self { bytes: text.len(), values, objects }
    }

    /// For what arrives from outside. What is already stored is not held to it.
    pub fn check(self) -> Result<Self, Refusal> {
        for (what, count, limit) in [("values", self.values, MAX_VALUES), ("objects", self.objects, MAX_OBJECTS)] {
            if count > limit {
                refuse!(
                    PayloadTooLarge,
                    "it has {count} JSON {what}, over the limit of {limit}; send it in parts, or as one string"
                );
            }
        }
        Ok(self)
    }

    /// In bytes, and zero for a small text.
    pub fn memory_to_reserve(self) -> usize {
        let tree = self.values as u64 * BYTES_A_VALUE + self.objects as u64 * BYTES_AN_OBJECT;
        let all = usize::try_from(self.bytes as u64 * TEXT_COPIES + tree * TREE_COPIES);
        Some(all.unwrap_or(usize::MAX)).filter(|&all| all > UNRESERVED_BYTES).unwrap_or(0)
    }
}
