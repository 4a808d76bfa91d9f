use approval_jcs::{parse, parse_saved, to_string};
use serde_json::json;

use crate::canonical;

#[test]
fn members_are_sorted_at_every_level_and_space_is_dropped() {
    let text = " {\"b\" : [ {\"z\":1,\r\n\t\"\":{ }} , [ ] ], \"\\u0061\": null, \"B\": true, \"aa\": false}\n";
    assert_eq!(canonical(text), r#"{"B":true,"a":null,"aa":false,"b":[{"":{},"z":1},[]]}"#);
}

#[test]
fn keys_sort_by_utf16_and_not_by_their_escapes() {
    assert_eq!(canonical("{\"\u{e000}\":1,\"\u{ffff}\":2,\"😀\":3}"), "{\"😀\":3,\"\u{e000}\":1,\"\u{ffff}\":2}");
    assert_eq!(canonical(r#"{"A":1,"\n":2}"#), r#"{"\n":2,"A":1}"#);
}

#[test]
fn only_what_must_be_escaped_is() {
    let text = r#""\/\u0041\u007f\u2028\uD83D\ude00\u001F\u0008\u000C\u000a\u000d\u0009\u0022\u005C""#;
    assert_eq!(canonical(text), "\"/A\u{7f}\u{2028}😀\\u001f\\b\\f\\n\\r\\t\\\"\\\\\"");
}

#[test]
fn each_character_is_judged_right_at_each_offset() {
    for character in ('\0'..='\u{7f}').chain(['¢', 'ܜ', '😀']) {
        for offset in (0..18).chain(126..130).chain(158..162) {
            for after in [0, 40] {
                let value = json!(format!("{}{character}{}", "x".repeat(offset), "#".repeat(after)));
                assert_eq!(canonical(&value.to_string()), value.to_string());
            }
        }
    }
}

#[test]
fn numbers_are_spelled_as_in_ecmascript() {
    for (text, expected) in [
        ("-0", "0"),
        ("-0.0", "0"),
        ("1.50", "1.5"),
        ("12E2", "1200"),
        ("0.00001", "0.00001"),
        ("1e-6", "0.000001"),
        ("0.0000001", "1e-7"),
        ("-0.00000012", "-1.2e-7"),
        ("0.10000000000000001", "0.1"),
        ("9.000000000000001", "9.000000000000002"),
        ("1e20", "100000000000000000000"),
        ("1000000000000000000000", "1e+21"),
        ("-1230000000000000000000000", "-1.23e+24"),
        ("9007199254740992", "9007199254740992"),
        ("9007199254740994", "9007199254740994"),
        ("1152921504606847000", "1152921504606847000"),
        ("1.7976931348623157e308", "1.7976931348623157e+308"),
        ("4.9e-324", "5e-324"),
        ("1e-999", "0"),
    ] {
        assert_eq!(canonical(text), expected);
    }
}

#[test]
fn whole_numbers_read_as_integers_however_they_are_spelled() {
    let value = parse(b"[7.0, -7e0, -0, 1e19, 1152921504606847000]").unwrap();
    assert_eq!(value, json!([7, -7, 0, 10_000_000_000_000_000_000_u64, 1_152_921_504_606_847_000_u64]));
    assert_eq!(to_string(&json!([7.0, -0.0])).unwrap(), "[7,0]");
}

#[test]
fn a_saved_file_may_have_a_byte_order_mark_and_crlf() {
    assert_eq!(parse_saved("\u{feff}{\r\n\"a\": 1\r\n}\r\n".as_bytes()), Ok(json!({ "a": 1 })));
}
