//! From text to a value.

use serde_json::map::Entry;
use serde_json::{Map, Value};

use crate::error::{Cause, Error, Excerpt};
use crate::number::Literal;
use crate::reader::{BYTE_ORDER_MARK, Reader};

/// Reads one JSON value, with the [refusals](crate#what-is-refused) that keep it unambiguous.
///
/// Texts with the same canonical form give equal values: `1`, `1.0` and `1e0` are all the integer 1.
///
/// ```
/// assert_eq!(approval_jcs::parse(br#"{"seq": 1.0}"#)?["seq"].as_u64(), Some(1));
///
/// let error = approval_jcs::parse(b"[1,\n 2,]").unwrap_err();
/// assert_eq!(error.to_string(), "line 2, column 3: trailing comma; remove it");
/// # Ok::<(), approval_jcs::Error>(())
/// ```
pub fn parse(text: &[u8]) -> Result<Value, Error> {
    whole::<false>(text)
}

/// Like [`parse`], but every 64-bit integer is kept exactly, so the value may have no canonical text.
#[doc(hidden)]
pub fn parse_wide(text: &[u8]) -> Result<Value, Error> {
    whole::<true>(text)
}

fn whole<const WIDE: bool>(text: &[u8]) -> Result<Value, Error> {
    let mut reader = Reader::new(text)?;
    let value = value::<WIDE>(&mut reader, 0)?;
    reader.finish()?;
    Ok(value)
}

/// Like [`parse`], for a file that a person saved: a UTF-8 byte-order mark is fine, and UTF-16 is named as the cause.
pub fn parse_saved(file: &[u8]) -> Result<Value, Error> {
    parse(saved_text(file)?)
}

pub(crate) fn saved_text(file: &[u8]) -> Result<&[u8], Error> {
    match file {
        [0xFF, 0xFE, ..] | [0xFE, 0xFF, ..] | [0, 1..=0x7F, ..] | [1..=0x7F, 0, ..] => Err(Error::new(Cause::Utf16)),
        _ => Ok(file.strip_prefix(BYTE_ORDER_MARK).unwrap_or(file)),
    }
}

fn value<const WIDE: bool>(reader: &mut Reader<'_>, depth: usize) -> Result<Value, Error> {
    reader.skip_space();
    Ok(match reader.peek() {
        Some(b'"') => Value::String(reader.string()?.into_owned()),
        Some(b'{') => Value::Object(object::<WIDE>(reader, depth)?),
        Some(b'[') => Value::Array(array::<WIDE>(reader, depth)?),
        Some(b'-' | b'0'..=b'9') if WIDE => Value::Number(reader.number(Literal::to_wide_number)?),
        Some(b'-' | b'0'..=b'9') => Value::Number(reader.number(Literal::to_number)?),
        _ => reader.keyword()?.map_or(Value::Null, Value::Bool),
    })
}

fn object<const WIDE: bool>(reader: &mut Reader<'_>, depth: usize) -> Result<Map<String, Value>, Error> {
    let mut members = Map::new();
    reader.open(depth)?;
    reader.skip_space();
    let mut more = !reader.eat(b'}');
    while more {
        reader.skip_space();
        let key_at = reader.at;
        let slot = match members.entry(reader.key()?) {
            Entry::Vacant(slot) => slot,
            Entry::Occupied(first) => {
                return Err(reader.error_at(key_at, Cause::DuplicateKey(Excerpt::of(first.key()))));
            }
        };
        reader.skip_space();
        reader.colon()?;
        slot.insert(value::<WIDE>(reader, depth + 1)?);
        reader.skip_space();
        more = reader.comma_or(b'}')?;
    }
    Ok(members)
}

fn array<const WIDE: bool>(reader: &mut Reader<'_>, depth: usize) -> Result<Vec<Value>, Error> {
    let mut elements = Vec::new();
    reader.open(depth)?;
    reader.skip_space();
    let mut more = !reader.eat(b']');
    while more {
        elements.push(value::<WIDE>(reader, depth + 1)?);
        reader.skip_space();
        more = reader.comma_or(b']')?;
    }
    Ok(elements)
}
