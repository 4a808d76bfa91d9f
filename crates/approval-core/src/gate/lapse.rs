//! The ends of a request that no human decides: withdrawal and expiry.

use approval_log::{Draft, event};

use super::{Action, Gate, State, Txn, gesture::require_caller, propose::MAX_SUMMARY_BYTES};
use crate::{ActionKey, Actor, Refusal, Remedy, policy::Policy, refusal::refuse, trace::action_span};

pub(super) const DRIFTED: &str = "the policy changed after it was requested";

/// Why a requester takes its request back.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum WithdrawReason {
    /// It no longer wants it.
    Cancelled,
    /// It stopped waiting.
    Timeout,
    /// It asked for something else instead.
    Superseded,
}

impl Gate {
    /// Takes back `actor`'s own request while it is undecided, or its action while it is queued.
    ///
    /// # Errors
    ///
    /// `not-requester` if another actor asked for it. `not-requested`, `already-decided`, `request-withdrawn` or
    /// `expired` if it is neither pending nor queued.
    ///
    #[doc = include_str!("example.md")]
    /// let action = gate.withdraw(&agent, &key, WithdrawReason::Cancelled)?;
    /// assert_eq!(action.state, State::Withdrawn);
    /// # Ok(()) }
    /// ```
    pub fn withdraw(&self, actor: &Actor, key: &ActionKey, reason: WithdrawReason) -> Result<Action, Refusal> {
        self.withdraw_with_note(actor, key, reason, "")
    }

    /// [`withdraw`](Self::withdraw), with up to 4 KiB of the requester's own words. A blank note is left out.
    pub fn withdraw_with_note(
        &self,
        actor: &Actor,
        key: &ActionKey,
        reason: WithdrawReason,
        note: &str,
    ) -> Result<Action, Refusal> {
        let _span = action_span!("withdraw", key).entered();
        require_caller(actor)?;
        if note.len() > MAX_SUMMARY_BYTES {
            refuse!(Usage, "the note is over {MAX_SUMMARY_BYTES} bytes; shorten it");
        }
        // An edit or a retry that waits for a quorum stands for the action, and is still its agent's.
        let waiting = self.latest_successor(self.action(key)?).ok().filter(|it| it.state == State::Requested);
        let key = waiting.as_ref().map_or(key, |waiting| &waiting.key);
        self.write(|txn| {
            let action = txn.action(key)?;
            if action.request.is_some() && action.requester != *actor && action.agent != *actor {
                let advice = match action.state {
                    State::Requested => format!("; {}", txn.advice(Remedy::Reject(key))),
                    State::Granted => format!("; {}", txn.advice(Remedy::Revoke(key))),
                    _ => String::new(),
                };
                refuse!(NotRequester, "only its requester can withdraw {key}{advice}");
            }
            if action.state != State::Queued {
                txn.expect_state(&action, State::Requested)?;
            }
            let withdrawn = event::Withdrawn::default()
                .action_key(key.clone())
                .reason(format!("{reason:?}").to_lowercase())
                .note((!note.trim().is_empty()).then(|| note.to_owned()));
            txn.close(&action, Draft::new(actor.clone(), withdrawn))
        })
    }

    /// Records that a request or an unspent grant has run out of time. It has, whether or not this is called.
    pub fn expire(&self, key: &ActionKey) -> Result<Action, Refusal> {
        let _span = action_span!("expire", key).entered();
        self.write(|txn| {
            let action = txn.action(key)?;
            match (action.state, action.expires_at) {
                _ if action.has_lapsed_unrecorded() => txn.record_lapse(&action)?,
                (State::Requested | State::Queued, Some(at)) => refuse!(NotExpired, "{key} has until {at}"),
                (State::Requested | State::Queued, None) => {
                    refuse!(NotExpired, "{key} never lapses: the policy sets no approval_ttl")
                }
                (State::Registered, _) => refuse!(NotRequested, "nobody was asked about {key}"),
                (state, _) => refuse!(AlreadyDecided, "{key} is already {state}"),
            }
            txn.action(key)
        })
    }

    /// Records the expiry of everything that has run out of time, and returns those keys.
    pub fn expire_lapsed(&self) -> Result<Vec<ActionKey>, Refusal> {
        let _span = tracing::debug_span!("expire_lapsed").entered();
        self.write(|txn| txn.record_lapses())
    }
}

impl Txn<'_> {
    pub fn record_lapses(&mut self) -> Result<Vec<ActionKey>, Refusal> {
        let lapsed = self.open_actions()?.into_iter().filter(Action::has_lapsed_unrecorded);
        lapsed.map(|action| self.record_lapse(&action).map(|()| action.key)).collect()
    }

    pub fn record_lapse(&mut self, action: &Action) -> Result<(), Refusal> {
        let Some(request) = action.request.as_ref().filter(|_| action.has_lapsed_unrecorded()) else { return Ok(()) };
        let lived = action.expires_at.and_then(|at| u64::try_from(at.since(request.ts()).as_millis()).ok());
        let is_the_gates = action.adapter.is_some() && !action.runs_on_agent_side();
        let expired = event::Expired::default()
            .was_allowed((is_the_gates && action.recorded != State::Requested).then_some(true))
            .requested_ts(request.ts())
            .ttl_ms(lived)
            .on_expiry("reject".to_owned())
            .class(action.class.clone());
        self.dead_keys.push(action.key.clone());
        self.append(action.about(Draft::new(Actor::system("gate"), expired))).map(drop)
    }

    /// A request under an older policy can never be granted, and a host's grant under one can never be used.
    pub fn withdraw_if_drifted(&mut self, action: &Action) -> Result<bool, Refusal> {
        let for_harness = action.granted().is_some_and(|granted| granted.execution.is_some());
        let stuck = action.state == State::Requested || (action.state == State::Granted && for_harness);
        let drifted = stuck && self.attested().is_ok_and(|policy| action.has_drifted(&policy));
        if drifted {
            self.withdraw_drifted(action, DRIFTED, None)?;
        }
        Ok(drifted)
    }

    pub fn withdraw_drifted(&mut self, action: &Action, why: &str, refused_seq: Option<u64>) -> Result<(), Refusal> {
        let withdrawn = event::Withdrawn::default()
            .action_key(action.key.clone())
            .reason("policy-drift".to_owned())
            .note(why.to_owned())
            .refused_seq(refused_seq);
        self.close(action, Draft::new(Actor::system("gate"), withdrawn)).map(drop)
    }

    /// Appends a record after which the action's token is worth nothing.
    pub fn close(&mut self, action: &Action, draft: Draft) -> Result<Action, Refusal> {
        self.append_signed(action.about(draft))?;
        self.dead_keys.push(action.key.clone());
        self.action(&action.key)
    }
}

impl Action {
    /// Refuses while its request is dated in the future.
    #[doc(hidden)]
    pub fn refuse_if_suspended(&self) -> Result<(), Refusal> {
        let Some(until) = self.suspended_until else { return Ok(()) };
        refuse!(
            DatedInFuture,
            "{} is dated later than the clock, so it is suspended until {until}; check the clock, and if it is right, wait or end this request and ask again",
            self.key
        )
    }

    /// Whether it was asked about under another policy than `policy`.
    #[doc(hidden)]
    pub fn has_drifted(&self, policy: &Policy) -> bool {
        self.asked().and_then(|asked| asked.policy_sha256).is_some_and(|routed_by| routed_by != policy.sha256())
    }
}
