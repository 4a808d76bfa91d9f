//! Requests as Telegram messages with buttons.
//!
//! A button carries its own proof (`signer`), so deciding needs no state. `listen` turns presses into decisions, and
//! `post` makes the chat say what the log says.

mod api;
mod listen;
mod message;
mod pair;
mod post;
mod posted;
mod press;
mod settings;
mod signer;

use std::time::Duration;

use approval_core::{Gate, Refusal, async_trait, visible};
use approval_server::{Channel, Flag};
use approval_workspace::{Unlocked, Workspace};
use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
pub use pair::{Pairing, Sender};
pub(crate) use press::approvers;
pub use settings::{API_BASE, CHAT_ID, TOKEN};
use tokio::{sync::mpsc, time::sleep};

use self::{api::Api, listen::Listener, post::Poster, settings::Settings, signer::Signer};

/// The channel's name in the policy and the log.
pub const CHANNEL: &str = "telegram";

/// It does nothing unless it is set up.
pub struct Telegram;

#[async_trait]
impl Channel for Telegram {
    async fn run(self: Box<Self>, workspace: Workspace, unlocked: Unlocked, closing: Flag) {
        closing.or(run_at(TimeScale(Duration::from_secs(1)), workspace, unlocked)).await;
    }
}

/// How long a second lasts. Tests shorten it, here and in their stand-in.
#[derive(Debug, Clone, Copy)]
pub struct TimeScale(pub Duration);

impl TimeScale {
    fn seconds(self, count: u32) -> Duration {
        self.0 * count
    }
}

pub async fn run_at(time: TimeScale, workspace: Workspace, unlocked: Unlocked) {
    let bot = match Bot::open(time, workspace, unlocked).await {
        Ok(Some(bot)) => bot,
        Ok(None) => return,
        Err(refusal) => return tracing::error!("Telegram is off: {}", visible(&refusal.message)),
    };
    let mut is_standing_by = false;
    loop {
        let (pressed, presses) = mpsc::unbounded_channel();
        let mut listener = Listener::new(&bot, pressed);
        let conflict = match listener.take_over().await {
            Err(conflict) => conflict,
            Ok(()) => {
                is_standing_by = false;
                tracing::info!("Telegram is on");
                tokio::select! {
                    conflict = listener.hold() => conflict,
                    never = Poster::run(&bot, presses) => match never {},
                }
            }
        };
        if !std::mem::replace(&mut is_standing_by, true) {
            tracing::warn!("Telegram is standing by while another server or a webhook has this bot ({conflict})");
        }
        // Uneven, so that two who gave way together do not come back together.
        sleep(time.seconds(30 + getrandom::u32().unwrap_or(0) % 15)).await;
    }
}

/// What the listener and the poster share.
struct Bot {
    api: Api,
    chat: i64,
    signer: Signer,
    time: TimeScale,
    gate: Gate,
    workspace: Workspace,
}

impl Bot {
    async fn open(time: TimeScale, workspace: Workspace, unlocked: Unlocked) -> Result<Option<Self>, Refusal> {
        let (gate, mut backoff) = (unlocked.gate.clone(), Backoff::new(time, 30));
        let policy = loop {
            match gate.off_thread(Gate::standing).await {
                Ok(standing) => break standing.last_attested,
                Err(refusal) => backoff.wait(&refusal.into()).await,
            }
        };
        let open = move |gate: &Gate| {
            let settings = Settings::read(&unlocked.vault, policy.as_deref(), workspace.host.variable)?;
            let Some(Settings { token, chat, base }) = settings else { return Ok(None) };
            let signer = Signer::new(unlocked.owner_key.as_ref(), &token, chat)?;
            Ok(Some(Self { api: Api::new(base.as_deref(), token)?, chat, signer, time, gate: gate.clone(), workspace }))
        };
        gate.off_thread(open).await
    }
}

/// Waits after a failure: as long as Telegram asks, or else twice as long as the last time.
struct Backoff(TimeScale, ExponentialBackoff);

impl Backoff {
    fn new(time: TimeScale, longest_seconds: u64) -> Self {
        let doubling = ExponentialBuilder::new().with_max_delay(Duration::from_secs(longest_seconds));
        Self(time, doubling.without_max_times().build())
    }

    async fn wait(&mut self, error: &api::ApiError) {
        let doubled = self.1.next().map(|delay| delay.as_secs() as u32);
        let seconds = error.retry_after.or(doubled).unwrap_or_default().max(1);
        tracing::warn!("Telegram: {error}; trying again in {seconds}s");
        sleep(self.0.seconds(seconds)).await;
    }
}
