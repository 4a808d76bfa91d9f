//! Drawing supervised actions for review after they have started.

use std::{
    collections::{BTreeMap, HashSet},
    fmt,
    sync::{Arc, PoisonError},
};

use approval_log::{Draft, Event, EventKind, Head, Record, Topic, event};

use super::{
    Action, Gate, Txn,
    assess::drawn,
    lookup::{PAGE, let_others_in},
};
use crate::{
    Actor, Class, Digest, Refusal, Secret,
    policy::{Case, Matches, Policy},
};

/// Whether supervised actions are drawn for review. It prints as a reason and its remedy.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Sampling {
    /// They are.
    On,
    /// No attested policy is at hand.
    NoPolicy,
    /// The policy supervises no class, so nothing is missed.
    NothingSupervised,
    /// No supervised class has a rate above zero.
    NoRate,
    /// The policy names no secret.
    NoSecretName,
    /// The secret with this name is missing or empty in this process.
    SecretUnset(String),
}

impl fmt::Display for Sampling {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::On => f.write_str("supervised actions are drawn for review"),
            Self::NoPolicy => f.write_str("no policy is attested; attest one"),
            Self::NothingSupervised => f.write_str("the policy supervises no class"),
            Self::NoRate => f.write_str("the policy draws none; set audit.supervised_sample_rate, such as 0.1"),
            Self::NoSecretName => f.write_str("the policy names no secret; set audit.sampling_secret_env"),
            Self::SecretUnset(name) => write!(f, "{name} is not set; set it to a secret that no agent knows"),
        }
    }
}

/// The last record that was drawn from, and the number of the last that a file says so of.
#[derive(Default)]
pub(super) struct Progress {
    drawn: Option<Head>,
    saved: u64,
}

/// A start that the draw selected.
struct Selected {
    start: Record,
    sampled: Draft,
}

impl Gate {
    /// Whether this gate draws supervised actions for review, and if not, why.
    pub fn sampling(&self) -> Result<Sampling, Refusal> {
        self.read(|txn| {
            let Some(policy) = &txn.last_attested else { return Ok(Sampling::NoPolicy) };
            // One class for each pattern, and two that only a lone wildcard or the default covers.
            let patterns = policy.class_limits().map(|(pattern, _)| pattern.as_str()).chain(["*", "*.*"]);
            let classes = patterns.filter_map(|pattern| pattern.replace('*', "-").parse::<Class>().ok());
            let rules = classes.map(|class| policy.resolve(&class, None));
            let rates: Vec<_> = rules
                .filter(|rule| rule.autonomy.mode().is_some())
                .map(|rule| rule.retro_rate)
                .chain(policy.rule_sample_rates())
                .collect();
            Ok(match policy.sampling_secret_env() {
                _ if rates.is_empty() => Sampling::NothingSupervised,
                _ if !rates.iter().flatten().any(|&rate| rate > 0.0) => Sampling::NoRate,
                None => Sampling::NoSecretName,
                Some(name) if txn.sampling_secret(policy).is_none() => Sampling::SecretUnset(name.into()),
                Some(_) => Sampling::On,
            })
        })
    }

    /// Draws the starts after record `after`, for processes that lacked the secret, and returns the next `after`.
    ///
    /// Each start is drawn at the rate of the policy that was in force then, and none is sampled twice, so 0 is always
    /// safe. Without the secret it does nothing and returns `after`.
    pub fn sample(&self, after: u64) -> Result<u64, Refusal> {
        let (mut cursor, mut selected, mut policies) = (after, Vec::new(), BTreeMap::new());
        loop {
            let (last, found) = self.read(|txn| txn.draw_page(cursor, &mut policies))?;
            selected.extend(found);
            let is_at_head = last - cursor < PAGE as u64;
            cursor = last;
            if is_at_head {
                break;
            }
            let_others_in();
        }
        if let Some(oldest) = selected.first() {
            self.write(|txn| {
                let sampled = txn.sampled_since(oldest.start.seq())?;
                let new = selected.iter().filter(|one| !sampled.contains(&(one.start.seq(), one.start.head().hash)));
                new.into_iter().try_for_each(|one| txn.append(one.sampled.clone()).map(drop))
            })?;
        }
        Ok(cursor)
    }

    /// [`sample`](Self::sample), from where this gate or an earlier one with the owner's key left off.
    #[doc(hidden)]
    pub fn sample_what_is_new(&self) -> Result<(), Refusal> {
        let (mut progress, file) =
            (self.sampled.lock().unwrap_or_else(PoisonError::into_inner), self.sealed_cache_file("sampled"));
        if progress.drawn.is_none()
            && let Some((head, _)) = file.as_ref().and_then(|file| file.read())
        {
            *progress = Progress { drawn: Some(head), saved: head.seq };
        }
        let after = match progress.drawn {
            Some(head) if self.read(|txn| txn.holds(head))? => head.seq,
            _ => 0,
        };
        let last = self.sample(after)?;
        if last > after {
            progress.drawn = self.records(last - 1, 1)?.pop().map(|record| record.head());
        }
        if let Some((file, head)) = file.zip(progress.drawn).filter(|_| last.abs_diff(progress.saved) >= PAGE as u64) {
            file.write(head, |_| {});
            progress.saved = last;
        }
        Ok(())
    }
}

impl Txn<'_> {
    /// For a start that this verb staged, and that no human granted.
    pub fn sample_if_drawn(&mut self, policy: &Policy, action: &Action, start: &Record) -> Result<(), Refusal> {
        let sampled = self.sampling_secret(policy).and_then(|secret| draw(&secret, policy, start, true));
        sampled.map_or(Ok(()), |sampled| self.append(action.about(sampled)).map(drop))
    }

    /// `policies` are those attested so far, by the number of their attestation.
    fn draw_page(
        &self,
        after: u64,
        policies: &mut BTreeMap<u64, Arc<Policy>>,
    ) -> Result<(u64, Vec<Selected>), Refusal> {
        let current = self.last_attested.as_ref();
        let Some((current, secret)) = current.and_then(|policy| Some((policy, self.sampling_secret(policy)?))) else {
            return Ok((after, Vec::new()));
        };
        let page = self.ledger.range(after, PAGE)?;
        let attestations: Vec<_> =
            self.attestations.iter().filter(|record| self.trust.believes_human(record)).collect();
        let mut selected = Vec::new();
        for start in page.iter().filter(|record| record.kind() == EventKind::Started) {
            // Not the policy that the start names, since its writer chose that. A text that is gone excuses nothing.
            let then = attestations.iter().find(|attestation| attestation.seq() < start.seq()).map(|attestation| {
                let stored = || self.stored_policy(attestation).unwrap_or_else(|| current.clone());
                policies.entry(attestation.seq()).or_insert_with(stored).clone()
            });
            let Some(sampled) = draw(&secret, then.as_ref().unwrap_or(current), start, self.trust.believes(start))
            else {
                continue;
            };
            let action = self.started_by(start)?.filter(|action| !self.was_granted(action));
            let is_sample = |record: &Record| subject(record) == Some((start.seq(), start.head().hash));
            let unsampled = action.filter(|action| !action.records.iter().any(is_sample));
            selected.extend(unsampled.map(|action| Selected { start: start.clone(), sampled: action.about(sampled) }));
        }
        Ok((page.last().map_or(after, Record::seq), selected))
    }

    /// The action whose one start is this record.
    pub fn started_by(&self, start: &Record) -> Result<Option<Action>, Refusal> {
        let action = start.action_key().map(|key| self.sound_action(key)).transpose()?.flatten();
        Ok(action.filter(|action| action.start.as_ref().is_some_and(|first| first.seq() == start.seq())))
    }

    /// Protection voids an earlier grant, but a human did see what it started.
    fn was_granted(&self, action: &Action) -> bool {
        let is_history = action.start.as_ref().is_some_and(|start| self.trust.predates_protection(start));
        action.grant.is_some() || (is_history && action.asked().is_some())
    }

    fn sampled_since(&self, seq: u64) -> Result<HashSet<(u64, Digest)>, Refusal> {
        let mut subjects = HashSet::new();
        self.walk_back(&Topic::Kind(EventKind::Sampled), |record| {
            subjects.extend(subject(record));
            record.seq() > seq
        })?;
        Ok(subjects)
    }
}

fn draw(secret: &Secret, policy: &Policy, start: &Record, is_believed: bool) -> Option<Draft> {
    let Event::Started(started) = start.event() else { return None };
    let class = started.class.as_ref()?;
    let named = Matches { rules: started.rule.clone().into_iter().collect(), undecided: Vec::new() };
    let (by_rule, by_class) = (policy.assess(&Case::new(class, None, &named)).rule, policy.resolve(class, None));
    // Naming a rule must not spare a start that anybody could have written.
    let rule = if is_believed || by_rule.retro_rate > by_class.retro_rate { by_rule } else { by_class };
    let rate = rule.retro_rate.filter(|&rate| drawn(secret, start.head().hash, rate))?;
    let sampled = event::Sampled::default()
        .subject_seq(start.seq())
        .subject_hash(start.head().hash)
        .subject_event(start.kind().to_string())
        .subject_ts(start.ts())
        .class(class.clone())
        .reason("supervised-sample".to_owned())
        .selection("hmac-sha256/event-hash".to_owned())
        .rate(rate)
        .autonomy(rule.autonomy.as_str().to_owned());
    Some(Draft::new(Actor::system("audit"), sampled))
}

/// The number and hash of the start that a sample names.
pub(super) fn subject(record: &Record) -> Option<(u64, Digest)> {
    let Event::Sampled(sampled) = record.event() else { return None };
    sampled.subject_seq.zip(sampled.subject_hash)
}
