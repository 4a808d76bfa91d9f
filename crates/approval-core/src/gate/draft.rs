//! Trying out a policy that need not be in force.

#![allow(missing_docs)]

use std::sync::Arc;

use approval_log::{Event, Record};

use super::{AdapterSource, Gate, propose::class_and_facts};
use crate::{
    Adapter, Class, Code, Facts, Money, Payload, Refusal,
    policy::{
        Assessment, Autonomy, Case, ChangeEffect, Concern, Example, Matches, PluginPin, Policy, Subject, Verdict,
    },
    refusal::refuse,
};

/// A policy with the adapters to try it on. An agent may have written it, so a program that only it pins does not run
/// until [`confirm_programs`](Self::confirm_programs).
#[doc(hidden)]
pub struct PolicyDraft {
    pub(super) policy: Arc<Policy>,
    pub(super) gate: Gate,
    adapters: Arc<dyn AdapterSource>,
    unconfirmed: Vec<PluginPin>,
    was_attested: bool,
}

/// What a policy makes of an [`Example`], without the log.
#[doc(hidden)]
#[derive(Debug, Clone)]
pub struct Assessed {
    pub class: Class,
    pub facts: Facts,
    /// The higher of the adapter's and the agent's.
    pub cost: Option<Money>,
    pub matches: Matches,
    /// Why each other rule for its class does not match.
    pub misses: Vec<String>,
    pub assessment: Assessment,
}

impl Gate {
    #[doc(hidden)]
    pub fn draft(&self, policy: &Arc<Policy>) -> Result<PolicyDraft, Refusal> {
        let has_these_bytes = |record: &Record| matches!(record.event(), Event::PolicyUpdated(attested) if attested.sha256 == Some(policy.sha256()));
        let (in_force, was_attested) =
            self.read(|txn| Ok((txn.last_attested.clone(), txn.attestations.iter().any(has_these_bytes))))?;
        let agreed = in_force.as_deref().map_or(&[][..], Policy::plugins);
        let mut unconfirmed = policy.plugins().to_vec();
        unconfirmed.retain(|pin| !agreed.iter().any(|old| (&old.program, old.sha256) == (&pin.program, pin.sha256)));
        let without = WithoutPrograms { adapters: self.adapters.clone(), programs: unconfirmed.clone() };
        let gate = self.clone().with_adapter_source(Arc::new(without));
        Ok(PolicyDraft { policy: policy.clone(), gate, adapters: self.adapters.clone(), unconfirmed, was_attested })
    }

    /// The latest attestation that counts or, with `at`, the latest up to that record, and its text.
    #[doc(hidden)]
    pub fn attested_text(&self, at: Option<u64>) -> Result<(u64, Arc<Policy>), Refusal> {
        self.read(|txn| {
            let last = txn.head().map_or(0, |head| head.seq);
            let record = match at {
                Some(at) if at > last => refuse!(Usage, "there is no record {at}; the log ends at {last}"),
                Some(at) => txn.attestations.iter().find(|it| it.seq() <= at && txn.trust.believes_human(it)),
                None => txn.attestation.as_ref(),
            };
            let Some(record) = record else {
                refuse!(PolicyNotAttested, "no policy had been attested by record {}", at.unwrap_or(last));
            };
            let policy = at.map_or_else(|| txn.last_attested.clone(), |_| txn.stored_policy(record));
            let Some(policy) = policy else {
                refuse!(PayloadUnavailable, "the text that record {} attested is not stored", record.seq());
            };
            Ok((record.seq(), policy))
        })
    }
}

impl PolicyDraft {
    pub fn policy(&self) -> &Arc<Policy> {
        &self.policy
    }

    /// Those that it pins, the attested policy does not, and no human has confirmed.
    pub fn unconfirmed_programs(&self) -> &[PluginPin] {
        &self.unconfirmed
    }

    /// Call this only once a human has agreed to each path and hash, or to these bytes as a whole.
    #[must_use]
    pub fn confirm_programs(self) -> Self {
        Self { gate: self.gate.with_adapter_source(self.adapters.clone()), unconfirmed: Vec::new(), ..self }
    }

    /// Refuses a policy that must not be attested, and otherwise returns warnings about rules that have no effect.
    pub fn vet(&self) -> Result<Vec<String>, Refusal> {
        let barred = |why| Refusal::new(Code::PolicyInvalid, format!("this policy cannot be attested: {why}"));
        if let Some(fault) = self.policy.bare_boolean().filter(|_| !self.was_attested) {
            return Err(barred(format!("{fault}; a bare true or false is no name, so quote it if you mean one")));
        }
        // Only the adapter compiles an entry's schema. A gate that has no such adapter cannot use the entry either.
        let loaded = self.policy.http_entries().iter().map(|entry| self.gate.adapters.get(&self.policy, &entry.name));
        if let Some(flaw) = loaded.filter_map(Result::err).find(|refusal| refusal.code == Code::PolicyInvalid) {
            return Err(barred(flaw.message));
        }
        let (mut adapters, mut unloaded) = (Vec::new(), Vec::new());
        // A policy without rules is attested without running anything.
        for name in self.gate.adapters.names(&self.policy).iter().filter(|_| self.policy.has_rules()) {
            match self.gate.adapters.get(&self.policy, name) {
                Ok(adapter) => adapters.push(adapter),
                Err(refusal) => {
                    unloaded.push(format!("the rules were not checked against {name}: {}", refusal.message))
                }
            }
        }
        let warnings =
            self.policy.vet_rules(&adapters).map_err(|why| barred([&[why], &unloaded[..]].concat().join("; ")))?;
        for expected in self.policy.examples() {
            let (line, wanted) = (expected.line, expected.level.name());
            let assessed = self.assess(&expected.example).map_err(|refusal| {
                barred(format!("line {line}: the example expects {wanted} and cannot be run: {}", refusal.message))
            })?;
            if assessed.level() != wanted {
                let why = [&[assessed.assessment.to_string()], &assessed.misses[..]].concat().join("; ");
                let got = assessed.level();
                return Err(barred(format!("line {line}: the example expects {wanted} and gets {got}, because {why}")));
            }
        }
        let roster = self.gate.roster()?;
        let misspelt = self.policy.misspelt_names(&adapters, &self.gate.agents, &roster);
        let short = self.policy.short_of_people(&roster);
        Ok([unloaded, warnings, misspelt, short, Vec::from_iter(self.standing_approvals_outlast()?)].concat())
    }

    /// A stricter level that still lets a human grant leaves them in force, which its author may not expect.
    fn standing_approvals_outlast(&self) -> Result<Option<String>, Refusal> {
        let in_force = self.gate.read(|txn| Ok(txn.last_attested.clone()))?;
        let changes = in_force.map(|earlier| earlier.diff(&self.policy)).unwrap_or_default();
        let tightens = changes.iter().any(|change| change.effect == ChangeEffect::Tightens);
        let count = if tightens { self.gate.standing_approvals()?.len() } else { 0 };
        Ok((count > 0).then(|| format!("standing approvals ({count}) still cover what this policy would ask a human about; revoke any that should end")))
    }

    /// As for a proposal by an authenticated agent that has no history.
    pub fn assess(&self, example: &Example) -> Result<Assessed, Refusal> {
        let adapter = self.gate.adapters.get(&self.policy, &example.adapter)?;
        let payload = Payload::new(&example.payload)?;
        let (class, facts) = class_and_facts(&*adapter, example.class.as_ref(), &payload)?;
        let subject = Subject { agent: example.agent.as_ref(), facts: Some(&facts), payload: Some(payload.value()) };
        let (matches, misses) = (self.policy.matches(&class, &subject), self.policy.misses(&class, &subject));
        let cost = facts.cost().max(example.cost);
        let case = Case::new(&class, adapter.reversible(), &matches).with(Concern::NoCost, cost.is_none());
        let assessment = self.policy.assess(&case.with_any(facts.handling().concern));
        Ok(Assessed { class, facts, cost, matches, misses, assessment })
    }
}

impl Assessed {
    /// As an example's `expect` spells it. Whatever asks a human is `manual`.
    pub fn level(&self) -> &'static str {
        if self.assessment.verdict == Verdict::Ask { Autonomy::Manual } else { self.assessment.rule.autonomy }.name()
    }
}

struct WithoutPrograms {
    adapters: Arc<dyn AdapterSource>,
    programs: Vec<PluginPin>,
}

impl AdapterSource for WithoutPrograms {
    fn names(&self, policy: &Policy) -> Vec<String> {
        self.adapters.names(policy)
    }

    fn get(&self, policy: &Policy, name: &str) -> Result<Arc<dyn Adapter>, Refusal> {
        if let Some(PluginPin { program, .. }) = self.programs.iter().find(|pin| pin.name == name) {
            refuse!(
                PolicyNotAttested,
                "no attested policy pins {} with that hash, so it is not run; a human can confirm it on a terminal",
                program.display()
            );
        }
        self.adapters.get(policy, name)
    }
}
