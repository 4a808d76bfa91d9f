//! The policy file, `APPROVAL.md`: loading it, asking what it says about a class, and comparing two versions.
//!
//! Nothing here does I/O or knows whether a policy was attested.
//!
//! ```
//! use approval_core::policy::{Autonomy, Policy};
//!
//! let policy = Policy::parse(br#"
//! ~~~yaml approval-policy
//! version: "0.1"
//! classes:
//!   files.write.*: { autonomy: autonomous }
//! ~~~
//! "#)?;
//! let class = "files.write.notes".parse()?;
//! assert_eq!(policy.resolve(&class, None).autonomy, Autonomy::Autonomous);
//! assert_eq!(policy.resolve(&class, Some(false)).autonomy, Autonomy::Manual);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod assess;
mod auth;
mod classes;
mod condition;
mod declared;
mod diff;
mod examples;
mod extensions;
mod fences;
mod hook;
mod http;
mod limits;
mod load;
mod mcp;
mod misspelt;
mod notices;
mod overlap;
mod pattern;
mod protected;
mod quorum;
mod resolve;
mod rule_diff;
mod rules;
mod sections;
mod settings;
#[cfg(test)]
mod tests;
mod unsupported;
mod vet;

use std::{collections::BTreeMap, time::Duration};

use approval_log::Digest;

#[doc(hidden)]
pub use self::assess::{Assessment, Case, Concern, Reason, Verdict};
#[doc(hidden)]
pub use self::auth::{Auth, OAuth2};
#[doc(hidden)]
pub use self::examples::Example;
#[doc(hidden)]
pub use self::hook::HookRules;
#[doc(hidden)]
pub use self::http::{AnswerTests, BodyEncoding, CostMember, HttpEntry, HttpRequest, Line, Template};
#[doc(hidden)]
pub use self::protected::ProtectedPath;
#[doc(hidden)]
pub use self::rules::{Matches, Subject};
pub use self::{
    classes::Autonomy,
    diff::Change,
    extensions::PluginPin,
    limits::Limits,
    pattern::Pattern,
    resolve::{Provenance, Resolution},
    sections::Approver,
    settings::ChangeEffect,
};
use self::{
    classes::Classes,
    extensions::Extensions,
    sections::{Audit, Channels, Defaults},
    unsupported::Unsupported,
};
#[doc(hidden)]
pub use self::{
    declared::Declared,
    mcp::{McpServer, Reach, Variable},
    notices::{Destination, NoticeFormat},
};
use crate::document::{self, Fault};

/// The size of the largest policy file that loads.
pub const MAX_BYTES: usize = document::MAX_BYTES;

/// The variable that holds the vault's passphrase unless the policy names another.
#[doc(hidden)]
pub const DEFAULT_PASSPHRASE_ENV: &str = "APPROVAL_VAULT_PASSPHRASE";

/// A policy that loaded, with the bytes that it came from.
#[derive(Debug, Clone)]
pub struct Policy {
    text: String,
    sha256: Digest,
    defaults: Defaults,
    approvers: Vec<Approver>,
    classes: Classes,
    budgets: BTreeMap<String, Limits>,
    audit: Audit,
    passphrase_env: Option<String>,
    channels: Channels,
    payload_retention: Option<Duration>,
    protected_paths: Vec<ProtectedPath>,
    extensions: Extensions,
    unsupported: Unsupported,
}

/// Why a policy does not load. Its text names the line, the key and the fix; the caller adds the file's name.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct PolicyError(Fault);

impl PolicyError {
    /// The error for a workspace that has no policy file.
    #[doc(hidden)]
    pub fn file_missing() -> Self {
        Self(Fault::new("file-missing", None, "there is no policy file; `approval init` writes one"))
    }

    /// One of `file-missing`, `too-large`, `not-utf8`, `no-block`, `multiple-blocks`, `yaml-error`, `schema-invalid`,
    /// `protected-route-floor`, `quorum-not-manual` and `quorum-unsatisfiable`.
    pub fn code(&self) -> &'static str {
        self.0.code
    }

    /// The line of the Markdown file, from 1, if the fault has one.
    pub fn line(&self) -> Option<usize> {
        self.0.line
    }
}

impl Policy {
    /// Loads the bytes of a policy file.
    pub fn parse(bytes: &[u8]) -> Result<Self, PolicyError> {
        load::load(bytes, false).map_err(PolicyError)
    }

    /// The first bare `true` or `false` that stands for a name. Such a file loads, since some are attested already.
    pub(crate) fn bare_boolean(&self) -> Option<Fault> {
        load::load(self.text.as_bytes(), true).err()
    }

    /// The lines of its text that the extension block holds, counted from 0.
    #[doc(hidden)]
    pub fn extension_lines(&self) -> Option<std::ops::Range<usize>> {
        fences::extension_lines(&document::normalize(&self.text))
    }

    pub(crate) fn examples(&self) -> &[examples::Expectation] {
        &self.extensions.examples
    }

    /// The hash of the exact bytes, which is what a human attests.
    pub fn sha256(&self) -> Digest {
        self.sha256
    }

    /// The exact text, with any byte-order mark and CRLF.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// How long a request, and the grant that answers it, lives. `None` means for ever.
    pub fn approval_ttl(&self) -> Option<Duration> {
        self.defaults.approval_ttl
    }

    /// The longest time from a grant to its spend.
    pub fn spend_within(&self) -> Option<Duration> {
        self.extensions.spend_within
    }

    #[doc(hidden)]
    pub fn outlasts_checkout(&self) -> bool {
        self.extensions.outlast_checkout
    }

    pub(crate) fn max_pending_per_agent(&self) -> Option<u64> {
        self.extensions.max_pending_per_agent
    }

    /// Whether a grant's token is sealed to its requester.
    pub fn seals_tokens(&self) -> bool {
        self.defaults.seals_tokens
    }

    /// Each budget by name. Every one counts all actions.
    pub fn budgets(&self) -> impl Iterator<Item = (&str, &Limits)> {
        self.budgets.iter().map(|(scope, limits)| (scope.as_str(), limits))
    }

    pub(crate) fn class_limits(&self) -> impl Iterator<Item = (&Pattern, &Limits)> {
        self.classes.iter().map(|rule| (&rule.pattern, &rule.limits))
    }

    /// Whether the entry for `pattern` is what decides some action that may run, so that its limits are enforced.
    pub(crate) fn governs_some_class(&self, pattern: &Pattern) -> bool {
        let shortest = pattern.segments().count();
        let longest = self.classes.iter().map(|entry| entry.pattern.segments().count()).max().unwrap_or(0);
        (shortest..=if pattern.is_open() { longest + 1 } else { shortest }).any(|length| {
            let winner = self.resolve_text(&pattern.specimen(length));
            winner.pattern.as_ref() == Some(pattern) && winner.autonomy != Autonomy::HumanOnly
        })
    }

    /// The people described under `approvers`.
    pub fn approvers(&self) -> &[Approver] {
        &self.approvers
    }

    pub(crate) fn approver_names(&self) -> Vec<String> {
        self.approvers.iter().map(|approver| approver.id.clone()).collect()
    }

    /// Whether `human:<name>` is under `approvers`, or among those of a class or a rule.
    #[doc(hidden)]
    pub fn names_approver(&self, name: &str) -> bool {
        let entries = self.classes.iter().chain(self.extensions.rules.values().map(|rule| &rule.terms));
        let mut listed = entries.flat_map(|entry| entry.approvers.iter().flatten());
        self.approvers.iter().any(|approver| approver.id == name) || listed.any(|id| id == name)
    }

    /// Whether `human:<approver>` is reached on `channel`. Only a person listed under `approvers` is restricted.
    pub fn allows_channel(&self, approver: &str, channel: &str) -> bool {
        let listed = self.approvers.iter().find(|listed| listed.id == approver);
        listed.is_none_or(|listed| listed.channels.iter().any(|name| name == channel))
    }

    /// The variable that holds the vault's passphrase.
    #[doc(hidden)]
    pub fn passphrase_env(&self) -> &str {
        self.passphrase_env.as_deref().unwrap_or(DEFAULT_PASSPHRASE_ENV)
    }

    /// The variable that holds the secret behind the supervised draws.
    pub fn sampling_secret_env(&self) -> Option<&str> {
        self.audit.sampling_secret_env.as_deref()
    }

    /// How far a timestamp may step back before it is reported.
    pub fn skew_tolerance(&self) -> Duration {
        self.audit.skew_tolerance
    }

    /// The Ed25519 keys that may sign checkpoints, as base64 of DER SPKI.
    pub fn checkpoint_keys(&self) -> &[String] {
        &self.audit.checkpoint_keys
    }

    /// How often a checkpoint is due.
    pub fn checkpoint_every(&self) -> Option<Duration> {
        self.audit.checkpoint_every
    }

    /// How long the payload of a finished action is kept. `None` means for ever.
    pub fn payload_retention(&self) -> Option<Duration> {
        self.payload_retention
    }

    /// The files and folders whose editing counts as editing the policy.
    #[doc(hidden)]
    pub fn protected_paths(&self) -> &[ProtectedPath] {
        &self.protected_paths
    }

    /// The variable that holds the Telegram bot's token.
    #[doc(hidden)]
    pub fn telegram_token_env(&self) -> &str {
        self.channels.telegram_token_env.as_deref().unwrap_or("APPROVAL_TG_TOKEN")
    }

    /// The variable that holds the Telegram chat's id.
    #[doc(hidden)]
    pub fn telegram_chat_id_env(&self) -> &str {
        self.channels.telegram_chat_id_env.as_deref().unwrap_or("APPROVAL_TG_CHAT")
    }

    /// The port of the web inbox.
    #[doc(hidden)]
    pub fn web_port(&self) -> Option<u16> {
        self.channels.web_port
    }

    /// The pinned plug-in adapters.
    pub fn plugins(&self) -> &[PluginPin] {
        &self.extensions.plugins
    }

    /// The keys that loaded but have no effect, because they only tune another runtime.
    pub fn unsupported(&self) -> &[String] {
        self.unsupported.keys()
    }
}
