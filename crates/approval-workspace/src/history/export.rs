//! A whole result as a file, a piece at a time.

use std::str::FromStr;

use approval_core::{Code, Refusal, Value, visible};

use super::{Row, Search, filter::one_of};

const PIECE_BYTES: usize = 64 << 10;

/// The members of [`Row::json`] that a CSV file has.
const COLUMNS: [&str; 22] = [
    "time",
    "action_key",
    "class",
    "agent",
    "adapter",
    "target",
    "subject",
    "cost_usd",
    "claimed_cost_usd",
    "state",
    "decision",
    "decider",
    "decided_ts",
    "verdict",
    "reviewer",
    "summary",
    "provider_ref",
    "payload_hash",
    "edited_from",
    "replaced_by",
    "retried_as",
    "voters",
];
/// The times, amounts and hashes, whose spelling is the gate's.
const FIGURES: [&str; 5] = ["time", "cost_usd", "claimed_cost_usd", "decided_ts", "payload_hash"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Csv,
    Json,
}

impl FromStr for Format {
    type Err = Refusal;

    fn from_str(text: &str) -> Result<Self, Refusal> {
        Ok(if one_of("export", text, &["csv", "json"])? == "csv" { Self::Csv } else { Self::Json })
    }
}

/// The pieces join up to the file, and each ends with a line.
pub struct Export {
    search: Search,
    format: Format,
    prose: fn(&str) -> String,
    has_begun: bool,
    has_rows: bool,
    has_ended: bool,
}

impl Iterator for Export {
    type Item = Result<String, Refusal>;

    fn next(&mut self) -> Option<Self::Item> {
        (!self.has_ended).then(|| self.piece().inspect_err(|_| self.has_ended = true))
    }
}

impl Export {
    pub(super) fn new(search: Search, format: Format, prose: fn(&str) -> String) -> Self {
        Self { search, format, prose, has_begun: false, has_rows: false, has_ended: false }
    }

    /// See [`Page::lacks_payloads`](super::Page::lacks_payloads). It is final after the last piece.
    pub fn lacks_payloads(&self) -> bool {
        self.search.lacks_payloads
    }

    fn piece(&mut self) -> Result<String, Refusal> {
        let mut piece = match (std::mem::replace(&mut self.has_begun, true), self.format) {
            (true, _) => String::new(),
            (false, Format::Csv) => csv_line(COLUMNS.map(Into::into))?,
            (false, Format::Json) => "{\"actions\":[\n".into(),
        };
        while piece.len() < PIECE_BYTES && !self.has_ended {
            let row = self.search.next().transpose()?;
            piece += &match (&row, self.format) {
                (Some(row), Format::Csv) => csv_line(cells(row, self.prose))?,
                (Some(row), Format::Json) => format!("{}{}\n", if self.has_rows { "," } else { "" }, row.json()),
                (None, Format::Csv) => String::new(),
                (None, Format::Json) => format!("],\"lacks_payloads\":{},\"ok\":true}}\n", self.lacks_payloads()),
            };
            (self.has_rows, self.has_ended) = (true, row.is_none());
        }
        Ok(piece)
    }
}

fn cells(row: &Row, prose: fn(&str) -> String) -> [String; COLUMNS.len()] {
    let members = row.json();
    COLUMNS.map(|name| match &members[name] {
        Value::Null => String::new(),
        Value::String(figure) if FIGURES.contains(&name) => figure.clone(),
        Value::String(text) if matches!(name, "subject" | "summary") => as_text(&prose(text)),
        Value::String(text) => as_text(&visible(text)),
        number => number.to_string(),
    })
}

/// A spreadsheet may take a cell that starts with anything but a letter for a formula, a number or a date. One that
/// is set to split at semicolons starts a cell after each.
fn as_text(text: &str) -> String {
    let guarded = |part: &str| match part.chars().next() {
        Some(first) if !first.is_alphabetic() => format!("'{part}"),
        _ => part.into(),
    };
    text.split(';').map(guarded).collect::<Vec<_>>().join(";")
}

fn csv_line(cells: [String; COLUMNS.len()]) -> Result<String, Refusal> {
    let mut bytes = Vec::new();
    let written = csv::Writer::from_writer(&mut bytes).write_record(cells);
    written.map_err(|error| Refusal::new(Code::Internal, format!("cannot write a row: {error}")))?;
    Ok(String::from_utf8_lossy(&bytes).into())
}
