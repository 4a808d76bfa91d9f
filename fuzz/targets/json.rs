//! The text path, the value path and the one-pass scan agree, and canonical text reads back as itself.
#![no_main]

use approval_jcs::{canonical_len, canonicalize, parse, parse_saved, to_vec};
use serde_json::Value;

libfuzzer_sys::fuzz_target!(|text: &[u8]| {
    if let Some(len) = str::from_utf8(text).ok().and_then(|text| canonical_len(text, 0)) {
        assert_eq!(canonicalize(&text[..len]).as_deref(), Ok(&text[..len]));
    }
    let _ = parse_saved(text).map_err(|error| error.to_string());
    let (value, canonical) = match (parse(text), canonicalize(text)) {
        (Ok(value), Ok(canonical)) => (value, canonical),
        (Err(_), Err(error)) => return assert!(!error.to_string().is_empty()),
        verdicts => panic!("one path refuses what the other reads: {verdicts:?}"),
    };
    assert_eq!(to_vec(&value).as_ref(), Ok(&canonical));
    assert_eq!(canonicalize(&canonical).as_ref(), Ok(&canonical));
    assert_eq!(parse(&canonical).as_ref(), Ok(&value));
    let independent: Value = serde_json::from_slice(text).expect("serde_json reads whatever we read");
    assert_eq!(to_vec(&independent), Ok(canonical));
});
