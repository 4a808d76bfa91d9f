//! Granting a new action in the place of another: an edit, or a retry.

use approval_log::{Declaration, event};

use super::{Action, Decision, Gate, Grant, OwnerGesture, State, Txn, decide::check_approver, request::Ask};
use crate::{ActionKey, Actor, Adapter, Code, Payload, Refusal, Task, adapter::validated, refusal::refuse};

impl Gate {
    /// Grants `edited` in place of a pending request's payload, as a new action of the same class and adapter.
    ///
    /// The original is rejected for good and [names its replacement](super::Action::replaced_by). A refusal records
    /// none of that. A crash part-way leaves the original rejected, and the edit either absent or pending.
    pub fn grant_edited(
        &self,
        gesture: &OwnerGesture,
        decision: &Decision,
        adapter: &dyn Adapter,
        edited: &Payload,
    ) -> Result<Grant, Refusal> {
        validated(adapter, edited.value(), Code::PayloadInvalid)?;
        let (name, human) = (adapter.name(), gesture.human());
        self.write(|txn| {
            let (policy, original) = txn.grantable(gesture, decision)?;
            if original.payload_hash == Some(edited.hash()) {
                return txn.grant(&policy, &original, gesture, decision.note.clone());
            }
            if original.editable_as() != Some(name) {
                refuse!(
                    NotEditable,
                    "its requester carries out {} itself, so it cannot be edited; reject it with a note",
                    original.key
                );
            }
            let key = txn.fresh_key(name, "edit")?;
            let rejected = event::Rejected::default().note(decision.note.clone()).replaced_by(key.clone());
            txn.close(&original, gesture.draft(rejected))?;

            // The original's task may have a budget of its own, which the edit must fit too.
            txn.check_budgets(&policy, &original, human, "grant")?;
            let edit = txn.declare_like(&original, key, edited, human)?;
            let edited_from = Some(original.key.clone());
            let ask =
                Ask { payload: Some(edited), adapter: Some(name), self_deliver: true, edited_from, ..Ask::default() };
            let edit = txn.file_request(&policy, &edit, human, ask)?;
            txn.grant(&policy, &edit, gesture, decision.note.clone())
        })
    }

    /// Grants the bytes of an action that certainly failed once more, as a new action under the policy in force.
    ///
    /// The original [names its retry](Action::retried_as), and a [`permit`](Self::permit) for it is then the retry's.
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
        self.write(|txn| {
            txn.require_signer()?;
            let (policy, original, human) = (txn.attested()?, txn.action(key)?, gesture.human());
            let adapter = original.retryable_as()?;
            policy.assess(&original.case()).unless_refused(&original.class)?;
            check_approver(&policy, &original, human, gesture.channel())?;
            let Some(payload) = txn.payload(original.bound_hash()?)? else {
                refuse!(
                    PayloadUnavailable,
                    "the payload of {key} is no longer stored; its requester can propose it again"
                );
            };
            txn.check_budgets(&policy, &original, human, "grant")?;
            let retry = txn.declare_like(&original, txn.fresh_key(adapter, "retry")?, &payload, human)?;
            let ask = Ask { adapter: Some(adapter), self_deliver: true, retry_of: Some(key.clone()), ..Ask::default() };
            let retry = txn.file_request(&policy, &retry, &original.requester, ask)?;
            let remark = event::RouteAccepted::default().retried_as(retry.key.clone());
            txn.append_signed(original.about(gesture.draft(remark)))?;
            txn.grant(&policy, &retry, gesture, None)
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
    /// The chain's head makes the key one that nobody could have declared first.
    fn fresh_key(&self, adapter: &str, kind: &str) -> Result<ActionKey, Refusal> {
        let unique = self.head().map(|head| format!("{:.16}", head.hash)).unwrap_or_default();
        format!("{adapter}-{kind}-{unique}").parse().map_err(|error| Refusal::new(Code::Usage, format!("{error}")))
    }

    fn declare_like(
        &mut self,
        original: &Action,
        key: ActionKey,
        payload: &Payload,
        human: &Actor,
    ) -> Result<Action, Refusal> {
        let mut declared = Declaration::new(original.class.clone(), key.clone());
        declared.summary = original.summary.clone().filter(|_| original.payload_hash == Some(payload.hash()));
        declared.reversible = original.reversible;
        declared.est_cost_usd = Some(original.cost);
        declared.payload_hash = Some(payload.hash());
        self.register(human, &Task::new(key.clone().into(), vec![declared]))?;
        self.action(&key)
    }
}

impl Action {
    /// Whether it certainly failed in an adapter that holds credentials, and has not been [retried](Gate::retry).
    pub fn can_be_retried(&self) -> bool {
        self.retryable_as().is_ok()
    }

    fn retryable_as(&self) -> Result<&str, Refusal> {
        let (key, state) = (&self.key, self.state);
        match (state, &self.retried_as, self.adapter.as_deref().filter(|_| !self.runs_on_agent_side())) {
            (_, Some(retry), _) => refuse!(NotRetryable, "{key} was already retried as {retry}"),
            (State::Failed, _, Some(adapter)) => Ok(adapter),
            (State::Failed, _, None) => {
                refuse!(NotRetryable, "its requester ran {key} itself, and must ask again itself")
            }
            (State::Indeterminate, ..) => Err(self.unknown_outcome()),
            _ => refuse!(NotRetryable, "{key} is {state}, and only an action that failed can be retried"),
        }
    }

    /// The adapter that would carry out an edit. A requester that runs the action itself would run the original.
    pub(super) fn editable_as(&self) -> Option<&str> {
        let for_harness = self.asked()?.execution.is_some();
        self.adapter.as_deref().filter(|_| !for_harness && !self.runs_on_agent_side())
    }
}
