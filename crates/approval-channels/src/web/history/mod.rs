//! What has happened: the gate's state, and the actions that a search finds.

mod query;
mod rows;

use std::{io, time::Duration};

use approval_core::Refusal;
use approval_workspace::{
    Health,
    history::{Cursor, Export, Format, History, Page},
};
use axum::{
    body::Body,
    http::{StatusCode, header},
    response::IntoResponse,
};
use maud::{Markup, html};
use query::Query;

use super::{
    page, text,
    visit::{Answer, Visit},
};
use crate::words;

const PAGE_ACTIONS: usize = 25;
const MAX_WARNINGS: usize = 25;
/// Another process prunes, so this is how long the server's index can outlast a payload.
const UPKEEP_PAUSE: Duration = Duration::from_secs(60);

pub fn page(visit: &Visit) -> Answer {
    let (query, standing) = (Query(visit), visit.gate().standing()?);
    let (filter, cursor) = match query.filter(standing.now).and_then(|filter| Ok((filter, query.cursor()?))) {
        Ok(understood) => understood,
        Err(refusal) => return misunderstood(&query, &refusal),
    };
    let found = visit.inbox.0.history.page(&filter, cursor, PAGE_ACTIONS)?;
    let is_front = filter.is_empty() && cursor == Cursor::Newest;
    let main = html! {
        (query.form())
        .history data-head=[is_front.then(|| standing.head.map_or(0, |head| head.seq))] {
            @if is_front { (overview(&visit.inbox.0.workspace.health()?)) }
            h2 { @if is_front { "Recent" } @else if filter.is_empty() { "Earlier" } @else { "Found" } }
            @if found.lacks_payloads { p.hint.gap { (words::LACKS_PAYLOADS) } }
            @if found.rows.is_empty() {
                p.hint { @if filter.is_empty() { "No actions here." } @else { "No action matches." } }
                @if filter.has_text() { p.hint { (words::WHAT_IS_SEARCHED) } }
            } @else { (rows::list(visit, &found.rows)?) }
            (links(&query, &found))
        }
    };
    visit.page("History", main)
}

/// The whole result as a download. It is read as it is sent, and breaks off if the log cannot be read.
pub fn export(visit: &Visit) -> Answer {
    let (format, filter) =
        (visit.text("format").parse()?, Query(visit).filter_to_export(visit.gate().standing()?.now)?);
    let (kind, name) = match format {
        Format::Csv => ("text/csv; charset=utf-8", "attachment; filename=\"history.csv\""),
        Format::Json => ("application/json", "attachment; filename=\"history.json\""),
    };
    let next_piece = |mut export: Export| async move {
        let read = tokio::task::spawn_blocking(move || export.next().transpose().map(|it| Some((it?, export))));
        read.await?.map_err(io::Error::other)
    };
    let export = visit.inbox.0.history.export(&filter, format, words::prose)?;
    let pieces = futures_util::stream::try_unfold(export, next_piece);
    Ok(([(header::CONTENT_TYPE, kind), (header::CONTENT_DISPOSITION, name)], Body::from_stream(pieces)).into_response())
}

/// Runs for as long as the inbox does.
pub async fn keep_up(history: History) {
    loop {
        tokio::time::sleep(UPKEEP_PAUSE).await;
        let history = history.clone();
        let _ = tokio::task::spawn_blocking(move || history.forget_pruned()).await;
    }
}

fn misunderstood(query: &Query, refusal: &Refusal) -> Answer {
    let main = html! { (query.form()) (page::problem(&format!("Nothing was searched: {}.", refusal.message))) };
    let mut response = query.0.page("History", main)?;
    *response.status_mut() = StatusCode::BAD_REQUEST;
    Ok(response)
}

fn links(query: &Query, found: &Page) -> Markup {
    html! {
        p.pages {
            @if let Some(newest) = found.newer { a.button rel="prev" href=(query.page("after", newest)) { "Newer" } }
            @if let Some(oldest) = found.older { a.button rel="next" href=(query.page("before", oldest)) { "Older" } }
        }
        @if !found.rows.is_empty() {
            p.hint.exports {
                "Export the whole result as " a href=(query.export("csv")) download { "CSV" }
                " or " a href=(query.export("json")) download { "JSON" }
            }
        }
    }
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
            @for need in needs.iter().filter(|need| need.wrong && need.action.is_none()).take(MAX_WARNINGS) {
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
