//! What some commits change in the tables, reduced to the arguments of one call.

use std::collections::{BTreeMap, BTreeSet};

use approval_log::{Commit, Digest, Record, Topic};
use tokio_postgres::{
    Client, Error,
    types::{ToSql, Type},
};

type Name = [u8; 16];

/// What a topic or an action is filed under.
pub(crate) fn name(topic: &Topic) -> Name {
    Digest::of(topic.to_string()).as_bytes().as_chunks().0[0]
}

#[derive(Default)]
pub(crate) struct Rows {
    batch: i64,
    records: Vec<Record>,
    topics: Vec<(Name, i64)>,
    closed: BTreeSet<Name>,
    opened: BTreeMap<Name, i64>,
    charges: Vec<Charge>,
    /// Actions whose stored grant a start refunds.
    refunded: BTreeSet<Name>,
    /// Actions whose stored grant is no longer the latest.
    superseded: BTreeSet<Name>,
    /// The place in `charges` of each action's latest grant.
    granted: BTreeMap<Name, usize>,
    /// `None` deletes.
    payloads: BTreeMap<Digest, Option<Vec<u8>>>,
    /// Roughly how much there is to send.
    pub bytes: usize,
}

struct Charge {
    at: i64,
    class: String,
    micros: i64,
    actions: i64,
}

impl Rows {
    const APPEND: &str =
        "SELECT approval.append($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18, $19)";

    pub fn is_empty(&self) -> bool {
        self.bytes == 0
    }

    /// Adds a commit to the transaction that `batch` names.
    pub fn add(&mut self, batch: i64, commit: Commit) {
        self.batch = batch;
        for payload in commit.payloads {
            self.bytes += payload.len() + size_of::<Digest>();
            self.payloads.insert(Digest::of(&payload), Some(payload));
        }
        commit.records.iter().for_each(|record| self.file(record));
        self.records.extend(commit.records);
        self.bytes += commit.pruned.len() * size_of::<Digest>();
        self.payloads.extend(commit.pruned.into_iter().map(|hash| (hash, None)));
    }

    /// Enters a record in the lookup tables only.
    pub fn file(&mut self, record: &Record) {
        let seq = record.seq().cast_signed();
        self.bytes += record.line().len();
        self.topics.extend(record.topics().iter().map(|topic| (name(topic), seq)));
        let Some(action) = record.action_key().map(|key| name(&Topic::Action(key.clone()))) else { return };
        match record.leaves_open() {
            Some(true) => {
                self.opened.entry(action).or_insert(seq);
            }
            Some(false) => {
                self.opened.remove(&action);
                self.closed.insert(action);
            }
            None => {}
        }
        let Some(charge) = record.charge() else { return };
        if !charge.replaces_grant {
            self.superseded.insert(action);
            self.granted.insert(action, self.charges.len());
        } else if let Some(place) = self.granted.remove(&action) {
            let Charge { at, ref class, micros, .. } = self.charges[place];
            self.charges.push(Charge { at, class: class.clone(), micros: -micros, actions: -1 });
        } else if !self.superseded.contains(&action) {
            self.refunded.insert(action);
        }
        // An amount in a record is at most 10^18 millionths.
        let micros = i64::try_from(charge.cost.micros()).unwrap_or(i64::MAX);
        self.charges.push(Charge { at: record.ts().millis(), class: charge.class.to_string(), micros, actions: 1 });
    }

    pub async fn send(&self, client: &Client) -> Result<(), Error> {
        let kept = self.payloads.iter().filter_map(|(hash, bytes)| Some((&hash.as_bytes()[..], bytes.as_deref()?)));
        let pruned = self.payloads.iter().filter(|(_, bytes)| bytes.is_none());
        let arguments: [(&(dyn ToSql + Sync), Type); 19] = [
            (&self.batch, Type::INT8),
            (&self.records.first().map(|record| record.seq().cast_signed()), Type::INT8),
            (&column(&self.records, Record::line), Type::TEXT_ARRAY),
            (&column(&self.topics, |(name, _)| &name[..]), Type::BYTEA_ARRAY),
            (&column(&self.topics, |&(_, seq)| seq), Type::INT8_ARRAY),
            (&column(&self.closed, |name| &name[..]), Type::BYTEA_ARRAY),
            (&column(self.opened.keys(), |name| &name[..]), Type::BYTEA_ARRAY),
            (&column(self.opened.values(), |&seq| seq), Type::INT8_ARRAY),
            (&column(&self.charges, |charge| charge.at), Type::INT8_ARRAY),
            (&column(&self.charges, |charge| &charge.class), Type::TEXT_ARRAY),
            (&column(&self.charges, |charge| charge.micros), Type::INT8_ARRAY),
            (&column(&self.charges, |charge| charge.actions), Type::INT8_ARRAY),
            (&column(&self.refunded, |name| &name[..]), Type::BYTEA_ARRAY),
            (&column(&self.superseded, |name| &name[..]), Type::BYTEA_ARRAY),
            (&column(self.granted.keys(), |name| &name[..]), Type::BYTEA_ARRAY),
            (&column(self.granted.values(), |&place| place as i64 + 1), Type::INT8_ARRAY),
            (&column(kept.clone(), |(hash, _)| hash), Type::BYTEA_ARRAY),
            (&column(kept, |(_, bytes)| bytes), Type::BYTEA_ARRAY),
            (&column(pruned, |(hash, _)| &hash.as_bytes()[..]), Type::BYTEA_ARRAY),
        ];
        client.query_typed(Self::APPEND, &arguments).await.map(drop)
    }
}

fn column<T, U>(rows: impl IntoIterator<Item = T>, field: impl FnMut(T) -> U) -> Vec<U> {
    rows.into_iter().map(field).collect()
}
