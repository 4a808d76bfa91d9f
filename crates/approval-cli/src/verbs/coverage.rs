//! `approval coverage`.

use std::time::Duration;

use approval_core::{Refusal, Timestamp, Window, json, log::parse_duration, observe, visible};
use approval_workspace::{
    Unlocked, Workspace,
    coverage::{Covered, account_for},
};
use clap::Args;
use serde::Serialize;

use crate::{
    context::{Context, unlock},
    process::block_on,
    reply::{Answer, Reply},
};

#[derive(Args)]
#[command(after_help = "It exits 0 even if there are gaps or a source is unavailable: read the result.")]
pub struct Coverage {
    /// The adapters whose providers to ask
    #[arg(long, value_name = "NAMES", value_delimiter = ',', default_value = "agentmail")]
    source: Vec<String>,
    /// How far back to look
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, default_value = "7d")]
    since: Duration,
    /// The end of that span, in RFC 3339 [default: now]
    #[arg(long, value_name = "TIME")]
    until: Option<Timestamp>,
}

#[derive(Default, Serialize)]
struct Source {
    name: String,
    available: bool,
    /// Why the listing is missing or not whole.
    reason: Option<String>,
    truncated: bool,
    observed: usize,
    covered: usize,
    effects: Vec<Covered>,
}

impl Coverage {
    pub fn run(self, context: &Context) -> Answer {
        let workspace = context.workspace()?;
        let until = self.until.unwrap_or(workspace.gate.standing()?.now);
        let window = Window::new(until - self.since, until);
        let unlocked = unlock(&workspace);
        let sources: Vec<_> =
            self.source.iter().map(|name| ask(&workspace, &unlocked, name, window)).collect::<Result<_, _>>()?;
        let text =
            format!("From {} to {until}\n", window.since) + &sources.iter().map(Source::text).collect::<String>();
        Ok(Reply::new(text, json!({"window": window, "sources": sources})))
    }
}

fn ask(
    workspace: &Workspace,
    unlocked: &Result<Unlocked, Refusal>,
    name: &str,
    window: Window,
) -> Result<Source, Refusal> {
    let gate = unlocked.as_ref().map_or(&workspace.gate, |unlocked| &unlocked.gate);
    let adapter = workspace.adapters.held(gate, name)?;
    let unavailable = |reason: String| Ok(Source { name: name.into(), reason: Some(reason), ..Source::default() });
    let listing = match unlocked.clone().and_then(|unlocked| block_on(observe(&*adapter, &*unlocked.vault, window))) {
        Ok(Some(listing)) => listing,
        Ok(None) => return unavailable("this adapter cannot list what its provider did".into()),
        Err(refusal) => return unavailable(refusal.message),
    };
    let effects = account_for(gate, name, listing.effects)?;
    Ok(Source {
        name: name.into(),
        available: true,
        reason: listing
            .truncated
            .then(|| "the listing was cut short, so there may be more; use a shorter --since".into()),
        truncated: listing.truncated,
        observed: effects.len(),
        covered: effects.iter().filter(|effect| effect.evidence.is_some()).count(),
        effects,
    })
}

impl Source {
    fn text(&self) -> String {
        let (name, reason) = (&self.name, visible(self.reason.as_deref().unwrap_or_default()));
        if !self.available {
            return format!("{name}: unavailable, so nothing is known: {reason}\n");
        }
        let mut text = format!("{name}: the log accounts for {} of {}\n", self.covered, self.observed);
        for Covered { effect, evidence, .. } in &self.effects {
            let record = evidence.as_ref().map_or("NO RECORD".into(), |evidence| format!("record {}", evidence.seq));
            text += &format!("  {record:<14} {}  {}  {}\n", effect.at, visible(&effect.id), visible(&effect.detail));
        }
        if self.truncated { format!("{text}  Incomplete: {reason}\n") } else { text }
    }
}
