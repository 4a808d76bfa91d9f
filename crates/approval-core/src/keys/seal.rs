//! The convention's sealed delivery: a token travels in the log, readable only with the requester's key.

use aes_gcm::{Aes256Gcm, KeyInit, aead::Aead};
use base64::{Engine, engine::general_purpose::STANDARD};
use hkdf::Hkdf;
use serde_json::{Value, json};
use sha2::Sha256;
use x25519_dalek::{PublicKey, StaticSecret};
use zeroize::Zeroizing;

use super::{Der, Token, random};
use crate::{ActionKey, Refusal, Secret};

const ALG: &str = "x25519-hkdf-sha256/aes-256-gcm";
const TAG_BYTES: usize = 16;

/// A private key for the requester to keep, and its public key for the request.
pub fn recipient() -> Result<(Secret, String), Refusal> {
    let private = random::<32>()?;
    let public = PublicKey::from(&StaticSecret::from(*private));
    Ok((Secret::new(Der::X25519_PRIVATE.encode(&private)), Der::X25519_PUBLIC.encode(public.as_bytes())))
}

/// `None` if the recipient's key is unusable.
pub fn seal(token: &Token, recipient: &str, key: &ActionKey) -> Option<Value> {
    let (ephemeral, epk) = self::recipient().ok()?;
    let nonce = random::<12>().ok()?;
    let sealed = cipher(&ephemeral, recipient, key)?.encrypt(&(*nonce).into(), token.expose().as_bytes()).ok()?;
    let (ct, tag) = sealed.split_at_checked(sealed.len().checked_sub(TAG_BYTES)?)?;
    let [nonce, ct, tag] = [nonce.as_slice(), ct, tag].map(|bytes| STANDARD.encode(bytes));
    Some(json!({"alg": ALG, "epk": epk, "nonce": nonce, "ct": ct, "tag": tag}))
}

pub fn open(sealed: &Value, private: &Secret, key: &ActionKey) -> Option<Token> {
    let field = |name| STANDARD.decode(sealed.get(name)?.as_str()?).ok();
    let nonce: [u8; 12] = field("nonce")?.try_into().ok().filter(|_| sealed["alg"] == ALG)?;
    let cipher = cipher(private, sealed.get("epk")?.as_str()?, key)?;
    let text = cipher.decrypt(&nonce.into(), [field("ct")?, field("tag")?].concat().as_slice()).ok()?;
    String::from_utf8(text).ok().map(Token::new)
}

fn cipher(private: &Secret, public: &str, key: &ActionKey) -> Option<Aes256Gcm> {
    let private = StaticSecret::from(*Der::X25519_PRIVATE.decode(private.expose())?);
    let shared = private.diffie_hellman(&PublicKey::from(*Der::X25519_PUBLIC.decode(public)?));
    // A low-order public key would give a secret that everybody knows.
    if !shared.was_contributory() {
        return None;
    }
    let mut derived = Zeroizing::new([0; 32]);
    let info = format!("approval.md/{ALG}/{key}");
    Hkdf::<Sha256>::new(None, shared.as_bytes()).expand(info.as_bytes(), &mut *derived).ok()?;
    Aes256Gcm::new_from_slice(&*derived).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_seal_opens_only_with_its_key_and_for_its_action() {
        let (action, other) = ("t:a".parse().unwrap(), "t:b".parse().unwrap());
        let (token, (private, public)) = (Token::mint().unwrap(), recipient().unwrap());
        let sealed = seal(&token, &public, &action).unwrap();
        assert_eq!(open(&sealed, &private, &action).unwrap().expose(), token.expose());
        assert!(open(&sealed, &private, &other).is_none());
        assert!(open(&sealed, &recipient().unwrap().0, &action).is_none());
        assert!(seal(&token, &Der::X25519_PUBLIC.encode(&[0; 32]), &action).is_none());
    }
}
