//! The gateway to a server, for an agent that has only an address and a key.

use std::{
    fmt::Display,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use approval_core::{
    ActionKey, Code, Outcome, Payload, Proposal, Refusal, Secret, WithdrawReason, async_trait, exposure::Origin, json,
    policy::Policy,
};
use approval_http::Base;
use approval_workspace::{Gateway, Offer, Progress};

use crate::wire::*;

const CONNECT_TIME: Duration = Duration::from_secs(5);
/// On top of the time that the server may hold a call.
const ANSWER_TIME: Duration = Duration::from_secs(15);
/// A large body is allowed this slow a line.
const BYTES_A_SECOND: usize = 256 << 10;
/// Shorter than the server's, so that a kept connection is not closed under a new call.
const IDLE_TIME: Duration = Duration::from_secs(5);
const PAUSE_BEFORE_RETRY: Duration = Duration::from_millis(250);
/// An outcome that is never recorded is left for a human to settle, so it is worth a restart's wait.
const FINISH_PATIENCE: Duration = Duration::from_secs(30);
/// An edited payload and an adapter's detail.
const MAX_ANSWER_BYTES: usize = 2 * Payload::MAX_BYTES;

pub struct Client {
    http: approval_http::Client,
    /// Without a final slash.
    base: String,
    key: Secret,
    /// Only a server that has answered once is waited for, so that a wrong address fails at once.
    has_answered: AtomicBool,
}

impl Client {
    /// Sends nothing yet. No message quotes `url` before it is known to hold no secret.
    pub fn new(url: &str, key: &Secret, allow_http: bool) -> Result<Self, Refusal> {
        let usage = |message: &str| Refusal::new(Code::Usage, message);
        let address = Base::parse_allowing_http(url).ok_or_else(|| {
            usage("APPROVAL_URL must be like https://gate.example.org or http://127.0.0.1:4681, with no user or query")
        })?;
        if Base::parse(url).is_none() && !allow_http {
            return Err(usage(
                "APPROVAL_URL would send the key unencrypted to another machine; use https, or on a network that you trust set APPROVAL_ALLOW_HTTP=1",
            ));
        }
        let key = Secret::new(key.expose().trim());
        if key.expose().contains(char::is_control) {
            return Err(usage("APPROVAL_AGENT_KEY is not a key; use the line that `approval agent add NAME` printed"));
        }
        let base = address.as_str().trim_end_matches('/').to_owned();
        let http = approval_http::Client::builder("server", address)
            .timeout(ANSWER_TIME)
            .connect_timeout(CONNECT_TIME)
            .keep_connections(IDLE_TIME)
            .max_answer_bytes(MAX_ANSWER_BYTES)
            .system_roots()
            .build()
            .map_err(|failure| unreachable(&base, failure.message))?;
        Ok(Self { http, base, key, has_answered: AtomicBool::new(false) })
    }

    /// `hold` is how long the server may keep the call open on purpose.
    async fn call<C: Call>(&self, call: &C, hold: Duration) -> Result<C::Answer, Refusal> {
        self.exchange(call, hold, &mut false).await
    }

    /// Sets `was_cut` if the call may have reached the server, and its answer was lost.
    async fn exchange<C: Call>(&self, call: &C, hold: Duration, was_cut: &mut bool) -> Result<C::Answer, Refusal> {
        let request = match C::BODY {
            Some(_) => {
                let body = json!(call).to_string();
                let sending = Duration::from_secs((body.len() / BYTES_A_SECOND) as u64);
                self.http.post(C::PATH).timeout(sending + hold + ANSWER_TIME).body("application/json", body)
            }
            None => self.http.get(C::PATH),
        };
        let reply = request.bearer(&self.key).exchange().await.map_err(|cause| {
            *was_cut |= cause.may_have_arrived() && cause.may_pass();
            unreachable(&self.base, cause)
        })?;
        let status = reply.status();
        // How a proxy says the same.
        *was_cut |= matches!(status, 502 | 504);
        let answer = match reply.is_success() {
            true => serde_json::from_slice(reply.bytes()).map(Ok),
            false => serde_json::from_slice(reply.bytes()).map(|refused: Refused| Err(refused.error)),
        };
        // Such as a proxy's error page. It is not quoted, since it may echo the request's headers.
        let foreign = || {
            format!(
                "{} answered {status}, and not as `approval serve` does; check APPROVAL_URL and any proxy",
                self.base
            )
        };
        let answer = answer.map_err(|_| Refusal::new(Code::ServerUnreachable, foreign()))?;
        self.has_answered.store(true, Ordering::Relaxed);
        answer
    }

    fn may_pass(&self, refusal: &Refusal) -> bool {
        is_outage(refusal) && self.has_answered.load(Ordering::Relaxed)
    }
}

#[async_trait]
impl Gateway for Client {
    async fn adapters(&self) -> Result<Vec<Offer>, Refusal> {
        Ok(self.call(&ListAdapters {}, Duration::ZERO).await?.adapters)
    }

    async fn policy(&self) -> Result<Arc<Policy>, Refusal> {
        let text = self.call(&ReadPolicy {}, Duration::ZERO).await?.text;
        let newer = |error| format!("the server's policy does not load here: {error}; install the server's release");
        Policy::parse(text.as_bytes()).map(Arc::new).map_err(|error| Refusal::new(Code::PolicyInvalid, newer(error)))
    }

    async fn propose(&self, adapter: &str, proposal: Proposal) -> Result<Progress, Refusal> {
        self.propose_patiently(adapter, proposal, Duration::ZERO).await
    }

    async fn propose_patiently(&self, adapter: &str, proposal: Proposal, time: Duration) -> Result<Progress, Refusal> {
        // Any other repeat joins the first call's action, or is a read, which is then made afresh.
        let time = if proposal.repeatable && proposal.key.is_none() { Duration::ZERO } else { time };
        proposal.payload.size().check()?;
        let est_cost_usd = proposal.stated_cost();
        let Proposal { payload, key: action_key, class, summary, ask_human, repeatable, is_repeat, scope, .. } =
            proposal;
        let (adapter, payload) = (adapter.into(), payload.value().clone());
        let call = Propose {
            adapter,
            payload,
            action_key,
            scope,
            class,
            summary,
            est_cost_usd,
            ask_human,
            repeatable,
            is_repeat,
        };
        let (began, mut was_cut) = (Instant::now(), false);
        loop {
            match self.exchange(&call, LONGEST_HOLD, &mut was_cut).await {
                // The server mends a torn log by itself.
                Err(refusal)
                    if ((was_cut && is_outage(&refusal)) || refusal.code == Code::LogTornTail)
                        && began.elapsed() < time => {}
                answer => return Ok(answer?.action),
            }
            tokio::time::sleep(PAUSE_BEFORE_RETRY).await;
        }
    }

    async fn wait(&self, key: &ActionKey, timeout: Duration) -> Result<Progress, Refusal> {
        let began = Instant::now();
        loop {
            let left = timeout.saturating_sub(began.elapsed());
            let hold = if self.has_answered.load(Ordering::Relaxed) { left.min(LONGEST_HOLD) } else { Duration::ZERO };
            let call = Wait { action_key: key.clone(), timeout_ms: hold.as_micros().div_ceil(1000) as u64 };
            let answer = self.call(&call, hold).await;
            let left = timeout.saturating_sub(began.elapsed());
            match answer {
                Ok(report) if report.waiting && !left.is_zero() => {}
                Err(refusal) if self.may_pass(&refusal) && !left.is_zero() => {
                    tokio::time::sleep(PAUSE_BEFORE_RETRY.min(left)).await;
                }
                last => return Ok(last?.action),
            }
        }
    }

    async fn withdraw(&self, key: &ActionKey, reason: WithdrawReason, note: &str) -> Result<Progress, Refusal> {
        let reason = match reason {
            WithdrawReason::Timeout => Reason::Timeout,
            WithdrawReason::Superseded => Reason::Superseded,
            _ => Reason::Cancelled,
        };
        Ok(self.call(&Withdraw { action_key: key.clone(), reason, note: note.into() }, Duration::ZERO).await?.action)
    }

    async fn start(&self, adapter: &str, key: &ActionKey, payload: Payload) -> Result<approval_core::Start, Refusal> {
        let call = Start { adapter: adapter.into(), action_key: key.clone(), payload: payload.value().clone() };
        let Started { task, class, autonomy, seq, hash } = self.call(&call, Duration::ZERO).await?;
        Ok(approval_core::Start { task, class, autonomy, seq, hash })
    }

    async fn finish(&self, adapter: &str, key: &ActionKey, outcome: Outcome) -> Result<u64, Refusal> {
        let (outcome, exit_code, provider_ref) = match outcome {
            Outcome::Completed { provider_ref } => (Ending::Completed, None, provider_ref),
            Outcome::Failed { exit_code } => (Ending::Failed, Some(exit_code), None),
            Outcome::Unknown {} => (Ending::Unknown, None, None),
        };
        let call = Finish { adapter: adapter.into(), action_key: key.clone(), outcome, exit_code, provider_ref };
        let (began, mut is_repeat) = (Instant::now(), false);
        loop {
            match self.call(&call, Duration::ZERO).await {
                Err(refusal) if self.may_pass(&refusal) && began.elapsed() < FINISH_PATIENCE => is_repeat = true,
                // An earlier try was recorded, and its answer was lost.
                Err(Refusal { code: Code::AlreadyFinished | Code::ExecutionIndeterminate, .. }) if is_repeat => {
                    return Ok(self.wait(key, Duration::ZERO).await?.seq);
                }
                answer => return Ok(answer?.seq),
            }
            tokio::time::sleep(PAUSE_BEFORE_RETRY).await;
        }
    }

    async fn expose(&self, origin: Origin, text: String) -> Result<(), Refusal> {
        self.call(&Expose { surface: origin.surface, origin: origin.name, text }, Duration::ZERO).await.map(drop)
    }
}

fn is_outage(refusal: &Refusal) -> bool {
    matches!(refusal.code, Code::ServerUnreachable | Code::StoreUnreachable | Code::AppendFailed | Code::LogTornTail)
}

fn unreachable(base: &str, cause: impl Display) -> Refusal {
    let message =
        format!("no answer from {base}: {cause}; check that `approval serve` runs there, and repeat the same call");
    Refusal::new(Code::ServerUnreachable, message)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Making a client sends nothing.
    fn refusal(url: &str, allow_http: bool) -> Option<String> {
        Client::new(url, &Secret::new("apk_key"), allow_http).err().map(|refusal| refusal.message)
    }

    #[test]
    fn plain_http_is_for_loopback_unless_it_is_allowed() {
        for url in ["http://127.0.0.1:1", "http://[::1]:1/gate/", "http://LOCALHOST", " http://127.0.0.1:1\r\n"] {
            assert_eq!(refusal(url, false), None, "{url}");
        }
        for url in ["http://gate.example", "http://192.0.2.1", "http://localhost.example", "http://127.0.0.1.example"] {
            assert!(refusal(url, false).unwrap().contains("APPROVAL_ALLOW_HTTP"), "{url}");
            assert_eq!(refusal(url, true), None, "{url}");
        }
    }

    #[test]
    fn an_address_that_may_hold_a_secret_is_refused_unquoted() {
        for url in ["apk_secret", "http://me:secret@127.0.0.1", "http://127.0.0.1/?key=secret", "ftp://secret"] {
            assert!(!refusal(url, true).unwrap().contains("secret"), "{url}");
        }
    }
}
