//! Typed reading of a YAML tree. Every fault names the line, the key path and what would be right.

use std::{fmt::Display, str::FromStr, time::Duration};

use approval_log::{InvalidValue, Money, parse_duration};

use super::{
    Fault, Node, Result, quote,
    yaml::{Entry, Value},
};

/// A value and its place in the file.
#[derive(Clone)]
pub(crate) struct Field<'a> {
    value: &'a Value,
    line: usize,
    path: String,
    /// Whether a bare `true` or `false` is no text.
    is_strict: bool,
}

/// A mapping whose keys have been checked.
pub(crate) struct Table<'a> {
    field: Field<'a>,
    entries: &'a [Entry],
}

impl<'a> Field<'a> {
    pub fn root(node: &'a Node) -> Self {
        Self { value: &node.value, line: node.line, path: String::new(), is_strict: false }
    }

    pub fn strict(self, is_strict: bool) -> Self {
        Self { is_strict, ..self }
    }

    pub fn path(&self) -> &str {
        &self.path
    }

    pub fn line(&self) -> usize {
        self.line
    }

    pub fn fault(&self, message: impl Display) -> Fault {
        let separator = if self.path.is_empty() { "" } else { ": " };
        Fault::new("schema-invalid", self.line, format!("{}{separator}{message}", self.path))
    }

    pub fn expected(&self, what: impl Display) -> Fault {
        let found = match self.value {
            Value::Null => "nothing".into(),
            Value::Scalar { text, plain: true } => quote(text),
            Value::Scalar { text, plain: false } => format!("the quoted text {}", quote(text)),
            Value::List(nodes) if nodes.is_empty() => "an empty list".into(),
            Value::List(_) => "a list".into(),
            Value::Map(_) => "a mapping".into(),
        };
        self.fault(format_args!("expected {what}, found {found}"))
    }

    /// A closed mapping: any key but `keys` is a fault.
    pub fn table(self, keys: &[&str]) -> Result<Table<'a>> {
        let table = self.open_table()?;
        match table.entries.iter().find(|entry| !keys.contains(&&*entry.key)) {
            Some(entry) => Err(table.child(entry).fault(format_args!("unknown key; {}", suggest(&entry.key, keys)))),
            None => Ok(table),
        }
    }

    /// A mapping whose keys are not ours to judge.
    pub fn open_table(self) -> Result<Table<'a>> {
        match self.value {
            Value::Map(entries) => Ok(Table { field: self, entries }),
            _ => Err(self.expected("a mapping (`key: value` lines, or `{}`)")),
        }
    }

    /// A mapping from ids that the author chooses.
    pub fn by_id<T, C: FromIterator<T>>(self, mut read: impl FnMut(&str, Self) -> Result<T>) -> Result<C> {
        let table = self.open_table()?;
        let read_entry = |(id, field): (&str, Self)| match is_id(id) {
            true => read(id, field),
            false => Err(field.fault(format_args!("this name must be {ID}"))),
        };
        table.entries().map(read_entry).collect()
    }

    pub fn list<T>(self, mut read: impl FnMut(Self) -> Result<T>) -> Result<Vec<T>> {
        let Value::List(nodes) = self.value else { return Err(self.expected("a list, such as [a, b]")) };
        let item = |(index, node): (usize, &'a Node)| {
            read(Self { value: &node.value, line: node.line, path: format!("{}[{index}]", self.path), ..self })
        };
        nodes.iter().enumerate().map(item).collect()
    }

    pub fn non_empty_list<T>(self, read: impl FnMut(Self) -> Result<T>) -> Result<Vec<T>> {
        match self.value {
            Value::List(nodes) if nodes.is_empty() => Err(self.expected("at least one entry")),
            _ => self.list(read),
        }
    }

    /// A list, or one entry without the brackets.
    pub fn one_or_more<T>(self, mut read: impl FnMut(Self) -> Result<T>) -> Result<Vec<T>> {
        if matches!(self.value, Value::List(_)) { self.non_empty_list(read) } else { Ok(vec![read(self)?]) }
    }

    /// The value under `key`, if this is a mapping that has it.
    pub fn peek(&self, key: &str) -> Option<Self> {
        self.clone().open_table().ok()?.get(key)
    }

    pub fn is_mapping(&self) -> bool {
        matches!(self.value, Value::Map(_))
    }

    /// Any scalar as it was spelt, even one that looks like a number.
    pub fn as_text(&self) -> Option<&'a str> {
        match self.value {
            Value::Scalar { text, .. } if !self.is_strict || self.as_boolean().is_none() => Some(text),
            _ => None,
        }
    }

    pub fn as_unquoted(&self) -> Option<&'a str> {
        self.as_text().filter(|_| matches!(self.value, Value::Scalar { plain: true, .. }))
    }

    fn as_number(&self) -> Option<f64> {
        self.as_unquoted()?.parse().ok().filter(|number: &f64| number.is_finite())
    }

    pub fn text(self) -> Result<String> {
        self.text_where("text", |_| true)
    }

    pub fn text_where(self, what: &str, is_valid: impl Fn(&str) -> bool) -> Result<String> {
        self.as_text().filter(|text| is_valid(text)).map(String::from).ok_or_else(|| self.expected(what))
    }

    pub fn id(self) -> Result<String> {
        self.text_where(ID, is_id)
    }

    pub fn one_of(self, words: &[&'static str]) -> Result<&'static str> {
        let text = self.as_text().ok_or_else(|| self.expected(format_args!("one of {}", words.join(", "))))?;
        let word = words.iter().copied().find(|word| *word == text);
        word.ok_or_else(|| self.fault(format_args!("{} is not allowed; {}", quote(text), suggest(text, words))))
    }

    pub fn parse<T: FromStr<Err = InvalidValue>>(self) -> Result<T> {
        self.as_text().ok_or_else(|| self.expected("text"))?.parse().map_err(|error| self.fault(error))
    }

    pub fn duration(self) -> Result<Duration> {
        let text = self.as_text().ok_or_else(|| self.expected("a duration such as 15m"))?;
        parse_duration(text).map_err(|error| self.fault(error))
    }

    pub fn boolean(self) -> Result<bool> {
        self.as_boolean().ok_or_else(|| self.expected("true or false"))
    }

    fn as_boolean(&self) -> Option<bool> {
        let Value::Scalar { text, plain: true } = self.value else { return None };
        match &**text {
            "true" | "True" | "TRUE" => Some(true),
            "false" | "False" | "FALSE" => Some(false),
            _ => None,
        }
    }

    pub fn number(self) -> Result<f64> {
        self.as_number().ok_or_else(|| self.expected("a number"))
    }

    /// A boolean or a number if it is spelt as one without quotes, and otherwise text.
    pub fn scalar(self) -> Result<serde_json::Value> {
        if let Some(boolean) = self.as_boolean() {
            return Ok(boolean.into());
        }
        let text = self.as_text().ok_or_else(|| self.expected("a text, a number, true or false"))?;
        let number = self.as_unquoted().and_then(|text| text.parse::<serde_json::Number>().ok());
        Ok(number.map_or(text.into(), Into::into))
    }

    pub fn json(self) -> Result<serde_json::Value> {
        match self.value {
            Value::Null => Ok(serde_json::Value::Null),
            Value::Scalar { .. } => self.scalar(),
            Value::List(_) => self.list(Self::json).map(Into::into),
            Value::Map(_) => self.open_table()?.entries().map(|(key, field)| Ok((key, field.json()?))).collect(),
        }
    }

    pub fn count(self) -> Result<u64> {
        let count = self.as_unquoted().and_then(|text| text.parse().ok());
        count.filter(|&count| count > 0).ok_or_else(|| self.expected("a whole number above 0"))
    }

    pub fn fraction(self) -> Result<f64> {
        self.as_number().filter(|n| (0.0..=1.0).contains(n)).ok_or_else(|| self.expected("a number from 0 to 1"))
    }

    pub fn positive_fraction(self) -> Result<f64> {
        self.as_number().filter(|&n| n > 0.0 && n <= 1.0).ok_or_else(|| self.expected("a number above 0, at most 1"))
    }

    /// A number or a decimal string: exact to six decimals, and rounded beyond them.
    pub fn amount(&self) -> Result<Money> {
        let text = self.as_text().unwrap_or_default();
        let rounded = || Money::from_dollars(text.parse().ok()?).ok();
        let amount = text.parse().ok().or_else(rounded);
        amount.ok_or_else(|| self.expected("an amount of US dollars from 0 to 10^12, such as 0.25"))
    }

    /// A spelling of the value that is the same for any key order, quoting and layout.
    pub fn canonical(&self) -> String {
        match self.value {
            Value::Null => "null".into(),
            Value::Scalar { text, .. } if is_id(text) => text.to_string(),
            Value::Scalar { text, .. } => self.as_number().map_or_else(|| format!("{text:?}"), |n| n.to_string()),
            Value::List(nodes) => {
                let items: Vec<_> = nodes.iter().map(|node| Field::root(node).canonical()).collect();
                format!("[{}]", items.join(", "))
            }
            Value::Map(entries) => {
                let pair = |entry: &Entry| format!("{}: {}", segment(&entry.key), Field::root(&entry.node).canonical());
                let mut pairs: Vec<_> = entries.iter().map(pair).collect();
                pairs.sort();
                format!("{{{}}}", pairs.join(", "))
            }
        }
    }
}

impl<'a> Table<'a> {
    pub fn get(&self, key: &str) -> Option<Field<'a>> {
        self.entries.iter().find(|entry| &*entry.key == key).map(|entry| self.child(entry))
    }

    pub fn optional<T>(&self, key: &str, read: impl FnOnce(Field<'a>) -> Result<T>) -> Result<Option<T>> {
        self.get(key).map(read).transpose()
    }

    /// The value of `key`; `example` goes into the advice if it is missing.
    pub fn required(&self, key: &str, example: &str) -> Result<Field<'a>> {
        let advice = || self.field.fault(format_args!("`{key}` is missing; add it, as in `{key}: {example}`"));
        self.get(key).ok_or_else(advice)
    }

    /// The closed mapping under `key`, which is empty if the key is absent.
    pub fn section(&self, key: &str, keys: &[&str]) -> Result<Self> {
        let empty = || Self { field: self.at(key, self.field.line, &Value::Null), entries: &[] };
        Ok(self.optional(key, |field| field.table(keys))?.unwrap_or_else(empty))
    }

    pub fn entries(&self) -> impl Iterator<Item = (&'a str, Field<'a>)> {
        self.entries.iter().map(|entry| (&*entry.key, self.child(entry)))
    }

    fn child(&self, entry: &'a Entry) -> Field<'a> {
        self.at(&entry.key, entry.line, &entry.node.value)
    }

    fn at(&self, key: &str, line: usize, value: &'a Value) -> Field<'a> {
        let separator = if self.field.path.is_empty() { "" } else { "." };
        Field { value, line, path: format!("{}{separator}{}", self.field.path, segment(key)), ..self.field }
    }
}

const ID: &str = "an id of a-z, 0-9, _ and - that starts with a letter or digit";

pub(crate) fn is_id(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_' | b'-'))
}

/// A key as part of a path. Quoting keeps paths unambiguous and printable.
fn segment(key: &str) -> String {
    if is_id(key) { key.into() } else { format!("{key:?}") }
}

pub(crate) fn suggest(given: &str, known: &[&str]) -> String {
    nearest(given, known)
        .map_or_else(|| format!("use one of {}", known.join(", ")), |word| format!("did you mean `{word}`?"))
}

/// The word that `given` is probably a slip for.
pub(crate) fn nearest<'a>(given: &str, known: &[&'a str]) -> Option<&'a str> {
    let given: String = given.chars().take(80).flat_map(char::to_lowercase).collect();
    let (distance, word) = known.iter().map(|&word| (strsim::osa_distance(&given, word), word)).min()?;
    (distance <= word.len() / 3).then_some(word)
}
