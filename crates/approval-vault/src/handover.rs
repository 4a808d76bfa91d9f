//! Giving a new key to the processes that hold the vault open, and to nobody who only knows the old passphrase.
//!
//! A holder keeps a locked folder beside the vault, with one file for each key, named after its salt. The file begins
//! with the holder's card, encrypted under that key: an X25519 public key, whose private half is only in the holder's
//! memory, and a random token. Whoever changes the key adds a file, in which the new key follows the card, sealed to both.

use std::fs::{self, File, TryLockError};
use std::io::{self, Read as _, Write as _};
use std::path::{Path, PathBuf};

use aes_gcm::{Aes256Gcm, KeyInit as _, aead::Aead as _};
use hkdf::Hkdf;
use sha2::Sha256;
use x25519_dalek::{PublicKey, StaticSecret};
use zeroize::Zeroizing;

use crate::Error;
use crate::envelope::Kdf;
use crate::key::{Key, random};

const NONCE_BYTES: usize = 12;
/// The nonce, the public key, the token and the tag.
const CARD_BYTES: usize = NONCE_BYTES + 64 + 16;
const MAX_FILE_BYTES: u64 = 256;

pub(crate) struct Holder {
    folder: PathBuf,
    private: Box<StaticSecret>,
    token: Zeroizing<[u8; 32]>,
    _lock: File,
}

impl Holder {
    /// The caller has the vault's lock.
    pub(crate) fn register(vault: &Path, key: &Key) -> Result<Self, Error> {
        live_holders(vault);
        let folder = vault.with_added_extension(format!("holder-{}", hex::encode(random::<8>(vault)?)));
        let (private, token) = (Box::new(StaticSecret::from(random::<32>(vault)?)), Zeroizing::new(random(vault)?));
        let lock = fs::create_dir(&folder).and_then(|()| File::open(&folder));
        let lock = lock.and_then(|lock| lock.lock().map(|()| lock));
        let lock = lock.map_err(|cause| Error::io(&folder, "ask for the vault's next key", cause))?;
        let holder = Self { folder, private, token, _lock: lock };
        let card = Zeroizing::new([PublicKey::from(&*holder.private).to_bytes(), *holder.token].concat());
        write(&holder.folder, key.kdf, encrypt(card_cipher(key), random(vault)?, &card))?;
        Ok(holder)
    }

    pub(crate) fn key_for(&self, kdf: Kdf) -> Option<Key> {
        let file = read(&self.folder, kdf)?;
        let (sender, sealed) = file.get(CARD_BYTES..)?.split_first_chunk::<32>()?;
        let secret = decrypt(shared_cipher(&self.private, *sender, &*self.token), sealed)?;
        Some(Key { secret: Box::new(Zeroizing::new(secret.as_slice().try_into().ok()?)), kdf })
    }
}

impl Drop for Holder {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.folder);
    }
}

/// Returns how many holders have been given `new`. The caller has the vault's lock.
pub(crate) fn hand_over(vault: &Path, old: &Key, new: &Key) -> Result<usize, Error> {
    let mut count = 0;
    for folder in live_holders(vault) {
        // Only somebody who had the old key can have made a card that opens.
        let card = read(&folder, old.kdf).and_then(|file| decrypt(card_cipher(old), file.get(..CARD_BYTES)?));
        let Some(card) = card else { continue };
        let Some((public, token)) = card.split_first_chunk::<32>() else { continue };
        let sender = StaticSecret::from(random::<32>(vault)?);
        let parts = [
            encrypt(card_cipher(new), random(vault)?, &card),
            Some(PublicKey::from(&sender).to_bytes().to_vec()),
            encrypt(shared_cipher(&sender, *public, token), random(vault)?, new.secret.as_slice()),
        ];
        write(&folder, new.kdf, parts.into_iter().collect::<Option<Vec<_>>>().map(|parts| parts.concat()))?;
        count += 1;
    }
    Ok(count)
}

/// Also clears away the folders of holders that have ended.
fn live_holders(vault: &Path) -> Vec<PathBuf> {
    let prefix = format!("{}.holder-", vault.file_name().unwrap_or_default().to_string_lossy());
    let beside = vault.parent().and_then(|folder| folder.read_dir().ok()).into_iter().flatten().flatten();
    let folders = beside.filter(|entry| {
        entry.file_name().to_string_lossy().starts_with(&prefix) && entry.file_type().is_ok_and(|kind| kind.is_dir())
    });
    let is_locked =
        |folder: &PathBuf| File::open(folder).is_ok_and(|it| matches!(it.try_lock(), Err(TryLockError::WouldBlock)));
    let (live, ended): (Vec<_>, Vec<_>) = folders.map(|entry| entry.path()).partition(is_locked);
    ended.iter().for_each(|folder| drop(fs::remove_dir_all(folder)));
    live
}

fn read(folder: &Path, kdf: Kdf) -> Option<Vec<u8>> {
    let (path, mut bytes) = (Some(folder.join(hex::encode(kdf.salt))).filter(|path| path.is_file())?, Vec::new());
    File::open(path).ok()?.take(MAX_FILE_BYTES).read_to_end(&mut bytes).ok()?;
    Some(bytes)
}

/// Not synced, since no holder outlasts a power cut.
fn write(folder: &Path, kdf: Kdf, bytes: Option<Vec<u8>>) -> Result<(), Error> {
    let path = folder.join(hex::encode(kdf.salt));
    let bytes = bytes.ok_or_else(|| io::Error::other("the holder's key is unusable"));
    let written = bytes.and_then(|bytes| File::create_new(&path)?.write_all(&bytes));
    written.map_err(|cause| Error::io(&path, "pass on the vault's key", cause))
}

fn card_cipher(key: &Key) -> Option<Aes256Gcm> {
    cipher(key.secret.as_slice(), None, b"approval/vault-holder/1")
}

fn shared_cipher(private: &StaticSecret, public: [u8; 32], token: &[u8]) -> Option<Aes256Gcm> {
    let shared = Some(private.diffie_hellman(&public.into())).filter(|shared| shared.was_contributory())?;
    cipher(shared.as_bytes(), Some(token), b"approval/vault-handover/1")
}

fn cipher(secret: &[u8], salt: Option<&[u8]>, purpose: &[u8]) -> Option<Aes256Gcm> {
    let mut derived = Zeroizing::new([0; 32]);
    Hkdf::<Sha256>::new(salt, secret).expand(purpose, &mut *derived).ok()?;
    Aes256Gcm::new_from_slice(&*derived).ok()
}

fn encrypt(cipher: Option<Aes256Gcm>, nonce: [u8; NONCE_BYTES], plain: &[u8]) -> Option<Vec<u8>> {
    Some([nonce.to_vec(), cipher?.encrypt(&nonce.into(), plain).ok()?].concat())
}

fn decrypt(cipher: Option<Aes256Gcm>, sealed: &[u8]) -> Option<Zeroizing<Vec<u8>>> {
    let (nonce, rest) = sealed.split_first_chunk::<NONCE_BYTES>()?;
    cipher?.decrypt(&(*nonce).into(), rest).ok().map(Zeroizing::new)
}
