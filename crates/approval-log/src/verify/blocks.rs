//! Cutting a stream into blocks of whole lines, and working on them on every core in bounded memory.

use std::{
    collections::VecDeque,
    io::{self, Read},
    num::NonZero,
    ops::ControlFlow,
    sync::{Mutex, mpsc},
    thread,
};

use crate::MAX_LINE_BYTES;

const BLOCK_BYTES: usize = 256 << 10;
const MAX_WORKERS: usize = 12;
/// Blocks waiting or being worked on, beyond one for each worker.
const READ_AHEAD: usize = 8;
/// Room for a byte-order mark and a carriage return.
const LONGEST_LINE: usize = MAX_LINE_BYTES + 4;
/// A crash can leave NULs in place of a whole batch of records, so an unfinished line may be longer than any record.
const LONGEST_TAIL: u64 = 64 << 20;

/// What follows the last block.
#[derive(Debug, PartialEq)]
pub(super) enum Remainder {
    /// The bytes after the last newline, usually none.
    Tail(Vec<u8>),
    /// The same, too long to be a record.
    LongTail,
    /// A line over the limit.
    LongLine,
}

pub(super) struct Blocks<'a> {
    reader: &'a mut dyn Read,
    carried: Vec<u8>,
    ended: bool,
}

impl<'a> Blocks<'a> {
    pub fn new(reader: &'a mut dyn Read) -> Self {
        Self { reader, carried: Vec::new(), ended: false }
    }

    /// Gives what `work` makes of each block to `accept`, in order, until that breaks or the lines run out.
    pub fn process<T: Send, B>(
        &mut self,
        work: impl Fn(&[u8], bool) -> T + Sync,
        mut accept: impl FnMut(T) -> ControlFlow<B>,
    ) -> io::Result<Option<B>> {
        let Some(first) = self.next(Vec::new())? else { return Ok(None) };
        match accept(work(&first, true)) {
            ControlFlow::Break(stop) => Ok(Some(stop)),
            ControlFlow::Continue(()) if self.ended => Ok(None),
            ControlFlow::Continue(()) => self.process_on_all_cores(|block| work(block, false), accept),
        }
    }

    fn process_on_all_cores<T: Send, B>(
        &mut self,
        work: impl Fn(&[u8]) -> T + Sync,
        mut accept: impl FnMut(T) -> ControlFlow<B>,
    ) -> io::Result<Option<B>> {
        let workers = thread::available_parallelism().map_or(1, NonZero::get).min(MAX_WORKERS);
        let (jobs, queue) = mpsc::channel::<(Vec<u8>, mpsc::SyncSender<_>)>();
        let queue = Mutex::new(queue);
        let worker = || {
            while let Some((block, done)) = queue.lock().ok().and_then(|queue| queue.recv().ok()) {
                let _ = done.send((work(&block), block));
            }
        };
        thread::scope(|scope| {
            // Dropped on every way out, which ends the workers.
            let jobs = jobs;
            for _ in 0..workers {
                thread::Builder::new().spawn_scoped(scope, worker)?;
            }
            let (mut pending, mut spare) = (VecDeque::new(), Vec::new());
            loop {
                while pending.len() < workers + READ_AHEAD
                    && let Some(block) = self.next(std::mem::take(&mut spare))?
                {
                    let (done, result) = mpsc::sync_channel(1);
                    let _ = jobs.send((block, done));
                    pending.push_back(result);
                }
                let Some(result) = pending.pop_front() else { return Ok(None) };
                let (made, block) = result.recv().map_err(io::Error::other)?;
                spare = block;
                if let ControlFlow::Break(stop) = accept(made) {
                    return Ok(Some(stop));
                }
            }
        })
    }

    /// Refills `block` with whole lines.
    fn next(&mut self, mut block: Vec<u8>) -> io::Result<Option<Vec<u8>>> {
        block.clear();
        block.append(&mut self.carried);
        while !self.ended && block.len() <= LONGEST_LINE {
            let searched = block.len();
            block.reserve_exact(BLOCK_BYTES);
            self.ended = (&mut self.reader).take(BLOCK_BYTES as u64).read_to_end(&mut block)? < BLOCK_BYTES;
            if let Some(newline) = memchr::memrchr(b'\n', &block[searched..]) {
                self.carried.extend(block.drain(searched + newline + 1..));
                return Ok(Some(block));
            }
        }
        self.carried = block;
        Ok(None)
    }

    /// Says why there are no more blocks.
    pub fn remainder(self) -> io::Result<Remainder> {
        if self.ended {
            return Ok(Remainder::Tail(self.carried));
        }
        let mut rest = io::BufReader::new(self.reader.take(LONGEST_TAIL));
        loop {
            let bytes = io::BufRead::fill_buf(&mut rest)?;
            match (bytes.len(), bytes.contains(&b'\n')) {
                (_, true) => return Ok(Remainder::LongLine),
                (0, _) if rest.get_ref().limit() == 0 => return Ok(Remainder::LongLine),
                (0, _) => return Ok(Remainder::LongTail),
                (read, _) => io::BufRead::consume(&mut rest, read),
            }
        }
    }
}
