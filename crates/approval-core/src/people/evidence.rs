//! What proves who gave a vote or a grant, and how much proof a rule needs.

use approval_log::{Event, Record, event};
use serde::{Deserialize, Serialize};

use super::{Assertion, Roster, passkey::invalid};
use crate::{Actor, Digest, Refusal};

/// What the rules ask of an approval, besides being a human's.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Needs {
    /// How many different people must vote for it.
    pub quorum: Option<u64>,
    pub passkey: bool,
}

/// A record's `evidence`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "by", rename_all = "kebab-case")]
pub enum Evidence {
    Passkey {
        /// The inbox's own address, and never what a browser said.
        origin: String,
        nonce: Digest,
        assertion: Assertion,
    },
    Telegram {
        account: String,
    },
    PasskeyLogin,
}

/// How the gate knew who decided.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Identified {
    Passkey,
    Telegram,
    PasskeyLogin,
    LoginLink,
    Passphrase,
    /// By a program that embeds the gate.
    Embedder,
}

/// What an approver says yes to.
#[derive(Debug, Clone, Copy)]
pub struct Question {
    /// The hash of the log's first record.
    pub log: Digest,
    pub request: Digest,
    pub payload: Digest,
}

impl Needs {
    pub(crate) fn of(asked: &event::Requested) -> Self {
        Self { quorum: asked.quorum, passkey: asked.passkey == Some(true) }
    }

    pub fn is_any(self) -> bool {
        self != Self::default()
    }

    #[must_use]
    pub(crate) fn and(self, other: Self) -> Self {
        Self { quorum: self.quorum.max(other.quorum), passkey: self.passkey || other.passkey }
    }

    pub(crate) fn accepts(self, identified: Identified) -> bool {
        match identified {
            Identified::Passkey => true,
            Identified::Telegram => !self.passkey,
            _ => !self.is_any(),
        }
    }
}

impl Evidence {
    /// Whether it holds only for the one request whose challenge it signs.
    pub(crate) fn answers_a_request(&self) -> bool {
        matches!(self, Self::Passkey { .. })
    }

    pub(crate) fn of(record: &Record) -> Option<Self> {
        let (Event::Granted(event::Granted { evidence, .. }) | Event::Endorsed(event::Endorsed { evidence, .. })) =
            record.event()
        else {
            return None;
        };
        Self::deserialize(evidence.as_ref()?).ok()
    }
}

impl Identified {
    pub fn words(self) -> &'static str {
        match self {
            Self::Passkey => "a passkey that signed the decision",
            Self::Telegram => "a Telegram account",
            Self::PasskeyLogin => "a login by passkey",
            Self::LoginLink => "a login link",
            Self::Passphrase => "the passphrase",
            Self::Embedder => "a program that embeds the gate",
        }
    }
}

impl Question {
    pub fn challenge(&self, approver: &Actor, nonce: Digest) -> Digest {
        let Self { log, request, payload } = self;
        Digest::of(format!("approval/passkey-decision/v1\n{log}\n{request}\n{payload}\n{approver}\napprove\n{nonce}"))
    }

    /// It verifies an assertion, against the keys that `roster` has for that person.
    pub(crate) fn identify(
        &self,
        approver: &Actor,
        channel: &str,
        evidence: Option<&Evidence>,
        roster: &Roster,
    ) -> Result<Identified, Refusal> {
        Ok(match (evidence, channel) {
            (Some(Evidence::Passkey { origin, nonce, assertion }), _) => {
                let key = roster.keys_of(approver.id()).find(|key| key.id == assertion.id);
                let key = key.ok_or_else(|| invalid(&format!("that key is not enrolled for {approver}")))?;
                key.verify(assertion, self.challenge(approver, *nonce), origin)?;
                Identified::Passkey
            }
            (Some(Evidence::Telegram { .. }), _) => Identified::Telegram,
            (Some(Evidence::PasskeyLogin), _) => Identified::PasskeyLogin,
            (None, "web") => Identified::LoginLink,
            (None, "cli") => Identified::Passphrase,
            (None, _) => Identified::Embedder,
        })
    }
}
