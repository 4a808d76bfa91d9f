//! Stands between the gate and the adapter under test: notes what passes, and misbehaves when a check asks.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use approval_core::{
    ActionKey, Adapter, Approved, Class, CredentialSpec, Credentials, Facts, Failure, Gate, Observation, Payload,
    Reading, Receipt, Value, Window, async_trait, json, log::Record,
};
use serde::Serialize;
use tokio::sync::{Barrier, Notify};

use crate::{FarSide, Fault, rig::records};

pub const STAGED_CODE: &str = "conformance-staged";
const BARRIER_LIMIT: Duration = Duration::from_secs(10);

pub struct Spy {
    pub adapter: Arc<dyn Adapter>,
    pub far_side: Option<Arc<dyn FarSide>>,
    /// Notified as `act` begins.
    pub acting: Notify,
    gate: Gate,
    seen: Mutex<Seen>,
}

#[derive(Default)]
pub struct Seen {
    pub staged: Staged,
    pub acts: Vec<Act>,
    pub calls: Vec<Call>,
}

#[derive(Clone, Default)]
pub enum Staged {
    #[default]
    None,
    RefusePrecheck,
    /// Holds each spend after its precheck until all have come that far.
    Race(Arc<Barrier>),
    Fail,
    /// Injects it as `act` begins, so that `precheck` cannot meet it first.
    Fault(Fault, usize),
    Leak(String),
    PanicAfterEffect,
}

/// What an `act` was given, and how the log and the far side stood around it.
#[derive(Clone)]
pub struct Act {
    pub began: Instant,
    pub key: ActionKey,
    pub payload: Value,
    pub last_record: Option<Record>,
    pub provider_ref: Option<String>,
    pub effects_on_entry: Option<usize>,
    pub effects_on_return: Option<usize>,
}

/// A call that had credentials, with its result before redaction.
#[derive(Clone)]
pub struct Call {
    pub method: &'static str,
    pub credentials: Credentials,
    pub returned: String,
    pub failed: bool,
}

impl Spy {
    pub fn new(adapter: Arc<dyn Adapter>, far_side: Option<Arc<dyn FarSide>>, gate: Gate) -> Self {
        Self { adapter, far_side, acting: Notify::new(), gate, seen: Mutex::default() }
    }

    pub fn seen(&self) -> MutexGuard<'_, Seen> {
        self.seen.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn staged(&self) -> Staged {
        self.seen().staged.clone()
    }

    fn noted<T: Serialize>(
        &self,
        method: &'static str,
        credentials: &Credentials,
        result: Result<T, Failure>,
    ) -> Result<T, Failure> {
        let call = Call {
            method,
            credentials: credentials.clone(),
            returned: json!(result).to_string(),
            failed: result.is_err(),
        };
        self.seen().calls.push(call);
        result
    }

    fn note_entry(&self, action: &Approved) {
        let (key, payload) = (action.key().clone(), action.payload().clone());
        let last_record = records(&self.gate).unwrap_or_default().pop();
        let effects_on_entry = self.effect_count();
        let act = Act {
            began: Instant::now(),
            key,
            payload,
            last_record,
            provider_ref: None,
            effects_on_entry,
            effects_on_return: None,
        };
        self.seen().acts.push(act);
    }

    fn note_return(&self, result: &Result<Receipt, Failure>) {
        let effects = self.effect_count();
        if let Some(act) = self.seen().acts.last_mut() {
            act.effects_on_return = effects;
            act.provider_ref = result.as_ref().ok().and_then(|receipt| receipt.provider_ref.clone());
        }
    }

    fn effect_count(&self) -> Option<usize> {
        Some(self.far_side.as_ref()?.effects().ok()?.len())
    }
}

#[async_trait]
impl Adapter for Spy {
    async fn act(&self, action: &Approved) -> Result<Receipt, Failure> {
        self.note_entry(action);
        let staged = self.staged();
        if let Staged::Fail = staged {
            return Err(Failure::refused(STAGED_CODE, "the suite staged this failure"));
        }
        if let (Staged::Fault(fault, way), Some(far_side)) = (&staged, &self.far_side) {
            far_side.stage(*fault, *way);
        }
        self.acting.notify_one();
        let result = self.adapter.act(action).await;
        self.note_return(&result);
        let receipt = self.noted("act", action.credentials(), result)?;
        match staged {
            Staged::Leak(secret) => Ok(receipt.with_provider_ref(&secret).with_detail(json!({&secret: [&secret]}))),
            // Unlike `panic!`, this prints nothing.
            Staged::PanicAfterEffect => std::panic::resume_unwind(Box::new(STAGED_CODE)),
            _ => Ok(receipt),
        }
    }

    async fn precheck(&self, payload: &Value, credentials: &Credentials) -> Result<(), Failure> {
        let result = self.noted("precheck", credentials, self.adapter.precheck(payload, credentials).await);
        match self.staged() {
            Staged::RefusePrecheck => return Err(Failure::refused(STAGED_CODE, "the suite staged this refusal")),
            Staged::Race(barrier) => drop(tokio::time::timeout(BARRIER_LIMIT, barrier.wait()).await),
            _ => {}
        }
        result
    }

    async fn probe(&self, credentials: &Credentials) -> Result<Option<String>, Failure> {
        self.noted("probe", credentials, self.adapter.probe(credentials).await)
    }

    async fn observe(&self, window: Window, credentials: &Credentials) -> Result<Option<Observation>, Failure> {
        self.noted("observe", credentials, self.adapter.observe(window, credentials).await)
    }

    fn name(&self) -> &str {
        self.adapter.name()
    }

    fn agent_side(&self) -> Option<approval_core::AgentSide> {
        self.adapter.agent_side()
    }

    fn classes(&self) -> Vec<&str> {
        self.adapter.classes()
    }

    fn serves(&self, class: &Class) -> bool {
        self.adapter.serves(class)
    }

    fn credentials(&self) -> Vec<CredentialSpec> {
        self.adapter.credentials()
    }

    fn reversible(&self) -> Option<bool> {
        self.adapter.reversible()
    }

    fn validate(&self, payload: &Value) -> Result<(), Failure> {
        self.adapter.validate(payload)
    }

    fn facts(&self, payload: &Value) -> Result<Facts, Failure> {
        self.adapter.facts(payload)
    }

    fn fact_names(&self) -> Vec<&str> {
        self.adapter.fact_names()
    }

    fn schema(&self) -> Value {
        self.adapter.schema()
    }

    fn describe(&self, payload: &Value) -> Option<Reading> {
        self.adapter.describe(payload)
    }

    fn reference(&self, key: &ActionKey, payload: &Payload) -> Option<String> {
        self.adapter.reference(key, payload)
    }

    fn timeout(&self) -> Option<Duration> {
        self.adapter.timeout()
    }
}
