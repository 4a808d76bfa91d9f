//! Seeded logs, and what a ledger must answer about them, worked out by reading every record.

use std::collections::{BTreeMap, HashSet};

use super::step;
use crate::{
    ActionKey, Class, Declaration, Digest, Draft, Head, Ledger, Money, Record, Timestamp, Topic, Usage, event::*,
};

const CLASSES: [&str; 3] = ["read.web", "mail.send", "pay"];

/// `count` records after `head`, over few enough keys that they meet. Their times jump both ways at every scale.
pub fn generate(mut head: Option<Head>, count: usize) -> Vec<Record> {
    let mut next = || {
        let dice = *Digest::of(format!("{head:?}")).as_bytes();
        let offset = i64::from_le_bytes(dice.as_chunks().0[3]) >> (26 + dice[4] % 37);
        let record = draft(dice).chain(head, Timestamp::from_millis(1_800_000_000_000 + offset)).unwrap();
        head = Some(record.head());
        record
    };
    (0..count).map(|_| next()).collect()
}

fn draft(dice: [u8; 32]) -> Draft {
    let key = format!("k{}", dice[0] % 24);
    let class: Class = CLASSES[usize::from(dice[1]) % CLASSES.len()].parse().unwrap();
    let cost = Money::from_micros(i128::from(dice[2]) * 1001);
    match dice[3] % 10 {
        0 => {
            let actions = [&key, "shared"].map(|key| Declaration::new(class.clone(), key.parse().unwrap()));
            Draft::new("agent:a".parse().unwrap(), Registered::default().actions(actions.to_vec()))
                .task(key.parse().unwrap())
        }
        1..=3 => step(&key, Requested::default().class(class)),
        4 | 5 => step(&key, Granted::default().class(class).est_cost_usd(cost)),
        6 => step(&key, Started::default().class(class).est_cost_usd(cost)),
        7 => step(&key, Completed::default().class(class)),
        8 => step(&key, Rejected::default()),
        _ => Draft::new("human:alice".parse().unwrap(), PolicyUpdated::default()),
    }
}

/// Asks `ledger` every kind of question, and panics unless it answers as `log` does.
pub fn assert_describes(ledger: &dyn Ledger, log: &[Record]) {
    assert_eq!(ledger.head(), log.last().map(Record::head));
    assert_eq!(ledger.open_actions().unwrap(), open_actions(log));
    for since in log.iter().step_by(log.len() / 16 + 1).flat_map(|record| [-1, 0].map(|by| record.ts().millis() + by)) {
        let since = Timestamp::from_millis(since);
        let mut answer = ledger.usage(since).unwrap();
        answer.sort_by(|left, right| left.class.cmp(&right.class));
        assert_eq!(answer, usage(log, since), "since {since}");
    }
    let filed: Vec<_> = log.iter().map(|record| (record.topics(), record)).collect();
    let mut topics: HashSet<_> = filed.iter().flat_map(|(topics, _)| topics.clone()).collect();
    topics.insert(Topic::Action("absent".parse().unwrap()));
    for topic in topics {
        let members = filed.iter().rev().filter(|(topics, _)| topics.contains(&topic)).map(|&(_, record)| record);
        let middle = members.clone().nth(members.clone().count() / 2).map_or(0, Record::seq);
        for (before, limit) in [(u64::MAX, usize::MAX), (middle, 2), (u64::MAX, 0)] {
            let expected: Vec<_> =
                members.clone().filter(|record| record.seq() < before).take(limit).cloned().collect();
            assert_eq!(ledger.find(&topic, before, limit).unwrap(), expected, "{topic} before {before}");
        }
    }
    for (after, limit) in [(0, usize::MAX), (log.len() / 2, 3), (log.len(), 1), (usize::MAX, 1)] {
        let expected: Vec<_> = log.iter().skip(after).take(limit).cloned().collect();
        assert_eq!(ledger.range(after as u64, limit).unwrap(), expected);
    }
}

fn open_actions(log: &[Record]) -> Vec<ActionKey> {
    let mut open = Vec::new();
    for record in log {
        match record.action_key().zip(record.leaves_open()) {
            Some((key, true)) if !open.contains(key) => open.push(key.clone()),
            Some((key, false)) => open.retain(|other| other != key),
            _ => {}
        }
    }
    open
}

fn usage(log: &[Record], since: Timestamp) -> Vec<Usage> {
    let (mut charges, mut latest_grants) = (BTreeMap::new(), BTreeMap::new());
    for (record, charge) in log.iter().filter_map(|record| Some((record, record.charge()?))) {
        if !charge.replaces_grant {
            latest_grants.insert(record.action_key(), record.seq());
        } else if let Some(grant) = latest_grants.get(&record.action_key()) {
            charges.remove(grant);
        }
        charges.insert(record.seq(), (record.ts(), charge));
    }
    let mut sums = BTreeMap::new();
    for (_, charge) in charges.into_values().filter(|(at, _)| *at > since) {
        let sum =
            sums.entry(charge.class.clone()).or_insert(Usage { class: charge.class, cost: Money::ZERO, actions: 0 });
        (sum.cost, sum.actions) = (sum.cost + charge.cost, sum.actions + 1);
    }
    sums.into_values().collect()
}
