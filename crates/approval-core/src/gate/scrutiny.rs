//! Whether an action needs a human. Everything here can raise scrutiny above the policy's, and nothing lowers it.

use approval_log::{EventKind, Topic};
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

use super::{Action, Txn};
use crate::{
    Class, Digest, Payload, Refusal, Secret,
    exposure::Finding,
    policy::{Autonomy, Policy, Resolution},
    refusal::refuse,
};

const FAILURES_IN_A_ROW: usize = 3;

/// Why a human is asked about an action that its class would let through. A request records it as `raised_by`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Raised {
    Irreversible,
    LiveDraw,
    NoSamplingSecret,
    UntrustedContent,
    Failures,
    Requester,
}

impl Raised {
    const ALL: [Self; 6] = [
        Self::Irreversible,
        Self::LiveDraw,
        Self::NoSamplingSecret,
        Self::UntrustedContent,
        Self::Failures,
        Self::Requester,
    ];

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|raised| raised.name() == name)
    }

    pub fn name(self) -> &'static str {
        self.words().0
    }

    pub fn reason(self) -> &'static str {
        self.words().1
    }

    fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::Irreversible => ("irreversible", "it cannot be undone"),
            Self::LiveDraw => ("live-draw", "it was drawn for live review"),
            Self::NoSamplingSecret => {
                ("no-sampling-secret", "its class is drawn for live review, and there is no sampling secret")
            }
            Self::UntrustedContent => ("untrusted-content", "it repeats untrusted text that the agent read"),
            Self::Failures => ("failures", "three attempts in a row failed"),
            Self::Requester => ("requester", "its requester asked for a human"),
        }
    }
}

/// The policy's rule for an action, unless the class is kept for humans.
pub(super) fn rule(policy: &Policy, class: &Class, reversible: Option<bool>) -> Result<Resolution, Refusal> {
    let rule = policy.resolve(class, reversible);
    if rule.autonomy == Autonomy::HumanOnly {
        refuse!(
            ClassHumanOnly,
            "the policy keeps {class} for humans, so it cannot be requested or run here; ask a human to do it"
        );
    }
    Ok(rule)
}

impl Txn<'_> {
    /// For an action whose own rule would let it through. `reversible` is its adapter's word, if that is known.
    pub fn raised(
        &self,
        policy: &Policy,
        action: &Action,
        reversible: Option<bool>,
        payload: Option<&Payload>,
    ) -> Result<Option<Raised>, Refusal> {
        let rule = policy.resolve(&action.class, reversible.filter(|can| !can).or(action.reversible));
        if rule.autonomy == Autonomy::Manual {
            return Ok(Some(Raised::Irreversible));
        }
        if let Some(payload) = payload.filter(|_| !action.class.is_read())
            && !self.findings(payload)?.is_empty()
        {
            return Ok(Some(Raised::UntrustedContent));
        }
        if rule.autonomy != Autonomy::SupervisedLive {
            return Ok(None);
        }
        let Some(secret) = self.sampling_secret(policy) else { return Ok(Some(Raised::NoSamplingSecret)) };
        let passed_over =
            action.payload_hash.zip(rule.live_rate).is_some_and(|(hash, rate)| !drawn(&secret, hash, rate));
        Ok((!passed_over).then_some(Raised::LiveDraw))
    }

    pub fn findings(&self, payload: &Payload) -> Result<Vec<Finding>, Refusal> {
        let mut findings = Vec::new();
        for exposures in &self.gate.exposures {
            findings.extend(exposures.scan(payload.value(), self.now())?);
        }
        Ok(findings)
    }

    pub fn sampling_secret(&self, policy: &Policy) -> Option<Secret> {
        (self.gate.sampling_secret)(policy.sampling_secret_env()?).filter(|secret| !secret.expose().is_empty())
    }

    pub fn refuse_if_looping(&self, action: &Action) -> Result<(), Refusal> {
        if self.keeps_failing(action, &Topic::TaskOutcomes(action.task.clone()))? {
            let (task, key) = (crate::shell_word(action.task.as_str()), action.word());
            let advice = format!("ask one with `approval request {task} --action {key} --ask-human`");
            refuse!(LoopEscalated, "three actions of {task} failed in a row, so the next needs a human; {advice}");
        }
        Ok(())
    }

    pub fn keeps_failing(&self, action: &Action, outcomes: &Topic) -> Result<bool, Refusal> {
        if action.class.is_read() {
            return Ok(false);
        }
        let latest = self.ledger.find(outcomes, u64::MAX, FAILURES_IN_A_ROW)?;
        Ok(latest.len() == FAILURES_IN_A_ROW && latest.iter().all(|record| record.kind() == EventKind::Failed))
    }
}

/// The convention's keyed draw: the top 53 bits of an HMAC of the hash's text, as a fraction, against `rate`.
pub(super) fn drawn(secret: &Secret, hash: Digest, rate: f64) -> bool {
    let Ok(mac) = Hmac::<Sha256>::new_from_slice(secret.expose().as_bytes()) else { return true };
    let tag = mac.chain_update(hash.to_string()).finalize().into_bytes();
    let top = tag.first_chunk().map_or(0, |bytes| u64::from_be_bytes(*bytes) >> 11);
    (top as f64 / (1u64 << 53) as f64) < rate
}
