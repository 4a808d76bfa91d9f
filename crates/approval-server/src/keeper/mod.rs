//! Follows the log, carries out what is allowed and records what lapses.
//!
//! Everything here can be rebuilt from the log, and the gate checks each step again under the store's lock. So a crash
//! loses nothing, and any number of keepers can share a store.

mod agenda;
pub mod chores;
mod execution;

use std::{
    collections::{HashMap, HashSet, VecDeque},
    sync::Arc,
    time::Duration,
};

use approval_core::{Action, ActionKey, Code, Gate, Refusal, Standing, log::Record, visible};
use approval_workspace::{Registry, Unlocked};
use tokio::{
    sync::mpsc,
    task::{self, JoinSet},
    time::{Instant, sleep_until},
};

use self::{agenda::Agenda, execution::Execution};
use crate::notices::Notices;

const MAX_EXECUTIONS: usize = 16;
const PAGE: usize = 256;
/// Timers stand still while a machine sleeps, so now and then everything is looked at again.
const SWEEP_EVERY: Duration = Duration::from_secs(3600);
const PAUSE_AFTER_ERROR: Duration = Duration::from_secs(1);

pub struct Keeper {
    unlocked: Unlocked,
    adapters: Arc<Registry>,
    notices: Arc<Notices>,
    /// Actions whose agents asked again, perhaps after removing the obstacle.
    retries: mpsc::Receiver<ActionKey>,
    cursor: u64,
    attestation: Option<u64>,
    next_sweep: Instant,
    agenda: Agenda,
    ready: VecDeque<Execution>,
    /// What is ready or executing.
    taken: HashSet<ActionKey>,
    executions: JoinSet<Option<Code>>,
    executing: HashMap<task::Id, ActionKey>,
}

/// What one look at the store found.
struct News {
    standing: Standing,
    cursor: u64,
    /// Whether `actions` are all the open ones.
    is_sweep: bool,
    actions: Vec<(ActionKey, Option<Action>)>,
}

impl Keeper {
    pub fn new(unlocked: Unlocked, adapters: Arc<Registry>, notices: Arc<Notices>) -> (Self, mpsc::Sender<ActionKey>) {
        let (retry, retries) = mpsc::channel(PAGE);
        let keeper = Self {
            unlocked,
            adapters,
            notices,
            retries,
            cursor: 0,
            attestation: None,
            next_sweep: Instant::now(),
            agenda: Agenda::default(),
            ready: VecDeque::new(),
            taken: HashSet::new(),
            executions: JoinSet::new(),
            executing: HashMap::new(),
        };
        (keeper, retry)
    }

    /// After `stop` it begins nothing, and returns once what has begun has ended.
    pub async fn run(mut self, stop: impl Future<Output = ()>) {
        tokio::select! {
            biased;
            () = stop => {}
            () = self.keep() => {}
        }
        tracing::info!(executing = self.executions.len(), "stopping");
        while self.executions.join_next().await.is_some() {}
    }

    async fn keep(&mut self) {
        let mut trouble = None;
        loop {
            let (due, sweep) = (self.agenda.take_due(PAGE), self.next_sweep <= Instant::now());
            let known = (self.cursor, self.attestation);
            match self.unlocked.gate.off_thread(move |gate| News::gather(gate, known, due, sweep)).await {
                Ok(news) => {
                    trouble.take().inspect(|_| tracing::info!("the log can be used again"));
                    self.take_in(news);
                    self.rest().await;
                }
                Err(refusal) => {
                    if trouble.replace(refusal.code) != Some(refusal.code) {
                        tracing::error!(code = %refusal.code, "nothing runs for now: {}", visible(&refusal.message));
                    }
                    self.next_sweep = Instant::now() + PAUSE_AFTER_ERROR;
                    sleep_until(self.next_sweep).await;
                }
            }
        }
    }

    fn take_in(&mut self, news: News) {
        if news.is_sweep {
            (self.agenda, self.next_sweep) = (Agenda::default(), Instant::now() + SWEEP_EVERY);
        }
        for (key, action) in news.actions {
            if let Some(&record) = action.iter().flat_map(|action| &action.inert).rfind(|&&seq| seq > self.cursor) {
                tracing::warn!(record, id = %key.short_id(), "a record claims authority that it lacks, and is ignored");
            }
            if !self.taken.contains(&key)
                && let Some(execution) = self.agenda.plan(&key, action.as_ref(), news.standing.now)
            {
                self.taken.insert(key);
                self.ready.push_back(execution);
            }
        }
        (self.cursor, self.attestation) = (news.cursor, news.standing.attestation_seq);
    }

    /// Starts what there is room for, and sleeps until there is something to look at.
    async fn rest(&mut self) {
        while let Some(ended) = self.executions.try_join_next_with_id() {
            self.ended(ended);
        }
        while self.executions.len() < MAX_EXECUTIONS
            && let Some(execution) = self.ready.pop_front()
        {
            let key = execution.key.clone();
            let work = execution.run(self.unlocked.clone(), self.adapters.clone(), self.notices.clone());
            self.executing.insert(self.executions.spawn(work).id(), key);
        }
        let store = self.unlocked.gate.store().clone();
        let alarm = sleep_until(self.agenda.next().map_or(self.next_sweep, |at| at.min(self.next_sweep)));
        tokio::select! {
            // An end comes before the retry that it prompted, whose effect it would undo.
            biased;
            Some(ended) = self.executions.join_next_with_id() => self.ended(ended),
            Some(key) = self.retries.recv() => self.agenda.retry_now(key),
            () = store.changed(self.cursor) => {}
            () = alarm => {}
        }
    }

    fn ended(&mut self, ended: Result<(task::Id, Option<Code>), task::JoinError>) {
        let (id, obstacle) = ended.unwrap_or_else(|panic| (panic.id(), Some(Code::Internal)));
        if let Some(key) = self.executing.remove(&id) {
            self.taken.remove(&key);
            self.agenda.tried(key, obstacle);
        }
    }
}

impl News {
    fn gather(
        gate: &Gate,
        (cursor, attestation): (u64, Option<u64>),
        mut keys: Vec<ActionKey>,
        sweep: bool,
    ) -> Result<Self, Refusal> {
        let standing = gate.standing()?;
        let head = standing.head.map_or(0, |head| head.seq);
        // A new policy can change any deadline and remove any obstacle.
        if sweep || standing.attestation_seq != attestation || head < cursor {
            let expired = gate.expire_lapsed()?.len();
            let actions: Vec<_> =
                gate.open_actions()?.into_iter().map(|action| (action.key.clone(), Some(action))).collect();
            tracing::info!(records = head, open = actions.len(), expired, "looked at every open action");
            return Ok(Self { standing, cursor: head, is_sweep: true, actions });
        }
        let records = if head > cursor { gate.records(cursor, PAGE)? } else { Vec::new() };
        let mut seen = HashSet::new();
        keys.extend(records.iter().filter_map(Record::action_key).cloned());
        keys.retain(|key| seen.insert(key.clone()));
        let actions = keys.into_iter().map(|key| current(gate, &key).map(|action| (key, action)));
        // An attestation that came after `standing` must leave the cursor behind the head, so that it is noticed.
        let cursor = records.last().map_or(cursor, Record::seq).min(head);
        Ok(Self { standing, cursor, is_sweep: false, actions: actions.collect::<Result<_, _>>()? })
    }
}

/// The action with any lapse recorded, or `None` if the log holds no sound one.
fn current(gate: &Gate, key: &ActionKey) -> Result<Option<Action>, Refusal> {
    let action = match gate.action(key) {
        Ok(action) if action.has_lapsed_unrecorded() => {
            gate.expire(key).inspect(|_| tracing::info!(id = %key.short_id(), "expired"))
        }
        found => found,
    };
    match action {
        // Whoever got there first wrote a record, which brings the action back here.
        Err(refusal) if matches!(refusal.code, Code::ActionNotRegistered | Code::AlreadyDecided | Code::NotExpired) => {
            Ok(None)
        }
        action => action.map(Some),
    }
}
