//! Which relay to use and how, as the vault says.

use std::{net::IpAddr, num::NonZeroU16};

use approval_core::{CredentialSpec, Credentials, Failure, Secret};
use lettre::transport::smtp::client::{Certificate, CertificateStore, TlsParameters};

const HOST: &str = "smtp.host";
const PORT: &str = "smtp.port";
const SECURITY: &str = "smtp.security";
const USER: &str = "smtp.user";
const PASSWORD: &str = "smtp.password";
const CA_PEM: &str = "smtp.ca_pem";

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
    ]
}

pub struct Relay {
    pub host: String,
    pub port: u16,
    pub security: Security,
    pub login: Option<Login>,
}

pub enum Security {
    Implicit(TlsParameters),
    StartTls(TlsParameters),
    None,
}

pub struct Login {
    pub user: Secret,
    pub password: Secret,
}

impl Relay {
    pub fn read(credentials: &Credentials) -> Result<Self, Failure> {
        let host = host(credentials.get(HOST)?.expose())?;
        let port = credentials.get(PORT)?.expose().trim().parse::<NonZeroU16>();
        let port = port.map_err(|_| invalid(format!("{PORT} must be a number from 1 to 65535")))?.get();
        let login = match (given(credentials, USER)?, given(credentials, PASSWORD)?) {
            (Some(user), Some(password)) => Some(Login { user, password }),
            (None, None) => None,
            _ => return Err(invalid(format!("{USER} and {PASSWORD} go together; store both or neither"))),
        };
        let ca = given(credentials, CA_PEM)?;
        let security = match credentials.get(SECURITY)?.expose().trim() {
            "implicit" => Security::Implicit(tls(&host, ca)?),
            "starttls" => Security::StartTls(tls(&host, ca)?),
            "none" if !approval_core::is_loopback(&host) => {
                return Err(invalid(format!("{SECURITY} none is only for this machine; use starttls or implicit")));
            }
            "none" if login.is_some() || ca.is_some() => {
                return Err(invalid(format!(
                    "{SECURITY} none takes no {USER}, {PASSWORD} or {CA_PEM}; remove them, or use starttls or implicit"
                )));
            }
            "none" => Security::None,
            _ => return Err(invalid(format!("{SECURITY} must be starttls, implicit or none"))),
        };
        Ok(Self { host, port, security, login })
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

fn host(stored: &str) -> Result<String, Failure> {
    let host = stored.trim().trim_matches(['[', ']']);
    let is_name = !host.is_empty() && host.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c));
    if is_name || host.parse::<IpAddr>().is_ok() {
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
