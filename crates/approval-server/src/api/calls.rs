//! What each call does. All of them go through the caller's own gateway, which shows it only its own actions.

use std::time::Duration;

use approval_core::{Code, Outcome, Proposal, Refusal, State, WithdrawReason, async_trait, exposure::Origin};
use approval_workspace::{Gateway, Progress};

use super::{Api, Caller};
use crate::wire::*;

#[async_trait]
pub(super) trait Answer: Call {
    async fn answer(self, api: &Api, gateway: &Caller) -> Result<Self::Answer, Refusal>;
}

#[async_trait]
impl Answer for ListAdapters {
    async fn answer(self, _: &Api, gateway: &Caller) -> Result<Adapters, Refusal> {
        Ok(Adapters { adapters: gateway.adapters().await? })
    }
}

#[async_trait]
impl Answer for ReadPolicy {
    async fn answer(self, _: &Api, gateway: &Caller) -> Result<PolicyText, Refusal> {
        Ok(PolicyText { text: gateway.policy().await?.text().into() })
    }
}

#[async_trait]
impl Answer for Propose {
    async fn answer(self, api: &Api, gateway: &Caller) -> Result<Report, Refusal> {
        let mut proposal = Proposal::new(gateway.payload(self.payload).await?).with_cost(self.est_cost_usd);
        (proposal.key, proposal.class, proposal.summary) = (self.action_key, self.class, self.summary);
        proposal.scope = self.scope;
        (proposal.ask_human, proposal.repeatable, proposal.is_repeat) =
            (self.ask_human, self.repeatable, self.is_repeat);
        Ok(api.report(gateway.propose(&self.adapter, proposal).await?))
    }
}

#[async_trait]
impl Answer for Wait {
    async fn answer(self, api: &Api, gateway: &Caller) -> Result<Report, Refusal> {
        Ok(api.report(gateway.wait(&self.action_key, Duration::from_millis(self.timeout_ms)).await?))
    }
}

#[async_trait]
impl Answer for Withdraw {
    async fn answer(self, api: &Api, gateway: &Caller) -> Result<Report, Refusal> {
        let reason = match self.reason {
            Reason::Cancelled => WithdrawReason::Cancelled,
            Reason::Timeout => WithdrawReason::Timeout,
            Reason::Superseded => WithdrawReason::Superseded,
        };
        Ok(api.report(gateway.withdraw(&self.action_key, reason, &self.note).await?))
    }
}

#[async_trait]
impl Answer for Start {
    async fn answer(self, _: &Api, gateway: &Caller) -> Result<Started, Refusal> {
        let approval_core::Start { task, class, autonomy, seq, hash } =
            gateway.start(&self.adapter, &self.action_key, gateway.payload(self.payload).await?).await?;
        Ok(Started { task, class, autonomy, seq, hash })
    }
}

#[async_trait]
impl Answer for Finish {
    async fn answer(self, _: &Api, gateway: &Caller) -> Result<Finished, Refusal> {
        let outcome = match (self.outcome, self.exit_code, self.provider_ref) {
            (Ending::Completed, None, provider_ref) => Outcome::Completed { provider_ref },
            (Ending::Failed, code, None) if code != Some(0) => Outcome::Failed { exit_code: code.unwrap_or(1) },
            (Ending::Unknown, None, None) => Outcome::Unknown {},
            _ => {
                let message = "only `failed` takes an exit_code, which is not 0, and only `completed` a provider_ref";
                return Err(Refusal::new(Code::Usage, message));
            }
        };
        Ok(Finished { seq: gateway.finish(&self.adapter, &self.action_key, outcome).await? })
    }
}

#[async_trait]
impl Answer for Expose {
    async fn answer(self, _: &Api, gateway: &Caller) -> Result<Done, Refusal> {
        gateway.expose(Origin::new(self.surface, self.origin), self.text).await.map(|()| Done { ok: true })
    }
}

impl Api {
    fn report(&self, action: Progress) -> Report {
        let agents_turn = action.state == State::Granted && !self.is_ours(&action);
        let is_stuck = action.problem.is_some() && !action.retrying;
        Report { waiting: action.state.is_live() && !is_stuck && !agents_turn, action }
    }

    /// Whether it is the server that carries the action out.
    pub(super) fn is_ours(&self, action: &Progress) -> bool {
        action.adapter.as_deref().is_some_and(|name| self.adapters.agent_side(name).is_none())
    }
}
