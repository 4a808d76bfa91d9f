//! What a server's reply to a call says about the effect.

use approval_core::{Failure, Value};

/// The JSON-RPC errors that turn a request away before a tool runs: malformed, an unknown method, bad parameters,
/// headers that differ from the body, a missing capability, and an unsupported revision.
pub const TURNED_AWAY: [i64; 7] = [-32700, -32600, -32601, -32602, -32020, -32021, -32022];
pub(crate) const MAX_REPLY_BYTES: usize = 16 << 20;

/// A result, or a JSON-RPC error.
pub(crate) type Reply = Result<Value, RpcError>;

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub(crate) struct RpcError {
    code: Option<i64>,
    message: String,
}

/// `None` if `message` is no reply.
pub(crate) fn reply_in(mut message: Value) -> Option<Reply> {
    if let Some(result) = message.get_mut("result").filter(|result| result.is_object()) {
        return Some(Ok(result.take()));
    }
    let error = message.get("error").filter(|error| error.is_object())?;
    Some(Err(RpcError { code: error["code"].as_i64(), message: error["message"].as_str().unwrap_or_default().into() }))
}

/// The tool's result, if it ran to its end.
pub(crate) fn outcome(reply: Reply) -> Result<Value, Failure> {
    let result = reply.map_err(|error| match error.code.is_some_and(|code| TURNED_AWAY.contains(&code)) {
        true => Failure::refused("mcp-turned-away", format!("the server did not take the call: {error}")),
        false => Failure::unknown("mcp-server-error", format!("the server did not say whether the tool ran: {error}")),
    })?;
    match result["resultType"].as_str() {
        None | Some("complete") if result["isError"] == true => {
            let texts = result["content"].as_array().into_iter().flatten().filter_map(|block| block["text"].as_str());
            let said: Vec<_> =
                texts.map(str::to_owned).chain(result.get("structuredContent").map(Value::to_string)).collect();
            Err(Failure::refused("mcp-tool-error", format!("the tool failed: {}", said.join("\n"))))
        }
        None | Some("complete") => Ok(result),
        Some("input_required") => {
            Err(Failure::refused("mcp-needs-input", "the tool asked a question, which the gate does not pass on"))
        }
        Some(_) => Err(Failure::unknown("mcp-unfinished", "the server took the call and gave no result")),
    }
}

pub(crate) fn not_sent(why: &str) -> Failure {
    Failure::temporary("mcp-not-sent", format!("the call was not sent, since {why}"))
}

pub(crate) fn unreadable(why: impl std::fmt::Display) -> Failure {
    Failure::unknown("mcp-unreadable", format!("the server's answer cannot be read: {why}"))
}
