//! Untrusted text in a protected workspace. The text is a payload and a remark names it, so every replica knows of it,
//! and deleting it leaves a text that cannot be checked, which sends everything to a human.
//!
//! A report needs no signature, since it can only add a finding. Ending reports does.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use approval_log::{Clock, Draft, Event, Head, StoreError, SystemClock, Topic, event};
use serde_json::json;

use super::{Gate, OwnerGesture, Txn};
use crate::{
    Actor, Code, Digest, Payload, Refusal, Timestamp,
    exposure::{Exposure, Exposures, Finding, Origin, Surface, findings},
};

/// A text that is reported again sooner adds no record, and each record counts for this much longer instead.
const RENEW_AFTER: Duration = Duration::from_secs(3600);

/// What a gate has read of the reports, so that a scan reads only what is new.
#[derive(Default)]
pub(super) struct Cache(Mutex<Reports>);

#[derive(Default)]
struct Reports {
    /// The last remark that was read.
    newest: Option<Head>,
    /// Those that no remark has ended, oldest first.
    open: Vec<Report>,
    /// Each with its size.
    texts: HashMap<Digest, (Arc<Exposure>, usize)>,
}

#[derive(Clone, Copy)]
struct Report {
    seq: u64,
    at: Timestamp,
    hash: Digest,
}

impl Report {
    /// Either way, so that one which is dated far ahead does not count for ever.
    fn age(&self, now: Timestamp) -> Duration {
        now.since(self.at).max(self.at.since(now))
    }

    fn counts(&self, now: Timestamp) -> bool {
        self.age(now) < Exposures::MAX_AGE + RENEW_AFTER
    }
}

impl Gate {
    /// Notes text that an agent read: in the log's store if that is protected, and else in the gate's last source.
    #[doc(hidden)]
    pub fn expose(&self, origin: &Origin, text: &str) -> Result<(), Refusal> {
        if !self.read(|txn| Ok(txn.trust.is_protected()))? {
            return self.exposures.last().map_or(Ok(()), |exposures| exposures.add(origin, text, SystemClock.now()));
        }
        let exposure = Exposure::new(origin, text);
        let entry = exposure.text.is_some().then(|| json!(exposure).to_string().into_bytes());
        let fits = self.write(|txn| txn.report(&exposure.origin, entry.as_deref()))?;
        if fits { Ok(()) } else { Err(Exposure::no_room(&exposure.origin)) }
    }

    /// Deletes the texts in the store that no longer count, and returns how many.
    #[doc(hidden)]
    pub fn forget_old_exposures(&self) -> Result<usize, Refusal> {
        self.write(|txn| txn.end_old_reports(None))
    }

    /// Deletes every text in the store, and returns how many.
    #[doc(hidden)]
    pub fn clear_exposures(&self, gesture: &OwnerGesture) -> Result<usize, Refusal> {
        self.write(|txn| {
            txn.require_signer()?;
            let all = txn.reports()?.open.clone();
            txn.end_reports(&all, &HashSet::new(), |remark| gesture.draft(remark))
        })
    }
}

impl<'a> Txn<'a> {
    pub fn findings_on_record(&self, payload: &Payload) -> Result<Vec<Finding>, Refusal> {
        if !self.trust.is_protected() {
            return Ok(Vec::new());
        }
        let mut reports = self.reports()?;
        let is_whole = self.load_texts(&mut reports)?;
        let mut seen = HashSet::new();
        let hashes = reports.open.iter().map(|report| report.hash).filter(|&hash| seen.insert(hash));
        let mut texts: Vec<_> = hashes.filter_map(|hash| Some(reports.texts.get(&hash)?.0.clone())).collect();
        drop(reports);
        let lost = || Exposure::unchecked(&Origin::new(Surface::Document, "that was reported and is no longer stored"));
        texts.extend((!is_whole).then(|| Arc::new(lost())));
        Ok(findings(payload.value(), &texts))
    }

    /// Keeps the entry, or else the note that it did not fit, and says whether it did.
    fn report(&mut self, origin: &Origin, entry: Option<&[u8]>) -> Result<bool, Refusal> {
        let mut reports = self.reports()?;
        self.load_texts(&mut reports)?;
        let has_room = |entry: &&[u8]| reports.texts.contains_key(&Digest::of(entry)) || reports.has_room(entry.len());
        let kept = entry.filter(has_room);
        let bytes = kept.map_or_else(|| json!(Exposure::unchecked(origin)).to_string().into_bytes(), <[u8]>::to_vec);
        let hash = Digest::of(&bytes);
        let says_the_same = |report: &Report| match kept {
            Some(_) => report.hash == hash,
            None => reports.texts.get(&report.hash).is_some_and(|(exposure, _)| exposure.text.is_none()),
        };
        let is_recent = reports.open.iter().any(|report| report.age(self.now()) < RENEW_AFTER && says_the_same(report));
        drop(reports);
        self.end_old_reports(Some(hash))?;
        if !is_recent {
            self.append_remark(Draft::new(Actor::system("gate"), event::RouteAccepted::default().exposure_hash(hash)))?;
        }
        if !is_recent || (kept.is_some() && self.stored_text(hash)?.is_none()) {
            self.keep_bytes(bytes);
        }
        Ok(kept.is_some())
    }

    fn end_old_reports(&mut self, renewed: Option<Digest>) -> Result<usize, Refusal> {
        let reports = self.reports()?;
        let old: Vec<_> = reports.open.iter().take_while(|report| !report.counts(self.now())).copied().collect();
        let needed = reports.open.iter().skip(old.len()).map(|report| report.hash).chain(renewed).collect();
        drop(reports);
        self.end_reports(&old, &needed, |remark| Draft::new(Actor::system("gate"), remark))
    }

    /// `oldest` are the first of the open reports.
    fn end_reports(
        &mut self,
        oldest: &[Report],
        needed: &HashSet<Digest>,
        draft: impl FnOnce(event::RouteAccepted) -> Draft,
    ) -> Result<usize, Refusal> {
        let Some(last) = oldest.last() else { return Ok(0) };
        self.append_remark(draft(event::RouteAccepted::default().exposures_ended_seq(last.seq)))?;
        let (hashes, mut deleted): (HashSet<_>, _) = (oldest.iter().map(|report| report.hash).collect(), 0);
        for &hash in hashes.difference(needed) {
            // A report that was written by hand may name any other payload.
            if self.stored_text(hash)?.is_some() {
                self.delete_payload(hash);
                deleted += 1;
            }
        }
        Ok(deleted)
    }

    fn append_remark(&mut self, draft: Draft) -> Result<(), Refusal> {
        let task = "exposures".parse().map_err(|error| Refusal::new(Code::Internal, format!("{error}")))?;
        self.append_signed(draft.task(task)).map(drop)
    }

    /// The cache, brought up to the stored log.
    fn reports(&self) -> Result<MutexGuard<'a, Reports>, Refusal> {
        let gate: &'a Gate = self.gate;
        let mut reports = gate.reports.0.lock().unwrap_or_else(PoisonError::into_inner);
        let newest = self.ledger.find(&Topic::Exposures, u64::MAX, 1)?.first().map(|record| record.head());
        if newest == reports.newest {
            return Ok(reports);
        }
        let (mut new, mut ended, mut is_continued) = (Vec::new(), 0, false);
        self.walk_back(&Topic::Exposures, |record| {
            is_continued = Some(record.head()) == reports.newest;
            let goes_on = !is_continued && record.seq() > ended;
            if goes_on && let Event::RouteAccepted(remark) = record.event() {
                new.extend(remark.exposure_hash.map(|hash| Report { seq: record.seq(), at: record.ts(), hash }));
                // A gate without the key ends old reports too, and the one that executes scans again.
                let is_believed = |_: &u64| self.trust.signer().is_none() || self.trust.is_signed(record);
                ended = ended.max(remark.exposures_ended_seq.filter(is_believed).unwrap_or(0));
            }
            goes_on
        })?;
        // What was last read may have been staged and never written.
        reports.open.retain(|report| is_continued && report.seq > ended);
        reports.open.extend(new.into_iter().rev());
        reports.newest = newest;
        Ok(reports)
    }

    /// Holds the texts that count and no others, and says whether it has them all.
    fn load_texts(&self, reports: &mut Reports) -> Result<bool, Refusal> {
        let counting = reports.open.iter().filter(|report| report.counts(self.now()));
        let hashes: HashSet<_> = counting.map(|report| report.hash).collect();
        reports.texts.retain(|hash, _| hashes.contains(hash));
        for &hash in &hashes {
            if !reports.texts.contains_key(&hash)
                && let Some((exposure, bytes)) = self.stored_text(hash)?
            {
                // Reports that were written by hand keep no limit.
                if exposure.text.is_some() && !reports.has_room(bytes) {
                    break;
                }
                reports.texts.insert(hash, (Arc::new(exposure), bytes));
            }
        }
        Ok(reports.texts.len() == hashes.len())
    }

    fn stored_text(&self, hash: Digest) -> Result<Option<(Exposure, usize)>, Refusal> {
        match self.ledger.payload(&hash) {
            Err(StoreError::PayloadChanged(_)) => Ok(None),
            stored => Ok(stored?.and_then(|bytes| Some((serde_json::from_slice(&bytes).ok()?, bytes.len())))),
        }
    }
}

impl Reports {
    fn has_room(&self, bytes: usize) -> bool {
        let sizes = || self.texts.values().filter(|(exposure, _)| exposure.text.is_some()).map(|&(_, size)| size);
        sizes().count() < Exposures::MAX_TEXTS && sizes().fold(bytes, usize::saturating_add) <= Exposures::MAX_BYTES
    }
}
