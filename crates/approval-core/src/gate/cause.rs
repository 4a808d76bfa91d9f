//! Why an action failed or is held up. The codes are in the log. The message can hold personal data, so it is a
//! payload, which can be pruned.

use approval_log::{Draft, Event, EventKind, Record, Topic, event};
use serde_json::json;

use super::{Action, Gate, State, Txn, limits::DAY, settle::is_loggable};
use crate::{ActionKey, Actor, Code, Digest, Payload, Refusal};

const MAX_MESSAGE_BYTES: usize = 4096;
const MAX_RECENT_FAILURES: usize = 20;
/// A far side that fails in ever new ways must not fill the log.
const MAX_OBSTACLES: usize = 32;

impl Gate {
    /// Why the action failed, why its outcome is unknown, or what last kept it from being carried out.
    pub fn cause(&self, action: &Action) -> Result<Option<Refusal>, Refusal> {
        action.cause.as_ref().map_or(Ok(None), |_| self.read(|txn| Ok(txn.cause(action))))
    }

    /// What was allowed and, in the last 24 hours, failed in its adapter or expired before it got there. What has been
    /// retried or proposed again is left out.
    #[doc(hidden)]
    pub fn recent_failures(&self) -> Result<Vec<Action>, Refusal> {
        self.read(|txn| {
            let latest = |kind| txn.ledger.find(&Topic::Kind(kind), u64::MAX, MAX_RECENT_FAILURES);
            let failures = [latest(EventKind::Failed)?, latest(EventKind::Expired)?].concat();
            let is_unmended = |action: &Action| action.can_be_retried() || action.state == State::Expired;
            let mut actions = Vec::new();
            for record in failures.iter().filter(|record| record.ts() > txn.now() - DAY) {
                let action = record.action_key().map(|key| txn.sound_action(key)).transpose()?.flatten();
                if let Some(action) = action.filter(|action| action.seq == record.seq() && is_unmended(action))
                    && txn.proposed_again(&action)?.is_none()
                {
                    actions.push(action);
                }
            }
            Ok(actions)
        })
    }

    /// Records what keeps an allowed action from being carried out, unless that is on record already.
    #[doc(hidden)]
    pub fn record_obstacle(&self, actor: &Actor, key: &ActionKey, obstacle: &Refusal) -> Result<(), Refusal> {
        // These say nothing about this action, and anybody can see whether they still hold.
        if obstacle.code.is_passing_store_trouble() || obstacle.code == Code::PolicyNotAttested {
            return Ok(());
        }
        self.write(|txn| {
            let action = txn.action(key)?;
            let adapter_code = obstacle.adapter_code.clone().filter(|code| is_loggable(code));
            let is_known = action
                .codes()
                .is_some_and(|(code, of_adapter, _)| (code, of_adapter) == (obstacle.code, adapter_code.as_deref()));
            let earlier =
                action.records.iter().filter(|it| it.seq() > action.seq && it.kind() == EventKind::RouteAccepted);
            if is_known
                || earlier.count() >= MAX_OBSTACLES
                || !matches!(action.state, State::Queued | State::Granted | State::Started)
            {
                return Ok(());
            }
            let remark = event::RouteAccepted::default()
                .code(obstacle.code.to_string())
                .adapter_code(adapter_code)
                .cause_hash(txn.keep_message(&obstacle.message)?);
            txn.append_signed(action.about(Draft::new(actor.clone(), remark))).map(drop)
        })
    }
}

impl Txn<'_> {
    pub fn keep_message(&mut self, message: &str) -> Result<Digest, Refusal> {
        let kept = Payload::new(&json!({"message": message[..message.floor_char_boundary(MAX_MESSAGE_BYTES)]}))?;
        self.keep_payload(&kept);
        Ok(kept.hash())
    }

    pub fn cause(&self, action: &Action) -> Option<Refusal> {
        let (code, adapter_code, hash) = action.codes()?;
        let stored = self.payload(hash).ok().flatten();
        let message = stored.as_ref().and_then(|stored| stored.value()["message"].as_str());
        let mut message = message.unwrap_or("its message is no longer stored").to_owned();
        if action.is_stopped {
            let note = action.note.as_ref().map_or(String::new(), |note| format!(" (note: {note})"));
            message += &format!("; then a human revoked it{note}, so it is not tried again");
        }
        Some(Refusal { code, message, adapter_code: adapter_code.map(Into::into) })
    }
}

impl Action {
    /// The adapter's code for its [cause](Gate::cause), such as `smtp-550`, or else the gate's.
    pub fn cause_code(&self) -> Option<&str> {
        self.codes().map(|(code, adapter_code, _)| adapter_code.unwrap_or(code.as_str()))
    }

    /// What to look for at the far side once it has started: the adapter's [reference](crate::Adapter::reference), or
    /// else the idempotency key.
    pub fn reference(&self) -> Option<String> {
        let start = self.start.as_ref().filter(|_| !self.runs_on_agent_side())?;
        let Event::Started(started) = start.event() else { return None };
        Some(started.reference.clone().unwrap_or_else(|| start.head().hash.to_string()))
    }

    /// Whether it has started, met a temporary failure, and is to be tried again.
    #[doc(hidden)]
    pub fn is_between_tries(&self) -> bool {
        self.state == State::Started && self.cause.is_some() && !self.is_stopped
    }

    fn codes(&self) -> Option<(Code, Option<&str>, Digest)> {
        codes_of(self.cause.as_ref().filter(|_| self.state != State::Executed)?)
    }
}

/// The gate's code, the adapter's, and the hash of the message.
pub(super) fn codes_of(record: &Record) -> Option<(Code, Option<&str>, Digest)> {
    let (code, adapter_code, hash) = match record.event() {
        Event::Failed(failed) => (Code::AdapterFailed, &failed.adapter_code, failed.cause_hash),
        Event::Indeterminate(unknown) => (Code::ExecutionIndeterminate, &unknown.adapter_code, unknown.cause_hash),
        Event::RouteAccepted(remark) => (Code::named(remark.code.as_ref()?), &remark.adapter_code, remark.cause_hash),
        _ => return None,
    };
    Some((code, adapter_code.as_deref(), hash?))
}
