//! `/mcp`: the same gateway, as MCP tools.

use std::sync::{Arc, PoisonError};

use approval_core::{Actor, Code, Refusal};
use approval_mcp::{Posted, Server};
use axum::{
    extract::{Request, State},
    http::{HeaderValue, StatusCode, header},
    response::Response,
};

use super::{Api, Rejection, bearer, body::refuse_query, logged};
use crate::wire::{LARGE_BODY, LONGEST_HOLD, MCP};

pub async fn handle(State(api): State<Arc<Api>>, request: Request) -> Response {
    let mut agent = None;
    let mut response = logged(MCP, answer(api, request, &mut agent).await, agent);
    response.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response
}

async fn answer(api: Arc<Api>, request: Request, agent: &mut Option<Actor>) -> Result<Response, Rejection> {
    // A browser names the page in every POST, also under a name that was rebound to this address. So `Host` can be
    // whatever a proxy or the network calls this server.
    if request.headers().contains_key(header::ORIGIN) {
        let message = "a web page may not call this server; use a client that sends no Origin header";
        return Err(Rejection(StatusCode::FORBIDDEN, Refusal::new(Code::Usage, message)));
    }
    let key = bearer(&request);
    let _open = api.open_call(&key, &request)?;
    let agent = agent.insert(api.identify(&key).await?).clone();
    let (head, body) = request.into_parts();
    refuse_query(&head)?;
    let upload = api.bodies.read(&agent, body, LARGE_BODY).await?;
    let (posted, caller) = api.admit(agent.clone(), upload, Posted::read).await?;
    api.identify(&key).await?;
    let names = api.tool_names.lock().unwrap_or_else(PoisonError::into_inner).entry(agent).or_default().clone();
    let caller = Arc::new(caller);
    let response =
        caller.in_turn(Server { gateway: caller.clone(), wait: LONGEST_HOLD, names }.answer(head, posted)).await;
    if caller.has_waited() {
        api.identify(&key).await?;
    }
    Ok(response)
}
