//! `approval log verify` and `approval log checkpoint`.

use std::path::{Path, PathBuf};

use approval_channels::words::counted;
use approval_core::{
    Code, Digest, OwnerKey, PublicKey, Refusal, inspect::CheckpointVerdict, json, log::Verdict, visible,
};
use approval_workspace::{CHECKPOINT_KEY, LogToVerify, Verified};
use clap::Args;

use super::show::time_text;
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
    /// The owner's public key, as `approval status` prints it, or a file that holds it
    #[arg(long, value_name = "KEY|FILE")]
    public_key: Option<String>,
    /// The hash of a record that the log must hold, such as the head at the last audit
    #[arg(long, value_name = "HASH")]
    head: Option<Digest>,
}

impl Verify {
    pub fn run(self, context: &Context) -> Answer {
        let verified = self.verify(context)?;
        let (chain, problem) = (&verified.chain, verified.problem());
        let mut reply = Reply::new(text(&verified) + &evidence(&verified), json!(chain))
            .with(json!({"checkpoints": verified.checkpoints}));
        if let Some(since) = verified.signatures.protected_since() {
            reply = reply.with(json!({"protected_since": since, "unsigned": verified.signatures.unsigned()}));
            reply = reply.with(json!({
                "public_key": verified.signatures.key().map(|key| key.to_string()),
                "key_is_from_the_log": verified.is_key_self_named, "signatures": verified.signatures.valid_count(),
            }));
            reply = reply.with(json!(verified.approvals));
        }
        Ok(match problem {
            Some(problem) => reply.status(problem.code.exit_status()).with(json!({"error": problem})),
            None => reply,
        })
    }

    pub fn verify(&self, context: &Context) -> Result<Verified, Refusal> {
        let paths = context.paths();
        let workspace = paths.has_own_log().then(|| context.workspace()).transpose()?;
        let public_key = self.public_key.as_deref().map(public_key).transpose()?;
        LogToVerify { paths, workspace, progress: process::progress, public_key, head: self.head }
            .verify(self.checkpoints)
    }
}

fn public_key(given: &str) -> Result<PublicKey, Refusal> {
    let file = Path::new(given);
    // A key is base64, which has no dot.
    if file.exists() || given.contains('.') {
        input::text(file, 4096)?.parse().map_err(input::in_file(file))
    } else {
        given.parse()
    }
}

pub fn text(verified: &Verified) -> String {
    let Verdict { records, head, clock_steps, clock_step_count, .. } = &verified.chain;
    let mut lines = vec![match (verified.problem(), head) {
        (Some(problem), _) => format!("Not clean: {}", visible(&problem.message)),
        (None, Some(head)) => format!("The log is clean: {}, head {}", counted(*records, "record"), head.hash),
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
    if let Some((_, Some(seq))) = verified.expected_head {
        lines.push(format!("It holds the expected head, as record {seq}"));
    }
    if let Some(CheckpointVerdict::Pass { checkpoints, overdue, .. }) = &verified.checkpoints {
        lines.extend([format!("Checkpoints that hold: {checkpoints}")].into_iter().chain(overdue.clone()));
    }
    lines.join("\n")
}

/// What an auditor wants to know of a protected log.
fn evidence(Verified { signatures, approvals, is_key_self_named, .. }: &Verified) -> String {
    let Some((since, key)) = signatures.protected_since().zip(signatures.key()) else { return String::new() };
    let mut lines: Vec<_> = approvals.flaws.iter().map(|flaw| format!("  record {}: {}", flaw.seq, flaw.why)).collect();
    lines.push(format!("Signatures that hold: {}, from record {since} on, by {key}", signatures.valid_count()));
    lines.extend(
        is_key_self_named.then(|| "  The log names that key itself. Give --public-key to rule out a forged log".into()),
    );
    lines.extend((approvals.quorums > 0).then(|| format!("Quorums that hold: {}", approvals.quorums)));
    lines.extend((!approvals.approvers.is_empty()).then(|| "Approvals, by how the approver was identified:".into()));
    for (name, ways) in &approvals.approvers {
        lines.extend(ways.iter().map(|(how, count)| format!("  {name}: {count} by {}", how.words())));
    }
    lines.extend((!approvals.roster_changes.is_empty()).then(|| "Changes to the roster:".into()));
    lines.extend(approvals.roster_changes.iter().map(|it| {
        let key = it.key.as_ref().map_or(String::new(), |key| format!(" (key {key})"));
        format!("  record {}, {}: {} {}{key}, by {}", it.seq, time_text(it.ts), it.approver, it.change, it.by)
    }));
    lines.iter().map(|line| format!("\n{}", visible(line))).collect()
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
