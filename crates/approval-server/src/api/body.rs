//! Reading a call from a request, within limits on size, time and the memory of all bodies together.

use std::{sync::Arc, time::Duration};

use approval_core::{Code, Payload, Refusal, Value, json};
use axum::{
    body::{Body, Bytes, HttpBody},
    extract::Request,
    http::{StatusCode, request::Parts},
};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::timeout,
};

use super::Rejection;
use crate::wire::{Call, SMALL_BODY};

const BODY_TIME: Duration = Duration::from_secs(60);
const BYTES_AT_ONCE: usize = 64 << 20;
/// Up to here, handing a body to another thread takes longer than parsing it.
const PARSED_IN_PLACE: usize = 4 << 10;

/// A large body counts against the shared limit until this is dropped. A small one never waits.
pub type Room = Option<OwnedSemaphorePermit>;

pub struct Bodies(Arc<Semaphore>);

impl Bodies {
    pub fn new() -> Self {
        Self(Semaphore::new(BYTES_AT_ONCE).into())
    }

    pub(super) async fn read<C: Call>(&self, request: Request) -> Result<(C, Room), Rejection> {
        let (head, body) = request.into_parts();
        refuse_query(&head)?;
        let Some(limit) = C::BODY else { return Ok((from_value(json!({}))?, None)) };
        let (call, room) = self.read_with(body, limit, parse).await?;
        Ok((call?, room))
    }

    pub(super) async fn read_with<T: Send + 'static>(
        &self,
        body: Body,
        limit: usize,
        parse: fn(&[u8]) -> T,
    ) -> Result<(T, Room), Rejection> {
        let late =
            || Rejection(StatusCode::REQUEST_TIMEOUT, usage("the body took over 60 seconds; send it again".into()));
        let (bytes, room) = timeout(BODY_TIME, self.collect(body, limit)).await.map_err(|_| late())??;
        if bytes.len() <= PARSED_IN_PLACE {
            return Ok((parse(&bytes), room));
        }
        let parsed = tokio::task::spawn_blocking(move || parse(&bytes)).await;
        Ok((parsed.map_err(|error| Refusal::new(Code::Internal, error.to_string()))?, room))
    }

    async fn collect(&self, body: Body, limit: usize) -> Result<(Bytes, Room), Refusal> {
        let too_large = || {
            let message = format!("the body is over this route's limit of {limit} bytes; a payload may have 16 MiB");
            Refusal::new(Code::PayloadTooLarge, message)
        };
        let size = body.size_hint().exact().unwrap_or(limit as u64);
        let size = u32::try_from(size).ok().filter(|&size| size as usize <= limit).ok_or_else(too_large)?;
        let room = if size as usize > SMALL_BODY { self.0.clone().acquire_many_owned(size).await.ok() } else { None };
        match Limited::new(body, limit).collect().await {
            Ok(collected) => Ok((collected.to_bytes(), room)),
            Err(error) if error.is::<LengthLimitError>() => Err(too_large()),
            Err(_) => Err(usage("the body was cut short; send it again".into())),
        }
    }
}

pub fn refuse_query(head: &Parts) -> Result<(), Refusal> {
    head.uri.query().map_or(Ok(()), |_| Err(usage("no route takes a query; put everything in the JSON body".into())))
}

fn parse<C: Call>(bytes: &[u8]) -> Result<C, Refusal> {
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
