//! A grant must still meet the policy that is in force when it is used.

use approval_log::{Event, Record};

use super::{Action, Txn, decide::check_approver, request::Ask};
use crate::{
    Code, Refusal, Remedy,
    policy::{Concern, PluginPin, Policy},
};

impl Txn<'_> {
    /// Withdraws a grant that no longer meets the roster, the adapter's pin or a budget, and asks a human again.
    pub fn ask_again_if_outdated(&mut self, policy: &Policy, action: &Action, adapter: &str) -> Result<(), Refusal> {
        let (code, why) = match (self.lost_authority(policy, action, adapter), self.budget_at_start(policy, action)?) {
            (Some(why), _) => (Code::TokenRequired, why),
            (None, Some(verdict)) => (Code::BudgetExceeded, verdict.shortfall()),
            (None, None) => return Ok(()),
        };
        let (key, earlier) = (&action.key, action.asked().cloned().unwrap_or_default());
        self.withdraw_drifted(action, &why, None)?;
        let ask = Ask {
            adapter: action.adapter.as_deref(),
            raised_by: Concern::GrantOutdated.name(),
            self_deliver: action.is_self_delivered(),
            harness: earlier.execution.is_some(),
            edited_from: earlier.edited_from,
            retry_of: earlier.retry_of,
            is_asked_again: true,
            ..Ask::default()
        };
        self.file_request(policy, &self.action(key)?, &action.requester, ask)?;
        self.keep_despite_refusal();
        let advice = self.advice(Remedy::Wait(key));
        Err(Refusal::new(
            code,
            format!("the grant of {key} no longer holds ({why}), so a human was asked again; {advice}"),
        ))
    }

    /// Why the action's grant, if it has one, could not be given under `policy`.
    pub fn lost_authority(&self, policy: &Policy, action: &Action, adapter: &str) -> Option<String> {
        let (grant, granted_under) = (action.grant.as_ref()?, action.granted()?.policy_sha256);
        if check_approver(policy, action, grant.actor(), grant.channel().unwrap_or("cli")).is_err() {
            return Some(format!("{} may no longer approve it", grant.actor()));
        }
        let pin = |policy: &Policy| {
            let pin = policy.plugins().iter().find(|pin| pin.name == adapter);
            pin.map(|PluginPin { sha256, credentials, .. }| (*sha256, credentials.clone()))
        };
        let now = pin(policy).filter(|_| granted_under != Some(policy.sha256()))?;
        let is_then =
            |record: &&Record| matches!(record.event(), Event::PolicyUpdated(it) if it.sha256 == granted_under);
        let then = self.attestations.iter().filter(is_then).find_map(|record| self.stored_policy(record));
        (then.and_then(|then| pin(&then)) != Some(now)).then(|| format!("the program behind {adapter} has changed"))
    }
}
