//! Starting the server's parts, and stopping them in order.

use std::{net::SocketAddr, time::Duration};

use approval_core::{Code, Gate, Refusal, async_trait, visible};
use approval_workspace::{Executor, Unlocked, Workspace};
use tokio::{sync::watch, task::JoinSet, time::sleep};

use crate::{Metrics, Port, agents, api::Api, chores, follower, probes::Probes, repair};

const FORGET_EVERY: Duration = Duration::from_secs(600);

/// A way in which requests reach a human while the server runs.
#[async_trait]
pub trait Channel: Send {
    /// The server waits for it, so it must return once `closing` is raised.
    async fn run(self: Box<Self>, workspace: Workspace, unlocked: Unlocked, closing: Flag);
}

/// A server that has verified the log and holds the agents' port.
pub struct Server {
    pub agent_port: Port,
    pub workspace: Workspace,
    pub unlocked: Unlocked,
    pub metrics: Metrics,
    /// Where they are served, if anywhere.
    pub metrics_port: Option<Port>,
    probes: Probes,
    /// How many records the log had.
    records: u64,
}

impl Server {
    pub async fn bind(
        mut workspace: Workspace,
        unlocked: Unlocked,
        address: SocketAddr,
        max_connections: usize,
    ) -> Result<Self, Refusal> {
        agents::require_protection(&unlocked)?;
        // Every part shares one gate, which believes no cache that an agent could write.
        workspace.gate = unlocked.gate.clone();
        let standing = match workspace.gate.off_thread(Gate::standing).await {
            Err(torn) if torn.code == Code::LogTornTail => {
                repair::torn_tail(&workspace).await?;
                workspace.gate.off_thread(Gate::standing).await?
            }
            standing => standing?,
        };
        let agent_port = Port::bind(address, "--agent-port", max_connections)?;
        if let Err(refusal) = unlocked.vault.accept_new_keys() {
            tracing::warn!("a new passphrase will need a restart: {}", visible(&refusal.message));
        }
        let probes = Probes::start(workspace.clone(), unlocked.vault.clone())?;
        let records = standing.head.map_or(0, |head| head.seq);
        Ok(Self { agent_port, workspace, unlocked, metrics: Metrics::default(), metrics_port: None, probes, records })
    }

    /// Serves until `stop` resolves, and then until what is executing has its outcome and its agent has been told.
    pub async fn run(self, channels: Vec<Box<dyn Channel>>, stop: impl Future<Output = ()>) {
        let Self { agent_port, workspace, unlocked, metrics, metrics_port, probes, records } = self;
        let (executor, closing) = (Executor::new(unlocked.clone(), workspace.adapters.clone()), Flag::default());
        let api = Api::new(executor.clone(), workspace.adapters.clone(), closing.clone());
        let api = api.router(&probes);
        let api = if metrics_port.is_some() { metrics.timing(api) } else { api };
        let channels = channels.into_iter().map(|it| it.run(workspace.clone(), unlocked.clone(), closing.clone()));
        let work = async {
            tokio::select! {
                biased;
                () = stop => {}
                () = follower::run(&executor, &workspace) => {}
                () = chores::keep_servers_up(&workspace, &unlocked) => {}
                () = probes.watch() => {}
            }
            tracing::info!("stopping");
            probes.begin_stopping();
            executor.stop().await;
            closing.raise();
        };
        let scrapes = async {
            if let Some(port) = metrics_port {
                port.serve(metrics.router(workspace.clone(), probes.clone(), records), &closing).await;
            }
        };
        tokio::join!(
            work,
            agent_port.serve(api, &closing),
            scrapes,
            channels.collect::<JoinSet<_>>().join_all(),
            closing.or(chores::run(workspace.clone(), unlocked.clone())),
            closing.or(forget_old_exposures(&workspace.gate)),
        );
    }
}

async fn forget_old_exposures(gate: &Gate) {
    loop {
        // The probes report a log that cannot be used.
        if let Ok(texts @ 1..) = gate.off_thread(Gate::forget_old_exposures).await {
            tracing::info!(texts, "deleted untrusted text that no longer counts");
        }
        sleep(FORGET_EVERY).await;
    }
}

/// Raised once, for all its clones.
#[derive(Clone, Default)]
pub struct Flag(watch::Sender<bool>);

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
