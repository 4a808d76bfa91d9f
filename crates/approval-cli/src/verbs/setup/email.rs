//! The email adapter's questions. The first round asks only what cannot be assumed, and a later one all that applies.

use std::num::NonZeroU16;

use approval_core::{CredentialSpec, Refusal, Secret, is_loopback};

use super::{
    adapter::ask,
    answers::Answers,
    providers::{self, PROVIDERS, Proof, Provider, User},
};
use crate::{prompt, reply::say};

const HOST: &str = "smtp.host";
const PORT: &str = "smtp.port";
const SECURITY: &str = "smtp.security";
const USER: &str = "smtp.user";
const PASSWORD: &str = "smtp.password";
const CA_PEM: &str = "smtp.ca_pem";
const EHLO_NAME: &str = "smtp.ehlo_name";
const TOKEN_URL: &str = "smtp.oauth.token_url";
const CLIENT_ID: &str = "smtp.oauth.client_id";
const CLIENT_SECRET: &str = "smtp.oauth.client_secret";
const REFRESH_TOKEN: &str = "smtp.oauth.refresh_token";
const SCOPE: &str = "smtp.oauth.scope";
const OAUTH: [&str; 5] = [TOKEN_URL, CLIENT_ID, CLIENT_SECRET, REFRESH_TOKEN, SCOPE];

struct Questions<'a> {
    manifest: Vec<CredentialSpec>,
    answers: &'a Answers,
    /// The human's own, if they have given it.
    address: Option<&'a str>,
    is_first_round: bool,
}

enum Server {
    Of(&'static Provider),
    At(String, NonZeroU16),
}

pub fn ask_round(manifest: Vec<CredentialSpec>, answers: &Answers, address: Option<&str>) -> Result<(), Refusal> {
    let questions = Questions { manifest, answers, address, is_first_round: answers.get(HOST)?.is_none() };
    let before = questions.text(HOST)?;
    let server = questions.server()?;
    let host = match &server {
        Server::Of(provider) => provider.host,
        Server::At(host, _) => host,
    };
    // What opens one server is not offered to another.
    if before.is_some_and(|before| !before.eq_ignore_ascii_case(host)) {
        questions.clear(&[&[PASSWORD, SECURITY][..], &OAUTH].concat());
    }
    questions.set(HOST, host);
    match &server {
        Server::Of(provider) => questions.of_provider(provider),
        Server::At(host, port) => questions.of_server(host, *port),
    }
}

impl Questions<'_> {
    fn server(&self) -> Result<Server, Refusal> {
        if let Some(provider) = self.address.filter(|_| self.is_first_round).and_then(providers::of_address) {
            return Ok(Server::Of(provider));
        }
        let names: Vec<_> = PROVIDERS.iter().map(|provider| provider.name).collect();
        say(&format!("Known providers: {}.", names.join(", ")));
        let stored = self.text(HOST)?.zip(self.text(PORT)?).map(|(host, port)| match host.contains(':') {
            true => format!("[{}]:{port}", host.trim_matches(['[', ']'])),
            false => format!("{host}:{port}"),
        });
        prompt::until("Provider, or SMTP server as host:port", stored.as_deref(), parse_server)
    }

    fn of_provider(&self, provider: &Provider) -> Result<(), Refusal> {
        self.set(PORT, "587");
        self.set(SECURITY, "starttls");
        self.clear(&[CA_PEM]);
        match (provider.user, self.address) {
            (User::Always(user), _) => self.set(USER, user),
            (User::Address, Some(address)) if self.is_first_round => self.set(USER, address),
            (User::Address, _) => self.need(USER, Some("Mail address of the account"))?,
            (User::Issued, _) => self.need(USER, Some("SMTP user name that the provider gave you"))?,
        }
        match provider.proof {
            Proof::Password(called) => {
                self.clear(&OAUTH);
                self.need(PASSWORD, Some(called))
            }
            Proof::OAuth { token_url, scope, has_refresh_token } => {
                self.clear(&[PASSWORD]);
                let user = self.text(USER)?.unwrap_or_default();
                self.set(TOKEN_URL, &token_url.replace("{domain}", user.rsplit('@').next().unwrap_or_default()));
                self.answers.set(SCOPE, scope.map(Secret::new));
                self.need(CLIENT_ID, None)?;
                self.need(CLIENT_SECRET, Some("OAuth client secret"))?;
                if has_refresh_token {
                    return self.need(REFRESH_TOKEN, Some("OAuth refresh token"));
                }
                self.clear(&[REFRESH_TOKEN]);
                Ok(())
            }
        }
    }

    fn of_server(&self, host: &str, port: NonZeroU16) -> Result<(), Refusal> {
        if self.text(PORT)? != Some(port.to_string()) || self.text(SECURITY)?.is_none() {
            self.set(SECURITY, if matches!(port.get(), 465 | 2465) { "implicit" } else { "starttls" });
        }
        self.set(PORT, &port.to_string());
        if !self.is_first_round || is_loopback(host) {
            self.offer(SECURITY)?;
        }
        if self.text(SECURITY)?.as_deref() == Some("none") {
            self.clear(&[&[USER, PASSWORD, CA_PEM][..], &OAUTH].concat());
        } else {
            self.login()?;
            if !self.is_first_round {
                self.offer(CA_PEM)?;
            }
        }
        if self.is_first_round { Ok(()) } else { self.offer(EHLO_NAME) }
    }

    fn login(&self) -> Result<(), Refusal> {
        if let Some(address) = self.address.filter(|_| self.is_first_round) {
            let question = format!("Password of {address}, or Enter if the server needs no login");
            ask(&CredentialSpec::secret(PASSWORD, question).optional(), self.answers)?;
            self.answers.set(USER, self.answers.get(PASSWORD)?.map(|_| Secret::new(address)));
            return Ok(());
        }
        self.offer(USER)?;
        if self.text(USER)?.is_none() {
            self.clear(&[&[PASSWORD][..], &OAUTH].concat());
            return Ok(());
        }
        if self.text(TOKEN_URL)?.is_none() {
            let question = "Password or app password of that user, or none to use OAuth";
            ask(&CredentialSpec::secret(PASSWORD, question).optional(), self.answers)?;
        }
        if self.answers.get(PASSWORD)?.is_none() {
            self.offer(TOKEN_URL)?;
        }
        if self.text(TOKEN_URL)?.is_some() {
            self.clear(&[PASSWORD]);
            return OAUTH[1..].iter().try_for_each(|name| self.offer(name));
        }
        self.clear(&OAUTH);
        if self.answers.get(PASSWORD)?.is_none() { self.need(PASSWORD, None) } else { Ok(()) }
    }

    /// Asks as the manifest does.
    fn offer(&self, name: &str) -> Result<(), Refusal> {
        self.specs(name).try_for_each(|spec| ask(&spec, self.answers))
    }

    fn need(&self, name: &str, question: Option<&str>) -> Result<(), Refusal> {
        self.specs(name).try_for_each(|mut spec| {
            (spec.optional, spec.description) = (false, question.map_or(spec.description, String::from));
            ask(&spec, self.answers)
        })
    }

    fn specs(&self, name: &str) -> impl Iterator<Item = CredentialSpec> {
        self.manifest.iter().filter(move |spec| spec.name == name).cloned()
    }

    fn text(&self, name: &str) -> Result<Option<String>, Refusal> {
        Ok(self.answers.get(name)?.map(|value| value.expose().trim().to_owned()).filter(|text| !text.is_empty()))
    }

    fn set(&self, name: &str, value: &str) {
        self.answers.set(name, Some(Secret::new(value)));
    }

    fn clear(&self, names: &[&str]) {
        names.iter().for_each(|name| self.answers.set(name, None));
    }
}

fn parse_server(typed: &str) -> Result<Server, String> {
    if let Some(provider) = providers::named(typed) {
        return Ok(Server::Of(provider));
    }
    let split = typed.rsplit_once(':').filter(|(host, _)| !host.contains(':') || host.ends_with(']'));
    let (host, port) = split.unwrap_or((typed, "587"));
    // A bare word is more likely a provider that is not on the list than a host.
    let is_host =
        (split.is_some() || host.contains(['.', ':']) || is_loopback(host)) && !host.contains(['@', '/', ' ']);
    let port = port.parse().ok().filter(|_| is_host && !host.is_empty());
    let port = port.ok_or("Type one of those providers, or a server such as smtp.example.org:587.")?;
    Ok(Server::At(host.trim_matches(['[', ']']).into(), port))
}
