//! Throughput of canonical JSON beside three other crates: `cargo bench -p approval-jcs`.
//!
//! The others have no reader, so from text they parse with serde_json first. Contenders take turns and each keeps its
//! best time, so that a busy machine treats them alike.

use std::error::Error;
use std::hint::black_box;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

const ROUNDS: usize = 200;

type Outcome<T> = Result<T, Box<dyn Error>>;
type Writer = fn(&Value) -> serde_json::Result<Vec<u8>>;

const PEERS: [(&str, Writer); 3] = [
    ("serde_jcs", serde_jcs::to_vec),
    ("serde_json_canonicalizer", serde_json_canonicalizer::to_vec),
    ("json-canon", json_canon::to_vec),
];

fn main() -> Outcome<()> {
    println!("| Documents | From | Ours, MB/s | Fastest other | Its MB/s | Ratio |\n|---|---|--:|---|--:|--:|");
    for (name, texts) in [
        ("Log records", (0..100).map(log_record).collect::<Vec<_>>()),
        ("Email, 4 kB of prose", (0..10).map(|n| email(n, 0)).collect()),
        ("Email with a 64 kB attachment", vec![email(0, 64_000)]),
        ("Integers and prices", vec![numbers(|n| json!([n % 100_000, (n % 99_991) as f64 / 100.0]))]),
        ("Full-precision doubles", vec![numbers(|n| json!([n as f64 / 7e16, n as f64 / -3e17]))]),
        ("Unsorted keys, indented", (0..100).map(order).collect()),
    ] {
        let values = texts.iter().map(|text| serde_json::from_str(text)).collect::<Result<Vec<Value>, _>>()?;
        let bytes = texts.iter().map(String::len).sum();
        let ours = |text: &String| Ok(approval_jcs::canonicalize(text.as_bytes())?);
        let row = compare(&texts, bytes, ours, |peer, text| Ok(peer(&serde_json::from_slice(text.as_bytes())?)?))?;
        println!("| {name} | text | {row} |");
        let row = compare(&values, bytes, |value| Ok(approval_jcs::to_vec(value)?), |peer, value| Ok(peer(value)?))?;
        println!("| {name} | value | {row} |");
    }
    Ok(())
}

fn compare<T>(
    inputs: &[T],
    bytes: usize,
    ours: impl Fn(&T) -> Outcome<Vec<u8>>,
    theirs: impl Fn(Writer, &T) -> Outcome<Vec<u8>>,
) -> Outcome<String> {
    for (name, peer) in PEERS {
        for input in inputs {
            assert!(ours(input)? == theirs(peer, input)?, "{name} writes other bytes");
        }
    }
    let mut our_best = Duration::MAX;
    let mut their_best = (Duration::MAX, "");
    for _ in 0..ROUNDS {
        our_best = our_best.min(time(inputs, &ours)?);
        for (name, peer) in PEERS {
            their_best = their_best.min((time(inputs, |input| theirs(peer, input))?, name));
        }
    }
    let [ours, theirs] = [our_best, their_best.0].map(|best| bytes as f64 / best.as_secs_f64() / 1e6);
    Ok(format!("{ours:.0} | {} | {theirs:.0} | {:.1}x", their_best.1, ours / theirs))
}

fn time<T>(inputs: &[T], work: impl Fn(&T) -> Outcome<Vec<u8>>) -> Outcome<Duration> {
    let start = Instant::now();
    for input in inputs {
        black_box(work(black_box(input))?);
    }
    Ok(start.elapsed())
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
