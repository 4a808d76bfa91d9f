//! A noticeboard with the gate inside it. An agent posts through one route, and a human approves through another.

mod agent;
mod approver;
mod notifier;

use std::{io, sync::Arc};

use approval_core::{Actor, Code, Gate, Refusal, Secret, visible};
use axum::{
    Router,
    extract::DefaultBodyLimit,
    http::{HeaderMap, StatusCode, header},
    response::{IntoResponse, Response},
    routing::{get, post},
};
use hyper::server::conn::http1;
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
pub use notifier::notify;
use subtle::ConstantTimeEq;
use tokio::net::TcpListener;

const MAX_BODY_BYTES: usize = 16 * 1024;

/// What the routes share.
pub struct Service {
    /// Lets the agent propose, and nothing else.
    pub agent_key: Secret,
    /// The approver's. The agent must never see it.
    pub password: Secret,
    /// A browser sends the password with any site's form, and only our own page holds this.
    form_token: Secret,
    gate: Gate,
    approver: Actor,
    publish: Box<dyn Fn(&str) + Send + Sync>,
}

impl Service {
    /// A service with fresh secrets, which calls `publish` with each post that `approver` allows.
    ///
    /// # Errors
    ///
    /// If the system gives no random bytes.
    pub fn new(gate: Gate, approver: Actor, publish: impl Fn(&str) + Send + Sync + 'static) -> io::Result<Self> {
        let (agent_key, password, form_token) = (random()?, random()?, random()?);
        Ok(Self { agent_key, password, form_token, gate, approver, publish: Box::new(publish) })
    }

    /// Serves plain HTTP, so anywhere but on loopback it needs a proxy with TLS.
    ///
    /// # Errors
    ///
    /// If a connection cannot be accepted.
    pub async fn serve(self: Arc<Self>, listener: TcpListener) -> io::Result<()> {
        let routes = Router::new()
            .route("/posts", post(agent::post))
            .route("/requests/{key}", get(approver::show).post(approver::decide))
            .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
            .with_state(self);
        loop {
            let (stream, routes) = (TokioIo::new(listener.accept().await?.0), TowerToHyperService::new(routes.clone()));
            tokio::spawn(http1::Builder::new().timer(TokioTimer::new()).serve_connection(stream, routes));
        }
    }
}

fn random() -> io::Result<Secret> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(|error| io::Error::other(error.to_string()))?;
    Ok(Secret::new(hex::encode(bytes)))
}

fn is_same(given: &[u8], expected: &str) -> bool {
    given.ct_eq(expected.as_bytes()).into()
}

fn require_authorization(headers: &HeaderMap, scheme: &'static str, expected: &str) -> Result<(), Denied> {
    let given = headers.get(header::AUTHORIZATION).map_or(&[][..], |value| value.as_bytes());
    if is_same(given, &format!("{scheme} {expected}")) { Ok(()) } else { Err(Denied::Stranger(scheme)) }
}

/// Why a route did nothing.
enum Denied {
    /// The caller must authenticate by this scheme.
    Stranger(&'static str),
    ForeignForm,
    Malformed(&'static str),
    Gate(Refusal),
}

impl From<Refusal> for Denied {
    fn from(refusal: Refusal) -> Self {
        Self::Gate(refusal)
    }
}

impl IntoResponse for Denied {
    fn into_response(self) -> Response {
        match self {
            Self::Stranger(scheme) => {
                let challenge = [(header::WWW_AUTHENTICATE, format!("{scheme} realm=\"noticeboard\""))];
                (StatusCode::UNAUTHORIZED, challenge).into_response()
            }
            Self::ForeignForm => (StatusCode::FORBIDDEN, "Use the form on the request's page.\n").into_response(),
            Self::Malformed(part) => {
                (StatusCode::BAD_REQUEST, format!("The {part} is missing or malformed.\n")).into_response()
            }
            Self::Gate(Refusal { code, message, .. }) => {
                let status = match code {
                    Code::Pending => StatusCode::ACCEPTED,
                    Code::ActionNotRegistered => StatusCode::NOT_FOUND,
                    _ => StatusCode::CONFLICT,
                };
                // As plain text, since a refusal can quote the agent.
                (status, format!("{code}: {}\n", visible(&message))).into_response()
            }
        }
    }
}
