//! The conversation with the relay, driven command by command so that a failure's stage is known.

use std::{error::Error as _, fmt::Display, io, iter, time::Duration};

use approval_core::Failure;
use approval_mail::Mail;
use lettre::{
    Address,
    transport::smtp::{
        Error,
        authentication::{Credentials, Mechanism},
        client::AsyncSmtpConnection as Connection,
        commands,
        extension::ClientId,
        response::{Response, Severity},
    },
};
use tokio::time::timeout;

use crate::{
    invalid_payload,
    relay::{Login, Relay, Security},
};

const QUIT_LIMIT: Duration = Duration::from_secs(2);

#[derive(Debug, Clone, Copy)]
pub struct Limits {
    /// From dialling until the relay asks for the message.
    pub ready: Duration,
    /// From then until it answers the final dot.
    pub accepted: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        // RFC 5321 gives a relay ten minutes after the dot.
        Self { ready: Duration::from_secs(60), accepted: Duration::from_secs(600) }
    }
}

pub struct Envelope {
    sender: Address,
    pub recipients: Vec<Address>,
}

impl Envelope {
    pub fn of(mail: &Mail) -> Result<Self, Failure> {
        let parse = |email: &str| {
            email.parse::<Address>().map_err(|error| invalid_payload(format!("SMTP cannot carry {email}: {error}")))
        };
        let mut recipients = Vec::new();
        for recipient in mail.heading.recipients() {
            let recipient = parse(&recipient.email)?;
            if !recipients.contains(&recipient) {
                recipients.push(recipient);
            }
        }
        Ok(Self { sender: parse(&mail.from.email)?, recipients })
    }
}

pub async fn send(relay: &Relay, limits: Limits, envelope: &Envelope, message: &[u8]) -> Result<(), Failure> {
    let ready = async {
        let mut connection = open(relay).await?;
        announce(&mut connection, envelope).await?;
        Ok::<_, Failure>(connection)
    };
    let mut connection = timeout(limits.ready, ready).await.map_err(|_| too_slow(relay, limits))??;

    // From here on, only the relay's own refusal proves that nothing was sent.
    let unknown = |code, what: String| Failure::unknown(code, format!("{what}, so the mail may have been sent"));
    match timeout(limits.accepted, connection.message(message)).await {
        Ok(Ok(reply)) if reply.code().severity == Severity::PositiveCompletion => {
            close(connection).await;
            Ok(())
        }
        Ok(Err(error)) if error.status().is_some() => Err(not_sent("the message", &error)),
        Ok(Ok(reply)) => {
            Err(unknown("smtp-protocol-error", format!("the relay answered the message {}", reply.code())))
        }
        Ok(Err(error)) => {
            Err(unknown("smtp-protocol-error", format!("the relay did not answer the message ({error})")))
        }
        Err(_) => {
            Err(unknown("smtp-timeout", format!("the relay did not answer the message in {:?}", limits.accepted)))
        }
    }
}

pub async fn probe(relay: &Relay, limits: Limits) -> Result<(), Failure> {
    close(timeout(limits.ready, open(relay)).await.map_err(|_| too_slow(relay, limits))??).await;
    Ok(())
}

/// Goes as far as the sender. Recipients are named only for a real mail: relays hold a RCPT without DATA against a
/// client, as probing for addresses.
pub async fn precheck(relay: &Relay, limits: Limits, envelope: &Envelope) -> Result<(), Failure> {
    let offered = async {
        let mut connection = open(relay).await?;
        let answer = offer_sender(&mut connection, envelope).await;
        Ok::<_, Failure>((connection, answer))
    };
    let (connection, answer) = timeout(limits.ready, offered).await.map_err(|_| too_slow(relay, limits))??;
    close(connection).await;
    // 530 asks for a login, which a human can store. Any other lasting no is to this mail, and must end its action.
    answer.or_else(|failure| if failure.temporary || failure.code == "smtp-530" { Err(failure) } else { Ok(()) })
}

async fn open(relay: &Relay) -> Result<Connection, Failure> {
    let (server, hello) = ((relay.host.as_str(), relay.port), ClientId::default());
    let tls = match &relay.security {
        Security::Implicit(tls) => Some(tls.clone()),
        _ => None,
    };
    let connected = Connection::connect_tokio1(server, None, &hello, tls, None).await;
    let mut connection = connected.map_err(|error| not_connected(relay, &error))?;
    if let Security::StartTls(tls) = &relay.security {
        connection.starttls(tls.clone(), &hello).await.map_err(|error| tls_failed(relay, &error))?;
    }
    if let Some(login) = &relay.login {
        log_in(&mut connection, login).await?;
    }
    Ok(connection)
}

async fn log_in(connection: &mut Connection, login: &Login) -> Result<(), Failure> {
    const STEP: &str = "the login with smtp.user and smtp.password";
    // lettre would send the password either way.
    if !connection.is_encrypted() {
        return Err(Failure::refused("smtp-tls-failed", "the connection is not encrypted, so the login was not tried"));
    }
    let credentials = Credentials::new(login.user.expose().to_owned(), login.password.expose().to_owned());
    let reply = connection.auth(&[Mechanism::Plain, Mechanism::Login], &credentials).await;
    expect(STEP, reply, Severity::PositiveCompletion)
}

async fn offer_sender(connection: &mut Connection, envelope: &Envelope) -> Result<(), Failure> {
    let reply = connection.command(commands::Mail::new(Some(envelope.sender.clone()), Vec::new())).await;
    expect(format_args!("the sender {}", envelope.sender), reply, Severity::PositiveCompletion)
}

/// One refused recipient stops the mail for all: the approver allowed this list, not a part of it.
async fn announce(connection: &mut Connection, envelope: &Envelope) -> Result<(), Failure> {
    offer_sender(connection, envelope).await?;
    for recipient in &envelope.recipients {
        let reply = connection.command(commands::Rcpt::new(recipient.clone(), Vec::new())).await;
        expect(format_args!("the recipient {recipient}"), reply, Severity::PositiveCompletion)?;
    }
    expect("DATA", connection.command(commands::Data).await, Severity::PositiveIntermediate)
}

/// The outcome is settled by now, whatever QUIT does.
async fn close(mut connection: Connection) {
    let _ = timeout(QUIT_LIMIT, connection.quit()).await;
}

fn expect(step: impl Display, reply: Result<Response, Error>, severity: Severity) -> Result<(), Failure> {
    let code = reply.map_err(|error| not_sent(&step, &error))?.code();
    if code.severity == severity {
        return Ok(());
    }
    Err(Failure::refused("smtp-protocol-error", format!("the relay answered {step} with {code}; nothing was sent")))
}

fn not_sent(step: impl Display, error: &Error) -> Failure {
    let code = error.status().map_or("smtp-protocol-error".to_owned(), |status| format!("smtp-{status}"));
    no_effect(error, &code, format!("the relay did not take {step}: {error}; nothing was sent"))
}

/// A 4xx reply and a lost connection pass by themselves. A 5xx reply, a bad certificate and a missing extension do not.
fn no_effect(error: &Error, code: &str, message: String) -> Failure {
    let lasts = error.is_permanent() || error.is_client() || is_tls(error);
    if lasts { Failure::refused(code, message) } else { Failure::temporary(code, message) }
}

/// lettre files a failed handshake under "connection", as the I/O error that rustls gives it.
fn is_tls(error: &Error) -> bool {
    let mut causes = iter::successors(error.source(), |&cause| cause.source());
    let io_kind = causes.find_map(|cause| cause.downcast_ref::<io::Error>()).map(io::Error::kind);
    error.is_tls() || io_kind == Some(io::ErrorKind::InvalidData)
}

fn not_connected(relay: &Relay, error: &Error) -> Failure {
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

fn tls_failed(Relay { host, port, .. }: &Relay, error: &Error) -> Failure {
    let advice = "check that smtp.security suits the port, and store a private CA's certificate as smtp.ca_pem";
    no_effect(error, "smtp-tls-failed", format!("no TLS with {host}:{port}: {error}; {advice}"))
}

fn too_slow(Relay { host, port, .. }: &Relay, limits: Limits) -> Failure {
    let advice = "A port that expects implicit TLS stays silent unless smtp.security is implicit";
    Failure::temporary(
        "smtp-timeout",
        format!("{host}:{port} was not ready in {:?}; nothing was sent. {advice}", limits.ready),
    )
}
