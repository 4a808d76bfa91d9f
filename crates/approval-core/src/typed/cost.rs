use serde_json::Value;

use crate::Money;

/// Which member of a payload holds its cost. A payload that lacks it, or has a negative one, is refused.
///
/// For another currency, or a cost that must be worked out, use [`TypedAdapter::facts`](super::TypedAdapter::facts).
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Cost(Option<(&'static str, Unit)>);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Unit {
    Cents,
    Dollars,
}

impl Cost {
    /// No member does.
    pub const NONE: Self = Self(None);

    /// A whole number of US cents.
    pub const fn cents(member: &'static str) -> Self {
        Self(Some((member, Unit::Cents)))
    }

    /// US dollars to six decimals, as a number or a decimal string.
    pub const fn dollars(member: &'static str) -> Self {
        Self(Some((member, Unit::Dollars)))
    }

    pub(super) fn member(self) -> Option<&'static str> {
        self.0.map(|(member, _)| member)
    }

    pub(super) fn of(self, payload: &Value) -> Result<Option<Money>, String> {
        let Some((member, unit)) = self.0 else { return Ok(None) };
        let (dollars, expected) = match (unit, &payload[member]) {
            (Unit::Cents, cents) => {
                (cents.as_u64().map(|cents| format!("{}.{:02}", cents / 100, cents % 100)), "a whole number of cents")
            }
            (Unit::Dollars, Value::String(dollars)) => (Some(dollars.clone()), "dollars to six decimals"),
            (Unit::Dollars, dollars) => {
                (dollars.as_f64().map(|dollars| dollars.to_string()), "dollars to six decimals")
            }
        };
        let cost = dollars.and_then(|dollars| dollars.parse().ok());
        cost.map(Some).ok_or_else(|| format!("`{member}` must be {expected}, from 0 to 10^12 dollars"))
    }
}
