//! The adapters that a gate can ask for facts when its caller brings none.

use std::sync::Arc;

use super::{Action, Gate};
use crate::{Adapter, Code, Facts, Payload, Refusal, facts_of, policy::Policy, refusal::refuse};

#[doc(hidden)]
pub trait AdapterSource: Send + Sync {
    fn names(&self, policy: &Policy) -> Vec<String>;

    /// It may load and run a program that `policy` pins, so a human must have agreed to that policy's pins.
    fn get(&self, policy: &Policy, name: &str) -> Result<Arc<dyn Adapter>, Refusal>;

    /// Those that need no loading.
    fn at_hand(&self) -> &[Arc<dyn Adapter>] {
        &[]
    }
}

impl AdapterSource for Vec<Arc<dyn Adapter>> {
    fn at_hand(&self) -> &[Arc<dyn Adapter>] {
        self
    }

    fn names(&self, _: &Policy) -> Vec<String> {
        self.iter().map(|adapter| adapter.name().into()).collect()
    }

    fn get(&self, _: &Policy, name: &str) -> Result<Arc<dyn Adapter>, Refusal> {
        match self.iter().find(|adapter| adapter.name() == name) {
            Some(adapter) => Ok(adapter.clone()),
            None => refuse!(AdapterUnknown, "this gate knows no adapter {name:?}; give it one (`Gate::with_adapters`)"),
        }
    }
}

impl Gate {
    /// Gives it the adapters to ask for [facts](Adapter::facts) in the verbs that take none: attesting, a declared
    /// action's request, a retry and a standing approval. Without them, rules that test facts are undecided there.
    /// [`view`](Self::view) uses them too.
    #[must_use]
    pub fn with_adapters(self, adapters: impl IntoIterator<Item = Arc<dyn Adapter>>) -> Self {
        self.with_adapter_source(Arc::new(Vec::from_iter(adapters)))
    }

    #[doc(hidden)]
    #[must_use]
    pub fn with_adapter_source(self, adapters: Arc<dyn AdapterSource>) -> Self {
        Self { adapters, ..self }
    }

    /// The facts by the action's adapter or, if it names none, by the first that could execute it. An adapter may run
    /// a program, so never call this under the store's lock.
    pub(super) fn facts(&self, policy: &Policy, action: &Action, payload: &Payload) -> Option<Facts> {
        let names = action.adapter.clone().map_or_else(|| self.adapters.names(policy), |name| vec![name]);
        let adapters = names.iter().filter_map(|name| self.adapters.get(policy, name).ok());
        adapters
            .filter(|adapter| adapter.serves(&action.class))
            .find_map(|adapter| facts_of(&*adapter, payload.value(), Code::PayloadInvalid).ok())
    }

    /// The action as `policy` reads it, from its stored payload.
    pub(super) fn examined(&self, policy: &Policy, action: Action) -> Action {
        let stored = action.payload_hash.filter(|_| policy.has_rules_for(&action.class));
        let payload = stored.and_then(|hash| self.payload(hash).ok()?);
        let facts = payload.as_ref().and_then(|payload| self.facts(policy, &action, payload));
        action.examined(policy, payload.as_ref(), facts.as_ref())
    }
}
