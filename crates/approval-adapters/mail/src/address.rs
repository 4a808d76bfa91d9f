use std::fmt;

use approval_core::is_hidden;
use unicode_normalization::is_nfkc;

use crate::{fields::is_control, has_encoded_word};

pub(crate) const MAX_BYTES: usize = 512;
const NOT_AN_ADDRESS: &str = "is not an address; write one `name@example.org` or `Name <name@example.org>`";

/// One mailbox: `name@example.org` or `Name <name@example.org>`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Address {
    /// The display name, unquoted.
    pub name: Option<String>,
    /// The address itself, in its one spelling: an ASCII domain, and quotes only where they are needed.
    pub email: String,
}

impl Address {
    /// Reads the forms that every mail program reads alike. The error continues a sentence that names the field.
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        if text.len() > MAX_BYTES {
            return Err("is over the limit of 512 bytes; shorten it");
        }
        if text.contains(is_control) {
            return Err("holds a control character; write it as one plain line");
        }
        let text = text.trim();
        let (name, typed) = text.strip_suffix('>').and_then(|rest| rest.split_once('<')).unwrap_or(("", text));
        let (local, domain) = typed.split_once('@').ok_or(NOT_AN_ADDRESS)?;
        let email = format!("{}@{}", local_part(local).ok_or(NOT_AN_ADDRESS)?, ascii_domain(domain)?);
        if email.len() > 254 {
            return Err(NOT_AN_ADDRESS);
        }
        let name = unquoted(name.trim());
        // A name that reads as another address would mislead the approver about where the mail goes.
        if name.contains(['@', '>']) && !name.eq_ignore_ascii_case(typed) {
            return Err("has a name that looks like another address; remove the name, or give the two apart");
        }
        if has_encoded_word(&name) {
            return Err("has a MIME-encoded name; write the name as it should be read");
        }
        Ok(Self { name: Some(name).filter(|name| !name.is_empty()), email })
    }

    /// What follows the `@`.
    pub fn domain(&self) -> &str {
        self.email.rsplit('@').next().unwrap_or_default()
    }
}

/// Needless quotes are dropped, so that a rule about an address cannot be passed by quoting it. No quotes admit `@`, `%`,
/// `!` or `:`, by which a relay would send the mail on to another domain.
fn local_part(typed: &str) -> Option<&str> {
    let is_atom_char = |c: char| match c.is_ascii() {
        true => c.is_ascii_alphanumeric() || "#$&'*+-/=?^_`{|}~".contains(c),
        false => !c.is_whitespace() && !is_hidden(c),
    };
    let is_atoms = |text: &str| text.split('.').all(|atom| !atom.is_empty() && atom.chars().all(is_atom_char));
    let local = match typed.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(inside) if is_atoms(inside) => inside,
        // Some relays trim the ends, which would give another address.
        Some(inside) if inside.is_empty() || inside.trim() != inside => return None,
        Some(inside) => inside.chars().all(|c| is_atom_char(c) || " .,".contains(c)).then_some(typed)?,
        None => is_atoms(typed).then_some(typed)?,
    };
    // A compatibility form, such as a full-width @, becomes another character wherever it is normalized.
    (local.len() <= 64 && !has_encoded_word(local) && is_nfkc(local)).then_some(local)
}

/// An international domain is shown, judged and sent in its `xn--` form, in which no letter passes for another.
/// Address literals are left out, since they hide the destination.
fn ascii_domain(typed: &str) -> Result<String, &'static str> {
    let ascii = if typed.is_ascii() { typed.to_owned() } else { idna::domain_to_ascii(typed).unwrap_or_default() };
    let is_label = |label: &str| {
        (1..=63).contains(&label.len())
            && label.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
            && label.trim_matches('-') == label
    };
    if !ascii.split('.').all(is_label) {
        return Err(NOT_AN_ADDRESS);
    }
    if !typed.is_ascii() && idna::domain_to_unicode(&ascii).0 != typed.to_lowercase() {
        return Err("has a domain with characters that stand for others; write it plainly, or in its xn-- form");
    }
    Ok(ascii)
}

/// A display name, in quotes if it needs them.
pub(crate) fn quoted(name: &str) -> String {
    match name.contains(['(', ')', '[', ']', ':', ';', '@', '\\', ',', '"']) {
        true => format!("\"{}\"", name.replace('\\', r"\\").replace('"', "\\\"")),
        false => name.to_owned(),
    }
}

pub(crate) fn unquoted(name: &str) -> String {
    let Some(inside) = name.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) else { return name.to_owned() };
    let mut chars = inside.chars();
    std::iter::from_fn(|| chars.next().and_then(|c| if c == '\\' { chars.next() } else { Some(c) })).collect()
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.name {
            None => f.write_str(&self.email),
            Some(name) => write!(f, "{} <{}>", quoted(name), self.email),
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
            (r#""boss"@example.org"#, "boss@example.org"),
            (r#"J <"j..doe, jr"@example.org>"#, r#"J <"j..doe, jr"@example.org>"#),
            ("山田 <太郎@Bücher.example>", "山田 <太郎@xn--bcher-kva.example>"),
            ("a@ex\u{430}mple.org", "a@xn--exmple-4nf.org"),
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
            "\"a%example.net\"@example.org",
            "\"example.net!a\"@example.org",
            "\"boss \"@example.org",
            "\"a\\\"@example.org",
            "a\u{ff20}example.net@example.org",
            "\u{212a}ate@example.org",
            "bo\u{200b}ss@example.org",
            "a@exam\u{ad}ple.org",
            "a@example.net\u{3002}example.org",
            "A\r\nBcc: x <a@example.org>",
            "=?utf-8?q?Boss?= <a@example.org>",
            "=?utf-8?q?boss?=@example.org",
        ] {
            assert!(Address::parse(typed).is_err(), "{typed:?}");
        }
    }
}
