//! The vault as it will be once a set-up's answers are stored.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use approval_core::{CredentialError, CredentialSource, CredentialStore, Refusal, Secret};
use approval_workspace::PinnedVault;

/// Only what was changed is written, so a refresh token that a running server renews meanwhile stays.
#[derive(Clone)]
pub struct Answers {
    vault: Arc<PinnedVault>,
    changes: Arc<Mutex<Changes>>,
}

#[derive(Default)]
struct Changes {
    /// `None` clears a name.
    values: BTreeMap<String, Option<Secret>>,
    renewed: Option<String>,
}

impl Answers {
    pub fn over(vault: Arc<PinnedVault>) -> Self {
        Self { vault, changes: Arc::default() }
    }

    pub fn get(&self, name: &str) -> Result<Option<Secret>, Refusal> {
        let changed = self.changes().values.get(name).cloned();
        changed.map_or_else(|| self.vault.read(|entries| entries.get(name).map(Secret::new)), Ok)
    }

    pub fn set(&self, name: &str, value: Option<Secret>) {
        self.changes().values.insert(name.into(), value);
    }

    pub fn save(&self) -> Result<(), Refusal> {
        self.vault.update(|entries| {
            self.changes().values.iter().try_for_each(|(name, value)| match value {
                Some(value) => entries.set(name, value.expose()),
                None => Ok(_ = entries.remove(name)),
            })
        })
    }

    /// What to say if they are not saved.
    pub fn loss(&self) -> String {
        let spent = |name| format!(" (the provider replaced {name} during the check, so you may need a new one)");
        format!("nothing was stored{}", self.changes().renewed.as_ref().map(spent).unwrap_or_default())
    }

    fn changes(&self) -> MutexGuard<'_, Changes> {
        self.changes.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl CredentialSource for Answers {
    fn credential(&self, name: &str) -> Result<Option<Secret>, CredentialError> {
        self.get(name).map_err(|refusal| CredentialError::Refused(refusal.message))
    }

    fn adviser(&self) -> approval_core::Adviser {
        self.vault.adviser()
    }

    fn store(&self) -> Option<Arc<dyn CredentialStore>> {
        Some(Arc::new(self.clone()))
    }
}

impl CredentialStore for Answers {
    fn try_lock(&self, name: &str) -> Option<Box<dyn Send>> {
        self.vault.try_lock(name)
    }

    /// A value that the vault holds is replaced there at once, since the old one is spent even if the human quits.
    fn replace(&self, name: &str, old: &Secret, new: &Secret) -> Result<(), CredentialError> {
        let mut changes = self.changes();
        if let Some(typed) = changes.values.get_mut(name) {
            *typed = Some(new.clone());
            changes.renewed = Some(name.into());
        }
        self.vault.replace(name, old, new)
    }
}
