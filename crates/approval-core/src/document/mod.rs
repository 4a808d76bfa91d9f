//! What the policy and task files share: YAML inside Markdown, read so that every fault has a line and a key.

mod field;
mod yaml;

use std::{borrow::Cow, fmt};

pub(crate) use field::{Field, Table, is_id, nearest, suggest};
pub(crate) use yaml::Node;

pub(crate) const MAX_BYTES: usize = 1 << 20;

pub(crate) type Result<T> = std::result::Result<T, Fault>;

/// Something wrong with a file, and how to put it right.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Fault {
    pub code: &'static str,
    pub line: Option<usize>,
    pub message: String,
}

impl Fault {
    pub fn new(code: &'static str, line: impl Into<Option<usize>>, message: impl Into<String>) -> Self {
        Self { code, line: line.into(), message: message.into() }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            Some(line) => write!(f, "line {line}: {}", self.message),
            None => f.write_str(&self.message),
        }
    }
}

/// The exact text of a file.
pub(crate) fn decode(bytes: &[u8]) -> Result<&str> {
    if bytes.len() > MAX_BYTES {
        return Err(Fault::new("too-large", None, "the file is over the limit of 1 MiB; move its prose elsewhere"));
    }
    str::from_utf8(bytes).map_err(|error| {
        let line = bytes[..error.valid_up_to()].split(|&byte| byte == b'\n').count();
        Fault::new("not-utf8", line, "the text is not UTF-8; save the file as UTF-8")
    })
}

/// The text without its byte-order mark and with LF line ends, so that all parsers count the same lines.
pub(crate) fn normalize(text: &str) -> Cow<'_, str> {
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n").into() } else { text.into() }
}

/// A file's text made short and safe to print.
pub(crate) fn quote(text: &str) -> String {
    match text.char_indices().nth(80) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}
