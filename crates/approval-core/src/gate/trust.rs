//! Which records count: all of them in a cooperative log, and in a protected one those that the owner's key signed.

use std::{
    collections::HashSet,
    sync::{Mutex, PoisonError},
};

use approval_log::{Event, Record};

use super::{Gate, Txn};
use crate::{ActorKind, Digest, OwnerKey, PublicKey, Refusal, refusal::refuse};

const MAX_REMEMBERED: usize = 1 << 16;

/// The keys that a gate was given.
#[derive(Default)]
pub(super) struct Keys {
    public: Option<PublicKey>,
    signer: Option<OwnerKey>,
    /// The hashes of records that `public` signed. A hash covers the signature, so each is checked once.
    verified: Mutex<HashSet<Digest>>,
}

impl Keys {
    pub fn new(public: PublicKey, signer: Option<OwnerKey>) -> Self {
        Self { public: Some(public), signer, verified: Mutex::default() }
    }

    pub fn signer(&self) -> Option<&OwnerKey> {
        self.signer.as_ref()
    }

    /// For a record that was verified, or signed here.
    pub fn remember(&self, record: &Record) {
        let mut verified = self.verified.lock().unwrap_or_else(PoisonError::into_inner);
        if verified.len() >= MAX_REMEMBERED {
            verified.clear();
        }
        verified.insert(record.head().hash);
    }
}

pub(super) struct Trust<'a> {
    keys: &'a Keys,
    pub public: Option<PublicKey>,
    /// The number of the first signed attestation. Its signature fixes everything before it.
    since: u64,
}

impl<'a> Trust<'a> {
    /// `attestations` are newest first.
    pub fn establish(keys: &'a Keys, attestations: &[Record]) -> Self {
        let public = keys.public.or_else(|| attestations.iter().find_map(PublicKey::announced_by));
        let mut trust = Self { keys, public, since: 0 };
        trust.since = attestations.iter().rev().find(|record| trust.is_signed(record)).map_or(0, Record::seq);
        trust
    }

    pub fn is_protected(&self) -> bool {
        self.public.is_some()
    }

    pub fn signer(&self) -> Option<&'a OwnerKey> {
        self.keys.signer()
    }

    /// For records that allow something: grants and attestations. Protection voids those that came before it.
    pub fn has_human_authority(&self, record: &Record) -> bool {
        record.actor().kind() == ActorKind::Human && (!self.is_protected() || self.is_signed(record))
    }

    /// For records that report something, such as outcomes. What was history before protection stays history.
    pub fn believes(&self, record: &Record) -> bool {
        !self.expects_signature(record) || self.is_signed(record)
    }

    /// For what a human said that allows nothing, such as a review.
    pub fn believes_human(&self, record: &Record) -> bool {
        record.actor().kind() == ActorKind::Human && self.believes(record)
    }

    pub fn predates_protection(&self, record: &Record) -> bool {
        record.seq() < self.since
    }

    pub fn expects_signature(&self, record: &Record) -> bool {
        self.is_protected() && record.seq() > self.since
    }

    pub fn is_signed(&self, record: &Record) -> bool {
        let Some(public) = self.public else { return false };
        if self.keys.public.is_none() {
            return public.signed(record);
        }
        if self.keys.verified.lock().unwrap_or_else(PoisonError::into_inner).contains(&record.head().hash) {
            return true;
        }
        let signed = public.signed(record);
        signed.then(|| self.keys.remember(record));
        signed
    }
}

impl Txn<'_> {
    /// Refuses if the key that this gate was given signed no attestation, and another key did.
    pub fn refuse_wrong_key(&self) -> Result<(), Refusal> {
        let Some(given) = self.gate.trust.public.filter(|_| self.attestation.is_none()) else { return Ok(()) };
        match self.attestations.iter().find_map(PublicKey::announced_by).filter(|&signer| signer != given) {
            Some(signer) => refuse!(
                PolicyNotAttested,
                "the owner key is wrong for this log: the policy was attested with {signer}, and this gate has {given}; use that key or, if you never had it, treat the log as replaced"
            ),
            None => Ok(()),
        }
    }
}

impl Gate {
    /// For those who would otherwise wait for a grant that they could never believe.
    pub(crate) async fn refuse_wrong_key(&self) -> Result<(), Refusal> {
        if self.trust.public.is_none() {
            return Ok(());
        }
        self.off_thread(|gate| gate.read(|txn| txn.refuse_wrong_key())).await
    }
}

impl PublicKey {
    /// The key that an attestation names and is signed by.
    #[doc(hidden)]
    pub fn announced_by(record: &Record) -> Option<Self> {
        let Event::PolicyUpdated(attested) = record.event() else { return None };
        attested.public_key.as_ref()?.parse().ok().filter(|key: &Self| key.signed(record))
    }
}
