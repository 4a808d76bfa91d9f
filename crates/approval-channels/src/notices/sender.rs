//! Handing one message to a destination, in its format.

use std::time::Duration;

use approval_adapters::Email;
use approval_core::{
    Adapter, Approved, Code, CredentialSource, CredentialSpec, Credentials, Failure, Receipt, Refusal, Secret, Value,
    async_trait, consult, json,
    log::{Clock, SystemClock},
    policy::{Destination, NoticeFormat},
};
use approval_http::{Base, Client, Request};
use axum::http::Uri;
use base64::{Engine, prelude::BASE64_STANDARD};
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

use super::message::Message;

const TIMEOUT: Duration = Duration::from_secs(25);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(3600);
const SECRET_PREFIX: &str = "whsec_";

/// It is an adapter so that its credentials are asked for, tried and kept out of errors as any adapter's are.
pub struct Sender {
    pub(super) destination: Destination,
    /// It keeps the relay's access token.
    email: Email,
}

pub struct Undelivered {
    pub why: String,
    pub retry_after: Option<Duration>,
}

/// Where the vault holds a destination's `url`, `secret` or `token`.
pub fn vault_name(destination: &str, what: &str) -> String {
    format!("notices.{destination}.{what}")
}

/// A signing secret, as Standard Webhooks spells one.
pub fn new_secret() -> Result<Secret, Refusal> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).map_err(|error| Refusal::new(Code::Io, format!("no random numbers: {error}")))?;
    Ok(Secret::new(format!("{SECRET_PREFIX}{}", BASE64_STANDARD.encode(bytes))))
}

impl Sender {
    pub fn new(destination: Destination) -> Self {
        Self { destination, email: Email::default() }
    }

    pub(super) async fn send(&self, message: &Message, source: &dyn CredentialSource) -> Result<(), Undelivered> {
        let mut retry_after = None;
        let asked = &mut retry_after;
        let call =
            |credentials| async move { self.hand_over(message, &credentials, asked).await.map(|()| Value::Null) };
        let sent = consult(self, source, call).await;
        sent.map(drop).map_err(|failure| Undelivered { why: failure.message, retry_after })
    }

    async fn hand_over(
        &self,
        message: &Message,
        credentials: &Credentials,
        retry_after: &mut Option<Duration>,
    ) -> Result<(), Failure> {
        let Message { id, title, text, link, .. } = message;
        let request = match &self.destination.format {
            NoticeFormat::Email { from, to } => {
                let mail = json!({"from": from, "to": to, "subject": format!("[approval] {title}"), "body": text});
                return self.email.send_own(&mail, id, credentials).await;
            }
            NoticeFormat::Webhook => {
                let (body, time) = (message.json.to_string(), (SystemClock.now().millis() / 1000).to_string());
                let signature = self.sign(&format!("{id}.{time}.{body}"), credentials)?;
                let request = self.post(credentials)?.header("webhook-id", id).header("webhook-timestamp", time);
                request.header("webhook-signature", signature).body("application/json", body)
            }
            NoticeFormat::Slack => {
                let text = text.replace('&', "&amp;");
                self.post(credentials)?.json(&json!({"text": text, "unfurl_links": false, "unfurl_media": false}))
            }
            NoticeFormat::Ntfy => {
                let mut request = self.post(credentials)?.header("x-title", title);
                request = link.iter().fold(request, |request, link| request.header("x-click", link));
                request = credentials.optional(&self.entry("token"))?.iter().fold(request, Request::bearer);
                let priority = if message.is_urgent { "high" } else { "default" };
                request.header("x-priority", priority).body("text/plain; charset=utf-8", text.as_str())
            }
        };
        let answer = request.exchange().await?;
        *retry_after = answer.retry_after().map(|pause| pause.min(LONGEST_RETRY_AFTER));
        answer.check_status()
    }

    fn post(&self, credentials: &Credentials) -> Result<Request, Failure> {
        let stored = credentials.get(&self.entry("url"))?;
        let url = stored.expose().trim();
        let target = url.parse::<Uri>().ok().and_then(|uri| uri.path_and_query().map(ToString::to_string));
        let Some((base, target)) = url.split('?').next().and_then(Base::parse).zip(target) else {
            return Err(self.invalid("url", "an https:// address with no login, or http:// on this machine"));
        };
        let client = Client::builder(self.name(), base).timeout(TIMEOUT * 4 / 5).max_answer_bytes(1 << 16).build()?;
        // Sending one twice does no harm, so no failure speaks of an effect.
        Ok(client.post("").target(&target).status_suffices().read_only())
    }

    fn sign(&self, content: &str, credentials: &Credentials) -> Result<String, Failure> {
        let stored = credentials.get(&self.entry("secret"))?;
        let key = stored.expose().trim().strip_prefix(SECRET_PREFIX).and_then(|key| BASE64_STANDARD.decode(key).ok());
        let mac = key.filter(|key| key.len() >= 24).and_then(|key| Hmac::<Sha256>::new_from_slice(&key).ok());
        let mac = mac.ok_or_else(|| self.invalid("secret", "whsec_ and then at least 24 bytes in base64"))?;
        Ok(format!("v1,{}", BASE64_STANDARD.encode(mac.chain_update(content).finalize().into_bytes())))
    }

    fn entry(&self, what: &str) -> String {
        vault_name(self.name(), what)
    }

    fn invalid(&self, what: &str, rule: &str) -> Failure {
        Failure::refused("notices-config-invalid", format!("{} must be {rule}", self.entry(what)))
    }
}

#[async_trait]
impl Adapter for Sender {
    fn name(&self) -> &str {
        &self.destination.name
    }

    fn classes(&self) -> Vec<&str> {
        Vec::new()
    }

    fn credentials(&self) -> Vec<CredentialSpec> {
        let secret = |what, question| CredentialSpec::secret(self.entry(what), question);
        match self.destination.format {
            NoticeFormat::Webhook => vec![secret("url", "The receiver's URL"), secret("secret", "The signing secret")],
            NoticeFormat::Slack => vec![secret("url", "The URL of the channel's incoming webhook")],
            NoticeFormat::Ntfy => {
                vec![secret("url", "The topic's URL"), secret("token", "An access token, if it needs one").optional()]
            }
            NoticeFormat::Email { .. } => self.email.credentials(),
        }
    }

    async fn probe(&self, credentials: &Credentials) -> Result<Option<String>, Failure> {
        self.hand_over(&Message::test(self.name()), credentials, &mut None).await?;
        Ok(Some("A test notice was sent.".into()))
    }

    async fn act(&self, _: &Approved) -> Result<Receipt, Failure> {
        Err(Failure::refused("adapter-class-mismatch", "a destination of notices carries out no action"))
    }

    fn timeout(&self) -> Option<Duration> {
        Some(TIMEOUT)
    }
}

impl From<Refusal> for Undelivered {
    fn from(refusal: Refusal) -> Self {
        Self { why: refusal.message, retry_after: None }
    }
}
