//! What every request must show, and every response says, whoever is logged in.

use axum::{
    extract::{Request, State},
    http::{HeaderValue, Method, StatusCode, header},
    middleware::Next,
    response::{IntoResponse, Response},
};

use super::{Inbox, Site};

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      frame-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

const HEADERS: [(&str, &str); 6] = [
    ("content-security-policy", POLICY),
    ("cache-control", "no-store"),
    // Paths are secret. With `no-referrer` a browser would also hide a form's origin.
    ("referrer-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
];

pub async fn guard(State(inbox): State<Inbox>, request: Request, next: Next) -> Response {
    let mut response = match objection(&inbox.0.site, &request) {
        Some(objection) => objection.into_response(),
        None => next.run(request).await,
    };
    for (name, value) in HEADERS {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

fn objection(site: &Site, request: &Request) -> Option<(StatusCode, String)> {
    let says = |name, expected: &str| {
        request.headers().get(name).is_some_and(|value| value.as_bytes().eq_ignore_ascii_case(expected.as_bytes()))
    };
    let Some((_, origin)) = site.spellings().find(|(host, _)| says(header::HOST, host)) else {
        let advice =
            format!("This inbox answers only at {}. A proxy must pass the Host header on unchanged.\n", site.origin);
        return Some((StatusCode::MISDIRECTED_REQUEST, advice));
    };
    let only_reads = matches!(*request.method(), Method::GET | Method::HEAD);
    (!only_reads && !says(header::ORIGIN, &origin))
        .then(|| (StatusCode::FORBIDDEN, format!("Nothing was changed: only pages of {origin} can send this form.\n")))
}
