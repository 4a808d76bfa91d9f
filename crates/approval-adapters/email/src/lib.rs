//! Sends approved mail through an SMTP relay. `docs/email.md` is the manual.
//!
//! ```
//! use approval_core::Adapter;
//!
//! let wanted = approval_adapter_email::Email::default().credentials();
//! assert!(wanted.iter().any(|credential| credential.name == "smtp.password" && credential.secret));
//! ```

mod acceptance;
mod failure;
mod login;
#[cfg(feature = "mailbox")]
mod mailbox;
mod mime;
mod relay;
mod smtp;

use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};

use approval_core::{
    ActionKey, Adapter, Approved, CredentialSpec, Credentials, Facts, Failure, Payload, Reading, Receipt, Value,
    async_trait, json,
};
use approval_http::TokenSource;
use approval_mail::{Heading, Mail};
#[cfg(feature = "mailbox")]
#[doc(hidden)]
pub use mailbox::{Delivered, Fault, Mailbox};

use crate::{
    relay::Relay,
    smtp::{Envelope, Limits},
};

/// The most that RFC 5321 obliges a relay to take.
const MAX_RECIPIENTS: usize = 100;

/// The adapter named `email`. The relay and the login come from the `smtp.*` credentials.
///
/// ```
/// use approval_adapter_email::Email;
/// use approval_core::{Adapter, json};
///
/// let mail = json!({"from": "me@example.org", "to": "Zoë <zoe@example.org>", "subject": "Hi", "body": "Hello"});
/// assert!(Email::default().validate(&mail).is_ok());
/// ```
#[derive(Debug, Clone)]
pub struct Email {
    limits: Limits,
    /// Wrapped so that `Email` stays unwind safe. A panic leaves at worst no token.
    tokens: Arc<AssertUnwindSafe<TokenSource>>,
}

impl Default for Email {
    fn default() -> Self {
        Self { limits: Limits::default(), tokens: Arc::new(AssertUnwindSafe(TokenSource::new("smtp"))) }
    }
}

impl Email {
    /// Sets how long to wait for the relay: once to be ready for the message, and once more to accept it.
    /// The defaults are one minute and ten minutes.
    #[must_use]
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { limits: Limits { ready: timeout, accepted: timeout }, ..self }
    }

    /// Sends a mail of the gate's own, such as a notice. `id` starts its Message-ID.
    #[doc(hidden)]
    pub async fn send_own(&self, payload: &Value, id: &str, credentials: &Credentials) -> Result<(), Failure> {
        let (mail, relay) = (parse(payload)?, Relay::read(credentials, &self.tokens)?);
        let message = mime::message(&mail, &format!("{id}@{}", mail.from.domain()));
        smtp::send(&relay, credentials, self.limits, &Envelope::of(&mail)?, &message).await.map(drop)
    }
}

#[async_trait]
impl Adapter for Email {
    fn name(&self) -> &str {
        "email"
    }

    fn classes(&self) -> Vec<&str> {
        vec![approval_mail::CLASS]
    }

    fn credentials(&self) -> Vec<CredentialSpec> {
        relay::manifest()
    }

    fn validate(&self, payload: &Value) -> Result<(), Failure> {
        Envelope::of(&parse(payload)?).map(drop)
    }

    fn facts(&self, payload: &Value) -> Result<Facts, Failure> {
        Ok(parse(payload)?.facts())
    }

    fn fact_names(&self) -> Vec<&str> {
        Heading::FACT_NAMES.into()
    }

    fn schema(&self) -> Value {
        Mail::schema()
    }

    fn describe(&self, payload: &Value) -> Option<Reading> {
        parse(payload).ok().map(|mail| mail.reading())
    }

    fn reference(&self, key: &ActionKey, payload: &Payload) -> Option<String> {
        Some(format!("<{}>", mime::message_id(key, payload.hash(), &parse(payload.value()).ok()?.from)))
    }

    async fn precheck(&self, payload: &Value, credentials: &Credentials) -> Result<(), Failure> {
        let relay = Relay::read(credentials, &self.tokens)?;
        smtp::precheck(&relay, credentials, self.limits, &Envelope::of(&parse(payload)?)?).await
    }

    async fn act(&self, action: &Approved) -> Result<Receipt, Failure> {
        let mail = parse(action.payload())?;
        let (relay, envelope) = (Relay::read(action.credentials(), &self.tokens)?, Envelope::of(&mail)?);
        let id = mime::message_id(action.key(), action.payload_hash(), &mail.from);
        let message = mime::message(&mail, &id);
        // The relay may take minutes, and the decoded files are not needed for that.
        drop(mail);
        let accepted = smtp::send(&relay, action.credentials(), self.limits, &envelope, &message).await?;
        let id = format!("<{id}>");
        let detail = json!({
            "message_id": id,
            "recipients": envelope.recipients.len(),
            "relay_id": accepted.id(),
            "relay_reply": accepted.reply,
        });
        Ok(Receipt::default().with_provider_ref(id).with_detail(detail))
    }

    async fn probe(&self, credentials: &Credentials) -> Result<Option<String>, Failure> {
        let relay = Relay::read(credentials, &self.tokens)?;
        smtp::probe(&relay, credentials, self.limits).await?;
        Ok(Some(format!("{}; nothing was sent", relay.summary())))
    }

    /// Each stage has its own limit, because only the stage tells "not sent" from "unknown".
    fn timeout(&self) -> Option<Duration> {
        None
    }
}

fn parse(payload: &Value) -> Result<Mail<'_>, Failure> {
    Mail::parse(payload, MAX_RECIPIENTS).map_err(invalid_payload)
}

fn invalid_payload(problem: String) -> Failure {
    Failure::refused("email-payload-invalid", problem)
}
