//! One try at one allowed action.

use std::sync::Arc;

use approval_core::{Action, ActionKey, Actor, ActorKind, Attempt, Code, Refusal, Value, log::Event};
use approval_workspace::{Registry, Unlocked};

use crate::{
    agents,
    notices::{Notice, Notices},
};

pub struct Execution {
    pub key: ActionKey,
    edited_from: Option<ActionKey>,
    adapter: String,
    actor: Actor,
    seq: u64,
}

impl Execution {
    pub fn of(action: &Action) -> Option<Self> {
        let adapter = Unlocked::awaited_adapter(action)?.to_owned();
        // Anybody who can write the log can name any requester, and a signed start must not put words in a human's mouth.
        let actor = match action.requester.kind() {
            ActorKind::Agent => action.requester.clone(),
            _ => agents::actor(agents::SERVER).ok()?,
        };
        let edited_from = match action.request.as_ref()?.event() {
            Event::Requested(asked) => asked.edited_from.clone(),
            _ => None,
        };
        Some(Self { key: action.key.clone(), edited_from, adapter, actor, seq: action.seq })
    }

    /// Returns what kept it from starting, if anything did. Messages can quote the payload, so only codes are logged.
    pub async fn run(self, unlocked: Unlocked, adapters: Arc<Registry>, notices: Arc<Notices>) -> Option<Code> {
        let id = self.key.short_id();
        let running = notices.begin(self.edited_from.into_iter().chain([self.key.clone()]).collect());
        let (mut refusal, seq) =
            match unlocked.execute(&adapters, &self.adapter, Attempt::new(self.actor, self.key)).await {
                Ok(Ok(executed)) => {
                    tracing::info!(%id, adapter = %executed.adapter, "executed");
                    running.end(Notice { seq: executed.outcome_seq, detail: executed.detail, problem: None });
                    return None;
                }
                Ok(Err(not)) => (not.refusal().clone(), not.outcome_seq().or(not.started_seq())),
                Err(refusal) => (refusal, None),
            };
        let Refusal { code, ref adapter_code, .. } = refusal;
        match seq {
            Some(_) => tracing::warn!(%id, %code, adapter_code, "started and did not complete"),
            None if code == Code::AlreadyExecuted => tracing::debug!(%id, "another process started it"),
            None => tracing::warn!(%id, %code, adapter_code, "did not start"),
        }
        if seq.is_none() {
            // An agent that took this for the end might propose the same thing in other words.
            refusal.message += "; it is still allowed, and the server keeps trying";
        }
        running.end(Notice { seq: seq.unwrap_or(self.seq), detail: Value::Null, problem: Some(refusal) });
        seq.is_none().then_some(code)
    }
}
