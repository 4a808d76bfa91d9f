use subtle::ConstantTimeEq;

use crate::{Digest, Refusal, Secret};

/// The proof of one grant, good for one start. The log holds only its hash, and `Debug` does not show it.
#[derive(Debug, Clone)]
pub struct Token(Secret);

impl Token {
    /// A token as somebody presented it.
    pub fn new(text: impl Into<String>) -> Self {
        Self(Secret::new(text))
    }

    /// The text to hand to the requester.
    pub fn expose(&self) -> &str {
        self.0.expose()
    }

    pub(crate) fn mint() -> Result<Self, Refusal> {
        Ok(Self::new(hex::encode(super::random::<32>()?.as_slice())))
    }

    pub(crate) fn digest(&self) -> Digest {
        Digest::of(self.expose())
    }

    pub(crate) fn matches(&self, digest: &Digest) -> bool {
        self.digest().as_bytes().ct_eq(digest.as_bytes()).into()
    }
}
