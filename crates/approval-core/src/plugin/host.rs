//! The gate's side: a pinned program as an adapter.

use std::{borrow::Cow, fmt::Display, path::Path, time::Duration};

use async_trait::async_trait;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{
    PinnedProgram, call,
    process::Program,
    protocol::{Call, Manifest, Optional},
};
use crate::{
    Adapter, Approved, Class, Code, CredentialSpec, Credentials, Digest, Facts, Failure, Observation, Reading, Receipt,
    Refusal, Window,
};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(300);
const MAX_TIMEOUT: Duration = Duration::from_secs(3600);

/// An [`Adapter`] that runs a program for each call.
///
/// The program gets a fixed `PATH` and no other variable, `/` as its working folder, and credentials on standard
/// input. It is not sandboxed. Loading, `validate`, `facts` and `describe` each block for a run of at most five seconds.
#[derive(Debug)]
pub struct Plugin {
    program: Program,
    manifest: Manifest,
}

impl Plugin {
    /// Loads the program that the operator pinned as `name`, or refuses `plugin-refused`.
    ///
    /// The file is read once, into a private copy that runs only if it has this hash. Its path must be absolute, and
    /// neither lead into `forbidden_dir`, the workspace, nor pass through it. Of the credentials that the program
    /// declares it gets only those that are allowed, and it must be able to do without the rest.
    pub fn load(
        name: &str,
        program: &Path,
        sha256: Digest,
        allowed_credentials: &[String],
        forbidden_dir: &Path,
    ) -> Result<Self, Refusal> {
        let refusal = |why: String| refused(program, why);
        let pinned =
            PinnedProgram::load(program, sha256, &format!("adapters.{name}"), forbidden_dir).map_err(refusal)?;
        let mut plugin = Self::introduced(program, pinned)?;
        let Manifest { name: own_name, credentials, .. } = &mut plugin.manifest;
        if own_name != name {
            return Err(refusal(format!("it is pinned as {name} but is called {own_name}; pin it under that name")));
        }
        let withheld = credentials.extract_if(.., |spec| !allowed_credentials.contains(&spec.name));
        let needed: Vec<_> = withheld.filter(|spec| !spec.optional).map(|spec| spec.name).collect();
        if !needed.is_empty() {
            return Err(refusal(format!(
                "it needs {}, which the pin does not allow; a human can add to `adapters.{name}.credentials` in the \
                 policy and attest that",
                needed.join(" and ")
            )));
        }
        Ok(plugin)
    }

    /// Loads whatever is at `program`, with every credential that it declares. This is for testing a program with
    /// made-up credentials; never give the result a real vault.
    #[doc(hidden)]
    pub fn load_unpinned(program: &Path) -> Result<Self, Refusal> {
        Self::introduced(program, PinnedProgram::as_it_is(program).map_err(|why| refused(program, why))?)
    }

    /// Keeps its standard error, so that a test can look for made-up secrets there.
    #[doc(hidden)]
    #[must_use]
    pub fn printing_to(mut self, file: std::fs::File) -> Self {
        self.program.stderr = Some(file);
        self
    }

    /// The hash of the bytes that run, which is what a pin names.
    pub fn sha256(&self) -> Digest {
        self.program.pinned.sha256
    }

    fn introduced(path: &Path, pinned: PinnedProgram) -> Result<Self, Refusal> {
        let program = Program { pinned, stderr: None };
        let manifest = call::blocking(&program, Call::Manifest)
            .map_err(|failure| refused(path, failure.message).with_adapter_code(failure.code))?;
        check_manifest(&manifest).map_err(|why| refused(path, why))?;
        Ok(Self { program, manifest })
    }

    fn has(&self, method: Optional) -> bool {
        self.manifest.methods.contains(&method)
    }

    async fn call<T: DeserializeOwned>(&self, call: Call<'_>, credentials: &Credentials) -> Result<T, Failure> {
        call::with_credentials(&self.program, call, &self.manifest.credentials, credentials).await
    }
}

fn check_manifest(Manifest { classes, timeout_ms, methods, fact_names, .. }: &Manifest) -> Result<(), String> {
    if methods.contains(&Optional::Facts) == fact_names.is_empty() {
        return Err("its manifest needs both the method `facts` and `fact_names`, or neither".into());
    }
    if classes.is_empty() || *timeout_ms == Some(0) {
        return Err("its manifest needs at least one class, and no `timeout_ms` of 0".into());
    }
    classes.iter().try_for_each(|class| class.parse::<Class>().map(drop).map_err(|why| format!("its manifest: {why}")))
}

fn refused(program: &Path, why: impl Display) -> Refusal {
    Refusal::new(Code::PluginRefused, format!("the plug-in {} cannot be used: {why}", program.display()))
}

#[async_trait]
impl Adapter for Plugin {
    fn name(&self) -> &str {
        &self.manifest.name
    }

    fn classes(&self) -> Vec<&str> {
        self.manifest.classes.iter().map(String::as_str).collect()
    }

    async fn act(&self, action: &Approved) -> Result<Receipt, Failure> {
        let call = Call::Act {
            key: action.key.clone(),
            payload: Cow::Borrowed(action.payload()),
            payload_hash: action.payload_hash(),
            idempotency_key: action.start,
        };
        self.call(call, action.credentials()).await
    }

    fn credentials(&self) -> Vec<CredentialSpec> {
        self.manifest.credentials.clone()
    }

    fn reversible(&self) -> Option<bool> {
        self.manifest.reversible
    }

    fn validate(&self, payload: &Value) -> Result<(), Failure> {
        if !self.has(Optional::Validate) {
            return Ok(());
        }
        call::blocking(&self.program, Call::Validate { payload: Cow::Borrowed(payload) })
    }

    fn facts(&self, payload: &Value) -> Result<Facts, Failure> {
        if !self.has(Optional::Facts) {
            return Ok(Facts::default());
        }
        let facts: Facts = call::blocking(&self.program, Call::Facts { payload: Cow::Borrowed(payload) })?;
        // A misspelt target would be the same for every payload, and one standing approval would cover them all.
        facts.check_declared(&self.fact_names()).map(|()| facts)
    }

    fn fact_names(&self) -> Vec<&str> {
        self.manifest.fact_names.iter().map(String::as_str).collect()
    }

    fn schema(&self) -> Value {
        self.manifest.schema.clone().unwrap_or_else(|| json!({"type": "object"}))
    }

    /// If the program fails, the approver sees the JSON, which leaves nothing out.
    fn describe(&self, payload: &Value) -> Option<Reading> {
        if !self.has(Optional::Describe) {
            return None;
        }
        call::blocking(&self.program, Call::Describe { payload: Cow::Borrowed(payload) }).ok()?
    }

    async fn precheck(&self, payload: &Value, credentials: &Credentials) -> Result<(), Failure> {
        if !self.has(Optional::Precheck) {
            return Ok(());
        }
        self.call(Call::Precheck { payload: Cow::Borrowed(payload) }, credentials).await
    }

    async fn probe(&self, credentials: &Credentials) -> Result<Option<String>, Failure> {
        if !self.has(Optional::Probe) {
            return Ok(None);
        }
        self.call(Call::Probe, credentials).await
    }

    async fn observe(&self, window: Window, credentials: &Credentials) -> Result<Option<Observation>, Failure> {
        if !self.has(Optional::Observe) {
            return Ok(None);
        }
        self.call(Call::Observe { window }, credentials).await
    }

    fn timeout(&self) -> Option<Duration> {
        Some(self.manifest.timeout_ms.map_or(DEFAULT_TIMEOUT, Duration::from_millis).min(MAX_TIMEOUT))
    }
}
