//! `approval log verify` and `approval log checkpoint`.

use std::{fs::File, path::PathBuf, sync::Arc};

use approval_core::{
    Code, Digest, OwnerKey, Refusal,
    inspect::{self, CheckpointVerdict, Checkpoints, Signatures},
    json,
    log::{self, Clock, EventKind, Record, Status, StoreError, SystemClock, Verdict, VerifyOptions},
    policy::{self, Policy},
    visible,
};
use approval_workspace::{CHECKPOINT_KEY, Paths, Workspace};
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

/// A workspace's log, or a file from anywhere, which no witness here speaks for.
struct Subject {
    paths: Paths,
    workspace: Option<Workspace>,
}

pub struct Verified {
    chain: Verdict,
    signatures: Signatures,
    checkpoints: Option<CheckpointVerdict>,
}

impl Verify {
    pub fn run(self, context: &Context) -> Answer {
        let verified = self.verify(context)?;
        let (chain, problem) = (&verified.chain, verified.problem());
        let mut reply = Reply::new(verified.text(), json!(chain)).with(json!({"checkpoints": verified.checkpoints}));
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
        let subject = Subject { workspace: paths.has_own_log().then(|| context.workspace()).transpose()?, paths };
        let pinned = subject.workspace.as_ref().and_then(Workspace::pinned_key);
        let policy = subject.policy(self.checkpoints && pinned.is_some());
        let mut checkpoints = policy.as_deref().filter(|_| self.checkpoints).map(Checkpoints::new);
        let mut signatures = Signatures::new(pinned);
        // Reading every grant in full is the slow part, so it waits for a sign that the log is protected.
        let kinds = if pinned.is_some() { inspect::KINDS } else { &[EventKind::PolicyUpdated, EventKind::Checkpoint] };
        let chain = subject.verify(policy.as_deref(), kinds, |record| {
            signatures.see(record);
            checkpoints.iter_mut().for_each(|checkpoints| checkpoints.see(record));
        })?;
        if pinned.is_none() && signatures.protected_since().is_some() {
            signatures = Signatures::new(None);
            subject.verify(None, inspect::KINDS, |record| signatures.see(record))?;
        }
        let finished = checkpoints.map(|checkpoints| checkpoints.finish(SystemClock.now(), subject.hash_finder()));
        let checkpoints = finished.or(self.checkpoints.then_some(CheckpointVerdict::Skip));
        Ok(Verified { chain, signatures, checkpoints })
    }
}

impl Subject {
    /// The file will do for the clock's tolerance, and where anybody could attest it anyway.
    fn policy(&self, attested: bool) -> Option<Arc<Policy>> {
        match self.workspace.as_ref().filter(|_| attested) {
            Some(workspace) => workspace.tolerant().ok()?.verified_policy().ok()?,
            None => Policy::parse(&input::bytes(&self.paths.policy, policy::MAX_BYTES).ok()?).ok().map(Arc::new),
        }
    }

    fn verify(
        &self,
        policy: Option<&Policy>,
        kinds: &[EventKind],
        visit: impl FnMut(&Record),
    ) -> Result<Verdict, Refusal> {
        let path = &self.paths.log;
        let size = path.metadata().ok().filter(|_| self.in_database().is_none()).map_or(0, |file| file.len());
        let mut options = VerifyOptions::new().visit(kinds, visit).progress(|done| process::progress(done, size));
        if let Some(policy) = policy {
            options = options.tolerance(policy.skew_tolerance());
        }
        let verdict = match &self.workspace {
            Some(workspace) => workspace.verify(options),
            None => File::open(path)
                .and_then(|file| log::verify(file, options))
                .map_err(|source| StoreError::Unreadable { path: path.clone(), source }),
        };
        process::progress(size, size);
        Ok(verdict?)
    }

    fn in_database(&self) -> Option<&Workspace> {
        self.workspace.as_ref().filter(|workspace| workspace.database.is_some())
    }

    fn hash_finder(&self) -> impl FnMut(u64) -> Option<Digest> + use<> {
        let store: Arc<dyn log::Store> = match self.in_database() {
            Some(workspace) => workspace.tolerant().as_ref().unwrap_or(workspace).gate.store().clone(),
            None => Arc::new(log::FileStore::new(&self.paths.log, self.paths.data.join("payloads")).tolerant()),
        };
        move |seq| {
            let mut found = None;
            store.read(&mut |ledger| found = ledger.range(seq.saturating_sub(1), 1).ok()).ok()?;
            Some(found?.first()?.head().hash)
        }
    }
}

impl Verified {
    /// The worst thing found.
    pub fn problem(&self) -> Option<Refusal> {
        let Verdict { status, reason, line, detail, first_bad_seq, .. } = &self.chain;
        let checkpoint = match &self.checkpoints {
            Some(CheckpointVerdict::Fail { refusal, .. }) => Some(refusal.clone()),
            _ => None,
        };
        match (status, reason.unwrap_or_default()) {
            (Status::Corrupt, "head-mismatch") => {
                Some(StoreError::RolledBack { witnessed: first_bad_seq.unwrap_or_default() }.into())
            }
            (Status::Corrupt, reason) => {
                let (line, detail) = (line.unwrap_or_default(), detail.as_deref().unwrap_or_default());
                Some(Refusal::new(
                    Code::LogCorrupt,
                    format!("line {line} of the log is corrupt ({reason}: {detail}); restore the log from a copy"),
                ))
            }
            _ => self
                .signatures
                .refusal()
                .or(checkpoint)
                .or((*status == Status::TornTail).then(|| StoreError::TornTail.into())),
        }
    }

    pub fn text(&self) -> String {
        let Verdict { records, head, clock_steps, clock_step_count, .. } = &self.chain;
        let mut lines = vec![match (self.problem(), head) {
            (Some(problem), _) => format!("Not clean: {}", visible(&problem.message)),
            (None, Some(head)) => format!("The log is clean: {records} records, head {}", head.hash),
            (None, None) => "The log is clean and empty".into(),
        }];
        let unsigned = self.signatures.unsigned().iter();
        lines.extend(
            unsigned.map(|record| format!("  record {} ({}) has no valid signature", record.seq, record.event)),
        );
        if let Some(first) = clock_steps.first() {
            lines.push(format!(
                "The clock stepped back {clock_step_count} time(s), first at record {}. That changes no verdict",
                first.seq
            ));
        }
        match &self.checkpoints {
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
