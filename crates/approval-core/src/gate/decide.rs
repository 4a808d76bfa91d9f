//! A human's yes, no and change of mind.

use approval_log::{Draft, event};

use super::{Action, Gate, OwnerGesture, RequestView, State, Txn, lapse::DRIFTED, votes::Count};
use crate::{
    ActionKey, Actor, Code, Digest, Refusal, Remedy, Token,
    keys::seal,
    policy::{Case, Matches, Policy},
    refusal::refuse,
    trace::action_span,
};

/// Which request a human decided, and what they said.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Decision {
    /// The action.
    pub key: ActionKey,
    /// Words for the requester.
    pub note: Option<String>,
    /// Refuse if the request is for any other bytes.
    pub payload_hash: Option<Digest>,
    /// Refuse unless the request is the record with this hash, which also fixes its class, adapter and claims.
    pub request_hash: Option<Digest>,
    shown_without_payload: bool,
    is_upkeep: bool,
}

impl Decision {
    /// A decision on whatever request is live for `key`.
    pub fn on(key: ActionKey) -> Self {
        Self { key, note: None, payload_hash: None, request_hash: None, shown_without_payload: false, is_upkeep: false }
    }

    /// A decision on exactly the request that was shown.
    pub fn on_shown(view: &RequestView) -> Self {
        let request_hash = view.action.request.as_ref().map(|record| record.head().hash);
        let (payload_hash, shown_without_payload) = (view.action.payload_hash, view.payload.is_none());
        Self { payload_hash, request_hash, shown_without_payload, ..Self::on(view.action.key.clone()) }
    }

    /// For a no that is an operator's upkeep, as when an agent is removed, and needs no place on the roster.
    #[doc(hidden)]
    #[must_use]
    pub fn as_upkeep(self) -> Self {
        Self { is_upkeep: true, ..self }
    }

    /// Adds a note, unless it is blank.
    #[must_use]
    pub fn with_note(self, note: impl Into<String>) -> Self {
        Self { note: Some(note.into()).filter(|note| !note.trim().is_empty()), ..self }
    }
}

/// A grant that is on record.
#[derive(Debug)]
#[non_exhaustive]
pub struct Grant {
    /// The action as it now stands. Under a rule with a quorum or a passkey, it may still be waiting.
    pub action: Action,
    /// Its token, shown this once, unless it delivers itself.
    pub token: Option<Token>,
}

impl Gate {
    /// Allows a pending request's exact bytes, once.
    ///
    /// # Errors
    ///
    /// `not-requested`, `already-decided`, `request-withdrawn` or `expired` if it is not pending, and `dated-in-future`
    /// while it is suspended. `payload-mismatch`, `request-changed` or `payload-unavailable` if it is not what was
    /// shown. `policy-not-attested`, `actor-not-approver` or `budget-exceeded` from the policy. `policy-drift` if the
    /// policy has changed since the request, which is then withdrawn. `passkey-required` under a rule with a quorum or
    /// a passkey, which only the web inbox and Telegram can meet.
    ///
    #[doc = include_str!("example.md")]
    /// let view = gate.view(&key, &[&blog])?; // Show this to the owner, and ask.
    /// let grant = gate.grant(&owner, &Decision::on_shown(&view))?;
    /// assert_eq!(grant.action.state, State::Granted);
    /// # Ok(()) }
    /// ```
    pub fn grant(&self, gesture: &OwnerGesture, decision: &Decision) -> Result<Grant, Refusal> {
        let _span = action_span!("grant", decision.key).entered();
        self.write(|txn| {
            let (policy, action) = txn.grantable(gesture, decision)?;
            txn.grant(&policy, &action, gesture, decision.note.clone())
        })
    }

    /// Refuses a pending request. The note reaches its requester.
    ///
    /// # Errors
    ///
    /// `not-requested`, `already-decided`, `request-withdrawn` or `expired` if it is not pending. `payload-mismatch` or
    /// `request-changed` if it is not what was shown.
    ///
    #[doc = include_str!("example.md")]
    /// gate.reject(&owner, &Decision::on(key.clone()).with_note("Not before Monday."))?;
    /// let refusal = gate.permit(&agent, &key, Duration::ZERO).await.unwrap_err();
    /// assert!(refusal.message.ends_with("Not before Monday."));
    /// # Ok(()) }
    /// ```
    pub fn reject(&self, gesture: &OwnerGesture, decision: &Decision) -> Result<Action, Refusal> {
        let _span = action_span!("reject", decision.key).entered();
        self.write(|txn| {
            txn.require_objector(gesture, decision)?;
            let action = txn.decidable(decision, State::Requested)?;
            txn.close(&action, gesture.draft(event::Rejected::default().note(decision.note.clone())))
        })
    }

    /// Takes a grant back before it is spent. For an action that has started and waits to be tried again, it stops
    /// further tries; one that is under way may still succeed.
    ///
    /// # Errors
    ///
    /// `already-executed` if it is too late, and `not-granted` if it is still pending. `not-requested`,
    /// `already-decided`, `request-withdrawn` or `expired` if there is no grant to take back.
    ///
    #[doc = include_str!("example.md")]
    /// gate.grant(&owner, &Decision::on(key.clone()))?;
    /// assert_eq!(gate.revoke(&owner, &Decision::on(key))?.state, State::Revoked);
    /// # Ok(()) }
    /// ```
    pub fn revoke(&self, gesture: &OwnerGesture, decision: &Decision) -> Result<Action, Refusal> {
        let _span = action_span!("revoke", decision.key).entered();
        self.write(|txn| {
            txn.require_objector(gesture, decision)?;
            let revoked = event::Revoked::default().note(decision.note.clone());
            if let Some(action) = txn.find_action(&decision.key)?.filter(Action::is_between_tries) {
                return txn.close(&action, gesture.draft(revoked.after_start(true)));
            }
            let action = txn.decidable(decision, State::Granted)?;
            txn.close(&action, gesture.draft(revoked))
        })
    }

    /// What [`grant`](Self::grant) would say to `human` on `channel` now. It records nothing.
    #[doc(hidden)]
    pub fn can_grant(&self, human: &Actor, channel: &str, key: &ActionKey) -> Result<(), Refusal> {
        self.rehearse(|txn| {
            let (policy, action) = (txn.attested()?, txn.action(key)?);
            txn.expect_state(&action, State::Requested)?;
            if action.has_drifted(&policy) {
                refuse!(PolicyDrift, "{DRIFTED}; its requester can ask again");
            }
            txn.check_grantable(&policy, &action, human, channel, &Decision::on(key.clone()))?;
            txn.check_could_prove(&policy, &action, human, channel)?;
            txn.check_budgets(&policy, &action, human, "grant")
        })
    }
}

impl Txn<'_> {
    pub fn grantable(
        &mut self,
        gesture: &OwnerGesture,
        decision: &Decision,
    ) -> Result<(std::sync::Arc<Policy>, Action), Refusal> {
        self.require_decider(gesture)?;
        let policy = self.attested()?;
        let action = self.decidable(decision, State::Requested)?;
        self.refuse_if_drifted(&policy, &action, gesture)?;
        self.check_grantable(&policy, &action, gesture.human(), gesture.channel(), decision)?;
        Ok((policy, action))
    }

    fn check_grantable(
        &self,
        policy: &Policy,
        action: &Action,
        human: &Actor,
        channel: &str,
        decision: &Decision,
    ) -> Result<(), Refusal> {
        action.refuse_if_suspended()?;
        policy.assess(&action.case()).unless_refused(&action.class)?;
        self.check_approver(policy, action, human, channel)?;
        self.require_payload(action, decision)
    }

    pub fn check_approver(
        &self,
        policy: &Policy,
        action: &Action,
        human: &Actor,
        channel: &str,
    ) -> Result<(), Refusal> {
        self.roster()?.check(human)?;
        check_listed(policy, action, human, channel)
    }

    fn require_objector(&self, gesture: &OwnerGesture, decision: &Decision) -> Result<(), Refusal> {
        if decision.is_upkeep { self.require_signer() } else { self.require_decider(gesture) }
    }

    pub fn grant(
        &mut self,
        policy: &Policy,
        action: &Action,
        gesture: &OwnerGesture,
        note: Option<String>,
    ) -> Result<Grant, Refusal> {
        let (Some(asked), Some(request)) = (action.asked(), &action.request) else {
            refuse!(NotRequested, "nobody was asked about {}", action.key);
        };
        self.check_budgets(policy, action, gesture.human(), "grant")?;
        let Count::Enough(granted) = self.count_yes(policy, action, gesture, note.clone())? else {
            return Ok(Grant { action: self.action(&action.key)?, token: None });
        };
        let token = asked.execution.is_none().then(Token::mint).transpose()?;
        let sealed = token.as_ref().zip(asked.token_recipient_key.as_ref());
        let lapses = [
            asked.expires_at,
            policy.approval_ttl().map(|ttl| request.ts() + ttl),
            policy.spend_within().map(|within| self.now() + within),
        ];
        let granted = granted
            .class(action.class.clone())
            .est_cost_usd(action.cost)
            .payload_hash(action.bound_hash()?)
            .adapter(action.adapter.clone())
            .policy_sha256(policy.sha256())
            .expires_at(lapses.into_iter().flatten().min())
            .execution(asked.execution.clone())
            .token_sha256(token.as_ref().map(Token::digest))
            .token_sealed(sealed.and_then(|(token, recipient)| seal::seal(token, recipient, &action.key)))
            .note(note);
        self.append_signed(action.about(gesture.draft(granted)))?;
        Ok(Grant { token: token.filter(|_| !action.is_self_delivered()), action: self.action(&action.key)? })
    }

    /// The action, if it is the one that was shown and is in the state that the decision needs.
    fn decidable(&mut self, decision: &Decision, needed: State) -> Result<Action, Refusal> {
        let key = &decision.key;
        let Some(action) = self.find_action(key)?.filter(|action| action.asked().is_some()) else {
            refuse!(NotRequested, "nobody was asked about {key}; {}", self.advice(Remedy::ListPending));
        };
        // By its class alone, so that whatever a rule has since forbidden can still be rejected or revoked.
        if let Some(policy) = self.last_attested.as_ref().filter(|_| !action.is_standing_approval()) {
            policy.assess(&Case::new(&action.class, None, &Matches::default())).unless_refused(&action.class)?;
        }
        self.expect_state(&action, needed)?;
        if decision.payload_hash.is_some_and(|shown| Some(shown) != action.payload_hash) {
            refuse!(PayloadMismatch, "{key} asks for other bytes than those; {}", self.advice(Remedy::Show(key)));
        }
        if decision
            .request_hash
            .is_some_and(|shown| action.request.as_ref().is_none_or(|live| live.head().hash != shown))
        {
            refuse!(RequestChanged, "{key} was asked for again after it was shown; look at it again");
        }
        Ok(action)
    }

    pub fn expect_state(&mut self, action: &Action, needed: State) -> Result<(), Refusal> {
        let (key, state) = (&action.key, action.state);
        match state {
            _ if state == needed => Ok(()),
            State::Expired => {
                self.record_refusal();
                self.record_lapse(action)?;
                refuse!(Expired, "{key} ran out of time; its requester can ask again")
            }
            State::Withdrawn => refuse!(RequestWithdrawn, "{key} was withdrawn; its requester can ask again"),
            State::Registered | State::Queued => refuse!(NotRequested, "nobody was asked about {key}"),
            State::Requested => {
                refuse!(NotGranted, "{key} is not granted yet; {}", self.advice(Remedy::Reject(key)))
            }
            _ if needed == State::Granted && action.has_started() => action.refuse_if_started(),
            _ => {
                let successor = action.successor().map_or(String::new(), |next| format!("; {next} took its place"));
                refuse!(AlreadyDecided, "{key} is already {state}, and nothing was changed{successor}")
            }
        }
    }

    /// A request that names an adapter was filed with its payload. Hiding that until after the grant must not work.
    fn require_payload(&self, action: &Action, decision: &Decision) -> Result<(), Refusal> {
        if action.adapter.is_some() && (decision.shown_without_payload || !self.holds_payload(action)?) {
            let advice = "reject it, or look again once its requester has proposed it again";
            refuse!(
                PayloadUnavailable,
                "the payload of {} was missing or changed, so it was not read; {advice}",
                action.key
            );
        }
        Ok(())
    }

    /// The request was routed by other rules, so it is withdrawn and its requester can ask under these.
    fn refuse_if_drifted(&mut self, policy: &Policy, action: &Action, gesture: &OwnerGesture) -> Result<(), Refusal> {
        if !action.has_drifted(policy) {
            return Ok(());
        }
        let refused = event::DecisionRefused::default()
            .decision("grant".to_owned())
            .code(Code::PolicyDrift.to_string())
            .actor(gesture.human().to_string())
            .policy_sha256_requested(action.asked().and_then(|asked| asked.policy_sha256))
            .policy_sha256_attested(policy.sha256());
        self.record_refusal();
        let refused =
            self.append(action.about(Draft::new(Actor::system("gate"), refused).channel(gesture.channel())))?;
        self.withdraw_drifted(action, DRIFTED, Some(refused.seq()))?;
        refuse!(
            PolicyDrift,
            "the policy changed after {} was requested, so it was withdrawn; its requester can ask again",
            action.key
        )
    }
}

/// The policy's part of who may approve.
pub(super) fn check_listed(policy: &Policy, action: &Action, human: &Actor, channel: &str) -> Result<(), Refusal> {
    let listed = action.approvers(policy);
    if listed.as_ref().is_some_and(Vec::is_empty) {
        refuse!(
            ActorNotApprover,
            "nobody is an approver under both {} and the rules {}; change the policy",
            action.class,
            action.matches.rules.join(", ")
        );
    }
    if let Some(listed) = listed.filter(|listed| !listed.iter().any(|id| id == human.id())) {
        let rules = &action.matches.rules;
        let under = if rules.is_empty() { String::new() } else { format!(" under the rules {}", rules.join(", ")) };
        refuse!(ActorNotApprover, "{human} is not an approver of {}{under}; ask {}", action.class, listed.join(" or "));
    }
    // The terminal and the web inbox both rest on the passphrase; any other channel counts only where it is listed.
    if !["cli", "web"].contains(&channel) && !policy.allows_channel(human.id(), channel) {
        refuse!(ActorNotApprover, "the policy does not list {channel} among the channels of {human}");
    }
    Ok(())
}
