//! Which relay to use and how, as the vault says.

use std::{net::IpAddr, num::NonZeroU16};

use approval_core::{CredentialSpec, Credentials, Failure, Secret, policy::OAuth2};
use approval_http::{Base, TokenSource};
use lettre::transport::smtp::client::{Certificate, CertificateStore, TlsParameters};

const HOST: &str = "smtp.host";
const PORT: &str = "smtp.port";
const SECURITY: &str = "smtp.security";
const USER: &str = "smtp.user";
const PASSWORD: &str = "smtp.password";
const CA_PEM: &str = "smtp.ca_pem";
const EHLO_NAME: &str = "smtp.ehlo_name";
const TOKEN_URL: &str = "smtp.oauth.token_url";
const CLIENT_ID: &str = "smtp.oauth.client_id";
const CLIENT_SECRET: &str = "smtp.oauth.client_secret";
const REFRESH_TOKEN: &str = "smtp.oauth.refresh_token";
const SCOPE: &str = "smtp.oauth.scope";

pub fn manifest() -> Vec<CredentialSpec> {
    vec![
        CredentialSpec::config(HOST, "SMTP server, such as smtp.example.org"),
        CredentialSpec::config(PORT, "Port (usually 587 for starttls, 465 for implicit TLS)").suggest("587"),
        CredentialSpec::config(SECURITY, "Encryption (none is only for a server on this machine)")
            .one_of(&["starttls", "implicit", "none"])
            .suggest("starttls"),
        CredentialSpec::config(USER, "User name, if the server needs a login").optional(),
        CredentialSpec::secret(PASSWORD, "Password or app password for that user").optional(),
        CredentialSpec::config(CA_PEM, "Certificate of a private CA in PEM, if the server uses one").optional(),
        CredentialSpec::config(EHLO_NAME, "Name to greet the server with, if not the sender's domain").optional(),
        CredentialSpec::config(TOKEN_URL, "OAuth token URL, to log in without a password").optional(),
        CredentialSpec::config(CLIENT_ID, "OAuth client id").optional(),
        CredentialSpec::secret(CLIENT_SECRET, "OAuth client secret, if it has one").optional(),
        CredentialSpec::secret(REFRESH_TOKEN, "OAuth refresh token, unless the client sends in its own right")
            .optional(),
        CredentialSpec::config(SCOPE, "OAuth scope, if the provider needs one").optional(),
    ]
}

pub struct Relay {
    pub host: String,
    pub port: u16,
    pub security: Security,
    pub login: Option<Login>,
    ehlo_name: Option<String>,
}

pub enum Security {
    Implicit(TlsParameters),
    StartTls(TlsParameters),
    None,
}

pub struct Login {
    pub user: Secret,
    pub proof: Proof,
}

pub enum Proof {
    Password(Secret),
    Token(TokenSource, OAuth2),
}

impl Relay {
    pub fn read(credentials: &Credentials, tokens: &TokenSource) -> Result<Self, Failure> {
        let host = host(credentials.get(HOST)?.expose())?;
        let port = credentials.get(PORT)?.expose().trim().parse::<NonZeroU16>();
        let port = port.map_err(|_| invalid(format!("{PORT} must be a number from 1 to 65535")))?.get();
        let login = login(credentials, tokens)?;
        let ehlo_name = given(credentials, EHLO_NAME)?.map(|name| ehlo_name(name.expose())).transpose()?;
        let ca = given(credentials, CA_PEM)?;
        let security = match credentials.get(SECURITY)?.expose().trim() {
            "implicit" => Security::Implicit(tls(&host, ca)?),
            "starttls" => Security::StartTls(tls(&host, ca)?),
            "none" if !approval_core::is_loopback(&host) => {
                return Err(invalid(format!("{SECURITY} none is only for this machine; use starttls or implicit")));
            }
            "none" if login.is_some() || ca.is_some() => {
                return Err(invalid(format!(
                    "{SECURITY} none takes no login and no {CA_PEM}; remove them, or use starttls or implicit"
                )));
            }
            "none" => Security::None,
            _ => return Err(invalid(format!("{SECURITY} must be starttls, implicit or none"))),
        };
        Ok(Self { host, port, security, login, ehlo_name })
    }

    /// Relays hang up on `localhost` and `[127.0.0.1]`. This machine's own name is not used, since recipients see it.
    pub fn greeting(&self, senders_domain: Option<&str>) -> String {
        let users_domain = || self.login.as_ref()?.user.expose().rsplit_once('@').map(|(_, domain)| domain);
        let domain = senders_domain.or_else(users_domain).filter(|domain| is_name(domain) && domain.contains('.'));
        self.ehlo_name.as_deref().or(domain).unwrap_or("approval.invalid").to_owned()
    }

    pub fn summary(&self) -> String {
        let security = match self.security {
            Security::Implicit(_) => "over TLS",
            Security::StartTls(_) => "over STARTTLS",
            Security::None => "without encryption",
        };
        let login = if self.login.is_some() { "and accepted the login" } else { "with no login" };
        format!("{}:{} answered {security} {login}", self.host, self.port)
    }
}

fn login(credentials: &Credentials, tokens: &TokenSource) -> Result<Option<Login>, Failure> {
    match (given(credentials, USER)?, given(credentials, PASSWORD)?, oauth2(credentials)?) {
        (Some(user), Some(password), None) => Ok(Some(Login { user, proof: Proof::Password(password) })),
        (Some(user), None, Some(client)) => Ok(Some(Login { user, proof: Proof::Token(tokens.clone(), client) })),
        (None, None, None) => Ok(None),
        (.., None) => Err(invalid(format!("{USER} and {PASSWORD} go together; store both or neither"))),
        _ => Err(invalid(format!("a login by OAuth needs {USER}, and takes no {PASSWORD}"))),
    }
}

fn oauth2(credentials: &Credentials) -> Result<Option<OAuth2>, Failure> {
    let text = |name| Ok::<_, Failure>(given(credentials, name)?.map(|value| value.expose().trim().to_owned()));
    let named = |name: &str| Ok::<_, Failure>(given(credentials, name)?.map(|_| name.to_owned()));
    let (client_secret, refresh_token, scope) = (named(CLIENT_SECRET)?, named(REFRESH_TOKEN)?, text(SCOPE)?);
    match (text(TOKEN_URL)?, text(CLIENT_ID)?, client_secret.is_some() || refresh_token.is_some()) {
        (None, None, false) if scope.is_none() => Ok(None),
        (Some(url), ..) if Base::parse(&url).is_none() => {
            Err(invalid(format!("{TOKEN_URL} must be an https:// address with no login or query")))
        }
        (Some(token_url), Some(client_id), true) => {
            Ok(Some(OAuth2 { token_url, client_id, client_secret, refresh_token, scope }))
        }
        _ => Err(invalid(format!("OAuth needs {TOKEN_URL}, {CLIENT_ID}, and {CLIENT_SECRET} or {REFRESH_TOKEN}"))),
    }
}

fn ehlo_name(stored: &str) -> Result<String, Failure> {
    let name = stored.trim();
    match name.trim_matches(['[', ']']).parse() {
        Ok(IpAddr::V4(address)) => Ok(format!("[{address}]")),
        Ok(IpAddr::V6(address)) => Ok(format!("[IPv6:{address}]")),
        Err(_) if is_name(name) => Ok(name.to_owned()),
        Err(_) => Err(invalid(format!("{EHLO_NAME} must be a host name or an IP address"))),
    }
}

fn is_name(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c))
}

fn host(stored: &str) -> Result<String, Failure> {
    let host = stored.trim().trim_matches(['[', ']']);
    if is_name(host) || host.parse::<IpAddr>().is_ok() {
        Ok(host.to_owned())
    } else {
        Err(invalid(format!("{HOST} must be a host name or an IP address, with no scheme or port")))
    }
}

fn given(credentials: &Credentials, name: &str) -> Result<Option<Secret>, Failure> {
    Ok(credentials.optional(name)?.filter(|value| !value.expose().is_empty()))
}

/// Trusts the private CA alone, or else the compiled-in roots. The system's store is never used, because
/// `SSL_CERT_FILE` would let whoever starts the process choose it.
fn tls(host: &str, ca: Option<Secret>) -> Result<TlsParameters, Failure> {
    let builder = TlsParameters::builder(host.to_owned());
    let Some(ca) = ca else {
        let built = builder.certificate_store(CertificateStore::WebpkiRoots).build_rustls();
        return built.map_err(|error| Failure::refused("smtp-tls-failed", error.to_string()));
    };
    Certificate::from_pem(ca.expose().trim_start_matches('\u{feff}').as_bytes())
        .and_then(|root| builder.certificate_store(CertificateStore::None).add_root_certificate(root).build_rustls())
        .map_err(|error| invalid(format!("{CA_PEM} must hold a certificate in PEM, not a path to one ({error})")))
}

fn invalid(problem: String) -> Failure {
    Failure::refused(
        "email-config-invalid",
        format!("{problem}. A human can fix it with `approval setup adapter email`"),
    )
}
