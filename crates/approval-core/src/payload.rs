use std::sync::{Arc, OnceLock};

use approval_log::{Digest, MAX_PAYLOAD_BYTES};
use serde_json::Value;

use crate::{Code, JsonSize, Refusal, refusal::refuse};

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

#[derive(Debug)]
struct Content {
    hash: Digest,
    canonical: Vec<u8>,
    /// Built on first use, since it can take a hundred times the room of the bytes.
    value: OnceLock<Value>,
}

impl PartialEq for Content {
    fn eq(&self, other: &Self) -> bool {
        self.hash == other.hash
    }
}

impl Payload {
    /// The most bytes that a payload may have.
    pub const MAX_BYTES: usize = MAX_PAYLOAD_BYTES;

    /// The payload with this value.
    pub fn new(value: &Value) -> Result<Self, Refusal> {
        Self::from_canonical(approval_jcs::to_vec(value).map_err(unhashable)?)
    }

    /// Reads JSON text, and refuses any that two readers could read differently.
    pub fn parse(text: &[u8]) -> Result<Self, Refusal> {
        within_limit(text)?;
        let advised = |error| format!("{error}{}", Self::advice_for_tool_call(text, ""));
        let canonical = approval_jcs::canonicalize_saved(text);
        Self::from_canonical(canonical.map_err(|error| Refusal::new(Code::PayloadUnhashable, advised(error)))?)
    }

    fn from_canonical(mut canonical: Vec<u8>) -> Result<Self, Refusal> {
        within_limit(&canonical)?;
        canonical.shrink_to_fit();
        let may_have_reserved_key = str::from_utf8(&canonical).ok().is_none_or(|text| text.contains(RESERVED_KEY));
        let payload = Self(Arc::new(Content { hash: Digest::of(&canonical), canonical, value: OnceLock::new() }));
        if may_have_reserved_key && has_reserved_key(payload.value()) {
            refuse!(PayloadUnhashable, "readers disagree on keys that start with {RESERVED_KEY}; rename the key");
        }
        Ok(payload)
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
        // Read back, so that an adapter sees the value that was hashed and not another spelling of it. The reader
        // takes every canonical text.
        self.0.value.get_or_init(|| approval_jcs::parse(&self.0.canonical).unwrap_or_default())
    }

    /// It builds no value.
    #[doc(hidden)]
    pub fn size(&self) -> JsonSize {
        JsonSize::of(self.canonical())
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
