//! The agent's route. It can ask, and nothing here can approve.

use std::{sync::Arc, time::Duration};

use approval_core::{Approved, Payload, Proposal, Receipt, Refusal, json};
use axum::{extract::State, http::HeaderMap};

use crate::{Denied, Service, require_authorization};

/// Answers 202 until a human has decided. Sending the same text again finds the same action.
pub async fn post(
    State(service): State<Arc<Service>>,
    headers: HeaderMap,
    text: String,
) -> Result<&'static str, Denied> {
    require_authorization(&headers, "Bearer", service.agent_key.expose())?;
    let agent = "agent:writer".parse().map_err(|_| Denied::Malformed("agent"))?;
    let proposal = Proposal::new(Payload::new(&json!({"text": text}))?)
        .with_class("public.post".parse().map_err(|_| Denied::Malformed("class"))?)
        .with_authenticated(true);
    let publish = async |_: Approved| {
        (service.publish)(&text);
        Ok(Receipt::default())
    };
    service.gate.propose_and_run(&agent, "notice", &proposal, Duration::ZERO, publish).await.map_err(Refusal::from)?;
    Ok("Posted.\n")
}
