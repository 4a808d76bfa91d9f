//! One pass along a chain. Verification and the building of a catalog are both this walk.

use std::{
    io::{self, Read},
    ops::ControlFlow,
};

use super::blocks::{Blocks, Remainder};
use crate::{
    Flaw, Head,
    canonical::{Checked, Link},
    catalog::Place,
    frame,
};

const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";

/// The end of the verified part of a log.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Position {
    pub offset: u64,
    pub head: Option<Head>,
}

impl Position {
    pub fn records(self) -> u64 {
        self.head.map_or(0, |head| head.seq)
    }
}

/// What follows the verified part.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Ending {
    Clean,
    /// An unfinished line. It is `whole` if it is the next record and lacks only its newline.
    Torn {
        whole: Option<Head>,
    },
    Corrupt(Flaw),
}

/// A checked line, whose offsets count from the start of its block.
struct Line<T> {
    link: Link,
    start: usize,
    len: usize,
    end: usize,
    extracted: T,
}

/// Reads on from `at`, and moves it past each record that continues the chain.
///
/// `extract` runs on any core. `accept` gets what it made in order, and `progress` the offset reached.
pub(crate) fn walk<T: Send>(
    reader: &mut dyn Read,
    at: &mut Position,
    extract: impl Fn(&Checked<'_>) -> Result<T, Flaw> + Sync,
    mut accept: impl FnMut(&Link, Place, T),
    mut progress: impl FnMut(u64),
) -> io::Result<Ending> {
    let from_start = at.offset == 0;
    let mut blocks = Blocks::new(reader);
    let check = |block: &[u8], first| check_lines(block, first && from_start, &extract);
    let flaw = blocks.process(check, |(lines, flaw)| {
        let base = at.offset;
        for Line { link, start, len, end, extracted } in lines {
            if let Err(flaw) = frame::follows(at.head, link.head.seq, link.prev) {
                return ControlFlow::Break(flaw);
            }
            accept(&link, Place { offset: base + start as u64, len: len as u64, hash: link.head.hash }, extracted);
            *at = Position { offset: base + end as u64, head: Some(link.head) };
        }
        progress(at.offset);
        flaw.map_or(ControlFlow::Continue(()), ControlFlow::Break)
    })?;
    Ok(match flaw {
        Some(flaw) => Ending::Corrupt(flaw),
        None => ending(blocks.remainder()?, at),
    })
}

fn check_lines<T>(
    block: &[u8],
    starts_file: bool,
    extract: impl Fn(&Checked<'_>) -> Result<T, Flaw>,
) -> (Vec<Line<T>>, Option<Flaw>) {
    let mut lines = Vec::with_capacity(block.len() / 400);
    let mut start = if starts_file && block.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK.len() } else { 0 };
    for newline in memchr::memchr_iter(b'\n', block) {
        let line = without_return(&block[start..newline]);
        match Checked::new(line).and_then(|checked| Ok((checked.link(), extract(&checked)?))) {
            Ok((link, extracted)) => lines.push(Line { link, start, len: line.len(), end: newline + 1, extracted }),
            Err(flaw) => return (lines, Some(flaw)),
        }
        start = newline + 1;
    }
    (lines, None)
}

fn ending(remainder: Remainder, at: &mut Position) -> Ending {
    let tail = match &remainder {
        Remainder::LongLine => return Ending::Corrupt(frame::too_long()),
        Remainder::LongTail => return Ending::Torn { whole: None },
        Remainder::Tail(tail) if at.offset == 0 && tail.starts_with(BYTE_ORDER_MARK) => {
            at.offset = BYTE_ORDER_MARK.len() as u64;
            &tail[BYTE_ORDER_MARK.len()..]
        }
        Remainder::Tail(tail) => tail,
    };
    if tail.is_empty() {
        return Ending::Clean;
    }
    let link = Checked::new(without_return(tail)).ok().map(|checked| checked.link());
    let next = link.filter(|link| frame::follows(at.head, link.head.seq, link.prev).is_ok());
    Ending::Torn { whole: next.map(|link| link.head) }
}

fn without_return(line: &[u8]) -> &[u8] {
    line.strip_suffix(b"\r").unwrap_or(line)
}
