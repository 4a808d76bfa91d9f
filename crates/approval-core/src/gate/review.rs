//! A human's look at a sampled action, after the fact.

use std::collections::HashSet;

use approval_log::{Event, EventKind, Record, Topic, event};

use super::{Action, Gate, OwnerGesture, Txn, decide::check_listed, sample::subject};
use crate::{ActionKey, Digest, Refusal, Remedy, refusal::refuse, trace::action_span};

/// A supervised action that was drawn for review.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Sample {
    /// Its `audit.sampled` record.
    pub record: Record,
    /// The action, as it now stands.
    pub action: Action,
}

/// What a reviewer thinks of a sampled action. There is no default.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ReviewVerdict {
    /// They would have granted it.
    Ok,
    /// It should not have happened.
    Denied,
}

impl Gate {
    /// The samples that nobody has reviewed, oldest first.
    pub fn samples(&self) -> Result<Vec<Sample>, Refusal> {
        self.read(|txn| {
            let (reviews, mut listed, mut open) = (txn.reviews()?, HashSet::new(), Vec::new());
            for record in txn.all(&Topic::Kind(EventKind::Sampled))? {
                let Some(start) = subject(&record).filter(|_| !reviews.cover(&record)) else { continue };
                // By the start itself, since anybody can write a sample whose key names a more innocent action.
                let found = txn.ledger.range(start.0.saturating_sub(1), 1)?.pop();
                if let Some(found) = found.filter(|found| (found.seq(), found.head().hash) == start)
                    && listed.insert(start)
                {
                    open.extend(txn.started_by(&found)?.map(|action| Sample { record, action }));
                }
            }
            Ok(open)
        })
    }

    /// Records a verdict on the sampled action `key`, once. The approvers of its class apply.
    pub fn review(
        &self,
        gesture: &OwnerGesture,
        key: &ActionKey,
        verdict: ReviewVerdict,
        note: Option<&str>,
    ) -> Result<Record, Refusal> {
        let _span = action_span!("review", key).entered();
        self.write(|txn| {
            txn.require_decider(gesture)?;
            let (policy, action) = (txn.attested()?, txn.action(key)?);
            let start = action.start.as_ref().map(|start| (start.seq(), start.head().hash));
            let mut samples = txn.all(&Topic::Kind(EventKind::Sampled))?;
            samples.retain(|record| start.is_some() && subject(record) == start);
            let Some(sample) = samples.first() else {
                refuse!(NotSampled, "{key} was not drawn for review; {}", txn.advice(Remedy::ListSamples));
            };
            let reviews = txn.reviews()?;
            if samples.iter().all(|sample| reviews.cover(sample)) {
                refuse!(AlreadyReviewed, "{key} is already reviewed; {}", txn.advice(Remedy::Show(key)));
            }
            check_listed(&policy, &action, gesture.human(), gesture.channel())?;
            let reviewed = event::Reviewed::default()
                .subject_seq(sample.seq())
                .subject_event(sample.kind().to_string())
                .sampled_subject_hash(start.map(|(_, hash)| hash))
                .reviewed(true)
                .verdict(format!("{verdict:?}").to_lowercase())
                .note(note.filter(|note| !note.trim().is_empty()).map(str::to_owned));
            txn.append_signed(action.about(gesture.draft(reviewed)))
        })
    }
}

/// What the reviews that count are about. Older ones name only the sample, and not its start.
#[derive(Default)]
struct Reviews {
    samples: HashSet<u64>,
    starts: HashSet<Digest>,
}

impl Reviews {
    fn cover(&self, sample: &Record) -> bool {
        self.samples.contains(&sample.seq()) || subject(sample).is_some_and(|(_, hash)| self.starts.contains(&hash))
    }
}

impl Txn<'_> {
    fn reviews(&self) -> Result<Reviews, Refusal> {
        let mut reviews = Reviews::default();
        self.walk_back(&Topic::Kind(EventKind::Reviewed), |record| {
            if let Event::Reviewed(reviewed) = record.event()
                && self.trust.believes_human(record)
            {
                // A review written before protection must not answer a sample that was yet to come.
                reviews.samples.extend(reviewed.subject_seq.filter(|&seq| seq < record.seq()));
                reviews.starts.extend(reviewed.sampled_subject_hash);
            }
            true
        })?;
        Ok(reviews)
    }
}
