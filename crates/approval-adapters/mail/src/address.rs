use std::fmt;

use crate::{fields::is_control, has_encoded_word};

const NOT_AN_ADDRESS: &str = "is not an address; write one `name@example.org` or `Name <name@example.org>`";

/// One mailbox: `name@example.org` or `Name <name@example.org>`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Address {
    /// The display name, unquoted.
    pub name: Option<String>,
    /// The address itself, in ASCII.
    pub email: String,
}

impl Address {
    /// Reads the forms that every mail program reads alike. The error continues a sentence that names the field.
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        if text.len() > 512 {
            return Err("is over the limit of 512 bytes; shorten it");
        }
        if text.contains(is_control) {
            return Err("holds a control character; write it as one plain line");
        }
        let text = text.trim();
        let (name, email) = text.strip_suffix('>').and_then(|rest| rest.split_once('<')).unwrap_or(("", text));
        if !email.is_ascii() {
            return Err("must be an ASCII address; write an international domain in its xn-- form");
        }
        if !is_plain_address(email) {
            return Err(NOT_AN_ADDRESS);
        }
        let name = unquoted(name.trim());
        // A name that reads as another address would mislead the approver about where the mail goes.
        if name.contains(['@', '>']) && !name.eq_ignore_ascii_case(email) {
            return Err("has a name that looks like another address; remove the name, or give the two apart");
        }
        if has_encoded_word(&name) {
            return Err("has a MIME-encoded name; write the name as it should be read");
        }
        Ok(Self { name: Some(name).filter(|name| !name.is_empty()), email: email.to_owned() })
    }

    /// What follows the `@`.
    pub fn domain(&self) -> &str {
        self.email.rsplit('@').next().unwrap_or_default()
    }
}

/// Quoted local parts, address literals and the `%` and `!` routes are left out: each can hide the real destination.
fn is_plain_address(email: &str) -> bool {
    let Some((local, domain)) = email.split_once('@') else { return false };
    let word = |text: &str, others: &str| {
        !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || others.contains(c))
    };
    let label = |label: &str| word(label, "-") && label.len() <= 63 && label.trim_matches('-') == label;
    email.len() <= 254
        && local.len() <= 64
        && !has_encoded_word(local)
        && local.split('.').all(|atom| word(atom, "#$&'*+-/=?^_`{|}~"))
        && domain.split('.').all(label)
}

fn unquoted(name: &str) -> String {
    let Some(inside) = name.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) else { return name.to_owned() };
    let mut chars = inside.chars();
    std::iter::from_fn(|| chars.next().and_then(|c| if c == '\\' { chars.next() } else { Some(c) })).collect()
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.name {
            None => f.write_str(&self.email),
            Some(name) if name.contains(['(', ')', '[', ']', ':', ';', '@', '\\', ',', '"']) => {
                write!(f, "\"{}\" <{}>", name.replace('\\', r"\\").replace('"', "\\\""), self.email)
            }
            Some(name) => write!(f, "{name} <{}>", self.email),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_forms_that_people_write_are_read_and_written_back() {
        for (typed, written) in [
            (" o'neil+tag@mail.example.org ", "o'neil+tag@mail.example.org"),
            ("<a@example.org>", "a@example.org"),
            ("Zoë Q. Smith<a@example.org>", "Zoë Q. Smith <a@example.org>"),
            ("Doe, Jane <a@example.org>", r#""Doe, Jane" <a@example.org>"#),
            (r#""Jane \"JD\" \\ Doe" <a@example.org>"#, r#""Jane \"JD\" \\ Doe" <a@example.org>"#),
            ("A@example.org <a@example.org>", r#""A@example.org" <a@example.org>"#),
        ] {
            let address = Address::parse(typed).unwrap();
            assert_eq!(address.to_string(), written);
            assert_eq!(Address::parse(written).unwrap(), address);
        }
    }

    #[test]
    fn anything_that_could_be_read_as_another_destination_is_refused() {
        for typed in [
            "",
            "example.org",
            "a@",
            "a..b@example.org",
            "a@example.org, b@example.org",
            "a@example.org, B <b@example.org>",
            "A <a@example.org>, B <b@example.org>",
            "boss@example.org <other@example.net>",
            "a%example.net@example.org",
            "\"a@example.net\"@example.org",
            "a@[127.0.0.1]",
            "a@ex\u{430}mple.org",
            "A\r\nBcc: x <a@example.org>",
            "=?utf-8?q?Boss?= <a@example.org>",
            "=?utf-8?q?boss?=@example.org",
        ] {
            assert!(Address::parse(typed).is_err(), "{typed:?}");
        }
    }
}
