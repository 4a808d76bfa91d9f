//! What a host sends before a tool runs, and what it understands in reply.

use std::{io::Read, path::Path};

use approval_core::shell_word;
use serde_json::{Map, Value, json};

use crate::dialect::Kind;

/// Half the limit on a payload, so that whatever is read can also be shown to a human.
const MAX_EVENT_BYTES: u64 = 8 << 20;

/// A coding agent that calls the hook.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Host {
    /// Claude Code.
    ClaudeCode,
    /// Codex CLI.
    Codex,
    /// Gemini CLI.
    Gemini,
    /// GitHub's Copilot CLI.
    Copilot,
}

/// A use of a tool that a host is about to make.
#[derive(Debug, Clone, PartialEq)]
pub struct Call {
    /// Whose tool it is. Copilot also runs the hook that is installed for Claude Code.
    pub host: Host,
    /// The tool's name.
    pub tool: String,
    /// Its arguments.
    pub input: Map<String, Value>,
    /// The absolute folder that it runs in.
    pub cwd: String,
    /// How the host starts or reaches the tool's MCP server, if it says so.
    pub server: Option<Value>,
}

/// What the hook tells the host. There is no `ask`: some hosts take it for a yes.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Reply {
    /// The policy does not object, and the host's own permissions still apply.
    NoOpinion,
    /// A human granted this call.
    Granted(String),
    /// The call must not run.
    Deny(String),
}

impl Host {
    /// Every host.
    pub const ALL: [Self; 4] = [Self::ClaudeCode, Self::Codex, Self::Gemini, Self::Copilot];

    /// Its name on the command line.
    pub fn name(self) -> &'static str {
        match self {
            Self::ClaudeCode => "claude-code",
            Self::Codex => "codex",
            Self::Gemini => "gemini",
            Self::Copilot => "copilot",
        }
    }

    /// Its name for the moment before a tool runs.
    pub(crate) fn event(self) -> &'static str {
        match self {
            Self::ClaudeCode | Self::Codex => "PreToolUse",
            Self::Gemini => "BeforeTool",
            Self::Copilot => "preToolUse",
        }
    }

    /// The host with this name.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|host| host.name() == name)
    }

    /// The line to print, if any.
    pub fn line(self, reply: &Reply) -> Option<String> {
        let (decision, reason) = match reply {
            Reply::Deny(reason) => ("deny", reason),
            Reply::Granted(reason) if matches!(self, Self::ClaudeCode | Self::Copilot) => ("allow", reason),
            // Codex takes `allow` for a fault in the hook, and Gemini asks its own question all the same.
            Reply::Granted(_) | Reply::NoOpinion => return None,
        };
        let mut output = json!({ "permissionDecision": decision, "permissionDecisionReason": reason });
        let line = match self {
            Self::ClaudeCode | Self::Codex => {
                output["hookEventName"] = self.event().into();
                json!({ "hookSpecificOutput": output })
            }
            Self::Gemini => json!({ "decision": decision, "reason": reason }),
            Self::Copilot => output,
        };
        Some(format!("{line}\n"))
    }
}

impl Call {
    /// A shell command.
    pub fn shell(command: &str, cwd: &Path) -> Self {
        let input = Map::from_iter([("command".to_owned(), command.into())]);
        Self {
            host: Host::ClaudeCode,
            tool: "Bash".into(),
            input,
            cwd: cwd.to_string_lossy().into_owned(),
            server: None,
        }
    }

    /// Reads a host's event, or says what is wrong with it.
    pub fn read(mut host: Host, event: impl Read) -> Result<Self, String> {
        let mut bytes = Vec::new();
        event
            .take(MAX_EVENT_BYTES + 1)
            .read_to_end(&mut bytes)
            .map_err(|error| format!("it cannot be read: {error}"))?;
        if bytes.len() as u64 > MAX_EVENT_BYTES {
            return Err("it is over the limit of 8 MiB; do the work in smaller calls".into());
        }
        let Value::Object(mut event) = approval_jcs::parse_saved(&bytes).map_err(|error| error.to_string())? else {
            return Err("it is not a JSON object".into());
        };
        if event
            .get("hook_event_name")
            .and_then(Value::as_str)
            .is_some_and(|name| !name.eq_ignore_ascii_case(host.event()))
        {
            return Err(format!("it is not a {} event; install the hook for that event only", host.event()));
        }
        let is_copilots = event.contains_key("timestamp") && !event.contains_key("transcript_path");
        if host == Host::ClaudeCode && is_copilots {
            host = Host::Copilot;
        }
        let [tool, input] = if host == Host::Copilot && event.contains_key("toolName") {
            ["toolName", "toolArgs"]
        } else {
            ["tool_name", "tool_input"]
        };
        let mut take = |member: &str| event.remove(member).unwrap_or_default();
        let (name, arguments) = match (take(tool), take(input)) {
            (name, Value::String(text)) if host == Host::Copilot => match approval_jcs::parse(text.as_bytes()) {
                Ok(arguments) => (name, arguments),
                Err(_) if name == "apply_patch" || name == "Edit" => ("apply_patch".into(), json!({ "command": text })),
                Err(_) => (name, json!({ "input": text })),
            },
            other => other,
        };
        let server = Some(take("mcp_context")).filter(|server| host == Host::Gemini && server.is_object());
        match (name, arguments, take("cwd")) {
            (Value::String(tool), Value::Object(input), Value::String(cwd))
                if !tool.is_empty() && cwd.starts_with('/') =>
            {
                Self { host, tool, input, cwd, server }.checked()
            }
            _ => Err(format!("it needs `{tool}` as text, `{input}` as an object and `cwd` as an absolute path")),
        }
    }

    fn checked(mut self) -> Result<Self, String> {
        let kind = Kind::of(&self);
        let Some(&first) = kind.members().first() else { return Ok(self) };
        let member = kind.members().iter().copied().find(|member| self.input.contains_key(*member)).unwrap_or(first);
        match self.input.get_mut(member) {
            Some(Value::String(text)) if !text.is_empty() || matches!(kind, Kind::Shell) => return Ok(self),
            // Codex may send a command as its list of arguments.
            Some(words @ Value::Array(_)) if matches!(kind, Kind::Shell) => {
                let quoted = words.as_array().into_iter().flatten().map(|word| word.as_str().map(shell_word));
                if let Some(quoted) = quoted.collect::<Option<Vec<_>>>() {
                    *words = quoted.join(" ").into();
                    return Ok(self);
                }
            }
            _ => {}
        }
        Err(format!("`tool_input.{member}` of {} must be text", self.tool))
    }
}
