//! Strings: finding, reading and writing escapes, and the order of keys.

use std::cmp::Ordering;

use crate::error::Cause;
use crate::words::{count_until, each};

/// Appends `text` in quotes, escaping only what must be escaped.
#[inline]
pub(crate) fn write(text: &str, out: &mut Vec<u8>) {
    out.push(b'"');
    let mut rest = text.as_bytes();
    loop {
        let (plain, tail) = rest.split_at(plain_len(rest));
        out.extend_from_slice(plain);
        let Some((&special, tail)) = tail.split_first() else { break };
        write_escape(special, out);
        rest = tail;
    }
    out.push(b'"');
}

/// Appends the canonical spelling of one character.
#[inline]
pub(crate) fn write_char(character: char, out: &mut Vec<u8>) {
    match u8::try_from(character) {
        Ok(byte) if needs_escape(byte) => write_escape(byte, out),
        _ => out.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes()),
    }
}

#[inline]
fn write_escape(byte: u8, out: &mut Vec<u8>) {
    let hex = |nibble: u8| b"0123456789abcdef"[usize::from(nibble & 15)];
    let letter = match byte {
        b'"' | b'\\' => byte,
        0x08 => b'b',
        0x0C => b'f',
        b'\n' => b'n',
        b'\r' => b'r',
        b'\t' => b't',
        _ => return out.extend_from_slice(&[b'\\', b'u', b'0', b'0', hex(byte >> 4), hex(byte)]),
    };
    out.extend_from_slice(&[b'\\', letter]);
}

/// How many bytes come before the first quote, backslash or control character.
#[inline]
pub(crate) fn plain_len(bytes: &[u8]) -> usize {
    const SHORT: usize = 128;
    match count_until(&bytes[..bytes.len().min(SHORT)], mark_escapes) {
        SHORT => SHORT + long_plain_len(&bytes[SHORT..]),
        length => length,
    }
}

/// Judging a whole block without a branch lets the compiler use vector instructions.
fn long_plain_len(bytes: &[u8]) -> usize {
    let is_plain = |block: &&[u8; 32]| !block.iter().fold(false, |found, &byte| found | needs_escape(byte));
    let skipped = 32 * bytes.as_chunks().0.iter().take_while(is_plain).count();
    skipped + count_until(&bytes[skipped..], mark_escapes)
}

#[inline]
fn mark_escapes(word: u64) -> u64 {
    // Flipping bit 1 moves the quote to 0x20, next to the control characters, so one subtraction finds them all.
    let control_or_quote = (word ^ each(0x02)).wrapping_sub(each(0x21));
    let backslash = (word ^ each(b'\\')).wrapping_sub(each(1));
    (control_or_quote | backslash) & !word & each(0x80)
}

#[inline]
fn needs_escape(byte: u8) -> bool {
    (byte < 0x20) | (byte == b'"') | (byte == b'\\')
}

/// Reads the escape that `bytes` starts with: its character and its length.
#[inline]
pub(crate) fn read_escape(bytes: &[u8]) -> Result<(char, usize), Cause> {
    let character = match bytes.get(1) {
        Some(&byte @ (b'"' | b'\\' | b'/')) => char::from(byte),
        Some(b'b') => '\u{8}',
        Some(b'f') => '\u{c}',
        Some(b'n') => '\n',
        Some(b'r') => '\r',
        Some(b't') => '\t',
        _ => return read_unicode_escape(bytes),
    };
    Ok((character, 2))
}

fn read_unicode_escape(bytes: &[u8]) -> Result<(char, usize), Cause> {
    let first = code_unit(bytes).ok_or(Cause::UnknownEscape)?;
    if let Some(character) = char::from_u32(first.into()) {
        return Ok((character, 6));
    }
    let second = code_unit(&bytes[6..]).ok_or(Cause::LoneSurrogate)?;
    match char::decode_utf16([first, second]).next() {
        Some(Ok(character)) => Ok((character, 12)),
        _ => Err(Cause::LoneSurrogate),
    }
}

fn code_unit(bytes: &[u8]) -> Option<u16> {
    let digits = bytes.strip_prefix(br"\u")?.first_chunk::<4>()?;
    digits.iter().try_fold(0, |unit, &digit| Some(unit << 4 | char::from(digit).to_digit(16)? as u16))
}

/// Orders two unescaped UTF-8 keys by their UTF-16 code units, without converting them.
#[inline]
pub(crate) fn key_order(left: &[u8], right: &[u8]) -> Ordering {
    // The two orders differ in one way: U+E000 to U+FFFF (lead bytes EE and EF) come after the surrogate pairs.
    let rank = |byte: u8| if matches!(byte, 0xEE | 0xEF) { byte + 0x10 } else { byte };
    match left.iter().zip(right).find(|(left, right)| left != right) {
        Some((&left, &right)) => rank(left).cmp(&rank(right)),
        None => left.len().cmp(&right.len()),
    }
}
