//! What has happened: the gate's state, what needs settling, and the actions that moved last.

use approval_core::{Action, Code, Reading, Refusal, State};
use approval_workspace::Health;
use maud::{Markup, html};

use super::{
    queue::PAGE_PAYLOAD_BYTES,
    status, text,
    visit::{Answer, Visit, id},
};
use crate::{
    card::{Duty, Status},
    words,
};

const PAGE_ACTIONS: usize = 25;
/// How far back one page looks, however few actions it finds.
const PAGE_RECORDS: u64 = 500;
const HEADLINE_CHARS: usize = 120;
/// A larger payload is not parsed for the sake of a few words, and its row names its class.
const MAX_HEADLINED_BYTES: usize = 256 << 10;

pub fn page(visit: &Visit) -> Answer {
    let (health, before) = (visit.inbox.0.workspace.health()?, visit.optional::<u64>("before")?);
    let head = health.standing.head.map_or(0, |head| head.seq);
    let (recent, older) = moved_last(visit, before.map_or(head, |before| before.saturating_sub(1).min(head)))?;
    let needy = health.needs.iter().filter_map(|need| need.action.clone()).filter(|_| before.is_none());
    let (failed, unsettled): (Vec<_>, Vec<_>) = needy.partition(|action| action.state == State::Failed);
    let main = html! {
        .history data-head=[before.is_none().then_some(head)] {
            @if before.is_none() { (overview(&health)) }
            @for (heading, actions) in [("Without an outcome", &unsettled), ("Failed in the last day", &failed)] {
                @if !actions.is_empty() {
                    h2 { (heading) @if actions.len() > PAGE_ACTIONS { ": " (PAGE_ACTIONS) " of " (actions.len()) } }
                    (rows(visit, &actions[..actions.len().min(PAGE_ACTIONS)])?)
                }
            }
            h2 { @if before.is_none() { "Recent" } @else { "Older" } }
            @if recent.is_empty() { p.hint { "No actions here." } } @else { (rows(visit, &recent)?) }
            @if older > 1 { p.rest { a.button href={ (visit.url("history")) "?before=" (older) } { "Older" } } }
        }
    };
    visit.page("History", main)
}

/// The actions whose last record is `last` or shortly before it, newest first, and the oldest record looked at.
fn moved_last(visit: &Visit, last: u64) -> Result<(Vec<Action>, u64), Refusal> {
    let after = last.saturating_sub(PAGE_RECORDS);
    let (mut actions, mut met, mut oldest) = (Vec::new(), std::collections::HashSet::new(), 0);
    for record in visit.gate().records(after, (last - after) as usize)?.iter().rev() {
        if actions.len() == PAGE_ACTIONS {
            break;
        }
        oldest = record.seq();
        let Some(key) = record.action_key().filter(|&key| met.insert(key)) else { continue };
        match visit.gate().action(key) {
            Ok(action) if action.records.last().is_some_and(|newest| newest.seq() == oldest) => actions.push(action),
            Err(refusal) if refusal.code != Code::ActionNotRegistered => return Err(refusal),
            _ => {}
        }
    }
    Ok((actions, oldest))
}

fn overview(Health { standing, standing_approvals, budgets, needs, .. }: &Health) -> Markup {
    html! {
        dl.overview {
            dt { "Chain" }
            dd {
                @if let Some(head) = standing.head {
                    (head.seq) " records, verified up to " code { (format!("{:.12}", head.hash)) }
                } @else { "Empty" }
            }
            @if standing.public_key.is_some() { dt { "Mode" } dd { "Protected: only signed decisions count" } }
            @if standing.unattested.is_none() { dt { "Policy" } dd { "In force" } }
            @if *standing_approvals > 0 { dt { "Standing" } dd { "Approvals in force: " (standing_approvals) } }
            @for need in needs.iter().filter(|need| need.wrong && need.action.is_none()).take(PAGE_ACTIONS) {
                dt { "Warning" }
                dd { mark { (text::line(&need.message)) } " " code { (text::line(&need.command)) } }
            }
            @for budget in budgets {
                dt { "Budget" }
                dd {
                    (words::budget(budget))
                    progress value=(budget.consumed + budget.used_by_narrower.unwrap_or_default())
                        max=(budget.consumed + budget.remaining) {}
                }
            }
        }
    }
}

fn rows(visit: &Visit, actions: &[Action]) -> Result<Markup, Refusal> {
    let (samples, mut rows, mut read) = (visit.gate().samples()?, Vec::new(), 0);
    for action in actions {
        let size = if read <= PAGE_PAYLOAD_BYTES { stored_size(visit, action)? } else { None };
        read += size.unwrap_or_default();
        let view = size.filter(|&size| size <= MAX_HEADLINED_BYTES).map(|_| visit.view(&action.key)).transpose()?;
        let headline = view.and_then(|view| headline(&view.reading?)).unwrap_or_else(|| action.class.to_string());
        let status = Status::of(visit.gate(), action, &samples)?;
        rows.push(html! {
            details.row data-id=(id(action)) {
                summary {
                    span.what { (text::line(&headline)) }
                    (visit.status(action, &status))
                    span.when {
                        (text::line(action.requester.as_str()))
                        @if let Some(last) = action.records.last() { " · " (text::time(last.ts())) }
                    }
                }
                (status::timeline(action))
                a.open href=(visit.action_url(action)) {
                    @if matches!(status.duty, Duty::Resolve | Duty::Reconcile) { "Settle it" } @else { "Read it" }
                }
            }
        });
    }
    Ok(html! { .rows { @for row in rows { (row) } } })
}

fn stored_size(visit: &Visit, action: &Action) -> Result<Option<usize>, Refusal> {
    let mut size = None;
    visit.gate().store().read(&mut |ledger| {
        size = action.payload_hash.and_then(|hash| Some(ledger.payload(&hash).ok()??.len()));
    })?;
    Ok(size)
}

/// A few words that tell one action from its neighbours, from its content and not from the agent's claims.
fn headline(reading: &Reading) -> Option<String> {
    let field = reading.fields.iter().find(|field| ["Subject", "Tool"].contains(&field.label.as_str()));
    let gist = field.map(|field| &field.value).or(reading.bodies.first().map(|body| &body.text))?;
    let gist = text::clipped(gist, HEADLINE_CHARS).split_whitespace().collect::<Vec<_>>().join(" ");
    Some(format!("{}: {gist}", text::clipped(&reading.title, 40)))
}
