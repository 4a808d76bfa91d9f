//! Reading rows of the records table. A row becomes a record only by being hashed again.

use approval_log::{Head, Record, StoreError, parts};
use tokio_postgres::{Row, types::Type};

use crate::{
    failure::{Failure, corrupt, missing},
    link::Link,
};

/// The most lines that one query asks for.
pub(crate) const PAGE: usize = 512;

pub(crate) struct Line {
    pub seq: u64,
    pub text: String,
}

impl Line {
    pub fn new(seq: i64, text: &str) -> Self {
        Self { seq: seq.try_into().unwrap_or(0), text: text.into() }
    }

    /// From a row of a number and a line, which is null if an outer join found no record.
    pub fn from_row(row: &Row) -> Result<Self, Failure> {
        let (seq, text) = row.try_get(0).and_then(|seq| Ok((seq, row.try_get(1)?))).map_err(|_| Failure::garbled())?;
        Option::map(text, |text| Self::new(seq, text)).ok_or_else(|| missing(seq.unsigned_abs()))
    }

    pub fn record(&self) -> Result<Record, Failure> {
        let record =
            Record::from_line(self.text.as_bytes()).map_err(|flaw| StoreError::Corrupt { line: self.seq, flaw })?;
        if record.seq() == self.seq { Ok(record) } else { Err(misnumbered(self.seq)) }
    }
}

pub(crate) fn misnumbered(seq: u64) -> Failure {
    corrupt(seq, "seq-gap", "the row holds a record with another number")
}

pub(crate) fn follows(head: Option<Head>, record: &Record) -> Result<(), Failure> {
    let line = head.map_or(1, |head| head.seq + 1);
    Ok(parts::follows(head, record).map_err(|flaw| StoreError::Corrupt { line, flaw })?)
}

/// The first `limit` lines above `after` and up to `last`.
pub(crate) fn page(link: &mut Link, after: u64, last: u64, limit: usize) -> Result<Vec<Line>, Failure> {
    let sql = "SELECT seq, line FROM approval.records WHERE seq > $1 AND seq <= $2 ORDER BY seq LIMIT $3";
    link.query(sql, &[(&bigint(after), Type::INT8), (&bigint(last), Type::INT8), (&bigint(limit), Type::INT8)])?
        .iter()
        .map(Line::from_row)
        .collect()
}

/// The records with these numbers, in the same order.
pub(crate) fn records(link: &mut Link, seqs: &[u64]) -> Result<Vec<Record>, Failure> {
    let sql =
        "SELECT wanted, (SELECT line FROM approval.records WHERE seq = wanted) FROM unnest($1::bigint[]) AS wanted";
    let mut records = Vec::new();
    for seqs in seqs.chunks(PAGE) {
        for row in link.query(sql, &[(&seqs.iter().copied().map(bigint).collect::<Vec<_>>(), Type::INT8_ARRAY)])? {
            records.push(Line::from_row(&row)?.record()?);
        }
    }
    if records.iter().map(Record::seq).eq(seqs.iter().copied()) { Ok(records) } else { Err(Failure::garbled()) }
}

/// A number or a limit as the database takes it.
pub(crate) fn bigint(number: impl TryInto<i64>) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}
