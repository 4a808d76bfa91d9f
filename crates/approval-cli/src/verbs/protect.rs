//! `approval protect`.

use approval_core::{OwnerGesture, OwnerKey, json};
use approval_workspace::{CHECKPOINT_KEY, Workspace};
use clap::Args;

use super::policy;
use crate::{
    context::{Context, first_passphrase, with_passphrase},
    prompt,
    reply::{Answer, Reply, say},
};

#[derive(Args)]
pub struct Protect {}

impl Protect {
    pub fn run(self, context: &Context) -> Answer {
        let workspace = context.workspace_to_attest()?;
        protect(&workspace, &context.gesture(&workspace)?, None)
    }
}

/// `checkpoint_key` is one that the policy already lists.
pub fn protect(workspace: &Workspace, gesture: &OwnerGesture, checkpoint_key: Option<OwnerKey>) -> Answer {
    let shown = policy::show_and_confirm(&workspace.gate)?;
    let unlocked = if workspace.paths.vault.exists() {
        let opened = |passphrase: &_| Ok((workspace.vault_is_protected(passphrase)?, passphrase.clone()));
        let (has_key, passphrase) = with_passphrase(workspace, opened)?;
        let renew = !has_key && prompt::on_terminal();
        if renew {
            say("Agents may have held that passphrase, and from now on it approves. Choose one that they never see.");
        }
        workspace.protect(&passphrase, renew.then(prompt::new_passphrase).transpose()?.as_ref(), checkpoint_key)?
    } else {
        workspace.protect(&first_passphrase(workspace)?, None, checkpoint_key)?
    };
    let seq = unlocked.gate.attest_shown(gesture, shown)?.seq();
    let checkpoint_key = unlocked.vault.key(CHECKPOINT_KEY)?.map(|key| key.public().to_string()).unwrap_or_default();
    let mut text =
        "The policy is in force and the workspace is protected: only decisions signed with the vault's key count."
            .to_owned();
    if !unlocked.gate.standing()?.policy?.checkpoint_keys().contains(&checkpoint_key) {
        text += &format!(
            "\nTo have checkpoints verified, add this to the policy:\n  audit: {{ checkpoint_keys: [\"{checkpoint_key}\"] }}"
        );
    }
    let public_key = unlocked.owner_key.map(|key| key.public().to_string());
    Ok(Reply::new(
        text,
        json!({"seq": seq, "sha256": shown, "public_key": public_key, "checkpoint_key": checkpoint_key}),
    ))
}
