use approval_log::Timestamp;
use serde::{Deserialize, Serialize};

/// The span of time that an [`observe`](super::Adapter::observe) call asks about.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Window {
    /// Its start.
    pub since: Timestamp,
    /// Its end.
    pub until: Timestamp,
}

impl Window {
    /// The span from `since` to `until`.
    pub fn new(since: Timestamp, until: Timestamp) -> Self {
        Self { since, until }
    }
}

/// What the far side says it did.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Observation {
    /// The effects, without their content.
    pub effects: Vec<Effect>,
    /// True if the listing was cut short, so there may be more.
    pub truncated: bool,
}

impl Observation {
    /// A listing, which is whole unless `truncated`.
    pub fn new(effects: Vec<Effect>, truncated: bool) -> Self {
        Self { effects, truncated }
    }
}

/// One effect that the far side knows of.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Effect {
    /// The id that a [`Receipt`](super::Receipt) would give as its provider reference.
    pub id: String,
    /// One of the adapter's classes.
    pub class: String,
    /// When it happened.
    pub at: Timestamp,
    /// A few words that let a person recognize it.
    pub detail: String,
    /// Who the far side says did it.
    #[serde(default)]
    pub actor_hint: Option<String>,
}

impl Effect {
    /// An effect with no hint of who did it.
    pub fn new(id: impl Into<String>, class: impl Into<String>, at: Timestamp, detail: impl Into<String>) -> Self {
        Self { id: id.into(), class: class.into(), at, detail: detail.into(), actor_hint: None }
    }
}
