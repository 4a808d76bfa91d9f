//! The records that the benchmarks write.

use approval_log::{Class, Declaration, Digest, Draft, Event, Money, event::*};

use crate::Result;

pub const HUMAN: &str = "human:alice";
pub const AGENT: &str = "agent:bot";

/// The five records of an approved action, whose key is `<task>:a`.
pub fn action(task: &str, class: &str, hash: Digest) -> Result<[Draft; 5]> {
    let (class, cost): (Class, _) = (class.parse()?, Money::from_micros(20_000));
    let summary = format!("Carry out {task}, about the \"€1,200\" deposit");
    let mut declared = Declaration::new(class.clone(), format!("{task}:a").parse()?);
    (declared.summary, declared.payload_hash) = (Some(summary.clone()), Some(hash));
    let step = |actor: &str, event: Event| -> Result<Draft> {
        Ok(Draft::new(actor.parse()?, event).task(task.parse()?).action_key(declared.idempotency_key.clone()))
    };
    let requested = Requested::default().class(class.clone()).est_cost_usd(cost).payload_hash(hash).summary(summary);
    let granted = Granted::default().class(class.clone()).est_cost_usd(cost).payload_hash(hash).token_sha256(hash);
    let started = Started::default().class(class.clone()).est_cost_usd(cost).payload_hash(hash).token_sha256(hash);
    Ok([
        Draft::new(AGENT.parse()?, Registered::default().actions(vec![declared.clone()])).task(task.parse()?),
        step(AGENT, requested.into())?,
        step(HUMAN, granted.into())?,
        step(AGENT, started.into())?,
        step(AGENT, Completed::default().class(class).into())?,
    ])
}

/// The same for a mail of its own.
pub fn mail(number: u64) -> Result<[Draft; 5]> {
    let task = format!("task-{number}");
    action(&task, "communicate.email.external", Digest::of(&task))
}
