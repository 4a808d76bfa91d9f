//! Where requests go, and what the connection may do.

use std::{fmt, sync::Arc, time::Duration};

use approval_core::{Failure, is_loopback};
use reqwest::{Url, redirect, retry};
use rustls::{
    RootCertStore,
    pki_types::{CertificateDer, pem::PemObject},
};

use crate::Request;

/// The address of an API, to which a secret may be sent. Its path can be a secret too, so `Debug` leaves that out.
#[derive(Clone, PartialEq, Eq)]
pub struct Base(pub(crate) Url);

impl Base {
    /// `text`, if it is `https://`, or `http://` on this machine, and has no login, query or fragment.
    pub fn parse(text: &str) -> Option<Self> {
        Self::parse_allowing_http(text).filter(Self::is_private)
    }

    /// For a network that the operator has said they trust.
    #[doc(hidden)]
    pub fn parse_allowing_http(text: &str) -> Option<Self> {
        let url = Url::parse(text).ok()?;
        let is_plain = url.username().is_empty() && url.password().or(url.query()).or(url.fragment()).is_none();
        (matches!(url.scheme(), "http" | "https") && is_plain).then_some(Self(url))
    }

    /// The whole address.
    pub fn as_str(&self) -> &str {
        self.0.as_str()
    }

    /// The address of `target` at this host, as it is sent. `target` is a path and query that are escaped already.
    #[doc(hidden)]
    pub fn at(&self, target: &str) -> Option<String> {
        let url = Url::parse(&format!("{}/{}", self.0.origin().ascii_serialization(), target.strip_prefix('/')?));
        url.ok().map(String::from)
    }

    fn is_private(&self) -> bool {
        self.is_encrypted() || self.0.host_str().is_some_and(is_loopback)
    }

    fn is_encrypted(&self) -> bool {
        self.0.scheme() == "https"
    }
}

impl fmt::Debug for Base {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Base({})", self.0.origin().ascii_serialization())
    }
}

/// Sends requests to one API. A clone is cheap, and shares any kept connections.
#[derive(Debug, Clone)]
pub struct Client {
    pub(crate) http: reqwest::Client,
    pub(crate) settings: Arc<ClientBuilder>,
}

impl Client {
    /// A client with the default limits, for an address that [`Base::parse`] takes. It sends nothing yet.
    ///
    /// `name` starts the code of each failure, and is usually the adapter's.
    pub fn new(name: &str, base: &str) -> Result<Self, Failure> {
        let base = Base::parse(base).ok_or_else(|| {
            let rule = "must be an https:// address with no login or query, or http:// on this machine";
            Failure::refused(format!("{name}-config-invalid"), format!("the address of {name} {rule}"))
        })?;
        Self::builder(name, base).build()
    }

    /// Starts a client with other limits.
    pub fn builder(name: &str, base: Base) -> ClientBuilder {
        ClientBuilder {
            name: name.into(),
            base,
            timeout: Duration::from_secs(30),
            connect_timeout: None,
            max_answer_bytes: 8 << 20,
            idle_time: None,
            system_roots: false,
            private_ca: None,
            public_roots: true,
        }
    }

    /// Starts a GET; see [`request`](Self::request).
    pub fn get(&self, path: &str) -> Request {
        self.request("GET", path)
    }

    /// Starts a POST; see [`request`](Self::request).
    pub fn post(&self, path: &str) -> Request {
        self.request("POST", path)
    }

    /// Starts a request for `path` under the base, such as `v1/refunds`, or for the base itself if it is empty.
    ///
    /// Every `/` in it divides the path, so add what the agent chose with [`Request::segment`].
    pub fn request(&self, method: &str, path: &str) -> Request {
        Request::new(self.clone(), method, path)
    }
}

/// The limits of a [`Client`].
#[derive(Debug, Clone)]
#[must_use]
pub struct ClientBuilder {
    pub(crate) name: String,
    pub(crate) base: Base,
    pub(crate) timeout: Duration,
    connect_timeout: Option<Duration>,
    pub(crate) max_answer_bytes: usize,
    idle_time: Option<Duration>,
    system_roots: bool,
    private_ca: Option<String>,
    public_roots: bool,
}

impl ClientBuilder {
    /// How long a request may take, to the end of its answer. The default is 30 seconds.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// How much of that connecting may take. The default is half, since only this limit proves that nothing left.
    pub fn connect_timeout(self, timeout: Duration) -> Self {
        Self { connect_timeout: Some(timeout), ..self }
    }

    /// The most bytes that an answer's body may have. The default is 8 MiB.
    pub fn max_answer_bytes(self, max_answer_bytes: usize) -> Self {
        Self { max_answer_bytes, ..self }
    }

    /// Keeps a connection for further requests, until it has been idle this long. By default none is kept, because a
    /// request on one that has just gone stale has an unknown outcome, where a failure to connect is certain.
    pub fn keep_connections(self, idle_time: Duration) -> Self {
        Self { idle_time: Some(idle_time), ..self }
    }

    /// Trusts the system's certificates, which the environment can choose. Not for a process that holds the vault.
    #[doc(hidden)]
    pub fn system_roots(self) -> Self {
        Self { system_roots: true, ..self }
    }

    /// Trusts the certificates in `pem`, and no others.
    #[doc(hidden)]
    pub fn private_ca(self, pem: &str) -> Self {
        Self { public_roots: false, ..self.further_ca(pem) }
    }

    /// Trusts them beside the public ones.
    pub(crate) fn further_ca(self, pem: &str) -> Self {
        Self { private_ca: Some(pem.into()), ..self }
    }

    /// Makes the client. It sends nothing yet.
    pub fn build(self) -> Result<Client, Failure> {
        let no_client = |error: &(dyn std::error::Error + 'static)| {
            let cause = crate::answer::root_cause(error);
            Failure::refused(format!("{}-unreachable", self.name), format!("no HTTP client: {cause}"))
        };
        let mut http = reqwest::Client::builder()
            .no_proxy()
            .redirect(redirect::Policy::none())
            .retry(retry::never())
            .connect_timeout(self.connect_timeout.unwrap_or(self.timeout / 2));
        http = match self.idle_time {
            Some(idle_time) => http.pool_idle_timeout(idle_time),
            None => http.pool_max_idle_per_host(0),
        };
        // Reading the system's certificates takes longer than a whole call on loopback.
        if !(self.system_roots && self.base.is_encrypted()) {
            http = http.tls_backend_preconfigured(tls(self.roots()?).map_err(|error| no_client(&error))?);
        }
        Ok(Client { http: http.build().map_err(|error| no_client(&error))?, settings: Arc::new(self) })
    }

    fn roots(&self) -> Result<RootCertStore, Failure> {
        let public = if self.public_roots { webpki_roots::TLS_SERVER_ROOTS } else { &[] };
        let mut roots = RootCertStore { roots: public.to_vec() };
        let Some(pem) = &self.private_ca else { return Ok(roots) };
        let mut certificates = CertificateDer::pem_slice_iter(pem.trim_start_matches('\u{feff}').as_bytes());
        if !certificates.all(|read| read.is_ok_and(|root| roots.add(root).is_ok())) || roots.len() == public.len() {
            let message = format!("the CA of {} must be a certificate in PEM, not a path to one", self.name);
            return Err(Failure::refused(format!("{}-config-invalid", self.name), message));
        }
        Ok(roots)
    }
}

fn tls(roots: RootCertStore) -> Result<rustls::ClientConfig, rustls::Error> {
    Ok(rustls::ClientConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()))
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_no_client_auth())
}
