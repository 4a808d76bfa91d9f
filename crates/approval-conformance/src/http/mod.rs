mod listener;
mod request;
mod state;

use std::io;

use approval_core::Value;
use listener::Listener;
use request::Answer;
pub use request::HttpRequest;
use state::Shared;

use crate::{FarSide, Fault, far_side::REDIRECT_TARGET};

/// A [`FarSide`] that speaks plain HTTP on a free loopback port, until it is dropped.
///
/// Any request but a GET, HEAD or OPTIONS is an effect, and is answered `200 {"id": "effect-1"}`, counting up. A read
/// is answered `200 {}`. It stages every [`Fault`], and answers a refusal 403. A *route* is a method and a
/// path without its query.
///
/// ```
/// use approval_conformance::HttpStandIn;
/// use approval_core::json;
///
/// let server = HttpStandIn::start()?
///     .answer("POST /oauth/token", 200, json!({"access_token": "abc"}))
///     .read_only("POST /oauth/token")
///     .answer("POST /v1/messages", 201, json!({"sid": "m-1"}));
/// assert!(server.url().starts_with("http://127.0.0.1:"));
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Debug)]
pub struct HttpStandIn {
    listener: Listener,
    shared: Shared,
}

impl HttpStandIn {
    /// Starts one.
    pub fn start() -> io::Result<Self> {
        let shared = Shared::default();
        Ok(Self { listener: shared.listen()?, shared })
    }

    /// Its address, such as `http://127.0.0.1:40123`.
    pub fn url(&self) -> String {
        format!("http://{}", self.listener.address)
    }

    /// Sets the answer to a route, such as `POST /v1/messages`. With a status of 400 or more, it has no effect.
    #[must_use]
    pub fn answer(self, route: impl Into<String>, status: u16, body: Value) -> Self {
        self.shared.lock().answers.insert(route.into(), Answer::json(status, &body));
        self
    }

    /// States one of the provider's own ways to say that nothing happened, such as a 200 that holds an error.
    #[must_use]
    pub fn refusal(self, status: u16, body: Value) -> Self {
        self.shared.lock().refusals.push(Answer::json(status, &body));
        self
    }

    /// States one of the provider's own answers after which the effect may or may not have happened.
    #[must_use]
    pub fn doubt(self, status: u16, body: Value) -> Self {
        self.shared.lock().doubts.push(Answer::json(status, &body));
        self
    }

    /// Counts a route as a read whatever its method, as a login or a search is.
    #[must_use]
    pub fn read_only(self, route: impl Into<String>) -> Self {
        self.shared.lock().read_only.insert(route.into());
        self
    }

    /// Counts requests with the same value of this header as one effect. Set it only if the real service does so.
    #[must_use]
    pub fn idempotency_header(self, name: impl Into<String>) -> Self {
        self.shared.lock().idempotency_header = Some(name.into());
        self
    }

    /// Counts a request of any method as an effect, and answers it with `success`.
    #[cfg(unix)]
    pub(crate) fn acting_on_all(self, success: &Value) -> Self {
        self.shared.lock().success = Some(Answer::json(200, success));
        self
    }

    /// Every request so far, effect or not, oldest first.
    pub fn requests(&self) -> Vec<HttpRequest> {
        self.shared.lock().requests.clone()
    }
}

impl FarSide for HttpStandIn {
    fn effects(&self) -> io::Result<Vec<String>> {
        Ok(self.shared.lock().effects.iter().map(HttpRequest::to_string).collect())
    }

    fn inject(&self, fault: Fault) -> bool {
        if fault == Fault::Unreachable {
            self.listener.close();
        }
        if matches!(fault, Fault::Redirect | Fault::SeeOther) {
            let Ok(other) = self.shared.listen() else { return false };
            self.shared.lock().elsewhere = Some((format!("http://{}{REDIRECT_TARGET}", other.address), other));
        }
        self.shared.lock().fault = Some(fault);
        self.can_stage(fault, 0)
    }

    fn stage(&self, fault: Fault, way: usize) {
        self.shared.lock().way = way;
        self.inject(fault);
    }

    fn can_stage(&self, fault: Fault, way: usize) -> bool {
        match fault {
            Fault::StatedRefusal => way < self.shared.lock().refusals.len(),
            Fault::StatedDoubt => way < self.shared.lock().doubts.len(),
            _ => true,
        }
    }

    fn received(&self) -> Option<Vec<String>> {
        Some(self.shared.lock().requests.iter().map(HttpRequest::to_string).collect())
    }

    fn answered(&self) -> Option<Vec<String>> {
        Some(self.shared.lock().answered.clone())
    }
}

impl Drop for HttpStandIn {
    fn drop(&mut self) {
        // That listener holds the state that holds it.
        let elsewhere = self.shared.lock().elsewhere.take();
        drop(elsewhere);
    }
}
