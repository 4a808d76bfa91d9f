//! `approval payload`.

use std::{ffi::OsString, path::PathBuf, time::Duration};

use approval_adapters::AgentMail;
use approval_core::{Code, Payload, json};
use clap::Subcommand;

use crate::{
    context::Context,
    input,
    process::{block_on, variable},
    reply::{Answer, Reply, json_text, out},
};

#[derive(Subcommand)]
pub enum PayloadVerb {
    /// Print the hash that a grant would bind
    Hash {
        /// JSON, or - for stdin
        file: PathBuf,
    },
    /// Print the payload that `approval run` makes of a command in this folder
    Run {
        /// The program and its arguments
        #[arg(last = true, required = true)]
        command: Vec<OsString>,
    },
    /// Print the payload that binds an AgentMail draft as it is now. It uses $AGENTMAIL_API_KEY, never the vault
    AgentmailDraft {
        /// The inbox's id
        inbox: String,
        /// The draft's id
        draft: String,
        /// Where the API is [default: $AGENTMAIL_API_BASE, or by the key's region]
        #[arg(long, value_name = "URL")]
        api_base: Option<String>,
        /// How long to wait for it
        #[arg(long, value_name = "MILLISECONDS", default_value = "15000")]
        timeout: u64,
    },
    /// Delete the payloads of actions that ended longer ago than the policy's payload_retention
    Prune,
}

impl PayloadVerb {
    pub fn run(self, context: &Context) -> Answer {
        let payload = match self {
            Self::Hash { file } => {
                let hash = input::payload(&file)?.hash();
                return Ok(Reply::new(hash.to_string(), json!({"hash": hash})));
            }
            Self::Prune => return super::audit::prune(context),
            Self::Run { command } => super::run::command_payload(&command, context)?,
            Self::AgentmailDraft { inbox, draft, api_base, timeout } => {
                let Some(key) = variable("AGENTMAIL_API_KEY") else {
                    return Ok(provider_refusal(
                        "agentmail-api-key-unset",
                        "set AGENTMAIL_API_KEY to the agent's own key",
                        Code::Usage,
                    ));
                };
                let api_base = api_base.or_else(|| Some(variable("AGENTMAIL_API_BASE")?.expose().into()));
                let adapter = AgentMail::default().with_timeout(Duration::from_millis(timeout));
                match block_on(async { Ok(adapter.snapshot_draft(&key, api_base.as_deref(), &inbox, &draft).await) })? {
                    Ok(snapshot) => Payload::new(&snapshot)?,
                    Err(failure) => return Ok(provider_refusal(&failure.code, &failure.message, Code::AdapterFailed)),
                }
            }
        };
        let canonical = String::from_utf8_lossy(payload.canonical());
        let on_terminal = std::io::IsTerminal::is_terminal(&std::io::stdout());
        out(&if on_terminal { json_text(&canonical) } else { canonical.into() }).map(|()| Reply::printed())
    }
}

/// No gate is involved, so the convention gives the adapter's own code here.
fn provider_refusal(code: &str, message: &str, like: Code) -> Reply {
    let text = format!("approval: {} [{code}]", approval_core::visible(message));
    Reply::new(text, json!({"error": {"code": code, "message": message}})).status(like.exit_status()).on_stderr()
}
