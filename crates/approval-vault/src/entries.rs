//! The vault's plaintext.

use std::collections::BTreeMap;
use std::fmt;

use serde_json::Value;
use zeroize::Zeroizing;

use crate::Error;

pub(crate) const MAX_NAME_LEN: usize = 128;

/// Names and their secret values. Values are zeroed when replaced, removed or dropped; `Debug` shows only names.
#[derive(Clone)]
pub struct Entries(BTreeMap<String, Zeroizing<String>>);

impl Entries {
    pub(crate) fn new() -> Self {
        Self(BTreeMap::new())
    }

    /// The value stored under `name`.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(|value| value.as_str())
    }

    /// Every name and value, in order of name.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// Stores `value` under `name`, which must pass [`check_name`].
    pub fn set(&mut self, name: &str, value: &str) -> Result<(), Error> {
        check_name(name)?;
        self.0.insert(name.to_owned(), Zeroizing::new(value.to_owned()));
        Ok(())
    }

    /// Removes `name`, and says whether it was there.
    pub fn remove(&mut self, name: &str) -> bool {
        self.0.remove(name).is_some()
    }

    /// Keeps names that [`check_name`] would refuse, since another runtime may have stored them. The reader's own
    /// error is dropped because it quotes its input.
    pub(crate) fn from_json(plaintext: &[u8]) -> Option<Self> {
        let Value::Object(members) = approval_jcs::parse(plaintext).ok()? else { return None };
        // Collected before judging, so that every string is zeroed even if one member is refused.
        let entries: Vec<_> = members
            .into_iter()
            .map(|(name, value)| match value {
                Value::String(secret) => Some((name, Zeroizing::new(secret))),
                _ => None,
            })
            .collect();
        entries.into_iter().collect::<Option<_>>().map(Self)
    }

    pub(crate) fn to_json(&self) -> serde_json::Result<Zeroizing<Vec<u8>>> {
        // Room for every byte to be escaped: a buffer that grew would leave its old contents unzeroed.
        let worst_case = self.iter().map(|(name, value)| 6 * (name.len() + value.len() + 1)).sum::<usize>() + 2;
        let mut json = Zeroizing::new(Vec::with_capacity(worst_case));
        serde_json::to_writer(&mut *json, &self.iter().collect::<BTreeMap<_, _>>())?;
        Ok(json)
    }
}

impl fmt::Debug for Entries {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}

/// Checks a name before anyone is asked for its value: 1 to 128 ASCII letters, digits and `._-:`, starting with a
/// letter or digit.
///
/// ```
/// assert!(approval_vault::check_name("agentmail.api_key").is_ok());
/// assert!(approval_vault::check_name("smtp.password=hunter2").is_err());
/// ```
pub fn check_name(name: &str) -> Result<(), Error> {
    let allowed = name.len() <= MAX_NAME_LEN
        && name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-:".contains(&byte));
    if allowed { Ok(()) } else { Err(Error::InvalidName) }
}
