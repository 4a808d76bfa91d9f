//! The one repair that a server makes with nobody asking.

use approval_core::{Refusal, visible};
use approval_workspace::{Workspace, store_refusal};

/// Mends a last line that a crash left unfinished, if the witness shows that it was never acknowledged.
pub async fn torn_tail(workspace: &Workspace) -> Result<(), Refusal> {
    let files = workspace.files();
    let repair = workspace.gate.off_thread(move |_| files.repair_if_witnessed().map_err(store_refusal)).await?;
    if let Some(file) = repair.set_aside {
        let file = file.to_string_lossy();
        tracing::warn!(bytes = repair.torn_bytes, "the log's unfinished last line is now in {}", visible(&file));
    } else if repair.completed_line {
        tracing::warn!("the log's last record lacked its newline, and has it now");
    }
    Ok(())
}
