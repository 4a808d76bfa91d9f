use approval_jcs::{canonicalize, parse, to_string, to_vec};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use serde_json::Value;

use crate::canonical;

fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig { cases, rng_seed: RngSeed::Fixed(8785), failure_persistence: None, ..ProptestConfig::default() }
}

/// Few enough characters that keys share prefixes, from each range that escaping or ordering treats differently.
fn text() -> impl Strategy<Value = String> {
    let telling =
        select(&['a', 'b', '"', '\\', '/', '\n', '\u{1f}', 'é', '\u{d7ff}', '\u{e000}', '\u{ffff}', '😀'][..]);
    vec(prop_oneof![4 => telling, 1 => any::<char>()], 0..12).prop_map(String::from_iter)
}

fn double() -> impl Strategy<Value = f64> {
    prop_oneof![
        any::<u64>().prop_map(f64::from_bits).prop_filter("finite", |double| double.is_finite()),
        (any::<i64>(), 0..64, -30..8).prop_map(|(digits, shift, power)| (digits >> shift) as f64 * 10_f64.powi(power)),
        (any::<i64>(), 0..64, 0..12).prop_map(|(digits, shift, power)| (digits >> shift) as f64 / 10_f64.powi(power)),
        // Short binary fractions, where two shortest spellings can be equally near.
        (any::<i64>(), 10..30, 0..12).prop_map(|(bits, shift, power)| (bits >> shift) as f64 / 2_f64.powi(power)),
    ]
}

fn value() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        any::<Option<bool>>().prop_map(Value::from),
        (-(1_i64 << 53)..=1 << 53).prop_map(Value::from),
        double().prop_map(Value::from),
        text().prop_map(Value::from),
    ];
    leaf.prop_recursive(4, 40, 6, |inner| {
        prop_oneof![
            vec(inner.clone(), 0..6).prop_map(Value::from),
            vec((text(), inner), 0..6).prop_map(Value::from_iter),
        ]
    })
}

/// Another spelling of `value`: spaces, members in reverse, exponents and `\u` escapes, as `choose` decides.
fn respell(value: &Value, choose: &mut impl FnMut() -> bool) -> String {
    let spelled = match value {
        Value::Array(elements) => {
            format!("[{}]", elements.iter().map(|element| respell(element, choose)).collect::<Vec<_>>().join(","))
        }
        Value::Object(members) => {
            let mut members: Vec<_> = members
                .iter()
                .map(|(key, value)| format!("{}:{}", respell(&key.as_str().into(), choose), respell(value, choose)))
                .collect();
            if choose() {
                members.reverse();
            }
            format!("{{{}}}", members.join(","))
        }
        Value::String(text) if choose() => {
            format!("\"{}\"", text.encode_utf16().map(|unit| format!("\\u{unit:04X}")).collect::<String>())
        }
        Value::Number(number) if choose() => format!("{:E}", number.as_f64().unwrap()),
        other => other.to_string(),
    };
    if choose() { format!(" {spelled}\r\n\t") } else { spelled }
}

proptest! {
    #![proptest_config(seeded(1000))]

    #[test]
    fn agrees_with_another_implementation(value in value()) {
        prop_assert_eq!(to_string(&value)?, serde_json_canonicalizer::to_string(&value)?);
    }

    #[test]
    fn what_is_written_reads_back_unchanged(value in value()) {
        let written = to_string(&value)?;
        prop_assert_eq!(canonical(&written), written);
    }

    #[test]
    fn every_spelling_has_one_canonical_form_and_one_value(value in value(), choices in vec(any::<bool>(), 31)) {
        let mut choices = choices.into_iter().cycle();
        let text = respell(&value, &mut || choices.next().unwrap());
        prop_assert_eq!(canonical(&text), to_string(&value)?);
        prop_assert_eq!(parse(text.as_bytes())?, parse(&to_vec(&value)?)?);
    }

    #[test]
    fn damaged_text_gets_one_verdict_and_never_a_laxer_one_than_serde_json(
        value in value(),
        at in any::<Index>(),
        byte in prop_oneof![any::<u8>(), select(&br#"{}[]",:\ue0.- "#[..])],
    ) {
        let text = to_vec(&value)?;
        let (before, after) = text.split_at(at.index(text.len()));
        for text in [
            before.to_vec(),
            [before, &after[1..]].concat(),
            [before, &[byte], after].concat(),
            [before, &[byte], &after[1..]].concat(),
        ] {
            let through_value = parse(&text).ok().map(|value| to_vec(&value).unwrap());
            prop_assert_eq!(&canonicalize(&text).ok(), &through_value);
            if let Some(ours) = through_value {
                prop_assert_eq!(ours, serde_json_canonicalizer::to_vec(&serde_json::from_slice::<Value>(&text)?)?);
            }
        }
    }
}

proptest! {
    #![proptest_config(seeded(20_000))]

    #[test]
    fn every_shortcut_for_doubles_agrees_with_ecmascript(double in double(), decimals in 1..20_usize) {
        prop_assert_eq!(to_string(&double.into())?, ryu_js::Buffer::new().format(double).to_owned());
        let rounded = format!("{double:.decimals$}");
        prop_assert_eq!(canonical(&rounded), ryu_js::Buffer::new().format(rounded.parse::<f64>()?).to_owned());
    }

    #[test]
    fn an_integer_is_refused_exactly_when_it_would_change(bits in any::<i64>(), shift in 0..14_u32, zeros in 0..4_u32) {
        let integer = (bits >> shift) / 10_i64.pow(zeros) * 10_i64.pow(zeros);
        let text = integer.to_string();
        let survives = ryu_js::Buffer::new().format(integer as f64) == text;
        prop_assert_eq!(to_string(&integer.into()).ok(), survives.then(|| text.clone()));
        prop_assert_eq!(parse(text.as_bytes()).ok(), survives.then(|| integer.into()));
    }
}
