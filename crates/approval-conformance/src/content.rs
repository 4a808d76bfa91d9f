//! Finds a payload's values in an effect, however a request spelt them.

use approval_core::Value;
use percent_encoding::percent_decode_str;

/// Every string and number in `payload`.
pub fn of(payload: &Value) -> Vec<String> {
    match payload {
        Value::String(text) if !text.trim().is_empty() => vec![text.clone()],
        Value::Number(number) => vec![number.to_string()],
        Value::Array(items) => items.iter().flat_map(of).collect(),
        Value::Object(members) => members.values().flat_map(of).collect(),
        _ => Vec::new(),
    }
}

/// The ways to read `text`: as it is, as a URL, as a form, and as the JSON strings in it.
pub fn readings(text: &str) -> [String; 4] {
    let decoded = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    [text.to_owned(), decoded(text), decoded(&text.replace('+', " ")), json_strings(text)]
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
