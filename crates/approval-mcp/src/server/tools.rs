//! What each tool does, and what the model is told.

use std::time::Duration;

use approval_core::{Code, Payload, Proposal, Refusal, State, Value, WithdrawReason, json};
use approval_workspace::{Offer, Progress, carry_out};
use rmcp::model::CallToolResult;
use serde::de::DeserializeOwned;

use super::{
    Server,
    catalog::{Act, STATUS, Status, WAIT, WITHDRAW, Which, tool_name},
};

impl Server {
    pub(super) async fn call(&self, tool: &str, arguments: Value) -> Result<CallToolResult, Refusal> {
        let gateway = &*self.gateway;
        Ok(match tool {
            STATUS => CallToolResult::structured(match read::<Status>(arguments)?.action_key {
                Some(key) => report(&gateway.wait(&key, Duration::ZERO).await?),
                None => self.readiness().await?,
            }),
            WAIT => ended(&gateway.wait(&read::<Which>(arguments)?.action_key, self.wait).await?),
            WITHDRAW => {
                let key = read::<Which>(arguments)?.action_key;
                CallToolResult::structured(report(&gateway.withdraw(&key, WithdrawReason::Cancelled, "").await?))
            }
            _ => {
                let adapter = self.adapter_behind(tool).await?;
                ended(&carry_out(gateway, &adapter, proposal(read(arguments)?)?, self.wait, &|_| {}).await?)
            }
        })
    }

    /// A gateway without the vault cannot tell which adapters are configured, so it offers all.
    pub(super) async fn offers(&self) -> Result<Vec<Offer>, Refusal> {
        Ok(self.gateway.adapters().await?.into_iter().filter(|offer| offer.configured != Some(false)).collect())
    }

    async fn adapter_behind(&self, tool: &str) -> Result<String, Refusal> {
        let unknown = || {
            let advice = "list the tools, or ask a human to run `approval setup adapter NAME`";
            Refusal::new(Code::AdapterUnknown, format!("there is no tool {tool:?}; {advice}"))
        };
        let offer = self.offers().await?.into_iter().find(|offer| tool_name(offer) == tool);
        offer.map(|offer| offer.name).ok_or_else(unknown)
    }

    async fn readiness(&self) -> Result<Value, Refusal> {
        let tools: Vec<_> = self.offers().await?.iter().map(tool_name).collect();
        let problem = self.gateway.policy().await.err();
        Ok(json!({"ready": problem.is_none(), "problem": problem, "adapters": tools}))
    }
}

fn read<T: DeserializeOwned>(arguments: Value) -> Result<T, Refusal> {
    serde_json::from_value(arguments)
        .map_err(|error| Refusal::new(Code::Usage, format!("the arguments do not fit the tool's schema: {error}")))
}

fn proposal(act: Act) -> Result<Proposal, Refusal> {
    let mut proposal = Proposal::new(Payload::new(&act.payload)?).with_cost(act.cost);
    (proposal.key, proposal.class, proposal.summary) = (act.key, act.class, act.summary);
    proposal.ask_human = act.ask_human.unwrap_or_default();
    Ok(proposal)
}

/// Still pending is no error: nothing about the call needs correcting.
fn ended(progress: &Progress) -> CallToolResult {
    match progress.verdict() {
        Err(refusal) if refusal.code != Code::Pending => CallToolResult::structured_error(report(progress)),
        _ => CallToolResult::structured(report(progress)),
    }
}

fn report(progress: &Progress) -> Value {
    let (mut report, verdict) = (json!(progress), progress.verdict());
    report["done"] = verdict.is_ok().into();
    let is_revoked = verdict.as_ref().is_err_and(|refusal| refusal.code == Code::Rejected);
    if matches!(progress.state, State::Executed | State::Failed) && !is_revoked {
        report["repeat_key"] = progress.next_key().into();
    }
    report["next"] = match &verdict {
        Ok(()) if progress.edited.is_some() => "Done, but the approver changed it: edited.payload is what went out.",
        Ok(()) => "Done. Calling again changes nothing.",
        Err(refusal) if refusal.code == Code::Pending => {
            "Not done yet. Tell the user, then call wait with this action_key, or withdraw if it is no longer wanted."
        }
        Err(refusal) if refusal.code == Code::Rejected => "Not done. Tell the user, and do not try another way.",
        Err(refusal) if refusal.code == Code::ExecutionIndeterminate => {
            "It may have happened. Tell the user, and do not try it again."
        }
        Err(_) if progress.state == State::Failed => "Not done. To try again, pass repeat_key as key.",
        Err(_) => "Not done. See message.",
    }
    .into();
    if let Err(refusal) = verdict {
        (report["code"], report["message"]) = (json!(refusal.code), refusal.message.into());
    }
    report
}

pub(super) fn refused(refusal: Refusal) -> CallToolResult {
    let mut report = json!(refusal);
    report["done"] = false.into();
    CallToolResult::structured_error(report)
}
