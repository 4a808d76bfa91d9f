//! The adapters that a workspace knows by name.

use std::{
    path::PathBuf,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use approval_adapters::{AgentMail, Email, Subprocess};
use approval_core::{
    ActionKey, Adapter, AdapterSource, Code, CredentialSource, Gate, Refusal, RequestView, plugin::Plugin, policy,
};

use crate::{
    Offer,
    agent_side::{HostCall, ToolCall},
};

type Shared = Arc<dyn Adapter>;

pub struct Registry {
    root: PathBuf,
    /// They run where the credentials are.
    added: Vec<Shared>,
    /// They run in the agent's own process; these copies only validate and describe.
    agent_side: Vec<Shared>,
    plugins: Mutex<Vec<(policy::PluginPin, Shared)>>,
}

impl Registry {
    /// The built-in adapters. Plug-ins run in `root`.
    pub fn new(root: PathBuf) -> Result<Self, Refusal> {
        let agent_side: Vec<Shared> = vec![Arc::new(Subprocess::default()), Arc::new(ToolCall), Arc::new(HostCall)];
        let empty = Self { root, added: Vec::new(), agent_side, plugins: Mutex::default() };
        empty.with(Arc::new(Email::default()))?.with(Arc::new(AgentMail::default()))
    }

    /// Adds an adapter that runs where the credentials are, unless its name is taken or reserved.
    pub fn with(mut self, adapter: Shared) -> Result<Self, Refusal> {
        let name = adapter.name();
        if self.agent_side(name).or_else(|| named(&self.added, name)).is_some() {
            return Err(Refusal::new(Code::Usage, format!("the adapter name {name:?} is taken; choose another")));
        }
        self.added.push(adapter);
        Ok(self)
    }

    /// An adapter that runs where the credentials are: added, or pinned by the policy that `gate` holds attested.
    ///
    /// It blocks while a plug-in is loaded.
    pub fn held(&self, gate: &Gate, name: &str) -> Result<Shared, Refusal> {
        if let Some(adapter) = named(&self.added, name) {
            return Ok(adapter);
        }
        let standing = gate.standing()?;
        let pins = standing.last_attested.as_deref().map_or(&[][..], policy::Policy::plugins);
        match pins.iter().find(|pin| pin.name == name && self.agent_side(name).is_none()) {
            Some(pin) => self.load(pin),
            None => {
                let known = self.held_names(gate)?.join(", ");
                let message = format!(
                    "there is no adapter {name:?}; use one of {known}, or pin a program in the policy and attest it"
                );
                Err(Refusal::new(Code::AdapterUnknown, message))
            }
        }
    }

    /// A built-in adapter that waits at most `limit` for each answer of its provider.
    pub fn impatient(name: &str, limit: Duration) -> Result<Shared, Refusal> {
        let built_in: [Shared; 2] =
            [Arc::new(Email::default().with_timeout(limit)), Arc::new(AgentMail::default().with_timeout(limit))];
        let message = "--timeout is for email and agentmail; leave it out, since a plug-in's manifest sets its own";
        named(&built_in, name).ok_or_else(|| Refusal::new(Code::Usage, message))
    }

    pub fn held_names(&self, gate: &Gate) -> Result<Vec<String>, Refusal> {
        let policy = gate.standing()?.last_attested;
        let pinned = policy.iter().flat_map(|policy| policy.plugins()).map(|pin| pin.name.clone());
        Ok(self.added.iter().map(|adapter| adapter.name().to_owned()).chain(pinned).collect())
    }

    /// A plug-in that does not load is not on offer; `doctor` says why.
    pub fn offers(&self, gate: &Gate, credentials: Option<&dyn CredentialSource>) -> Result<Vec<Offer>, Refusal> {
        let loaded = self.held_names(gate)?.into_iter().filter_map(|name| self.held(gate, &name).ok());
        Ok(loaded.map(|adapter| Offer::new(&*adapter, credentials)).collect())
    }

    pub fn agent_side(&self, name: &str) -> Option<Shared> {
        named(&self.agent_side, name)
    }

    pub fn any(&self, gate: &Gate, name: &str) -> Result<Shared, Refusal> {
        self.agent_side(name).map_or_else(|| self.held(gate, name), Ok)
    }

    /// An action as its approver sees it. A plug-in that does not load leaves its payload shown as JSON.
    pub fn view(&self, gate: &Gate, key: &ActionKey) -> Result<RequestView, Refusal> {
        let adapters = match gate.action(key)?.adapter {
            Some(name) => self.any(gate, &name).into_iter().collect(),
            None => [&self.added[..], &self.agent_side[..]].concat(),
        };
        gate.view(key, &adapters.iter().map(Arc::as_ref).collect::<Vec<_>>())
    }

    fn load(&self, pin: &policy::PluginPin) -> Result<Shared, Refusal> {
        let mut plugins = self.plugins.lock().unwrap_or_else(PoisonError::into_inner);
        plugins.retain(|(loaded, _)| loaded.name != pin.name || loaded == pin);
        if let Some((_, plugin)) = plugins.iter().find(|(loaded, _)| loaded == pin) {
            return Ok(plugin.clone());
        }
        let plugin: Shared = Arc::new(Plugin::load(&pin.name, &pin.program, pin.sha256, &pin.credentials, &self.root)?);
        plugins.push((pin.clone(), plugin.clone()));
        Ok(plugin)
    }
}

impl AdapterSource for Registry {
    /// Those that hold credentials come first, since the agent's side serves every class.
    fn names(&self, policy: &policy::Policy) -> Vec<String> {
        let name = |adapter: &Shared| adapter.name().to_owned();
        let pinned = policy.plugins().iter().map(|pin| pin.name.clone());
        self.added.iter().map(name).chain(pinned).chain(self.agent_side.iter().map(name)).collect()
    }

    fn get(&self, policy: &policy::Policy, name: &str) -> Result<Shared, Refusal> {
        match (
            named(&self.added, name).or_else(|| self.agent_side(name)),
            policy.plugins().iter().find(|pin| pin.name == name),
        ) {
            (Some(adapter), _) => Ok(adapter),
            (None, Some(pin)) => self.load(pin),
            (None, None) => Err(Refusal::new(
                Code::AdapterUnknown,
                format!("there is no adapter {name:?}; use one of {}", self.names(policy).join(", ")),
            )),
        }
    }
}

fn named(adapters: &[Shared], name: &str) -> Option<Shared> {
    adapters.iter().find(|adapter| adapter.name() == name).cloned()
}
