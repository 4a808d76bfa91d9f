//! `approval policy replay`.

use std::{path::Path, time::Duration};

use approval_core::{Objection, PolicyDraft, Refusal, Replay, json};

use super::{ask_about_programs, attest::warnings_text, can_ask, load};
use crate::{
    context::Context,
    process,
    reply::{Answer, Reply},
};

pub fn run(context: &Context, file: &Path, since: Option<Duration>) -> Answer {
    let mut draft = context.workspace()?.gate.draft(&load(file)?)?;
    if can_ask(file) && context.refuse_agents().is_ok() {
        draft = ask_about_programs(draft)?;
    }
    let replayed = with_progress(&draft, since)?;
    let warnings = draft.vet().unwrap_or_else(|refusal| vec![refusal.message]);
    let text = text(&replayed, if since.is_some() { " in that time" } else { "" }) + &warnings_text(&warnings);
    Ok(Reply::new(text, json!(replayed)).with(json!({"warnings": warnings})))
}

pub fn with_progress(draft: &PolicyDraft, since: Option<Duration>) -> Result<Replay, Refusal> {
    let replayed = draft.replay(since, process::replay_progress);
    process::replay_progress(0, 0);
    replayed
}

/// `when` follows the word "actions".
pub fn text(replay: &Replay, when: &str) -> String {
    let Replay { actions, fewer_questions, more_questions, refused, not_judged, .. } = replay;
    if *actions == 0 {
        return format!("There are no actions{when} to replay.\n");
    }
    let mut text = format!(
        "Actions{when}: {actions}. Under this policy:\n  {fewer_questions} that asked a human would go unasked\n  \
         {more_questions} that went unasked would ask\n  {refused} would be refused\n"
    );
    if *not_judged > 0 {
        text += &format!(
            "  {not_judged} could not be judged, for want of a payload or an adapter; a human objected to {} of those\n",
            replay.objections_not_judged
        );
    }
    if replay.objections.is_empty() {
        let judged = if replay.objections_not_judged > 0 { "Of the rest, nothing" } else { "Nothing" };
        return format!("{text}{judged} that a human rejected, edited or revoked would go unasked.\n");
    }
    text += "A human objected to these, and they would now go unasked:\n";
    for Objection { action_key, class, agent, decision, by, at, because } in &replay.objections {
        text += &format!("  {action_key} ({class}, {agent}), {decision} by {by} at {at}: {because}\n");
    }
    match replay.objections_unasked - replay.objections.len() as u64 {
        0 => text,
        more => format!("{text}  and {more} later ones; see them with `approval policy replay --since`\n"),
    }
}
