//! `approval history`.

use std::num::NonZero;

use approval_channels::words::{self, clipped, name, quoted};
use approval_core::{Code, Refusal, json, visible};
use approval_workspace::history::{Cursor, Export, Filter, Format, Row};
use clap::Args;

use super::show::{prose_text, target_text, time_text};
use crate::{
    context::Context,
    reply::{Answer, Reply, json_text, out, say},
};

const MAX_LIMIT: usize = 1000;

#[derive(Args)]
pub struct History {
    /// Words that must all be in an action's facts, such as an address; or its key or id
    text: Vec<String>,
    /// Whose actions
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    /// Who decided them
    #[arg(long, value_name = "NAME")]
    approver: Option<String>,
    /// A class, with those beneath it
    #[arg(long, value_name = "CLASS")]
    class: Option<String>,
    /// Where they stand
    #[arg(long, value_name = "STATE", value_parser = Filter::STATES)]
    state: Option<String>,
    /// What a reviewer said
    #[arg(long, value_name = "VERDICT", value_parser = Filter::VERDICTS)]
    verdict: Option<String>,
    /// The first day (UTC), a time, or an age such as 7d
    #[arg(long, value_name = "WHEN")]
    since: Option<String>,
    /// The last day (UTC), a time, or an age
    #[arg(long, value_name = "WHEN")]
    until: Option<String>,
    /// How many to list, up to 1000
    #[arg(long, value_name = "N", default_value = "25")]
    limit: NonZero<usize>,
    /// Go on where an earlier list ended
    #[arg(long, value_name = "POSITION")]
    before: Option<u64>,
    /// Print the whole result as a file
    #[arg(long, value_name = "FORMAT", value_parser = ["csv", "json"], conflicts_with_all = ["limit", "before"])]
    export: Option<String>,
}

impl History {
    pub fn run(self, context: &Context) -> Answer {
        let (workspace, pairs) = (context.workspace()?, self.pairs()?);
        let (history, now) = (workspace.history(), workspace.gate.standing()?.now);
        let filter = Filter::parse(pairs.iter().map(|(name, value)| (*name, value.as_str())), now)?;
        match self.export.as_deref().map(str::parse).transpose()? {
            Some(Format::Csv) if context.global.json => return Err(usage("use either --json or --export csv")),
            Some(format) => return print(history.export(&filter, format, words::prose)?, format),
            None if self.limit.get() > MAX_LIMIT => return Err(usage("--limit is at most 1000; --export prints all")),
            None => {}
        }
        let page = history.page(&filter, self.before.map_or(Cursor::Newest, Cursor::Before), self.limit.get())?;
        let mut lines: Vec<_> = page.rows.iter().map(line).collect();
        lines.extend(page.rows.is_empty().then(|| "No action matches.".into()));
        lines.extend((page.rows.is_empty() && filter.has_text()).then(|| words::WHAT_IS_SEARCHED.into()));
        lines.extend(page.older.map(|position| format!("For older ones, add --before {position}")));
        lines.extend(page.lacks_payloads.then(|| words::LACKS_PAYLOADS.into()));
        let actions: Vec<_> = page.rows.iter().map(Row::json).collect();
        let result = json!({"actions": actions, "older": page.older, "lacks_payloads": page.lacks_payloads});
        Ok(Reply::new(lines.join("\n"), result).legible())
    }

    fn pairs(&self) -> Result<Vec<(&'static str, String)>, Refusal> {
        let Self { text, agent, approver, class, state, verdict, since, until, .. } = self;
        let text = &(!text.is_empty()).then(|| text.join(" "));
        let values = [text, agent, approver, class, state, verdict, since, until];
        let given = Filter::NAMES.into_iter().zip(values).filter_map(|(name, value)| Some((name, value.clone()?)));
        // Such as a variable that a script did not set, which must not widen the search.
        let checked = given.map(|(name, value)| match value.trim() {
            "" => Err(usage(&format!("{name} is empty; give it a value or leave it out"))),
            _ => Ok((name, value)),
        });
        checked.collect()
    }
}

/// The gate's words come first, and what an agent chose is quoted after them.
fn line(row: &Row) -> String {
    let action = &row.past.action;
    let mut parts = vec![time_text(row.time()), name(&action.key), action.class.to_string()];
    parts.extend([clipped(row.past.agent.as_str(), 80), row.state()]);
    parts.extend(row.decision_in_words());
    parts.extend(row.verdict().map(|verdict| format!("review: {verdict}")));
    parts.extend(words::cost(action));
    parts.push(target_text(row.target.as_deref()));
    parts.extend(row.matched.as_ref().map(|matched| format!("found in: {}", quoted(matched))));
    let subject = row.subject().map(|subject| format!("  subject: {}", prose_text(subject, 120)));
    format!("{}{}", visible(&parts.join("  ")), subject.unwrap_or_default())
}

fn print(mut export: Export, format: Format) -> Answer {
    for piece in &mut export {
        for line in piece?.lines() {
            out(&if format == Format::Json { json_text(line) } else { line.into() })?;
        }
    }
    if export.lacks_payloads() {
        say(words::LACKS_PAYLOADS);
    }
    Ok(Reply::printed())
}

fn usage(message: &str) -> Refusal {
    Refusal::new(Code::Usage, message)
}
