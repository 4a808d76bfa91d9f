//! A draft's snapshot, and whether the draft still matches it.

use approval_core::{BodyFormat, Failure, Reading, Value, json, visible};
use approval_mail::{Fields, Heading};
use serde_json::Map;

use crate::{
    api::{Api, NOT_FOUND, is_id},
    payload::{MAX_RECIPIENTS, Outgoing},
};

pub const MISSING: &str = "agentmail-draft-missing";

const IDS: [&str; 2] = ["inbox_id", "draft_id"];
const LISTS: [&str; 4] = ["to", "cc", "bcc", "reply_to"];
const TEXTS: [&str; 2] = ["subject", "text"];
/// These reach no recipient. Any field that is in none of these lists must be empty, because the API keeps growing.
const METADATA: [&str; 7] =
    ["preview", "client_id", "created_at", "updated_at", "organization_id", "pod_id", "thread_id"];

pub struct Draft<'a> {
    pub inbox_id: &'a str,
    pub draft_id: &'a str,
    pub heading: Heading<'a>,
    pub text: &'a str,
    approved: &'a Value,
}

impl<'a> Draft<'a> {
    pub fn parse(payload: &'a Value) -> Result<Self, String> {
        let fields = Fields::of(payload, "", &[&IDS[..], &LISTS, &TEXTS].concat())?;
        let id = |name| {
            Some(fields.text(name)?)
                .filter(|id| is_id(id))
                .ok_or_else(|| fields.problem(name, "must be AgentMail's id"))
        };
        if let Some(name) = LISTS.into_iter().find(|name| fields.get(name).is_some_and(|value| !value.is_array())) {
            return Err(fields.problem(name, "must be a list, as it is in the draft"));
        }
        let (inbox_id, draft_id, heading) =
            (id("inbox_id")?, id("draft_id")?, Heading::parse(&fields, MAX_RECIPIENTS)?);
        // The service may send the draft as it stands, and there are two standards for turning such a domain into ASCII.
        let has_unicode_domain =
            |entry: &Value| !entry.as_str().and_then(|text| text.rsplit('@').next()).is_none_or(str::is_ascii);
        if let Some(name) =
            LISTS.into_iter().find(|&name| payload[name].as_array().into_iter().flatten().any(has_unicode_domain))
        {
            return Err(fields.problem(name, "has an international domain; write it in its xn-- form in a draft"));
        }
        Ok(Self { inbox_id, draft_id, heading, text: fields.text("text")?, approved: payload })
    }

    pub fn reading(&self) -> Reading {
        self.heading.reading(self.inbox_id).field("Draft", self.draft_id).body(BodyFormat::Text, self.text).freeze()
    }

    pub async fn check_unchanged(&self, api: &Api) -> Result<(), Failure> {
        let problem = match fetch(api, self.draft_id).await?.as_object().map(|now| drift(self.approved, now)) {
            Some(fields) if fields.is_empty() => return Ok(()),
            Some(fields) => format!("the draft differs from what was approved in {}", named(&fields)),
            None => "the draft is no longer a JSON object".to_owned(),
        };
        Err(Failure::refused(
            "agentmail-draft-drifted",
            format!("{problem}; restore it, or ask again for a new snapshot"),
        ))
    }

    pub fn schema() -> Value {
        let (text, list) = (json!({"type": "string"}), json!({"type": "array", "items": {"type": "string"}}));
        let texts = IDS.into_iter().chain(TEXTS).map(|name| (name.to_owned(), text.clone()));
        let properties: Map<_, _> = texts.chain(LISTS.map(|name| (name.to_owned(), list.clone()))).collect();
        json!({
            "type": "object",
            "description": "A draft, exactly as it stands at AgentMail",
            "properties": properties,
            "required": ["inbox_id", "draft_id", "subject", "text"],
            "additionalProperties": false,
        })
    }
}

/// A snapshot passes the same validation and the same drift check that it will meet at the spend.
pub async fn snapshot(api: &Api, draft_id: &str) -> Result<Value, Failure> {
    let unusable =
        |problem: &str| Failure::refused("agentmail-draft-unusable", format!("cannot bind the draft: {problem}"));
    if !is_id(draft_id) {
        return Err(unusable("its id must be AgentMail's, with no spaces"));
    }
    let Value::Object(draft) = fetch(api, draft_id).await? else { return Err(unusable("it is not a JSON object")) };
    let mut payload = json!({"inbox_id": api.inbox_id(), "draft_id": draft_id, "subject": "", "text": ""});
    for name in LISTS.into_iter().chain(TEXTS) {
        if let Some(value) = draft.get(name).filter(|value| !is_empty(value)) {
            payload[name] = value.clone();
        }
    }
    let unbound = drift(&payload, &draft);
    if !unbound.is_empty() {
        let fields = named(&unbound);
        return Err(unusable(&format!("no approver would see its {fields}; clear that, or propose a direct mail")));
    }
    Outgoing::parse(&payload).and_then(|parsed| parsed.request_body()).map_err(|failure| unusable(&failure.message))?;
    Ok(payload)
}

async fn fetch(api: &Api, draft_id: &str) -> Result<Value, Failure> {
    api.get_any("reading the draft", &["drafts", draft_id], &[]).await.map_err(|failure| match failure.code.as_str() {
        NOT_FOUND => {
            Failure::refused(MISSING, "there is no such draft; it may have been deleted, or sent by someone else")
        }
        _ => failure,
    })
}

/// The names of the fields in which `draft` would send anything but what was approved.
fn drift<'a>(approved: &Value, draft: &'a Map<String, Value>) -> Vec<&'a str> {
    let changed = LISTS.into_iter().chain(TEXTS).filter(|&name| {
        let (then, now) = (&approved[name], draft.get(name).unwrap_or(&Value::Null));
        then != now && !(is_empty(then) && is_empty(now))
    });
    let unbound = draft.iter().filter(|(name, value)| match name.as_str() {
        name if IDS.contains(&name) => **value != approved[name],
        name if LISTS.contains(&name) || TEXTS.contains(&name) || METADATA.contains(&name) => false,
        "labels" if value.is_array() => has_label(value, "scheduled"),
        _ => !is_empty(value),
    });
    changed.chain(unbound.map(|(name, _)| name.as_str())).collect()
}

pub fn has_label(labels: &Value, wanted: &str) -> bool {
    labels.as_array().into_iter().flatten().filter_map(Value::as_str).any(|label| label.eq_ignore_ascii_case(wanted))
}

fn is_empty(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => text.is_empty(),
        Value::Array(list) => list.is_empty(),
        Value::Object(members) => members.is_empty(),
        Value::Bool(_) | Value::Number(_) => false,
    }
}

/// Names only: the values are words that nobody approved.
fn named(fields: &[&str]) -> String {
    fields.iter().take(20).map(|name| format!("`{:.64}`", visible(name))).collect::<Vec<_>>().join(", ")
}
