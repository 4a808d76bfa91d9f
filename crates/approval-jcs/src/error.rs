use std::fmt;

use crate::MAX_DEPTH;

/// Why JSON was refused. The message names the cause, the fix and, for text, the line and column.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Details {
    cause: Cause,
    line_and_column: Option<(usize, usize)>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Cause {
    Empty,
    ByteOrderMark,
    Utf16,
    InvalidUtf8,
    Expected { expected: &'static str, found: Option<char> },
    TrailingComma,
    Comment,
    CodeFence,
    NotFinite,
    TrailingText,
    TooDeep,
    DuplicateKey(Excerpt),
    UnclosedString,
    ControlCharacter(u8),
    UnknownEscape,
    LoneSurrogate,
    MalformedNumber,
    NumberTooLarge,
    LossyInteger(Excerpt),
}

impl Error {
    /// An error in a value, which has no lines, or in a text as a whole.
    #[cold]
    pub(crate) fn new(cause: Cause) -> Self {
        Self(Box::new(Details { cause, line_and_column: None }))
    }

    /// An error in the text that follows `before`. Columns count characters, as editors do.
    #[cold]
    pub(crate) fn after(before: &[u8], cause: Cause) -> Self {
        let line = 1 + memchr::memchr_iter(b'\n', before).count();
        let line_start = memchr::memrchr(b'\n', before).map_or(0, |newline| newline + 1);
        let column = 1 + before[line_start..].iter().filter(|&&byte| byte & 0xC0 != 0x80).count();
        Self(Box::new(Details { cause, line_and_column: Some((line, column)) }))
    }
}

impl std::error::Error for Error {}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some((line, column)) = self.0.line_and_column {
            write!(f, "line {line}, column {column}: ")?;
        }
        self.0.cause.fmt(f)
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Empty => f.write_str("the text is empty; write a JSON value, such as {}"),
            Self::ByteOrderMark => f.write_str("the text starts with a byte-order mark; remove it"),
            Self::Utf16 => f.write_str("the text is UTF-16; save it as UTF-8"),
            Self::InvalidUtf8 => f.write_str("invalid UTF-8; save the text as UTF-8"),
            Self::Expected { expected, found: Some(found) } => write!(f, "expected {expected}, but found {found:?}"),
            Self::Expected { expected, found: None } => {
                write!(f, "expected {expected}, but the text ends; check that it is complete")
            }
            Self::TrailingComma => f.write_str("trailing comma; remove it"),
            Self::Comment => f.write_str("JSON has no comments; remove it"),
            Self::CodeFence => f.write_str("a Markdown code fence; keep only the JSON inside it"),
            Self::NotFinite => f.write_str("JSON has no NaN or Infinity; write a number, a string or null"),
            Self::TrailingText => f.write_str("more text follows the JSON value; remove it"),
            Self::TooDeep => write!(f, "nesting is deeper than the limit of {MAX_DEPTH} levels; flatten the value"),
            Self::DuplicateKey(Excerpt(key)) => write!(f, "duplicate key {key:?}; keep only one"),
            Self::UnclosedString => f.write_str("this string never ends; close it with a double quote"),
            Self::ControlCharacter(b'\n' | b'\r') => {
                f.write_str(r"line break inside a string; close the string, or write the break as \n")
            }
            Self::ControlCharacter(byte) => write!(f, r"control character inside a string; write it as \u{byte:04x}"),
            Self::UnknownEscape => {
                f.write_str(r"invalid escape; write a backslash as \\, or a character as \u and four hex digits")
            }
            Self::LoneSurrogate => {
                f.write_str("lone surrogate; write both halves of the pair, or the character itself")
            }
            Self::MalformedNumber => f.write_str("malformed number; write it like 12, -0.5 or 1e3, or quote it"),
            Self::NumberTooLarge => f.write_str("the number is too large for a double; write it as a string"),
            Self::LossyInteger(Excerpt(digits)) => {
                write!(f, "the integer {digits} would be rounded to another number; write it as a string")
            }
        }
    }
}

/// As much of the input as a message should quote.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Excerpt(String);

impl Excerpt {
    pub(crate) fn of(text: &str) -> Self {
        const MAX_CHARS: usize = 60;
        match text.char_indices().nth(MAX_CHARS) {
            Some((end, _)) => Self(format!("{}...", &text[..end])),
            None => Self(text.to_owned()),
        }
    }
}
