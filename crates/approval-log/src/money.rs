use std::{fmt, iter::Sum, ops, str::FromStr};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::InvalidValue;

const MICROS_PER_DOLLAR: i128 = 1_000_000;
const MAX_DOLLARS: i128 = 1_000_000_000_000;
const EXPECTED: &str = "an amount of US dollars from 0 to 10^12, with at most six decimals, such as 0.25";

/// An exact amount of US dollars, counted in millionths.
///
/// It is written as the convention's decimal string, and read from a string or a number. Only a difference can be
/// negative.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Money(i128);

impl Money {
    /// No money.
    pub const ZERO: Self = Self(0);

    /// The amount of so many millionths of a dollar.
    pub const fn from_micros(micros: i128) -> Self {
        Self(micros)
    }

    /// The amount in millionths of a dollar.
    pub const fn micros(self) -> i128 {
        self.0
    }

    /// Rounds a number of dollars to millionths, as the convention reads numeric amounts.
    pub fn from_dollars(dollars: f64) -> Result<Self, InvalidValue> {
        if (0.0..=MAX_DOLLARS as f64).contains(&dollars) {
            Ok(Self((dollars * MICROS_PER_DOLLAR as f64).round() as i128))
        } else {
            Err(InvalidValue::new(&dollars.to_string(), EXPECTED))
        }
    }
}

impl FromStr for Money {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        parse_micros(text).map(Self).ok_or_else(|| InvalidValue::new(text, EXPECTED))
    }
}

fn parse_micros(text: &str) -> Option<i128> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    if !whole.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit()) || whole.len() + fraction.len() == 0 {
        return None;
    }
    let fraction = fraction.trim_end_matches('0');
    let micros: i128 = format!("{whole}{fraction:0<6}").parse().ok()?;
    (fraction.len() <= 6 && micros <= MAX_DOLLARS * MICROS_PER_DOLLAR).then_some(micros)
}

impl fmt::Display for Money {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sign = if self.0 < 0 { "-" } else { "" };
        let (whole, fraction) = ((self.0 / MICROS_PER_DOLLAR).abs(), (self.0 % MICROS_PER_DOLLAR).abs());
        f.pad(format!("{sign}{whole}.{fraction:06}").trim_end_matches('0').trim_end_matches('.'))
    }
}

impl ops::Add for Money {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl ops::Sub for Money {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl Sum for Money {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::ZERO, ops::Add::add)
    }
}

impl Serialize for Money {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Money {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(AmountVisitor)
    }
}

struct AmountVisitor;

impl de::Visitor<'_> for AmountVisitor {
    type Value = Money;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(EXPECTED)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Money, E> {
        text.parse().map_err(E::custom)
    }

    fn visit_u64<E: de::Error>(self, dollars: u64) -> Result<Money, E> {
        self.visit_str(&dollars.to_string())
    }

    fn visit_i64<E: de::Error>(self, dollars: i64) -> Result<Money, E> {
        self.visit_str(&dollars.to_string())
    }

    fn visit_f64<E: de::Error>(self, dollars: f64) -> Result<Money, E> {
        Money::from_dollars(dollars).map_err(E::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_decimal_spelling_becomes_the_canonical_one() {
        for (given, canonical) in [("0.50", "0.5"), ("100", "100"), ("007.", "7"), (".000001", "0.000001"), ("0", "0")]
        {
            assert_eq!(given.parse::<Money>().unwrap().to_string(), canonical);
        }
        for bad in ["", ".", "-1", "+1", "1e3", "1,5", "$5", "0.0000001", "1000000000000.1"] {
            assert!(bad.parse::<Money>().is_err(), "{bad}");
        }
    }

    #[test]
    fn sums_are_exact() {
        let dollars = |amount| Money::from_dollars(amount).unwrap();
        assert_eq!(dollars(0.1) + dollars(0.2), dollars(0.3));
        assert_eq!((dollars(0.1) - dollars(0.35)).to_string(), "-0.25");
    }
}
