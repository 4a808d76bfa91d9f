//! The agents' routes: who is calling, and how an answer or a refusal looks in HTTP.

mod admission;
mod body;
mod caller;
mod calls;
mod mcp;

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use approval_core::{Actor, Code, Refusal, Secret, json, visible};
use approval_mcp::Names;
use approval_workspace::{Executor, Registry};
use axum::{
    Router,
    extract::{Request, State},
    http::{HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
    routing::{MethodFilter, get, on, post},
};
use serde::Serialize;

use self::{
    admission::Admission,
    body::{Bodies, Upload},
    caller::Caller,
    calls::Answer,
};
use crate::{agents, openapi, probes::Probes, server::Flag, wire::*};

pub struct Api {
    executor: Executor,
    adapters: Arc<Registry>,
    closing: Flag,
    admission: Admission,
    bodies: Bodies,
    tool_names: Mutex<HashMap<Actor, Names>>,
}

/// A refusal, and the status that it is sent with.
struct Rejection(StatusCode, Refusal);

impl Api {
    pub fn new(executor: Executor, adapters: Arc<Registry>, closing: Flag) -> Self {
        Self {
            executor,
            adapters,
            closing,
            admission: Admission::default(),
            bodies: Bodies::new(),
            tool_names: Mutex::default(),
        }
    }

    pub fn router(self, probes: &Probes) -> Router {
        let lost = |status| {
            move || async move {
                Rejection(status, Refusal::new(Code::Usage, format!("no such route or method; see {OPENAPI}")))
            }
        };
        let calls = [
            route::<ListAdapters>,
            route::<ReadPolicy>,
            route::<Propose>,
            route::<Wait>,
            route::<Withdraw>,
            route::<Start>,
            route::<Finish>,
            route::<Expose>,
        ];
        (calls.into_iter().fold(Router::new(), |router, add| add(router)))
            .route(MCP, post(mcp::handle))
            .merge(probes.routes())
            .route(OPENAPI, get(async || respond(StatusCode::OK, &openapi())))
            .fallback(lost(StatusCode::NOT_FOUND))
            .method_not_allowed_fallback(lost(StatusCode::METHOD_NOT_ALLOWED))
            .with_state(Arc::new(self))
    }

    async fn answer<C: Answer>(
        self: &Arc<Self>,
        request: Request,
        caller: &mut Option<Actor>,
    ) -> Result<C::Answer, Rejection> {
        let key = bearer(&request);
        let _open = self.open_call(&key, &request)?;
        let agent = caller.insert(self.identify(&key).await?).clone();
        let (head, body) = request.into_parts();
        body::refuse_query(&head)?;
        let upload = match C::BODY {
            Some(limit) => self.bodies.read(&agent, body, limit).await?,
            None => Upload::default(),
        };
        let (call, gateway) = self.admit(agent, upload, body::parse::<C>).await?;
        let call = call?;
        // A caller can take its time over a body, and its key may have been removed since.
        if C::BODY.is_some() {
            self.identify(&key).await?;
        }
        let answer = gateway.in_turn(call.answer(self, &gateway)).await?;
        if gateway.has_waited() {
            self.identify(&key).await?;
        }
        Ok(answer)
    }

    async fn identify(&self, key: &Secret) -> Result<Actor, Refusal> {
        let (vault, key) = (self.executor.unlocked().vault.clone(), key.clone());
        match self.executor.unlocked().gate.off_thread(move |_| agents::identify(&vault, &key)).await {
            Err(refusal) if refusal.code != Code::AgentKeyInvalid => {
                tracing::error!(code = %refusal.code, "no agent can be let in: {}", visible(&refusal.message));
                Err(Refusal::new(Code::VaultRefused, "the server cannot read its vault; its operator's log says why"))
            }
            known => known,
        }
    }
}

fn route<C: Answer>(router: Router<Arc<Api>>) -> Router<Arc<Api>> {
    router.route(C::PATH, on(if C::BODY.is_some() { MethodFilter::POST } else { MethodFilter::GET }, handle::<C>))
}

async fn handle<C: Answer>(State(api): State<Arc<Api>>, request: Request) -> Response {
    let mut agent = None;
    let answer = api.answer::<C>(request, &mut agent).await;
    logged(C::PATH, answer.map(|answer| respond(StatusCode::OK, &answer)), agent)
}

/// Messages can quote a payload, so only codes are logged.
fn logged(route: &str, answer: Result<Response, Rejection>, agent: Option<Actor>) -> Response {
    let agent = agent.as_ref().map(Actor::as_str);
    match answer {
        Ok(response) => {
            tracing::debug!(route, agent, "answered");
            response
        }
        Err(rejection) => {
            tracing::info!(route, agent, code = %rejection.1.code, "refused");
            rejection.into_response()
        }
    }
}

fn bearer(request: &Request) -> Secret {
    let credentials =
        request.headers().get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    Secret::new(
        credentials.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map_or("", |(_, key)| key.trim()),
    )
}

fn respond(status: StatusCode, body: &impl Serialize) -> Response {
    let headers = [(header::CONTENT_TYPE, "application/json"), (header::CACHE_CONTROL, "no-store")];
    (status, headers, format!("{}\n", json!(body))).into_response()
}

impl IntoResponse for Rejection {
    fn into_response(self) -> Response {
        let is_rate_limited = self.1.code == Code::RateLimited;
        let mut response = respond(self.0, &Refused { ok: false, error: self.1 });
        if is_rate_limited {
            // An agent that is past its share does not keep the connection either.
            response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
        }
        if self.0 == StatusCode::UNAUTHORIZED {
            response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    }
}

impl From<Refusal> for Rejection {
    fn from(refusal: Refusal) -> Self {
        use Code::*;
        let status = match refusal.code {
            AgentKeyInvalid => StatusCode::UNAUTHORIZED,
            ClassHumanOnly | NotRequester => StatusCode::FORBIDDEN,
            ActionNotRegistered => StatusCode::NOT_FOUND,
            PayloadTooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Usage | PayloadUnhashable | PayloadInvalid | AdapterUnknown | AdapterClassMismatch => {
                StatusCode::BAD_REQUEST
            }
            QueueFull | RateLimited | BudgetExceeded => StatusCode::TOO_MANY_REQUESTS,
            Internal => StatusCode::INTERNAL_SERVER_ERROR,
            Io | VaultRefused | AppendFailed | StoreUnreachable | LogUnreadable | LogTornTail | LogCorrupt
            | LogRolledBack => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::CONFLICT,
        };
        Self(status, refusal)
    }
}
