//! Calls that the agent's own side carries out. These adapters say what such a payload is and how it reads.

use approval_core::{Adapter, Approved, BodyFormat, Class, Failure, Reading, Receipt, Value, async_trait};
use serde::{Deserialize, Serialize};

/// One call of a tool on an MCP server behind the proxy.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ToolCallPayload {
    /// The command that starts the server.
    pub server: Vec<String>,
    pub tool: String,
    pub arguments: Value,
}

/// One use of a tool by a coding agent's host.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct HostCallPayload {
    pub host: String,
    pub tool: String,
    pub input: Value,
    pub cwd: String,
}

pub struct ToolCall;
pub struct HostCall;

impl ToolCallPayload {
    fn reading(self) -> Reading {
        let server: Vec<_> = self.server.iter().map(|word| approval_core::shell_word(word)).collect();
        let reading = Reading::new("Tool call").field("Tool", self.tool).field("Server", server.join(" "));
        reading.body(BodyFormat::Code, format!("{:#}", self.arguments))
    }
}

impl HostCallPayload {
    fn reading(self) -> Reading {
        let reading =
            Reading::new("Tool use").field("Host", self.host).field("Tool", self.tool).field("Folder", self.cwd);
        reading.body(BodyFormat::Code, format!("{:#}", self.input))
    }
}

macro_rules! descriptor {
    ($adapter:ident, $name:literal, $payload:ident) => {
        #[async_trait]
        impl Adapter for $adapter {
            fn name(&self) -> &str {
                $name
            }

            fn classes(&self) -> Vec<&str> {
                Vec::new()
            }

            fn serves(&self, _class: &Class) -> bool {
                true
            }

            fn reversible(&self) -> Option<bool> {
                None
            }

            fn validate(&self, payload: &Value) -> Result<(), Failure> {
                let invalid = |why: String| Failure::refused(concat!($name, "-payload-invalid"), why);
                if !payload.is_object() {
                    return Err(invalid("the payload is not a JSON object".into()));
                }
                $payload::deserialize(payload).map(drop).map_err(|error| invalid(error.to_string()))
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
