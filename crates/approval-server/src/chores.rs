//! Upkeep that nobody waits for.

use std::time::Duration;

use approval_core::{Gate, Refusal, visible};
use approval_workspace::{Unlocked, Workspace};
use tokio::time::sleep;

const PRUNE_EVERY: Duration = Duration::from_secs(3600);
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);

pub async fn run(workspace: Workspace) {
    tokio::join!(follow(&workspace), prune(&workspace));
}

/// Starts the MCP servers behind the wall, and again whenever one has ended.
pub async fn keep_servers_up(workspace: &Workspace, unlocked: &Unlocked) {
    loop {
        // The follower reports a log that cannot be read.
        let _ = workspace.adapters.keep_servers_up(unlocked).await;
        sleep(SHORTEST_PAUSE).await;
    }
}

async fn follow(workspace: &Workspace) {
    let (mut sampled, mut head) = (0, 0);
    loop {
        let catch_up = move |gate: &Gate| {
            let head = gate.standing()?.head.map_or(0, |head| head.seq);
            let sampled = gate.sample(sampled.min(head)).unwrap_or_else(|refusal| {
                complain("draw samples", &refusal);
                sampled
            });
            Ok((sampled, head))
        };
        // The follower reports a log that cannot be read.
        (sampled, head) = workspace.gate.off_thread(catch_up).await.unwrap_or((sampled, head));
        sleep(SHORTEST_PAUSE).await;
        workspace.gate.store().changed(head).await;
    }
}

async fn prune(workspace: &Workspace) {
    loop {
        let pruning = workspace.clone();
        match workspace.gate.off_thread(move |_| pruning.prune()).await {
            Ok(pruned) if pruned.is_empty() => {}
            Ok(pruned) => tracing::info!(payloads = pruned.len(), "pruned"),
            Err(refusal) => complain("prune payloads", &refusal),
        }
        sleep(PRUNE_EVERY).await;
    }
}

fn complain(chore: &str, refusal: &Refusal) {
    tracing::warn!(code = %refusal.code, "cannot {chore}: {}", visible(&refusal.message));
}
