//! `approval serve`.

use std::{
    io,
    net::{IpAddr, Ipv4Addr},
    time::Duration,
};

use approval_channels::{
    notices::Notices,
    queue_file::QueueFile,
    telegram::Telegram,
    web::{self, Web},
};
use approval_core::{Code, Refusal, json};
use approval_server::{Port, Server};
use clap::Args;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};
use tracing::Level;

use super::agent::unlock_protected;
use crate::{
    context::Context,
    logging::{self, LogFormat},
    reply::{Answer, Reply, json_text, out, say},
};

const LOOPBACK: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);
const DESCRIPTORS_WANTED: u64 = 8192;
/// For the log, the vault and what adapters open.
const DESCRIPTORS_KEPT: u64 = 192;
const METRICS_CONNECTIONS: usize = 16;
/// They mostly wait their turn at the log, where more of them only share a sync. Each takes 2 MiB of stack.
const BLOCKING_THREADS: usize = 32;
/// For work that nobody awaits any more. A read of a database that is down would go on for half a minute.
const LAST_WORK_TIME: Duration = Duration::from_secs(3);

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
    /// Serve Prometheus metrics at /metrics on this port. 0 picks a free one [default: no metrics]
    #[arg(long, value_name = "PORT")]
    metrics_port: Option<u16>,
    /// The address of the metrics. They need no key, so choose one that agents cannot reach
    #[arg(long, value_name = "IP", default_value_t = LOOPBACK, requires = "metrics_port")]
    metrics_bind: IpAddr,
    /// The form of the log on stderr
    #[arg(long, value_name = "FORMAT", value_enum, default_value_t = LogFormat::Text)]
    log_format: LogFormat,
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
        // A torn log still says who may serve it. The server then repairs it, or refuses it.
        let is_torn = workspace.gate.records(0, 0).is_err_and(|refusal| refusal.code == Code::LogTornTail);
        let readable = if is_torn { workspace.tolerant()? } else { workspace.clone() };
        let (operator, unlocked) = (context.gesture(&readable)?, unlock_protected(&readable)?);
        drop(readable);
        logging::start(self.log_format, if self.verbose { Level::DEBUG } else { Level::INFO });
        let (agent_address, max_connections) = ((self.agent_bind, self.agent_port).into(), connection_limit() / 2);
        let settings =
            web::Settings { ip: self.web_bind, port: self.web_port, public_url: self.web_url, max_connections };
        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        let runtime = runtime.enable_all().max_blocking_threads(BLOCKING_THREADS).build().map_err(cannot_start)?;
        let answer = runtime.block_on(async {
            let mut server = Server::bind(workspace, unlocked, agent_address, max_connections).await?;
            let bind = |port| Port::bind((self.metrics_bind, port).into(), "--metrics-port", METRICS_CONNECTIONS);
            server.metrics_port = self.metrics_port.map(bind).transpose()?;
            let web = Web::bind(&server.unlocked, operator.human(), settings).await?;
            let stop = stop_signal().map_err(cannot_start)?;
            announce(&server, &web.login_link, context.global.json)?;
            let notices = Notices(server.metrics.clone());
            server.run(vec![Box::new(web), Box::new(Telegram), Box::new(notices), Box::new(QueueFile)], stop).await;
            Ok(Reply::printed())
        });
        runtime.shutdown_timeout(LAST_WORK_TIME);
        answer
    }
}

fn announce(server: &Server, web_url: &str, json: bool) -> Result<(), Refusal> {
    let agent_url = &server.agent_port.url;
    let mut urls = json!({"agent_url": agent_url, "web_url": web_url});
    let mut text = format!(
        "Your inbox:  {web_url}\nFor agents:  APPROVAL_URL={agent_url}, with a key from `approval agent add NAME`"
    );
    if let Some(url) = server.metrics_port.as_ref().map(|port| format!("{}/metrics", port.url)) {
        text += &format!("\nMetrics:     {url}");
        urls["metrics_url"] = url.into();
    }
    out(&if json { json_text(&urls.to_string()) } else { text })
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
