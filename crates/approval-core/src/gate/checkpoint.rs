use approval_log::{Head, Record, event};

use super::{Gate, OwnerGesture};
use crate::{OwnerKey, PublicKey, Refusal, refusal::refuse};

pub(crate) const ALG: &str = "ed25519";
pub(crate) const DOMAIN: &str = "approval.md/log-checkpoint/v1";

impl Gate {
    /// Signs the log's last record with `key`, so that a rewrite of anything up to it shows.
    ///
    /// If the policy lists `audit.checkpoint_keys`, `key` must be among them, or the log would never verify again.
    pub fn checkpoint(&self, gesture: &OwnerGesture, key: &OwnerKey) -> Result<Record, Refusal> {
        let public = key.public();
        self.write(|txn| {
            txn.require_signer()?;
            let policy = txn.attested()?;
            let listed = policy.checkpoint_keys();
            if !listed.is_empty() && !listed.iter().any(|text| text.parse::<PublicKey>() == Ok(public)) {
                let advice = format!("add {public} to audit.checkpoint_keys and attest the policy");
                refuse!(CheckpointKeyUnknown, "the policy does not list this checkpoint key; {advice}");
            }
            let Some(head) = txn.head() else { refuse!(Internal, "an attested log has no records") };
            let checkpoint = event::Checkpoint::default()
                .seq(head.seq)
                .hash(head.hash)
                .alg(ALG.to_owned())
                .key_sha256(public.fingerprint())
                .signature(key.sign(DOMAIN, signed_text(head).as_bytes()));
            txn.append(gesture.draft(checkpoint))
        })
    }
}

/// This is its canonical JSON: the keys are sorted and nothing in it needs escaping.
pub(crate) fn signed_text(head: Head) -> String {
    format!(r#"{{"alg":"{ALG}","hash":"{}","seq":{}}}"#, head.hash, head.seq)
}
