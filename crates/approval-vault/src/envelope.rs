//! The vault file: a JSON header around the ciphertext.

use std::path::Path;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde_json::{Map, Value, json};

use crate::Error;

const VERSION: u64 = 1;
const MAX_MEMORY: u64 = 1 << 30;
/// scrypt also allocates, and runs PBKDF2 over, `128 * r * p` bytes, however small N is.
const MAX_R_TIMES_P: u64 = 1024;

pub(crate) struct Envelope {
    pub(crate) header: Header,
    pub(crate) tag: [u8; 16],
    pub(crate) ciphertext: Vec<u8>,
}

/// The fields that are authenticated but not encrypted.
pub(crate) struct Header {
    pub(crate) kdf: Kdf,
    pub(crate) nonce: [u8; 12],
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Kdf {
    pub(crate) cost: Cost,
    pub(crate) salt: [u8; 16],
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Cost {
    pub(crate) n: u64,
    pub(crate) r: u64,
    pub(crate) p: u64,
}

impl Cost {
    /// What the convention writes, and so the one cost that every runtime is known to open.
    pub(crate) const DEFAULT: Self = Self { n: 16384, r: 8, p: 1 };

    pub(crate) fn at_least_default(self) -> Self {
        if self.memory() < Self::DEFAULT.memory() { Self::DEFAULT } else { self }
    }

    /// Counts all `p` lanes, which bounds the time as well.
    fn memory(self) -> u64 {
        [self.n, self.r, self.p].into_iter().fold(128, u64::saturating_mul)
    }

    /// The parameters for scrypt, unless they are over the limits.
    pub(crate) fn affordable(self) -> Option<scrypt::Params> {
        if self.memory() > MAX_MEMORY || self.r.saturating_mul(self.p) > MAX_R_TIMES_P {
            return None;
        }
        scrypt::Params::new(self.n.ilog2().try_into().ok()?, self.r.try_into().ok()?, self.p.try_into().ok()?).ok()
    }
}

impl Header {
    pub(crate) fn to_json(&self) -> Value {
        let Kdf { cost: Cost { n, r, p }, salt } = self.kdf;
        json!({
            "version": VERSION,
            "kdf": { "alg": "scrypt", "N": n, "r": r, "p": p, "salt_b64": BASE64.encode(salt) },
            "nonce_b64": BASE64.encode(self.nonce),
        })
    }
}

impl Envelope {
    pub(crate) fn to_text(&self) -> String {
        let mut file = self.header.to_json();
        file["tag_b64"] = BASE64.encode(self.tag).into();
        file["ciphertext_b64"] = BASE64.encode(&self.ciphertext).into();
        format!("{file:#}\n")
    }

    pub(crate) fn parse(text: &[u8], path: &Path) -> Result<Self, Error> {
        let file = approval_jcs::parse_saved(text).map_err(|error| Error::malformed(path, error))?;
        Self::from_json(file).map_err(|problem| Error::malformed(path, problem))
    }

    fn from_json(file: Value) -> Result<Self, String> {
        let Value::Object(members) = file else { return Err("the file must hold a JSON object".into()) };
        let mut file = Fields { prefix: "", members };
        file.take("version", "1, the only version this program reads", |version| (version == VERSION).then_some(()))?;
        let kdf = file.take("kdf", "an object", |kdf| kdf.as_object().cloned())?;
        let header = Header { kdf: Kdf::from_json(kdf)?, nonce: file.bytes("nonce_b64")? };
        let tag = file.bytes("tag_b64")?;
        let ciphertext = file.take("ciphertext_b64", "base64", decode)?;
        file.finish()?;
        Ok(Self { header, tag, ciphertext })
    }
}

impl Kdf {
    fn from_json(members: Map<String, Value>) -> Result<Self, String> {
        let mut kdf = Fields { prefix: "kdf.", members };
        let positive = |number: Value| number.as_u64().filter(|&number| number > 0);
        kdf.take("alg", r#""scrypt""#, |alg| (alg == "scrypt").then_some(()))?;
        let cost = Cost {
            n: kdf.take("N", "a power of two, at least 2", |n| n.as_u64().filter(|&n| n > 1 && n.is_power_of_two()))?,
            r: kdf.take("r", "a positive integer", positive)?,
            p: kdf.take("p", "a positive integer", positive)?,
        };
        let salt = kdf.bytes("salt_b64")?;
        kdf.finish()?;
        Ok(Self { cost, salt })
    }
}

/// An object being taken apart, so that each complaint names its field.
struct Fields {
    prefix: &'static str,
    members: Map<String, Value>,
}

impl Fields {
    fn take<T>(&mut self, name: &str, expected: &str, read: impl FnOnce(Value) -> Option<T>) -> Result<T, String> {
        let prefix = self.prefix;
        let value = self.members.remove(name).ok_or_else(|| format!("`{prefix}{name}` is missing"))?;
        read(value).ok_or_else(|| format!("`{prefix}{name}` must be {expected}"))
    }

    fn bytes<const N: usize>(&mut self, name: &str) -> Result<[u8; N], String> {
        self.take(name, &format!("{N} bytes in base64"), |value| decode(value)?.try_into().ok())
    }

    /// A field that we do not know would not be authenticated.
    fn finish(self) -> Result<(), String> {
        match self.members.keys().next() {
            Some(name) => Err(format!("`{}{:.60}` is not a known field", self.prefix, name.escape_debug().to_string())),
            None => Ok(()),
        }
    }
}

/// Accepts one spelling only, so encoding the bytes again gives back the text that was authenticated.
fn decode(value: Value) -> Option<Vec<u8>> {
    BASE64.decode(value.as_str()?).ok()
}
