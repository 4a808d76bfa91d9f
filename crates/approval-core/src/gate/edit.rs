use approval_log::{Declaration, event};

use super::{Action, Decision, Gate, Grant, OwnerGesture, request::Ask};
use crate::{ActionKey, Adapter, Code, Payload, Refusal, Task, adapter::validated, refusal::refuse};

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
            // The chain's head makes the key one that nobody could have declared first.
            let unique = txn.head().map(|head| head.hash).unwrap_or(edited.hash());
            let key: ActionKey = format!("{name}-edit-{unique:.16}")
                .parse()
                .map_err(|error| Refusal::new(Code::Usage, format!("{error}")))?;
            let rejected = event::Rejected::default().note(decision.note.clone()).replaced_by(key.clone());
            txn.close(&original, gesture.draft(rejected))?;

            let mut declared = Declaration::new(original.class.clone(), key.clone());
            declared.reversible = original.reversible;
            declared.est_cost_usd = Some(original.cost);
            declared.payload_hash = Some(edited.hash());
            // The original's task may have a budget of its own, which the edit must fit too.
            txn.check_budgets(&policy, &original, human, "grant")?;
            txn.register(human, &Task::new(key.clone().into(), vec![declared]))?;
            let edited_from = Some(original.key.clone());
            let ask =
                Ask { payload: Some(edited), adapter: Some(name), self_deliver: true, edited_from, ..Ask::default() };
            let replacement = txn.file_request(&policy, &txn.action(&key)?, human, ask)?;
            txn.grant(&policy, &replacement, gesture, decision.note.clone())
        })
    }
}

impl Action {
    /// The adapter that would carry out an edit. A requester that runs the action itself would run the original.
    pub(super) fn editable_as(&self) -> Option<&str> {
        let for_harness = self.asked()?.execution.is_some();
        self.adapter.as_deref().filter(|_| !for_harness && !self.runs_on_agent_side())
    }
}
