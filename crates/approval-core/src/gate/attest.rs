//! Putting a policy in force, and saying what is in force.

use std::{collections::HashMap, sync::Arc};

use approval_log::{Head, Record, event};
use serde_json::{Value, json};

use super::{Gate, OwnerGesture, Txn, lapse::DRIFTED};
use crate::{
    ActionKey, Code, Digest, Payload, PublicKey, Refusal, Timestamp,
    policy::{Policy, Verdict},
    refusal::refuse,
};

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

impl Standing {
    /// The policy that decides. Under `outlast_checkout`, that may not be the file's.
    #[doc(hidden)]
    pub fn in_force(self) -> Result<Arc<Policy>, Refusal> {
        self.unattested.map_or_else(|| self.last_attested.map_or(self.policy, Ok), Err)
    }

    /// Whether the file holds the policy that decides.
    #[doc(hidden)]
    pub fn is_file_in_force(&self) -> bool {
        let digest = |policy: Option<&Arc<Policy>>| policy.map(|policy| policy.sha256());
        self.unattested.is_none() && digest(self.policy.as_ref().ok()) == digest(self.last_attested.as_ref())
    }
}

/// An attestation, and what it did to the requests that were waiting.
#[doc(hidden)]
#[derive(Debug, Clone)]
pub struct Attested {
    pub record: Record,
    pub asked_again: Vec<ActionKey>,
    /// The new policy forbids them.
    pub withdrawn: Vec<ActionKey>,
    /// Requests for declared actions, which their requesters must make again.
    pub stale: Vec<ActionKey>,
    /// About rules that have no effect.
    pub warnings: Vec<String>,
}

impl Gate {
    /// Puts the policy in force as it is now. Until a human has done so, and after every edit, the gate allows nothing.
    ///
    /// # Errors
    ///
    /// `policy-invalid` if the policy does not load, fails one of its own examples, or tests a fact that no
    /// [adapter](Self::with_adapters) of that class states.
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
        self.attest_and_report(gesture, shown).map(|attested| attested.record)
    }

    #[doc(hidden)]
    pub fn attest_and_report(&self, gesture: &OwnerGesture, shown: Digest) -> Result<Attested, Refusal> {
        let as_shown = |policy: Arc<Policy>| {
            if policy.sha256() != shown {
                refuse!(PolicyDrift, "the policy changed while it was being shown; look at it again");
            }
            Ok(policy)
        };
        let policy = as_shown(self.read(|txn| txn.require_any_signer().and_then(|()| txn.file.clone()))?)?;
        self.put_in_force(gesture, &policy, |txn, _| as_shown(txn.file.clone()?).map(drop))
    }

    /// Writes `draft` over the policy file and attests it under one hold of the log, so that no verb finds the one
    /// without the other. `attestation_seq` is the attestation that the human compared the draft with.
    #[doc(hidden)]
    pub fn apply(
        &self,
        gesture: &OwnerGesture,
        draft: &Arc<Policy>,
        attestation_seq: Option<u64>,
    ) -> Result<Attested, Refusal> {
        self.read(|txn| txn.require_any_signer())?;
        let mut replaced = None;
        let applied = self.put_in_force(gesture, draft, |txn, earlier| {
            if earlier != attestation_seq {
                refuse!(PolicyDrift, "another policy was attested while this draft was being shown; look at it again");
            }
            replaced = replaced.take().or(txn.file.clone().ok());
            self.policy.replace(draft.text())
        });
        if let (Err(_), Some(before)) = (&applied, replaced)
            && !self.standing().is_ok_and(|now| now.is_file_in_force())
        {
            self.policy.replace(before.text())?;
        }
        applied
    }

    /// `last_step` runs under the store's lock, once nothing else can refuse. It is given the earlier attestation.
    fn put_in_force(
        &self,
        gesture: &OwnerGesture,
        policy: &Arc<Policy>,
        mut last_step: impl FnMut(&Txn, Option<u64>) -> Result<(), Refusal>,
    ) -> Result<Attested, Refusal> {
        let _span = tracing::debug_span!("attest").entered();
        // The gesture is for these bytes, so it covers the programs that they pin.
        let warnings = self.draft(policy)?.confirm_programs().vet()?;
        let waiting = self.pending()?.into_iter().filter(|action| action.is_proposal() && action.has_drifted(policy));
        let examined: HashMap<_, _> = waiting.map(|action| (action.seq, self.examined(policy, action))).collect();
        self.write(|txn| {
            let (earlier, record) = (txn.attestation.as_ref().map(Record::seq), txn.attest(gesture, policy, None)?);
            (txn.attestation, txn.last_attested) = (Some(record.clone()), Some(policy.clone()));
            let mut attested = Attested {
                record,
                asked_again: Vec::new(),
                withdrawn: Vec::new(),
                stale: Vec::new(),
                warnings: warnings.clone(),
            };
            for action in txn.pending()?.into_iter().filter(|action| action.has_drifted(policy)) {
                let (key, deadline) = (action.key.clone(), action.expires_at);
                // Asking again would give a request that is dated in the future today's date.
                if !action.is_proposal() || action.suspended_until.is_some() {
                    attested.stale.push(key);
                    continue;
                }
                let action = examined.get(&action.seq).cloned().unwrap_or_else(|| action.examined(policy, None, None));

                let assessment = policy.assess(&action.case());
                if assessment.verdict == Verdict::Refuse {
                    txn.withdraw_drifted(
                        &action,
                        &format!("the policy now keeps it for humans, since {assessment}"),
                        None,
                    )?;
                    attested.withdrawn.push(key);
                } else {
                    txn.ask_again(
                        policy,
                        &action,
                        DRIFTED,
                        action.asked().and_then(|asked| asked.raised_by.as_deref()),
                        deadline,
                    )?;
                    attested.asked_again.push(key);
                }
            }
            last_step(txn, earlier).map(|()| attested)
        })
    }

    /// What is in force.
    pub fn standing(&self) -> Result<Standing, Refusal> {
        let look = |txn: &Txn| {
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
        };
        match self.read(look)? {
            // A store that reads without its lock can catch `apply` between the file and the record.
            seen if seen.attestation_seq.is_some()
                && seen.unattested.as_ref().is_some_and(|refusal| refusal.code == Code::PolicyNotAttested) =>
            {
                self.write(|txn| look(txn)).or(Ok(seen))
            }
            seen => Ok(seen),
        }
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
        // Before the attestation, so that a crash between the two leaves nobody more authority.
        self.follow_approvers(gesture, policy)?;
        // The text is kept so that a later change can be shown against it.
        let text = Payload::new(&json!({"text": policy.text()}))?;
        self.keep_payload(&text);
        let attested = event::PolicyUpdated::default()
            .policy_path(self.gate.policy.name())
            .sha256(policy.sha256())
            .payload_hash(text.hash())
            .public_key(self.trust.public.map(|key| key.to_string()))
            .approvers(super::request::listed(&policy.approver_names()))
            .set_aside(set_aside);
        self.append_signed(gesture.draft(attested))
    }
}
