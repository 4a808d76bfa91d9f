//! The one list of reasons for which anything is refused.

use std::fmt;

use approval_log::StoreError;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{Adviser, Remedy};

/// A no, with a stable code for programs and advice for people.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
#[non_exhaustive]
pub struct Refusal {
    /// Why, for a program.
    pub code: Code,
    /// Why, and what to do next. It can quote an agent, so pass it through [`visible`](crate::visible) for a terminal.
    pub message: String,
    /// The adapter's or the credential source's own code, where one of them refused.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub adapter_code: Option<String>,
}

impl Refusal {
    /// A refusal with no adapter's code.
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), adapter_code: None }
    }

    pub(crate) fn with_adapter_code(self, adapter_code: impl Into<String>) -> Self {
        Self { adapter_code: Some(adapter_code.into()), ..self }
    }
}

impl From<StoreError> for Refusal {
    fn from(error: StoreError) -> Self {
        Self::of_store(error, crate::remedy::for_embedders)
    }
}

impl Refusal {
    #[doc(hidden)]
    pub fn of_store(error: StoreError, adviser: Adviser) -> Self {
        let code = match error {
            StoreError::Unreadable { .. } => Code::LogUnreadable,
            StoreError::Unreachable(_) => Code::StoreUnreachable,
            StoreError::Corrupt { .. } => Code::LogCorrupt,
            StoreError::TornTail => Code::LogTornTail,
            StoreError::RolledBack { .. } | StoreError::WitnessDamaged(_) => Code::LogRolledBack,
            StoreError::PayloadChanged(_) => Code::PayloadMismatch,
            StoreError::Unwritable(_) => Code::RecordInvalid,
            StoreError::Copy { .. } => Code::WorkspaceCopy,
            _ => Code::AppendFailed,
        };
        let advice = match code {
            Code::LogTornTail => format!("; {}", adviser(Remedy::RepairTail)),
            Code::LogRolledBack => format!("; {}", adviser(Remedy::AcceptHead)),
            Code::WorkspaceCopy => format!("; {}", adviser(Remedy::AcceptCopy)),
            _ => String::new(),
        };
        Self::new(code, format!("{error}{advice}"))
    }
}

macro_rules! codes {
    ($($variant:ident $name:literal $status:literal $meaning:literal)*) => {
        /// The stable reason for a [`Refusal`].
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Code {
            $(#[doc = $meaning] $variant,)*
        }

        impl Code {
            /// Every code.
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            /// The code as programs see it, such as `token-required`.
            pub fn as_str(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            /// The status with which a command exits for it.
            #[doc(hidden)]
            pub fn exit_status(self) -> u8 {
                match self { $(Self::$variant => $status,)* }
            }

            /// What it means, in one sentence.
            pub fn meaning(self) -> &'static str {
                match self { $(Self::$variant => $meaning,)* }
            }
        }
    };
}

codes! {
    Usage "usage" 2 "The command or call is not well formed."
    InputUnreadable "input-unreadable" 2 "A file that was named cannot be read."
    NoWorkspace "no-workspace" 2 "No workspace was found."
    Io "io" 4 "A file, port or terminal could not be used."
    Internal "internal" 1 "The gate itself failed."
    ActorInvalid "actor-invalid" 1 "The identity is missing or cannot do this."
    ActorNotHuman "actor-not-human" 1 "Only a human may do this."
    ActorNotApprover "actor-not-approver" 1 "The policy does not list this human for the class."
    PassphraseRequired "passphrase-required" 1 "The vault's passphrase is needed."
    PassphraseWrong "passphrase-wrong" 1 "The passphrase is wrong, or the vault was altered."
    VaultRefused "vault-refused" 1 "The vault is missing, is not a vault, or does not belong to this workspace."
    NotProtected "not-protected" 1 "This needs a protected workspace."
    AgentKeyInvalid "agent-key-invalid" 1 "The agent's key is missing, unknown or removed."
    Declined "declined" 1 "The human did not confirm."
    PolicyInvalid "policy-invalid" 1 "The policy file does not load, or fails a check when it is attested."
    PolicyNotAttested "policy-not-attested" 1 "No human has attested the policy file as it is now."
    PolicyDrift "policy-drift" 1 "The policy changed after the request was made."
    ClassHumanOnly "class-human-only" 1 "The policy keeps this class for humans."
    TaskFileUnreadable "task-file-unreadable" 2 "The task file cannot be read."
    EnvelopeMissing "envelope-missing" 1 "The task file has no `approval` envelope."
    EnvelopeInvalid "envelope-invalid" 1 "The task file's envelope is not valid."
    TaskAlreadyRegistered "task-already-registered" 1 "The task, or one of its keys, is already declared."
    NotRegistered "not-registered" 1 "No such task is registered."
    ActionNotRegistered "action-not-registered" 1 "No single task declares this key."
    KeyClassMismatch "key-class-mismatch" 1 "The key belongs to another class or adapter."
    PayloadUnhashable "payload-unhashable" 2 "The payload is not strict JSON."
    PayloadTooLarge "payload-too-large" 2 "The payload is over 16 MiB, or has too many JSON values."
    PayloadInvalid "payload-invalid" 1 "The adapter cannot use this payload."
    PayloadHashRequired "payload-hash-required" 1 "The action declares no payload hash."
    PayloadMismatch "payload-mismatch" 1 "These are not the bytes that were declared, shown or granted."
    PayloadUnavailable "payload-unavailable" 1 "The payload is not stored."
    DuplicateRequest "duplicate-request" 1 "A request for this key is live."
    QueueFull "queue-full" 1 "Too many requests are pending."
    RateLimited "rate-limited" 1 "The actor made too many requests in the last hour."
    ExposuresFull "exposures-full" 1 "A reported text cannot be kept, so every outward payload goes to a human."
    BudgetExceeded "budget-exceeded" 1 "A budget does not allow it."
    LoopEscalated "loop-escalated" 1 "Three failures in a row send the task to a human."
    TokenDeliveryUnavailable "token-delivery-unavailable" 1 "The key for a self-delivered token cannot be kept."
    NotRequested "not-requested" 1 "Nobody was asked about this action."
    NotRequester "not-requester" 1 "The action belongs to another actor."
    AlreadyDecided "already-decided" 1 "The request is already decided."
    RequestChanged "request-changed" 1 "The request is no longer the one that was shown."
    RequestWithdrawn "request-withdrawn" 1 "The request was withdrawn."
    Rejected "rejected" 1 "A human rejected the request."
    Expired "expired" 1 "The request ran out of time."
    NotExpired "not-expired" 1 "The request has time left."
    NotEditable "not-editable" 1 "Only a function call, or a request that the gate itself carries out, can be edited."
    Pending "pending" 6 "No decision or outcome yet."
    NotGranted "not-granted" 1 "There is no valid grant."
    TokenRequired "token-required" 5 "The action needs a grant and its token."
    TokenMismatch "token-mismatch" 1 "The token is not this grant's."
    TokenConsumed "token-consumed" 1 "The grant was already spent."
    TokenExpired "token-expired" 1 "The grant ran out of time."
    TokenRevoked "token-revoked" 1 "The grant was revoked."
    HarnessExecuted "harness-executed" 1 "The grant is for a command that an agent's host runs."
    AlreadyExecuted "already-executed" 1 "The key has started, and never starts again."
    NotStarted "not-started" 1 "The action has not started."
    AlreadyFinished "already-finished" 1 "The action already has an outcome."
    ExecutionDelegated "execution-delegated" 1 "An agent's host ran the action, and no outcome is expected."
    ExecutionIndeterminate "execution-indeterminate" 1 "Nobody knows whether the effect happened."
    NotIndeterminate "not-indeterminate" 1 "The outcome is not unknown."
    AlreadyReconciled "already-reconciled" 1 "The unknown outcome is already settled."
    NoteRequired "note-required" 1 "A note is required."
    NotSampled "not-sampled" 1 "The action was not drawn for review."
    AlreadyReviewed "already-reviewed" 1 "The sample is already reviewed."
    AdapterUnknown "adapter-unknown" 2 "There is no adapter of that name."
    PluginRefused "plugin-refused" 1 "The program is not the one that was pinned, or cannot be used as an adapter."
    AdapterClassMismatch "adapter-class-mismatch" 1 "The adapter does not serve the class, or another one was approved."
    AdapterPrecheckRefused "adapter-precheck-refused" 1 "The adapter refused before anything was spent."
    AdapterFailed "adapter-failed" 1 "The adapter reported a failure."
    CredentialUnavailable "credential-unavailable" 1 "A credential that the adapter needs is not available."
    LogUnreadable "log-unreadable" 4 "The log cannot be read."
    LogTornTail "log-torn-tail" 3 "The log ends in an unfinished line."
    LogCorrupt "log-corrupt" 1 "The chain does not verify."
    LogRolledBack "log-rolled-back" 1 "The log lacks a record that it is known to have held."
    SignatureInvalid "signature-invalid" 1 "A record of human authority lacks the owner's signature."
    ProtectionMissing "protection-missing" 1 "A protected log holds no signed attestation."
    CheckpointMalformed "checkpoint-malformed" 1 "A checkpoint cannot be read."
    CheckpointOutOfOrder "checkpoint-out-of-order" 1 "A checkpoint signs a record that does not come before it."
    CheckpointKeyUnknown "checkpoint-key-unknown" 1 "The policy does not list a checkpoint's key."
    CheckpointSignatureInvalid "checkpoint-signature-invalid" 1 "A checkpoint's signature is wrong."
    CheckpointHashMismatch "checkpoint-hash-mismatch" 1 "A checkpoint signs a record that the log no longer holds."
    RecordInvalid "record-invalid" 1 "The record would break the log's format or limits."
    AppendFailed "append-failed" 4 "The log could not be written."
    StoreUnreachable "store-unreachable" 4 "The database does not answer."
    ServerUnreachable "server-unreachable" 4 "The server does not answer."
    Unrecognized "unrecognized" 1 "A newer release refused with a code that this one does not know."
    ExecutionRunning "execution-running" 1 "The action is still running, so its outcome cannot be settled."
    NotRetryable "not-retryable" 1 "Only an action that certainly failed can be retried, and only once."
    DatedInFuture "dated-in-future" 1 "The request is dated later than the clock, and is suspended until then."
    PasskeyRequired "passkey-required" 1 "A rule needs proof of who approves, which this way of deciding does not give."
    PasskeyInvalid "passkey-invalid" 1 "The passkey is not enrolled, or its answer is not for this decision."
    AlreadyEndorsed "already-endorsed" 1 "This person's vote is already counted."
    QuorumUnsatisfiable "quorum-unsatisfiable" 1 "Fewer people may approve than the quorum needs."
    EvidenceInvalid "evidence-invalid" 1 "A grant on record lacks the votes or the passkey that it needed."
    CheckpointUnchecked "checkpoint-unchecked" 1 "There are no keys against which to check the checkpoints."
    WorkspaceCopy "workspace-copy" 1 "This is a copy of a workspace that is still on this machine."
    BackupInvalid "backup-invalid" 1 "The file is not a whole and unchanged backup."
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl Serialize for Code {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

impl<'de> Deserialize<'de> for Code {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self::named(&String::deserialize(deserializer)?))
    }
}

impl Code {
    pub(crate) fn is_passing_store_trouble(self) -> bool {
        matches!(self, Self::AppendFailed | Self::StoreUnreachable | Self::LogUnreadable | Self::LogTornTail)
    }

    pub(crate) fn named(name: &str) -> Self {
        Self::ALL.iter().copied().find(|code| code.as_str() == name).unwrap_or(Self::Unrecognized)
    }
}

/// Returns from the enclosing function with a refusal whose message is formatted like `format!`.
macro_rules! refuse {
    ($code:ident, $($message:tt)+) => {
        return Err($crate::Refusal::new($crate::Code::$code, format!($($message)+)).into())
    };
}
pub(crate) use refuse;
