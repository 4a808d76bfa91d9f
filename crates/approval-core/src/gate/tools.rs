//! What an MCP server's tools were when they were mapped. It is in the log, so that every replica and `status` agree.

#![allow(missing_docs)]

use std::collections::BTreeMap;

use approval_log::{Draft, Event, Topic, event};
use serde_json::{Value, json};

use super::{Gate, OwnerGesture, Txn};
use crate::{Actor, Code, Digest, Payload, Refusal, policy::McpServer};

/// Tools as their server lists them, by name.
pub type Tools = BTreeMap<String, Value>;

/// Whether two listings of a tool tell a model the same. Annotations and icons decide nothing, and may differ.
#[doc(hidden)]
pub fn has_same_terms(one: &Value, other: &Value) -> bool {
    ["title", "description", "inputSchema", "outputSchema"].iter().all(|part| one[part] == other[part])
}

/// The latest remark on one server.
#[doc(hidden)]
#[derive(Debug, Clone, Default, PartialEq)]
pub struct ToolsOnRecord {
    /// Of the payload that [`Gate::mapped_tools`] reads. `None` if the server was never listed.
    pub hash: Option<Digest>,
    /// They differ from what was mapped.
    pub changed: Vec<String>,
    /// The policy names them, and the server lacks them.
    pub missing: Vec<String>,
}

impl Gate {
    #[doc(hidden)]
    pub fn tools_on_record(&self, server: &str) -> Result<ToolsOnRecord, Refusal> {
        self.read(|txn| txn.tools_on_record(server))
    }

    /// Each tool as it was first listed after the policy mapped it. `None` if that is no longer stored.
    #[doc(hidden)]
    pub fn mapped_tools(&self, on_record: &ToolsOnRecord) -> Result<Option<Tools>, Refusal> {
        self.read(|txn| txn.mapped_tools(on_record))
    }

    /// Compares what the server lists with what is on record, and records any news. With `accepted_by`, a human takes
    /// the tools as they now are.
    #[doc(hidden)]
    pub fn record_tools(
        &self,
        server: &McpServer,
        listed: &Tools,
        accepted_by: Option<&OwnerGesture>,
    ) -> Result<ToolsOnRecord, Refusal> {
        self.write(|txn| {
            txn.require_signer()?;
            let before = txn.tools_on_record(&server.name)?;
            let stored = txn.mapped_tools(&before)?;
            let mut mapped = stored.clone().unwrap_or_default();
            let mut now = ToolsOnRecord { missing: server.missing_from(listed), ..ToolsOnRecord::default() };
            for name in server.tools.keys() {
                match (listed.get(name), mapped.get(name).filter(|_| accepted_by.is_none())) {
                    (None, _) => {}
                    (Some(tool), None) => _ = mapped.insert(name.clone(), tool.clone()),
                    (Some(tool), Some(was)) if has_same_terms(tool, was) => {}
                    (Some(_), Some(_)) => now.changed.push(name.clone()),
                }
            }
            // As text, since a schema may hold numbers that canonical JSON refuses.
            let payload = Payload::new(&json!({"tools": json!(mapped).to_string()}))?;
            now.hash = Some(payload.hash());
            if stored.is_none() && now.hash != before.hash && accepted_by.is_none() {
                // Otherwise deleting a file would pass any change.
                (now.hash, now.changed) = (before.hash, mapped.into_keys().collect());
            } else if stored.is_none() || now.hash != before.hash {
                txn.keep_payload(&payload);
            }
            if now != before {
                let remark = event::RouteAccepted::default()
                    .mcp_server(server.name.clone())
                    .tools_hash(now.hash)
                    .changed_tools(super::request::listed(&now.changed))
                    .missing_tools(super::request::listed(&now.missing));
                let draft = match accepted_by {
                    Some(gesture) => gesture.draft(remark),
                    None => Draft::new(Actor::system("gate"), remark),
                };
                let task = format!("mcp-{}", server.name).parse();
                txn.append_signed(draft.task(task.map_err(|error| Refusal::new(Code::Usage, format!("{error}")))?))?;
            }
            Ok(now)
        })
    }
}

impl Txn<'_> {
    fn tools_on_record(&self, server: &str) -> Result<ToolsOnRecord, Refusal> {
        let mut latest = None;
        self.walk_back(&Topic::Tools(Digest::of(server)), |record| {
            if let Event::RouteAccepted(remark) = record.event()
                && (!self.trust.is_protected() || self.trust.is_signed(record))
            {
                latest = Some(ToolsOnRecord {
                    hash: remark.tools_hash,
                    changed: remark.changed_tools.clone().unwrap_or_default(),
                    missing: remark.missing_tools.clone().unwrap_or_default(),
                });
            }
            latest.is_none()
        })?;
        Ok(latest.unwrap_or_default())
    }

    fn mapped_tools(&self, on_record: &ToolsOnRecord) -> Result<Option<Tools>, Refusal> {
        let Some(hash) = on_record.hash else { return Ok(Some(Tools::new())) };
        match self.payload(hash) {
            Err(tampered) if tampered.code == Code::PayloadMismatch => Ok(None),
            stored => Ok(stored?.and_then(|stored| serde_json::from_str(stored.value()["tools"].as_str()?).ok())),
        }
    }
}
