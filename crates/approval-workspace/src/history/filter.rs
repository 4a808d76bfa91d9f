//! What a person searches for, read from the same names and values on the web and on the command line.

use std::time::Duration;

use approval_core::{Actor, ActorKind, Class, Code, PastAction, Refusal, Timestamp, log::parse_duration};

use super::{row, text, word};

const MAX_VALUE_BYTES: usize = 512;
const DAY: Duration = Duration::from_secs(86_400);

/// Everything that is set must hold.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Filter {
    pub(super) words: Vec<String>,
    pub(super) agent: Option<Actor>,
    pub(super) approver: Option<Actor>,
    pub(super) class: Option<Class>,
    pub(super) state: Option<&'static str>,
    pub(super) verdict: Option<&'static str>,
    since: Option<Timestamp>,
    until: Option<Timestamp>,
}

impl Filter {
    pub const NAMES: [&str; 8] = ["text", "agent", "approver", "class", "state", "verdict", "since", "until"];
    pub const STATES: [&str; 14] = [
        "executed",
        "failed",
        "indeterminate",
        "rejected",
        "revoked",
        "withdrawn",
        "expired",
        "requested",
        "granted",
        "queued",
        "started",
        "delegated",
        "registered",
        row::REPLACED,
    ];
    pub const VERDICTS: [&str; 3] = ["ok", "denied", "waiting"];

    /// An empty value, as a form sends it, sets nothing. Whatever is not understood is refused.
    pub fn parse<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>, now: Timestamp) -> Result<Self, Refusal> {
        let mut filter = Self::default();
        for (name, value) in pairs {
            let (name, value) = (one_of("a filter's name", name, &Self::NAMES)?, value.trim());
            if value.len() > MAX_VALUE_BYTES {
                return Err(Refusal::new(Code::Usage, format!("{name} is over the limit of {MAX_VALUE_BYTES} bytes")));
            }
            match name {
                _ if value.is_empty() => {}
                "text" => filter.words = words(value)?,
                "agent" => filter.agent = Some(actor(name, value, "agent")?),
                "approver" => filter.approver = Some(human(value)?),
                "class" => filter.class = Some(class(value)?),
                "state" => filter.state = Some(one_of(name, value, &Self::STATES)?),
                "verdict" => filter.verdict = Some(one_of(name, value, &Self::VERDICTS)?),
                "since" => filter.since = Some(time(name, value, now, Duration::ZERO)?),
                _ => filter.until = Some(time(name, value, now, DAY - Duration::from_millis(1))?),
            }
        }
        if filter.since.zip(filter.until).is_some_and(|(since, until)| since > until) {
            return Err(Refusal::new(Code::Usage, "since is later than until; swap them"));
        }
        Ok(filter)
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn has_text(&self) -> bool {
        !self.words.is_empty()
    }

    /// Whether all but the text holds.
    pub(super) fn admits(&self, past: &PastAction) -> bool {
        let state = row::state(&past.action);
        // Its edit stands for it, so that one mail is one row.
        self.state.map_or(state != row::REPLACED, |wanted| wanted == state)
            && self.agent.as_ref().is_none_or(|agent| agent.as_str() == lowered(&past.agent))
            && self.approver.as_ref().is_none_or(|approver| past.deciders().any(|it| approver.as_str() == lowered(it)))
            && self.class.as_ref().is_none_or(|class| with_parents(&past.action.class).any(|it| it == class.as_str()))
            && self.verdict.is_none_or(|verdict| Some(verdict) == row::verdict(past))
            && self.covers(row::time(&past.action))
    }

    pub(super) fn covers(&self, time: Timestamp) -> bool {
        self.since.is_none_or(|since| since <= time) && self.until.is_none_or(|until| time <= until)
    }
}

/// `a`, `a.b` and `a.b.c` for `a.b.c`.
pub(super) fn with_parents(class: &Class) -> impl Iterator<Item = &str> {
    let name = class.as_str();
    name.match_indices('.').map(|(end, _)| &name[..end]).chain([name])
}

pub(super) fn one_of(name: &str, value: &str, valid: &[&'static str]) -> Result<&'static str, Refusal> {
    let found = valid.iter().find(|&&it| it == value).copied();
    found.ok_or_else(|| invalid(name, value, &format!("one of {}", valid.join(", "))))
}

/// None at all would find everything.
fn words(value: &str) -> Result<Vec<String>, Refusal> {
    Some(word::words(value)).filter(|words| !words.is_empty()).ok_or_else(|| invalid("text", value, "a word"))
}

/// As a filter holds it.
pub(super) fn lowered(actor: &Actor) -> String {
    actor.as_str().to_lowercase()
}

fn actor(name: &str, value: &str, kind: &str) -> Result<Actor, Refusal> {
    let whole = if value.contains(':') { value.into() } else { format!("{kind}:{value}") };
    whole.to_lowercase().parse().map_err(|_| invalid(name, value, &format!("a name without spaces, or {kind}:NAME")))
}

fn human(value: &str) -> Result<Actor, Refusal> {
    let human = Some(actor("approver", value, "human")?).filter(|actor| actor.kind() == ActorKind::Human);
    human.ok_or_else(|| invalid("approver", value, "a name, or human:NAME"))
}

fn class(value: &str) -> Result<Class, Refusal> {
    let class = value.strip_suffix(".*").unwrap_or(value).parse();
    class.map_err(|_| invalid("class", value, "a class or its first words, such as communicate.email"))
}

/// A date stands for the instant `into_day` after its midnight in UTC.
fn time(name: &str, value: &str, now: Timestamp, into_day: Duration) -> Result<Timestamp, Refusal> {
    let date = format!("{value}T00:00:00Z").parse().map(|midnight: Timestamp| midnight + into_day);
    date.or_else(|_| value.parse()).or_else(|_| parse_duration(value).map(|ago| now - ago)).map_err(|_| {
        invalid(name, value, "a date such as 2026-01-31, a time such as 2026-01-31T09:30:00Z, or an age such as 7d")
    })
}

fn invalid(name: &str, value: &str, valid: &str) -> Refusal {
    Refusal::new(Code::Usage, format!("{name} cannot be \"{}\"; use {valid}", text::clipped(value, 80)))
}
