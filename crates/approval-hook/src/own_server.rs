//! Telling the gate's own MCP tools from others. A name proves nothing, so the host's settings are read.

use serde_json::Value;

use crate::{Call, Host, classifier::Classifier, place::file_name, program::is_loopback, saved};

impl Classifier<'_> {
    /// Whether each server that could have this tool is `approval`, which puts the call before the policy itself.
    pub(crate) fn is_gates_own(&self, call: &Call) -> bool {
        let servers = call.server.clone().map_or_else(|| self.servers_with(call), |server| vec![server]);
        !servers.is_empty() && servers.iter().all(|server| self.is_gate(server))
    }

    fn servers_with(&self, call: &Call) -> Vec<Value> {
        let (files, prefix): (&[&str], fn(&str) -> String) = match call.host {
            Host::ClaudeCode => (&[".mcp.json", "~/.claude.json"], |name| format!("mcp__{name}__")),
            Host::Codex => (&[".codex/config.toml", "~/.codex/config.toml"], |name| format!("mcp__{name}__")),
            Host::Gemini => (&[".gemini/settings.json", "~/.gemini/settings.json"], |name| format!("mcp_{name}_")),
            Host::Copilot => {
                (&[".mcp.json", ".github/mcp.json", "~/.copilot/mcp-config.json"], |name| format!("{name}-"))
            }
        };
        let read = |file: &&str| {
            let path = self.absolute(file, &crate::shell::State::at([self.root.clone()])).pop()?;
            saved::settings(file, &self.text_of(&path)?)
        };
        let all: Vec<_> = files.iter().filter_map(read).collect();
        let lists = all
            .iter()
            .flat_map(|it| [&it["mcpServers"], &it["mcp_servers"], &it["projects"][&self.root]["mcpServers"]]);
        let servers = lists.filter_map(Value::as_object).flatten();
        servers.filter(|(name, _)| call.tool.starts_with(&prefix(name))).map(|(_, server)| server.clone()).collect()
    }

    fn is_gate(&self, server: &Value) -> bool {
        if let Some(url) = server["url"].as_str().or(server["httpUrl"].as_str()) {
            let Some(base) = url.strip_suffix("/mcp") else { return false };
            let named = (self.variable)("APPROVAL_URL");
            return named.is_some_and(|it| it.trim_end_matches('/') == base)
                || (is_loopback(base) && base.ends_with(":4681"));
        }
        let program = server["command"].as_str().unwrap_or_default();
        let args = server["args"].as_array().map_or(&[][..], Vec::as_slice);
        file_name(program) == "approval"
            && args.windows(2).any(|pair| pair[0] == "mcp" && (pair[1] == "serve" || pair[1] == "proxy"))
    }
}
