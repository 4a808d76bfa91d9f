use std::{collections::HashMap, time::Duration};

use approval_log::{Event, Head, Record, event, format_duration};
use serde::Serialize;

use crate::{
    Code, Digest, PublicKey, Refusal, Timestamp,
    gate::checkpoint::{ALG, DOMAIN, signed_text},
    policy::Policy,
};

/// Checks a log's checkpoints against the keys that a policy lists.
#[derive(Debug, Clone)]
pub struct Checkpoints {
    keys: Vec<PublicKey>,
    is_configured: bool,
    every: Option<Duration>,
    count: u64,
    /// The furthest record that is signed.
    through: Option<u64>,
    /// When that was first done, or else when the log began. A copy of an old checkpoint does not renew it.
    renewed: Option<Timestamp>,
    /// Signed records that lie further back than the one before their checkpoint, with the first checkpoint to name
    /// each. Only a listed key can add one.
    earlier: HashMap<(u64, Digest), u64>,
    failure: Option<(u64, Refusal)>,
}

/// What a log's checkpoints amount to.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(tag = "status", rename_all = "lowercase")]
pub enum CheckpointVerdict {
    /// The policy lists no key, so nothing was checked. This is not a pass.
    Skip,
    /// Every checkpoint holds, or there is none.
    #[non_exhaustive]
    Pass {
        /// How many there are.
        checkpoints: u64,
        /// The furthest record that one signs.
        through: Option<u64>,
        /// A warning, if `audit.checkpoint_every` has gone by without one.
        overdue: Option<String>,
    },
    /// The first checkpoint that does not hold.
    #[non_exhaustive]
    Fail {
        /// Its number.
        seq: u64,
        /// Why, under one of the `checkpoint-*` codes.
        refusal: Refusal,
    },
}

impl Checkpoints {
    /// Trusts the keys of `policy`, which should be the attested one.
    pub fn new(policy: &Policy) -> Self {
        Self {
            keys: policy.checkpoint_keys().iter().filter_map(|text| text.parse().ok()).collect(),
            is_configured: !policy.checkpoint_keys().is_empty(),
            every: policy.checkpoint_every(),
            count: 0,
            through: None,
            renewed: None,
            earlier: HashMap::new(),
            failure: None,
        }
    }

    /// Looks at the next record.
    pub fn see(&mut self, record: &Record) {
        self.renewed.get_or_insert(record.ts());
        if let Event::Checkpoint(checkpoint) = record.event()
            && self.is_configured
            && self.failure.is_none()
        {
            self.failure = self.check(record, checkpoint).err().map(|code| failure(record.seq(), code));
        }
    }

    /// The verdict at `now`.
    ///
    /// `hash_at` gives the hash of the log's record with that number. It is asked only about another runtime's
    /// checkpoints, since ours sign the record just before them.
    pub fn finish(self, now: Timestamp, mut hash_at: impl FnMut(u64) -> Option<Digest>) -> CheckpointVerdict {
        let replaced = self.earlier.iter().filter(|((seq, hash), _)| hash_at(*seq) != Some(*hash));
        let replaced = replaced.map(|(_, &by)| by).min().map(|by| failure(by, Code::CheckpointHashMismatch));
        match replaced.or(self.failure) {
            Some((seq, refusal)) => CheckpointVerdict::Fail { seq, refusal },
            None if !self.is_configured => CheckpointVerdict::Skip,
            None => {
                let late = self.every.zip(self.renewed).filter(|&(every, renewed)| now.since(renewed) > every);
                let overdue = late.map(|(every, renewed)| {
                    let every = format_duration(every);
                    format!("one is due every {every}, and none was made since {renewed}; sign a new checkpoint")
                });
                CheckpointVerdict::Pass { checkpoints: self.count, through: self.through, overdue }
            }
        }
    }

    fn check(&mut self, record: &Record, checkpoint: &event::Checkpoint) -> Result<(), Code> {
        let event::Checkpoint {
            seq: Some(seq @ 1..),
            hash: Some(hash),
            key_sha256: Some(key),
            signature: Some(signature),
            ..
        } = checkpoint.clone()
        else {
            return Err(Code::CheckpointMalformed);
        };
        if checkpoint.alg.as_deref() != Some(ALG) {
            return Err(Code::CheckpointMalformed);
        }
        if seq >= record.seq() {
            return Err(Code::CheckpointOutOfOrder);
        }
        let key = self.keys.iter().find(|listed| listed.fingerprint() == key).ok_or(Code::CheckpointKeyUnknown)?;
        if !key.verifies(DOMAIN, signed_text(Head { seq, hash }).as_bytes(), &signature) {
            return Err(Code::CheckpointSignatureInvalid);
        }
        if seq + 1 < record.seq() {
            self.earlier.entry((seq, hash)).or_insert(record.seq());
        } else if record.prev() != Some(hash) {
            return Err(Code::CheckpointHashMismatch);
        }
        self.count += 1;
        if self.through < Some(seq) {
            (self.through, self.renewed) = (Some(seq), Some(record.ts()));
        }
        Ok(())
    }
}

fn failure(seq: u64, code: Code) -> (u64, Refusal) {
    let fault = match code {
        Code::CheckpointOutOfOrder => "signs a record that does not come before it; find out who wrote it",
        Code::CheckpointKeyUnknown => "names a key that is not listed; if it is yours, add it to audit.checkpoint_keys",
        Code::CheckpointSignatureInvalid => "was not signed by the key that it names; find out who wrote it",
        Code::CheckpointHashMismatch => "signs a record that the log no longer holds; restore the log from a copy",
        _ => "lacks a seq, hash, alg, key_sha256 or signature that can be read; find out who wrote it",
    };
    (seq, Refusal::new(code, format!("the checkpoint at record {seq} {fault}")))
}
