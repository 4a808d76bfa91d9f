//! What an execution found out that the log does not hold, kept for the agent that waits for it.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use approval_core::{ActionKey, Digest, Refusal, Value, json};
use approval_workspace::Progress;
use tokio::sync::watch;

const MAX_BYTES: usize = 32 << 20;
/// A generous guess at what a notice takes besides its text.
const OVERHEAD: usize = 2048;

pub struct Notice {
    /// The action's last record. Once there is another, the notice says nothing about it.
    pub seq: u64,
    pub detail: Value,
    pub problem: Option<Refusal>,
}

pub struct Notices {
    board: Mutex<Board>,
    /// Keys share bells, so that waiters need no bookkeeping and few wake for nothing.
    bells: [watch::Sender<()>; 256],
}

#[derive(Default)]
struct Board {
    running: HashSet<ActionKey>,
    /// Each with its place in `ages`.
    notices: HashMap<ActionKey, (u64, Arc<Notice>)>,
    /// Keys and sizes, oldest first.
    ages: BTreeMap<u64, (ActionKey, usize)>,
    posted: u64,
    bytes: usize,
}

/// An execution in progress. Its outcome can be in the log before its notice is here.
pub struct Running {
    notices: Arc<Notices>,
    keys: Vec<ActionKey>,
}

impl Notices {
    pub fn new() -> Self {
        Self { board: Mutex::default(), bells: std::array::from_fn(|_| watch::Sender::default()) }
    }

    /// `keys` are the action's own, and that of the proposal which it is an edit of.
    pub fn begin(self: &Arc<Self>, keys: Vec<ActionKey>) -> Running {
        self.board().running.extend(keys.iter().cloned());
        Running { notices: self.clone(), keys }
    }

    pub fn forget(&self, key: &ActionKey) {
        self.board().remove(key);
    }

    /// Resolves when `key` has a problem that is newer than `seen`, and returns the next `seen`.
    pub async fn problem(&self, key: &ActionKey, seen: u64) -> u64 {
        let newer = |&(age, ref notice): &(u64, Arc<Notice>)| (age > seen && notice.problem.is_some()).then_some(age);
        self.until(key, |board| board.notices.get(key).and_then(newer)).await
    }

    /// Adds what is known about the action as `progress` shows it.
    pub async fn explain(&self, progress: Progress) -> Progress {
        let key = &progress.action_key;
        let notice = |board: &Board| {
            let notice = board.notices.get(key).map(|(_, notice)| notice).filter(|notice| notice.seq == progress.seq);
            let is_coming = notice.is_none() && progress.has_outcome() && board.running.contains(key);
            (!is_coming).then(|| notice.cloned())
        };
        match self.until(key, notice).await {
            Some(notice) => Progress { detail: notice.detail.clone(), problem: notice.problem.clone(), ..progress },
            None => progress,
        }
    }

    async fn until<T>(&self, key: &ActionKey, look: impl Fn(&Board) -> Option<T>) -> T {
        let mut bell = self.bell(key).subscribe();
        loop {
            if let Some(found) = look(&self.board()) {
                return found;
            }
            let _ = bell.changed().await;
        }
    }

    fn bell(&self, key: &ActionKey) -> &watch::Sender<()> {
        &self.bells[usize::from(Digest::of(key.as_str()).as_bytes()[0])]
    }

    fn board(&self) -> MutexGuard<'_, Board> {
        self.board.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Running {
    pub fn end(self, notice: Notice) {
        let size = OVERHEAD + json!([notice.detail, notice.problem]).to_string().len();
        let (notice, mut board) = (Arc::new(notice), self.notices.board());
        self.keys.iter().for_each(|key| board.post(key, notice.clone(), size));
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        for key in &self.keys {
            self.notices.board().running.remove(key);
            self.notices.bell(key).send_replace(());
        }
    }
}

impl Board {
    fn post(&mut self, key: &ActionKey, notice: Arc<Notice>, size: usize) {
        self.remove(key);
        (self.posted, self.bytes) = (self.posted + 1, self.bytes + size);
        self.notices.insert(key.clone(), (self.posted, notice));
        self.ages.insert(self.posted, (key.clone(), size));
        while self.bytes > MAX_BYTES
            && let Some((oldest, _)) = self.ages.values().next().cloned()
        {
            self.remove(&oldest);
        }
    }

    fn remove(&mut self, key: &ActionKey) {
        let removed = self.notices.remove(key).and_then(|(age, _)| self.ages.remove(&age));
        self.bytes -= removed.map_or(0, |(_, size)| size);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_notices_give_way() {
        let notices = Arc::new(Notices::new());
        let key = |n: usize| n.to_string().parse::<ActionKey>().unwrap();
        let post =
            |n| notices.begin(vec![key(n)]).end(Notice { seq: 1, detail: json!("x".repeat(4 << 20)), problem: None });
        // Posting again replaces, and makes it the newest.
        [0, 1, 2, 3, 0, 4, 5, 6, 7, 8].into_iter().for_each(post);
        let board = notices.board();
        let kept: Vec<_> = (0..9).filter(|&n| board.notices.contains_key(&key(n))).collect();
        assert_eq!(kept, [0, 3, 4, 5, 6, 7, 8]);
        assert!(board.bytes <= MAX_BYTES && board.running.is_empty());
    }
}
