//! `approval log verify` and `approval log checkpoint`.

use std::path::PathBuf;

use approval_core::{Code, OwnerKey, Refusal, inspect::CheckpointVerdict, json, log::Verdict, visible};
use approval_workspace::{CHECKPOINT_KEY, LogToVerify, Verified};
use clap::Args;

use crate::{
    context::{Context, unlock},
    input, process,
    reply::{Answer, Reply},
};

#[derive(Args, Default)]
pub struct Verify {
    /// Also check the checkpoints against the policy's audit.checkpoint_keys
    #[arg(long)]
    checkpoints: bool,
}

impl Verify {
    pub fn run(self, context: &Context) -> Answer {
        let verified = self.verify(context)?;
        let (chain, problem) = (&verified.chain, verified.problem());
        let mut reply = Reply::new(text(&verified), json!(chain)).with(json!({"checkpoints": verified.checkpoints}));
        if let Some(since) = verified.signatures.protected_since() {
            reply = reply.with(json!({"protected_since": since, "unsigned": verified.signatures.unsigned()}));
        }
        Ok(match problem {
            Some(problem) => reply.status(problem.code.exit_status()).with(json!({"error": problem})),
            None => reply,
        })
    }

    pub fn verify(&self, context: &Context) -> Result<Verified, Refusal> {
        let paths = context.paths();
        let workspace = paths.has_own_log().then(|| context.workspace()).transpose()?;
        LogToVerify { paths, workspace, progress: process::progress }.verify(self.checkpoints)
    }
}

pub fn text(verified: &Verified) -> String {
    let Verdict { records, head, clock_steps, clock_step_count, .. } = &verified.chain;
    let mut lines = vec![match (verified.problem(), head) {
        (Some(problem), _) => format!("Not clean: {}", visible(&problem.message)),
        (None, Some(head)) => format!("The log is clean: {records} records, head {}", head.hash),
        (None, None) => "The log is clean and empty".into(),
    }];
    let unsigned = verified.signatures.unsigned().iter();
    lines.extend(unsigned.map(|record| format!("  record {} ({}) has no valid signature", record.seq, record.event)));
    if let Some(first) = clock_steps.first() {
        lines.push(format!(
            "The clock stepped back {clock_step_count} time(s), first at record {}. That changes no verdict",
            first.seq
        ));
    }
    match &verified.checkpoints {
        Some(CheckpointVerdict::Skip) => {
            lines.push("Checkpoints were not checked: the policy lists no audit.checkpoint_keys".into())
        }
        Some(CheckpointVerdict::Pass { checkpoints, overdue, .. }) => {
            lines.extend([format!("Checkpoints that hold: {checkpoints}")].into_iter().chain(overdue.clone()));
        }
        _ => {}
    }
    lines.join("\n")
}

#[derive(Args)]
pub struct Checkpoint {
    /// An Ed25519 key as base64 of PKCS#8 [default: the vault's]
    #[arg(long, value_name = "FILE")]
    key_file: Option<PathBuf>,
}

impl Checkpoint {
    pub fn run(self, context: &Context) -> Answer {
        let workspace = context.workspace()?;
        let owner = context.owner(&workspace)?;
        let key: OwnerKey = match &self.key_file {
            Some(file) => input::text(file, 4096)?.parse().map_err(input::in_file(file))?,
            None => {
                let none = || {
                    Refusal::new(
                        Code::CredentialUnavailable,
                        "there is no checkpoint key; `approval protect` makes one, or name yours with --key-file",
                    )
                };
                if !workspace.paths.vault.exists() {
                    return Err(none());
                }
                owner.unlocked.map_or_else(|| unlock(&workspace), Ok)?.vault.key(CHECKPOINT_KEY)?.ok_or_else(none)?
            }
        };
        let record = owner.gate.checkpoint(&owner.gesture, &key)?;
        let (seq, signed) = (record.seq(), record.seq() - 1);
        Ok(Reply::new(
            format!("Signed the log up to record {signed}."),
            json!({"seq": seq, "signed": {"seq": signed, "hash": record.prev()}}),
        ))
    }
}
