//! The conversation with the relay, driven command by command so that a failure's stage is known.

use std::time::Duration;

use approval_core::{Credentials, Failure, Secret};
use approval_mail::Mail;
use lettre::{
    Address,
    transport::smtp::{
        client::AsyncSmtpConnection as Connection,
        commands,
        extension::{ClientId, Extension, MailBodyParameter, MailParameter},
        response::Severity,
    },
};
use tokio::time::timeout;

use crate::{
    acceptance::Acceptance,
    failure::{expect, no_starttls, not_connected, not_sent, tls_failed, too_slow},
    invalid_payload, mime,
    relay::{Relay, Security},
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
    has_international_address: bool,
    has_eight_bit_part: bool,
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
        let mut addresses = mail.heading.recipients().chain(mail.heading.reply_to.addresses()).chain([&mail.from]);
        Ok(Self {
            sender: parse(&mail.from.email)?,
            recipients,
            has_international_address: addresses.any(|address| !address.email.is_ascii()),
            has_eight_bit_part: mime::has_eight_bit_part(mail),
        })
    }

    /// What `MAIL FROM` must declare. Nothing is rewritten for a relay that lacks it.
    fn parameters(&self, connection: &Connection) -> Result<Vec<MailParameter>, Failure> {
        let offers = |extension| connection.server_info().supports_feature(extension);
        let lacks =
            |what: &str| Failure::refused("smtp-unsupported", format!("the relay lacks {what}; nothing was sent"));
        if self.has_international_address && !offers(Extension::SmtpUtfEight) {
            return Err(lacks("SMTPUTF8, which an address needs unless all before its @ is ASCII"));
        }
        if self.has_eight_bit_part && !offers(Extension::EightBitMime) {
            return Err(lacks("8BITMIME, which an attached mail needs unless it is ASCII or application/octet-stream"));
        }
        let is_eight_bit =
            (self.has_eight_bit_part || self.has_international_address) && offers(Extension::EightBitMime);
        let body = is_eight_bit.then_some(MailParameter::Body(MailBodyParameter::EightBitMime));
        Ok(body.into_iter().chain(self.has_international_address.then_some(MailParameter::SmtpUtfEight)).collect())
    }
}

/// The library copies what it is given to write.
const WRITE_BYTES: usize = 64 << 10;

pub async fn send(
    relay: &Relay,
    credentials: &Credentials,
    limits: Limits,
    envelope: &Envelope,
    message: &[u8],
) -> Result<Acceptance, Failure> {
    let ready = async {
        let mut connection = open(relay, credentials, Some(envelope)).await?;
        announce(&mut connection, envelope).await?;
        Ok::<_, Failure>(connection)
    };
    let mut connection = timeout(limits.ready, ready).await.map_err(|_| too_slow(relay, limits.ready))??;

    // From here on, only the relay's own refusal proves that nothing was sent.
    let unknown = |code, what: String| Failure::unknown(code, format!("{what}, so the mail may have been sent"));
    match timeout(limits.accepted, connection.message_iter(message.chunks(WRITE_BYTES))).await {
        Ok(Ok(reply)) if reply.code().severity == Severity::PositiveCompletion => {
            close(connection).await;
            Ok(Acceptance::of(reply.message()))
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

pub async fn probe(relay: &Relay, credentials: &Credentials, limits: Limits) -> Result<(), Failure> {
    close(timeout(limits.ready, open(relay, credentials, None)).await.map_err(|_| too_slow(relay, limits.ready))??)
        .await;
    Ok(())
}

/// Goes as far as the sender. Recipients are named only for a real mail: relays hold a RCPT without DATA against a
/// client, as probing for addresses.
pub async fn precheck(
    relay: &Relay,
    credentials: &Credentials,
    limits: Limits,
    envelope: &Envelope,
) -> Result<(), Failure> {
    let offered = async {
        let mut connection = open(relay, credentials, Some(envelope)).await?;
        let answer = offer_sender(&mut connection, envelope).await;
        Ok::<_, Failure>((connection, answer))
    };
    let (connection, answer) = timeout(limits.ready, offered).await.map_err(|_| too_slow(relay, limits.ready))??;
    close(connection).await;
    // 530 asks for a login, which a human can store. Any other lasting no is to this mail, and must end its action.
    answer.or_else(|failure| if failure.temporary || failure.code == "smtp-530" { Err(failure) } else { Ok(()) })
}

async fn open(relay: &Relay, credentials: &Credentials, envelope: Option<&Envelope>) -> Result<Connection, Failure> {
    let hello = ClientId::Domain(relay.greeting(envelope.map(|envelope| envelope.sender.domain())));
    let Some(login) = &relay.login else { return connect(relay, &hello).await };
    let logged_in = async |secret: Secret| {
        let mut connection = connect(relay, &hello).await?;
        login.present(&mut connection, &secret).await.map(|()| connection)
    };
    match logged_in(login.secret(credentials).await?).await {
        Err(failure) if login.rejected(&failure) => logged_in(login.secret(credentials).await?).await,
        opened => opened,
    }
}

async fn connect(relay: &Relay, hello: &ClientId) -> Result<Connection, Failure> {
    let tls = match &relay.security {
        Security::Implicit(tls) => Some(tls.clone()),
        _ => None,
    };
    let connected = Connection::connect_tokio1((relay.host.as_str(), relay.port), None, hello, tls, None).await;
    let mut connection = connected.map_err(|error| not_connected(relay, &error))?;
    if let Security::StartTls(tls) = &relay.security {
        if !connection.can_starttls() {
            return Err(no_starttls(relay));
        }
        connection.starttls(tls.clone(), hello).await.map_err(|error| tls_failed(relay, &error))?;
    }
    Ok(connection)
}

async fn offer_sender(connection: &mut Connection, envelope: &Envelope) -> Result<(), Failure> {
    let parameters = envelope.parameters(connection)?;
    let reply = connection.command(commands::Mail::new(Some(envelope.sender.clone()), parameters)).await;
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
