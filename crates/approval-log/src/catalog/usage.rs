//! Budget sums, kept by class at five resolutions of time.
//!
//! "After an instant" is the later milliseconds of its 16 seconds, the later 16-second slots of its 17 minutes, and so
//! on: five values of bounded size, whatever the number of charges and the order of their timestamps.

use std::collections::BTreeMap;

use super::{Key, SUMS, Stale, Table, field, key, pack};
use crate::{Charge, Class, Money, Timestamp, Usage};

/// A level's slots are `1 << SHIFTS[level]` milliseconds long, and one value holds those within a slot of the next.
const SHIFTS: [u32; 6] = [0, 14, 20, 26, 32, 63];

/// A row is a slot and a class, which it is sorted by, then the cost and the number of charges.
const ROW: usize = 48;

pub(super) struct Entry {
    amount: Amount,
    class: Class,
    replaces_grant: bool,
}

#[derive(Clone, Copy)]
struct Amount {
    slot: u64,
    class: Key,
    micros: i128,
    actions: i64,
}

impl Entry {
    pub fn new(charge: Charge, at: Timestamp) -> Self {
        let class = key(&format!("class {}", charge.class));
        let amount = Amount { slot: tick(at), class, micros: charge.cost.micros(), actions: 1 };
        Self { amount, class: charge.class, replaces_grant: charge.replaces_grant }
    }
}

pub(super) fn charge(table: &mut Table, latest_grant: Key, entry: &Entry) -> Result<(), Stale> {
    if table.get(entry.amount.class)?.is_empty() {
        table.set(entry.amount.class, entry.class.as_str().into());
    }
    if !entry.replaces_grant {
        table.set(latest_grant, entry.amount.row().into());
    } else if let Some(row) = table.remove(latest_grant)?.first_chunk() {
        let granted = Amount::read(row)?;
        add(table, Amount { micros: -granted.micros, actions: -1, ..granted })?;
    }
    add(table, entry.amount)
}

pub(super) fn after(table: &mut Table, since: Timestamp) -> Result<Vec<Usage>, Stale> {
    let mut sums = BTreeMap::<Key, (i128, i64)>::new();
    for (node, slot) in nodes(tick(since)) {
        for row in table.get(node)?.as_chunks().0.iter().rev() {
            let amount = Amount::read(row)?;
            if amount.slot <= slot {
                break;
            }
            let sum = sums.entry(amount.class).or_default();
            *sum = (sum.0.saturating_add(amount.micros), sum.1.saturating_add(amount.actions));
        }
    }
    let mut usage = Vec::new();
    for (class, (micros, actions)) in sums {
        let class = Class(str::from_utf8(table.get(class)?).map_err(|_| Stale)?.into());
        usage.push(Usage { class, cost: Money::from_micros(micros), actions: actions.unsigned_abs() });
    }
    usage.sort_by(|left, right| left.class.cmp(&right.class));
    Ok(usage)
}

fn add(table: &mut Table, amount: Amount) -> Result<(), Stale> {
    for (node, slot) in nodes(amount.slot) {
        let rows = table.edit(node)?;
        let row = Amount { slot, ..amount }.row();
        let sorted = rows.as_chunks_mut::<ROW>().0;
        match sorted.binary_search_by(|other| other[..24].cmp(&row[..24])) {
            Err(at) => drop(rows.splice(at * ROW..at * ROW, row)),
            Ok(at) => {
                let mut sum = Amount::read(&sorted[at])?;
                sum.micros = sum.micros.saturating_add(amount.micros);
                sum.actions = sum.actions.saturating_add(amount.actions);
                sorted[at] = sum.row();
                if sum.actions == 0 {
                    rows.drain(at * ROW..(at + 1) * ROW);
                }
            }
        }
    }
    Ok(())
}

/// For each level, the key of the value that covers `tick`, and the slot that it falls in.
fn nodes(tick: u64) -> impl Iterator<Item = (Key, u64)> {
    SHIFTS
        .array_windows()
        .zip(0..)
        .map(move |(&[slot, node], level): (_, Key)| (SUMS + (level << 64) + Key::from(tick >> node), tick >> slot))
}

/// Milliseconds from an origin before any timestamp.
fn tick(at: Timestamp) -> u64 {
    (at.millis() + (1 << 46)).unsigned_abs()
}

impl Amount {
    fn row(self) -> [u8; ROW] {
        let (slot, class) = (self.slot.to_be_bytes(), self.class.to_le_bytes());
        pack(&[&slot, &class, &self.micros.to_le_bytes(), &self.actions.to_le_bytes()])
    }

    fn read(row: &[u8; ROW]) -> Result<Self, Stale> {
        let row = &mut &row[..];
        Ok(Self {
            slot: u64::from_be_bytes(field(row)?),
            class: Key::from_le_bytes(field(row)?),
            micros: i128::from_le_bytes(field(row)?),
            actions: i64::from_le_bytes(field(row)?),
        })
    }
}
