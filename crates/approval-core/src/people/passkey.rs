//! Checking what a browser's WebAuthn calls return. All bytes are written as base64url without padding.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Code, Digest, Refusal};

/// COSE's numbers for ES256, EdDSA and RS256.
pub const ALGORITHMS: [i64; 3] = [-7, -8, -257];
/// Each part goes into the log.
const MAX_PART_CHARS: usize = 2048;
const USER_PRESENT: u8 = 1;
const USER_VERIFIED: u8 = 4;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Passkey {
    pub id: String,
    /// DER SPKI.
    pub public_key: String,
    pub algorithm: i64,
    /// The host name for which it was made, which WebAuthn calls the RP ID.
    pub host: String,
}

/// What `navigator.credentials.create` returned.
#[derive(Debug, Clone, Deserialize)]
pub struct Registration {
    pub id: String,
    pub public_key: String,
    pub algorithm: i64,
    pub client_data: String,
    pub authenticator_data: String,
}

/// What `navigator.credentials.get` returned.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Assertion {
    /// The passkey's id.
    pub id: String,
    pub client_data: String,
    pub authenticator_data: String,
    pub signature: String,
}

impl Passkey {
    /// No maker's attestation is asked for, so a key is as trustworthy as the link from which it was enrolled.
    pub fn register(made: Registration, challenge: Digest, origin: &str) -> Result<Self, Refusal> {
        let Registration { id, public_key, algorithm, client_data, authenticator_data } = made;
        let key = Self { id, public_key, algorithm, host: host_of(origin).into() };
        key.check_ceremony(
            "webauthn.create",
            &decode(&client_data)?,
            &decode(&authenticator_data)?,
            challenge,
            origin,
        )?;
        require(!decode(&key.id)?.is_empty(), "it has no id")?;
        key.verifier().map(|_| key)
    }

    /// Whether this key answered `challenge` on a page of `origin`, for a person whom it verified. Its counter is not
    /// compared, since synced passkeys keep theirs at zero.
    pub fn verify(&self, assertion: &Assertion, challenge: Digest, origin: &str) -> Result<(), Refusal> {
        let (client_data, mut signed) = (decode(&assertion.client_data)?, decode(&assertion.authenticator_data)?);
        self.check_ceremony("webauthn.get", &client_data, &signed, challenge, origin)?;
        signed.extend(Digest::of(&client_data).as_bytes());
        require(self.verifier()?(&signed, &decode(&assertion.signature)?), "its signature is not the enrolled key's")
    }

    /// What a person types to name it.
    pub fn short_id(&self) -> String {
        format!("{:.8}", Digest::of(&self.id))
    }

    fn check_ceremony(
        &self,
        kind: &str,
        client_data: &[u8],
        authenticator_data: &[u8],
        challenge: Digest,
        origin: &str,
    ) -> Result<(), Refusal> {
        let client: Value = serde_json::from_slice(client_data).unwrap_or_default();
        require(client["type"] == kind, "it answers another kind of question")?;
        let challenge = BASE64_URL_SAFE_NO_PAD.encode(challenge.as_bytes());
        require(client["challenge"] == challenge, "it was made for something else")?;
        require(client["origin"] == origin, "it was made on a page of another address")?;
        require(client["crossOrigin"] != true, "it was made inside another site's page")?;
        let is_for_host = authenticator_data.starts_with(Digest::of(&self.host).as_bytes());
        require(is_for_host && host_of(origin) == self.host, "it is for another host name")?;
        let flags = authenticator_data.get(32).copied().unwrap_or_default();
        require(flags & USER_PRESENT != 0, "nobody was present")?;
        require(flags & USER_VERIFIED != 0, "the device did not check a PIN, face or finger")
    }

    #[cfg(feature = "passkeys")]
    fn verifier(&self) -> Result<impl Fn(&[u8], &[u8]) -> bool + use<>, Refusal> {
        use aws_lc_rs::signature::{self, ParsedPublicKey, VerificationAlgorithm};
        let schemes: [&dyn VerificationAlgorithm; 3] =
            [&signature::ECDSA_P256_SHA256_ASN1, &signature::ED25519, &signature::RSA_PKCS1_2048_8192_SHA256];
        let scheme = ALGORITHMS.into_iter().zip(schemes).find(|(number, _)| *number == self.algorithm);
        let der = decode(&self.public_key)?;
        let key = scheme.and_then(|(_, scheme)| ParsedPublicKey::new(scheme, der).ok());
        let key = key.ok_or_else(|| invalid("its key is not ES256, EdDSA or RS256"))?;
        Ok(move |message: &[u8], signature: &[u8]| key.verify_sig(message, signature).is_ok())
    }

    #[cfg(not(feature = "passkeys"))]
    fn verifier(&self) -> Result<impl Fn(&[u8], &[u8]) -> bool + use<>, Refusal> {
        Err::<fn(&[u8], &[u8]) -> bool, _>(invalid("approval-core was built without its `passkeys` feature"))
    }
}

fn host_of(origin: &str) -> &str {
    origin.split(':').nth(1).unwrap_or_default().trim_start_matches('/')
}

fn decode(text: &str) -> Result<Vec<u8>, Refusal> {
    require(text.len() <= MAX_PART_CHARS, "a part of it is over 2,048 characters")?;
    BASE64_URL_SAFE_NO_PAD.decode(text).map_err(|_| invalid("a part of it is not base64url"))
}

fn require(holds: bool, otherwise: &str) -> Result<(), Refusal> {
    if holds { Ok(()) } else { Err(invalid(otherwise)) }
}

pub(super) fn invalid(why: &str) -> Refusal {
    Refusal::new(Code::PasskeyInvalid, format!("the passkey's answer does not count, since {why}"))
}
