//! Carrying out allowed actions with the vault's credentials, for `serve`, `inbox` and `do` alike.
//!
//! The gate checks each step again under the store's lock, so any number of executors can share a log.

mod slots;
mod tries;

use std::{
    collections::{HashMap, VecDeque},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use approval_core::{Action, ActionKey, Actor, ActorKind, Attempt, Executed, Refusal, State, Value};
use tokio::{sync::watch, time::Instant};

use self::slots::Slots;
use crate::{
    Registry, Unlocked,
    shares::{Pace, Pool},
};

/// The agent in whose name an action starts when no agent asked for it. No real agent may have it.
pub const EXECUTOR_NAME: &str = "serve";

/// For one agent's large payloads while they are carried out: about one of 16 MiB. All together have twice that.
const MEMORY_SHARE: u32 = 84 << 20;
const MAX_DETAIL_BYTES: usize = 32 << 20;
/// A generous guess at what a kept detail takes besides its text.
const DETAIL_OVERHEAD: usize = 2048;

#[derive(Clone)]
pub struct Executor(Arc<Shared>);

struct Shared {
    unlocked: Unlocked,
    adapters: Arc<Registry>,
    slots: Slots,
    memory: Pool<Actor>,
    pace: Pace,
    jobs: Mutex<HashMap<ActionKey, Job>>,
    details: Mutex<Details>,
    /// Each job holds a receiver until it has ended.
    stopped_at: watch::Sender<Option<Instant>>,
}

/// The work on one action, from the record that allowed it.
#[derive(Clone)]
pub struct Job {
    seq: u64,
    stage: watch::Sender<Stage>,
}

#[derive(Debug, Clone)]
pub enum Stage {
    Trying,
    /// It will try again. An outage should pass by itself, and any other obstacle needs somebody.
    HeldUp {
        obstacle: Refusal,
        is_outage: bool,
    },
    Ended(Result<Box<Executed>, Refusal>),
    /// It did not start here: the action moved on, or the executor stopped.
    Left,
}

impl Executor {
    pub fn new(unlocked: Unlocked, adapters: Arc<Registry>) -> Self {
        let (jobs, details, stopped_at) = Default::default();
        Self(Arc::new(Shared {
            unlocked,
            adapters,
            slots: Slots::new(),
            memory: Pool::new(2 * MEMORY_SHARE, MEMORY_SHARE),
            pace: Pace::default(),
            jobs,
            details,
            stopped_at,
        }))
    }

    pub fn unlocked(&self) -> &Unlocked {
        &self.0.unlocked
    }

    /// A server's calls share it with the tries.
    pub fn pace(&self) -> &Pace {
        &self.0.pace
    }

    /// Takes up `action` if it waits for whoever holds the credentials, or joins the job that has.
    pub fn take_up(&self, action: &Action) -> Option<Job> {
        // Anybody who can write the log can name any requester, and a signed start must not put words in a human's mouth.
        let actor = match action.requester.kind() {
            ActorKind::Agent => action.requester.clone(),
            _ => format!("agent:{EXECUTOR_NAME}").parse().ok()?,
        };
        self.take_up_as(actor, action, Unlocked::awaited_adapter(action)?)
    }

    /// `None` once it has stopped.
    pub(crate) fn take_up_as(&self, actor: Actor, action: &Action, adapter: &str) -> Option<Job> {
        let (mut jobs, stop) = (locked(&self.0.jobs), self.0.stopped_at.subscribe());
        if self.is_stopped() {
            return None;
        }
        if let Some(job) = jobs.get(&action.key).filter(|job| job.seq >= action.seq) {
            return Some(job.clone());
        }
        let job = Job { seq: action.seq, stage: watch::Sender::new(Stage::Trying) };
        jobs.insert(action.key.clone(), job.clone());
        let tries = tries::Tries::new(
            self.clone(),
            job.clone(),
            Attempt::new(actor, action.key.clone()),
            action,
            adapter,
            stop,
        );
        tokio::spawn(tries.run());
        Some(job)
    }

    pub fn job(&self, key: &ActionKey) -> Option<Job> {
        locked(&self.0.jobs).get(key).cloned()
    }

    /// What the adapter returned, which the log never holds. The oldest give way to the newest.
    pub fn detail(&self, key: &ActionKey) -> Value {
        locked(&self.0.details).by_key.get(key).cloned().unwrap_or_default()
    }

    pub fn is_stopped(&self) -> bool {
        self.0.stopped_at.borrow().is_some()
    }

    /// Begins nothing more, and returns once whatever has started has its outcome.
    pub async fn stop(&self) {
        self.0.stopped_at.send_modify(|at| _ = at.get_or_insert_with(Instant::now));
        self.0.stopped_at.closed().await;
        self.0.adapters.mcp_servers.close().await;
    }

    fn end(&self, key: &ActionKey, job: &Job, stage: Stage) {
        if let Stage::Ended(Ok(executed)) = &stage {
            locked(&self.0.details).keep(key, &executed.detail);
        }
        let mut jobs = locked(&self.0.jobs);
        if jobs.get(key).is_some_and(|latest| latest.seq == job.seq) {
            jobs.remove(key);
        }
        job.stage.send_replace(stage);
    }
}

impl Job {
    pub fn stage(&self) -> Stage {
        self.stage.borrow().clone()
    }

    /// Cuts a pause short, since the obstacle may be gone.
    pub fn try_now(&self) {
        self.stage.send_if_modified(|stage| {
            let is_held_up = matches!(stage, Stage::HeldUp { .. });
            if is_held_up {
                *stage = Stage::Trying;
            }
            is_held_up
        });
    }

    /// Waits until no try is under way.
    pub async fn at_rest(&self) -> Stage {
        self.until(|stage| !matches!(stage, Stage::Trying)).await
    }

    pub async fn ended(&self) -> Stage {
        self.until(|stage| matches!(stage, Stage::Ended(_) | Stage::Left)).await
    }

    pub(crate) async fn until(&self, reached: impl Fn(&Stage) -> bool) -> Stage {
        self.stage.subscribe().wait_for(reached).await.map_or(Stage::Left, |stage| stage.clone())
    }
}

impl Unlocked {
    /// The adapter that `action` waits for, if it waits for whoever holds the credentials.
    pub fn awaited_adapter(action: &Action) -> Option<&str> {
        let ready = matches!(action.state, State::Queued | State::Granted) && !action.runs_on_agent_side();
        action.adapter.as_deref().filter(|_| ready)
    }
}

#[derive(Default)]
struct Details {
    by_key: HashMap<ActionKey, Value>,
    /// Keys and sizes, oldest first.
    order: VecDeque<(ActionKey, usize)>,
    bytes: usize,
}

impl Details {
    fn keep(&mut self, key: &ActionKey, detail: &Value) {
        let size = DETAIL_OVERHEAD + detail.to_string().len();
        self.by_key.insert(key.clone(), detail.clone());
        self.order.push_back((key.clone(), size));
        self.bytes += size;
        while self.bytes > MAX_DETAIL_BYTES
            && let Some((oldest, size)) = self.order.pop_front()
        {
            self.by_key.remove(&oldest);
            self.bytes -= size;
        }
    }
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_details_give_way() {
        let (mut details, key) = (Details::default(), |n: usize| n.to_string().parse::<ActionKey>().unwrap());
        (0..9).for_each(|n| details.keep(&key(n), &"x".repeat(4 << 20).into()));
        let kept: Vec<_> = (0..9).filter(|&n| details.by_key.contains_key(&key(n))).collect();
        assert_eq!(kept, [2, 3, 4, 5, 6, 7, 8]);
    }
}
