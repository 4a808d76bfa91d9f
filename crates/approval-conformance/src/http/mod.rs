mod request;

use std::{
    collections::{HashMap, HashSet},
    io,
    net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    thread,
};

use approval_core::{Value, json};
pub use request::HttpRequest;

use crate::{FarSide, Fault};

/// A [`FarSide`] that speaks plain HTTP on a free loopback port, until it is dropped.
///
/// Any request but a GET, HEAD or OPTIONS is an effect, and is answered `200 {"id": "effect-1"}`, counting up. A read
/// is answered `200 {}`. [`Fault::Refuse`] answers 403, and [`Fault::ServerError`] 500. A *route* is a method and a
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
    address: SocketAddr,
    shared: Shared,
}

#[derive(Debug, Clone, Default)]
struct Shared(Arc<Mutex<State>>);

#[derive(Debug, Default)]
struct State {
    answers: HashMap<String, (u16, Value)>,
    read_only: HashSet<String>,
    idempotency_header: Option<String>,
    fault: Option<Fault>,
    requests: Vec<HttpRequest>,
    effects: Vec<HttpRequest>,
    answered: Vec<String>,
    stopped: bool,
}

impl HttpStandIn {
    /// Starts one.
    pub fn start() -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let stand_in = Self { address: listener.local_addr()?, shared: Shared::default() };
        let shared = stand_in.shared.clone();
        thread::Builder::new().spawn(move || {
            for stream in listener.incoming().take_while(|_| !shared.lock().stopped).flatten() {
                let shared = shared.clone();
                thread::spawn(move || shared.serve(&stream));
            }
        })?;
        Ok(stand_in)
    }

    /// Its address, such as `http://127.0.0.1:40123`.
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Sets the answer to a route, such as `POST /v1/messages`. With a status of 400 or more, it has no effect.
    #[must_use]
    pub fn answer(self, route: impl Into<String>, status: u16, body: Value) -> Self {
        self.shared.lock().answers.insert(route.into(), (status, body));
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
        self.shared.lock().fault = Some(fault);
        true
    }

    fn answered(&self) -> Option<Vec<String>> {
        Some(self.shared.lock().answered.clone())
    }
}

impl Drop for HttpStandIn {
    fn drop(&mut self) {
        self.shared.lock().stopped = true;
        // Wakes the listener, so that it sees the flag.
        let _ = TcpStream::connect(self.address);
    }
}

impl Shared {
    fn serve(&self, stream: &TcpStream) -> io::Result<()> {
        let request = HttpRequest::read(stream)?;
        let answer = self.lock().take(&request);
        let noted = answer.iter().map(|(status, body)| format!("`{}` with {status} {body}", request.route()));
        self.lock().answered.extend(noted);
        answer.map_or(Ok(()), |(status, body)| request.answer(stream, status, &body))
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    /// Records a request, and returns the answer or `None` to hang up.
    fn take(&mut self, request: &HttpRequest) -> Option<(u16, Value)> {
        self.requests.push(request.clone());
        let route = request.route();
        let set = self.answers.get(&route).cloned();
        let reads = matches!(request.method.as_str(), "GET" | "HEAD" | "OPTIONS") || self.read_only.contains(&route);
        if reads || set.as_ref().is_some_and(|(status, _)| *status >= 400) {
            return set.or(Some((200, json!({}))));
        }
        if self.fault == Some(Fault::Refuse) {
            return Some((403, json!({"error": "the stand-in refuses"})));
        }
        let number = self.keep(request);
        match self.fault {
            Some(Fault::Cut) => None,
            Some(Fault::ServerError) => Some((500, json!({"error": "the stand-in broke down"}))),
            _ => set.or(Some((200, json!({"id": format!("effect-{number}")})))),
        }
    }

    /// The effect's number, from 1.
    fn keep(&mut self, request: &HttpRequest) -> usize {
        let earlier = self.idempotency_header.as_deref().and_then(|name| {
            let key = request.header(name)?;
            self.effects.iter().position(|effect| effect.header(name) == Some(key))
        });
        if earlier.is_none() {
            self.effects.push(request.clone());
        }
        earlier.map_or(self.effects.len(), |index| index + 1)
    }
}
