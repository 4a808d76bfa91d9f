use std::fmt;

use crate::{
    Address,
    address::{MAX_BYTES, quoted, unquoted},
    fields::is_control,
    has_encoded_word,
};

/// The content of a header such as `To`.
#[derive(Debug, Default)]
pub struct AddressList(pub Vec<Entry>);

/// One item of an [`AddressList`].
#[derive(Debug, PartialEq, Eq)]
pub enum Entry {
    /// One mailbox.
    One(Address),
    /// `Team: a@example.org, b@example.org;`, or `undisclosed-recipients:;`. The name reaches nobody.
    Group(String, Vec<Address>),
}

impl AddressList {
    /// Every mailbox, inside groups too.
    pub fn addresses(&self) -> impl Iterator<Item = &Address> {
        self.0.iter().flat_map(|entry| match entry {
            Entry::One(address) => std::slice::from_ref(address),
            Entry::Group(_, members) => members,
        })
    }
}

impl Entry {
    /// A group may have `limit` members. The error continues a sentence that names the field.
    pub(crate) fn parse(text: &str, limit: usize) -> Result<Self, &'static str> {
        let Some((name, members)) = text.trim_end().strip_suffix(';').and_then(|group| group.split_once(':')) else {
            return Address::parse(text).map(Self::One);
        };
        let (name, members) = (unquoted(name.trim()), split_addresses(members));
        if members.len() > limit {
            return Err("is a group with more addresses than a mail may have; send several mails");
        }
        let is_plain = !name.contains(['@', '<', '>']) && !has_encoded_word(&name) && !text.contains(is_control);
        if !is_plain || !(1..=MAX_BYTES).contains(&name.len()) {
            return Err("is a group without a plain name; write `Team: a@example.org, b@example.org;`");
        }
        Ok(Self::Group(name, members.into_iter().map(Address::parse).collect::<Result<_, _>>()?))
    }
}

/// The entries of a list as a person types it. A separator ends an address only once there is one, so
/// `Doe, Jane <jane@example.org>` stays whole. So does a group, with its semicolon.
pub fn split_addresses(typed: &str) -> Vec<&str> {
    let (mut is_quoted, mut is_escaped, mut has_address, mut in_group) = (false, false, false, false);
    let (mut entries, mut start, last_semicolon) = (Vec::new(), 0, typed.rfind(';'));
    let is_filler = |c: char| c.is_whitespace() || ",;".contains(c);
    for (at, c) in typed.char_indices() {
        match c {
            _ if is_escaped => is_escaped = false,
            '\\' => is_escaped = is_quoted,
            '"' => is_quoted = !is_quoted,
            _ if is_quoted => {}
            '@' => has_address = true,
            ':' if !has_address && Some(at) < last_semicolon => in_group = true,
            ';' if in_group => {
                entries.push(typed[start..=at].trim_start_matches(is_filler));
                (start, has_address, in_group) = (at + 1, false, false);
            }
            ',' | ';' | '\n' if has_address && !in_group => {
                entries.push(typed[start..at].trim_matches(is_filler));
                (start, has_address) = (at + 1, false);
            }
            _ => {}
        }
    }
    entries.extend(Some(typed[start..].trim_matches(is_filler)).filter(|rest| !rest.is_empty()));
    entries
}

fn joined(items: &[impl ToString]) -> String {
    items.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::One(address) => address.fmt(f),
            Self::Group(name, members) if members.is_empty() => write!(f, "{}:;", quoted(name)),
            Self::Group(name, members) => write!(f, "{}: {};", quoted(name), joined(members)),
        }
    }
}

impl fmt::Display for AddressList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&joined(&self.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_with_groups_is_split_and_written_back() {
        let typed = r#"undisclosed-recipients:;, a@example.org, "A, B": "Doe, J" <j@example.org>, b@example.org;"#;
        let list = AddressList(split_addresses(typed).into_iter().map(|it| Entry::parse(it, 2).unwrap()).collect());
        assert_eq!((list.to_string().as_str(), list.0.len(), list.addresses().count()), (typed, 3, 3));
    }

    #[test]
    fn a_group_hides_nobody() {
        for typed in [
            "boss@example.org:;",
            "boss@example.org: other@example.net;",
            ":;",
            "A\r\nBcc: a@example.org;",
            "A: B: a@example.org;;",
            "A: nobody;",
            "A: a@example.org, b@example.org, c@example.org;",
        ] {
            assert!(Entry::parse(typed, 2).is_err(), "{typed:?}");
        }
    }
}
