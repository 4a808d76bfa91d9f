//! Requests as Telegram messages with buttons.
//!
//! A button carries its own proof (`seal`), so deciding needs no state. `listen` turns presses into decisions, and
//! `post` makes the chat say what the log says.

mod api;
mod listen;
mod message;
mod pair;
mod post;
mod posted;
mod press;
mod seal;
mod settings;

use std::time::Duration;

use approval_core::{Gate, Refusal, visible};
use approval_workspace::{Unlocked, Workspace};
pub use pair::{Pairing, Sender};
pub use settings::{API_BASE, CHAT_ID, TOKEN};
use tokio::{sync::mpsc, time::sleep};

use self::{api::Api, listen::Listener, post::Poster, seal::Seal, settings::Settings};

/// The channel's name in the policy and the log.
pub const CHANNEL: &str = "telegram";

/// Runs the channel until it is dropped, or returns at once if it is not set up.
pub async fn run(workspace: Workspace, unlocked: Unlocked) {
    run_at(Tempo(Duration::from_secs(1)), workspace, unlocked).await;
}

/// How long a second lasts. Tests shorten it, here and in their stand-in.
#[derive(Debug, Clone, Copy)]
pub struct Tempo(pub Duration);

impl Tempo {
    fn seconds(self, count: u32) -> Duration {
        self.0 * count
    }
}

pub async fn run_at(tempo: Tempo, workspace: Workspace, unlocked: Unlocked) {
    let bot = match Bot::open(tempo, workspace, unlocked).await {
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
        sleep(tempo.seconds(30 + getrandom::u32().unwrap_or(0) % 15)).await;
    }
}

/// What the listener and the poster share.
struct Bot {
    api: Api,
    chat: i64,
    seal: Seal,
    tempo: Tempo,
    gate: Gate,
    workspace: Workspace,
}

impl Bot {
    async fn open(tempo: Tempo, workspace: Workspace, unlocked: Unlocked) -> Result<Option<Self>, Refusal> {
        let (gate, mut patience) = (unlocked.gate.clone(), Patience::new(tempo, 30));
        let policy = loop {
            match gate.off_thread(Gate::standing).await {
                Ok(standing) => break standing.last_attested,
                Err(refusal) => patience.wait(&refusal.into()).await,
            }
        };
        let open = move |gate: &Gate| {
            let settings = Settings::read(&unlocked.vault, policy.as_deref(), workspace.host.variable)?;
            let Some(Settings { token, chat, base }) = settings else { return Ok(None) };
            let seal = Seal::new(unlocked.owner_key.as_ref(), &token, chat)?;
            Ok(Some(Self { api: Api::new(base.as_deref(), token)?, chat, seal, tempo, gate: gate.clone(), workspace }))
        };
        gate.off_thread(open).await
    }
}

/// Waits after a failure: as long as Telegram asks, or else twice as long as the last time.
struct Patience {
    tempo: Tempo,
    seconds: u32,
    longest: u32,
}

impl Patience {
    fn new(tempo: Tempo, longest: u32) -> Self {
        Self { tempo, seconds: 0, longest }
    }

    async fn wait(&mut self, trouble: &api::Trouble) {
        self.seconds = (self.seconds * 2).clamp(1, self.longest);
        let seconds = trouble.retry_after.unwrap_or(self.seconds).max(1);
        tracing::warn!("Telegram: {trouble}; trying again in {seconds}s");
        sleep(self.tempo.seconds(seconds)).await;
    }

    fn reset(&mut self) {
        self.seconds = 0;
    }
}
