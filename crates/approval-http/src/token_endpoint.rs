//! Asking an OAuth 2 provider for an access token (RFC 6749, sections 4.4 and 6).

use std::time::Duration;

use approval_core::{Failure, Secret, Value, json, policy::OAuth2};

use crate::{Answer, Base, Client, request::basic_login};

const TIMEOUT: Duration = Duration::from_secs(15);
const MAX_ANSWER_BYTES: usize = 1 << 20;
/// For a provider that does not say.
const USUAL_LIFE: Duration = Duration::from_secs(600);
const LONGEST_LIFE: Duration = Duration::from_secs(24 * 3600);

/// Where the client's secret goes. Some providers take only the one, some only the other, and many refuse both at once.
#[derive(Debug, Clone, Copy, Default)]
pub enum SecretIn {
    #[default]
    Header,
    Body,
}

pub struct Issued {
    pub access_token: Secret,
    pub refresh_token: Option<Secret>,
    pub life: Duration,
    pub secret_in: SecretIn,
}

pub struct Endpoint {
    /// Starts the code of each failure.
    pub name: String,
    pub client: OAuth2,
    pub client_secret: Option<Secret>,
    pub ca: Option<Secret>,
}

impl Endpoint {
    /// Tries `first`, and the other place if the provider says no.
    pub async fn ask(&self, refresh_token: Option<&Secret>, first: SecretIn) -> Result<Issued, Failure> {
        let base = Base::parse(&self.client.token_url).ok_or_else(|| {
            let rule = "an https:// address with no login or query, or http:// on this machine";
            Failure::refused(format!("{}-config-invalid", self.name), format!("the token URL must be {rule}"))
        })?;
        let http = Client::builder(&format!("{}-token", self.name), base);
        let http = self.ca.iter().fold(http, |http, ca| http.further_ca(ca.expose()));
        let http = http.timeout(TIMEOUT).max_answer_bytes(MAX_ANSWER_BYTES).build()?;
        let places: &[_] = match (&self.client_secret, first) {
            (None, _) => &[SecretIn::Body],
            (_, SecretIn::Header) => &[SecretIn::Header, SecretIn::Body],
            (_, SecretIn::Body) => &[SecretIn::Body, SecretIn::Header],
        };
        let mut errors = Vec::new();
        for &secret_in in places {
            let answer = self.post(&http, refresh_token, secret_in).await?;
            let body = answer.json().unwrap_or_default();
            match issued(&body, secret_in).filter(|_| answer.is_success()) {
                Some(issued) => return Ok(issued),
                None => errors.push(error_of(&answer, &body)),
            }
            if matches!(answer.status(), 408 | 429 | 500..) {
                let message = format!("the token endpoint of {} is not available ({})", self.name, errors.join(", "));
                return Err(Failure::temporary(format!("{}-token-unavailable", self.name), message)
                    .with_retry_after(answer.retry_after()));
            }
        }
        errors.dedup();
        let names: Vec<_> = self.client.client_secret.iter().chain(&self.client.refresh_token).cloned().collect();
        let (name, errors, names) = (&self.name, errors.join(", then "), names.join(" and "));
        let message = format!("{name} got no access token ({errors}); check the client's id, the scope, and {names}");
        Err(Failure::refused(format!("{name}-token-refused"), message))
    }

    /// What the `Authorization` header holds when the secret is in it.
    pub fn login(&self) -> Option<Secret> {
        self.encoded_login().map(|(id, secret)| basic_login(&id, &secret))
    }

    fn encoded_login(&self) -> Option<(String, Secret)> {
        let encoded = |text: &str| form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>();
        Some((encoded(&self.client.client_id), Secret::new(encoded(self.client_secret.as_ref()?.expose()))))
    }

    async fn post(&self, http: &Client, refresh: Option<&Secret>, secret_in: SecretIn) -> Result<Answer, Failure> {
        let mut form = json!({
            "grant_type": if refresh.is_some() { "refresh_token" } else { "client_credentials" },
            "refresh_token": refresh.map(Secret::expose),
            "scope": self.client.scope,
        });
        // It has no part in the action's effect, so no failure of it is unknown.
        let mut request = http.post("").header("accept", "application/json").read_only();
        if let (SecretIn::Header, Some((id, secret))) = (secret_in, self.encoded_login()) {
            request = request.basic(&id, &secret);
        } else {
            form["client_id"] = json!(self.client.client_id);
            form["client_secret"] = json!(self.client_secret.as_ref().map(Secret::expose));
        }
        Ok(request.form(&form).exchange().await?)
    }
}

fn issued(body: &Value, secret_in: SecretIn) -> Option<Issued> {
    let token = |name: &str| {
        body[name].as_str().filter(|token| !token.is_empty() && !token.contains(char::is_control)).map(Secret::new)
    };
    // Some providers write the number as a string.
    let seconds = body["expires_in"].as_u64().or_else(|| body["expires_in"].as_str()?.parse().ok());
    let life = seconds.map_or(USUAL_LIFE, Duration::from_secs).min(LONGEST_LIFE);
    Some(Issued { access_token: token("access_token")?, refresh_token: token("refresh_token"), life, secret_in })
}

/// The provider's description is left out, since it may quote what was sent.
fn error_of(answer: &Answer, body: &Value) -> String {
    let is_code =
        |code: &&str| (1..=64).contains(&code.len()) && code.chars().all(|c| c.is_ascii_alphabetic() || c == '_');
    body["error"].as_str().filter(is_code).map_or_else(|| format!("status {}", answer.status()), String::from)
}
