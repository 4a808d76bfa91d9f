use approval_core::visible;
use serde_json::{Map, Value};

use crate::Address;

/// The members of a JSON object, read so that every error names its field. `null` counts as absent.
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

    /// The member `name`, if it is there.
    pub fn get(&self, name: &str) -> Option<&'a Value> {
        self.members.get(name).filter(|value| !value.is_null())
    }

    /// A string that may be absent.
    pub fn optional_text(&self, name: &str) -> Result<Option<&'a str>, String> {
        self.get(name).map(|value| value.as_str().ok_or_else(|| self.problem(name, "must be a string"))).transpose()
    }

    /// A string that must be there.
    pub fn text(&self, name: &str) -> Result<&'a str, String> {
        self.optional_text(name)?.ok_or_else(|| self.problem(name, "is missing; give it as a string"))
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

    /// One address or a list of at most `limit`. Absent is none.
    pub fn addresses(&self, name: &str, limit: usize) -> Result<Vec<Address>, String> {
        let address = |value: &Value, place: &str| {
            let text = value.as_str().ok_or("must be an address, written as a string");
            text.and_then(Address::parse).map_err(|problem| self.problem(place, problem))
        };
        match self.get(name) {
            None => Ok(Vec::new()),
            Some(Value::Array(list)) if list.len() > limit => {
                Err(self.problem(name, &format!("is over the limit of {limit} addresses; send several mails")))
            }
            Some(Value::Array(list)) => {
                list.iter().enumerate().map(|(index, value)| address(value, &format!("{name}[{index}]"))).collect()
            }
            Some(one) => Ok(vec![address(one, name).map_err(|problem| problem + "; give several as a JSON list")?]),
        }
    }
}

/// Controls, and the two separators that some mail readers take for the end of a header.
pub(crate) fn is_control(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}' | '\u{2029}')
}
