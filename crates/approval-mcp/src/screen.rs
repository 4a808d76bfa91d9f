//! Sorts what a client sends, and turns away whatever another reader could take for a different message.

use approval_adapter_mcp::ToolCall;
use approval_core::{Code, JsonSize, Payload, Refusal, Value, json};
use serde::Deserialize;
use serde_json::{Map, value::RawValue};

use crate::{
    lines::Line,
    message::{Envelope, INVALID_REQUEST, Id, PARSE_ERROR, rpc_error, tool_error},
};

pub const TOOLS_CALL: &str = "tools/call";

pub enum Incoming {
    Call(Id, Call),
    Request(Id, String),
    Cancellation(Id),
    /// A notification, or an answer to the server.
    Other,
}

pub struct Call {
    pub bound: ToolCall,
    /// The keys of `_meta` that a grant does not cover.
    pub unbound: Map<String, Value>,
}

/// The error is the answer for the client.
pub fn screen(line: &Line) -> Result<Incoming, String> {
    let envelope = Envelope::read(line);
    let (id, method) = (envelope.id(), envelope.method());
    let refuse = |why: String| match (&id, method.as_deref()) {
        (Some(id), Some(TOOLS_CALL)) => {
            tool_error(id, &Refusal::new(Code::Usage, format!("the call is malformed, and nobody was asked: {why}")))
        }
        (None, None) if envelope.fault.is_some() => rpc_error(None, PARSE_ERROR, &why),
        // The id of an answer is the server's, and would mean another request to the client.
        _ => rpc_error(id.as_ref().filter(|_| envelope.method.is_some()), INVALID_REQUEST, &why),
    };
    check_envelope(&envelope).map_err(refuse)?;
    if let Some(Err(too_large)) = method.as_ref().map(|_| JsonSize::of(&line.bytes).check()) {
        let call = id.as_ref().filter(|_| method.as_deref() == Some(TOOLS_CALL));
        return Err(call.map_or_else(|| refuse(too_large.message.clone()), |id| tool_error(id, &too_large)));
    }
    Ok(match (id.clone(), method.as_deref()) {
        (Some(id), Some(TOOLS_CALL)) => Incoming::Call(id, read_call(envelope.params).map_err(refuse)?),
        (None, Some(TOOLS_CALL)) => return Err(refuse("a tool call needs an id".into())),
        (Some(id), Some(method)) => Incoming::Request(id, method.into()),
        (None, Some("notifications/cancelled")) => {
            cancelled(envelope.params).map_or(Incoming::Other, Incoming::Cancellation)
        }
        _ => Incoming::Other,
    })
}

fn check_envelope(envelope: &Envelope) -> Result<(), String> {
    let require = |holds: bool, advice: &str| if holds { Ok(()) } else { Err(advice.to_owned()) };
    envelope.fault.clone().map_or(Ok(()), Err)?;
    // Some readers match member names without regard to case.
    require(!envelope.has_strays, "a message has no members but jsonrpc, id, method, params, result and error")?;
    require(envelope.jsonrpc.is_some_and(|version| version.get() == r#""2.0""#), r#"jsonrpc must be "2.0""#)?;
    let kinds = [envelope.method, envelope.result, envelope.error].into_iter().flatten().count();
    require(kinds == 1, "a message has exactly one of method, result and error")?;
    if envelope.method.is_none() {
        return Ok(());
    }
    require(envelope.id.is_none() || envelope.id().is_some(), "an id is a string, or a number up to 2^53")?;
    let method = envelope.method().filter(|method| method.bytes().all(|byte| byte.is_ascii_graphic()));
    let method = method.ok_or("a method is a string of ASCII without spaces")?;
    let letters: String = method.chars().filter(char::is_ascii_alphanumeric).collect();
    require(method == TOOLS_CALL || !letters.eq_ignore_ascii_case("toolscall"), "spell the method tools/call")
}

fn read_call(params: Option<&RawValue>) -> Result<Call, String> {
    let text = params.map_or("null", RawValue::get);
    let params = approval_jcs::parse_wide(text.as_bytes()).map_err(|error| format!("in params, {error}"))?;
    let (bound, unbound) = ToolCall::from_params(params)?;
    // Before serde reads any of it, which would give some keys a meaning of its own.
    for part in [json!(bound), json!(unbound)] {
        Payload::new(&part).map_err(|refusal| refusal.message)?;
    }
    Ok(Call { bound, unbound })
}

fn cancelled(params: Option<&RawValue>) -> Option<Id> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Cancelled {
        request_id: Value,
    }
    Id::new(serde_json::from_str::<Cancelled>(params?.get()).ok()?.request_id)
}
