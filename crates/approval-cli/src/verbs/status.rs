//! `approval status`: what needs a human, and the command for it.

use approval_channels::words;
use approval_core::{Code, Refusal, json, visible};
use approval_workspace::{Health, Need};
use clap::Args;

use crate::{
    context::Context,
    reply::{Answer, Reply},
};

const MAX_LISTED: usize = 20;

#[derive(Args)]
#[command(after_help = "Exit status: 0 if nothing is wrong, though requests may wait; 3 for a torn tail; otherwise 1.")]
pub struct Status {}

impl Status {
    pub fn run(self, context: &Context) -> Answer {
        let workspace = match context.workspace() {
            Err(stopped) if stopped.code == Code::StoreUnreachable => return Ok(stopped_reply(&stopped)),
            opened => opened?,
        };
        let health = match workspace.health() {
            Ok(health) => health,
            Err(stopped) => return Ok(stopped_reply(&stopped)),
        };
        let Health { standing, budgets, standing_approvals, pending, running, needs, notes } = &health;
        let healthy = health.is_healthy();
        let (mode, meaning) = match standing.public_key {
            Some(_) => ("protected", "only decisions signed with the vault's key count"),
            None => ("cooperative", "whoever says they are human can approve; `approval protect` changes that"),
        };
        let (records, attested) = (standing.head.map_or(0, |head| head.seq), standing.unattested.is_none());
        let mut text = format!("Workspace  {}\nMode       {mode}: {meaning}\n", workspace.paths.root.display());
        text += &format!(
            "Policy     {}\nLog        {}\n",
            if attested { "in force" } else { "not in force" },
            words::counted(records, "record")
        );
        let public_key = standing.public_key.map(|key| key.to_string());
        text.extend(public_key.iter().map(|key| format!("Public key {key}\n")));
        let store = workspace.database.as_ref().map(ToString::to_string);
        text.extend(store.iter().map(|store| format!("Store      {}\n", visible(store))));
        text.extend(budgets.iter().map(|verdict| format!("Budget     {}\n", words::budget(verdict))));
        if *standing_approvals > 0 {
            text += &format!("Standing   approvals in force: {standing_approvals}; see `approval allow --list`\n");
        }
        text.extend(running.iter().take(MAX_LISTED).map(|key| format!("Running    {}\n", words::name(key))));
        text.extend(notes.iter().map(|note| format!("Note       {}\n", visible(note))));
        let result = json!({
            "healthy": healthy, "mode": mode, "attested": attested, "records": records, "head": standing.head,
            "pending": pending, "budgets": budgets, "needs": needs, "notes": notes,
            "public_key": public_key, "store": store, "running": running, "standing_approvals": standing_approvals,
        });
        Ok(Reply::new(text + "\n" + &needs_text(needs), result).status((!healthy).into()))
    }
}

fn stopped_reply(stopped: &Refusal) -> Reply {
    let needs = [Need::stopped(stopped)];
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
