//! Health and readiness. One thread of their own looks, since the server's may all be waiting for a store that is down.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
        mpsc,
    },
    thread,
    time::{Duration, Instant},
};

use approval_core::{Code, Refusal, json, visible};
use approval_workspace::{PinnedVault, Workspace};
use axum::{
    Router,
    http::{StatusCode, header},
    response::IntoResponse,
    routing::get,
};
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};

use crate::wire::{Done, HEALTH, READY, Refused};

const ANSWER_TIME: Duration = Duration::from_millis(900);
/// How long a look may last before the store counts as down. Files are slow only while somebody else has their lock.
const DATABASE_PATIENCE: Duration = Duration::from_millis(750);
const FILES_PATIENCE: Duration = Duration::from_secs(10);
/// Anybody may ask, so those who ask together share a look.
const PAUSE_BETWEEN_LOOKS: Duration = Duration::from_millis(20);
const WATCH_EVERY: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct Probes {
    wanted: mpsc::SyncSender<()>,
    looks: watch::Receiver<Looks>,
    patience: Duration,
    /// What it means if a look takes longer.
    silence: Refusal,
    is_stopping: Arc<AtomicBool>,
}

/// An error if the log or the vault cannot be read, and else what stops the gate all the same.
type Condition = Result<Option<Refusal>, Refusal>;

struct Looks {
    /// When the last finished one began, and what it found.
    last: (Instant, Condition),
    running_since: Option<Instant>,
}

impl Probes {
    /// The thread ends with the last clone.
    pub fn start(workspace: Workspace, vault: Arc<PinnedVault>) -> Result<Self, Refusal> {
        let (patience, code) = match workspace.database {
            Some(_) => (DATABASE_PATIENCE, Code::StoreUnreachable),
            None => (FILES_PATIENCE, Code::LogUnreadable),
        };
        let look = move || workspace.stoppage().and_then(|stoppage| vault.read(|_| stoppage));
        let (wanted, wishes) = mpsc::sync_channel(1);
        let (found, looks) = watch::channel(Looks { last: (Instant::now(), Ok(None)), running_since: None });
        let looking = thread::Builder::new().spawn(move || {
            for () in wishes {
                let began = Instant::now();
                found.send_modify(|looks| looks.running_since = Some(began));
                found.send_replace(Looks { last: (began, look()), running_since: None });
                thread::sleep(PAUSE_BETWEEN_LOOKS);
            }
        });
        looking.map_err(|error| Refusal::new(Code::Io, format!("cannot start: {error}")))?;
        let silence = Refusal::new(code, "the log's store does not answer");
        Ok(Self { wanted, looks, patience, silence, is_stopping: Arc::default() })
    }

    pub fn routes<S: Clone + Send + Sync + 'static>(&self) -> Router<S> {
        let (health, ready) = (self.clone(), self.clone());
        Router::new()
            .route(HEALTH, get(move || async move { answer(health.condition().await.err()) }))
            .route(READY, get(move || async move { answer(ready.stoppage().await) }))
    }

    /// Why no proposal could be taken now, if so.
    pub async fn stoppage(&self) -> Option<Refusal> {
        if self.is_stopping.load(Ordering::Relaxed) {
            return Some(Refusal::new(Code::ServerUnreachable, "the server is stopping"));
        }
        self.condition().await.unwrap_or_else(Some)
    }

    pub fn begin_stopping(&self) {
        self.is_stopping.store(true, Ordering::Relaxed);
    }

    /// Logs each change, though nobody asks. Never returns.
    pub async fn watch(&self) {
        let mut before = None;
        loop {
            let now = self.stoppage().await;
            match &now {
                Some(why) if before != Some(why.code) => {
                    tracing::warn!(code = %why.code, "the gate has stopped: {}", visible(&why.message))
                }
                None if before.is_some() => tracing::info!("the gate is ready again"),
                _ => {}
            }
            before = now.map(|why| why.code);
            sleep(WATCH_EVERY).await;
        }
    }

    /// What a look that begins after this call finds or, if that takes too long, the last one did.
    async fn condition(&self) -> Condition {
        let (asked, mut looks) = (Instant::now(), self.looks.clone());
        let is_overdue = |looks: &Looks| looks.running_since.is_some_and(|began| began.elapsed() > self.patience);
        if let Err(mpsc::TrySendError::Disconnected(())) = self.wanted.try_send(()) {
            return Err(Refusal::new(Code::Internal, "the server can no longer look at its log"));
        }
        let is_known = |looks: &Looks| looks.last.0 >= asked || is_overdue(looks);
        let _ = timeout(ANSWER_TIME, looks.wait_for(is_known)).await.is_ok();
        let looks = looks.borrow();
        if is_overdue(&looks) { Err(self.silence.clone()) } else { looks.last.1.clone() }
    }
}

/// Anybody may ask, so the answer names no file.
fn answer(trouble: Option<Refusal>) -> impl IntoResponse {
    let (status, body) = match trouble {
        None => (StatusCode::OK, json!(Done { ok: true })),
        Some(Refusal { code, .. }) => {
            (StatusCode::SERVICE_UNAVAILABLE, json!(Refused { ok: false, error: Refusal::new(code, code.meaning()) }))
        }
    };
    (status, [(header::CONTENT_TYPE, "application/json"), (header::CACHE_CONTROL, "no-store")], format!("{body}\n"))
}
