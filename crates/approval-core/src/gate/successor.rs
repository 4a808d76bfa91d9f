//! Granting a new action in the place of another: an edit, or a retry.

use approval_log::{Declaration, Event, Topic, event};
use serde_json::Value;

use super::{Action, Decision, Gate, Grant, OwnerGesture, State, Txn, request::Ask};
use crate::{
    ActionKey, Adapter, Code, Facts, Payload, Refusal, Task, facts_of, policy::Policy, refusal::refuse,
    trace::action_span,
};

impl Gate {
    /// Grants `edited` in place of a pending request's payload, as a new action of the same class and adapter.
    ///
    /// The original is rejected for good and [names its replacement](super::Action::replaced_by). A refusal records
    /// none of that. A crash part-way leaves the original rejected, and the edit either absent or pending.
    ///
    /// If the original or the edit needs a quorum or a passkey, the edit is not granted: it waits for those.
    pub fn grant_edited(
        &self,
        gesture: &OwnerGesture,
        decision: &Decision,
        adapter: &dyn Adapter,
        edited: &Payload,
    ) -> Result<Grant, Refusal> {
        let _span = action_span!("grant_edited", decision.key).entered();
        let facts = facts_of(adapter, edited.value(), Code::PayloadInvalid)?;
        let (name, human) = (adapter.name(), gesture.human());
        self.write(|txn| {
            let (policy, original) = txn.grantable(gesture, decision)?;
            if original.payload_hash == Some(edited.hash()) {
                return txn.grant(&policy, &original, gesture, decision.note.clone());
            }
            if original.editable_as(Some(&facts)) != Some(name) {
                refuse!(
                    NotEditable,
                    "its requester carries out {} itself, so it cannot be edited into this; reject it with a note",
                    original.key
                );
            }
            if facts.handling().editable.is_some() {
                check_edit(&facts, txn.payload(original.bound_hash()?)?.as_ref(), edited)?;
            }
            facts.check_class(&original.class)?;
            let key = txn.fresh_key(name, "edit")?;
            let rejected = event::Rejected::default().note(decision.note.clone()).replaced_by(key.clone());
            txn.close(&original, gesture.draft(rejected))?;

            // The original's task may have a budget of its own, which the edit must fit too.
            let as_edited = original.clone().examined(&policy, Some(edited), Some(&facts));
            txn.check_budgets(&policy, &as_edited, human, "grant")?;
            let edit = txn.declare_like(&policy, &as_edited, key, edited, gesture)?;
            let edited_from = Some(original.key.clone());
            let mut ask =
                Ask { payload: Some(edited), adapter: Some(name), self_deliver: true, edited_from, ..Ask::default() };
            ask.also_needs = original.needs(&policy);
            ask.approvers = original.approvers(&policy).filter(|_| ask.also_needs.is_any());
            ask.expires_at = original.expires_at.filter(|_| as_edited.needs(&policy).is_any());
            let edit = txn.file_request(&policy, &edit, human, ask)?;
            txn.grant_successor(&policy, edit, gesture, decision.note.clone())
        })
    }

    /// Grants the bytes of an action that certainly failed once more, as a new action under the policy in force.
    ///
    /// The original [names its retry](Action::retried_as), and a [`permit`](Self::permit) for it is then the retry's.
    /// A retry that needs a quorum or a passkey is not granted: it waits for those.
    ///
    /// # Errors
    ///
    /// `not-retryable` unless [`Action::can_be_retried`], `payload-unavailable` once the bytes are pruned, and whatever
    /// refuses a [`grant`](Self::grant).
    ///
    #[doc = include_str!("example.md")]
    /// # gate.grant(&owner, &Decision::on(key.clone()))?;
    /// # let full = Blog(Err(Failure::refused("quota", "the site is full")));
    /// # gate.execute(Attempt::new(agent.clone(), key.clone()), &full, &()).await.unwrap_err();
    /// assert_eq!(gate.action(&key)?.state, State::Failed);
    /// let retry = gate.retry(&owner, &key)?.action;
    /// let done = gate.permit(&agent, &key, Duration::ZERO).await?.execute(&blog, &()).await?;
    /// assert_eq!(done.action_key, retry.key);
    /// # Ok(()) }
    /// ```
    pub fn retry(&self, gesture: &OwnerGesture, key: &ActionKey) -> Result<Grant, Refusal> {
        let _span = action_span!("retry", key).entered();
        let (read_by, seen) = self.read(|txn| Ok((txn.attested()?, txn.action(key)?)))?;
        let original = self.examined(&read_by, seen);
        self.write(|txn| {
            txn.require_decider(gesture)?;
            let (policy, human) = (txn.attested()?, gesture.human());
            let now = txn.action(key)?;
            now.retryable_as()?;
            if (policy.sha256(), now.seq) != (read_by.sha256(), original.seq) {
                refuse!(RequestChanged, "{key} or the policy has just changed; look at it again");
            }
            let adapter = original.retryable_as()?;
            let Some(payload) = txn.payload(original.bound_hash()?)? else {
                refuse!(
                    PayloadUnavailable,
                    "the payload of {key} is no longer stored; its requester can propose it again"
                );
            };
            txn.check_budgets(&policy, &original, human, "grant")?;
            if let Some(again) = txn.proposed_again(&original)? {
                refuse!(
                    NotRetryable,
                    "its requester has proposed the same bytes again as {}, which is {}; a retry would do it twice",
                    again.key,
                    again.state
                );
            }
            // The key that its requester is advised to use, so that following that advice joins the retry.
            let advised = original
                .repeat_key()
                .filter(|key| txn.all(&Topic::Action(key.clone())).is_ok_and(|records| records.is_empty()));
            let retry_key =
                advised.filter(|key| txn.all(&Topic::Task(key.clone().into())).is_ok_and(|records| records.is_empty()));
            let retry = txn.declare_like(
                &policy,
                &original,
                retry_key.map_or_else(|| txn.fresh_key(adapter, "retry"), Ok)?,
                &payload,
                gesture,
            )?;
            let ask = Ask { adapter: Some(adapter), self_deliver: true, retry_of: Some(key.clone()), ..Ask::default() };
            let retry = txn.file_request(&policy, &retry, &original.requester, ask)?;
            let remark = event::RouteAccepted::default().retried_as(retry.key.clone());
            txn.append_signed(original.about(gesture.draft(remark)))?;
            txn.grant_successor(&policy, retry, gesture, None)
        })
    }

    /// The last of the edits and retries that took the action's place, or else the action itself.
    #[doc(hidden)]
    pub fn latest_successor(&self, mut action: Action) -> Result<Action, Refusal> {
        let declared_at = |action: &Action| action.records.first().map(approval_log::Record::seq);
        while let Some(key) = action.successor() {
            // Each is declared after the one before, so records that were written by hand cannot make a ring.
            match self.action(key)? {
                next if declared_at(&next) > declared_at(&action) => action = next,
                _ => refuse!(RecordInvalid, "{} names the older {key} as its successor; use a new key", action.key),
            }
        }
        Ok(action)
    }
}

impl Txn<'_> {
    /// No proof can have been made for a request that did not exist yet.
    fn grant_successor(
        &mut self,
        policy: &Policy,
        action: Action,
        gesture: &OwnerGesture,
        note: Option<String>,
    ) -> Result<Grant, Refusal> {
        match action.needs(policy).is_any() {
            true => Ok(Grant { action, token: None }),
            false => self.grant(policy, &action, gesture, note),
        }
    }

    /// A later action with the same bytes that has happened or still may. It is found if a human was asked about it, or
    /// it has the advised key.
    pub fn proposed_again(&self, failed: &Action) -> Result<Option<Action>, Refusal> {
        let mut keys = self.repeats_after(failed)?;
        self.walk_back(&Topic::Requests(failed.requester.clone()), |record| {
            let is_same =
                matches!(record.event(), Event::Requested(asked) if asked.payload_hash == failed.payload_hash);
            keys.extend(record.action_key().filter(|_| is_same && record.seq() > failed.seq).cloned());
            record.seq() > failed.seq
        })?;
        for key in keys {
            if let Some(again) = self.sound_action(&key)?
                && (again.payload_hash, &again.adapter) == (failed.payload_hash, &failed.adapter)
                && (again.state.is_live() || matches!(again.state, State::Executed | State::Indeterminate))
            {
                return Ok(Some(again));
            }
        }
        Ok(None)
    }

    /// The chain's head makes the key one that nobody could have declared first.
    pub fn fresh_key(&self, adapter: &str, kind: &str) -> Result<ActionKey, Refusal> {
        let unique = self.head().map(|head| format!("{:.16}", head.hash)).unwrap_or_default();
        format!("{adapter}-{kind}-{unique}").parse().map_err(|error| Refusal::new(Code::Usage, format!("{error}")))
    }

    /// The new action is of the same agent as `original`, which has been examined with the new payload.
    fn declare_like(
        &mut self,
        policy: &Policy,
        original: &Action,
        key: ActionKey,
        payload: &Payload,
        gesture: &OwnerGesture,
    ) -> Result<Action, Refusal> {
        policy.assess(&original.case()).unless_refused(&original.class)?;
        self.check_approver(policy, original, gesture.human(), gesture.channel())?;
        let mut declared = Declaration::new(original.class.clone(), key.clone());
        declared.summary = original.summary.clone().filter(|_| original.payload_hash == Some(payload.hash()));
        declared.reversible = original.reversible;
        declared.est_cost_usd = original.claimed_cost;
        declared.payload_hash = Some(payload.hash());
        self.register(gesture.human(), &Task::new(key.clone().into(), vec![declared]), event::Registered::default())?;
        let (agent, matches) = (original.agent.clone(), original.matches.clone());
        let mut action = Action {
            agent,
            matches,
            concern: original.concern,
            is_authenticated: original.is_authenticated,
            ..self.action(&key)?
        };
        action.set_adapter_cost(original.adapter_cost);
        Ok(action)
    }
}

impl Action {
    /// Whether it certainly failed in an adapter that holds credentials, and has not been [retried](Gate::retry).
    pub fn can_be_retried(&self) -> bool {
        self.retryable_as().is_ok()
    }

    fn repeat_key(&self) -> Option<ActionKey> {
        Self::key_to_repeat(&self.key, self.seq).parse().ok()
    }

    /// A key for doing the same thing again. No earlier attempt has it, since it names this one's last record.
    #[doc(hidden)]
    pub fn key_to_repeat(key: &ActionKey, seq: u64) -> String {
        format!("{}-again-{seq}", key.short_id())
    }

    fn retryable_as(&self) -> Result<&str, Refusal> {
        let (key, state) = (&self.key, self.state);
        match (state, &self.retried_as, self.adapter.as_deref().filter(|_| !self.runs_on_agent_side())) {
            (_, Some(retry), _) => refuse!(NotRetryable, "{key} was already retried as {retry}"),
            _ if self.is_stopped => refuse!(NotRetryable, "a human revoked {key}; its requester can propose it anew"),
            (State::Failed, _, Some(adapter)) => Ok(adapter),
            (State::Failed, _, None) => {
                refuse!(NotRetryable, "its requester ran {key} itself, and must ask again itself")
            }
            (State::Indeterminate, ..) => Err(self.unknown_outcome()),
            _ => refuse!(NotRetryable, "{key} is {state}, and only an action that failed can be retried"),
        }
    }

    /// The adapter that would carry out an edit. A requester that runs the action itself would run the original,
    /// unless the facts say otherwise.
    pub(super) fn editable_as(&self, facts: Option<&Facts>) -> Option<&str> {
        let for_harness = self.asked()?.execution.is_some();
        let runs_edit = !self.runs_on_agent_side() || facts.is_some_and(|facts| facts.handling().editable.is_some());
        self.adapter.as_deref().filter(|_| !for_harness && runs_edit)
    }
}

/// Where the facts name what is editable, only the values in that member may differ.
pub(super) fn check_edit(facts: &Facts, original: Option<&Payload>, edited: &Payload) -> Result<(), Refusal> {
    let Some(member) = facts.handling().editable else { return Ok(()) };
    let fixed_part = |payload: &Payload| {
        let mut value = payload.value().clone();
        value.get_mut(member)?.as_object_mut()?.values_mut().for_each(|value| *value = Value::Null);
        Some(value)
    };
    if original.and_then(fixed_part).is_none_or(|original| Some(original) != fixed_part(edited)) {
        refuse!(PayloadInvalid, "only the values in `{member}` can be edited; keep their names, and all the rest");
    }
    Ok(())
}
