//! Streams of lines. Each has a thread, because a runtime cannot shut down while it is blocked on stdin.

use std::{
    io::{BufRead, BufReader, Read, Write},
    thread,
};

use tokio::sync::mpsc;

/// Well above the largest payload, so that a call that is too large is still read to its id and answered.
const MAX_LINE_BYTES: u64 = 64 << 20;
pub const TOO_LONG: &str = "the message is over the limit of 64 MiB";
const LINES_IN_HAND: usize = 4;

pub struct Line {
    /// Without its ending.
    pub bytes: Vec<u8>,
    /// Whether it was over the limit, so that `bytes` is only its start.
    pub cut: bool,
}

/// The lines of `stream` that are not blank, until it ends or fails.
pub fn read(stream: impl Read + Send + 'static) -> mpsc::Receiver<Line> {
    let (sender, receiver) = mpsc::channel(1);
    thread::spawn(move || each(stream, |line| sender.blocking_send(line).is_ok()));
    receiver
}

/// Gives `take` each of them, for as long as it returns true.
pub(crate) fn each(stream: impl Read, mut take: impl FnMut(Line) -> bool) {
    let mut stream = BufReader::new(stream);
    loop {
        let mut bytes = Vec::new();
        let Ok(1..) = stream.by_ref().take(MAX_LINE_BYTES + 1).read_until(b'\n', &mut bytes) else { return };
        bytes.pop_if(|last| *last == b'\n');
        let cut = bytes.len() as u64 > MAX_LINE_BYTES;
        bytes.pop_if(|last| *last == b'\r');
        if bytes.starts_with("\u{feff}".as_bytes()) {
            bytes.drain(..3);
        }
        bytes.shrink_to_fit();
        let blank = !cut && bytes.trim_ascii().is_empty();
        if !blank && !take(Line { bytes, cut }) || cut && stream.skip_until(b'\n').is_err() {
            return;
        }
    }
}

/// Writes whole lines, from any number of tasks.
#[derive(Clone)]
pub struct Outlet(mpsc::Sender<Option<Vec<u8>>>);

impl Outlet {
    pub fn new(mut stream: impl Write + Send + 'static) -> Self {
        let (sender, mut receiver) = mpsc::channel::<Option<Vec<u8>>>(LINES_IN_HAND);
        thread::spawn(move || {
            while let Some(Some(mut line)) = receiver.blocking_recv() {
                // In JSON a bare CR is only white space, but some readers end a line there and would find a
                // message inside this one.
                line.iter_mut().filter(|byte| **byte == b'\r').for_each(|byte| *byte = b' ');
                line.push(b'\n');
                if stream.write_all(&line).and_then(|()| stream.flush()).is_err() {
                    return;
                }
            }
        });
        Self(sender)
    }

    /// False if the line certainly was not written. If the future is dropped, it was not either.
    pub async fn send(&self, line: impl Into<Vec<u8>>) -> bool {
        self.0.send(Some(line.into())).await.is_ok()
    }

    /// For a line that may as well be lost if the reader is behind.
    pub(crate) fn offer(&self, line: impl Into<Vec<u8>>) {
        let _ = self.0.try_send(Some(line.into()));
    }

    /// Writes what was sent so far, and closes the stream.
    pub async fn close(&self) {
        let _ = self.0.send(None).await;
        self.0.closed().await;
    }
}
