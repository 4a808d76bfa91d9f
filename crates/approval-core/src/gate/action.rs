use std::fmt;

use approval_log::{Draft, Event, Record, TaskBudget, event};
use serde::{Deserialize, Serialize};

use crate::{
    ActionKey, Actor, Adviser, Class, Digest, Money, Remedy, TaskId, Timestamp,
    policy::{Concern, Matches},
};

/// Where an action stands.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum State {
    /// Declared, and nobody was asked.
    Registered,
    /// Allowed by the policy, and waiting for whoever holds the credentials.
    Queued,
    /// Waiting for a human.
    Requested,
    /// Allowed by a human, and not yet started.
    Granted,
    /// Refused by a human.
    Rejected,
    /// Granted, and taken back.
    Revoked,
    /// Taken back by its requester, or by the gate after a policy change.
    Withdrawn,
    /// Out of time, whether or not a record says so yet.
    Expired,
    /// Running, or left without an outcome by a crash.
    Started,
    /// Handed to an agent's host, which reports no outcome.
    Delegated,
    /// The effect happened.
    Executed,
    /// The adapter had no effect, or the command exited with an error.
    Failed,
    /// Nobody knows whether the effect happened.
    Indeterminate,
}

impl State {
    /// Whether it will move on without being asked for again or settled by a human.
    pub fn is_live(self) -> bool {
        matches!(self, Self::Queued | Self::Requested | Self::Granted | Self::Started)
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

/// What the log says about one action at one moment.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Action {
    /// Its key.
    pub key: ActionKey,
    /// The task that declares it.
    pub task: TaskId,
    /// Its class.
    pub class: Class,
    /// The hash of the only payload that it can run with.
    pub payload_hash: Option<Digest>,
    /// The adapter that was named for it.
    pub adapter: Option<String>,
    /// Who asked for it, or else who declared it.
    pub requester: Actor,
    /// The agent's claim of what it is.
    pub summary: Option<String>,
    /// What budgets count: the higher of its two costs, or zero if it has neither.
    pub cost: Money,
    /// The agent's claim of what it costs, if it made one.
    pub claimed_cost: Option<Money>,
    /// What its adapter says that it costs.
    pub adapter_cost: Option<Money>,
    /// The named rule of the policy that gave its level, when it was asked about or started.
    pub rule: Option<String>,
    /// The standing approval on which it started.
    pub standing_approval: Option<ActionKey>,
    /// Whether it was declared reversible.
    pub reversible: Option<bool>,
    /// Where it stands.
    pub state: State,
    /// The number of the last record that moved it.
    pub seq: u64,
    /// The note on its decision, or on a human's settling of its outcome.
    pub note: Option<String>,
    /// When its request or grant lapses, or lapsed.
    pub expires_at: Option<Timestamp>,
    /// The edited action that a human granted in its place.
    pub replaced_by: Option<ActionKey>,
    /// The action with the same bytes that a human granted after this one failed.
    pub retried_as: Option<ActionKey>,
    /// Set while its request is dated in the future, as after the clock was set back. It cannot be granted or start.
    pub suspended_until: Option<Timestamp>,
    /// The far side's id for its effect.
    pub provider_ref: Option<String>,
    /// The status that its outcome records.
    pub exit_code: Option<i32>,
    /// Its latest request, or its hand-over if nobody was asked.
    pub request: Option<Record>,
    /// Its records, oldest first.
    pub records: Vec<Record>,
    /// The numbers of those records that count for nothing, such as a grant without a valid signature.
    pub inert: Vec<u64>,
    pub(super) grant: Option<Record>,
    /// The signed votes for its latest request, whether or not they still count.
    pub(super) votes: Vec<Record>,
    pub(super) start: Option<Record>,
    /// The presence that its start names, if that can be believed.
    pub(super) executor: Option<String>,
    /// The record that says why it failed or is held up.
    pub(super) cause: Option<Record>,
    /// Whose action it is, as rules see it. An edit is asked for by a human, and stays the agent's.
    pub(super) agent: Actor,
    /// Always true in a log that is not protected.
    pub(super) is_authenticated: bool,
    pub(super) matches: Matches,
    /// Its adapter's reason to ask a human, once it has been examined.
    pub(super) concern: Option<Concern>,
    /// Its proposer insisted on a human.
    pub(super) wants_human: bool,
    pub(super) is_stopped: bool,
    pub(super) is_resolved_by_human: bool,
    pub(super) is_answer_delivered: bool,
    pub(super) task_budget: TaskBudget,
    /// The state that its records give it, before the clock is asked.
    pub(super) recorded: State,
    pub(super) adviser: Adviser,
}

impl Action {
    #[doc(hidden)]
    pub fn was_granted(&self) -> bool {
        self.grant.is_some()
    }

    /// Whose action it is. An edit is asked for by a human, and stays the agent's.
    #[doc(hidden)]
    pub fn agent(&self) -> &Actor {
        &self.agent
    }

    /// The request that a human edited into this one.
    #[doc(hidden)]
    pub fn edited_from(&self) -> Option<&ActionKey> {
        self.asked()?.edited_from.as_ref()
    }

    /// Whether its key is spent.
    pub fn has_started(&self) -> bool {
        self.start.is_some()
    }

    /// Whether it is a [standing approval](super::Gate::allow), which is granted and never starts.
    pub fn is_standing_approval(&self) -> bool {
        self.granted().is_some_and(|granted| granted.scope.is_some())
    }

    pub(super) fn set_adapter_cost(&mut self, cost: Option<Money>) {
        (self.adapter_cost, self.cost) = (cost, cost.max(self.claimed_cost).unwrap_or_default());
    }

    /// The action that a human granted in its place: its edit, or its retry.
    pub fn successor(&self) -> Option<&ActionKey> {
        self.replaced_by.as_ref().or(self.retried_as.as_ref())
    }

    /// Whether a human took its grant back after its start, so that it is not tried again.
    #[doc(hidden)]
    pub fn is_stopped(&self) -> bool {
        self.is_stopped
    }

    /// Whether the same call is still this action only because its agent has yet to hear how it ended: a no to what the
    /// agent runs itself, or the answer to a read that waited for a human. `current` is its latest successor.
    #[doc(hidden)]
    pub fn has_undelivered_answer(&self, current: &Self) -> bool {
        !self.is_answer_delivered
            && match self.runs_on_agent_side() {
                true => matches!(self.state, State::Rejected | State::Revoked) && self.replaced_by.is_none(),
                false => {
                    self.class.is_read()
                        && self.is_proposal()
                        && self.asked().is_some()
                        && current.has_started()
                        && !current.state.is_live()
                }
            }
    }

    /// Whether it ran out of time and no record says so yet.
    #[doc(hidden)]
    pub fn has_lapsed_unrecorded(&self) -> bool {
        self.state != self.recorded
    }

    /// Whether its token reaches the requester without passing through anybody's hands.
    #[doc(hidden)]
    pub fn is_self_delivered(&self) -> bool {
        self.asked().is_some_and(|asked| asked.token_delivery_self.is_some())
    }

    /// Whether its token is sealed to a key that its requester keeps.
    pub(super) fn is_sealed(&self) -> bool {
        self.asked().is_some_and(|asked| asked.token_recipient_key.is_some())
    }

    /// The latest time that a human was asked. Once there is one, only a grant lets it start.
    pub(super) fn asked(&self) -> Option<&event::Requested> {
        let Event::Requested(asked) = self.request.as_ref()?.event() else { return None };
        Some(asked)
    }

    pub(super) fn granted(&self) -> Option<&event::Granted> {
        let Event::Granted(granted) = self.grant.as_ref()?.event() else { return None };
        Some(granted)
    }

    pub(super) fn about(&self, draft: Draft) -> Draft {
        draft.task(self.task.clone()).action_key(self.key.clone())
    }

    pub(super) fn advice(&self, remedy: Remedy) -> String {
        (self.adviser)(remedy)
    }

    /// How its requester asks for it, or asks again.
    #[doc(hidden)]
    pub fn how_to_ask(&self) -> String {
        match self.adapter {
            Some(_) => "propose it again to ask anew".into(),
            None => self.advice(Remedy::Request(self)),
        }
    }
}
