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

use std::{convert::Infallible, future::pending, time::Duration};

use approval_core::{Code, Gate, Refusal, async_trait, visible};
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
const SECONDS_BETWEEN_READINGS: u32 = 3;

/// It does nothing until it is set up.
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

/// The settings, if there are any, or what is wrong with them.
type Setup = Result<Option<Settings>, Refusal>;

/// Never returns. It begins anew whenever the settings change.
pub async fn run_at(time: TimeScale, workspace: Workspace, unlocked: Unlocked) {
    let mut setup = Ok(None);
    loop {
        setup = tokio::select! {
            other = other_setup(time, &workspace, &unlocked, &setup) => other,
            never = run_with(time, &workspace, &unlocked, &setup) => match never {},
        };
    }
}

async fn other_setup(time: TimeScale, workspace: &Workspace, unlocked: &Unlocked, current: &Setup) -> Setup {
    loop {
        let (vault, variable) = (unlocked.vault.clone(), workspace.host.variable);
        let read = move |gate: &Gate| Settings::read(&vault, gate.standing()?.last_attested.as_deref(), variable);
        let setup = unlocked.gate.off_thread(read).await;
        // While the log or the vault cannot be read, the bot stays as it is.
        let is_known =
            setup.as_ref().err().is_none_or(|it| matches!(it.code, Code::CredentialUnavailable | Code::Usage));
        if is_known && setup != *current {
            return setup;
        }
        sleep(time.seconds(SECONDS_BETWEEN_READINGS)).await;
    }
}

async fn run_with(time: TimeScale, workspace: &Workspace, unlocked: &Unlocked, setup: &Setup) -> Infallible {
    let Some(settings) = setup.as_ref().map(Option::as_ref).transpose() else { return pending().await };
    let bot = match settings.map_err(Refusal::clone).and_then(|it| Bot::new(time, workspace, unlocked, it)) {
        Ok(bot) => bot,
        Err(refusal) => {
            tracing::error!("Telegram is off: {}", visible(&refusal.message));
            return pending().await;
        }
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
    fn new(time: TimeScale, workspace: &Workspace, unlocked: &Unlocked, settings: &Settings) -> Result<Self, Refusal> {
        let Settings { token, chat, base } = settings;
        let signer = Signer::new(unlocked.owner_key.as_ref(), token, *chat)?;
        let api = Api::new(base.as_deref(), token.clone())?;
        Ok(Self { api, chat: *chat, signer, time, gate: unlocked.gate.clone(), workspace: workspace.clone() })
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
