//! The request that a payload makes. The card and the wire both come from here, so they cannot differ.

use std::collections::BTreeMap;

use approval_core::{
    Reading, Value, is_hidden,
    policy::{Auth, BodyEncoding, HttpEntry, HttpRequest},
};
use approval_http::{Base, Client, Request, escaped, form_fields};
use serde_json::Map;

/// Few servers take a longer one.
const MAX_URL_BYTES: usize = 16 << 10;
/// Some APIs refuse a request without one.
const USER_AGENT: &str = "approval";

pub struct Call<'a> {
    entry: &'a HttpEntry,
    target: String,
    url: String,
    /// The members that no placeholder takes, and the fixed ones.
    members: Value,
    /// The same as names and values, unless they are sent as JSON.
    fields: Map<String, Value>,
}

impl<'a> Call<'a> {
    pub fn new(entry: &'a HttpEntry, base: &Base, payload: &Value) -> Result<Self, String> {
        let request = &entry.request;
        let in_url = request.members_in_url();
        let others = payload.as_object().into_iter().flatten().filter(|(name, _)| !in_url.contains(name.as_str()));
        let members = others.chain(&request.fixed).map(|(name, value)| (name.clone(), value.clone())).collect();
        let fields = fields_of(request, &members)?;

        let mut query = vec![request.url_query.fill(|member| text(payload, member).map(|text| escaped(&text)))?];
        let pair = |name: &str, value: &str| format!("{}={}", escaped(name), escaped(value));
        for (name, value) in &request.query {
            query.push(pair(name, &value.fill(|member| text(payload, member))?));
        }
        query.extend(fields.iter().filter(|_| request.body.is_none()).map(|(name, value)| pair(name, value)));
        query.retain(|pair| !pair.is_empty());
        let mut target = request.path.fill(|member| path_value(payload, member))?;
        if !query.is_empty() {
            target = format!("{target}?{}", query.join("&"));
        }
        let too_long =
            || format!("the URL would be over the limit of {} KiB; give shorter values", MAX_URL_BYTES >> 10);
        let url =
            Some(&target).filter(|it| it.len() <= MAX_URL_BYTES).and_then(|it| base.at(it)).ok_or_else(too_long)?;

        let count = fields.len();
        let fields: Map<_, _> = fields.into_iter().map(|(name, value)| (name, value.into())).collect();
        if fields.len() < count {
            return Err("two members would be sent under one name; leave one out".into());
        }
        Ok(Self { entry, target, url, members, fields })
    }

    /// Without the credential and the idempotency key.
    pub fn request(&self, client: &Client) -> Request {
        let request = client.request(self.entry.request.method, "").target(&self.target);
        let request = match self.entry.request.body {
            Some(BodyEncoding::Json) => request.json(&self.members),
            Some(BodyEncoding::Form) => request.form(&self.members),
            // Some servers insist on a length for these methods.
            None if matches!(self.entry.request.method, "POST" | "PUT" | "PATCH") => request.empty_body(),
            None => request,
        };
        self.headers().into_iter().fold(request, |request, (name, value)| request.header(name, value))
    }

    fn headers(&self) -> BTreeMap<&str, &str> {
        let request = &self.entry.request;
        let usual = match request.body {
            Some(BodyEncoding::Json) => Some(("content-type", "application/json")),
            Some(BodyEncoding::Form) => Some(("content-type", "application/x-www-form-urlencoded")),
            None => None,
        };
        let own = request.headers.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        usual.into_iter().chain([("user-agent", USER_AGENT)]).chain(own).collect()
    }

    pub fn reading(&self) -> Reading {
        let request = &self.entry.request;
        let mut reading = Reading::new("HTTP request").field("Request", format!("{} {}", request.method, self.url));
        for (name, value) in self.headers().into_iter().filter(|&header| header != ("user-agent", USER_AGENT)) {
            reading = reading.field("Header", format!("{name}: {value}"));
        }
        if let Some(name) = &request.idempotency_header {
            reading = reading.field("Header", format!("{name}: (this action's own key)"));
        }
        if let Some(auth) = &self.entry.auth {
            reading = reading.field("Login", credential(auth));
        }
        let (label, shown) = match request.body {
            Some(BodyEncoding::Json) => ("Body", self.members.clone()),
            Some(BodyEncoding::Form) => ("Fields of the form", self.fields.clone().into()),
            None if self.fields.is_empty() => return reading,
            None => ("Fields in the query", self.fields.clone().into()),
        };
        reading = reading.data(&shown);
        reading.bodies.iter_mut().take(1).for_each(|body| body.label = Some(label.into()));
        reading
    }
}

pub fn check_fixed(request: &HttpRequest) -> Result<(), String> {
    fields_of(request, &request.fixed.clone().into()).map(drop)
}

fn fields_of(request: &HttpRequest, members: &Value) -> Result<Vec<(String, String)>, String> {
    if request.body == Some(BodyEncoding::Json) { Ok(Vec::new()) } else { form_fields(members) }
}

fn text(payload: &Value, member: &str) -> Result<String, String> {
    match &payload[member] {
        Value::String(text) => Ok(text.clone()),
        value @ (Value::Number(_) | Value::Bool(_)) => Ok(value.to_string()),
        _ => Err(format!("`{member}` goes in the URL, so it must be a text or a number")),
    }
}

/// Escaping is not enough, since a proxy or a server may undo it before it chooses a route.
fn path_value(payload: &Value, member: &str) -> Result<String, String> {
    let text = text(payload, member)?;
    let has_delimiter = text.contains(['/', '\\', '?', '#', '%', ';']) || text.contains(is_hidden);
    if has_delimiter || text.contains("..") || matches!(text.trim(), "" | ".") {
        return Err(format!(
            "`{member}` goes in the URL's path, so it cannot be blank or a dot, or hold two dots, a control character \
             or any of / \\ ? # % ;"
        ));
    }
    Ok(escaped(&text))
}

fn credential(auth: &Auth) -> String {
    let names: Vec<_> = auth.credentials().into_iter().map(|spec| spec.name).collect();
    let how = match auth {
        Auth::Bearer { .. } => "as a bearer token".into(),
        Auth::Basic { user, .. } => format!("as the password of {user}"),
        Auth::BasicKey { .. } => "as a basic login".into(),
        Auth::Header { name, .. } => format!("in the header {name}"),
        Auth::OAuth2(client) => format!("for an access token from {}", client.token_url),
    };
    format!("{}, {how}", names.join(" and "))
}
