//! The Bot API on loopback, with its documented limits. Breaking one fails the test.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, Condvar, Mutex, MutexGuard},
    time::{Duration, Instant},
};

use approval_core::{Value, json};

use crate::support::eventually;

pub const SECRET: &str = "AAH-secret_part";
pub const TOKEN: &str = "7001:AAH-secret_part";

type Refused = (u16, Value);

#[derive(Debug, Clone, Default)]
pub struct Message {
    pub id: i64,
    pub chat: i64,
    /// As a reader sees it, or a document's content.
    pub text: String,
    /// The part outside `pre` and `code`, where Telegram would make links.
    pub linkable: String,
    pub file_name: Option<String>,
    /// Labels and data.
    pub buttons: Vec<(String, String)>,
}

impl Message {
    pub fn button(&self, label: &str) -> Option<&str> {
        self.buttons.iter().find(|(text, _)| text.contains(label)).map(|(_, data)| data.as_str())
    }
}

#[derive(Default)]
pub struct Chat {
    pub messages: Vec<Message>,
    /// Each method called, and when.
    pub calls: Vec<(String, Instant)>,
    /// Each is the answer to the next call of its method.
    pub faults: Vec<(&'static str, Refused)>,
    pub has_webhook: bool,
    /// No call that answers a press returns.
    pub stalls_answers: bool,
    pub conflicts: usize,
    updates: Vec<Value>,
    last_update: i64,
    answers: Vec<(String, String)>,
    poller: usize,
    writes: Vec<Instant>,
    broken_limits: Vec<String>,
}

pub struct StandIn {
    pub url: String,
    shared: Arc<Shared>,
}

struct Shared {
    chat: Mutex<Chat>,
    changed: Condvar,
    second: Duration,
}

impl StandIn {
    pub fn start(second: Duration) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let shared = Arc::new(Shared { chat: Mutex::default(), changed: Condvar::new(), second });
        let served = shared.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let shared = served.clone();
                std::thread::spawn(move || shared.serve(&stream));
            }
        });
        Self { url, shared }
    }

    pub fn chat(&self) -> MutexGuard<'_, Chat> {
        self.shared.chat.lock().unwrap()
    }

    pub fn calls(&self, method: &str) -> Vec<Instant> {
        self.chat().calls.iter().filter(|(called, _)| called == method).map(|(_, at)| *at).collect()
    }

    pub fn saying(&self, words: &str) -> Vec<Message> {
        self.chat().messages.iter().filter(|message| message.text.contains(words)).cloned().collect()
    }

    /// Waits for a message with these words.
    #[track_caller]
    pub fn sees(&self, words: &str) -> Message {
        eventually(words, || self.saying(words).pop())
    }

    /// Returns what the presser is told.
    #[track_caller]
    pub fn press(&self, account: u64, message: &Message, data: &str) -> String {
        let id = format!("query-{}", self.chat().last_update);
        let on = json!({"message_id": message.id, "chat": {"id": message.chat}, "from": {"id": 7001, "is_bot": true}});
        let from = json!({"id": account, "username": "alice", "first_name": "alice"});
        self.update("callback_query", json!({"id": id, "from": from, "message": on, "data": data}));
        eventually("an answer to the press", || {
            Some(self.chat().answers.iter().find(|(query, _)| *query == id)?.1.clone())
        })
    }

    pub fn update(&self, kind: &str, content: Value) {
        let mut chat = self.chat();
        chat.last_update += 1;
        let update = json!({"update_id": chat.last_update, kind: content});
        chat.updates.push(update);
        self.shared.changed.notify_all();
    }
}

impl Drop for StandIn {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            let broken = self.chat().broken_limits.clone();
            assert!(broken.is_empty(), "{broken:?}");
        }
    }
}

pub fn error(status: u16, description: &str) -> Refused {
    (status, json!({"ok": false, "error_code": status, "description": description}))
}

impl Shared {
    fn serve(&self, mut stream: &TcpStream) -> io::Result<()> {
        let mut reader = BufReader::new(stream);
        let head: Vec<_> = (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let header = |name| head.iter().find_map(|line| line.strip_prefix(name)).unwrap_or_default();
        let mut body = vec![0; header("content-length: ").parse().unwrap_or(0)];
        reader.read_exact(&mut body)?;
        let body = String::from_utf8(body).unwrap();
        let arguments = match header("content-type: ").split_once("boundary=") {
            Some((_, boundary)) => form(&body, boundary),
            None => serde_json::from_str(&body).unwrap_or_default(),
        };
        let method = header("POST ").strip_prefix(&format!("/bot{TOKEN}/")).and_then(|rest| rest.split(' ').next());
        let answer = method.map_or(Err(error(401, "Unauthorized")), |method| self.call(method, &arguments));
        let (status, body) =
            answer.map_or_else(|refused| refused, |result| (200, json!({"ok": true, "result": result})));
        let body = body.to_string();
        let headers =
            format!("content-length: {}\r\nconnection: close\r\nlocation: /bot{TOKEN}/redirected", body.len());
        stream.write_all(format!("HTTP/1.1 {status} Stand-in\r\n{headers}\r\n\r\n{body}").as_bytes())
    }

    fn call(&self, method: &str, arguments: &Value) -> Result<Value, Refused> {
        let mut chat = self.chat.lock().unwrap();
        chat.calls.push((method.into(), Instant::now()));
        if let Some(at) = chat.faults.iter().position(|(faulty, _)| *faulty == method) {
            return Err(chat.faults.remove(at).1);
        }
        match method {
            "getMe" => Ok(json!({"id": 7001, "is_bot": true, "username": "gate_bot"})),
            "getUpdates" => self.poll(chat, arguments),
            "answerCallbackQuery" if chat.stalls_answers => {
                drop(self.changed.wait_while(chat, |chat| chat.stalls_answers));
                Ok(json!(true))
            }
            "answerCallbackQuery" => {
                let text = arguments["text"].as_str().unwrap();
                chat.limit(units(text) <= 200, "an answer is over 200 characters")?;
                chat.answers.push((arguments["callback_query_id"].as_str().unwrap().into(), text.into()));
                Ok(json!(true))
            }
            "sendMessage" | "editMessageText" | "sendDocument" => chat.write(arguments, self.second),
            other => chat.limit(false, &format!("there is no method {other}")).map(|()| Value::Null),
        }
    }

    fn poll(&self, mut chat: MutexGuard<Chat>, arguments: &Value) -> Result<Value, Refused> {
        if chat.has_webhook {
            return Err(error(409, "Conflict: can't use getUpdates method while webhook is active"));
        }
        let seconds = arguments["timeout"].as_u64().unwrap_or(0);
        chat.limit(seconds <= 50 && arguments["allowed_updates"].is_array(), "a poll is too long, or names no kinds")?;
        chat.updates.retain(|update| update["update_id"].as_i64() >= arguments["offset"].as_i64());
        chat.poller += 1;
        self.changed.notify_all();
        let me = chat.poller;
        let is_idle = |chat: &mut Chat| chat.poller == me && chat.updates.is_empty();
        let (mut chat, _) = self.changed.wait_timeout_while(chat, self.second * seconds as u32, is_idle).unwrap();
        if chat.poller != me {
            chat.conflicts += 1;
            return Err(error(409, "Conflict: terminated by other getUpdates request"));
        }
        // Every kind, since `allowed_updates` does not apply to what was queued before it.
        Ok(chat.updates.iter().take(100).cloned().collect())
    }
}

impl Chat {
    fn write(&mut self, arguments: &Value, second: Duration) -> Result<Value, Refused> {
        let chat: i64 = arguments["chat_id"].to_string().trim_matches('"').parse().unwrap();
        let within = |seconds: u32| self.writes.iter().filter(|at| at.elapsed() < second * seconds).count();
        self.limit(within(1) == 0 && (chat > 0 || within(60) < 20), "too many messages")?;
        self.writes.push(Instant::now());
        let mut message = match arguments["document"].as_str() {
            Some(text) => {
                self.limit(text.len() <= 50_000_000, "a document is over 50 MB")?;
                Message {
                    text: text.into(),
                    file_name: arguments["filename"].as_str().map(Into::into),
                    ..Message::default()
                }
            }
            None => self.text(arguments)?,
        };
        let edited = arguments["message_id"].as_i64();
        (message.id, message.chat) = (edited.unwrap_or(self.writes.len() as i64), chat);
        let result = json!({"message_id": message.id});
        match (self.messages.iter_mut().find(|old| old.id == message.id), edited) {
            (None, None) => self.messages.push(message),
            (None, Some(_)) => return Err(error(400, "Bad Request: message to edit not found")),
            (Some(old), _) if (&old.text, &old.buttons) == (&message.text, &message.buttons) => {
                return Err(error(400, "Bad Request: message is not modified"));
            }
            (Some(old), _) => *old = message,
        }
        Ok(result)
    }

    fn text(&mut self, arguments: &Value) -> Result<Message, Refused> {
        let source = arguments["text"].as_str().unwrap();
        let mut message = Message { text: source.into(), ..Message::default() };
        if arguments["parse_mode"] == "HTML" {
            let parsed = parse_html(source);
            self.limit(parsed.is_some(), "the markup does not parse, or has over 100 entities")?;
            self.limit(arguments["link_preview_options"]["is_disabled"] == true, "a link could be previewed")?;
            message = parsed.unwrap();
        }
        self.limit(source.len() <= 32_768 && (1..=4096).contains(&units(&message.text)), "a text is too long")?;
        for row in arguments["reply_markup"]["inline_keyboard"].as_array().into_iter().flatten() {
            for button in row.as_array().unwrap() {
                let [label, data] = ["text", "callback_data"].map(|name| button[name].as_str().unwrap().to_owned());
                self.limit((1..=64).contains(&data.len()), "a button's data is over 64 bytes")?;
                message.buttons.push((label, data));
            }
        }
        Ok(message)
    }

    fn limit(&mut self, is_kept: bool, otherwise: &str) -> Result<(), Refused> {
        self.broken_limits.extend((!is_kept).then(|| otherwise.to_owned()));
        if is_kept { Ok(()) } else { Err(error(400, otherwise)) }
    }
}

/// Takes `b`, `code` and `pre`, not nested, and the three escapes.
fn parse_html(mut source: &str) -> Option<Message> {
    let unescaped = |text: &str| {
        let is_escape = |rest: &str| ["amp;", "lt;", "gt;"].iter().any(|escape| rest.starts_with(escape));
        let is_clean = !text.contains(['<', '>']) && text.split('&').skip(1).all(is_escape);
        is_clean.then(|| text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&"))
    };
    let mut message = Message::default();
    for _ in 0..=100 {
        let (plain, rest) = source.split_once('<').unwrap_or((source, ""));
        message.text += &unescaped(plain)?;
        message.linkable += plain;
        if rest.is_empty() {
            return Some(message);
        }
        let (tag, rest) = rest.split_once('>').filter(|(tag, _)| ["b", "code", "pre"].contains(tag))?;
        let (inner, rest) = rest.split_once(&format!("</{tag}>"))?;
        message.text += &unescaped(inner)?;
        message.linkable += if tag == "b" { inner } else { "" };
        source = rest;
    }
    None
}

fn form(body: &str, boundary: &str) -> Value {
    let mut fields = json!({});
    for (head, content) in body.split(&format!("--{boundary}")).filter_map(|part| part.split_once("\r\n\r\n")) {
        let quoted = |name: &str| head.split_once(&format!(" {name}=\""))?.1.split('"').next();
        fields[quoted("name").unwrap()] = content.strip_suffix("\r\n").into();
        quoted("filename").inspect(|&name| fields["filename"] = name.into());
    }
    fields
}

fn units(text: &str) -> usize {
    text.encode_utf16().count()
}
