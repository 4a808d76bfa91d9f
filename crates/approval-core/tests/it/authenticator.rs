//! A passkey in software, whose every answer can be made wrong. The command's tests use it too.

use approval_core::{Digest, Value, json};
use aws_lc_rs::{
    encoding::AsDer,
    rand::SystemRandom,
    rsa::KeySize,
    signature::{self, EcdsaKeyPair, Ed25519KeyPair, KeyPair, RsaKeyPair},
};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD as BASE64};

type Sign = Box<dyn Fn(&[u8]) -> Vec<u8> + Send + Sync>;

pub struct Authenticator {
    public_key: Vec<u8>,
    algorithm: i64,
    sign: Sign,
}

/// What a browser and a device say of one ceremony.
pub struct Ceremony {
    pub client: Value,
    pub host: String,
    pub flags: u8,
}

impl Authenticator {
    pub fn new(algorithm: i64) -> Self {
        let (public_key, sign): (_, Sign) = match algorithm {
            -7 => {
                let pair = EcdsaKeyPair::generate(&signature::ECDSA_P256_SHA256_ASN1_SIGNING).unwrap();
                let public = pair.public_key().as_der().unwrap().as_ref().to_vec();
                (public, Box::new(move |text| pair.sign(&SystemRandom::new(), text).unwrap().as_ref().into()))
            }
            -8 => {
                let pair = Ed25519KeyPair::generate().unwrap();
                (
                    pair.public_key().as_der().unwrap().as_ref().to_vec(),
                    Box::new(move |text| pair.sign(text).as_ref().into()),
                )
            }
            _ => {
                let pair = RsaKeyPair::generate(KeySize::Rsa2048).unwrap();
                let public = pair.public_key().as_der().unwrap().as_ref().to_vec();
                let sign = move |text: &[u8]| {
                    let mut signed = vec![0; 256];
                    pair.sign(&signature::RSA_PKCS1_SHA256, &SystemRandom::new(), text, &mut signed).unwrap();
                    signed
                };
                (public, Box::new(sign))
            }
        };
        Self { public_key, algorithm, sign }
    }

    pub fn create(&self, challenge: Digest, origin: &str) -> Value {
        let mut made = self.answer(challenge, origin, |it| it.client["type"] = "webauthn.create".into());
        (made["public_key"], made["algorithm"]) = (BASE64.encode(&self.public_key).into(), self.algorithm.into());
        made
    }

    pub fn answer(&self, challenge: Digest, origin: &str, change: impl FnOnce(&mut Ceremony)) -> Value {
        let client =
            json!({"type": "webauthn.get", "challenge": BASE64.encode(challenge.as_bytes()), "origin": origin});
        let host = origin.split(':').nth(1).unwrap().trim_start_matches('/').into();
        let mut ceremony = Ceremony { client, host, flags: 0b101 };
        change(&mut ceremony);
        let client = ceremony.client.to_string();
        let data = [&Digest::of(ceremony.host).as_bytes()[..], &[ceremony.flags, 0, 0, 0, 0]].concat();
        json!({
            "id": BASE64.encode(Digest::of(&self.public_key).as_bytes()),
            "signature": BASE64.encode((self.sign)(&[&data[..], Digest::of(&client).as_bytes()].concat())),
            "client_data": BASE64.encode(client),
            "authenticator_data": BASE64.encode(data),
        })
    }
}
