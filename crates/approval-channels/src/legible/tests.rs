use approval_core::{json, visible, visible_lines};

use super::*;

pub fn finding(text: &str) -> Finding {
    let origin = approval_core::exposure::Origin::new(approval_core::exposure::Surface::Page, "page");
    serde_json::from_value(json!({"origin": origin, "kind": "run", "pointer": "", "text": text})).unwrap()
}

fn prose(text: &str) -> String {
    shown(text, BodyFormat::Text, &[]).replace(ISOLATES, "")
}

/// With `L(`, `R(` and `(` for the isolates.
fn directions(text: &str, format: BodyFormat) -> String {
    let spelt = ISOLATES.into_iter().zip(["L(", "R(", "(", ")"]);
    spelt.fold(shown(text, format, &[]), |text, (signal, name)| text.replace(signal, name))
}

const IN_PLACE: [&str; 12] = [
    "می\u{200c}خواهم نامه\u{200c}ها را بفرستم.",
    "PDF\u{200c}ها و ۱۰\u{200c}تا",
    "क्\u{200d}ष और क्\u{200c}ष",
    "അവന്\u{200d} വന്നു",
    "র\u{200d}্যাব",
    "Thanks ❤\u{fe0f}!",
    "👨\u{200d}👩\u{200d}👧 👩🏽\u{200d}💻",
    "🏳\u{fe0f}\u{200d}🌈 🤷\u{200d}♀\u{fe0f}",
    "1\u{fe0f}\u{20e3} first",
    "(☺\u{fe0e})",
    "🏴\u{e0067}\u{e0062}\u{e0073}\u{e0063}\u{e0074}\u{e007f}",
    "המחיר \u{200f}1,200 \u{200f}₪",
];

#[test]
fn prose_keeps_what_its_script_and_its_emoji_need_and_code_keeps_nothing() {
    for text in IN_PLACE {
        assert_eq!(prose(text), text);
        for format in [BodyFormat::Code, BodyFormat::Html, BodyFormat::Diff] {
            assert_eq!(shown(text, format, &[]).replace(ISOLATES, ""), visible(text));
        }
    }
}

#[test]
fn what_is_out_of_place_is_spelt_out() {
    for text in [
        "pay\u{200c}pal pay\u{200d}pal é\u{fe0f} 1\u{fe0f}0",
        "\u{200c}سلام سلام\u{200c} می\u{200c}\u{200c}روم",
        "שלום \u{202e}321\u{202c} \u{2067}x\u{2069} \u{200e} 12\u{200f}34",
        "pay \u{200f}100 \u{200f}200 é",
        "😀\u{200d} \u{200d}😀 😀\u{200d}a 😀\u{fe01} 😀\u{e0100}",
        "🏴\u{e0068}\u{e0069}\u{e007f} 😀\u{e0067}\u{e0062}\u{e0073}\u{e0063}\u{e0074}\u{e007f}",
        "é\x02\x03\x1b\r\u{85}\u{2028}\u{200b}\u{ad}\u{3164}",
    ] {
        assert_eq!(prose(text), visible(text));
    }
    assert_eq!(prose("❤\u{fe0f}\u{fe0f}"), "❤\u{fe0f}<U+FE0F>");
    assert_eq!(prose("é\r\n\tb\rc\n"), visible_lines("é\r\n\tb\rc\n"));
}

#[test]
fn addresses_and_commands_within_prose_stay_strict() {
    let word = "نامه\u{200c}ای";
    for pattern in
        ["#@x.org", "<a@#>", "(https://x.org/#).", "#.ایران", "/srv/#", "`rm -r #`", "\n$ rm #\n", "\n```\nrm #\n```\n"]
    {
        let exact = pattern.replace('#', word);
        assert_eq!(prose(&format!("{word} {exact} {word}")), format!("{word} {} {word}", visible_lines(&exact)));
    }
}

#[test]
fn each_line_of_prose_has_its_own_direction_and_exact_text_keeps_its_order() {
    for (text, expected) in [
        ("שלם 100 ל Dana היום\nThanks", "R(שלם 100 ל Dana היום)\nThanks"),
        ("PayPal أرسل لك 50 ر.س", "R(PayPal أرسل لك 50 ر.س)"),
        ("محمد will pay the invoice", "محمد will pay the invoice"),
        ("ראה https://x.org/א/ב.", "R(ראה L(https://x.org/(א)/(ב)).)"),
        ("דנה <1@x.org>", "R(דנה L(<1@x.org>))"),
    ] {
        assert_eq!(directions(text, BodyFormat::Text), expected);
    }
    assert_eq!(directions("cp אָב ג ١ ٢", BodyFormat::Code), "cp (אָב) (ג) (١) (٢)");
}

#[test]
fn a_mark_neither_cuts_a_word_nor_is_lost_in_a_diff() {
    let marked = |text, format, found| shown(text, format, &[finding(found)]).replace(ISOLATES, "");
    assert_eq!(marked("می\u{200c}روم", BodyFormat::Text, "روم"), "می\u{200c}\x02روم\x03");
    assert_eq!(marked(" a b\n-x\n+c d\n", BodyFormat::Diff, "b\nc"), " a \x02b\n\x03-x\n+\x02c\x03 d\n");
}

#[test]
fn a_reading_hides_characters_only_if_its_card_spells_some_out() {
    let hides = |format, text| hides_characters(&Reading::new("").body(format, text));
    assert!(!hides(BodyFormat::Text, "❤\u{fe0f} <U+200B>\r\n"));
    assert!(hides(BodyFormat::Code, "❤\u{fe0f}") && hides(BodyFormat::Text, "a\u{200b}"));
}

#[test]
fn code_spells_out_every_carriage_return_and_prose_only_one_after_a_backslash() {
    assert_eq!(shown("a \\\r\nb\r\n", BodyFormat::Code, &[]), "a \\<U+000D>\nb<U+000D>\n");
    for format in [BodyFormat::Text, BodyFormat::Html] {
        assert_eq!(shown("a \\\r\nb\r\n", format, &[]), "a \\<U+000D>\nb\n");
    }
}

#[test]
fn a_diff_spells_out_the_white_space_that_changes() {
    for (old, new, expected) in [
        ("a\r\nb", "a\nb", "-a<U+000D>\n+a\n b\n"),
        ("a\r\nb", "a\r\nb\r", " a<U+000D>\n-b\n+b<U+000D>\n"),
        ("a", "x\r\na", "+x<U+000D>\n a\n"),
        ("a\r\nb\r\nc", "a\r\nx\r\ny", " a\n-b\n-c\n+x\n+y\n"),
        ("a\r\nb", "a\\\r\nb", "-a\n+a\\<U+000D>\n b\n"),
        ("a \nb ", "a\nb ", "-a<U+0020>\n+a\n b \n"),
        ("\ta\nb c", "  a\nb\u{a0}c", "-<U+0009>a\n-b c\n+  a\n+b<U+00A0>c\n"),
        ("\ta", "\t\ta", "-\ta\n+\t\ta\n"),
    ] {
        assert_eq!(shown(&approval_core::Differ::default().lines(old, new), BodyFormat::Diff, &[]), expected);
    }
}

#[test]
fn right_to_left_prose_keeps_balanced_isolates_and_embeddings_and_no_override() {
    for (text, expected) in [
        ("טלפון \u{2066}+972 3 123\u{2069}.", "R(טלפון L(+972 3 123).)"),
        ("טלפון \u{202a}+972 3 123\u{202c}", "R(טלפון L(+972 3 123))"),
        ("ראה \u{2068}x.org\u{2069} ב\u{2066}PayPal\u{2069}", "R(ראה (L(x.org)) בL(PayPal))"),
    ] {
        assert_eq!(directions(text, BodyFormat::Text), expected);
    }
    for text in [
        "call é \u{2067}1 2\u{2069}",
        "שלם \u{202d}1 2\u{202c}",
        "שלם \u{2066}1 2",
        "שלם 1\u{2069} \u{2066}2",
        "שלם \u{2066}1 2\u{202c}",
        "שלם \u{2066}\u{2069}",
        "שלם 1\u{2066}00\u{2069}",
        "שלם \u{2066}1\u{2069}\u{2066}00\u{2069}",
        "ראה x.org/\u{2067}a/b\u{2069}",
        "ראה `rm \u{2067}a b\u{2069}`",
    ] {
        assert_eq!(prose(text), visible(text));
    }
}
