//! Starting the server's parts, and stopping them in order.

use std::{
    io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::Arc,
};

use approval_channels::{telegram, web};
use approval_core::{Actor, Code, Gate, Refusal, exposure::Exposures};
use approval_workspace::{Unlocked, Workspace};
use tokio::{
    net::{TcpListener, TcpSocket},
    sync::watch,
};

use crate::{
    agents,
    api::Api,
    keeper::{Keeper, chores},
    listen,
    notices::Notices,
};

const DEFAULT_WEB_PORT: u16 = 4680;
const BACKLOG: u32 = 1024;

pub struct Settings {
    pub agent_address: SocketAddr,
    pub web_ip: IpAddr,
    /// The default is the policy's, or else a fixed one.
    pub web_port: Option<u16>,
    /// The inbox's address as a browser sees it, behind a reverse proxy.
    pub web_url: Option<String>,
    /// For each port, so that callers cannot use up the descriptors that the log needs.
    pub max_connections: usize,
}

/// A server that has verified the log and holds its ports.
pub struct Server {
    pub agent_url: String,
    /// A link that logs the operator in, once.
    pub web_url: String,
    workspace: Workspace,
    unlocked: Unlocked,
    exposures: Arc<Exposures>,
    agent_listener: TcpListener,
    web_listener: TcpListener,
    inbox: web::Inbox,
    max_connections: usize,
}

impl Server {
    pub async fn bind(
        mut workspace: Workspace,
        mut unlocked: Unlocked,
        operator: &Actor,
        settings: Settings,
    ) -> Result<Self, Refusal> {
        agents::require_protection(&unlocked)?;
        // Every part shares one gate, which trusts no cache and sees the exposures that agents report.
        let exposures = Arc::new(Exposures::in_memory());
        unlocked.gate = unlocked.gate.with_exposures(exposures.clone());
        workspace.gate = unlocked.gate.clone();
        let standing = unlocked.gate.off_thread(Gate::standing).await?;
        if let Some(refusal) = &standing.unattested {
            tracing::warn!("nothing is allowed yet: {}", approval_core::visible(&refusal.message));
        }
        let web_port = settings.web_port.or_else(|| standing.last_attested?.web_port()).unwrap_or(DEFAULT_WEB_PORT);
        let (agent_listener, agent_url) = bind(settings.agent_address, "--agent-port")?;
        let (web_listener, own_web_url) = bind((settings.web_ip, web_port).into(), "--web-port")?;
        let public_url = settings.web_url.unwrap_or(own_web_url);
        let inbox = web::Inbox::new(workspace.clone(), unlocked.clone(), web::Settings { public_url })?;
        let web_url = inbox.announce().and_then(|()| inbox.login_link(operator))?;
        let max_connections = settings.max_connections;
        Ok(Self {
            agent_url,
            web_url,
            workspace,
            unlocked,
            exposures,
            agent_listener,
            web_listener,
            inbox,
            max_connections,
        })
    }

    /// Serves until `stop` resolves, and then until what is executing has its outcome and its agent has been told.
    pub async fn run(self, stop: impl Future<Output = ()>) {
        let Self { workspace, unlocked, exposures, max_connections, .. } = self;
        let (notices, closing) = (Arc::new(Notices::new()), Flag::default());
        let (keeper, retry) = Keeper::new(unlocked.clone(), workspace.adapters.clone(), notices.clone());
        let api = Api::new(unlocked.clone(), workspace.adapters.clone(), exposures, notices, retry, closing.clone());
        tokio::join!(
            async {
                keeper.run(stop).await;
                closing.raise();
                self.inbox.close();
            },
            listen::serve(self.agent_listener, api.router(), max_connections, closing.clone()),
            listen::serve(self.web_listener, self.inbox.router(), max_connections, closing.clone()),
            closing.or(telegram::run(workspace.clone(), unlocked)),
            closing.or(chores::run(workspace.clone())),
        );
    }
}

/// The listener, and a URL that reaches it from this machine.
fn bind(address: SocketAddr, flag: &str) -> Result<(TcpListener, String), Refusal> {
    let listen = || -> io::Result<_> {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        Ok((socket.local_addr()?, socket.listen(BACKLOG)?))
    };
    let taken =
        |error| format!("cannot listen on {address}: {error}; stop what holds it, or choose another with {flag}");
    let (mut bound, listener) = listen().map_err(|error| Refusal::new(Code::Io, taken(error)))?;
    if !bound.ip().is_loopback() {
        tracing::warn!("{bound} is not loopback, and nothing on it is encrypted; put a TLS proxy in front of it");
    }
    if bound.ip().is_unspecified() {
        bound.set_ip(if bound.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() });
    }
    Ok((listener, format!("http://{bound}")))
}

/// Raised once, for all its clones.
#[derive(Clone, Default)]
pub(crate) struct Flag(watch::Sender<bool>);

impl Flag {
    fn raise(&self) {
        self.0.send_replace(true);
    }

    /// What `work` gives, unless the flag is raised first.
    pub async fn or<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let mut flag = self.0.subscribe();
        tokio::select! {
            biased;
            _ = flag.wait_for(|&raised| raised) => None,
            done = work => Some(done),
        }
    }
}
