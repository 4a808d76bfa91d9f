//! Which witness a file store has. A copy has none, and cannot be written.

use std::sync::{Arc, Mutex, PoisonError};

use super::{
    FileStore, Settings,
    homes::{Home, Homes, Role, head_at},
    witness::Witness,
};
use crate::{Digest, StoreError};

/// The role that was found for the log with this first record.
pub(super) type KnownRole = Arc<Mutex<Option<(Digest, Role)>>>;

impl FileStore {
    /// Notes beside the witness where the log lives, and takes the same log anywhere else for a copy.
    #[doc(hidden)]
    #[must_use]
    pub fn with_home(mut self) -> Self {
        self.settings.role = Some(KnownRole::default());
        self
    }

    #[doc(hidden)]
    pub fn refuse_if_copy(&self) -> Result<(), StoreError> {
        // A log that cannot be read is refused for that, by whatever reads it.
        let first = head_at(&self.settings.log, 1).ok().flatten().map(|first| first.hash);
        self.settings.role(first)?.map_or(Ok(()), |role| role.refuse_if_copy())
    }
}

impl Settings {
    pub(super) fn witness(&self, first: Option<Digest>) -> Option<Witness> {
        Some(Witness::new(self.witnesses.as_ref()?, self.role(first).ok()??.witness()?))
    }

    /// `None` for an empty log, and for a store that keeps no witness.
    pub(super) fn role(&self, first: Option<Digest>) -> Result<Option<Role>, StoreError> {
        self.update_role(first, |role, _| role)
    }

    /// Takes the witness of a log that has passed it. If that cannot be noted, the witness is only shared.
    pub(super) fn claim(&self, first: Option<Digest>) -> Result<(), StoreError> {
        let role = self.update_role(first, |role, homes| match role {
            Role::Claimant(name) => homes.claim(&self.home(), name).unwrap_or(role),
            settled => settled,
        })?;
        role.map_or(Ok(()), |role| role.refuse_if_copy())
    }

    fn update_role(
        &self,
        first: Option<Digest>,
        update: impl FnOnce(Role, &Homes) -> Role,
    ) -> Result<Option<Role>, StoreError> {
        let Some((folder, first)) = self.witnesses.as_ref().zip(first) else { return Ok(None) };
        let Some(known) = &self.role else { return Ok(Some(Role::Holder(first))) };
        let (mut known, homes) = (known.lock().unwrap_or_else(PoisonError::into_inner), Homes::new(folder, first));
        let role = match known.take() {
            Some((of, role)) if of == first => role,
            _ => homes.role_of_file(&self.home())?,
        };
        Ok(Some(known.insert((first, update(role, &homes))).1.clone()))
    }

    fn home(&self) -> Home {
        Home { log: std::path::absolute(&self.log).unwrap_or_else(|_| self.log.clone()), database: None }
    }
}
