//! Recording a start.

use approval_log::{Draft, event};
use serde::{Deserialize, Serialize};

use super::{
    Gate, State,
    gesture::require_caller,
    propose::checked_name,
    request::{HARNESS, listed},
    settle::is_loggable,
};
use crate::{
    ActionKey, Actor, Adapter, AgentSide, Class, Code, Digest, Facts, Payload, Refusal, Remedy, TaskId, Token,
    adapter::caught,
    facts_of,
    policy::{Autonomy, Case, Verdict},
    refusal::refuse,
};

/// Who wants to execute which action, and what they bring.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Attempt {
    /// Who executes it.
    pub actor: Actor,
    /// The action.
    pub key: ActionKey,
    /// Its grant's token, unless that delivers itself or the policy allows the action.
    pub token: Option<Token>,
    /// Its payload. The default is the stored one.
    pub payload: Option<Payload>,
    /// An agent's host runs it and reports no outcome.
    #[doc(hidden)]
    pub harness: bool,
    /// Another process runs it, so this one's presence says nothing about it.
    #[doc(hidden)]
    pub runs_elsewhere: bool,
}

impl Attempt {
    /// An attempt with no token and the stored payload.
    pub fn new(actor: Actor, key: ActionKey) -> Self {
        Self { actor, key, token: None, payload: None, harness: false, runs_elsewhere: false }
    }

    /// Presents a token.
    #[must_use]
    pub fn with_token(self, token: impl Into<Option<Token>>) -> Self {
        Self { token: token.into(), ..self }
    }

    /// Presents a payload, which must have the bound hash.
    #[must_use]
    pub fn with_payload(self, payload: impl Into<Option<Payload>>) -> Self {
        Self { payload: payload.into(), ..self }
    }
}

/// A start that is durably on record.
#[doc(hidden)]
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Start {
    pub task: TaskId,
    pub class: Class,
    pub autonomy: String,
    pub seq: u64,
    pub hash: Digest,
}

/// An attempt with its payload and what its adapter says, gathered before the store is locked.
#[derive(Clone)]
pub(crate) struct Spend {
    pub attempt: Attempt,
    pub payload: Payload,
    pub adapter: String,
    pub reversible: Option<bool>,
    reference: Option<String>,
    /// Or why the adapter cannot use the payload.
    pub facts: Result<Facts, Refusal>,
}

impl Spend {
    pub fn new(attempt: Attempt, (class, payload): (Class, Payload), adapter: &dyn Adapter) -> Result<Self, Refusal> {
        let name = checked_name(adapter)?;
        if !adapter.serves(&class) {
            let served = adapter.classes().join(", ");
            refuse!(
                AdapterClassMismatch,
                "{} is {class}, and {name} serves only {served}; use another adapter",
                attempt.key
            );
        }
        let facts = facts_of(adapter, payload.value(), Code::AdapterPrecheckRefused);
        facts.as_ref().map_or(Ok(()), |facts| facts.check_class(&class))?;
        let reference = caught(|| adapter.reference(&attempt.key, &payload)).flatten().filter(|text| is_loggable(text));
        Ok(Self { attempt, payload, adapter: name.into(), reversible: adapter.reversible(), reference, facts })
    }
}

impl Gate {
    /// Spends an action that its caller then carries out elsewhere, and later [finishes](Self::finish).
    #[doc(hidden)]
    pub fn start(&self, attempt: Attempt, adapter: &dyn Adapter) -> Result<Start, Refusal> {
        let bound = self.class_and_payload(&attempt)?;
        self.spend(&Spend::new(attempt, bound, adapter)?)
    }

    pub(crate) fn class_and_payload(&self, attempt: &Attempt) -> Result<(Class, Payload), Refusal> {
        require_caller(&attempt.actor)?;
        self.read(|txn| {
            let action = txn.action(&attempt.key)?;
            let stored = || action.bound_hash().and_then(|hash| txn.payload(hash)).transpose();
            let Some(payload) = attempt.payload.clone().map(Ok).or_else(stored).transpose()? else {
                action.refuse_if_started()?;
                refuse!(
                    PayloadUnavailable,
                    "the payload of {} is not stored; {}",
                    action.key,
                    txn.advice(Remedy::PassPayload)
                );
            };
            Ok((action.class, payload))
        })
    }

    /// Every check of [`spend`](Self::spend), without spending.
    pub(crate) fn preview(&self, spend: &Spend) -> Result<(), Refusal> {
        self.write(|txn| txn.authorize(spend).map(drop))
    }

    pub(crate) fn spend(&self, spend: &Spend) -> Result<Start, Refusal> {
        let runs_here = !spend.attempt.harness && !spend.attempt.runs_elsewhere;
        let executor =
            runs_here.then(|| self.store.presence()).transpose().map_err(|error| self.store_refusal(error))?.flatten();
        let start = self.write(|txn| {
            let (policy, action, assessment) = txn.authorize(spend)?;
            // Its outcome would be unsigned, so nobody would believe it and the action would stay open for ever.
            if txn.trust.is_protected() && txn.trust.signer().is_none() && !AgentSide::NAMES.contains(&&*spend.adapter)
            {
                let advice = txn.advice(Remedy::UseOwnerKey);
                refuse!(
                    PassphraseRequired,
                    "this log is protected, so the start of {} must be signed by the owner's key; {advice}",
                    action.key
                );
            }
            let started = event::Started::default()
                .class(action.class.clone())
                .est_cost_usd(action.cost)
                .payload_hash(spend.payload.hash())
                .adapter(spend.adapter.clone())
                .executor(executor.clone())
                .reference(spend.reference.clone())
                .policy_sha256(policy.sha256())
                .adapter_cost_usd(action.adapter_cost)
                .rule(assessment.decided_by)
                .rules(listed(&action.matches.rules))
                .undecided_rules(listed(&action.matches.undecided))
                .standing_approval(assessment.standing_approval.clone())
                .execution(spend.attempt.harness.then(|| HARNESS.to_owned()))
                .grant_seq(action.grant.as_ref().map(|grant| grant.seq()))
                .token_sha256(action.granted().and_then(|granted| granted.token_sha256));
            let start = txn.append_signed(action.about(Draft::new(spend.attempt.actor.clone(), started)))?;
            let head = start.head();
            let by_human = action.grant.is_some() || assessment.standing_approval.is_some();
            let autonomy = if by_human { Autonomy::Manual } else { assessment.rule.autonomy };
            if action.grant.is_none() && autonomy != Autonomy::Autonomous {
                txn.keep_payload(&spend.payload);
                txn.sample_if_drawn(&policy, &action, &start)?;
            }
            let autonomy = autonomy.as_str().into();
            Ok(Start { task: action.task, class: action.class, autonomy, seq: head.seq, hash: head.hash })
        })?;
        self.keyring.forget(&spend.attempt.key);
        Ok(start)
    }

    /// Why a started action may never be tried again, if it may not. An error means not now.
    pub(crate) fn objection_to_another_try(&self, spend: &Spend) -> Result<Option<String>, Refusal> {
        self.read(|txn| {
            let action = txn.action(&spend.attempt.key)?;
            if action.state != State::Started || action.is_stopped {
                return Ok(Some("a human ended it".into()));
            }
            let policy = txn.attested()?;
            let action = action.examined(&policy, Some(&spend.payload), spend.facts.as_ref().ok());
            let standing = action.standing_approval.as_ref().map(|key| txn.action(key)).transpose()?;
            let grant = action
                .grant
                .as_ref()
                .or(standing.as_ref().filter(|it| it.state == State::Granted).and_then(|it| it.grant.as_ref()));
            let reversible = spend.reversible.filter(|can| !can).or(action.reversible);
            Ok(match (policy.assess(&Case::new(&action.class, reversible, &action.matches)).verdict, grant) {
                (Verdict::Refuse, _) => Some("the policy now keeps it for humans".into()),
                (_, Some(grant)) => txn.lost_authority(&policy, &action, grant, &spend.adapter)?,
                (Verdict::GoAhead, None) if standing.is_none() => None,
                (_, None) => Some("it now needs a human".into()),
            })
        })
    }
}
