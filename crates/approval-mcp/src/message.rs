//! The outside of a JSON-RPC message, and the answers that we write ourselves.

use std::fmt;

use approval_core::{Refusal, Value, json};
use serde::{
    Deserializer as _,
    de::{MapAccess, Visitor},
};
use serde_json::value::RawValue;

use crate::lines::{Line, TOO_LONG};

pub const PARSE_ERROR: i64 = -32700;
pub const INVALID_REQUEST: i64 = -32600;
pub const INTERNAL_ERROR: i64 = -32603;

/// As much of a message as could be read, so that even a broken one can be answered.
#[derive(Default)]
pub struct Envelope<'a> {
    pub jsonrpc: Option<&'a RawValue>,
    pub id: Option<&'a RawValue>,
    pub method: Option<&'a RawValue>,
    pub params: Option<&'a RawValue>,
    pub result: Option<&'a RawValue>,
    pub error: Option<&'a RawValue>,
    /// Whether it has a member that JSON-RPC does not define.
    pub has_strays: bool,
    /// Why it is not one JSON object with each of these members at most once.
    pub fault: Option<String>,
}

impl<'a> Envelope<'a> {
    pub fn read(line: &'a Line) -> Self {
        let (mut envelope, mut reader) = (Self::default(), serde_json::Deserializer::from_slice(&line.bytes));
        if let Err(error) = reader.deserialize_map(&mut envelope).and_then(|()| reader.end()) {
            envelope.fault = Some(error.to_string());
        }
        if line.cut {
            envelope.fault = Some(TOO_LONG.into());
        }
        envelope
    }

    pub fn id(&self) -> Option<Id> {
        let text = Some(self.id?.get()).filter(|text| !text.starts_with(['[', '{']))?;
        Id::new(approval_jcs::parse(text.as_bytes()).ok()?)
    }

    pub fn method(&self) -> Option<String> {
        serde_json::from_str(self.method?.get()).ok()
    }
}

impl<'a> Visitor<'a> for &mut Envelope<'a> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("one JSON-RPC object on each line, and no batch")
    }

    fn visit_map<M: MapAccess<'a>>(self, mut members: M) -> Result<(), M::Error> {
        while let Some(name) = members.next_key::<String>()? {
            let mut stray = None;
            let place = match name.as_str() {
                "jsonrpc" => &mut self.jsonrpc,
                "id" => &mut self.id,
                "method" => &mut self.method,
                "params" => &mut self.params,
                "result" => &mut self.result,
                "error" => &mut self.error,
                _ => &mut stray,
            };
            if place.replace(members.next_value()?).is_some() {
                self.fault = Some(format!("duplicate key {name:?}; keep only one"));
            }
            self.has_strays |= stray.is_some();
        }
        Ok(())
    }
}

/// A request's id: a string or a number.
#[derive(Debug, Clone)]
pub struct Id(Value);

impl Id {
    pub fn new(value: Value) -> Option<Self> {
        (value.is_string() || value.is_number()).then_some(Self(value))
    }

    pub fn value(&self) -> &Value {
        &self.0
    }

    /// The same for `7`, `7.0` and `"7"`, which some peers take for one id.
    pub fn key(&self) -> String {
        self.0.as_str().map_or_else(|| approval_jcs::to_string(&self.0).unwrap_or_default(), str::to_owned)
    }
}

pub fn rpc_error(id: Option<&Id>, code: i64, message: &str) -> String {
    let error = json!({"code": code, "message": format!("approval: {message}")});
    json!({"jsonrpc": "2.0", "id": id.map(Id::value), "error": error}).to_string()
}

/// An error that the model gets to read. Revisions before `resultType` ignore that member.
pub fn tool_error(id: &Id, refusal: &Refusal) -> String {
    let text = format!("approval: {} [{}]", refusal.message, refusal.code);
    let result = json!({"resultType": "complete", "isError": true, "content": [{"type": "text", "text": text}]});
    json!({"jsonrpc": "2.0", "id": id.value(), "result": result}).to_string()
}
