//! The Bot API. The token is in every URL, so no error leaves here as it came.

use std::{fmt, sync::Arc, time::Duration};

use approval_core::{Code, Refusal, Secret, Value, json};
use approval_http::{Base, Client, Request};
use tokio::sync::Semaphore;

use super::API_BASE;
use crate::words::clipped;

/// Above the longest poll.
const TIMEOUT: Duration = Duration::from_secs(40);
const UPLOAD_TIMEOUT: Duration = Duration::from_secs(300);
const IDLE_TIME: Duration = Duration::from_secs(90);
pub const LONGEST_POLL: u32 = 25;
/// Anybody in the chat can press, and each answer that stalls holds a connection.
const MAX_UNAWAITED: usize = 100;

#[derive(Clone)]
pub struct Api {
    client: Client,
    token: Secret,
    unawaited: Arc<Semaphore>,
}

impl Api {
    pub fn new(base: Option<&str>, token: Secret) -> Result<Self, Refusal> {
        let base = checked_base(base.unwrap_or("https://api.telegram.org"))?;
        let client = Client::builder("telegram", base).timeout(TIMEOUT).keep_connections(IDLE_TIME).build();
        let client = client.map_err(|failure| Refusal::new(Code::Internal, failure.message))?;
        Ok(Self { client, token, unawaited: Arc::new(Semaphore::new(MAX_UNAWAITED)) })
    }

    /// Waits up to `seconds` for updates of one kind. `offset` confirms the last batch, and moves past this one.
    pub async fn updates(&self, kind: &str, offset: &mut Option<i64>, seconds: u32) -> Result<Vec<Value>, ApiError> {
        let mut query = json!({"timeout": seconds, "allowed_updates": [kind]});
        offset.inspect(|&offset| query["offset"] = offset.into());
        let Value::Array(mut updates) = self.call("getUpdates", query).await? else {
            return Err(self.redacted(None, "the answer to getUpdates is not a list"));
        };
        // Forgotten once confirmed, because ids start anew after a quiet week.
        *offset = updates.iter().filter_map(|update| update["update_id"].as_i64()?.checked_add(1)).max();
        Ok(updates.iter_mut().filter_map(|update| update.get_mut(kind).map(Value::take)).collect())
    }

    pub async fn send_document(&self, chat: i64, name: String, text: String) -> Result<Value, ApiError> {
        let chat = chat.to_string();
        let fields = [("chat_id", &*chat), ("disable_notification", "true")];
        let request = self.post("sendDocument").text_file(&fields, "document", name, text);
        self.exchange(request.timeout(UPLOAD_TIMEOUT)).await
    }

    /// Tells whoever pressed, in the background: the next press must not wait for that.
    pub fn answer_press(&self, answer: Value) {
        let (api, Ok(permit)) = (self.clone(), self.unawaited.clone().try_acquire_owned()) else { return };
        tokio::spawn(async move {
            if let Err(error) = api.call("answerCallbackQuery", answer).await {
                tracing::debug!("Telegram: a press went unanswered: {error}");
            }
            drop(permit);
        });
    }

    pub async fn call(&self, method: &str, arguments: Value) -> Result<Value, ApiError> {
        self.exchange(self.post(method).json(&arguments)).await
    }

    fn post(&self, method: &str) -> Request {
        self.client.post(&format!("bot{}/{method}", self.token.expose()))
    }

    async fn exchange(&self, request: Request) -> Result<Value, ApiError> {
        let answer = request.exchange().await.map_err(|cause| self.redacted(None, &format!("no answer ({cause})")))?;
        let (status, mut body) = (answer.status(), answer.json().unwrap_or_default());
        if answer.is_success() && body["ok"] == true {
            return Ok(body["result"].take());
        }
        let advice = match (status, body["parameters"]["migrate_to_chat_id"].as_i64()) {
            (_, Some(moved)) => format!("; store {moved} with `approval vault set {}`", super::CHAT_ID),
            (401 | 404, _) => "; the token is wrong or revoked, so get one from @BotFather".into(),
            (403, _) => "; unblock the bot, or add it to the group again".into(),
            _ => String::new(),
        };
        let said = body["description"].as_str().unwrap_or("not an answer of the Bot API");
        let ApiError { status, text, .. } = self.redacted(Some(status), &format!("{status} {said}"));
        let retry_after = body["parameters"]["retry_after"].as_u64().map(|seconds| seconds.min(86_400) as u32);
        Err(ApiError { status, retry_after, text: text + &advice })
    }

    /// A proxy's error can quote the path. Only the part after the colon is secret, however the colon was spelt.
    fn redacted(&self, status: Option<u16>, text: &str) -> ApiError {
        let secret = self.token.expose().rsplit(':').next().unwrap_or_default();
        ApiError { status, retry_after: None, text: clipped(&text.replace(secret, "[token]"), 200) }
    }
}

fn checked_base(base: &str) -> Result<Base, Refusal> {
    let rule = "must be an https:// address with no login or query, or http:// on this machine";
    let unsafe_base =
        || Refusal::new(Code::Usage, format!("{API_BASE} {rule}; correct it with `approval vault set {API_BASE}`"));
    Base::parse(base).ok_or_else(unsafe_base)
}

/// Why something did not get done, in words that are safe to log.
#[derive(Debug)]
pub struct ApiError {
    status: Option<u16>,
    pub retry_after: Option<u32>,
    text: String,
}

impl ApiError {
    pub fn is_conflict(&self) -> bool {
        self.status == Some(409)
    }

    /// Whether the same call would be refused again.
    pub fn is_final(&self) -> bool {
        matches!(self.status, Some(400 | 413))
    }
}

impl fmt::Display for ApiError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl From<Refusal> for ApiError {
    fn from(refusal: Refusal) -> Self {
        Self { status: None, retry_after: None, text: clipped(&refusal.message, 500) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_http_is_for_loopback_alone() {
        for fine in ["https://example.org/telegram", "http://127.0.0.1:8081", "http://localhost", "http://[::1]:8081/"]
        {
            assert!(checked_base(fine).is_ok(), "{fine}");
        }
        for other in ["http://example.org", "http://127.0.0.1@example.org", "https://example.org/?a", "example.org", ""]
        {
            assert!(checked_base(other).is_err(), "{other}");
        }
    }
}
