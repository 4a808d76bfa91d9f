//! The mail providers that set-up knows. Each takes STARTTLS on port 587.

pub struct Provider {
    pub name: &'static str,
    pub host: &'static str,
    /// An address in one of these names its provider.
    pub domains: &'static [&'static str],
    pub user: User,
    pub proof: Proof,
}

#[derive(Clone, Copy, PartialEq)]
pub enum User {
    Address,
    Always(&'static str),
    Issued,
}

#[derive(Clone, Copy)]
pub enum Proof {
    /// With what the provider calls it.
    Password(&'static str),
    /// `{domain}` in the URL is the user's.
    OAuth { token_url: &'static str, scope: Option<&'static str>, has_refresh_token: bool },
}

const APP_PASSWORD: Proof = Proof::Password("App password, which you make in the account's security settings");
const API_KEY: Proof = Proof::Password("API key that may send");
const SMTP_PASSWORD: Proof = Proof::Password("SMTP password or key");
const GOOGLE: Proof =
    Proof::OAuth { token_url: "https://oauth2.googleapis.com/token", scope: None, has_refresh_token: true };
const MICROSOFT: Proof = Proof::OAuth {
    token_url: "https://login.microsoftonline.com/{domain}/oauth2/v2.0/token",
    scope: Some("https://outlook.office365.com/.default"),
    has_refresh_token: false,
};

pub static PROVIDERS: [Provider; 11] = [
    provider("gmail", "smtp.gmail.com", &["gmail.com", "googlemail.com"], User::Address, APP_PASSWORD),
    provider("gmail-oauth", "smtp.gmail.com", &[], User::Address, GOOGLE),
    provider("microsoft", "smtp.office365.com", &[], User::Address, MICROSOFT),
    provider("fastmail", "smtp.fastmail.com", &["fastmail.com", "fastmail.fm"], User::Address, APP_PASSWORD),
    provider("icloud", "smtp.mail.me.com", &["icloud.com", "me.com", "mac.com"], User::Address, APP_PASSWORD),
    provider("yahoo", "smtp.mail.yahoo.com", &["yahoo.com", "ymail.com"], User::Address, APP_PASSWORD),
    provider("sendgrid", "smtp.sendgrid.net", &[], User::Always("apikey"), API_KEY),
    provider("resend", "smtp.resend.com", &[], User::Always("resend"), API_KEY),
    provider("mailgun", "smtp.mailgun.org", &[], User::Issued, SMTP_PASSWORD),
    provider("postmark", "smtp.postmarkapp.com", &[], User::Issued, SMTP_PASSWORD),
    provider("brevo", "smtp-relay.brevo.com", &[], User::Issued, SMTP_PASSWORD),
];

const fn provider(
    name: &'static str,
    host: &'static str,
    domains: &'static [&'static str],
    user: User,
    proof: Proof,
) -> Provider {
    Provider { name, host, domains, user, proof }
}

pub fn named(name: &str) -> Option<&'static Provider> {
    PROVIDERS.iter().find(|provider| provider.name.eq_ignore_ascii_case(name))
}

pub fn of_address(address: &str) -> Option<&'static Provider> {
    let domain = address.rsplit_once('@')?.1.to_ascii_lowercase();
    PROVIDERS.iter().find(|provider| provider.domains.contains(&domain.as_str()))
}
