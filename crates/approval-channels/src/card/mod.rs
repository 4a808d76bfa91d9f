//! What an approver sees and may do now. It is worked out here, and the channels only draw it.
//!
//! Any of its text may be an agent's, which the channel escapes.

mod content;
mod for_good;
mod status;
mod step;
mod stuck;
#[cfg(test)]
mod tests;

use approval_core::{Action, ActionKey, Actor, AgentSide, Code, Gate, Refusal, RequestView, log::Event};
use approval_workspace::Registry;
pub use content::{CLAIMS, NO_CONTENT, STALE, trouble};
pub use status::{Duty, Status, Tone, is_stale};
pub use step::Step;
pub use stuck::stuck;

use crate::{telegram, words};

/// Labelled lines.
pub type Rows = Vec<(&'static str, String)>;

#[derive(Clone)]
pub struct Card {
    pub view: RequestView,
    pub status: Status,
    /// One for each origin and kind of untrusted text in the content.
    pub warnings: Vec<String>,
    /// What only the agent vouches for.
    pub claims: Rows,
    /// What the gate itself worked out.
    pub facts: Rows,
    /// What the viewer may do, from no to yes.
    pub choices: Vec<Choice>,
    /// Why the viewer cannot say yes.
    pub obstacle: Option<Refusal>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Choice {
    Reject,
    Edit,
    Approve,
    /// Approve it, and give a standing approval for more like it.
    AllowMore,
    Revoke,
    DidNotHappen,
    Happened,
    ShouldNotHaveRun,
    Fine,
    Retry,
}

/// Who is shown a card, and where.
#[derive(Clone, Copy)]
pub enum Viewer<'a> {
    /// Somebody who only reads, and is offered nothing.
    Reader,
    Terminal(&'a Actor),
    Web(&'a Actor),
    /// Whoever is in the Telegram chat.
    Chat,
}

impl Card {
    pub fn read(gate: &Gate, adapters: &Registry, key: &ActionKey, viewer: Viewer) -> Result<Self, Refusal> {
        let view = adapters.view(gate, key)?;
        let samples = if view.action.has_started() { gate.samples()? } else { Vec::new() };
        Self::new(gate, Status::of(gate, &view.action, &samples)?, view, viewer)
    }

    pub fn new(gate: &Gate, status: Status, view: RequestView, viewer: Viewer) -> Result<Self, Refusal> {
        let (mut choices, mut obstacle) = (Vec::new(), None);
        for duty in status.duties() {
            let found = viewer.obstacle(gate, &view, duty)?;
            choices.extend(duty.choices().iter().filter(|choice| found.is_none() || !choice.needs_reading()));
            obstacle = obstacle.or(found);
        }
        if let (Viewer::Terminal(human) | Viewer::Web(human), false) = (viewer, choices.is_empty())
            && let Err(outside) = gate.roster()?.check(human)
        {
            (choices, obstacle) = (Vec::new(), Some(outside));
        }
        choices.retain(|&choice| match (viewer, choice) {
            (Viewer::Reader, _) => false,
            (_, Choice::AllowMore) if status.tally.is_some() => false,
            (_, Choice::Edit) if !view.is_editable() => false,
            // A chat has no step on which to show the scope, and no standing approval covers untrusted content.
            (Viewer::Chat, Choice::AllowMore) => false,
            (_, Choice::AllowMore)
                if view.action.adapter.is_none() || view.facts.is_none() || !view.findings.is_empty() =>
            {
                false
            }
            _ => true,
        });
        let (claims, facts) = (content::claims(&view.action), content::facts(gate, &view, &status)?);
        Ok(Self { warnings: content::warnings(&view.findings), claims, facts, choices, obstacle, status, view })
    }

    pub fn title(&self) -> &str {
        self.view.reading.as_ref().map_or("Action", |reading| &reading.title)
    }

    pub fn name(&self) -> String {
        words::name(&self.view.action.key)
    }

    pub fn offers(&self, choice: Choice) -> bool {
        self.choices.contains(&choice)
    }

    /// Whether a standing approval for more like it may cover its whole class.
    pub fn can_widen(&self) -> bool {
        self.view.action.adapter.as_deref() == Some(AgentSide::HOOK)
    }

    /// The sentence that stands in place of Approve.
    pub fn why_not(&self) -> Option<String> {
        let verb = match self.status.duty {
            Duty::Retry => "retry",
            _ if self.status.needs_review => "review",
            _ => "approve",
        };
        self.obstacle.as_ref().map(|obstacle| match obstacle.code {
            Code::AlreadyEndorsed => format!("Nothing more to approve: {}.", obstacle.message),
            _ => format!("You cannot {verb} this: {}.", obstacle.message),
        })
    }

    /// The names and hashes behind the action.
    pub fn details(&self) -> Rows {
        let action = &self.view.action;
        content::present([
            ("Key", Some(action.key.to_string())),
            ("Task", Some(action.task.to_string())),
            ("Adapter", action.adapter.clone()),
            ("Payload hash", action.payload_hash.map(|hash| hash.to_string())),
            ("Lapses", action.expires_at.map(|at| at.to_string())),
            ("Provider's id", action.provider_ref.clone()),
            ("Replaced by", action.replaced_by.as_ref().map(ActionKey::to_string)),
        ])
    }
}

impl Choice {
    /// Whether it vouches for the content, and so is for somebody who is shown all of it and is its approver.
    pub fn needs_reading(self) -> bool {
        matches!(self, Self::Approve | Self::AllowMore | Self::Edit | Self::Retry | Self::Fine | Self::ShouldNotHaveRun)
    }
}

impl Viewer<'_> {
    fn obstacle(self, gate: &Gate, view: &RequestView, duty: Duty) -> Result<Option<Refusal>, Refusal> {
        let (humans, channel) = match (self, duty) {
            (Self::Reader, _)
            | (_, Duty::Revoke | Duty::Standing | Duty::Resolve | Duty::Reconcile | Duty::Nothing) => return Ok(None),
            (Self::Terminal(human), _) => (vec![human.clone()], "cli"),
            (Self::Web(human), _) => (vec![human.clone()], "web"),
            (Self::Chat, _) => (telegram::approvers(gate)?, telegram::CHANNEL),
        };
        let (action, because) = (&view.action, |code, reason: &str| Some(Refusal::new(code, reason)));
        let is_listed =
            |human: &&Actor| view.approvers.as_ref().is_none_or(|ids| ids.iter().any(|id| id == human.id()));
        let may_go_by_hash = duty == Duty::Review || (matches!(self, Self::Terminal(_)) && action.adapter.is_none());
        Ok(match (humans.iter().find(is_listed), &view.approvers) {
            (None, Some(others)) => because(
                Code::ActorNotApprover,
                &format!("the policy leaves {} to {}", action.class, others.join(" or ")),
            ),
            (None, None) => because(Code::ActorNotApprover, "the policy lets nobody decide in this chat"),
            _ if view.payload.is_none() && !may_go_by_hash => {
                because(Code::PayloadUnavailable, "there is nothing to read")
            }
            (Some(_), _) if matches!(duty, Duty::Decide(_) | Duty::Stale) => {
                let by_hand = because(Code::TokenDeliveryUnavailable, "its token has to be handed over");
                let by_hand = by_hand.filter(|_| matches!(self, Self::Chat) && needs_token_by_hand(action));
                // In a chat, it is enough that one person can.
                let tries = humans.iter().filter(is_listed).map(|human| gate.can_grant(human, channel, &action.key));
                tries.reduce(Result::or).and_then(Result::err).or(by_hand)
            }
            _ => gate.standing()?.unattested,
        })
    }
}

/// Whether a grant would mint a token that only the approver sees. A chat is no place for one.
fn needs_token_by_hand(action: &Action) -> bool {
    let Some(Event::Requested(asked)) = action.request.as_ref().map(|request| request.event()) else { return false };
    asked.execution.is_none() && asked.token_recipient_key.is_none() && !action.is_self_delivered()
}
