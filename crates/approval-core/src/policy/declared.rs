//! The adapters that the policy itself brings.

#![allow(missing_docs)]

use super::{HttpEntry, McpServer, PluginPin, Policy};
use crate::{
    AgentSide,
    document::{Field, Result},
};

#[doc(hidden)]
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Declared<'a> {
    Plugin(&'a PluginPin),
    Http(&'a HttpEntry),
    Mcp(&'a McpServer),
}

impl Policy {
    #[doc(hidden)]
    pub fn declared(&self) -> impl Iterator<Item = Declared<'_>> {
        let servers = self.mcp_servers().iter().filter(|server| server.reach.is_some());
        let apis = self.http_entries().iter().map(Declared::Http);
        self.plugins().iter().map(Declared::Plugin).chain(apis).chain(servers.map(Declared::Mcp))
    }

    #[doc(hidden)]
    pub fn declaration(&self, adapter: &str) -> Option<Declared<'_>> {
        self.declared().find(|declared| declared.name() == adapter)
    }
}

impl<'a> Declared<'a> {
    pub fn name(self) -> &'a str {
        match self {
            Self::Plugin(pin) => &pin.name,
            Self::Http(entry) => &entry.name,
            Self::Mcp(server) => &server.name,
        }
    }

    /// Whether a yes to an action under one holds under the other. A tool's class is checked with each call.
    pub(crate) fn acts_like(self, other: Self) -> bool {
        match (self, other) {
            (Self::Plugin(one), Self::Plugin(other)) => {
                (one.sha256, &one.credentials) == (other.sha256, &other.credentials)
            }
            (Self::Mcp(one), Self::Mcp(other)) => (&one.command, &one.reach) == (&other.command, &other.reach),
            _ => self == other,
        }
    }

    pub(crate) fn noun(self) -> &'static str {
        match self {
            Self::Plugin(_) => "program",
            _ => "entry of the policy",
        }
    }
}

/// Refuses `name` for the entry at `field` if another adapter has it. `block` is the whole extensions block.
pub(super) fn check_name(name: &str, field: &Field, block: &Field, other_keys: &[&str]) -> Result<()> {
    let is_declared = other_keys.iter().any(|key| block.peek(key).is_some_and(|entries| entries.peek(name).is_some()));
    if is_declared || AgentSide::NAMES.contains(&name) || ["email", "agentmail"].contains(&name) {
        return Err(field.fault("another adapter has this name; choose another"));
    }
    if name.len() > 64 {
        return Err(field.fault("an adapter's name has at most 64 characters"));
    }
    Ok(())
}
