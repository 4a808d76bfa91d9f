//! The entries under `classes`.

use std::fmt;

use serde::{Serialize, Serializer};

use super::{Limits, Pattern, pattern::PatternIndex, unsupported};
use crate::document::{Field, Result, Table};

/// How much an agent may do without a human. The strictest level is the least.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Autonomy {
    /// No agent may do it, even with a grant.
    HumanOnly,
    /// A human decides each time.
    Manual,
    /// A drawn share waits for a human, and the rest goes ahead.
    SupervisedLive,
    /// It goes ahead, and a drawn share is reviewed afterwards.
    SupervisedRetro,
    /// It goes ahead.
    Autonomous,
}

impl Autonomy {
    /// The word that results and records carry. Both supervised levels are `supervised`; see [`Self::mode`].
    pub fn as_str(self) -> &'static str {
        if self.mode().is_some() { "supervised" } else { self.name() }
    }

    /// `live` or `retro` for the supervised levels.
    pub fn mode(self) -> Option<&'static str> {
        self.name().strip_prefix("supervised-")
    }

    /// The level as a policy spells it.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::HumanOnly => "human-only",
            Self::Manual => "manual",
            Self::SupervisedLive => "supervised-live",
            Self::SupervisedRetro => "supervised-retro",
            Self::Autonomous => "autonomous",
        }
    }

    pub(super) fn read(field: Field) -> Result<Self> {
        if field.as_text() == Some("supervised") {
            return Ok(Self::SupervisedRetro);
        }
        let levels = [Self::HumanOnly, Self::Manual, Self::SupervisedLive, Self::SupervisedRetro, Self::Autonomous];
        let name = field.one_of(&levels.map(Self::name))?;
        Ok(levels.into_iter().find(|level| level.name() == name).unwrap_or(Self::Manual))
    }
}

impl fmt::Display for Autonomy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl Serialize for Autonomy {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

#[derive(Debug, Clone, PartialEq)]
pub(super) struct Entry {
    pub pattern: Pattern,
    pub autonomy: Autonomy,
    pub approvers: Option<Vec<String>>,
    pub limits: Limits,
    pub live_rate: Option<f64>,
    pub retro_rate: Option<f64>,
    pub allow_irreversible: bool,
}

/// All entries, in the order in which they win.
#[derive(Debug, Clone, Default)]
pub(super) struct Classes {
    ranked: Vec<Entry>,
    index: PatternIndex,
}

impl Classes {
    pub fn read(field: Field) -> Result<Self> {
        let table = field.open_table()?;
        let mut ranked = table.entries().map(|(key, field)| Entry::read(key, field)).collect::<Result<Vec<_>>>()?;
        ranked.sort_by_cached_key(|rule| (rule.pattern.rank(), rule.autonomy, rule.pattern.clone()));
        let mut index = PatternIndex::default();
        ranked.iter().enumerate().for_each(|(position, rule)| index.insert(&rule.pattern, position));
        Ok(Self { ranked, index })
    }

    pub fn iter(&self) -> impl Iterator<Item = &Entry> {
        self.ranked.iter()
    }

    /// The entries that match a class, winner first; or those that share a class with a pattern.
    pub fn overlapping(&self, query: &str) -> Vec<&Entry> {
        let mut positions = self.index.overlapping(query);
        positions.sort_unstable();
        positions.into_iter().filter_map(|position| self.ranked.get(position)).collect()
    }
}

impl Entry {
    pub const KEYS: &[&str] = &["autonomy", "approvers", "limits", "live_rate", "retro_rate", "allow_irreversible"];
    fn read(key: &str, field: Field) -> Result<Self> {
        let pattern = Pattern::read(key, &field)?;
        if !field.is_mapping() {
            return Err(field.expected("a rule such as { autonomy: manual }"));
        }
        unsupported::refuse(&field, &["agent_may_request"])?;
        Self::read_terms(pattern, &field.table(Self::KEYS)?)
    }

    pub fn read_terms(pattern: Pattern, table: &Table) -> Result<Self> {
        let rule = Self {
            pattern,
            autonomy: Autonomy::read(table.required("autonomy", "manual")?)?,
            approvers: table.optional("approvers", |field| field.non_empty_list(Field::id))?,
            limits: table.optional("limits", Limits::read_class)?.unwrap_or_default(),
            live_rate: table.optional("live_rate", Field::positive_fraction)?,
            retro_rate: table.optional("retro_rate", Field::positive_fraction)?,
            allow_irreversible: table.optional("allow_irreversible", Field::boolean)?.unwrap_or(false),
        };
        rule.check_keys_suit_level(table)?;
        Ok(rule)
    }

    fn check_keys_suit_level(&self, table: &Table) -> Result<()> {
        let is_live = self.autonomy == Autonomy::SupervisedLive;
        if is_live {
            table.required("live_rate", "0.1")?;
        }
        let suits = [
            ("live_rate", is_live),
            ("retro_rate", self.autonomy.mode().is_some()),
            ("allow_irreversible", !self.allow_irreversible || self.autonomy > Autonomy::Manual),
        ];
        match suits.into_iter().filter(|(_, suits)| !suits).find_map(|(key, _)| table.get(key)) {
            Some(field) => Err(field.fault(format_args!("has no effect on {}; remove it", self.autonomy.name()))),
            None => Ok(()),
        }
    }
}
