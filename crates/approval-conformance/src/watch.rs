//! Runs one check on a thread and a runtime of its own, which are left behind if the adapter never returns.
//!
//! The caller's `setup` may borrow, so it cannot go with them. It stays with the watcher, which makes each case.

use std::{
    any::Any,
    path::PathBuf,
    sync::mpsc::{self, RecvTimeoutError},
    thread,
    time::Duration,
};

use tokio::{runtime, sync::oneshot, time::timeout};

use crate::{
    Case, SetupError,
    checks::{self, Finding, Stop},
    fields::leaves,
    rig::Bench,
};

/// For a call that the far side answers at once.
const CALL_LIMIT: Duration = Duration::from_secs(15);
const SETUP_LIMIT: Duration = Duration::from_secs(60);
/// For a cancelled check to drop its case, which ends a plug-in's process.
const CANCEL_LIMIT: Duration = Duration::from_secs(1);

enum Message {
    Case(oneshot::Sender<Finding<Case>>),
    Limit(Duration, Stop),
    Done(Finding),
}

/// A check's line to its watcher.
#[derive(Clone)]
pub struct Watcher(mpsc::Sender<Message>);

impl Watcher {
    pub async fn case(&self) -> Finding<Case> {
        let (reply, case) = oneshot::channel();
        let _ = self.0.send(Message::Case(reply));
        case.await?
    }

    /// Starts the wait for a hang afresh.
    pub fn allow_a_call(&self) {
        self.allow(CALL_LIMIT, hang(CALL_LIMIT));
    }

    /// Ends the check with `late` unless it is heard from again within `limit`.
    pub fn allow(&self, limit: Duration, late: Stop) {
        let _ = self.0.send(Message::Limit(limit, late));
    }
}

pub struct Watched {
    pub finding: Finding,
    pub waiver: Option<String>,
    pub lacks_far_side: bool,
}

pub fn hang(limit: Duration) -> Stop {
    Stop::Fatal(format!(
        "the adapter hangs: a call did not return in {limit:?}, so the run ends here. Give its requests a time limit, \
         shorten its retries for this case, and check that the case's credentials lead to the far side"
    ))
}

pub fn check(
    name: &'static str,
    printed: Option<PathBuf>,
    setup: &(impl AsyncFn() -> Result<Case, SetupError> + Sync),
) -> Watched {
    let (mut waiver, mut lacks_far_side) = (None, false);
    let note = |case: &Case| (waiver, lacks_far_side) = (case.waivers.get(name).cloned(), case.far_side.is_none());
    // The caller's own thread may be inside a runtime, where none can block.
    let finding = thread::scope(|scope| {
        let watcher = thread::Builder::new().spawn_scoped(scope, || watch(name, printed, setup, note));
        watcher?.join().unwrap_or_else(|panic| Err(Stop::Fatal(panicked(&*panic))))
    });
    Watched { finding, waiver, lacks_far_side }
}

fn watch(
    name: &'static str,
    printed: Option<PathBuf>,
    setup: &impl AsyncFn() -> Result<Case, SetupError>,
    mut note: impl FnMut(&Case),
) -> Finding {
    let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
    let handle = runtime.handle().clone();
    let ((sender, messages), (cancel, cancelled)) = (mpsc::channel(), oneshot::channel::<()>());
    let check = thread::Builder::new().name(name.into()).spawn(move || {
        let bench = Bench::new(Watcher(sender.clone()), printed);
        let finding = runtime.block_on(async {
            tokio::select! {
                finding = checks::by_name(name, &bench) => bench.verify_chains().and(finding),
                _ = cancelled => Ok(()),
            }
        });
        runtime.shutdown_background();
        let _ = sender.send(Message::Done(finding));
    })?;
    let (mut limit, mut late) = (CALL_LIMIT, hang(CALL_LIMIT));
    loop {
        (limit, late) = match messages.recv_timeout(limit) {
            Ok(Message::Case(reply)) => {
                let case = handle.block_on(made(setup));
                let _ = reply.send(case.inspect(&mut note));
                (CALL_LIMIT, hang(CALL_LIMIT))
            }
            Ok(Message::Limit(limit, late)) => (limit, late),
            Ok(Message::Done(finding)) => return finding,
            Err(RecvTimeoutError::Disconnected) => {
                return check.join().map_err(|panic| Stop::Failed(panicked(&*panic))).and(Err(late));
            }
            Err(RecvTimeoutError::Timeout) => {
                drop(cancel);
                let _ = messages.recv_timeout(CANCEL_LIMIT);
                return Err(late);
            }
        };
    }
}

async fn made(setup: &impl AsyncFn() -> Result<Case, SetupError>) -> Finding<Case> {
    let case = timeout(SETUP_LIMIT, setup()).await.unwrap_or_else(|late| Err(late.into()));
    let case = case.and_then(|case| Ok(checks::check_waivers(&case.waivers).map(|()| case)?));
    let case = case.and_then(|case| {
        let is_value = |pointer: &&String| leaves(&case.payload).iter().any(|(found, _)| found == *pointer);
        match case.fixed.iter().find(|pointer| !is_value(pointer)) {
            Some(pointer) => {
                Err(format!("it fixes {pointer:?}, which is no JSON pointer to a value in the payload").into())
            }
            None => Ok(case),
        }
    });
    case.map_err(|error| Stop::Fatal(format!("the case could not be set up: {error}")))
}

fn panicked(panic: &(dyn Any + Send)) -> String {
    let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
    format!("the case, its far side or the adapter panicked: {}", text.unwrap_or("no message"))
}
