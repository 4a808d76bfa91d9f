//! What each tool does.

use std::time::Duration;

use approval_adapter_mcp::ToolCall;
use approval_core::{Code, Payload, Proposal, Refusal, Value, WithdrawReason, json};
use approval_workspace::{Offer, Progress, carry_out};
use rmcp::model::CallToolResult;
use serde::de::DeserializeOwned;

use super::{
    Server,
    catalog::{self, Act, Repeat, Status, Which},
    names::{self, REPEAT, STATUS, Target, WAIT, WITHDRAW},
    report::Report,
};

impl Server {
    /// Each tool lets go of `call` before it waits.
    pub(super) async fn call(&self, call: ToolCall) -> Result<CallToolResult, Refusal> {
        let gateway = &*self.gateway;
        Ok(match call.tool.as_str() {
            STATUS => match read::<Status>(&call)?.action_key {
                Some(key) => self.report(gateway.wait(&key, Duration::ZERO).await?).await.as_status(),
                None => CallToolResult::structured(self.readiness().await?),
            },
            WAIT => {
                let key = read::<Which>(&call)?.action_key;
                drop(call);
                self.report(gateway.wait(&key, self.wait).await?).await.as_outcome()
            }
            WITHDRAW => {
                let key = read::<Which>(&call)?.action_key;
                self.report(gateway.withdraw(&key, WithdrawReason::Cancelled, "").await?).await.as_status()
            }
            REPEAT => {
                let Repeat { tool, arguments, repeat_key } = read(&call)?;
                let Target { adapter, tool: Some(tool) } = self.target(&tool).await? else {
                    return Err(Refusal::new(Code::Usage, "call that tool itself, and pass its repeat_key as key"));
                };
                let mut params = call.params();
                params.extend([("name".into(), tool.into()), ("arguments".into(), json!(arguments))]);
                drop((call, arguments));
                let (call, _) = ToolCall::from_params(params.into()).map_err(|why| Refusal::new(Code::Usage, why))?;
                let mut proposal = served_proposal(call)?;
                (proposal.key, proposal.is_repeat) = (repeat_key, true);
                self.act(&adapter, proposal, true).await?.as_repeat()
            }
            name => {
                let Target { adapter, tool } = self.target(name).await?;
                let is_served = tool.is_some();
                let proposal = match tool {
                    Some(tool) => served_proposal(ToolCall { tool, ..call })?,
                    None => {
                        let act = read(&call)?;
                        drop(call);
                        proposal(act)?
                    }
                };
                self.act(&adapter, proposal, is_served).await?.as_answer()
            }
        })
    }

    async fn act(&self, adapter: &str, proposal: Proposal, is_served: bool) -> Result<Report, Refusal> {
        let progress = carry_out(&*self.gateway, adapter, proposal, self.wait, &|_| {}).await?;
        Ok(Report { progress, is_served })
    }

    /// A gateway without the vault cannot tell which adapters are configured, so it offers all.
    pub(super) async fn offers(&self) -> Result<Vec<Offer>, Refusal> {
        let mut offers = self.gateway.adapters().await?;
        offers.retain(|offer| offer.configured != Some(false));
        self.names.learn(&offers);
        Ok(offers)
    }

    async fn target(&self, name: &str) -> Result<Target, Refusal> {
        if let Some(target) = self.names.target(name) {
            return Ok(target);
        }
        let offers = self.offers().await?;
        if let Some(target) = self.names.target(name) {
            return Ok(target);
        }
        let lacks_credentials =
            |offer: &Offer| offer.configured == Some(false) && names::is_of_adapter(name, &offer.name);
        let advice = match self.gateway.adapters().await?.into_iter().find(lacks_credentials) {
            Some(offer) => format!("a human can set it up with `approval setup adapter {}`", offer.name),
            None => {
                let tools = catalog::tools(&offers, self.wait);
                format!("the nearest are {}", names::nearest(name, tools.iter().map(|tool| &*tool.name)).join(", "))
            }
        };
        Err(Refusal::new(Code::AdapterUnknown, format!("there is no tool {name:?}; {advice}")))
    }

    async fn report(&self, progress: Progress) -> Report {
        let adapter = progress.adapter.as_deref().unwrap_or_default();
        if self.names.is_server(adapter).is_none() {
            // The agent hears of its action even if nothing can be listed.
            let _ = self.offers().await;
        }
        Report { is_served: self.names.is_server(adapter).unwrap_or_default(), progress }
    }

    async fn readiness(&self) -> Result<Value, Refusal> {
        let usable = self.offers().await?.into_iter().filter(|offer| !offer.human_only);
        let adapters: Vec<_> = usable.map(|offer| names::of_adapter(&offer.name)).collect();
        let problem = self.gateway.policy().await.err();
        Ok(json!({"ready": problem.is_none(), "problem": problem, "adapters": adapters}))
    }
}

/// Some models fill each argument that they do not need with an empty string.
fn read<T: DeserializeOwned>(call: &ToolCall) -> Result<T, Refusal> {
    let mut arguments = call.exact_arguments();
    for (name, value) in arguments.as_object_mut().into_iter().flatten() {
        if value == "" && name != "payload" {
            *value = Value::Null;
        }
    }
    serde_json::from_value(arguments)
        .map_err(|error| Refusal::new(Code::Usage, format!("the arguments do not fit the tool's schema: {error}")))
}

fn proposal(act: Act) -> Result<Proposal, Refusal> {
    let mut proposal = Proposal::new(Payload::new(&act.payload)?).with_cost(act.cost);
    (proposal.key, proposal.class, proposal.summary) = (act.key, act.class, act.summary);
    proposal.ask_human = act.ask_human.unwrap_or_default();
    Ok(proposal)
}

fn served_proposal(call: ToolCall) -> Result<Proposal, Refusal> {
    if call.extra.contains_key("task") {
        return Err(Refusal::new(Code::Usage, "this server offers no tasks; call the tool without `task`"));
    }
    Ok(Proposal::new(Payload::new(&json!(call))?))
}
