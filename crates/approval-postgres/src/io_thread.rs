//! Blocking on the async driver from any thread, including one that is running somebody else's Tokio runtime.

use std::{
    io,
    pin::pin,
    sync::Arc,
    task::{Context, Poll, Wake, Waker},
    thread::{self, Thread},
    time::{Duration, Instant},
};

use tokio::{runtime, sync::oneshot};

/// A thread that watches the store's sockets and timers, until this is dropped.
pub(crate) struct IoThread {
    pub handle: runtime::Handle,
    _stop: oneshot::Sender<()>,
}

impl IoThread {
    pub fn start() -> io::Result<Self> {
        let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
        let (handle, (stop, stopped)) = (runtime.handle().clone(), oneshot::channel());
        thread::Builder::new().name("approval-postgres".into()).spawn(move || runtime.block_on(stopped))?;
        Ok(Self { handle, _stop: stop })
    }
}

/// Polls `future` on this thread for up to `limit`, and at least once.
pub(crate) fn block_on<T>(limit: Duration, future: impl Future<Output = T>) -> Option<T> {
    let (began, waker) = (Instant::now(), Waker::from(Arc::new(Unpark(thread::current()))));
    // Inside a task, Tokio would otherwise stop the future once the task's budget is spent, and wait for it to yield.
    let mut future = pin!(tokio::task::coop::unconstrained(future));
    loop {
        if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return Some(output);
        }
        thread::park_timeout(limit.checked_sub(began.elapsed())?);
    }
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}
