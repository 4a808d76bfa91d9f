//! `approval policy attest`, and what every way of attesting asks and says.

use approval_core::{
    ActionKey, Attested, Code, Digest, Gate, PolicyDraft, Refusal, json, shell_word, visible, visible_lines,
};
use approval_workspace::{Overrides, Paths};
use console::Term;

use super::{ask_about_programs, changes_text};
use crate::{
    context::Context,
    input, prompt,
    reply::{Answer, Reply, say, screen},
};

pub fn run(context: &Context, sha256: Option<Digest>) -> Answer {
    let workspace = context.workspace_to_attest()?;
    let (owner, paths) = (context.owner(&workspace)?, &workspace.paths);
    let shown = match sha256 {
        Some(sha256) => sha256,
        None => show_and_confirm(&owner.gate, paths)?.policy().sha256(),
    };
    let attested = owner.gate.attest_and_report(&owner.gesture, shown)?;
    let were_shown = sha256.is_none() && prompt::on_terminal();
    Ok(report(paths, shown, &attested, &warnings_text(if were_shown { &[] } else { &attested.warnings }), ""))
}

/// The policy as it is now, which on a terminal the human has seen and agreed to.
pub fn show_and_confirm(gate: &Gate, paths: &Paths) -> Result<PolicyDraft, Refusal> {
    let standing = gate.standing()?;
    let draft = gate.draft(&standing.policy?)?;
    if !prompt::on_terminal() {
        return Ok(draft);
    }
    say(&screen(&Term::stderr()).quoted(draft.policy().text()));
    if let Some(attested) = standing.last_attested {
        say(&visible_lines(&changes_text(&attested, draft.policy())));
    }
    let draft = require_programs(draft)?;
    confirm(paths, &draft, &draft.vet()?).map(|()| draft)
}

pub(super) fn require_programs(draft: PolicyDraft) -> Result<PolicyDraft, Refusal> {
    let draft = ask_about_programs(draft)?;
    match draft.unconfirmed_programs() {
        [] => Ok(draft),
        _ => Err(Refusal::new(Code::Declined, "stopped at your word, and no new program was run")),
    }
}

pub(super) fn confirm(paths: &Paths, draft: &PolicyDraft, warnings: &[String]) -> Result<(), Refusal> {
    for warning in warnings.iter().chain(&only_with_flag(paths, draft.policy().sha256())) {
        say(&format!("Warning: {}", visible(warning)));
    }
    prompt::confirm("Put this policy in force?")
}

pub fn warnings_text(warnings: &[String]) -> String {
    warnings.iter().map(|warning| format!("Warning: {}\n", visible(warning))).collect()
}

/// What was attested, and what became of each waiting request, between the verb's own words.
pub fn report(paths: &Paths, sha256: Digest, attested: &Attested, before: &str, after: &str) -> Reply {
    let Attested { record, asked_again, withdrawn, stale, warnings } = attested;
    let (seq, only_with_flag) = (record.seq(), only_with_flag(paths, sha256));
    let mut text = match &only_with_flag {
        Some(how) => format!("{before}The policy is attested (record {seq}), but {how}\n"),
        None => format!("{before}The policy is in force (record {seq}).\n"),
    };
    let mut tell = |keys: &[ActionKey], what| text.extend(keys.iter().map(|key| format!("  {key} {what}\n")));
    tell(asked_again, "is asked again under it, with the same deadline");
    tell(withdrawn, "is withdrawn, since the policy now keeps it for humans");
    tell(stale, "is stale, and its requester must ask again");
    Reply::new(
        text + after,
        json!({
            "seq": seq, "sha256": sha256, "asked_again": asked_again, "withdrawn": withdrawn, "stale": stale,
            "warnings": warnings, "needs_policy_flag": only_with_flag.is_some(),
        }),
    )
}

/// A log has one attested policy, so attesting the file that `--policy` names sets the workspace's own aside.
fn only_with_flag(paths: &Paths, attested: Digest) -> Option<String> {
    let own = Paths::find(&paths.root, &Overrides { dir: Some(paths.root.clone()), ..Overrides::default() }).policy;
    let is_same = own.canonicalize().is_ok_and(|own| paths.policy.canonicalize().is_ok_and(|named| named == own));
    let holds_it = || input::bytes(&own, approval_core::policy::MAX_BYTES).is_ok_and(|own| Digest::of(own) == attested);
    (own != paths.policy && !is_same && !holds_it()).then(|| {
        let named = paths.policy.to_string_lossy();
        let named = shell_word(&named);
        format!(
            "it holds only for commands that pass `--policy {named}`. Any other reads {}, and allows nothing. \
             To make it the workspace's own, run `approval policy apply {named}` without that flag.",
            own.display()
        )
    })
}
