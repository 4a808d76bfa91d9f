//! Streamable HTTP without sessions: each POST stands alone, and gets one JSON answer.

use std::sync::Arc;

use approval_core::Value;
use axum::{
    body::Body,
    http::{Request, StatusCode, header, request::Parts},
    response::{IntoResponse, Response},
};
use rmcp::transport::streamable_http_server::{
    StreamableHttpServerConfig, StreamableHttpService, session::never::NeverSessionManager,
};

use super::{Server, transport::Message};
use crate::lines::Line;

/// A request's body, screened as a line on stdio is.
pub struct Posted(Result<Message, String>);

impl Posted {
    /// It takes time in proportion to the body.
    pub fn read(body: &[u8]) -> Self {
        Self(Message::read(Line { bytes: body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body).into(), cut: false }))
    }
}

impl Server {
    /// The caller has checked who sent it, and from where.
    pub async fn answer(self, mut head: Parts, posted: Posted) -> Response {
        let Message { text, call, .. } = match posted.0 {
            Ok(message) => message,
            Err(answer) => {
                let is_result = answer.parse::<Value>().is_ok_and(|answer| answer.get("result").is_some());
                let status = if is_result { StatusCode::OK } else { StatusCode::BAD_REQUEST };
                return (status, [(header::CONTENT_TYPE, "application/json")], answer).into_response();
            }
        };
        call.map(|call| head.extensions.insert(call));
        let config = StreamableHttpServerConfig::default()
            .with_legacy_session_mode(false)
            .with_json_response(true)
            .disable_allowed_hosts();
        let service =
            StreamableHttpService::new(move || Ok(self.clone()), Arc::<NeverSessionManager>::default(), config);
        service.handle(Request::from_parts(head, Body::from(text))).await.into_response()
    }
}
