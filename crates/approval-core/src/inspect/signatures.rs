use approval_log::{Event, EventKind, Record};
use serde::Serialize;

use crate::{ActionKey, Code, PublicKey, Refusal};

const MAX_LISTED: usize = 100;

/// Finds the records of a protected log that claim a human's authority without the owner's signature, and those whose
/// signature is not the owner's.
#[derive(Debug, Clone)]
pub struct Signatures {
    key: Option<PublicKey>,
    since: Option<u64>,
    unsigned: Vec<Unsigned>,
    count: u64,
    valid: u64,
    last_was_signed: bool,
}

/// A record that lacks the valid signature that it should have.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Unsigned {
    /// Its number.
    pub seq: u64,
    /// Its type, such as `approval.granted`.
    pub event: &'static str,
    /// Its action.
    pub action_key: Option<ActionKey>,
}

impl Signatures {
    /// Checks against `key`. Without one it takes the first key that an attestation names and is signed by, which
    /// somebody who rewrites the whole log can choose.
    pub fn new(key: Option<PublicKey>) -> Self {
        Self { key, since: None, unsigned: Vec::new(), count: 0, valid: 0, last_was_signed: false }
    }

    /// Looks at the next record.
    pub fn see(&mut self, record: &Record) {
        self.key = self.key.or_else(|| PublicKey::announced_by(record));
        // Most records have none, and looking for one parses the line again.
        let has_signature = record.line().contains("\"signature\":") && record.kind() != EventKind::Checkpoint;
        self.last_was_signed = has_signature && self.key.is_some_and(|key| key.signed(record));
        self.valid += u64::from(self.last_was_signed);
        if self.since.is_none() {
            self.since = (record.kind() == EventKind::PolicyUpdated && self.last_was_signed).then(|| record.seq());
        } else if !self.last_was_signed
            && (claims_human_authority(record) || has_signature && record.signature().is_some())
        {
            self.count += 1;
            if self.unsigned.len() < MAX_LISTED {
                let (seq, event, action_key) = (record.seq(), record.kind().as_str(), record.action_key().cloned());
                self.unsigned.push(Unsigned { seq, event, action_key });
            }
        }
    }

    /// The number of the first signed attestation. What came before it needs no signature.
    pub fn protected_since(&self) -> Option<u64> {
        self.since
    }

    /// The first 100 unsigned records.
    pub fn unsigned(&self) -> &[Unsigned] {
        &self.unsigned
    }

    /// How many there are in all.
    pub fn unsigned_count(&self) -> u64 {
        self.count
    }

    /// What is wrong with the records seen so far, if anything.
    pub fn refusal(&self) -> Option<Refusal> {
        if self.key.is_some() && self.since.is_none() {
            let message = "no attestation in this log is signed by the owner's key; check that the key is the right one, \
                           and then put the real log back, or review the policy and attest it";
            return Some(Refusal::new(Code::ProtectionMissing, message));
        }
        let Unsigned { seq, event, .. } = self.unsigned.first()?;
        let more = if self.count > 1 { format!(", as do {} more", self.count - 1) } else { String::new() };
        let message = format!(
            "record {seq} ({event}) lacks the owner's signature{more}; it allows nothing, but find out who wrote it"
        );
        Some(Refusal::new(Code::SignatureInvalid, message))
    }

    /// How many signatures held.
    #[doc(hidden)]
    pub fn valid_count(&self) -> u64 {
        self.valid
    }

    /// The key that they were checked against.
    #[doc(hidden)]
    pub fn key(&self) -> Option<PublicKey> {
        self.key
    }

    pub(super) fn last_was_signed(&self) -> bool {
        self.last_was_signed
    }
}

fn claims_human_authority(record: &Record) -> bool {
    use EventKind::*;
    match record.event() {
        Event::Completed(done) => done.attested_by_human == Some(true),
        Event::Failed(failed) => failed.attested_by_human == Some(true),
        Event::RouteAccepted(remark) => remark.roster_change.is_some(),
        other => {
            matches!(other.kind(), PolicyUpdated | Granted | Endorsed | Rejected | Revoked | Reconciled | Reviewed)
        }
    }
}
