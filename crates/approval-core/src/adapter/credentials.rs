use std::{
    collections::{BTreeMap, HashMap},
    fmt,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use zeroize::Zeroizing;

use super::{CredentialStore, Renewal, redact::Redactor};

/// One line of an adapter's credential manifest. `approval setup adapter` asks for them in order.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct CredentialSpec {
    /// Its name in the vault, such as `smtp.host`. Names under `approval.` are the gate's own, and never given out.
    pub name: String,
    /// What to ask the operator.
    pub description: String,
    /// Whether it is typed unseen, and redacted from everything that the adapter returns.
    pub secret: bool,
    /// Whether the adapter can do without it.
    #[serde(default)]
    pub optional: bool,
    /// The answer that the set-up offers. It is not a fallback.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub suggestion: Option<String>,
    /// The only answers, if there are few.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub choices: Vec<String>,
}

impl CredentialSpec {
    /// A required secret, such as a password or an API key.
    pub fn secret(name: impl Into<String>, description: impl Into<String>) -> Self {
        Self { secret: true, ..Self::config(name, description) }
    }

    /// A required setting that is no secret, but that the agent must not choose, such as a host.
    pub fn config(name: impl Into<String>, description: impl Into<String>) -> Self {
        let (name, description) = (name.into(), description.into());
        Self { name, description, secret: false, optional: false, suggestion: None, choices: Vec::new() }
    }

    /// Makes it optional.
    #[must_use]
    pub fn optional(self) -> Self {
        Self { optional: true, ..self }
    }

    /// Sets the answer that the set-up offers.
    #[must_use]
    pub fn suggest(self, answer: impl Into<String>) -> Self {
        Self { suggestion: Some(answer.into()), ..self }
    }

    /// Sets the only answers.
    #[must_use]
    pub fn one_of(self, choices: &[&str]) -> Self {
        Self { choices: choices.iter().map(|&choice| choice.to_owned()).collect(), ..self }
    }
}

/// A credential's value. It is zeroed when dropped and never printed.
#[derive(Clone)]
pub struct Secret(Zeroizing<String>);

impl Secret {
    /// Wraps a value.
    pub fn new(value: impl Into<String>) -> Self {
        Self(Zeroizing::new(value.into()))
    }

    /// The value itself.
    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(..)")
    }
}

/// Where the gate gets credentials: a vault, a secret manager, or a list of pairs in a test.
pub trait CredentialSource: Send + Sync {
    /// The value of `name`, or `None` if there is none.
    fn credential(&self, name: &str) -> Result<Option<Secret>, CredentialError>;

    /// The values of `names`, in their order. A source that is costly to open reads them all from one opening.
    #[doc(hidden)]
    fn credentials_at_once(&self, names: &[&str]) -> Result<Vec<Option<Secret>>, CredentialError> {
        names.iter().map(|name| self.credential(name)).collect()
    }

    /// Says how a missing one is stored.
    #[doc(hidden)]
    fn adviser(&self) -> crate::Adviser {
        crate::remedy::for_embedders
    }

    /// Where a credential that its provider replaces is stored. With `None`, it lasts only as long as the process.
    #[doc(hidden)]
    fn store(&self) -> Option<Arc<dyn CredentialStore>> {
        None
    }
}

/// No credentials at all.
impl CredentialSource for () {
    fn credential(&self, _name: &str) -> Result<Option<Secret>, CredentialError> {
        Ok(None)
    }
}

impl<V: AsRef<str> + Send + Sync, const N: usize> CredentialSource for [(&str, V); N] {
    fn credential(&self, name: &str) -> Result<Option<Secret>, CredentialError> {
        Ok(self.iter().find(|(held, _)| *held == name).map(|(_, value)| Secret::new(value.as_ref())))
    }
}

impl CredentialSource for BTreeMap<String, String> {
    fn credential(&self, name: &str) -> Result<Option<Secret>, CredentialError> {
        Ok(self.get(name).map(Secret::new))
    }
}

/// Why a credential was not given.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum CredentialError {
    /// Nothing is stored under this name.
    #[error("no value is stored for {0}")]
    Missing(String),
    /// The source cannot be reached, as when a vault's passphrase is not at hand; the text says why.
    #[error("{0}")]
    Unavailable(String),
    /// The adapter's manifest does not list this name.
    #[error("the adapter read {0}, which its `credentials` does not declare")]
    Undeclared(String),
    /// The call that the handle was given to has returned.
    #[error("credentials answer only during the call that they were given to")]
    WindowClosed,
    /// The source cannot answer; the text says why.
    #[error("{0}")]
    Refused(String),
}

impl CredentialError {
    /// The stable code.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Missing(_) | Self::Unavailable(_) => "credential-unavailable",
            Self::Undeclared(_) => "credential-undeclared",
            Self::WindowClosed => "credential-window-closed",
            Self::Refused(_) => "credential-refused",
        }
    }
}

pub(crate) type Declared = HashMap<String, Option<Secret>>;

/// An adapter's declared credentials, for the length of one call. A clone closes with it.
#[derive(Debug, Clone)]
pub struct Credentials(Arc<Mutex<Handle>>);

struct Handle {
    declared: Option<Arc<Declared>>,
    undeclared_reads: Vec<String>,
    derived: Vec<Secret>,
    store: Option<Arc<dyn CredentialStore>>,
}

impl fmt::Debug for Handle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Handle").field("declared", &self.declared).finish_non_exhaustive()
    }
}

impl Credentials {
    /// The value of a credential that must be there.
    pub fn get(&self, name: &str) -> Result<Secret, CredentialError> {
        self.optional(name)?.ok_or_else(|| CredentialError::Missing(name.into()))
    }

    /// The value of a credential that may be absent.
    pub fn optional(&self, name: &str) -> Result<Option<Secret>, CredentialError> {
        let mut handle = self.handle();
        let found = handle.declared.as_ref().ok_or(CredentialError::WindowClosed)?.get(name).cloned();
        found.ok_or_else(|| {
            handle.undeclared_reads.push(name.into());
            CredentialError::Undeclared(name.into())
        })
    }

    /// For the conformance suite: the names that were asked for without being declared.
    #[doc(hidden)]
    pub fn undeclared_reads(&self) -> Vec<String> {
        self.handle().undeclared_reads.clone()
    }

    /// Has a secret that was made from a credential, such as an access token, redacted as the stored ones are.
    #[doc(hidden)]
    pub fn redact(&self, derived: &Secret) {
        let mut handle = self.handle();
        if handle.derived.iter().all(|known| known.expose() != derived.expose()) {
            handle.derived.push(derived.clone());
        }
    }

    /// `value` without any credential, for an adapter that will cut it short. After the call it is null.
    #[doc(hidden)]
    pub fn redacted(&self, value: Value) -> Value {
        let handle = self.handle();
        let Some(declared) = &handle.declared else { return Value::Null };
        let secrets: Vec<_> = declared.values().flatten().chain(&handle.derived).cloned().collect();
        Redactor::new(&secrets).value(value)
    }

    /// The right to replace a declared credential, which must be there.
    #[doc(hidden)]
    pub fn renewal(&self, name: &str) -> Result<Renewal, CredentialError> {
        let given = self.get(name)?;
        Ok(Renewal { name: name.into(), given, store: self.handle().store.clone() })
    }

    fn handle(&self) -> MutexGuard<'_, Handle> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Closes its handle when dropped, so a panic or a cancelled call closes it too.
pub(crate) struct OpenWindow(pub Credentials);

impl OpenWindow {
    pub(crate) fn new(declared: Arc<Declared>) -> Self {
        let handle =
            Handle { declared: Some(declared), undeclared_reads: Vec::new(), derived: Vec::new(), store: None };
        Self(Credentials(Arc::new(Mutex::new(handle))))
    }

    pub(super) fn with_store(self, store: Option<Arc<dyn CredentialStore>>) -> Self {
        self.0.handle().store = store;
        self
    }

    /// Returns the secrets that the call derived.
    pub(super) fn close(self) -> Vec<Secret> {
        std::mem::take(&mut self.0.handle().derived)
    }
}

impl Drop for OpenWindow {
    fn drop(&mut self) {
        let mut handle = self.0.handle();
        (handle.declared, handle.store) = (None, None);
    }
}
