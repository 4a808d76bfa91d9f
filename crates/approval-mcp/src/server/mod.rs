//! The gate's adapters and the servers behind it as MCP tools, on stdio and over HTTP.

mod catalog;
mod http;
mod names;
mod report;
mod schema;
mod tools;
mod transport;

use std::{sync::Arc, time::Duration};

use approval_adapter_mcp::ToolCall;
use approval_core::{Code, Refusal};
use approval_workspace::Gateway;
use axum::http::request::Parts;
use rmcp::{
    ErrorData, RoleServer, ServerHandler, ServiceExt,
    model::{
        CallToolRequestParams, CallToolResponse, Implementation, ListToolsResult, PaginatedRequestParams,
        ServerCapabilities, ServerConfig,
    },
    service::{RequestContext, ServerInitializeError},
};

use self::transport::Screened;
pub use self::{http::Posted, names::Names};
use crate::{Client, interrupted, lines::Outlet};

const INSTRUCTIONS: &str = "These tools act in the outside world, and a human may have to approve a call first. \
    A result with \"done\": false is no success: do what its \"next\" says. Repeating a call joins \
    the same request and never repeats the effect, though a read may be made afresh. If a human rejects a call, do not \
    look for another way to the same effect.";

#[derive(Clone)]
pub struct Server {
    pub gateway: Arc<dyn Gateway>,
    /// How long one call waits for a human.
    pub wait: Duration,
    pub names: Names,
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
        _outside: CallToolRequestParams,
        mut context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let over_http = context.extensions.get_mut::<Parts>().and_then(|head| head.extensions.remove::<ToolCall>());
        let call = over_http.or_else(|| context.extensions.remove());
        let call = call.ok_or_else(|| ErrorData::internal_error("the call was not screened", None))?;
        // An answer that nobody hears must not count as told, or the same call would be a new action.
        let answer = context.ct.run_until_cancelled(self.call(call)).await;
        let answer = answer.ok_or_else(|| ErrorData::internal_error("the call was cancelled", None))?;
        Ok(answer.unwrap_or_else(report::refused).into())
    }
}
