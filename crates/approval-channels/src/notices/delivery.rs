//! Keeping one destination told. Each has a task of its own, so a slow one holds up no other.

use std::{collections::HashSet, sync::Arc, time::Duration};

use approval_core::{Code, Digest, Gate, Refusal, policy::Destination, visible};
use approval_server::{Flag, Metrics};
use approval_workspace::{Registry, Unlocked, Workspace};
use backon::{BackoffBuilder, ExponentialBuilder};
use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout, timeout_at},
};

use super::{
    PATIENCE,
    marks::{Marks, Turn},
    message::{Item, Message},
    notice::{Notice, Subject},
    outlook::Outlook,
    sender::{Sender, Undelivered},
};

/// A burst is over after this many looks that find nothing more, or after this long.
const QUIET_LOOKS: u32 = 2;
const LONGEST_BURST: Duration = Duration::from_secs(15);
const MAX_PER_MESSAGE: usize = 1000;
/// Each message adds this much to a debt that time pays off. The next waits until it is down to the allowance.
const COST_OF_MESSAGE: Duration = Duration::from_secs(20);
const ALLOWANCE: Duration = Duration::from_secs(100);
const RETRIES: ExponentialBuilder =
    ExponentialBuilder::new().with_max_delay(Duration::from_secs(300)).without_max_times();

pub struct Delivery {
    name: String,
    gate: Gate,
    adapters: Arc<Registry>,
    marks: Marks,
    outlook: watch::Receiver<Outlook>,
    sender: Option<Sender>,
    /// The notices that it has been told, by any server, or that are not for it.
    done: HashSet<Digest>,
}

/// What one try is about.
#[derive(Default)]
struct Batch {
    turn: Option<Turn>,
    items: Vec<Item>,
    passed_over: Vec<Digest>,
}

impl Delivery {
    pub fn new(
        name: &str,
        workspace: &Workspace,
        unlocked: &Unlocked,
        outlook: watch::Receiver<Outlook>,
    ) -> Result<Self, Refusal> {
        let (gate, adapters, marks) = (unlocked.gate.clone(), workspace.adapters.clone(), Marks::new(unlocked, name)?);
        Ok(Self { name: name.into(), gate, adapters, marks, outlook, sender: None, done: HashSet::new() })
    }

    pub async fn run(mut self, metrics: Metrics, closing: Flag) {
        metrics.note_destination(&self.name, false);
        let (mut retries, mut paid_off) = (RETRIES.build(), Instant::now());
        while closing.or(self.gather()).await.is_some() {
            let pause = match self.try_once(&closing).await {
                Ok(0) => Duration::ZERO,
                Ok(count) => {
                    metrics.note_destination(&self.name, false);
                    tracing::info!(to = self.name, count, "notices sent");
                    (retries, paid_off) = (RETRIES.build(), paid_off.max(Instant::now()) + COST_OF_MESSAGE);
                    paid_off.saturating_duration_since(Instant::now() + ALLOWANCE)
                }
                Err(Undelivered { why, retry_after }) => {
                    metrics.note_destination(&self.name, true);
                    let pause = retries.next().max(retry_after).unwrap_or_default();
                    tracing::warn!(to = self.name, "notices not sent: {}; trying again in {pause:?}", visible(&why));
                    pause
                }
            };
            closing.or(sleep(pause)).await;
        }
    }

    /// Waits until there is something to tell, and no more is coming.
    async fn gather(&mut self) {
        let count = |this: &Self| this.untold(&this.outlook.borrow()).count();
        while count(self) == 0 {
            let _ = self.outlook.changed().await;
        }
        self.outlook.mark_unchanged();
        let (until, mut known, mut quiet) = (Instant::now() + LONGEST_BURST, count(self), 0);
        while quiet < QUIET_LOOKS && timeout_at(until, self.outlook.changed()).await.is_ok() {
            let before = std::mem::replace(&mut known, count(self));
            quiet = if known > before { 0 } else { quiet + 1 };
        }
    }

    fn untold<'a>(&'a self, outlook: &'a Outlook) -> impl Iterator<Item = &'a Notice> {
        let is_declared = outlook.destinations.iter().any(|it| it.name == self.name);
        outlook.notices().filter(move |notice| is_declared && !self.done.contains(&notice.id))
    }

    /// Returns how many notices went out.
    async fn try_once(&mut self, closing: &Flag) -> Result<usize, Undelivered> {
        let outlook = self.outlook.borrow().clone();
        let Some(destination) = outlook.destinations.iter().find(|it| it.name == self.name) else { return Ok(0) };
        let Batch { turn, items, passed_over } = self.prepare(&outlook, destination).await?;
        self.done.extend(passed_over);
        self.sender.take_if(|sender| sender.destination != *destination);
        let sender = self.sender.get_or_insert_with(|| Sender::new(destination.clone()));
        let sent = match Message::of(&items, outlook.inbox.as_deref()) {
            Some(message) => closing.or(sender.send(&message, &outlook.credentials)).await,
            None => None,
        };
        let told: Vec<_> = items.iter().filter(|_| matches!(sent, Some(Ok(())))).map(|item| item.notice.id).collect();
        self.done.extend(&told);
        let count = told.len();
        if let Some(turn) = turn {
            let current: HashSet<_> = outlook.notices().map(|notice| notice.id).collect();
            let over: Vec<_> = self.done.extract_if(|id| !current.contains(id)).collect();
            let marks = self.marks.clone();
            if let Err(refusal) = self.patiently(move |_| marks.end_turn(turn, &told, &over)).await {
                tracing::warn!(to = self.name, "notices may be repeated: {}", visible(&refusal.message));
            }
        }
        sent.transpose().map(|_| count)
    }

    /// Where the servers cannot agree on who sends, each does: twice is better than never.
    async fn prepare(&self, outlook: &Outlook, destination: &Destination) -> Result<Batch, Refusal> {
        let notices: Vec<_> = self.untold(outlook).take(MAX_PER_MESSAGE).cloned().collect();
        if !outlook.is_log_readable || notices.is_empty() {
            return Ok(Batch { items: notices.into_iter().map(Item::bare).collect(), ..Batch::default() });
        }
        let (marks, adapters, destination) = (self.marks.clone(), self.adapters.clone(), destination.clone());
        self.patiently(move |gate| {
            let mut batch = match marks.take_turn() {
                Ok(None) => return Ok(Batch::default()),
                turn => Batch { turn: turn.ok().flatten(), ..Batch::default() },
            };
            // One that cannot be read is left for the next try, and holds up no other.
            for notice in notices {
                match marks.is_told(notice.id) {
                    Ok(true) => batch.passed_over.push(notice.id),
                    _ => _ = batch.add(gate, &adapters, &destination, notice),
                }
            }
            Ok(batch)
        })
        .await
    }

    async fn patiently<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Gate) -> Result<T, Refusal> + Send + 'static,
    ) -> Result<T, Refusal> {
        let late = |_| Err(Refusal::new(Code::StoreUnreachable, "the log does not answer"));
        timeout(PATIENCE, self.gate.off_thread(work)).await.unwrap_or_else(late)
    }
}

impl Batch {
    /// Adds a notice, if it still holds and is for the destination's approvers.
    fn add(&mut self, gate: &Gate, adapters: &Registry, to: &Destination, notice: Notice) -> Result<(), Refusal> {
        let Subject::Action(key) = &notice.subject else {
            self.items.push(Item::bare(notice));
            return Ok(());
        };
        let (action, standing) = (gate.action(key)?, gate.standing()?);
        let is_unknown_whose = to.approvers.is_some() && standing.last_attested.is_none();
        if is_unknown_whose || Notice::of(gate, &action, standing.now)?.as_ref() != Some(&notice) {
            return Ok(());
        }
        // Without its payload, an action is still worth a link.
        let view = (to.content || to.approvers.is_some()).then(|| adapters.view(gate, key).ok()).flatten();
        let deciders = view.as_ref().and_then(|view| view.approvers.as_ref());
        if to.approvers.as_ref().zip(deciders).is_some_and(|(own, all)| !own.iter().any(|name| all.contains(name))) {
            self.passed_over.push(notice.id);
        } else {
            self.items.push(Item::about(notice, &action, view.as_ref().filter(|_| to.content)));
        }
        Ok(())
    }
}
