use std::sync::Arc;

use serde::{Serialize, Serializer, ser};
use serde_json::{Value, json};

use crate::{ActionKey, Actor, Digest, Event, EventKind, Flaw, StoreError, TaskId, Timestamp, frame};

/// The longest line that a log may hold, without its newline.
pub const MAX_LINE_BYTES: usize = 1 << 20;

/// A place in a chain: a record's number and hash.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub struct Head {
    /// The record's number, from 1.
    pub seq: u64,
    /// The record's hash.
    pub hash: Digest,
}

/// One line of the log, whose frame is well formed and whose hash is right. Cloning it is cheap.
#[derive(Debug, Clone, PartialEq)]
pub struct Record(pub(crate) Arc<Fields>);

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Fields {
    pub line: String,
    pub head: Head,
    pub prev: Option<Digest>,
    pub ts: Timestamp,
    pub actor: Actor,
    pub task: Option<TaskId>,
    pub action_key: Option<ActionKey>,
    pub channel: Option<String>,
    pub event: Event,
}

impl Record {
    /// Checks one line, given without its newline. Its place in the chain is the caller's to check.
    pub fn from_line(line: &[u8]) -> Result<Self, Flaw> {
        crate::canonical::Checked::new(line)?.record()
    }

    /// The line as it is stored, without its newline.
    pub fn line(&self) -> &str {
        &self.0.line
    }

    /// The record's number and hash.
    pub fn head(&self) -> Head {
        self.0.head
    }

    /// The record's number, from 1.
    pub fn seq(&self) -> u64 {
        self.0.head.seq
    }

    /// The hash of the record before it.
    pub fn prev(&self) -> Option<Digest> {
        self.0.prev
    }

    /// When its writer says it was written.
    pub fn ts(&self) -> Timestamp {
        self.0.ts
    }

    /// Who its writer says did it.
    pub fn actor(&self) -> &Actor {
        &self.0.actor
    }

    /// The task it concerns.
    pub fn task(&self) -> Option<&TaskId> {
        self.0.task.as_ref()
    }

    /// The action it concerns.
    pub fn action_key(&self) -> Option<&ActionKey> {
        self.0.action_key.as_ref()
    }

    /// Where a decision was made.
    pub fn channel(&self) -> Option<&str> {
        self.0.channel.as_deref()
    }

    /// What happened.
    pub fn event(&self) -> &Event {
        &self.0.event
    }

    /// The type of what happened.
    pub fn kind(&self) -> EventKind {
        self.0.event.kind()
    }

    /// The payload's `signature`, and the bytes it covers: the canonical record without it and without `hash`.
    pub fn signature(&self) -> Option<(String, Vec<u8>)> {
        let mut record = approval_jcs::parse(self.line().as_bytes()).ok()?;
        record.as_object_mut()?.remove("hash");
        match record.get_mut("payload")?.as_object_mut()?.remove("signature")? {
            Value::String(signature) => Some((signature, approval_jcs::to_vec(&record).ok()?)),
            _ => None,
        }
    }
}

impl Serialize for Record {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        approval_jcs::parse(self.line().as_bytes()).map_err(ser::Error::custom)?.serialize(serializer)
    }
}

/// A record that has no place in a chain yet.
#[derive(Debug, Clone)]
pub struct Draft {
    actor: Actor,
    event: Event,
    task: Option<TaskId>,
    action_key: Option<ActionKey>,
    channel: Option<String>,
}

impl Draft {
    /// `actor` did `event`.
    pub fn new(actor: Actor, event: impl Into<Event>) -> Self {
        Self { actor, event: event.into(), task: None, action_key: None, channel: None }
    }

    /// Names the task.
    #[must_use]
    pub fn task(self, task: TaskId) -> Self {
        Self { task: Some(task), ..self }
    }

    /// Names the action.
    #[must_use]
    pub fn action_key(self, key: ActionKey) -> Self {
        Self { action_key: Some(key), ..self }
    }

    /// Names where a decision was made.
    #[must_use]
    pub fn channel(self, channel: impl Into<String>) -> Self {
        Self { channel: Some(channel.into()), ..self }
    }

    /// Makes the record that follows `head`.
    pub fn chain(self, head: Option<Head>, now: Timestamp) -> Result<Record, StoreError> {
        seal(self.unhashed(head, now)?)
    }

    /// Like [`chain`](Self::chain), with what `sign` returns for the record's bytes as the payload's `signature`.
    pub fn chain_signed(
        self,
        head: Option<Head>,
        now: Timestamp,
        sign: impl FnOnce(&[u8]) -> String,
    ) -> Result<Record, StoreError> {
        let mut record = self.unhashed(head, now)?;
        record["payload"]["signature"] = sign(&canonical(&record)?).into();
        seal(record)
    }

    fn unhashed(self, head: Option<Head>, now: Timestamp) -> Result<Value, StoreError> {
        let mut record = json!({
            "seq": head.map_or(1, |head| head.seq + 1),
            "prev": head.map(|head| head.hash),
            "ts": now,
            "alg": frame::ALG,
            "actor": self.actor,
            "event": self.event.kind().as_str(),
        });
        record["payload"] = serde_json::to_value(&self.event).map_err(StoreError::unwritable)?;
        let task = self.task.as_ref().map(TaskId::as_str);
        let action_key = self.action_key.as_ref().map(ActionKey::as_str);
        for (name, text) in [("task", task), ("action_key", action_key), ("channel", self.channel.as_deref())] {
            if let Some(text) = text {
                record[name] = text.into();
            }
        }
        Ok(record)
    }
}

/// Reads the new line back, so that nothing is written that a verifier would refuse.
fn seal(mut record: Value) -> Result<Record, StoreError> {
    record["hash"] = Digest::of(canonical(&record)?).to_string().into();
    Record::from_line(&canonical(&record)?).map_err(StoreError::unwritable)
}

fn canonical(record: &Value) -> Result<Vec<u8>, StoreError> {
    approval_jcs::to_vec(record).map_err(StoreError::unwritable)
}
