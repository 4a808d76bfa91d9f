//! Calling a provider's API with a secret.

use std::sync::Arc;

use reqwest::{Client, ClientBuilder, Url};

/// `text` as the base of an API, if it is https, or http on this machine, and has no login, query or fragment.
pub fn safe_base(text: &str) -> Option<Url> {
    let url = Url::parse(text).ok()?;
    let is_local = url.host_str().is_some_and(crate::is_loopback);
    let is_private = url.scheme() == "https" || url.scheme() == "http" && is_local;
    let is_plain = url.username().is_empty() && url.password().or(url.query()).or(url.fragment()).is_none();
    (is_private && is_plain).then_some(url)
}

/// A client that sends each request once, and only where it is told: it heeds no redirect, no proxy variable and no
/// `SSL_CERT_FILE`.
pub fn client(configure: impl FnOnce(ClientBuilder) -> ClientBuilder) -> Result<Client, String> {
    let no_client = |error: &dyn std::error::Error| format!("no HTTP client: {error}");
    let tls = rustls::ClientConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()))
        .with_safe_default_protocol_versions()
        .map_err(|error| no_client(&error))?
        .with_root_certificates(rustls::RootCertStore { roots: webpki_roots::TLS_SERVER_ROOTS.to_vec() })
        .with_no_client_auth();
    let builder = Client::builder()
        .tls_backend_preconfigured(tls)
        .no_proxy()
        .redirect(reqwest::redirect::Policy::none())
        .retry(reqwest::retry::never());
    configure(builder).build().map_err(|error| no_client(&error))
}
