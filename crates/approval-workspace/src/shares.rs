//! Dividing what a server has among its agents, so that none can take all of it.

use std::{
    collections::HashMap,
    hash::Hash,
    sync::{Arc, Mutex, PoisonError, Weak},
    time::Duration,
};

use approval_core::Actor;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::{Instant, sleep},
};

/// How long an agent that was served without queueing makes the queues of others go slowly.
const QUIET_AGENT_TIME: Duration = Duration::from_secs(2);
/// A pause is this many times what a call takes, so that a slow machine or disk leaves the same share to others.
const CALLS_IN_A_PAUSE: u32 = 5;
const SHORTEST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);

/// A semaphore for each key, for as long as it is in use.
pub struct Shares<K>(Mutex<HashMap<K, Weak<Semaphore>>>);

impl<K> Default for Shares<K> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Clone + Eq + Hash> Shares<K> {
    pub fn of(&self, key: &K, size: usize) -> Arc<Semaphore> {
        let mut shares = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(share) = shares.get(key).and_then(Weak::upgrade) {
            return share;
        }
        if shares.len() == shares.capacity() {
            shares.retain(|_, share| share.strong_count() > 0);
        }
        let share = Arc::new(Semaphore::new(size));
        shares.insert(key.clone(), Arc::downgrade(&share));
        share
    }
}

/// An amount of which each key may hold a share. What is larger than a share, or than all, waits to have that alone.
pub struct Pool<K> {
    all: Arc<Semaphore>,
    shares: Shares<K>,
    total: u32,
    share: u32,
}

/// Dropping it gives it back.
pub type Part = Vec<OwnedSemaphorePermit>;

impl<K: Clone + Eq + Hash> Pool<K> {
    pub fn new(total: u32, share: u32) -> Self {
        Self { all: Arc::new(Semaphore::new(total as usize)), shares: Shares::default(), total, share }
    }

    pub async fn take(&self, key: &K, amount: usize) -> Part {
        let mut part = Part::new();
        for (semaphore, amount) in self.claims(key, amount) {
            part.extend(semaphore.acquire_many_owned(amount).await.ok());
        }
        part
    }

    pub fn try_take(&self, key: &K, amount: usize) -> Option<Part> {
        self.claims(key, amount).into_iter().map(|(from, amount)| from.try_acquire_many_owned(amount).ok()).collect()
    }

    /// The share comes first, so that only what fits it stands in the common queue.
    fn claims(&self, key: &K, amount: usize) -> Vec<(Arc<Semaphore>, u32)> {
        match u32::try_from(amount).unwrap_or(u32::MAX) {
            0 => Vec::new(),
            amount => vec![
                (self.shares.of(key, self.share as usize), amount.min(self.share)),
                (self.all.clone(), amount.min(self.total)),
            ],
        }
    }
}

/// Slows down an agent that has a queue of its own while another, which has none, is being served. All work meets at
/// the log's lock, so a share of the slots alone would not keep the other's calls quick.
#[derive(Default)]
pub struct Pace {
    /// The last two agents that were served without queueing, newest first.
    quiet: Mutex<Vec<(Actor, Instant)>>,
    /// A moving average.
    call_time: Mutex<Duration>,
}

impl Pace {
    /// Takes a place in the agent's `share`. If it had to queue, it may then hold the place idle for `pauses`.
    pub async fn take(&self, agent: &Actor, share: Arc<Semaphore>, pauses: u32) -> Option<OwnedSemaphorePermit> {
        if let Ok(place) = share.clone().try_acquire_owned() {
            self.note_quiet(agent, Instant::now());
            return Some(place);
        }
        let place = share.acquire_owned().await.ok();
        if self.must_pause(agent, Instant::now()) {
            sleep(self.pause() * pauses).await;
        }
        place
    }

    /// How long a call was worked on, without any wait for its action.
    pub fn note_call(&self, took: Duration) {
        let mut average = self.call_time.lock().unwrap_or_else(PoisonError::into_inner);
        *average = (*average * 7 + took) / 8;
    }

    fn pause(&self) -> Duration {
        let average = *self.call_time.lock().unwrap_or_else(PoisonError::into_inner);
        (average * CALLS_IN_A_PAUSE).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)
    }

    fn note_quiet(&self, agent: &Actor, now: Instant) {
        let mut quiet = self.quiet.lock().unwrap_or_else(PoisonError::into_inner);
        quiet.retain(|(other, _)| other != agent);
        quiet.truncate(1);
        quiet.insert(0, (agent.clone(), now));
    }

    fn must_pause(&self, agent: &Actor, now: Instant) -> bool {
        let quiet = self.quiet.lock().unwrap_or_else(PoisonError::into_inner);
        quiet.iter().any(|(other, at)| other != agent && now < *at + QUIET_AGENT_TIME)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_key_cannot_empty_a_pool_and_what_is_too_large_has_it_alone() {
        let pool = Pool::new(10, 5);
        let held = pool.try_take(&"a", 5).unwrap();
        assert!(pool.try_take(&"a", 1).is_none() && pool.try_take(&"a", 0).is_some());
        assert!(pool.try_take(&"b", 5).is_some() && pool.try_take(&"b", usize::MAX).is_none());
        drop(held);
        let _all = pool.try_take(&"b", usize::MAX).unwrap();
        assert!(pool.try_take(&"a", 1).is_none());
    }

    #[test]
    fn shares_that_nobody_holds_are_forgotten() {
        let shares = Shares::default();
        let held = shares.of(&0, 1).try_acquire_owned().unwrap();
        (1..10_000).for_each(|key| drop(shares.of(&key, 1)));
        assert!(shares.0.lock().unwrap().len() < 100);
        assert!(Arc::ptr_eq(held.semaphore(), &shares.of(&0, 1)));
    }

    #[test]
    fn a_queue_pauses_only_while_another_agent_is_about() {
        let (pace, now) = (Pace::default(), Instant::now());
        let [busy, quiet] = ["agent:busy", "agent:quiet"].map(|name| name.parse::<Actor>().unwrap());
        pace.note_quiet(&busy, now);
        assert!(!pace.must_pause(&busy, now));
        [&quiet, &busy, &busy].into_iter().for_each(|agent| pace.note_quiet(agent, now));
        assert!(pace.must_pause(&busy, now) && !pace.must_pause(&busy, now + QUIET_AGENT_TIME));
    }
}
