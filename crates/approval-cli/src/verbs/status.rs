//! `approval status`: what needs a human, and the command for it.

use approval_channels::words;
use approval_core::{Action, Code, Refusal, Sampling, Standing, State, json, shell_word, visible};
use approval_workspace::{Unlocked, Workspace};
use clap::Args;
use serde::Serialize;

use crate::{
    context::Context,
    reply::{Answer, Reply},
};

const MAX_LISTED: usize = 20;

#[derive(Args)]
#[command(after_help = "Exit status: 0 if nothing is wrong, though requests may wait; 3 for a torn tail; otherwise 1.")]
pub struct Status {}

/// Something that a human should do.
#[derive(Serialize)]
pub struct Need {
    pub code: String,
    pub message: String,
    pub command: String,
    /// False for the ordinary work of deciding and reviewing.
    pub wrong: bool,
}

impl Need {
    fn wrong(code: Code, message: impl Into<String>, command: impl Into<String>) -> Self {
        Self { code: code.to_string(), message: message.into(), command: command.into(), wrong: true }
    }

    fn chore(code: &str, count: usize, what: &str, command: &str) -> Option<Self> {
        (count > 0).then(|| Self {
            code: code.into(),
            message: format!("{what}: {count}"),
            command: command.into(),
            wrong: false,
        })
    }
}

impl Status {
    pub fn run(self, context: &Context) -> Answer {
        let workspace = match context.workspace() {
            Err(stopped) if stopped.code == Code::StoreUnreachable => return Ok(stopped_reply(&stopped)),
            opened => opened?,
        };
        let standing = match workspace.gate.standing() {
            Ok(standing) => standing,
            Err(stopped) => return Ok(stopped_reply(&stopped)),
        };
        let open = workspace.gate.open_actions()?;
        let (needs, notes) = (needs(&workspace, &standing, &open)?, notes(&workspace, &standing)?);
        let budgets = workspace.gate.budgets()?;
        let (mode, meaning) = match standing.public_key {
            Some(_) => ("protected", "only decisions signed with the vault's key count"),
            None => ("cooperative", "whoever says they are human can approve; `approval protect` changes that"),
        };
        let (records, attested) = (standing.head.map_or(0, |head| head.seq), standing.unattested.is_none());
        let mut text = format!("Workspace  {}\nMode       {mode}: {meaning}\n", workspace.paths.root.display());
        text += &format!(
            "Policy     {}\nLog        {records} records\n",
            if attested { "in force" } else { "not in force" }
        );
        let store = workspace.database.as_ref().map(ToString::to_string);
        text.extend(store.iter().map(|store| format!("Store      {}\n", visible(store))));
        text.extend(budgets.iter().map(|verdict| format!("Budget     {}\n", words::budget(verdict))));
        text.extend(notes.iter().map(|note| format!("Note       {}\n", visible(note))));
        let healthy = !needs.iter().any(|need| need.wrong);
        let result = json!({
            "healthy": healthy, "mode": mode, "attested": attested, "records": records, "head": standing.head,
            "pending": count(&open, |action| action.state == State::Requested), "budgets": budgets, "needs": needs, "notes": notes,
            "store": store,
        });
        Ok(Reply::new(text + "\n" + &needs_text(&needs), result).status((!healthy).into()))
    }
}

fn stopped_reply(stopped: &Refusal) -> Reply {
    let command = match stopped.code {
        Code::LogTornTail => "approval log repair",
        Code::LogRolledBack => "approval log repair --accept-head",
        Code::StoreUnreachable => "see to the database or to APPROVAL_STORE, then: approval status",
        _ => "approval log verify",
    };
    let needs = [Need::wrong(stopped.code, &stopped.message, command)];
    let text = format!("The gate is stopped.\n\n{}", needs_text(&needs));
    Reply::new(text, json!({"healthy": false, "needs": needs})).status(stopped.code.exit_status())
}

fn needs_text(needs: &[Need]) -> String {
    let mut text = String::from(if needs.is_empty() { "Nothing needs you." } else { "Needs a human:\n" });
    text.extend(
        needs
            .iter()
            .take(MAX_LISTED)
            .map(|need| format!("- {}\n    {}\n", visible(&need.message), visible(&need.command))),
    );
    if needs.len() > MAX_LISTED {
        text += &format!("- and {} more, which --json lists", needs.len() - MAX_LISTED);
    }
    text
}

pub fn needs(workspace: &Workspace, standing: &Standing, open: &[Action]) -> Result<Vec<Need>, Refusal> {
    let mut needs = Vec::new();
    // Attesting the policy instead would begin a second log, in which every spent key is free again.
    let files_hold_records = || workspace.paths.log.metadata().is_ok_and(|file| file.len() > 0);
    if workspace.database.is_some() && standing.head.is_none() && files_hold_records() {
        let message = "the database is empty, and this workspace's records are still in its files";
        return Ok(vec![Need::wrong(Code::PolicyNotAttested, message, "approval log import")]);
    }
    match (&standing.policy, &standing.unattested) {
        (Err(missing), _) if standing.head.is_none() && !workspace.paths.policy.exists() => {
            needs.push(Need::wrong(missing.code, &missing.message, "approval init"))
        }
        (Err(invalid), _) => {
            needs.push(Need::wrong(invalid.code, &invalid.message, "correct it, then: approval policy attest"))
        }
        (_, Some(unattested)) => {
            needs.push(Need::wrong(unattested.code, &unattested.message, "approval policy attest"))
        }
        _ => {}
    }
    let forged = |seq: &u64, command: String| {
        Need::wrong(
            Code::SignatureInvalid,
            format!("record {seq} lacks a valid signature and counts for nothing; find out who wrote it"),
            command,
        )
    };
    // One that a later attestation has overtaken is history, which `log verify` tells.
    let latest_signed = standing.attestation_seq.unwrap_or_default();
    needs.extend(
        standing
            .inert_attestations
            .iter()
            .filter(|&&seq| seq > latest_signed)
            .map(|seq| forged(seq, "approval log verify".into())),
    );
    for action in open {
        let (key, word) = (&action.key, shell_word(action.key.as_str()));
        needs.extend(action.inert.iter().map(|seq| forged(seq, format!("approval show {word} --details"))));
        needs.extend(match action.state {
            State::Started => Some(Need::wrong(
                Code::Pending,
                format!("{key} started and has no outcome; if it is not still running, find out what happened"),
                format!("approval execution resolve {word} --outcome completed|failed --note TEXT"),
            )),
            State::Indeterminate => Some(Need::wrong(
                Code::ExecutionIndeterminate,
                format!("{key} may or may not have happened; find out which"),
                format!("approval execution reconcile {word} --resolution executed|not-executed --note TEXT"),
            )),
            _ => None,
        });
    }
    let ready = count(open, |action| Unlocked::awaited_adapter(action).is_some());
    needs.extend(Need::chore(
        "undecided",
        count(open, |action| action.state == State::Requested),
        "requests to decide",
        "approval inbox",
    ));
    needs.extend(Need::chore("ready", ready, "allowed actions that wait for the vault", "approval inbox"));
    needs.extend(Need::chore(
        "unreviewed",
        workspace.gate.samples()?.len(),
        "supervised actions to review",
        "approval audit list",
    ));
    Ok(needs)
}

fn notes(workspace: &Workspace, standing: &Standing) -> Result<Vec<String>, Refusal> {
    let mut notes = Vec::new();
    let sampling = workspace.gate.sampling()?;
    if !matches!(sampling, Sampling::On | Sampling::NothingSupervised | Sampling::NoPolicy) {
        notes.push(format!("sampling for review is off: {sampling}"));
    }
    if let Some(policy) = standing.policy.as_ref().ok().filter(|policy| !policy.unsupported().is_empty()) {
        notes.push(format!("these policy keys are not enforced here: {}", policy.unsupported().join(", ")));
    }
    Ok(notes)
}

fn count(actions: &[Action], which: impl Fn(&Action) -> bool) -> usize {
    actions.iter().filter(|action| which(action)).count()
}
