//! `approval allow`: giving and listing standing approvals.

use std::time::Duration;

use approval_channels::{
    card::{Card, Viewer},
    terminal::Screen,
    words,
};
use approval_core::{
    Decision, Refusal, RequestView, StandingApproval, State, Terms, Timestamp, Value, json, log::parse_duration,
    visible,
};
use clap::Args;
use console::Term;

use super::request::state_reply;
use crate::{
    context::{Context, Owner},
    prompt,
    reply::{Answer, Reply, say, screen},
};

#[derive(Args)]
#[command(override_usage = "approval allow --like <KEY> --for <DURATION> [--times <N>] [--whole-class]\n       \
                            approval allow --list")]
pub struct Allow {
    /// The key or short id of an action. The same agent may do more with the same target, at no higher cost
    #[arg(long, value_name = "KEY", required_unless_present = "list", requires = "lifetime")]
    like: Option<String>,
    /// For how long, such as 30m, 8h or 7d
    #[arg(long = "for", value_name = "DURATION", value_parser = parse_duration)]
    lifetime: Option<Duration>,
    /// How many actions at most [default: any number]
    #[arg(long, value_name = "N")]
    times: Option<u64>,
    /// For a coding agent's tool use: allow every call of its class, and not only the same call
    #[arg(long)]
    whole_class: bool,
    /// List the standing approvals in force
    #[arg(long, conflicts_with_all = ["like", "lifetime", "times", "whole_class"])]
    list: bool,
}

impl Allow {
    pub fn run(self, context: &Context) -> Answer {
        let Some((like, lifetime)) = self.like.zip(self.lifetime) else { return list(context) };
        let workspace = context.workspace()?;
        let Owner { gate, gesture, .. } = context.owner(&workspace)?;
        let (like, mut terms) = (gate.resolve_key(&like)?, Terms::new(lifetime, self.times));
        terms.whole_class = self.whole_class;
        let scope = gate.scope_like(&like, terms)?;
        let mut unseen = plain_screen().scope(&scope);
        if prompt::on_terminal() {
            let card = Card::read(&gate, &workspace.adapters, &like, Viewer::Reader)?;
            say(&screen(&Term::stderr()).card(&card));
            say(&std::mem::take(&mut unseen));
            prompt::confirm("Allow that?")?;
        }
        let given = gate.allow(&gesture, &scope)?;
        let mut text =
            format!("{unseen}The standing approval {0} is in force. `approval revoke {0}` ends it.", given.key);
        if gate.action(&like)?.state == State::Requested {
            text += &format!("\n{} itself still waits for a decision.", words::name(&like));
        }
        Ok(state_reply(text, &given).with(json!({"scope": scope, "expires_at": given.expires_at})))
    }
}

/// The terminal inbox's "approve, and allow more like this". False if nothing was decided.
pub fn approve_with_more(owner: &Owner, card: &Card, decision: &Decision) -> Result<bool, Refusal> {
    let Owner { gate, gesture, .. } = owner;
    let lifetime =
        prompt::until("For how long", Some("1h"), |typed| parse_duration(typed).map_err(|it| it.to_string()))?;
    let times = prompt::until("How many (a number, or any)", Some("10"), |typed| match typed {
        "any" => Ok(None),
        number => number.parse().map(Some).map_err(|_| "Type a number, or the word any.".into()),
    })?;
    let mut terms = Terms::new(lifetime, times);
    terms.whole_class = card.can_widen()
        && prompt::yes(&format!("Every call of the class {}, and not only this same call?", card.view.action.class))?;
    let scope = match gate.scope_like(&decision.key, terms) {
        Ok(scope) => scope,
        Err(refusal) => {
            say(&format!("Not done: {}", visible(&refusal.message)));
            return Ok(false);
        }
    };
    say(&format!("\n{}", plain_screen().scope(&scope)));
    if !prompt::yes("Approve this request, and allow that?")? {
        return Ok(false);
    }
    // The grant comes first, so that a request that has changed or ended leaves no standing approval behind.
    gate.grant(gesture, decision)?;
    match gate.allow(gesture, &scope) {
        Ok(given) => say(&format!("Approved, and more allowed. `approval revoke {}` ends that.", given.key)),
        Err(refusal) => say(&format!("Approved, but no more are allowed: {}", visible(&refusal.message))),
    }
    Ok(true)
}

fn list(context: &Context) -> Answer {
    let gate = context.workspace()?.gate;
    let (in_force, now) = (gate.standing_approvals()?, gate.standing()?.now);
    let mut text: String = in_force.iter().map(|standing| entry(standing, now)).collect();
    text += if in_force.is_empty() { "No standing approval is in force." } else { "`approval revoke KEY` ends one." };
    let listed: Vec<_> = in_force.iter().map(|standing| summary(standing, now)).collect();
    Ok(Reply::new(text, json!({"standing_approvals": listed})))
}

fn entry(standing: &StandingApproval, now: Timestamp) -> String {
    let (action, uses) = (&standing.action, words::uses(standing));
    let left = RequestView::roughly(time_left(standing, now));
    let scope = standing.scope.as_ref().map(|scope| plain_screen().scope(scope));
    let scope = scope.unwrap_or_else(|| format!("Its description is lost. Its class is {}.\n", action.class));
    format!("{}  by {}  uses: {uses}  time left: {left}\n{scope}\n", words::name(&action.key), action.requester)
}

fn summary(standing: &StandingApproval, now: Timestamp) -> Value {
    let StandingApproval { action, scope, used, times, .. } = standing;
    json!({
        "action_key": action.key, "id": action.key.short_id(), "class": action.class, "given_by": action.requester,
        "scope": scope, "used": used, "times": times, "expires_at": action.expires_at,
        "ttl_remaining_ms": time_left(standing, now).as_millis() as u64,
    })
}

fn time_left(standing: &StandingApproval, now: Timestamp) -> Duration {
    standing.action.expires_at.map(|at| at.since(now)).unwrap_or_default()
}

/// A reply spells out the codes for colours.
fn plain_screen() -> Screen {
    Screen { color: false, ..screen(&Term::stderr()) }
}
