//! The approver's page, and the route that its form posts to.

use std::{collections::HashMap, sync::Arc};

use approval_core::{Code, Decision, Digest, Gate, OwnerGesture, Refusal, RequestView, visible};
use axum::{
    body::Bytes,
    extract::{Path, State},
    http::{HeaderMap, HeaderName, header},
    response::{Html, IntoResponse},
};
use base64::{Engine, engine::general_purpose::STANDARD};
use maud::{DOCTYPE, Markup, html};

use crate::{Denied, Service, is_same, require_authorization};

/// No script runs on the page, and no other site can frame its buttons.
const PAGE_HEADERS: [(HeaderName, &str); 2] = [
    (header::CONTENT_SECURITY_POLICY, "default-src 'none'; form-action 'self'; frame-ancestors 'none'"),
    (header::CACHE_CONTROL, "no-store"),
];

pub async fn show(
    State(service): State<Arc<Service>>,
    Path(key): Path<String>,
    headers: HeaderMap,
) -> Result<impl IntoResponse, Denied> {
    log_in(&service, &headers)?;
    let key = key.parse().map_err(|_| Denied::Malformed("key"))?;
    let view = blocking(&service.gate, move |gate| gate.view(&key, &[])).await?;
    Ok((PAGE_HEADERS, Html(page(&view, service.form_token.expose()).into_string())))
}

/// `html!` escapes markup, and `visible` spells out the characters that would hide or reorder text.
fn page(view: &RequestView, form_token: &str) -> Markup {
    let (action, shown) = (&view.action, Decision::on_shown(view));
    html! {
        (DOCTYPE) title { "Noticeboard" }
        h1 { (visible(action.requester.as_str())) " wants to post" }
        p { "You are asked because " (visible(&view.reason)) ". It is " (action.state) "." }
        @if let (Some(payload), Some(request)) = (&view.payload, shown.request_hash) {
            p { code { (visible(&payload.value().to_string())) } }
            @if action.state == approval_core::State::Requested {
                form method="post" {
                    input type="hidden" name="token" value=(form_token);
                    input type="hidden" name="payload" value=(payload.hash());
                    input type="hidden" name="request" value=(request);
                    button name="answer" value="reject" { "Reject" } " "
                    button name="answer" value="approve" { "Approve" }
                }
            }
        }
    }
}

pub async fn decide(
    State(service): State<Arc<Service>>,
    Path(key): Path<String>,
    headers: HeaderMap,
    body: Bytes,
) -> Result<&'static str, Denied> {
    log_in(&service, &headers)?;
    let form: HashMap<_, _> = form_urlencoded::parse(&body).collect();
    let field = |name| form.get(name).map_or("", |value| &**value);
    if !is_same(field("token").as_bytes(), service.form_token.expose()) {
        return Err(Denied::ForeignForm);
    }
    // The hashes come from the page that the human read. A fresh view here would bind whatever is there now.
    let hash = |name| field(name).parse::<Digest>().map_err(|_| Denied::Malformed(name));
    let mut decision = Decision::on(key.parse().map_err(|_| Denied::Malformed("key"))?);
    (decision.payload_hash, decision.request_hash) = (Some(hash("payload")?), Some(hash("request")?));

    let owner = OwnerGesture::assert_the_owner_is_present(service.approver.clone(), "web")?;
    match field("answer") {
        "approve" => blocking(&service.gate, move |gate| gate.grant(&owner, &decision).map(|_| "Approved.\n")).await,
        "reject" => blocking(&service.gate, move |gate| gate.reject(&owner, &decision).map(|_| "Rejected.\n")).await,
        _ => Err(Denied::Malformed("answer")),
    }
}

fn log_in(service: &Service, headers: &HeaderMap) -> Result<(), Denied> {
    let login = format!("{}:{}", service.approver.id(), service.password.expose());
    require_authorization(headers, "Basic", &STANDARD.encode(login))
}

/// A gate's plain methods block while its store syncs.
async fn blocking<T: Send + 'static>(
    gate: &Gate,
    work: impl FnOnce(&Gate) -> Result<T, Refusal> + Send + 'static,
) -> Result<T, Denied> {
    let gate = gate.clone();
    let done = tokio::task::spawn_blocking(move || work(&gate)).await;
    Ok(done.map_err(|error| Refusal::new(Code::Internal, error.to_string()))??)
}
