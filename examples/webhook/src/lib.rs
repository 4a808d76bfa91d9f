//! Posts an approved message to a webhook.

use std::time::Duration;

use approval_core::{
    Adapter, Approved, BodyFormat, CredentialSpec, Credentials, Failure, Reading, Receipt, Value, async_trait, json,
};
use reqwest::{Client, RequestBuilder, StatusCode, Url, redirect};

/// The adapter named `webhook`. Its payload is `{"text": "..."}`.
pub struct Webhook;

#[async_trait]
impl Adapter for Webhook {
    fn name(&self) -> &str {
        "webhook"
    }

    fn classes(&self) -> Vec<&str> {
        vec!["communicate.webhook"]
    }

    fn credentials(&self) -> Vec<CredentialSpec> {
        vec![
            // Many services put a key in the address, so it is a secret too.
            CredentialSpec::secret("webhook.url", "The address to post to"),
            CredentialSpec::secret("webhook.token", "A bearer token, if it needs one").optional(),
        ]
    }

    fn schema(&self) -> Value {
        json!({
            "type": "object",
            "properties": {"text": {"type": "string"}},
            "required": ["text"],
            "additionalProperties": false,
            "examples": [{"text": "We shipped."}],
        })
    }

    fn validate(&self, payload: &Value) -> Result<(), Failure> {
        // Another member would be sent without the approver having seen it.
        match payload.as_object() {
            Some(members) if members.len() == 1 && payload["text"].is_string() => Ok(()),
            _ => Err(Failure::refused("webhook-payload-invalid", r#"send {"text": "..."} and nothing else"#)),
        }
    }

    fn describe(&self, payload: &Value) -> Option<Reading> {
        Some(Reading::new("Webhook message").body(BodyFormat::Text, payload["text"].as_str()?))
    }

    async fn precheck(&self, _payload: &Value, credentials: &Credentials) -> Result<(), Failure> {
        post(credentials)?.build().map(drop).map_err(|_| misconfigured("webhook.token does not fit in a header"))
    }

    async fn act(&self, action: &Approved) -> Result<Receipt, Failure> {
        let request = post(action.credentials())?.header("idempotency-key", action.idempotency_key());
        // A reqwest error quotes the address, so none is passed on.
        let status = match request.body(action.payload().to_string()).send().await {
            Ok(response) => response.status(),
            Err(error) if error.is_connect() => return Err(Failure::temporary("webhook-unreachable", "no connection")),
            Err(_) => return Err(Failure::unknown("webhook-no-answer", "the request left, and no answer came")),
        };
        let (code, message) = (format!("webhook-{}", status.as_u16()), format!("the webhook answered {status}"));
        match status {
            _ if status.is_success() => Ok(Receipt::default().with_provider_ref(action.idempotency_key())),
            StatusCode::REQUEST_TIMEOUT | StatusCode::CONFLICT => Err(Failure::unknown(code, message)),
            StatusCode::TOO_MANY_REQUESTS => Err(Failure::temporary(code, message)),
            _ if status.is_client_error() => Err(Failure::refused(code, message)),
            _ => Err(Failure::unknown(code, message)),
        }
    }
}

fn post(credentials: &Credentials) -> Result<RequestBuilder, Failure> {
    let is_safe = |url: &Url| url.scheme() == "https" || (url.scheme(), url.host_str()) == ("http", Some("127.0.0.1"));
    let url = Url::parse(credentials.get("webhook.url")?.expose()).ok().filter(is_safe);
    let url = url.ok_or_else(|| misconfigured("webhook.url must start with https:// or http://127.0.0.1"))?;
    let client = Client::builder().no_proxy().redirect(redirect::Policy::none()).timeout(Duration::from_secs(30));
    let client = client.build().map_err(|error| Failure::refused("webhook-no-client", error.to_string()))?;
    let request = client.post(url).header("content-type", "application/json");
    Ok(match credentials.optional("webhook.token")? {
        Some(token) => request.bearer_auth(token.expose()),
        None => request,
    })
}

fn misconfigured(problem: &str) -> Failure {
    Failure::refused("webhook-config-invalid", format!("{problem}; run `approval setup adapter webhook`"))
}
