use std::{collections::HashMap, sync::Arc, time::Duration};

use approval_log::{Commit, Draft, Event, EventKind, Head, Ledger, Record, Topic};

use super::{Gate, fold::Registrations, trust::Trust};
use crate::{ActionKey, Digest, Payload, Refusal, Remedy, Timestamp, policy::Policy, refusal::refuse};

/// One verb's view of the log, the policy and the time, with the records that it has staged laid over the log.
pub(super) struct Txn<'a> {
    pub gate: &'a Gate,
    pub ledger: &'a dyn Ledger,
    pub trust: Trust<'a>,
    /// The policy file, read once so that the bytes that are hashed are the bytes that are parsed.
    pub file: Result<Arc<Policy>, Refusal>,
    /// The latest attestation that counts.
    pub attestation: Option<Record>,
    /// Every attestation, newest first, whether or not it counts.
    pub attestations: Vec<Record>,
    /// The attested policy, even if the file has changed since. It sets lifetimes, and authorizes nothing.
    pub last_attested: Option<Arc<Policy>>,
    /// That policy, if it stays in force while git has its file away.
    outlasting: Option<Arc<Policy>>,
    /// Actions whose sealing keys open nothing once the staged records are written.
    pub dead_keys: Vec<ActionKey>,
    pub registrations: Registrations,
    commit: Commit,
    staged: HashMap<Topic, Vec<Record>>,
    refusal_is_recorded: bool,
}

impl<'a> Txn<'a> {
    pub fn begin(gate: &'a Gate, ledger: &'a dyn Ledger) -> Result<Self, Refusal> {
        let attestations = ledger.find(&Topic::Kind(EventKind::PolicyUpdated), u64::MAX, usize::MAX)?;
        let trust = Trust::establish(&gate.trust, &attestations);
        let attestation = attestations.iter().find(|record| trust.has_human_authority(record)).cloned();
        let (file, commit) = (gate.policy.load(gate.adviser), Commit::default());
        let mut txn = Self {
            gate,
            ledger,
            trust,
            file,
            attestation,
            attestations,
            last_attested: None,
            outlasting: None,
            dead_keys: Vec::new(),
            registrations: Registrations::default(),
            commit,
            staged: HashMap::new(),
            refusal_is_recorded: false,
        };
        txn.last_attested = txn.attested().ok();
        if txn.last_attested.is_none() {
            txn.last_attested = txn.attestation.as_ref().and_then(|attestation| txn.stored_policy(attestation));
            let outlasts = txn.last_attested.clone().filter(|policy| policy.outlasts_checkout());
            txn.outlasting = outlasts.filter(|_| gate.policy.may_be_checked_out(|| txn.file_was_once_attested()));
        }
        Ok(txn)
    }

    fn file_was_once_attested(&self) -> bool {
        let Ok(file) = &self.file else { return false };
        let names_it =
            |record: &Record| matches!(record.event(), Event::PolicyUpdated(it) if it.sha256 == Some(file.sha256()));
        self.attestations.iter().any(|record| names_it(record) && self.trust.has_human_authority(record))
    }

    /// The policy in force: its file, if a human attested exactly these bytes. Nothing is authorized without it.
    pub fn attested(&self) -> Result<Arc<Policy>, Refusal> {
        if let Some(policy) = self.outlasting.clone().filter(|policy| Some(policy.sha256()) == self.attested_digest()) {
            return Ok(policy);
        }
        let advice = || self.advice(Remedy::Attest);
        match (&self.file, self.attested_digest()) {
            (Ok(policy), Some(digest)) if policy.sha256() == digest => Ok(policy.clone()),
            (Ok(_), Some(_)) => {
                let other = self.other_attested_file().map(|name| format!(", or is not the file that was ({name:?})"));
                refuse!(
                    PolicyNotAttested,
                    "the policy changed after it was attested{}; {}",
                    other.unwrap_or_default(),
                    advice()
                )
            }
            (Ok(_), None) => {
                self.refuse_wrong_key()?;
                let signed = if self.trust.is_protected() { " with the owner's key" } else { "" };
                refuse!(PolicyNotAttested, "no human has attested the policy{signed}; {}", advice())
            }
            (Err(unloadable), _) => refuse!(PolicyNotAttested, "{unloadable}"),
        }
    }

    fn other_attested_file(&self) -> Option<&str> {
        let Event::PolicyUpdated(attested) = self.attestation.as_ref()?.event() else { return None };
        attested.policy_path.as_deref().filter(|path| !path.ends_with(&self.gate.policy.name()))
    }

    fn attested_digest(&self) -> Option<Digest> {
        let Event::PolicyUpdated(attested) = self.attestation.as_ref()?.event() else { return None };
        attested.sha256
    }

    pub fn stored_policy(&self, attestation: &Record) -> Option<Arc<Policy>> {
        let Event::PolicyUpdated(attested) = attestation.event() else { return None };
        let stored = self.payload(attested.payload_hash?).ok()??;
        let policy = Policy::parse(stored.value()["text"].as_str()?.as_bytes()).ok()?;
        (Some(policy.sha256()) == attested.sha256).then(|| Arc::new(policy))
    }

    pub fn advice(&self, remedy: Remedy) -> String {
        (self.gate.adviser)(remedy)
    }

    pub fn now(&self) -> Timestamp {
        self.ledger.now()
    }

    pub fn skew_tolerance(&self) -> Duration {
        self.last_attested.as_deref().map(Policy::skew_tolerance).unwrap_or_default()
    }

    pub fn head(&self) -> Option<Head> {
        self.commit.records.last().map(Record::head).or(self.ledger.head())
    }

    /// Every record of `topic`, oldest first.
    pub fn all(&self, topic: &Topic) -> Result<Vec<Record>, Refusal> {
        let mut records = self.ledger.find(topic, u64::MAX, usize::MAX)?;
        records.reverse();
        records.extend(self.staged.get(topic).into_iter().flatten().cloned());
        Ok(records)
    }

    /// Shows `visit` the stored records of `topic`, newest first, for as long as it returns true.
    pub fn walk_back(&self, topic: &Topic, mut visit: impl FnMut(&Record) -> bool) -> Result<(), Refusal> {
        const PAGE: usize = 64;
        let mut before = u64::MAX;
        loop {
            let page = self.ledger.find(topic, before, PAGE)?;
            match (page.iter().all(&mut visit), page.last()) {
                (true, Some(oldest)) if page.len() == PAGE => before = oldest.seq(),
                _ => return Ok(()),
            }
        }
    }

    pub fn payload(&self, hash: Digest) -> Result<Option<Payload>, Refusal> {
        self.ledger.payload(&hash)?.map(|bytes| Payload::parse(&bytes)).transpose()
    }

    pub fn keep_payload(&mut self, payload: &Payload) {
        self.keep_bytes(payload.canonical().to_vec());
    }

    pub fn keep_bytes(&mut self, json: Vec<u8>) {
        self.commit.payloads.push(json);
    }

    pub fn delete_payload(&mut self, hash: Digest) {
        self.commit.pruned.push(hash);
    }

    pub fn append(&mut self, draft: Draft) -> Result<Record, Refusal> {
        let record = draft.chain(self.head(), self.now())?;
        Ok(self.stage(record))
    }

    /// Appends a record that is signed if this gate holds the owner's key.
    pub fn append_signed(&mut self, draft: Draft) -> Result<Record, Refusal> {
        let Some(key) = self.trust.signer() else { return self.append(draft) };
        let record = draft.chain_signed(self.head(), self.now(), |bytes| key.sign_record(bytes))?;
        self.gate.trust.remember(&record);
        Ok(self.stage(record))
    }

    /// The `authenticated` member of a record. It counts only with a signature, and only a protected log needs it.
    pub fn authenticated(&self, is_authenticated: bool) -> Option<bool> {
        (is_authenticated && self.trust.signer().is_some()).then_some(true)
    }

    /// Signs only what vouches for its requester.
    pub fn append_proposed(&mut self, draft: Draft, is_authenticated: bool) -> Result<Record, Refusal> {
        if is_authenticated { self.append_signed(draft) } else { self.append(draft) }
    }

    fn stage(&mut self, record: Record) -> Record {
        record.topics().into_iter().for_each(|topic| self.staged.entry(topic).or_default().push(record.clone()));
        self.commit.records.push(record.clone());
        record
    }

    /// Drops what was staged, and keeps what is appended from here on although the verb is about to refuse.
    pub fn record_refusal(&mut self) {
        self.commit = Commit::default();
        self.staged.clear();
        self.dead_keys.clear();
        self.keep_despite_refusal();
    }

    pub fn keep_despite_refusal(&mut self) {
        self.refusal_is_recorded = true;
    }

    pub fn finish(self, succeeded: bool) -> Commit {
        if !succeeded && !self.refusal_is_recorded {
            return Commit::default();
        }
        // Under the lock, since a new request for the same action may keep a new key the moment it is released.
        self.dead_keys.iter().for_each(|key| self.gate.keyring.forget(key));
        self.commit
    }
}
