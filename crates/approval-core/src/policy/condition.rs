//! The tests under a rule's `when`. Each holds, fails, or cannot be decided.

use std::fmt;

use serde_json::Value;

use crate::{
    Facts,
    document::{Field, Result},
};

const TESTS: &[&str] = &["is", "not", "prefix", "domain", "min", "max", "over", "absent", "all", "any"];

/// In this order, "and" is the least of its parts and "or" the greatest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Truth {
    No,
    Undecided,
    Yes,
}

/// One entry of a `when`.
#[derive(Debug, Clone)]
pub(super) struct Condition {
    /// A fact's name or `payload`, then any members or positions, joined by dots.
    pub fact: String,
    pub line: usize,
    /// All must hold.
    pub tests: Vec<Test>,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Test {
    Is(Vec<Value>),
    Not(Vec<Test>),
    Prefix(Vec<String>),
    Domain(Vec<String>),
    Min(f64),
    Max(f64),
    Over(f64),
    Absent(bool),
    All(Vec<Test>),
    Any(Vec<Test>),
}

impl Condition {
    pub fn read(fact: &str, field: Field) -> Result<Self> {
        if fact == "payload" || fact.split('.').any(str::is_empty) {
            return Err(field.fault("name a fact, such as `recipients`, or a member, such as `payload.amount`"));
        }
        Ok(Self { fact: fact.into(), line: field.line(), tests: read_tests(field, true)? })
    }

    /// What was not worked out is undecided, even for `absent`.
    pub fn holds(&self, facts: Option<&Facts>, payload: Option<&Value>) -> Truth {
        let mut path = self.fact.split('.');
        let cost;
        let root = match (path.next(), facts, payload) {
            (Some("payload"), _, Some(payload)) => Some(payload),
            (Some("payload"), ..) | (None, ..) | (_, None, _) => return Truth::Undecided,
            (Some("cost"), Some(facts), _) => {
                // A negative cost is there, and of no type that a test takes.
                cost = Value::from(facts.cost().and_then(|cost| cost.to_string().parse::<f64>().ok()));
                facts.states_cost().then_some(&cost)
            }
            (Some(name), Some(facts), _) => facts.get(name),
        };
        all_hold(&self.tests, member_at(root, path))
    }
}

/// Each step is a member's name, or a position in a list.
pub(super) fn member_at<'a, 'b>(root: Option<&'a Value>, path: impl Iterator<Item = &'b str>) -> Option<&'a Value> {
    path.fold(root, |value, step| match value? {
        Value::Array(list) => list.get(step.parse::<usize>().ok()?),
        other => other.get(step),
    })
}

pub(super) fn read_tests(field: Field, is_outermost: bool) -> Result<Vec<Test>> {
    if !field.is_mapping() {
        return Err(field.expected("a test, such as { is: VALUE } or { max: 50 }"));
    }
    let read = |(name, field): (&str, Field)| {
        Ok(match name {
            "not" if field.is_mapping() => Test::Not(read_tests(field, false)?),
            "not" => Test::Not(vec![Test::Is(field.one_or_more(Field::scalar)?)]),
            "prefix" => {
                Test::Prefix(field.one_or_more(|field| field.text_where("some text", |text| !text.is_empty()))?)
            }
            "domain" => Test::Domain(field.one_or_more(read_domain)?),
            "min" => Test::Min(field.number()?),
            "max" => Test::Max(field.number()?),
            "over" => Test::Over(field.number()?),
            "absent" if is_outermost => Test::Absent(field.boolean()?),
            "absent" => return Err(field.fault("put `absent` directly under the fact's name")),
            "all" => Test::All(read_tests(field, false)?),
            "any" => Test::Any(read_tests(field, false)?),
            _ => Test::Is(field.one_or_more(Field::scalar)?),
        })
    };
    let tests: Vec<_> = field.clone().table(TESTS)?.entries().map(read).collect::<Result<_>>()?;
    if tests.is_empty() { Err(field.fault("it has no test; add one, as in { is: VALUE }")) } else { Ok(tests) }
}

fn read_domain(field: Field) -> Result<String> {
    let is_domain = |text: &str| is_host(text.strip_prefix("*.").unwrap_or(text));
    Ok(field.text_where("a domain in ASCII, such as example.org or \"*.example.org\"", is_domain)?.to_ascii_lowercase())
}

pub(super) fn all_hold(tests: &[Test], fact: Option<&Value>) -> Truth {
    tests.iter().map(|test| test.holds(fact)).min().unwrap_or(Truth::Undecided)
}

impl Test {
    fn holds(&self, fact: Option<&Value>) -> Truth {
        let (text, number) = (fact.and_then(Value::as_str), fact.and_then(Value::as_f64));
        let each = |tests| Some(fact?.as_array()?.iter().map(move |item| all_hold(tests, Some(item))));
        let decided = match self {
            Self::Absent(wanted) => Some(fact.is_none() == *wanted),
            Self::Is(values) => values.iter().filter_map(|value| equals(fact?, value)).max(),
            Self::Prefix(starts) => text.map(|text| starts.iter().any(|start| starts_with(text, start))),
            Self::Domain(domains) => {
                text.and_then(host_of).map(|host| domains.iter().any(|domain| is_in(&host, domain)))
            }
            Self::Min(least) => number.map(|number| number >= *least),
            Self::Max(most) => number.map(|number| number <= *most),
            Self::Over(bound) => number.map(|number| number > *bound),
            Self::Not(tests) => {
                Some(all_hold(tests, fact)).filter(|&truth| truth != Truth::Undecided).map(|truth| truth == Truth::No)
            }
            Self::All(tests) => return each(tests).and_then(Iterator::min).unwrap_or(Truth::Undecided),
            Self::Any(tests) => return each(tests).map_or(Truth::Undecided, |each| each.max().unwrap_or(Truth::No)),
        };
        decided.into()
    }
}

impl From<Option<bool>> for Truth {
    fn from(decided: Option<bool>) -> Self {
        decided.map_or(Self::Undecided, |holds| if holds { Self::Yes } else { Self::No })
    }
}

/// `None` if their types differ. Mail addresses ignore case, or a capital letter would get past a rule that forbids one.
fn equals(fact: &Value, value: &Value) -> Option<bool> {
    match (fact, value) {
        (Value::String(fact), Value::String(value)) if value.contains('@') && host_of(value).is_some() => {
            Some(fact.eq_ignore_ascii_case(value))
        }
        (Value::String(_), Value::String(_)) | (Value::Bool(_), Value::Bool(_)) => Some(fact == value),
        _ => Some(fact.as_f64()? == value.as_f64()?),
    }
}

fn starts_with(text: &str, start: &str) -> bool {
    let is_address = text.contains('@') && host_of(text).is_some();
    text.get(..start.len()).is_some_and(|first| first == start || (is_address && first.eq_ignore_ascii_case(start)))
}

/// The domain of a bare address or a host name. A URL, a display name or an address that relays elsewhere has none.
fn host_of(text: &str) -> Option<String> {
    let (local, host) = text.split_once('@').unwrap_or(("", text));
    let is_plain = local.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_+='".contains(&byte));
    (is_plain && is_host(host)).then(|| host.to_ascii_lowercase())
}

fn is_host(text: &str) -> bool {
    text.split('.')
        .all(|label| !label.is_empty() && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-'))
}

pub(super) fn is_in(host: &str, domain: &str) -> bool {
    domain.strip_prefix('*').map_or(host == domain, |parent| host.ends_with(parent))
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.fact, spelt(&self.tests))
    }
}

/// The same for any order of the tests.
pub(super) fn spelt(tests: &[Test]) -> String {
    let mut each: Vec<_> = tests
        .iter()
        .map(|test| match test {
            Test::Is(values) => format!("is: {}", Value::from(values.clone())),
            Test::Not(tests) => format!("not: {}", spelt(tests)),
            Test::Prefix(starts) => format!("prefix: {starts:?}"),
            Test::Domain(domains) => format!("domain: {domains:?}"),
            Test::Min(number) => format!("min: {number}"),
            Test::Max(number) => format!("max: {number}"),
            Test::Over(number) => format!("over: {number}"),
            Test::Absent(wanted) => format!("absent: {wanted}"),
            Test::All(tests) => format!("all: {}", spelt(tests)),
            Test::Any(tests) => format!("any: {}", spelt(tests)),
        })
        .collect();
    each.sort();
    format!("{{ {} }}", each.join(", "))
}
