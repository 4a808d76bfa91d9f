//! libpq's `sslmode`, `sslrootcert`, `sslcert` and `sslkey`, on rustls.

use std::{fs, sync::Arc};

use rustls::{
    ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{self, WebPkiSupportedAlgorithms},
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
    server::ParsedCertificate,
};
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;

pub(crate) fn configure(
    mode: Option<&str>,
    roots: Option<&str>,
    certificate: Option<&str>,
    key: Option<&str>,
) -> Result<(SslMode, MakeRustlsConnect), String> {
    let mode = mode.unwrap_or(if roots == Some("system") { "verify-full" } else { "prefer" });
    let ssl_mode = match (mode, roots) {
        ("disable", None) => SslMode::Disable,
        ("prefer", None) => SslMode::Prefer,
        ("require", None) | ("verify-full", Some(_)) => SslMode::Require,
        ("require" | "verify-ca", Some(file)) if file != "system" => SslMode::Require,
        ("verify-ca" | "verify-full", None) => {
            return Err(format!("sslmode={mode} needs `sslrootcert`: a PEM file, or `system` with verify-full"));
        }
        ("disable" | "prefer" | "require" | "verify-ca", Some(_)) => {
            return Err(format!("that `sslrootcert` protects nothing with sslmode={mode}; use sslmode=verify-full"));
        }
        _ => return Err("`sslmode` must be disable, prefer, require, verify-ca or verify-full".into()),
    };
    let provider = Arc::new(crypto::aws_lc_rs::default_provider());
    let verifier = Verifier {
        roots: roots.map(root_store).transpose()?,
        checks_name: mode == "verify-full",
        algorithms: provider.signature_verification_algorithms,
    };
    let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let builder = builder.map_err(|error| error.to_string())?.dangerous();
    let builder = builder.with_custom_certificate_verifier(Arc::new(verifier));
    let mut config = match (certificate, key) {
        (None, None) => builder.with_no_client_auth(),
        (Some(certificate), Some(key)) if ssl_mode != SslMode::Disable => {
            let key = PrivateKeyDer::from_pem_slice(pem(key)?.as_bytes())
                .map_err(|_| format!("no private key can be read from {key:?}"))?;
            let identified = builder.with_client_auth_cert(certificates(certificate)?, key);
            identified.map_err(|error| format!("`sslcert` and `sslkey` cannot be used: {error}"))?
        }
        _ => return Err("`sslcert` and `sslkey` go together, and not with sslmode=disable".into()),
    };
    config.alpn_protocols = vec![b"postgresql".into()];
    Ok((ssl_mode, MakeRustlsConnect::new(config)))
}

fn root_store(source: &str) -> Result<RootCertStore, String> {
    let found = if source == "system" { rustls_native_certs::load_native_certs().certs } else { certificates(source)? };
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(found);
    if roots.is_empty() { Err(format!("`sslrootcert` {source:?} holds no certificate in PEM form")) } else { Ok(roots) }
}

fn certificates(file: &str) -> Result<Vec<CertificateDer<'static>>, String> {
    let certificates: Result<_, _> = CertificateDer::pem_slice_iter(pem(file)?.as_bytes()).collect();
    certificates.map_err(|_| format!("{file:?} is not a certificate in PEM form"))
}

fn pem(file: &str) -> Result<String, String> {
    let text = fs::read_to_string(file).map_err(|error| format!("cannot read the PEM file {file:?}: {error}"))?;
    Ok(text.trim_start_matches('\u{feff}').into())
}

#[derive(Debug)]
struct Verifier {
    /// Without roots, the connection is encrypted and the server may be anybody.
    roots: Option<RootCertStore>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if let Some(roots) = &self.roots {
            let certificate = ParsedCertificate::try_from(certificate)?;
            verify_server_cert_signed_by_trust_anchor(&certificate, roots, intermediates, now, self.algorithms.all)?;
            if self.checks_name {
                verify_server_name(&certificate, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls12_signature(message, certificate, signed, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls13_signature(message, certificate, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
