//! Who may decide, and with which keys: the fold of the log's remarks on the roster.

use std::collections::BTreeMap;

use approval_log::{Event, Record, event};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Passkey;
use crate::{Actor, Refusal, Timestamp, refusal::refuse};

#[derive(Debug, Clone, Default)]
pub struct Roster {
    /// By the part of their identity after `human:`.
    pub people: BTreeMap<String, Person>,
    /// The number of its last change.
    pub seq: u64,
}

#[derive(Debug, Clone, Default)]
pub struct Person {
    /// Who last added them, unless they were removed since.
    pub added_by: Option<Actor>,
    pub is_removed: bool,
    pub keys: Vec<EnrolledKey>,
    /// Nothing that they gave before this record counts.
    removed_at: u64,
    /// A login or a link holds only while this stays as it was.
    pub logins_ended_at: u64,
}

#[derive(Debug, Clone, Serialize)]
pub struct EnrolledKey {
    #[serde(flatten)]
    pub passkey: Passkey,
    pub seq: u64,
    pub ts: Timestamp,
    /// Who made the link.
    pub invited_by: Actor,
}

#[derive(Debug, Clone)]
pub enum RosterChange {
    Added,
    Enrolled(Passkey),
    KeyRemoved(Passkey),
    LoggedOut,
    Removed,
    /// The policy lists a removed person anew.
    Restored,
}

impl Roster {
    /// Once somebody is added, no other name decides.
    pub fn is_in_use(&self) -> bool {
        self.people.values().any(|person| person.added_by.is_some())
    }

    pub fn admits(&self, name: &str) -> bool {
        let person = self.people.get(name);
        person.is_some_and(|it| it.added_by.is_some()) || !(self.is_in_use() || self.has_removed(name))
    }

    pub fn has_removed(&self, name: &str) -> bool {
        self.people.get(name).is_some_and(|person| person.is_removed)
    }

    pub fn check(&self, human: &Actor) -> Result<(), Refusal> {
        if self.admits(human.id()) {
            return Ok(());
        }
        let is = if self.has_removed(human.id()) { "was removed from" } else { "is not on" };
        refuse!(ActorNotApprover, "{human} {is} the roster of approvers; `approval approver add` puts a person on it")
    }

    pub fn keys_of(&self, name: &str) -> impl Iterator<Item = &Passkey> {
        self.people.get(name).into_iter().flat_map(|person| &person.keys).map(|key| &key.passkey)
    }

    /// Every key, with its owner's name.
    pub fn keys(&self) -> impl Iterator<Item = (&str, &Passkey)> {
        self.people.keys().flat_map(|name| self.keys_of(name).map(move |key| (name.as_str(), key)))
    }

    /// Whether what its actor gave in this record is still theirs to have given.
    pub(crate) fn stands_behind(&self, record: &Record) -> bool {
        let name = record.actor().id();
        self.admits(name) && self.people.get(name).is_none_or(|person| person.removed_at < record.seq())
    }

    /// Takes the next record that is believed. Only a signed one enrols a key.
    pub(crate) fn see(&mut self, record: &Record, is_signed: bool) {
        let Some((name, change)) = RosterChange::of(record) else { return };
        let (person, seq) = (self.people.entry(name.into()).or_default(), record.seq());
        match change {
            RosterChange::Added => (person.added_by, person.is_removed) = (Some(record.actor().clone()), false),
            RosterChange::Enrolled(passkey) => {
                let invited_by = person.added_by.clone().filter(|_| is_signed);
                person.keys.extend(invited_by.map(|invited_by| EnrolledKey {
                    passkey,
                    seq,
                    ts: record.ts(),
                    invited_by,
                }));
            }
            RosterChange::KeyRemoved(passkey) => {
                person.keys.retain(|key| key.passkey.id != passkey.id);
                person.logins_ended_at = seq;
            }
            RosterChange::LoggedOut => person.logins_ended_at = seq,
            RosterChange::Removed => {
                *person = Person { is_removed: true, removed_at: seq, logins_ended_at: seq, ..Person::default() }
            }
            RosterChange::Restored => person.is_removed = false,
        }
        self.seq = seq;
    }
}

impl RosterChange {
    /// With the name of the person whom it is about.
    pub fn of(record: &Record) -> Option<(&str, Self)> {
        let Event::RouteAccepted(remark) = record.event() else { return None };
        let key = || Passkey::deserialize(remark.passkey.as_ref()?).ok();
        let change = match remark.roster_change.as_deref()? {
            "added" => Self::Added,
            "enrolled" => Self::Enrolled(key()?),
            "key-removed" => Self::KeyRemoved(key()?),
            "logged-out" => Self::LoggedOut,
            "removed" => Self::Removed,
            "restored" => Self::Restored,
            _ => return None,
        };
        Some((remark.approver.as_deref()?, change))
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::Added => "added",
            Self::Enrolled(_) => "enrolled",
            Self::KeyRemoved(_) => "key-removed",
            Self::LoggedOut => "logged-out",
            Self::Removed => "removed",
            Self::Restored => "restored",
        }
    }

    pub fn key(&self) -> Option<&Passkey> {
        if let Self::Enrolled(key) | Self::KeyRemoved(key) = self { Some(key) } else { None }
    }

    pub(crate) fn remark(&self, name: &str) -> event::RouteAccepted {
        let remark = event::RouteAccepted::default().approver(name.to_owned()).roster_change(self.name().to_owned());
        remark.passkey(self.key().map(|key| json!(key)))
    }
}
