//! `approval mcp`.

use std::{ffi::OsString, io, time::Duration};

use approval_core::{Code, Refusal, json, policy::Policy, visible};
use approval_mcp::{Client, Names, Proxy, Server, Upstream};
use clap::{Args, Subcommand};

use super::run::child_environment;
use crate::{
    args::wait_time,
    context::{Context, Credentials},
    process::{block_on, keep_secrets_private},
    reply::{Answer, Reply, say},
};

const UNNAMED_AGENT: &str = "agent:mcp";

#[derive(Subcommand)]
pub enum Mcp {
    /// Offer the adapters, and the servers behind the gate, as MCP tools on stdin and stdout
    Serve(Patience),
    /// Start another MCP server, and gate every call of its tools
    Proxy(ProxyArgs),
}

#[derive(Args)]
pub struct Patience {
    /// How long a call waits for a human before it tells the model to call again. Keep it below the host's time-out
    #[arg(long, value_name = "DURATION", value_parser = wait_time, default_value = "45s")]
    wait: Duration,
}

#[derive(Args)]
pub struct ProxyArgs {
    /// Refuse to work unless this entry under `mcp` in the policy has exactly this command
    #[arg(long)]
    name: Option<String>,
    /// Give the server this AGENTMAIL_*, TELEGRAM_* or VAULT_* variable, which it would not get otherwise
    #[arg(long, value_name = "VARIABLE")]
    keep_env: Vec<String>,
    #[command(flatten)]
    patience: Patience,
    /// The server's program and its arguments
    #[arg(last = true, required = true)]
    command: Vec<String>,
}

impl Mcp {
    pub fn run(self, context: &Context) -> Answer {
        keep_secrets_private();
        let client = Client { input: Box::new(io::stdin()), output: Box::new(io::stdout()) };
        match self {
            Self::Serve(Patience { wait }) => {
                let gateway = context.gateway(UNNAMED_AGENT, Credentials::IfAtHand)?;
                block_on(async {
                    super::act::close_on_signal(gateway.clone());
                    let served = Server { gateway: gateway.clone(), wait, names: Names::default() }.run(client).await;
                    gateway.close().await;
                    served
                })?;
            }
            Self::Proxy(proxy) => proxy.run(context, client)?,
        }
        Ok(Reply::printed())
    }
}

impl ProxyArgs {
    fn run(self, context: &Context, client: Client) -> Result<(), Refusal> {
        let gateway = context.gateway(UNNAMED_AGENT, Credentials::Never)?;
        let not_text = || Refusal::new(Code::Usage, "this folder's name is not UTF-8; start the proxy in another");
        let cwd = context.cwd.to_str().ok_or_else(not_text)?.into();
        block_on(async {
            let policy = gateway.policy().await?;
            let environment = environment(&policy, &self.keep_env)?;
            let upstream = Upstream { name: self.name, command: self.command, cwd, environment };
            if upstream.entry(&policy)?.is_none() {
                let command = json!(upstream.command);
                warn(&format!(
                    "no entry under `mcp` in the policy has `command: {command}`, so every call asks a human"
                ));
            }
            Proxy { gateway, upstream, wait: self.patience.wait, warn }.run(client).await
        })
    }
}

fn environment(policy: &Policy, kept: &[String]) -> Result<Vec<(OsString, OsString)>, Refusal> {
    let named = [policy.passphrase_env(), policy.telegram_token_env(), policy.telegram_chat_id_env()];
    let mut environment = child_environment(Some(policy));
    for name in kept {
        let refused = |why: &str| Refusal::new(Code::Usage, format!("--keep-env {name}: {why}"));
        if name.starts_with("APPROVAL_") || named.contains(&&**name) || policy.sampling_secret_env() == Some(name) {
            return Err(refused("this variable is the gate's own; give the server a credential of its own"));
        }
        let value = std::env::var_os(name).ok_or_else(|| refused("it is not set; set it where the proxy starts"))?;
        environment.push((name.into(), value));
    }
    Ok(environment)
}

fn warn(text: &str) {
    say(&format!("approval: {}", visible(text)));
}
