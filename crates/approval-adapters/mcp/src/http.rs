//! The streamable HTTP transport, on the client that tells a request that never left from one that may have arrived.

use std::{
    convert::Infallible,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use approval_core::{Credentials, Failure, Value};
use approval_http::{Answer, Authorizer, Base, Client};
use base64::{Engine, engine::general_purpose::STANDARD};
use futures_util::{StreamExt, stream};
use sse_stream::SseStream;

use crate::{
    CALL_TIME,
    reply::{MAX_REPLY_BYTES, Reply, not_sent, reply_in, unreadable},
    to_wire,
};

const SESSION: &str = "mcp-session-id";
const CONNECT_TIME: Duration = Duration::from_secs(10);
/// Below the five seconds after which Node's and Python's servers close a connection.
const IDLE_TIME: Duration = Duration::from_secs(4);

pub struct Http {
    name: String,
    client: Client,
    authorizer: Arc<Authorizer>,
    session: OnceLock<String>,
    has_expired: AtomicBool,
}

impl Http {
    pub fn new(name: &str, url: &str, authorizer: Arc<Authorizer>) -> Result<Self, Failure> {
        let base = Base::parse(url).ok_or_else(|| Failure::refused("mcp-config-invalid", "the URL is not safe"))?;
        let client = Client::builder(name, base).timeout(CALL_TIME).connect_timeout(CONNECT_TIME);
        let client = client.max_answer_bytes(MAX_REPLY_BYTES).keep_connections(IDLE_TIME).build()?;
        Ok(Self {
            name: name.into(),
            client,
            authorizer,
            session: OnceLock::new(),
            has_expired: AtomicBool::new(false),
        })
    }

    pub async fn request(
        &self,
        id: u64,
        message: &Value,
        headers: &[(String, String)],
        is_read: bool,
        credentials: &Credentials,
    ) -> Result<Reply, Failure> {
        let answer = self.post(message, headers, is_read, credentials).await?;
        let reply = messages(&answer).await.into_iter().find_map(|message| {
            let is_ours = message["id"] == id || message["id"].is_null();
            reply_in(message).filter(|reply| is_ours && (reply.is_err() || answer.is_success()))
        });
        match (reply, answer.status()) {
            (Some(reply), 200..300 | 400 | 404) => Ok(reply),
            _ => Err(answer.success().err().unwrap_or_else(|| unreadable("it holds no reply to the request"))),
        }
    }

    pub async fn post(
        &self,
        message: &Value,
        headers: &[(String, String)],
        is_read: bool,
        credentials: &Credentials,
    ) -> Result<Answer, Failure> {
        let body = to_wire(message).map_err(|error| not_sent(&error.to_string()))?;
        let mut request =
            self.client.post("").header("accept", "application/json, text/event-stream").body("application/json", body);
        request = headers.iter().fold(request, |request, (name, value)| request.header(name, header_value(value)));
        let session = self.session.get();
        request = session.iter().fold(request, |request, session| request.header(SESSION, session));
        if is_read {
            request = request.read_only();
        }
        let answer = self.authorizer.authorize(request, credentials).await?.exchange().await?;
        match answer.status() {
            // The protocol says 404 for a session that has ended, and many servers say 400.
            status @ (400 | 404) if session.is_some() => {
                self.has_expired.store(true, Ordering::Relaxed);
                if status == 404 {
                    return Err(not_sent("the server had ended the session"));
                }
            }
            401 if self.authorizer.rejected() => return Err(not_sent("the server refused the access token")),
            401 | 403 => {
                let advice = "check the entry's `auth` and its credential; a login through a browser is not supported";
                let (name, status) = (&self.name, answer.status());
                return Err(Failure::refused(
                    format!("{name}-{status}"),
                    format!("{name} answered {status}; {advice}"),
                ));
            }
            _ => {}
        }
        if let Some(session) =
            answer.header(SESSION).filter(|_| message["method"] == "initialize" && answer.is_success())
        {
            let _ = self.session.set(session.into());
        }
        Ok(answer)
    }

    pub fn is_open(&self) -> bool {
        !self.has_expired.load(Ordering::Relaxed)
    }
}

async fn messages(answer: &Answer) -> Vec<Value> {
    if !answer.header("content-type").is_some_and(|kind| kind.to_ascii_lowercase().starts_with("text/event-stream")) {
        return serde_json::from_slice(answer.bytes()).into_iter().collect();
    }
    let events = SseStream::from_bytes_stream(stream::iter([Ok::<_, Infallible>(answer.bytes())]));
    let events: Vec<_> = events.collect().await;
    events.into_iter().filter_map(|event| serde_json::from_str(&event.ok()?.data?).ok()).collect()
}

/// The protocol's wrapping for what a header cannot hold.
fn header_value(text: &str) -> String {
    let is_plain = text.bytes().all(|byte| (b' '..=b'~').contains(&byte)) && text.trim() == text;
    if is_plain && !text.starts_with("=?base64?") {
        text.into()
    } else {
        format!("=?base64?{}?=", STANDARD.encode(text))
    }
}

/// The arguments that a tool's schema wants repeated in headers, so that a gateway can route by them.
pub fn mirrored_arguments(schema: &Value, arguments: &Value, headers: &mut Vec<(String, String)>) {
    for (name, property) in schema["properties"].as_object().into_iter().flatten() {
        let text = match &arguments[name] {
            Value::Null | Value::Array(_) => continue,
            nested @ Value::Object(_) => {
                mirrored_arguments(property, nested, headers);
                continue;
            }
            Value::String(text) => text.clone(),
            scalar => scalar.to_string(),
        };
        headers.extend(property["x-mcp-header"].as_str().map(|header| (format!("mcp-param-{header}"), text)));
    }
}
