//! Calls that the agent's own side carries out. These adapters say what such a payload is and how it reads.

use std::collections::BTreeMap;

use approval_core::{
    Adapter, Approved, BodyFormat, Class, Digest, Facts, Failure, Reading, Receipt, Value, async_trait,
};
use serde::{Deserialize, Deserializer, Serialize, de::Error};

use crate::simple_command;

/// One call of a tool on an MCP server behind the proxy.
#[derive(Debug, Clone, Serialize)]
pub struct ToolCallPayload {
    /// The command that starts the server.
    pub server: Vec<String>,
    /// The folder that it starts in, which gives relative paths their meaning.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cwd: Option<String>,
    #[serde(flatten)]
    pub call: approval_adapter_mcp::ToolCall,
}

/// One use of a tool by a coding agent's host.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct HostCallPayload {
    pub host: String,
    pub tool: String,
    pub input: Value,
    pub cwd: String,
    /// The hook's reasons for each class that it found.
    #[serde(default)]
    pub classes: BTreeMap<Class, Vec<String>>,
    /// The hash of each script or patch that the call names, so that a grant does not cover other content.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub files: BTreeMap<String, Digest>,
    /// The commands, or the tool, that the policy's `hook` key would have to name for the call to be understood.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub undescribed: Vec<String>,
}

pub struct ToolCall;
pub struct HostCall;

impl<'de> Deserialize<'de> for ToolCallPayload {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Members {
            server: Vec<String>,
            cwd: Option<String>,
            #[serde(flatten)]
            call: Value,
        }
        let Members { server, cwd, call } = Members::deserialize(deserializer)?;
        let call = approval_adapter_mcp::ToolCall::read_with_any_names(&call).map_err(D::Error::custom)?;
        Ok(Self { server, cwd, call })
    }
}

impl ToolCallPayload {
    const FACT_NAMES: &[&str] = &["server", "tool"];

    fn facts(self) -> Facts {
        Facts::default().with("server", self.server_line()).with("tool", self.call.tool)
    }

    fn server_line(&self) -> String {
        self.server.iter().map(|word| approval_core::shell_word(word)).collect::<Vec<_>>().join(" ")
    }

    fn reading(self) -> Reading {
        let mut reading = Reading::new("Tool call").field("Tool", &self.call.tool).field("Server", self.server_line());
        if let Some(cwd) = self.cwd {
            reading = reading.field("Folder", cwd);
        }
        self.call.show(reading)
    }
}

impl HostCallPayload {
    /// The tools whose `command` a shell reads.
    pub const SHELL_TOOLS: &[&str] = &["Bash", "Monitor", "shell", "bash", "run_shell_command"];
    /// The members of an input that name another folder than `cwd`.
    pub const FOLDER_MEMBERS: &[&str] = &["workdir", "dir_path", "directory"];
    const FACT_NAMES: &[&str] = &["tool", "cwd", "program", "argv"];

    /// Whatever is not certain is left out, so that a rule on it is undecided.
    fn facts(self) -> Facts {
        let mut facts = Facts::default().with("tool", self.tool.as_str());
        let named = Self::FOLDER_MEMBERS.iter().find_map(|member| self.input.get(member).filter(|it| !it.is_null()));
        let folder = named.map_or(Some(&*self.cwd), Value::as_str);
        if let Some(folder) = folder.filter(|path| path.starts_with('/') && !path.split('/').any(|step| step == "..")) {
            facts = facts.with("cwd", folder);
        }
        let command = self.input["command"].as_str().filter(|_| Self::SHELL_TOOLS.contains(&&*self.tool));
        match command.and_then(simple_command::words) {
            Some(argv) => facts.with("program", argv.first().cloned()).with("argv", argv),
            None => facts,
        }
    }

    /// A command or a patch is shown as it is written, and the rest of the input beside it.
    fn reading(mut self) -> Reading {
        let is_command = self.input["command"].is_string();
        let command = self.input.as_object_mut().filter(|_| is_command).and_then(|input| input.remove("command"));
        let format = if self.tool == "apply_patch" { BodyFormat::Diff } else { BodyFormat::Code };
        let written = self.input["content"].as_str().or(self.input["file_text"].as_str());
        let written = written.filter(|_| ["Write", "write_file", "create"].contains(&&*self.tool));
        let mut reading =
            Reading::new("Tool use").field("Host", self.host).field("Tool", self.tool).field("Folder", self.cwd);
        reading = match written {
            Some("") => reading.field("Effect", "Empties the file, or creates it empty"),
            Some(_) => reading.field("Effect", "Replaces the whole file, or creates it"),
            None => reading,
        };
        for (class, reasons) in self.classes.iter().filter(|(class, _)| !class.is_read()) {
            reading = reading.field("Hook found", format!("{class}: {}", reasons.join("; ")));
        }
        for (path, hash) in &self.files {
            reading = reading.field("File", format!("{path} (SHA-256 {hash})"));
        }
        reading = reading.bound_files(self.files.iter().map(|(path, hash)| (path.as_str(), *hash)));
        let Some(Value::String(command)) = command else { return reading.data(&self.input) };
        reading = reading.body(format, command);
        let options = Reading::new("").data(&self.input).bodies;
        if options.len() > 1 {
            reading.bodies.extend(options);
            reading.bodies[1].label = Some("Options".into());
        } else if self.input.as_object().is_some_and(|rest| !rest.is_empty()) {
            reading = reading.field("Options", self.input.to_string());
        }
        reading
    }
}

/// The methods that every adapter here shares: it serves any class, and a payload is valid if it has facts.
macro_rules! self_run {
    () => {
        fn agent_side(&self) -> Option<approval_core::AgentSide> {
            Some(approval_core::AgentSide)
        }

        fn classes(&self) -> Vec<&str> {
            Vec::new()
        }

        fn serves(&self, _class: &approval_core::Class) -> bool {
            true
        }

        fn reversible(&self) -> Option<bool> {
            None
        }

        fn validate(&self, payload: &Value) -> Result<(), Failure> {
            self.facts(payload).map(drop)
        }
    };
}
pub(crate) use self_run;

macro_rules! descriptor {
    ($adapter:ident, $name:literal, $payload:ident) => {
        #[async_trait]
        impl Adapter for $adapter {
            fn name(&self) -> &str {
                $name
            }

            self_run!();

            fn fact_names(&self) -> Vec<&str> {
                $payload::FACT_NAMES.into()
            }

            fn facts(&self, payload: &Value) -> Result<Facts, Failure> {
                let invalid = |why: String| Failure::refused(concat!($name, "-payload-invalid"), why);
                if !payload.is_object() {
                    return Err(invalid("the payload is not a JSON object".into()));
                }
                $payload::deserialize(payload).map($payload::facts).map_err(|error| invalid(error.to_string()))
            }

            fn describe(&self, payload: &Value) -> Option<Reading> {
                $payload::deserialize(payload).ok().map($payload::reading)
            }

            async fn act(&self, _action: &Approved) -> Result<Receipt, Failure> {
                Err(Failure::refused(concat!($name, "-not-here"), "only the agent's own side can carry this out"))
            }
        }
    };
}

descriptor!(ToolCall, "mcp", ToolCallPayload);
descriptor!(HostCall, "hook", HostCallPayload);

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_edit_reads_as_a_diff_whichever_tool_makes_it() {
        let used = |tool, input| HostCall.describe(&json!({"host": "h", "tool": tool, "input": input, "cwd": "/"}));
        let edits = json!({"path": "a", "edits": [{"oldText": "a\nb", "newText": "a\nc"}]});
        for reading in [
            used("Edit", json!({"file_path": "a", "old_string": "a\nb", "new_string": "a\nc"})),
            used("editor", json!({"command": "str_replace", "old_str": "a\nb", "new_str": "a\nc"})),
            used("apply_patch", json!({"command": " a\n-b\n+c\n"})),
            ToolCall.describe(&json!({"server": ["files"], "tool": "edit_file", "arguments": edits})),
        ] {
            let last = reading.unwrap().bodies.pop().unwrap();
            assert_eq!((last.format, &*last.text), (BodyFormat::Diff, " a\n-b\n+c\n"));
        }
    }

    #[test]
    fn a_tool_call_keeps_its_members_and_takes_no_others() {
        let mut payload = json!({"server": ["s"], "cwd": "/", "tool": "t", "arguments": {"a": 1}, "extra": {"b": 2}});
        assert_eq!(json!(ToolCallPayload::deserialize(&payload).unwrap()), payload);
        payload["force"] = true.into();
        assert!(ToolCall.validate(&payload).unwrap_err().message.contains("unknown field `force`"));
    }

    #[test]
    fn a_write_says_that_nothing_of_the_file_stays() {
        for (content, effect) in [("a", "Replaces the whole file"), ("", "Empties the file")] {
            let payload = json!({"host": "h", "tool": "Write", "input": {"content": content}, "cwd": "/"});
            assert!(HostCall.describe(&payload).unwrap().fields.pop().unwrap().value.starts_with(effect));
        }
    }

    #[test]
    fn a_tool_use_encloses_the_scripts_that_it_binds() {
        let script = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&script, "make").unwrap();
        let files = json!({script.path().to_str().unwrap(): Digest::of("make")});
        let payload = json!({"host": "h", "tool": "Bash", "input": {"command": "sh x"}, "cwd": "/", "files": files});
        assert_eq!(HostCall.describe(&payload).unwrap().files[0].content, Ok(b"make".into()));
    }

    #[test]
    fn a_tool_use_states_only_what_is_certain() {
        let stated = |tool, input| {
            let payload = json!({"host": "codex", "tool": tool, "input": input, "cwd": "/src"});
            json!(HostCall.facts(&payload).unwrap())["facts"].take()
        };
        assert_eq!(
            stated("Bash", json!({"command": "git push"})),
            json!({"tool": "Bash", "cwd": "/src", "program": "git", "argv": ["git", "push"]})
        );
        assert_eq!(stated("Bash", json!({"command": "git push; ls"})), json!({"tool": "Bash", "cwd": "/src"}));
        assert_eq!(stated("Db", json!({"command": "ls", "workdir": "/etc"})), json!({"tool": "Db", "cwd": "/etc"}));
        for workdir in ["sub", "/src/../etc"] {
            assert_eq!(stated("shell", json!({"workdir": workdir})), json!({"tool": "shell"}));
        }
    }
}
