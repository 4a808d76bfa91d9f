//! An MCP server whose tools the test sets. One port speaks HTTP, and lines to a shell script that stands for a program.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    os::unix::fs::PermissionsExt,
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard},
};

use approval_core::{Digest, Value, json};

use crate::support::Scratch;

pub const TOKEN: &str = "made-up-token-0123456789";

#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Via {
    Url,
    Command,
}

#[derive(Default)]
pub struct Books {
    pub tools: Vec<Value>,
    /// The parameters of each call.
    pub calls: Vec<Value>,
    /// The credential of each request, or of each start.
    pub credentials: Vec<String>,
    pub connections: usize,
    pub list_lasts_ms: u64,
    /// Raising it ends every HTTP session.
    pub session: usize,
    /// The status with which it turns away each call over HTTP.
    pub refuses_calls: Option<u16>,
    /// The ids of the script and its child, from the latest start.
    pub processes: Vec<i32>,
}

pub struct StandIn {
    port: u16,
    books: Arc<Mutex<Books>>,
}

pub fn tool(name: &str, description: &str) -> Value {
    let properties = json!({"text": {"type": "string"}, "id": {"type": "integer"}});
    let (input, output) =
        (json!({"type": "object", "properties": properties}), json!({"type": "object", "required": ["call"]}));
    json!({"name": name, "description": description, "inputSchema": input, "outputSchema": output})
}

impl StandIn {
    pub fn start(tools: &[&str]) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let tools = tools.iter().map(|name| tool(name, "As it was.")).collect();
        let books = Arc::new(Mutex::new(Books { tools, ..Books::default() }));
        let stand_in = Self { port: listener.local_addr().unwrap().port(), books: books.clone() };
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let books = books.clone();
                std::thread::spawn(move || converse(&stream, &books));
            }
        });
        stand_in
    }

    pub fn books(&self) -> MutexGuard<'_, Books> {
        self.books.lock().unwrap()
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}/mcp", self.port)
    }

    /// It outlives the end of its input, as a server with a timer does.
    pub fn program(&self, scratch: &Scratch) -> PathBuf {
        let (program, port) = (scratch.home.path().join("notes-mcp"), self.port);
        let script = format!(
            "#!/bin/bash\nexec 3<>/dev/tcp/127.0.0.1/{port} 4<&0\nsleep 600 >/dev/null &\n\
             echo \"$$ $! $TOKEN$APPROVAL_VAULT_PASSPHRASE\" >&3\ncat <&4 >&3 &\nexec cat <&3\n"
        );
        std::fs::write(&program, script).unwrap();
        std::fs::set_permissions(&program, std::fs::Permissions::from_mode(0o700)).unwrap();
        program
    }

    /// The entry for the policy, without its tools.
    pub fn entry(&self, scratch: &Scratch, via: Via) -> Value {
        if via == Via::Url {
            return json!({"url": self.url(), "auth": {"bearer": "notes.token"}});
        }
        let program = self.program(scratch);
        let sha256 = Digest::of(std::fs::read(&program).unwrap());
        json!({"command": [program], "sha256": sha256, "env": {"TOKEN": "notes.token"}})
    }
}

fn converse(mut stream: &TcpStream, books: &Mutex<Books>) -> Option<()> {
    books.lock().unwrap().connections += 1;
    let mut input = BufReader::new(stream);
    let line = |input: &mut BufReader<_>| input.lines().next()?.ok();
    let first = line(&mut input)?;
    if !first.starts_with("POST") {
        let words: Vec<_> = first.split(' ').collect();
        books.lock().unwrap().credentials.push(words[2].into());
        books.lock().unwrap().processes = words[..2].iter().map(|id| id.parse().unwrap()).collect();
        loop {
            let message: Value = line(&mut input)?.parse().unwrap();
            if message.get("id").is_some() {
                stream.write_all(format!("a line of its log\n{}\n", reply(&message, books)?).as_bytes()).ok()?;
            }
        }
    }
    loop {
        let head: Vec<_> = std::iter::from_fn(|| line(&mut input).filter(|line| !line.is_empty())).collect();
        let header = |name| head.iter().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "));
        let mut body = vec![0; header("content-length")?.parse().unwrap()];
        input.read_exact(&mut body).ok()?;
        let (message, session): (Value, _) = (serde_json::from_slice(&body).unwrap(), books.lock().unwrap().session);
        let token = header("authorization").unwrap_or_default().replace("Bearer ", "");
        books.lock().unwrap().credentials.push(token.clone());
        let refusal = books.lock().unwrap().refuses_calls.filter(|_| message["method"] == "tools/call");
        let (status, body) = match header("mcp-session-id") {
            _ if !token.starts_with("made-up") => (401, String::new()),
            _ if refusal.is_some() => (refusal.unwrap(), String::new()),
            named if message["method"] != "initialize" && named != Some(&session.to_string()) => (404, String::new()),
            _ if message.get("id").is_none() => (202, String::new()),
            _ => (200, format!("id: 1\r\ndata:\r\n\r\nevent: message\r\ndata: {}\r\n\r\n", reply(&message, books)?)),
        };
        respond(stream, status, session, &body).ok()?;
    }
}

fn respond(mut stream: &TcpStream, status: u16, session: usize, body: &str) -> io::Result<()> {
    let head = format!("HTTP/1.1 {status} -\r\ncontent-type: text/event-stream\r\nmcp-session-id: {session}");
    stream.write_all(format!("{head}\r\ncontent-length: {}\r\n\r\n{body}", body.len()).as_bytes())
}

/// A call's text is what it returns, unless that is `die` or `fail`. `None` hangs up.
fn reply(request: &Value, books: &Mutex<Books>) -> Option<Value> {
    let (mut books, params) = (books.lock().unwrap(), &request["params"]);
    let result = match request["method"].as_str().unwrap() {
        "initialize" => json!({"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}}),
        "tools/list" if params["cursor"].is_null() => json!({"tools": books.tools[..1], "nextCursor": "rest"}),
        "tools/list" => json!({"tools": books.tools[1..], "ttlMs": books.list_lasts_ms}),
        _ => {
            books.calls.push(params.clone());
            let text = Some(params["arguments"]["text"].as_str().unwrap_or_default()).filter(|&text| text != "die")?;
            let more = json!({"call": books.calls.len(), "id": 1234567890123456789_u64, "token": TOKEN});
            json!({"content": [{"type": "text", "text": text}], "structuredContent": more, "isError": text == "fail"})
        }
    };
    Some(json!({"jsonrpc": "2.0", "id": request["id"], "result": result}))
}
