//! From a value to canonical text.

use serde_json::{Map, Value};

use crate::error::{Cause, Error};
use crate::{MAX_DEPTH, number, string};

/// The canonical text of a value.
///
/// Refuses what [`parse`](crate::parse) would refuse to read back: nesting deeper than [`MAX_DEPTH`], and an integer
/// whose canonical text is another number.
///
/// ```
/// let value = serde_json::json!({ "b": 1e21, "a": 2.0 });
/// assert_eq!(approval_jcs::to_string(&value)?, r#"{"a":2,"b":1e+21}"#);
/// # Ok::<(), approval_jcs::Error>(())
/// ```
pub fn to_string(value: &Value) -> Result<String, Error> {
    String::from_utf8(to_vec(value)?).map_err(|_| Error::new(Cause::InvalidUtf8))
}

/// Like [`to_string`], as bytes.
pub fn to_vec(value: &Value) -> Result<Vec<u8>, Error> {
    // Room for a usual log record.
    let mut out = Vec::with_capacity(1024);
    write(value, &mut out)?;
    Ok(out)
}

/// Like [`to_vec`], appending to `out`. A refusal leaves `out` as it was.
pub fn write(value: &Value, out: &mut Vec<u8>) -> Result<(), Error> {
    let start = out.len();
    write_value(value, out, 0).inspect_err(|_| out.truncate(start))
}

#[inline(always)]
fn write_value(value: &Value, out: &mut Vec<u8>, depth: usize) -> Result<(), Error> {
    match value {
        Value::Null => out.extend_from_slice(b"null"),
        Value::Bool(true) => out.extend_from_slice(b"true"),
        Value::Bool(false) => out.extend_from_slice(b"false"),
        Value::Number(number) => number::write(number, out).map_err(Error::new)?,
        Value::String(text) => string::write(text, out),
        Value::Array(_) | Value::Object(_) if depth >= MAX_DEPTH => return Err(Error::new(Cause::TooDeep)),
        Value::Array(elements) => write_array(elements, out, depth + 1)?,
        Value::Object(members) => write_object(members, out, depth + 1)?,
    }
    Ok(())
}

fn write_array(elements: &[Value], out: &mut Vec<u8>, depth: usize) -> Result<(), Error> {
    out.push(b'[');
    for (index, element) in elements.iter().enumerate() {
        if index > 0 {
            out.push(b',');
        }
        write_value(element, out, depth)?;
    }
    out.push(b']');
    Ok(())
}

/// A map's own order proves nothing: it is by UTF-8 bytes or, with serde_json's `preserve_order`, by insertion.
fn write_object(members: &Map<String, Value>, out: &mut Vec<u8>, depth: usize) -> Result<(), Error> {
    if members.keys().is_sorted_by(|left, right| string::key_order(left.as_bytes(), right.as_bytes()).is_lt()) {
        return write_members(members.iter(), out, depth);
    }
    let mut sorted: Vec<_> = members.iter().collect();
    sorted.sort_unstable_by(|(left, _), (right, _)| string::key_order(left.as_bytes(), right.as_bytes()));
    write_members(sorted.into_iter(), out, depth)
}

fn write_members<'a>(
    members: impl Iterator<Item = (&'a String, &'a Value)>,
    out: &mut Vec<u8>,
    depth: usize,
) -> Result<(), Error> {
    out.push(b'{');
    for (index, (key, value)) in members.enumerate() {
        if index > 0 {
            out.push(b',');
        }
        string::write(key, out);
        out.push(b':');
        write_value(value, out, depth)?;
    }
    out.push(b'}');
    Ok(())
}
