use std::{fmt, str::FromStr};

use approval_log::Record;
use base64::{Engine, engine::general_purpose::STANDARD};
use ed25519_dalek::{Signature, Signer, SigningKey, VerifyingKey};

use super::{Der, random};
use crate::{Code, Digest, Refusal, Secret};

const RECORD_DOMAIN: &str = "approval/signed-record/v1";

/// The Ed25519 key that signs records of human authority in a protected workspace.
#[derive(Clone)]
pub struct OwnerKey(SigningKey);

impl OwnerKey {
    /// A new random key.
    pub fn generate() -> Result<Self, Refusal> {
        Ok(Self(SigningKey::from_bytes(&*random()?)))
    }

    /// The key as base64 of PKCS#8, which `parse` reads back.
    pub fn to_secret(&self) -> Secret {
        Secret::new(Der::ED25519_PRIVATE.encode(self.0.as_bytes()))
    }

    /// The key that checks its signatures.
    pub fn public(&self) -> PublicKey {
        PublicKey(self.0.verifying_key())
    }

    /// A secret for one `purpose`, which tells nothing of the key.
    #[doc(hidden)]
    pub fn derive(&self, purpose: &str) -> Digest {
        Digest::of(self.sign("approval/derived-secret/v1", purpose.as_bytes()))
    }

    pub(crate) fn sign_record(&self, canonical: &[u8]) -> String {
        self.sign(RECORD_DOMAIN, canonical)
    }

    pub(crate) fn sign(&self, domain: &str, message: &[u8]) -> String {
        STANDARD.encode(self.0.sign(&in_domain(domain, message)).to_bytes())
    }
}

impl FromStr for OwnerKey {
    type Err = Refusal;

    fn from_str(text: &str) -> Result<Self, Refusal> {
        let key = Der::ED25519_PRIVATE.decode(text).map(|bytes| Self(SigningKey::from_bytes(&bytes)));
        key.ok_or_else(|| Refusal::new(Code::VaultRefused, "the signing key is not Ed25519 in base64 of PKCS#8"))
    }
}

impl fmt::Debug for OwnerKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "OwnerKey(for {})", self.public())
    }
}

/// The public half of an [`OwnerKey`], written as base64 of DER SPKI.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct PublicKey(VerifyingKey);

impl PublicKey {
    /// Whether `record`, at its place in the chain, carries this key's signature.
    pub fn signed(&self, record: &Record) -> bool {
        record.signature().is_some_and(|(signature, bytes)| self.verifies(RECORD_DOMAIN, &bytes, &signature))
    }

    pub(crate) fn verifies(&self, domain: &str, message: &[u8], signature: &str) -> bool {
        let signature = STANDARD.decode(signature).ok().and_then(|bytes| Signature::from_slice(&bytes).ok());
        signature.is_some_and(|signature| self.0.verify_strict(&in_domain(domain, message), &signature).is_ok())
    }

    pub(crate) fn fingerprint(&self) -> Digest {
        Digest::of(&*Der::ED25519_PUBLIC.bytes(self.0.as_bytes()))
    }
}

impl FromStr for PublicKey {
    type Err = Refusal;

    fn from_str(text: &str) -> Result<Self, Refusal> {
        let key = Der::ED25519_PUBLIC.decode(text).and_then(|bytes| VerifyingKey::from_bytes(&bytes).ok());
        key.map(Self).ok_or_else(|| Refusal::new(Code::InputUnreadable, "not an Ed25519 key in base64 of DER SPKI"))
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&Der::ED25519_PUBLIC.encode(self.0.as_bytes()))
    }
}

fn in_domain(domain: &str, message: &[u8]) -> Vec<u8> {
    [domain.as_bytes(), b"\n", message].concat()
}
