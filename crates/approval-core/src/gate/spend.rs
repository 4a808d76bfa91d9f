//! Finding the authority for a start, and recording it.

use approval_log::{Draft, event};
use serde::{Deserialize, Serialize};

use super::{
    Action, Gate, State, Txn,
    assess::Known,
    gesture::require_caller,
    propose::checked_name,
    request::{Ask, HARNESS, listed},
    settle::is_loggable,
};
use crate::{
    ActionKey, Actor, ActorKind, Adapter, AgentSide, Class, Code, Digest, Facts, Payload, Refusal, Remedy, TaskId,
    Token,
    adapter::caught,
    facts_of,
    keys::seal,
    policy::{Assessment, Autonomy, Case, Policy, Verdict},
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
    reversible: Option<bool>,
    reference: Option<String>,
    /// Or why the adapter cannot use the payload.
    facts: Result<Facts, Refusal>,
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
                (_, Some(grant)) => txn.lost_authority(&policy, &action, grant, &spend.adapter),
                (Verdict::GoAhead, None) if standing.is_none() => None,
                (_, None) => Some("it now needs a human".into()),
            })
        })
    }
}

impl Txn<'_> {
    fn authorize(&mut self, spend: &Spend) -> Result<(std::sync::Arc<Policy>, Action, Assessment), Refusal> {
        let mut action = self.action(&spend.attempt.key)?;
        if action.state == State::Indeterminate {
            return Err(action.unknown_outcome());
        }
        let policy = self.attested()?;
        action.refuse_if_standing_approval()?;
        if action.request.is_none() && action.agent.kind() == ActorKind::Human {
            (action.agent, action.is_authenticated) = (spend.attempt.actor.clone(), !self.trust.is_protected());
        }
        let is_its_payload = action.payload_hash == Some(spend.payload.hash());
        let facts = spend.facts.as_ref().ok().filter(|_| is_its_payload);
        let action = if is_its_payload { action.examined(&policy, Some(&spend.payload), facts) } else { action };
        let assessment = policy.assess(&action.case()).unless_refused(&action.class)?;
        let autonomy = assessment.rule.autonomy;
        if action.adapter.as_ref().is_some_and(|named| *named != spend.adapter) {
            refuse!(AdapterClassMismatch, "{} was proposed for another adapter than {}", action.key, spend.adapter);
        }
        action.refuse_if_suspended()?;
        let has_token = spend.attempt.token.is_some();
        if has_token && action.asked().is_none() && !action.has_started() && autonomy != Autonomy::Manual {
            refuse!(NotGranted, "nobody was asked about {}, so it has no token; leave the token out", action.key);
        }
        let assessment = if action.asked().is_some() || has_token {
            self.check_grant(&policy, &action, spend)?;
            spend.facts.clone()?;
            self.ask_again_if_outdated(&policy, &action, &spend.adapter)?;
            assessment
        } else {
            self.check_policy(&policy, autonomy, &action, spend)?
        };
        spend.facts.clone()?;
        Ok((policy, action, assessment))
    }

    fn check_grant(&self, policy: &Policy, action: &Action, spend: &Spend) -> Result<(), Refusal> {
        let granted = action.live_grant(spend.attempt.token.is_some())?;
        let key = &action.key;
        match (granted.execution.is_some(), spend.attempt.harness) {
            (true, true) if action.has_drifted(policy) => {
                refuse!(PolicyDrift, "the policy changed after {key} was granted; ask again")
            }
            (true, true) => {}
            (true, false) => refuse!(HarnessExecuted, "{key} was granted for an agent's host to run; retry it there"),
            (false, true) => refuse!(NotGranted, "{key} was not granted for an agent's host to run"),
            (false, false) => self.check_token(action, granted, spend)?,
        }
        if granted.payload_hash != Some(spend.payload.hash()) {
            action.check_payload(&spend.payload)?;
            refuse!(PayloadMismatch, "the grant of {key} is for other bytes than its request");
        }
        Ok(())
    }

    fn check_token(&self, action: &Action, granted: &event::Granted, spend: &Spend) -> Result<(), Refusal> {
        let key = &action.key;
        let unsealed = || seal::open(granted.token_sealed.as_ref()?, &self.gate.keyring.find(key)?, key);
        match spend.attempt.token.clone().or_else(unsealed) {
            Some(token) if granted.token_sha256.is_some_and(|digest| token.matches(&digest)) => Ok(()),
            Some(_) => refuse!(TokenMismatch, "that is not the token of {key}; use the one that its grant printed"),
            None if self.trust.is_protected() && granted.adapter.as_ref() == Some(&spend.adapter) => Ok(()),
            None if action.is_self_delivered() => {
                refuse!(
                    TokenRequired,
                    "the token of {key} is sealed to the process or workspace that asked; run it from there"
                )
            }
            None => refuse!(TokenRequired, "{key} is granted; {}", self.advice(Remedy::PassToken)),
        }
    }

    /// The path with no grant: the policy alone allows the action, or a human is asked now.
    fn check_policy(
        &mut self,
        policy: &Policy,
        autonomy: Autonomy,
        action: &Action,
        spend: &Spend,
    ) -> Result<Assessment, Refusal> {
        let (key, actor) = (&action.key, &spend.attempt.actor);
        action.refuse_if_started()?;
        action.refuse_if_dequeued()?;
        let payload = Some(&spend.payload).filter(|payload| action.payload_hash == Some(payload.hash()));
        let known = Known {
            payload,
            adapter: spend.facts.as_ref().ok().map(|facts| (spend.adapter.as_str(), facts)),
            reversible: spend.reversible,
            ask_human: action.wants_human,
            proposer: None,
        };
        let assessment = self.assess_declared(policy, action, known)?;
        // What was queued under a looser policy goes to a human below, since its proposer is only waiting.
        if action.state == State::Registered && autonomy == Autonomy::Manual && assessment.verdict == Verdict::Ask {
            refuse!(TokenRequired, "{key} needs a human's grant; {}", action.how_to_ask());
        }
        action.check_payload(&spend.payload)?;
        if assessment.verdict == Verdict::GoAhead {
            return self.check_budgets(policy, action, actor, "execution").map(|()| assessment);
        }
        spend.facts.clone()?;
        let (adapter, raised_by, harness) =
            (Some(spend.adapter.as_str()), assessment.raised_by(), spend.attempt.harness);
        let ask = Ask { payload, adapter, raised_by, harness, self_deliver: true, ..Ask::default() };
        // What was handed over stays its proposer's, whoever came to execute it.
        self.file_request(policy, action, if action.state == State::Queued { &action.requester } else { actor }, ask)?;
        self.keep_despite_refusal();
        let advice = self.advice(Remedy::Wait(key));
        refuse!(
            TokenRequired,
            "{key} needs a human because {assessment}, and one was asked; {advice}, and then try again"
        )
    }
}

impl Action {
    /// `Ok` if it has a grant that can still be spent, and otherwise what presenting that grant's token would get.
    pub fn spendable(&self) -> Result<(), Refusal> {
        self.refuse_if_standing_approval()?;
        self.live_grant(true).map(drop)
    }

    fn refuse_if_standing_approval(&self) -> Result<(), Refusal> {
        if self.is_standing_approval() {
            refuse!(NotGranted, "{} is a standing approval, which covers other actions and never starts", self.key);
        }
        Ok(())
    }

    /// Its grant, if that can still be spent. The codes are the convention's, which speak of a token if there is one.
    fn live_grant(&self, has_token: bool) -> Result<&event::Granted, Refusal> {
        let (key, state, ask) = (&self.key, self.state, self.how_to_ask());
        match (self.granted(), state) {
            (Some(granted), State::Granted) => Ok(granted),
            (Some(_), _) if self.has_started() && has_token => {
                refuse!(TokenConsumed, "the token of {key} is spent; {}", self.after_start())
            }
            (_, State::Revoked) => refuse!(TokenRevoked, "the grant of {key} was revoked; {ask}"),
            (granted, State::Expired) if has_token || granted.is_some() => {
                refuse!(TokenExpired, "{key} ran out of time; {ask}")
            }
            _ => {
                self.refuse_if_started()?;
                if let Some(edited) = &self.replaced_by {
                    refuse!(NotGranted, "a human replaced {key} with the edited {edited}; execute that one");
                }
                if state == State::Requested && !self.inert.is_empty() {
                    refuse!(
                        NotGranted,
                        "record {} about {key} lacks the owner's signature and counts for nothing",
                        self.inert[0]
                    );
                }
                let code = if has_token { Code::NotGranted } else { Code::TokenRequired };
                let advice = if state == State::Requested { self.advice(Remedy::Wait(key)) } else { ask };
                Err(Refusal::new(code, format!("{key} is {state} and has no grant; {advice}")))
            }
        }
    }
}
