//! Waking those who wait for the log to move.

use std::{
    path::{Path, PathBuf},
    sync::{OnceLock, mpsc},
    thread,
    time::Duration,
};

use notify::{Config, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};
use tokio::sync::watch;

use super::{disk, stamp::Stamp};

/// For file systems that report nothing, such as network mounts.
const FALLBACK: Duration = Duration::from_secs(2);
const WITHOUT_WATCHER: Duration = Duration::from_millis(200);

/// What the store found when it last looked.
#[derive(Clone, Copy, Default)]
struct Sight {
    stamp: Stamp,
    records: u64,
    refused: bool,
}

#[derive(Default)]
pub(super) struct Changes {
    sight: watch::Sender<Sight>,
    /// Started by the first waiter. Its thread ends when this is dropped.
    watching: OnceLock<mpsc::Sender<()>>,
}

impl Changes {
    /// Notes the log's stamp, and its number of records unless it was refused.
    pub fn saw(&self, stamp: Stamp, records: Option<u64>) {
        self.sight.send_if_modified(|sight| {
            let now = Sight { stamp, records: records.unwrap_or(0), refused: records.is_none() };
            let before = std::mem::replace(sight, now);
            (before.records, before.refused) != (now.records, now.refused)
        });
    }

    pub async fn beyond(&self, seen: u64, log: &Path) {
        let mut sights = self.sight.subscribe();
        self.watching.get_or_init(|| start_watching(log, self.sight.clone()));
        let mut was_woken = false;
        loop {
            let sight = *sights.borrow_and_update();
            // A refusal counts only after a wake, so that a caller who goes on waiting after one does not spin.
            if sight.records > seen || (sight.refused && was_woken) || Stamp::at(log).unwrap_or_default() != sight.stamp
            {
                return;
            }
            was_woken = sights.changed().await.is_ok();
        }
    }
}

/// Wakes waiters, who then compare stamps, whenever the log or its folder changes and on a slow timer.
fn start_watching(log: &Path, sight: watch::Sender<Sight>) -> mpsc::Sender<()> {
    let wake = move || sight.send_modify(|_| {});
    let on_event = wake.clone();
    // Opening and reading are left out, or every look at the log would wake every waiter.
    let config = Config::default().with_event_kinds(EventKindMask::CORE);
    let mut watch = RecommendedWatcher::new(move |_| on_event(), config).and_then(|watcher| Watch::new(watcher, log));
    let (alive, dropped) = mpsc::channel();
    thread::spawn(move || {
        let period = if watch.is_ok() { FALLBACK } else { WITHOUT_WATCHER };
        while dropped.recv_timeout(period) == Err(mpsc::RecvTimeoutError::Timeout) {
            watch.iter_mut().for_each(Watch::follow_file);
            wake();
        }
    });
    alive
}

/// A watch on the folder sees the log made or replaced. With kqueue, only one on the file itself sees it grow.
struct Watch {
    watcher: RecommendedWatcher,
    log: PathBuf,
    file: Option<Stamp>,
}

impl Watch {
    fn new(mut watcher: RecommendedWatcher, log: &Path) -> notify::Result<Self> {
        watcher.watch(disk::folder_of(log), RecursiveMode::NonRecursive)?;
        let mut watch = Self { watcher, log: log.into(), file: None };
        watch.follow_file();
        Ok(watch)
    }

    /// Moves the watch to whichever file now has the log's name.
    fn follow_file(&mut self) {
        let now = Stamp::at(&self.log).unwrap_or_default();
        if self.file.is_some_and(|watched| watched.is_same_file(now)) {
            return;
        }
        if self.file.is_some() {
            let _ = self.watcher.unwatch(&self.log);
        }
        self.file = self.watcher.watch(&self.log, RecursiveMode::NonRecursive).ok().map(|()| now);
    }
}
