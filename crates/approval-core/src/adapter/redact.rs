//! Takes secrets out of what an adapter returns, in the spellings that a provider is likely to echo.

use std::ops::Range;

use base64::{
    Engine,
    engine::general_purpose::{STANDARD, URL_SAFE},
};
use serde_json::Value;
use zeroize::Zeroizing;

use super::Secret;

const MARK: &str = "[redacted]";
/// Shorter fragments of base64 turn up in innocent text.
const MIN_FRAGMENT: usize = 6;

pub(super) struct Redactor {
    spellings: Vec<Zeroizing<String>>,
    pub hits: usize,
}

impl Redactor {
    pub fn new(secrets: &[Secret]) -> Self {
        let mut redactor = Self { spellings: Vec::new(), hits: 0 };
        redactor.add(secrets);
        redactor
    }

    pub fn add(&mut self, secrets: &[Secret]) {
        let secrets = secrets.iter().map(Secret::expose).filter(|secret| !secret.is_empty());
        self.spellings.extend(secrets.flat_map(spellings).map(Zeroizing::new));
    }

    pub fn value(&mut self, value: Value) -> Value {
        match value {
            Value::String(text) => self.text(&text).into(),
            Value::Number(number) if self.text(&number.to_string()) != number.to_string() => MARK.into(),
            Value::Array(items) => items.into_iter().map(|item| self.value(item)).collect(),
            Value::Object(members) => {
                members.into_iter().map(|(key, item)| (self.text(&key), self.value(item))).collect()
            }
            other => other,
        }
    }

    /// Finds every occurrence first and joins those that overlap, so no piece of a secret outlives another's mark.
    pub fn text(&mut self, text: &str) -> String {
        let mut spans = self.occurrences(text.as_bytes());
        if text.contains('%') {
            let (decoded, origins) = percent_decoded(text.as_bytes());
            spans.extend(self.occurrences(&decoded).into_iter().map(|span| origins[span.start]..origins[span.end]));
        }
        spans.sort_by_key(|span| span.start);
        let (mut kept, mut copied) = (String::new(), 0);
        for span in spans {
            if span.start >= copied {
                kept.extend([text.get(copied..span.start).unwrap_or_default(), MARK]);
                self.hits += 1;
            }
            copied = copied.max(span.end);
        }
        kept + text.get(copied..).unwrap_or_default()
    }

    fn occurrences(&self, haystack: &[u8]) -> Vec<Range<usize>> {
        let mut spans = Vec::new();
        for spelling in &self.spellings {
            let (finder, mut from) = (memchr::memmem::Finder::new(spelling.as_bytes()), 0);
            while let Some(start) = finder.find(&haystack[from..]).map(|at| from + at) {
                spans.push(start..start + spelling.len());
                from = start + 1;
            }
        }
        spans
    }
}

fn spellings(secret: &str) -> Vec<String> {
    let quoted = Zeroizing::new(Value::from(secret).to_string());
    let mut found = vec![secret.to_owned(), secret.replace(' ', "+"), quoted[1..quoted.len() - 1].to_owned()];
    for engine in [STANDARD, URL_SAFE] {
        let alone = engine.encode(secret);
        found.extend([alone.trim_end_matches('=').to_owned(), alone]);
        // Inside a longer text, as in Basic authentication, only the digits made wholly of its bits are known.
        for offset in 0..3 {
            let shifted = Zeroizing::new([&[0; 2][..offset], secret.as_bytes()].concat());
            let encoded = Zeroizing::new(engine.encode(&*shifted));
            let fragment = encoded.get((offset * 8).div_ceil(6)..shifted.len() * 8 / 6);
            found.extend(fragment.filter(|fragment| fragment.len() >= MIN_FRAGMENT).map(str::to_owned));
        }
    }
    found.sort();
    found.dedup();
    found
}

/// The decoded bytes, and for each of them and for their end, the place in `text`.
fn percent_decoded(text: &[u8]) -> (Zeroizing<Vec<u8>>, Vec<usize>) {
    let (mut decoded, mut origins, mut at) = (Zeroizing::new(Vec::with_capacity(text.len())), Vec::new(), 0);
    while let Some(&byte) = text.get(at) {
        let mut escaped = [0];
        let digits = text.get(at + 1..at + 3).filter(|_| byte == b'%');
        let is_escape = digits.is_some_and(|digits| hex::decode_to_slice(digits, &mut escaped).is_ok());
        decoded.push(if is_escape { escaped[0] } else { byte });
        origins.push(at);
        at += if is_escape { 3 } else { 1 };
    }
    origins.push(text.len());
    (decoded, origins)
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};
    use serde_json::json;

    use super::*;

    fn redactor(secrets: &[&str]) -> Redactor {
        Redactor::new(&secrets.iter().copied().map(Secret::new).collect::<Vec<_>>())
    }

    #[test]
    fn common_encodings_are_caught() {
        let secret = "s3cr/t kéy+\"~";
        let echoes = [secret, "s3cr%2Ft%20k%C3%A9y%2B%22~", "s3cr/t+k%c3%a9y%2b%22%7e", &STANDARD.encode(secret)];
        for echo in echoes {
            assert_eq!(redactor(&[secret]).text(&format!("<{echo}>")), "<[redacted]>");
        }
        for user in ["a:", "ab:", "abc:"] {
            let shown = redactor(&[secret]).text(&STANDARD.encode(format!("{user}{secret}")));
            assert!(shown.contains(MARK) && shown.len() < 24, "{shown}");
        }
    }

    #[test]
    fn keys_and_numbers_are_redacted_and_counted() {
        let mut redactor = redactor(&["12345678"]);
        assert_eq!(redactor.value(json!({"12345678": [12_345_678, 1]})), json!({MARK: [MARK, 1]}));
        assert_eq!(redactor.hits, 2);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn no_character_of_overlapping_secrets_survives(
            secrets in prop::collection::vec("[xy]{2,6}", 1..4),
            text in "[xy ]{0,40}",
        ) {
            let secrets: Vec<&str> = secrets.iter().map(String::as_str).collect();
            let covered = |at: usize| {
                secrets.iter().any(|s| (at.saturating_sub(s.len() - 1)..=at).any(|from| text[from..].starts_with(s)))
            };
            let innocent: String = text.char_indices().filter(|&(at, _)| !covered(at)).map(|(_, c)| c).collect();
            prop_assert_eq!(redactor(&secrets).text(&text).replace(MARK, ""), innocent);
        }
    }
}
