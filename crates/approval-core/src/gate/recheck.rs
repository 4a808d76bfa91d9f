//! A grant must still meet the policy that is in force when it is used.

use approval_log::{Event, Record, event};

use super::{Action, State, Txn, decide::check_listed, request::Ask};
use crate::{
    Code, Refusal, Remedy, Timestamp,
    people::Needs,
    policy::{Concern, Policy},
};

impl Txn<'_> {
    /// Withdraws a grant that no longer meets the roster, the quorum, the adapter's declaration or a budget, and asks again.
    pub fn ask_again_if_outdated(&mut self, policy: &Policy, action: &Action, adapter: &str) -> Result<(), Refusal> {
        let (code, why) = match (
            action
                .grant
                .as_ref()
                .map(|grant| self.lost_authority(policy, action, grant, adapter))
                .transpose()?
                .flatten(),
            self.budget_at_start(policy, action)?,
        ) {
            (Some(why), _) => (Code::TokenRequired, why),
            (None, Some(verdict)) => (Code::BudgetExceeded, verdict.shortfall()),
            (None, None) => return Ok(()),
        };
        let key = &action.key;
        self.ask_again(policy, action, &why, Concern::GrantOutdated.name(), None)?;
        self.keep_despite_refusal();
        let advice = self.advice(Remedy::Wait(key));
        Err(Refusal::new(
            code,
            format!("the grant of {key} no longer holds ({why}), so a human was asked again; {advice}"),
        ))
    }

    /// Replaces an [examined](Action::examined) action's request, or its grant, with a request under `policy`.
    pub fn ask_again(
        &mut self,
        policy: &Policy,
        action: &Action,
        why: &str,
        raised_by: Option<&str>,
        expires_at: Option<Timestamp>,
    ) -> Result<(), Refusal> {
        let earlier = action.asked().cloned().unwrap_or_default();
        self.withdraw_drifted(action, why, None)?;
        let ask = Ask {
            adapter: action.adapter.as_deref(),
            raised_by,
            self_deliver: action.is_self_delivered(),
            harness: earlier.execution.is_some(),
            edited_from: earlier.edited_from.clone(),
            retry_of: earlier.retry_of.clone(),
            instead_of: Some(&earlier),
            expires_at,
            payload: None,
            also_needs: if earlier.edited_from.is_some() { Needs::of(&earlier) } else { Needs::default() },
            approvers: earlier.approvers.clone(),
        };
        let withdrawn = Action { state: State::Withdrawn, recorded: State::Withdrawn, ..action.clone() };
        self.file_request(policy, &withdrawn, &action.requester, ask).map(drop)
    }

    /// Why `grant`, the action's own or a standing approval's, could not be given for it under `policy`.
    pub fn lost_authority(
        &self,
        policy: &Policy,
        action: &Action,
        grant: &Record,
        adapter: &str,
    ) -> Result<Option<String>, Refusal> {
        let is_listed = check_listed(policy, action, grant.actor(), grant.channel().unwrap_or("cli")).is_ok();
        if !is_listed || !self.roster()?.stands_behind(grant) {
            return Ok(Some(format!("{} may no longer approve it", grant.actor())));
        }
        Ok(self
            .lacks_proof(policy, action, grant)?
            .or_else(|| self.changed_declaration(policy, action, grant, adapter)))
    }

    fn changed_declaration(&self, policy: &Policy, action: &Action, grant: &Record, adapter: &str) -> Option<String> {
        let Event::Granted(event::Granted { policy_sha256: granted_under, .. }) = *grant.event() else { return None };
        let says_changed =
            action.asked().is_some_and(|asked| asked.raised_by.as_deref() == Concern::ToolChanged.name());
        if action.concern == Some(Concern::ToolChanged) && !says_changed {
            return Some("the tool has changed".into());
        }
        let now = policy.declaration(adapter).filter(|_| granted_under != Some(policy.sha256()))?;
        let is_then =
            |record: &&Record| matches!(record.event(), Event::PolicyUpdated(it) if it.sha256 == granted_under);
        let then = self.attestations.iter().filter(is_then).find_map(|record| self.stored_policy(record));
        let is_same = then.is_some_and(|then| then.declaration(adapter).is_some_and(|then| then.acts_like(now)));
        (!is_same).then(|| format!("the {} behind {adapter} has changed", now.noun()))
    }
}
