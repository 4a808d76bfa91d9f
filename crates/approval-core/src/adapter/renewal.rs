//! Credentials that their provider replaces as they are used, such as OAuth 2 refresh tokens.

use std::{sync::Arc, time::Duration};

use super::{CredentialError, CredentialSource, Secret};

const POLL: Duration = Duration::from_millis(20);

/// A source that can be written to.
#[doc(hidden)]
pub trait CredentialStore: CredentialSource {
    /// Keeps other processes from renewing `name` until the result is dropped. `None` while one of them does.
    fn try_lock(&self, name: &str) -> Option<Box<dyn Send>>;

    /// Stores `new` durably, unless somebody has changed or removed `old` meanwhile.
    fn replace(&self, name: &str, old: &Secret, new: &Secret) -> Result<(), CredentialError>;
}

/// The right to replace one declared credential. It outlasts its call, so that a cancelled call loses no new value.
#[doc(hidden)]
pub struct Renewal {
    pub(super) name: String,
    pub(super) given: Secret,
    pub(super) store: Option<Arc<dyn CredentialStore>>,
}

impl Renewal {
    /// The value that the call was given.
    pub fn given(&self) -> &Secret {
        &self.given
    }

    /// Waits for this process's turn, which lasts until the result is dropped.
    pub async fn lock(&self) -> Box<dyn Send> {
        let Some(store) = &self.store else { return Box::new(()) };
        loop {
            if let Some(lock) = store.try_lock(&self.name) {
                return lock;
            }
            tokio::time::sleep(POLL).await;
        }
    }

    /// The value as it is stored now.
    pub fn current(&self) -> Result<Secret, CredentialError> {
        let Some(store) = &self.store else { return Ok(self.given.clone()) };
        store.credential(&self.name)?.ok_or_else(|| CredentialError::Missing(self.name.clone()))
    }

    /// Does nothing if the source cannot be written to.
    pub fn replace(&self, old: &Secret, new: &Secret) -> Result<(), CredentialError> {
        self.store.as_ref().map_or(Ok(()), |store| store.replace(&self.name, old, new))
    }
}
