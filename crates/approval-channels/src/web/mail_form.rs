//! A mail's payload as the fields of a form, and back. What the human did not touch stays byte for byte.

use approval_core::Value;
use approval_mail::split_addresses;

/// Each list's member in the payload, and its label.
pub const LISTS: [(&str, &str); 4] = [("to", "To"), ("cc", "Cc"), ("bcc", "Bcc"), ("reply_to", "Reply-To")];

/// The members that hold its content.
pub const CONTENTS: [&str; 2] = ["body", "html"];

/// What the field `name` first holds.
pub fn shown(mail: &Value, name: &str) -> String {
    match &mail[name] {
        Value::Array(list) => list.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(", "),
        other => unix_lines(other.as_str().unwrap_or_default()),
    }
}

/// `typed` gives a field as the browser sent it. One that it did not send is untouched.
pub fn edited<'a>(original: &Value, typed: impl Fn(&str) -> Option<&'a str>) -> Value {
    let mut mail = original.as_object().cloned().unwrap_or_default();
    let changed = |name| typed(name).map(unix_lines).filter(|text| *text != shown(original, name));
    for (name, _) in LISTS {
        match changed(name).as_deref().map(split_addresses) {
            Some(list) if list.is_empty() => drop(mail.remove(name)),
            Some(list) => drop(mail.insert(name.into(), list.into())),
            None => {}
        }
    }
    // Enter at the end of a one-line field is a habit, and no part of the subject.
    mail.extend(changed("subject").map(|subject| ("subject".into(), subject.trim_matches('\n').into())));
    for name in CONTENTS {
        let before = original[name].as_str().unwrap_or_default();
        mail.extend(changed(name).map(|text| (name.into(), with_line_ends_of(before, text).into())));
    }
    mail.into()
}

/// An adapter's complaint about a member, such as `` `cc[1]` is not an address``, as one about the form's field.
pub fn problem<'a>(complaint: &str, typed: impl Fn(&str) -> &'a str) -> Option<(&'static str, String)> {
    let (member, rest) = complaint.split_once('`')?.1.split_once('`')?;
    let (member, index) = member.trim_end_matches(']').split_once('[').unwrap_or((member, ""));
    let mut fields = LISTS.into_iter().chain([("subject", "The subject"), ("body", "The text"), ("html", "The HTML")]);
    let (name, label) = fields.find(|(name, _)| *name == member)?;
    let address = index.parse().ok().and_then(|index: usize| split_addresses(typed(name)).get(index).copied());
    let what = address.map_or(label.into(), |address| format!("“{address}”"));
    Some((name, format!("{what}{}.", rest.replace('`', ""))))
}

/// A browser sends every line end as CRLF, whatever it was given.
fn unix_lines(text: &str) -> String {
    text.replace("\r\n", "\n")
}

fn with_line_ends_of(original: &str, text: String) -> String {
    let mostly_crlf = 2 * original.matches("\r\n").count() > original.matches('\n').count();
    if mostly_crlf { text.replace('\n', "\r\n") } else { text }
}

#[cfg(test)]
mod tests {
    use approval_core::json;

    use super::*;

    /// The form as a browser sends it, after `changes`.
    fn submit(mail: &Value, changes: &[(&'static str, &str)]) -> Value {
        let names = ["to", "cc", "bcc", "reply_to", "subject", "body"];
        let mut form = std::collections::HashMap::from(names.map(|name| (name, shown(mail, name))));
        form.extend(changes.iter().map(|(name, text)| (*name, text.to_string())));
        form.values_mut().for_each(|text| *text = text.replace('\n', "\r\n"));
        edited(mail, |name| form.get(name).map(String::as_str))
    }

    #[test]
    fn what_is_untouched_stays_byte_for_byte() {
        let mut mail = json!({
            "to": " a@example.org", "cc": [], "bcc": null, "reply_to": ["Doe, Jane <j@example.org> ", "b@example.org"],
            "subject": " Hi ", "body": "\none\r\ntwo\n\u{200b} ", "attachments": [{"filename": "a"}],
        });
        assert_eq!(submit(&mail, &[]), mail);
        let edited = submit(&mail, &[("subject", "Hello")]);
        mail["subject"] = "Hello".into();
        assert_eq!(edited, mail);
    }

    #[test]
    fn enter_after_the_subject_changes_nothing() {
        let mail = json!({"subject": "Hi"});
        assert_eq!(submit(&mail, &[("subject", "Hi\n")]), mail);
    }

    #[test]
    fn a_complaint_names_what_was_typed_and_no_member() {
        let complain = |changes: &[(&'static str, &'static str)]| {
            let mail =
                submit(&json!({"from": "a@example.org", "to": "b@example.org", "subject": "", "body": ""}), changes);
            let (name, words) = problem(&approval_mail::Mail::parse(&mail, 3).unwrap_err(), |_| changes[0].1).unwrap();
            assert!(name == changes[0].0 && !words.contains(['`', '[']) && !words.contains("JSON"), "{words}");
            words
        };
        assert!(complain(&[("cc", "c@example.org, nobody")]).starts_with("“nobody” is not an address"));
        assert!(complain(&[("to", "b@example.org c@example.org")]).contains("is not an address"));
        assert_eq!(complain(&[("to", "")]), "To needs at least one address.");
        assert_eq!(complain(&[("subject", "One\nTwo")]), "The subject holds a line break; write it as one plain line.");
    }

    #[test]
    fn an_edited_body_keeps_its_kind_of_line_end() {
        for (before, after) in [("a\nb", "a\nc\n"), ("a\r\nb", "a\r\nc\r\n"), ("a", "a\nc\n")] {
            assert_eq!(submit(&json!({"body": before}), &[("body", "a\nc\n")]), json!({"body": after}));
        }
    }

    #[test]
    fn recipients_are_read_as_people_type_them() {
        let typed =
            "a@example.org,, Doe, Jane <j@example.org>; \"b@example.org, \\\"B\" <b@example.org>\n c@example.org, ";
        let to =
            ["a@example.org", "Doe, Jane <j@example.org>", r#""b@example.org, \"B" <b@example.org>"#, "c@example.org"];
        assert_eq!(submit(&json!({"bcc": ["x@example.org"]}), &[("to", typed), ("bcc", " ")]), json!({"to": to}));
    }
}
