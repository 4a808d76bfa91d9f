//! One action, as a list and an export tell it.

use approval_core::{Action, Actor, Content, Facts, PastAction, ReviewVerdict, Timestamp, Value, json, log::Event};

use super::text;

/// The state of a request that a human edited. The log has it as rejected.
pub(super) const REPLACED: &str = "replaced";

#[derive(Debug, Clone)]
pub struct Row {
    pub past: PastAction,
    /// `None` if its payload is not stored.
    pub target: Option<String>,
    pub facts: Option<Facts>,
    /// Where the searched text is, if not in the target or the subject.
    pub matched: Option<String>,
}

impl Row {
    pub(super) fn new(past: PastAction, content: Option<Content>, words: &[String]) -> Self {
        let Some(content) = content else { return Self { past, target: None, facts: None, matched: None } };
        let target = text::target(&content, words);
        let shown = format!("{target}\n{}", content.facts.as_ref().and_then(subject).unwrap_or_default());
        let matched = text::found_elsewhere(&content, &shown, words);
        Self { past, target: Some(target), facts: content.facts, matched }
    }

    /// When it came to its state.
    pub fn time(&self) -> Timestamp {
        time(&self.past.action)
    }

    /// One of [`Filter::STATES`](super::Filter::STATES).
    pub fn state(&self) -> String {
        state(&self.past.action)
    }

    /// One of [`Filter::VERDICTS`](super::Filter::VERDICTS), if it was drawn for review.
    pub fn verdict(&self) -> Option<&'static str> {
        verdict(&self.past)
    }

    /// A mail's subject or a tool's name.
    pub fn subject(&self) -> Option<&str> {
        subject(self.facts.as_ref()?)
    }

    pub fn decider(&self) -> Option<&Actor> {
        self.past.decision.as_ref().map(|record| record.actor())
    }

    /// How it was decided, if it was.
    pub fn decision(&self) -> Option<&'static str> {
        let PastAction { action, decision, edited_from, went_unasked, .. } = &self.past;
        Some(match decision.as_ref().map(|record| record.event()) {
            _ if *went_unasked => "policy",
            None => return None,
            Some(_) if action.standing_approval.is_some() => "standing-approval",
            Some(Event::Granted(_)) if edited_from.is_some() => "edited",
            Some(Event::Granted(_)) => "approved",
            Some(Event::Revoked(_)) => "revoked",
            Some(_) if action.replaced_by.is_some() => REPLACED,
            Some(_) => "rejected",
        })
    }

    /// Such as `approved by human:alice`.
    pub fn decision_in_words(&self) -> Option<String> {
        let (decision, Some(decider)) = (self.decision()?, self.decider()) else {
            return Some("allowed by the policy".into());
        };
        let voters = self.voters(" and ");
        Some(match decision {
            "approved" if !voters.is_empty() => format!("approved by {voters}"),
            "edited" if !voters.is_empty() => format!("edited, and approved by {voters}"),
            "standing-approval" => format!("on a standing approval by {decider}"),
            "edited" => format!("edited and approved by {decider}"),
            plain => format!("{plain} by {decider}"),
        })
    }

    fn voters(&self, between: &str) -> String {
        self.past.voters.iter().map(Actor::as_str).collect::<Vec<_>>().join(between)
    }

    pub fn json(&self) -> Value {
        let PastAction { action, agent, edited_from, decision, review, position, .. } = &self.past;
        json!({
            "time": self.time(), "action_key": action.key, "id": action.key.short_id(), "class": action.class,
            "agent": agent, "adapter": action.adapter, "target": self.target, "subject": self.subject(),
            "facts": self.facts.as_ref().map(|facts| Value::from_iter(facts.iter().map(|(name, it)| (name, it.clone())))),
            "cost_usd": action.adapter_cost, "claimed_cost_usd": action.claimed_cost, "state": self.state(),
            "decision": self.decision(), "decider": self.decider(), "voters": (!self.past.voters.is_empty()).then(|| self.voters(" ")),
            "decided_ts": decision.as_ref().map(|record| record.ts()),
            "verdict": self.verdict(), "reviewer": review.as_ref().map(|(_, by)| by),
            "summary": action.summary, "provider_ref": action.provider_ref, "payload_hash": action.payload_hash,
            "edited_from": edited_from, "replaced_by": action.replaced_by, "retried_as": action.retried_as,
            "position": position,
        })
    }
}

fn subject(facts: &Facts) -> Option<&str> {
    facts.get("subject").or(facts.get("tool"))?.as_str()
}

/// That of its last step, even if it has expired since with no record to say so.
pub(super) fn time(action: &Action) -> Timestamp {
    let moved = action.records.iter().rfind(|record| record.seq() == action.seq);
    moved.map_or(Timestamp::from_millis(0), |record| record.ts())
}

pub(super) fn state(action: &Action) -> String {
    if action.replaced_by.is_some() { REPLACED.into() } else { action.state.to_string() }
}

pub(super) fn verdict(past: &PastAction) -> Option<&'static str> {
    match past.review {
        Some((ReviewVerdict::Ok, _)) => Some("ok"),
        Some(_) => Some("denied"),
        None => past.awaits_review.then_some("waiting"),
    }
}
