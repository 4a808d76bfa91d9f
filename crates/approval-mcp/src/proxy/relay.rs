//! Passes lines both ways, and keeps the books on which request each answer belongs to.

use std::{
    collections::{HashMap, hash_map::Entry},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use approval_core::{Code, JsonSize, Refusal, exposure::Origin};
use approval_workspace::shares::Pool;
use tokio::{
    sync::{mpsc, oneshot, watch},
    task::JoinSet,
};

use super::{Proxy, call::Gated, untrusted};
use crate::{
    lines::{Line, Outlet},
    message::{Envelope, INTERNAL_ERROR, INVALID_REQUEST, Id, rpc_error, tool_error},
    screen::{Call, Incoming, screen},
};

const MAX_CALLS_AT_ONCE: usize = 256;
/// For the large calls that wait: about two of 16 MiB.
const CALLS_MEMORY: u32 = 192 << 20;

pub struct Relay {
    pub proxy: Proxy,
    pub client: Outlet,
    pub server: Outlet,
    pub phase: watch::Sender<Phase>,
    books: Mutex<Books>,
    memory: Pool<()>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    Open,
    ClientLeft,
    ServerGone,
}

#[derive(Default)]
pub struct Books {
    /// The client's requests that have no answer yet, by [`Id::key`].
    pub open: HashMap<String, Request>,
    /// Set once an untrusted tool is called, since its result may come later, as a task's.
    pub task_origin: Option<Origin>,
}

pub enum Request {
    Passed {
        id: Id,
        about_task: bool,
    },
    Call {
        /// Takes the client's notice of cancellation.
        cancel: watch::Sender<Option<Vec<u8>>>,
        /// Present while the server has the call.
        answer: Option<oneshot::Sender<Line>>,
    },
    /// A call that the server has and the client gave up. Its id stays taken, or a late result could pass unreported
    /// as the answer to something else.
    Abandoned,
}

impl Relay {
    pub fn new(proxy: Proxy, client: Outlet, server: Outlet) -> Self {
        Self {
            proxy,
            client,
            server,
            phase: watch::Sender::new(Phase::Open),
            books: Mutex::default(),
            memory: Pool::new(CALLS_MEMORY, CALLS_MEMORY),
        }
    }

    pub fn books(&self) -> MutexGuard<'_, Books> {
        self.books.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub async fn pump_client(self: &Arc<Self>, mut lines: mpsc::Receiver<Line>, calls: &mut JoinSet<()>) {
        while let Some(line) = lines.recv().await {
            while calls.try_join_next().is_some() {}
            let onward = screen(&line).and_then(|incoming| match incoming {
                Incoming::Call(id, call) => self.gate(id, call, JsonSize::of(&line.bytes), calls).map(|()| None),
                Incoming::Request(id, method) => {
                    let request = Request::Passed { id: id.clone(), about_task: method.starts_with("tasks/") };
                    self.reserve(&id, request).map(|()| Some(line.bytes))
                }
                Incoming::Cancellation(id) => Ok(self.cancel(&id, line.bytes)),
                Incoming::Other => Ok(Some(line.bytes)),
            });
            match onward {
                Ok(Some(line)) => _ = self.server.send(line).await,
                Ok(None) => {}
                Err(answer) => _ = self.client.send(answer).await,
            }
        }
    }

    fn gate(self: &Arc<Self>, id: Id, call: Call, size: JsonSize, calls: &mut JoinSet<()>) -> Result<(), String> {
        if calls.len() >= MAX_CALLS_AT_ONCE {
            let message = format!("the limit of {MAX_CALLS_AT_ONCE} calls at once is reached; wait for one to end");
            return Err(tool_error(&id, &Refusal::new(Code::QueueFull, message)));
        }
        let Some(memory) = self.memory.try_take(&(), size.memory_to_reserve()) else {
            let message = "the limit of 192 MiB of memory for large calls at once is reached; wait for one to end";
            return Err(tool_error(&id, &Refusal::new(Code::QueueFull, message)));
        };
        let (cancel, cancelled) = watch::channel(None);
        self.reserve(&id, Request::Call { cancel, answer: None })?;
        let gated = Gated::run(self.clone(), id, call, cancelled);
        calls.spawn(async move {
            gated.await;
            drop(memory);
        });
        Ok(())
    }

    fn reserve(&self, id: &Id, request: Request) -> Result<(), String> {
        match self.books().open.entry(id.key()) {
            Entry::Vacant(free) => _ = free.insert(request),
            Entry::Occupied(_) => {
                let message =
                    format!("the id {} belongs to a request that has no answer yet; use a new one", id.value());
                // With that id, this would be taken for the answer to the first request.
                return Err(rpc_error(None, INVALID_REQUEST, &message));
            }
        }
        Ok(())
    }

    /// A call passes on its own cancellation, which must not overtake it. Any other is returned.
    fn cancel(&self, id: &Id, notice: Vec<u8>) -> Option<Vec<u8>> {
        let books = self.books();
        let Some(Request::Call { cancel, .. }) = books.open.get(&id.key()) else { return Some(notice) };
        cancel.send_replace(Some(notice));
        None
    }

    pub async fn pump_server(&self, mut lines: mpsc::Receiver<Line>) {
        while let Some(mut line) = lines.recv().await {
            if str::from_utf8(&line.bytes).is_err() {
                line.bytes = String::from_utf8_lossy(&line.bytes).into_owned().into();
            }
            let envelope = Envelope::read(&line);
            let (answers, method) = (envelope.id().filter(|_| envelope.method.is_none()), envelope.method());
            let onward = match (answers, envelope.fault) {
                (Some(id), fault) => self.answer(&id, line, fault).await,
                (None, Some(fault)) => self.leave_out(&fault),
                (None, None) if method.is_some_and(|method| method.starts_with("notifications/tasks")) => {
                    self.report_task(line).await.map_or_else(|refusal| self.leave_out(&refusal.message), Some)
                }
                (None, None) => Some(line.bytes),
            };
            if let Some(line) = onward {
                self.client.send(line).await;
            }
        }
    }

    /// What the client gets now for the server's answer to `id`.
    async fn answer(&self, id: &Id, line: Line, fault: Option<String>) -> Option<Vec<u8>> {
        let request = match self.books().open.entry(id.key()) {
            Entry::Occupied(mut open) => match open.get_mut() {
                Request::Call { answer, .. } => {
                    let _ = answer.take()?.send(line);
                    return None;
                }
                _ => open.remove(),
            },
            Entry::Vacant(_) => return self.leave_out("it answers no open request"),
        };
        let Request::Passed { id, about_task } = request else { return None };
        let failed = |why: String| rpc_error(Some(&id), INTERNAL_ERROR, &why).into_bytes();
        Some(match fault {
            Some(fault) => failed(format!("the server's answer cannot be read: {fault}")),
            None if about_task => self.report_task(line).await.unwrap_or_else(|refusal| failed(refusal.message)),
            None => line.bytes,
        })
    }

    async fn report_task(&self, line: Line) -> Result<Vec<u8>, Refusal> {
        let origin = self.books().task_origin.clone();
        untrusted::report(&*self.proxy.gateway, origin, line).await
    }

    fn leave_out(&self, why: &str) -> Option<Vec<u8>> {
        (self.proxy.warn)(&format!("left out a line from the MCP server: {why}"));
        None
    }

    /// Answers for a server that has gone. Calls answer for themselves, once their outcome is recorded.
    pub async fn abandon_requests(&self) {
        let open = std::mem::take(&mut self.books().open);
        let passed = |request| if let Request::Passed { id, .. } = request { Some(id) } else { None };
        for id in open.into_values().filter_map(passed).collect::<Vec<_>>() {
            self.client.send(rpc_error(Some(&id), INTERNAL_ERROR, "the server ended before it answered")).await;
        }
    }
}
