//! The service on loopback, as its agent and its approver use it.
#![cfg(test)]

use std::{sync::Arc, time::Duration};

use approval_core::{Digest, Gate, OwnerGesture, WithdrawReason};
use embed_web::{Service, notify};
use reqwest::{Client, RequestBuilder};
use tokio::{
    net::TcpListener,
    sync::mpsc::{UnboundedReceiver, unbounded_channel},
};

struct Site {
    url: String,
    gate: Gate,
    service: Arc<Service>,
    client: Client,
    posts: UnboundedReceiver<String>,
    messages: UnboundedReceiver<String>,
}

impl Site {
    async fn start() -> Self {
        let owner = OwnerGesture::assert_the_owner_is_present("human:alice".parse().unwrap(), "cli").unwrap();
        let gate = Gate::in_memory("~~~yaml approval-policy\nversion: '0.1'\n~~~");
        gate.attest(&owner).unwrap();
        let ((publish, posts), (send, messages)) = (unbounded_channel(), unbounded_channel());
        let service = Service::new(gate.clone(), owner.human().clone(), move |text| publish.send(text.into()).unwrap());
        let (service, listener) = (Arc::new(service.unwrap()), TcpListener::bind("127.0.0.1:0").await.unwrap());
        let url = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(service.clone().serve(listener));
        tokio::spawn(notify(gate.clone(), url.clone(), move |message| drop(send.send(message))));
        Self { url, gate, service, client: Client::builder().no_proxy().build().unwrap(), posts, messages }
    }

    async fn post(&self, text: &str) -> (u16, String) {
        let request = self.client.post(format!("{}/posts", self.url)).body(text.to_owned());
        send(request.bearer_auth(self.service.agent_key.expose())).await
    }

    async fn message(&mut self) -> String {
        tokio::time::timeout(Duration::from_secs(60), self.messages.recv()).await.unwrap().unwrap()
    }

    /// Proposes a post, and follows the notifier's link to its page.
    async fn ask(&mut self, text: &str) -> (String, String) {
        assert_eq!(self.post(text).await.0, 202);
        let link = self.message().await.strip_prefix("A post waits for you: ").unwrap().to_owned();
        let (status, page) = send(self.as_approver(self.client.get(&link))).await;
        assert_eq!(status, 200);
        (link, page)
    }

    fn as_approver(&self, request: RequestBuilder) -> RequestBuilder {
        request.basic_auth("alice", Some(self.service.password.expose()))
    }

    async fn submit(&self, link: &str, form: String) -> (u16, String) {
        send(self.as_approver(self.client.post(link)).body(form)).await
    }
}

async fn send(request: RequestBuilder) -> (u16, String) {
    let response = request.send().await.unwrap();
    (response.status().as_u16(), response.text().await.unwrap())
}

fn hidden<'a>(page: &'a str, name: &str) -> &'a str {
    page.split_once(&format!(r#"name="{name}" value=""#)).unwrap().1.split('"').next().unwrap()
}

fn form(page: &str, answer: &str) -> String {
    ["token", "payload", "request"].map(|name| format!("{name}={}&", hidden(page, name))).concat() + "answer=" + answer
}

#[tokio::test]
async fn an_approved_post_is_published_once_and_a_rejected_one_never() {
    let mut site = Site::start().await;
    for (text, answer, status) in [("Yes.", "approve", 200), ("No.", "reject", 409)] {
        let (link, page) = site.ask(text).await;
        assert_eq!(site.submit(&link, form(&page, answer)).await.0, 200);
        assert_eq!(site.message().await, format!("human:alice has answered {link}"));
        assert_eq!((site.post(text).await.0, site.post(text).await.0), (status, 409));
    }
    assert_eq!((site.posts.try_recv().unwrap(), site.posts.is_empty()), ("Yes.".into(), true));
    assert_eq!(site.post(&"x".repeat(20_000)).await.0, 413);
}

#[tokio::test]
async fn only_the_approver_reads_and_decides_and_only_from_the_page() {
    let mut site = Site::start().await;
    let (link, page) = site.ask("Hello.").await;
    let (yes, agent_key) = (form(&page, "approve"), site.service.agent_key.expose());
    for request in [site.client.get(&link), site.client.post(&link).body(yes.clone())] {
        let request = || request.try_clone().unwrap();
        for stranger in [request(), request().bearer_auth(agent_key), request().basic_auth("alice", Some(agent_key))] {
            assert_eq!(send(stranger).await, (401, String::new()));
        }
    }
    assert_eq!(site.submit(&link, yes.replace(hidden(&page, "token"), "")).await.0, 403);
    assert_eq!(send(site.client.post(format!("{}/posts", site.url)).body("Other.")).await.0, 401);
    assert_eq!((site.post("Hello.").await.0, site.gate.pending().unwrap().len()), (202, 1));
}

#[tokio::test]
async fn a_decision_holds_only_for_what_was_shown() {
    let mut site = Site::start().await;
    let (link, page) = site.ask("Hello.").await;
    let (yes, payload) = (form(&page, "approve"), hidden(&page, "payload"));
    assert_eq!(site.submit(&link, yes.replace(payload, "")).await.0, 400);
    let (_, other_bytes) = site.submit(&link, yes.replace(payload, &Digest::of("other").to_string())).await;
    assert!(other_bytes.starts_with("payload-mismatch"), "{other_bytes}");

    let asked = site.gate.pending().unwrap().remove(0);
    site.gate.withdraw(&asked.requester, &asked.key, WithdrawReason::Superseded).unwrap();
    site.ask("Hello.").await;
    let (_, old_page) = site.submit(&link, yes).await;
    assert!(old_page.starts_with("request-changed"), "{old_page}");
    assert_eq!(site.post("Hello.").await.0, 202);
}

#[tokio::test]
async fn the_agents_text_stays_text() {
    let (_, page) = Site::start().await.ask("</code><script>alert(1)</script>\u{202e}").await;
    assert!(page.contains("&lt;script&gt;alert(1)&lt;/script&gt;&lt;U+202E&gt;"), "{page}");
    assert!(!page.contains("<script") && !page.contains('\u{202e}'), "{page}");
}
