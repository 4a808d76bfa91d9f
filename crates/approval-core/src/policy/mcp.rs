//! The `mcp` key: the MCP servers, behind the wall or behind the proxy, and what their tools are.

#![allow(missing_docs)]

use std::collections::{BTreeMap, BTreeSet};

use approval_log::{Class, Digest};

use super::{
    Auth, Policy,
    auth::private_url,
    declared::check_name,
    extensions::credential_name,
    settings::{Scale, Settings},
};
use crate::document::{Field, Result, Table};

const EVERY_TOOL: &str = "*";

/// One entry under `mcp`.
#[doc(hidden)]
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct McpServer {
    /// The operator's name for it.
    pub name: String,
    /// The entry holds for the server that exactly these words start, and for no other. Empty with a URL.
    pub command: Vec<String>,
    /// `None` for a server behind the proxy.
    pub reach: Option<Reach>,
    /// The class of each tool that has one.
    pub tools: BTreeMap<String, Class>,
    untrusted: Vec<String>,
    /// The entry itself, from which a set-up drafts the next.
    pub written: serde_json::Value,
}

/// How the holder of the vault reaches a server behind the wall.
#[doc(hidden)]
#[derive(Debug, Clone, PartialEq)]
pub enum Reach {
    Url { url: String, auth: Option<Box<Auth>> },
    Command { sha256: Digest, env: BTreeMap<String, Variable> },
}

#[doc(hidden)]
#[derive(Debug, Clone, PartialEq)]
pub enum Variable {
    /// The vault's entry of this name.
    Secret(String),
    Plain(String),
}

impl Policy {
    #[doc(hidden)]
    pub fn mcp_servers(&self) -> &[McpServer] {
        &self.extensions.mcp
    }
}

impl McpServer {
    pub const KEYS: [&str; 7] = ["url", "auth", "command", "sha256", "env", "tools", "untrusted"];
    pub const UNMAPPED_CLASS: &str = "mcp.unmapped";
    /// Whether a stranger may have written what `tool` returns.
    pub fn is_untrusted(&self, tool: &str) -> bool {
        self.untrusted.iter().any(|listed| listed == tool || listed == EVERY_TOOL)
    }

    /// The tools that it names, under `tools` or `untrusted`.
    pub fn named_tools(&self) -> BTreeSet<&String> {
        self.tools.keys().chain(self.untrusted.iter().filter(|&name| name != EVERY_TOOL)).collect()
    }

    /// Those of them that are not `listed`.
    pub fn missing_from(&self, listed: &crate::Tools) -> Vec<String> {
        self.named_tools().into_iter().filter(|&name| !listed.contains_key(name)).cloned().collect()
    }

    pub fn can_map(tool: &str) -> bool {
        !tool.is_empty() && tool.chars().all(|c| c.is_ascii_graphic() && c != '*')
    }

    /// `mcp.unmapped` for a tool that the entry does not list.
    pub fn class_of(&self, tool: &str) -> Option<Class> {
        self.tools.get(tool).cloned().or_else(|| Self::UNMAPPED_CLASS.parse().ok())
    }

    pub(super) fn read_all(field: Field, block: &Field) -> Result<Vec<Self>> {
        let mut commands = BTreeSet::new();
        field.by_id(|name, field| {
            let server = Self::read(name, field.clone())?;
            if server.reach.is_some() {
                check_name(name, &field, block, &["adapters"])?;
            } else if !commands.insert(server.command.clone()) {
                return Err(field.fault("another entry has the same command; merge the two"));
            }
            Ok(server)
        })
    }

    fn read(name: &str, field: Field) -> Result<Self> {
        let table = field.clone().table(&Self::KEYS)?;
        let source = |field: Field| {
            field.text_where("a tool's exact name, or \"*\" for all", |name| {
                name == EVERY_TOOL || McpServer::can_map(name)
            })
        };
        let (command, reach) = read_reach(&table)?;
        Ok(Self {
            name: name.into(),
            written: field.json().unwrap_or_default(),
            command,
            reach,
            tools: table.optional("tools", read_tools)?.unwrap_or_default(),
            untrusted: table.optional("untrusted", |field| field.list(source))?.unwrap_or_default(),
        })
    }

    pub(super) fn describe(&self, settings: &mut Settings) {
        let key = format!("mcp.{}", self.name);
        let command = Some(&self.command).filter(|command| !command.is_empty());
        settings.add(format!("{key}.command"), command.map(|command| format!("{command:?}")), Scale::Rerouting);
        match &self.reach {
            Some(Reach::Url { url, auth }) => {
                settings.add(format!("{key}.url"), Some(url), Scale::Permission);
                auth.iter().for_each(|auth| auth.describe(&format!("{key}.auth"), settings));
            }
            Some(Reach::Command { sha256, env }) => {
                settings.add(format!("{key}.sha256"), Some(sha256), Scale::Permission);
                for (name, variable) in env {
                    let value = match variable {
                        Variable::Secret(entry) => entry.clone(),
                        Variable::Plain(text) => format!("{text:?}"),
                    };
                    settings.add(format!("{key}.env.{name}"), Some(value), Scale::Rerouting);
                }
            }
            None => {}
        }
        for (tool, class) in &self.tools {
            settings.add(format!("{key}.tools.{tool}"), Some(class), Scale::Rerouting);
        }
        for tool in &self.untrusted {
            settings.add(format!("{key}.untrusted.{tool}"), Some(true), Scale::Scrutiny(1.0));
        }
    }
}

fn read_reach(table: &Table) -> Result<(Vec<String>, Option<Reach>)> {
    let refuse =
        |keys: &[&str], why: &str| keys.iter().find_map(|key| table.get(key)).map_or(Ok(()), |it| Err(it.fault(why)));
    if let Some(url) = table.get("url") {
        refuse(&["command", "sha256", "env"], "this is for a server that is started here; remove it, or `url`")?;
        let auth = table.optional("auth", Auth::read)?.map(Box::new);
        return Ok((Vec::new(), Some(Reach::Url { url: private_url(url)?, auth })));
    }
    refuse(&["auth"], "this is for a server with a `url`; a command gets its credentials through `env`")?;
    let word = |field: Field| field.strict(false).text_where("one word of the command", |_| true);
    let words = table.required("command", "[program, argument]")?;
    let command = words.clone().non_empty_list(word)?;
    let Some(env) = table.optional("env", read_env)? else {
        refuse(
            &["sha256"],
            "only a server with `env` is started by the gate and pinned; add `env: {}`, or remove this",
        )?;
        return Ok((command, None));
    };
    if !command.first().is_some_and(|program| program.starts_with('/')) {
        return Err(words.fault("a server with `env` is pinned, so its program needs an absolute path"));
    }
    let sha256 = table.required("sha256", "<what sha256sum prints for the program>")?.parse()?;
    Ok((command, Some(Reach::Command { sha256, env })))
}

fn read_env(field: Field) -> Result<BTreeMap<String, Variable>> {
    let entry = |(name, field): (&str, Field)| {
        if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
            return Err(field.fault("a variable's name has only letters, digits and _"));
        }
        let variable = match field.is_mapping() {
            true => {
                let value = field.table(&["value"])?.required("value", "text")?;
                Variable::Plain(value.strict(false).text_where("a text", |text| !text.contains('\0'))?)
            }
            false => Variable::Secret(credential_name(field)?),
        };
        Ok((name.to_owned(), variable))
    };
    field.open_table()?.entries().map(entry).collect()
}

fn read_tools(field: Field) -> Result<BTreeMap<String, Class>> {
    let entry = |(tool, field): (&str, Field)| match McpServer::can_map(tool) {
        true => Ok((tool.to_owned(), field.parse()?)),
        false => Err(field.fault("write one tool's exact name; a pattern would cover tools that nobody has seen")),
    };
    field.open_table()?.entries().map(entry).collect()
}
