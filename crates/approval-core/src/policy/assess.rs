//! The one answer to "does this action need a human, and why?". It is pure: the gate brings what the log says.

#![doc(hidden)]
#![allow(missing_docs)]

use std::fmt;

use approval_log::Class;

use super::{Autonomy, Policy, Provenance, Resolution};

/// What is known about an action.
#[derive(Debug, Clone)]
pub struct Case<'a> {
    pub class: &'a Class,
    /// Whether it can be undone, if its adapter or its requester said.
    pub reversible: Option<bool>,
    pub concerns: Vec<Concern>,
}

/// A reason to ask a human that the policy's text cannot know. None ever lets an action through.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Concern {
    UntrustedContent,
    LiveDraw,
    NoSamplingSecret,
    Failures,
    GrantOutdated,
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
    (Concern::GrantOutdated, "grant-outdated", "its earlier grant no longer meets the policy"),
    (Concern::Requester, "requester", "its requester asked for a human"),
    (
        Concern::AskedBefore,
        "asked-before",
        "a human was asked about it under an earlier policy, so it never goes ahead unasked",
    ),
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
    pub fn new(class: &'a Class, reversible: Option<bool>) -> Self {
        Self { class, reversible, concerns: Vec::new() }
    }

    #[must_use]
    pub fn with(mut self, concern: Concern, applies: bool) -> Self {
        self.concerns.extend(applies.then_some(concern));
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
        let rule = self.resolve(case.class, case.reversible);
        let mut reasons = Vec::new();
        reasons.extend((rule.autonomy <= Autonomy::Manual).then(|| level_reason(&rule, case.class)));
        for &(concern, name, text) in CONCERNS.iter().filter(|known| case.concerns.contains(&known.0)) {
            let counts = match concern {
                Concern::UntrustedContent | Concern::Failures => !case.class.is_read(),
                Concern::Requester | Concern::AskedBefore => reasons.iter().all(|it| it.name == Some("failures")),
                _ => true,
            };
            reasons.extend(counts.then(|| Reason { name: Some(name), text: text.into() }));
        }
        let verdict = match rule.autonomy {
            Autonomy::HumanOnly => Verdict::Refuse,
            _ if reasons.is_empty() => Verdict::GoAhead,
            _ => Verdict::Ask,
        };
        reasons.extend(reasons.is_empty().then(|| level_reason(&rule, case.class)));
        Assessment { verdict, rule, reasons }
    }
}

fn level_reason(rule: &Resolution, class: &Class) -> Reason {
    let (level, is_floor) = (rule.autonomy.name(), rule.provenance == Provenance::Floor);
    let text = match &rule.pattern {
        Some(pattern) if is_floor => {
            format!("it cannot be undone, and the rule for {pattern} lacks allow_irreversible")
        }
        None if is_floor => format!("it cannot be undone, and no rule with allow_irreversible covers {class}"),
        Some(pattern) => format!("the rule for {pattern} is {level}"),
        None => format!("no rule covers {class}, and the default is {level}"),
    };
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
