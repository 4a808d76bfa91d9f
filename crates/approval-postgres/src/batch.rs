//! Group commit. Writers decide one at a time within one transaction; the last to join it commits for all.
//!
//! A writer may decide on records that are only staged, so it returns when they are durable and decides again if
//! they were lost.

use std::{
    io,
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
    sync::{Arc, MutexGuard, OnceLock, PoisonError, atomic::Ordering},
    thread,
    time::{Duration, Instant},
};

use approval_log::{Commit, EventKind, Head, Ledger, Record, StoreError};

use crate::{
    PostgresStore,
    commit_result::{self, CommitResult},
    failure::Failure,
    log_end::Access,
    session::{Moment, Session},
    view::View,
};

// Limits on one hold of the lock, so that other processes get their turn.
const MAX_HOLD: Duration = Duration::from_millis(20);
const MAX_BYTES: usize = 4 << 20;

const PAUSE_BEFORE_RETRY: Duration = Duration::from_millis(20);

pub(crate) struct State {
    pub session: Session,
    pub batch: Option<Batch>,
}

pub(crate) struct Batch {
    id: i64,
    /// Its head moves with each staged record.
    moment: Moment,
    last: Option<Record>,
    genesis: Option<Head>,
    writes: bool,
    starts: bool,
    broken: Option<Failure>,
    outcome: SharedOutcome,
}

type SharedOutcome = Arc<OnceLock<Outcome>>;

struct Outcome {
    result: CommitResult,
    /// Why the witness could not be told.
    unwitnessed: Option<String>,
}

impl PostgresStore {
    pub(crate) fn commit_in_batch(&self, decide: &mut dyn FnMut(&dyn Ledger) -> Commit) -> Result<(), StoreError> {
        let arrived = Instant::now();
        loop {
            let (staged, outcome) = self.join_batch(arrived, decide)?;
            let Outcome { result, unwitnessed } = outcome.wait();
            if matches!(result, CommitResult::Aborted(Failure::Lost(_))) && arrived.elapsed() < self.settings.patience {
                thread::sleep(PAUSE_BEFORE_RETRY);
                continue;
            }
            result.explained(&self.settings)?;
            // Only an effect has to wait for the witness: a revocation must not fail for want of one.
            return match (staged?, unwitnessed, &self.settings.witnesses) {
                (Staged::Start, Some(why), Some(path)) => {
                    Err(StoreError::WriteFailed { path: path.clone(), source: io::Error::other(why.clone()) })
                }
                _ => Ok(()),
            };
        }
    }

    fn join_batch(
        &self,
        arrived: Instant,
        decide: &mut dyn FnMut(&dyn Ledger) -> Commit,
    ) -> Result<(Result<Staged, StoreError>, SharedOutcome), StoreError> {
        self.arriving.fetch_add(1, Ordering::SeqCst);
        let mut state = self.lock_state();
        self.arriving.fetch_sub(1, Ordering::SeqCst);
        let mut batch = match state.batch.take() {
            Some(batch) => batch,
            None => Batch::begin(&mut state.session, arrived).map_err(|failure| self.settings.explain(failure))?,
        };
        // Others are waiting on this batch, so it must be finished even if `decide` panics.
        let staged = catch_unwind(AssertUnwindSafe(|| batch.stage(&mut state.session, decide)));
        let (outcome, link) = (Arc::clone(&batch.outcome), &state.session.link);
        let has_room = link.is_open() && link.pending.bytes < MAX_BYTES && batch.moment.taken.elapsed() < MAX_HOLD;
        if has_room && self.arriving.load(Ordering::SeqCst) > 0 {
            state.batch = Some(batch);
        } else {
            batch.finish(&mut state.session);
        }
        drop(state);
        Ok((staged.unwrap_or_else(|panic| resume_unwind(panic)), outcome))
    }

    /// The store's state with nothing staged, so that all it shows is durable.
    pub(crate) fn flushed(&self) -> MutexGuard<'_, State> {
        let mut state = self.lock_state();
        if let Some(batch) = state.batch.take() {
            batch.finish(&mut state.session);
        }
        state
    }

    /// Only a caller's closure can panic under the lock, and nothing is half changed while one runs.
    fn lock_state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

enum Staged {
    Start,
    Other,
}

impl Batch {
    fn begin(session: &mut Session, arrived: Instant) -> Result<Self, Failure> {
        Ok(Self {
            id: commit_result::batch_id()?,
            moment: session.retry(arrived, |session| session.begin(Access::Write))?,
            last: None,
            genesis: None,
            writes: false,
            starts: false,
            broken: None,
            outcome: Arc::default(),
        })
    }

    fn stage(
        &mut self,
        session: &mut Session,
        decide: &mut dyn FnMut(&dyn Ledger) -> Commit,
    ) -> Result<Staged, StoreError> {
        let view = View::new(session, self.moment, None);
        let commit = decide(&view);
        self.broken = view.broken.take();
        commit.check(self.moment.head)?;
        for record in &commit.records {
            self.genesis = self.genesis.or(Some(record.head()).filter(|head| head.seq == 1));
            (self.moment.head, self.last) = (Some(record.head()), Some(record.clone()));
            if let Some(Err(failure)) = session.verified.as_mut().map(|verified| verified.push(record)) {
                session.link.close();
                return Err(session.settings.explain(failure));
            }
        }
        let starts = commit.records.iter().any(|record| record.kind() == EventKind::Started);
        session.link.pending.add(self.id, commit);
        self.writes |= !session.link.pending.is_empty();
        self.starts |= starts;
        Ok(if starts { Staged::Start } else { Staged::Other })
    }

    fn finish(self, session: &mut Session) {
        let result = match self.broken {
            Some(failure) => CommitResult::Aborted(failure),
            None if self.writes || !session.link.is_open() => {
                let committed = session.link.commit();
                CommitResult::find_out(session, committed, self.id, self.last.as_ref().map(Record::seq))
            }
            None => CommitResult::Committed,
        };
        session.link.end();
        let mut unwitnessed = None;
        match (&result, self.last) {
            (CommitResult::Committed, Some(last)) => {
                (session.seen, session.first) = (Some(last), session.first.or(self.genesis));
                if self.genesis.is_some() && session.find_role().is_ok() {
                    session.claim();
                }
                unwitnessed = session.note(self.starts).err().map(|error| error.to_string());
            }
            (_, Some(_)) => session.forget_verified(),
            (_, None) => {}
        }
        self.outcome.get_or_init(|| Outcome { result, unwitnessed });
    }
}
