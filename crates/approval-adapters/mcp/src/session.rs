//! The protocol above either transport: the handshake, the list of tools, and a call.

use std::{
    sync::atomic::{AtomicU64, Ordering},
    time::Duration,
};

use approval_core::{Credentials, Failure, Secret, Tools, Value, json};
use serde::{Deserialize, Serialize};

use crate::{
    ToolCall,
    http::{Http, mirrored_arguments},
    pipes::Pipes,
    reply::{Reply, outcome},
};

const LAST_WITH_HANDSHAKE: &str = "2025-11-25";
const WITHOUT_HANDSHAKE: &str = "2026-07-28";
const MAX_TOOLS: usize = 1000;
const MAX_PAGES: usize = 100;
const MAX_LIST_BYTES: usize = 4 << 20;

pub enum Transport {
    Pipes(Pipes),
    Http(Http),
}

pub struct Session {
    pub transport: Transport,
    /// Empty during the handshake.
    revision: String,
    last_id: AtomicU64,
    /// The secrets that it was opened with. The server can still echo one that the vault has since replaced.
    given: Vec<Secret>,
}

#[derive(Serialize, Deserialize)]
pub struct Listing {
    pub tools: Tools,
    /// How long the server says that it holds.
    pub lasts: Duration,
}

impl Session {
    pub fn new(transport: Transport, given: Vec<Secret>) -> Self {
        Self { transport, revision: String::new(), last_id: AtomicU64::new(0), given }
    }

    /// Most servers know the handshake. One that refuses it is spoken to in the revision that has none.
    pub async fn open(&mut self, credentials: &Credentials) -> Result<(), Failure> {
        let hello = json!({"protocolVersion": LAST_WITH_HANDSHAKE, "capabilities": {}, "clientInfo": client()});
        let agreed = self.request("initialize", hello, None, true, credentials).await?.ok();
        let revision = agreed.as_ref().and_then(|agreed| agreed["protocolVersion"].as_str());
        self.revision = revision.unwrap_or(WITHOUT_HANDSHAKE).into();
        let ready = json!({"jsonrpc": "2.0", "method": "notifications/initialized"});
        match &self.transport {
            _ if !self.has_handshake() => Ok(()),
            Transport::Pipes(pipes) => pipes.send(&ready).await,
            Transport::Http(http) => http.post(&ready, &self.headers(&ready, None), true, credentials).await.map(drop),
        }
    }

    pub async fn list(&self, credentials: &Credentials) -> Result<Listing, Failure> {
        let unlisted = |why: String| Failure::refused("mcp-unlisted", format!("the server lists no tools: {why}"));
        self.pipes().inspect(|pipes| pipes.has_new_tools().store(false, Ordering::Relaxed));
        let (mut tools, mut params, mut bytes) = (Tools::new(), json!({}), 0);
        for _ in 0..MAX_PAGES {
            let page = self.request("tools/list", params, None, true, credentials).await?;
            let page = page.map_err(|error| unlisted(error.to_string()))?;
            for tool in page["tools"].as_array().into_iter().flatten() {
                let Some(name) = tool["name"].as_str() else { continue };
                if tools.insert(name.into(), tool.clone()).is_some_and(|other| other != *tool) {
                    return Err(unlisted(format!("it has two that are named {name:.80}")));
                }
                bytes += tool.to_string().len();
            }
            if tools.len() > MAX_TOOLS || bytes > MAX_LIST_BYTES {
                break;
            }
            match page["nextCursor"].as_str().filter(|cursor| !cursor.is_empty()) {
                Some(cursor) => params = json!({"cursor": cursor}),
                None => {
                    return Ok(Listing { tools, lasts: Duration::from_millis(page["ttlMs"].as_u64().unwrap_or(0)) });
                }
            }
        }
        Err(unlisted(format!("it is over the limit of {MAX_TOOLS} tools, {MAX_PAGES} pages or 4 MiB")))
    }

    /// `schema` is that of the tool's arguments.
    pub async fn call(
        &self,
        call: &ToolCall,
        schema: Option<&Value>,
        is_read: bool,
        credentials: &Credentials,
    ) -> Result<Value, Failure> {
        outcome(self.request("tools/call", call.params().into(), schema, is_read, credentials).await?)
    }

    pub fn is_open(&self) -> bool {
        match &self.transport {
            Transport::Pipes(pipes) => pipes.is_open(),
            Transport::Http(http) => http.is_open(),
        }
    }

    pub fn pipes(&self) -> Option<&Pipes> {
        if let Transport::Pipes(pipes) = &self.transport { Some(pipes) } else { None }
    }

    async fn request(
        &self,
        method: &str,
        mut params: Value,
        schema: Option<&Value>,
        is_read: bool,
        credentials: &Credentials,
    ) -> Result<Reply, Failure> {
        self.given.iter().for_each(|secret| credentials.redact(secret));
        if !self.has_handshake() {
            let meta = &mut params["_meta"];
            meta["io.modelcontextprotocol/protocolVersion"] = self.revision.clone().into();
            meta["io.modelcontextprotocol/clientCapabilities"] = json!({});
            meta["io.modelcontextprotocol/clientInfo"] = client();
        }
        let id = self.last_id.fetch_add(1, Ordering::Relaxed) + 1;
        let mut message = json!({"jsonrpc": "2.0", "id": id, "method": method});
        message["params"] = params;
        match &self.transport {
            Transport::Pipes(pipes) => pipes.request(id, &message).await,
            Transport::Http(http) => {
                http.request(id, &message, &self.headers(&message, schema), is_read, credentials).await
            }
        }
    }

    fn headers(&self, message: &Value, schema: Option<&Value>) -> Vec<(String, String)> {
        let mut named = vec![("mcp-protocol-version", Some(&*self.revision).filter(|revision| !revision.is_empty()))];
        let mut headers = Vec::new();
        if !self.has_handshake() {
            named
                .extend([("mcp-method", message["method"].as_str()), ("mcp-name", message["params"]["name"].as_str())]);
            schema.inspect(|schema| mirrored_arguments(schema, &message["params"]["arguments"], &mut headers));
        }
        headers.extend(named.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?.to_owned()))));
        headers
    }

    fn has_handshake(&self) -> bool {
        self.revision.as_str() < WITHOUT_HANDSHAKE
    }
}

fn client() -> Value {
    json!({"name": "approval", "version": env!("CARGO_PKG_VERSION")})
}
