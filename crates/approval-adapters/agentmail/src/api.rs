//! HTTP, and what an answer or its absence means.

use std::time::Duration;

use approval_core::{Digest, Failure, Value};
use approval_http::{Client, NoAnswer, Request};
use serde_json::Map;

use crate::config::Account;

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
        Ok(Self { client: Client::builder("agentmail", account.base.clone()).timeout(timeout).build()?, account })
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
        let answer = exchange(self.request("GET", path, query)).await;
        answer.map_err(|no_answer| unanswered(&no_answer, what))?.into_body(what)
    }

    pub async fn delete(&self, what: &str, path: &[&str]) -> Result<(), Failure> {
        let answer = exchange(self.request("DELETE", path, &[])).await;
        answer.map_err(|no_answer| unanswered(&no_answer, what))?.into_body(what).map(drop)
    }

    pub async fn post(&self, path: &[&str], body: &str, idempotency_key: &str) -> Result<Answer, NoAnswer> {
        let request = self.request("POST", path, &[]).header("idempotency-key", idempotency_key);
        exchange(request.body("application/json", body)).await
    }

    fn request(&self, method: &str, path: &[&str], query: &[(&str, &str)]) -> Request {
        let inbox = self.client.request(method, "v0/inboxes").segment(self.inbox_id());
        let request = path.iter().fold(inbox, |request, segment| request.segment(segment));
        let request = query.iter().fold(request, |request, (name, value)| request.query(name, value));
        request.bearer(&self.account.api_key).header("accept", "application/json")
    }
}

async fn exchange(request: Request) -> Result<Answer, NoAnswer> {
    let answer = request.exchange().await?;
    Ok(Answer { status: answer.status(), retry_after: answer.retry_after(), body: answer.json().unwrap_or_default() })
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
        let mut failure = failure(code, format!("{what}: AgentMail answered {}{theirs}{advice}", self.status));
        failure.retry_after = self.retry_after.unwrap_or_default();
        failure
    }
}

/// Like [`Answer::failure`], it takes the request to have had no effect.
pub fn unanswered(no_answer: &NoAnswer, what: &str) -> Failure {
    let failure = if no_answer.may_pass() { Failure::temporary } else { Failure::refused };
    failure(UNREACHABLE, format!("{what}: no usable answer from AgentMail ({no_answer})"))
}
