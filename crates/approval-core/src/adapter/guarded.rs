//! Every call into an adapter goes through here: a credential window, a time limit, a caught panic, redaction.

use std::{
    future::poll_fn,
    panic::{AssertUnwindSafe, catch_unwind},
    pin::pin,
    sync::Arc,
    task::Poll,
};

use serde_json::Value;

use super::{
    Adapter, Approved, CredentialError, CredentialSource, CredentialStore, Credentials, Facts, Failure, Observation,
    Receipt, Window,
    credentials::{Declared, OpenWindow},
    redact::Redactor,
};
use crate::{ActionKey, Code, Digest, Payload, Refusal, Remedy};

const TIMED_OUT: &str = "adapter-timed-out";

/// Runs the adapter's [`probe`](Adapter::probe), under the same rules as any other call.
pub async fn probe(adapter: &dyn Adapter, source: &dyn CredentialSource) -> Result<Option<String>, Refusal> {
    let mut held = Held::resolve(adapter, source)?;
    let window = held.window();
    let found = bounded(adapter, async { adapter.probe(&window.0).await }).await;
    held.close(window);
    let found = found.map_err(|failure| held.refusal(Code::AdapterFailed, failure))?;
    Ok(found.map(|text| held.redactor.text(&text)))
}

/// Runs the adapter's [`observe`](Adapter::observe), under the same rules as any other call.
pub async fn observe(
    adapter: &dyn Adapter,
    source: &dyn CredentialSource,
    span: Window,
) -> Result<Option<Observation>, Refusal> {
    let mut held = Held::resolve(adapter, source)?;
    let window = held.window();
    let found = bounded(adapter, async { adapter.observe(span, &window.0).await }).await;
    held.close(window);
    let mut found = found.map_err(|failure| held.refusal(Code::AdapterFailed, failure))?;
    for effect in found.iter_mut().flat_map(|observation| &mut observation.effects) {
        for text in [&mut effect.id, &mut effect.class, &mut effect.detail].into_iter().chain(&mut effect.actor_hint) {
            *text = held.redactor.text(text);
        }
    }
    Ok(found)
}

/// Makes a call of the adapter's own, under the same rules as any other.
#[doc(hidden)]
pub async fn consult<Call: Future<Output = Result<Value, Failure>>>(
    adapter: &dyn Adapter,
    source: &dyn CredentialSource,
    call: impl FnOnce(Credentials) -> Call,
) -> Result<Value, Failure> {
    let mut held = Held::resolve(adapter, source).map_err(|it| Failure::refused(it.code.as_str(), it.message))?;
    let window = held.window();
    let found = bounded(adapter, call(window.0.clone())).await;
    held.close(window);
    let found = found.map_err(|failure| held.redacted(failure))?;
    Ok(held.redactor.value(found))
}

/// The values of one adapter's declared credentials, read once so that every step sees the same ones.
pub(crate) struct Held<'a> {
    adapter: &'a dyn Adapter,
    declared: Arc<Declared>,
    store: Option<Arc<dyn CredentialStore>>,
    redactor: Redactor,
}

impl<'a> Held<'a> {
    pub fn resolve(adapter: &'a dyn Adapter, source: &dyn CredentialSource) -> Result<Self, Refusal> {
        let unavailable = |error: CredentialError| {
            let name = adapter.name();
            let advice = match error {
                CredentialError::Missing(_) => format!("; {}", source.adviser()(Remedy::StoreCredential(name))),
                _ => String::new(),
            };
            Refusal::new(Code::CredentialUnavailable, format!("{error}{advice}")).with_adapter_code(error.code())
        };
        let (mut declared, mut secrets) = (Declared::new(), Vec::new());
        let specs = adapter.credentials();
        let names: Vec<_> = specs.iter().map(|spec| spec.name.as_str()).collect();
        if let Some(own) = names.iter().find(|name| name.starts_with("approval.")) {
            return Err(unavailable(CredentialError::Refused(format!("{own} belongs to the gate"))));
        }
        let values =
            if names.is_empty() { Vec::new() } else { source.credentials_at_once(&names).map_err(unavailable)? };
        for (spec, value) in specs.into_iter().zip(values) {
            if value.is_none() && !spec.optional {
                return Err(unavailable(CredentialError::Missing(spec.name)));
            }
            secrets.extend(value.clone().filter(|_| spec.secret));
            declared.insert(spec.name, value);
        }
        Ok(Self { adapter, declared: Arc::new(declared), store: source.store(), redactor: Redactor::new(&secrets) })
    }

    pub async fn precheck(&mut self, payload: &Payload) -> Result<(), Failure> {
        let (adapter, window) = (self.adapter, self.window());
        let checked = bounded(adapter, async { adapter.precheck(payload.value(), &window.0).await }).await;
        self.close(window);
        // A precheck has no effect, so one that ran out of time leaves nothing unknown.
        checked.map_err(|failure| Failure {
            temporary: failure.temporary || failure.code == TIMED_OUT,
            unknown: false,
            ..self.redacted(failure)
        })
    }

    pub async fn act(&mut self, key: ActionKey, payload: Payload, start: Digest) -> Result<Receipt, Failure> {
        let (adapter, window) = (self.adapter, self.window());
        let action = Approved { key, payload, start, credentials: window.0.clone() };
        let result = bounded(adapter, async { adapter.act(&action).await }).await;
        self.close(window);
        let receipt = result.map_err(|failure| self.redacted(failure))?;
        let provider_ref =
            receipt.provider_ref.filter(|id| self.redactor.text(id) == *id).filter(|id| crate::gate::is_loggable(id));
        Ok(Receipt { provider_ref, detail: self.redactor.value(receipt.detail) })
    }

    pub fn redactions(&self) -> usize {
        self.redactor.hits
    }

    fn window(&self) -> OpenWindow {
        OpenWindow::new(self.declared.clone()).with_store(self.store.clone())
    }

    fn close(&mut self, window: OpenWindow) {
        self.redactor.add(&window.close());
    }

    fn redacted(&mut self, failure: Failure) -> Failure {
        Failure { code: self.redactor.text(&failure.code), message: self.redactor.text(&failure.message), ..failure }
    }

    fn refusal(&mut self, code: Code, failure: Failure) -> Refusal {
        self.redacted(failure).into_refusal(code)
    }
}

/// Validates a payload and works out its facts. The adapter's objection becomes a refusal with `code`.
#[doc(hidden)]
pub fn facts_of(adapter: &dyn Adapter, payload: &Value, code: Code) -> Result<Facts, Refusal> {
    let stated = caught(|| adapter.validate(payload).and_then(|()| adapter.facts(payload)));
    let checked = stated.unwrap_or_else(|| Err(panicked())).and_then(|facts| match facts.flaw() {
        Some(flaw) => {
            Err(Failure::refused("adapter-facts-invalid", format!("the adapter's facts cannot be used: {flaw}")))
        }
        None => Ok(facts),
    });
    checked.map_err(|failure| failure.into_refusal(code))
}

/// What `call` returns, or `None` if it panics.
pub(crate) fn caught<T>(call: impl FnOnce() -> T) -> Option<T> {
    catch_unwind(AssertUnwindSafe(call)).ok()
}

async fn bounded<T>(adapter: &dyn Adapter, call: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
    let mut call = pin!(call);
    let call =
        poll_fn(|context| caught(|| call.as_mut().poll(context)).unwrap_or_else(|| Poll::Ready(Err(panicked()))));
    let Some(limit) = adapter.timeout() else { return call.await };
    let late = |_| Err(Failure::unknown(TIMED_OUT, format!("the adapter did not finish in {limit:?}")));
    tokio::time::timeout(limit, call).await.unwrap_or_else(late)
}

/// The panic's own text is left out, since it may quote anything.
pub(crate) fn panicked() -> Failure {
    Failure::unknown("adapter-panicked", "the adapter panicked")
}
