use std::{fmt, str::FromStr};

use crate::{ActorKind, InvalidValue};

macro_rules! kinds {
    ($($variant:ident $name:literal)*) => {
        /// The `event` field of a record: every type that releases 0.0.1 to 0.4 of the convention write, and its
        /// planned `approval.endorsed`.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        pub enum EventKind {
            $(#[doc = concat!("`", $name, "`")] $variant,)*
        }

        impl EventKind {
            #[doc(hidden)]
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            /// The name as the log spells it.
            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }
        }

        impl FromStr for EventKind {
            type Err = InvalidValue;

            fn from_str(text: &str) -> Result<Self, InvalidValue> {
                match text {
                    $($name => Ok(Self::$variant),)*
                    _ => Err(InvalidValue::new(text, "an event type of the convention")),
                }
            }
        }
    };
}

kinds! {
    Registered "task.registered"
    RouteProposed "route.proposed"
    RouteAccepted "route.accepted"
    Requested "approval.requested"
    Granted "approval.granted"
    Rejected "approval.rejected"
    Revoked "approval.revoked"
    Expired "approval.expired"
    Withdrawn "approval.withdrawn"
    Started "execution.started"
    Completed "execution.completed"
    Failed "execution.failed"
    Indeterminate "execution.indeterminate"
    Reconciled "execution.reconciled"
    BudgetExceeded "budget.exceeded"
    PolicyUpdated "policy.updated"
    PolicyProposed "policy.proposed"
    PolicyDeclined "policy.declined"
    EnvelopeDrift "envelope.drift"
    Sampled "audit.sampled"
    Reviewed "audit.reviewed"
    ReconciliationRequired "reconciliation.required"
    ReconciliationSatisfied "reconciliation.satisfied"
    DecisionRefused "audit.decision_refused"
    DarkSession "audit.dark_session"
    PayloadPruned "payload.pruned"
    GateOpened "gate.opened"
    GateClosed "gate.closed"
    GateBypassed "gate.bypassed"
    OrganAttested "gate.organ.attested"
    Checkpoint "log.checkpoint"
    PathSignedOff "gate.path.signed_off"
    GestureRefused "audit.gesture_refused"
    QuestionPreempted "audit.question_preempted"
    LockReclaimed "audit.lock_reclaimed"
    Endorsed "approval.endorsed"
}

impl EventKind {
    pub(crate) fn needs_task(self) -> bool {
        self.is_lifecycle()
            || matches!(
                self,
                Self::Registered
                    | Self::RouteProposed
                    | Self::RouteAccepted
                    | Self::BudgetExceeded
                    | Self::EnvelopeDrift
            )
    }

    pub(crate) fn needs_action_key(self) -> bool {
        self.is_lifecycle() || matches!(self, Self::ReconciliationRequired | Self::DecisionRefused)
    }

    /// The only kind of actor that verification accepts for this event, if it asks for one.
    pub(crate) fn required_actor(self) -> Option<ActorKind> {
        matches!(self, Self::Granted | Self::Endorsed | Self::Rejected | Self::Reviewed).then_some(ActorKind::Human)
    }

    /// The strings that verification asks of this event's payload.
    pub(crate) fn required_in_payload(self) -> &'static [&'static str] {
        match self {
            Self::Withdrawn => &["action_key", "reason"],
            Self::PayloadPruned => &["payload_hash"],
            _ => &[],
        }
    }

    /// Whether every runtime takes this event's time from its own clock, and not from its caller.
    pub(crate) fn is_stamped_by_gate(self) -> bool {
        self.is_lifecycle()
            || ["budget.", "audit.", "gate.", "policy.", "log."].iter().any(|family| self.as_str().starts_with(family))
    }

    /// `approval.*` and `execution.*`: the steps of one action.
    pub(crate) fn is_lifecycle(self) -> bool {
        (Self::Requested..=Self::Reconciled).contains(&self) || self == Self::Endorsed
    }
}

impl fmt::Display for EventKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}
