use approval_core::visible;
use serde_json::{Map, Value};

use crate::{AddressList, Entry};

/// The members of a JSON object, read so that every error names its field. `null` counts as absent,
/// and so does an empty string in an optional member, which some models send for every one.
pub struct Fields<'a> {
    members: &'a Map<String, Value>,
    prefix: String,
}

impl<'a> Fields<'a> {
    /// The members of the object at `path`, which is empty for the payload itself. Only `known` ones are allowed.
    pub fn of(value: &'a Value, path: &str, known: &[&str]) -> Result<Self, String> {
        let (what, prefix) = match path {
            "" => ("the payload".to_owned(), String::new()),
            path => (format!("`{path}`"), format!("{path}.")),
        };
        let expected = || known.join(", ");
        let members = value.as_object().ok_or_else(|| format!("{what} must be an object of {}", expected()))?;
        match members.keys().find(|name| !known.contains(&name.as_str())) {
            Some(name) => {
                let name: String = name.chars().take(64).collect();
                Err(format!("{what} has the unknown field `{}`; its fields are {}", visible(&name), expected()))
            }
            None => Ok(Self { members, prefix }),
        }
    }

    /// A sentence about the member `name`.
    pub fn problem(&self, name: &str, problem: &str) -> String {
        format!("`{}{name}` {problem}", self.prefix)
    }

    /// The optional member `name`, if it is there.
    pub fn get(&self, name: &str) -> Option<&'a Value> {
        self.members.get(name).filter(|value| !value.is_null() && *value != "")
    }

    /// A string that may be absent.
    pub fn optional_text(&self, name: &str) -> Result<Option<&'a str>, String> {
        self.get(name).map(|_| self.text(name)).transpose()
    }

    /// A string that must be there, and may be empty.
    pub fn text(&self, name: &str) -> Result<&'a str, String> {
        let value = self.members.get(name).filter(|value| !value.is_null());
        let value = value.ok_or_else(|| self.problem(name, "is missing; give it as a string"))?;
        value.as_str().ok_or_else(|| self.problem(name, "must be a string"))
    }

    /// A string that is fit for a header: one line of at most `limit` characters.
    pub fn line(&self, name: &str, limit: usize) -> Result<&'a str, String> {
        let text = self.text(name)?;
        if text.chars().nth(limit).is_some() {
            return Err(self.problem(name, &format!("is over the limit of {limit} characters; shorten it")));
        }
        match text.chars().find(|&c| is_control(c)) {
            Some(c) => {
                let what = match c {
                    '\n' | '\r' => "a line break".into(),
                    '\t' => "a tab".into(),
                    _ => format!("the control character U+{:04X}", u32::from(c)),
                };
                let problem = format!("holds {what}; write it as one plain line");
                Err(self.problem(name, &problem))
            }
            None => Ok(text),
        }
    }

    /// One entry or a list, with at most `limit` addresses. Absent is none.
    pub fn addresses(&self, name: &str, limit: usize) -> Result<AddressList, String> {
        let entry = |value: &Value, place: &str| {
            let text = value.as_str().ok_or("must be an address, written as a string");
            text.and_then(|text| Entry::parse(text, limit)).map_err(|problem| self.problem(place, problem))
        };
        let too_many = || self.problem(name, &format!("is over the limit of {limit} addresses; send several mails"));
        let list = AddressList(match self.get(name) {
            None => Vec::new(),
            Some(Value::Array(list)) if list.len() > limit => return Err(too_many()),
            Some(Value::Array(list)) => {
                let entries = list.iter().enumerate().map(|(index, value)| entry(value, &format!("{name}[{index}]")));
                entries.collect::<Result<_, _>>()?
            }
            Some(one) => vec![entry(one, name).map_err(|problem| problem + "; give several as a JSON list")?],
        });
        if list.addresses().count() > limit { Err(too_many()) } else { Ok(list) }
    }
}

/// A Message-ID or a Content-ID, without its angle brackets.
pub(crate) fn bare_id(text: &str) -> Option<&str> {
    let id = text.strip_prefix('<').and_then(|rest| rest.strip_suffix('>')).unwrap_or(text);
    ((1..=900).contains(&id.len()) && id.chars().all(|c| c.is_ascii_graphic() && !"<>".contains(c))).then_some(id)
}

/// Controls, and the two separators that some mail readers take for the end of a header.
pub(crate) fn is_control(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}' | '\u{2029}')
}
