//! `approval queue` and `approval show`.

use approval_channels::{
    card::{Card, Viewer, is_stale},
    words::{clipped, cost, name, prose, quoted},
};
use approval_core::{Action, Standing, Timestamp, Value, json, visible};
use approval_workspace::{Need, history};
use clap::Args;
use console::Term;

use crate::{
    context::Context,
    reply::{Answer, Reply, out, screen},
};

#[derive(Args)]
pub struct Queue {}

impl Queue {
    pub fn run(self, context: &Context) -> Answer {
        let gate = context.workspace()?.gate;
        let (pending, standing) = (gate.pending()?, gate.standing()?);
        let (mut text, mut listed) = (String::new(), Vec::new());
        for action in &pending {
            let content = gate.content(standing.last_attested.as_deref(), action)?;
            let target = content.map(|content| history::target(&content, &[]));
            let mut parts = vec![if is_stale(action, &standing) { "stale" } else { "requested" }.to_owned()];
            parts.extend(action.request.as_ref().map(|request| time_text(request.ts())));
            parts.extend(cost(action).into_iter().chain([target_text(target.as_deref())]));
            let tally = gate.tally(action)?;
            parts.extend(tally.as_ref().map(|tally| format!("approvals: {tally}")));
            text += &line_saying(action, &parts.join("  "));
            let mut members = summary(action, &standing);
            (members["target"], members["cost_usd"]) = (json!(target), json!(action.adapter_cost));
            members["approvals"] = json!(tally);
            listed.push(members);
        }
        text += if pending.is_empty() {
            "Nothing is pending."
        } else {
            "Decide with `approval inbox`, or read one with `approval show KEY`."
        };
        Ok(Reply::new(text, json!({"pending": listed})).legible())
    }
}

/// One action in a [legible](Reply::legible) list.
pub fn line(action: &Action) -> String {
    line_saying(action, &action.state.to_string())
}

fn line_saying(action: &Action, state: &str) -> String {
    let claim = action.summary.as_ref().map(|summary| format!("  claims: {}", prose_text(summary, 200)));
    let Action { key, class, requester, .. } = action;
    let start = format!("{}  {class}  {requester}  {state}", name(key));
    format!("{}{}\n", visible(&start), claim.unwrap_or_default())
}

pub fn prose_text(text: &str, chars: usize) -> String {
    quoted(&prose(&history::clipped(text, chars)))
}

/// To the second.
pub fn time_text(time: Timestamp) -> String {
    format!("{:.19}Z", time.to_string())
}

pub fn target_text(target: Option<&str>) -> String {
    target.map_or_else(|| "payload not stored".into(), |target| format!("target: {}", quoted(&clipped(target, 300))))
}

fn summary(action: &Action, standing: &Standing) -> Value {
    json!({
        "action_key": action.key, "id": action.key.short_id(), "task": action.task, "class": action.class,
        "state": action.state, "requester": action.requester, "adapter": action.adapter, "summary": action.summary,
        "est_cost_usd": action.cost, "payload_hash": action.payload_hash, "seq": action.seq,
        "requested_ts": action.request.as_ref().map(|request| request.ts()),
        "ttl_remaining_ms": action.expires_at.map(|at| (at.millis() - standing.now.millis()).max(0)),
        "stale": is_stale(action, standing),
    })
}

#[derive(Args)]
pub struct Show {
    /// The action's key or short id
    key: String,
    /// Also print its hashes, records and exact payload
    #[arg(long)]
    details: bool,
}

impl Show {
    pub fn run(self, context: &Context) -> Answer {
        let workspace = context.workspace()?;
        let card =
            Card::read(&workspace.gate, &workspace.adapters, &workspace.gate.resolve_key(&self.key)?, Viewer::Reader)?;
        let view = &card.view;
        if context.global.json {
            return Ok(Reply::new("", summary(&view.action, &workspace.gate.standing()?)).with(json!({
                "payload": view.payload.as_ref().map(|payload| payload.value()), "reading": view.reading,
                "findings": view.findings, "warnings": card.warnings, "reason": view.reason,
                "budgets": view.budgets, "note": view.action.note, "records": view.action.records,
                "running": card.status.is_running, "cause": view.cause, "reference": view.action.reference(),
                "retried_as": view.action.retried_as, "suspended_until": view.action.suspended_until,
                "rule": view.action.rule, "facts": view.facts, "claimed_cost_usd": view.action.claimed_cost,
                "standing_approval": view.action.standing_approval, "approvals": card.status.tally,
                "is_standing_approval": view.action.is_standing_approval(),
            })));
        }
        let screen = screen(&Term::stdout());
        let details = if self.details || view.payload.is_none() { screen.details(&card) } else { String::new() };
        let need = Need::of(&workspace.gate, &view.action)?.filter(|need| need.action.is_some());
        let next = need.map(|need| format!("\nNext:\n{}", screen.quoted(&need.command))).unwrap_or_default();
        out((screen.card(&card) + &details + &next).trim_end()).map(|()| Reply::printed())
    }
}
