//! What went wrong before the message was written, and what the operator can do about it.

use std::{error::Error as _, fmt::Display, io, iter, time::Duration};

use approval_core::Failure;
use lettre::transport::smtp::{
    Error,
    response::{Response, Severity},
};
use rustls::CertificateError;

use crate::relay::Relay;

pub const TLS_FAILED: &str = "smtp-tls-failed";
const CHECK_SECURITY: &str = "check that smtp.security suits the port: usually starttls for 587, and implicit for 465";

pub fn expect(step: impl Display, reply: Result<Response, Error>, severity: Severity) -> Result<(), Failure> {
    let code = reply.map_err(|error| not_sent(&step, &error))?.code();
    if code.severity == severity {
        return Ok(());
    }
    Err(Failure::refused("smtp-protocol-error", format!("the relay answered {step} with {code}; nothing was sent")))
}

pub fn not_sent(step: impl Display, error: &Error) -> Failure {
    let code = error.status().map_or("smtp-protocol-error".to_owned(), |status| format!("smtp-{status}"));
    no_effect(error, &code, format!("the relay did not take {step}: {}; nothing was sent", told(error)))
}

/// lettre calls whatever it finds out by itself an "internal client error".
fn told(error: &Error) -> String {
    error.source().filter(|_| error.is_client()).map_or_else(|| error.to_string(), ToString::to_string)
}

/// A 4xx reply and a lost connection pass by themselves. A 5xx reply, a bad certificate and a missing extension do not.
fn no_effect(error: &Error, code: &str, message: String) -> Failure {
    let lasts = error.is_permanent() || error.is_client() || is_tls(error);
    if lasts { Failure::refused(code, message) } else { Failure::temporary(code, message) }
}

/// lettre files a failed handshake under "connection", as the I/O error that rustls gives it.
fn is_tls(error: &Error) -> bool {
    error.is_tls() || io_cause(error).is_some_and(|cause| cause.kind() == io::ErrorKind::InvalidData)
}

fn io_cause(error: &Error) -> Option<&io::Error> {
    iter::successors(error.source(), |&cause| cause.source()).find_map(|cause| cause.downcast_ref())
}

pub fn not_connected(relay: &Relay, error: &Error) -> Failure {
    if error.status().is_some() || error.is_response() {
        return not_sent("the connection", error);
    }
    if is_tls(error) {
        return tls_failed(relay, error);
    }
    let Relay { host, port, .. } = relay;
    let message = format!("cannot reach {host}:{port}: {error}; check smtp.host and smtp.port");
    no_effect(error, "smtp-connect-failed", message)
}

pub fn tls_failed(Relay { host, port, .. }: &Relay, error: &Error) -> Failure {
    let certificate = |what: &str, advice: &str| format!("its certificate {what}; {advice}");
    let why = match io_cause(error).and_then(|cause| cause.get_ref()?.downcast_ref()) {
        Some(rustls::Error::InvalidCertificate(flaw)) => match flaw {
            CertificateError::UnknownIssuer | CertificateError::BadSignature => certificate(
                "is from an issuer that is not trusted",
                "store its private CA's certificate as smtp.ca_pem, or clear that for a public one",
            ),
            CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. } => {
                certificate(&format!("is for another name ({flaw})"), "make smtp.host a name that it has")
            }
            CertificateError::Expired
            | CertificateError::ExpiredContext { .. }
            | CertificateError::NotValidYet
            | CertificateError::NotValidYetContext { .. } => {
                certificate("has expired or is not valid yet", "have it renewed, or set this machine's clock")
            }
            _ => certificate(&format!("cannot be used ({flaw})"), "the server needs one that a CA issued for its name"),
        },
        Some(rustls::Error::InvalidMessage(_)) => format!("it does not speak TLS on this port; {CHECK_SECURITY}"),
        Some(other) => format!("the handshake failed ({other}); the server needs TLS 1.2 or later"),
        None => format!("{}; {CHECK_SECURITY}", told(error)),
    };
    no_effect(error, TLS_FAILED, format!("no TLS with {host}:{port}: {why}"))
}

pub fn no_starttls(Relay { host, port, .. }: &Relay) -> Failure {
    let advice = "use the port on which it does, or make smtp.security none for a server on this machine";
    Failure::refused(TLS_FAILED, format!("no TLS with {host}:{port}: it does not offer STARTTLS; {advice}"))
}

pub fn too_slow(Relay { host, port, .. }: &Relay, limit: Duration) -> Failure {
    let advice = "A port that expects implicit TLS stays silent unless smtp.security is implicit";
    Failure::temporary("smtp-timeout", format!("{host}:{port} was not ready in {limit:?}; nothing was sent. {advice}"))
}
