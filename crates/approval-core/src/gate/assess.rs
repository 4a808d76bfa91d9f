//! Bringing what the log and the process know to the policy's [assessment](Policy::assess).

use approval_log::{EventKind, Topic};
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

use super::{Action, Gate, Txn};
use crate::{
    Actor, Class, Digest, Facts, Payload, Refusal, Remedy, Secret,
    exposure::Finding,
    policy::{Assessment, Case, Concern, Policy, Subject, Verdict},
    refusal::refuse,
};

const FAILURES_IN_A_ROW: usize = 3;

/// What a verb knows of an action besides its records.
#[derive(Default, Clone, Copy)]
pub(super) struct Known<'a> {
    pub payload: Option<&'a Payload>,
    /// The adapter that would carry it out, and what that says of the payload.
    pub adapter: Option<(&'a str, &'a Facts)>,
    /// Its adapter's word.
    pub reversible: Option<bool>,
    pub ask_human: bool,
    /// Each proposal is its own task, so its failures are also counted over its proposer's actions of that class.
    pub proposer: Option<&'a Actor>,
}

impl Gate {
    /// Whether the policy would let this declared action start with nobody asked, as far as its declaration tells.
    #[doc(hidden)]
    pub fn needs_no_grant(&self, action: &Action) -> Result<bool, Refusal> {
        let policy = self.read(|txn| Ok(txn.last_attested.clone()))?;
        Ok(policy.is_some_and(|policy| {
            policy.assess(&self.examined(&policy, action.clone()).case()).verdict == Verdict::GoAhead
        }))
    }
}

impl Action {
    /// With its rules and cost worked out afresh. What its records say of them is only their writer's word.
    pub(super) fn examined(mut self, policy: &Policy, payload: Option<&Payload>, facts: Option<&Facts>) -> Self {
        let agent = Some(&self.agent).filter(|_| self.is_authenticated);
        self.matches = policy.matches(&self.class, &Subject { agent, facts, payload: payload.map(Payload::value) });
        if let Some(facts) = facts {
            self.set_adapter_cost(facts.cost());
            self.concern = facts.handling().concern;
        }
        self
    }

    /// What is known of it, with whatever sent it to a human.
    pub(super) fn case(&self) -> Case<'_> {
        let recorded = self.asked().and_then(|asked| asked.raised_by.as_deref());
        let case = Case::new(&self.class, self.reversible, &self.matches).with_recorded(recorded);
        case.with_any(self.concern)
            .with(Concern::AskedBefore, self.asked().is_some())
            .with(Concern::NoCost, self.is_proposal() && self.lacks_cost())
    }

    /// As opposed to a declared action's request, which names no adapter.
    pub(super) fn is_proposal(&self) -> bool {
        self.request.is_some() && self.adapter.is_some()
    }

    pub(super) fn lacks_cost(&self) -> bool {
        self.claimed_cost.or(self.adapter_cost).is_none()
    }
}

impl Assessment {
    pub(super) fn unless_refused(self, class: &Class) -> Result<Self, Refusal> {
        match (self.verdict, &self.decided_by) {
            (Verdict::Refuse, Some(_)) => {
                refuse!(ClassHumanOnly, "the policy keeps this for humans, since {self}; ask a human to do it")
            }
            (Verdict::Refuse, None) => refuse!(
                ClassHumanOnly,
                "the policy keeps {class} for humans, so it cannot be requested or run here; ask a human to do it"
            ),
            _ => {}
        }
        Ok(self)
    }
}

impl Txn<'_> {
    /// For an [examined](Action::examined) action. It refuses what the policy keeps for humans.
    pub fn assess(&self, policy: &Policy, action: &Action, known: Known) -> Result<Assessment, Refusal> {
        let is_proposal = known.proposer.is_some() || action.is_proposal();
        let mut case =
            Case::new(&action.class, known.reversible.filter(|can| !can).or(action.reversible), &action.matches)
                .with_any(action.concern)
                .with(Concern::NoCost, is_proposal && action.lacks_cost());
        let by_policy = policy.assess(&case).unless_refused(&action.class)?;
        if by_policy.verdict == Verdict::Ask || known.ask_human {
            case.standing_approval = self.standing_approval_for(policy, action, known)?;
        }
        // The other concerns cost a scan and two look-ups, and could not change the answer.
        if by_policy.verdict == Verdict::Ask && case.standing_approval.is_none() {
            return Ok(by_policy);
        }
        let findings = known.payload.filter(|_| !action.class.is_read()).map(|payload| self.findings(payload));
        let draw = by_policy.rule.live_rate.map(|rate| {
            self.sampling_secret(policy).map(|secret| action.payload_hash.is_none_or(|hash| drawn(&secret, hash, rate)))
        });
        let of_proposer = known.proposer.map(|actor| Topic::ClassOutcomes(actor.clone(), action.class.clone()));
        let mut is_failing = false;
        for outcomes in of_proposer.into_iter().chain([Topic::TaskOutcomes(action.task.clone())]) {
            let latest = self.ledger.find(&outcomes, u64::MAX, FAILURES_IN_A_ROW)?;
            is_failing |=
                latest.iter().filter(|record| record.kind() == EventKind::Failed).count() == FAILURES_IN_A_ROW;
        }
        let case = case
            .with(Concern::UntrustedContent, findings.transpose()?.is_some_and(|found| !found.is_empty()))
            .with(Concern::LiveDraw, draw == Some(Some(true)))
            .with(Concern::NoSamplingSecret, draw == Some(None))
            .with(Concern::Failures, is_failing)
            .with(Concern::Requester, known.ask_human)
            .with(Concern::AskedBefore, action.asked().is_some());
        Ok(policy.assess(&case))
    }

    /// The convention refuses the next action of a failing task, where a proposal would ask a human by itself.
    pub fn assess_declared(&self, policy: &Policy, action: &Action, known: Known) -> Result<Assessment, Refusal> {
        let assessment = self.assess(policy, action, known)?;
        if assessment.is_only_failing() {
            let (task, advice) = (&action.task, self.advice(Remedy::AskHuman(action)));
            refuse!(LoopEscalated, "three actions of {task} failed in a row, so the next needs a human; {advice}");
        }
        Ok(assessment)
    }

    pub fn findings(&self, payload: &Payload) -> Result<Vec<Finding>, Refusal> {
        let mut findings = self.findings_on_record(payload)?;
        for exposures in &self.gate.exposures {
            findings.extend(exposures.scan(payload.value(), self.now())?);
        }
        Ok(findings)
    }

    pub fn sampling_secret(&self, policy: &Policy) -> Option<Secret> {
        (self.gate.sampling_secret)(policy.sampling_secret_env()?).filter(|secret| !secret.expose().is_empty())
    }
}

/// The convention's keyed draw: the top 53 bits of an HMAC of the hash's text, as a fraction, against `rate`.
pub(super) fn drawn(secret: &Secret, hash: Digest, rate: f64) -> bool {
    let Ok(mac) = Hmac::<Sha256>::new_from_slice(secret.expose().as_bytes()) else { return true };
    let tag = mac.chain_update(hash.to_string()).finalize().into_bytes();
    let top = tag.first_chunk().map_or(0, |bytes| u64::from_be_bytes(*bytes) >> 11);
    (top as f64 / (1u64 << 53) as f64) < rate
}
