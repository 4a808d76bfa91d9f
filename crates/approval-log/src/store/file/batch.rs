//! Group commit. Writers decide one at a time and share a session; the last to join it syncs for all.
//!
//! A writer may decide on records that are only staged, so it returns when they are durable and fails if they do.

use std::{
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
    sync::{Arc, MutexGuard, OnceLock, PoisonError, atomic::Ordering},
};

use super::{
    FileStore,
    cache::LogCache,
    session::{Paused, Session},
    view::View,
};
use crate::{Commit, Ledger, StoreError};

// Limits on one hold of the lock, so that other processes get their turn.
const MAX_WRITERS: usize = 256;
const MAX_BYTES: u64 = 4 << 20;

#[derive(Default)]
pub(super) struct State {
    pub known: LogCache,
    batch: Option<Batch>,
    pub paused: Option<Paused>,
}

struct Batch {
    session: Session,
    writers: usize,
    outcome: Arc<OnceLock<Result<(), StoreError>>>,
}

impl FileStore {
    pub(super) fn commit_in_batch(&self, decide: &mut dyn FnMut(&dyn Ledger) -> Commit) -> Result<(), StoreError> {
        self.arriving.fetch_add(1, Ordering::SeqCst);
        let mut state = self.lock_state();
        self.arriving.fetch_sub(1, Ordering::SeqCst);
        let mut batch = match state.batch.take() {
            Some(batch) => batch,
            None => Batch { session: self.begin_writing(&mut state.known)?, writers: 0, outcome: Arc::default() },
        };

        // Others are waiting on this batch, so it must be finished even if `decide` panics.
        let staged = catch_unwind(AssertUnwindSafe(|| {
            let commit = decide(&View::new(&self.settings, &batch.session, &mut state.known));
            batch.session.stage(&self.settings, &mut state.known, &commit).map(|()| commit.pruned)
        }));
        // Deleting waits for no later writer, which might store the same payload again.
        let pruned = staged.as_ref().ok().and_then(|staged| staged.as_deref().ok()).unwrap_or_default();
        batch.writers += 1;
        let outcome = Arc::clone(&batch.outcome);
        let has_room = batch.writers < MAX_WRITERS && batch.session.staged_bytes() < MAX_BYTES;
        let mut deleted = Ok(());
        if has_room && pruned.is_empty() && self.arriving.load(Ordering::SeqCst) > 0 {
            state.batch = Some(batch);
        } else {
            if self.finish(&batch, &mut state.known) {
                deleted = pruned.iter().try_for_each(|hash| self.settings.payloads.delete(hash));
            }
            drop(batch);
        }
        drop(state);

        staged.unwrap_or_else(|panic| resume_unwind(panic))?;
        outcome.wait().as_ref().map_err(StoreError::duplicate)?;
        deleted
    }

    /// The store's state with nothing staged, so that all it shows is durable.
    pub(super) fn settled(&self) -> MutexGuard<'_, State> {
        let mut state = self.lock_state();
        if let Some(batch) = state.batch.take() {
            self.finish(&batch, &mut state.known);
        }
        state
    }

    /// Returns whether the batch is durable.
    fn finish(&self, batch: &Batch, known: &mut LogCache) -> bool {
        let finished = batch.session.finish(&self.settings, known);
        let announced = finished.map(|mark| self.changes.saw(mark.stamp, Some(mark.end.records())));
        batch.outcome.get_or_init(|| announced).is_ok()
    }

    /// Only a caller's closure can panic under the lock, and nothing is half changed while one runs.
    fn lock_state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
