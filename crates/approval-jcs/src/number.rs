//! Numbers: their grammar, and ECMAScript's spelling of them.

use serde_json::Number;

use crate::error::{Cause, Excerpt};
use crate::words::{count_until, each};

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
        let digits_at = |at: usize| match leading_digits(&bytes[at..]) {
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

    pub(crate) fn to_wide_number(self) -> Result<Number, Cause> {
        let integer = str::from_utf8(self.text).ok().and_then(|text| Number::from_i128(text.parse().ok()?));
        integer.map_or_else(|| self.to_number(), Ok)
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

#[inline]
fn leading_digits(bytes: &[u8]) -> usize {
    // A digit becomes 0 to 9, the only values that stay under 0x80 when 0x76 is added.
    count_until(bytes, |word| {
        let values = word ^ each(b'0');
        (values.wrapping_add(each(0x76)) | values) & each(0x80)
    })
}

/// Appends a number in canonical form.
#[inline]
pub(crate) fn write(number: &Number, out: &mut Vec<u8>) -> Result<(), Cause> {
    if let Some(integer) = number.as_i64().filter(|integer| integer.unsigned_abs() <= MAX_EXACT) {
        write_integer(integer, out);
        return Ok(());
    }
    let double = number.as_f64().ok_or(Cause::NumberTooLarge)?;
    if !number.is_f64() {
        check_survives(&number.to_string(), double)?;
    }
    write_double(double, out);
    Ok(())
}

/// Appends a finite double as ECMAScript prints it. The faster printers agree with it in the ranges they get.
#[inline]
pub(crate) fn write_double(double: f64, out: &mut Vec<u8>) {
    let whole = double as i64;
    if whole as f64 == double && whole.unsigned_abs() <= MAX_EXACT {
        write_integer(whole, out);
    } else if let Some(millionths) = as_millionths(double.abs()) {
        write_millionths(double < 0.0, millionths, out);
    } else if (1e-5..1e15).contains(&double.abs()) {
        out.extend_from_slice(zmij::Buffer::new().format_finite(double).as_bytes());
    } else {
        out.extend_from_slice(ryu_js::Buffer::new().format_finite(double).as_bytes());
    }
}

/// Short ones skip `itoa`, whose text then needs a copy of unknown length. The benchmark's prices gain about 6% by it.
#[inline]
fn write_integer(integer: i64, out: &mut Vec<u8>) {
    if !(1..100_000_000).contains(&integer) {
        return out.extend_from_slice(itoa::Buffer::new().format(integer).as_bytes());
    }
    let digits = eight_digits(integer as u64);
    let leading_zeros = digits.trailing_zeros() / 8;
    write_digits(digits >> (8 * leading_zeros), leading_zeros, out);
}

/// The decimal digits of a number under 10^8, one to a byte and the first lowest. It halves every group at once.
#[inline]
fn eight_digits(number: u64) -> u64 {
    let fours = (number / 10_000) | ((number % 10_000) << 32);
    let hundreds = ((fours * 10_486) >> 20) & 0x7f_0000_007f;
    let twos = hundreds | ((fours - hundreds * 100) << 16);
    let tens = ((twos * 103) >> 10) & 0xf_000f_000f_000f;
    tens | ((twos - tens * 10) << 8)
}

/// Appends all eight and takes the last `unused` back, since a copy of a fixed size needs no call and no branch.
#[inline]
fn write_digits(digits: u64, unused: u32, out: &mut Vec<u8>) {
    out.extend_from_slice(&(digits | each(b'0')).to_le_bytes());
    out.truncate(out.len() - unused as usize);
}

/// Recognizes prices and the like. Under a billion, a decimal of six places has at most [`SURE_DIGITS`] digits, so if
/// it rounds to this double there is no shorter one to search for.
#[inline]
fn as_millionths(magnitude: f64) -> Option<u64> {
    let millionths = (magnitude * 1e6 + 0.5) as i64;
    (magnitude < 1e9 && millionths as f64 / 1e6 == magnitude).then_some(millionths as u64)
}

/// The number must not be whole.
#[inline]
fn write_millionths(negative: bool, millionths: u64, out: &mut Vec<u8>) {
    if negative {
        out.push(b'-');
    }
    write_integer((millionths / 1_000_000) as i64, out);
    out.push(b'.');
    let fraction = eight_digits(millionths % 1_000_000 * 100);
    write_digits(fraction, fraction.leading_zeros() / 8, out);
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_group_of_four_digits_is_written_in_each_place() {
        for group in 0..10_000_i64 {
            for integer in [group, group * 10_000, group * 10_001, 99_990_000 + group, 100_000_000 + group, -group] {
                let mut out = Vec::new();
                write_integer(integer, &mut out);
                assert_eq!(out, integer.to_string().as_bytes());
            }
        }
    }
}
