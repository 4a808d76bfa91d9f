//! What the gate and a program say to each other.

use std::{borrow::Cow, collections::BTreeMap};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::{ActionKey, CredentialSpec, Digest, Failure, Window};

pub(super) const VERSION: u64 = 1;

#[derive(Serialize, Deserialize)]
pub(super) struct Request<'a> {
    pub protocol: u64,
    #[serde(flatten)]
    pub call: Call<'a>,
    #[serde(default)]
    pub credentials: BTreeMap<Cow<'a, str>, Cow<'a, str>>,
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "method", rename_all = "lowercase")]
pub(super) enum Call<'a> {
    Manifest,
    Validate { payload: Cow<'a, Value> },
    Facts { payload: Cow<'a, Value> },
    Describe { payload: Cow<'a, Value> },
    Precheck { payload: Cow<'a, Value> },
    Act { key: ActionKey, payload: Cow<'a, Value>, payload_hash: Digest, idempotency_key: Digest },
    Probe,
    Observe { window: Window },
}

#[derive(Serialize, Deserialize)]
pub(super) struct Reply {
    pub protocol: u64,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub undeclared_reads: Vec<String>,
    /// A map, so that a reply with both outcomes, or neither, is no [`Outcome`].
    #[serde(flatten)]
    pub outcome: Map<String, Value>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Outcome<T> {
    Ok(T),
    Error(Failure),
}

impl Reply {
    pub fn new(result: Result<Value, Failure>, undeclared_reads: Vec<String>) -> Self {
        let (key, value) = result.map_or_else(|failure| ("error", json!(failure)), |value| ("ok", value));
        Self { protocol: VERSION, undeclared_reads, outcome: Map::from_iter([(key.into(), value)]) }
    }
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Manifest {
    pub name: String,
    pub classes: Vec<String>,
    #[serde(default)]
    pub methods: Vec<Optional>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub fact_names: Vec<String>,
    #[serde(default)]
    pub credentials: Vec<CredentialSpec>,
    #[serde(default = "irreversible")]
    pub reversible: Option<bool>,
    pub schema: Option<Value>,
    pub timeout_ms: Option<u64>,
}

fn irreversible() -> Option<bool> {
    Some(false)
}

/// The methods that a program is asked only if its manifest lists them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Optional {
    Validate,
    Facts,
    Describe,
    Precheck,
    Probe,
    Observe,
}
