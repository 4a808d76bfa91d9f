//! What a card says beside the payload.

use approval_core::{
    Action, ActorKind, Facts, Gate, Refusal, RequestView, State,
    exposure::{Finding, FindingKind},
    log::{EventKind, Record},
    people::Roster,
};

use approval_workspace::Unlocked;

use super::{Duty, Rows, Status};
use crate::words;

pub const CLAIMS: &str = "The agent claims (not checked)";
pub const STALE: &str = "the policy has changed since, so its requester must ask again";
pub const NO_CONTENT: &str = "The content is not stored, so there is nothing to read but its hash.";

pub fn warnings(findings: &[Finding]) -> Vec<String> {
    let mut warnings = Vec::new();
    for Finding { origin, kind, text, .. } in findings {
        let warning = match kind {
            FindingKind::Address => format!("The address {text} comes from {origin}"),
            FindingKind::Run => format!("The marked text comes from {origin}"),
            _ => format!("Any of this may come from {origin}, which could not be checked"),
        };
        if !warnings.contains(&warning) {
            warnings.push(warning);
        }
    }
    warnings
}

pub fn claims(action: &Action) -> Rows {
    present([
        ("Summary", action.summary.clone()),
        ("Cost", action.claimed_cost.map(words::dollars)),
        ("Undo", (action.reversible == Some(true)).then(|| "it can be undone".into())),
        ("Withdrew", action.note.clone().filter(|_| note_is_a_claim(action))),
    ])
}

/// Whether the action's note is from the agent that withdrew it, and not from a human or the gate.
pub fn note_is_a_claim(action: &Action) -> bool {
    action.state == State::Withdrawn
        && action.records.iter().any(|record| record.seq() == action.seq && record.actor().kind() == ActorKind::Agent)
}

/// Why it failed or is held up, and what to look for at the far side.
pub fn trouble(action: &Action, cause: Option<&Refusal>) -> Rows {
    let is_in_doubt = matches!(action.state, State::Started | State::Failed | State::Indeterminate);
    present([
        ("Cause", cause.zip(action.cause_code()).map(|(cause, code)| format!("{code}: {}", cause.message))),
        ("Reference", action.reference().filter(|_| is_in_doubt)),
    ])
}

pub fn facts(gate: &Gate, view: &RequestView, status: &Status) -> Result<Rows, Refusal> {
    let action = &view.action;
    let mut rows = trouble(action, view.cause.as_ref());
    let awaits_start = matches!(action.state, State::Queued | State::Granted) && status.standing.is_none();
    rows.extend(present([
        ("Approvals", status.tally.as_ref().map(ToString::to_string)),
        (
            "Edited from",
            action
                .edited_from()
                .filter(|_| status.tally.is_some())
                .map(|key| format!("{}, of {}", words::name(key), action.agent())),
        ),
        ("Earlier votes", has_lost_votes(action).then(|| "count no more, since it was asked again".into())),
        ("Waits for", (awaits_start && view.cause.is_none()).then(|| awaited(gate, action)).transpose()?),
        ("Tried again as", action.retried_as.as_ref().map(words::name)),
        ("Suspended", action.suspended_until.map(|at| format!("until {at}, as it is dated in the future"))),
        ("Stale", view.is_stale.then(|| STALE.into())),
        ("Uses", status.standing.as_ref().map(words::uses)),
        ("Time left", view.time_left_text().filter(|_| status.standing.is_none() || status.duty == Duty::Standing)),
    ]));
    if status.standing.is_none() {
        rows.extend(cost(view).into_iter().chain(reasons(view)));
        rows.extend(view.approvers.as_ref().map(|listed| approvers(gate, action, listed)).transpose()?);
    }
    if action.runs_on_agent_side()
        && let Some(policy) = gate.standing()?.last_attested
    {
        rows.extend(super::for_good::lines(&policy, view).into_iter().map(|line| ("To always allow, add", line)));
    }
    Ok(rows)
}

/// Why an allowed action has not started, when no cause is on record.
fn awaited(gate: &Gate, action: &Action) -> Result<String, Refusal> {
    Ok(match gate.standing()?.unattested {
        Some(unattested) => format!("an attested policy: {}", unattested.message),
        None if Unlocked::awaited_adapter(action).is_some() => {
            "`approval serve` or `approval inbox` to carry it out".into()
        }
        None => "its requester to run it".into(),
    })
}

/// Until its start, an action's recorded cost is only the word of whoever wrote the record.
fn cost(view: &RequestView) -> Rows {
    let action = &view.action;
    let by_adapter = view.facts.as_ref().and_then(Facts::cost).or(action.adapter_cost.filter(|_| action.has_started()));
    let is_stated = action.adapter_cost.or(action.claimed_cost).is_some();
    let is_missed = !is_stated && view.budgets.iter().any(words::is_in_dollars);
    let mut rows = present([("Cost", by_adapter.map(words::dollars).or(is_missed.then(|| "none was stated".into())))]);
    let budget = if is_stated { words::budget } else { words::budget_without_cost };
    rows.extend(view.budgets.iter().map(|verdict| ("Budget", budget(verdict))));
    rows
}

/// While it waits, the reason names the rule, and is worked out afresh.
fn reasons(view: &RequestView) -> Rows {
    let action = &view.action;
    let was_asked = action.request.as_ref().is_some_and(|request| request.kind() == EventKind::Requested);
    let covered = action.standing_approval.as_ref().map(|key| format!("the standing approval {}", words::name(key)));
    present([
        ("Asked because", (was_asked && !view.is_stale).then(|| view.reason.clone())),
        ("Allowed by", covered),
        ("Rule", action.rule.clone().filter(|_| action.has_started())),
    ])
}

fn approvers(gate: &Gate, action: &Action, listed: &[String]) -> Result<(&'static str, String), Refusal> {
    let roster = if action.state == State::Requested { gate.roster()? } else { Roster::default() };
    let marked = |name: &String| format!("{name}{}", if roster.admits(name) { "" } else { " (not on the roster)" });
    Ok(("Approvers", listed.iter().map(marked).collect::<Vec<_>>().join(", ")))
}

/// Whether somebody voted for an earlier request of an action that waits.
fn has_lost_votes(action: &Action) -> bool {
    let asked = action.request.as_ref().filter(|_| action.state == State::Requested).map_or(0, Record::seq);
    action.records.iter().any(|record| record.kind() == EventKind::Endorsed && record.seq() < asked)
}

pub fn present<const N: usize>(rows: [(&'static str, Option<String>); N]) -> Rows {
    rows.into_iter().filter_map(|(label, value)| Some((label, value?))).collect()
}
