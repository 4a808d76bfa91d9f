//! Lookups on the database's word. What they return is checked; what they leave out cannot be.

use approval_log::{ActionKey, Digest, MAX_PAYLOAD_BYTES, Money, Record, StoreError, Timestamp, Topic, Usage};
use tokio_postgres::{Row, types::Type};

use crate::{
    failure::{Failure, misfiled},
    lines::{Line, bigint},
    link::Link,
    rows::name,
};

pub(crate) fn find(link: &mut Link, topic: &Topic, before: u64, limit: usize) -> Result<Vec<Record>, Failure> {
    let sql = "SELECT seq, (SELECT line FROM approval.records WHERE seq = topics.seq) FROM approval.topics
        WHERE topic = $1 AND seq < $2 ORDER BY seq DESC LIMIT $3";
    let rows = link
        .query(sql, &[(&&name(topic)[..], Type::BYTEA), (&bigint(before), Type::INT8), (&bigint(limit), Type::INT8)])?;
    let member = |row| {
        let record = Line::from_row(row)?.record()?;
        if record.topics().contains(topic) { Ok(record) } else { Err(misfiled()) }
    };
    rows.iter().map(member).collect()
}

pub(crate) fn open_actions(link: &mut Link) -> Result<Vec<ActionKey>, Failure> {
    let sql = "SELECT seq, (SELECT line FROM approval.records WHERE seq = open_actions.seq) FROM approval.open_actions
        ORDER BY seq";
    let key = |row| Line::from_row(row)?.record()?.action_key().cloned().ok_or_else(misfiled);
    link.query(sql, &[])?.iter().map(key).collect()
}

pub(crate) fn usage(link: &mut Link, since: Timestamp) -> Result<Vec<Usage>, Failure> {
    let sql = r#"SELECT class, sum(micros)::text, sum(actions)::bigint FROM (
            SELECT class, micros, actions FROM approval.charges WHERE at > $1::bigint AND at <= ($1 | 65535)
            UNION ALL SELECT class, micros, actions FROM approval.charge_sums WHERE slot > ($1 >> 16)
        ) AS later GROUP BY class HAVING sum(actions) <> 0 ORDER BY class COLLATE "C""#;
    let usage = |row: &Row| {
        Some(Usage::new(
            row.try_get::<_, &str>(0).ok()?.parse().ok()?,
            Money::from_micros(row.try_get::<_, &str>(1).ok()?.parse().ok()?),
            row.try_get::<_, i64>(2).ok()?.try_into().ok()?,
        ))
    };
    link.query(sql, &[(&since.millis(), Type::INT8)])?.iter().map(|row| usage(row).ok_or_else(misfiled)).collect()
}

pub(crate) fn payload(link: &mut Link, hash: &Digest) -> Result<Option<Vec<u8>>, Failure> {
    let sql = "SELECT substr(bytes, 1, $2::bigint::integer) FROM approval.payloads WHERE hash = $1";
    let most = bigint(MAX_PAYLOAD_BYTES + 1);
    let Some(row) = link.query(sql, &[(&&hash.as_bytes()[..], Type::BYTEA), (&most, Type::INT8)])?.pop() else {
        return Ok(None);
    };
    let bytes: Vec<u8> = row.try_get(0).map_err(|_| Failure::garbled())?;
    if Digest::of(&bytes) == *hash { Ok(Some(bytes)) } else { Err(StoreError::PayloadChanged(*hash).into()) }
}

/// The hashes of the next stored payloads, in order.
pub(crate) fn payload_hashes(link: &mut Link, after: Option<Digest>) -> Result<Vec<Digest>, Failure> {
    let sql = "SELECT hash FROM approval.payloads WHERE hash > $1 AND length(hash) = 32 ORDER BY hash LIMIT 4096";
    let after = after.map_or(Vec::new(), |hash| hash.as_bytes().to_vec());
    let hash = |row: &Row| <[u8; 32]>::try_from(row.try_get::<_, &[u8]>(0).ok()?).ok().map(Digest::from);
    link.query(sql, &[(&after, Type::BYTEA)])?.iter().map(|row| hash(row).ok_or_else(Failure::garbled)).collect()
}
