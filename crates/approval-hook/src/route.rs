//! From a call's classes to what the policy wants done about it.

use approval_core::{
    Class,
    policy::{Autonomy, Case, Concern, Limits, Matches, Policy, Resolution, Verdict},
};

use crate::{Findings, class};

/// What becomes of a call.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Route {
    /// It goes ahead, and nothing is recorded.
    Pass,
    /// Each of these is proposed, the strictest first, and all must start.
    Gate(Vec<Proposed>),
    /// No grant could allow it, because of this class.
    Deny(String),
}

/// One action for the gate.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Proposed {
    /// Its class.
    pub class: Class,
    /// Whether its class alone would have a human asked.
    pub asks: bool,
    /// Whether a human is asked whatever the rules say, and unless a standing approval covers this very call.
    pub insists: bool,
}

struct Judged {
    proposed: Proposed,
    rule: Resolution,
    /// The rule's level, or manual if the class is guarded and the rule does not name it.
    level: Autonomy,
    /// Named rules may tighten or loosen it, and only the gate knows which match.
    has_rules: bool,
}

/// The strictest class decides, and of equally strict ones the gravest. Another is proposed beside it only if it has approvers or limits that would be lost.
pub fn route(findings: &Findings, policy: &Policy) -> Route {
    let mut judged = Vec::new();
    for name in findings.classes.keys() {
        match name.parse().map(|class| judge(class, policy)) {
            Ok(one) if !class::is_denied(name) && one.level != Autonomy::HumanOnly => judged.push(one),
            _ => return Route::Deny(name.clone()),
        }
    }
    judged.retain(|one| one.level != Autonomy::Autonomous || one.has_limits() || one.has_rules);
    judged.sort_by_key(|one| {
        (one.level, one.roster_size(), !one.has_limits(), class::mildness(one.proposed.class.as_str()))
    });
    let mut kept: Vec<Judged> = Vec::new();
    for one in judged {
        match kept.iter_mut().find(|stricter| stricter.covers(&one)) {
            // A standing approval of the stricter class is no yes to this one.
            Some(stricter) => stricter.proposed.insists |= one.proposed.asks,
            None => kept.push(one),
        }
    }
    if kept.is_empty() { Route::Pass } else { Route::Gate(kept.into_iter().map(|one| one.proposed).collect()) }
}

fn judge(class: Class, policy: &Policy) -> Judged {
    let unmatched = Matches::default();
    let case = Case::new(&class, None, &unmatched);
    let pattern = policy.resolve(&class, None).pattern;
    let pattern = pattern.as_ref().map_or("", |pattern| pattern.as_str());
    let insists =
        class::is_guarded(class.as_str()) && pattern != class.as_str() && !pattern.starts_with(class::POLICY_EDIT);
    let assessment = policy.assess(&case.with(Concern::Requester, insists));
    let asks = assessment.verdict == Verdict::Ask;
    let level = if asks { Autonomy::Manual } else { assessment.rule.autonomy };
    Judged {
        has_rules: policy.has_rules_for(&class),
        proposed: Proposed { class, asks, insists },
        rule: assessment.rule,
        level,
    }
}

impl Judged {
    /// Whether proposing this, which is at least as strict, does all that proposing `other` would.
    fn covers(&self, other: &Self) -> bool {
        let within = |theirs: &Vec<String>| {
            self.rule.approvers.as_ref().is_some_and(|ours| ours.iter().all(|id| theirs.contains(id)))
        };
        let may_ask = other.level <= Autonomy::SupervisedLive;
        let is_sampled_as_often = self.level == Autonomy::Manual
            || (self.rule.live_rate >= other.rule.live_rate && self.rule.retro_rate >= other.rule.retro_rate);
        !self.has_rules
            && !other.has_rules
            && (!may_ask || other.rule.approvers.as_ref().is_none_or(within))
            && is_sampled_as_often
            && (!other.has_limits() || self.rule.pattern == other.rule.pattern)
    }

    fn has_limits(&self) -> bool {
        self.rule.limits != Limits::default()
    }

    fn roster_size(&self) -> usize {
        self.rule.approvers.as_ref().map_or(usize::MAX, Vec::len)
    }
}
