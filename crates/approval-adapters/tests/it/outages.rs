//! What each adapter finds before the spend, and which failures it calls temporary.

use std::{net::TcpListener, sync::Mutex};

use approval_adapters::{
    AgentMail, Email,
    agentmail::{Reply, StandIn},
    email::{Fault, Mailbox},
};
use approval_core::{Adapter, Approved, CredentialSpec, Credentials, Failure, Receipt, Value, async_trait, json};

use crate::{Granted, Vault, agentmail, email, ending, storing};

/// Keeps the failure as the adapter gave it.
struct Watched<A> {
    adapter: A,
    prechecks: bool,
    failure: Mutex<Option<Failure>>,
}

impl<A> Watched<A> {
    fn keep(&self, failure: &Failure) {
        *self.failure.lock().unwrap() = Some(failure.clone());
    }
}

#[async_trait]
impl<A: Adapter> Adapter for Watched<A> {
    fn name(&self) -> &str {
        self.adapter.name()
    }

    fn classes(&self) -> Vec<&str> {
        self.adapter.classes()
    }

    fn credentials(&self) -> Vec<CredentialSpec> {
        self.adapter.credentials()
    }

    async fn precheck(&self, payload: &Value, credentials: &Credentials) -> Result<(), Failure> {
        if !self.prechecks {
            return Ok(());
        }
        self.adapter.precheck(payload, credentials).await.inspect_err(|failure| self.keep(failure))
    }

    async fn act(&self, action: &Approved) -> Result<Receipt, Failure> {
        self.adapter.act(action).await.inspect_err(|failure| self.keep(failure))
    }
}

/// Such as `unspent smtp-421 temporary`. Without `prechecks`, it is as if the fault began after the precheck.
pub async fn failure(adapter: impl Adapter, payload: &Value, vault: &Vault, prechecks: bool) -> String {
    let granted = Granted::new(Watched { adapter, prechecks, failure: Mutex::default() }, payload);
    let result = granted.execute(vault).await;
    let ((stage, code), failure) = (ending(&result), granted.adapter.failure.into_inner().unwrap().unwrap());
    format!("{stage} {code}{}", if failure.temporary { " temporary" } else { "" })
}

/// A loopback port that refuses connections. No other test can take it while the socket lives.
fn closed_port() -> (tokio::net::TcpSocket, u16) {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let port = socket.local_addr().unwrap().port();
    (socket, port)
}

#[tokio::test]
async fn a_relays_answer_decides_the_stage_and_whether_to_try_again() {
    for (fault, expected) in [
        (Fault::Answer("greeting", 421), "unspent smtp-421 temporary"),
        (Fault::Answer("greeting", 554), "unspent smtp-554"),
        (Fault::Answer("EHLO", 421), "unspent smtp-421 temporary"),
        (Fault::Answer("MAIL", 451), "unspent smtp-451 temporary"),
        (Fault::Answer("MAIL", 530), "unspent smtp-530"),
        (Fault::Answer("MAIL", 553), "failed smtp-553"),
        (Fault::Answer("RCPT", 451), "failed smtp-451 temporary"),
        (Fault::RefuseRecipient, "failed smtp-550"),
        (Fault::DropAtRecipient, "failed smtp-protocol-error temporary"),
        (Fault::Answer("DATA", 452), "failed smtp-452 temporary"),
        (Fault::Answer(".", 451), "failed smtp-451 temporary"),
        (Fault::RefuseMessage, "failed smtp-554"),
        (Fault::DropAfterDot, "unknown smtp-protocol-error"),
    ] {
        let mailbox = Mailbox::start().unwrap();
        mailbox.set_fault(Some(fault));
        let vault = mailbox.credentials();
        assert_eq!(failure(Email::default(), &email::mail(), &vault, true).await, expected, "{fault:?}");
        if expected.starts_with("unspent") {
            let late = failure(Email::default(), &email::mail(), &vault, false).await;
            assert_eq!(late, expected.replace("unspent", "failed"), "{fault:?}");
        }
        assert_eq!(mailbox.messages().len(), usize::from(expected.starts_with("unknown")), "{fault:?}");
    }
}

#[tokio::test]
async fn a_grant_outlasts_a_relay_that_is_down() {
    let (mailbox, (_socket, port)) = (Mailbox::start().unwrap(), closed_port());
    let down = storing(mailbox.credentials(), &[("smtp.port", &port.to_string())]);
    assert_eq!(failure(Email::default(), &email::mail(), &down, false).await, "failed smtp-connect-failed temporary");
    let granted = Granted::new(Email::default(), &email::mail());
    assert_eq!(ending(&granted.execute(&down).await), ("unspent", "smtp-connect-failed"));
    granted.execute(&mailbox.credentials()).await.unwrap();
    assert_eq!(mailbox.messages().len(), 1);
}

#[tokio::test]
async fn a_relay_that_never_greets_costs_no_grant() {
    let (mailbox, mute) = (Mailbox::start().unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
    let vault = storing(mailbox.credentials(), &[("smtp.port", &mute.local_addr().unwrap().port().to_string())]);
    for (prechecks, expected) in [(true, "unspent smtp-timeout temporary"), (false, "failed smtp-timeout temporary")] {
        let adapter = Email::default().with_timeout(std::time::Duration::from_millis(50));
        assert_eq!(failure(adapter, &email::mail(), &vault, prechecks).await, expected);
    }
}

#[tokio::test]
async fn agentmail_is_tried_again_only_while_nothing_can_have_been_sent() {
    const SEND: &str = "POST /messages/send";
    let status = |status| Reply::Json(status, json!({}));
    for (route, replies, expected) in [
        ("GET ", vec![status(429)], "unspent agentmail-rate-limited temporary"),
        ("GET ", vec![status(503)], "unspent agentmail-server-error temporary"),
        ("GET ", vec![Reply::Cut], "unspent agentmail-unreachable temporary"),
        ("GET ", vec![status(401)], "unspent agentmail-unauthorized"),
        (SEND, vec![status(429)], "failed agentmail-rate-limited temporary"),
        (SEND, vec![status(403)], "failed agentmail-unauthorized"),
        (SEND, vec![status(503), status(429), status(429)], "unknown agentmail-server-error"),
        (SEND, vec![Reply::Cut, status(400)], "unknown agentmail-unreachable"),
    ] {
        let api = StandIn::start().unwrap();
        api.script(route, replies);
        assert_eq!(failure(AgentMail::default(), &agentmail::mail(), &api.credentials(), true).await, expected);
    }
    let (api, (_socket, port)) = (StandIn::start().unwrap(), closed_port());
    let down = storing(api.credentials(), &[("agentmail.api_base", &format!("http://127.0.0.1:{port}"))]);
    let late = failure(AgentMail::default(), &agentmail::mail(), &down, false).await;
    assert_eq!(late, "failed agentmail-unreachable temporary");
}
