//! Tokens, their sealed delivery and the owner's signing key.

mod keyring;
mod owner_key;
pub(crate) mod seal;
mod token;

use base64::{Engine, engine::general_purpose::STANDARD};
pub(crate) use keyring::Keyring;
pub use owner_key::{OwnerKey, PublicKey};
pub use token::Token;
use zeroize::Zeroizing;

use crate::{Code, Refusal};

fn random<const N: usize>() -> Result<Zeroizing<[u8; N]>, Refusal> {
    let mut bytes = Zeroizing::new([0; N]);
    getrandom::fill(&mut *bytes).map_err(|error| Refusal::new(Code::Io, format!("no random numbers: {error}")))?;
    Ok(bytes)
}

/// The convention writes 32-byte keys as base64 of DER, which for these curves is a fixed prefix and the key.
struct Der(&'static [u8]);

impl Der {
    const X25519_PUBLIC: Self = Self(b"\x30\x2a\x30\x05\x06\x03\x2b\x65\x6e\x03\x21\x00");
    const X25519_PRIVATE: Self = Self(b"\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x6e\x04\x22\x04\x20");
    const ED25519_PUBLIC: Self = Self(b"\x30\x2a\x30\x05\x06\x03\x2b\x65\x70\x03\x21\x00");
    const ED25519_PRIVATE: Self = Self(b"\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20");

    fn bytes(&self, key: &[u8; 32]) -> Zeroizing<Vec<u8>> {
        Zeroizing::new([self.0, key].concat())
    }

    fn encode(&self, key: &[u8; 32]) -> String {
        STANDARD.encode(&*self.bytes(key))
    }

    fn decode(&self, text: &str) -> Option<Zeroizing<[u8; 32]>> {
        let der = Zeroizing::new(STANDARD.decode(text.trim()).ok()?);
        der.strip_prefix(self.0)?.try_into().ok().map(Zeroizing::new)
    }
}
