//! Numbers: their grammar, and ECMAScript's spelling of them.

use serde_json::Number;

use crate::error::{Cause, Excerpt};

/// Up to here, every integer is a double.
const MAX_EXACT: u64 = 1 << 53;

/// A decimal with no more digits than this is the shortest spelling of its nearest double.
const SURE_DIGITS: usize = 15;

/// A number as it was written.
#[derive(Clone, Copy)]
pub(crate) struct Literal<'a> {
    pub(crate) text: &'a [u8],
    whole_digits: usize,
    fraction_digits: usize,
    has_exponent: bool,
}

impl<'a> Literal<'a> {
    /// Reads the number that `bytes` starts with.
    #[inline]
    pub(crate) fn read(bytes: &'a [u8]) -> Result<Self, Cause> {
        let digits_at = |at: usize| match bytes[at..].iter().take_while(|byte| byte.is_ascii_digit()).count() {
            0 => Err(Cause::MalformedNumber),
            count => Ok(count),
        };
        let mut end = usize::from(bytes.first() == Some(&b'-'));
        let whole_digits = digits_at(end)?;
        if whole_digits > 1 && bytes[end] == b'0' {
            return Err(Cause::MalformedNumber);
        }
        end += whole_digits;
        let mut fraction_digits = 0;
        if bytes.get(end) == Some(&b'.') {
            fraction_digits = digits_at(end + 1)?;
            end += 1 + fraction_digits;
        }
        let has_exponent = matches!(bytes.get(end), Some(b'e' | b'E'));
        if has_exponent {
            end += 1 + usize::from(matches!(bytes.get(end + 1), Some(b'+' | b'-')));
            end += digits_at(end)?;
        }
        Ok(Self { text: &bytes[..end], whole_digits, fraction_digits, has_exponent })
    }

    /// Whether the spelling alone shows that this is canonical. If not, it still may be.
    #[inline]
    pub(crate) fn is_plainly_canonical(self) -> bool {
        if self.has_exponent || self.whole_digits + self.fraction_digits > SURE_DIGITS {
            return false;
        }
        if self.fraction_digits == 0 {
            return self.text != b"-0";
        }
        !self.text.ends_with(b"0") && !self.text.starts_with(b"0.000000") && !self.text.starts_with(b"-0.000000")
    }

    /// The same [`Number`] for every spelling: an integer whenever the canonical text reads as one.
    pub(crate) fn to_number(self) -> Result<Number, Cause> {
        let double = self.to_double()?;
        if double.fract() == 0.0 {
            if double.abs() <= MAX_EXACT as f64 {
                return Ok(Number::from(double as i64));
            }
            if let Some(integer) = ryu_js::Buffer::new().format_finite(double).parse().ok().and_then(Number::from_i128)
            {
                return Ok(integer);
            }
        }
        Number::from_f64(double).ok_or(Cause::NumberTooLarge)
    }

    pub(crate) fn to_double(self) -> Result<f64, Cause> {
        let text = str::from_utf8(self.text).map_err(|_| Cause::MalformedNumber)?;
        let double: f64 = text.parse().map_err(|_| Cause::MalformedNumber)?;
        if !double.is_finite() {
            return Err(Cause::NumberTooLarge);
        }
        if self.fraction_digits == 0 && !self.has_exponent && self.whole_digits > SURE_DIGITS {
            check_survives(text, double)?;
        }
        Ok(double)
    }
}

/// Appends a number in canonical form.
#[inline]
pub(crate) fn write(number: &Number, out: &mut Vec<u8>) -> Result<(), Cause> {
    let double = number.as_f64().ok_or(Cause::NumberTooLarge)?;
    if double.abs() >= MAX_EXACT as f64 && !number.is_f64() {
        check_survives(&number.to_string(), double)?;
    }
    write_double(double, out);
    Ok(())
}

/// Appends a finite double as ECMAScript prints it.
#[inline]
pub(crate) fn write_double(double: f64, out: &mut Vec<u8>) {
    out.extend_from_slice(ryu_js::Buffer::new().format_finite(double).as_bytes());
}

/// Refuses an integer unless the canonical text of its nearest double names that same integer.
#[cold]
fn check_survives(integer: &str, nearest: f64) -> Result<(), Cause> {
    let mut buffer = ryu_js::Buffer::new();
    let canonical = buffer.format_finite(nearest.abs());
    let digits = integer.trim_start_matches('-');
    let survives = match canonical.split_once("e+") {
        None => canonical == digits,
        Some((mantissa, exponent)) => {
            exponent.parse() == Ok(digits.len() - 1) && mantissa.replace('.', "") == digits.trim_end_matches('0')
        }
    };
    if survives { Ok(()) } else { Err(Cause::LossyInteger(Excerpt::of(integer))) }
}
