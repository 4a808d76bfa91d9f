//! Finding the authority for a start: a grant, or the policy alone.

use approval_log::event;

use super::{Action, Spend, State, Txn, assess::Known, request::Ask};
use crate::{
    ActorKind, Code, Refusal, Remedy,
    keys::seal,
    policy::{Assessment, Autonomy, Policy, Verdict},
    refusal::refuse,
};

impl Txn<'_> {
    pub fn authorize(&mut self, spend: &Spend) -> Result<(std::sync::Arc<Policy>, Action, Assessment), Refusal> {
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
        let needs_no_token = self.trust.is_protected() || (action.is_self_delivered() && !action.is_sealed());
        match spend.attempt.token.clone().or_else(unsealed) {
            Some(token) if granted.token_sha256.is_some_and(|digest| token.matches(&digest)) => Ok(()),
            Some(_) => refuse!(TokenMismatch, "that is not the token of {key}; use the one that its grant printed"),
            None if needs_no_token && granted.adapter.as_ref() == Some(&spend.adapter) => Ok(()),
            None if action.is_self_delivered() => {
                refuse!(
                    TokenRequired,
                    "the token of {key} is sealed to the process or workspace that asked; run it from there, or {}",
                    self.advice(Remedy::Revoke(key))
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
