//! Each adapter, driven through the real gate against a far side on loopback.
#![allow(clippy::unwrap_used, clippy::panic, reason = "test helpers")]

mod agentmail;
mod agentmail_draft;
mod conformance;
mod email;
mod email_forms;
mod email_tls;
mod facts;
mod http;
mod outages;
mod subprocess;

use std::{collections::BTreeMap, process::Command};

use approval_core::{
    ActionKey, Adapter, Attempt, CredentialSource, Decision, Executed, Gate, NotExecuted, OwnerGesture, Payload,
    Proposal, Value,
};

const POLICY: &str = "```yaml approval-policy\nversion: \"0.1\"\ndefaults:\n  autonomy: manual\n```\n";

type Vault = BTreeMap<String, String>;
type Result = std::result::Result<Executed, NotExecuted>;

/// A real grant for one payload.
struct Granted<A> {
    gate: Gate,
    adapter: A,
    key: ActionKey,
}

impl<A: Adapter> Granted<A> {
    fn new(adapter: A, payload: &Value) -> Self {
        let gate = Gate::in_memory(POLICY);
        let owner = OwnerGesture::assert_the_owner_is_present("human:owner".parse().unwrap(), "cli").unwrap();
        gate.attest(&owner).unwrap();
        let mut proposal = Proposal::new(Payload::new(payload).unwrap());
        proposal.class = adapter.classes().is_empty().then(|| "ops.deploy".parse().unwrap());
        let key = gate.propose(&"agent:test".parse().unwrap(), &adapter, &proposal).unwrap().key;
        gate.grant(&owner, &Decision::on(key.clone())).unwrap();
        Self { gate, adapter, key }
    }

    async fn execute(&self, credentials: &dyn CredentialSource) -> Result {
        let attempt = Attempt::new("agent:test".parse().unwrap(), self.key.clone());
        self.gate.execute(attempt, &self.adapter, credentials).await
    }
}

/// How far an execution got, and the adapter's code.
fn ending(result: &Result) -> (&str, &str) {
    let Err(not) = result else { return ("done", "") };
    let stage = match not.refusal().code.as_str() {
        "adapter-precheck-refused" => "unspent",
        "adapter-failed" => "failed",
        "execution-indeterminate" => "unknown",
        other => other,
    };
    (stage, not.refusal().adapter_code.as_deref().unwrap_or_default())
}

fn message(result: &Result) -> &str {
    &result.as_ref().unwrap_err().refusal().message
}

/// `object` with the members of `changes`.
fn with(mut object: Value, changes: Value) -> Value {
    object.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    object
}

fn storing(mut vault: Vault, changes: &[(&str, &str)]) -> Vault {
    vault.extend(changes.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())));
    vault
}

fn fields(adapter: &dyn Adapter, payload: &Value) -> Vec<String> {
    let reading = adapter.describe(payload).unwrap();
    reading.fields.iter().map(|field| format!("{}: {}", field.label, field.value)).collect()
}

/// For a test that needs its own signals or environment: runs it again in a process of its own, and is true there.
fn is_alone(variables: &[(&str, &str)]) -> bool {
    if std::env::var_os("TEST_IS_ALONE").is_some() {
        return true;
    }
    let mut again = Command::new(std::env::current_exe().unwrap());
    again.args(["--exact", std::thread::current().name().unwrap()]).env("TEST_IS_ALONE", "1");
    let output = again.envs(variables.iter().copied()).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains("ok. 1 passed"), "{output:?}");
    false
}
