//! Short-lived, single-use approvals from the owner, for embedders who keep no log.
//!
//! An approval says that a human answered a prompt, outside the conversation, about one action with one content.
//! A phrase in the chat, a `confirm` flag on a tool call and a mail header are all things that a stranger's text can
//! bring about, so none of them is one. Grant only in the code that handles the prompt's answer.
//!
//! ```
//! use std::sync::Arc;
//!
//! use approval_core::log::SystemClock;
//! use approval_core::owner::{Approvals, Clearing, Content, Mismatch, GestureSurface};
//!
//! let approvals = Approvals::new(Arc::new(SystemClock));
//! let mail = Content::new().field("to", "bob@example.com").field("body", "See you at six.");
//!
//! assert!(approvals.grant(GestureSurface::Email, "email.send", Some(&mail)).is_none());
//! assert!(approvals.grant(GestureSurface::OwnerDirect, "email.send", Some(&mail)).is_some());
//! assert_eq!(approvals.spend("email.send", Some(&mail), Clearing::ContentFinding), Ok(()));
//! assert_eq!(approvals.spend("email.send", Some(&mail), Clearing::ContentFinding), Err(Mismatch::NoApproval));
//! ```

mod content;
mod store;
#[cfg(test)]
mod tests;

use std::time::Duration;

use approval_log::Clock;
pub use content::Content;
pub use store::Approvals;

use crate::{Digest, Timestamp};

/// Where a gesture arrived. It cannot be parsed or deserialized: name it in the code that handles that surface.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum GestureSurface {
    /// A prompt that the owner answered. No other surface grants.
    OwnerDirect,
    /// A web page.
    WebPage,
    /// Mail, whoever it says it is from.
    Email,
    /// A message in a chat.
    ChannelMessage,
    /// A file.
    Document,
}

/// The owner's yes to one action. It cannot be cloned, changed or deserialized.
#[derive(Debug, PartialEq, Eq)]
pub struct Approval {
    action: String,
    fingerprint: Option<Digest>,
    granted_at: Timestamp,
    expires_at: Timestamp,
}

impl Approval {
    /// The lifetime that [`Approvals::grant`] gives.
    pub const DEFAULT_LIFETIME: Duration = Duration::from_secs(5 * 60);

    /// An approval of the `content` that the owner was shown, or `None` unless the surface is owner-direct.
    ///
    /// Without content it is the weak form, which clears only a refusal that was made without content.
    /// Nothing limits it to one use unless it is kept in [`Approvals`].
    pub fn grant(
        surface: GestureSurface,
        action: &str,
        content: Option<&Content>,
        lifetime: Duration,
        clock: &dyn Clock,
    ) -> Option<Self> {
        let granted_at = clock.now();
        (surface == GestureSurface::OwnerDirect).then(|| Self {
            action: action.into(),
            fingerprint: content.and_then(Content::fingerprint),
            granted_at,
            expires_at: granted_at + lifetime,
        })
    }

    /// The action, such as `email.send`.
    pub fn action(&self) -> &str {
        &self.action
    }

    /// The [fingerprint](Content::fingerprint) of what was approved, or `None` for the weak form.
    pub fn fingerprint(&self) -> Option<Digest> {
        self.fingerprint
    }

    /// When the owner answered.
    pub fn granted_at(&self) -> Timestamp {
        self.granted_at
    }

    /// The first instant at which it authorizes nothing.
    pub fn expires_at(&self) -> Timestamp {
        self.expires_at
    }

    /// A clock that was set back would otherwise stretch the lifetime without limit.
    fn is_live(&self, now: Timestamp) -> bool {
        (self.granted_at..self.expires_at).contains(&now)
    }
}

/// The kind of refusal that an approval is asked to clear.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Clearing {
    /// One about what the content says, such as an [exposure finding](crate::exposure::Finding).
    ContentFinding,
    /// One about the action, whatever it carries.
    Action,
}

/// Why an approval does not clear a refusal.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Mismatch {
    /// There is none.
    #[error("no approval is held for this; ask the owner")]
    NoApproval,
    /// It is for another action.
    #[error("the owner approved another action; ask about this one")]
    DifferentAction,
    /// Its lifetime is over.
    #[error("the approval ran out of time; ask the owner again")]
    Expired,
    /// It is bound to other content.
    #[error("the owner approved other content; show them this and ask again")]
    DifferentContent,
    /// It is the weak form, and content is in question.
    #[error("the owner was not shown the content; show it and ask again")]
    NoContentBinding,
}

impl Mismatch {
    /// The stable code.
    pub fn code(self) -> &'static str {
        match self {
            Self::NoApproval => "none",
            Self::DifferentAction => "different-action",
            Self::Expired => "expired",
            Self::DifferentContent => "different-content",
            Self::NoContentBinding => "no-content-binding",
        }
    }
}

/// Whether `approval` authorizes this action, with the `content` that is about to leave. It spends nothing.
pub fn check(
    approval: Option<&Approval>,
    action: &str,
    content: Option<&Content>,
    clearing: Clearing,
    clock: &dyn Clock,
) -> Result<(), Mismatch> {
    let approval = approval.ok_or(Mismatch::NoApproval)?;
    if approval.action != action {
        return Err(Mismatch::DifferentAction);
    }
    if !approval.is_live(clock.now()) {
        return Err(Mismatch::Expired);
    }
    match (approval.fingerprint, content.and_then(Content::fingerprint)) {
        (None, None) if clearing == Clearing::Action => Ok(()),
        (None, _) => Err(Mismatch::NoContentBinding),
        (approved, leaving) if approved == leaving => Ok(()),
        _ => Err(Mismatch::DifferentContent),
    }
}
