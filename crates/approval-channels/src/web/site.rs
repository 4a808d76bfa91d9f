//! The one address that the inbox answers under.

use approval_core::{Code, Refusal};
use axum::http::Uri;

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
        is_bare.then(|| Self { origin: format!("{scheme}://{host}"), host, is_https: scheme == "https" })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_spelt_as_a_browser_spells_it() {
        assert_eq!(Site::parse("HTTPS://Approve.Example.org:443/").unwrap().origin, "https://approve.example.org");
        assert_eq!(Site::parse("http://[::1]:8080").unwrap().host, "[::1]:8080");
        for url in ["", "example.org", "ftp://example.org", "https://example.org/inbox", "https://a@example.org"] {
            assert!(Site::parse(url).is_err(), "{url}");
        }
    }
}
