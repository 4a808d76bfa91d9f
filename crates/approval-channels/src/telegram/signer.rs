//! Proof that a button or the state file is ours.

use approval_core::{Code, OwnerKey, Refusal, Secret, log::Head};
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

/// With a verb and a record's number, its hex fits the 64 bytes that a button holds.
const TAG_BYTES: usize = 16;

/// Derived and not stored, so that replicas agree on it without writing to their vaults.
#[derive(Clone)]
pub struct Signer(Hmac<Sha256>);

impl Signer {
    pub fn new(owner_key: Option<&OwnerKey>, token: &Secret, chat: i64) -> Result<Self, Refusal> {
        let key = owner_key.map_or_else(|| token.clone(), OwnerKey::to_secret);
        let mac = Hmac::<Sha256>::new_from_slice(key.expose().as_bytes());
        let mac = mac.map_err(|error| Refusal::new(Code::Internal, error.to_string()))?;
        let bot = token.expose().split(':').next().unwrap_or_default();
        Ok(Self(mac.chain_update(format!("approval/telegram/1\n{bot}\n{chat}\n"))))
    }

    /// The request's hash fixes its key, class, adapter, payload and claims.
    pub fn button(&self, verb: Verb, request: Head) -> String {
        format!("{}.{}.{}", verb.letter(), request.seq, self.tag(&button_text(verb, request)))
    }

    pub fn made(&self, button: &Button, request: Head) -> bool {
        self.proves(&button.tag, &button_text(button.verb, request))
    }

    pub fn sign(&self, state: &str) -> String {
        format!("{}\n{state}", self.tag(&format!("state\n{state}")))
    }

    pub fn verified<'a>(&self, signed: &'a str) -> Option<&'a str> {
        let (tag, state) = signed.split_once('\n')?;
        self.proves(tag, &format!("state\n{state}")).then_some(state)
    }

    fn tag(&self, text: &str) -> String {
        hex::encode(&self.0.clone().chain_update(text).finalize().into_bytes()[..TAG_BYTES])
    }

    fn proves(&self, tag: &str, text: &str) -> bool {
        let mut bytes = [0; TAG_BYTES];
        hex::decode_to_slice(tag, &mut bytes).is_ok()
            && self.0.clone().chain_update(text).verify_truncated_left(&bytes).is_ok()
    }
}

fn button_text(verb: Verb, request: Head) -> String {
    format!("button\n{}\n{}", verb.letter(), request.hash)
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verb {
    Approve,
    Reject,
    Retry,
}

impl Verb {
    fn letter(self) -> &'static str {
        match self {
            Self::Approve => "a",
            Self::Reject => "r",
            Self::Retry => "t",
        }
    }
}

/// What a client says was pressed. It can say anything.
pub struct Button {
    pub verb: Verb,
    /// The number of the request's record.
    pub seq: u64,
    tag: String,
}

impl Button {
    pub fn parse(data: &str) -> Option<Self> {
        let [letter, seq, tag] = data.split('.').collect::<Vec<_>>()[..] else { return None };
        let verb = [Verb::Approve, Verb::Reject, Verb::Retry].into_iter().find(|verb| verb.letter() == letter)?;
        Some(Self { verb, seq: seq.parse().ok()?, tag: tag.into() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_same_key_bot_and_chat_verify_a_signature() {
        let (key, other_key) = (OwnerKey::generate().unwrap(), OwnerKey::generate().unwrap());
        let signer = |key, token, chat| Signer::new(key, &Secret::new(token), chat).unwrap();
        let signed = signer(Some(&key), "1:a", 5).sign("text");
        assert_eq!(signer(Some(&key), "1:rotated", 5).verified(&signed), Some("text"));
        for (key, token, chat) in
            [(None, "1:a", 5), (Some(&other_key), "1:a", 5), (Some(&key), "2:a", 5), (Some(&key), "1:a", 6)]
        {
            assert_eq!(signer(key, token, chat).verified(&signed), None);
        }
    }
}
