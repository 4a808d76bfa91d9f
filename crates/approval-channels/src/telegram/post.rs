//! Making the chat say what the log says, one paced call at a time.

use std::convert::Infallible;

use approval_core::{Action, ActionKey, Code, Digest, Gate, Refusal, State, Value, json};
use approval_workspace::Registry;
use tokio::{
    sync::mpsc,
    time::{Instant, sleep, sleep_until},
};

use super::{
    Backoff, Bot,
    api::ApiError,
    message::{self, Content},
    posted::{Backlog, Post, Posted},
    signer::Verb,
};
use crate::card::{Card, Choice, Duty, STALE, Status, Viewer};

/// How many undecided requests are in the chat at once. The rest are counted in one message.
const WINDOW: usize = 10;
/// How many messages are followed to their end. A grant that nobody spends has none.
const MAX_FOLLOWED: usize = 100;
/// Seconds between looks that no record prompted, since lapsing writes none. Also between counts of the backlog.
const TICK: u32 = 10;

pub struct Poster<'a> {
    bot: &'a Bot,
    posted: Posted,
    next_call: Instant,
    next_count: Instant,
}

impl<'a> Poster<'a> {
    pub async fn run(bot: &'a Bot, mut pressed: mpsc::UnboundedReceiver<Post>) -> Infallible {
        let mut poster =
            Self { bot, posted: Posted::load(bot).await, next_call: Instant::now(), next_count: Instant::now() };
        let new_backoff = || Backoff::new(bot.time, 300);
        let (mut saved, mut backoff) = (poster.posted.clone(), new_backoff());
        loop {
            sleep_until(poster.next_call).await;
            while let Ok(post) = pressed.try_recv() {
                poster.follow(post);
            }
            let step = poster.step().await;
            if poster.posted != saved {
                poster.posted.save(bot).await;
                saved.clone_from(&poster.posted);
            }
            match step {
                Err(error) => backoff.wait(&error).await,
                Ok(Step::Taken) => backoff = new_backoff(),
                Ok(Step::NoneUpTo(seen)) => {
                    // However busy the log is, it is looked at no more often than the chat could be told.
                    poster.next_call = Instant::now() + bot.time.seconds(1);
                    tokio::select! {
                        () = bot.gate.store().changed(seen) => {}
                        () = sleep(bot.time.seconds(TICK)) => {}
                        Some(post) = pressed.recv() => poster.follow(post),
                    }
                }
            }
        }
    }

    /// Stale buttons go first, then new requests, then the count.
    async fn step(&mut self) -> Result<Step, ApiError> {
        let (posts, adapters) = (self.posted.posts.clone(), self.bot.workspace.adapters.clone());
        let (seen, rewrite) =
            self.bot.gate.off_thread(move |gate| Ok((head(gate)?, first_rewrite(gate, &adapters, &posts)?))).await?;
        if let Some((index, rewrite)) = rewrite {
            return self.tell(index, rewrite).await.map(|()| Step::Taken);
        }
        let has_room = self.posted.posts.iter().filter(|post| post.outcome.is_none()).count() < WINDOW;
        if !has_room && Instant::now() < self.next_count {
            return Ok(Step::NoneUpTo(seen));
        }
        // What is posted is among the oldest.
        let enough = self.posted.posts.len() + 2 * WINDOW;
        let (mut waiting, all) = self.bot.gate.off_thread(move |gate| gate.oldest_pending(enough)).await?;
        let unread = all - waiting.len();
        waiting.retain(|action| !self.posted.posts.iter().any(|post| Some(post.request) == request_hash(action)));
        if has_room && !waiting.is_empty() {
            let card = self.card_of_first(waiting.into_iter().map(|action| action.key).collect()).await?;
            return self.ask(card).await.map(|()| Step::Taken);
        }
        if waiting.len() + unread != self.posted.backlog.map_or(0, |backlog| backlog.count) {
            self.count(waiting.len() + unread).await?;
        }
        self.next_count = Instant::now() + self.bot.time.seconds(TICK);
        Ok(Step::NoneUpTo(seen))
    }

    async fn ask(&mut self, card: Card) -> Result<(), ApiError> {
        let Some(request) = request_hash(&card.view.action).filter(|_| card.view.action.state == State::Requested)
        else {
            return Ok(());
        };
        let is_filed = self.posted.filed == Some(request);
        let draw = move |_: &Gate| {
            let content = Content::of(&card);
            let document = (!content.is_whole && !is_filed).then(|| message::document(&card));
            Ok((card, content, document))
        };
        let (card, content, document) = self.bot.gate.off_thread(draw).await?;
        let sent = match document {
            None => unless_refused(self.send_request(&card, content, true).await)?,
            Some(None) => None,
            Some(Some((name, text))) => {
                let sent = self.bot.api.send_document(self.bot.chat, name, text).await;
                if unless_refused(self.paced(sent))?.is_some() {
                    // The buttons are the next step, if the request is still open then.
                    self.posted.filed = Some(request);
                    return Ok(());
                }
                None
            }
        };
        let message = match sent {
            Some(message) => message,
            // Said without its content, so that one request does not hold up the rest.
            None => self.send_request(&card, Content::withheld(&card.view), false).await?,
        };
        self.posted.filed = None;
        self.follow(Post {
            message,
            key: card.view.action.key,
            request,
            outcome: None,
            has_obstacle: card.obstacle.is_some(),
            votes: card.status.tally.map(|tally| tally.votes).unwrap_or_default(),
        });
        Ok(())
    }

    async fn send_request(&mut self, card: &Card, content: Content, was_shown: bool) -> Result<i64, ApiError> {
        self.write(None, content.asking(card, was_shown), vec![self.buttons(card, was_shown)]).await
    }

    fn buttons(&self, card: &Card, was_shown: bool) -> Vec<Value> {
        let button = |choice: &Choice| {
            let (text, verb) = match choice {
                Choice::Approve if was_shown => ("✅ Approve", Verb::Approve),
                Choice::Retry if was_shown => ("🔁 Try again", Verb::Retry),
                Choice::Reject => ("❌ Reject", Verb::Reject),
                _ => return None,
            };
            let request = card.view.action.request.as_ref()?.head();
            Some(json!({"text": text, "callback_data": self.bot.signer.button(verb, request)}))
        };
        card.choices.iter().rev().filter_map(button).collect()
    }

    async fn tell(&mut self, index: usize, rewrite: Rewrite) -> Result<(), ApiError> {
        let Post { message, key, .. } = self.posted.posts[index].clone();
        let card = self.card_of_first(vec![key]).await.ok();
        let drawn = self.bot.gate.off_thread(move |_| Ok(card.map(|card| (Content::of(&card), card)))).await?;
        let to_retry = drawn.as_ref().filter(|(content, card)| content.is_whole && card.offers(Choice::Retry));
        let buttons = to_retry.filter(|_| !rewrite.is_last).map(|(_, card)| self.buttons(card, true));
        let html = drawn.map_or(rewrite.outcome.clone(), |(content, _)| content.ended(&rewrite.outcome));
        // Refused if the message is deleted, or says this already.
        unless_refused(self.write(Some(message), html, buttons.into_iter().collect()).await)?;
        match rewrite.is_last {
            true => drop(self.posted.posts.remove(index)),
            false => self.posted.posts[index].outcome = Some(Digest::of(rewrite.outcome)),
        }
        Ok(())
    }

    async fn count(&mut self, count: usize) -> Result<(), ApiError> {
        let earlier = self.posted.backlog.map(|backlog| backlog.message);
        let written = self.write(earlier, message::backlog(count), Vec::new()).await;
        let message = if earlier.is_some() { unless_refused(written)? } else { Some(written?) };
        self.posted.backlog = message.filter(|_| count > 0).map(|message| Backlog { message, count });
        Ok(())
    }

    fn follow(&mut self, post: Post) {
        let posts = &mut self.posted.posts;
        if posts.iter().all(|followed| followed.message != post.message) {
            posts.push(post);
        }
        if let Some(oldest) =
            posts.iter().position(|post| post.outcome.is_some()).filter(|_| posts.len() > MAX_FOLLOWED)
        {
            posts.remove(oldest);
        }
    }

    /// The first that can be shown, so that one that cannot does not hold up the rest.
    async fn card_of_first(&self, keys: Vec<ActionKey>) -> Result<Card, Refusal> {
        let adapters = self.bot.workspace.adapters.clone();
        let find = move |gate: &Gate| {
            let mut cards = keys.iter().take(WINDOW).map(|key| Card::read(gate, &adapters, key, Viewer::Chat));
            let first = cards.next().unwrap_or_else(|| Err(Refusal::new(Code::Internal, "no request to show")));
            first.or_else(|refusal| cards.find_map(Result::ok).ok_or(refusal))
        };
        self.bot.gate.off_thread(find).await
    }

    /// Sends a message or rewrites one, and returns its id. A preview would fetch an address that the agent chose.
    async fn write(&mut self, message: Option<i64>, html: String, buttons: Vec<Vec<Value>>) -> Result<i64, ApiError> {
        let mut arguments = json!({
            "chat_id": self.bot.chat, "text": html, "parse_mode": "HTML",
            "link_preview_options": {"is_disabled": true}, "reply_markup": {"inline_keyboard": buttons},
        });
        message.inspect(|&message| arguments["message_id"] = message.into());
        sleep_until(self.next_call).await;
        let written =
            self.bot.api.call(if message.is_some() { "editMessageText" } else { "sendMessage" }, arguments).await;
        let nameless = || Refusal::new(Code::Io, "the answer names no message").into();
        self.paced(written)?["message_id"].as_i64().or(message).ok_or_else(nameless)
    }

    /// Telegram allows a message a second in a private chat, and 20 a minute in a group, whose id is negative.
    fn paced<T>(&mut self, answer: T) -> T {
        self.next_call = Instant::now() + self.bot.time.seconds(if self.bot.chat < 0 { 3 } else { 1 });
        answer
    }
}

enum Step {
    Taken,
    /// The chat is right as of this record.
    NoneUpTo(u64),
}

/// What a message should say and does not.
struct Rewrite {
    outcome: String,
    is_last: bool,
}

fn first_rewrite(gate: &Gate, adapters: &Registry, posts: &[Post]) -> Result<Option<(usize, Rewrite)>, Refusal> {
    for (index, post) in posts.iter().enumerate() {
        if let Some(rewrite) = rewrite(gate, adapters, post)? {
            return Ok(Some((index, rewrite)));
        }
    }
    Ok(None)
}

fn rewrite(gate: &Gate, adapters: &Registry, post: &Post) -> Result<Option<Rewrite>, Refusal> {
    let last = |outcome: &str| Ok(Some(Rewrite { outcome: outcome.into(), is_last: true }));
    let action = match gate.action(&post.key) {
        Err(gone) if gone.code == Code::ActionNotRegistered => return last(message::NO_LONGER_OPEN),
        action => action?,
    };
    if request_hash(&action) != Some(post.request) {
        return last(message::REPLACED);
    }
    let status = Status::of(gate, &action, &[])?;
    if status.duty == Duty::Stale && !post.has_obstacle {
        let outcome = format!("<b>Stale:</b> {STALE}.");
        return Ok((post.outcome != Some(Digest::of(&outcome))).then_some(Rewrite { outcome, is_last: false }));
    }
    if action.state == State::Requested {
        if status.tally.is_some_and(|tally| tally.votes != post.votes) {
            return last("Its votes have changed, so it is posted again.");
        }
        // A stale one can be granted again once its own policy is back in force.
        let lacks_approve = post.has_obstacle || post.outcome.is_some();
        let has_cleared = lacks_approve && Card::read(gate, adapters, &post.key, Viewer::Chat)?.obstacle.is_none();
        return if has_cleared { last("It can be approved now, so it is posted again.") } else { Ok(None) };
    }
    let retry = status.successor.as_ref().filter(|_| action.retried_as.is_some());
    let retry_status = retry.map(|retry| Status::of(gate, retry, &[])).transpose()?;
    let outcome = message::outcome(&action, &status, retry_status.as_ref(), gate.cause(&action)?.as_ref());
    let current = retry.unwrap_or(&action).state;
    let is_last = status.duty == Duty::Nothing && !current.is_live() && current != State::Indeterminate;
    Ok((is_last || post.outcome != Some(Digest::of(&outcome))).then_some(Rewrite { outcome, is_last }))
}

/// `None` if trying again would not help.
fn unless_refused<T>(answer: Result<T, ApiError>) -> Result<Option<T>, ApiError> {
    match answer {
        Err(error) if error.is_final() => {
            tracing::info!("Telegram refused a call: {error}");
            Ok(None)
        }
        answer => answer.map(Some),
    }
}

fn request_hash(action: &Action) -> Option<Digest> {
    action.request.as_ref().map(|request| request.head().hash)
}

fn head(gate: &Gate) -> Result<u64, Refusal> {
    Ok(gate.standing()?.head.map_or(0, |head| head.seq))
}
