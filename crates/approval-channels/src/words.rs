//! The sentences that every channel says about a request. They may hold an agent's text, which the channel escapes.

use approval_core::{
    ActorKind, BudgetVerdict, Money, RequestView, State,
    exposure::{Finding, FindingKind},
};

pub const NO_CONTENT: &str = "The content is not stored, so there is nothing to read but its hash.";

/// One warning for each origin and kind of finding.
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

/// What only the agent vouches for, as labelled lines.
pub fn claims(view: &RequestView) -> Vec<(&'static str, String)> {
    let action = &view.action;
    let summary = action.summary.clone().map(|summary| ("Summary", summary));
    let cost = (action.cost > Money::ZERO).then(|| ("Cost", dollars(action.cost)));
    let undoable = (action.reversible == Some(true)).then(|| ("Undo", "it can be undone".into()));
    let why = action.note.clone().filter(|_| note_is_a_claim(view)).map(|note| ("Withdrew", note));
    [summary, cost, undoable, why].into_iter().flatten().collect()
}

/// Whether the action's note is from the agent that withdrew it, and not from a human or the gate.
pub fn note_is_a_claim(view: &RequestView) -> bool {
    view.action
        .records
        .iter()
        .any(|record| record.seq() == view.action.seq && record.actor().kind() == ActorKind::Agent)
        && view.action.state == State::Withdrawn
}

/// What the gate itself worked out, as labelled lines.
pub fn facts(view: &RequestView) -> Vec<(&'static str, String)> {
    let time = view.time_left_text().map(|left| ("Time left", left));
    let budgets = view.budgets.iter().map(|verdict| ("Budget", budget(verdict)));
    let asked = view.action.request.is_some().then(|| ("Asked because", view.reason.clone()));
    let approvers = view.approvers.as_ref().map(|listed| ("Approvers", listed.join(", ")));
    time.into_iter().chain(budgets).chain(asked).chain(approvers).collect()
}

/// Such as `global.daily_usd: $3.50 of $10`, counting the action in question if there is one.
pub fn budget(verdict: &BudgetVerdict) -> String {
    let used = verdict.consumed + verdict.requested;
    let amount = |figure: Money| if verdict.limit.ends_with("_usd") { dollars(figure) } else { figure.to_string() };
    let tail = match (verdict.pass, verdict.requested > Money::ZERO) {
        (false, _) => ", over the limit",
        (true, true) => " with this",
        (true, false) => "",
    };
    format!("{}: {} of {}{tail}", verdict.limit, amount(used), amount(used + verdict.remaining))
}

pub fn dollars(amount: Money) -> String {
    let text = amount.to_string();
    let one_decimal = text.split_once('.').is_some_and(|(_, decimals)| decimals.len() == 1);
    format!("${text}{}", if one_decimal { "0" } else { "" })
}

/// Anybody's text as one [`visible`](approval_core::visible) line of at most `limit` UTF-16 units.
pub fn clipped(text: &str, limit: usize) -> String {
    let start: String = text.chars().take(limit + 1).collect();
    let (line, mut units) = (approval_core::visible(&start), 0);
    if line.encode_utf16().count() <= limit {
        return line.into();
    }
    let fits = |c: &char| {
        units += c.len_utf16();
        units < limit
    };
    line.chars().take_while(fits).chain(['…']).collect()
}
