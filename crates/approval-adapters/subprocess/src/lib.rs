//! Runs an approved command, on Unix. It is the adapter behind `approval run`.
//!
//! ```
//! use approval_adapter_subprocess::Subprocess;
//!
//! let to_propose = Subprocess::payload(&["git", "push"], "/".as_ref())?;
//! assert_eq!(to_propose["argv"][1], "push");
//! # Ok::<(), approval_core::Failure>(())
//! ```

mod child;
mod command;
mod script;

use std::{
    collections::BTreeMap,
    ffi::{OsStr, OsString},
    fmt,
    path::Path,
    sync::Arc,
    time::Duration,
};

use approval_core::{
    Adapter, Approved, Class, Credentials, Facts, Failure, Reading, Receipt, Value, async_trait, json,
};

use crate::command::Command;

const SECRET_PREFIXES: [&str; 4] = ["APPROVAL_", "TELEGRAM_", "VAULT_", "AGENTMAIL_"];

type Environment = BTreeMap<OsString, OsString>;

/// The adapter named `run`. It serves any class, and its payload is `{argv, cwd, script?}`.
///
/// The child shares this process's standard streams, and gets any SIGINT or SIGTERM that is sent to this process, so
/// that its end can be recorded. Once a command has run, those two signals no longer end this process by themselves.
///
/// [`default`](Self::default) validates and describes, but runs nothing.
///
/// ```
/// use approval_adapter_subprocess::Subprocess;
/// use approval_core::{Adapter, json};
///
/// let adapter = Subprocess::new(Subprocess::without_secrets(std::env::vars_os(), &["MY_PASSPHRASE"]));
/// let payload = Subprocess::payload(&["git", "push"], "/".as_ref())?;
/// assert_eq!(payload, json!({"argv": ["git", "push"], "cwd": "/"}));
/// adapter.validate(&payload)?;
/// # Ok::<(), approval_core::Failure>(())
/// ```
#[derive(Clone, Default)]
pub struct Subprocess {
    environment: Option<Arc<Environment>>,
}

impl Subprocess {
    /// An adapter whose children get exactly this environment. Programs are looked for in its `PATH`.
    pub fn new(environment: impl IntoIterator<Item = (impl Into<OsString>, impl Into<OsString>)>) -> Self {
        let environment = environment.into_iter().map(|(name, value)| (name.into(), value.into())).collect();
        Self { environment: Some(Arc::new(environment)) }
    }

    /// `variables` without `APPROVAL_*`, `TELEGRAM_*`, `VAULT_*`, `AGENTMAIL_*` and those named in `also`.
    pub fn without_secrets(
        variables: impl IntoIterator<Item = (OsString, OsString)>,
        also: &[&str],
    ) -> Vec<(OsString, OsString)> {
        let is_secret = |name: &OsStr| {
            SECRET_PREFIXES.iter().any(|prefix| name.as_encoded_bytes().starts_with(prefix.as_bytes()))
                || also.iter().any(|&secret| name == secret)
        };
        variables.into_iter().filter(|(name, _)| !is_secret(name)).collect()
    }

    /// The payload for running `argv` in the absolute folder `cwd`. It binds the bytes of the script that an
    /// interpreter is given, or else of the program if that is named by a path.
    pub fn payload(argv: &[impl AsRef<OsStr>], cwd: &Path) -> Result<Value, Failure> {
        Command::bind(argv, cwd).map(|command| json!(command))
    }

    /// Gives `step` the child, ready to start, if the command is still the approved one.
    async fn with_child<T: Send + 'static>(
        &self,
        payload: &Value,
        step: fn(std::process::Command) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let Some(environment) = self.environment.clone() else {
            return Err(Failure::refused("run-not-here", "this process runs no commands; use `approval run`"));
        };
        let command = Command::parse(payload)?;
        let blocking = tokio::task::spawn_blocking(move || {
            command.check_unchanged()?;
            step(child::prepare(&command, &environment)?)
        });
        blocking.await.map_err(child::lost)?
    }
}

#[async_trait]
impl Adapter for Subprocess {
    fn name(&self) -> &str {
        "run"
    }

    fn agent_side(&self) -> Option<approval_core::AgentSide> {
        Some(approval_core::AgentSide)
    }

    fn classes(&self) -> Vec<&str> {
        Vec::new()
    }

    fn serves(&self, _class: &Class) -> bool {
        true
    }

    fn reversible(&self) -> Option<bool> {
        None
    }

    fn validate(&self, payload: &Value) -> Result<(), Failure> {
        Command::parse(payload).map(drop)
    }

    fn facts(&self, payload: &Value) -> Result<Facts, Failure> {
        Ok(Command::parse(payload)?.facts())
    }

    fn fact_names(&self) -> Vec<&str> {
        vec!["program", "argv", "cwd"]
    }

    fn schema(&self) -> Value {
        Command::schema()
    }

    fn describe(&self, payload: &Value) -> Option<Reading> {
        Command::parse(payload).ok().map(|command| command.reading())
    }

    async fn precheck(&self, payload: &Value, _credentials: &Credentials) -> Result<(), Failure> {
        self.with_child(payload, |_| Ok(())).await
    }

    async fn act(&self, action: &Approved) -> Result<Receipt, Failure> {
        self.with_child(action.payload(), child::run).await.map(|()| Receipt::default())
    }

    fn timeout(&self) -> Option<Duration> {
        None
    }
}

/// The environment may hold secrets.
impl fmt::Debug for Subprocess {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Subprocess").finish_non_exhaustive()
    }
}
