//! Polling for presses, and settling which of several servers does.
//!
//! Telegram ends a poll with 409 when another begins. The server that has the bot polls again at once, which ends the
//! newcomer's poll, and a newcomer gives way at its first 409. So only one posts, and nothing else need be shared.

use tokio::{sync::mpsc, time::Instant};

use super::{
    Backoff, Bot,
    api::{ApiError, LONGEST_POLL},
    posted::Post,
    press,
};

/// How many seconds a newcomer must poll undisturbed.
const TAKEOVER_SECONDS: u32 = 5;
/// After this many polls in a row are cut short, the other side is not going to give way.
const MAX_CONFLICTS: u32 = 3;

pub struct Listener<'a> {
    bot: &'a Bot,
    offset: Option<i64>,
    /// Told of each message whose request is over, since another server may have posted it.
    pressed: mpsc::UnboundedSender<Post>,
}

impl<'a> Listener<'a> {
    pub fn new(bot: &'a Bot, pressed: mpsc::UnboundedSender<Post>) -> Self {
        Self { bot, offset: None, pressed }
    }

    pub async fn take_over(&mut self) -> Result<(), ApiError> {
        let until = Instant::now() + self.bot.time.seconds(TAKEOVER_SECONDS);
        while Instant::now() < until {
            self.poll(TAKEOVER_SECONDS).await?;
        }
        Ok(())
    }

    /// Returns only to give way.
    pub async fn hold(&mut self) -> ApiError {
        let mut conflicts = 0;
        loop {
            let began = Instant::now();
            match self.poll(LONGEST_POLL).await {
                Err(conflict) if began.elapsed() < self.bot.time.seconds(2 * TAKEOVER_SECONDS) => {
                    conflicts += 1;
                    if conflicts == MAX_CONFLICTS {
                        return conflict;
                    }
                }
                _ => conflicts = 0,
            }
        }
    }

    /// Handles one batch, which the next call confirms. It waits out any error but a conflict.
    async fn poll(&mut self, seconds: u32) -> Result<(), ApiError> {
        // Short, since Telegram keeps a press for only 150 seconds.
        let mut backoff = Backoff::new(self.bot.time, 30);
        let presses = loop {
            match self.bot.api.updates("callback_query", &mut self.offset, seconds).await {
                Err(error) if !error.is_conflict() => backoff.wait(&error).await,
                answer => break answer?,
            }
        };
        for query in presses {
            if let Some(post) = press::handle(self.bot, query).await {
                let _ = self.pressed.send(post);
            }
        }
        Ok(())
    }
}
