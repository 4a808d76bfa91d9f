//! The one address that the inbox answers under. On loopback it has three spellings.

use approval_core::{Code, Refusal};
use axum::http::Uri;

/// The first is the one in links, since a passkey needs a name.
const LOOPBACK: [&str; 3] = ["localhost", "127.0.0.1", "[::1]"];

pub struct Site {
    /// As a browser writes it in `Origin`.
    pub origin: String,
    /// As a browser writes it in `Host`.
    pub host: String,
    pub is_https: bool,
}

impl Site {
    pub fn parse(url: &str) -> Result<Self, Refusal> {
        Self::of(url).ok_or_else(|| {
            let forms = "such as https://approve.example.org or http://127.0.0.1:4680";
            Refusal::new(Code::Usage, format!("{url:?} cannot be the inbox's address; give one with no path, {forms}"))
        })
    }

    pub fn is_loopback(&self) -> bool {
        !self.is_https && self.host.split(':').next() == Some(LOOPBACK[0])
    }

    /// Each `Host` that it answers under, with the `Origin` of that host's pages.
    pub fn spellings(&self) -> impl Iterator<Item = (String, String)> {
        let names = LOOPBACK.into_iter().take(if self.is_loopback() { LOOPBACK.len() } else { 1 });
        names.map(|name| (self.host.replacen(LOOPBACK[0], name, 1), self.origin.replacen(LOOPBACK[0], name, 1)))
    }

    /// What logins are bound to. It is the first release's spelling, so that its logins go on.
    pub fn name_in_logins(&self) -> String {
        self.spellings().nth(1).map_or_else(|| self.origin.clone(), |(_, origin)| origin)
    }

    fn of(url: &str) -> Option<Self> {
        let uri: Uri = url.trim().to_ascii_lowercase().parse().ok()?;
        let (scheme, authority) = (uri.scheme_str()?, uri.authority()?.as_str());
        let usual_port = match scheme {
            "http" => ":80",
            "https" => ":443",
            _ => return None,
        };
        let host = authority.strip_suffix(usual_port).unwrap_or(authority).to_owned();
        let is_bare = uri.path() == "/" && uri.query().is_none() && !host.contains('@');
        let host = match LOOPBACK.iter().find(|&&name| scheme == "http" && uri.host() == Some(name)) {
            Some(name) => host.replacen(name, LOOPBACK[0], 1),
            None => host,
        };
        is_bare.then(|| Self { origin: format!("{scheme}://{host}"), host, is_https: scheme == "https" })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_spelt_as_a_browser_spells_it() {
        assert_eq!(Site::parse("HTTPS://Approve.Example.org:443/").unwrap().origin, "https://approve.example.org");
        assert_eq!(Site::parse("http://[::1]:8080").unwrap().host, "localhost:8080");
        assert_eq!(Site::parse("http://localhost:8080").unwrap().name_in_logins(), "http://127.0.0.1:8080");
        assert_eq!(Site::parse("http://localhost.example.org").unwrap().spellings().count(), 1);
        for url in ["", "example.org", "ftp://example.org", "https://example.org/inbox", "https://a@example.org"] {
            assert!(Site::parse(url).is_err(), "{url}");
        }
    }
}
