//! Keeps an OAuth 2 access token for as long as it is good, and stores each new refresh token.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, SystemTime},
};

use approval_core::{Credentials, Digest, Failure, Renewal, Secret, policy::OAuth2};

use crate::token_endpoint::{Endpoint, SecretIn};

/// A token is not used in the last part of its life, so that it does not end on the way.
const MARGIN: Duration = Duration::from_secs(60);
/// Longer than one renewal can take.
const MAX_WAIT: Duration = Duration::from_secs(45);

/// A clone shares the token.
#[doc(hidden)]
#[derive(Debug, Clone)]
pub struct TokenSource {
    name: String,
    kept: Arc<Mutex<Option<Kept>>>,
    turn: Arc<tokio::sync::Mutex<()>>,
    /// The credential that holds a private CA, which the endpoint may use.
    pub(crate) ca: Option<String>,
}

#[derive(Debug, Clone)]
struct Kept {
    client: OAuth2,
    client_secret: Option<Digest>,
    refresh: Option<Refresh>,
    access_token: Secret,
    /// By the wall clock, which goes on while the machine sleeps.
    good_until: SystemTime,
    secret_in: SecretIn,
}

#[derive(Debug, Clone)]
struct Refresh {
    /// What the source held at the last renewal. One that cannot be written to holds it still.
    read: Secret,
    newest: Secret,
}

impl Kept {
    fn is_good(&self) -> bool {
        SystemTime::now() < self.good_until
    }

    fn secrets(&self) -> impl Iterator<Item = &Secret> {
        self.refresh.iter().flat_map(|refresh| [&refresh.read, &refresh.newest]).chain([&self.access_token])
    }
}

impl TokenSource {
    /// `name` starts the code of each failure.
    pub fn new(name: &str) -> Self {
        Self { name: name.into(), kept: Arc::default(), turn: Arc::default(), ca: None }
    }

    /// An access token, which is redacted from what the call returns. No failure is unknown.
    pub async fn token(&self, client: &OAuth2, credentials: &Credentials) -> Result<Secret, Failure> {
        let client_secret = client.client_secret.as_ref().map(|name| credentials.get(name)).transpose()?;
        let renewal = client.refresh_token.as_ref().map(|name| credentials.renewal(name)).transpose()?;
        let ca = self.ca.as_ref().map(|name| credentials.get(name)).transpose()?;
        let endpoint = Endpoint { name: self.name.clone(), client: client.clone(), client_secret, ca };
        endpoint.login().inspect(|login| credentials.redact(login));
        let kept = match self.kept_for(&endpoint, renewal.as_ref().map(Renewal::given)).filter(Kept::is_good) {
            Some(kept) => kept,
            // A task of its own, since a call that is cancelled must not lose the new refresh token.
            None => tokio::spawn(self.clone().renew(endpoint, renewal)).await.map_err(|_| self.busy())??,
        };
        kept.secrets().for_each(|secret| credentials.redact(secret));
        Ok(kept.access_token)
    }

    /// Drops the access token, which the far side has refused.
    pub fn forget(&self) {
        if let Some(kept) = &mut *self.kept() {
            kept.good_until = SystemTime::UNIX_EPOCH;
        }
    }

    async fn renew(self, endpoint: Endpoint, renewal: Option<Renewal>) -> Result<Kept, Failure> {
        // A provider may take a second use of one refresh token for theft, and revoke its successors.
        let turns = async {
            let among_tasks = self.turn.lock().await;
            let among_processes = if let Some(renewal) = &renewal { Some(renewal.lock().await) } else { None };
            (among_tasks, among_processes)
        };
        let _turns = tokio::time::timeout(MAX_WAIT, turns).await.map_err(|_| self.busy())?;
        let read = renewal.as_ref().map(Renewal::current).transpose()?;
        let before = self.kept_for(&endpoint, read.as_ref());
        if let Some(kept) = before.clone().filter(Kept::is_good) {
            return Ok(kept);
        }
        let (refresh, secret_in) = before.map(|kept| (kept.refresh, kept.secret_in)).unwrap_or_default();
        let sent = refresh.map(|refresh| refresh.newest).or(read.clone());
        let asked_at = SystemTime::now();
        let issued = endpoint.ask(sent.as_ref(), secret_in).await?;
        let mut kept = Kept {
            client_secret: digest(&endpoint),
            client: endpoint.client,
            refresh: read.zip(issued.refresh_token.or(sent)).map(|(read, newest)| Refresh { read, newest }),
            access_token: issued.access_token,
            good_until: asked_at + (issued.life - MARGIN.min(issued.life / 2)),
            secret_in: issued.secret_in,
        };
        let stored = match (&renewal, &kept.refresh) {
            (Some(renewal), Some(Refresh { read, newest })) if read.expose() != newest.expose() => {
                renewal.replace(read, newest)
            }
            _ => Ok(()),
        };
        if stored.is_err() {
            // The next call goes on from the newest refresh token, and tries again to store one.
            kept.good_until = SystemTime::UNIX_EPOCH;
        }
        *self.kept() = Some(kept.clone());
        stored.map(|()| kept).map_err(|error| {
            let message = format!("{} got a new refresh token, which could not be stored: {error}", self.name);
            Failure::temporary(format!("{}-token-unstored", self.name), message)
        })
    }

    /// What is kept, if it came from these very credentials.
    fn kept_for(&self, endpoint: &Endpoint, refresh_token: Option<&Secret>) -> Option<Kept> {
        self.kept().clone().filter(|kept| {
            let is_known = |(kept, given): (&Refresh, &Secret)| {
                [kept.read.expose(), kept.newest.expose()].contains(&given.expose())
            };
            kept.client == endpoint.client
                && kept.client_secret == digest(endpoint)
                && kept.refresh.as_ref().zip(refresh_token).is_none_or(is_known)
        })
    }

    fn kept(&self) -> MutexGuard<'_, Option<Kept>> {
        self.kept.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn busy(&self) -> Failure {
        let name = &self.name;
        Failure::temporary(format!("{name}-token-unavailable"), format!("the renewal of {name}'s token did not end"))
    }
}

fn digest(endpoint: &Endpoint) -> Option<Digest> {
    endpoint.client_secret.as_ref().map(|secret| Digest::of(secret.expose()))
}
