//! The open vault, and the rule that binds it to its workspace: whoever opens it trusts only the key inside it.

use std::{
    fs::{File, TryLockError},
    io::Read,
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use approval_core::{
    Code, CredentialError, CredentialSource, CredentialStore, Digest, Gate, OwnerKey, PublicKey, Refusal, Secret,
    log::FileStore,
};
use approval_vault::{Entries, Vault};

use crate::{
    Workspace,
    pin::{Pin, PinFile},
};

pub const CHECKPOINT_KEY: &str = "approval.checkpoint.key";
const OWNER_KEY: &str = "approval.owner.key";
const GENERATION: &str = "approval.generation";
/// A larger vault is decrypted for every use.
const MAX_COMPARED: usize = 1 << 20;
const ACCEPT: &str = "put the current vault back, or accept this one with `approval protect`";

/// A workspace in the hands of somebody who knows the passphrase.
#[derive(Clone)]
pub struct Unlocked {
    /// It signs, if the workspace is protected.
    pub gate: Gate,
    pub vault: Arc<PinnedVault>,
    pub owner_key: Option<OwnerKey>,
    /// The gate's store, if it has not itself verified the older records.
    pub unverified: Option<Arc<FileStore>>,
}

impl Unlocked {
    /// A vault that does not open, as the caller of an adapter is told of it.
    pub fn unavailable(mut refusal: Refusal) -> Refusal {
        let adapter_code = match refusal.code {
            Code::VaultRefused | Code::PassphraseWrong => "credential-refused",
            Code::PassphraseRequired => "credential-unavailable",
            _ => return refusal,
        };
        (refusal.code, refusal.adapter_code) = (Code::CredentialUnavailable, Some(adapter_code.into()));
        refusal
    }
}

impl Workspace {
    pub fn unlock(&self, passphrase: &Secret) -> Result<Unlocked, Refusal> {
        // Before the vault, or a write by another process would make this one's copy look rolled back.
        let pinned = self.pin.read()?;
        let vault = self.open_vault(passphrase)?;
        let owner_key = owner_key(vault.entries())?;
        let held = owner_key.as_ref().map(OwnerKey::public);
        let expected = match pinned {
            Some(pin) => Some(pin),
            // What a log says about its own key binds nobody who holds one.
            None => held
                .map_or_else(|| self.public_key(), |key| Ok(Some(key)))?
                .map(|public_key| Pin { public_key, vault_generation: 0 }),
        };
        let pinned_vault = self.pinned(vault, expected);
        pinned_vault.check(&mut pinned_vault.state())?;
        self.unlocked(pinned_vault, owner_key)
    }

    /// Writes an empty vault. A protected workspace gets a new one only by being protected again.
    pub fn create_vault(&self, passphrase: &Secret) -> Result<Unlocked, Refusal> {
        if self.public_key()?.is_some() {
            return Err(refused(format!(
                "this workspace is protected and its vault {} is missing; put it back, or start a new one with `approval protect`",
                self.paths.vault.display()
            )));
        }
        let vault = Vault::create(&self.paths.vault, passphrase.expose()).map_err(vault_refusal)?;
        self.unlocked(self.pinned(vault, None), None)
    }

    /// Gives the vault the keys that it lacks, and pins it as it is. The caller then attests the policy with the gate.
    pub fn protect(
        &self,
        passphrase: &Secret,
        new_passphrase: Option<&Secret>,
        checkpoint_key: Option<OwnerKey>,
    ) -> Result<Unlocked, Refusal> {
        let mut vault = match self.paths.vault.exists() {
            true => self.open_vault(passphrase)?,
            false => Vault::create(&self.paths.vault, passphrase.expose()).map_err(vault_refusal)?,
        };
        // First, so that the signing key is never under a passphrase that an agent may have held.
        if let Some(new) = new_passphrase {
            vault.rekey(new.expose()).map_err(vault_refusal)?;
        }
        let fresh =
            [(OWNER_KEY, OwnerKey::generate()?), (CHECKPOINT_KEY, checkpoint_key.map_or_else(OwnerKey::generate, Ok)?)];
        // Above every copy that was ever seen, so that none of those is taken for a newer one.
        let seen = self.pin.read().ok().flatten().map_or(0, |pin| pin.vault_generation);
        let add_keys = |entries: &mut Entries| {
            for (name, key) in &fresh {
                if entries.get(name).is_none() {
                    entries.set(name, key.to_secret().expose())?;
                }
            }
            entries.set(GENERATION, &generation(entries).max(seen).saturating_add(1).to_string())
        };
        vault.update(add_keys).map_err(vault_refusal)?;
        let owner_key = owner_key(vault.entries())?;
        let pin = owner_key
            .as_ref()
            .map(|key| Pin { public_key: key.public(), vault_generation: generation(vault.entries()) });
        pin.map(|pin| self.pin.write(pin)).transpose()?;
        self.unlocked(self.pinned(vault, pin), owner_key)
    }

    /// Whether the vault has a signing key already. It also proves the passphrase.
    pub fn vault_is_protected(&self, passphrase: &Secret) -> Result<bool, Refusal> {
        Ok(self.open_vault(passphrase)?.get(OWNER_KEY).is_some())
    }

    fn open_vault(&self, passphrase: &Secret) -> Result<Vault, Refusal> {
        Vault::open(&self.paths.vault, passphrase.expose()).map_err(vault_refusal)
    }

    fn pinned(&self, vault: Vault, expected: Option<Pin>) -> PinnedVault {
        let (pin, path) = (self.pin.clone(), self.paths.vault.clone());
        PinnedVault { state: Arc::new(Mutex::new((vault, expected))), pin, path, decrypted: Arc::default() }
    }

    fn unlocked(&self, pinned_vault: PinnedVault, owner_key: Option<OwnerKey>) -> Result<Unlocked, Refusal> {
        let (gate, unverified) = match &owner_key {
            Some(key) => self.signing_gate(key)?,
            None => (self.gate.clone(), None),
        };
        Ok(Unlocked { gate, vault: Arc::new(pinned_vault), owner_key, unverified })
    }
}

/// The open vault. Every use reads the file again, so a change takes effect in a running server.
#[derive(Clone)]
pub struct PinnedVault {
    /// The vault, and the least that it must be.
    state: Arc<Mutex<(Vault, Option<Pin>)>>,
    pin: PinFile,
    path: PathBuf,
    /// The file as it was when it last passed. A server uses the vault several times for each call.
    decrypted: Arc<Mutex<Option<Vec<u8>>>>,
}

impl PinnedVault {
    pub fn read<T>(&self, look: impl FnOnce(&Entries) -> T) -> Result<T, Refusal> {
        let mut state = self.state();
        self.catch_up(&mut state.1)?;
        let mut decrypted = self.decrypted.lock().unwrap_or_else(PoisonError::into_inner);
        let file = self.file();
        if decrypted.take().is_none_or(|before| Some(&before) != file.as_ref()) {
            state.0.reload().map_err(vault_refusal)?;
        }
        self.check(&mut state)?;
        *decrypted = file;
        Ok(look(state.0.entries()))
    }

    pub fn update<T>(
        &self,
        change: impl FnOnce(&mut Entries) -> Result<T, approval_vault::Error>,
    ) -> Result<T, Refusal> {
        let mut state = self.state();
        let (vault, expected) = &mut *state;
        self.catch_up(expected)?;
        // Checked under the vault's lock: counting on from an older copy would make it pass for the newest.
        let counted = vault.update(|entries| {
            if let Err(refusal) = check_against(entries, *expected) {
                return Ok(Err(refusal));
            }
            let result = change(entries)?;
            if expected.is_some() {
                entries.set(GENERATION, &generation(entries).saturating_add(1).to_string())?;
            }
            Ok(Ok(result))
        });
        let result = counted.map_err(vault_refusal)??;
        self.check(&mut state).map(|()| result)
    }

    /// Keeps this process's vault open through a change of passphrase by another.
    pub fn accept_new_keys(&self) -> Result<(), Refusal> {
        self.state().0.accept_new_keys().map_err(vault_refusal)
    }

    /// Returns how many running servers were given the new key, which is none without `hand_over`.
    pub fn rekey(&self, new_passphrase: &Secret, hand_over: bool) -> Result<usize, Refusal> {
        let servers = match hand_over {
            true => self.state().0.rekey_and_hand_over(new_passphrase.expose()),
            false => self.state().0.rekey(new_passphrase.expose()).map(|()| 0),
        };
        let servers = servers.map_err(vault_refusal)?;
        // Counted as a write, so that the copy under the old passphrase is refused from now on.
        self.update(|_| Ok(servers)).map_err(|refusal| {
            Refusal::new(
                refusal.code,
                format!("the passphrase is changed, so keep the new one; but {}", refusal.message),
            )
        })
    }

    pub fn key(&self, name: &str) -> Result<Option<OwnerKey>, Refusal> {
        self.read(|entries| entries.get(name).map(str::parse))?.transpose()
    }

    fn file(&self) -> Option<Vec<u8>> {
        // Room for a usual vault, which then takes one read.
        let mut bytes = Vec::with_capacity(8 << 10);
        File::open(&self.path).ok()?.take(MAX_COMPARED as u64).read_to_end(&mut bytes).ok()?;
        Some(bytes).filter(|bytes| bytes.len() < MAX_COMPARED)
    }

    /// Another process may have written a vault that was put back before this one saw it. The pin is read before the
    /// vault because it is written after it.
    fn catch_up(&self, expected: &mut Option<Pin>) -> Result<(), Refusal> {
        if let Some((known, noted)) = expected.as_mut().zip(self.pin.read()?) {
            known.vault_generation = known.vault_generation.max(noted.vault_generation);
        }
        Ok(())
    }

    fn check(&self, (vault, expected): &mut (Vault, Option<Pin>)) -> Result<(), Refusal> {
        check_against(vault.entries(), *expected)?;
        let Some(pin) = expected else { return Ok(()) };
        let vault_generation = generation(vault.entries());
        if vault_generation > pin.vault_generation {
            self.pin.write(Pin { vault_generation, ..*pin })?;
            pin.vault_generation = vault_generation;
        }
        Ok(())
    }

    fn state(&self) -> MutexGuard<'_, (Vault, Option<Pin>)> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl CredentialSource for PinnedVault {
    fn adviser(&self) -> approval_core::Adviser {
        crate::advice
    }

    fn credential(&self, name: &str) -> Result<Option<Secret>, CredentialError> {
        self.read(|entries| entries.get(name).map(Secret::new))
            .map_err(|refusal| CredentialError::Refused(refusal.message))
    }

    fn credentials_at_once(&self, names: &[&str]) -> Result<Vec<Option<Secret>>, CredentialError> {
        self.read(|entries| names.iter().map(|name| entries.get(name).map(Secret::new)).collect())
            .map_err(|refusal| CredentialError::Refused(refusal.message))
    }

    fn store(&self) -> Option<Arc<dyn CredentialStore>> {
        Some(Arc::new(self.clone()))
    }
}

impl CredentialStore for PinnedVault {
    fn try_lock(&self, name: &str) -> Option<Box<dyn Send>> {
        let path = self.path.with_added_extension(format!("{:.8}.lock", Digest::of(name)));
        // A vault in a read-only folder still serves a provider that never replaces anything.
        let Ok(file) = File::options().append(true).create(true).open(path) else { return Some(Box::new(())) };
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => None,
            _ => Some(Box::new(file)),
        }
    }

    fn replace(&self, name: &str, old: &Secret, new: &Secret) -> Result<(), CredentialError> {
        let replaced = self.update(|entries| match entries.get(name) == Some(old.expose()) {
            true => entries.set(name, new.expose()),
            false => Ok(()),
        });
        replaced.map_err(|refusal| CredentialError::Refused(refusal.message))
    }
}

fn check_against(entries: &Entries, expected: Option<Pin>) -> Result<(), Refusal> {
    let held: Option<PublicKey> = owner_key(entries)?.as_ref().map(OwnerKey::public);
    match (held, expected) {
        (None, None) => Ok(()),
        (Some(_), None) => Err(refused("the workspace was protected after the vault was opened; start again".into())),
        (None, Some(_)) => {
            Err(refused(format!("this workspace is protected and its vault has no signing key; {ACCEPT}")))
        }
        (Some(key), Some(pin)) if key != pin.public_key => {
            Err(refused(format!("the vault's signing key is not this workspace's; {ACCEPT}")))
        }
        (_, Some(pin)) if generation(entries) < pin.vault_generation => {
            Err(refused(format!("the vault is an older copy; {ACCEPT}")))
        }
        _ => Ok(()),
    }
}

fn owner_key(entries: &Entries) -> Result<Option<OwnerKey>, Refusal> {
    entries.get(OWNER_KEY).map(str::parse).transpose()
}

fn generation(entries: &Entries) -> u64 {
    entries.get(GENERATION).and_then(|text| text.parse().ok()).unwrap_or(0)
}

fn refused(message: String) -> Refusal {
    Refusal::new(Code::VaultRefused, message)
}

fn vault_refusal(error: approval_vault::Error) -> Refusal {
    let code = match error {
        approval_vault::Error::Io { .. } => Code::Io,
        approval_vault::Error::WrongPassphraseOrTampered { .. } => Code::PassphraseWrong,
        approval_vault::Error::InvalidName => Code::Usage,
        _ => Code::VaultRefused,
    };
    Refusal::new(code, error.to_string())
}
