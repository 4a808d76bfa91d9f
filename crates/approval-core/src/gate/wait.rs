//! Waiting for an action to move. One waiter at a time follows the log, and wakes only those whose action moved.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use approval_log::EventKind;
use tokio::{sync::watch, time::Instant};

use super::{Action, Gate, State, lookup::PAGE};
use crate::{ActionKey, Refusal};

const LONGEST_WAIT: Duration = Duration::from_secs(10 * 365 * 86_400);
/// A process that dies writes no record, so nothing wakes those who wait for it.
const PRESENCE_EVERY: Duration = Duration::from_secs(1);
pub(super) const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(200);

#[derive(Default)]
pub(super) struct Waiters {
    subscriptions: Mutex<Subscriptions>,
    follower: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct Subscriptions {
    signals: HashMap<ActionKey, watch::Sender<()>>,
    /// The last record whose signal was sent.
    followed: Option<u64>,
    /// The record after which following began.
    origin: u64,
}

impl Gate {
    /// Waits until a human has decided the action, it has lapsed or `timeout` has passed, and says where it stands.
    ///
    /// # Errors
    ///
    /// `action-not-registered` if no action has this key. A timeout is no error: the state is still
    /// [`State::Requested`].
    ///
    #[doc = include_str!("example.md")]
    /// assert_eq!(gate.wait(&key, Duration::ZERO).await?.state, State::Requested);
    /// gate.grant(&owner, &Decision::on(key.clone()))?;
    /// assert_eq!(gate.wait(&key, Duration::from_secs(600)).await?.state, State::Granted);
    /// # Ok(()) }
    /// ```
    pub async fn wait(&self, key: &ActionKey, timeout: Duration) -> Result<Action, Refusal> {
        self.wait_until(key, timeout, |action| action.state != State::Requested).await
    }

    /// Waits until `done` holds for the action or `timeout` has passed, and says where it stands.
    pub async fn wait_until(
        &self,
        key: &ActionKey,
        timeout: Duration,
        done: impl Fn(&Action) -> bool,
    ) -> Result<Action, Refusal> {
        let give_up = Instant::now() + timeout.min(LONGEST_WAIT);
        let mut listener = Listener::new(self.waiters.clone(), key.clone());
        loop {
            let key = key.clone();
            let look = move |gate: &Self| gate.read(|txn| Ok((txn.action(&key)?, txn.now(), txn.head())));
            let (action, now, head) = self.off_thread(look).await?;
            if done(&action) || Instant::now() >= give_up {
                return Ok(action);
            }
            if !self.waiters.subscriptions().follows_from(head.map_or(0, |head| head.seq)) {
                continue;
            }
            let lapses = action
                .expires_at
                .filter(|_| action.state.is_live())
                .map(|at| Instant::now() + at.since(now).min(LONGEST_WAIT));
            tokio::select! {
                _ = listener.signal.changed() => {}
                () = self.follow() => {}
                () = tokio::time::sleep_until(lapses.map_or(give_up, |at| at.min(give_up))) => {}
            }
        }
    }

    /// Like [`wait_until`](Self::wait_until), and also ends when the action [is abandoned](Self::is_abandoned).
    #[doc(hidden)]
    pub async fn wait_while_attended(
        &self,
        key: &ActionKey,
        timeout: Duration,
        done: impl Fn(&Action) -> bool,
    ) -> Result<Action, Refusal> {
        let began = Instant::now();
        let left = || timeout.saturating_sub(began.elapsed());
        let mut action = self.wait_until(key, timeout, |action| done(action) || action.has_started()).await?;
        while !done(&action) && !left().is_zero() {
            let seen = action.clone();
            if self.off_thread(move |gate| Ok(gate.is_abandoned(&seen))).await? {
                break;
            }
            action = self.wait_until(key, left().min(PRESENCE_EVERY), &done).await?;
        }
        Ok(action)
    }

    /// Never returns: it is dropped when its own waiter wakes, and the next waiter takes over.
    async fn follow(&self) {
        let _turn = self.waiters.follower.lock().await;
        loop {
            let followed = self.waiters.subscriptions().followed.unwrap_or_default();
            self.store.changed(followed).await;
            let records = self.off_thread(move |gate| gate.records(followed, PAGE)).await;
            let Ok(records) = records else {
                self.waiters.subscriptions().wake_all();
                tokio::time::sleep(PAUSE_AFTER_ERROR).await;
                continue;
            };
            let mut subscriptions = self.waiters.subscriptions();
            for record in records {
                match record.action_key().and_then(|key| subscriptions.signals.get(key)) {
                    Some(signal) => signal.send_replace(()),
                    None if record.kind() == EventKind::PolicyUpdated => subscriptions.wake_all(),
                    None => {}
                }
                subscriptions.followed = Some(record.seq());
            }
        }
    }
}

impl Waiters {
    fn subscriptions(&self) -> MutexGuard<'_, Subscriptions> {
        self.subscriptions.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Subscriptions {
    /// False if following began at a later record, so that a signal for `seen`'s successor may never be sent. How far it
    /// has come since does not matter: a waiter listens before it looks.
    fn follows_from(&mut self, seen: u64) -> bool {
        if self.followed.is_none() {
            (self.followed, self.origin) = (Some(seen), seen);
        }
        self.origin <= seen
    }

    fn wake_all(&self) {
        self.signals.values().for_each(|signal| signal.send_replace(()));
    }
}

struct Listener {
    waiters: Arc<Waiters>,
    key: ActionKey,
    signal: watch::Receiver<()>,
}

impl Listener {
    fn new(waiters: Arc<Waiters>, key: ActionKey) -> Self {
        let signal = waiters.subscriptions().signals.entry(key.clone()).or_default().subscribe();
        Self { waiters, key, signal }
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        let mut subscriptions = self.waiters.subscriptions();
        // Swapped for a dead receiver under the lock, so that two leaving at once do not each count the other.
        self.signal = watch::channel(()).1;
        if subscriptions.signals.get(&self.key).is_some_and(|signal| signal.receiver_count() == 0) {
            subscriptions.signals.remove(&self.key);
        }
        if subscriptions.signals.is_empty() {
            subscriptions.followed = None;
        }
    }
}
