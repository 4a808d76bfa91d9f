//! Canonical JSON beside three other crates. They have no reader, so from text they parse with serde_json first.

use std::hint::black_box;

use serde_json::{Value, json};

use crate::{
    Result,
    measure::{Rounds, wall},
    table::{self, Figure, Target},
};

const ROUNDS: usize = 200;

type Writer = fn(&Value) -> serde_json::Result<Vec<u8>>;

const PEERS: [(&str, Writer); 3] = [
    ("serde_jcs", serde_jcs::to_vec),
    ("serde_json_canonicalizer", serde_json_canonicalizer::to_vec),
    ("json-canon", json_canon::to_vec),
];

pub fn throughput() -> Result {
    for (name, texts) in [
        ("log records", (0..100).map(log_record).collect::<Vec<_>>()),
        ("4 kB mails", (0..10).map(|n| email(n, 0)).collect()),
        ("a 64 kB attachment", vec![email(0, 64_000)]),
        ("unsorted, indented orders", (0..100).map(order).collect()),
        ("integers and prices", vec![numbers(|n| json!([n % 100_000, (n % 99_991) as f64 / 100.0]))]),
        ("full-precision doubles", vec![numbers(|n| json!([n as f64 / 7e16, n as f64 / -3e17]))]),
    ] {
        let values = texts.iter().map(|text| serde_json::from_str(text)).collect::<serde_json::Result<Vec<Value>>>()?;
        let bytes = texts.iter().map(String::len).sum();
        let ours = |text: &String| Ok(approval_jcs::canonicalize(text.as_bytes())?);
        let theirs = |peer: Writer, text: &String| Ok(peer(&serde_json::from_slice(text.as_bytes())?)?);
        compare(&format!("Canonical JSON from text, {name}"), &texts, bytes, ours, theirs)?;
        let (ours, theirs) = (|value: &_| Ok(approval_jcs::to_vec(value)?), |peer: Writer, value: &_| Ok(peer(value)?));
        compare(&format!("Canonical JSON from a value, {name}"), &values, bytes, ours, theirs)?;
    }
    Ok(())
}

fn compare<T>(
    work: &str,
    inputs: &[T],
    bytes: usize,
    ours: impl Fn(&T) -> Result<Vec<u8>>,
    theirs: impl Fn(Writer, &T) -> Result<Vec<u8>>,
) -> Result {
    for (name, peer) in PEERS {
        for input in inputs {
            if ours(input)? != theirs(peer, input)? {
                return Err(format!("{name} writes other bytes: {work}").into());
            }
        }
    }
    let time = |write: &dyn Fn(&T) -> Result<Vec<u8>>| {
        wall(|| inputs.iter().try_for_each(|input| black_box(write(black_box(input))).map(drop)))
    };
    let peer = |which: usize| time(&|input| theirs(PEERS[which].1, input));
    let [ours, others @ ..] = Rounds::take(ROUNDS, |_| Ok([time(&ours)?, peer(0)?, peer(1)?, peer(2)?]))?.best();
    let (fastest, name) = others.into_iter().zip(PEERS.map(|(name, _)| name)).min().unwrap_or_default();
    let [ours, fastest] = [ours, fastest].map(|best| Figure::MegabytesASecond(bytes as f64 / best.as_secs_f64() / 1e6));
    table::beside(work, ours, name, fastest, Target::AtLeastTimes(3.0));
    Ok(())
}

fn scramble(n: u64) -> u64 {
    (n + 1).wrapping_mul(0x9E37_79B9_7F4A_7C15).rotate_left(29).wrapping_mul(0xBF58_476D_1CE4_E5B9)
}

fn log_record(n: u64) -> String {
    let digest = |salt: u64| format!("{:016x}", scramble(n + salt)).repeat(4);
    json!({
        "action_key": format!("task-{n}:send"), "actor": "agent:assistant", "alg": "sha256/jcs",
        "event": "approval.requested", "hash": digest(1),
        "payload": {
            "class": "communicate.email.external", "est_cost_usd": "0.02", "payload_hash": digest(1000),
            "reversible": false, "summary": format!("Send invoice {n} to the customer"),
        },
        "prev": digest(0), "seq": n + 1, "task": format!("task-{n}"), "ts": "2026-03-01T09:30:00.000Z",
    })
    .to_string()
}

fn email(n: u64, attachment_len: u64) -> String {
    let paragraph = "Thank you for the call on Tuesday. As agreed, the \"early bird\" price of 240 € holds until the end \
                     of March, and Zoë will send the contract once you have confirmed the number of seats.\n\n";
    let mut email = json!({
        "body": paragraph.repeat(20), "from": "Ada <ada@example.org>", "subject": format!("Offer {n} for Café Müller"),
        "to": ["grace@example.com", "linus@example.net"],
    });
    if attachment_len > 0 {
        let content: String = (0..attachment_len).map(|n| char::from(b'A' + (scramble(n) % 26) as u8)).collect();
        email["attachments"] = json!([{ "content": content, "filename": "offer.pdf" }]);
    }
    email.to_string()
}

fn numbers(pair: fn(u64) -> Value) -> String {
    json!({ "rows": (0..1000).map(scramble).map(pair).collect::<Vec<_>>() }).to_string()
}

fn order(n: u64) -> String {
    format!(
        r#"{{
  "order": {n},
  "customer": {{ "name": "Grace Hopper", "email": "grace@example.com", "address": {{ "zip": "10115", "city": "Berlin" }} }},
  "items": [
    {{ "sku": "BOOK-{n}", "quantity": 2, "price": 19.99, "gift": false }},
    {{ "sku": "PEN-7", "quantity": 12, "price": 1.50, "gift": true }}
  ],
  "currency": "EUR",
  "note": null,
  "created": "2026-03-01T09:30:00Z"
}}"#
    )
}
