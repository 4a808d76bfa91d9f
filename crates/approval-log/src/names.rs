//! The names that records carry. Parsing is the only public way to make one.

use std::{fmt, str::FromStr, sync::Arc};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::Digest;

const MAX_NAME_BYTES: usize = 512;

/// Text that is not a valid name, amount, digest, time or duration.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{given:?} is not {expected}")]
pub struct InvalidValue {
    given: String,
    expected: &'static str,
}

impl InvalidValue {
    pub(crate) fn new(given: &str, expected: &'static str) -> Self {
        Self { given: given.chars().take(80).collect(), expected }
    }
}

macro_rules! name {
    ($(#[$doc:meta])* $name:ident, $is_valid:expr, $expected:literal) => {
        $(#[$doc])*
        #[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub(crate) Arc<str>);

        impl $name {
            /// The name as the log spells it.
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl FromStr for $name {
            type Err = InvalidValue;

            fn from_str(text: &str) -> Result<Self, InvalidValue> {
                if text.len() <= MAX_NAME_BYTES && $is_valid(text) {
                    Ok(Self(text.into()))
                } else {
                    Err(InvalidValue::new(text, $expected))
                }
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }

        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.serialize_str(&self.0)
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
            }
        }
    };
}

name!(
    /// Who did something: `human:alice`, `agent:mailer` or `system:gate`.
    Actor,
    is_actor,
    "an identity such as human:alice or agent:mailer (no spaces, and no second colon for a human)"
);
name!(
    /// A kind of side effect, such as `communicate.email.external`.
    Class,
    is_class,
    "a class: dot-separated words of a-z, 0-9, _ and -"
);
name!(
    /// Names one action for ever. A key that has started never starts again.
    ActionKey,
    is_label,
    "an action key: 1 to 512 bytes without control characters"
);
name!(
    /// Names a group of actions that were declared together.
    TaskId,
    is_label,
    "a task id: 1 to 512 bytes without control characters"
);

/// The part of an [`Actor`] before the colon.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ActorKind {
    /// A person.
    Human,
    /// A program that proposes actions.
    Agent,
    /// The runtime itself.
    System,
}

impl ActorKind {
    /// The rule for stored records, which other runtimes write more freely than we do.
    pub(crate) fn of(actor: &str) -> Option<Self> {
        match actor.split_once(':')? {
            (_, "") => None,
            ("human", _) => Some(Self::Human),
            ("agent", _) => Some(Self::Agent),
            ("system", _) => Some(Self::System),
            _ => None,
        }
    }
}

impl Actor {
    /// The runtime acting by itself, as `system:<part>`.
    pub fn system(part: &'static str) -> Self {
        Self(format!("system:{part}").into())
    }

    /// Whether this is a human, an agent or the runtime.
    pub fn kind(&self) -> ActorKind {
        ActorKind::of(&self.0).unwrap_or(ActorKind::System)
    }

    /// The part after the colon.
    pub fn id(&self) -> &str {
        self.0.split_once(':').map_or("", |(_, id)| id)
    }
}

impl Class {
    /// Whether this is `read` or beneath it, and so has no side effect.
    pub fn is_read(&self) -> bool {
        self.0.split('.').next() == Some("read")
    }
}

impl ActionKey {
    /// Eight hex digits that a person can type in place of the key.
    pub fn short_id(&self) -> String {
        hex::encode(&Digest::of(self.0.as_bytes()).as_bytes()[..4])
    }
}

impl From<ActionKey> for TaskId {
    fn from(key: ActionKey) -> Self {
        Self(key.0)
    }
}

fn is_actor(text: &str) -> bool {
    let printable = !text.chars().any(|c| c.is_control() || c.is_whitespace());
    // `human:model:x` would let a program read as a person.
    let nested_human = text.strip_prefix("human:").is_some_and(|id| id.contains(':'));
    ActorKind::of(text).is_some() && printable && !nested_human
}

fn is_class(text: &str) -> bool {
    let is_word_byte = |byte: u8| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_' | b'-');
    text.split('.').all(|word| !word.is_empty() && word.bytes().all(is_word_byte))
}

fn is_label(text: &str) -> bool {
    !text.is_empty() && !text.chars().any(char::is_control)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn actors_need_a_known_kind_and_a_plain_id() {
        for good in ["human:alice", "agent:host:7", "system:gate"] {
            assert_eq!(good.parse::<Actor>().unwrap().as_str(), good);
        }
        for bad in ["alice", "human:", "robot:x", "human:model:x", "agent:a b", "agent:\u{1b}"] {
            assert!(bad.parse::<Actor>().is_err(), "{bad}");
        }
    }

    #[test]
    fn classes_are_dotted_lower_case_words() {
        assert!("files.write.out_of-scope2".parse::<Class>().is_ok());
        for bad in ["", "a..b", "a.", "Read", "read.*"] {
            assert!(bad.parse::<Class>().is_err(), "{bad}");
        }
    }

    #[test]
    fn keys_are_bounded() {
        assert!("k".repeat(512).parse::<ActionKey>().is_ok());
        assert!("k".repeat(513).parse::<ActionKey>().is_err());
        assert!("a\nb".parse::<ActionKey>().is_err());
    }
}
