//! Budget use that is dated in the future, because the clock was ahead when it was recorded.

use std::collections::BTreeMap;

use approval_log::{Event, Record, Usage};
use serde::Deserialize;
use serde_json::json;

use super::{
    Gate, OwnerGesture, Txn,
    limits::{DAY, deduct},
};
use crate::{Class, Money, Refusal};

/// An attestation's `set_aside`: the cost and the number of actions, by class.
type SetAside = BTreeMap<Class, (Money, u64)>;

impl Gate {
    /// The use that counts against daily budgets although it is dated later than the clock.
    #[doc(hidden)]
    pub fn future_use(&self) -> Result<Vec<Usage>, Refusal> {
        self.read(|txn| {
            let mut usage = txn.without_set_aside(txn.future_usage()?)?;
            usage.retain(|used| used.actions > 0);
            Ok(usage)
        })
    }

    /// Takes a human's word that the clock is right now, so that daily budgets leave out what is dated later.
    #[doc(hidden)]
    pub fn accept_clock(&self, gesture: &OwnerGesture) -> Result<Record, Refusal> {
        self.write(|txn| {
            txn.require_signer()?;
            let policy = txn.attested()?;
            let future: SetAside =
                txn.future_usage()?.into_iter().map(|used| (used.class, (used.cost, used.actions))).collect();
            txn.attest(gesture, &policy, Some(json!(future)))
        })
    }
}

impl Txn<'_> {
    pub fn daily_usage(&self) -> Result<Vec<Usage>, Refusal> {
        self.without_set_aside(self.ledger.usage(self.now() - DAY)?)
    }

    /// The number of the record with which a human last accepted the clock, or 0.
    pub fn clock_accepted_at(&self) -> u64 {
        self.set_aside().map_or(0, |(seq, _)| seq)
    }

    fn set_aside(&self) -> Option<(u64, SetAside)> {
        self.attestations.iter().find_map(|record| {
            let Event::PolicyUpdated(attested) = record.event() else { return None };
            let set_aside = SetAside::deserialize(attested.set_aside.as_ref()?).ok()?;
            self.trust.has_human_authority(record).then(|| (record.seq(), set_aside))
        })
    }

    fn future_usage(&self) -> Result<Vec<Usage>, Refusal> {
        Ok(self.ledger.usage(self.now() + self.skew_tolerance())?)
    }

    /// No more is left out than still lies in the future, so a human's word frees nothing that is used later.
    fn without_set_aside(&self, mut usage: Vec<Usage>) -> Result<Vec<Usage>, Refusal> {
        let Some((_, set_aside)) = self.set_aside() else { return Ok(usage) };
        for future in self.future_usage()? {
            let (cost, actions) = set_aside.get(&future.class).copied().unwrap_or_default();
            deduct(&mut usage, &Usage::new(future.class, cost.min(future.cost), actions.min(future.actions)));
        }
        Ok(usage)
    }
}
