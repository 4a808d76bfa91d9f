use approval_log::{Draft, Event};

use super::Txn;
use crate::{Actor, ActorKind, Refusal, Remedy, people::Evidence, refusal::refuse};

/// The fact that a human, in person, asked for a decision. Every human-only verb takes one.
///
/// It cannot be deserialized or cloned, so no message can carry one. Search a program for its one constructor to see
/// every place where that program can approve.
///
/// ```compile_fail,E0277
/// let gesture: approval_core::OwnerGesture = serde_json::from_str(r#"{"human": "human:alice"}"#).unwrap();
/// ```
#[derive(Debug)]
pub struct OwnerGesture {
    human: Actor,
    channel: String,
    evidence: Option<Evidence>,
}

impl OwnerGesture {
    /// Call this only where your own code has just seen `human` answer a prompt on `channel`, such as `cli` or `web`.
    /// Never call it because of anything that an agent, a tool call or a message said.
    ///
    /// # Errors
    ///
    /// `actor-not-human` unless `human` is a `human:` actor.
    ///
    /// # Examples
    ///
    /// ```
    /// let channel = format!("chat-{}", 7);
    /// let owner = approval_core::OwnerGesture::assert_the_owner_is_present("human:alice".parse()?, &channel)?;
    /// assert_eq!(owner.human().id(), "alice");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn assert_the_owner_is_present(human: Actor, channel: &str) -> Result<Self, Refusal> {
        if human.kind() != ActorKind::Human {
            refuse!(ActorNotHuman, "only a human can do this, and {human} is not one; ask a human to run it");
        }
        Ok(Self { human, channel: channel.into(), evidence: None })
    }

    /// Adds what shows which person it was. The gate checks it, and keeps it with a vote or a grant.
    #[doc(hidden)]
    #[must_use]
    pub fn with_evidence(self, evidence: Option<Evidence>) -> Self {
        Self { evidence, ..self }
    }

    /// Who it was.
    pub fn human(&self) -> &Actor {
        &self.human
    }

    pub(super) fn evidence(&self) -> Option<&Evidence> {
        self.evidence.as_ref()
    }

    pub(super) fn channel(&self) -> &str {
        &self.channel
    }

    pub(super) fn draft(&self, event: impl Into<Event>) -> Draft {
        Draft::new(self.human.clone(), event).channel(self.channel())
    }
}

impl Txn<'_> {
    /// In a protected log, a gesture counts only where it can be signed.
    pub fn require_signer(&self) -> Result<(), Refusal> {
        self.require_any_signer()?;
        self.refuse_wrong_key()
    }

    /// Attesting is how a new key takes a log over, so it alone accepts a key that has signed nothing yet.
    pub fn require_any_signer(&self) -> Result<(), Refusal> {
        if self.trust.is_protected() && self.trust.signer().is_none() {
            let advice = self.advice(Remedy::UseOwnerKey);
            refuse!(
                PassphraseRequired,
                "this log is protected, so a human's decision must be signed by the owner's key; {advice}"
            );
        }
        Ok(())
    }
}

pub(super) fn require_caller(actor: &Actor) -> Result<(), Refusal> {
    if actor.kind() == ActorKind::System {
        refuse!(ActorInvalid, "{actor} is the gate's own name; act as agent:NAME or human:NAME");
    }
    Ok(())
}
