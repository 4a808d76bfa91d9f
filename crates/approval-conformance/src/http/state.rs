//! What the stand-in does with a request.

use std::{
    collections::{HashMap, HashSet},
    io::{self, Read},
    net::TcpStream,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use approval_core::json;

use super::{Answer, HttpRequest, Listener};
use crate::{
    Fault,
    far_side::{REDIRECT_TARGET, STALL},
};

#[derive(Debug, Clone, Default)]
pub struct Shared(Arc<Mutex<State>>);

#[derive(Debug, Default)]
pub(super) struct State {
    pub answers: HashMap<String, Answer>,
    pub refusals: Vec<Answer>,
    pub doubts: Vec<Answer>,
    pub read_only: HashSet<String>,
    /// With this, a GET is an effect too, and every effect is answered so.
    pub success: Option<Answer>,
    pub idempotency_header: Option<String>,
    pub fault: Option<Fault>,
    pub way: usize,
    /// Where a redirect leads, and the server there.
    pub elsewhere: Option<(String, Listener)>,
    pub requests: Vec<HttpRequest>,
    pub effects: Vec<HttpRequest>,
    pub answered: Vec<String>,
}

impl Shared {
    pub fn listen(&self) -> io::Result<Listener> {
        let shared = self.clone();
        Listener::start(move |stream| shared.serve(stream))
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn serve(&self, mut stream: &TcpStream) -> io::Result<()> {
        let request = HttpRequest::read(stream)?;
        let mut state = self.lock();
        let (answer, stalls) = (state.take(&request), state.fault == Some(Fault::Stall));
        let noted = answer.iter().map(|it| format!("`{}` with {} {}", request.route(), it.status, it.body));
        state.answered.extend(noted);
        drop(state);
        match answer {
            Some(answer) => request.answer(stream, &answer),
            // Ends early if the adapter hangs up.
            None if stalls => stream.set_read_timeout(Some(STALL)).and_then(|()| stream.read(&mut [0]).map(drop)),
            None => Ok(()),
        }
    }
}

impl State {
    /// Records a request, and returns the answer if there is to be one.
    fn take(&mut self, request: &HttpRequest) -> Option<Answer> {
        self.requests.push(request.clone());
        let route = request.route();
        let set = self.answers.get(&route).cloned();
        let is_safe = matches!(request.method.as_str(), "GET" | "HEAD" | "OPTIONS") && self.success.is_none();
        let reads = is_safe || self.read_only.contains(&route);
        if reads || request.target == REDIRECT_TARGET || set.as_ref().is_some_and(|answer| answer.status >= 400) {
            return set.or(Some(Answer::json(200, &json!({}))));
        }
        let Some(fault) = self.fault else {
            let number = self.keep(request);
            return set
                .or(self.success.clone())
                .or(Some(Answer::json(200, &json!({"id": format!("effect-{number}")}))));
        };
        if !matches!(fault, Fault::Refuse | Fault::RateLimit | Fault::Redirect | Fault::StatedRefusal) {
            self.keep(request);
        }
        self.answer_under(fault)
    }

    fn answer_under(&self, fault: Fault) -> Option<Answer> {
        let error = |status, text: &str| Some(Answer::json(status, &json!({"error": text})));
        let page = |status, header: String| Some(Answer { status, header, body: "<html><h1>Stand-in".into() });
        let moved = |status| page(status, format!("location: {}", self.elsewhere.as_ref()?.0));
        match fault {
            Fault::Refuse => error(403, "the stand-in refuses"),
            Fault::RateLimit => error(429, "the stand-in is busy"),
            Fault::ServerError => error(500, "the stand-in broke down"),
            Fault::Gateway => page(*[502, 503, 504].get(self.way)?, "content-type: text/html".into()),
            Fault::Garbled => page(200, "content-type: text/html".into()),
            Fault::Redirect => moved(307),
            Fault::SeeOther => moved(303),
            Fault::StatedRefusal => self.refusals.get(self.way).cloned(),
            Fault::StatedDoubt => self.doubts.get(self.way).cloned(),
            Fault::Cut | Fault::Stall | Fault::Unreachable => None,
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
