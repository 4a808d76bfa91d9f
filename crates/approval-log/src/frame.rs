//! The general path from a line to a record: any spelling of the JSON, checked in the convention's order.

use std::sync::Arc;

use serde_json::{Map, Value};

use crate::{
    ActionKey, Actor, ActorKind, Digest, Event, EventKind, Head, MAX_LINE_BYTES, Record, TaskId, outline::Outline,
    record::Fields,
};

pub(crate) const ALG: &str = "sha256/jcs";
const KEYS: [&str; 12] =
    ["action_key", "actor", "alg", "channel", "daemon", "event", "hash", "payload", "prev", "seq", "task", "ts"];

/// Why a line is not the next record of a chain.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{reason}: {detail}")]
#[non_exhaustive]
pub struct Flaw {
    /// The convention's name for it, such as `hash-mismatch`.
    pub reason: &'static str,
    /// The number that the line gives itself, if it can be read.
    pub seq: Option<u64>,
    /// What exactly is wrong.
    pub detail: String,
}

pub(crate) fn read(line: &[u8]) -> Result<Record, Flaw> {
    complete(check(line)?)
}

/// Checks a line without building its tree, which can be a hundred times its size. The event is left unread.
pub(crate) fn check(line: &[u8]) -> Result<Fields, Flaw> {
    if line.len() > MAX_LINE_BYTES {
        return Err(too_long());
    }
    let canonical = String::from_utf8(approval_jcs::canonicalize(line).map_err(malformed)?).map_err(malformed)?;
    if !canonical.starts_with('{') {
        return Err(malformed("the line is not a JSON object"));
    }
    let outline = Outline::of(&canonical, &KEYS);
    let seq = outline.values.get("seq").and_then(whole_number);
    let flaw = |reason, detail: String| Flaw { reason, seq, detail };
    if outline.values.get("alg").and_then(Value::as_str) != Some(ALG) {
        return Err(flaw("bad-alg", format!("`alg` is not {ALG}")));
    }
    let fields = fields(line, &outline).map_err(|detail| flaw("schema-invalid", detail))?;
    // Only strings come before `hash`, and no string holds a bare quote.
    let (before, after) = canonical.split_once(&format!(r#","hash":"{}""#, fields.head.hash)).unwrap_or_default();
    if before.is_empty() || Digest::of_parts(&[before.as_bytes(), after.as_bytes()]) != fields.head.hash {
        return Err(flaw("hash-mismatch", "the record was changed after it was written".into()));
    }
    Ok(fields)
}

/// Reads the event of a line that was [checked](check).
pub(crate) fn complete(fields: Fields) -> Result<Record, Flaw> {
    let whole = approval_jcs::parse(fields.line.as_bytes()).map_err(malformed)?;
    let event = event(fields.event.kind(), &whole["payload"]);
    Ok(Record(Arc::new(Fields { event, ..fields })))
}

fn malformed(detail: impl ToString) -> Flaw {
    Flaw { reason: "malformed-line", seq: None, detail: detail.to_string() }
}

pub(crate) fn too_long() -> Flaw {
    Flaw { reason: "malformed-line", seq: None, detail: "the line is longer than the limit of 1 MiB".into() }
}

/// Checks that a record with this `seq` and `prev` is the one after `head`.
pub(crate) fn follows(head: Option<Head>, seq: u64, prev: Option<Digest>) -> Result<(), Flaw> {
    let next = head.map_or(1, |head| head.seq + 1);
    let (reason, detail) = if seq != next {
        (if seq < next { "seq-duplicate" } else { "seq-gap" }, format!("record {seq} stands where {next} belongs"))
    } else if prev == head.map(|head| head.hash) {
        return Ok(());
    } else if head.is_none() {
        ("not-genesis", "the first record names one before it".into())
    } else {
        ("prev-mismatch", "`prev` is not the hash of the record before it".into())
    };
    Err(Flaw { reason, seq: Some(seq), detail })
}

fn fields(line: &[u8], outline: &Outline<'_>) -> Result<Fields, String> {
    if let Some(unknown) = &outline.other_key {
        return Err(format!("{unknown:?} is not a key of a record"));
    }
    let object = &outline.values;
    let kind: EventKind = parsed(object, "event")?;
    let actor = text(object, "actor")?.ok_or("`actor` is missing")?;
    let (task, action_key) = (text(object, "task")?, text(object, "action_key")?);
    check_parties(kind, actor, task, action_key)?;
    text(object, "daemon")?;
    let seq = object.get("seq").and_then(whole_number).filter(|&seq| seq > 0).ok_or("`seq` is not a number from 1")?;
    Ok(Fields {
        line: String::from_utf8_lossy(line).into_owned(),
        head: Head { seq, hash: parsed(object, "hash")? },
        prev: if object.get("prev") == Some(&Value::Null) { None } else { Some(parsed(object, "prev")?) },
        ts: parsed(object, "ts")?,
        actor: Actor(actor.into()),
        task: task.map(|task| TaskId(task.into())),
        action_key: action_key.map(|key| ActionKey(key.into())),
        channel: text(object, "channel")?.map(str::to_owned),
        event: check_payload(kind, outline.text("payload").unwrap_or("{}")).map(|()| Event::Other(kind))?,
    })
}

/// Checks who wrote a record, and that it names the task and action that its type needs.
pub(crate) fn check_parties(kind: EventKind, actor: &str, task: Option<&str>, key: Option<&str>) -> Result<(), String> {
    let actor_kind = ActorKind::of(actor).ok_or("`actor` is not human:, agent: or system: and an id")?;
    if kind.required_actor().is_some_and(|required| required != actor_kind) {
        return Err(format!("only a human writes {kind}"));
    }
    if (kind.needs_task() && task.is_none()) || (kind.needs_action_key() && key.is_none()) {
        return Err(format!("{kind} lacks its `task` or `action_key`"));
    }
    Ok(())
}

/// `payload` is canonical JSON.
pub(crate) fn check_payload(kind: EventKind, payload: &str) -> Result<(), String> {
    if !payload.starts_with('{') {
        return Err("`payload` is not an object".into());
    }
    for name in kind.required_in_payload() {
        text(&Outline::of(payload, &[name]).values, name)?
            .ok_or_else(|| format!("the payload of {kind} lacks `{name}`"))?;
    }
    Ok(())
}

pub(crate) fn event(kind: EventKind, payload: &Value) -> Event {
    Event::read(kind, payload.as_object().unwrap_or(&Map::new()))
}

fn text<'a>(object: &'a Map<String, Value>, name: &str) -> Result<Option<&'a str>, String> {
    match object.get(name) {
        None => Ok(None),
        Some(Value::String(text)) if !text.is_empty() => Ok(Some(text)),
        Some(_) => Err(format!("`{name}` is not a non-empty string")),
    }
}

fn parsed<T: std::str::FromStr<Err = crate::InvalidValue>>(
    object: &Map<String, Value>,
    name: &str,
) -> Result<T, String> {
    let text = text(object, name)?.ok_or_else(|| format!("`{name}` is missing"))?;
    text.parse().map_err(|error| format!("`{name}`: {error}"))
}

/// `2`, `2.0` and `2e0` are one JSON value.
fn whole_number(value: &Value) -> Option<u64> {
    value.as_f64().filter(|number| number.fract() == 0.0 && (0.0..9e15).contains(number)).map(|number| number as u64)
}
