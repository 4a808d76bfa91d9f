use std::sync::Arc;

use approval_log::{Digest, MAX_PAYLOAD_BYTES};
use serde_json::Value;

use crate::{Code, Refusal, refusal::refuse};

/// serde_json reads an object with such a key as the JSON inside its string, so an adapter that deserializes its
/// payload could show one value and act on another.
const RESERVED_KEY: &str = "$serde_json::private::";

/// The exact content of an action: a JSON value, its canonical bytes and their hash. Cloning it is cheap.
///
/// ```
/// use approval_core::{Payload, json};
///
/// let typed = Payload::parse(b"{ \"b\": 1.0, \"a\": \"x\" }")?;
/// assert_eq!(typed.hash(), Payload::new(&json!({"a": "x", "b": 1}))?.hash());
/// # Ok::<(), approval_core::Refusal>(())
/// ```
#[derive(Debug, Clone, PartialEq)]
pub struct Payload(Arc<Content>);

#[derive(Debug, PartialEq)]
struct Content {
    hash: Digest,
    canonical: Vec<u8>,
    value: Value,
}

impl Payload {
    /// The most bytes that a payload may have.
    pub const MAX_BYTES: usize = MAX_PAYLOAD_BYTES;

    /// The payload with this value.
    pub fn new(value: &Value) -> Result<Self, Refusal> {
        let canonical = approval_jcs::to_vec(value).map_err(unhashable)?;
        within_limit(&canonical)?;
        // Read back, so that an adapter sees the value that was hashed and not another spelling of it.
        let value = approval_jcs::parse(&canonical).map_err(unhashable)?;
        if has_reserved_key(&value) {
            refuse!(PayloadUnhashable, "readers disagree on keys that start with {RESERVED_KEY}; rename the key");
        }
        Ok(Self(Arc::new(Content { hash: Digest::of(&canonical), canonical, value })))
    }

    /// Reads JSON text, and refuses any that two readers could read differently.
    pub fn parse(text: &[u8]) -> Result<Self, Refusal> {
        within_limit(text)?;
        let advised = |error| format!("{error}{}", Self::advice_for_tool_call(text, ""));
        Self::new(&approval_jcs::parse_saved(text).map_err(|it| Refusal::new(Code::PayloadUnhashable, advised(it)))?)
    }

    /// What to add to the refusal of `text`, if only 64-bit integers are wrong with it and an MCP tool's call is at
    /// `pointer`. The tool's schema may not take the string that the refusal advises.
    #[doc(hidden)]
    pub fn advice_for_tool_call(text: &[u8], pointer: &str) -> &'static str {
        let wide = approval_jcs::parse_wide(text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text));
        match wide.as_ref().ok().and_then(|wide| wide.pointer(pointer)) {
            Some(call) if call["tool"].is_string() && call["arguments"].is_object() => {
                r#", or, where an MCP tool needs a number, write null and put "integers": {"/arguments/NAME": "DIGITS"} beside "arguments""#
            }
            _ => "",
        }
    }

    /// The SHA-256 of the canonical bytes: what a grant binds.
    pub fn hash(&self) -> Digest {
        self.0.hash
    }

    /// The RFC 8785 form.
    pub fn canonical(&self) -> &[u8] {
        &self.0.canonical
    }

    /// The value.
    pub fn value(&self) -> &Value {
        &self.0.value
    }
}

fn has_reserved_key(value: &Value) -> bool {
    match value {
        Value::Object(members) => {
            members.iter().any(|(key, value)| key.starts_with(RESERVED_KEY) || has_reserved_key(value))
        }
        Value::Array(items) => items.iter().any(has_reserved_key),
        _ => false,
    }
}

fn within_limit(bytes: &[u8]) -> Result<(), Refusal> {
    if bytes.len() > MAX_PAYLOAD_BYTES {
        refuse!(PayloadTooLarge, "the payload is over the limit of 16 MiB; send less, or link to the large part");
    }
    Ok(())
}

fn unhashable(error: approval_jcs::Error) -> Refusal {
    Refusal::new(Code::PayloadUnhashable, error.to_string())
}
