//! One entry under `mcp`, as an adapter whose payload is a [`ToolCall`].

use std::{
    path::Path,
    sync::{Arc, Mutex},
    time::Duration,
};

use approval_core::{
    Adapter, Approved, Class, Code, CredentialSource, CredentialSpec, Credentials, Facts, Failure, Handling, Reading,
    Receipt, Refusal, Tools, Value, async_trait, consult, json,
    policy::{Concern, McpServer, Reach},
    shell_word,
};

use crate::{
    CALL_TIME, ToolCall,
    catalog::Catalog,
    connection::Connection,
    locked,
    refresh::Tried,
    reply::{not_sent, unreadable},
};

/// So that a read's own time limit comes before the gate's, which would leave it unknown.
const SPARE_TIME: Duration = Duration::from_secs(5);

pub struct McpAdapter {
    pub(crate) server: McpServer,
    pub(crate) connection: Arc<Connection>,
    pub(crate) catalog: Mutex<Arc<Catalog>>,
    pub(crate) tried: Mutex<Option<Tried>>,
    /// Held while the tools are listed.
    pub(crate) listing: Arc<tokio::sync::Mutex<()>>,
}

impl McpAdapter {
    /// It starts nothing yet. If only the mapping differs from that of `earlier`, they share the running server.
    pub fn new(server: &McpServer, workspace: &Path, earlier: Option<&Self>) -> Self {
        let (connection, listing) = match earlier.filter(|earlier| earlier.connection.reaches(server)) {
            Some(earlier) => (earlier.connection.clone(), earlier.listing.clone()),
            None => (Connection::new(server, workspace).into(), Arc::default()),
        };
        Self { server: server.clone(), connection, catalog: Mutex::default(), tried: Mutex::default(), listing }
    }

    pub fn server(&self) -> &McpServer {
        &self.server
    }

    /// The tools that an agent is told of, each with its class.
    pub fn tools(&self) -> Vec<(Class, Value)> {
        self.catalog().offered().filter_map(|(name, tool)| Some((self.server.class_of(name)?, tool.clone()))).collect()
    }

    pub fn changed_tools(&self) -> Vec<String> {
        self.catalog().on_record.changed.clone()
    }

    /// Whether its tools were ever listed, here or by another process.
    pub fn is_known(&self) -> bool {
        self.catalog().on_record.hash.is_some()
    }

    /// The tools, with secrets redacted, from a connection that is then closed. Nothing is recorded.
    pub async fn probe_tools(&self, vault: &dyn CredentialSource) -> Result<Tools, Refusal> {
        let listed = consult(self, vault, |credentials| async move { Ok(json!(self.list_once(&credentials).await?)) });
        listed.await.and_then(|listed| serde_json::from_value(listed).map_err(unreadable)).map_err(|failure| {
            let mut refusal = Refusal::new(Code::AdapterFailed, failure.message);
            refusal.adapter_code = Some(failure.code);
            refusal
        })
    }

    /// Returns once a server that was started has gone.
    pub async fn close(&self) {
        self.connection.close().await;
    }

    pub(crate) fn catalog(&self) -> Arc<Catalog> {
        locked(&self.catalog).clone()
    }

    async fn list_once(&self, credentials: &Credentials) -> Result<Tools, Failure> {
        let listed = self.connection.list(credentials).await.map_err(|mut failure| {
            let printed = self.connection.last_words();
            if !printed.is_empty() {
                failure.message += &format!("; it printed: {printed}");
            }
            failure
        });
        self.close().await;
        Ok(listed?.tools)
    }

    fn place(&self) -> String {
        match &self.server.reach {
            Some(Reach::Url { url, .. }) => url.clone(),
            _ => self.server.command.iter().map(|word| shell_word(word)).collect::<Vec<_>>().join(" "),
        }
    }
}

#[async_trait]
impl Adapter for McpAdapter {
    fn name(&self) -> &str {
        &self.server.name
    }

    fn classes(&self) -> Vec<&str> {
        let mapped = self.server.tools.values().map(Class::as_str).collect::<std::collections::BTreeSet<_>>();
        mapped.into_iter().chain([McpServer::UNMAPPED_CLASS]).collect()
    }

    fn credentials(&self) -> Vec<CredentialSpec> {
        self.connection.credentials()
    }

    /// Only the class says what a tool does.
    fn reversible(&self) -> Option<bool> {
        None
    }

    fn schema(&self) -> Value {
        let properties = json!({"tool": {"type": "string"}, "arguments": {"type": "object"}});
        json!({"type": "object", "properties": properties, "required": ["tool", "arguments"]})
    }

    fn fact_names(&self) -> Vec<&str> {
        vec!["server", "tool"]
    }

    fn facts(&self, payload: &Value) -> Result<Facts, Failure> {
        let (call, catalog, name) = (read(payload)?, self.catalog(), &self.server.name);
        let tool = call.tool.as_str();
        if !catalog.may_exist(tool) {
            return Err(invalid(format!("{name} has no tool {tool:?}; list the tools again")));
        }
        catalog.check(tool, &call.exact_arguments()).map_err(invalid)?;
        let class = self.server.class_of(tool);
        let handling = Handling {
            repeats: class.as_ref().is_some_and(Class::is_read),
            class,
            concern: match self.server.tools.contains_key(tool) {
                true => catalog.has_changed(tool).then_some(Concern::ToolChanged),
                false => Some(Concern::ToolUnmapped),
            },
            untrusted: self.server.is_untrusted(tool).then(|| format!("tool {tool} of the MCP server {name}")),
            editable: None,
        };
        Ok(Facts::default().with("server", name.as_str()).with("tool", tool).with_handling(handling))
    }

    fn describe(&self, payload: &Value) -> Option<Reading> {
        let call = read(payload).ok()?;
        let server = format!("{} ({})", self.server.name, self.place());
        Some(call.show(Reading::new("Tool call").field("Tool", &call.tool).field("Server", server)))
    }

    /// A call starts only after a [`refresh`](Self::refresh) that worked, since that is what finds a changed tool.
    async fn precheck(&self, _payload: &Value, _credentials: &Credentials) -> Result<(), Failure> {
        let tried = locked(&self.tried).clone();
        tried.map_or_else(|| Err(not_sent("the server's tools have not been listed")), |tried| tried.result)?;
        self.connection.session().map(drop).ok_or_else(|| not_sent("the server has ended"))
    }

    async fn probe(&self, credentials: &Credentials) -> Result<Option<String>, Failure> {
        Ok(Some(format!("The server answers. Tools that it lists: {}.", self.list_once(credentials).await?.len())))
    }

    async fn act(&self, action: &Approved) -> Result<Receipt, Failure> {
        let (call, catalog) = (read(action.payload())?, self.catalog());
        let session = self.connection.session().ok_or_else(|| not_sent("the server has ended"))?;
        // A tool that has changed may no longer be the read that was mapped.
        let is_read = self.server.tools.get(&call.tool).is_some_and(Class::is_read) && !catalog.has_changed(&call.tool);
        let called = session.call(&call, catalog.input_schema(&call.tool), is_read, action.credentials());
        let late = |_| Err(Failure::unknown("mcp-no-answer", format!("the server did not answer in {CALL_TIME:?}")));
        match tokio::time::timeout(CALL_TIME, called).await.unwrap_or_else(late) {
            Ok(result) => Ok(Receipt::default().with_detail(result)),
            // Not temporary: a call that ends its server would end it again, and other calls with it.
            Err(failure) if failure.unknown && is_read => Err(Failure::refused(failure.code, failure.message)),
            Err(failure) => Err(failure),
        }
    }

    fn timeout(&self) -> Option<Duration> {
        Some(CALL_TIME + SPARE_TIME)
    }
}

fn read(payload: &Value) -> Result<ToolCall, Failure> {
    ToolCall::read(payload).map_err(invalid)
}

fn invalid(why: String) -> Failure {
    Failure::refused("mcp-payload-invalid", why)
}
