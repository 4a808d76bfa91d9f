//! `approval serve`.

use std::{
    io,
    net::{IpAddr, Ipv4Addr},
};

use approval_channels::{
    notices::Notices,
    queue_file::QueueFile,
    telegram::Telegram,
    web::{self, Web},
};
use approval_core::{Code, Refusal, json};
use approval_server::Server;
use clap::Args;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};
use tracing::Level;
use tracing_subscriber::{filter::Targets, fmt, prelude::*};

use super::agent::unlock_protected;
use crate::{
    context::Context,
    reply::{Answer, Reply, json_text, out, say},
};

const LOOPBACK: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);
const DESCRIPTORS_WANTED: u64 = 8192;
/// For the log, the vault and what adapters open.
const DESCRIPTORS_KEPT: u64 = 192;
/// They mostly wait their turn at the log, where more of them only share a sync. Each takes 2 MiB of stack.
const BLOCKING_THREADS: usize = 32;

#[derive(Args)]
#[command(after_help = "SIGTERM or Ctrl-C lets what is executing finish. A second one leaves at once.")]
pub struct Serve {
    /// The port of the agents' API. 0 picks a free one
    #[arg(long, value_name = "PORT", default_value_t = 4681)]
    agent_port: u16,
    /// The address of the agents' API. It speaks plain HTTP, so any but loopback needs a network that you trust
    #[arg(long, value_name = "IP", default_value_t = LOOPBACK)]
    agent_bind: IpAddr,
    /// The port of the inbox. 0 picks a free one [default: the policy's channels.web.port, or 4680]
    #[arg(long, value_name = "PORT")]
    web_port: Option<u16>,
    /// The address of the inbox, for a reverse proxy that cannot reach loopback
    #[arg(long, value_name = "IP", default_value_t = LOOPBACK)]
    web_bind: IpAddr,
    /// The inbox's URL behind a reverse proxy, such as https://inbox.example.org
    #[arg(long, value_name = "URL")]
    web_url: Option<String>,
    /// Log every call, and not only refusals and executions
    #[arg(long)]
    verbose: bool,
}

impl Serve {
    pub fn run(self, context: &Context) -> Answer {
        crate::process::restart_with_one_heap();
        let workspace = context.workspace()?;
        // It would take the original's Telegram updates, and send its notices again.
        workspace.refuse_if_copy()?;
        let (operator, unlocked) = (context.gesture(&workspace)?, unlock_protected(&workspace)?);
        start_logging(if self.verbose { Level::DEBUG } else { Level::INFO });
        let (agent_address, max_connections) = ((self.agent_bind, self.agent_port).into(), connection_limit() / 2);
        let settings =
            web::Settings { ip: self.web_bind, port: self.web_port, public_url: self.web_url, max_connections };
        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        runtime.enable_all().max_blocking_threads(BLOCKING_THREADS).build().map_err(cannot_start)?.block_on(async {
            let server = Server::bind(workspace, unlocked, agent_address, max_connections).await?;
            let web = Web::bind(&server.unlocked, operator.human(), settings).await?;
            let stop = stop_signal().map_err(cannot_start)?;
            announce(&server.agent_port.url, &web.login_link, context.global.json)?;
            server.run(vec![Box::new(web), Box::new(Telegram), Box::new(Notices), Box::new(QueueFile)], stop).await;
            Ok(Reply::printed())
        })
    }
}

fn announce(agent_url: &str, web_url: &str, json: bool) -> Result<(), Refusal> {
    out(&match json {
        true => json_text(&json!({"agent_url": agent_url, "web_url": web_url}).to_string()),
        false => format!(
            "Your inbox:  {web_url}\nFor agents:  APPROVAL_URL={agent_url}, with a key from `approval agent add NAME`"
        ),
    })
}

/// Only our own crates are heard, since a library's messages could quote what it sends.
fn start_logging(level: Level) {
    let ours = Targets::new().with_target("approval", level);
    let _ = tracing_subscriber::registry()
        .with(fmt::layer().with_writer(io::stderr).with_target(false))
        .with(ours)
        .try_init();
}

fn connection_limit() -> usize {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let wanted = DESCRIPTORS_WANTED.min(maximum.unwrap_or(u64::MAX));
    let raised = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum });
    let limit = if raised.is_ok() { wanted } else { current.unwrap_or(wanted) };
    limit.saturating_sub(DESCRIPTORS_KEPT).max(16) as usize
}

fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let (stop, stopped) = tokio::sync::oneshot::channel();
    tokio::spawn(async move {
        let mut next = async || tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} };
        next().await;
        let _ = stop.send(());
        next().await;
        say("Leaving at once. `approval status` names any start that has no outcome.");
        std::process::exit(1);
    });
    Ok(async { drop(stopped.await) })
}

fn cannot_start(error: io::Error) -> Refusal {
    Refusal::new(Code::Io, format!("cannot start: {error}"))
}
