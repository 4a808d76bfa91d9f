//! The JSON grammar, shared by the reader that builds a value and the one that rewrites text.

use std::borrow::Cow;
use std::ops::Range;

use crate::MAX_DEPTH;
use crate::error::{Cause, Error};
use crate::number::Literal;
use crate::string;

pub(crate) const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";

/// A position in text that is known to be UTF-8.
pub(crate) struct Reader<'a> {
    text: &'a str,
    pub(crate) at: usize,
}

impl<'a> Reader<'a> {
    pub(crate) fn new(bytes: &'a [u8]) -> Result<Self, Error> {
        if bytes.starts_with(BYTE_ORDER_MARK) {
            return Err(Error::after(&[], Cause::ByteOrderMark));
        }
        if bytes.iter().all(|&byte| is_space(byte)) {
            return Err(Error::new(Cause::Empty));
        }
        match str::from_utf8(bytes) {
            Ok(text) => Ok(Self { text, at: 0 }),
            Err(error) => Err(Error::after(&bytes[..error.valid_up_to()], Cause::InvalidUtf8)),
        }
    }

    pub(crate) fn finish(mut self) -> Result<(), Error> {
        self.skip_space();
        match self.peek() {
            None => Ok(()),
            Some(_) => Err(self.error_at(self.at, Cause::TrailingText)),
        }
    }

    #[inline]
    pub(crate) fn peek(&self) -> Option<u8> {
        self.text.as_bytes().get(self.at).copied()
    }

    #[inline]
    pub(crate) fn skip_space(&mut self) {
        let rest = &self.text.as_bytes()[self.at..];
        self.at += rest.iter().take_while(|&&byte| is_space(byte)).count();
    }

    #[inline]
    pub(crate) fn eat(&mut self, byte: u8) -> bool {
        let found = self.peek() == Some(byte);
        self.at += usize::from(found);
        found
    }

    /// Steps into an array or object that `depth` others enclose.
    #[inline]
    pub(crate) fn open(&mut self, depth: usize) -> Result<(), Error> {
        if depth >= MAX_DEPTH {
            return Err(self.error_at(self.at, Cause::TooDeep));
        }
        self.at += 1;
        Ok(())
    }

    /// Reads what follows an element or member, and says whether another one comes.
    #[inline]
    pub(crate) fn comma_or(&mut self, close: u8) -> Result<bool, Error> {
        if self.eat(b',') {
            Ok(true)
        } else if self.eat(close) {
            Ok(false)
        } else {
            Err(self.expected(if close == b'}' { "',' or '}'" } else { "',' or ']'" }))
        }
    }

    #[inline]
    pub(crate) fn colon(&mut self) -> Result<(), Error> {
        if self.eat(b':') { Ok(()) } else { Err(self.expected("':' after the key")) }
    }

    /// Reads `null`, `true` or `false`; nothing else is left for a value to be.
    #[inline]
    pub(crate) fn keyword(&mut self) -> Result<Option<bool>, Error> {
        let (length, value) = match self.text.as_bytes()[self.at..] {
            [b'n', b'u', b'l', b'l', ..] => (4, None),
            [b't', b'r', b'u', b'e', ..] => (4, Some(true)),
            [b'f', b'a', b'l', b's', b'e', ..] => (5, Some(false)),
            _ => return Err(self.expected("a value (text goes in double quotes)")),
        };
        self.at += length;
        Ok(value)
    }

    /// Reads a number and passes it to `convert`, whose refusal gets the number's position.
    #[inline]
    pub(crate) fn number<T>(&mut self, convert: impl FnOnce(Literal<'a>) -> Result<T, Cause>) -> Result<T, Error> {
        let start = self.at;
        let literal = Literal::read(&self.text.as_bytes()[start..]).map_err(|cause| self.error_at(start, cause))?;
        self.at += literal.text.len();
        convert(literal).map_err(|cause| self.error_at(start, cause))
    }

    #[inline]
    pub(crate) fn key(&mut self) -> Result<Cow<'a, str>, Error> {
        if self.peek() == Some(b'"') { self.string() } else { Err(self.expected("a key in double quotes")) }
    }

    #[inline]
    pub(crate) fn string(&mut self) -> Result<Cow<'a, str>, Error> {
        let quote = self.at;
        let mut escaped = false;
        self.skip_string(|_, _| escaped = true)?;
        if escaped {
            self.unescape(quote).map(Cow::Owned)
        } else {
            Ok(Cow::Borrowed(&self.text[quote + 1..self.at - 1]))
        }
    }

    /// Reads the string just skipped once more. Knowing its length means one allocation, so a caller that wipes the
    /// result leaves no copy of a secret behind.
    fn unescape(&mut self, quote: usize) -> Result<String, Error> {
        let text = self.text;
        let mut decoded = String::with_capacity(self.at - quote);
        let mut plain_from = quote + 1;
        self.at = quote;
        self.skip_string(|escape, character| {
            decoded.push_str(&text[plain_from..escape.start]);
            decoded.push(character);
            plain_from = escape.end;
        })?;
        decoded.push_str(&text[plain_from..self.at - 1]);
        Ok(decoded)
    }

    /// Checks the string whose opening quote is next, reporting where each escape is and what it stands for.
    #[inline]
    pub(crate) fn skip_string(&mut self, mut on_escape: impl FnMut(Range<usize>, char)) -> Result<(), Error> {
        let bytes = self.text.as_bytes();
        let mut at = self.at + 1;
        loop {
            at += string::plain_len(&bytes[at..]);
            match bytes.get(at) {
                Some(b'"') => break,
                Some(b'\\') => {
                    let (character, length) =
                        string::read_escape(&bytes[at..]).map_err(|why| self.error_at(at, why))?;
                    on_escape(at..at + length, character);
                    at += length;
                }
                Some(&control) => return Err(self.error_at(at, Cause::ControlCharacter(control))),
                None => return Err(self.error_at(self.at, Cause::UnclosedString)),
            }
        }
        self.at = at + 1;
        Ok(())
    }

    #[cold]
    fn expected(&self, expected: &'static str) -> Error {
        let (before, rest) = self.text.split_at(self.at);
        let found = rest.chars().next();
        match (before.trim_ascii_end().strip_suffix(','), found) {
            (Some(before_comma), Some(']' | '}')) => self.error_at(before_comma.len(), Cause::TrailingComma),
            _ if rest.starts_with("//") || rest.starts_with("/*") => self.error_at(self.at, Cause::Comment),
            _ if rest.starts_with("```") => self.error_at(self.at, Cause::CodeFence),
            _ if rest.starts_with("NaN") || rest.starts_with("Infinity") => self.error_at(self.at, Cause::NotFinite),
            _ => self.error_at(self.at, Cause::Expected { expected, found }),
        }
    }

    #[cold]
    pub(crate) fn error_at(&self, offset: usize, cause: Cause) -> Error {
        Error::after(&self.text.as_bytes()[..offset], cause)
    }
}

#[inline]
pub(crate) fn is_space(byte: u8) -> bool {
    matches!(byte, b' ' | b'\n' | b'\r' | b'\t')
}
