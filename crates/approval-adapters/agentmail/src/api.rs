//! HTTP, and what an answer or its absence means.

use std::{error::Error, time::Duration};

use approval_core::{Digest, Failure, Value};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{
    Client, Method, RequestBuilder, Response,
    header::{ACCEPT, CONTENT_TYPE, RETRY_AFTER},
};
use serde_json::Map;

use crate::config::Account;

const MAX_RESPONSE_BYTES: usize = 8 << 20;
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

pub const UNREACHABLE: &str = "agentmail-unreachable";
pub const NOT_FOUND: &str = "agentmail-not-found";
pub const SERVER_ERROR: &str = "agentmail-server-error";

/// Whether `text` can be one segment of a path. A URL parser drops `.` and `..` however they are escaped.
pub fn is_id(text: &str) -> bool {
    !matches!(text, "" | "." | "..")
        && text.len() <= 512
        && !text.contains(|c: char| c.is_whitespace() || c.is_control())
}

/// One inbox's part of the API.
pub struct Api {
    client: Client,
    account: Account,
}

impl Api {
    pub fn new(account: Account, timeout: Duration) -> Result<Self, Failure> {
        let client = approval_mail::http::client(|client| {
            // A failure to connect proves that nothing left. A kept connection that has gone stale proves nothing.
            client.pool_max_idle_per_host(0).connect_timeout(timeout / 2).timeout(timeout)
        });
        Ok(Self { client: client.map_err(|why| Failure::refused(UNREACHABLE, why))?, account })
    }

    pub fn inbox_id(&self) -> &str {
        &self.account.inbox_id
    }

    /// The execution's own key is in the log, where the agent can read it; this one it cannot work out.
    pub fn private_idempotency_key(&self, execution: &str) -> String {
        Digest::of([execution, self.account.api_key.expose()].join("\n")).to_string()
    }

    /// Reads an object. `what` names it in a failure.
    pub async fn get(&self, what: &str, path: &[&str], query: &[(&str, &str)]) -> Result<Map<String, Value>, Failure> {
        match self.get_any(what, path, query).await? {
            Value::Object(object) => Ok(object),
            _ => Err(Failure::refused(SERVER_ERROR, format!("{what}: AgentMail's answer is not a JSON object"))),
        }
    }

    /// Reads whatever is there, which is `null` if it is not JSON.
    pub async fn get_any(&self, what: &str, path: &[&str], query: &[(&str, &str)]) -> Result<Value, Failure> {
        let answer = exchange(self.request(Method::GET, path, query)).await;
        answer.map_err(|no_answer| no_answer.failure(what))?.into_body(what)
    }

    pub async fn delete(&self, what: &str, path: &[&str]) -> Result<(), Failure> {
        let answer = exchange(self.request(Method::DELETE, path, &[])).await;
        answer.map_err(|no_answer| no_answer.failure(what))?.into_body(what).map(drop)
    }

    pub async fn post(&self, path: &[&str], body: &str, idempotency_key: &str) -> Result<Answer, NoAnswer> {
        let request = self.request(Method::POST, path, &[]).header(CONTENT_TYPE, "application/json");
        exchange(request.header("idempotency-key", idempotency_key).body(body.to_owned())).await
    }

    fn request(&self, method: Method, path: &[&str], query: &[(&str, &str)]) -> RequestBuilder {
        let escaped = |text| utf8_percent_encode(text, ESCAPED);
        let base = self.account.base.as_str().trim_end_matches('/');
        let mut url = format!("{base}/v0/inboxes/{}", escaped(self.inbox_id()));
        for segment in path {
            url += &format!("/{}", escaped(segment));
        }
        for (index, (name, value)) in query.iter().enumerate() {
            url += &format!("{}{name}={}", if index == 0 { '?' } else { '&' }, escaped(value));
        }
        self.client.request(method, url).bearer_auth(self.account.api_key.expose()).header(ACCEPT, "application/json")
    }
}

async fn exchange(request: RequestBuilder) -> Result<Answer, NoAnswer> {
    let mut response = request.send().await?;
    let retry_after = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
    let body = match read_body(&mut response).await {
        Err(no_answer) if response.status().is_success() => return Err(no_answer),
        // A refusal's status is the answer, whatever became of its body.
        body => body.unwrap_or_default(),
    };
    Ok(Answer { status: response.status().as_u16(), retry_after: retry_after.map(Duration::from_secs), body })
}

async fn read_body(response: &mut Response) -> Result<Value, NoAnswer> {
    let mut bytes = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        if bytes.len() + chunk.len() > MAX_RESPONSE_BYTES {
            return Err(NoAnswer {
                may_have_arrived: true,
                may_pass: false,
                cause: "the answer is over the limit of 8 MiB".into(),
            });
        }
        bytes.extend_from_slice(&chunk);
    }
    Ok(serde_json::from_slice(&bytes).unwrap_or_default())
}

pub struct Answer {
    pub status: u16,
    pub retry_after: Option<Duration>,
    pub body: Value,
}

impl Answer {
    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    fn into_body(self, what: &str) -> Result<Value, Failure> {
        if self.is_success() { Ok(self.body) } else { Err(self.failure(what)) }
    }

    /// Gives the status and the service's code. Its sentences are left out, since they can quote a mail.
    ///
    /// It takes the request to have had no effect, which a send must check for itself.
    pub fn failure(&self, what: &str) -> Failure {
        let (code, advice) = match self.status {
            401 => ("agentmail-unauthorized", "; check the key"),
            403 => ("agentmail-unauthorized", "; check the key's permissions and region, and the account's limits"),
            404 => (NOT_FOUND, "; it does not exist, or is outside the key's scope"),
            409 => ("agentmail-conflict", ""),
            429 => ("agentmail-rate-limited", "; try again later"),
            500.. => (SERVER_ERROR, ""),
            300..=399 => ("agentmail-rejected", "; redirects are not followed"),
            _ => ("agentmail-rejected", ""),
        };
        let is_code = |text: &&str| text.len() <= 64 && text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'_'));
        let theirs = self.body["code"].as_str().filter(is_code).map(|code| format!(" {code}")).unwrap_or_default();
        let failure = if matches!(self.status, 408 | 429 | 500..) { Failure::temporary } else { Failure::refused };
        failure(code, format!("{what}: AgentMail answered {}{theirs}{advice}", self.status))
    }
}

/// No usable answer came.
pub struct NoAnswer {
    pub may_have_arrived: bool,
    may_pass: bool,
    cause: String,
}

impl NoAnswer {
    pub fn failure(&self, what: &str) -> Failure {
        let failure = if self.may_pass { Failure::temporary } else { Failure::refused };
        failure(UNREACHABLE, format!("{what}: no usable answer from AgentMail ({})", self.cause))
    }
}

impl From<reqwest::Error> for NoAnswer {
    fn from(error: reqwest::Error) -> Self {
        let may_have_arrived = !error.is_connect() && !error.is_builder();
        let error = error.without_url();
        let root = std::iter::successors(Some(&error as &dyn Error), |&error| error.source()).last();
        Self {
            may_have_arrived,
            may_pass: !error.is_builder(),
            cause: root.map(ToString::to_string).unwrap_or_default(),
        }
    }
}
