//! Starting the server's parts, and stopping them in order.

use std::{net::SocketAddr, sync::Arc};

use approval_core::{Gate, Refusal, async_trait, exposure::Exposures};
use approval_workspace::{Executor, Unlocked, Workspace};
use tokio::{sync::watch, task::JoinSet};

use crate::{Port, agents, api::Api, chores, follower};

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
    exposures: Arc<Exposures>,
}

impl Server {
    pub async fn bind(
        mut workspace: Workspace,
        mut unlocked: Unlocked,
        address: SocketAddr,
        max_connections: usize,
    ) -> Result<Self, Refusal> {
        agents::require_protection(&unlocked)?;
        // Every part shares one gate, which trusts no cache and sees the exposures that agents report.
        let exposures = Arc::new(Exposures::in_memory());
        unlocked.gate = unlocked.gate.with_exposures(exposures.clone());
        workspace.gate = unlocked.gate.clone();
        if let Some(refusal) = unlocked.gate.off_thread(Gate::standing).await?.unattested {
            tracing::warn!("nothing is allowed yet: {}", approval_core::visible(&refusal.message));
        }
        Ok(Self { agent_port: Port::bind(address, "--agent-port", max_connections)?, workspace, unlocked, exposures })
    }

    /// Serves until `stop` resolves, and then until what is executing has its outcome and its agent has been told.
    pub async fn run(self, channels: Vec<Box<dyn Channel>>, stop: impl Future<Output = ()>) {
        let Self { agent_port, workspace, unlocked, exposures } = self;
        let (executor, closing) = (Executor::new(unlocked.clone(), workspace.adapters.clone()), Flag::default());
        let api = Api::new(executor.clone(), workspace.adapters.clone(), exposures, closing.clone());
        let channels = channels.into_iter().map(|it| it.run(workspace.clone(), unlocked.clone(), closing.clone()));
        tokio::join!(
            async {
                tokio::select! {
                                   biased;
                                   () = stop => {}
                                   () = follower::run(&executor) => {}
                () = chores::keep_servers_up(&workspace, &unlocked) => {}
                               }
                tracing::info!("stopping");
                executor.stop().await;
                closing.raise();
            },
            agent_port.serve(api.router(), &closing),
            channels.collect::<JoinSet<_>>().join_all(),
            closing.or(chores::run(workspace.clone(), unlocked.clone())),
        );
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
