//! What each call does. All of them go through the caller's own gateway, which shows it only its own actions.

use std::{pin::pin, time::Duration};

use approval_core::{
    ActionKey, Code, Outcome, Payload, Proposal, Refusal, State, Value, WithdrawReason, async_trait, exposure::Origin,
};
use approval_workspace::{Gateway, LocalGateway, Progress};

use super::{Api, Hold};
use crate::wire::*;

#[async_trait]
pub(super) trait Answer: Call {
    async fn answer(self, api: &Api, gateway: &LocalGateway, hold: &mut Hold<'_>) -> Result<Self::Answer, Refusal>;
}

#[async_trait]
impl Answer for ListAdapters {
    async fn answer(self, api: &Api, _: &LocalGateway, _: &mut Hold<'_>) -> Result<Adapters, Refusal> {
        let (adapters, vault) = (api.adapters.clone(), api.unlocked.vault.clone());
        let adapters = api.unlocked.gate.off_thread(move |gate| adapters.offers(gate, Some(&*vault))).await?;
        Ok(Adapters { adapters })
    }
}

#[async_trait]
impl Answer for ReadPolicy {
    async fn answer(self, _: &Api, gateway: &LocalGateway, _: &mut Hold<'_>) -> Result<PolicyText, Refusal> {
        Ok(PolicyText { text: gateway.policy().await?.text().into() })
    }
}

#[async_trait]
impl Answer for Propose {
    async fn answer(self, api: &Api, gateway: &LocalGateway, hold: &mut Hold<'_>) -> Result<Report, Refusal> {
        let mut proposal = Proposal::new(api.payload(self.payload).await?);
        (proposal.key, proposal.class, proposal.summary) = (self.action_key, self.class, self.summary);
        proposal.cost = self.est_cost_usd.unwrap_or_default();
        (proposal.ask_human, proposal.repeatable) = (self.ask_human, self.repeatable);
        let filed = api.notices.explain(gateway.propose(&self.adapter, proposal).await?).await;
        if !matches!(filed.state, State::Queued | State::Granted) || !api.is_ours(&filed) {
            return Ok(api.report(filed));
        }
        if filed.problem.is_some() {
            let Ok(retry) = api.retry.try_reserve() else { return Ok(api.report(filed)) };
            api.notices.forget(&filed.action_key);
            retry.send(filed.edited.map_or(filed.action_key.clone(), |edit| edit.action_key));
        }
        hold.begin();
        api.follow(gateway, &filed.action_key, LONGEST_HOLD).await
    }
}

#[async_trait]
impl Answer for Wait {
    async fn answer(self, api: &Api, gateway: &LocalGateway, hold: &mut Hold<'_>) -> Result<Report, Refusal> {
        hold.begin();
        api.follow(gateway, &self.action_key, Duration::from_millis(self.timeout_ms).min(LONGEST_HOLD)).await
    }
}

#[async_trait]
impl Answer for Withdraw {
    async fn answer(self, api: &Api, gateway: &LocalGateway, _: &mut Hold<'_>) -> Result<Report, Refusal> {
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
    async fn answer(self, api: &Api, gateway: &LocalGateway, _: &mut Hold<'_>) -> Result<Started, Refusal> {
        let approval_core::Start { task, class, autonomy, seq, hash } =
            gateway.start(&self.adapter, &self.action_key, api.payload(self.payload).await?).await?;
        Ok(Started { task, class, autonomy, seq, hash })
    }
}

#[async_trait]
impl Answer for Finish {
    async fn answer(self, _: &Api, gateway: &LocalGateway, _: &mut Hold<'_>) -> Result<Finished, Refusal> {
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
    async fn answer(self, _: &Api, gateway: &LocalGateway, _: &mut Hold<'_>) -> Result<Done, Refusal> {
        gateway.expose(Origin::new(self.surface, self.origin), self.text).await.map(|()| Done { ok: true })
    }
}

impl Api {
    async fn payload(&self, value: Value) -> Result<Payload, Refusal> {
        self.unlocked.gate.off_thread(move |_| Payload::new(&value)).await
    }

    /// Waits as the gateway does, but also ends when the action meets an obstacle or the server closes.
    async fn follow(&self, gateway: &LocalGateway, key: &ActionKey, timeout: Duration) -> Result<Report, Refusal> {
        let (mut waiting, mut seen) = (pin!(gateway.wait(key, timeout)), 0);
        loop {
            let (progress, is_last) = tokio::select! {
                progress = &mut waiting => (progress, true),
                newer = self.closing.or(self.notices.problem(key, seen)) => {
                    seen = newer.unwrap_or(seen);
                    (gateway.wait(key, Duration::ZERO).await, newer.is_none())
                }
            };
            let report = self.report(self.notices.explain(progress?).await);
            if is_last || !report.waiting {
                return Ok(report);
            }
        }
    }

    fn report(&self, action: Progress) -> Report {
        let agents_turn = action.state == State::Granted && !self.is_ours(&action);
        Report { waiting: action.state.is_live() && action.problem.is_none() && !agents_turn, action }
    }

    /// Whether it is the server that carries the action out.
    fn is_ours(&self, action: &Progress) -> bool {
        action.adapter.as_deref().is_some_and(|name| self.adapters.agent_side(name).is_none())
    }
}
