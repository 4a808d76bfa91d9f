//! The round trip that every call starts with: the lock if it writes, the time, the head and what is new.

use std::time::Instant;

use approval_log::Timestamp;
use tokio_postgres::SimpleQueryRow;

use crate::{failure::Failure, lines::Line, link::Link, schema};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Access {
    /// A transaction for each statement: enough for reading records, which never change.
    Records,
    /// A snapshot, in which the lookup tables stand still.
    Snapshot,
    Write,
}

pub(crate) struct LogEnd {
    pub now: Timestamp,
    pub taken: Instant,
    pub last: Option<Line>,
    pub page: Vec<Line>,
}

impl LogEnd {
    /// The page is up to `limit` lines from the number `from`.
    pub fn read(link: &mut Link, access: Access, from: u64, limit: usize) -> Result<Self, Failure> {
        let log_end = format!(
            "SELECT 'time', floor(date_part('epoch', clock_timestamp()) * 1000)::bigint, version::text
                 FROM approval.version
             UNION ALL (SELECT 'last', seq, line FROM approval.records ORDER BY seq DESC LIMIT 1)
             UNION ALL (SELECT 'page', seq, line FROM approval.records WHERE seq >= {from} ORDER BY seq LIMIT {limit})"
        );
        let rows = match access {
            Access::Records => link.run(&log_end),
            Access::Snapshot => link.begin(access, &log_end),
            Access::Write => link.begin(access, &format!("{}; {log_end}", schema::LOCK)),
        }?;
        let (taken, mut now, mut last, mut page) = (Instant::now(), None, None, Vec::new());
        // The rows of the settings and the lock have one column.
        for (tag, number, text) in rows.iter().filter_map(fields) {
            match tag {
                // Asked each time, since a newer release may migrate the tables while this one runs.
                "time" => now = Some(schema::known_version(text).map(|_| Timestamp::from_millis(number))?),
                "last" => last = Some(Line::new(number, text)),
                _ => page.push(Line::new(number, text)),
            }
        }
        Ok(Self { now: now.ok_or_else(Failure::garbled)?, taken, last, page })
    }
}

fn fields(row: &SimpleQueryRow) -> Option<(&str, i64, &str)> {
    Some((row.try_get(0).ok()??, row.try_get(1).ok()??.parse().ok()?, row.try_get(2).ok()??))
}
