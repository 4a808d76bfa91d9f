//! The `mcp` key: what the tools of each server behind the proxy are.

use std::collections::{BTreeMap, BTreeSet};

use approval_log::Class;

use super::{
    Policy,
    settings::{Scale, Settings},
};
use crate::document::{Field, Result};

const EVERY_TOOL: &str = "*";

/// One entry under `mcp`. Only the proxy reads it.
#[doc(hidden)]
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct McpServer {
    /// The operator's name for it.
    pub name: String,
    /// The entry holds for the server that exactly these words start, and for no other.
    pub command: Vec<String>,
    /// The class of each tool that has one.
    pub tools: BTreeMap<String, Class>,
    untrusted: Vec<String>,
}

impl Policy {
    #[doc(hidden)]
    pub fn mcp_servers(&self) -> &[McpServer] {
        &self.extensions.mcp
    }
}

impl McpServer {
    /// Whether a stranger may have written what `tool` returns.
    pub fn is_untrusted(&self, tool: &str) -> bool {
        self.untrusted.iter().any(|listed| listed == tool || listed == EVERY_TOOL)
    }

    pub(super) fn read_all(field: Field) -> Result<Vec<Self>> {
        let mut commands = BTreeSet::new();
        field.by_id(|name, field| {
            let repeated = field.fault("another entry has the same command; merge the two");
            let server = Self::read(name, field)?;
            if commands.insert(server.command.clone()) { Ok(server) } else { Err(repeated) }
        })
    }

    fn read(name: &str, field: Field) -> Result<Self> {
        let table = field.table(&["command", "tools", "untrusted"])?;
        let source = |field: Field| {
            field.text_where("a tool's exact name, or \"*\" for all", |name| name == EVERY_TOOL || is_tool(name))
        };
        let word = |field: Field| field.strict(false).text_where("one word of the command", |_| true);
        Ok(Self {
            name: name.into(),
            command: table.required("command", "[program, argument]")?.non_empty_list(word)?,
            tools: table.optional("tools", read_tools)?.unwrap_or_default(),
            untrusted: table.optional("untrusted", |field| field.list(source))?.unwrap_or_default(),
        })
    }

    pub(super) fn describe(&self, settings: &mut Settings) {
        let key = format!("mcp.{}", self.name);
        settings.add(format!("{key}.command"), Some(format!("{:?}", self.command)), Scale::Rerouting);
        for (tool, class) in &self.tools {
            settings.add(format!("{key}.tools.{tool}"), Some(class), Scale::Rerouting);
        }
        for tool in &self.untrusted {
            settings.add(format!("{key}.untrusted.{tool}"), Some(true), Scale::Scrutiny(1.0));
        }
    }
}

fn read_tools(field: Field) -> Result<BTreeMap<String, Class>> {
    let entry = |(tool, field): (&str, Field)| match is_tool(tool) {
        true => Ok((tool.to_owned(), field.parse()?)),
        false => Err(field.fault("write one tool's exact name; a pattern would cover tools that nobody has seen")),
    };
    field.open_table()?.entries().map(entry).collect()
}

fn is_tool(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_ascii_graphic() && c != '*')
}
