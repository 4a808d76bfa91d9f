use std::fmt;

use crate::StoreError;

/// What a store gives as its [presence](crate::Store::presence): a random number that fits a file offset.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct PresenceId(u64);

impl PresenceId {
    const BITS: u32 = 62;

    /// An id that no other store has.
    pub fn random() -> Result<Self, StoreError> {
        let bits = getrandom::u64().map_err(|why| StoreError::unwritable(format!("no random numbers: {why}")))?;
        Ok(Self(bits >> (u64::BITS - Self::BITS)))
    }

    /// Reads exactly what `Display` writes.
    pub fn parse(text: &str) -> Option<Self> {
        let id = Self(u64::from_str_radix(text, 16).ok()?);
        (id.0 >> Self::BITS == 0 && id.to_string() == text).then_some(id)
    }

    /// The number, which is below 2^62.
    pub fn number(self) -> u64 {
        self.0
    }
}

impl fmt::Display for PresenceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}
