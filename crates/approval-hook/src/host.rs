//! What a host sends before a tool runs, and what it understands in reply.

use std::{io::Read, path::Path};

use approval_core::shell_word;
use serde_json::{Map, Value, json};

use crate::tool;

/// Half the limit on a payload, so that whatever is read can also be shown to a human.
const MAX_EVENT_BYTES: u64 = 8 << 20;
pub(crate) const EVENT: &str = "PreToolUse";

/// A coding agent that calls the hook.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Host {
    /// Claude Code.
    ClaudeCode,
    /// Codex CLI.
    Codex,
}

/// A use of a tool that a host is about to make.
#[derive(Debug, Clone, PartialEq)]
pub struct Call {
    /// The tool's name.
    pub tool: String,
    /// Its arguments.
    pub input: Map<String, Value>,
    /// The absolute folder that it runs in.
    pub cwd: String,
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
    pub const ALL: [Self; 2] = [Self::ClaudeCode, Self::Codex];

    /// Its name on the command line.
    pub fn name(self) -> &'static str {
        match self {
            Self::ClaudeCode => "claude-code",
            Self::Codex => "codex",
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
            Reply::Granted(reason) if self == Self::ClaudeCode => ("allow", reason),
            // Codex takes `allow` for a fault in the hook.
            Reply::Granted(_) | Reply::NoOpinion => return None,
        };
        let output =
            json!({ "hookEventName": EVENT, "permissionDecision": decision, "permissionDecisionReason": reason });
        Some(format!("{}\n", json!({ "hookSpecificOutput": output })))
    }
}

impl Call {
    /// A shell command.
    pub fn shell(command: &str, cwd: &Path) -> Self {
        let input = Map::from_iter([("command".to_owned(), command.into())]);
        Self { tool: "Bash".into(), input, cwd: cwd.to_string_lossy().into_owned() }
    }

    /// Reads a host's event, or says what is wrong with it.
    pub fn read(event: impl Read) -> Result<Self, String> {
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
        if event.get("hook_event_name").is_some_and(|name| name != EVENT) {
            return Err(format!("it is not a {EVENT} event; install the hook for that event only"));
        }
        let mut take = |member: &str| event.remove(member).unwrap_or_default();
        match (take("tool_name"), take("tool_input"), take("cwd")) {
            (Value::String(tool), Value::Object(input), Value::String(cwd))
                if !tool.is_empty() && cwd.starts_with('/') =>
            {
                Self { tool, input, cwd }.checked()
            }
            _ => Err("it needs `tool_name` as text, `tool_input` as an object and `cwd` as an absolute path".into()),
        }
    }

    fn checked(mut self) -> Result<Self, String> {
        let (kind, Some(member)) = tool::kind(&self.tool) else { return Ok(self) };
        match self.input.get_mut(member) {
            Some(Value::String(text)) if !text.is_empty() || matches!(kind, tool::Kind::Shell) => return Ok(self),
            // Codex may send a command as its list of arguments.
            Some(words @ Value::Array(_)) if matches!(kind, tool::Kind::Shell) => {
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
