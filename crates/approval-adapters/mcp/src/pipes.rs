//! The stdio transport: a pinned program that is kept running.

use std::{
    collections::{BTreeMap, HashMap},
    io::{self, Read},
    os::unix::process::CommandExt,
    process::Stdio,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::Duration,
};

use approval_core::{Failure, Secret, Value, json, plugin::PinnedProgram};
use serde::Deserialize;
use tokio::{sync::oneshot, time::sleep};

use crate::{
    ServerProcess,
    lines::{self, Line, Outlet},
    locked,
    reply::{MAX_REPLY_BYTES, Reply, not_sent, reply_in, unreadable},
    to_wire,
};

const KEPT_STDERR_BYTES: usize = 64 << 10;
/// A child of the server may keep its output open after it has gone.
const FOR_LAST_LINES: Duration = Duration::from_millis(500);

pub struct Pipes {
    process: Arc<ServerProcess>,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    /// `None` once either side has closed.
    input: Mutex<Option<Outlet>>,
    awaited: Mutex<HashMap<u64, oneshot::Sender<Result<Reply, Failure>>>>,
    has_new_tools: AtomicBool,
    stderr: Arc<Mutex<Vec<u8>>>,
}

impl Pipes {
    pub fn start(program: &PinnedProgram, words: &[String], env: &BTreeMap<String, Secret>) -> io::Result<Self> {
        let (name, arguments) = words.split_first().ok_or(io::ErrorKind::NotFound)?;
        let mut child = program.spawn(|command| {
            // An interpreter finds its libraries by its own name.
            command.arg0(name).args(arguments).envs(env.iter().map(|(name, value)| (name, value.expose())));
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
            Ok(())
        })?;
        let stderr = child.stderr.take();
        let (process, input, output) = ServerProcess::new(child)?;
        let shared = Arc::new(Shared { input: Mutex::new(Some(Outlet::new(input))), ..Shared::default() });
        let pipes = Self { process: process.into(), shared: shared.clone() };
        let (mut stderr, kept) = (stderr.ok_or(io::ErrorKind::BrokenPipe)?, shared.stderr.clone());
        thread::Builder::new().spawn(move || {
            let mut block = [0; 4096];
            while let Ok(read @ 1..) = stderr.read(&mut block) {
                let mut kept = locked(&kept);
                let room = KEPT_STDERR_BYTES - kept.len();
                kept.extend(&block[..read.min(room)]);
            }
        })?;
        thread::Builder::new().spawn(move || {
            lines::each(output, |line| shared.take(line));
            locked(&shared.input).take();
            locked(&shared.awaited).clear();
        })?;
        Ok(pipes)
    }

    pub async fn request(&self, id: u64, message: &Value) -> Result<Reply, Failure> {
        let (sender, reply) = oneshot::channel();
        locked(&self.shared.awaited).insert(id, sender);
        let _cancels = Awaiting(&self.shared, id);
        self.send(message).await?;
        let gone = || Err(Failure::unknown("mcp-server-gone", "the server ended before it answered"));
        tokio::select! {
            biased;
            reply = reply => reply.unwrap_or_else(|_| gone()),
            () = async { self.process.exited().await; sleep(FOR_LAST_LINES).await } => gone(),
        }
    }

    pub async fn send(&self, message: &Value) -> Result<(), Failure> {
        let line = to_wire(message).map_err(|error| not_sent(&error.to_string()))?;
        let input = locked(&self.shared.input).clone().filter(|_| !self.process.has_exited());
        match input {
            Some(input) if input.send(line).await => Ok(()),
            _ => Err(not_sent("the server has ended")),
        }
    }

    pub fn is_open(&self) -> bool {
        locked(&self.shared.input).is_some() && !self.process.has_exited()
    }

    pub fn is_busy(&self) -> bool {
        !locked(&self.shared.awaited).is_empty()
    }

    /// Set when the server says that its tools have changed.
    pub fn has_new_tools(&self) -> &AtomicBool {
        &self.shared.has_new_tools
    }

    /// The start of what it printed, in whole lines, so that no secret is cut and then missed by redaction.
    pub fn stderr(&self) -> String {
        let kept = locked(&self.shared.stderr);
        let whole = kept.iter().rposition(|&byte| byte == b'\n').unwrap_or(0);
        String::from_utf8_lossy(&kept[..whole]).into()
    }

    /// It blocks until the server has gone.
    pub fn end(&self) {
        locked(&self.shared.input).take();
        self.process.end();
    }
}

impl Drop for Pipes {
    fn drop(&mut self) {
        locked(&self.shared.input).take();
        let process = self.process.clone();
        let _ = thread::Builder::new().spawn(move || process.end());
    }
}

impl Shared {
    /// Returns whether to read on. What is no message is passed over, since servers print their logs there.
    fn take(&self, line: Line) -> bool {
        #[derive(Deserialize)]
        struct Outside {
            id: Option<Value>,
            method: Option<String>,
        }
        let text = String::from_utf8_lossy(&line.bytes);
        let Ok(Outside { id, method }) = serde_json::from_str(&text) else { return !line.cut };
        match (id, method.as_deref()) {
            (Some(id), None) => {
                let reply = match serde_json::from_str(&text) {
                    _ if text.len() > MAX_REPLY_BYTES => Err(unreadable("it is over the limit of 16 MiB")),
                    Ok(message) => reply_in(message).ok_or_else(|| unreadable("it has no result and no error")),
                    Err(error) => Err(unreadable(error)),
                };
                id.as_u64().and_then(|id| locked(&self.awaited).remove(&id)).map(|sender| sender.send(reply));
            }
            (Some(id), Some("ping")) => self.offer(&json!({"jsonrpc": "2.0", "id": id, "result": {}})),
            (Some(id), Some(_)) => {
                let error = json!({"code": -32601, "message": "this client only calls tools"});
                self.offer(&json!({"jsonrpc": "2.0", "id": id, "error": error}));
            }
            (None, Some("notifications/tools/list_changed")) => self.has_new_tools.store(true, Ordering::Relaxed),
            (None, _) => {}
        }
        true
    }

    fn offer(&self, message: &Value) {
        locked(&self.input).iter().for_each(|input| input.offer(message.to_string()));
    }
}

/// Tells the server of a request that nobody waits for any more.
struct Awaiting<'a>(&'a Shared, u64);

impl Drop for Awaiting<'_> {
    fn drop(&mut self) {
        if locked(&self.0.awaited).remove(&self.1).is_some() {
            self.0.offer(
                &json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": self.1}}),
            );
        }
    }
}
