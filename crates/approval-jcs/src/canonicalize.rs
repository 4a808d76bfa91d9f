//! From text to canonical text.
//!
//! Input that is already canonical is only checked, and copied later in one piece. Bytes move early only where
//! something must change: a space, an escape, a number or the order of an object's members.

use std::borrow::Cow;
use std::ops::Range;

use crate::error::{Cause, Error, Excerpt};
use crate::reader::{Reader, is_space};
use crate::{number, string};

/// The canonical form of a JSON text: the result of [`parse`](crate::parse) and then [`to_vec`](crate::to_vec), without
/// building the value in between.
///
/// ```
/// assert_eq!(approval_jcs::canonicalize(br#"{"b": "\u00e9", "a": 1E3}"#)?, r#"{"a":1000,"b":"é"}"#.as_bytes());
/// # Ok::<(), approval_jcs::Error>(())
/// ```
pub fn canonicalize(text: &[u8]) -> Result<Vec<u8>, Error> {
    let mut rewriter = Rewriter {
        reader: Reader::new(text)?,
        output: Output { source: text, copied_to: 0, bytes: Vec::with_capacity(text.len()) },
        members: Vec::with_capacity(20),
    };
    rewriter.value(0)?;
    rewriter.output.copy_to(rewriter.reader.at);
    rewriter.reader.finish()?;
    Ok(rewriter.output.bytes)
}

/// Like [`canonicalize`], for what [`parse_saved`](crate::parse_saved) reads.
#[doc(hidden)]
pub fn canonicalize_saved(file: &[u8]) -> Result<Vec<u8>, Error> {
    canonicalize(crate::parse::saved_text(file)?)
}

struct Rewriter<'a> {
    reader: Reader<'a>,
    output: Output<'a>,
    /// The members of every object still open, outermost first.
    members: Vec<Member<'a>>,
}

struct Member<'a> {
    key: Cow<'a, str>,
    /// Where the key is in the input.
    key_at: usize,
    /// Where the key and its value are in the output.
    written: Range<usize>,
}

impl Rewriter<'_> {
    #[inline(always)]
    fn value(&mut self, depth: usize) -> Result<(), Error> {
        self.drop_space();
        match self.reader.peek() {
            Some(b'"') => self.string(),
            Some(b'{') => self.object(depth),
            Some(b'[') => self.array(depth),
            Some(b'-' | b'0'..=b'9') => self.number(),
            _ => self.reader.keyword().map(drop),
        }
    }

    fn array(&mut self, depth: usize) -> Result<(), Error> {
        self.reader.open(depth)?;
        self.drop_space();
        let mut more = !self.reader.eat(b']');
        while more {
            self.value(depth + 1)?;
            self.drop_space();
            more = self.reader.comma_or(b']')?;
        }
        Ok(())
    }

    fn object(&mut self, depth: usize) -> Result<(), Error> {
        let first = self.members.len();
        self.reader.open(depth)?;
        self.drop_space();
        let mut more = !self.reader.eat(b'}');
        while more {
            self.member(depth)?;
            self.drop_space();
            more = self.reader.comma_or(b'}')?;
        }
        if !self.members[first..].is_sorted_by(|left, right| left.order(right).is_lt()) {
            self.reorder(first)?;
        }
        self.members.truncate(first);
        Ok(())
    }

    #[inline(always)]
    fn member(&mut self, depth: usize) -> Result<(), Error> {
        self.drop_space();
        let key_at = self.reader.at;
        let start = self.output.position_of(key_at);
        let key = self.reader.key()?;
        if let Cow::Owned(unescaped) = &key {
            string::write(unescaped, self.output.replace(key_at..self.reader.at));
        }
        self.drop_space();
        self.reader.colon()?;
        self.value(depth + 1)?;
        self.members.push(Member { key, key_at, written: start..self.output.position_of(self.reader.at) });
        Ok(())
    }

    /// Sorts the object just closed, whose members are `self.members[first..]`.
    fn reorder(&mut self, first: usize) -> Result<(), Error> {
        let members = &mut self.members[first..];
        let start = members[0].written.start;
        members.sort_by(Member::order);
        if let Some([_, second]) = members.array_windows().find(|[left, right]| left.key == right.key) {
            return Err(self.reader.error_at(second.key_at, Cause::DuplicateKey(Excerpt::of(&second.key))));
        }
        self.output.copy_to(self.reader.at);
        let bytes = &mut self.output.bytes;
        let end = bytes.len();
        for member in members {
            bytes.extend_from_within(member.written.clone());
            bytes.push(b',');
        }
        bytes.pop();
        bytes.push(b'}');
        bytes.drain(start..end);
        Ok(())
    }

    #[inline(always)]
    fn string(&mut self) -> Result<(), Error> {
        self.reader.skip_string(|escape, character| {
            if escape.len() > 2 || character == '/' {
                string::write_char(character, self.output.replace(escape));
            }
        })
    }

    #[inline(always)]
    fn number(&mut self) -> Result<(), Error> {
        let start = self.reader.at;
        self.reader.number(|literal| {
            if !literal.is_plainly_canonical() {
                number::write_double(literal.to_double()?, self.output.replace(start..start + literal.text.len()));
            }
            Ok(())
        })
    }

    #[inline(always)]
    fn drop_space(&mut self) {
        if self.reader.peek().is_some_and(is_space) {
            let start = self.reader.at;
            self.reader.skip_space();
            self.output.replace(start..self.reader.at);
        }
    }
}

impl Member<'_> {
    #[inline]
    fn order(&self, other: &Self) -> std::cmp::Ordering {
        string::key_order(self.key.as_bytes(), other.key.as_bytes())
    }
}

/// The output so far: `bytes`, followed by whatever has been read of `source` since `copied_to`.
struct Output<'a> {
    source: &'a [u8],
    copied_to: usize,
    bytes: Vec<u8>,
}

impl Output<'_> {
    #[inline]
    fn position_of(&self, source_offset: usize) -> usize {
        self.bytes.len() + source_offset - self.copied_to
    }

    /// Leaves out a part of the source, and returns the buffer to append its replacement to.
    #[inline]
    fn replace(&mut self, part: Range<usize>) -> &mut Vec<u8> {
        self.copy_to(part.start);
        self.copied_to = part.end;
        &mut self.bytes
    }

    #[inline]
    fn copy_to(&mut self, source_offset: usize) {
        self.bytes.extend_from_slice(&self.source[self.copied_to..source_offset]);
        self.copied_to = source_offset;
    }
}
