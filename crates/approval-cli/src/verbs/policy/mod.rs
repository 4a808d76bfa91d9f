//! `approval policy`.

pub mod attest;
pub mod change;
mod replay;
mod test;

use std::{
    io::{self, IsTerminal, Write},
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use approval_core::{
    Code, Digest, Gate, PolicyDraft, Refusal, json,
    log::parse_duration,
    policy::{self, Policy},
    visible,
};
use clap::Subcommand;

use crate::{
    context::Context,
    input, prompt,
    reply::{Answer, Reply, say, written},
};

#[derive(Subcommand)]
pub enum PolicyVerb {
    /// Put the policy in force as it is now
    Attest {
        /// Attest only the file with this hash, and do not ask on a terminal
        #[arg(long, value_name = "HASH")]
        sha256: Option<Digest>,
    },
    /// Change the policy in your editor, and put it in force with no gap
    Edit,
    /// Replace the policy with a draft, and put it in force with no gap
    Apply {
        /// The draft, or - for stdin
        file: PathBuf,
        /// Apply only a draft with this hash, and do not ask on a terminal
        #[arg(long, value_name = "HASH")]
        sha256: Option<Digest>,
    },
    /// Print the attested policy
    Show {
        /// The one that was in force at this record
        #[arg(long, value_name = "SEQ")]
        at: Option<u64>,
    },
    /// Say what the policy file makes of a class or an action, and why
    #[command(visible_aliases = ["check", "explain"])]
    Test(test::Test),
    /// Say what past actions would have got under a draft
    Replay {
        /// The draft, or - for stdin
        file: PathBuf,
        /// How far back to look [default: the whole log]
        #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
        since: Option<Duration>,
    },
    /// Say what has changed in meaning since the policy was attested
    Diff,
}

impl PolicyVerb {
    pub fn run(self, context: &Context) -> Answer {
        match self {
            Self::Attest { sha256 } => attest::run(context, sha256),
            Self::Edit => change::edit(context),
            Self::Apply { file, sha256 } => change::apply(context, &file, sha256),
            Self::Show { at } => show(context, at),
            Self::Test(test) => test.run(context),
            Self::Replay { file, since } => replay::run(context, &file, since),
            Self::Diff => diff(&context.workspace()?.gate),
        }
    }
}

pub fn load(path: &Path) -> Result<Arc<Policy>, Refusal> {
    let invalid = |error| input::in_file(path)(Refusal::new(Code::PolicyInvalid, format!("{error}")));
    Policy::parse(&input::bytes(path, policy::MAX_BYTES)?).map(Arc::new).map_err(invalid)
}

/// Whether a human can be asked, although stdin may have brought `input`.
fn can_ask(input: &Path) -> bool {
    if input == "-" { prompt::can_ask_secret() } else { prompt::on_terminal() }
}

/// Asks about the programs that only the draft pins. They stay unconfirmed if the human says no.
fn ask_about_programs(draft: PolicyDraft) -> Result<PolicyDraft, Refusal> {
    for pin in draft.unconfirmed_programs() {
        let path = visible(&pin.program.to_string_lossy()).to_string();
        say(&format!(
            "The adapter {} is a program that is not attested yet:\n  {path}\n  SHA-256 {}",
            pin.name, pin.sha256
        ));
        if !prompt::yes("Let it run, to try the policy?")? {
            return Ok(draft);
        }
    }
    Ok(draft.confirm_programs())
}

fn show(context: &Context, at: Option<u64>) -> Answer {
    let (seq, policy) = context.workspace()?.gate.attested_text(at)?;
    if !context.global.json && !io::stdout().is_terminal() {
        // The exact bytes, since they are what is attested.
        written(io::stdout().write_all(policy.text().as_bytes()).and_then(|()| io::stdout().flush()))?;
        return Ok(Reply::printed());
    }
    let text = format!("{}\n(Attested in record {seq}.)", policy.text());
    Ok(Reply::new(text, json!({"seq": seq, "sha256": policy.sha256(), "text": policy.text()})))
}

fn diff(gate: &Gate) -> Answer {
    let standing = gate.standing()?;
    if standing.policy.is_err() && standing.unattested.is_none() {
        let text = "This checkout lacks the policy file, so the attested policy stays in force.";
        return Ok(Reply::new(text, json!({"attested": false, "changes": []})));
    }
    let (in_force, policy) = (standing.is_file_in_force(), standing.policy?);
    let Some(attested) = standing.last_attested else {
        let message = "there is no attested text to compare with; read the policy, then run `approval policy attest`";
        return Err(Refusal::new(Code::PolicyNotAttested, message));
    };
    let advice =
        if in_force { "" } else { "This text authorizes nothing until a human runs `approval policy attest`." };
    Ok(Reply::new(
        changes_text(&attested, &policy) + advice,
        json!({"attested": in_force, "changes": attested.diff(&policy)}),
    ))
}

fn changes_text(attested: &Arc<Policy>, now: &Arc<Policy>) -> String {
    let changes: String = attested.diff(now).iter().map(|change| format!("  {change}\n")).collect();
    match changes.is_empty() {
        true if attested.sha256() == now.sha256() => "The policy is as it was attested.\n".into(),
        true => "The text has changed since it was attested, and its meaning has not.\n".into(),
        false => format!("Since it was attested:\n{changes}"),
    }
}
