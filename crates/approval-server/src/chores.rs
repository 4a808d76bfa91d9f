//! Upkeep that nobody waits for.

use std::time::Duration;

use approval_core::{
    Gate, Refusal, Standing,
    log::{Status, Store, VerifyOptions},
    visible,
};
use approval_workspace::{Unlocked, Workspace};
use tokio::time::sleep;

const PRUNE_EVERY: Duration = Duration::from_secs(3600);
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
const INDEX_EVERY: Duration = Duration::from_secs(20);
const WORTH_FILING: u64 = 512;

pub async fn run(workspace: Workspace, unlocked: Unlocked) {
    tokio::join!(verify(unlocked), follow(&workspace), prune(&workspace), keep_index_near(&workspace));
}

/// Reads the records that the start took on the index's word. If they do not verify, the store refuses from then on.
async fn verify(Unlocked { gate, unverified, .. }: Unlocked) {
    let Some(store) = unverified else { return };
    match gate.off_thread(move |_| Ok(store.verify(VerifyOptions::new())?)).await {
        Ok(verdict) if verdict.status == Status::Corrupt => {
            tracing::error!(line = verdict.line, reason = verdict.reason, "the log does not verify, so the gate stops");
        }
        Ok(verdict) => tracing::debug!(records = verdict.records, "verified the whole log"),
        Err(refusal) => complain("verify the log", &refusal),
    }
}

/// Starts the MCP servers behind the wall, and again whenever one has ended.
pub async fn keep_servers_up(workspace: &Workspace, unlocked: &Unlocked) {
    loop {
        // The follower reports a log that cannot be read.
        let standing = unlocked.gate.off_thread(Gate::standing).await.ok();
        let _ = workspace.adapters.keep_servers_up(unlocked).await;
        sleep(SHORTEST_PAUSE).await;
        // Without a server, only an attestation brings work.
        if let Some(Standing { head: Some(head), last_attested: Some(policy), .. }) = standing
            && policy.mcp_servers().iter().all(|server| server.reach.is_none())
        {
            unlocked.gate.store().changed(head.seq).await;
        }
    }
}

async fn follow(workspace: &Workspace) {
    let mut head = 0;
    loop {
        let catch_up = |gate: &Gate| {
            let head = gate.standing()?.head.map_or(0, |head| head.seq);
            gate.sample_what_is_new().unwrap_or_else(|refusal| complain("draw samples", &refusal));
            Ok(head)
        };
        // The follower reports a log that cannot be read.
        head = workspace.gate.off_thread(catch_up).await.unwrap_or(head);
        sleep(SHORTEST_PAUSE).await;
        workspace.gate.store().changed(head).await;
    }
}

/// Commands without the vault use the other index, and the first of them would file all that the server has written.
async fn keep_index_near(workspace: &Workspace) {
    if workspace.database.is_some() || workspace.paths.index().is_none() {
        return;
    }
    let mut filed = 0;
    loop {
        sleep(INDEX_EVERY).await;
        let files = workspace.files();
        let file = move |gate: &Gate| match gate.standing()?.head.map_or(0, |head| head.seq) {
            head if head < filed + WORTH_FILING => Ok(filed),
            head => Ok(files.read(&mut |_| {}).map(|()| head)?),
        };
        filed = workspace.gate.off_thread(file).await.unwrap_or(filed);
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
