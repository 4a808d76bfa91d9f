//! Names, amounts and excerpts, as every channel spells them.

use approval_core::{Action, ActionKey, BodyFormat, BudgetVerdict, Gate, Money, StandingApproval, State, shell_word};

use crate::legible;

const MAX_NAME_BYTES: usize = 80;
pub const LACKS_PAYLOADS: &str = "Some actions could not be searched for this text: their payloads are not stored.";
pub const WHAT_IS_SEARCHED: &str =
    "Text is looked for in addresses, subjects, commands, tool calls and whole ids, not in names, bodies or summaries.";

/// An action's key, if it is one plain word. An agent chooses it, so any other could pass for the gate's own words or
/// not be typed back, and its short id stands in.
pub fn name(key: &ActionKey) -> String {
    let text = key.as_str();
    let is_plain = text.len() <= MAX_NAME_BYTES && !text.starts_with('-') && shell_word(text) == text;
    if is_plain { text.into() } else { key.short_id() }
}

/// Such as `1 record` or `2 records`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Such as `global.daily_usd: $3.50 of $10`, counting the action in question if there is one.
pub fn budget(verdict: &BudgetVerdict) -> String {
    let used = verdict.consumed + verdict.requested;
    let amount = |figure: Money| if is_in_dollars(verdict) { dollars(figure) } else { figure.to_string() };
    let tail = match (verdict.pass, verdict.requested > Money::ZERO) {
        (false, _) => ", over the limit",
        (true, true) => " with this",
        (true, false) => "",
    };
    let narrower = verdict.used_by_narrower.map_or(String::new(), |more| {
        let (more, left) = (amount(more), amount((verdict.remaining - more).max(Money::ZERO)));
        format!("; narrower classes, which it does not stop, used {more}, which leaves {left} for the others")
    });
    format!("{}: {} of {}{tail}{narrower}", verdict.limit, amount(used), amount(used + verdict.remaining))
}

/// For an action with no stated cost, which must not read as a free one.
pub fn budget_without_cost(verdict: &BudgetVerdict) -> String {
    let BudgetVerdict { limit, consumed, remaining, .. } = verdict;
    match is_in_dollars(verdict) && verdict.pass {
        true if *consumed == Money::ZERO => format!("{limit}: {}; this is not counted", dollars(*remaining)),
        true => format!("{}; this is not counted", budget(verdict)),
        false => budget(verdict),
    }
}

pub fn is_in_dollars(verdict: &BudgetVerdict) -> bool {
    verdict.limit.ends_with("_usd")
}

/// Such as `1 of 5`.
pub fn uses(standing: &StandingApproval) -> String {
    match (standing.used, standing.times) {
        (used, Some(times)) => format!("{used} of {times}"),
        (used, None) => format!("{used}, with no limit"),
    }
}

/// The cost in a list: the adapter's, or else the agent's claim, marked as one.
pub fn cost(action: &Action) -> Option<String> {
    action.adapter_cost.map(dollars).or_else(|| Some(format!("{} claimed", dollars(action.claimed_cost?))))
}

pub fn dollars(amount: Money) -> String {
    let text = amount.to_string();
    let one_decimal = text.split_once('.').is_some_and(|(_, decimals)| decimals.len() == 1);
    format!("${text}{}", if one_decimal { "0" } else { "" })
}

/// A subject or a summary as one line of plain text, with the invisible characters that a card would keep.
pub fn prose(text: &str) -> String {
    let shown = legible::shown(text, BodyFormat::Text, &[]).replace(legible::ISOLATES, "");
    shown.replace('\n', "<U+000A>").replace('\t', "<U+0009>")
}

/// A line in quotes that it cannot end. `{:?}` would also escape the vowel signs of many scripts.
pub fn quoted(line: &str) -> String {
    format!("\"{}\"", line.replace('\\', r"\\").replace('"', "\\\""))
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

/// What a yes came to. `done` is for one that granted its action.
pub fn after_yes(gate: &Gate, action: &Action, done: &str) -> String {
    match gate.tally(action) {
        _ if action.state != State::Requested => done.into(),
        Ok(Some(tally)) if !tally.by.is_empty() => format!("Your vote is counted. Approvals: {tally}."),
        Ok(Some(tally)) => {
            format!("Not approved yet: it is the new request {}. Approvals: {tally}.", name(&action.key))
        }
        _ => format!("Not approved yet: {} still waits.", name(&action.key)),
    }
}
