use std::{io, io::Read, sync::LazyLock, time::Duration};

use proptest::{prelude::*, sample::Index, test_runner::RngSeed};
use serde_json::{Value, json};

use super::text;
use crate::{
    Digest, EventKind, Head, MAX_LINE_BYTES, Record, Status, Timestamp, Verdict, VerifyOptions, event,
    suite::{model::generate, request, step},
    verify,
};

static SHORT: LazyLock<String> = LazyLock::new(|| text(&generate(None, 6)));

fn verdict(log: impl AsRef<[u8]>) -> Verdict {
    verify(log.as_ref(), VerifyOptions::new()).unwrap()
}

/// The record with one member replaced, and a hash to match.
fn forged(record: &Record, name: &str, value: Value) -> String {
    let mut object = serde_json::to_value(record).unwrap();
    object[name] = value;
    object.as_object_mut().unwrap().remove("hash");
    object["hash"] = json!(Digest::of(approval_jcs::to_vec(&object).unwrap()));
    approval_jcs::to_string(&object).unwrap()
}

#[test]
fn each_flaw_has_its_reason_and_place() {
    let log = generate(None, 3);
    for (second, reason, seq) in [
        (String::new(), "malformed-line", None),
        ("[]".into(), "malformed-line", None),
        (format!("\u{feff}{}", log[1].line()), "malformed-line", None),
        (forged(&log[1], "alg", json!("md5")), "bad-alg", Some(2)),
        (forged(&log[1], "extra", json!(1)), "schema-invalid", Some(2)),
        (forged(&log[1], "event", json!("approval.assumed")), "schema-invalid", Some(2)),
        (log[1].line().replace("\"ts\":\"2", "\"ts\":\"3"), "hash-mismatch", Some(2)),
        (log[0].line().into(), "seq-duplicate", Some(1)),
        (log[2].line().into(), "seq-gap", Some(3)),
        (forged(&log[1], "prev", json!(Digest::of("x"))), "prev-mismatch", Some(2)),
        (forged(&log[1], "prev", Value::Null), "prev-mismatch", Some(2)),
    ] {
        let found = verdict(format!("{}\n{second}\n", log[0].line()));
        assert_eq!((found.reason, found.first_bad_seq), (Some(reason), seq), "{second}");
        assert_eq!((found.status, found.records, found.line), (Status::Corrupt, 1, Some(2)));
    }
    assert_eq!(verdict(forged(&log[0], "prev", json!(Digest::of("x"))) + "\n").reason, Some("not-genesis"));
}

#[test]
fn the_verdict_serializes_in_the_conventions_names() {
    let found = serde_json::to_value(verdict(SHORT.trim_end())).unwrap();
    assert_eq!(
        [&found["status"], &found["records"], &found["head"]["seq"]],
        [&json!("torn-tail"), &json!(5), &json!(5)]
    );
    assert_eq!(found.get("firstBadSeq"), Some(&Value::Null));
}

#[test]
fn any_saved_spelling_verifies_the_same() {
    for saved in [SHORT.replace('\n', "\r\n"), format!("\u{feff}{}", *SHORT), SHORT.replace("\":", "\": ")] {
        assert_eq!(verdict(saved), verdict(&*SHORT));
    }
    assert_eq!(verdict("\u{feff}"), verdict(""));
}

#[test]
fn a_known_head_must_be_held() {
    let log = generate(None, 4);
    let reason = |text: &str, head| verify(text.as_bytes(), VerifyOptions::new().known_head(head)).unwrap().reason;
    assert_eq!(reason(&text(&log), log[1].head()), None);
    assert_eq!(reason(text(&log).trim_end(), log[3].head()), None);
    assert_eq!(reason(&text(&log[..3]), log[3].head()), Some("head-mismatch"));
    assert_eq!(reason(&text(&log), Head { seq: 2, hash: Digest::of("x") }), Some("head-mismatch"));
}

#[test]
fn backward_steps_beyond_the_tolerance_are_listed_up_to_a_bound() {
    let mut log: Vec<Record> = Vec::new();
    for millis in [9000, 7000, 4999].repeat(120) {
        log.push(request("a").chain(log.last().map(Record::head), Timestamp::from_millis(millis)).unwrap());
    }
    let found = verdict(text(&log));
    assert_eq!((found.status, found.clock_step_count, found.clock_steps.len()), (Status::Clean, 120, 100));
    assert_eq!(found.clock_steps[0].seq, 3);
    let lenient = VerifyOptions::new().tolerance(Duration::from_secs(3));
    assert_eq!(verify(text(&log).as_bytes(), lenient).unwrap().clock_step_count, 0);
}

#[test]
fn a_long_log_is_visited_in_order_up_to_its_first_flaw() {
    let log = generate(None, 5000);
    let edit = |record: &Record| record.line().replace("\"ts\":\"2", "\"ts\":\"3") + "\n";
    let bytes = text(&log[..4000]) + &edit(&log[4000]) + &text(&log[4001..]) + "junk\n";
    let (mut visited, mut progress) = (Vec::new(), Vec::new());
    let options = VerifyOptions::new().visit(&[EventKind::Granted], |record| visited.push(record.clone()));
    let found = verify(bytes.as_bytes(), options.progress(|done| progress.push(done))).unwrap();
    assert_eq!((found.records, found.reason), (4000, Some("hash-mismatch")));
    assert!(log[..4000].iter().filter(|record| record.kind() == EventKind::Granted).eq(&visited));
    assert!(progress.len() > 3 && progress.is_sorted());
    assert_eq!(progress.last(), Some(&(text(&log[..4000]).len() as u64)));
}

#[test]
fn the_line_limit_is_exact_and_needs_no_end_of_line() {
    let first = &generate(None, 1)[0];
    let noted = |len| step("a", event::Rejected::default().note("x".repeat(len))).chain(Some(first.head()), first.ts());
    let room = MAX_LINE_BYTES - noted(0).unwrap().line().len();
    let longest = text(&[first.clone(), noted(room).unwrap()]);
    assert_eq!(verdict(longest.replace('\n', "\r\n")).records, 2);
    assert!(noted(room + 1).is_err());

    let endless = verify(SHORT.as_bytes().chain(io::repeat(b'x')), VerifyOptions::new()).unwrap();
    for found in [verdict(longest.replace("xx\"", "xx\" ")), verdict("x".repeat(3 << 20) + "\n"), endless] {
        assert_eq!(found.status, Status::Corrupt);
        assert!(found.detail.unwrap().contains("1 MiB"));
    }
    assert_eq!(verdict(SHORT.clone() + &"\0".repeat(3 << 20)).status, Status::TornTail);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 4000, rng_seed: RngSeed::Fixed(2), ..Default::default() })]

    #[test]
    fn any_change_to_one_byte_is_caught(at: Index, flip in 1..=255_u8) {
        let mut log = SHORT.clone().into_bytes();
        let at = at.index(log.len());
        log[at] ^= flip;
        let found = verdict(&log);
        prop_assert_eq!(found.status, if at + 1 == log.len() { Status::TornTail } else { Status::Corrupt });
        prop_assert_eq!(found.records as usize, SHORT[..at].matches('\n').count());
    }
}
