//! Figures for Prometheus. Every label is a word of ours or a name in the attested policy, and never an agent's text.

use std::{
    collections::HashSet,
    sync::{Arc, atomic::AtomicU64},
    time::{Duration, Instant},
};

use approval_core::{
    Action, Code, Gate, Money, Refusal,
    log::{Event, EventKind, Record},
};
use approval_workspace::Workspace;
use axum::{
    Router,
    extract::Request,
    http::header,
    middleware::{Next, from_fn},
    routing::get,
};
use prometheus_client::{
    encoding::text::encode_registry,
    metrics::{counter::Counter, family::Family, gauge::Gauge, histogram::Histogram},
    registry::Registry,
};
use tokio::{sync::Mutex, time::timeout};

use crate::{openapi, probes::Probes, wire::MCP};

const PAGE: usize = 256;
/// A scrape that the log holds up for longer gets the figures as they were.
const PATIENCE: Duration = Duration::from_secs(3);
const DECISIONS: [&str; 6] = ["granted", "edited", "rejected", "revoked", "expired", "withdrawn"];
const OUTCOMES: [&str; 3] = ["completed", "failed", "unknown"];
const DECISION_BUCKETS: [f64; 10] = [5.0, 15.0, 60.0, 300.0, 900.0, 1800.0, 3600.0, 14_400.0, 86_400.0, 604_800.0];
const CALL_BUCKETS: [f64; 12] = [0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 30.0];

type Labels = Vec<(&'static str, String)>;
type Level = Gauge<f64, AtomicU64>;

/// Clones share their figures.
#[derive(Clone)]
pub struct Metrics {
    ready: Gauge,
    pending: Level,
    oldest_pending: Level,
    decisions: Family<Labels, Counter>,
    time_to_decide: Histogram,
    outcomes: Family<Labels, Counter>,
    budget_used: Family<Labels, Level>,
    budget_limit: Family<Labels, Level>,
    calls: Family<Labels, Histogram>,
    failing_destinations: Family<Labels, Gauge>,
}

impl Default for Metrics {
    fn default() -> Self {
        let call_times: fn() -> Histogram = || Histogram::new(CALL_BUCKETS);
        let metrics = Self {
            ready: Gauge::default(),
            pending: Level::default(),
            oldest_pending: Level::default(),
            decisions: Family::default(),
            time_to_decide: Histogram::new(DECISION_BUCKETS),
            outcomes: Family::default(),
            budget_used: Family::default(),
            budget_limit: Family::default(),
            calls: Family::new_with_constructor(call_times),
            failing_destinations: Family::default(),
        };
        // A counter that first appears at 1 shows no increase.
        DECISIONS.iter().for_each(|name| drop(metrics.decisions.get_or_create(&label("decision", name))));
        OUTCOMES.iter().for_each(|name| drop(metrics.outcomes.get_or_create(&label("outcome", name))));
        metrics
    }
}

impl Metrics {
    /// Notes how the last try to send notices to a destination went.
    pub fn note_destination(&self, name: &str, is_failing: bool) {
        self.failing_destinations.get_or_create(&label("destination", name)).set(is_failing.into());
    }

    /// Times each call to `api`.
    pub(crate) fn timing(&self, api: Router) -> Router {
        let described = openapi()["paths"].as_object().into_iter().flatten().map(|(path, _)| path.clone()).collect();
        let (routes, calls): (Arc<HashSet<String>>, _) = (Arc::new(described), self.calls.clone());
        api.layer(from_fn(move |request: Request, next: Next| {
            let path = request.uri().path();
            let mut labels = label("route", if path == MCP || routes.contains(path) { path } else { "other" });
            let (calls, began) = (calls.clone(), Instant::now());
            async move {
                let response = next.run(request).await;
                labels.push(("status", response.status().as_str().into()));
                calls.get_or_create(&labels).observe(began.elapsed().as_secs_f64());
                response
            }
        }))
    }

    /// The route that is scraped. It counts the records after the one numbered `since`.
    pub(crate) fn router(&self, workspace: Workspace, probes: Probes, since: u64) -> Router {
        let (metrics, cursor) = (self.clone(), Arc::new(Mutex::new(since)));
        let scrape = move || async move {
            let stoppage = probes.stoppage().await;
            metrics.ready.set(stoppage.is_none().into());
            let (gate, figures) = (workspace.gate.clone(), metrics.clone());
            let renewal = async move {
                let mut cursor = cursor.lock_owned().await;
                gate.off_thread(move |_| figures.renew(&workspace, &mut cursor)).await
            };
            if stoppage.is_none_or(|why| why.code != Code::StoreUnreachable) {
                // A log that cannot be read shows in `ready`.
                let _ = timeout(PATIENCE, renewal).await;
            }
            ([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], metrics.text())
        };
        Router::new().route("/metrics", get(scrape))
    }

    fn renew(&self, workspace: &Workspace, cursor: &mut u64) -> Result<(), Refusal> {
        let (gate, (pending, oldest)) = (&workspace.gate, workspace.backlog()?);
        self.pending.set(pending as f64);
        self.oldest_pending.set(oldest.as_secs_f64());
        let (budgets, amount) = (gate.budgets()?, |money: Money| money.micros() as f64 / 1e6);
        self.budget_used.clear();
        self.budget_limit.clear();
        for budget in budgets {
            let labels = vec![("scope", budget.scope.into()), ("limit", budget.limit)];
            self.budget_used.get_or_create(&labels).set(amount(budget.consumed));
            self.budget_limit.get_or_create(&labels).set(amount(budget.consumed + budget.requested + budget.remaining));
        }
        loop {
            let page = gate.records(*cursor, PAGE)?;
            for record in &page {
                self.count(gate, record)?;
                *cursor = record.seq();
            }
            if page.len() < PAGE {
                return Ok(());
            }
        }
    }

    fn count(&self, gate: &Gate, record: &Record) -> Result<(), Refusal> {
        let name = match record.event() {
            Event::Granted(granted) if granted.scope.is_none() => "granted",
            Event::Rejected(rejected) if rejected.replaced_by.is_some() => "edited",
            Event::Rejected(_) => "rejected",
            Event::Revoked(_) => "revoked",
            Event::Expired(_) => "expired",
            Event::Withdrawn(_) => "withdrawn",
            Event::Completed(_) => "completed",
            Event::Failed(_) => "failed",
            Event::Indeterminate(_) => "unknown",
            _ => return Ok(()),
        };
        let action = match record.action_key().map(|key| gate.action(key)) {
            Some(Ok(action)) if !action.inert.contains(&record.seq()) => action,
            Some(Err(refusal)) if refusal.code != Code::ActionNotRegistered => return Err(refusal),
            _ => return Ok(()),
        };
        if OUTCOMES.contains(&name) {
            self.outcomes.get_or_create(&label("outcome", name)).inc();
            return Ok(());
        }
        if matches!(record.kind(), EventKind::Granted | EventKind::Rejected) {
            let Some(request) = answered_request(&action, record) else { return Ok(()) };
            self.time_to_decide.observe(record.ts().since(request.ts()).as_secs_f64());
        }
        self.decisions.get_or_create(&label("decision", name)).inc();
        Ok(())
    }

    fn text(&self) -> String {
        let (all, mut registry, mut text) = (self.clone(), Registry::with_prefix("approval"), String::new());
        registry.register("ready", "1 if a proposal could be taken now", all.ready);
        registry.register("pending_requests", "Requests that wait for a human", all.pending);
        registry.register("oldest_pending_age_seconds", "How long the oldest request has waited", all.oldest_pending);
        registry.register("decisions", "Answers to requests, and other ends before a start", all.decisions);
        registry.register("time_to_decide_seconds", "From a request to a human's answer", all.time_to_decide);
        registry.register("outcomes", "How executions ended", all.outcomes);
        registry.register("budget_used", "Dollars or actions in the last 24 hours", all.budget_used);
        registry.register("budget_limit", "Dollars or actions that the policy allows", all.budget_limit);
        registry.register("api_call_duration_seconds", "Time to answer on the agents' port", all.calls);
        registry.register("notice_destination_failing", "1 if the last try to send failed", all.failing_destinations);
        let _ = encode_registry(&mut text, &registry);
        // The library writes OpenMetrics. Prometheus's own format, which every scraper reads, differs only in this.
        ["approval_decisions", "approval_outcomes"]
            .iter()
            .fold(text, |text, counter| text.replace(&format!(" {counter} "), &format!(" {counter}_total ")))
    }
}

/// `None` for an edit or a retry, which a human asks for and grants in one step.
fn answered_request<'a>(action: &'a Action, answer: &Record) -> Option<&'a Record> {
    let request = action.records.iter().rfind(|it| it.seq() < answer.seq() && it.kind() == EventKind::Requested)?;
    let Event::Requested(asked) = request.event() else { return None };
    let is_a_humans_own = asked.edited_from.is_some() || asked.retry_of.is_some();
    (!is_a_humans_own || request.seq() + 1 != answer.seq()).then_some(request)
}

fn label(name: &'static str, value: &str) -> Labels {
    vec![(name, value.into())]
}
