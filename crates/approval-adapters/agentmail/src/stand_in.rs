//! A stand-in for the AgentMail API on loopback, for tests. It is stricter than the service: unknown fields are errors.

use std::{
    collections::{BTreeMap, VecDeque},
    io::{self, BufRead, BufReader, Read, Write},
    net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    thread,
};

use approval_core::{
    Value, json,
    log::{Clock, SystemClock},
};
use percent_encoding::percent_decode_str;

const SEND_FIELDS: [&str; 9] = ["to", "cc", "bcc", "reply_to", "subject", "text", "html", "attachments", "headers"];
const ATTACHMENT_FIELDS: [&str; 5] = ["filename", "content_type", "content", "content_id", "content_disposition"];

/// One inbox. It stops listening when dropped.
#[derive(Debug)]
pub struct StandIn {
    address: SocketAddr,
    shared: Shared,
}

/// What the stand-in does with a request, in place of its usual answer.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Reply {
    /// Answers with this status and body, and does nothing.
    Json(u16, Value),
    /// Answers with this status and header line, and does nothing.
    Header(u16, String),
    /// Does the work, and answers with this status.
    DoneBut(u16),
    /// Does the work, and hangs up without answering.
    Cut,
    /// Does the work, and never answers.
    Silence,
    /// Answers with this status, and replaces the draft with this one.
    EditDraft(u16, Value),
    /// The usual answer.
    Usual,
}

/// A request that arrived.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Request {
    /// The method and the decoded path within the inbox, such as `POST /messages/send`.
    pub route: String,
    /// The decoded query.
    pub query: BTreeMap<String, String>,
    /// The headers, with lower-case names.
    pub headers: BTreeMap<String, String>,
    /// The JSON body, or `null`.
    pub body: Value,
}

#[derive(Debug, Clone, Default)]
struct Shared(Arc<Mutex<State>>);

#[derive(Debug, Default)]
struct State {
    draft: Option<Value>,
    listing: Vec<Value>,
    sent: Vec<Value>,
    answers_by_key: BTreeMap<String, Value>,
    requests: Vec<Request>,
    answers: Vec<Value>,
    scripts: BTreeMap<String, VecDeque<Reply>>,
    stopped: bool,
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl StandIn {
    /// The inbox's id and address.
    pub const INBOX: &str = "bot@agentmail.example";
    /// The key that it accepts.
    pub const KEY: &str = "am_us_stand-in/key+0123456789";

    /// Starts one on a free port of 127.0.0.1.
    pub fn start() -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let stand_in = Self { address: listener.local_addr()?, shared: Shared::default() };
        let shared = stand_in.shared.clone();
        thread::Builder::new().spawn(move || {
            for stream in listener.incoming().take_while(|_| !shared.lock().stopped).flatten() {
                let shared = shared.clone();
                thread::spawn(move || serve(&stream, &shared));
            }
        })?;
        Ok(stand_in)
    }

    /// Its address.
    pub fn base(&self) -> String {
        format!("http://{}", self.address)
    }

    /// The credentials that point the adapter at it.
    pub fn credentials(&self) -> BTreeMap<String, String> {
        BTreeMap::from([
            ("agentmail.inbox_id".to_owned(), Self::INBOX.to_owned()),
            ("agentmail.api_key".to_owned(), Self::KEY.to_owned()),
            ("agentmail.api_base".to_owned(), self.base()),
        ])
    }

    /// Sets or removes the one draft, whose id is `d1`.
    pub fn set_draft(&self, draft: Option<Value>) {
        self.shared.lock().draft = draft;
    }

    /// Adds an entry to the list of messages, as if someone else had sent or received it.
    pub fn list(&self, message: Value) {
        self.shared.lock().listing.push(message);
    }

    /// Queues replies for the next requests to `route`, such as `POST /messages/send` or, for the inbox, `GET `.
    pub fn script(&self, route: &str, replies: impl IntoIterator<Item = Reply>) {
        self.shared.lock().scripts.entry(route.to_owned()).or_default().extend(replies);
    }

    /// The mail that has left: each request's body, or the draft as it stood.
    pub fn sent(&self) -> Vec<Value> {
        self.shared.lock().sent.clone()
    }

    /// The body of every answer so far.
    pub fn answers(&self) -> Vec<Value> {
        self.shared.lock().answers.clone()
    }

    /// Takes no more connections.
    pub fn close(&self) {
        if !std::mem::replace(&mut self.shared.lock().stopped, true) {
            // Wakes the listener, so that it sees the flag.
            let _ = TcpStream::connect(self.address);
        }
    }

    /// Every request so far.
    pub fn requests(&self) -> Vec<Request> {
        self.shared.lock().requests.clone()
    }
}

impl Drop for StandIn {
    fn drop(&mut self) {
        self.close();
    }
}

fn serve(mut stream: &TcpStream, shared: &Shared) -> io::Result<()> {
    let request = read_request(&mut BufReader::new(stream))?;
    let mut state = shared.lock();
    state.requests.push(request.clone());
    let reply = state.scripts.get_mut(&request.route).and_then(VecDeque::pop_front).unwrap_or(Reply::Usual);
    let ((status, body), header) = match &reply {
        Reply::Json(status, body) => ((*status, body.clone()), String::new()),
        Reply::Header(status, header) => ((*status, json!({})), format!("{header}\r\n")),
        Reply::EditDraft(status, draft) => {
            state.draft = Some(draft.clone());
            ((*status, json!({})), String::new())
        }
        Reply::DoneBut(status) => {
            state.answer(&request);
            ((*status, json!({})), String::new())
        }
        Reply::Cut | Reply::Silence | Reply::Usual => (state.answer(&request), String::new()),
    };
    state.answers.push(body.clone());
    drop(state);
    let body = body.to_string();
    match reply {
        Reply::Cut => Ok(()),
        Reply::Silence => stream.read_to_end(&mut Vec::new()).map(drop),
        _ => {
            let head = format!("HTTP/1.1 {status} -\r\n{header}connection: close\r\ncontent-length: {}", body.len());
            stream.write_all(format!("{head}\r\n\r\n{body}").as_bytes())
        }
    }
}

fn read_request(reader: &mut impl BufRead) -> io::Result<Request> {
    let decoded = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let mut lines = reader.lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let first = lines.next().ok_or(io::ErrorKind::UnexpectedEof)?;
    let header = |line: String| line.split_once(": ").map(|(name, value)| (name.to_lowercase(), value.to_owned()));
    let headers: BTreeMap<_, _> = lines.filter_map(header).collect();
    let length = headers.get("content-length").and_then(|length| length.parse().ok()).unwrap_or(0);
    let body = serde_json::from_reader(reader.take(length)).unwrap_or_default();
    let mut parts = first.split([' ', '?']);
    let (method, path) = (parts.next().unwrap_or_default(), decoded(parts.next().unwrap_or_default()));
    let pairs = parts.next().unwrap_or_default().split('&').filter_map(|pair| pair.split_once('='));
    let query = pairs.map(|(name, value)| (decoded(name), decoded(value))).collect();
    let path = path.strip_prefix(&format!("/v0/inboxes/{}", StandIn::INBOX)).unwrap_or(&path);
    Ok(Request { route: format!("{method} {path}"), query, headers, body })
}

fn error(status: u16, code: &str) -> (u16, Value) {
    (status, json!({"name": "Error", "code": code, "message": code}))
}

fn has_only(object: &Value, known: &[&str]) -> bool {
    object.as_object().is_some_and(|members| members.keys().all(|name| known.contains(&name.as_str())))
}

impl State {
    fn answer(&mut self, request: &Request) -> (u16, Value) {
        if request.headers.get("authorization") != Some(&format!("Bearer {}", StandIn::KEY)) {
            return error(401, "unknown_api_key");
        }
        let key = request.headers.get("idempotency-key");
        if let Some(answer) = key.and_then(|key| self.answers_by_key.get(key)) {
            return (200, answer.clone());
        }
        let body = &request.body;
        let mut attachments = body["attachments"].as_array().into_iter().flatten();
        let is_message = has_only(body, &SEND_FIELDS) && attachments.all(|file| has_only(file, &ATTACHMENT_FIELDS));
        let found = match request.route.as_str() {
            "GET " => Some(json!({"inbox_id": StandIn::INBOX, "email": StandIn::INBOX, "display_name": "Bot"})),
            "GET /drafts/d1" => self.draft.clone(),
            "DELETE /drafts/d1" => self.draft.take().map(|_| json!({})),
            "GET /messages" => Some(self.page(&request.query)),
            "POST /messages/send" if is_message => Some(self.send(body.clone(), key)),
            "POST /drafts/d1/send" if has_only(body, &[]) => self.draft.take().map(|draft| self.send(draft, key)),
            "POST /messages/send" | "POST /drafts/d1/send" => return error(400, "validation_error"),
            _ => None,
        };
        found.map_or_else(|| error(404, "not_found"), |body| (200, body))
    }

    fn send(&mut self, message: Value, key: Option<&String>) -> Value {
        let id = format!("<m{}@agentmail.example>", self.sent.len() + 1);
        let (to, subject, now) = (&message["to"], &message["subject"], SystemClock.now());
        self.listing
            .push(json!({"message_id": id, "labels": ["sent"], "timestamp": now, "to": to, "subject": subject}));
        self.sent.push(message);
        let answer = json!({"message_id": id, "thread_id": "t1"});
        self.answers_by_key.extend(key.map(|key| (key.clone(), answer.clone())));
        answer
    }

    /// Pages, but filters nothing.
    fn page(&self, query: &BTreeMap<String, String>) -> Value {
        let number = |name| query.get(name).and_then(|text| text.parse::<usize>().ok());
        let start = number("page_token").unwrap_or(0);
        let messages: Vec<_> = self.listing.iter().skip(start).take(number("limit").unwrap_or(10)).collect();
        let next = Some(start + messages.len()).filter(|&next| next < self.listing.len()).map(|next| next.to_string());
        json!({"count": messages.len(), "messages": messages, "next_page_token": next})
    }
}
