//! Instants, durations and clocks.

use std::{
    fmt, ops,
    str::FromStr,
    sync::atomic::{AtomicI64, Ordering},
    time::Duration,
};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::InvalidValue;

/// 0000-01-01 and 9999-12-30: the instants that RFC 3339 can spell at every offset.
const MILLIS: ops::RangeInclusive<i64> = -62_167_219_200_000..=253_402_128_000_000;
const UNITS: [(&str, u64); 6] =
    [("w", 604_800_000), ("d", 86_400_000), ("h", 3_600_000), ("m", 60_000), ("s", 1000), ("ms", 1)];

/// An instant, to the millisecond. It is written in UTC with three decimals and read from any RFC 3339 text.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Timestamp(i64);

impl Timestamp {
    /// The instant so many milliseconds after the Unix epoch, held within the years 0 to 9999.
    pub fn from_millis(millis: i64) -> Self {
        Self(millis.clamp(*MILLIS.start(), *MILLIS.end()))
    }

    /// Milliseconds since the Unix epoch.
    pub fn millis(self) -> i64 {
        self.0
    }

    /// The time from `earlier` to this instant, or zero if `earlier` is later.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_millis(u64::try_from(self.0 - earlier.0).unwrap_or(0))
    }
}

fn whole_millis(duration: Duration) -> i64 {
    i64::try_from(duration.as_millis()).unwrap_or(i64::MAX)
}

impl ops::Add<Duration> for Timestamp {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self::from_millis(self.0.saturating_add(whole_millis(duration)))
    }
}

impl ops::Sub<Duration> for Timestamp {
    type Output = Self;

    fn sub(self, duration: Duration) -> Self {
        Self::from_millis(self.0.saturating_sub(whole_millis(duration)))
    }
}

impl FromStr for Timestamp {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        match text.parse::<jiff::Timestamp>() {
            Ok(instant) if has_rfc3339_shape(text.as_bytes()) => Ok(Self::from_millis(instant.as_millisecond())),
            _ => Err(InvalidValue::new(text, "an RFC 3339 time such as 2026-01-31T09:30:00Z")),
        }
    }
}

/// The parser also takes ISO 8601 forms (no seconds, no separators, a zone name) that the log does not allow.
fn has_rfc3339_shape(text: &[u8]) -> bool {
    let separators = [(4, b'-'), (7, b'-'), (13, b':'), (16, b':')];
    separators.iter().all(|&(at, separator)| text.get(at) == Some(&separator))
        && text.get(19) != Some(&b',')
        && matches!(text, [.., b'Z' | b'z'] | [.., b'+' | b'-', _, _, b':', _, b'0'..=b'9'])
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.3}", jiff::Timestamp::from_millisecond(self.0).map_err(|_| fmt::Error)?)
    }
}

impl Serialize for Timestamp {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Timestamp {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
    }
}

/// Reads the convention's durations: a positive integer and one of `ms`, `s`, `m`, `h`, `d` and `w`.
#[doc(hidden)]
pub fn parse_duration(text: &str) -> Result<Duration, InvalidValue> {
    let (count, unit) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
    let scale = UNITS.iter().find(|(name, _)| *name == unit).map(|&(_, scale)| scale);
    let count = count.parse::<u64>().ok().filter(|_| !count.starts_with('0'));
    count
        .zip(scale)
        .and_then(|(count, scale)| count.checked_mul(scale))
        .map(Duration::from_millis)
        .ok_or_else(|| InvalidValue::new(text, "a duration: a whole number and one of ms, s, m, h, d, w, such as 15m"))
}

/// Writes a duration in the largest unit that holds it exactly, so that [`parse_duration`] reads it back.
#[doc(hidden)]
pub fn format_duration(duration: Duration) -> String {
    let millis = whole_millis(duration).unsigned_abs();
    let exact = UNITS.iter().find(|(_, scale)| millis >= *scale && millis.is_multiple_of(*scale));
    let (unit, scale) = exact.unwrap_or(&("s", 1000));
    format!("{}{unit}", millis / scale)
}

/// Where a store gets the time.
pub trait Clock: fmt::Debug + Send + Sync {
    /// The present instant.
    fn now(&self) -> Timestamp;
}

/// The operating system's clock.
#[derive(Debug, Clone, Copy, Default)]
pub struct SystemClock;

impl Clock for SystemClock {
    fn now(&self) -> Timestamp {
        Timestamp::from_millis(jiff::Timestamp::now().as_millisecond())
    }
}

/// A clock that moves only when told to, for tests of expiry and budgets.
#[derive(Debug)]
pub struct ManualClock(AtomicI64);

impl ManualClock {
    /// A clock that stands at `start`.
    pub fn new(start: Timestamp) -> Self {
        Self(AtomicI64::new(start.0))
    }

    /// Moves the clock forward.
    pub fn advance(&self, by: Duration) {
        self.set(self.now() + by);
    }

    /// Moves the clock to any time, even an earlier one.
    pub fn set(&self, to: Timestamp) {
        self.0.store(to.0, Ordering::SeqCst);
    }
}

impl Clock for ManualClock {
    fn now(&self) -> Timestamp {
        Timestamp(self.0.load(Ordering::SeqCst))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_offset_is_read_and_utc_is_written() {
        let read: Timestamp = "2026-01-31T10:30:00+01:00".parse().unwrap();
        assert_eq!(read.to_string(), "2026-01-31T09:30:00.000Z");
        for bad in ["2026-01-31T09:30Z", "2026-02-30T09:30:00Z", "2026-01-31T09:30:00", "2026-01-31T09:30:00Z[UTC]"] {
            assert!(bad.parse::<Timestamp>().is_err(), "{bad}");
        }
    }

    #[test]
    fn far_instants_can_still_be_written() {
        let epoch = Timestamp::from_millis(0);
        assert!((epoch + Duration::MAX).to_string().starts_with("9999-"));
        assert!((epoch - Duration::MAX).to_string().starts_with("0000-"));
    }

    #[test]
    fn durations_round_trip() {
        for text in ["1ms", "90s", "15m", "25h", "6d", "52w"] {
            assert_eq!(format_duration(parse_duration(text).unwrap()), text);
        }
        for bad in ["", "0s", "05m", "1.5h", "1 h", "10", "h", "-1s", "99999999999999999999w"] {
            assert!(parse_duration(bad).is_err(), "{bad}");
        }
    }
}
