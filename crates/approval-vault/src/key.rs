//! Key derivation, encryption and decryption.

use std::path::Path;

use aes_gcm::{AeadInOut as _, Aes256Gcm, KeyInit as _};
use zeroize::Zeroizing;

use crate::envelope::{Cost, Envelope, Header, Kdf};
use crate::{Entries, Error};

/// A key, and the salt and cost that it was derived with.
pub(crate) struct Key {
    /// Boxed, so that moving the vault leaves no copy behind.
    pub(crate) secret: Box<Zeroizing<[u8; 32]>>,
    pub(crate) kdf: Kdf,
}

impl Key {
    pub(crate) fn with_new_salt(passphrase: &str, cost: Cost, path: &Path) -> Result<Self, Error> {
        Self::derive(passphrase, Kdf { cost, salt: random(path)? }, path)
    }

    pub(crate) fn derive(passphrase: &str, kdf: Kdf, path: &Path) -> Result<Self, Error> {
        if passphrase.is_empty() {
            return Err(Error::EmptyPassphrase);
        }
        let params = kdf.cost.affordable().ok_or_else(|| Error::TooCostly { path: path.into() })?;
        let mut secret = Box::new(Zeroizing::new([0; 32]));
        scrypt::scrypt(passphrase.as_bytes(), &kdf.salt, &params, secret.as_mut_slice())
            .map_err(|error| Error::malformed(path, error))?;
        Ok(Self { secret, kdf })
    }

    pub(crate) fn seal(&self, entries: &Entries, path: &Path) -> Result<Envelope, Error> {
        let header = Header { kdf: self.kdf, nonce: random(path)? };
        let mut buffer = entries.to_json().map_err(|error| Error::io(path, "encode the vault", error))?;
        let tag = self
            .cipher()
            .encrypt_inout_detached(
                &header.nonce.into(),
                &associated_data(&header, path)?,
                buffer.as_mut_slice().into(),
            )
            .map_err(|_| Error::TooLarge { path: path.into() })?;
        Ok(Envelope { header, tag: tag.into(), ciphertext: buffer.to_vec() })
    }

    pub(crate) fn unseal(&self, envelope: Envelope, path: &Path) -> Result<Entries, Error> {
        let Envelope { header, tag, ciphertext } = envelope;
        if header.kdf != self.kdf {
            return Err(Error::Rekeyed { path: path.into() });
        }
        let associated = associated_data(&header, path)?;
        let mut buffer = Zeroizing::new(ciphertext);
        self.cipher()
            .decrypt_inout_detached(&header.nonce.into(), &associated, buffer.as_mut_slice().into(), &tag.into())
            .map_err(|_| Error::WrongPassphraseOrTampered { path: path.into() })?;
        Entries::from_json(&buffer)
            .ok_or_else(|| Error::malformed(path, "`ciphertext_b64` must decrypt to a JSON object of names to strings"))
    }

    fn cipher(&self) -> Aes256Gcm {
        let secret: &[u8; 32] = &self.secret;
        Aes256Gcm::new(secret.into())
    }
}

fn associated_data(header: &Header, path: &Path) -> Result<Vec<u8>, Error> {
    approval_jcs::to_vec(&header.to_json()).map_err(|error| Error::malformed(path, error))
}

pub(crate) fn random<const N: usize>(path: &Path) -> Result<[u8; N], Error> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes)
        .map_err(|error| Error::io(path, "get random bytes", std::io::Error::other(error.to_string())))?;
    Ok(bytes)
}
