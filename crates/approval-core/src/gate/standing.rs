//! Standing approvals. Each is an action that is granted and never spent, and whose payload is its scope. All of its
//! authority is in its signed grant, and the payload is only for reading.

use approval_log::{Declaration, Event, EventKind, Record, Topic, event};
use serde_json::json;

use super::{
    Action, Gate, OwnerGesture, Scope, State, Txn,
    assess::Known,
    scope::{LONGEST, Likeness},
};
use crate::{ActionKey, AgentSide, Payload, Refusal, Task, policy::Policy, refusal::refuse, trace::action_span};

/// A standing approval that is in force.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct StandingApproval {
    /// Its key is what [`Gate::revoke`] takes, and its requester is the human who gave it.
    pub action: Action,
    /// What it covers, unless that description was lost.
    pub scope: Option<Scope>,
    /// How many starts have relied on it.
    pub used: u64,
    /// How many may, if there is a limit.
    pub times: Option<u64>,
}

impl Gate {
    /// Gives a standing approval, so that actions within `scope` go ahead unasked until it runs out or is
    /// [revoked](Self::revoke). It does not decide the action that the scope was made from.
    ///
    /// Budgets still hold. Untrusted content, the live draw and repeated failures still send an action to a human.
    ///
    /// # Errors
    ///
    /// `actor-not-approver` or `class-human-only` if this human could not grant that action, and `passkey-required` if
    /// a rule asks a quorum or a passkey of it.
    pub fn allow(&self, gesture: &OwnerGesture, scope: &Scope) -> Result<Action, Refusal> {
        let _span = action_span!("allow", scope.like).entered();
        let (policy, like) = self.read(|txn| Ok((txn.attested()?, txn.action(&scope.like)?)))?;
        let (like, payload) = (self.examined(&policy, like), Payload::new(&json!(scope))?);
        self.write(|txn| {
            txn.require_signer()?;
            let (policy, class) = (txn.attested()?, &scope.likeness.class);
            policy.assess(&like.case()).unless_refused(class)?;
            txn.check_approver(&policy, &like, gesture.human(), gesture.channel())?;
            if policy.needs(&like.matches).is_any() {
                refuse!(PasskeyRequired, "each action like {} needs a quorum or a passkey of its own", like.key);
            }
            let key = txn.fresh_key("allow", &scope.likeness.adapter)?;
            let mut declared = Declaration::new(class.clone(), key.clone());
            declared.payload_hash = Some(payload.hash());
            txn.register(
                gesture.human(),
                &Task::new(key.clone().into(), vec![declared]),
                event::Registered::default(),
            )?;
            txn.keep_payload(&payload);
            let action = txn.action(&key)?;
            // A crash can leave the request without its grant, and nobody should then be asked about it.
            let asked = event::Requested::default()
                .expires_at(txn.now())
                .class(class.clone())
                .payload_hash(payload.hash())
                .policy_sha256(policy.sha256());
            txn.append(action.about(gesture.draft(asked)))?;
            let granted = event::Granted::default()
                .class(class.clone())
                .payload_hash(payload.hash())
                .policy_sha256(policy.sha256())
                .scope(scope.likeness.digest())
                .max_cost_usd(scope.max_cost_usd)
                .times(scope.times)
                .evidence(gesture.evidence().filter(|it| !it.answers_a_request()).map(|it| json!(it)))
                .expires_at(txn.now() + std::time::Duration::from_millis(scope.lifetime_ms).min(LONGEST));
            txn.append_signed(action.about(gesture.draft(granted)))?;
            txn.action(&key)
        })
    }

    /// The standing approvals that have neither run out nor been revoked, newest first.
    pub fn standing_approvals(&self) -> Result<Vec<StandingApproval>, Refusal> {
        self.read(|txn| txn.standing_approvals()?.into_iter().map(|action| txn.with_its_use(action)).collect())
    }

    /// The action as a standing approval, in force or not, if it is one.
    #[doc(hidden)]
    pub fn as_standing_approval(&self, action: &Action) -> Result<Option<StandingApproval>, Refusal> {
        action.is_standing_approval().then(|| self.read(|txn| txn.with_its_use(action.clone()))).transpose()
    }
}

impl Txn<'_> {
    pub fn standing_approvals(&self) -> Result<Vec<Action>, Refusal> {
        let grants = self.unexpired(&Topic::Kind(EventKind::Granted))?;
        grants.iter().filter_map(|grant| self.in_force(grant).transpose()).collect()
    }

    fn with_its_use(&self, action: Action) -> Result<StandingApproval, Refusal> {
        let scope = action.payload_hash.and_then(|hash| Scope::of(&action, &self.payload(hash).ok()??));
        let (used, times) = (self.uses(&action.key, u64::MAX)?, action.granted().and_then(|granted| granted.times));
        Ok(StandingApproval { action, scope, used, times })
    }

    /// One that covers an [examined](Action::examined) action, and that its giver could grant.
    pub fn standing_approval_for(
        &self,
        policy: &Policy,
        action: &Action,
        known: Known,
    ) -> Result<Option<ActionKey>, Refusal> {
        let (Some((adapter, facts)), Some(payload)) = (known.adapter, known.payload) else { return Ok(None) };
        // An agent's own wish for a human stands. The hook and the proxy insist on one for their own reasons, and the
        // start finds that in the declaration.
        let is_coverable =
            !known.ask_human || (action.wants_human && [AgentSide::HOOK, AgentSide::MCP].contains(&adapter));
        let is_its_agent = action.is_authenticated || AgentSide::NAMES.contains(&adapter);
        if !is_coverable || !is_its_agent || self.ledger.find(&Topic::Kind(EventKind::Granted), u64::MAX, 1)?.is_empty()
        {
            return Ok(None);
        }
        let likeness = Likeness::of(policy, (&action.agent, adapter, &action.class), payload, facts);
        let whole_class = (adapter == AgentSide::HOOK && !known.ask_human).then(|| likeness.clone().whole_class());
        let cost = facts.cost().or(action.claimed_cost);
        for scope in [likeness].iter().chain(&whole_class).filter_map(Likeness::digest) {
            for grant in self.unexpired(&Topic::Scope(scope))? {
                let Event::Granted(event::Granted { max_cost_usd: most, .. }) = *grant.event() else { continue };
                if cost.is_some() == most.is_some()
                    && cost <= most
                    && let Some(standing) = self.in_force(&grant)?
                    && self.lost_authority(policy, action, &grant, adapter)?.is_none()
                {
                    return Ok(Some(standing.key));
                }
            }
        }
        Ok(None)
    }

    fn unexpired(&self, topic: &Topic) -> Result<Vec<Record>, Refusal> {
        let mut grants = Vec::new();
        self.walk_back(topic, |record| {
            let lives = matches!(record.event(), Event::Granted(granted) if granted.expires_at > Some(self.now()));
            grants.extend(lives.then(|| record.clone()));
            // One that is written by hand with an old date must not hide the real ones from the list.
            record.ts() + LONGEST > self.now() || !self.trust.believes(record)
        })?;
        Ok(grants)
    }

    /// The standing approval that this record grants, unless it counts for nothing, was revoked or is used up.
    fn in_force(&self, grant: &Record) -> Result<Option<Action>, Refusal> {
        let Some(action) = grant.action_key().map(|key| self.sound_action(key)).transpose()?.flatten() else {
            return Ok(None);
        };
        let is_live = action.state == State::Granted && action.suspended_until.is_none() && action.seq == grant.seq();
        let is_used_up = match action.granted().and_then(|granted| granted.times) {
            Some(times) if is_live => self.uses(&action.key, times)? >= times,
            _ => false,
        };
        Ok((is_live && !is_used_up).then_some(action))
    }

    fn uses(&self, key: &ActionKey, at_most: u64) -> Result<u64, Refusal> {
        let mut count = 0;
        self.walk_back(&Topic::Uses(key.clone()), |_| {
            count += 1;
            count < at_most
        })?;
        Ok(count)
    }
}
