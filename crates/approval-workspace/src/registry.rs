//! The adapters that a workspace knows by name.

use std::{
    collections::HashMap,
    path::PathBuf,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use approval_adapter_http::Http;
use approval_adapters::{AgentMail, Email};
use approval_core::{
    ActionKey, Adapter, AdapterSource, Code, CredentialSource, Gate, JsonSize, Payload, Refusal, RequestView,
    plugin::Plugin,
    policy::{self, Declared},
};

use crate::{
    Offer, OfferedTool, Unlocked,
    agent_side::{HostCall, ToolCall},
    function_call::CommandOrFunction,
    mcp_servers::McpServers,
    shares::{Part, Pool},
};

/// For the large payloads that adapters are checking or describing: about one of 16 MiB.
const READING_MEMORY: u32 = 96 << 20;

type Shared = Arc<dyn Adapter>;

pub struct Registry {
    root: PathBuf,
    /// They run where the credentials are.
    added: Vec<Shared>,
    /// They run in the agent's own process; these copies only validate and describe.
    agent_side: Vec<Shared>,
    plugins: Mutex<Vec<(policy::PluginPin, Shared)>>,
    /// Each holds its connections and its access token.
    apis: Mutex<HashMap<String, Arc<Http>>>,
    pub(crate) mcp_servers: McpServers,
    reading: Pool<()>,
}

impl Registry {
    /// The built-in adapters. Plug-ins run in `root`.
    pub fn new(root: PathBuf) -> Result<Self, Refusal> {
        let agent_side: Vec<Shared> =
            vec![Arc::new(CommandOrFunction::default()), Arc::new(ToolCall), Arc::new(HostCall)];
        let empty = Self {
            mcp_servers: McpServers::new(root.clone()),
            root,
            added: Vec::new(),
            agent_side,
            plugins: Mutex::default(),
            apis: Mutex::default(),
            reading: Pool::new(READING_MEMORY, READING_MEMORY),
        };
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

    /// An adapter that runs where the credentials are: added, or declared by the policy that `gate` holds attested.
    ///
    /// It blocks while a plug-in is loaded.
    pub fn held(&self, gate: &Gate, name: &str) -> Result<Shared, Refusal> {
        if let Some(adapter) = named(&self.added, name) {
            return Ok(adapter);
        }
        let policy = gate.standing()?.last_attested;
        self.mcp_servers.retain(policy.as_deref());
        match policy.as_ref().and_then(|policy| policy.declaration(name)).filter(|_| self.agent_side(name).is_none()) {
            Some(Declared::Mcp(server)) => Ok(self.mcp_servers.attested(gate, server)?),
            Some(declared) => self.load(declared),
            None => {
                let known = self.held_names(gate)?.join(", ");
                let message = format!(
                    "there is no adapter {name:?}; use one of {known}, or declare it in the policy and attest it"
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
        let declared = policy.iter().flat_map(|policy| policy.declared()).map(Declared::name);
        Ok(self.added.iter().map(|adapter| adapter.name()).chain(declared).map(str::to_owned).collect())
    }

    /// A plug-in that does not load is not on offer; `doctor` says why.
    pub fn offers(&self, gate: &Gate, credentials: Option<&dyn CredentialSource>) -> Result<Vec<Offer>, Refusal> {
        let loaded = self.held_names(gate)?.into_iter().filter_map(|name| self.held(gate, &name).ok());
        let tools = |name: &str| {
            let tools = self.mcp_servers.named(name)?.tools().into_iter();
            Some(tools.map(|(class, definition)| OfferedTool { class, definition }).collect())
        };
        Ok(loaded.map(|adapter| Offer { tools: tools(adapter.name()), ..Offer::new(&*adapter, credentials) }).collect())
    }

    /// Starts the policy's MCP servers, lists those that are due, and ends those that it no longer names.
    pub async fn keep_servers_up(self: &Arc<Self>, unlocked: &Unlocked) -> Result<(), Refusal> {
        let registry = self.clone();
        let attested = unlocked.gate.off_thread(move |gate| {
            let policy = gate.standing()?.last_attested;
            registry.mcp_servers.retain(policy.as_deref());
            let mut servers = policy.iter().flat_map(|it| it.mcp_servers()).filter(|server| server.reach.is_some());
            servers.try_for_each(|server| registry.mcp_servers.attested(gate, server).map(drop))
        });
        attested.await?;
        self.mcp_servers.keep_up(unlocked).await;
        Ok(())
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
        let reserve = |payload: &Payload| {
            let size = payload.size();
            // Only a server reads several at once, and it does so on threads that may block.
            let wait = || Some(tokio::runtime::Handle::try_current().ok()?.block_on(self.memory_to_read(size)));
            self.reading.try_take(&(), size.memory_to_reserve()).or_else(wait)
        };
        gate.view_within(key, &adapters.iter().map(Arc::as_ref).collect::<Vec<_>>(), reserve)
    }

    /// Waits until there is room to build and check a text of this size. Proposals and cards share that room.
    pub async fn memory_to_read(&self, size: JsonSize) -> Part {
        self.reading.take(&(), size.memory_to_reserve()).await
    }

    fn load(&self, declared: Declared) -> Result<Shared, Refusal> {
        match declared {
            Declared::Plugin(pin) => self.load_plugin(pin),
            Declared::Http(entry) => self.load_api(entry),
            Declared::Mcp(server) => Ok(self.mcp_servers.drafted(server)),
        }
    }

    fn load_api(&self, entry: &policy::HttpEntry) -> Result<Shared, Refusal> {
        let mut apis = self.apis.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(api) = apis.get(&entry.name).filter(|api| api.entry() == entry) {
            return Ok(api.clone());
        }
        let api = Arc::new(Http::new(entry.clone())?);
        apis.insert(entry.name.clone(), api.clone());
        Ok(api)
    }

    fn load_plugin(&self, pin: &policy::PluginPin) -> Result<Shared, Refusal> {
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
        let declared = policy.declared().map(|declared| declared.name().to_owned());
        self.added.iter().map(name).chain(declared).chain(self.agent_side.iter().map(name)).collect()
    }

    fn get(&self, policy: &policy::Policy, name: &str) -> Result<Shared, Refusal> {
        match (named(&self.added, name).or_else(|| self.agent_side(name)), policy.declaration(name)) {
            (Some(adapter), _) => Ok(adapter),
            (None, Some(declared)) => self.load(declared),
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
