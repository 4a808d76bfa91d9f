//! Which key, inbox and host to use.

use approval_core::{CredentialSpec, Credentials, Failure, Secret};
use approval_http::Base;

use crate::api::is_id;

/// The names that the adapter's credentials are stored under. The default for each is `agentmail.` and the field's name.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct CredentialNames {
    /// The inbox that sends.
    pub inbox_id: String,
    /// The key that may send.
    pub api_key: String,
    /// How a draft is sent: `snapshot` or `by-id`.
    pub draft_send: String,
    /// The API's address, if it is not that of the key's region.
    pub api_base: String,
}

impl Default for CredentialNames {
    fn default() -> Self {
        Self {
            inbox_id: "agentmail.inbox_id".into(),
            api_key: "agentmail.api_key".into(),
            draft_send: "agentmail.draft_send".into(),
            api_base: "agentmail.api_base".into(),
        }
    }
}

impl CredentialNames {
    pub(crate) fn manifest(&self) -> Vec<CredentialSpec> {
        vec![
            CredentialSpec::config(&self.inbox_id, "Inbox to send from, such as bot@agentmail.to"),
            CredentialSpec::secret(&self.api_key, "API key that may send (not the one that the agent holds)"),
            CredentialSpec::config(&self.draft_send, "How to send a draft (by-id lets it change at the last moment)")
                .one_of(&["snapshot", "by-id"])
                .suggest("snapshot")
                .optional(),
            CredentialSpec::config(&self.api_base, "API address, if not that of the key's region").optional(),
        ]
    }
}

pub struct Account {
    pub api_key: Secret,
    pub inbox_id: String,
    pub base: Base,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DraftSend {
    ById,
    Snapshot,
}

pub fn of_vault(credentials: &Credentials, names: &CredentialNames) -> Result<(Account, DraftSend), Failure> {
    let fixable =
        |problem: String| invalid(format!("{problem}. A human can fix it with `approval setup adapter agentmail`"));
    let (inbox_id, api_key) = (credentials.get(&names.inbox_id)?, credentials.get(&names.api_key)?);
    let draft_send = match credentials.optional(&names.draft_send)?.as_ref().map(|value| value.expose().trim()) {
        None | Some("" | "by-id") => DraftSend::ById,
        Some("snapshot") => DraftSend::Snapshot,
        Some(_) => return Err(fixable(format!("{} must be snapshot or by-id", names.draft_send))),
    };
    let base = credentials.optional(&names.api_base)?;
    let account = account(&api_key, base.as_ref().map(Secret::expose), inbox_id.expose(), names);
    Ok((account.map_err(fixable)?, draft_send))
}

pub fn of_agent(api_key: &Secret, base: Option<&str>, inbox_id: &str) -> Result<Account, Failure> {
    let (api_key_name, api_base) = ("the API key".into(), "the API address".into());
    let names =
        CredentialNames { inbox_id: "the inbox id".into(), api_key: api_key_name, api_base, ..Default::default() };
    account(api_key, base, inbox_id, &names).map_err(invalid)
}

fn account(api_key: &Secret, base: Option<&str>, inbox_id: &str, names: &CredentialNames) -> Result<Account, String> {
    if !is_id(inbox_id) {
        return Err(format!("{} must be an id such as bot@agentmail.to, with no spaces", names.inbox_id));
    }
    let key = api_key.expose();
    if key.is_empty() || !key.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(format!("{} must be the key alone, with no spaces or line ends", names.api_key));
    }
    let regional = if key.starts_with("am_eu_") { "https://api.agentmail.eu" } else { "https://api.agentmail.to" };
    let base = Base::parse(base.filter(|base| !base.is_empty()).unwrap_or(regional));
    let base = base.ok_or_else(|| {
        format!("{} must be an https:// address with no login or query, or http:// on this machine", names.api_base)
    })?;
    Ok(Account { api_key: api_key.clone(), inbox_id: inbox_id.to_owned(), base })
}

fn invalid(problem: String) -> Failure {
    Failure::refused("agentmail-config-invalid", problem)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn base(key: &str, base: Option<&str>) -> Option<String> {
        of_agent(&Secret::new(key), base, "bot@example.org").ok().map(|account| account.base.as_str().into())
    }

    #[test]
    fn the_host_follows_the_region_of_the_key() {
        assert_eq!(base("am_eu_1", None).unwrap(), "https://api.agentmail.eu/");
        assert_eq!(base("am_us_1", None).unwrap(), "https://api.agentmail.to/");
        assert_eq!(base("older", Some("")).unwrap(), "https://api.agentmail.to/");
        assert_eq!(base("am_eu_1", Some("https://example.org/mail")).unwrap(), "https://example.org/mail");
    }

    #[test]
    fn plain_http_is_for_loopback_alone() {
        assert!(base("key", Some("http://127.0.0.1:8080")).is_some());
        assert_eq!(base("key", Some("http://example.org")), None);
    }
}
