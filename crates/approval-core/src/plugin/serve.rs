//! The program's side of the protocol.

use std::{
    fs::File,
    io::{self, Read, Write},
    os::fd::AsFd,
    process::ExitCode,
    sync::Arc,
};

use serde_json::{Value, json};
use zeroize::Zeroizing;

use super::protocol::{Call, Manifest, Optional, Reply, Request, VERSION};
use crate::{
    Adapter, Approved, Credentials, Failure, Payload, Secret,
    adapter::{OpenWindow, caught, panicked},
};

/// Answers one call from the gate on standard input and output. Make it the whole of a plain, synchronous `main`.
///
/// It starts a Tokio runtime with every driver that is compiled in. From then on the adapter's prints go to standard
/// error, which the gate discards. The program serves only the [`classes`](Adapter::classes) that it lists.
///
/// ```no_run
/// # use approval_core::{Adapter, Approved, Failure, Receipt, async_trait};
/// # struct Announce;
/// # #[async_trait]
/// # impl Adapter for Announce {
/// #     fn name(&self) -> &str { "announce" }
/// #     fn classes(&self) -> Vec<&str> { vec!["public.post"] }
/// #     async fn act(&self, _: &Approved) -> Result<Receipt, Failure> { Ok(Receipt::default()) }
/// # }
/// fn main() -> std::process::ExitCode {
///     approval_core::plugin::serve(Announce)
/// }
/// ```
pub fn serve(adapter: impl Adapter) -> ExitCode {
    match exchange(&adapter) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            let _ = writeln!(io::stderr(), "the plug-in could not answer: {error}");
            ExitCode::FAILURE
        }
    }
}

fn exchange(adapter: &dyn Adapter) -> io::Result<()> {
    // Keeps the credentials out of core dumps and from same-user debuggers that attach from now on.
    #[cfg(target_os = "linux")]
    rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable)?;
    let mut replies = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    rustix::stdio::dup2_stdout(io::stderr())?;

    let mut input = Zeroizing::new(Vec::new());
    io::stdin().read_to_end(&mut input)?;
    let reply = match serde_json::from_slice::<Request>(&input) {
        Ok(request) if request.protocol == VERSION => reply(adapter, request)?,
        _ => {
            let message = format!("this is an approval plug-in, and that was no request of protocol {VERSION}");
            Reply::new(Err(Failure::refused("plugin-bad-request", message)), Vec::new())
        }
    };
    replies.write_all(&serde_json::to_vec(&reply)?)?;
    replies.write_all(b"\n")
}

fn reply(adapter: &dyn Adapter, Request { call, mut credentials, .. }: Request) -> io::Result<Reply> {
    let declared = adapter.credentials().into_iter().map(|spec| {
        let value = credentials.remove(spec.name.as_str()).map(Secret::new);
        (spec.name, value)
    });
    let window = OpenWindow::new(Arc::new(declared.collect()));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = caught(|| runtime.block_on(dispatch(adapter, call, &window.0))).unwrap_or_else(|| Err(panicked()));
    // Work that the adapter left behind must not hold back the reply.
    runtime.shutdown_background();
    Ok(Reply::new(result, window.0.undeclared_reads()))
}

async fn dispatch(adapter: &dyn Adapter, call: Call<'_>, credentials: &Credentials) -> Result<Value, Failure> {
    Ok(match call {
        Call::Manifest => json!(manifest(adapter)),
        Call::Validate { payload } => {
            adapter.validate(&payload)?;
            // The gate will not ask for facts, so a cost that is stated without its name would be lost.
            if adapter.fact_names().is_empty() {
                adapter.facts(&payload)?.check_declared(&[])?;
            }
            Value::Null
        }
        Call::Facts { payload } => json!(adapter.facts(&payload)?),
        Call::Describe { payload } => json!(adapter.describe(&payload)),
        Call::Precheck { payload } => json!(adapter.precheck(&payload, credentials).await?),
        Call::Probe => json!(adapter.probe(credentials).await?),
        Call::Observe { window } => json!(adapter.observe(window, credentials).await?),
        Call::Act { key, payload, payload_hash, idempotency_key } => {
            let payload = Payload::new(&payload).ok().filter(|payload| payload.hash() == payload_hash);
            let payload =
                payload.ok_or_else(|| Failure::refused("plugin-bad-request", "the payload has another hash"))?;
            let action = Approved { key, payload, start: idempotency_key, credentials: credentials.clone() };
            json!(adapter.act(&action).await?)
        }
    })
}

fn manifest(adapter: &dyn Adapter) -> Manifest {
    // A trait does not tell which of its defaults were overridden.
    let mut methods =
        vec![Optional::Validate, Optional::Describe, Optional::Precheck, Optional::Probe, Optional::Observe];
    let fact_names: Vec<_> = adapter.fact_names().into_iter().map(Into::into).collect();
    methods.extend((!fact_names.is_empty()).then_some(Optional::Facts));
    Manifest {
        name: adapter.name().into(),
        classes: adapter.classes().into_iter().map(Into::into).collect(),
        methods,
        fact_names,
        credentials: adapter.credentials(),
        reversible: adapter.reversible(),
        schema: Some(adapter.schema()),
        timeout_ms: Some(adapter.timeout().and_then(|limit| limit.as_millis().try_into().ok()).unwrap_or(u64::MAX)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Facts, Money, Receipt, async_trait};

    struct Unnamed;

    #[async_trait]
    impl Adapter for Unnamed {
        fn name(&self) -> &str {
            "pay"
        }

        fn classes(&self) -> Vec<&str> {
            vec!["pay"]
        }

        fn facts(&self, payload: &Value) -> Result<Facts, Failure> {
            Ok(if payload.is_null() { Facts::default() } else { Facts::default().with_cost(Money::ZERO) })
        }

        async fn act(&self, _: &Approved) -> Result<Receipt, Failure> {
            Ok(Receipt::default())
        }
    }

    #[test]
    fn an_adapter_that_names_no_facts_is_not_asked_for_any_and_may_state_none() {
        assert!(!json!(manifest(&Unnamed)).to_string().contains("fact"));
        let validate = |payload: Value| {
            let request = json!({"protocol": 1, "method": "validate", "payload": payload});
            json!(reply(&Unnamed, serde_json::from_value(request).unwrap()).unwrap())
        };
        assert_eq!(validate(Value::Null), json!({"protocol": 1, "ok": null}));
        assert_eq!(validate(json!({}))["error"]["code"], "adapter-facts-invalid");
    }
}
