//! `approval mcp serve`: the gate's adapters as MCP tools.

mod catalog;
mod tools;
mod transport;

use std::{sync::Arc, time::Duration};

use approval_core::{Code, Refusal, Value};
use approval_workspace::Gateway;
use rmcp::{
    ErrorData, RoleServer, ServerHandler, ServiceExt,
    model::{
        CallToolRequestParams, CallToolResponse, Implementation, ListToolsResult, PaginatedRequestParams,
        ServerCapabilities, ServerConfig,
    },
    service::{RequestContext, ServerInitializeError},
};

use self::transport::Screened;
use crate::{Client, interrupted, lines::Outlet};

const INSTRUCTIONS: &str = "These tools act in the outside world, and a human may have to approve a call first. \
    Nothing has happened until a result says \"done\": true. Repeating a call is always safe: it joins the same \
    request and never repeats the effect. If a human rejects a call, do not look for another way to the same effect.";

pub struct Server {
    pub gateway: Arc<dyn Gateway>,
    /// How long one call waits for a human.
    pub wait: Duration,
}

impl Server {
    /// Serves until the client leaves.
    pub async fn run(self, client: Client) -> Result<(), Refusal> {
        let (interrupted, outlet) = (interrupted()?, Outlet::new(client.output));
        let served = async {
            let ended = match self.serve(Screened::new(client.input, outlet.clone())).await {
                Ok(session) => session.waiting().await.map(drop).map_err(|error| error.to_string()),
                Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
                Err(error) => Err(error.to_string()),
            };
            outlet.close().await;
            ended.map_err(|error| Refusal::new(Code::Io, format!("the MCP connection failed: {error}")))
        };
        tokio::select! {
            ended = served => ended,
            () = interrupted => Ok(()),
        }
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("approval", env!("CARGO_PKG_VERSION")))
            .with_instructions(INSTRUCTIONS)
    }

    async fn list_tools(
        &self,
        _page: Option<PaginatedRequestParams>,
        _context: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let offers = self.offers().await.map_err(|refusal| ErrorData::internal_error(refusal.message, None))?;
        Ok(ListToolsResult::with_all_items(catalog::tools(&offers, self.wait)))
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        _context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let answer = self.call(&call.name, Value::Object(call.arguments.unwrap_or_default())).await;
        Ok(answer.unwrap_or_else(tools::refused).into())
    }
}
