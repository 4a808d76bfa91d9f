//! When each open action next needs a look: at its deadline, or when it is worth another try.

use std::{
    collections::{BTreeSet, HashMap},
    time::Duration,
};

use approval_core::{Action, ActionKey, Code, Timestamp};
use tokio::time::Instant;

use super::Execution;

const SECOND: Duration = Duration::from_secs(1);
const MINUTE: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Agenda {
    alarms: BTreeSet<(Instant, ActionKey)>,
    entries: HashMap<ActionKey, Entry>,
}

#[derive(Default)]
struct Entry {
    /// The action's last record. The tries count from there.
    seq: u64,
    tries: u32,
    not_before: Option<Instant>,
    alarm: Option<Instant>,
}

impl Agenda {
    /// Notes where the action stands at the store's time `now`, and returns its execution if that is due.
    pub fn plan(&mut self, key: &ActionKey, action: Option<&Action>, now: Timestamp) -> Option<Execution> {
        let before = self.remove(key);
        let action = action.filter(|action| action.state.is_live())?;
        let entry =
            before.filter(|entry| entry.seq == action.seq).unwrap_or(Entry { seq: action.seq, ..Entry::default() });
        let not_before = entry.not_before.filter(|&at| at > Instant::now());
        let execution = Execution::of(action).filter(|_| not_before.is_none());
        let lapses = action.expires_at.and_then(|at| Instant::now().checked_add(at.since(now)));
        let alarm = lapses.into_iter().chain(not_before).min();
        if alarm.is_some() || execution.is_some() {
            self.insert(key.clone(), Entry { alarm, ..entry });
        }
        execution
    }

    /// Notes an execution's end, and looks at the action again since it may have moved meanwhile.
    pub fn tried(&mut self, key: ActionKey, obstacle: Option<Code>) {
        let (entry, now) = (self.remove(&key).unwrap_or_default(), Instant::now());
        let not_before = obstacle.map(|code| now + back_off(code, entry.tries));
        self.insert(key, Entry { tries: entry.tries.saturating_add(1), not_before, alarm: Some(now), ..entry });
    }

    pub fn retry_now(&mut self, key: ActionKey) {
        let entry = self.remove(&key).unwrap_or_default();
        self.insert(key, Entry { not_before: None, alarm: Some(Instant::now()), ..entry });
    }

    pub fn next(&self) -> Option<Instant> {
        self.alarms.first().map(|&(at, _)| at)
    }

    pub fn take_due(&mut self, limit: usize) -> Vec<ActionKey> {
        let now = Instant::now();
        let due = || self.alarms.first().is_some_and(|&(at, _)| at <= now).then(|| self.alarms.pop_first())?;
        std::iter::from_fn(due).take(limit).map(|(_, key)| key).collect()
    }

    fn insert(&mut self, key: ActionKey, entry: Entry) {
        self.alarms.extend(entry.alarm.map(|at| (at, key.clone())));
        self.entries.insert(key, entry);
    }

    fn remove(&mut self, key: &ActionKey) -> Option<Entry> {
        let entry = self.entries.remove(key)?;
        entry.alarm.map(|at| self.alarms.remove(&(at, key.clone())));
        Some(entry)
    }
}

fn back_off(obstacle: Code, earlier_tries: u32) -> Duration {
    // Each refusal by a budget is a record, and a budget recovers slowly.
    let (first, longest) =
        if obstacle == Code::BudgetExceeded { (5 * MINUTE, 20 * MINUTE) } else { (SECOND, 5 * MINUTE) };
    first.saturating_mul(2u32.saturating_pow(earlier_tries)).min(longest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pause_doubles_up_to_a_limit() {
        let pauses = [0, 1, 2, 9, u32::MAX].map(|tries| back_off(Code::CredentialUnavailable, tries).as_secs());
        assert_eq!(pauses, [1, 2, 4, 300, 300]);
    }
}
