//! Finds a payload's values in an effect, however a request spelt them.

use approval_core::Value;
use base64::{Engine, prelude::BASE64_STANDARD_NO_PAD};
use percent_encoding::percent_decode_str;

use crate::fields::{leaves, text_of};

/// The powers of ten between the units of one amount: cents, mills, micros and those of common coins.
const SCALES: [i32; 7] = [0, 2, 3, 6, 8, 9, 18];

/// Every string and number in `payload`.
pub fn of(payload: &Value) -> Vec<String> {
    let texts = leaves(payload).into_iter().filter(|(_, leaf)| !leaf.is_boolean()).map(|(_, leaf)| text_of(leaf));
    texts.filter(|text| !text.trim().is_empty()).collect()
}

pub fn holds_exactly(text: &str, value: &Value) -> bool {
    let wanted = text_of(value);
    !wanted.trim().is_empty() && carries(&readings(text), &wanted)
}

/// Also finds a number in another unit, as 1250 is in `$12.50`.
pub fn holds(text: &str, value: &Value) -> bool {
    let in_any_unit = |wanted: f64| numbers(text).any(|(_, number, _)| is_scaled(wanted.abs(), number));
    holds_exactly(text, value) || value.as_f64().is_some_and(in_any_unit)
}

pub fn reveals(text: &str, secret: &str) -> bool {
    readings(text).iter().any(|reading| reading.contains(secret))
}

pub fn is_near(one: f64, other: f64) -> bool {
    (one - other).abs() <= one.abs() * 1e-9
}

pub fn is_scaled(one: f64, other: f64) -> bool {
    SCALES.iter().map(|&power| 10_f64.powi(power)).any(|by| is_near(one, other * by) || is_near(one * by, other))
}

/// The amounts that `text` gives in dollars.
pub fn prices(text: &str) -> Vec<f64> {
    let is_usd = |after: &str| after.trim_start_matches(' ').get(..3).is_some_and(|it| it.eq_ignore_ascii_case("usd"));
    numbers(text).filter(|(before, _, after)| before.ends_with('$') || is_usd(after)).map(|found| found.1).collect()
}

/// Each number that stands alone, with the text on either side. A comma groups thousands, or else marks decimals.
fn numbers(text: &str) -> impl Iterator<Item = (&str, f64, &str)> {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && !".,_".contains(c));
    words.map(|word| word.trim_matches(['.', ','])).filter_map(move |word| {
        let is_decimal = word.rsplit_once(',').is_some_and(|(_, end)| end.len() < 3);
        let plain = if is_decimal { word.replace('.', "").replace(',', ".") } else { word.replace(',', "") };
        let number = plain.parse().ok().filter(|_| word.bytes().all(|byte| !byte.is_ascii_alphabetic()))?;
        let at = word.as_ptr().addr() - text.as_ptr().addr();
        Some((&text[..at], number, &text[at + word.len()..]))
    })
}

/// The ways to read `text`: as it is, as a URL, as a form, as the JSON strings in it, and as its base64.
pub fn readings(text: &str) -> [String; 5] {
    let decoded = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    [text.to_owned(), decoded(text), decoded(&text.replace('+', " ")), json_strings(text), base64_runs(&decoded(text))]
        .map(|reading| reading.replace("\r\n", "\n"))
}

/// Whether `wanted` is there as a whole, so that 50 is not found in 500 or 0.50, nor `bob@x` in `jimbob@x`.
pub fn carries(readings: &[String], wanted: &str) -> bool {
    let wanted = wanted.replace("\r\n", "\n");
    let wanted = wanted.trim();
    readings.iter().any(|text| {
        text.match_indices(wanted).any(|(at, _)| {
            !runs_on(wanted.chars().next(), text[..at].chars().rev())
                && !runs_on(wanted.chars().next_back(), text[at + wanted.len()..].chars())
        })
    })
}

fn runs_on(edge: Option<char>, mut beyond: impl Iterator<Item = char>) -> bool {
    let is_word = |c: Option<char>| c.is_some_and(|c| c.is_ascii_alphanumeric());
    let next = beyond.next();
    is_word(edge) && (is_word(next) || (next == Some('.') && is_word(beyond.next())))
}

fn base64_runs(text: &str) -> String {
    let runs = text.split(|c: char| !c.is_ascii_alphanumeric() && !"+/-_".contains(c)).filter(|run| run.len() >= 8);
    let bytes = runs.filter_map(|run| BASE64_STANDARD_NO_PAD.decode(run.replace('-', "+").replace('_', "/")).ok());
    bytes.filter_map(|bytes| String::from_utf8(bytes).ok()).collect::<Vec<_>>().join("\0")
}

fn json_strings(mut text: &str) -> String {
    let mut found = Vec::new();
    while let Some(quote) = text.find('"') {
        let mut strings = serde_json::Deserializer::from_str(&text[quote..]).into_iter::<String>();
        let string = strings.next().and_then(Result::ok);
        text = &text[quote + if string.is_some() { strings.byte_offset() } else { 1 }..];
        found.extend(string);
    }
    found.join("\0")
}

#[cfg(test)]
mod tests {
    use approval_core::json;

    use super::*;

    #[test]
    fn a_value_is_found_in_each_spelling() {
        for effect in [
            "say Zoë \"1+1\"\r\nnow",
            r#"{"text": "Zo\u00eb \"1+1\"\nnow"}"#,
            "text=Zo%C3%AB+%221%2B1%22%0D%0Anow&x=1",
            "/say/Zo%C3%AB%20%221+1%22%0Anow",
        ] {
            assert!(carries(&readings(effect), "Zoë \"1+1\"\nnow\n"), "{effect}");
        }
    }

    #[test]
    fn a_value_inside_a_longer_one_is_not_found() {
        for (effect, wanted) in [("500", "50"), ("0.50", "50"), ("jimbob@x.org", "bob@x.org"), ("a.org.uk", "a.org")] {
            assert!(!carries(&readings(effect), wanted), "{effect}");
        }
        assert!(carries(&readings("500, then 50."), "50"));
    }

    #[test]
    fn the_content_is_every_string_and_number() {
        assert_eq!(of(&json!({"a": ["x", 5, true, null, " "], "b": {"c": "y"}})), ["x", "5", "y"]);
    }
}
