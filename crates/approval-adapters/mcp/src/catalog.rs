//! What is known of a server's tools: the log's word, and in a process that is connected, the server's.

use std::{collections::BTreeMap, sync::OnceLock};

use approval_core::{Tools, ToolsOnRecord, Value};
use approval_http::Schema;

#[derive(Default)]
pub struct Catalog {
    pub on_record: ToolsOnRecord,
    /// As they were when they were mapped.
    pub mapped: Tools,
    pub listed: Option<Tools>,
    schemas: BTreeMap<String, OnceLock<Result<Schema, String>>>,
}

impl Catalog {
    pub fn new(on_record: ToolsOnRecord, mapped: Tools, listed: Option<Tools>) -> Self {
        let schemas = listed.as_ref().unwrap_or(&mapped).keys().map(|name| (name.clone(), OnceLock::new())).collect();
        Self { on_record, mapped, listed, schemas }
    }

    pub fn has_changed(&self, tool: &str) -> bool {
        self.on_record.changed.iter().any(|changed| changed == tool)
    }

    /// A changed tool is offered as it was, since its new text could steer the model before any human has read it.
    pub fn offered(&self) -> impl Iterator<Item = (&String, &Value)> {
        let present = self.listed.as_ref().unwrap_or(&self.mapped).iter().filter(|(name, _)| self.may_exist(name));
        present
            .filter_map(|(name, tool)| Some((name, if self.has_changed(name) { self.mapped.get(name)? } else { tool })))
    }

    pub fn may_exist(&self, tool: &str) -> bool {
        match &self.listed {
            Some(listed) => listed.contains_key(tool),
            None => !self.on_record.missing.iter().any(|missing| missing == tool),
        }
    }

    /// The schema that the server now has for a tool's arguments, if that is known here.
    pub fn input_schema(&self, tool: &str) -> Option<&Value> {
        self.listed.as_ref().or(Some(&self.mapped).filter(|_| !self.has_changed(tool)))?.get(tool)?.get("inputSchema")
    }

    pub fn check(&self, tool: &str, arguments: &Value) -> Result<(), String> {
        let Some((schema, compiled)) = self.input_schema(tool).zip(self.schemas.get(tool)) else { return Ok(()) };
        match compiled.get_or_init(|| Schema::new(schema)) {
            Ok(schema) => {
                schema.check(arguments).map_err(|why| format!("the arguments do not fit the schema of {tool}: {why}"))
            }
            Err(why) => Err(format!("the server's schema for {tool} cannot be used, so no call can be checked: {why}")),
        }
    }
}
