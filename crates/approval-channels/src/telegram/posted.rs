//! Which messages are in the chat. It only saves repeating them: if it is lost, one windowful is sent again.

use std::path::PathBuf;

use approval_core::{ActionKey, Digest, visible};
use approval_workspace::replace_file;
use serde::{Deserialize, Serialize};

use super::Bot;
use crate::queue_file::read_up_to;

const MAX_BYTES: usize = 1 << 20;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Posted {
    /// The messages that may yet need rewriting, oldest first.
    pub posts: Vec<Post>,
    /// The request whose document has arrived and whose buttons have not.
    pub filed: Option<Digest>,
    pub backlog: Option<Backlog>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Post {
    pub message: i64,
    pub key: ActionKey,
    /// The hash of the request's record.
    pub request: Digest,
    /// The hash of the outcome that it shows in place of its buttons.
    pub outcome: Option<Digest>,
    /// It could not be approved, so it is posted again once it can.
    #[serde(rename = "lacks_content")]
    pub has_obstacle: bool,
    /// The votes that it shows. When they change it is posted again, which also alerts those who have not voted.
    #[serde(default)]
    pub votes: Vec<u64>,
}

/// The message that counts the requests that are not shown yet.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Backlog {
    pub message: i64,
    pub count: usize,
}

impl Posted {
    pub async fn load(bot: &Bot) -> Self {
        let path = path(bot);
        let read = bot.gate.off_thread(move |_| Ok(read_up_to(&path, MAX_BYTES))).await;
        let Ok(Some(bytes)) = read else { return Self::default() };
        let posted =
            str::from_utf8(&bytes).ok().and_then(|signed| serde_json::from_str(bot.signer.verified(signed)?).ok());
        posted.unwrap_or_else(|| {
            tracing::warn!(
                "Telegram: {FILE} was changed, or is another bot's or chat's; posting what is pending again"
            );
            Self::default()
        })
    }

    pub async fn save(&self, bot: &Bot) {
        let (path, signed) = (path(bot), bot.signer.sign(&serde_json::json!(self).to_string()));
        if let Err(refusal) = bot.gate.off_thread(move |_| replace_file(&path, signed.as_bytes())).await {
            tracing::warn!("Telegram: {}; a restart will repeat messages", visible(&refusal.message));
        }
    }
}

const FILE: &str = "telegram.state";

fn path(bot: &Bot) -> PathBuf {
    bot.workspace.paths.data.join(FILE)
}
