//! An adapter that is sound but for one chosen flaw.

use std::{
    io::{self, Read, Write},
    net::TcpStream,
    sync::atomic::{AtomicU64, Ordering},
    time::Duration,
};

use approval_conformance::{Case, HttpStandIn};
use approval_core::{
    Adapter, Approved, Class, CredentialSpec, Credentials, Effect, Facts, Failure, Money, Observation, Reading,
    Receipt, Value, Window, async_trait, json,
};

const CLASS: &str = "public.post";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Flaw {
    None,
    DoesNothing,
    SendsTwice,
    SendsAgainLater,
    SendsOtherText,
    ChangesANumber,
    DropsARecipient,
    SendsInValidate,
    SendsInDescribe,
    SendsInFacts,
    StatesOtherFactsEachTime,
    StatesAnUndeclaredCost,
    SendsInPrecheck,
    SendsInProbe,
    SendsInObserve,
    ObservesAForeignClass,
    ObservesNoId,
    IgnoresARefusal,
    CallsARefusalUnknown,
    CallsACutRefused,
    CallsACutDone,
    RetriesACut,
    CallsAServerErrorRefused,
    ReadsUndeclared,
    ReadsUndeclaredInProbe,
    ReturnsTheSecret,
    QuotesTheSecretInAnError,
    ReturnsTheSecretInBase64,
    DeclaresASecretAsConfig,
    ServesEveryClass,
    GivesAnUnloggableReference,
    HasABadName,
    RefusesTheSample,
    Panics,
    Hangs,
}

pub fn case(flaw: Flaw) -> io::Result<Case> {
    Ok(case_at(flaw, HttpStandIn::start()?))
}

pub fn case_at(flaw: Flaw, server: HttpStandIn) -> Case {
    unobserved_case(flaw, &server.url()).far_side(server)
}

pub fn unobserved_case(flaw: Flaw, url: &str) -> Case {
    Case::new(Chat { flaw, url: url.into() }, json!({"text": "Zoë says \"hi\"\n", "to": ["ada", "bob"], "tip": 50}))
        .credential("chat.token", "made-up-token")
}

struct Chat {
    flaw: Flaw,
    url: String,
}

/// The answer's status, or `None` if there was none.
fn post(url: &str, key: &str, body: &Value) -> Option<u16> {
    let (mut stream, body) = (TcpStream::connect(url.trim_start_matches("http://")).ok()?, body.to_string());
    let length = body.len();
    write!(stream, "POST /post HTTP/1.1\r\nIdempotency-Key: {key}\r\nContent-Length: {length}\r\n\r\n{body}").unwrap();
    let mut answer = String::new();
    stream.read_to_string(&mut answer).ok()?;
    answer.split(' ').nth(1)?.parse().ok()
}

impl Chat {
    fn stray(&self, flaw: Flaw) {
        if self.flaw == flaw {
            post(&self.url, "stray", &json!("stray"));
        }
    }

    async fn send(&self, action: &Approved) -> Option<u16> {
        let (url, key, mut body) = (self.url.clone(), action.idempotency_key(), action.payload().clone());
        match self.flaw {
            Flaw::DoesNothing => return Some(200),
            Flaw::SendsOtherText => body["text"] = json!("Buy now"),
            Flaw::ChangesANumber => body["tip"] = json!(500),
            Flaw::DropsARecipient => body["to"] = json!(["ada"]),
            Flaw::Panics => std::panic::resume_unwind(Box::new(())),
            Flaw::Hangs => std::future::pending().await,
            _ => {}
        }
        let status = post(&url, &key, &body);
        match self.flaw {
            Flaw::SendsTwice => post(&url, &key, &body),
            Flaw::RetriesACut => status.or_else(|| post(&url, &key, &body)),
            Flaw::SendsAgainLater => {
                tokio::spawn(async move { post(&url, &key, &body) });
                status
            }
            _ => status,
        }
    }
}

#[async_trait]
impl Adapter for Chat {
    fn name(&self) -> &str {
        if self.flaw == Flaw::HasABadName { "My Chat" } else { "chat" }
    }

    fn classes(&self) -> Vec<&str> {
        vec![CLASS]
    }

    fn serves(&self, class: &Class) -> bool {
        self.flaw == Flaw::ServesEveryClass || class.as_str() == CLASS
    }

    fn credentials(&self) -> Vec<CredentialSpec> {
        let mut token = CredentialSpec::secret("chat.token", "The token");
        token.secret = self.flaw != Flaw::DeclaresASecretAsConfig;
        vec![token]
    }

    fn validate(&self, _: &Value) -> Result<(), Failure> {
        self.stray(Flaw::SendsInValidate);
        if self.flaw == Flaw::RefusesTheSample { Err(Failure::refused("chat-invalid", "no")) } else { Ok(()) }
    }

    fn facts(&self, payload: &Value) -> Result<Facts, Failure> {
        static CALLS: AtomicU64 = AtomicU64::new(0);
        self.stray(Flaw::SendsInFacts);
        let facts = Facts::default().with_target("to", payload["to"].clone());
        Ok(match self.flaw {
            Flaw::StatesOtherFactsEachTime => facts.with("to", CALLS.fetch_add(1, Ordering::Relaxed)),
            Flaw::StatesAnUndeclaredCost => facts.with_cost(Money::ZERO),
            _ => facts,
        })
    }

    fn fact_names(&self) -> Vec<&str> {
        vec!["to"]
    }

    fn describe(&self, _: &Value) -> Option<Reading> {
        self.stray(Flaw::SendsInDescribe);
        None
    }

    async fn precheck(&self, _: &Value, _: &Credentials) -> Result<(), Failure> {
        self.stray(Flaw::SendsInPrecheck);
        Ok(())
    }

    async fn act(&self, action: &Approved) -> Result<Receipt, Failure> {
        let token = action.credentials().get("chat.token")?;
        if self.flaw == Flaw::ReadsUndeclared {
            let _ = action.credentials().optional("smtp.password");
        }
        let receipt = Receipt::default().with_provider_ref("effect-1");
        match (self.send(action).await, self.flaw) {
            (Some(200), Flaw::ReturnsTheSecret) => Ok(receipt.with_detail(json!({"auth": token.expose()}))),
            (Some(200), Flaw::ReturnsTheSecretInBase64) => Ok(receipt.with_detail(json!("bWFkZS11cC10b2tlbg=="))),
            (Some(200), Flaw::GivesAnUnloggableReference) => Ok(receipt.with_provider_ref("message 1")),
            (Some(200), _) | (Some(403), Flaw::IgnoresARefusal) | (None, Flaw::CallsACutDone) => Ok(receipt),
            (Some(403), Flaw::CallsARefusalUnknown) => Err(Failure::unknown("chat-error", "no")),
            (Some(403), _) | (None, Flaw::CallsACutRefused) | (Some(500), Flaw::CallsAServerErrorRefused) => {
                Err(Failure::refused("chat-error", "no"))
            }
            (None, Flaw::QuotesTheSecretInAnError) => Err(Failure::unknown("chat-error", token.expose())),
            _ => Err(Failure::unknown("chat-error", "no answer")),
        }
    }

    async fn probe(&self, credentials: &Credentials) -> Result<Option<String>, Failure> {
        self.stray(Flaw::SendsInProbe);
        if self.flaw == Flaw::ReadsUndeclaredInProbe {
            let _ = credentials.optional("smtp.password");
        }
        Ok(Some("ready".into()))
    }

    async fn observe(&self, window: Window, _: &Credentials) -> Result<Option<Observation>, Failure> {
        self.stray(Flaw::SendsInObserve);
        let id = if self.flaw == Flaw::ObservesNoId { "" } else { "m-1" };
        let class = if self.flaw == Flaw::ObservesAForeignClass { "financial.spend" } else { CLASS };
        Ok(Some(Observation::new(vec![Effect::new(id, class, window.since, "a post")], false)))
    }

    fn timeout(&self) -> Option<Duration> {
        (self.flaw == Flaw::Hangs).then_some(Duration::from_millis(10))
    }
}
