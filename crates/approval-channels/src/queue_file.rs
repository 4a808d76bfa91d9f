//! `QUEUE.md`: the pending requests, for whoever reads the workspace in an editor. Nothing reads it back.

use std::{
    fs::File,
    io::Read,
    path::{Path, PathBuf},
    time::Duration,
};

use approval_core::{Action, Gate, Refusal, async_trait, visible};
use approval_server::{Channel, Flag};
use approval_workspace::{Unlocked, Workspace, replace_file};
use tokio::time::{Instant, sleep};

use crate::{
    card::{CLAIMS, STALE, is_stale},
    words,
};

const MAX_LISTED: usize = 100;
const MAX_QUOTED: usize = 300;
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
/// Listing the queue takes longer the longer it is, so it gets only this share of the time.
const PAUSE_PER_WORK: u32 = 20;

/// Keeps the file current.
pub struct QueueFile;

#[async_trait]
impl Channel for QueueFile {
    async fn run(self: Box<Self>, workspace: Workspace, _: Unlocked, closing: Flag) {
        closing.or(follow(workspace)).await;
    }
}

async fn follow(workspace: Workspace) {
    let mut head = 0;
    loop {
        let (began, shown) = (Instant::now(), workspace.clone());
        let catch_up = move |gate: &Gate| {
            let head = gate.standing()?.head.map_or(0, |head| head.seq);
            if let Err(refusal) = write(&shown, gate) {
                tracing::warn!(code = %refusal.code, "cannot write QUEUE.md: {}", visible(&refusal.message));
            }
            Ok(head)
        };
        // The server reports a log that cannot be read.
        head = workspace.gate.off_thread(catch_up).await.unwrap_or(head);
        sleep(SHORTEST_PAUSE.max(began.elapsed() * PAUSE_PER_WORK)).await;
        workspace.gate.store().changed(head).await;
    }
}

/// Brings the file up to date, and leaves it alone if it is. It holds no payload, and no text that changes by the second.
pub fn write(workspace: &Workspace, gate: &Gate) -> Result<PathBuf, Refusal> {
    let (path, text) = (workspace.paths.data.join("QUEUE.md"), render(gate)?);
    if read_up_to(&path, text.len() + 1).as_deref() != Some(text.as_bytes()) {
        replace_file(&path, text.as_bytes())?;
    }
    Ok(path)
}

/// The start of a plain file. An agent may have left anything under its name.
pub(crate) fn read_up_to(path: &Path, limit: usize) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    path.symlink_metadata().ok().filter(|found| found.is_file())?;
    File::open(path).ok()?.take(limit as u64).read_to_end(&mut bytes).ok()?;
    Some(bytes)
}

fn render(gate: &Gate) -> Result<String, Refusal> {
    let ((pending, all), standing) = (gate.oldest_pending(MAX_LISTED)?, gate.standing()?);
    let unread = all - pending.len();
    let mut text =
        String::from("# Pending requests\n\nMade from the log by `approval render`. Editing it decides nothing.\n\n");
    text += match pending.is_empty() {
        true => "Nothing is pending.\n",
        false => "Decide with `approval inbox`, or read one whole with `approval show KEY`.\n",
    };
    text.extend(pending.iter().map(|action| entry(action, is_stale(action, &standing))));
    if unread > 0 {
        text += &format!("\nThese are the oldest {MAX_LISTED}. {unread} more wait; `approval queue` lists them all.\n");
    }
    Ok(text)
}

fn entry(action: &Action, is_stale: bool) -> String {
    let name = words::name(&action.key);
    let rows = [
        ("Class", Some(code(action.class.as_str()))),
        ("From", Some(code(action.requester.as_str()))),
        ("Key", (name != action.key.as_str()).then(|| code(action.key.as_str()))),
        ("Asked", action.request.as_ref().map(|request| request.ts().to_string())),
        ("Lapses", action.expires_at.map(|at| at.to_string())),
        ("Stale", is_stale.then(|| STALE.into())),
        (CLAIMS, action.summary.as_deref().map(code)),
    ];
    let rows = rows.into_iter().filter_map(|(label, value)| Some(format!("- {label}: {}\n", value?)));
    format!("\n## {}\n\n{}", code(&name), rows.collect::<String>())
}

/// A code span on one line, fenced by more backticks than any run inside it.
fn code(text: &str) -> String {
    let text = words::clipped(text, MAX_QUOTED);
    let fence = "`".repeat(text.split(|c| c != '`').map(str::len).max().unwrap_or(0) + 1);
    format!("{fence} {text} {fence}")
}
