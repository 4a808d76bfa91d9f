use approval_jcs::{MAX_DEPTH, canonicalize, parse, parse_saved, to_vec, write};
use serde_json::{Value, json};

use crate::canonical;

#[track_caller]
fn refused(text: impl AsRef<[u8]>, message: &str) {
    let error = parse(text.as_ref()).unwrap_err();
    assert!(error.to_string().contains(message), "{error}");
    assert_eq!(canonicalize(text.as_ref()), Err(error));
}

#[test]
fn duplicate_keys() {
    refused(r#"{"to":1,"to":1}"#, r#"line 1, column 9: duplicate key "to"; keep only one"#);
    refused("[{\"é\":1,\r\n\"a\":\"é\",\"\\u00e9\":2}]", r#"line 2, column 9: duplicate key "é""#);
}

#[test]
fn a_quoted_key_is_short_and_cannot_drive_a_terminal() {
    let key = format!("\\u001b\u{202e}{}", "é".repeat(1000));
    let message = parse(format!(r#"{{"{key}":1,"{key}":2}}"#).as_bytes()).unwrap_err().to_string();
    assert!(message.len() < 250 && !message.contains(['\u{1b}', '\u{202e}']), "{message}");
}

#[test]
fn broken_unicode() {
    for text in [r#""\ud800""#, r#""\udc00\ud800""#, r#""\ud800\u0041""#, r#""\ud800x""#] {
        refused(text, "line 1, column 2: lone surrogate");
    }
    refused(b"[\n\"caf\xE9\"]", "line 2, column 5: invalid UTF-8");
    refused(b"\"\xED\xA0\x80\"", "invalid UTF-8");
}

#[test]
fn integers_that_would_change() {
    // The third is 2^60: a double holds it exactly, but its canonical text is 1152921504606847000.
    for text in ["9007199254740993", "-9007199254740993", "1152921504606846976", "18446744073709551615"] {
        refused(text, &format!("the integer {text} would be rounded"));
        assert!(to_vec(&serde_json::from_str(text).unwrap()).unwrap_err().to_string().contains(text));
    }
    refused("1000000000000000000000001", "would be rounded");
}

#[test]
fn numbers_that_are_not_finite() {
    refused("-1e309", "too large");
    refused("9".repeat(400), "too large");
    refused("NaN", "no NaN or Infinity");
    refused("-Infinity", "malformed number");
}

#[test]
fn nesting_past_the_limit() {
    for (open, close) in [("[", "]"), (r#"{"a":"#, "}")] {
        let nested = |depth| format!("{}0{}", open.repeat(depth), close.repeat(depth));
        assert_eq!(canonical(&nested(MAX_DEPTH)), nested(MAX_DEPTH));
        refused(nested(MAX_DEPTH + 1), "limit of 100 levels");
        let too_deep: Value = serde_json::from_str(&nested(MAX_DEPTH + 1)).unwrap();
        assert!(to_vec(&too_deep).unwrap_err().to_string().contains("limit of 100 levels"));
    }
}

#[test]
fn broken_syntax() {
    for text in ["01", "-", "1.", "1.e3", "1e", "1e+"] {
        refused(text, "malformed number");
    }
    for text in [r#""C:\Users""#, r#""\u12""#, r#""\u+123""#, "\"\\", "\"\\é\""] {
        refused(text, "invalid escape");
    }
    refused("{} {}", "column 4: more text follows");
    refused("{\"a\":1,\n}", "line 1, column 7: trailing comma");
    refused("{\n// why\n}", "line 2, column 1: JSON has no comments");
    refused("```json\n{}\n```", "a Markdown code fence");
    refused("{'a':1}", "expected a key in double quotes");
    refused(r#"{"a" 1}"#, "expected ':'");
    refused("[1 2]", "expected ',' or ']', but found '2'");
    refused(r#"{"a":[1]"#, "expected ',' or '}', but the text ends");
    refused("[\"abc", "column 2: this string never ends");
    refused("\"a\nb\"", "line break inside a string");
    refused("\"a\tb\"", r"write it as \u0009");
    refused("\u{feff}{}", "byte-order mark");
}

#[test]
fn empty_and_utf16_files() {
    for file in ["", " \r\n", "\u{feff}"] {
        assert!(parse_saved(file.as_bytes()).unwrap_err().to_string().contains("empty"));
    }
    for text in ["{}", "\u{feff}{}"] {
        for to_bytes in [u16::to_le_bytes, u16::to_be_bytes] {
            let file: Vec<u8> = text.encode_utf16().flat_map(to_bytes).collect();
            assert_eq!(parse_saved(&file).unwrap_err().to_string(), "the text is UTF-16; save it as UTF-8");
        }
    }
}

#[test]
fn a_refused_write_leaves_the_buffer_as_it_was() {
    let mut out = b"kept ".to_vec();
    assert!(write(&json!(["first", u64::MAX]), &mut out).is_err());
    write(&json!([1]), &mut out).unwrap();
    assert_eq!(out, b"kept [1]");
}
