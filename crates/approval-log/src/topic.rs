//! How a record is filed. Every store keeps these three views of its records and applies no rule of its own.

use std::fmt;

use crate::{ActionKey, Actor, Class, Digest, Event, EventKind, Money, Record, TaskId};

/// A list of records that a store can find without reading the others. Its text is a stable name for storage.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Topic {
    /// The records of an action, and the registration that declares it.
    Action(ActionKey),
    /// The registrations that declare a key with this [short id](ActionKey::short_id).
    ShortId(String),
    /// A task's registration.
    Task(TaskId),
    /// The records of a type, except registrations, routes and the `approval.*` and `execution.*` types. Of those
    /// there are two lists: the failures that name an adapter's code, and the grants of standing approvals.
    Kind(EventKind),
    /// The requests of an actor.
    Requests(Actor),
    /// The completions and failures of a task, except temporary failures and what is known to be a read.
    TaskOutcomes(TaskId),
    /// The completions and failures of an actor in one class, except temporary failures and reads.
    ClassOutcomes(Actor, Class),
    /// The starts that name this rule of the policy.
    RuleStarts(String),
    /// The grants of standing approvals with this scope.
    Scope(Digest),
    /// The starts that relied on this standing approval.
    Uses(ActionKey),
    /// The remarks on the tools of the MCP server whose name has this hash.
    Tools(Digest),
    /// The changes to the roster of approvers.
    Roster,
    /// The reports of untrusted text, and the remarks that end them.
    Exposures,
}

impl fmt::Display for Topic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Action(key) => write!(f, "a:{key}"),
            Self::ShortId(id) => write!(f, "i:{id}"),
            Self::Task(task) => write!(f, "t:{task}"),
            Self::Kind(kind) => write!(f, "k:{kind}"),
            Self::Requests(actor) => write!(f, "r:{actor}"),
            Self::TaskOutcomes(task) => write!(f, "o:{task}"),
            Self::ClassOutcomes(actor, class) => write!(f, "c:{class}:{actor}"),
            Self::RuleStarts(rule) => write!(f, "n:{rule}"),
            Self::Scope(scope) => write!(f, "s:{scope}"),
            Self::Uses(key) => write!(f, "u:{key}"),
            Self::Tools(server) => write!(f, "m:{server}"),
            Self::Roster => f.write_str("p:"),
            Self::Exposures => f.write_str("x:"),
        }
    }
}

/// What a grant or a start takes from the budgets, at its record's time.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Charge {
    /// The class whose budgets it counts against.
    pub class: Class,
    /// The estimated cost.
    pub cost: Money,
    /// True for a start, which cancels the charge of its key's latest grant so that an action counts once.
    pub replaces_grant: bool,
}

impl Record {
    /// The lists that this record belongs to, each once.
    pub fn topics(&self) -> Vec<Topic> {
        let mut topics: Vec<_> = self.action_key().cloned().map(Topic::Action).into_iter().collect();
        let outcome_class = match self.event() {
            Event::Registered(registered) => {
                let keys = registered.actions.iter().flatten().map(|action| &action.idempotency_key);
                topics.extend(keys.flat_map(|key| [Topic::Action(key.clone()), Topic::ShortId(key.short_id())]));
                topics.extend(self.task().cloned().map(Topic::Task));
                let mut seen = std::collections::HashSet::new();
                topics.retain(|topic| seen.insert(topic.clone()));
                return topics;
            }
            Event::Granted(granted) => {
                topics.extend(
                    granted.scope.into_iter().flat_map(|scope| [Topic::Scope(scope), Topic::Kind(EventKind::Granted)]),
                );
                return topics;
            }
            Event::Started(started) => {
                // Anybody can write a record, and no store should have to file any text whatever.
                let is_name = |rule: &&String| rule.len() <= 512 && rule.bytes().all(|byte| byte.is_ascii_graphic());
                let rules: std::collections::BTreeSet<_> = started.rules.iter().flatten().filter(is_name).collect();
                topics.extend(rules.into_iter().cloned().map(Topic::RuleStarts));
                topics.extend(started.standing_approval.clone().map(Topic::Uses));
                return topics;
            }
            Event::Expired(expired) => {
                topics.extend((expired.was_allowed == Some(true)).then_some(Topic::Kind(EventKind::Expired)));
                return topics;
            }
            Event::RouteAccepted(remark) => {
                topics.extend(remark.mcp_server.as_ref().map(|name| Topic::Tools(Digest::of(name))));
                topics.extend(remark.roster_change.as_ref().map(|_| Topic::Roster));
                let is_about_exposures = remark.exposure_hash.is_some() || remark.exposures_ended_seq.is_some();
                topics.extend(is_about_exposures.then_some(Topic::Exposures));
                return topics;
            }
            Event::Completed(completed) => &completed.class,
            Event::Failed(failed) => {
                topics.extend(failed.adapter_code.is_some().then_some(Topic::Kind(EventKind::Failed)));
                if failed.temporary == Some(true) {
                    return topics;
                }
                &failed.class
            }
            other => {
                match other.kind() {
                    EventKind::Requested => topics.push(Topic::Requests(self.actor().clone())),
                    EventKind::RouteProposed => {}
                    kind if kind.is_lifecycle() => {}
                    kind => topics.push(Topic::Kind(kind)),
                }
                return topics;
            }
        };
        if !outcome_class.as_ref().is_some_and(Class::is_read) {
            topics.extend(self.task().cloned().map(Topic::TaskOutcomes));
            topics.extend(outcome_class.clone().map(|class| Topic::ClassOutcomes(self.actor().clone(), class)));
        }
        topics
    }

    /// Whether its action is open after this record, or `None` if the record changes nothing.
    ///
    /// An open action waits for something: a decision, a spend, an outcome or a reconciliation.
    pub fn leaves_open(&self) -> Option<bool> {
        self.action_key()?;
        match self.event() {
            Event::RouteProposed(route) => route.adapter.as_ref().map(|_| true),
            // A harness runs the command itself and may never report back.
            Event::Started(started) => Some(started.execution.is_none()),
            Event::Requested(_) | Event::Indeterminate(_) => Some(true),
            // A standing approval is never spent, so it waits for nothing.
            Event::Granted(granted) => granted.scope.map(|_| false),
            Event::Endorsed(_) => None,
            Event::Revoked(revoked) if revoked.after_start == Some(true) => None,
            other => other.kind().is_lifecycle().then_some(false),
        }
    }

    /// What this record takes from the budgets.
    pub fn charge(&self) -> Option<Charge> {
        let (class, cost, replaces_grant) = match self.event() {
            Event::Granted(granted) if granted.scope.is_none() => (&granted.class, granted.est_cost_usd, false),
            Event::Started(started) => (&started.class, started.est_cost_usd, true),
            _ => return None,
        };
        // A record without a class still counts against the budgets that cover everything.
        let class = class.clone().unwrap_or_else(|| Class("unclassified".into()));
        Some(Charge { class, cost: cost.unwrap_or_default(), replaces_grant })
    }
}
