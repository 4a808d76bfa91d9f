//! Reading a call from a request, within limits on size, time and the memory of all bodies together.

use std::time::Duration;

use approval_core::{Actor, Code, Payload, Refusal, Value, json};
use approval_workspace::shares::{Part, Pool, Shares};
use axum::{
    body::{Body, HttpBody},
    http::{StatusCode, request::Parts},
};
use http_body_util::BodyExt;
use tokio::time::timeout;

use super::Rejection;
use crate::wire::{Call, EXPOSE_BODY, LARGE_BODY, SMALL_BODY};

const BODY_TIME: Duration = Duration::from_secs(60);
/// For one agent's small bodies, and for the beginnings of its large ones.
const SMALL_BODIES_SHARE: usize = 2 << 20;

/// A body, which counts against the limits until it is dropped.
#[derive(Default)]
pub struct Upload {
    bytes: Vec<u8>,
    held: Part,
}

impl Upload {
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }
}

pub struct Bodies {
    small: Shares<Actor>,
    large: Pool<Actor>,
}

impl Bodies {
    /// Whatever one agent holds, there is room for another's largest payload.
    pub fn new() -> Self {
        Self { small: Shares::default(), large: Pool::new((EXPOSE_BODY + LARGE_BODY) as u32, LARGE_BODY as u32) }
    }

    pub(super) async fn read(&self, agent: &Actor, body: Body, limit: usize) -> Result<Upload, Rejection> {
        let late =
            || Rejection(StatusCode::REQUEST_TIMEOUT, usage("the body took over 60 seconds; send it again".into()));
        Ok(timeout(BODY_TIME, self.collect(agent, body, limit)).await.map_err(|_| late())??)
    }

    async fn collect(&self, agent: &Actor, mut body: Body, limit: usize) -> Result<Upload, Refusal> {
        let too_large = || {
            let message = format!("the body is over this route's limit of {limit} bytes; a payload may have 16 MiB");
            Refusal::new(Code::PayloadTooLarge, message)
        };
        let size = body.size_hint().exact().unwrap_or(limit as u64);
        let size = usize::try_from(size).ok().filter(|&size| size <= limit).ok_or_else(too_large)?;
        let small = self.small.of(agent, SMALL_BODIES_SHARE).acquire_many_owned(size.min(SMALL_BODY) as u32).await;
        let mut upload = Upload { bytes: Vec::new(), held: small.into_iter().collect() };
        while let Some(frame) = body.frame().await {
            let frame = frame.map_err(|_| usage("the body was cut short; send it again".into()))?;
            let Ok(data) = frame.into_data() else { continue };
            let (before, after) = (upload.bytes.len(), upload.bytes.len() + data.len());
            if after > size {
                return Err(too_large());
            }
            // Only now, so that a body that is declared and never sent takes nothing from other agents.
            if before <= SMALL_BODY && after > SMALL_BODY {
                upload.held.extend(self.large.take(agent, size).await);
                upload.bytes.reserve_exact(size - before);
            }
            upload.bytes.extend_from_slice(&data);
        }
        Ok(upload)
    }
}

pub fn refuse_query(head: &Parts) -> Result<(), Refusal> {
    head.uri.query().map_or(Ok(()), |_| Err(usage("no route takes a query; put everything in the JSON body".into())))
}

pub fn parse<C: Call>(bytes: &[u8]) -> Result<C, Refusal> {
    if C::BODY.is_none() {
        return from_value(json!({}));
    }
    let unreadable = |error| {
        let advice = Payload::advice_for_tool_call(bytes, "/payload");
        Refusal::new(Code::PayloadUnhashable, format!("the body is not strict JSON: {error}{advice}"))
    };
    match approval_jcs::parse_saved(bytes).map_err(unreadable)? {
        body @ Value::Object(_) => from_value(body),
        _ => Err(usage("the body must be a JSON object".into())),
    }
}

fn from_value<C: Call>(mut body: Value) -> Result<C, Refusal> {
    // Moved past serde, which would rebuild it and gives some keys a meaning of its own.
    let payload = body.get_mut("payload").map(Value::take);
    let mut call =
        C::deserialize(body).map_err(|error| usage(format!("the body of {}: {:.300}", C::PATH, error.to_string())))?;
    if let Some((place, payload)) = call.payload().zip(payload) {
        *place = payload;
    }
    Ok(call)
}

fn usage(message: String) -> Refusal {
    Refusal::new(Code::Usage, message)
}
