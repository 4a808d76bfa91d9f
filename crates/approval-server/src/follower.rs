//! Follows the log, hands what is allowed to the executor and records what lapses.
//!
//! Everything here can be rebuilt from the log, so a crash loses nothing.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    time::Duration,
};

use approval_core::{Action, ActionKey, Code, Gate, Refusal, Standing, log::Record, visible};
use approval_workspace::{Executor, Workspace};
use tokio::time::{Instant, sleep_until};

use crate::repair;

const PAGE: usize = 256;
/// Timers stand still while a machine sleeps, so now and then everything is looked at again.
const SWEEP_EVERY: Duration = Duration::from_secs(3600);
const PAUSE_AFTER_ERROR: Duration = Duration::from_secs(1);
/// A try verifies the whole log.
const PAUSE_AFTER_FAILED_REPAIR: Duration = Duration::from_secs(60);

/// Never returns.
pub async fn run(executor: &Executor, workspace: &Workspace) {
    let gate = &executor.unlocked().gate;
    let (mut cursor, mut attestation, mut next_sweep) = (0, None, Instant::now());
    let (mut deadlines, mut trouble, mut next_repair) = (Deadlines::default(), None, Instant::now());
    loop {
        let (due, sweep) = (deadlines.take_due(), next_sweep <= Instant::now());
        let news = match gate.off_thread(move |gate| News::gather(gate, (cursor, attestation), due, sweep)).await {
            Ok(news) => news,
            Err(torn) if torn.code == Code::LogTornTail && next_repair <= Instant::now() => {
                let is_mended = repair::torn_tail(workspace).await.is_ok();
                next_sweep = Instant::now();
                next_repair = next_sweep + if is_mended { PAUSE_AFTER_ERROR } else { PAUSE_AFTER_FAILED_REPAIR };
                continue;
            }
            Err(refusal) => {
                if trouble.replace(refusal.code) != Some(refusal.code) {
                    tracing::error!(code = %refusal.code, "nothing runs for now: {}", visible(&refusal.message));
                }
                next_sweep = Instant::now() + PAUSE_AFTER_ERROR;
                sleep_until(next_sweep).await;
                continue;
            }
        };
        if trouble.take().is_some() {
            tracing::info!("the log can be used again");
            next_repair = Instant::now();
        }
        if news.is_sweep {
            (deadlines, next_sweep) = (Deadlines::default(), Instant::now() + SWEEP_EVERY);
        }
        for action in &news.actions {
            if let Some(&record) = action.inert.iter().rfind(|&&seq| seq > cursor) {
                tracing::warn!(record, id = %action.key.short_id(), "a record claims authority that it lacks, and is ignored");
            }
            let lapses = action.expires_at.filter(|_| action.state.is_live());
            deadlines.set(&action.key, lapses.and_then(|at| Instant::now().checked_add(at.since(news.standing.now))));
            if let Some(job) = executor.take_up(action).filter(|_| news.is_sweep) {
                job.try_now();
            }
        }
        (cursor, attestation) = (news.cursor, news.standing.attestation_seq);
        tokio::select! {
            () = gate.store().changed(cursor) => {}
            () = sleep_until(deadlines.next().map_or(next_sweep, |at| at.min(next_sweep))) => {}
        }
    }
}

/// When each open action lapses.
#[derive(Default)]
struct Deadlines {
    in_order: BTreeSet<(Instant, ActionKey)>,
    by_key: HashMap<ActionKey, Instant>,
}

impl Deadlines {
    fn set(&mut self, key: &ActionKey, at: Option<Instant>) {
        self.by_key.remove(key).map(|earlier| self.in_order.remove(&(earlier, key.clone())));
        self.in_order.extend(at.map(|at| (at, key.clone())));
        self.by_key.extend(at.map(|at| (key.clone(), at)));
    }

    fn next(&self) -> Option<Instant> {
        self.in_order.first().map(|&(at, _)| at)
    }

    fn take_due(&mut self) -> Vec<ActionKey> {
        let now = Instant::now();
        let due: Vec<_> =
            self.in_order.iter().take_while(|(at, _)| *at <= now).take(PAGE).map(|(_, key)| key.clone()).collect();
        due.iter().for_each(|key| self.set(key, None));
        due
    }
}

/// What one look at the store found.
struct News {
    standing: Standing,
    cursor: u64,
    /// Whether `actions` are all the open ones.
    is_sweep: bool,
    actions: Vec<Action>,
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
            let (expired, actions) = (gate.expire_lapsed()?.len(), gate.open_actions()?);
            tracing::info!(records = head, open = actions.len(), expired, "looked at every open action");
            return Ok(Self { standing, cursor: head, is_sweep: true, actions });
        }
        let records = if head > cursor { gate.records(cursor, PAGE)? } else { Vec::new() };
        let mut seen = HashSet::new();
        keys.extend(records.iter().filter_map(Record::action_key).cloned());
        keys.retain(|key| seen.insert(key.clone()));
        let actions = keys.iter().filter_map(|key| current(gate, key).transpose()).collect::<Result<_, _>>()?;
        // An attestation that came after `standing` must leave the cursor behind the head, so that it is noticed.
        let cursor = records.last().map_or(cursor, Record::seq).min(head);
        Ok(Self { standing, cursor, is_sweep: false, actions })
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
