//! Putting a policy in force, and saying what is in force.

use std::sync::Arc;

use approval_log::{Head, Record, event};
use serde_json::{Value, json};

use super::{Gate, OwnerGesture, Txn};
use crate::{Digest, Payload, PublicKey, Refusal, Timestamp, policy::Policy, refusal::refuse};

/// The gate's footing at one moment.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Standing {
    /// The store's time.
    pub now: Timestamp,
    /// The last record.
    pub head: Option<Head>,
    /// The key that records of authority must be signed with, if the log is protected.
    pub public_key: Option<PublicKey>,
    /// The policy as it is now, or why it does not load.
    pub policy: Result<Arc<Policy>, Refusal>,
    /// Why that policy authorizes nothing, unless it is attested.
    pub unattested: Option<Refusal>,
    /// The policy that was last attested, if its text is still at hand.
    pub last_attested: Option<Arc<Policy>>,
    /// The number of the latest attestation that counts.
    pub attestation_seq: Option<u64>,
    /// The numbers of attestations that lack the signature that they need.
    pub inert_attestations: Vec<u64>,
}

impl Gate {
    /// Puts the policy in force as it is now. Until a human has done so, and after every edit, the gate allows nothing.
    ///
    /// # Errors
    ///
    /// `policy-invalid` if the policy does not load.
    ///
    #[doc = include_str!("example.md")]
    /// let gate = Gate::in_memory("~~~yaml approval-policy\nversion: '0.1'\n~~~");
    /// assert!(gate.standing()?.unattested.is_some());
    /// gate.attest(&owner)?;
    /// assert!(gate.standing()?.unattested.is_none());
    /// # Ok(()) }
    /// ```
    pub fn attest(&self, gesture: &OwnerGesture) -> Result<Record, Refusal> {
        self.attest_shown(gesture, self.policy.load(self.adviser)?.sha256())
    }

    /// Like [`attest`](Self::attest), and refuses any bytes but those whose hash is `shown`.
    pub fn attest_shown(&self, gesture: &OwnerGesture, shown: Digest) -> Result<Record, Refusal> {
        self.write(|txn| {
            txn.require_signer()?;
            let policy = txn.file.clone()?;
            if policy.sha256() != shown {
                refuse!(PolicyDrift, "the policy changed while it was being shown; look at it again");
            }
            txn.attest(gesture, &policy, None)
        })
    }

    /// What is in force.
    pub fn standing(&self) -> Result<Standing, Refusal> {
        self.read(|txn| {
            Ok(Standing {
                now: txn.now(),
                head: txn.head(),
                public_key: txn.trust.public,
                policy: txn.file.clone(),
                unattested: txn.attested().err(),
                last_attested: txn.last_attested.clone(),
                attestation_seq: txn.attestation.as_ref().map(Record::seq),
                inert_attestations: txn
                    .attestations
                    .iter()
                    .rev()
                    .filter(|record| !txn.trust.believes(record))
                    .map(Record::seq)
                    .collect(),
            })
        })
    }
}

impl Txn<'_> {
    pub fn attest(
        &mut self,
        gesture: &OwnerGesture,
        policy: &Policy,
        set_aside: Option<Value>,
    ) -> Result<Record, Refusal> {
        // First, so that what has lapsed stays lapsed under a policy with a longer lifetime.
        self.record_lapses()?;
        // The text is kept so that a later change can be shown against it.
        let text = Payload::new(&json!({"text": policy.text()}))?;
        self.keep_payload(&text);
        let attested = event::PolicyUpdated::default()
            .policy_path(self.gate.policy.name())
            .sha256(policy.sha256())
            .payload_hash(text.hash())
            .public_key(self.trust.public.map(|key| key.to_string()))
            .set_aside(set_aside);
        self.append_signed(gesture.draft(attested))
    }
}
