//! The keys of an `http` entry that say what is sent.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value};

use super::{Auth, Scale, Settings, Template, schema, template::is_member};
use crate::{
    document::{Field, Result, Table},
    is_hidden,
    policy::auth::is_private_url,
};

const METHODS: [&str; 5] = ["GET", "POST", "PUT", "PATCH", "DELETE"];
/// These say where a request goes, and where it or its connection ends.
const TRANSPORT_HEADERS: [&str; 7] =
    ["host", "content-length", "transfer-encoding", "connection", "upgrade", "expect", "accept-encoding"];
const SECRET_HEADERS: [&str; 3] = ["authorization", "proxy-authorization", "cookie"];

#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct HttpRequest {
    pub method: &'static str,
    /// The scheme, the host and any port.
    pub origin: String,
    /// From its first `/`. Its own text is escaped already.
    pub path: Template,
    /// What follows the URL's `?`. Its own text is escaped already.
    pub url_query: Template,
    /// Further parameters, as plain text.
    pub query: BTreeMap<String, Template>,
    /// By name in lower case.
    pub headers: BTreeMap<String, String>,
    /// Without one, the members that no placeholder takes go in the query.
    pub body: Option<BodyEncoding>,
    /// Members that are sent beside the agent's.
    pub fixed: Map<String, Value>,
    pub idempotency_header: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum BodyEncoding {
    Json,
    Form,
}

impl BodyEncoding {
    pub fn name(self) -> &'static str {
        if self == Self::Json { "json" } else { "form" }
    }
}

impl HttpRequest {
    pub(super) fn read(table: &Table, schema: &Value, auth: Option<&Auth>) -> Result<Self> {
        let line = table.required("request", "POST https://api.example.com/v1/refunds")?;
        let mut request = Self::parse_line(&line.clone().text()?, schema).map_err(|why| line.fault(why))?;
        if let Some(field) = table.get("body") {
            request.body = match field.clone().one_of(&["json", "form", "none"])? {
                "none" => None,
                _ if request.method == "GET" => return Err(field.fault("a GET has no body; remove this")),
                "json" => Some(BodyEncoding::Json),
                _ => Some(BodyEncoding::Form),
            };
        }
        for (name, field) in entries(table, "query")? {
            let value = template(&field.clone().strict(false).text()?, schema).map_err(|why| field.fault(why))?;
            request.query.insert(name.into(), value);
        }
        for (name, field) in entries(table, "fixed")? {
            if schema["properties"].get(name).is_some() {
                return Err(field.fault("`payload` lets the agent choose this member; remove it from one of the two"));
            }
            request.fixed.insert(name.into(), field.json()?);
        }
        request.check_names(schema).map_err(|why| line.fault(why))?;
        request.read_headers(table, auth)?;
        Ok(request)
    }

    fn parse_line(line: &str, schema: &Value) -> std::result::Result<Self, String> {
        let (method, url) = line.split_once(' ').unwrap_or_default();
        let Some(method) = METHODS.into_iter().find(|&known| known == method) else {
            return Err(format!("write one of {}, a space and the URL", METHODS.join(", ")));
        };
        let (address, query) = url.trim().split_once('?').unwrap_or((url.trim(), ""));
        let (origin, path) = address.split_at(address.match_indices('/').nth(2).map_or(address.len(), |(at, _)| at));
        if origin.contains(['{', '}']) {
            return Err("the agent may not choose the host, so a placeholder can only come after it".into());
        }
        if !is_private_url(origin) {
            return Err("the URL must start with https:// and have no login, or with http:// on this machine".into());
        }
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-._~!$&'()*+,;=:@/?%[]{}".contains(c);
        if let Some(other) = path.chars().chain(query.chars()).find(|&c| !is_allowed(c)) {
            return Err(format!("the URL cannot hold {other:?}; escape it with %, or move it under `query`"));
        }
        if path.split('/').any(|segment| matches!(&*segment.to_lowercase().replace("%2e", "."), "." | "..")) {
            return Err("the path has a segment of dots; write it without".into());
        }
        if names_in(query).any(|name| name.contains('{')) {
            return Err("the agent may not choose a parameter's name, so a placeholder can only follow its `=`".into());
        }
        let (path, query_template) =
            (template(if path.is_empty() { "/" } else { path }, schema)?, template(query, schema)?);
        // The value would finish the escape, as `2F` does after `%`.
        let is_escape =
            |after: &str| after.get(..2).is_some_and(|digits| digits.bytes().all(|b| b.is_ascii_hexdigit()));
        if !url.split('%').skip(1).all(is_escape) {
            return Err("a % in the URL must be followed by two hex digits".into());
        }
        Ok(Self {
            method,
            origin: origin.into(),
            path,
            url_query: query_template,
            query: BTreeMap::new(),
            headers: BTreeMap::new(),
            body: (!matches!(method, "GET" | "DELETE")).then_some(BodyEncoding::Json),
            fixed: Map::new(),
            idempotency_header: None,
        })
    }

    /// The members that placeholders take.
    pub fn members_in_url(&self) -> BTreeSet<&str> {
        [&self.path, &self.url_query].into_iter().chain(self.query.values()).flat_map(Template::members).collect()
    }

    /// Many servers read the query and the body as one set of names, in which a later one replaces an earlier.
    fn check_names(&self, schema: &Value) -> std::result::Result<(), String> {
        let (in_url, url_query) = (self.members_in_url(), self.url_query.to_string());
        let url_query = url_query.to_lowercase().replace("%5b", "[").replace("%5d", "]").replace("%24", "$");
        let set = names_in(&url_query).chain(self.query.keys().chain(self.fixed.keys()).map(String::as_str));
        let set: Vec<_> = set.map(str::to_lowercase).collect();
        let covers = |outer: &str, inner: &str| {
            inner.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with('['))
        };
        let is_set = |name: &str| set.iter().any(|own| covers(own, name) || covers(name, own));
        let mut chosen = schema["properties"].as_object().into_iter().flat_map(Map::keys);
        match chosen.find(|name| !in_url.contains(name.as_str()) && is_set(&name.to_lowercase())) {
            Some(name) => Err(format!("the agent's member {name:?} could replace the parameter that this entry sets")),
            None => Ok(()),
        }
    }

    fn read_headers(&mut self, table: &Table, auth: Option<&Auth>) -> Result<()> {
        let mut taken = Vec::from_iter(auth.map(|auth| auth.header_name().to_ascii_lowercase()));
        let mut claim = |name: &str, field: &Field| {
            let name = name.to_ascii_lowercase();
            let why = match name.as_str() {
                name if !is_member(name) => "a header's name has only letters, digits, - and _",
                name if TRANSPORT_HEADERS.contains(&name) => "the connection sets this header; remove it",
                name if SECRET_HEADERS.contains(&name) => "agents read the policy; name a vault entry under `auth`",
                "content-type" if self.body.is_none() => "the request has no body; remove this",
                _ if taken.contains(&name) => "this entry sets that header already",
                _ => {
                    taken.push(name.clone());
                    return Ok(name);
                }
            };
            Err(field.fault(why))
        };
        for (name, field) in entries(table, "headers")? {
            let name = claim(name, &field)?;
            let is_value = |text: &str| text.is_ascii() && !text.contains(is_hidden) && text == text.trim();
            let value = field.clone().strict(false).text_where("one line of ASCII text", is_value)?;
            if value.split('{').skip(1).any(|rest| rest.split_once('}').is_some_and(|(name, _)| is_member(name))) {
                return Err(field.fault("the agent may not choose a header, so it can have no placeholder"));
            }
            self.headers.insert(name, value);
        }
        self.idempotency_header =
            table.optional("idempotency_header", |field| claim(&field.clone().text()?, &field))?;
        Ok(())
    }

    pub(super) fn describe(&self, key: &dyn Fn(&str) -> String, settings: &mut Settings) {
        let Self { method, origin, path, url_query, query, headers, body, fixed, idempotency_header } = self;
        let line = format!("{method} {origin}{path}?{url_query}");
        settings.add(key("request"), Some(line.strip_suffix('?').unwrap_or(&line)), Scale::Permission);
        settings.add(key("body"), Some(body.map_or("none", BodyEncoding::name)), Scale::Permission);
        settings.add(key("idempotency_header"), idempotency_header.as_ref(), Scale::Rerouting);
        let query = query.iter().map(|(name, value)| ("query", name, value.to_string().into()));
        let headers = headers.iter().map(|(name, value)| ("headers", name, value.as_str().into()));
        for (part, name, value) in
            query.chain(headers).chain(fixed.iter().map(|(name, it)| ("fixed", name, it.clone())))
        {
            settings.add(key(&format!("{part}.{name:?}")), Some::<Value>(value), Scale::Rerouting);
        }
    }
}

fn entries<'a>(table: &Table<'a>, key: &str) -> Result<Vec<(&'a str, Field<'a>)>> {
    Ok(table.optional(key, Field::open_table)?.map(|table| table.entries().collect()).unwrap_or_default())
}

fn template(text: &str, schema: &Value) -> std::result::Result<Template, String> {
    let template = Template::parse(text)?;
    template.members().try_for_each(|member| schema::check_required_value(schema, [member]))?;
    Ok(template)
}

fn names_in(query: &str) -> impl Iterator<Item = &str> {
    query.split('&').filter_map(|pair| pair.split('=').next()).filter(|name| !name.is_empty())
}
