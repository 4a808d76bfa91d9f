//! The `auth` key: how a request proves who sends it. It holds names of vault entries, and never a secret.

use super::{
    extensions::credential_name,
    settings::{Scale, Settings},
};
use crate::{
    CredentialSpec,
    document::{Field, Result},
    is_loopback,
};

const FORMS: [&str; 4] = ["bearer", "basic", "header", "oauth2"];
/// These say where a request goes and what its body is.
const OWN_HEADERS: [&str; 4] = ["host", "content-length", "content-type", "transfer-encoding"];

#[doc(hidden)]
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Auth {
    Bearer {
        token: String,
    },
    Basic {
        user: String,
        password: String,
    },
    /// For an API whose key is the user name.
    BasicKey {
        secret_user: String,
        password: Option<String>,
    },
    Header {
        name: String,
        prefix: String,
        value: String,
    },
    OAuth2(OAuth2),
}

/// Without a refresh token, the grant is client credentials.
#[doc(hidden)]
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct OAuth2 {
    pub token_url: String,
    pub client_id: String,
    /// The name of a vault entry.
    pub client_secret: Option<String>,
    /// The name of a vault entry.
    pub refresh_token: Option<String>,
    pub scope: Option<String>,
}

impl Auth {
    pub(super) fn read(field: Field) -> Result<Self> {
        let table = field.clone().table(&FORMS)?;
        let mut entries = table.entries();
        match (entries.next(), entries.next()) {
            (Some(("bearer", field)), None) => Ok(Self::Bearer { token: credential_name(field)? }),
            (Some(("basic", field)), None) => read_basic(field),
            (Some(("header", field)), None) => read_header(field),
            (Some((_, field)), None) => OAuth2::read(field).map(Self::OAuth2),
            _ => Err(field.fault(format_args!("give exactly one of {}", FORMS.join(", ")))),
        }
    }

    /// `key` is the whole path of the `auth` key.
    pub(super) fn describe(&self, key: &str, settings: &mut Settings) {
        let parts = match self {
            Self::Bearer { token } => vec![("bearer", Some(token))],
            Self::Basic { user, password } => vec![("basic.user", Some(user)), ("basic.password", Some(password))],
            Self::BasicKey { secret_user, password } => {
                vec![("basic.secret_user", Some(secret_user)), ("basic.password", password.as_ref())]
            }
            Self::Header { name, prefix, value } => vec![
                ("header.name", Some(name)),
                ("header.prefix", Some(prefix).filter(|prefix| !prefix.is_empty())),
                ("header.value", Some(value)),
            ],
            Self::OAuth2(OAuth2 { token_url, client_id, client_secret, refresh_token, scope }) => vec![
                ("oauth2.token_url", Some(token_url)),
                ("oauth2.client_id", Some(client_id)),
                ("oauth2.client_secret", client_secret.as_ref()),
                ("oauth2.refresh_token", refresh_token.as_ref()),
                ("oauth2.scope", scope.as_ref()),
            ],
        };
        for (part, value) in parts {
            // Without these two, a provider gives all that the client itself may do.
            let widens_when_absent = matches!(part, "oauth2.scope" | "oauth2.refresh_token");
            let scale = if widens_when_absent { Scale::Rerouting } else { Scale::Permission };
            settings.add(format!("{key}.{part}"), value, scale);
        }
    }

    /// The vault entries that it reads.
    pub fn credentials(&self) -> Vec<CredentialSpec> {
        let wanted = match self {
            Self::Bearer { token } => vec![(Some(token), "API token, without the word Bearer".into())],
            Self::Basic { user, password } => vec![(Some(password), format!("Password or API token of {user}"))],
            Self::BasicKey { secret_user, password } => vec![
                (Some(secret_user), "API key, which is sent as the user name".into()),
                (password.as_ref(), "Password or secret that goes with that key".into()),
            ],
            Self::Header { name, value, .. } => vec![(Some(value), format!("API key for the header {name}"))],
            Self::OAuth2(OAuth2 { client_id, client_secret, refresh_token, .. }) => vec![
                (client_secret.as_ref(), format!("Secret of the OAuth client {client_id}")),
                (refresh_token.as_ref(), format!("Refresh token that was issued to {client_id}")),
            ],
        };
        wanted.into_iter().filter_map(|(name, question)| Some(CredentialSpec::secret(name?, question))).collect()
    }

    /// The header that it sets.
    pub fn header_name(&self) -> &str {
        if let Self::Header { name, .. } = self { name } else { "Authorization" }
    }
}

fn read_basic(field: Field) -> Result<Auth> {
    let table = field.clone().table(&["user", "secret_user", "password"])?;
    match (table.get("user"), table.get("secret_user")) {
        (Some(user), None) => Ok(Auth::Basic {
            user: user.text_where("a user name with no colon", |user| is_line(user) && !user.contains(':'))?,
            password: credential_name(table.required("password", "shop.password")?)?,
        }),
        (None, Some(user)) => Ok(Auth::BasicKey {
            secret_user: credential_name(user)?,
            password: table.optional("password", credential_name)?,
        }),
        _ => Err(field.fault("give either `user`, the name itself, or `secret_user`, the vault entry that holds it")),
    }
}

fn read_header(field: Field) -> Result<Auth> {
    let table = field.table(&["name", "value", "prefix"])?;
    let is_name = |name: &str| {
        !name.is_empty()
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
            && !OWN_HEADERS.contains(&name.to_ascii_lowercase().as_str())
    };
    let prefix = |field: Field| field.text_where("ASCII text, such as \"token \"", |t| t.is_ascii() && is_line(t));
    Ok(Auth::Header {
        name: table.required("name", "X-Api-Key")?.text_where("a header that can hold a key", is_name)?,
        prefix: table.optional("prefix", prefix)?.unwrap_or_default(),
        value: credential_name(table.required("value", "shop.key")?)?,
    })
}

impl OAuth2 {
    fn read(field: Field) -> Result<Self> {
        let table = field.clone().table(&["token_url", "client_id", "client_secret", "refresh_token", "scope"])?;
        let line = |field: Field| field.text_where("one line of text", is_line);
        let read = Self {
            token_url: private_url(table.required("token_url", "https://example.org/token")?)?,
            client_id: line(table.required("client_id", "my-client")?)?,
            client_secret: table.optional("client_secret", credential_name)?,
            refresh_token: table.optional("refresh_token", credential_name)?,
            scope: table.optional("scope", |field| field.one_or_more(line))?.map(|scopes| scopes.join(" ")),
        };
        // Neither is given, or the one would overwrite the other when it is renewed.
        if read.client_secret == read.refresh_token {
            return Err(field.fault("give `client_secret`, `refresh_token` or both, each a vault entry of its own"));
        }
        Ok(read)
    }
}

fn is_line(text: &str) -> bool {
    !text.is_empty() && !text.contains(crate::is_hidden)
}

pub(super) fn private_url(field: Field) -> Result<String> {
    field.text_where("an https:// address with no login or query, or http:// on this machine", is_private_url)
}

/// Whether a secret may be sent there. The HTTP client checks again, with the parser that it connects by.
pub(super) fn is_private_url(url: &str) -> bool {
    let Some((scheme, rest)) = url.split_once("://") else { return false };
    let authority = rest.split('/').next().unwrap_or_default();
    let host = authority.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok());
    let host = host.map_or(authority, |(host, _)| host);
    url.chars().all(|c| c.is_ascii_graphic() && !"?#\\{}".contains(c))
        && !host.is_empty()
        && !host.contains('@')
        && (scheme == "https" || scheme == "http" && is_loopback(host))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{document::Node, policy::ChangeEffect};

    fn read(yaml: &str) -> Result<Auth> {
        Auth::read(Field::root(&Node::parse(yaml, 0)?))
    }

    fn oauth2(url: &str, more: &str) -> String {
        format!("oauth2: {{ token_url: '{url}', client_id: c, {more} }}")
    }

    #[test]
    fn each_form_names_the_secrets_that_it_reads() {
        for (yaml, names) in [
            ("bearer: a", "a"),
            ("basic: { user: ada, password: a }", "a"),
            ("basic: { secret_user: a }", "a"),
            ("basic: { secret_user: a, password: b }", "a b"),
            ("header: { name: Authorization, prefix: 'token ', value: a }", "a"),
            (&oauth2("https://example.org/t", "client_secret: a, scope: [x, y]"), "a"),
            (&oauth2("http://[::1]:80/t", "client_secret: a, refresh_token: b"), "a b"),
        ] {
            let secrets = read(yaml).unwrap().credentials().into_iter().filter(|spec| spec.secret);
            assert_eq!(secrets.map(|spec| spec.name).collect::<Vec<_>>().join(" "), names);
        }
    }

    #[test]
    fn what_would_expose_a_secret_or_is_unclear_does_not_load() {
        for (yaml, says) in [
            ("{ bearer: a, basic: { secret_user: a } }", "exactly one"),
            ("bearer: Approval.owner.key", "gate's own"),
            ("basic: { secret_user: approval.owner.key }", "gate's own"),
            ("basic: { user: 'a:b', password: a }", "no colon"),
            ("header: { name: HOST, value: a }", "a header that"),
            (&oauth2("https://example.org", "refresh_token: approval.owner.key"), "gate's own"),
            (&oauth2("https://example.org", "scope: x"), "or both"),
            (&oauth2("http://example.org/t", "client_secret: a"), "https://"),
            (&oauth2("http://localhost:1@example.org/t", "client_secret: a"), "https://"),
            (&oauth2("http://127.0.0.1.example.org/t", "client_secret: a"), "https://"),
        ] {
            let fault = read(yaml).unwrap_err().to_string();
            assert!(fault.contains(says), "{yaml}: {fault}");
        }
    }

    #[test]
    fn another_token_endpoint_or_a_dropped_scope_loosens() {
        let settings = |url, more| {
            let mut settings = Settings::default();
            read(&oauth2(url, more)).unwrap().describe("auth", &mut settings);
            settings
        };
        let old = settings("https://example.org", "client_secret: a, scope: x");
        let changes = old.changes_to(&settings("https://example.net", "client_secret: a"));
        let changes: Vec<_> = changes.iter().map(|change| (change.key.as_str(), change.effect)).collect();
        assert_eq!(changes, ["auth.oauth2.scope", "auth.oauth2.token_url"].map(|key| (key, ChangeEffect::Loosens)));
    }
}
