//! What a policy says about one class, and why.

use std::fmt;

use approval_log::Class;
use serde::{Serialize, Serializer};
use serde_json::json;

use super::{Autonomy, Limits, Pattern, Policy, PolicyError, classes::Entry, settings::Settings};

pub(super) const POLICY_EDIT: &str = "policy.edit";

/// Where a resolution's autonomy came from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Provenance {
    /// The most specific matching rule.
    Rule,
    /// `defaults.autonomy`, since no rule matches.
    Default,
    /// The rule for `policy.edit`, since none matches this child of it.
    Inherited,
    /// The action is irreversible, which raised it to manual.
    Floor,
    /// The policy did not load.
    FailClosed,
}

impl Provenance {
    /// The convention's word for it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Rule => "rule",
            Self::Default => "default",
            Self::Inherited => "inherited",
            Self::Floor => "floor",
            Self::FailClosed => "fail-closed",
        }
    }
}

/// The policy's answer for one class. It prints as an explanation, and serializes as `policy test --json` does.
#[derive(Debug, Clone, PartialEq)]
pub struct Resolution {
    /// The level that applies.
    pub autonomy: Autonomy,
    /// Where that level came from.
    pub provenance: Provenance,
    /// The winning rule's pattern.
    pub pattern: Option<Pattern>,
    /// Who may grant. `None` means any human.
    pub approvers: Option<Vec<String>>,
    /// The winning rule's limits; see [`Self::counts`].
    pub limits: Limits,
    /// The share that waits for a human, under `supervised-live`.
    pub live_rate: Option<f64>,
    /// The share that is reviewed afterwards, under either supervised level.
    pub retro_rate: Option<f64>,
    /// Every matching rule, winner first.
    candidates: Vec<(Pattern, Autonomy)>,
    inherited: bool,
    /// What the named rules did to it.
    pub(super) notes: Vec<String>,
    pub(super) allows_irreversible: bool,
    floor: Floor,
    failure: Option<PolicyError>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Floor {
    NotReached,
    Raised { from: Autonomy },
    Waived,
}

impl Policy {
    /// The level, approvers and limits for `class`. `reversible` is what the action declares, if anything.
    pub fn resolve(&self, class: &Class, reversible: Option<bool>) -> Resolution {
        let resolution = self.resolve_text(class.as_str());
        if reversible == Some(false) { resolution.irreversible() } else { resolution }
    }

    pub(super) fn resolve_text(&self, class: &str) -> Resolution {
        let mut rules = self.classes.overlapping(class);
        let inherited = rules.is_empty() && is_policy_edit_child(class);
        if inherited {
            rules = self.classes.overlapping(POLICY_EDIT);
        }
        let mut resolution = match rules.first() {
            Some(winner) => Resolution::by_rule(winner, &rules, inherited),
            None => Resolution::bare(self.defaults.autonomy, Provenance::Default),
        };
        if resolution.autonomy.mode().is_some() {
            resolution.retro_rate = resolution.retro_rate.or(self.audit.sample_rate);
        }
        resolution
    }
}

fn is_policy_edit_child(class: &str) -> bool {
    class.rsplit_once('.').is_some_and(|(parent, _)| parent == POLICY_EDIT)
}

impl Resolution {
    /// The answer for every class while the policy does not load: manual.
    #[doc(hidden)]
    pub fn fail_closed(error: &PolicyError) -> Self {
        Self { failure: Some(error.clone()), ..Self::bare(Autonomy::Manual, Provenance::FailClosed) }
    }

    /// Whether an action of `class` counts against [`Self::limits`].
    ///
    /// That is whatever the pattern matches and, where the rule was inherited, the children of `policy.edit`.
    pub fn counts(&self, class: &Class) -> bool {
        self.pattern.as_ref().is_some_and(|pattern| pattern.matches(class))
            || (self.inherited && is_policy_edit_child(class.as_str()))
    }

    pub(super) fn bare(autonomy: Autonomy, provenance: Provenance) -> Self {
        Self {
            autonomy,
            provenance,
            pattern: None,
            approvers: None,
            limits: Limits::default(),
            live_rate: None,
            retro_rate: None,
            candidates: Vec::new(),
            inherited: false,
            notes: Vec::new(),
            allows_irreversible: false,
            floor: Floor::NotReached,
            failure: None,
        }
    }

    fn by_rule(winner: &Entry, matching: &[&Entry], inherited: bool) -> Self {
        let mut tied = matching.iter().take_while(|rule| rule.pattern.rank() == winner.pattern.rank());
        Self {
            pattern: Some(winner.pattern.clone()),
            approvers: winner.approvers.clone(),
            limits: winner.limits.clone(),
            live_rate: winner.live_rate,
            retro_rate: winner.retro_rate,
            candidates: matching.iter().map(|rule| (rule.pattern.clone(), rule.autonomy)).collect(),
            inherited,
            allows_irreversible: tied.all(|rule| rule.allow_irreversible),
            ..Self::bare(winner.autonomy, if inherited { Provenance::Inherited } else { Provenance::Rule })
        }
    }

    /// The same class with the level of a named rule, whose `terms` these are.
    pub(super) fn at_level_of(&self, terms: &Entry, sample_rate: Option<f64>, reversible: Option<bool>) -> Self {
        let level = Self {
            autonomy: terms.autonomy,
            provenance: Provenance::Rule,
            live_rate: terms.live_rate,
            retro_rate: terms.autonomy.mode().and(terms.retro_rate.or(sample_rate)),
            allows_irreversible: terms.allow_irreversible,
            floor: Floor::NotReached,
            ..self.clone()
        };
        if reversible == Some(false) { level.irreversible() } else { level }
    }

    pub(super) fn irreversible(self) -> Self {
        match self.autonomy {
            Autonomy::HumanOnly | Autonomy::Manual => self,
            _ if self.allows_irreversible => Self { floor: Floor::Waived, ..self },
            from => Self {
                autonomy: Autonomy::Manual,
                provenance: Provenance::Floor,
                floor: Floor::Raised { from },
                live_rate: None,
                retro_rate: None,
                ..self
            },
        }
    }

    /// Orders resolutions by how often a human is asked first: higher is stricter.
    pub(super) fn strictness(&self) -> f64 {
        self.live_rate.unwrap_or(0.0) / 2.0 - f64::from(self.autonomy as u8)
    }

    pub(super) fn is_tied(&self) -> bool {
        matches!(&self.candidates[..], [(winner, _), (second, _), ..] if winner.rank() == second.rank())
    }

    pub(super) fn level(&self) -> String {
        let name = self.autonomy.name();
        self.live_rate.map_or_else(|| name.into(), |rate| format!("{name} (live_rate {rate})"))
    }

    fn reasons(&self) -> Vec<String> {
        if let Some(error) = &self.failure {
            return vec![format!("the policy does not load ({}), so every class is manual: {error}", error.code())];
        }
        let mut reasons = Vec::new();
        if self.inherited {
            reasons.push("nothing under `classes` matches, so the class takes the rule for policy.edit".into());
        }
        match self.candidates.split_first() {
            None => reasons.push("nothing under `classes` matches, so the class has the default level".into()),
            Some((winner, losers)) => {
                reasons.push(format!("the rule {} says {}", winner.0, winner.1.name()));
                reasons.extend(losers.iter().map(|loser| why_it_lost(loser, winner)));
            }
        }
        reasons.extend(self.notes.clone());
        reasons.extend(match self.floor {
            Floor::NotReached => None,
            Floor::Raised { from } => Some(format!(
                "the action is irreversible, which raises {} to manual without allow_irreversible",
                from.name()
            )),
            Floor::Waived => Some("the action is irreversible, but the rule has allow_irreversible".into()),
        });
        reasons
    }
}

fn why_it_lost((pattern, level): &(Pattern, Autonomy), (winner, winning_level): &(Pattern, Autonomy)) -> String {
    let why = if pattern.rank().0 != winner.rank().0 {
        "has fewer literal segments"
    } else if pattern.rank() != winner.rank() {
        "has more wildcards"
    } else if level != winning_level {
        "is as specific and less strict"
    } else {
        "is as specific and as strict, and sorts later"
    };
    format!("{pattern} ({}) also matches, but {why}", level.name())
}

impl fmt::Display for Resolution {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.level())?;
        self.reasons().iter().try_for_each(|reason| write!(f, "\n  {reason}"))?;
        let mut terms = Settings::default();
        self.describe_terms(&mut terms);
        terms.values().try_for_each(|(key, value)| write!(f, "\n  {key}: {value}"))
    }
}

impl Serialize for Resolution {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let candidate = |(pattern, level): &(Pattern, Autonomy)| json!({ "pattern": pattern, "autonomy": level, "mode": level.mode() });
        json!({
            "outcome": {
                "autonomy": self.autonomy,
                "mode": self.autonomy.mode(),
                "approvers": self.approvers,
                "limits": (self.limits != Limits::default()).then_some(&self.limits),
                "live_rate": self.live_rate,
                "retro_rate": self.retro_rate,
            },
            "provenance": self.provenance.as_str(),
            "matched": self.candidates.first().map(candidate),
            "candidates": self.candidates.iter().map(candidate).collect::<Vec<_>>(),
            "reasons": self.reasons(),
            "loadFailure": self.failure.as_ref().map(|error| {
                json!({ "code": error.code(), "message": error.to_string(), "line": error.line() })
            }),
        })
        .serialize(serializer)
    }
}
