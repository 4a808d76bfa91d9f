//! The one answer to "does this action need a human, and why?". It is pure: the gate brings what the log says.

#![doc(hidden)]
#![allow(missing_docs)]

use std::fmt;

use approval_log::{ActionKey, Class};

use super::{Autonomy, Limits, Matches, Policy, Provenance, Resolution};

/// What is known about an action.
#[derive(Debug, Clone)]
pub struct Case<'a> {
    pub class: &'a Class,
    /// Whether it can be undone, if its adapter or its requester said.
    pub reversible: Option<bool>,
    pub matches: &'a Matches,
    pub concerns: Vec<Concern>,
    /// One that covers the action, and that its giver could grant.
    pub standing_approval: Option<ActionKey>,
}

/// A reason to ask a human that the policy's text cannot know. None ever lets an action through.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Concern {
    UntrustedContent,
    LiveDraw,
    NoSamplingSecret,
    Failures,
    NoCost,
    GrantOutdated,
    ToolChanged,
    ToolUnmapped,
    Requester,
    AskedBefore,
}

/// Each with the name that a request records as `raised_by`, and its words.
const CONCERNS: &[(Concern, &str, &str)] = &[
    (Concern::UntrustedContent, "untrusted-content", "it repeats untrusted text that the agent read"),
    (Concern::LiveDraw, "live-draw", "it was drawn for live review"),
    (
        Concern::NoSamplingSecret,
        "no-sampling-secret",
        "its class is drawn for live review, and there is no sampling secret",
    ),
    (Concern::Failures, "failures", "three attempts in a row failed"),
    (Concern::NoCost, "no-cost", "a dollar limit applies, and no cost was stated"),
    (Concern::GrantOutdated, "grant-outdated", "its earlier grant no longer meets the policy"),
    (Concern::ToolChanged, "tool-changed", "the tool's description or schema has changed since it was mapped"),
    (Concern::ToolUnmapped, "tool-unmapped", "the policy gives the tool no class"),
    (Concern::Requester, "requester", "its requester asked for a human"),
    (Concern::AskedBefore, "asked-before", "a human was asked about it before, so it never goes ahead unasked"),
];
impl Concern {
    pub(crate) fn name(self) -> Option<&'static str> {
        CONCERNS.iter().find(|known| known.0 == self).map(|known| known.1)
    }
}

const IRREVERSIBLE: &str = "irreversible";

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Refuse,
    Ask,
    GoAhead,
}

/// What becomes of an action. It prints as the sentence that ends "Asked because".
#[derive(Debug, Clone, PartialEq)]
pub struct Assessment {
    pub verdict: Verdict,
    /// The level, who may decide and the limits.
    pub rule: Resolution,
    /// The named rule that gave the level, unless the entry under `classes` did.
    pub decided_by: Option<String>,
    /// What lets it go ahead, if a human would otherwise be asked.
    pub standing_approval: Option<ActionKey>,
    /// Never empty.
    pub reasons: Vec<Reason>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Reason {
    /// Its name in a request's `raised_by`, unless it is just the policy's level.
    pub name: Option<&'static str>,
    pub text: String,
}

impl<'a> Case<'a> {
    pub fn new(class: &'a Class, reversible: Option<bool>, matches: &'a Matches) -> Self {
        Self { class, reversible, matches, concerns: Vec::new(), standing_approval: None }
    }

    #[must_use]
    pub fn with(mut self, concern: Concern, applies: bool) -> Self {
        self.concerns.extend(applies.then_some(concern));
        self
    }

    /// Adds the adapter's own concern.
    #[must_use]
    pub(crate) fn with_any(mut self, concern: Option<Concern>) -> Self {
        self.concerns.extend(concern);
        self
    }

    /// Adds what a request recorded as its `raised_by`.
    #[must_use]
    pub(crate) fn with_recorded(mut self, name: Option<&str>) -> Self {
        self.reversible = if name == Some(IRREVERSIBLE) { Some(false) } else { self.reversible };
        self.concerns.extend(CONCERNS.iter().find(|known| Some(known.1) == name).map(|known| known.0));
        self
    }
}

impl Policy {
    /// Whether the action goes ahead, needs a human or is refused, and why.
    #[doc(hidden)]
    pub fn assess(&self, case: &Case) -> Assessment {
        let (rule, decided_by) = self.level(case);
        let level_reason = || level_reason(&rule, case, decided_by);
        let mut reasons = Vec::new();
        reasons.extend((rule.autonomy <= Autonomy::Manual).then(level_reason));
        let limits_dollars = |limits: &Limits| limits.per_action_usd.or(limits.daily_usd).is_some();
        let mut can_be_covered = !self.needs(case.matches).is_any();
        for &(concern, name, text) in CONCERNS.iter().filter(|known| case.concerns.contains(&known.0)) {
            let counts = match concern {
                Concern::UntrustedContent | Concern::Failures => !case.class.is_read(),
                Concern::NoCost => {
                    limits_dollars(&rule.limits)
                        || self.matched(case.matches).any(|(_, terms)| limits_dollars(&terms.limits))
                }
                _ => true,
            };
            can_be_covered &=
                !counts || matches!(concern, Concern::NoCost | Concern::ToolUnmapped | Concern::Requester);
            let goes_without_saying = matches!(concern, Concern::Requester | Concern::AskedBefore)
                && reasons.iter().any(|it| it.name != Some("failures"));
            reasons.extend((counts && !goes_without_saying).then(|| Reason { name: Some(name), text: text.into() }));
        }
        let (verdict, standing_approval) = match (rule.autonomy, &case.standing_approval) {
            (Autonomy::HumanOnly, _) => (Verdict::Refuse, None),
            _ if reasons.is_empty() => {
                reasons.push(level_reason());
                (Verdict::GoAhead, None)
            }
            (_, Some(key)) if can_be_covered => {
                reasons = vec![Reason { name: None, text: format!("the standing approval {key} covers it") }];
                (Verdict::GoAhead, Some(key.clone()))
            }
            _ => (Verdict::Ask, None),
        };
        Assessment { verdict, decided_by: decided_by.map(Into::into), standing_approval, rule, reasons }
    }

    /// The strictest matching rule gives the level, or else the class does. An undecided rule can only tighten it.
    fn level<'a>(&'a self, case: &Case<'a>) -> (Resolution, Option<&'a str>) {
        let class = self.resolve(case.class, case.reversible);
        if class.autonomy == Autonomy::HumanOnly || case.matches.rules.is_empty() {
            return (class, None);
        }
        let matched: Vec<_> = self.matched(case.matches).collect();
        let is_undecided = |name: &str| case.matches.undecided.iter().any(|other| other == name);
        let strictness = |level: &Resolution| (level.strictness(), level.retro_rate);
        let mut strictest = matched.iter().all(|(name, _)| is_undecided(name)).then(|| (class.clone(), None));
        for &(name, terms) in &matched {
            let level = class.at_level_of(terms, self.audit.sample_rate, case.reversible);
            if strictest.as_ref().is_none_or(|(other, _)| strictness(&level) > strictness(other)) {
                strictest = Some((level, Some(name)));
            }
        }
        let (mut level, decided_by) = strictest.unwrap_or((class, None));
        for (name, terms) in matched {
            if let Some(roster) = &terms.approvers {
                level.approvers.get_or_insert_with(|| roster.clone()).retain(|id| roster.contains(id));
            }
            let how = if is_undecided(name) { "cannot be decided, so it can only tighten" } else { "matches" };
            let decides = if decided_by == Some(name) { ", which decides" } else { "" };
            level.notes.push(format!("rules.{name} {how}, and says {}{decides}", terms.autonomy.name()));
        }
        let needs = self.needs(case.matches);
        level.notes.extend(needs.quorum.map(|quorum| format!("it needs the votes of {quorum} people")));
        level.notes.extend(needs.passkey.then(|| "only a passkey approves it".into()));
        (level, decided_by)
    }
}

fn level_reason(rule: &Resolution, case: &Case, decided_by: Option<&str>) -> Reason {
    let (class, level, is_floor) = (case.class, rule.autonomy.name(), rule.provenance == Provenance::Floor);
    let source = match (decided_by, &rule.pattern) {
        (Some(name), _) if case.matches.undecided.iter().any(|other| other == name) => {
            Some(format!("the rule {name}, which may apply,"))
        }
        (Some(name), _) => Some(format!("the rule {name}")),
        (None, pattern) => pattern.as_ref().map(|pattern| format!("the rule for {pattern}")),
    };
    let mut text = match source {
        Some(source) if is_floor => format!("it cannot be undone, and {source} lacks allow_irreversible"),
        None if is_floor => format!("it cannot be undone, and no rule with allow_irreversible covers {class}"),
        Some(source) => format!("{source} is {level}"),
        None => format!("no rule covers {class}, and the default is {level}"),
    };
    if rule.autonomy <= Autonomy::Manual && !case.matches.undecided.is_empty() {
        text += &format!(
            " (undecided, as a fact is missing or of another type than its test, or the agent is not authenticated: {})",
            case.matches.undecided.join(", ")
        );
    }
    Reason { name: is_floor.then_some(IRREVERSIBLE), text }
}

impl Assessment {
    pub(crate) fn raised_by(&self) -> Option<&'static str> {
        self.reasons.first()?.name
    }

    /// Whether nothing but repeated failures sends it to a human.
    pub(crate) fn is_only_failing(&self) -> bool {
        self.reasons.iter().all(|reason| reason.name == Some("failures"))
    }
}

impl fmt::Display for Assessment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.reasons.iter().map(|reason| reason.text.as_str()).collect::<Vec<_>>().join("; "))
    }
}
