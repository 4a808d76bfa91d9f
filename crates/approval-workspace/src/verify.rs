//! Verifying a whole log: its chain, its signatures, its approvals and its checkpoints.

use std::{fs::File, io::Read, sync::Arc};

use approval_core::{
    Code, Digest, PublicKey, Refusal,
    inspect::{Approvals, CheckpointVerdict, Checkpoints, Signatures},
    log::{self, Clock, EventKind, Record, Status, StoreError, SystemClock, Verdict, VerifyOptions},
    policy::{self, Policy},
};

use crate::{Paths, Workspace};

pub struct LogToVerify {
    pub paths: Paths,
    /// `None` for a file from anywhere, which no witness or pinned key here speaks for.
    pub workspace: Option<Workspace>,
    /// Told the bytes done and the bytes in all.
    pub progress: fn(u64, u64),
    /// The owner's, from somewhere that the log's writer could not change.
    pub public_key: Option<PublicKey>,
    /// The hash of a record that the log must hold.
    pub head: Option<Digest>,
}

pub struct Verified {
    pub chain: Verdict,
    pub signatures: Signatures,
    pub checkpoints: Option<CheckpointVerdict>,
    pub approvals: Approvals,
    /// Whether the key came from the log itself, where whoever rewrites the log can choose it.
    pub is_key_self_named: bool,
    /// The head that was expected, and its number if the log holds it.
    pub expected_head: Option<(Digest, Option<u64>)>,
}

impl LogToVerify {
    pub fn verify(&self, with_checkpoints: bool) -> Result<Verified, Refusal> {
        let pinned = self.workspace.as_ref().and_then(Workspace::pinned_key);
        let policy = self.policy(with_checkpoints && pinned.is_some());
        let mut checkpoints = policy.as_deref().filter(|_| with_checkpoints).map(Checkpoints::new);
        let (key, mut head_seq) = (self.public_key.or(pinned), None);
        let (mut signatures, mut approvals) = (Signatures::new(key), Approvals::default());
        // Reading every record in full is the slow part, so it waits for a sign that the log is protected.
        let reads_all = key.is_some() || self.head.is_some();
        let kinds = if reads_all { EventKind::ALL } else { &[EventKind::PolicyUpdated, EventKind::Checkpoint] };
        let chain = self.walk(policy.as_deref(), kinds, |record| {
            signatures.see(record);
            approvals.see(record, &signatures);
            checkpoints.iter_mut().for_each(|checkpoints| checkpoints.see(record));
            head_seq = head_seq.or((Some(record.head().hash) == self.head).then(|| record.seq()));
        })?;
        if !reads_all && signatures.protected_since().is_some() {
            (signatures, approvals) = (Signatures::new(None), Approvals::default());
            self.walk(None, EventKind::ALL, |record| {
                signatures.see(record);
                approvals.see(record, &signatures);
            })?;
        }
        let finished = checkpoints.map(|checkpoints| checkpoints.finish(SystemClock.now(), self.hash_finder()));
        let checkpoints = finished.or(with_checkpoints.then_some(CheckpointVerdict::Skip));
        let expected_head = self.head.map(|hash| (hash, head_seq));
        Ok(Verified { chain, signatures, checkpoints, approvals, is_key_self_named: key.is_none(), expected_head })
    }

    /// The file will do for the clock's tolerance, and where anybody could attest it anyway.
    fn policy(&self, attested: bool) -> Option<Arc<Policy>> {
        match self.workspace.as_ref().filter(|_| attested) {
            Some(workspace) => workspace.tolerant().ok()?.verified_policy().ok()?,
            None => {
                let mut bytes = Vec::new();
                File::open(&self.paths.policy).ok()?.take(policy::MAX_BYTES as u64 + 1).read_to_end(&mut bytes).ok()?;
                Policy::parse(&bytes).ok().map(Arc::new)
            }
        }
    }

    fn walk(
        &self,
        policy: Option<&Policy>,
        kinds: &[EventKind],
        visit: impl FnMut(&Record),
    ) -> Result<Verdict, Refusal> {
        let path = &self.paths.log;
        let size = path.metadata().ok().filter(|_| self.in_database().is_none()).map_or(0, |file| file.len());
        let mut options = VerifyOptions::new().visit(kinds, visit).progress(|done| (self.progress)(done, size));
        if let Some(policy) = policy {
            options = options.tolerance(policy.skew_tolerance());
        }
        let verdict = match &self.workspace {
            Some(workspace) => workspace.verify(options),
            None => File::open(path)
                .and_then(|file| log::verify(file, options))
                .map_err(|source| StoreError::Unreadable { path: path.clone(), source }),
        };
        (self.progress)(size, size);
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
            Some(CheckpointVerdict::Skip) => Some(Refusal::new(
                Code::CheckpointUnchecked,
                "the checkpoints could not be checked, for want of a policy that lists audit.checkpoint_keys; add them there, or name such a policy with --policy",
            )),
            _ => None,
        };
        let cut = self.expected_head.filter(|(_, seq)| seq.is_none()).map(|(hash, _)| {
            let message =
                format!("the log holds no record with the hash {hash}, so it was cut short or is another log");
            Refusal::new(Code::LogRolledBack, message)
        });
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
            _ => match (self.signatures.refusal().or(self.approvals.refusal()).or(cut).or(checkpoint), status) {
                (None, Status::TornTail) => Some(StoreError::TornTail.into()),
                // What a check missed may be in that line.
                (Some(mut found), Status::TornTail) => {
                    found.message.insert_str(0, "the last line has no line end, so it was not read; without it, ");
                    Some(found)
                }
                (found, _) => found,
            },
        }
    }
}
