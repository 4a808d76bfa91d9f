//! The MCP servers behind the wall, as the holder of the vault keeps them.

use std::{
    collections::HashMap,
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use approval_adapter_mcp::McpAdapter;
use approval_core::{
    Code, Failure, Gate, Refusal,
    policy::{Declared, McpServer, Policy},
};
use tokio::{task::JoinSet, time::timeout};

use crate::Unlocked;

/// How long an agent waits for a server whose tools are known from before.
const PATIENCE: Duration = Duration::from_secs(3);
/// And for one whose tools are not.
const FIRST_PATIENCE: Duration = Duration::from_secs(20);

pub struct McpServers {
    root: PathBuf,
    kept: Mutex<HashMap<String, Arc<McpAdapter>>>,
}

impl McpServers {
    pub(crate) fn new(root: PathBuf) -> Self {
        Self { root, kept: Mutex::default() }
    }

    /// For an entry of the attested policy. It blocks.
    pub(crate) fn attested(&self, gate: &Gate, server: &McpServer) -> Result<Arc<McpAdapter>, Refusal> {
        let adapter = {
            let mut kept = self.kept();
            let adapter = self.reusing(server, kept.get(&server.name));
            kept.insert(server.name.clone(), adapter.clone());
            adapter
        };
        adapter.recall(gate).map(|()| adapter)
    }

    /// For an entry of any policy, which must not take the place of the attested one.
    pub(crate) fn drafted(&self, server: &McpServer) -> Arc<McpAdapter> {
        self.reusing(server, self.named(&server.name).as_ref())
    }

    /// The adapter that the registry last gave out under this name, if that was an MCP server's.
    pub(crate) fn named(&self, name: &str) -> Option<Arc<McpAdapter>> {
        self.kept().get(name).cloned()
    }

    /// Ends the servers that `policy` does not name.
    pub(crate) fn retain(&self, policy: Option<&Policy>) {
        self.kept().retain(|name, _| matches!(policy.and_then(|it| it.declaration(name)), Some(Declared::Mcp(_))));
    }

    /// Learns a server's tools before a call is checked against them. If they were ever listed, an outage refuses nothing.
    pub(crate) async fn before_proposal(adapter: Arc<McpAdapter>, unlocked: &Unlocked) -> Result<(), Refusal> {
        let patience = if adapter.is_known() { PATIENCE } else { FIRST_PATIENCE };
        let why = match timeout(patience, refresh(adapter.clone(), unlocked)).await {
            _ if adapter.is_known() => return Ok(()),
            Ok(Ok(Err(failure))) => failure,
            _ => Failure::temporary("mcp-no-answer", "the server has not answered yet"),
        };
        let name = &adapter.server().name;
        let message = format!("the tools of {name} are not known, so nobody was asked: {}", why.message);
        let mut refusal = Refusal::new(Code::AdapterPrecheckRefused, message);
        refusal.adapter_code = Some(why.code);
        Err(refusal)
    }

    /// Lists or starts each server that is due. It waits only for those that this process has not tried before.
    pub(crate) async fn keep_up(&self, unlocked: &Unlocked) {
        let mut first_tries = JoinSet::new();
        for adapter in self.all().into_iter().filter(|adapter| adapter.is_due() || !adapter.has_been_tried()) {
            let (is_first, patience) =
                (!adapter.has_been_tried(), if adapter.is_known() { PATIENCE } else { FIRST_PATIENCE });
            let refreshed = refresh(adapter, unlocked);
            if is_first {
                first_tries.spawn(timeout(patience, refreshed));
            }
        }
        first_tries.join_all().await;
    }

    /// Returns once every server that was started has gone.
    pub(crate) async fn close(&self) {
        JoinSet::from_iter(self.all().into_iter().map(async |adapter| adapter.close().await)).join_all().await;
    }

    fn reusing(&self, server: &McpServer, earlier: Option<&Arc<McpAdapter>>) -> Arc<McpAdapter> {
        match earlier {
            Some(adapter) if adapter.server() == server => adapter.clone(),
            _ => McpAdapter::new(server, &self.root, earlier.map(Arc::as_ref)).into(),
        }
    }

    fn all(&self) -> Vec<Arc<McpAdapter>> {
        self.kept().values().cloned().collect()
    }

    fn kept(&self) -> MutexGuard<'_, HashMap<String, Arc<McpAdapter>>> {
        self.kept.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// In a task of its own, so that a caller who leaves does not cut a server's start short.
fn refresh(adapter: Arc<McpAdapter>, unlocked: &Unlocked) -> tokio::task::JoinHandle<Result<(), Failure>> {
    let Unlocked { gate, vault, .. } = unlocked.clone();
    tokio::spawn(async move { adapter.refresh(&gate, &*vault).await })
}
