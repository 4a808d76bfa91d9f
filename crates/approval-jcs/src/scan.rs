//! Recognising text that is canonical already, without building or copying anything.

use crate::number::Literal;
use crate::{MAX_DEPTH, string};

/// The length of the value that `text` starts with, if one pass shows that it is in canonical form.
///
/// `depth` is the number of arrays and objects around it. `None` proves nothing: rare spellings, such as a key with
/// an escape or a number with an exponent, are left to [`canonicalize`](crate::canonicalize).
///
/// ```
/// assert_eq!(approval_jcs::canonical_len(r#"{"a":1,"b":[]},"#, 0), Some(14));
/// assert_eq!(approval_jcs::canonical_len(r#"{"b":[],"a":1}"#, 0), None);
/// ```
#[inline]
#[doc(hidden)]
pub fn canonical_len(text: &str, depth: usize) -> Option<usize> {
    value(text.as_bytes(), depth).map(|rest| text.len() - rest.len())
}

/// Each of these returns what follows the part that it recognised.
#[inline]
fn value(bytes: &[u8], depth: usize) -> Option<&[u8]> {
    match bytes {
        [b'"', rest @ ..] => string_end(rest),
        [b'{' | b'[', ..] if depth >= MAX_DEPTH => None,
        [b'{', b'}', rest @ ..] | [b'[', b']', rest @ ..] => Some(rest),
        [b'{', rest @ ..] => members(rest, depth + 1),
        [b'[', rest @ ..] => elements(rest, depth + 1),
        [b'n', b'u', b'l', b'l', rest @ ..] | [b't', b'r', b'u', b'e', rest @ ..] => Some(rest),
        [b'f', b'a', b'l', b's', b'e', rest @ ..] => Some(rest),
        _ => bytes.get(Literal::read(bytes).ok().filter(|number| number.is_plainly_canonical())?.text.len()..),
    }
}

fn members(mut bytes: &[u8], depth: usize) -> Option<&[u8]> {
    let mut previous = None;
    loop {
        let quoted = bytes.strip_prefix(b"\"")?;
        let (key, rest) = quoted.split_at(string::plain_len(quoted));
        if previous.replace(key).is_some_and(|previous| string::key_order(previous, key).is_ge()) {
            return None;
        }
        match value(rest.strip_prefix(b"\":")?, depth)? {
            [b',', rest @ ..] => bytes = rest,
            rest => return rest.strip_prefix(b"}"),
        }
    }
}

fn elements(mut bytes: &[u8], depth: usize) -> Option<&[u8]> {
    loop {
        match value(bytes, depth)? {
            [b',', rest @ ..] => bytes = rest,
            rest => return rest.strip_prefix(b"]"),
        }
    }
}

#[inline]
fn string_end(mut bytes: &[u8]) -> Option<&[u8]> {
    loop {
        match &bytes[string::plain_len(bytes)..] {
            [b'"', rest @ ..] => return Some(rest),
            [b'\\', b'"' | b'\\' | b'b' | b'f' | b'n' | b'r' | b't', rest @ ..] => bytes = rest,
            _ => return None,
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn nesting_counts_from_the_given_depth() {
        assert_eq!(canonical_len("[[]]", MAX_DEPTH - 2), Some(4));
        assert_eq!(canonical_len("[[]]", MAX_DEPTH - 1), None);
    }

    #[test]
    fn keys_are_in_utf16_order() {
        assert!(canonical_len("{\"\u{1f600}\":0,\"\u{fb33}\":0}", 0).is_some());
        assert!(canonical_len("{\"\u{fb33}\":0,\"\u{1f600}\":0}", 0).is_none());
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 20_000, rng_seed: RngSeed::Fixed(8785), ..Default::default() })]

        #[test]
        fn what_is_recognised_is_canonical(at in 0..64_usize, cut in 0..3_usize, put in r#"[-0-9a-fnu.E"\\/,: \t{}\[\]]{0,2}"#) {
            let mut text = r#"{"a":[0,-10.5,0.000001,null,true,{}],"b":"x\n\"y","c":{"d":false,"e":100}}"#.to_owned();
            prop_assert_eq!(canonical_len(&text, 0), Some(text.len()));
            text.replace_range(at..at + cut, &put);
            if let Some(len) = canonical_len(&text, 0) {
                let recognised = &text.as_bytes()[..len];
                prop_assert_eq!(crate::canonicalize(recognised), Ok(recognised.to_vec()));
            }
        }
    }
}
