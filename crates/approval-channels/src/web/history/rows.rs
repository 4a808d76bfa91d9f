//! The list of actions. A row opens to its timeline.

use approval_core::Refusal;
use approval_workspace::history::Row;
use maud::{Markup, html};

use crate::{
    card::{Duty, Status},
    web::{
        status, text,
        visit::{Visit, id},
    },
    words,
};

const HEADLINE_CHARS: usize = 120;
const TARGET_CHARS: usize = 300;

pub fn list(visit: &Visit, rows: &[Row]) -> Result<Markup, Refusal> {
    let samples = visit.gate().samples()?;
    Ok(
        html! { .rows { @for row in rows { (one(visit, row, &Status::of(visit.gate(), &row.past.action, &samples)?)) } } },
    )
}

fn one(visit: &Visit, row: &Row, status: &Status) -> Markup {
    let action = &row.past.action;
    let unnamed = if action.is_standing_approval() { "Standing approval" } else { action.class.as_str() };
    let headline = row.subject().filter(|subject| !subject.trim().is_empty()).unwrap_or(unnamed);
    html! {
        details.row data-id=(id(action)) {
            summary {
                span.what { (text::prose(&text::clipped(headline, HEADLINE_CHARS), &[])) }
                (visit.status(action, status))
                @match &row.target {
                    Some(target) => span.target { (text::line(&text::clipped(target, TARGET_CHARS))) },
                    None => span.target.gone { "Its payload is not stored" },
                }
                @if let Some(matched) = &row.matched { span.target.matched { "Found in " (text::line(matched)) } }
                span.when {
                    (text::time(row.time()))
                    @if let Some(cost) = words::cost(action) { " · " span.cost { (cost) } }
                    " · " (text::line(&text::clipped(row.past.agent.as_str(), HEADLINE_CHARS)))
                    @if let Some(decision) = row.decision_in_words() { " · " span.decider { (text::line(&decision)) } }
                }
            }
            (status::timeline(action))
            a.open href=(visit.action_url(action)) {
                @if matches!(status.duty, Duty::Resolve | Duty::Reconcile) { "Settle it" } @else { "Read it" }
            }
        }
    }
}
