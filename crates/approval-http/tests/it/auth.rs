//! Each form of `auth`, through the gate's own wrapping of a call.

use std::sync::{Arc, Mutex};

use approval_core::{
    Adapter, Approved, CredentialError, CredentialSource, CredentialSpec, CredentialStore, Credentials, Failure,
    Receipt, Secret, Value, async_trait, json,
    policy::{Auth, OAuth2},
    probe,
};
use approval_http::Authorizer;

use crate::{SECRET, Server};

/// Its probe returns what the API says, and the API repeats the request.
struct Echo {
    api: Server,
    auth: Auth,
    authorizer: Authorizer,
}

impl Echo {
    fn new(auth: Auth) -> Self {
        let header = format!("{}: ", auth.header_name().to_lowercase());
        let api = Server::replying(move |request| {
            reply(200, json!(request.lines().find_map(|line| line.strip_prefix(&header))))
        });
        Self { api, authorizer: Authorizer::new("pay", Some(auth.clone())), auth }
    }

    fn oauth2(provider: &Server, refreshes: bool) -> Self {
        Self::new(Auth::OAuth2(OAuth2 {
            token_url: provider.base.clone(),
            client_id: "my id".into(),
            client_secret: Some("key".into()),
            refresh_token: refreshes.then(|| "refresh".into()),
            scope: Some("a b".into()),
        }))
    }

    async fn says(&self, source: &dyn CredentialSource) -> String {
        probe(self, source).await.map_or_else(|refusal| refusal.message, Option::unwrap)
    }

    fn last_sent(&self, text: &str) -> bool {
        self.api.requests().last().unwrap().contains(&format!("{text}\r\n"))
    }
}

#[async_trait]
impl Adapter for Echo {
    fn name(&self) -> &str {
        "pay"
    }

    fn classes(&self) -> Vec<&str> {
        vec!["financial.pay"]
    }

    fn credentials(&self) -> Vec<CredentialSpec> {
        self.auth.credentials()
    }

    async fn act(&self, _: &Approved) -> Result<Receipt, Failure> {
        Err(Failure::refused("pay-never", "it only probes"))
    }

    async fn probe(&self, credentials: &Credentials) -> Result<Option<String>, Failure> {
        if let Err(Failure { code, message, unknown, temporary, .. }) = self.authorizer.prepare(credentials).await {
            assert!(!unknown);
            return Ok(Some(format!("{code} {}: {message}", if temporary { "temporary" } else { "refused" })));
        }
        let answer = self.authorizer.authorize(self.api.post(), credentials).await?.send().await?;
        Ok(answer.json()?.as_str().map(String::from))
    }
}

fn reply(status: u16, body: Value) -> Option<String> {
    Some(format!("HTTP/1.1 {status} X\r\ncontent-length: {}\r\n\r\n{body}", body.to_string().len()))
}

/// Issues `access-1`, `access-2` and so on. Each refresh token, from `refresh-0` on, works once.
fn provider(expires_in: Value) -> Server {
    let mut count = 0;
    Server::replying(move |request| {
        if request.contains("refresh_token=") && !request.contains(&format!("refresh_token=refresh-{count}")) {
            return reply(400, json!({"error": "invalid_grant"}));
        }
        count += 1;
        let (access, refresh) = (format!("access-{count}"), format!("refresh-{count}"));
        reply(200, json!({"access_token": access, "refresh_token": refresh, "expires_in": expires_in}))
    })
}

#[derive(Clone)]
struct Store(Arc<Mutex<(String, bool)>>, Arc<tokio::sync::Mutex<()>>);

impl Store {
    fn new(is_writable: bool) -> Self {
        Self(Arc::new(Mutex::new(("refresh-0".into(), is_writable))), Arc::default())
    }
}

impl CredentialSource for Store {
    fn credential(&self, name: &str) -> Result<Option<Secret>, CredentialError> {
        Ok(Some(Secret::new(if name == "refresh" { self.0.lock().unwrap().0.clone() } else { SECRET.into() })))
    }

    fn store(&self) -> Option<Arc<dyn CredentialStore>> {
        Some(Arc::new(self.clone()))
    }
}

impl CredentialStore for Store {
    fn try_lock(&self, _: &str) -> Option<Box<dyn Send>> {
        Some(Box::new(self.1.clone().try_lock_owned().ok()?))
    }

    fn replace(&self, _: &str, _: &Secret, new: &Secret) -> Result<(), CredentialError> {
        match &mut *self.0.lock().unwrap() {
            (value, true) => new.expose().clone_into(value),
            _ => return Err(CredentialError::Refused("the disk is full".into())),
        }
        Ok(())
    }
}

#[tokio::test]
async fn each_form_is_sent_and_is_redacted_whole() {
    let key = || "key".to_owned();
    for (auth, sent, shown) in [
        (Auth::Bearer { token: key() }, "authorization: Bearer k3y", "Bearer [redacted]"),
        (Auth::Basic { user: "ada".into(), password: key() }, "Basic YWRhOmszeQ==", "Basic [redacted]"),
        (Auth::BasicKey { secret_user: key(), password: None }, "Basic azN5Og==", "Basic [redacted]"),
        (Auth::Header { name: "X-Key".into(), prefix: "t ".into(), value: key() }, "x-key: t k3y", "t [redacted]"),
    ] {
        let echo = Echo::new(auth);
        assert_eq!(echo.says(&[("key", "k3y")]).await, shown);
        assert!(echo.last_sent(sent) && !echo.authorizer.rejected(), "{:?}", echo.api.requests());
    }
}

#[tokio::test]
async fn a_token_is_shared_until_it_is_rejected_or_the_secret_changes() {
    let provider = provider(json!("3600"));
    let (echo, vault) = (Echo::oauth2(&provider, false), [("key", SECRET)]);
    assert_eq!(<[_; 2]>::from(tokio::join!(echo.says(&vault), echo.says(&vault))), ["Bearer [redacted]"; 2]);
    let [asked] = &provider.requests()[..] else { panic!("{:?}", provider.requests()) };
    assert!(asked.contains("Basic bXkraWQ6YS1tYWRlLXVwLXNlY3JldA==") && !asked.contains("client_secret"), "{asked}");
    assert!(asked.contains("grant_type=client_credentials") && asked.contains("scope=a+b"), "{asked}");
    assert!(echo.last_sent("access-1") && echo.authorizer.rejected());
    for (secret, token) in [(SECRET, "access-2"), ("another", "access-3"), ("another", "access-3")] {
        echo.says(&[("key", secret)]).await;
        assert!(echo.last_sent(token));
    }
}

#[tokio::test]
async fn a_provider_that_wants_the_secret_in_the_body_gets_it_there() {
    let provider = Server::replying(|request| match request.contains("authorization") {
        true => reply(401, json!({"error": "invalid_client"})),
        false => reply(200, json!({"access_token": "access", "expires_in": 0})),
    });
    let echo = Echo::oauth2(&provider, false);
    assert_eq!(echo.says(&[("key", SECRET)]).await, "Bearer [redacted]");
    let in_body = provider.requests().into_iter().map(|request| request.contains(&format!("client_secret={SECRET}")));
    assert_eq!(in_body.collect::<Vec<_>>(), [false, true, true], "the place is remembered, and the token is not");
}

#[tokio::test]
async fn a_failure_names_the_providers_code_and_is_never_unknown() {
    for (answer, starts, names) in [
        (
            reply(400, json!({"error": "invalid_scope", "error_description": SECRET})),
            "refused refused",
            "invalid_scope",
        ),
        (reply(200, json!({"error": "bad_refresh_token"})), "refused refused", "bad_refresh_token"),
        (reply(302, json!([])), "refused refused", "status 302"),
        (reply(503, json!({"error": SECRET})), "unavailable temporary", "status 503"),
        (Some(String::new()), "no-answer temporary", "no answer"),
    ] {
        let said = Echo::oauth2(&Server::start(answer), false).says(&[("key", SECRET)]).await;
        assert!(said.starts_with(&format!("pay-token-{starts}")) && said.contains(names), "{said}");
        assert!(!said.contains("redacted"), "{said}");
    }
}

#[tokio::test]
async fn two_holders_of_one_store_never_use_a_refresh_token_twice() {
    let (provider, store) = (provider(json!(3600)), Store::new(true));
    let (one, other) = (Echo::oauth2(&provider, true), Echo::oauth2(&provider, true));
    assert_eq!(<[_; 2]>::from(tokio::join!(one.says(&store), other.says(&store))), ["Bearer [redacted]"; 2]);
    assert_eq!((provider.requests().len(), store.0.lock().unwrap().0.as_str()), (2, "refresh-2"));
    assert_eq!(Echo::oauth2(&provider, true).says(&store).await, "Bearer [redacted]");
}

#[tokio::test]
async fn a_refresh_token_that_cannot_be_stored_is_kept_in_memory() {
    let (provider, store) = (provider(json!(0)), Store::new(false));
    let echo = Echo::oauth2(&provider, true);
    assert!(echo.says(&store).await.starts_with("pay-token-unstored temporary"));
    assert_eq!(echo.says(&[("key", SECRET), ("refresh", "refresh-0")]).await, "Bearer [redacted]");
    store.0.lock().unwrap().1 = true;
    assert_eq!(echo.says(&store).await, "Bearer [redacted]");
    assert_eq!(store.0.lock().unwrap().0, "refresh-5");
}
