//! `approval mcp proxy`: the life of the server behind it, from its start to the last record.

mod call;
mod relay;
mod untrusted;

use std::{
    ffi::OsString,
    io,
    os::unix::process::CommandExt,
    process::{ChildStdin, ChildStdout, Command, Stdio},
    sync::Arc,
    time::Duration,
};

use approval_adapter_mcp::ServerProcess;

use approval_core::{
    Code, Refusal, json,
    policy::{McpServer, Policy},
};
use approval_workspace::Gateway;
use tokio::{
    task::{JoinSet, spawn_blocking},
    time::{sleep, timeout},
};

use self::relay::{Phase, Relay};
use crate::{
    Client, interrupted,
    lines::{self, Outlet},
};

/// How long calls may still run after the client has left, and how long their outcomes may take to record.
const TO_FINISH: Duration = Duration::from_secs(10);
/// How long a server's input may take to close, and its last lines to arrive.
const TO_EXIT: Duration = Duration::from_secs(1);

pub struct Proxy {
    pub gateway: Arc<dyn Gateway>,
    pub upstream: Upstream,
    /// How long one call waits for a human.
    pub wait: Duration,
    /// Told what the operator should know and the client cannot be told.
    pub warn: fn(&str),
}

/// The server behind the proxy.
pub struct Upstream {
    /// The entry of the policy that the operator expects to hold for it.
    pub name: Option<String>,
    pub command: Vec<String>,
    pub cwd: String,
    pub environment: Vec<(OsString, OsString)>,
}

impl Upstream {
    /// The command selects the entry. A name selects nothing, so it cannot borrow another server's classes.
    pub fn entry<'a>(&self, policy: &'a Policy) -> Result<Option<&'a McpServer>, Refusal> {
        let entry = policy.mcp_servers().iter().find(|entry| entry.reach.is_none() && entry.command == self.command);
        match &self.name {
            Some(name) if entry.is_none_or(|entry| entry.name != *name) => {
                let message = format!(
                    "the policy has no entry mcp.{name} with `command: {}`; correct the command, or have a human \
                     write that under `mcp` in the approval-extensions block and attest it",
                    json!(self.command)
                );
                Err(Refusal::new(Code::Usage, message))
            }
            _ => Ok(entry),
        }
    }

    fn start(&self) -> io::Result<(ServerProcess, ChildStdin, ChildStdout)> {
        let (program, arguments) = self.command.split_first().ok_or(io::ErrorKind::NotFound)?;
        let mut command = Command::new(program);
        command.args(arguments).current_dir(&self.cwd).env_clear().envs(self.environment.iter().cloned());
        ServerProcess::new(command.stdin(Stdio::piped()).stdout(Stdio::piped()).process_group(0).spawn()?)
    }
}

impl Proxy {
    /// Relays until the client leaves. It is an error if the server leaves first.
    pub async fn run(self, client: Client) -> Result<(), Refusal> {
        let (interrupted, program) = (interrupted()?, self.upstream.command.first().cloned().unwrap_or_default());
        let failed = |why: String| Refusal::new(Code::Io, format!("the MCP server {program:?} {why}"));
        let (process, input, output) =
            self.upstream.start().map_err(|error| failed(format!("did not start: {error}")))?;
        let relay = Arc::new(Relay::new(self, Outlet::new(client.output), Outlet::new(input)));
        let mut calls = JoinSet::new();
        let questions = async {
            relay.pump_client(lines::read(client.input), &mut calls).await;
            relay.phase.send_replace(Phase::ClientLeft);
            let _ = timeout(TO_FINISH, finished(&mut calls)).await;
            let _ = timeout(TO_EXIT, relay.server.close()).await;
            sleep(TO_EXIT).await;
        };
        // Something that the server started may hold its stdout open after it has gone.
        let exited = async {
            process.exited().await;
            sleep(TO_EXIT).await;
        };
        let by_signal = tokio::select! {
            () = relay.pump_server(lines::read(output)) => false,
            () = exited => false,
            () = questions => false,
            () = interrupted => true,
        };
        let expected = relay.phase.send_replace(Phase::ServerGone) == Phase::ClientLeft || by_signal;
        let settle = async {
            relay.abandon_requests().await;
            finished(&mut calls).await;
        };
        let stop = async {
            let _ = timeout(TO_EXIT, relay.server.close()).await;
            spawn_blocking(move || process.end()).await
        };
        let (_, status) = tokio::join!(timeout(TO_FINISH, settle), stop);
        let _ = timeout(TO_FINISH, relay.client.close()).await;
        match status {
            _ if expected => Ok(()),
            Ok(Some(status)) => Err(failed(format!("ended before its client ({status})"))),
            _ => Err(failed("closed its output before its client left".into())),
        }
    }
}

async fn finished(calls: &mut JoinSet<()>) {
    while calls.join_next().await.is_some() {}
}
