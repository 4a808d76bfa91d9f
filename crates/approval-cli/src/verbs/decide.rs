//! `approval grant`, `reject`, `revoke` and `retry`.

use approval_channels::{card::Card, words::after_yes};
use approval_core::{Action, Decision, Digest, Gate, Refusal, State, json};
use clap::Args;
use console::Term;

use super::request::state_reply;
use crate::{
    context::Context,
    prompt,
    reply::{Answer, Reply, say, screen},
};

#[derive(Args)]
struct Target {
    /// The action's key or short id
    key: String,
    /// Words for the agent
    #[arg(long, value_name = "TEXT")]
    note: Option<String>,
}

impl Target {
    fn decision(&self, gate: &Gate) -> Result<Decision, Refusal> {
        Ok(self.noted(Decision::on(gate.resolve_key(&self.key)?)))
    }

    fn noted(&self, decision: Decision) -> Decision {
        decision.with_note(self.note.clone().unwrap_or_default())
    }
}

#[derive(Args)]
pub struct Grant {
    #[command(flatten)]
    target: Target,
    /// Grant only these bytes, and do not ask on a terminal
    #[arg(long, value_name = "HASH")]
    payload_hash: Option<Digest>,
}

impl Grant {
    pub fn run(self, context: &Context) -> Answer {
        let workspace = context.workspace()?;
        let owner = context.owner(&workspace)?;
        let mut decision = self.target.decision(&owner.gate)?;
        decision.payload_hash = self.payload_hash;
        if self.payload_hash.is_none() && prompt::on_terminal() {
            let card = owner.card(&workspace, &decision.key)?;
            if card.view.action.state == State::Requested {
                confirm(&card, "Grant it?")?;
            }
            decision = self.target.noted(Decision::on_shown(&card.view));
        }
        let grant = owner.gate.grant(&owner.gesture, &decision)?;
        let Some(token) = &grant.token else {
            return Ok(decided("grant", &grant.action, " It needs no token."));
        };
        let advice = format!(" Its token is shown only this once:\n{}", token.expose());
        Ok(decided("grant", &grant.action, &advice).with(json!({"token": token.expose()})))
    }
}

#[derive(Args)]
pub struct Reject {
    #[command(flatten)]
    target: Target,
}

impl Reject {
    pub fn run(self, context: &Context) -> Answer {
        let owner = context.owner(&context.workspace()?)?;
        Ok(decided("reject", &owner.gate.reject(&owner.gesture, &self.target.decision(&owner.gate)?)?, ""))
    }
}

#[derive(Args)]
pub struct Revoke {
    #[command(flatten)]
    target: Target,
}

impl Revoke {
    pub fn run(self, context: &Context) -> Answer {
        let owner = context.owner(&context.workspace()?)?;
        let action = owner.gate.revoke(&owner.gesture, &self.target.decision(&owner.gate)?)?;
        let more = match action.has_started() {
            true => " It is not tried again, but a try under way may succeed.",
            false if action.is_standing_approval() => " Nothing more starts on this standing approval.",
            false => "",
        };
        Ok(decided("revoke", &action, more))
    }
}

#[derive(Args)]
pub struct Retry {
    /// The failed action's key or short id
    key: String,
}

impl Retry {
    pub fn run(self, context: &Context) -> Answer {
        let workspace = context.workspace()?;
        let owner = context.owner(&workspace)?;
        let key = owner.gate.resolve_key(&self.key)?;
        if prompt::on_terminal() && owner.gate.action(&key)?.can_be_retried() {
            confirm(&owner.card(&workspace, &key)?, "Approve it again?")?;
        }
        let retry = owner.gate.retry(&owner.gesture, &key)?.action;
        let done = format!(
            "{key} is approved again as {}, which `approval serve` or `approval inbox` carries out.",
            retry.key
        );
        let text = after_yes(&owner.gate, &retry, &done);
        Ok(state_reply(text, &retry).with(json!({"retry_of": key})))
    }
}

/// Shows the card, and asks unless a yes could not work.
pub fn confirm(card: &Card, question: &str) -> Result<(), Refusal> {
    say(&screen(&Term::stderr()).card(card));
    card.obstacle.clone().map_or_else(|| prompt::confirm(question), Err)
}

fn decided(decision: &str, action: &Action, more: &str) -> Reply {
    state_reply(format!("{} is {}.{more}", action.key, action.state), action).with(json!({"decision": decision}))
}
