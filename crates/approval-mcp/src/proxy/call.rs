//! One `tools/call` on its way through the gate. This is the only code that sends one to the server.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use approval_adapter_mcp::{TURNED_AWAY, to_wire};
use approval_core::{
    Adapter, Approved, Class, Code, Credentials, Facts, Failure, Payload, Proposal, Receipt, Refusal, State, Value,
    async_trait,
    exposure::{Origin, Surface},
    json,
    policy::McpServer,
};
use approval_workspace::{
    Progress, Ran,
    agent_side::{ToolCall, ToolCallPayload},
    run_here,
};
use serde::Deserialize;
use serde_json::Map;
use tokio::sync::{oneshot, watch};

use super::{
    relay::{Phase, Relay, Request},
    untrusted,
};
use crate::{
    lines::Line,
    message::{Envelope, Id, tool_error},
    screen::{Call, TOOLS_CALL},
};

pub struct Gated {
    relay: Arc<Relay>,
    id: Id,
    /// The keys of `_meta` that pass unbound.
    meta: Map<String, Value>,
    cancelled: watch::Receiver<Option<Vec<u8>>>,
    /// True while it waits for a human. Only then can it be dropped without leaving a start open.
    waiting: watch::Sender<bool>,
    answer: OnceLock<Line>,
}

impl Gated {
    pub async fn run(relay: Arc<Relay>, id: Id, mut call: Call, cancelled: watch::Receiver<Option<Vec<u8>>>) {
        let meta = std::mem::take(&mut call.unbound);
        let (waiting, answer) = (watch::Sender::new(false), OnceLock::new());
        let mut gated = Self { relay, id, meta, cancelled, waiting, answer };
        let answer = gated.through_gate(call).await.unwrap_or_else(|refusal| tool_error(&gated.id, &refusal).into());
        {
            let (mut books, key) = (gated.relay.books(), gated.id.key());
            if let Some(Request::Call { answer: Some(_), .. }) = books.open.remove(&key) {
                books.open.insert(key, Request::Abandoned);
            }
        }
        if gated.cancelled.borrow().is_none() {
            gated.relay.client.send(answer).await;
        }
    }

    async fn through_gate(&mut self, call: Call) -> Result<Vec<u8>, Refusal> {
        let relay = self.relay.clone();
        let (gateway, (proposal, origin)) = (&*relay.proxy.gateway, self.proposal(call).await?);
        let waits = |_: &Progress| _ = self.waiting.send_replace(true);
        let ran = tokio::select! {
            ran = run_here(gateway, self, proposal, relay.proxy.wait, &waits) => ran?,
            () = self.given_up() => return Err(Refusal::new(Code::Io, "the proxy is ending, and the call was not sent")),
        };
        let not = match ran {
            Ran::Here(result) => result.err(),
            Ran::Not(progress) => return Err(not_sent(&progress)),
        };
        match (self.answer.take(), not) {
            (Some(answer), not) => {
                not.filter(|not| not.outcome_seq().is_none()).inspect(|not| (relay.proxy.warn)(&not.to_string()));
                untrusted::report(gateway, origin, answer).await
            }
            (None, Some(not)) => Err(not.into()),
            (None, None) => Err(Refusal::new(Code::Internal, "the call completed without an answer")),
        }
    }

    /// Also where its result comes from, if that is untrusted. The policy is read for each call, as it stands.
    async fn proposal(&self, call: Call) -> Result<(Proposal, Option<Origin>), Refusal> {
        let (upstream, policy) = (&self.relay.proxy.upstream, self.relay.proxy.gateway.policy().await?);
        let (entry, tool) = (upstream.entry(&policy)?, &call.bound.tool);
        let class = entry.and_then(|entry| entry.tools.get(tool)).cloned();
        let origin = entry.filter(|entry| entry.is_untrusted(tool)).map(|entry| {
            let origin =
                |what: &str| Origin::new(Surface::Document, format!("{what} of the MCP server {}", entry.name));
            self.relay.books().task_origin = Some(origin("a task"));
            origin(&format!("tool {tool}"))
        });
        let (server, cwd) = (upstream.command.clone(), Some(upstream.cwd.clone()));
        let mut proposal = Proposal::new(Payload::new(&json!(ToolCallPayload { server, cwd, call: call.bound }))?);
        (proposal.repeatable, proposal.ask_human) = (true, class.is_none());
        proposal.class = class.or_else(|| McpServer::UNMAPPED_CLASS.parse().ok());
        Ok((proposal, origin))
    }

    async fn given_up(&self) {
        let mut phase = self.relay.phase.subscribe();
        tokio::select! {
            _ = self.cancellation() => {}
            _ = phase.wait_for(|&phase| phase != Phase::Open) => {}
        }
        let _ = self.waiting.subscribe().wait_for(|&waiting| waiting).await;
    }

    /// The client's notice, or `None` once the server has gone.
    async fn cancellation(&self) -> Option<Vec<u8>> {
        self.cancelled.clone().wait_for(Option::is_some).await.ok()?.clone()
    }

    /// Written from the approved payload, and never from what the client sent.
    fn request(&self, approved: &Value) -> Option<Vec<u8>> {
        let mut params = Value::from(ToolCallPayload::deserialize(approved).ok()?.call.params());
        for (key, value) in &self.meta {
            params["_meta"][key] = value.clone();
        }
        to_wire(&json!({"jsonrpc": "2.0", "id": self.id.value(), "method": TOOLS_CALL, "params": params})).ok()
    }

    /// `None` if the server has gone.
    fn expect_answer(&self) -> Option<oneshot::Receiver<Line>> {
        let mut books = self.relay.books();
        let Request::Call { answer, .. } = books.open.get_mut(&self.id.key())? else { return None };
        let (sender, receiver) = oneshot::channel();
        *answer = Some(sender);
        Some(receiver)
    }

    fn still_wanted(&self) -> Result<(), Failure> {
        let ended = self.cancelled.borrow().is_some() || *self.relay.phase.borrow() == Phase::ServerGone;
        if ended { Err(unsent()) } else { Ok(()) }
    }
}

#[async_trait]
impl Adapter for Gated {
    fn name(&self) -> &str {
        ToolCall.name()
    }

    fn agent_side(&self) -> Option<approval_core::AgentSide> {
        ToolCall.agent_side()
    }

    fn classes(&self) -> Vec<&str> {
        ToolCall.classes()
    }

    fn serves(&self, class: &Class) -> bool {
        ToolCall.serves(class)
    }

    fn facts(&self, payload: &Value) -> Result<Facts, Failure> {
        ToolCall.facts(payload)
    }

    fn fact_names(&self) -> Vec<&str> {
        ToolCall.fact_names()
    }

    /// The client decides how long a tool may take, and cancels.
    fn timeout(&self) -> Option<Duration> {
        None
    }

    async fn precheck(&self, _payload: &Value, _credentials: &Credentials) -> Result<(), Failure> {
        self.waiting.send_replace(false);
        self.still_wanted()
    }

    async fn act(&self, action: &Approved) -> Result<Receipt, Failure> {
        self.still_wanted()?;
        let (request, answered) = self.request(action.payload()).zip(self.expect_answer()).ok_or_else(unsent)?;
        let sent = tokio::select! {
            sent = self.relay.server.send(request) => sent,
            _ = self.cancellation() => false,
        };
        sent.then_some(()).ok_or_else(unsent)?;
        let answer = tokio::select! {
            biased;
            answer = answered => answer,
            Some(notice) = self.cancellation() => {
                self.relay.server.send(notice).await;
                return Err(Failure::unknown("mcp-cancelled", "the client cancelled the call after it was sent"));
            }
        };
        let answer = answer.map_err(|_| Failure::unknown("mcp-server-gone", "the server ended before it answered"))?;
        let envelope = Envelope::read(&answer);
        if let Some(fault) = &envelope.fault {
            return Err(Failure::unknown("mcp-unreadable", format!("the server's answer cannot be read: {fault}")));
        }
        let outcome = outcome(&envelope);
        let _ = self.answer.set(answer);
        outcome
    }
}

fn outcome(answer: &Envelope) -> Result<Receipt, Failure> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Said {
        is_error: Option<bool>,
        code: Option<i64>,
    }
    let [result, error] = [answer.result, answer.error].map(|part| serde_json::from_str::<Said>(part?.get()).ok());
    match (result, error) {
        (Some(Said { is_error: Some(true), .. }), None) => Err(Failure::refused("mcp-tool-error", "the tool failed")),
        (Some(_), None) => Ok(Receipt::default()),
        (None, Some(Said { code: Some(code), .. })) if TURNED_AWAY.contains(&code) => {
            Err(Failure::refused("mcp-turned-away", "the server did not take the call"))
        }
        _ => Err(Failure::unknown("mcp-server-error", "the server did not say whether the tool ran")),
    }
}

fn unsent() -> Failure {
    Failure::refused("mcp-not-sent", "the call was cancelled or the server ended, so it was not sent")
}

fn not_sent(progress: &Progress) -> Refusal {
    let mut refusal = match progress.verdict() {
        Err(refusal) if !matches!(progress.state, State::Started | State::Failed) => refusal,
        _ => Refusal::new(Code::AlreadyExecuted, "an identical call used the grant, and gets the result"),
    };
    let advice = match refusal.code {
        Code::Pending => ". Tell the user, and change no argument: a grant covers exactly these",
        Code::Rejected => ". Tell the user, and do not try another way",
        _ => "",
    };
    refusal.message = format!("this call was not run: {}{advice}", refusal.message);
    refusal
}
