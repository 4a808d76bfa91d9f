//! Setting what a provider says it did beside what the log says.

use std::{collections::HashMap, time::Duration};

use approval_core::{
    Effect, Gate, Refusal, State,
    log::{Event, Record},
};
use serde::Serialize;

const PAGE: usize = 4096;
/// How far apart a start and the provider's time for its effect may be.
const NEAR: Duration = Duration::from_secs(600);

#[derive(Debug, Serialize)]
pub struct Covered {
    #[serde(flatten)]
    pub effect: Effect,
    /// `provider-ref`, `exact` (by class and time) or `none`.
    #[serde(rename = "match")]
    pub matched: &'static str,
    pub evidence: Option<Evidence>,
}

#[derive(Debug, Serialize)]
pub struct Evidence {
    pub seq: u64,
    pub event: &'static str,
    /// Where the action stands.
    pub verdict: State,
}

/// A record accounts for one effect at most, so an approved mail never covers for another sent beside it.
///
/// It does so by the provider's id, or else as a start of that class, at that time, that never learnt an id.
pub fn account_for(gate: &Gate, adapter: &str, effects: Vec<Effect>) -> Result<Vec<Covered>, Refusal> {
    let mut covered: Vec<_> =
        effects.into_iter().map(|effect| Covered { effect, matched: "none", evidence: None }).collect();
    let by_id: HashMap<_, _> = covered.iter().enumerate().map(|(at, found)| (found.effect.id.clone(), at)).collect();
    let times = || covered.iter().map(|found| found.effect.at);
    let Some((earliest, latest)) = times().min().zip(times().max()) else { return Ok(covered) };
    let (mut starts, mut after) = (Vec::new(), 0);
    while let page @ [.., last] = &gate.records(after, PAGE)?[..] {
        after = last.seq();
        for record in page {
            match record.event() {
                Event::Completed(done) => {
                    let reference = done.provider_ref.as_ref().filter(|reference| reference.adapter == adapter);
                    let Some(&at) = reference.and_then(|reference| by_id.get(&reference.id)) else { continue };
                    // Asked of the gate, since a protected one does not believe every outcome.
                    if let Some(action) = action_of(gate, record).filter(|action| action.seq == record.seq()) {
                        covered[at].explain("provider-ref", record, action.state);
                    }
                }
                Event::Started(started) if (earliest - NEAR..=latest + NEAR).contains(&record.ts()) => {
                    starts
                        .extend(started.adapter.as_deref().is_none_or(|name| name == adapter).then(|| record.clone()));
                }
                _ => {}
            }
        }
    }
    let protected_by = gate.standing()?.public_key;
    for start in starts.iter().filter(|start| protected_by.is_none_or(|key| key.signed(start))) {
        let Some(action) =
            action_of(gate, start).filter(|action| action.provider_ref.is_none() && action.state != State::Failed)
        else {
            continue;
        };
        let gap = |found: &Covered| found.effect.at.since(start.ts()).max(start.ts().since(found.effect.at));
        let unexplained =
            covered.iter_mut().filter(|found| found.evidence.is_none() && found.effect.class == action.class.as_str());
        if let Some(nearest) = unexplained.filter(|found| gap(found) <= NEAR).min_by_key(|found| gap(found)) {
            nearest.explain("exact", start, action.state);
        }
    }
    Ok(covered)
}

fn action_of(gate: &Gate, record: &Record) -> Option<approval_core::Action> {
    gate.action(record.action_key()?).ok()
}

impl Covered {
    fn explain(&mut self, matched: &'static str, record: &Record, verdict: State) {
        (self.matched, self.evidence) =
            (matched, Some(Evidence { seq: record.seq(), event: record.kind().as_str(), verdict }));
    }
}
