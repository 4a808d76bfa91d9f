//! `approval policy edit` and `apply`: writing and attesting a draft as one step.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use approval_core::{
    Code, Digest, Refusal, json,
    policy::{MAX_BYTES, Policy},
    shell_word, visible, visible_lines,
};
use approval_workspace::{Paths, Workspace, io_refusal, replace_file};
use console::Term;

use super::{attest, can_ask, changes_text, load, replay};
use crate::{
    context::{Context, Owner},
    input, prompt,
    reply::{Answer, Reply, say, screen},
    verbs::editor,
};

const REPLAYED: Duration = Duration::from_secs(30 * 24 * 3600);

pub fn apply(context: &Context, file: &Path, sha256: Option<Digest>) -> Answer {
    let workspace = context.workspace()?;
    let policy = load(file)?;
    if sha256.is_some_and(|shown| shown != policy.sha256()) {
        let message = format!("the draft's hash is {}, not the one given; look at it again", policy.sha256());
        return Err(Refusal::new(Code::PolicyDrift, message));
    }
    put_in_force(&workspace.paths, &context.owner(&workspace)?, &policy, sha256.is_none() && can_ask(file))
}

pub fn edit(context: &Context) -> Answer {
    prompt::require_terminal(context.global.json, "write a draft, and use `approval policy apply FILE`")?;
    let workspace = context.workspace()?;
    let (owner, paths) = (context.owner(&workspace)?, &workspace.paths);
    let start = input::bytes(&paths.policy, MAX_BYTES)?;
    // It outlives this process unless it is applied, so that no interruption loses the work.
    let made = tempfile::Builder::new().prefix("draft-").suffix(".md").disable_cleanup(true).tempfile_in(&paths.data);
    let file = made.map_err(io_refusal("write in", &paths.data))?.path().to_owned();
    replace_file(&file, &start)?;
    let mut answer = edit_until_sound(&workspace, &owner, &file);
    match &mut answer {
        Err(refusal) if input::bytes(&file, MAX_BYTES).is_ok_and(|draft| draft != start) => {
            let file = file.to_string_lossy();
            refusal.message += &format!("; your draft is kept, for `approval policy apply {}`", shell_word(&file));
        }
        _ => _ = std::fs::remove_file(&file),
    }
    answer
}

fn edit_until_sound(workspace: &Workspace, owner: &Owner, file: &Path) -> Answer {
    loop {
        editor::open(workspace, file)?;
        let standing = owner.gate.standing()?;
        let in_force = standing.last_attested.clone().filter(|_| standing.is_file_in_force());
        let applied = load(file).and_then(|policy| match in_force.is_some_and(|it| it.sha256() == policy.sha256()) {
            true => Ok(Reply::new("Nothing was changed.", ().into())),
            false => put_in_force(&workspace.paths, owner, &policy, true),
        });
        match applied {
            Err(mistake) if mistake.code == Code::PolicyInvalid => {
                say(&visible(&mistake.message));
                prompt::confirm("Edit it again?")?;
            }
            ended => return ended,
        }
    }
}

/// Where nobody `is_asked`, the owner's command is their yes to the draft and to its programs, as with `attest`.
pub fn put_in_force(paths: &Paths, owner: &Owner, policy: &Arc<Policy>, is_asked: bool) -> Answer {
    let (standing, draft) = (owner.gate.standing()?, owner.gate.draft(policy)?);
    let draft = if is_asked { attest::require_programs(draft)? } else { draft.confirm_programs() };
    let warnings = draft.vet()?;
    let replayed = replay::with_progress(&draft, Some(REPLAYED))?;
    let earlier = standing.last_attested.as_ref();
    let changes = earlier.map(|earlier| changes_text(earlier, policy)).unwrap_or_default();
    let mut preview = format!("{changes}{}", replay::text(&replayed, " in the last 30 days"));
    let unattested_edits = || unattested_edits(paths, [earlier, Some(policy)]);
    if is_asked {
        if earlier.is_none() {
            say(&screen(&Term::stderr()).quoted(policy.text()));
        }
        say(&visible_lines(&std::mem::take(&mut preview)));
        if unattested_edits()?.is_some() {
            let own = paths.policy.to_string_lossy();
            say(&format!("{} has edits that nobody attested. This replaces it, and keeps a copy.", visible(&own)));
        }
        attest::confirm(paths, &draft, &warnings)?;
    } else {
        preview += &attest::warnings_text(&warnings);
    }
    let copy = unattested_edits()?.map(|edits| keep(paths, &edits)).transpose()?;
    let attested = owner.gate.apply(&owner.gesture, policy, standing.attestation_seq)?;
    let mut after = copy.as_ref().map_or(String::new(), |copy| {
        format!("The file had edits that nobody attested. They are kept in {}.\n", copy.display())
    });
    if let Some(seq) = earlier.and(standing.attestation_seq) {
        after += &format!("To go back: approval policy show --at {seq} | approval policy apply -");
    }
    Ok(attest::report(paths, policy.sha256(), &attested, &preview, &after).with(json!({
        "changes": earlier.map(|earlier| earlier.diff(policy)),
        "replay": replayed,
        "previous_seq": standing.attestation_seq,
        "unattested_copy": copy.as_deref().map(Path::to_string_lossy),
    })))
}

/// The policy file's bytes, unless they are those of a policy that stays `known`.
fn unattested_edits(paths: &Paths, known: [Option<&Arc<Policy>>; 2]) -> Result<Option<Vec<u8>>, Refusal> {
    if !paths.policy.exists() {
        return Ok(None);
    }
    let bytes = input::bytes(&paths.policy, MAX_BYTES)?;
    if bytes.len() > MAX_BYTES {
        let message = format!("{} is too large to keep a copy of; move it away first", paths.policy.display());
        return Err(Refusal::new(Code::InputUnreadable, message));
    }
    Ok(known.iter().flatten().all(|policy| policy.text().as_bytes() != bytes).then_some(bytes))
}

fn keep(paths: &Paths, edits: &[u8]) -> Result<PathBuf, Refusal> {
    let copy = paths.data.join(format!("unattested-{:.12}.md", Digest::of(edits)));
    replace_file(&copy, edits).map(|()| copy)
}
