//! The `http` key: adapters that call an HTTP API.

#![allow(missing_docs)]

mod request;
mod schema;
mod template;

use std::{collections::BTreeMap, time::Duration};

use approval_log::{Class, format_duration};
pub use request::{BodyEncoding, HttpRequest};
use serde_json::Value;
pub use template::Template;

use super::{
    Auth, Policy,
    condition::{Test, Truth, all_hold, member_at, read_tests, spelt},
    declared::check_name,
    extensions::credential_name,
    settings::{Scale, Settings},
};
use crate::document::{Field, Result};

const KEYS: &[&str] = &[
    "class",
    "request",
    "query",
    "headers",
    "auth",
    "body",
    "payload",
    "fixed",
    "cost",
    "idempotency_header",
    "reference",
    "failed_when",
    "unknown_when",
    "untrusted",
    "reversible",
    "timeout",
    "ca",
];
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_TIMEOUT: Duration = Duration::from_secs(600);

/// One entry under `http`.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct HttpEntry {
    pub name: String,
    pub line: Line,
    pub class: Class,
    /// Its class is under `read`, so it has no effect.
    pub is_read: bool,
    pub request: HttpRequest,
    pub auth: Option<Auth>,
    /// Each object in it that lists its members allows no others.
    pub schema: Value,
    pub cost: Option<CostMember>,
    /// The answer's member that holds the provider's id.
    pub reference: Option<String>,
    pub failed_when: AnswerTests,
    pub unknown_when: AnswerTests,
    pub untrusted: bool,
    pub reversible: bool,
    pub timeout: Duration,
    /// The vault entry that holds a private CA's certificate.
    pub ca: Option<String>,
}

/// Where an entry is in its file. All are equal, since an entry that has only moved is the same one.
#[derive(Debug, Clone, Copy)]
pub struct Line(pub usize);

impl PartialEq for Line {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct CostMember {
    pub member: String,
    pub per_usd: u64,
}

/// Tests of an answer's members, written as under a rule's `when`.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct AnswerTests(BTreeMap<String, Vec<Test>>);

impl Policy {
    #[doc(hidden)]
    pub fn http_entries(&self) -> &[HttpEntry] {
        &self.extensions.http
    }
}

impl HttpEntry {
    pub(super) fn read_all(entries: Field, block: &Field) -> Result<Vec<Self>> {
        entries.by_id(|name, field| {
            check_name(name, &field, block, &["adapters", "mcp"])?;
            Self::read(name, field)
        })
    }

    fn read(name: &str, field: Field) -> Result<Self> {
        let table = field.clone().table(KEYS)?;
        let class_field = table.required("class", "financial.refund")?;
        let class: Class = class_field.clone().parse()?;
        let is_read = class.as_str().starts_with("read.");
        let schema = table.optional("payload", schema::read)?.unwrap_or_else(schema::without_members);
        let auth = table.optional("auth", Auth::read)?;
        let request = HttpRequest::read(&table, &schema, auth.as_ref())?;
        if is_read && !["GET", "POST"].contains(&request.method) {
            return Err(class_field.fault(format_args!("a {} is no read; give it another class", request.method)));
        }
        let read_ca = |field: Field| {
            if !request.origin.starts_with("https:") {
                return Err(field.fault("plain HTTP has no certificate; remove this, or use https://"));
            }
            let name = credential_name(field.clone())?;
            let is_secret = auth.iter().flat_map(Auth::credentials).any(|spec| spec.name == name);
            field.text_where("a vault entry of its own that ends in _pem", |name| name.ends_with("_pem") && !is_secret)
        };
        Ok(Self {
            name: name.into(),
            line: Line(field.line()),
            cost: table.optional("cost", |field| CostMember::read(field, &schema))?,
            reference: table.optional("reference", |field| field.text_where("a member, such as data.id", is_path))?,
            failed_when: table.optional("failed_when", AnswerTests::read)?.unwrap_or_default(),
            unknown_when: table.optional("unknown_when", AnswerTests::read)?.unwrap_or_default(),
            untrusted: table.optional("untrusted", Field::boolean)?.unwrap_or(false),
            reversible: table.optional("reversible", Field::boolean)?.unwrap_or(is_read),
            timeout: table.optional("timeout", read_timeout)?.unwrap_or(DEFAULT_TIMEOUT),
            ca: table.optional("ca", read_ca)?,
            class,
            is_read,
            request,
            auth,
            schema,
        })
    }

    /// The provider's id in `answer`.
    pub fn reference_in(&self, answer: &Value) -> Option<String> {
        match member_at(Some(answer), self.reference.as_ref()?.split('.'))? {
            Value::String(id) => Some(id.clone()),
            Value::Number(id) if !id.is_f64() => Some(id.to_string()),
            _ => None,
        }
    }

    pub(super) fn describe(&self, settings: &mut Settings) {
        let key = |part: &str| format!("http.{}.{part}", self.name);
        settings.add(key("class"), Some(&self.class), Scale::Permission);
        self.request.describe(&key, settings);
        self.auth.iter().for_each(|auth| auth.describe(&key("auth"), settings));
        for (keyword, value) in self.schema.as_object().into_iter().flatten().filter(|(it, _)| *it != "type") {
            match (keyword.as_str(), value) {
                ("additionalProperties", _) => {}
                ("properties", Value::Object(members)) => members.iter().for_each(|(name, rule)| {
                    settings.add(key(&format!("payload.properties.{name:?}")), Some(rule), Scale::Permission);
                }),
                _ => settings.add(key(&format!("payload.{keyword}")), Some(value), Scale::Rerouting),
            }
        }
        let cost = self.cost.as_ref().map(|cost| format!("{:?}, at {} to the dollar", cost.member, cost.per_usd));
        settings.add(key("cost"), cost, Scale::Rerouting);
        settings.add(key("reference"), self.reference.as_ref(), Scale::Neutral);
        // An agent may try again what is taken to have failed.
        settings.add(key("failed_when"), self.failed_when.spelt(), Scale::Rerouting);
        settings.add(key("unknown_when"), self.unknown_when.spelt(), Scale::Rerouting);
        settings.add(key("untrusted"), self.untrusted.then_some(true), Scale::Scrutiny(1.0));
        settings.add(key("reversible"), self.reversible.then_some(true), Scale::Permission);
        let timeout = Some(self.timeout).filter(|&timeout| timeout != DEFAULT_TIMEOUT);
        settings.add(key("timeout"), timeout.map(format_duration), Scale::Neutral);
        settings.add(key("ca"), self.ca.as_ref(), Scale::Rerouting);
    }
}

impl CostMember {
    fn read(field: Field, schema: &Value) -> Result<Self> {
        let table = field.table(&["member", "per_usd"])?;
        let named = table.required("member", "amount")?;
        let member = named.clone().text_where("a member of the payload, such as amount", is_path)?;
        schema::check_required_value(schema, member.split('.')).map_err(|why| named.fault(why))?;
        Ok(Self { member, per_usd: table.required("per_usd", "100")?.count()? })
    }

    pub fn amount_in<'a>(&self, payload: &'a Value) -> Option<&'a Value> {
        member_at(Some(payload), self.member.split('.'))
    }
}

impl AnswerTests {
    fn read(field: Field) -> Result<Self> {
        let read = |(member, field): (&str, Field)| match is_path(member) {
            true => Ok((member.to_owned(), read_tests(field, true)?)),
            false => Err(field.fault("name a member of the answer, such as `ok` or `errors.0`")),
        };
        let tests = Self(field.clone().open_table()?.entries().map(read).collect::<Result<_>>()?);
        if tests.is_empty() {
            Err(field.fault("it has no test; add one, as in { ok: { is: false } }"))
        } else {
            Ok(tests)
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether there are tests, and `answer` meets them all.
    pub fn hold(&self, answer: &Value) -> bool {
        let each = self.0.iter().map(|(member, tests)| all_hold(tests, member_at(Some(answer), member.split('.'))));
        each.min() == Some(Truth::Yes)
    }

    fn spelt(&self) -> Option<String> {
        let each: Vec<_> = self.0.iter().map(|(member, tests)| format!("{member:?}: {}", spelt(tests))).collect();
        (!each.is_empty()).then(|| each.join(", "))
    }
}

fn read_timeout(field: Field) -> Result<Duration> {
    let timeout = field.clone().duration()?;
    if timeout.is_zero() || timeout > MAX_TIMEOUT { Err(field.expected("a time of at most 10m")) } else { Ok(timeout) }
}

fn is_path(text: &str) -> bool {
    !text.split('.').any(str::is_empty) && !text.contains(crate::is_hidden)
}
