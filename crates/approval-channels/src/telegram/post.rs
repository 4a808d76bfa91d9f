//! Making the chat say what the log says, one paced call at a time.

use std::convert::Infallible;

use approval_core::{Action, ActionKey, Code, Digest, Gate, Refusal, RequestView, State, Value, json};
use tokio::{
    sync::mpsc,
    time::{Instant, sleep, sleep_until},
};

use super::{
    Bot, Patience,
    api::Trouble,
    message::{self, Content},
    posted::{Backlog, Board, Post},
    seal::Verb,
};

/// How many undecided requests are in the chat at once. The rest are counted in one message.
const WINDOW: usize = 10;
/// How many messages are followed to their end. A grant that nobody spends has none.
const MAX_FOLLOWED: usize = 100;
/// Seconds between looks that no record prompted, since lapsing writes none. Also between counts of the backlog.
const TICK: u32 = 10;

pub struct Poster<'a> {
    bot: &'a Bot,
    board: Board,
    next_call: Instant,
    next_count: Instant,
}

impl<'a> Poster<'a> {
    pub async fn run(bot: &'a Bot, mut pressed: mpsc::UnboundedReceiver<Post>) -> Infallible {
        let mut poster =
            Self { bot, board: Board::load(bot).await, next_call: Instant::now(), next_count: Instant::now() };
        let (mut saved, mut patience) = (poster.board.clone(), Patience::new(bot.tempo, 300));
        loop {
            sleep_until(poster.next_call).await;
            while let Ok(post) = pressed.try_recv() {
                poster.follow(post);
            }
            let step = poster.step().await;
            if poster.board != saved {
                poster.board.save(bot).await;
                saved.clone_from(&poster.board);
            }
            match step {
                Err(trouble) => patience.wait(&trouble).await,
                Ok(Step::Taken) => patience.reset(),
                Ok(Step::NoneUpTo(seen)) => {
                    // However busy the log is, it is looked at no more often than the chat could be told.
                    poster.next_call = Instant::now() + bot.tempo.seconds(1);
                    tokio::select! {
                        () = bot.gate.store().changed(seen) => {}
                        () = sleep(bot.tempo.seconds(TICK)) => {}
                        Some(post) = pressed.recv() => poster.follow(post),
                    }
                }
            }
        }
    }

    /// Stale buttons go first, then new requests, then the count.
    async fn step(&mut self) -> Result<Step, Trouble> {
        let posts = self.board.posts.clone();
        let (seen, news) = self.bot.gate.off_thread(move |gate| Ok((head(gate)?, first_news(gate, &posts)?))).await?;
        if let Some((index, news)) = news {
            return self.tell(index, news).await.map(|()| Step::Taken);
        }
        let has_room = self.board.posts.iter().filter(|post| post.outcome.is_none()).count() < WINDOW;
        if !has_room && Instant::now() < self.next_count {
            return Ok(Step::NoneUpTo(seen));
        }
        let mut waiting = self.bot.gate.off_thread(Gate::pending).await?;
        waiting.retain(|action| !self.board.posts.iter().any(|post| Some(post.request) == request_hash(action)));
        if has_room && !waiting.is_empty() {
            let view = self.view_of_first(waiting.into_iter().map(|action| action.key).collect()).await?;
            return self.ask(view).await.map(|()| Step::Taken);
        }
        if waiting.len() != self.board.backlog.map_or(0, |backlog| backlog.count) {
            self.count(waiting.len()).await?;
        }
        self.next_count = Instant::now() + self.bot.tempo.seconds(TICK);
        Ok(Step::NoneUpTo(seen))
    }

    async fn ask(&mut self, view: RequestView) -> Result<(), Trouble> {
        let Some(request) = request_hash(&view.action).filter(|_| view.action.state == State::Requested) else {
            return Ok(());
        };
        let is_filed = self.board.filed == Some(request);
        let draw = move |_: &Gate| {
            let content = Content::of(&view);
            let document = (!content.is_whole && !is_filed).then(|| message::document(&view));
            Ok((view, content, document))
        };
        let (view, content, document) = self.bot.gate.off_thread(draw).await?;
        let sent = match document {
            None => unless_refused(self.send_request(&view, content, view.payload.is_some()).await)?,
            Some(None) => None,
            Some(Some((name, text))) => {
                let sent = self.bot.api.send_document(self.bot.chat, name, text).await;
                if unless_refused(self.paced(sent))?.is_some() {
                    // The buttons are the next step, if the request is still open then.
                    self.board.filed = Some(request);
                    return Ok(());
                }
                None
            }
        };
        let message = match sent {
            Some(message) => message,
            // Said without its content, so that one request does not hold up the rest.
            None => self.send_request(&view, Content::withheld(&view), false).await?,
        };
        self.board.filed = None;
        self.follow(Post {
            message,
            key: view.action.key,
            request,
            outcome: None,
            lacks_content: view.payload.is_none(),
        });
        Ok(())
    }

    async fn send_request(&mut self, view: &RequestView, content: Content, was_shown: bool) -> Result<i64, Trouble> {
        let grant = format!("<code>approval grant {}</code>", view.action.key.short_id());
        let advice = if !was_shown {
            format!("It cannot be approved here unread. Use {grant}.")
        } else if message::needs_token_by_hand(&view.action) {
            format!("Its token has to be handed over, so approve it with {grant}.")
        } else {
            String::new()
        };
        let button = |text, verb| {
            let request = view.action.request.as_ref()?.head();
            Some(json!({"text": text, "callback_data": self.bot.seal.button(verb, request)}))
        };
        let buttons =
            [button("✅ Approve", Verb::Approve).filter(|_| advice.is_empty()), button("❌ Reject", Verb::Reject)];
        self.write(None, content.asking(view, &advice), vec![buttons.into_iter().flatten().collect()]).await
    }

    async fn tell(&mut self, index: usize, news: News) -> Result<(), Trouble> {
        let Post { message, key, .. } = self.board.posts[index].clone();
        let view = self.view_of_first(vec![key]).await.ok();
        let outcome = news.outcome.clone();
        let draw = move |_: &Gate| Ok(view.map(|view| Content::of(&view).ended(&outcome)).unwrap_or(outcome));
        let html = self.bot.gate.off_thread(draw).await?;
        // Refused if the message is deleted, or says this already.
        unless_refused(self.write(Some(message), html, Vec::new()).await)?;
        match news.is_last {
            true => drop(self.board.posts.remove(index)),
            false => self.board.posts[index].outcome = Some(Digest::of(news.outcome)),
        }
        Ok(())
    }

    async fn count(&mut self, count: usize) -> Result<(), Trouble> {
        let earlier = self.board.backlog.map(|backlog| backlog.message);
        let written = self.write(earlier, message::backlog(count), Vec::new()).await;
        let message = if earlier.is_some() { unless_refused(written)? } else { Some(written?) };
        self.board.backlog = message.filter(|_| count > 0).map(|message| Backlog { message, count });
        Ok(())
    }

    fn follow(&mut self, post: Post) {
        let posts = &mut self.board.posts;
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
    async fn view_of_first(&self, keys: Vec<ActionKey>) -> Result<RequestView, Refusal> {
        let adapters = self.bot.workspace.adapters.clone();
        let find = move |gate: &Gate| {
            let mut views = keys.iter().take(WINDOW).map(|key| adapters.view(gate, key));
            let first = views.next().unwrap_or_else(|| Err(Refusal::new(Code::Internal, "no request to show")));
            first.or_else(|refusal| views.find_map(Result::ok).ok_or(refusal))
        };
        self.bot.gate.off_thread(find).await
    }

    /// Sends a message or rewrites one, and returns its id. A preview would fetch an address that the agent chose.
    async fn write(&mut self, message: Option<i64>, html: String, buttons: Vec<Vec<Value>>) -> Result<i64, Trouble> {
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
        self.next_call = Instant::now() + self.bot.tempo.seconds(if self.bot.chat < 0 { 3 } else { 1 });
        answer
    }
}

enum Step {
    Taken,
    /// The chat is right as of this record.
    NoneUpTo(u64),
}

/// What a message should say and does not.
struct News {
    outcome: String,
    is_last: bool,
}

fn first_news(gate: &Gate, posts: &[Post]) -> Result<Option<(usize, News)>, Refusal> {
    for (index, post) in posts.iter().enumerate() {
        if let Some(news) = news(gate, post)? {
            return Ok(Some((index, news)));
        }
    }
    Ok(None)
}

fn news(gate: &Gate, post: &Post) -> Result<Option<News>, Refusal> {
    let last = |outcome: &str| Ok(Some(News { outcome: outcome.into(), is_last: true }));
    let action = match gate.action(&post.key) {
        Err(gone) if gone.code == Code::ActionNotRegistered => return last(message::NO_LONGER_OPEN),
        action => action?,
    };
    let Some(outcome) = message::outcome(&action, post.request) else {
        let is_stored = |hash| gate.payload(hash).is_ok_and(|payload| payload.is_some());
        let has_come = post.lacks_content && action.payload_hash.is_some_and(is_stored);
        return if has_come { last("Its content has arrived, so it is posted again.") } else { Ok(None) };
    };
    let may_move = action.state.is_live() || action.state == State::Indeterminate;
    let is_last = !may_move || request_hash(&action) != Some(post.request);
    Ok((is_last || post.outcome != Some(Digest::of(&outcome))).then_some(News { outcome, is_last }))
}

/// `None` if trying again would not help.
fn unless_refused<T>(answer: Result<T, Trouble>) -> Result<Option<T>, Trouble> {
    match answer {
        Err(trouble) if trouble.is_final() => {
            tracing::info!("Telegram refused a call: {trouble}");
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
