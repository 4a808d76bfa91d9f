//! An HTML body as a reader would see it, in a sandbox that runs nothing and loads nothing.

use approval_core::{BodyFormat, Code, Refusal};
use axum::{
    http::header,
    response::{Html, IntoResponse},
};

use super::visit::{Answer, Visit};

const POLICY: &str = "sandbox; default-src 'none'; style-src 'unsafe-inline'; form-action 'none'; \
                      base-uri 'none'; frame-ancestors 'self'";
const PREAMBLE: &str = "<!DOCTYPE html><style>body{font:15px/1.45 sans-serif}a{color:#15c;text-decoration:underline}</style><div dir=auto>";
/// A content security policy stops neither `<link rel=preconnect>` nor the connection that a link's hover opens.
const ADDRESS_ATTRIBUTES: [&str; 3] = ["href", "src", "http-equiv"];

pub fn document(visit: &Visit) -> Answer {
    if visit.headers.get("sec-fetch-dest").is_some_and(|place| place != "iframe") {
        return Err(Refusal::new(Code::Usage, "a preview is shown only inside its request"));
    }
    let (view, place) = (visit.view(&visit.key()?)?, visit.required("body")?);
    let body = view.reading.and_then(|reading| reading.bodies.into_iter().nth(place));
    let Some(body) = body.filter(|body| body.format == BodyFormat::Html) else {
        return Err(Refusal::new(Code::PayloadUnavailable, "there is no HTML to preview"));
    };
    let headers = [(header::CONTENT_SECURITY_POLICY, POLICY), (header::REFERRER_POLICY, "no-referrer")];
    Ok((headers, Html(format!("{PREAMBLE}{}", without_addresses(&body.text)))).into_response())
}

/// Writes the first letter of each such name as a character reference. In text that reads the same; in a tag,
/// references are not decoded, so it is an attribute that means nothing.
fn without_addresses(html: &str) -> String {
    let mut out = String::with_capacity(html.len());
    for (at, c) in html.char_indices() {
        let begins = |name: &&str| html.get(at..at + name.len()).is_some_and(|it| it.eq_ignore_ascii_case(name));
        if ADDRESS_ATTRIBUTES.iter().any(begins) {
            out += &format!("&#{};", u32::from(c));
        } else {
            out.push(c);
        }
    }
    out
}
