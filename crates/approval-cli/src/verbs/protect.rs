//! `approval protect`.

use approval_core::{OwnerGesture, OwnerKey, Refusal, json};
use approval_workspace::{CHECKPOINT_KEY, Unlocked, Workspace};
use clap::Args;

use super::policy::attest;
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
        protect(&workspace, &context.gesture(&workspace)?, None).map(|(reply, _)| reply)
    }
}

/// `checkpoint_key` is one that the policy already lists.
pub fn protect(
    workspace: &Workspace,
    gesture: &OwnerGesture,
    checkpoint_key: Option<OwnerKey>,
) -> Result<(Reply, Unlocked), Refusal> {
    let draft = attest::show_and_confirm(&workspace.gate, &workspace.paths)?;
    let shown = draft.policy().sha256();
    // After the passphrase, as it may run the policy's programs, and before protection voids the attestation in force.
    let vet = || draft.confirm_programs().vet();
    let unlocked = if workspace.paths.vault.exists() {
        let opened = |passphrase: &_| Ok((workspace.vault_is_protected(passphrase)?, passphrase.clone()));
        let (has_key, passphrase) = with_passphrase(workspace, opened)?;
        vet()?;
        let renew = !has_key && prompt::on_terminal();
        if renew {
            say("Agents may have held that passphrase, and from now on it approves. Choose one that they never see.");
        }
        workspace.protect(&passphrase, renew.then(prompt::new_passphrase).transpose()?.as_ref(), checkpoint_key)?
    } else {
        let passphrase = first_passphrase(workspace)?;
        vet()?;
        workspace.protect(&passphrase, None, checkpoint_key)?
    };
    let attested = unlocked.gate.attest_and_report(gesture, shown)?;
    let checkpoint_key = unlocked.vault.key(CHECKPOINT_KEY)?.map(|key| key.public().to_string()).unwrap_or_default();
    let mut text = "The workspace is protected: only decisions signed with the vault's key count.".to_owned();
    if !unlocked.gate.standing()?.policy?.checkpoint_keys().contains(&checkpoint_key) {
        text += &format!(
            "\nTo have checkpoints verified, add this to the policy:\n  audit: {{ checkpoint_keys: [\"{checkpoint_key}\"] }}"
        );
    }
    let public_key = unlocked.owner_key.as_ref().map(|key| key.public().to_string());
    let unseen = attest::warnings_text(if prompt::on_terminal() { &[] } else { &attested.warnings });
    let reply = attest::report(&workspace.paths, shown, &attested, &unseen, &text)
        .with(json!({"public_key": public_key, "checkpoint_key": checkpoint_key}));
    Ok((reply, unlocked))
}
