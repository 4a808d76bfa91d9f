//! What a card says beside the payload.

use approval_core::{
    Action, ActorKind, Money, Refusal, RequestView, State,
    exposure::{Finding, FindingKind},
};

use super::Rows;
use crate::words;

pub const CLAIMS: &str = "The agent claims (not checked)";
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
        ("Cost", (action.cost > Money::ZERO).then(|| words::dollars(action.cost))),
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

pub fn facts(view: &RequestView) -> Rows {
    let mut rows = trouble(&view.action, view.cause.as_ref());
    rows.extend(present([
        ("Tried again as", view.action.retried_as.as_ref().map(words::name)),
        ("Suspended", view.action.suspended_until.map(|at| format!("until {at}, as it is dated in the future"))),
    ]));
    let time = view.time_left_text().map(|left| ("Time left", left));
    let budgets = view.budgets.iter().map(|verdict| ("Budget", words::budget(verdict)));
    let asked = view.action.request.is_some().then(|| ("Asked because", view.reason.clone()));
    let approvers = view.approvers.as_ref().map(|listed| ("Approvers", listed.join(", ")));
    rows.into_iter().chain(time).chain(budgets).chain(asked).chain(approvers).collect()
}

pub fn present<const N: usize>(rows: [(&'static str, Option<String>); N]) -> Rows {
    rows.into_iter().filter_map(|(label, value)| Some((label, value?))).collect()
}
