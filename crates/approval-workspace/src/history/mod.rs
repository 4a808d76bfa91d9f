//! The one search of past actions, for the web inbox and the command line.
//!
//! An index only says where a match may be. Every row is then read from the log and tested against the filter.

mod export;
mod filter;
mod index;
mod index_file;
mod row;
mod sketch;
mod text;
mod word;

use std::{sync::Arc, vec};

use approval_core::{Digest, Gate, PastAction, Refusal, policy::Policy};
pub use export::{Export, Format};
pub use filter::Filter;
use index::Index;
pub use row::Row;
pub use text::{clipped, target};

use crate::Workspace;

/// How many records are read in one hold of the store.
const SPAN: u64 = 128;

/// Cloning it is cheap, and clones share the index.
#[derive(Clone)]
pub struct History {
    gate: Gate,
    index: Arc<Index>,
}

/// Where a page begins, by the positions of its neighbours' rows.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cursor {
    Newest,
    Before(u64),
    After(u64),
}

pub struct Page {
    /// Newest first.
    pub rows: Vec<Row>,
    /// What [`Cursor::After`] takes for the newer page, if there is one.
    pub newer: Option<u64>,
    /// What [`Cursor::Before`] takes for the older page, if there is one.
    pub older: Option<u64>,
    /// Whether the text could not be looked for in some actions, since their payloads are not stored.
    pub lacks_payloads: bool,
}

impl Workspace {
    /// For a command. The index outlasts it, outside the workspace.
    pub fn history(&self) -> History {
        History { gate: self.gate.clone(), index: Arc::new(Index::kept(&self.host.state, &self.paths.log)) }
    }

    /// For a server, which trusts no file that another process can open. The index ends with it.
    pub fn private_history(&self, gate: &Gate) -> History {
        History { gate: gate.clone(), index: Arc::new(Index::unnamed(&self.host.state)) }
    }

    /// Deletes old payloads, and what the index keeps of them, even if it fails part-way.
    pub fn prune(&self) -> Result<Vec<Digest>, Refusal> {
        let pruned = self.gate.prune();
        self.history().forget_pruned().and(pruned)
    }
}

impl History {
    /// Up to `size` rows.
    pub fn page(&self, filter: &Filter, cursor: Cursor, size: usize) -> Result<Page, Refusal> {
        let mut search = self.search(filter, cursor)?;
        let mut rows = search.by_ref().take(size.saturating_add(1)).collect::<Result<Vec<_>, _>>()?;
        let has_more = rows.len() > size;
        rows.truncate(size);
        let (has_newer, has_older) = match cursor {
            Cursor::Newest => (false, has_more),
            Cursor::Before(_) => (true, has_more),
            Cursor::After(_) if !has_more => return self.page(filter, Cursor::Newest, size),
            Cursor::After(_) => {
                rows.reverse();
                (true, true)
            }
        };
        let newest = match (rows.first(), cursor) {
            (None, Cursor::Before(position)) => Some(position.saturating_sub(1)),
            (first, _) => first.map(|row| row.past.position),
        };
        let older = rows.last().filter(|_| has_older).map(|row| row.past.position);
        Ok(Page { rows, newer: newest.filter(|_| has_newer), older, lacks_payloads: search.lacks_payloads })
    }

    /// Every row, newest first. `prose` makes one line of a subject or a summary, for a spreadsheet.
    pub fn export(&self, filter: &Filter, format: Format, prose: fn(&str) -> String) -> Result<Export, Refusal> {
        Ok(Export::new(self.search(filter, Cursor::Newest)?, format, prose))
    }

    /// Brings the index up to date, if there is one, so that it keeps nothing of a payload that was pruned.
    pub fn forget_pruned(&self) -> Result<(), Refusal> {
        self.index.update(&self.gate)
    }

    /// Deletes the index. The next search builds it again.
    pub fn discard_index(&self) -> Result<(), Refusal> {
        self.index.discard()
    }

    fn search(&self, filter: &Filter, cursor: Cursor) -> Result<Search, Refusal> {
        let indexed = if filter.is_empty() { None } else { self.index.candidates(&self.gate, filter)? };
        let standing = self.gate.standing()?;
        let head = indexed.as_ref().map_or(standing.head.map_or(0, |head| head.seq), |found| found.head);
        let (after, last) = match cursor {
            Cursor::Newest => (0, head),
            Cursor::Before(position) => (0, position.saturating_sub(1).min(head)),
            Cursor::After(position) => (position, head),
        };
        let lacks_payloads = indexed.as_ref().is_some_and(|found| found.lacks_payloads);
        let spans: Box<dyn DoubleEndedIterator<Item = Span> + Send> = match indexed {
            Some(found) => {
                let within = found.positions.into_iter().filter(move |&position| after < position && position <= last);
                Box::new(within.map(|position| (position - 1, 1)))
            }
            None => Box::new(spans(after, last)),
        };
        Ok(Search {
            gate: self.gate.clone(),
            policy: standing.last_attested,
            filter: filter.clone(),
            head,
            is_oldest_first: matches!(cursor, Cursor::After(_)),
            spans,
            unread: Vec::new().into_iter(),
            lacks_payloads,
        })
    }
}

/// The number of a record, and how many to read after it.
type Span = (u64, usize);

fn spans(after: u64, last: u64) -> impl DoubleEndedIterator<Item = Span> {
    let starts = (0..last.saturating_sub(after).div_ceil(SPAN)).map(move |number| after + number * SPAN);
    starts.map(move |start| (start, SPAN.min(last - start) as usize))
}

/// The matching rows, read as they are asked for. It holds one payload at a time, and no lock between rows.
struct Search {
    gate: Gate,
    policy: Option<Arc<Policy>>,
    filter: Filter,
    head: u64,
    is_oldest_first: bool,
    spans: Box<dyn DoubleEndedIterator<Item = Span> + Send>,
    unread: vec::IntoIter<PastAction>,
    lacks_payloads: bool,
}

impl Iterator for Search {
    type Item = Result<Row, Refusal>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_row().transpose()
    }
}

impl Search {
    fn next_row(&mut self) -> Result<Option<Row>, Refusal> {
        while let Some(past) = self.next_action()? {
            if !self.filter.admits(&past) {
                continue;
            }
            let content = self.gate.content(self.policy.as_deref(), &past.action)?;
            let words = &self.filter.words;
            self.lacks_payloads |= content.is_none() && !words.is_empty();
            if text::has_all(content.as_ref(), words) {
                return Ok(Some(Row::new(past, content, words)));
            }
            if text::ids(&past).any(|id| id == *words) {
                return Ok(Some(Row { matched: Some("its id".into()), ..Row::new(past, content, &[]) }));
            }
        }
        Ok(None)
    }

    fn next_action(&mut self) -> Result<Option<PastAction>, Refusal> {
        while self.unread.len() == 0 {
            let span = if self.is_oldest_first { self.spans.next() } else { self.spans.next_back() };
            let Some((after, count)) = span else { return Ok(None) };
            self.unread = self.gate.past_actions(after, count, self.head)?.into_iter();
        }
        Ok(if self.is_oldest_first { self.unread.next() } else { self.unread.next_back() })
    }
}
