//! The limits of a class rule or a budget.

use approval_log::Money;
use serde::Serialize;

use super::settings::Settings;
use crate::document::{Field, Result, Table};

/// Upper bounds on spending and volume. An absent one bounds nothing.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Limits {
    /// The declared cost of one action.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub per_action_usd: Option<Money>,
    /// The declared cost of the last 24 hours' actions.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub daily_usd: Option<Money>,
    /// The number of actions in the last 24 hours.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub daily_actions: Option<u64>,
    /// The number of requests that wait for a human.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_pending: Option<u64>,
    /// The number of requests by one actor in the last hour.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub requests_per_hour: Option<u64>,
}

impl Limits {
    pub(super) fn read_class(field: Field) -> Result<Self> {
        Self::read(&field.table(&[
            "per_action_usd",
            "daily_usd",
            "daily_actions",
            "max_pending",
            "requests_per_hour",
        ])?)
    }

    pub(super) fn read_budget(field: Field) -> Result<Self> {
        Self::read(&field.table(&["daily_usd", "daily_actions", "max_pending"])?)
    }

    fn read(table: &Table) -> Result<Self> {
        Ok(Self {
            per_action_usd: table.optional("per_action_usd", positive_amount)?,
            daily_usd: table.optional("daily_usd", positive_amount)?,
            daily_actions: table.optional("daily_actions", Field::count)?,
            max_pending: table.optional("max_pending", Field::count)?,
            requests_per_hour: table.optional("requests_per_hour", Field::count)?,
        })
    }

    /// Whether any limit counts several actions together.
    pub(super) fn are_pooled(&self) -> bool {
        Self { per_action_usd: None, ..self.clone() } != Self::default()
    }

    pub(super) fn describe(&self, key: &str, settings: &mut Settings) {
        let Self { per_action_usd, daily_usd, daily_actions, max_pending, requests_per_hour } = *self;
        settings.max(format!("{key}.per_action_usd"), per_action_usd, Money::micros);
        settings.max(format!("{key}.daily_usd"), daily_usd, Money::micros);
        settings.max(format!("{key}.daily_actions"), daily_actions, i128::from);
        settings.max(format!("{key}.max_pending"), max_pending, i128::from);
        settings.max(format!("{key}.requests_per_hour"), requests_per_hour, i128::from);
    }
}

fn positive_amount(field: Field) -> Result<Money> {
    let amount = field.amount().ok().filter(|&amount| amount > Money::ZERO && field.as_unquoted().is_some());
    amount.ok_or_else(|| field.expected("a number of US dollars from 0.000001 to 10^12"))
}
