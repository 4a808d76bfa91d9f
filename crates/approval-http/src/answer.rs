//! What an answer, or the lack of one, says about the effect.

use std::{
    error::Error,
    fmt,
    sync::Arc,
    time::{Duration, SystemTime},
};

use approval_core::{Failure, Receipt, Value};
use reqwest::{RequestBuilder, Response, StatusCode, header::HeaderMap};

use crate::ClientBuilder;

/// What a failure needs to know of its request.
#[derive(Debug, Clone)]
pub(crate) struct Call {
    pub settings: Arc<ClientBuilder>,
    pub is_read_only: bool,
    pub needs_body: bool,
}

impl Call {
    fn failure(&self, may_have_acted: bool, may_pass: bool, code: &str, what: &str) -> Failure {
        let name = &self.settings.name;
        let code = format!("{name}-{code}");
        match (may_have_acted && !self.is_read_only, may_pass) {
            (true, _) => Failure::unknown(code, format!("{name} {what}, so the effect may have happened")),
            (false, true) => Failure::temporary(code, format!("{name} {what}")),
            (false, false) => Failure::refused(code, format!("{name} {what}")),
        }
    }
}

/// A provider's answer, read to its end.
pub struct Answer {
    call: Call,
    status: StatusCode,
    headers: HeaderMap,
    body: Vec<u8>,
    lost_body: Option<NoAnswer>,
}

impl Answer {
    pub(crate) async fn read(request: RequestBuilder, call: Call) -> Result<Self, NoAnswer> {
        let mut response = request.send().await.map_err(|error| NoAnswer::of(&call, error))?;
        let (body, lost_body) = match read_body(&mut response, &call).await {
            Ok(body) => (body, None),
            Err(no_answer) if response.status().is_success() && call.needs_body => return Err(no_answer),
            // The status is the answer, whatever became of the body.
            Err(no_answer) => (Vec::new(), Some(no_answer)),
        };
        Ok(Self { call, status: response.status(), headers: std::mem::take(response.headers_mut()), body, lost_body })
    }

    /// Why the body is empty although one was sent.
    #[doc(hidden)]
    pub fn lost_body(&self) -> Option<&NoAnswer> {
        self.lost_body.as_ref()
    }

    /// The status, such as 200.
    pub fn status(&self) -> u16 {
        self.status.as_u16()
    }

    /// Whether the status is a 2xx.
    pub fn is_success(&self) -> bool {
        self.status.is_success()
    }

    /// The first value of a header, if it is ASCII text.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// The pause that `Retry-After` asks for, in seconds or until a date.
    pub fn retry_after(&self) -> Option<Duration> {
        let (asked, date) = (self.header("retry-after")?, |text| httpdate::parse_http_date(text).ok());
        // The far side's own clock, since ours may differ.
        let now = || self.header("date").and_then(date).unwrap_or_else(SystemTime::now);
        asked.parse().ok().map(Duration::from_secs).or_else(|| date(asked)?.duration_since(now()).ok())
    }

    /// The body. Unless the status is a 2xx, one that was cut short or is over the limit is empty.
    pub fn bytes(&self) -> &[u8] {
        &self.body
    }

    /// Itself if the status is a 2xx, and otherwise what the status says about the effect.
    pub fn success(self) -> Result<Self, Failure> {
        self.check_status().map(|()| self)
    }

    /// The body as JSON. If it is not, a 2xx has an unknown outcome, and any other status its own failure.
    pub fn json(&self) -> Result<Value, Failure> {
        serde_json::from_slice(&self.body).map_err(|_| self.garbled("a body that is not JSON"))
    }

    /// A receipt with the provider's id, which is the string or integer at the JSON Pointer `id`, such as `/id`.
    ///
    /// A 2xx without it has an unknown outcome, and any other status its own failure.
    pub fn receipt(&self, id: &str) -> Result<Receipt, Failure> {
        self.check_status()?;
        match self.json()?.pointer(id) {
            Some(Value::String(id)) if !id.is_empty() => Ok(Receipt::default().with_provider_ref(id)),
            Some(Value::Number(id)) if !id.is_f64() => Ok(Receipt::default().with_provider_ref(id.to_string())),
            _ => Err(self.garbled(&format!("no id at {id}"))),
        }
    }

    /// What the status says about the effect.
    #[doc(hidden)]
    pub fn check_status(&self) -> Result<(), Failure> {
        let (may_have_acted, may_pass) = match self.status() {
            200..300 => return Ok(()),
            429 => (false, true),
            408 | 500.. => (true, true),
            // An earlier request with the same idempotency key may be under way.
            409 => (true, false),
            400..500 => (false, false),
            _ => (true, false),
        };
        let what = format!("answered {} {}", self.status(), self.status.canonical_reason().unwrap_or_default());
        Err(self
            .call
            .failure(may_have_acted, may_pass, self.status.as_str(), what.trim_end())
            .with_retry_after(self.retry_after()))
    }

    fn garbled(&self, with: &str) -> Failure {
        let what = format!("answered {} with {with}", self.status());
        self.check_status().err().unwrap_or_else(|| self.call.failure(true, false, "bad-answer", &what))
    }
}

/// The headers and the body may hold a secret.
impl fmt::Debug for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Answer").field("status", &self.status).finish_non_exhaustive()
    }
}

async fn read_body(response: &mut Response, call: &Call) -> Result<Vec<u8>, NoAnswer> {
    let (mut bytes, limit) = (Vec::new(), call.settings.max_answer_bytes);
    while let Some(chunk) = response.chunk().await.map_err(|error| NoAnswer::of(call, error))? {
        if bytes.len() + chunk.len() > limit {
            let limit = if limit % (1 << 20) == 0 { format!("{} MiB", limit >> 20) } else { format!("{limit} bytes") };
            let cause = format!("the answer is over the limit of {limit}");
            return Err(NoAnswer { call: call.clone(), stage: Stage::TooLong, cause });
        }
        bytes.extend_from_slice(&chunk);
    }
    Ok(bytes)
}

/// No usable answer came. It prints as the cause, and converts to the [`Failure`] that is true of it.
#[derive(Debug, Clone)]
pub struct NoAnswer {
    call: Call,
    stage: Stage,
    cause: String,
}

#[derive(Debug, Clone, Copy)]
enum Stage {
    Unwritten,
    Unconnected,
    Unanswered,
    TooLong,
}

impl NoAnswer {
    pub(crate) fn unwritten(call: Call, cause: String) -> Self {
        Self { call, stage: Stage::Unwritten, cause }
    }

    fn of(call: &Call, error: reqwest::Error) -> Self {
        let stage = match &error {
            error if error.is_builder() => Stage::Unwritten,
            error if error.is_connect() => Stage::Unconnected,
            _ => Stage::Unanswered,
        };
        Self { call: call.clone(), stage, cause: root_cause(&error.without_url()) }
    }

    /// False only if the request certainly never left.
    pub fn may_have_arrived(&self) -> bool {
        matches!(self.stage, Stage::Unanswered | Stage::TooLong)
    }

    /// Whether the cause could pass by itself. That alone does not make it safe to send again.
    pub fn may_pass(&self) -> bool {
        matches!(self.stage, Stage::Unconnected | Stage::Unanswered)
    }
}

pub(crate) fn root_cause(error: &(dyn Error + 'static)) -> String {
    std::iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error).to_string()
}

impl fmt::Display for NoAnswer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.cause)
    }
}

impl Error for NoAnswer {}

impl From<NoAnswer> for Failure {
    fn from(no_answer: NoAnswer) -> Self {
        let (code, what) = match no_answer.stage {
            Stage::Unwritten => ("request-invalid", "was sent no request"),
            Stage::Unconnected => ("unreachable", "cannot be reached"),
            Stage::Unanswered => ("no-answer", "gave no answer"),
            Stage::TooLong => ("bad-answer", "gave no usable answer"),
        };
        let what = format!("{what} ({no_answer})");
        no_answer.call.failure(no_answer.may_have_arrived(), no_answer.may_pass(), code, &what)
    }
}
